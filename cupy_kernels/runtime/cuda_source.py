"""CUDA C for a kernel. This is the only module that touches CuPy's private transpiler."""

import warnings
from collections.abc import Callable
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from cupyx.jit import _compile, _cuda_types, _interface
from cupyx.jit._internal_types import BuiltinFunc, Data, Range

from cupy_kernels.runtime.language import LANES
from cupy_kernels.runtime.launch import CudaFunction, Kernel
from cupy_kernels.runtime.signature import ArraySpec, Signature, bind

MODE = "numpy"  # literals and promotions as in Numba
INT64 = _cuda_types.Scalar(np.int64)
INTEGERS: tuple[str, ...] = ("len", "width", "float_bits", "atomic_min", "equal_bits", "less_bits")
INTEGERS += ("lane_bits", "count_bits")
HALVES = ("float16", "bfloat16")
STATEMENTS = ("store", "store_folded", "sync_lanes", "prefetch")


class ArrayType(_cuda_types.ArrayBase):
    def __init__(self, spec: ArraySpec) -> None:
        computed = _cuda_types.Scalar("float32" if spec.dtype in HALVES else spec.dtype)
        super().__init__(computed, 1 if spec.width is None else 2)
        self.stored = spec.dtype if spec.dtype in HALVES else str(computed)
        self.width = 1 if spec.width is None else spec.width

    def __str__(self) -> str:
        return f"Array<{self.stored}, {self.width}>"


class Primitive(BuiltinFunc):
    def __init__(self, name: str) -> None:
        self.name = name

    def call(self, env: Any, *arguments: Any) -> Any:
        values = [Data.init(argument, env) for argument in arguments]
        codes = [value.code for value in values]
        kinds = [getattr(value.ctype, "child_type", value.ctype).dtype for value in values]
        if self.name == "lane_range":
            first = Data(f"({codes[0]}) + primitive::lane()", INT64)
            return Range(first, values[1], Data(str(LANES), INT64), INT64, True)
        if self.name == "channel_blocks":
            bounds = f"blockIdx.y * {LANES}", values[0].ctype.width, f"gridDim.y * {LANES}"
            return Range(*(Data(str(bound), INT64) for bound in bounds), INT64, True)
        if self.name in INTEGERS:
            result = INT64
        elif self.name in STATEMENTS:
            result = _cuda_types.void
        elif self.name == "splat":
            result = _cuda_types.Scalar(
                kinds[0] if kinds[0] in (np.float64, np.int32) else np.float32
            )
            codes = [f"({result})({codes[0]})"]
        elif self.name in ("min", "max", "where"):
            result = _cuda_types.Scalar(np.result_type(*kinds))
            codes = [f"({result})({code})" for code in codes]
        else:
            result = _cuda_types.Scalar(kinds[0])
        return Data(f"primitive::{self.name}({', '.join(codes)})", result)


@cache
def _device_function(body: Callable[..., Any]) -> Any:
    return _interface._JitRawKernel(bind(body, Primitive, _device_function), MODE, True)


def entry_of(kernel: Kernel) -> str:
    """The name that profilers and sanitizers show."""
    return f"picasso_{kernel.name}"


def cuda_source(kernel: Kernel, signature: Signature) -> str:
    """A translation unit without includes, whose entry takes the count and the launcher's words."""
    words = count()
    kinds, arguments = [INT64], ["item"]
    for spec in signature:
        if isinstance(spec, ArraySpec):
            kinds.append(kind := ArrayType(spec))
            arguments.append(f"{kind}{{({kind.stored}*)w{next(words)}, w{next(words)}}}")
        elif isinstance(spec, bool):
            kinds.append(_cuda_types.bool_)
            arguments.append(str(spec).lower())
        else:
            kinds.append(_cuda_types.Scalar(spec))
            arguments.append(f"{'__longlong_as_double' * (spec is float)}(w{next(words)})")
    code, name = _device_code(kernel.body, kinds)
    parameters = "".join(f", long long w{i}" for i in range(next(words)))
    return f"""{Path(__file__).with_name("instructions.cuh").read_text()}
{Path(__file__).with_name("primitives.cuh").read_text()}
namespace body {{
{code}
}}
extern "C" __global__ void {entry_of(kernel)}(long long count{parameters}) {{
  long long item = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / {kernel.threads};
  if (item < count) body::{name}({", ".join(arguments)});
}}
"""


def _device_code(body: Any, kinds: list[Any]) -> tuple[str, str]:
    """The source of a kernel's body, and the name to call it by."""
    if isinstance(body, CudaFunction):
        return body.path.read_text(), body.name
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Decorator")
        bound = bind(body, Primitive, _device_function)
        result = _compile.transpile(bound, ["__device__"], MODE, kinds, _cuda_types.void)
    return result.code.replace('#include "cupy/float16.cuh"', ""), result.func_name
