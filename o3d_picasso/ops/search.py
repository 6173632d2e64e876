"""Exact range and k-nearest search within each sample of a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from jaxtyping import Float, Int32, Int64
from torch import Tensor

from cupy_kernels import box_tree
from cupy_kernels import search as kernels
from cupy_kernels.common import CURVE_BITS
from cupy_kernels.runtime.language import LANES
from o3d_picasso.ops.graph import Graph
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import (
    MAX_INDEX,
    Sizes,
    batch_sizes,
    coordinates,
    indices,
    offsets_of,
    repeat,
    sample_ids,
)

MAX_NEIGHBOURS = 2**24  # they are counted in float32
LEAF_SIZE = 20  # at most; a leaf holds at least half as many
MAX_SAMPLES = 2 ** (63 - 3 * CURVE_BITS)


@dataclass(frozen=True, eq=False)
class Neighbours(Graph):
    """For each of Q queries, the indices of its neighbours among N points."""

    distances: Float[Tensor, "E"]
    points: Float[Tensor, "N 3"]
    queries: Float[Tensor, "Q 3"]
    radius: float

    @property
    def edges(self) -> Int32[Tensor, "E 2"]:
        return torch.stack([self.rows, self.sources], 1)

    @cached_property
    def displacements(self) -> Float[Tensor, "E 3"]:
        """From the query to the neighbour."""
        ends = self.points.index_select(0, self.sources)
        return (ends - self.queries.index_select(0, self.rows)).float()


class BoxTree:
    """The search structure that cupy_kernels.box_tree describes, one tree for each sample."""

    def __init__(self, points: Float[Tensor, "N 3"], sizes: Sizes) -> None:
        if len(sizes) > MAX_SAMPLES:
            raise ValueError(f"a batch holds at most {MAX_SAMPLES} samples, not {len(sizes)}")
        self.sample = sample_ids(sizes, points)
        bounds = [
            part.T.contiguous() if len(part) else part.new_zeros(3, 1)
            for part in points.split(sizes)
        ]
        low, high = (
            torch.stack([end(part, 1) for part in bounds]) for end in (torch.amin, torch.amax)
        )
        # Float64 input may lie far from the origin: move it near before rounding it.
        self.origins = low if points.dtype == torch.float64 else None
        cells = 2**CURVE_BITS / (high - low).amax(1, keepdim=True).clamp(min=1e-20)
        self.frames = torch.cat([low * (self.origins is None), cells], 1).float()

        local = self.localise(points, self.sample)
        self.keys, order = self.curve_keys(local, self.sample).sort(stable=True)
        self.order: Int32[Tensor, "N"] = order.int()
        self.points: Float[Tensor, "N 3"] = local.index_select(0, order)

        leaves = [1 << (max(size - 1, 0) // LEAF_SIZE).bit_length() for size in sizes]
        firsts = [0, *accumulate(sizes)][:-1], [0, *accumulate(2 * n for n in leaves)][:-1]
        table = list(zip(firsts[0], sizes, firsts[1], leaves, strict=True))
        self.trees = torch.tensor(table, device=points.device)
        self.boxes = empty(points, 2 * sum(leaves), 6)
        owners = sample_ids(leaves, points)
        for height in range(max(leaves).bit_length()):
            box_tree.fit_boxes(len(owners), owners, self.trees, self.points, height, self.boxes)

    def localise(self, points: Float[Tensor, "Q 3"], sample: Int32[Tensor, "Q"]) -> Tensor:
        return (points if self.origins is None else points - self.origins[sample]).float()

    def curve_keys(
        self, local: Float[Tensor, "Q 3"], sample: Int32[Tensor, "Q"]
    ) -> Int64[Tensor, "Q"]:
        keys = empty(local, len(local), dtype=torch.int64)
        box_tree.curve_keys(len(local), local, sample, self.frames, keys)
        return keys


def range_search(
    points: Float[Tensor, "N 3"],
    radius: float,
    queries: Float[Tensor, "Q 3"] | None = None,
    *,
    limit: int | None = None,
    sizes: Sequence[int] | None = None,
    query_sizes: Sequence[int] | None = None,
) -> Neighbours:
    """The points nearer than `radius` to each query, in no set order; at most the nearest `limit`.

    Without `queries`, each point is a query and finds itself.
    """
    if not 1e-15 < radius < math.inf:
        raise ValueError(f"radius must be positive and finite, not {radius}")
    return _search(points, queries, float(radius), limit, sizes, query_sizes)


def knn_search(
    points: Float[Tensor, "N 3"],
    k: int,
    queries: Float[Tensor, "Q 3"] | None = None,
    *,
    sizes: Sequence[int] | None = None,
    query_sizes: Sequence[int] | None = None,
) -> Neighbours:
    """The `k` points nearest to each query, nearest first; all of them in a smaller sample."""
    return _search(points, queries, math.inf, k, sizes, query_sizes)


def _packets(sizes: Sizes, like: Tensor) -> Int64[Tensor, "P 4"]:
    """Runs of LANES queries, or fewer at a sample's end: each one's sample, first, last, and -1."""
    ends, rows = list(accumulate(sizes)), []
    for sample, (size, end) in enumerate(zip(sizes, ends, strict=True)):
        firsts = np.arange(end - size, end, LANES)
        lasts = np.minimum(firsts + LANES, end) - 1
        rows.append(np.column_stack([0 * firsts + sample, firsts, lasts, 0 * firsts - 1]))
    return torch.from_numpy(np.concatenate(rows)).to(like.device)


def _search(
    points: Tensor,
    queries: Tensor | None,
    radius: float,
    limit: int | None,
    sizes: Sequence[int] | None,
    query_sizes: Sequence[int] | None,
) -> Neighbours:
    if limit is not None and limit < 1:
        raise ValueError(f"the number of neighbours must be at least 1, not {limit}")
    points = coordinates("points", points)
    sizes = batch_sizes("sizes", sizes, len(points))
    limit = min(limit or MAX_INDEX, max(*sizes, 1))
    tree = BoxTree(points, sizes)
    # Queries take their turns along the curve, so that consecutive ones walk the same nodes.
    if queries is None:
        queries, query_sizes, sample = points, sizes, tree.sample
        local = tree.localise(points, sample)
        turns, homes = tree.order, torch.arange(len(points), device=points.device)
    else:
        queries = coordinates("queries", queries)
        query_sizes = batch_sizes("query_sizes", query_sizes, len(queries))
        if len(query_sizes) != len(sizes):
            raise ValueError(f"sizes has {len(sizes)} samples, but query_sizes {len(query_sizes)}")
        sample = sample_ids(query_sizes, queries)
        local = tree.localise(queries, sample)
        keys, order = tree.curve_keys(local, sample).sort()
        turns, homes = order.int(), torch.searchsorted(tree.keys, keys)

    packets = _packets(query_sizes, queries)
    state = empty(queries, 6 * len(packets), LANES)
    names, unused = tree.order.view(torch.float32), empty(queries, 0)
    walk = packets, local, turns, homes, tree.trees, tree.boxes, tree.points, names, radius, limit
    if math.isinf(radius):
        counts = repeat(sizes, query_sizes, queries)
    else:
        counts, outputs = indices(queries, len(queries)), (tree.order[:0], unused, unused)
        kernels.find_neighbours(len(packets), *walk, True, state, state[:0], counts, *outputs)
    lengths = counts.clamp(max=limit)
    # Nearest-neighbour rows are ranked even where the whole sample fits in them.
    crowded = offsets_of(counts.index_select(0, turns) > (0 if math.isinf(radius) else limit))
    ranked = crowded[packets[:, 2] + 1] > crowded[packets[:, 1]]
    edges, ladders = torch.stack([lengths.sum(), ranked.sum()]).tolist()
    if edges > MAX_INDEX or (edges >= MAX_NEIGHBOURS and lengths.max() >= MAX_NEIGHBOURS):
        raise ValueError(
            f"the search finds {edges} pairs, above the limit of {MAX_INDEX} in all"
            f" or of {MAX_NEIGHBOURS} for a query"
        )
    offsets, found, squared = offsets_of(lengths), indices(points, edges), empty(points, edges)
    if edges:
        packets[:, 3] = torch.where(ranked, 2 * limit * (ranked.cumsum(0) - 1), -1)
        ranks = empty(queries, 2 * limit * ladders, LANES)
        outputs = offsets, found.view(torch.float32), squared
        kernels.find_neighbours(len(packets), *walk, False, state, ranks, counts, *outputs)
    return Neighbours(offsets, found, len(points), squared.sqrt_(), points, queries, radius)
