"""Batch norm and ReLU, which a CPU does in one pass over the rows."""

from typing import Any, Literal, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from cupy_kernels import norm as kernels
from cupy_kernels.runtime.language import LANES
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import check_choice, check_shape, features

Rectifier = Literal["before", "after", "none"]
ROWS_PER_PART, MOST_PARTS = 256, 32  # by size alone, so the thread count changes no bit


class Statistics(NamedTuple):
    """With a `momentum` the batch's own are used, and these move towards them."""

    mean: Float[Tensor, "C"]
    variance: Float[Tensor, "C"]
    momentum: float | None
    eps: float


def batch_norm(
    x: Float[Tensor, "N C"],
    weight: Float[Tensor, "C"],
    bias: Float[Tensor, "C"],
    statistics: Statistics,
    relu: Rectifier = "none",
    scratch: bool = False,
    dtype: torch.dtype | None = None,
) -> Float[Tensor, "N C"]:
    """Batch normalisation with an optional ReLU, which a CPU does in the same pass.

        out = weight (x − mean) / √(variance + eps) + bias

    Args:
        x: [N, C] Features.
        weight: [C] Each channel's scale.
        bias: [C] Each channel's shift.
        statistics: `ops.norm.Statistics(mean, variance, momentum, eps)`. With a momentum, the
            batch's own mean and variance are used, and the running ones move towards them. With
            None, or with fewer than two rows, the running ones are used.
        relu: Whether a ReLU comes "before" the norm, "after" it, or there is "none".
        scratch: Allows `x` to be overwritten, when gradients are off.
        dtype: The result's, which a CPU converts to bfloat16 in the same pass. By default that of
            `x`, or on a CPU float32.

    Returns:
        [N, C]
    """
    check_choice("relu", relu, Rectifier)
    x = features("x", x, "N", len(weight))
    for name, vector in (
        ("bias", bias),
        ("mean", statistics.mean),
        ("variance", statistics.variance),
    ):
        check_shape(name, vector, len(weight))
    if len(x) < 2:
        statistics = statistics._replace(momentum=None)
    dtype = dtype or x.dtype
    if not x.is_cpu:
        return _by_pytorch(x, weight, bias, statistics, relu, dtype)
    stored = torch.bfloat16 if dtype == torch.bfloat16 else x.dtype
    if torch.is_grad_enabled():
        return _BatchNorm.apply(x, weight, bias, statistics, relu, stored).to(dtype)
    out = x if scratch and stored == x.dtype else empty(x, *x.shape, dtype=stored)
    return _normalise(x, weight, bias, statistics, relu, out)[0].to(dtype)


def _by_pytorch(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    statistics: Statistics,
    relu: Rectifier,
    dtype: torch.dtype,
) -> Tensor:
    """On a GPU, PyTorch's own norm is repeatable, and costs the host less than our six launches."""
    mean, variance, momentum, eps = statistics
    x = x.relu() if relu == "before" else x
    x = functional.batch_norm(
        x, mean, variance, weight, bias, momentum is not None, momentum or 0, eps
    )
    return (x.relu_() if relu == "after" else x).to(dtype)


def _blocks(x: Float[Tensor, "N C"]) -> Float[Tensor, "rows block"]:
    return x.view(-1, x.shape[1] if x.shape[1] % LANES else LANES)


def _partial_sums(x: Float[Tensor, "N C"]) -> tuple[int, Float[Tensor, "2parts C"]]:
    parts = min(1 + len(x) // ROWS_PER_PART, MOST_PARTS)
    return parts, empty(x, 2 * parts, x.shape[1])


def _normalise(
    x: Tensor, weight: Tensor, bias: Tensor, statistics: Statistics, relu: Rectifier, out: Tensor
) -> tuple[Tensor, Float[Tensor, "6 C"]]:
    mean, variance, momentum, eps = statistics
    before, after, rows = relu == "before", relu == "after", _blocks(x)
    table, partial = empty(x, 6, len(weight)), x[:0]
    if momentum is not None:
        parts, partial = _partial_sums(x)
        kernels.norm_moments(parts, rows, len(rows) // len(x), before, _blocks(partial))
    inputs = x.view(-1), partial.view(-1), weight, bias, mean, variance
    kernels.norm_table(
        len(weight), *inputs, int(before), float(momentum or 0), float(eps), table.view(-1)
    )
    kernels.norm_apply(-(-len(x) // kernels.RUN), rows, _blocks(table), before, after, _blocks(out))
    return out, table


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        statistics: Statistics,
        relu: Rectifier,
        dtype: torch.dtype,
    ) -> Tensor:
        out = empty(x, *x.shape, dtype=dtype)
        out, ctx.table = _normalise(x, weight, bias, statistics, relu, out)
        ctx.save_for_backward(x)
        ctx.relu = relu == "before", relu == "after"
        ctx.per_row = 0.0 if statistics.momentum is None else 1 / len(x)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x,), table = ctx.saved_tensors, ctx.table
        inputs = _blocks(x), _blocks(grad.contiguous()), _blocks(table), *ctx.relu
        parts, partial = _partial_sums(x)
        dx, dweight, dbias = empty(x, *x.shape), empty(x, x.shape[1]), empty(x, x.shape[1])
        kernels.norm_gradient_sums(parts, *inputs, _blocks(partial))
        kernels.norm_gradient_table(
            len(dbias), partial.view(-1), ctx.per_row, table.view(-1), dweight, dbias
        )
        kernels.norm_backward(-(-len(x) // kernels.RUN), *inputs, _blocks(dx))
        return dx, dweight, dbias, None, None, None
