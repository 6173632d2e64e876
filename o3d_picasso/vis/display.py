"""Finds out whether a window can open. Open3D hangs without a display, and aborts without Vulkan."""

import ctypes
import os
import subprocess
import sys

from o3d_picasso.errors import InputError

PROBE = """import ctypes
import os
from open3d.visualization.gui import Application
Application.instance.initialize()
Application.instance.create_window("o3d-picasso", 16, 16)
os._exit(0)"""
M_PERTURB = -6  # glibc's option: at 255, every allocation starts as zeros
PATIENCE = 60  # seconds
INSTEAD = "`view --png picture.png` needs no window"


def require_window() -> None:
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & {
        k for k, v in os.environ.items() if v
    }:
        raise InputError(f"there is no display: DISPLAY is not set. {INSTEAD}")
    try:
        subprocess.run(
            [sys.executable, "-c", PROBE], capture_output=True, timeout=PATIENCE, check=True
        )
    except subprocess.SubprocessError:
        raise InputError(
            "Open3D cannot open a window. It needs a working display and a Vulkan driver"
            f" (on Debian: apt-get install libvulkan1 mesa-vulkan-drivers). {INSTEAD}"
        ) from None
    if sys.platform == "linux":
        # On Mesa's software driver, a frame never ends if Open3D's buffers start with old contents.
        ctypes.CDLL(None).mallopt(M_PERTURB, 255)
