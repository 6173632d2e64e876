"""The kernel language's primitives as LLVM instructions. `Lanes` is one LLVM vector."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from cupy_kernels.runtime.cpu_types import I64, ArrayType, address
from cupy_kernels.runtime.language import LANES, WINDOW

I32 = ir.IntType(32)

BY_NAME: dict[str, Any] = {"len": len, "min": min, "max": max, "abs": abs}
BY_NAME |= {"sqrt": math.sqrt, "lane_range": range}


class VectorType(types.Type):
    """A row that is narrower than LANES gets fewer lanes, and so does whatever it is mixed into."""

    def __init__(self, element: Any, count: int = LANES) -> None:
        self.element, self.count = element, count
        super().__init__(f"Lanes({element}, {count})")

    def unify(self, _: Any, other: Any) -> "VectorType | None":
        return lanes_among(self, other) if isinstance(other, VectorType) else None


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        layout = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(layout, kind.count))


@lower_cast(VectorType, VectorType)
def _resize(context: Any, builder: Any, source: VectorType, target: VectorType, vector: Any) -> Any:
    return shuffle(builder, vector, range(target.count))


def shuffle(builder: Any, vector: Any, order: Any) -> Any:
    """Picks elements of `vector`, or zero past its end."""
    picks = [min(index, vector.type.count) for index in order]
    mask = ir.Constant(ir.VectorType(I32, len(picks)), picks)
    return builder.shuffle_vector(vector, ir.Constant(vector.type, None), mask)


def lanes_among(*kinds: Any) -> VectorType | None:
    """The narrowest lanes among the arguments, if there are some and they agree in precision."""
    found = [kind for kind in kinds if isinstance(kind, VectorType)]
    if len({kind.element for kind in found}) != 1:
        return None
    return min(found, key=lambda kind: kind.count)


def lanes_of(array: ArrayType) -> VectorType:
    return VectorType(array.element, min(LANES, -(-(array.width or 1) // 8) * 8))


class Call:
    """One use of a primitive: its arguments, and the builder to emit instructions with."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type

    def intrinsic(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, arguments)

    def cast(self, position: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[position], self.kinds[position], kind)

    def shuffle(self, vector: Any, order: Any) -> Any:
        return shuffle(self.builder, vector, order)

    def lanes(self, position: int, kind: Any) -> Any:
        if isinstance(self.kinds[position], VectorType):
            return self.shuffle(self.values[position], range(kind.count))
        return self.broadcast(self.cast(position, kind.element), kind.count)

    def reduce(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        while (size := vector.type.count) > 1:
            halves = range(size // 2), range(size // 2, size)
            vector = combine(*(self.shuffle(vector, half) for half in halves))
        return self.builder.extract_element(vector, I32(0))

    def broadcast(self, value: Any, size: int) -> Any:
        blank = ir.Constant(ir.VectorType(value.type, size), None)
        return self.shuffle(self.builder.insert_element(blank, value, I32(0)), [0] * size)

    def pointer(self, size: int, repeats: int) -> Any:
        """To `size` floats from `array[row, column // repeats]`, the first three arguments."""
        column = self.builder.udiv(self.cast(2, types.int64), I64(repeats))
        indices = (self.values[1], self.kinds[1]), (column, types.int64)
        element = address(self.context, self.builder, self.kinds[0], self.values[0], *indices)
        vector = ir.VectorType(self.context.get_value_type(self.kinds[0].element), size)
        return self.builder.bitcast(element, vector.as_pointer())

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
    elements = call.intrinsic(f"masked.load.v{WINDOW}i32.p0", window, *arguments)
    value = call.broadcast(call.cast(3, types.int32), WINDOW)
    hits = builder.and_(builder.icmp_signed(comparison, elements, value), live)
    return builder.zext(builder.bitcast(hits, ir.IntType(WINDOW)), I64)


for _name, _comparison in ("equal_bits", "=="), ("less_bits", "<"):
    primitive(_name, lambda array, start, stop, value: types.int64)(
        partial(_compare_window, _comparison)
    )


@primitive("splat", lambda x: VectorType(x if x == types.float64 else types.float32))
def _splat(call: Call) -> Any:
    return call.lanes(0, call.result)


@primitive(
    "where", lambda condition, yes, no: VectorType(lanes_among(yes, no).element, condition.count)
)  # type: ignore[union-attr]
def _where(call: Call) -> Any:
    return call.builder.select(
        call.lanes(0, call.result), call.lanes(1, call.result), call.lanes(2, call.result)
    )


@primitive("sync_lanes", lambda: types.none)
def _sync_lanes(call: Call) -> None:
    pass


def _widths(narrow: ArrayType, wide: ArrayType) -> tuple[int, int]:
    """The wide row's width, and how many of its columns share a narrow one."""
    assert narrow.width and wide.width and LANES * narrow.width % wide.width == 0
    return wide.width, wide.width // narrow.width


def _load(call: Call) -> Any:
    row_width, repeats = _widths(call.kinds[0], call.kinds[3 if len(call.kinds) == 4 else 0])

    def emit(live: int) -> Any:
        values = call.builder.load(call.pointer(live // repeats, repeats), align=4)
        return call.shuffle(
            values, [min(lane, live) // repeats for lane in range(call.result.count)]
        )

    return call.by_live_lanes(row_width, emit)


def _store(call: Call) -> None:
    row_width, repeats = _widths(call.kinds[0], call.kinds[3 if len(call.kinds) == 5 else 0])
    assert call.kinds[-1].element == call.kinds[0].element, "lanes keep their precision"
    value = call.shuffle(call.values[-1], range(LANES))
    while value.type.count * repeats > LANES:
        size = value.type.count
        value = call.builder.fadd(*(call.shuffle(value, range(odd, size, 2)) for odd in (0, 1)))

    def emit(live: int) -> None:
        size = live // repeats
        call.builder.store(call.shuffle(value, range(size)), call.pointer(size, repeats), align=4)

    call.by_live_lanes(row_width, emit)


primitive("load", lambda array, row, column: lanes_of(array))(_load)
primitive("load_spread", lambda array, row, column, wide: lanes_of(wide))(_load)
primitive("store", lambda array, row, column, value: types.none)(_store)
primitive("store_folded", lambda array, row, column, wide, value: types.none)(_store)


@primitive("lane_sum", lambda value, array, column: value.element)
def _lane_sum(call: Call) -> Any:
    value = call.by_live_lanes(
        call.kinds[1].width,
        lambda live: call.shuffle(call.values[0], [i if i < live else LANES for i in range(LANES)]),
    )
    return call.reduce(value, call.builder.fadd)


@primitive("lane_min", lambda value: value.element)
def _lane_min(call: Call) -> Any:
    builder = call.builder
    return call.reduce(
        call.values[0], lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
    )


type_callable(math.sqrt)(lambda _: lambda x: lanes_among(x))


@lower_builtin(math.sqrt, VectorType)
def _sqrt(*arguments: Any) -> Any:
    call = Call(*arguments)
    name = f"sqrt.v{call.result.count}f{call.result.element.bitwidth}"
    return call.intrinsic(name, call.values[0].type, *call.values)


def _operator(function: Any, instruction: str) -> None:
    compares = instruction in (">", "==")

    def typer(a: Any, b: Any) -> Any:
        kind = lanes_among(a, b)
        return VectorType(types.boolean, kind.count) if compares and kind else kind

    def lower(*arguments: Any) -> Any:
        call = Call(*arguments)
        operands = (call.lanes(position, lanes_among(*call.kinds)) for position in (0, 1))
        if compares:
            return call.builder.fcmp_ordered(instruction, *operands)
        return getattr(call.builder, instruction)(*operands, flags=["contract"])

    type_callable(function)(lambda _: typer)
    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *kinds)(lower)


_operator(operator.add, "fadd")
_operator(operator.iadd, "fadd")
_operator(operator.sub, "fsub")
_operator(operator.mul, "fmul")
_operator(operator.gt, ">")
_operator(operator.eq, "==")
