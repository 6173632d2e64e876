"""What the depthwise convolutions share: the multiplier, and weight gradients summed in parts."""

from jaxtyping import Float
from torch import Tensor

from cupy_kernels.runtime.language import LANES
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import parameters

# Parts depend on the device and the sizes alone, so the thread count changes no bit. A GPU needs
# many short ones, as far as their weight gradients stay small enough for its cache.
CPU_ROWS, CPU_PARTS = 64, 64
GPU_ROWS, GPU_PARTS, GPU_BYTES = 2, 2**14, 2**25


def operands(
    x: Float[Tensor, "*rows C"], weight: Float[Tensor, "T C λ"], filters: int
) -> tuple[Tensor, Float[Tensor, "T Cλ"]]:
    """The input and weights as the kernels take them."""
    weight = parameters("weight", weight, filters, x.shape[-1], "λ")
    multiplier = weight.shape[2]
    if LANES % multiplier:  # a channel's outputs would straddle two warps
        x = x.repeat_interleave(multiplier, -1)
    return x, weight.flatten(1)


def partial_sums(
    weight: Float[Tensor, "T Cλ"], rows: int
) -> tuple[int, Float[Tensor, "partsT Cλ"]]:
    """Into how many parts a backward kernel cuts `rows`, and room for each one's weight gradient."""
    if weight.is_cpu:
        parts = min(1 + rows // CPU_ROWS, CPU_PARTS)
    else:
        parts = 1 + min(rows // GPU_ROWS, GPU_PARTS, GPU_BYTES // weight.nbytes)
    return parts, empty(weight, parts * len(weight), weight.shape[1])


def total(partial: Float[Tensor, "partsT Cλ"], parts: int) -> Float[Tensor, "T Cλ"]:
    return partial.unflatten(0, (parts, -1)).sum(0)
