"""Sparse convolution on a GPU's tensor cores, which Python cannot express: see implicit_gemm.cuh."""

from functools import cache
from pathlib import Path

from cupy_kernels.runtime.launch import CudaFunction, Kernel

THREADS = 128


@cache
def instance(name: str, *template: int | bool) -> Kernel:
    """`convolve` or `weight_gradient`, with its leading template arguments."""
    call = f"{name}<{', '.join(map(str, template)).lower()}>"
    return Kernel(name, CudaFunction(Path(__file__).with_suffix(".cuh"), call), THREADS)
