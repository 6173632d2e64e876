"""The CUDA back end: a `cupy.RawKernel` on PyTorch's current stream and the tensors' own memory."""

from typing import Any

import torch

from cupy_kernels.runtime import cupy_requirement
from cupy_kernels.runtime.language import LANES
from cupy_kernels.runtime.launch import Build, Kernel
from cupy_kernels.runtime.signature import ArraySpec, Signature

try:
    import cupy
except ImportError as error:
    raise ImportError(f'CUDA tensors need CuPy: pip install "{cupy_requirement()}"') from error

from cupy_kernels.runtime.cuda_source import cuda_source, entry_of

BLOCK = 128  # threads

_streams: dict[tuple[int, int], Any] = {}


def current_stream(index: int) -> Any:
    """PyTorch's current stream on a GPU, as CuPy's. Wrapping it anew would outlast a small kernel."""
    key = index, torch._C._cuda_getCurrentRawStream(index)
    if key not in _streams:
        _streams[key] = cupy.cuda.Stream.from_external(torch.cuda.current_stream(index))
    return _streams[key]


def options(kernel: Kernel) -> tuple[str, ...]:
    return ("--std=c++17", "--fmad=false") if kernel.exact else ("--std=c++17",)


def build(kernel: Kernel, signature: Signature, device: torch.device) -> Build:
    raw = cupy.RawKernel(cuda_source(kernel, signature), entry_of(kernel), options(kernel))
    per_block, index, channel_blocks = BLOCK // kernel.threads, device.index, 1
    if kernel.by_channel:
        widths = [spec.width or 1 for spec in signature if isinstance(spec, ArraySpec)]
        channel_blocks = -(-widths[-1] // LANES)

    def run(count: int, words: list[int]) -> None:
        with cupy.cuda.Device(index), current_stream(index):
            # CuPy passes a Python integer as a `long long`.
            raw((-(-count // per_block), channel_blocks), (BLOCK,), (int(count), *words))

    return run
