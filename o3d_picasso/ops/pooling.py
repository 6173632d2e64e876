"""Pooling and unpooling, over a decimation's clusters or a search's neighbourhoods."""

from typing import Any, Literal

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from cupy_kernels import pooling as kernels
from o3d_picasso.ops.decimation import Decimation
from o3d_picasso.ops.graph import Graph
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.search import Neighbours
from o3d_picasso.ops.tensors import check_choice, features

MeshPooling = Literal["max", "mean", "distance", "normal"]
Reduction = Literal["max", "mean"]
Weighting = Literal["uniform", "inverse_distance", "linear"]
EPSILON = 1e-8


def mesh_pool(
    x: Float[Tensor, "N C"], decimation: Decimation, mode: MeshPooling = "max"
) -> Float[Tensor, "K C"]:
    """Pools features from a fine mesh onto its decimation. Over the members i of cluster k:

        max:        out[k] = max x[i]
        otherwise:  out[k] = Σ w[i] x[i] / Σ w[i]

    Args:
        x: [N, C] Features on the fine vertices.
        decimation: From `coarsen` or `decimate`.
        mode: "max", or the weights w. They are 1 for "mean", and the inverse distance from the
            coarse vertex for "distance". For "normal" they are the cosine between the fine and
            the coarse vertex's normals, or zero where that is negative.

    Returns:
        [K, C] Features on the coarse vertices.
    """
    check_choice("mode", mode, MeshPooling)
    fine, coarse, members = decimation.fine, decimation.mesh, decimation.members
    if mode == "max" or mode == "mean":
        return neighbour_pool(x, members, mode)
    if mode == "distance":
        weights = 1 / ((fine.vertices - coarse.vertices[decimation.cluster]).norm(dim=1) + EPSILON)
    else:
        cosines = (fine.vertex_normals * coarse.vertex_normals[decimation.cluster]).sum(1)
        weights = cosines.clamp(min=0) + EPSILON
    return _weighted_mean(x, members, weights.float()[members.sources])


def mesh_unpool(x: Float[Tensor, "K C"], decimation: Decimation) -> Float[Tensor, "N C"]:
    """Copies each coarse vertex's features to the fine vertices of its cluster.

        out[i] = x[decimation.cluster[i]]

    Args:
        x: [K, C] Features on the coarse vertices.
        decimation: From `coarsen` or `decimate`.

    Returns:
        [N, C] Features on the fine vertices.
    """
    return neighbour_pool(x, decimation.parents, "mean")


def neighbour_pool(
    x: Float[Tensor, "N C"], neighbours: Graph, mode: Reduction = "max"
) -> Float[Tensor, "Q C"]:
    """Pools features over each query's neighbours.

        out[q] = max or mean over q's neighbours i of  x[i]

    Args:
        x: [N, C] Features on the points that were searched.
        neighbours: From `range_search` or `knn_search`.
        mode: "max" or "mean". Of equal maxima, the first gets the gradient.

    Returns:
        [Q, C] Zero for a query without neighbours.
    """
    check_choice("mode", mode, Reduction)
    x = features("x", x, neighbours.source_count, "C")
    if mode == "max":
        return _Maximum.apply(x, neighbours)
    return _WeightedSum.apply(x, neighbours, neighbours.mean_weights)


def interpolate(
    x: Float[Tensor, "N C"], neighbours: Neighbours, weighting: Weighting = "inverse_distance"
) -> Float[Tensor, "Q C"]:
    """Interpolates features from points to queries. Over the neighbours i of query q:

        out[q] = Σ w[i] x[i] / Σ w[i]

    Args:
        x: [N, C] Features on the points that were searched.
        neighbours: From `range_search` or `knn_search`.
        weighting: The weight w at distance ρ: 1 for "uniform", 1 / ρ for "inverse_distance", or
            1 − ρ / radius for "linear", which needs a range search.

    Returns:
        [Q, C] Zero for a query without neighbours.
    """
    check_choice("weighting", weighting, Weighting)
    if weighting == "uniform":
        return neighbour_pool(x, neighbours, "mean")
    if weighting == "inverse_distance":
        return _weighted_mean(x, neighbours, 1 / (neighbours.distances + EPSILON))
    if neighbours.radius == torch.inf:
        raise ValueError("linear weighting needs a radius: use range_search")
    return _weighted_mean(
        x, neighbours, (1 - neighbours.distances / neighbours.radius).clamp(min=EPSILON)
    )


def weighted_pool(
    x: Float[Tensor, "N C"], graph: Graph, weights: Float[Tensor, "E"]
) -> Float[Tensor, "Q C"]:
    """Each row's sum of its edges' weights times their sources. The weights get no gradient."""
    return _WeightedSum.apply(features("x", x, graph.source_count, "C"), graph, weights)


def _weighted_mean(x: Tensor, graph: Graph, weights: Float[Tensor, "E"]) -> Float[Tensor, "Q C"]:
    sums = torch.segment_reduce(weights, "sum", offsets=graph.offsets, unsafe=True)
    return weighted_pool(x, graph, weights / sums.index_select(0, graph.rows))


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, graph: Graph, weights: Tensor) -> Tensor:
        ctx.graph, ctx.weights = graph, weights
        return graph.sum(x, weights)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.graph.sum(grad.contiguous(), ctx.weights, backwards=True), None, None


class _Maximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, graph: Graph) -> Tensor:
        pieces = graph.pieces
        shape = len(graph) * pieces, x.shape[1]
        out, winner = empty(x, *shape, dtype=x.dtype), empty(x, *shape)
        kernels.maximum(len(out), graph.offsets, graph.sources, x, pieces > 1, out, winner)
        if pieces > 1:
            out, best = out.unflatten(0, (-1, pieces)).max(1)
            winner = winner.unflatten(0, (-1, pieces)).gather(1, best[:, None])[:, 0]
        ctx.graph = graph
        ctx.save_for_backward(winner)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graph, readers = ctx.graph, ctx.graph.transposed
        dx = empty(grad, len(readers), grad.shape[1], dtype=grad.dtype)
        edges = readers.offsets, readers.sources, graph.rows, graph.offsets
        kernels.maximum_backward(len(dx), *edges, *ctx.saved_tensors, grad.contiguous(), dx)
        return dx, None
