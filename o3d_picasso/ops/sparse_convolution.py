"""Convolutions on occupied voxels. Weights are indexed [x, y, z, input, output], as correlations."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from cupy_kernels import sparse_convolution as kernels
from cupy_kernels.runtime.language import LANES
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import features
from o3d_picasso.ops.voxels import Pairs, Voxels

NARROW = LANES // 2
TILES_PER_PART, MOST_PARTS = 16, 64
FEWEST_ITEMS = 16  # where there are few offsets, parts must keep the threads busy


def submanifold_conv(
    x: Float[Tensor, "V C"],
    weight: Float[Tensor, "3 3 3 C D"],
    voxels: Voxels,
    start: Float[Tensor, "*V D"] | None = None,
) -> Float[Tensor, "V D"]:
    """A 3 x 3 x 3 convolution, evaluated at the occupied voxels only, and added to `start`."""
    return _convolve(x, weight, 3, voxels.within, voxels.within, start)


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


def pointwise_conv(
    x: Float[Tensor, "V C"], weight: Float[Tensor, "C D"], start: Float[Tensor, "*V D"] | None
) -> Float[Tensor, "V D"]:
    """Kernel 1, which is `start + x @ weight`."""
    pairs = Pairs.identity(x)
    return _convolve(x, weight[None, None, None], 1, pairs, pairs, start)


def _convolve(
    x: Tensor, weight: Tensor, size: int, pairs: Pairs, reverse: Pairs, start: Tensor | None = None
) -> Tensor:
    x = features("x", x, reverse.rows, "C")
    weight = features("weight", weight, size, size, size, x.shape[1], "D")
    if start is not None:
        start = features("start", start, *[pairs.rows] * (start.ndim > 1), weight.shape[4])
    return _SparseConv.apply(x, weight.flatten(0, 2), start, pairs, reverse)


def _in_blocks(x: Float[Tensor, "*rows D"]) -> Float[Tensor, "*rows blocks block"]:
    """Six blocks must fit in the vector registers, of which AVX2 has a quarter of AVX-512's room."""
    roomy = not x.is_cpu or torch.backends.cpu.get_cpu_capability() == "AVX512"
    block = LANES if roomy and x.shape[-1] % LANES != NARROW else NARROW
    spare = -x.shape[-1] % block
    return (pad(x, (0, spare)) if spare else x).unflatten(-1, (-1, block))


def _apply(
    x: Float[Tensor, "V C"],
    weight: Float[Tensor, "offsets C D"],
    pairs: Pairs,
    start: Tensor | None = None,
) -> Tensor:
    packed = _in_blocks(weight).permute(2, 0, 1, 3).contiguous()
    blocks, offsets, _, block = packed.shape
    start = x.new_zeros(blocks, block) if start is None else _in_blocks(start)
    out = empty(x, pairs.rows, blocks * block)
    items = len(pairs.counts) // offsets * blocks
    in_blocks = (each.view(-1, block) for each in (packed, start, out))
    kernels.sparse_conv(items, offsets, blocks, *pairs[:3], x, *in_blocks)
    return out if blocks * block == weight.shape[2] else out[:, : weight.shape[2]].clone()


def _weight_gradient(
    x: Float[Tensor, "V C"], grad: Float[Tensor, "W D"], offsets: int, pairs: Pairs
) -> Float[Tensor, "offsets C D"]:
    outputs, grad = grad.shape[1], _in_blocks(grad)
    channels, (_, blocks, block), tiles = x.shape[1], grad.shape, len(pairs.counts) // offsets
    parts = min(max(1 + tiles // TILES_PER_PART, min(tiles, FEWEST_ITEMS // offsets)), MOST_PARTS)
    partial = empty(x, parts * offsets * blocks * channels, block)
    arrays = *pairs[:3], x, grad.view(-1, block), partial
    kernels.sparse_conv_weight_gradient(parts * offsets, offsets, blocks, *arrays)
    summed = partial.view(parts, offsets, blocks, channels, block).sum(0)
    return summed.transpose(1, 2).flatten(2)[:, :, :outputs]


class _SparseConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, start: Tensor | None, pairs: Pairs, reverse: Pairs
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.pairs, ctx.reverse = pairs, reverse
        return _apply(x, weight, pairs, start)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad, pairs, dx = grad.contiguous(), ctx.pairs, None
        if ctx.needs_input_grad[0]:
            # A submanifold map is its own reverse, at the opposite offsets.
            dx = _apply(grad, (weight.flip(0) if ctx.reverse is pairs else weight).mT, ctx.reverse)
        dstart = grad if ctx.needs_input_grad[2] else None  # autograd sums it for a bias
        return dx, _weight_gradient(x, grad, len(weight), pairs), dstart, None, None
