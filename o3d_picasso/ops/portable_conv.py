"""A sparse convolution's products by the Python kernels, on any device.

Sums are in float32. So are the factors, except that a CPU multiplies bfloat16 as it is:
only one that has the instruction may be given any.
"""

import torch
from jaxtyping import Float, Shaped
from torch import Tensor
from torch.nn.functional import pad

from cupy_kernels import sparse_convolution as kernels
from cupy_kernels.runtime.language import LANES
from o3d_picasso.ops.kernel_map import KernelMap
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import indices

NARROW = LANES // 2
TILES_PER_PART, MOST_PARTS = 16, 64
FEWEST_ITEMS = 16  # where there are few offsets, parts must keep the threads busy


def convolve(
    x: Float[Tensor, "V C"],
    weight: Float[Tensor, "offsets C D"],
    joins: KernelMap,
    start: Float[Tensor, "*W D"] | None = None,
    relu: bool = False,
) -> Float[Tensor, "W D"]:
    """`start`, plus the rows of `x` that the map joins to each output times their weights."""
    x = x.relu() if relu else x
    factors, packed = _operands(x, _in_blocks(weight))
    blocks, offsets, _, block = packed.shape
    start = weight.new_zeros(blocks, block) if start is None else _in_blocks(start.float())
    out = empty(x, len(joins), blocks * block)
    in_blocks = (each.view(-1, block) for each in (packed, start, out))
    kernels.sparse_conv(joins.tiles * blocks, offsets, blocks, *joins.pairs, factors, *in_blocks)
    out = out if blocks * block == weight.shape[2] else out[:, : weight.shape[2]].clone()
    return out if x.is_cpu else out.to(x.dtype)


def input_gradient(
    grad: Float[Tensor, "W D"],
    weight: Float[Tensor, "offsets C D"],
    reverse: KernelMap,
    mirrored: bool,
    relu_of: Float[Tensor, "V C"] | None = None,
) -> Float[Tensor, "V C"]:
    """`mirrored` takes the offsets in reverse order. `relu_of` is the input, if it was rectified."""
    dx = convolve(grad, (weight.flip(0) if mirrored else weight).mT, reverse)
    return dx if relu_of is None else dx.masked_fill_(relu_of <= 0, 0)


def weight_gradient(
    x: Float[Tensor, "V C"], grad: Float[Tensor, "W D"], joins: KernelMap, relu: bool = False
) -> Float[Tensor, "offsets C D"]:
    x = x.relu() if relu else x
    outputs, grad, offsets = grad.shape[1], _in_blocks(grad.float()), joins.table.shape[1]
    channels, (_, blocks, block), tiles = x.shape[1], grad.shape, joins.tiles
    parts = min(max(1 + tiles // TILES_PER_PART, min(tiles, FEWEST_ITEMS // offsets)), MOST_PARTS)
    partial = empty(x, parts * offsets * blocks * channels, block)
    arrays = *joins.pairs, x.float(), grad.view(-1, block), partial
    kernels.sparse_conv_weight_gradient(parts * offsets, offsets, blocks, *arrays)
    summed = partial.view(parts, offsets, blocks, channels, block).sum(0)
    return summed.transpose(1, 2).flatten(2)[:, :, :outputs]


def _operands(
    x: Float[Tensor, "V C"], weight: Float[Tensor, "offsets C blocks block"]
) -> tuple[Shaped[Tensor, "V words"], Shaped[Tensor, "blocks offsets words block"]]:
    """As the kernel reads them: in float32, or with two channels of bfloat16 in each int32."""
    offsets, channels, blocks, block = weight.shape
    if not x.is_cpu or x.dtype != torch.bfloat16 or channels % 2 or x.storage_offset() % 2:
        return x.float(), weight.permute(2, 0, 1, 3).contiguous()
    halves = weight.bfloat16().contiguous().view(-1, block).view(torch.int16)
    pairs = indices(x, blocks, offsets, channels // 2, block)
    kernels.pair_channels(blocks * offsets, blocks, channels, halves, pairs.view(-1, block))
    return x.view(torch.int32), pairs


def _in_blocks(x: Float[Tensor, "*rows D"]) -> Float[Tensor, "*rows blocks block"]:
    """Six blocks must fit in the vector registers, of which AVX2 has a quarter of AVX-512's room."""
    roomy = not x.is_cpu or torch.backends.cpu.get_cpu_capability() == "AVX512"
    block = LANES if roomy and x.shape[-1] % LANES != NARROW else NARROW
    spare = -x.shape[-1] % block
    return (pad(x, (0, spare)) if spare else x).unflatten(-1, (-1, block))
