"""Quadric decimation by parallel edge matching, with the map from fine vertices to coarse ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from operator import add, gt
from typing import Literal

import torch
from jaxtyping import Float, Int, Int32
from torch import Tensor

from cupy_kernels import matching, quadrics, topology
from cupy_kernels.search import fill_nearest
from o3d_picasso.ops.graph import Graph, group_by, one_each
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.mesh import Fans, Mesh
from o3d_picasso.ops.tensors import (
    MAX_INDEX,
    Sizes,
    arange,
    check_choice,
    indices,
    per_sample,
    repeat,
)

Placement = Literal["mean", "optimum"]

# The optimum first stops this far above the target. A pass that removes less can choose better.
SLACK = 1.4


@dataclass(frozen=True, eq=False)
class Decimation:
    """A coarse mesh, and the map to it from a fine one. `decimate` and `coarsen` return this.

    The N fine vertices are grouped into K clusters. Each cluster is a vertex of the coarse mesh.

    Attributes:
        fine: The mesh that was decimated.
        mesh: The coarse mesh.
        cluster: [N] The coarse vertex of each fine vertex.
        representatives: [K] One fine vertex of each cluster, in ascending order.
    """

    fine: Mesh
    mesh: Mesh
    cluster: Int32[Tensor, "N"]
    representatives: Int32[Tensor, "K"]

    @property
    def vertices(self) -> Float[Tensor, "K 3"]:
        """[K, 3] The coarse mesh's vertices."""
        return self.mesh.vertices

    @property
    def faces(self) -> Int32[Tensor, "M 3"]:
        """The coarse mesh's faces, three vertex indices to a row."""
        return self.mesh.faces

    @cached_property
    def members(self) -> Graph:
        return group_by(self.cluster, len(self.vertices))

    @cached_property
    def parents(self) -> Graph:
        return one_each(
            self.cluster, len(self.vertices), self.members if torch.is_grad_enabled() else None
        )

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
    """Decimates meshes that are given as tensors or NumPy arrays.

        result = coarsen(Mesh(vertices, faces, sizes), target)

    Args:
        vertices: [N, 3] Positions.
        faces: [M, 3] Vertex indices, counted across the whole batch.
        target: The most vertices to keep in each mesh, or one such count for each.
        sizes: Each mesh's vertex count. By default there is one mesh.
        placement: As for `coarsen`.
        boundary_weight: As for `coarsen`.
        seed: As for `coarsen`.

    Returns:
        The coarse mesh, and the coarse vertex of each fine one.
    """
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
    """Decimates each mesh of a batch, by contracting the edges with the least quadric error.

    The error of moving vertex v to p is its squared distance from the planes of v's facets:

        Q[v](p) = Σ_f (area[f] / 3) (normal[f] · (p − position[v]))²

    Each mesh keeps at least one vertex. It can end a little below its target, because a cluster
    that loses all its facets joins the nearest cluster that still has some.

    Args:
        mesh: A batch of meshes, with N vertices in all.
        target: The most vertices to keep in each mesh, or one such count for each.
        placement: Where merged vertices go: to their "mean", or to the "optimum", where the sum
            of their errors is least. The optimum also takes one more pass, to choose better edges.
        boundary_weight: How strongly open boundaries are kept in place. 0 ignores them.
        seed: Breaks ties between edges of equal cost.

    Returns:
        The coarse mesh, without duplicate or collapsed facets, and the coarse vertex of each
            fine one.
    """
    check_choice("placement", placement, Placement)
    if not 0 <= boundary_weight < torch.inf:
        raise ValueError(f"boundary_weight must be zero or more, not {boundary_weight}")
    targets = tuple(max(count, 1) for count in per_sample("target", target, mesh.sizes))
    settings = placement == "optimum", float(boundary_weight), seed % 2**31

    everyone = arange(mesh.faces, len(mesh.vertices))
    so_far = Decimation(mesh, mesh, everyone, everyone)
    # The kernels take no collapsed facets, and isolated vertices must not count against the target.
    if not mesh.tidy:
        survivors = _Survivors(mesh, everyone)
        if survivors.sizes != mesh.sizes or survivors.facets < len(mesh.faces):
            so_far = _compact(so_far, mesh.vertices, survivors, targets)
    for slack in (SLACK, 1) if placement == "optimum" else (1,):
        goals = tuple(int(slack * count) for count in targets)
        while any(map(gt, so_far.mesh.sizes, goals)):
            into, placed = _contract(so_far.mesh, goals, *settings)
            so_far = _compact(so_far, placed, _Survivors(so_far.mesh, into), goals)
    return _finish(so_far)


def _contract(
    mesh: Mesh, targets: Sizes, optimum: bool, boundary_weight: float, seed: int
) -> tuple[Int32[Tensor, "N"], Float[Tensor, "N 3"]]:
    """One pass, which removes at least half of the connected vertices unless the target stops it.

    Returns the vertex that each merges into, and the new positions of those.
    """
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
    matching.propose_removals(count, *fans, keys, suitor, first_vertex, into, ranks)
    _spare_beyond_budget(mesh, targets, into, ranks)

    members, placed = group_by(into, count), torch.empty_like(vertices)
    quadrics.place_clusters(
        count, members.offsets, members.sources, vertices, errors, optimum, placed
    )
    return into, placed


def _topology(mesh: Mesh) -> tuple[Int32[Tensor, "2 3M"], Int32[Tensor, "M"]]:
    faces, around = mesh.faces, mesh.fans.corners
    rings, flags = indices(faces, 2, faces.numel()), indices(faces, len(faces))
    topology.list_rings(faces.numel(), around.sources, faces, *rings)
    topology.flag_facets(len(faces), faces, around.offsets, around.sources, *rings, flags)
    return rings, flags


def _spare_beyond_budget(mesh: Mesh, targets: Sizes, into: Tensor, ranks: Tensor) -> None:
    """Undoes, in `into`, each mesh's costliest removals, so that it does not pass its target."""
    starts = [0, *accumulate(mesh.sizes)][:-1]
    budgets = [max(size - target, 0) for size, target in zip(mesh.sizes, targets, strict=True)]
    if not into.is_cpu:  # sorting them all needs no count, and so no wait
        ends = repeat([*map(add, starts, budgets)], mesh.sizes, into)
        matching.spare_removals(len(into), ranks.argsort(stable=True), ends, into)
        return
    parts = (ranks & matching.STAYING).split(mesh.sizes)
    for start, budget, part in zip(starts, budgets, parts, strict=True):
        excess = int((part != matching.STAYING).count_nonzero()) - budget
        if excess > 0:  # the index breaks ties, as in a stable sort
            unique = torch.where(
                part == matching.STAYING, -1, (part << 31) + arange(part, len(part))
            )
            spared = start + (unique.topk(excess, sorted=False).values & MAX_INDEX)
            into[spared] = spared.int()


class _Survivors:
    """The facets that keep three corners when each vertex merges `into` another, and their vertices."""

    def __init__(self, mesh: Mesh, into: Int32[Tensor, "N"]) -> None:
        self.mesh, self.into = mesh, into
        self.layout = [1, len(into), len(mesh.faces)]  # the first mark stays false
        self.marks = into.new_zeros(sum(self.layout), dtype=torch.bool)
        _, self.used, self.whole = self.marks.split(self.layout)
        topology.mark_survivors(len(self.whole), mesh.faces, into, self.whole, self.used)
        self.count()

    def count(self) -> None:
        """One running sum serves vertices and facets, so a GPU is waited for once."""
        ends = self.marks.cumsum(0, dtype=torch.int32)
        _, self.vertex_ends, self.facet_ends = ends.split(self.layout)
        cuts = accumulate([*self.mesh.sizes, len(self.whole)])
        totals = [0, *torch.stack([ends[cut] for cut in cuts]).tolist()]
        *sizes, self.facets = (stop - start for start, stop in pairwise(totals))
        self.sizes = tuple(sizes)

    def keep_facetless(self, targets: Sizes) -> bool:
        """Where no facet is left, or nothing had to go, facetless clusters stay: evenly thinned."""
        kept = False
        parts = self.into.split(self.mesh.sizes)
        for part, left, target in zip(parts, self.sizes, targets, strict=True):
            if left < len(part) and (left == 0 or len(part) <= target):
                clusters, kept = part.unique(), True
                count = min(len(clusters), target)
                self.used[clusters[arange(part, count).long() * len(clusters) // count]] = True
        if kept:
            self.count()
        return kept


def _compact(
    so_far: Decimation, vertices: Float[Tensor, "N 3"], survivors: _Survivors, targets: Sizes
) -> Decimation:
    """Drops collapsed facets and facetless clusters. The members of those get the cluster -1."""
    tidy = not survivors.keep_facetless(targets)
    into, count = survivors.into, sum(survivors.sizes)
    step, kept, placed = torch.empty_like(into), indices(into, count), vertices.new_empty(count, 3)
    inputs = vertices, into, survivors.used, survivors.vertex_ends, so_far.representatives
    topology.compact_vertices(len(into), *inputs, step, kept, placed)
    old, faces = so_far.mesh.faces, indices(into, survivors.facets, 3)
    topology.compact_facets(
        len(old), old, survivors.whole, survivors.facet_ends, count, step, faces
    )
    cluster = step
    if so_far.mesh is not so_far.fine:
        cluster = torch.empty_like(so_far.cluster)
        topology.follow_step(len(cluster), so_far.cluster, step, cluster)
    return Decimation(
        so_far.fine, Mesh.unchecked(placed, faces, survivors.sizes, tidy), cluster, kept
    )


def _finish(so_far: Decimation) -> Decimation:
    """Drops duplicate facets, and joins the vertices without a cluster to the nearest one."""
    fine, mesh, cluster = so_far.fine, so_far.mesh, so_far.cluster
    if not len(cluster):
        return so_far
    distinct = _topology(mesh)[1] < topology.REDUNDANT
    ends = distinct.cumsum(0, dtype=torch.int32)
    lowest, *counted = torch.cat([cluster.amin(0, keepdim=True), ends[-1:]]).tolist()
    if sum(counted) < len(mesh.faces):
        faces, same = indices(ends, sum(counted), 3), arange(ends, len(mesh.vertices))
        topology.compact_facets(len(ends), mesh.faces, distinct, ends, 0, same, faces)
        mesh = Mesh.unchecked(mesh.vertices, faces, mesh.sizes, mesh.tidy)
    if lowest < 0:
        queries = mesh.box_tree.localise(fine.vertices, fine.sample)
        fill_nearest(len(cluster), queries, fine.sample, *mesh.box_tree.arrays, cluster)
    return replace(so_far, mesh=mesh)
