"""The kernel language's primitives as LLVM instructions. `Lanes` is one LLVM vector."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from cupy_kernels.runtime.cpu_types import I64, ArrayType, address
from cupy_kernels.runtime.language import LANES, WINDOW

I32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)

BY_NAME: dict[str, Any] = {"len": len, "min": min, "max": max, "abs": abs, "sqrt": math.sqrt}


class VectorType(types.Type):
    def __init__(self, name: str, layout: ir.VectorType) -> None:
        self.layout = layout
        super().__init__(name)


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.layout)


lanes = VectorType("Lanes", FLOATS)
mask = VectorType("LaneMask", ir.VectorType(ir.IntType(1), LANES))


class Call:
    """One use of a primitive: its arguments, and the builder to emit instructions with."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.kinds, self.values = (
            context,
            builder,
            signature.args,
            values,
        )

    def cast(self, position: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[position], self.kinds[position], kind)

    def shuffle(self, vector: Any, order: Any, second: Any = None) -> Any:
        """Picks elements of `vector`, or past its end of `second`, which defaults to zeros."""
        picks = ir.Constant(ir.VectorType(I32, len(order)), list(order))
        return self.builder.shuffle_vector(vector, second or ir.Constant(vector.type, None), picks)

    def lanes(self, position: int) -> Any:
        if self.kinds[position] == lanes:
            return self.values[position]
        return self.broadcast(self.cast(position, types.float32), LANES)

    def broadcast(self, value: Any, size: int) -> Any:
        blank = ir.Constant(ir.VectorType(value.type, size), None)
        return self.shuffle(self.builder.insert_element(blank, value, I32(0)), [0] * size)

    def pointer(self, size: int, repeats: int) -> Any:
        """To `size` floats from `array[row, column // repeats]`, the first three arguments."""
        column = self.builder.udiv(self.cast(2, types.int64), I64(repeats))
        indices = (self.values[1], self.kinds[1]), (column, types.int64)
        element = address(self.context, self.builder, self.kinds[0], self.values[0], *indices)
        return self.builder.bitcast(element, ir.VectorType(ir.FloatType(), size).as_pointer())

    def by_live_lanes(self, row_width: int, emit: Callable[[int], Any]) -> Any:
        """Emits code for whole vectors and for a row's tail, whose length is known: no masks."""
        tail = row_width % LANES
        if tail == 0 or row_width < LANES:
            return emit(tail or LANES)
        whole = self.builder.icmp_signed("<", self.cast(2, types.int64), I64(row_width - tail))
        results = []
        with self.builder.if_else(whole) as branches:
            for branch, live in zip(branches, (LANES, tail), strict=True):
                with branch:
                    results.append((emit(live), self.builder.block))
        if results[0][0] is None:
            return None
        joined = self.builder.phi(results[0][0].type)
        for value, block in results:
            joined.add_incoming(value, block)
        return joined


def _lower(
    function: Any, arity: int, typer: Callable[..., Any], emit: Callable[[Call], Any]
) -> None:
    type_callable(function)(lambda _: typer)
    lower_builtin(function, *[types.Any] * arity)(
        lambda context, *rest: emit(Call(context, *rest)) or context.get_dummy_value()
    )


def primitive(name: str, typer: Callable[..., Any]) -> Callable[[Callable[[Call], Any]], None]:
    def define(emit: Callable[[Call], Any]) -> None:
        BY_NAME[name] = lambda: None  # only a key for Numba's registries
        _lower(BY_NAME[name], typer.__code__.co_argcount, typer, emit)

    return define


@primitive("width", lambda array: types.int64)
def _width(call: Call) -> Any:
    return I64(call.kinds[0].width)


@primitive("float_bits", lambda x: types.int64)
def _float_bits(call: Call) -> Any:
    return call.builder.sext(call.builder.bitcast(call.cast(0, types.float32), I32), I64)


@primitive("atomic_min", lambda array, index, value: types.int64)
def _atomic_min(call: Call) -> Any:
    index = call.values[1], call.kinds[1]
    pointer = address(call.context, call.builder, call.kinds[0], call.values[0], index)
    return call.builder.atomic_rmw("min", pointer, call.cast(2, types.int64), "monotonic")


def _compare_window(comparison: str, call: Call) -> Any:
    builder, window = call.builder, ir.VectorType(I32, WINDOW)
    first = address(
        call.context, builder, call.kinds[0], call.values[0], (call.values[1], call.kinds[1])
    )
    length = call.broadcast(
        builder.sub(call.cast(2, types.int32), call.cast(1, types.int32)), WINDOW
    )
    live = builder.icmp_signed("<", ir.Constant(window, list(range(WINDOW))), length)
    arguments = builder.bitcast(first, window.as_pointer()), I32(4), live, ir.Constant(window, None)
    kind = ir.FunctionType(window, [argument.type for argument in arguments])
    load = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.load.v{WINDOW}i32.p0")
    value = call.broadcast(call.cast(3, types.int32), WINDOW)
    hits = builder.and_(builder.icmp_signed(comparison, builder.call(load, arguments), value), live)
    return builder.zext(builder.bitcast(hits, ir.IntType(WINDOW)), I64)


for _name, _comparison in ("equal_bits", "=="), ("less_bits", "<"):
    primitive(_name, lambda array, start, stop, value: types.int64)(
        partial(_compare_window, _comparison)
    )


@primitive("splat", lambda x: lanes)
def _splat(call: Call) -> Any:
    return call.lanes(0)


@primitive("where", lambda condition, yes, no: lanes)
def _where(call: Call) -> Any:
    return call.builder.select(call.values[0], call.lanes(1), call.lanes(2))


def _widths(narrow: ArrayType, wide: ArrayType) -> tuple[int, int]:
    """The wide row's width, and how many of its columns share a narrow one."""
    assert narrow.element == types.float32, "lanes hold float32"
    assert narrow.width and wide.width and LANES * narrow.width % wide.width == 0
    return wide.width, wide.width // narrow.width


def _load(call: Call) -> Any:
    row_width, repeats = _widths(call.kinds[0], call.kinds[3 if len(call.kinds) == 4 else 0])

    def emit(live: int) -> Any:
        values = call.builder.load(call.pointer(live // repeats, repeats), align=4)
        return call.shuffle(values, [min(lane, live) // repeats for lane in range(LANES)])

    return call.by_live_lanes(row_width, emit)


def _store(call: Call) -> None:
    row_width, repeats = _widths(call.kinds[0], call.kinds[3 if len(call.kinds) == 5 else 0])
    value = call.values[-1]
    while value.type.count * repeats > LANES:
        size = value.type.count
        value = call.builder.fadd(*(call.shuffle(value, range(odd, size, 2)) for odd in (0, 1)))

    def emit(live: int) -> None:
        size = live // repeats
        call.builder.store(call.shuffle(value, range(size)), call.pointer(size, repeats), align=4)

    call.by_live_lanes(row_width, emit)


primitive("load", lambda array, row, column: lanes)(_load)
primitive("load_spread", lambda array, row, column, wide: lanes)(_load)
primitive("store", lambda array, row, column, value: types.none)(_store)
primitive("store_folded", lambda array, row, column, wide, value: types.none)(_store)


@primitive("lane_sum", lambda value, array, column: types.float32)
def _lane_sum(call: Call) -> Any:
    value = call.by_live_lanes(
        call.kinds[1].width,
        lambda live: call.shuffle(call.values[0], [i if i < live else LANES for i in range(LANES)]),
    )
    while (size := value.type.count) > 1:
        halves = range(size // 2), range(size // 2, size)
        value = call.builder.fadd(*(call.shuffle(value, half) for half in halves))
    return call.builder.extract_element(value, I32(0))


def _operator(function: Any, result: VectorType, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a, b: result if lanes in (a, b) else None)

    def lower(*arguments: Any) -> Any:
        call = Call(*arguments)
        return emit(call.builder, call.lanes(0), call.lanes(1))

    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *kinds)(lower)


for _function in operator.add, operator.iadd:
    _operator(_function, lanes, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_operator(operator.sub, lanes, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_operator(operator.mul, lanes, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_operator(operator.gt, mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_operator(operator.eq, mask, lambda builder, a, b: builder.fcmp_ordered("==", a, b))
