"""The CPU back end: Numba compiles a kernel to a C function, which PyTorch's own threads run.

Numba's `parallel=True` would start a second OpenMP pool, whose idle threads spin against
PyTorch's, and would need a second, serial build of each kernel for forked workers.
"""

import ctypes
import logging
import os
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import torch
from numba.core.ccallback import CFunc

from cupy_kernels.runtime import cpu_primitives
from cupy_kernels.runtime.cpu_cache import build_name, disk_cache
from cupy_kernels.runtime.cpu_types import call_at, claim, unpacker
from cupy_kernels.runtime.launch import Build, Kernel
from cupy_kernels.runtime.signature import Signature, bind

SHARES_PER_THREAD = 32  # so that little is left when the first thread runs out
HEADER = 5  # words before the arguments; after those, each thread has a counter of claimed items
FORKED_WITHOUT_EXEC = 0x40  # among the flags that Linux keeps for a process

# Absent where PyTorch was built without OpenMP's GNU interface (Windows): one thread there.
_openmp = ctypes.CDLL(torch._C.__file__)
_parallel, _thread_number = getattr(_openmp, "GOMP_parallel", None), 0
if _parallel:
    _parallel.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
    _parallel.restype = None
    _thread_number = ctypes.cast(_openmp.omp_get_thread_num, ctypes.c_void_p).value or 0


def _began_as_fork() -> bool:
    """A parent may have used PyTorch's threads long before its child imports this module."""
    with suppress(OSError):
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        return bool(int(fields[6]) & FORKED_WITHOUT_EXEC)
    return False


_pool_owner = None if _began_as_fork() else os.getpid()


def thread_count() -> int:
    """PyTorch's setting, except in a forked child, which inherits the pool but not its threads."""
    return torch.get_num_threads() if _parallel and os.getpid() == _pool_owner else 1


def _options(exact: bool) -> dict[str, Any]:
    return {"error_model": "numpy", "fastmath": False if exact else {"contract"}, "_nrt": False}


@cache
def _inlined(body: Callable[..., Any], exact: bool) -> Any:
    bound = bind(body, cpu_primitives.BY_NAME.__getitem__, partial(_inlined, exact=exact))
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(bound, forceinline=True, **wrappers, **_options(exact))


@cache
def _announce() -> None:
    logging.getLogger(__name__).info(
        "Compiling kernels for this CPU. Later runs load them from disk."
    )


def _work(words: Any) -> None:
    """What every thread runs; `build` supplies `body` and `unpack`.

    A thread starts on the same range of the items in every kernel, so it finds their rows in its
    own cache and writes far from the others. It then helps with their ranges.
    """
    arguments = unpack(words)  # type: ignore[name-defined]
    count, share, threads, counters = words[0], words[1], words[2], words[3]
    own = call_at(words[4]) if threads > 1 else 0
    for turn in range(own, own + threads):
        owner = turn % threads
        first, stop = owner * count // threads, (owner + 1) * count // threads
        start = first + claim(words, counters + owner, share)
        while start < stop:
            for item in range(start, min(start + share, stop)):
                body(item, *arguments)  # type: ignore[name-defined]
            start = first + claim(words, counters + owner, share)


def build(kernel: Kernel, signature: Signature, device: torch.device) -> Build:
    names = {"body": _inlined(kernel.body, kernel.exact), "unpack": unpacker(signature, HEADER)}
    work = FunctionType(_work.__code__, globals() | names)
    work.__qualname__ = build_name(kernel, signature)
    native = CFunc(
        work, ((numba.types.CPointer(numba.int64),), numba.void), {}, _options(kernel.exact)
    )
    native._cache = disk_cache(work)
    native.compile()
    if not native.cache_hits:
        _announce()
    serial = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(native.address)

    def run(count: int, words: list[int]) -> None:
        threads = thread_count() if count > 1 else 1
        share = max(1, count // (threads * SHARES_PER_THREAD))
        header = count, share, threads, HEADER + len(words), _thread_number
        block = array("q", [*header, *words, *[0] * threads])
        if _parallel and threads > 1:
            _parallel(native.address, block.buffer_info()[0], threads, 0)
        else:
            serial(block.buffer_info()[0])

    return run
