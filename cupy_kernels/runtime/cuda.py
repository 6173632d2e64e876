"""The CUDA back end: a `cupy.RawKernel` on PyTorch's current stream and the tensors' own memory."""

from contextlib import AbstractContextManager, ExitStack

import numpy as np
import torch

from cupy_kernels.runtime.language import LANES
from cupy_kernels.runtime.launch import Build, Kernel
from cupy_kernels.runtime.signature import Signature

try:
    import cupy
except ImportError as error:
    _package = f"cupy-cuda{(torch.version.cuda or '13').partition('.')[0]}x"
    raise ImportError(f'CUDA tensors need CuPy: pip install "{_package}>=14,<15"') from error

from cupy_kernels.runtime.cuda_source import ENTRY, cuda_source

BLOCK = 128
OPTIONS = ("--std=c++17",)


def current_stream(device: torch.device) -> AbstractContextManager[object]:
    """Makes PyTorch's device and stream CuPy's."""
    with ExitStack() as stack:
        stack.enter_context(cupy.cuda.Device(device.index))
        stack.enter_context(cupy.cuda.Stream.from_external(torch.cuda.current_stream(device)))
        return stack.pop_all()


def build(kernel: Kernel, signature: Signature) -> Build:
    raw = cupy.RawKernel(cuda_source(kernel, signature), ENTRY, OPTIONS)
    per_block = BLOCK // LANES if kernel.uses_lanes else BLOCK

    def run(count: int, words: list[int], device: torch.device) -> None:
        with current_stream(device):
            raw((-(-count // per_block),), (BLOCK,), tuple(map(np.int64, (count, *words))))

    return run
