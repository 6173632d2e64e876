"""Keeps compiled CPU kernels on disk, in the folder that Numba chooses.

Numba's own files do not suit kernels. They stay valid when a helper in another module changes, and
they have no checksum, so damaged machine code would be loaded and abort the process.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

from cupy_kernels.runtime.language import HELPERS
from cupy_kernels.runtime.launch import Kernel
from cupy_kernels.runtime.signature import Signature

CHECKSUM_BYTES = 32


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _runtime_digest() -> str:
    folder = Path(__file__).parent
    sources = [*sorted(folder.glob("cpu*.py")), folder / "language.py", folder / "signature.py"]
    return _digest(numba.__version__, sys.version, [path.read_bytes() for path in sources])


def _function_digest(function: Callable[..., Any]) -> str:
    """Covers the function's code, the constants that it reads, and the helpers that it calls."""
    code, used = function.__code__, []
    for name in code.co_names:
        value = function.__globals__.get(name)
        if not callable(value):
            used.append(repr(value))
        else:
            used.append(_function_digest(value) if value in HELPERS else value.__name__)
    return _digest(code.co_code, code.co_consts, code.co_names, code.co_argcount, used)


def build_name(kernel: Kernel, signature: Signature) -> str:
    """A name that changes whenever the machine code for this kernel and signature could."""
    parts = _runtime_digest(), _function_digest(kernel.body), kernel.exact, signature
    return f"{kernel.name}_{_digest(*parts)}"


class CheckedFiles:
    """Stands in for Numba's index and data files. Each build is one file, led by its checksum."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name

    def path(self, key: Any) -> Path:
        """Numba's key names the processor, so machines can share a folder."""
        return self.folder / f"{self.name}.{_digest(key)}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            stored = self.path(key).read_bytes()
            checksum, payload = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return pickle.loads(payload)
        return None

    def save(self, key: Any, data: Any) -> None:
        payload, draft = dumps(data), self.folder / f"{uuid4().hex}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(self.path(key))
        except OSError:  # a full disk only means compiling again next time
            draft.unlink(missing_ok=True)


def disk_cache(function: FunctionType) -> Any:
    """A Numba cache for a function whose `__qualname__` is a `build_name`."""
    try:
        found = FunctionCache(function)
    except RuntimeError:  # there is no folder that Numba may write to
        return NullCache()
    found._cache_file = CheckedFiles(Path(found.cache_path), function.__qualname__)
    return found
