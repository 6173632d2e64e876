"""Convolutions on occupied voxels. Weights are indexed [x, y, z, input, output], as correlations."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from cupy_kernels import sparse_convolution as kernels
from cupy_kernels.runtime.language import LANES
from o3d_picasso.ops.tensors import empty, features
from o3d_picasso.ops.voxels import Pairs, Voxels

TILES_PER_PART, MOST_PARTS = 16, 64


def submanifold_conv(
    x: Float[Tensor, "V C"], weight: Float[Tensor, "3 3 3 C D"], voxels: Voxels
) -> Float[Tensor, "V D"]:
    """A 3 x 3 x 3 convolution, evaluated at the occupied voxels only."""
    return _convolve(x, weight, 3, voxels.within, voxels.within)


def strided_conv(
    x: Float[Tensor, "V C"], weight: Float[Tensor, "2 2 2 C D"], voxels: Voxels
) -> Float[Tensor, "coarser D"]:
    """Kernel 2 and stride 2, from `voxels` to `voxels.coarser`."""
    return _convolve(x, weight, 2, voxels.to_coarser, voxels.from_coarser)


def inverse_conv(
    x: Float[Tensor, "coarser C"], weight: Float[Tensor, "2 2 2 C D"], voxels: Voxels
) -> Float[Tensor, "V D"]:
    """The transposed `strided_conv`, from `voxels.coarser` back onto `voxels`."""
    return _convolve(x, weight, 2, voxels.from_coarser, voxels.to_coarser)


def _convolve(x: Tensor, weight: Tensor, size: int, pairs: Pairs, reverse: Pairs) -> Tensor:
    x = features("x", x, reverse.rows, "C")
    weight = features("weight", weight, size, size, size, x.shape[1], "D")
    return _SparseConv.apply(x, weight.flatten(0, 2), pairs, reverse)


def _in_blocks(x: Float[Tensor, "*rows D"]) -> Float[Tensor, "*rows blocks block"]:
    """Six blocks must fit in the vector registers, of which AVX2 has a quarter of AVX-512's room."""
    narrow = x.is_cpu and torch.backends.cpu.get_cpu_capability() != "AVX512"
    block = LANES // 2 if narrow else LANES
    spare = -x.shape[-1] % block
    return (pad(x, (0, spare)) if spare else x).unflatten(-1, (-1, block))


def _apply(x: Float[Tensor, "V C"], weight: Float[Tensor, "offsets C D"], pairs: Pairs) -> Tensor:
    packed = _in_blocks(weight).permute(2, 0, 1, 3).contiguous()
    blocks, offsets, _, block = packed.shape
    out = empty(x, pairs.rows, blocks * block)
    items = len(pairs.counts) // offsets * blocks
    kernels.sparse_conv(
        items, offsets, blocks, *pairs[:3], x, packed.view(-1, block), out.view(-1, block)
    )
    return out if blocks * block == weight.shape[2] else out[:, : weight.shape[2]].clone()


class _SparseConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, pairs: Pairs, reverse: Pairs) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.pairs, ctx.reverse = pairs, reverse
        return _apply(x, weight, pairs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad, pairs, dx = grad.contiguous(), ctx.pairs, None
        if ctx.needs_input_grad[0]:
            # A submanifold map is its own reverse, at the opposite offsets.
            dx = _apply(grad, (weight.flip(0) if ctx.reverse is pairs else weight).mT, ctx.reverse)
        offsets, inputs, outputs = weight.shape
        grad = _in_blocks(grad)
        _, blocks, block = grad.shape
        parts = min(1 + len(pairs.counts) // offsets // TILES_PER_PART, MOST_PARTS)
        partial = empty(x, parts * offsets * blocks * inputs, block)
        kernels.sparse_conv_weight_gradient(
            parts * offsets, offsets, blocks, *pairs[:3], x, grad.view(-1, block), partial
        )
        summed = partial.view(parts, offsets, blocks, inputs, block).sum(0)
        return dx, summed.transpose(1, 2).flatten(2)[:, :, :outputs], None, None
