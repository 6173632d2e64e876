"""Picasso's depthwise mesh convolutions. Input channel c gives the outputs cλ to cλ + λ - 1."""

from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.autograd.function import once_differentiable

from cupy_kernels import mesh_convolution as kernels
from o3d_picasso.ops.decimation import Decimation
from o3d_picasso.ops.depthwise import operands, partial_sums, total
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.mesh import Fans, Mesh
from o3d_picasso.ops.tensors import check_shape, features, parameters, upload


def texture_moments(
    samples: Float[Tensor, "S C"], barycentric: Float[Tensor, "S 3"], counts: Int[Tensor, "M"]
) -> Float[Tensor, "M 3 C"]:
    """Reduces each facet's texture samples to the three sums that `facet2facet` needs.

        out[f, s, c] = mean over the samples k of facet f of  barycentric[k, s] samples[k, c]

    Args:
        samples: [S, C] The texture's values, facet by facet.
        barycentric: [S, 3] Where each sample lies in its facet.
        counts: [M] How many samples each facet has.

    Returns:
        [M, 3, C] Zero for a facet without samples.
    """
    samples = features("samples", samples, "S", "C")
    check_shape("barycentric", barycentric, len(samples), 3)
    check_shape("counts", counts, "M")
    if counts.sum() != len(samples) or (counts < 0).any():
        raise ValueError(f"counts must add up to the {len(samples)} samples")
    products = barycentric.float()[:, :, None] * samples[:, None]
    sums = torch.segment_reduce(products, "sum", lengths=counts, unsafe=True)
    return sums / counts.clamp(min=1)[:, None, None]


def facet2facet(
    moments: Float[Tensor, "M 3 C"], weight: Float[Tensor, "3 C λ"]
) -> Float[Tensor, "M Cλ"]:
    """Convolves each facet's texture with a filter that is interpolated between its corners.

        out[f, cλ + j] = Σ_s weight[s, c, j] moments[f, s, c]

    Args:
        moments: [M, 3, C] The result of `texture_moments`.
        weight: [3, C, λ] The filter at each corner s, with λ outputs for each channel.

    Returns:
        [M, Cλ] Features on the facets.
    """
    moments, weight = operands(features("moments", moments, "M", 3, "C"), weight, 3)
    return _Facet2Facet.apply(moments.flatten(0, 1), weight)


def vertex2facet(
    x: Float[Tensor, "N C"], weight: Float[Tensor, "3 C λ"], mesh: Mesh, *, interpolate: bool = True
) -> Float[Tensor, "M Cλ"]:
    """Computes each facet's features from those of its three corners.

    The filter w and the features x are interpolated over the facet, and their product is averaged
    over a barycentric grid. The grid has m steps along an edge: 1 on a mesh's smallest facets,
    and up to 3 on its largest. For each channel, with sums over the corners s, that average is

        out[f] = a Σ w[s] x[s] + b (Σ w[s]) (Σ x[s]),   a = (m + 3) / 12m,   b = (m − 1) / 12m

    Args:
        x: [N, C] Features on the vertices.
        weight: [3, C, λ] The filter at each corner, with λ outputs for each channel.
        mesh: The N vertices and M facets.
        interpolate: If false, a = 1 and b = 0: the plain sum over the corners.

    Returns:
        [M, Cλ] Features on the facets.
    """
    x, weight = operands(features("x", x, len(mesh.vertices), "C"), weight, 3)
    mix = (
        mesh.corner_mix
        if interpolate
        else upload([1, 0], x, torch.float32).repeat(len(mesh.faces), 1)
    )
    return _Vertex2Facet.apply(x, weight, mesh, mix)


def facet2vertex(
    x: Float[Tensor, "M C"],
    weight: Float[Tensor, "T C λ"],
    coefficients: Float[Tensor, "M T"],
    onto: Mesh | Decimation,
) -> Float[Tensor, "N Cλ"]:
    """Computes each vertex's features from those of the facets around it.

        out[v, cλ + j] = mean over v's facets f of  x[f, c] Σ_t coefficients[f, t] weight[t, c, j]

    Args:
        x: [M, C] Features on the facets.
        weight: [T, C, λ] T filters, with λ outputs for each channel.
        coefficients: [M, T] Each facet's blend of the filters, as from `gaussian_mixture`.
        onto: The mesh. Or a decimation of it, for a strided convolution: that is evaluated on
            the fine mesh, at the K `representatives` only.

    Returns:
        [N, Cλ], or [K, Cλ] onto a decimation. Zero for a vertex without facets.
    """
    facets = len(onto.fans.rows)
    coefficients = parameters("coefficients", coefficients, facets, "T")
    x, weight = operands(features("x", x, facets, "C"), weight, coefficients.shape[1])
    return _Facet2Vertex.apply(x, weight, coefficients, onto.fans)


def vertex2vertex(
    x: Float[Tensor, "N C"],
    facet_weight: Float[Tensor, "3 C λ"],
    vertex_weight: Float[Tensor, "T Cλ μ"],
    coefficients: Float[Tensor, "M T"],
    onto: Mesh | Decimation,
) -> Float[Tensor, "N Cλμ"]:
    """Convolves features on the vertices, by way of the facets.

        out = facet2vertex(vertex2facet(x, facet_weight), vertex_weight, coefficients)

    Args:
        x: [N, C] Features on the vertices.
        facet_weight: [3, C, λ] The weight of `vertex2facet`.
        vertex_weight: [T, Cλ, μ] The weight of `facet2vertex`.
        coefficients: [M, T] Each facet's blend of the T filters.
        onto: The mesh, or a decimation of it for a strided convolution.

    Returns:
        [N, Cλμ], or [K, Cλμ] onto a decimation.
    """
    return facet2vertex(vertex2facet(x, facet_weight, onto.fine), vertex_weight, coefficients, onto)


class _Facet2Facet(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, moments: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(moments, weight)
        out = empty(weight, len(moments) // 3, weight.shape[1], dtype=moments.dtype)
        kernels.facet2facet(len(out), moments, weight, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        moments, weight = ctx.saved_tensors
        wanted = ctx.needs_input_grad[0]  # a texture is usually data
        dx = empty(grad, len(moments) * wanted, moments.shape[1], dtype=grad.dtype)
        parts, partial = partial_sums(weight, len(grad))
        kernels.facet2facet_backward(parts, moments, weight, grad.contiguous(), wanted, dx, partial)
        return dx if wanted else None, total(partial, parts)


class _Vertex2Facet(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, mesh: Mesh, mix: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight, mix)
        ctx.mesh = mesh
        out = empty(x, len(mesh.faces), weight.shape[1], dtype=x.dtype)
        kernels.vertex2facet(len(out), mesh.faces, mix, x, weight, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mix = ctx.saved_tensors
        corners = ctx.mesh.fans.corners
        dx = empty(x, *x.shape, dtype=x.dtype)
        parts, partial = partial_sums(weight, len(x))
        kernels.vertex2facet_backward(
            parts, corners.offsets, corners.sources, mix, x, weight, grad.contiguous(), dx, partial
        )
        return dx, total(partial, parts), None, None


class _Facet2Vertex(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, coefficients: Tensor, fans: Fans) -> Tensor:
        ctx.save_for_backward(x, weight, coefficients)
        ctx.fans = fans
        # Two steps, because blending a facet's filter at each of its corners costs more than a buffer.
        facets, around = fans.touched
        filtered = empty(x, len(facets), weight.shape[1], dtype=x.dtype)
        kernels.filter_facets((len(facets) + 1) // 2, facets, coefficients, x, weight, filtered)
        return around.sum(filtered, around.mean_weights)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, coefficients = ctx.saved_tensors
        learned = ctx.needs_input_grad[2]
        facets, around = ctx.fans.touched
        dx, dcoefficients = (
            empty(x, *x.shape, dtype=x.dtype),
            empty(x, len(x) * learned, len(weight)),
        )
        if len(facets) < len(x):
            dx, dcoefficients = dx.zero_(), dcoefficients.zero_()
        parts, partial = partial_sums(weight, len(facets))
        inputs = facets, ctx.fans.rows, around.inverse_counts, coefficients, x, weight
        outputs = dx, dcoefficients, partial, empty(x, 2 * parts, weight.shape[1])
        kernels.facet2vertex_backward(parts, *inputs, grad.contiguous(), learned, *outputs)
        return dx, total(partial, parts), dcoefficients if learned else None, None
