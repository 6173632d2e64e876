"""What a kernel is specialised on, and how its body is bound to a back end."""

import builtins
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from cupy_kernels.runtime.language import HELPERS, PRIMITIVES


class ArraySpec(NamedTuple):
    """Travels as two words: the address and the number of rows."""

    dtype: str
    width: int | None  # None for one dimension


# `int` and `float` travel as one word each. A bool is compiled in.
Signature = tuple[ArraySpec | type[int] | type[float] | bool, ...]


def bind(
    body: Callable[..., Any],
    primitive: Callable[[str], Any],
    helper: Callable[[Callable[..., Any]], Any],
) -> FunctionType:
    """A copy of `body` that calls a back end's primitives, and its builds of the helpers."""
    names = dict(body.__globals__)
    for name in body.__code__.co_names:
        value = names.get(name, getattr(builtins, name, None))
        if callable(value) and value in PRIMITIVES:
            names[name] = primitive(value.__name__)
        elif callable(value) and value in HELPERS:
            names[name] = helper(value)
    return FunctionType(body.__code__, names)
