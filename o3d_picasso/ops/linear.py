"""A linear layer over several inputs, which never lays them side by side."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from o3d_picasso.ops.sparse_convolution import NARROW, pointwise_conv

FEWEST_PRODUCTS = 2**24  # below this, packing the weights costs more than it saves


def linear(
    parts: Sequence[Float[Tensor, "N _"]],
    weight: Float[Tensor, "D C"],
    start: Float[Tensor, "*N D"] | None = None,
) -> Float[Tensor, "N D"]:
    """`start + cat(parts, 1) @ weight.T`."""
    for part, block in zip(parts, weight.T.split([part.shape[1] for part in parts]), strict=True):
        if _ours_is_faster(part, block):
            start = pointwise_conv(part, block, start)
        else:
            start = part @ block if start is None else torch.addmm(start, part, block)
    assert start is not None
    return start


def _ours_is_faster(x: Float[Tensor, "N C"], weight: Float[Tensor, "C D"]) -> bool:
    """On an AMD processor with AVX-512, PyTorch's MKL reaches under half of our kernel's rate."""
    return (
        x.is_cpu
        and len(x) * weight.numel() >= FEWEST_PRODUCTS
        and not any(size % NARROW for size in weight.shape)
        and not torch.is_autocast_enabled("cpu")
    )
