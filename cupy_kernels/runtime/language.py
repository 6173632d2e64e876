"""What a kernel may say. Each back end replaces these declarations with its own code.

A kernel's first parameter is the item or row that it works on. Arrays have one or two dimensions,
and no negative indices. On both devices literals are int64 and float64, so wrap them in `f32`
where float32 is meant. Besides the names here, `range`, `len`, `min`, `max` and `abs` work.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

LANES = 32
WINDOW = 8

type Array = Any
type Lanes = Any  # LANES floats: one per thread of a warp, or one CPU vector
type Scalar = Any

f32: Any = np.float32
f64: Any = np.float64
i32: Any = np.int32
i64: Any = np.int64

PRIMITIVES: set[Callable[..., Any]] = {len, min, max, abs}
HELPERS: set[Callable[..., Any]] = set()


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Marks a function that kernels call. It takes no tuples, but may return one."""
    HELPERS.add(function)
    return function


def primitive[Function: Callable[..., Any]](function: Function) -> Function:
    PRIMITIVES.add(function)
    return function


@primitive
def width(array: Array) -> Scalar:
    """The number of columns, which is a compile-time constant."""


@primitive
def sqrt(x: Scalar) -> Scalar:
    """The square root of a scalar or of lanes, in their precision."""


@primitive
def fma(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    """`a * b + c` in float32, of scalars or of lanes, rounded once on every device."""


@primitive
def dot_add(total: Lanes, a: Scalar, b: Lanes) -> Lanes:
    """`total + a * b` in float32.

    On a CPU that `has_bfloat16`, `a` and `b` may be int32 that hold two bfloat16 each. Both
    products are then added, in one instruction.
    """


@primitive
def count_bits(x: Scalar) -> Scalar:
    """How many bits of an int64 are set."""


@primitive
def float_bits(x: Scalar) -> Scalar:
    """The bits of `x` as a float32, in an int64. They sort as non-negative floats do."""


@primitive
def atomic_min(array: Array, index: Scalar, value: Scalar) -> Scalar:
    """Lowers an int64 element to `value`, and returns what it held."""


@primitive
def equal_bits(array: Array, start: Scalar, stop: Scalar, value: Scalar) -> Scalar:
    """Bit k says that the int32 `array[start + k]` is `value`, for k < min(stop - start, WINDOW)."""


@primitive
def less_bits(array: Array, start: Scalar, stop: Scalar, value: Scalar) -> Scalar:
    """Like `equal_bits`, for the elements below `value`."""


@primitive
def splat(x: Scalar) -> Lanes:
    """`x` in every lane, as float32 unless it is a float64 or an int32.

    Lanes of floats have +, -, *, > and ==, with scalars and with lanes of their own precision.
    """


@primitive
def where(condition: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    """Chooses lane by lane."""


@primitive
def channel_blocks(array: Array) -> Any:
    """The first column of each block of LANES. A `channel_kernel` shares these among its warps."""


@primitive
def load(array: Array, row: Scalar, column: Scalar) -> Lanes:
    """The values from `column`, a multiple of LANES, on. Lanes past the row's end get zero.

    An array may hold bfloat16, or on a GPU float16, which is loaded and stored as float32 lanes.
    """


@primitive
def store(array: Array, row: Scalar, column: Scalar, value: Lanes) -> None:
    """Writes the lanes that lie within the row."""


@primitive
def load_spread(array: Array, row: Scalar, column: Scalar, wide: Array) -> Lanes:
    """`load` from a row whose values are repeated to fill a row of `wide`: 1, 2, 4 ... 32 times."""


@primitive
def store_folded(array: Array, row: Scalar, column: Scalar, wide: Array, value: Lanes) -> None:
    """The adjoint of `load_spread`: sums each run of lanes into the column that it came from."""


@primitive
def prefetch(array: Array, row: Scalar, column: Scalar) -> None:
    """Says that this `load` is coming. A GPU hides the wait behind other warps, and does nothing."""


@primitive
def lane_sum(value: Lanes, array: Array, column: Scalar) -> Scalar:
    """The sum of the lanes that lie within a row of `array`, counting from `column`."""


@primitive
def lane_min(value: Lanes) -> Scalar:
    """The least of all the lanes, which must come from rows of whole blocks of LANES."""


@primitive
def lane_bits(condition: Lanes) -> Scalar:
    """Bit k says that the condition holds in lane k. It must come from whole blocks of LANES."""


@primitive
def lane_range(start: Scalar, stop: Scalar) -> Any:
    """A range whose steps the lanes share among themselves."""


@primitive
def sync_lanes() -> None:
    """Every lane runs a row kernel's scalar code: put this between reading a scalar and writing it."""


@helper
def accumulate(array: Array, row: Scalar, column: Scalar, value: Lanes) -> None:
    store(array, row, column, load(array, row, column) + value)
