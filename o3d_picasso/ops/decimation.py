"""Quadric decimation by parallel edge matching, with the map from fine vertices to coarse ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal

import torch
from jaxtyping import Bool, Float, Int, Int32
from torch import Tensor

from cupy_kernels import matching, quadrics, topology
from o3d_picasso.ops.graph import Graph, group_by, one_each
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.mesh import Fans, Mesh
from o3d_picasso.ops.search import knn_search
from o3d_picasso.ops.tensors import (
    MAX_INDEX,
    Sizes,
    arange,
    check_choice,
    indices,
    offsets_of,
    per_sample,
    repeat,
)

Placement = Literal["mean", "optimum"]


@dataclass(frozen=True, eq=False)
class Decimation:
    """N fine vertices in K clusters, each of which is a vertex of the coarse `mesh`."""

    fine: Mesh
    mesh: Mesh
    cluster: Int32[Tensor, "N"]
    representatives: Int32[Tensor, "K"]  # one fine member of each cluster, ascending

    @property
    def vertices(self) -> Float[Tensor, "K 3"]:
        return self.mesh.vertices

    @property
    def faces(self) -> Int32[Tensor, "M 3"]:
        return self.mesh.faces

    @cached_property
    def members(self) -> Graph:
        return group_by(self.cluster, len(self.vertices))

    @cached_property
    def parents(self) -> Graph:
        return one_each(self.cluster, len(self.vertices))

    @cached_property
    def fans(self) -> Fans:
        row = torch.full_like(self.cluster, -1)
        row[self.representatives] = arange(row, len(self.vertices))
        return Fans(self.fine.fans.corners.select(self.representatives), row[self.fine.faces])


def decimate(
    vertices: Float[Tensor, "N 3"],
    faces: Int[Tensor, "M 3"],
    target: int | Sequence[int],
    *,
    sizes: Sequence[int] | None = None,
    placement: Placement = "mean",
    boundary_weight: float = 1.0,
    seed: int = 0,
) -> Decimation:
    """`coarsen`, for tensors or NumPy arrays."""
    mesh = Mesh(vertices, faces, sizes)
    return coarsen(mesh, target, placement=placement, boundary_weight=boundary_weight, seed=seed)


def coarsen(
    mesh: Mesh,
    target: int | Sequence[int],
    *,
    placement: Placement = "mean",
    boundary_weight: float = 1.0,
    seed: int = 0,
) -> Decimation:
    """Reduces each mesh to at most `target` vertices, and never to none.

    A cluster left without a facet joins the nearest one that has some, so the count can fall a
    little short. The result has no duplicate or collapsed facets. `seed` breaks ties in cost.
    """
    check_choice("placement", placement, Placement)
    if not 0 <= boundary_weight < torch.inf:
        raise ValueError(f"boundary_weight must be zero or more, not {boundary_weight}")
    targets = tuple(max(count, 1) for count in per_sample("target", target, mesh.sizes))
    settings = placement == "optimum", float(boundary_weight), seed % 2**31

    cluster = representatives = arange(mesh.faces, len(mesh.vertices))
    coarse = mesh
    # The kernels take no collapsed facets, and isolated vertices must not count against the target.
    whole, used = _survivors(mesh, cluster)
    if not whole.all() & used.all():
        coarse, cluster, representatives = _compact(mesh, cluster, whole, used, targets)
    while any(size > count for size, count in zip(coarse.sizes, targets, strict=True)):
        coarse, step, kept = _contract(coarse, targets, *settings)
        cluster = torch.cat([step.new_full((1,), -1), step]).index_select(0, cluster + 1)
        representatives = representatives.index_select(0, kept)

    distinct = _topology(coarse)[1] < topology.REDUNDANT
    faces = _select_facets(coarse.faces, distinct, arange(cluster, len(coarse.vertices)))
    coarse = Mesh.unchecked(coarse.vertices, faces, coarse.sizes)
    erased = (cluster < 0).nonzero()[:, 0]
    if len(erased):
        counts = _counts(cluster < 0, mesh.sizes)
        nearest = knn_search(
            coarse.vertices, 1, mesh.vertices[erased], sizes=coarse.sizes, query_sizes=counts
        )
        cluster[erased] = nearest.sources
    return Decimation(mesh, coarse, cluster, representatives)


def _contract(
    mesh: Mesh, targets: Sizes, optimum: bool, boundary_weight: float, seed: int
) -> tuple[Mesh, Int32[Tensor, "N"], Int32[Tensor, "K"]]:
    """One pass, which removes at least half of the connected vertices unless the target stops it."""
    vertices, faces, count = mesh.vertices, mesh.faces, len(mesh.vertices)
    fans = mesh.fans.corners.offsets, mesh.fans.corners.sources
    rings, flags = _topology(mesh)
    planes, errors = empty(faces, len(faces), 4), empty(faces, count, 6, dtype=torch.float64)
    quadrics.facet_planes(len(faces), vertices, faces, flags, planes)
    quadrics.vertex_quadrics(count, vertices, *fans, *rings, flags, planes, boundary_weight, errors)

    keys = empty(faces, 4 * len(faces), dtype=torch.int64)
    first_vertex = repeat([0, *accumulate(mesh.sizes)][:-1], mesh.sizes, faces)
    matching.rank_edges(len(faces), vertices, faces, flags, errors, first_vertex, seed, keys)
    suitor = keys.new_full((count,), matching.NO_EDGE)
    matching.match_edges(count, *fans, keys, suitor)
    into, ranks = indices(faces, count), torch.empty_like(suitor)
    matching.propose_removals(count, *fans, keys, suitor, into, ranks)
    _spare_beyond_budget(mesh, targets, into, ranks)

    members, placed = group_by(into, count), torch.empty_like(vertices)
    quadrics.place_clusters(
        count, members.offsets, members.sources, vertices, errors, optimum, placed
    )
    moved = Mesh.unchecked(placed, faces, mesh.sizes)
    return _compact(moved, into, *_survivors(mesh, into), targets)


def _topology(mesh: Mesh) -> tuple[Int32[Tensor, "2 3M"], Int32[Tensor, "M"]]:
    faces, around = mesh.faces, mesh.fans.corners
    rings, flags = indices(faces, 2, faces.numel()), indices(faces, len(faces))
    topology.list_rings(faces.numel(), around.sources, faces, *rings)
    topology.flag_facets(len(faces), faces, around.offsets, around.sources, *rings, flags)
    return rings, flags


def _spare_beyond_budget(mesh: Mesh, targets: Sizes, into: Tensor, ranks: Tensor) -> None:
    """Undoes, in `into`, each mesh's costliest removals, so that it does not pass its target."""
    everyone = arange(into, len(into))
    leaving = into != everyone
    proposed = _counts(leaving, mesh.sizes)
    budgets = [max(size - target, 0) for size, target in zip(mesh.sizes, targets, strict=True)]
    if all(count <= budget for count, budget in zip(proposed, budgets, strict=True)):
        return
    # The index makes each rank unique, and so the choice repeatable.
    order = torch.where(leaving, (ranks << 31) + everyone, -1).split(mesh.sizes)
    excess = [max(count - budget, 0) for count, budget in zip(proposed, budgets, strict=True)]
    spared = torch.cat(
        [part.topk(n, sorted=False).values for part, n in zip(order, excess, strict=True)]
    )
    spared &= MAX_INDEX
    into[spared] = spared.int()


def _survivors(mesh: Mesh, into: Int32[Tensor, "N"]) -> tuple[Bool[Tensor, "M"], Bool[Tensor, "N"]]:
    whole = empty(into, len(mesh.faces), dtype=torch.bool)
    used = torch.zeros_like(into, dtype=torch.bool)
    topology.mark_survivors(len(whole), mesh.faces, into, whole, used)
    return whole, used


def _compact(
    mesh: Mesh, into: Tensor, whole: Tensor, used: Tensor, targets: Sizes
) -> tuple[Mesh, Int32[Tensor, "N"], Int32[Tensor, "K"]]:
    """Drops collapsed facets and facetless clusters. Returns the mesh, the map and who was kept."""
    sizes = list(_counts(used, mesh.sizes))
    starts = [0, *accumulate(mesh.sizes)]
    for sample, (size, left, target) in enumerate(zip(mesh.sizes, sizes, targets, strict=True)):
        # Where no facet is left, or nothing had to go, facetless clusters stay: evenly thinned.
        if left < size and (left == 0 or size <= target):
            clusters = into[starts[sample] : starts[sample + 1]].unique()
            count = min(len(clusters), target)
            used[clusters[arange(into, count).long() * len(clusters) // count]] = True
            sizes[sample] = count
    step, kept = torch.empty_like(into), indices(into, sum(sizes))
    vertices = mesh.vertices.new_empty(len(kept), 3)
    topology.compact_vertices(
        len(into), mesh.vertices, into, used, offsets_of(used)[1:], step, kept, vertices
    )
    return (
        Mesh.unchecked(vertices, _select_facets(mesh.faces, whole, step), tuple(sizes)),
        step,
        kept,
    )


def _select_facets(faces: Tensor, keep: Bool[Tensor, "M"], index: Int32[Tensor, "N"]) -> Tensor:
    ends = offsets_of(keep)
    out = indices(faces, int(ends[-1]), 3)
    topology.compact_facets(len(faces), faces, keep, ends[1:], index, out)
    return out


def _counts(mask: Bool[Tensor, "N"], sizes: Sizes) -> Sizes:
    """How many rows of each sample are marked."""
    if len(sizes) == 1:
        return (int(mask.count_nonzero()),)
    return tuple(offsets_of(mask)[[0, *accumulate(sizes)]].diff().tolist())
