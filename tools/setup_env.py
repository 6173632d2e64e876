"""Makes .venv and keeps it current: setup_env.py [EXTRA ...]. Needs only the standard library."""

from __future__ import annotations  # so that an old Python gets as far as the message

import ctypes
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
VENV = ROOT / ".venv"
VERSION = (ROOT / ".python-version").read_text().strip()  # the newest that Open3D has a build for
LIBRARIES = {
    "libusb-1.0.so.0": "libusb-1.0-0",
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libgomp.so.1": "libgomp1",
}
NVRTC = {12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc>=13,<14"}
HEADERS = {12: "nvidia-cuda-runtime-cu12", 13: "nvidia-cuda-runtime>=13,<14"}
CUDA_12_WHEELS = "https://download.pytorch.org/whl/cu126"


def driver_cuda() -> int | None:
    """The newest CUDA major version that both the NVIDIA driver and CuPy support."""
    if not shutil.which("nvidia-smi"):
        return None
    banner = subprocess.run(["nvidia-smi"], capture_output=True, text=True).stdout
    found = re.search(r"CUDA (?:\w+ )?Version: *(\d+)", banner)
    return min(int(found[1]), 13) if found and int(found[1]) >= 12 else None


def loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def install_system_packages(extras: list[str]) -> None:
    missing = [package for library, package in LIBRARIES.items() if not loads(library)]
    missing += ["g++"] * (bool(extras) and not shutil.which("g++"))
    if "test" in extras:  # the viewers are tested in a real window and a real browser
        programs = {"Xvfb": "xvfb", "xdotool": "xdotool", "chromium": "chromium"}
        missing += [package for program, package in programs.items() if not shutil.which(program)]
        if not any(Path("/usr/share/vulkan/icd.d").glob("lvp*")):
            missing += ["libvulkan1", "mesa-vulkan-drivers"]
    if not missing:
        return
    line = f"apt-get update && apt-get install -y --no-install-recommends {' '.join(missing)}"
    if not shutil.which("apt-get"):
        sys.exit(f"Install your system's equivalents of these Debian packages: {' '.join(missing)}")
    if os.geteuid() != 0:
        sys.exit(f"System packages are missing. Run this, then make again:\n  sudo sh -c '{line}'")
    subprocess.run(
        line, shell=True, check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    )


def install_torch_for_cuda_12(python: Path) -> None:
    """PyPI's torch is built for CUDA 13, which a CUDA 12 driver cannot run."""
    pins = (ROOT / "constraints.txt").read_text().split()
    torch = next(pin for pin in pins if pin.startswith("torch=="))
    line = [str(python), "-m", "pip", "install", f"{torch}+cu126", "--index-url", CUDA_12_WHEELS]
    if subprocess.run(line).returncode:
        sys.exit(
            "This driver supports only CUDA 12, and the PyTorch for it could not be installed."
            f" Run this, then make again:\n  {shlex.join(line)}"
        )


def install_python_packages(extras: list[str]) -> None:
    python = VENV / "bin" / "python"
    if not python.with_name(f"pip{VERSION}").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], check=True)
    # Without a driver, the tests still compile every kernel for CUDA and run it on the host.
    cuda = driver_cuda() or (13 if "test" in extras and sys.platform == "linux" else None)
    wanted = [f".[{','.join(extras)}]" if extras else "."]
    if cuda:
        wanted = [f".[{','.join([*extras, f'cuda{cuda}'])}]", NVRTC[cuda], HEADERS[cuda]]
    recipe = b"".join(
        (ROOT / name).read_bytes() for name in ("setup.cfg", "setup.py", "constraints.txt")
    )
    stamp = VENV / f".installed-{hashlib.sha256(recipe + str(wanted).encode()).hexdigest()[:12]}"
    if not stamp.exists():
        print(f"Installing {' '.join(wanted)} into {VENV}", flush=True)
        if cuda == 12:
            install_torch_for_cuda_12(python)
        pip = [python, "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt"]
        pip += ["--no-compile"] * ("test" in extras)  # the tests compile the few that they import
        subprocess.run([*pip, "--editable", *wanted], check=True, cwd=ROOT)
        stamp.touch()


if __name__ == "__main__":
    if "{}.{}".format(*sys.version_info) != VERSION:
        sys.exit(f"Python {VERSION} is needed: try make PYTHON=/path/to/python{VERSION}")
    try:
        if sys.platform == "linux":
            install_system_packages(sys.argv[1:])
        install_python_packages(sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
