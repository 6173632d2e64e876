"""The kernel language's primitives as LLVM instructions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, register_jitable, type_callable

from cupy_kernels.runtime.cpu_lanes import I32, Call, VectorType, lanes_among, lanes_of
from cupy_kernels.runtime.cpu_types import I64, ArrayType, address
from cupy_kernels.runtime.language import LANES, WINDOW

BY_NAME: dict[str, Any] = {"len": len, "min": min, "max": max, "abs": abs}
BY_NAME |= {"sqrt": math.sqrt, "lane_range": range}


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


_width_of = BY_NAME["width"]
BY_NAME["channel_blocks"] = register_jitable(forceinline=True, _nrt=False)(
    lambda array: range(0, _width_of(array), LANES)
)


@primitive("fma", lambda a, b, c: lanes_among(a, b, c) or types.float32)
def _fma(call: Call) -> Any:
    if isinstance(call.result, VectorType):
        operands = [call.lanes(position, call.result) for position in range(3)]
        return call.intrinsic(f"fma.v{call.result.count}f32", operands[0].type, *operands)
    operands = [call.cast(position, types.float32) for position in range(3)]
    return call.intrinsic("fma.f32", operands[0].type, *operands)


class Bfloat(ir.Type):
    """LLVM has this type, but llvmlite has no class for it."""

    def _to_string(self) -> str:
        return "bfloat"


BFLOAT = Bfloat()


@primitive("dot_add", lambda total, a, b: VectorType(types.float32, min(total.count, b.count)))
def _dot_add(call: Call) -> Any:
    builder, factors = call.builder, VectorType(call.kinds[2].element, call.result.count)
    total, a, b = call.lanes(0, call.result), call.lanes(1, factors), call.lanes(2, factors)
    if factors.element == types.float32:
        return call.intrinsic(f"fmuladd.v{factors.count}f32", total.type, a, b, total)

    def in_one_instruction(total: Any, *words: Any) -> Any:
        size = total.type.count
        pairs = (builder.bitcast(each, ir.VectorType(BFLOAT, 2 * size)) for each in words)
        return call.intrinsic(f"x86.avx512bf16.dpbf16ps.{32 * size}", total.type, total, *pairs)

    return call.by_register(in_one_instruction, total, a, b)


@primitive("count_bits", lambda x: types.int64)
def _count_bits(call: Call) -> Any:
    return call.builder.ctpop(call.cast(0, types.int64))


@primitive("lane_bits", lambda condition: types.int64)
def _lane_bits(call: Call) -> Any:
    return call.builder.zext(call.builder.bitcast(call.values[0], ir.IntType(LANES)), I64)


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


@primitive("splat", lambda x: VectorType(x if x in (types.float64, types.int32) else types.float32))
def _splat(call: Call) -> Any:
    return call.lanes(0, call.result)


def _chosen(condition: VectorType, yes: Any, no: Any) -> VectorType | None:
    kind = lanes_among(yes, no)
    return kind and VectorType(kind.element, condition.count)


@primitive("where", _chosen)
def _where(call: Call) -> Any:
    operands = (call.lanes(position, call.result) for position in range(3))
    return call.by_register(call.builder.select, *operands)


@primitive("sync_lanes", lambda: types.none)
def _sync_lanes(call: Call) -> None:
    pass


def _widths(narrow: ArrayType, wide: ArrayType) -> tuple[int, int]:
    """The wide row's width, and how many of its columns share a narrow one."""
    assert narrow.width and wide.width and LANES * narrow.width % wide.width == 0
    return wide.width, wide.width // narrow.width


def _from_bfloat16(builder: Any, halves: Any) -> Any:
    words, floats = (ir.VectorType(kind, halves.type.count) for kind in (I32, ir.FloatType()))
    return builder.bitcast(builder.shl(builder.zext(halves, words), words(16)), floats)


def _to_bfloat16(builder: Any, floats: Any) -> Any:
    """Ties go to even, as in PyTorch. LLVM's own conversion may call a missing library."""
    words, halves = (ir.VectorType(kind, floats.type.count) for kind in (I32, ir.IntType(16)))
    bits = builder.bitcast(floats, words)
    odd = builder.and_(builder.lshr(bits, words(16)), words(1))
    rounded = builder.lshr(builder.add(builder.add(bits, words(0x7FFF)), odd), words(16))
    is_nan = builder.fcmp_unordered("uno", floats, floats)
    return builder.trunc(builder.select(is_nan, words(0x7FC0), rounded), halves)


def _load(call: Call) -> Any:
    row_width, repeats = _widths(call.kinds[0], call.kinds[3 if len(call.kinds) == 4 else 0])

    def emit(live: int) -> Any:
        values = call.builder.load(call.pointer(live // repeats, repeats), align=2)
        if call.kinds[0].half:
            values = _from_bfloat16(call.builder, values)
        return call.shuffle(
            values, [min(lane, live) // repeats for lane in range(call.result.count)]
        )

    return call.by_live_lanes(row_width, emit)


def _store(call: Call) -> None:
    row_width, repeats = _widths(call.kinds[0], call.kinds[3 if len(call.kinds) == 5 else 0])
    assert call.kinds[-1].element == lanes_of(call.kinds[0]).element, "lanes keep their precision"
    value = call.shuffle(call.values[-1], range(LANES))
    while value.type.count * repeats > LANES:
        size = value.type.count
        value = call.builder.fadd(*(call.shuffle(value, range(odd, size, 2)) for odd in (0, 1)))

    def emit(live: int) -> None:
        values = call.shuffle(value, range(live // repeats))
        if call.kinds[0].half:
            values = _to_bfloat16(call.builder, values)
        call.builder.store(values, call.pointer(live // repeats, repeats), align=2)

    call.by_live_lanes(row_width, emit)


primitive("load", lambda array, row, column: lanes_of(array))(_load)
primitive("load_spread", lambda array, row, column, wide: lanes_of(wide))(_load)
primitive("store", lambda array, row, column, value: types.none)(_store)
primitive("store_folded", lambda array, row, column, wide, value: types.none)(_store)


@primitive("prefetch", lambda array, row, column: types.none)
def _prefetch(call: Call) -> None:
    first = call.builder.bitcast(call.pointer(1, 1), ir.IntType(8).as_pointer())
    for line in 0, 64:
        at = call.builder.gep(first, [I64(line)])
        call.intrinsic("prefetch.p0", ir.VoidType(), at, I32(0), I32(3), I32(1))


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
