"""Allocates operators' outputs. On a CPU, faulting in fresh pages costs as much as a light kernel."""

import ctypes
import math
import platform
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

HUGE_PAGE = 2**22  # bytes from which NumPy asks for huge pages
CACHE_LINE = 64
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's names for two settings of `mallopt`
POOL_BYTES = 512 << 20
POOLED = range(30 << 20, POOL_BYTES)  # sizes in bytes that glibc would unmap whatever it is told

_pool: deque[np.ndarray] = deque(maxlen=0)


def keep_freed_memory() -> None:
    """Makes this process reuse freed memory, which speeds up the operators on a CPU.

    It changes the C library's allocator for the whole process, which may then hold on to about
    1 GB that it has freed. So the library never calls this itself; our commands do.
    """
    global _pool
    _pool = deque(_pool, maxlen=4)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)


def empty(like: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """An output on `like`'s device. Large ones come from NumPy, whose pages fault in far faster."""
    size = math.prod(shape) * dtype.itemsize
    if size < HUGE_PAGE or not like.is_cpu:
        return torch.empty(shape, dtype=dtype, device=like.device)
    pooled = size in POOLED and _pool.maxlen
    memory = _from_pool(size + CACHE_LINE) if pooled else np.empty(size + CACHE_LINE, np.uint8)
    aligned = memory[-memory.ctypes.data % CACHE_LINE :][:size]
    if pooled:
        weakref.finalize(aligned, _to_pool, memory).atexit = False
    # Not a view, so that callers may change the output in place under autograd.
    return (
        torch.empty(0, dtype=dtype).set_(torch.from_numpy(aligned).untyped_storage()).resize_(shape)
    )


def _to_pool(memory: np.ndarray) -> None:
    _pool.append(memory)
    with suppress(IndexError):  # another thread was quicker
        while sum(map(len, _pool.copy())) > POOL_BYTES:
            _pool.popleft()


def _from_pool(size: int) -> np.ndarray:
    for _ in range(len(_pool)):
        with suppress(IndexError):  # another thread was quicker
            if size <= len(memory := _pool.popleft()) <= 1.5 * size:
                return memory
            _pool.append(memory)
    return np.empty(size, np.uint8)
