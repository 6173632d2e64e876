"""`Lanes` as one LLVM vector, its operators, and the means to emit instructions on it."""

import math
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from cupy_kernels.runtime.cpu_types import I64, ArrayType, address
from cupy_kernels.runtime.language import LANES

I32 = ir.IntType(32)
REGISTER = 16 if binding.get_host_cpu_features().get("avx512f") else 8  # floats


@cache
def has_bfloat16() -> bool:
    """Whether Numba may use the instruction that multiplies and adds pairs of bfloat16."""
    return "+avx512bf16" in cpu_target.target_context.codegen().magic_tuple()[2]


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
    element = types.float32 if array.half else array.element
    return VectorType(element, min(LANES, -(-(array.width or 1) // 8) * 8))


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

    def by_register(self, emit: Callable[..., Any], *vectors: Any) -> Any:
        """Without AVX-512, LLVM packs a mask of several registers into bytes, and unpacks it again."""
        size = vectors[0].type.count
        if size <= REGISTER or size % (2 * REGISTER):
            return emit(*vectors)
        low, high = (
            self.by_register(emit, *(self.shuffle(vector, half) for vector in vectors))
            for half in (range(size // 2), range(size // 2, size))
        )
        return self.builder.shuffle_vector(
            low, high, ir.Constant(ir.VectorType(I32, size), list(range(size)))
        )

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
            return call.by_register(partial(call.builder.fcmp_ordered, instruction), *operands)
        return getattr(call.builder, instruction)(*operands)

    type_callable(function)(lambda _: typer)
    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *kinds)(lower)


_operator(operator.add, "fadd")
_operator(operator.iadd, "fadd")
_operator(operator.sub, "fsub")
_operator(operator.mul, "fmul")
_operator(operator.gt, ">")
_operator(operator.eq, "==")
