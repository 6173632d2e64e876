"""A linear layer over several inputs, which never lays them side by side."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from o3d_picasso.ops.tensors import empty


def linear(
    parts: Sequence[Float[Tensor, "N _"]],
    weight: Float[Tensor, "D C"],
    start: Float[Tensor, "*N D"] | None = None,
) -> Float[Tensor, "N D"]:
    """`start + cat(parts, 1) @ weight.T`. A `start` with a row for each input row is overwritten."""
    if torch.is_autocast_enabled(weight.device.type):
        product = torch.nn.functional.linear(torch.cat([*parts], 1), weight)
        return product if start is None else start + product
    return _Linear.apply(weight, start, *parts)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, start: Tensor | None, *parts: Tensor) -> Tensor:
        ctx.save_for_backward(weight, *parts)
        ctx.is_bias = start is not None and start.ndim == 1
        if start is None or ctx.is_bias:
            out = empty(weight, len(parts[0]), len(weight))
        else:
            ctx.mark_dirty(out := start)
        for part, block in zip(
            parts, weight.split([part.shape[1] for part in parts], 1), strict=True
        ):
            start = (
                torch.mm(part, block.T, out=out)
                if start is None
                else torch.addmm(start, part, block.T, out=out)
            )
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weight, *parts = ctx.saved_tensors
        blocks = weight.split([part.shape[1] for part in parts], 1)
        dparts = [
            torch.mm(grad, block, out=empty(grad, *part.shape)) if wanted else None
            for part, block, wanted in zip(parts, blocks, ctx.needs_input_grad[2:], strict=True)
        ]
        dstart = (grad.sum(0) if ctx.is_bias else grad) if ctx.needs_input_grad[1] else None
        return torch.cat([grad.T @ part for part in parts], 1), dstart, *dparts
