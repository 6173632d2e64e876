"""The depthwise spherical convolution."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from cupy_kernels import point_convolution as kernels
from o3d_picasso.ops.depthwise import operands, partial_sums, total
from o3d_picasso.ops.filters import SphericalKernel
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import features


def spherical_conv(
    x: Float[Tensor, "N C"], weight: Float[Tensor, "T C λ"], kernel: SphericalKernel
) -> Float[Tensor, "Q Cλ"]:
    """Convolves features on points, depthwise, over each query's neighbours.

    With k[q, i, t] the share that `kernel` gives filter t for neighbour i of query q:

        out[q, cλ + j] = mean over q's neighbours i of  x[i, c] Σ_t k[q, i, t] weight[t, c, j]

    For a strided convolution, give the search fewer queries than points.

    Args:
        x: [N, C] Features on the points that were searched.
        weight: [T, C, λ] `kernel.size` filters, with λ outputs for each channel.
        kernel: From `hard_kernel`, `fuzzy_kernel` or `harmonic_kernel`.

    Returns:
        [Q, Cλ] Features on the queries. Zero for a query without neighbours.
    """
    x = features("x", x, kernel.neighbours.source_count, "C")
    return _SphericalConv.apply(*operands(x, weight, kernel.size), kernel)


class _SphericalConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, kernel: SphericalKernel) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.kernel = kernel
        graph, bins, coefficients, _ = kernel
        out = empty(x, len(graph), weight.shape[1], dtype=x.dtype)
        kernels.spherical_conv(
            len(out), graph.offsets, graph.sources, bins, coefficients, x, weight, out
        )
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        graph, bins, coefficients, _ = ctx.kernel
        dx = empty(x, *x.shape, dtype=x.dtype)
        parts, partial = partial_sums(weight, len(x))
        readers = (
            graph.transposed.offsets,
            graph.transposed.sources,
            graph.rows,
            graph.inverse_counts,
        )
        kernels.spherical_conv_backward(
            parts, *readers, bins, coefficients, x, weight, grad.contiguous(), dx, partial
        )
        return dx, total(partial, parts), None
