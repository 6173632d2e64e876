"""Convolutions on occupied voxels. Weights are indexed [x, y, z, input, output], as correlations."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from o3d_picasso.ops import portable_conv, tensor_core_conv
from o3d_picasso.ops.kernel_map import IdentityMap, KernelMap
from o3d_picasso.ops.tensors import features, parameters
from o3d_picasso.ops.voxels import Voxels

NARROW = portable_conv.NARROW


def submanifold_conv(
    x: Float[Tensor, "V C"],
    weight: Float[Tensor, "3 3 3 C D"],
    voxels: Voxels,
    start: Float[Tensor, "*V D"] | None = None,
    *,
    relu: bool = False,
) -> Float[Tensor, "V D"]:
    """A 3 x 3 x 3 convolution that reads and writes only the occupied voxels.

        out[v] = start[v] + Σ over d in {−1, 0, 1}³ of  x[v + d] @ weight[d + 1]

    Args:
        x: [V, C] Features on the voxels. An empty voxel counts as zero.
        weight: [3, 3, 3, C, D] Indexed by the offset in x, y and z.
        voxels: The V occupied voxels.
        start: [D] A bias, or [V, D] a residual.
        relu: Convolves `x.relu()` instead, which costs a GPU no extra pass.

    Returns:
        [V, D]
    """
    return _convolve(x, weight, 3, voxels.within, voxels.within, start, relu)


def strided_conv(
    x: Float[Tensor, "V C"],
    weight: Float[Tensor, "2 2 2 C D"],
    voxels: Voxels,
    *,
    relu: bool = False,
) -> Float[Tensor, "coarser D"]:
    """A convolution of size 2 and stride 2, from `voxels` to the W voxels of `voxels.coarser`.

        out[w] = Σ over d in {0, 1}³ of  x[2w + d] @ weight[d]

    Args:
        x: [V, C] Features on the fine voxels. An empty voxel counts as zero.
        weight: [2, 2, 2, C, D] Indexed by the offset in x, y and z.
        voxels: The V fine voxels.
        relu: Convolves `x.relu()` instead.

    Returns:
        [W, D] Features on the coarser voxels.
    """
    return _convolve(x, weight, 2, voxels.to_coarser, voxels.from_coarser, relu=relu)


def inverse_conv(
    x: Float[Tensor, "coarser C"],
    weight: Float[Tensor, "2 2 2 C D"],
    voxels: Voxels,
    *,
    relu: bool = False,
) -> Float[Tensor, "V D"]:
    """The transpose of `strided_conv`: from the W voxels of `voxels.coarser` back to `voxels`.

        out[v] = x[⌊v / 2⌋] @ weight[v mod 2]

    Args:
        x: [W, C] Features on the coarser voxels.
        weight: [2, 2, 2, C, D] Indexed by the offset in x, y and z.
        voxels: The V fine voxels.
        relu: Convolves `x.relu()` instead.

    Returns:
        [V, D] Features on the fine voxels.
    """
    return _convolve(x, weight, 2, voxels.from_coarser, voxels.to_coarser, relu=relu)


def pointwise_conv(
    x: Float[Tensor, "V C"], weight: Float[Tensor, "C D"], start: Float[Tensor, "*V D"] | None
) -> Float[Tensor, "V D"]:
    """Kernel 1, which is `start + x @ weight`."""
    joins = IdentityMap(x)
    return _convolve(x, weight[None, None, None], 1, joins, joins, start)


def _convolve(
    x: Tensor,
    weight: Tensor,
    size: int,
    joins: KernelMap,
    reverse: KernelMap,
    start: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    x = features("x", x, len(reverse), "C", dtype=precision_of(x))
    weight = parameters("weight", weight, size, size, size, x.shape[1], "D")
    if start is not None:
        start = features("start", start, *[len(joins)] * (start.ndim > 1), weight.shape[4])
    return _SparseConv.apply(x, weight.flatten(0, 2), start, joins, reverse, relu)


def precision_of(x: Tensor) -> torch.dtype:
    """The precision in which a sparse convolution multiplies `x`. Sums are always in float32.

    A GPU follows autocast. So does a CPU that has an instruction for bfloat16.
    """
    device = x.device.type
    asked = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    if not x.is_cpu:
        return asked or x.dtype
    from cupy_kernels.runtime.cpu_lanes import has_bfloat16  # imports Numba

    return torch.bfloat16 if asked == torch.bfloat16 and has_bfloat16() else torch.float32


class _SparseConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        start: Tensor | None,
        joins: KernelMap,
        reverse: KernelMap,
        relu: bool,
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.joins, ctx.reverse, ctx.relu = joins, reverse, relu
        ctx.products = tensor_core_conv if tensor_core_conv.is_usable(x) else portable_conv
        return ctx.products.convolve(x, weight, joins, start, relu)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad, dx, dweight = grad.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            # A submanifold map is its own reverse, at the opposite offsets.
            mirrored, relu_of = ctx.reverse is ctx.joins, x if ctx.relu else None
            factor = grad.to(x.dtype)
            dx = ctx.products.input_gradient(factor, weight, ctx.reverse, mirrored, relu_of)
        if ctx.needs_input_grad[1]:
            dweight = ctx.products.weight_gradient(x, grad, ctx.joins, ctx.relu)
        dstart = grad if ctx.needs_input_grad[2] else None  # autograd sums it for a bias
        return dx, dweight, dstart, None, None, None
