"""The one launcher: it owns device, dtype and layout, and builds each kernel on first use."""

import struct
from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol

import torch
from torch import Tensor

from cupy_kernels.runtime.signature import ArraySpec, Signature

BACK_ENDS = {"cpu": "cupy_kernels.runtime.cpu", "cuda": "cupy_kernels.runtime.cuda"}
DTYPES = {
    torch.float32: "float32",
    torch.float64: "float64",
    torch.int32: "int32",
    torch.int64: "int64",
    torch.bool: "bool",
}


class Build(Protocol):
    def __call__(self, count: int, words: list[int], device: torch.device) -> None: ...


class Kernel:
    """`kernel(count, *arguments)` runs `body(i, *arguments)` for each i below `count`, in any order.

    It is compiled once for each set of dtypes, column counts and boolean arguments.
    """

    def __init__(self, body: Callable[..., None], uses_lanes: bool) -> None:
        self.body = body
        self.uses_lanes = uses_lanes
        self.name = body.__name__
        self.builds: dict[tuple[str, tuple[Any, ...]], Build] = {}

    def __call__(self, count: int, *arguments: Tensor | int | float | bool) -> None:
        if count == 0:
            return
        device = None
        kinds: list[Any] = []
        words: list[int] = []
        for argument in arguments:
            if isinstance(argument, Tensor):
                device = device or argument.device
                if argument.device != device:
                    raise ValueError(f"expected one device, got {device} and {argument.device}")
                shape = argument.shape
                if len(shape) not in (1, 2) or not argument.is_contiguous():
                    raise ValueError(f"{self.name} takes contiguous tensors of 1 or 2 dimensions")
                kinds.append((argument.dtype, shape[1] if len(shape) == 2 else None))
                words += argument.data_ptr(), shape[0]
            elif isinstance(argument, bool):
                kinds.append(argument)
            elif isinstance(argument, float):
                kinds.append(float)
                words += struct.unpack("q", struct.pack("d", argument))
            else:
                kinds.append(int)
                words.append(int(argument))
        assert device is not None, "every kernel takes a tensor"
        if device.type not in BACK_ENDS:
            raise ValueError(f"the kernels run on CPU and CUDA tensors, not on {device.type}")
        key = BACK_ENDS[device.type], tuple(kinds)
        if key not in self.builds:
            signature: Signature = tuple(
                ArraySpec(DTYPES[kind[0]], kind[1]) if isinstance(kind, tuple) else kind
                for kind in kinds
            )
            self.builds[key] = import_module(key[0]).build(self, signature)
        self.builds[key](count, words, device)


def item_kernel(body: Callable[..., None]) -> Kernel:
    """Scalar code: an item per GPU thread."""
    return Kernel(body, uses_lanes=False)


def row_kernel(body: Callable[..., None]) -> Kernel:
    """Code that works on `Lanes`: a row per GPU warp, and vector instructions on the CPU."""
    return Kernel(body, uses_lanes=True)
