"""`o3d-picasso info`: what is installed, and what to do about anything that is wrong."""

import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module, metadata

from o3d_picasso.console import say

PACKAGES = (
    "o3d-picasso",
    "open3d",
    "open3d-cpu",
    "torch",
    "numpy",
    "numba",
    "cupy-cuda12x",
    "cupy-cuda13x",
)
CUDA_12_WHEELS = "https://download.pytorch.org/whl/cu126"
CPU_OPEN3D = (
    "The plugin needs none of Open3D's CUDA code, so: pip uninstall open3d open3d-cpu,"
    ' then pip install "open3d-cpu[ml]==0.20.*"'
)
REMEDIES = {
    (
        "libusb",
        "libEGL",
        "libGL",
        "libgomp",
    ): "sudo apt-get install libusb-1.0-0 libegl1 libgl1 libgomp1",
    ("libc10_cuda",): f"this open3d was built for CUDA, but torch was not. {CPU_OPEN3D}",
    ("libcudart",): (
        "this open3d was built for CUDA 12.6, but torch for another. To keep it, install torch 2.13"
        f" from {CUDA_12_WHEELS}. Otherwise: {CPU_OPEN3D}"
    ),
    ("share their files",): CPU_OPEN3D,
    ("Version mismatch",): 'pip install "torch==2.13.*"',
    ("No module named",): "install o3d-picasso again, with its dependencies",
}


def _open3d_ml() -> str:
    if all(any(metadata.distributions(name=name)) for name in ("open3d", "open3d-cpu")):
        raise RuntimeError("open3d and open3d-cpu are both installed, and they share their files")
    import_module("open3d.ml.torch.pipelines")
    return "loads"


def _discovery() -> str:
    probe = "import sys; sys.exit('o3d_picasso_hook' not in sys.modules)"
    if subprocess.run([sys.executable, "-c", probe]).returncode:
        raise RuntimeError("o3d_picasso.pth is not installed, so pip install the package")
    return "finds the plugin"


def _run_kernels(device: str) -> None:
    import torch

    from o3d_picasso import ops

    line = torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]], device=device)
    if ops.knn_search(line, 2).sources.tolist() != [0, 1, 1, 0, 2, 1]:
        raise RuntimeError("a kernel gave a wrong result")


def _cpu() -> str:
    _run_kernels("cpu")
    return f"Numba, on {import_module('cupy_kernels.runtime.cpu').thread_count()} threads"


def _gpu() -> str:
    import torch

    if torch.cuda.is_available():
        _run_kernels("cuda")
        capability = "".join(map(str, torch.cuda.get_device_capability()))
        return (
            f"CuPy, on {torch.cuda.get_device_name()} (sm_{capability}, CUDA {torch.version.cuda})"
        )
    if shutil.which("nvidia-smi"):
        return (
            "this torch finds no GPU: install one that was built for the NVIDIA driver's CUDA."
            f" That for CUDA 12 is at {CUDA_12_WHEELS}"
        )
    return "no GPU, so the CPU is used"


def check_operators() -> int:
    """Returns how many operators fail on the GPU."""
    import torch

    if not torch.cuda.is_available():
        say("\nThere is no GPU to check the operators on.")
        return 0
    return import_module("o3d_picasso.cli.check").check(torch.device("cuda"))


def run(flags: object) -> int:
    """Prints the findings, and returns the exit code."""
    say(f"{'python':<16} {platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in PACKAGES:
        for found in list(metadata.distributions(name=package))[:1]:
            say(f"{package:<16} {found.version}")
    checks: dict[str, Callable[[], str]] = {
        "Open3D-ML": _open3d_ml,
        "run_pipeline.py": _discovery,
        "CPU kernels": _cpu,
        "GPU kernels": _gpu,
    }
    failures = 0
    for title, check in checks.items():
        try:
            say(f"{title:<16} {check()}")
        except Exception as error:
            failures += 1
            cause = error.__cause__ or error  # PyTorch wraps the error that names a missing library
            say(f"{title:<16} FAILED: {cause}")
            for signs, remedy in REMEDIES.items():
                if any(sign in str(cause) for sign in signs):
                    say(f"{'':<16} To fix it: {remedy}")
    if getattr(flags, "check", False):
        failures += check_operators()
    return int(failures > 0)
