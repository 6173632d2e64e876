"""The one launcher: it owns device, dtype and layout, and builds each kernel on first use."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor

from cupy_kernels.runtime.language import LANES
from cupy_kernels.runtime.signature import ArraySpec, Signature

BACK_ENDS = {"cpu": "cupy_kernels.runtime.cpu", "cuda": "cupy_kernels.runtime.cuda"}


class Build(Protocol):
    def __call__(self, count: int, words: list[int]) -> None: ...


@dataclass(frozen=True)
class CudaFunction:
    """The body of a kernel that is written in CUDA C, and so runs only on a GPU."""

    path: Path
    name: str  # with its template arguments


@dataclass(eq=False)
class Kernel:
    """`kernel(count, *arguments)` runs `body(i, *arguments)` for each i below `count`, in any order.

    It is compiled once for each set of dtypes, column counts and boolean arguments.
    """

    name: str
    body: Any  # a Python function or a `CudaFunction`
    threads: int  # that a GPU gives each item
    by_channel: bool = False  # see `channel_kernel`
    exact: bool = False  # see `exact`
    builds: dict[tuple[Any, ...], Build] = field(default_factory=dict, repr=False)

    def __call__(self, count: int, *arguments: Tensor | int | float | bool) -> None:
        if count == 0:
            return
        # Whatever needs checking is part of the key, so that only a first launch checks it.
        key: list[Any] = []
        words: list[int] = []
        for argument in arguments:
            if isinstance(argument, Tensor):
                shape = argument.shape
                key += argument.device, argument.dtype, argument.is_contiguous(), len(shape)
                if len(shape) > 1:
                    key.append(shape[1])
                words += argument.data_ptr(), shape[0]
            elif isinstance(argument, bool):
                key.append(argument)
            elif isinstance(argument, float):
                key.append(float)
                words += struct.unpack("q", struct.pack("d", argument))
            else:
                key.append(int)
                words.append(int(argument))
        build = self.builds.get(tuple(key))
        if build is None:
            build = self.builds[tuple(key)] = self._build(arguments)
        build(count, words)

    def _build(self, arguments: tuple[Any, ...]) -> Build:
        first, *others = tensors = [each for each in arguments if isinstance(each, Tensor)]
        for other in others:
            if other.device != first.device:
                raise ValueError(f"expected one device, got {first.device} and {other.device}")
        if first.device.type not in BACK_ENDS:
            raise ValueError(f"the kernels run on CPU and CUDA tensors, not on {first.device.type}")
        if any(tensor.ndim > 2 or not tensor.is_contiguous() for tensor in tensors):
            raise ValueError(f"{self.name} takes contiguous tensors of 1 or 2 dimensions")
        back_end = import_module(BACK_ENDS[first.device.type])
        return back_end.build(self, signature_of(arguments), first.device)


def signature_of(arguments: tuple[Any, ...]) -> Signature:
    def spec(argument: Any) -> Any:
        if isinstance(argument, Tensor):
            dtype = str(argument.dtype).removeprefix("torch.")
            return ArraySpec(dtype, argument.shape[1] if argument.ndim == 2 else None)
        if isinstance(argument, bool):
            return argument
        return float if isinstance(argument, float) else int

    return tuple(map(spec, arguments))


def item_kernel(body: Callable[..., None]) -> Kernel:
    """Scalar code: an item per GPU thread."""
    return Kernel(body.__name__, body, threads=1)


def row_kernel(body: Callable[..., None]) -> Kernel:
    """Code that works on `Lanes`: a row per GPU warp, and vector instructions on the CPU."""
    return Kernel(body.__name__, body, threads=LANES)


def channel_kernel(body: Callable[..., None]) -> Kernel:
    """A row kernel for which a GPU has a warp for each of its last array's `channel_blocks`."""
    return Kernel(body.__name__, body, threads=LANES, by_channel=True)


def exact(kernel: Kernel) -> Kernel:
    """Makes a kernel give the same bits on every device.

    Compilers differ in which multiplications and additions they fuse, so here they fuse none.
    """
    return replace(kernel, exact=True)
