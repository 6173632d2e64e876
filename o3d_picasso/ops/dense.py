"""A linear layer over several inputs, which never lays them side by side."""

from collections.abc import Sequence
from functools import cache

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
    """Applies a linear layer to several inputs side by side, without concatenating them.

        out = start + cat(parts, 1) @ weight.T

    Args:
        parts: Tensors of N rows, with C columns between them.
        weight: [D, C] As in `torch.nn.Linear`.
        start: [D] A bias, or [N, D] a residual.

    Returns:
        [N, D]
    """
    # Splitting costs two copies in the backward pass, so one part takes the weight whole.
    blocks = [weight.T] if len(parts) == 1 else weight.T.split([part.shape[1] for part in parts])
    for part, block in zip(parts, blocks, strict=True):
        if _ours_is_faster(part, block):
            start = pointwise_conv(part, block, start)
        else:
            start = part @ block if start is None else torch.addmm(start, part, block)
    assert start is not None
    return start


def _ours_is_faster(x: Float[Tensor, "N C"], weight: Float[Tensor, "C D"]) -> bool:
    return (
        x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and len(x) * weight.numel() >= FEWEST_PRODUCTS
        and not any(size % NARROW for size in weight.shape)
        and not torch.is_autocast_enabled("cpu")
        and _mkl_is_slow()
    )


@cache
def _mkl_is_slow() -> bool:
    """On an AMD processor with AVX-512, PyTorch's MKL reaches under half of our kernel's rate."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    is_amd = features.get("sse4a", False)  # an extension that only AMD has
    return is_amd and features.get("avx512f", False) and torch.backends.mkl.is_available()
