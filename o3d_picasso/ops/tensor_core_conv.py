"""A sparse convolution's products on a GPU's tensor cores. The functions match `portable_conv`'s."""

import warnings
from functools import cache
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from cupy_kernels.implicit_gemm import instance
from o3d_picasso.ops import portable_conv
from o3d_picasso.ops.kernel_map import KernelMap
from o3d_picasso.ops.memory import empty

ROWS = 64  # that a block convolves
WIDEST_STRIP = 96  # channels, beyond which a block's sums would not fit in its registers
ENOUGH_BLOCKS = 1024  # to fill a large GPU


def convolve(
    x: Float[Tensor, "V C"],
    weight: Float[Tensor, "offsets C D"],
    joins: KernelMap,
    start: Float[Tensor, "*W D"] | None = None,
    relu: bool = False,
) -> Float[Tensor, "W D"]:
    out = empty(x, len(joins), weight.shape[2], dtype=x.dtype)
    start = out[:0] if start is None else start.to(x.dtype).view(-1, weight.shape[2])
    return _multiply(x, weight, joins, False, (0, int(relu), start, out[:0]), out)


def input_gradient(
    grad: Float[Tensor, "W D"],
    weight: Float[Tensor, "offsets C D"],
    reverse: KernelMap,
    mirrored: bool,
    relu_of: Float[Tensor, "V C"] | None = None,
) -> Float[Tensor, "V C"]:
    dx = empty(grad, len(reverse), weight.shape[1], dtype=grad.dtype)
    relu, x = (0, dx[:0]) if relu_of is None else (1, relu_of)
    return _multiply(grad, weight, reverse, True, (int(mirrored), relu, dx[:0], x), dx)


def weight_gradient(
    x: Float[Tensor, "V C"], grad: Float[Tensor, "W D"], joins: KernelMap, relu: bool = False
) -> Float[Tensor, "offsets C D"]:
    shape = joins.table.shape[1], x.shape[1], grad.shape[1]
    (down, height), (across, width) = _strips(shape[1]), _strips(shape[2])
    blocks = shape[0] * down * across
    parts = max(1, min(joins.tiles, ENOUGH_BLOCKS // blocks))
    partial = empty(x, parts, *shape)
    factors = _aligned(x), _aligned(grad)
    kernel = instance("weight_gradient", height, width, _uses_tf32(x.dtype))
    kernel(parts * blocks, *joins.pairs, *factors, int(relu), partial.flatten(0, 2))
    return partial.sum(0) if parts > 1 else partial[0]


def _multiply(
    x: Tensor,
    weight: Tensor,
    joins: KernelMap,
    transposed: bool,
    rest: tuple[Any, ...],
    out: Tensor,
) -> Tensor:
    """`rest` is the kernel's `mirrored`, `relu`, `start` and `input`."""
    strips, width = _strips(out.shape[1])
    factors = _aligned(x), _aligned(weight.flatten(0, 1))
    kernel = instance("convolve", ROWS, width, _uses_tf32(x.dtype), transposed)
    kernel(-(-len(out) // ROWS) * strips, joins.table, *joins.by_mask, *factors, *rest, out)
    return out


def _strips(channels: int) -> tuple[int, int]:
    """Into how many strips the blocks divide the channels, and their width: a multiple of 32."""
    count = -(-channels // WIDEST_STRIP)
    return count, -(-channels // (32 * count)) * 32


def _aligned(x: Tensor) -> Tensor:
    """The kernels load four elements at once, which a view into a flat buffer may not allow."""
    return x.clone() if x.data_ptr() % (4 * x.element_size()) else x


def _uses_tf32(dtype: torch.dtype) -> bool:
    """Wherever PyTorch's own convolutions may."""
    return dtype == torch.float32 and torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]


def is_usable(x: Tensor) -> bool:
    """Whether `x` is on a GPU where these kernels, in its precision, pass their check."""
    return not x.is_cpu and _passes_check(x.device, x.dtype, _uses_tf32(x.dtype))


@cache
def _passes_check(device: torch.device, dtype: torch.dtype, tf32: bool) -> bool:
    """Compares with the portable kernels, on integers so small that every precision is exact."""
    generator = torch.Generator().manual_seed(0)

    def draw(low: int, high: int, *shape: int) -> Tensor:
        return torch.randint(low, high, shape, generator=generator, device="cpu").to(device)

    joins = KernelMap(draw(-30, 70, 70, 2).clamp(min=-1).int())
    x, weight = draw(-2, 3, 70, 32).to(dtype), draw(-2, 3, 2, 32, 32).float()
    expected = (
        portable_conv.convolve(x, weight, joins, x, True),
        portable_conv.input_gradient(x, weight, joins, True, x),
        portable_conv.weight_gradient(x, x, joins, True),
    )
    try:
        found = (
            convolve(x, weight, joins, x, True),
            input_gradient(x, weight, joins, True, x),
            weight_gradient(x, x, joins, True),
        )
        if all(map(torch.equal, found, expected)):
            return True
        fault = "gives wrong results"
    except Exception as error:  # CuPy's errors for a failed build or launch share no other base
        fault = f"fails ({error})"
    warnings.warn(
        f"Sparse convolution on tensor cores {fault} in {'TF32' if tf32 else dtype} on {device},"
        " so a much slower kernel is used. Please send us the output of `o3d-picasso info --check`.",
        stacklevel=1,
    )
    return False
