"""Numba types for a kernel's arguments.

Numba's own arrays carry strides, reference counts and negative indices. These carry an address
and a row count, and know their width when they are compiled.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy import dtype

from cupy_kernels.runtime.signature import ArraySpec, Signature

I64 = ir.IntType(64)


class ArrayType(types.Type):
    def __init__(self, spec: ArraySpec) -> None:
        self.half = spec.dtype == "bfloat16"  # which only `load` and `store` convert
        self.element = types.uint16 if self.half else from_dtype(dtype(spec.dtype))
        self.width = spec.width
        super().__init__(f"KernelArray({spec.dtype}, {spec.width})")


@register_model(ArrayType)
class ArrayModel(models.StructModel):
    def __init__(self, manager: Any, kind: ArrayType) -> None:
        members = [("data", types.CPointer(kind.element)), ("rows", types.int64)]
        super().__init__(manager, kind, members)


def address(context: Any, builder: Any, kind: ArrayType, array: Any, *indices: Any) -> Any:
    """The pointer to an element, given one (value, type) pair for each dimension."""
    offset, *column = (context.cast(builder, *index, types.int64) for index in indices)
    if column:
        offset = builder.add(builder.mul(offset, I64(kind.width)), *column)
    return builder.gep(builder.extract_value(array, 0), [offset], inbounds=True)


def _subscript(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index = signature.args[:2]
    indices = [(values[1], index)]
    if kind.width is not None:
        indices = list(zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True))
    return address(context, builder, kind, values[0], *indices)


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    return lambda array, index: array.element if isinstance(array, ArrayType) else None


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda array, index, value: types.none if isinstance(array, ArrayType) else None


@type_callable(len)
def _type_len(_: Any) -> Any:
    return lambda array: types.int64 if isinstance(array, ArrayType) else None


@lower_builtin(len, ArrayType)
def _len(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@lower_builtin(operator.getitem, ArrayType, types.Any)
def _getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = _subscript(context, builder, signature, values)
    return context.unpack_value(builder, signature.return_type, pointer)


@lower_builtin(operator.setitem, ArrayType, types.Any, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    element = signature.args[0].element
    value = context.cast(builder, values[2], signature.args[2], element)
    context.pack_value(builder, element, value, _subscript(context, builder, signature, values))
    return context.get_dummy_value()


@intrinsic
def claim(_: Any, words: Any, index: Any, share: Any) -> Any:
    """Atomically advances the counter in a word, and returns its old value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw(
            "add", builder.gep(values[0], values[1:2]), values[2], "monotonic"
        )

    return types.int64(words, index, share), emit


@intrinsic
def call_at(_: Any, address: Any) -> Any:
    """Calls a C function `int f(void)`. Numba would not cache a kernel that named it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), [])

    return types.int32(address), emit


def unpacker(signature: Signature, skip: int) -> Any:
    """A Numba function that reads a kernel's arguments from the launcher's words."""
    scalars = {int: types.int64, float: types.float64, True: types.boolean, False: types.boolean}
    kinds = [
        ArrayType(spec) if isinstance(spec, ArraySpec) else scalars[spec] for spec in signature
    ]

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        words = (builder.load(builder.gep(values[0], [I64(i)])) for i in range(skip, 1 << 16))
        arguments = []
        for spec, kind in zip(signature, kinds, strict=True):
            layout = context.get_value_type(kind)
            if isinstance(spec, ArraySpec):
                data = builder.inttoptr(next(words), layout.elements[0])
                arguments.append(cgutils.make_anonymous_struct(builder, [data, next(words)]))
            elif isinstance(spec, bool):
                arguments.append(layout(spec))
            else:
                arguments.append(builder.bitcast(next(words), layout))
        return context.make_tuple(builder, call.return_type, arguments)

    @intrinsic
    def unpack(_: Any, words: Any) -> Any:
        return types.Tuple(kinds)(words), emit

    return unpack
