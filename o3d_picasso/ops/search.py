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

from cupy_kernels import search as kernels
from cupy_kernels.runtime.language import LANES
from o3d_picasso.ops.box_tree import BoxTree
from o3d_picasso.ops.graph import Graph
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import (
    MAX_INDEX,
    Sizes,
    batch_sizes,
    coordinates,
    indices,
    repeat,
    sample_ids,
    upload,
)

MAX_NEIGHBOURS = 2**24  # they are counted in float32


@dataclass(frozen=True, eq=False)
class Neighbours(Graph):
    """The result of a search: for each of Q queries, its neighbours among N points.

    The neighbours of query q are `sources[offsets[q]:offsets[q + 1]]`.

    Attributes:
        offsets: [Q + 1] Where each query's neighbours start.
        sources: [E] The neighbours of all the queries, as indices into `points`.
        source_count: The number of points, N.
        distances: [E] Each neighbour's distance from its query.
        points: [N, 3] The points that were searched.
        queries: [Q, 3] The queries.
        radius: That of a range search, or infinity.
    """

    distances: Float[Tensor, "E"]
    points: Float[Tensor, "N 3"]
    queries: Float[Tensor, "Q 3"]
    radius: float

    @property
    def edges(self) -> Int32[Tensor, "E 2"]:
        """[E, 2] Each pair of a query and a neighbour, as indices."""
        return torch.stack([self.rows, self.sources], 1)

    @cached_property
    def displacements(self) -> Float[Tensor, "E 3"]:
        """[E, 3] The vector from each query to each of its neighbours."""
        ends = self.points.index_select(0, self.sources)
        return (ends - self.queries.index_select(0, self.rows)).float()


def range_search(
    points: Float[Tensor, "N 3"],
    radius: float,
    queries: Float[Tensor, "Q 3"] | None = None,
    *,
    limit: int | None = None,
    sizes: Sequence[int] | None = None,
    query_sizes: Sequence[int] | None = None,
) -> Neighbours:
    """Finds, exactly, the points within a radius of each query, in the query's own sample.

        neighbours(q) = {i : |points[i] − queries[q]| < radius}

    Args:
        points: [N, 3] The points to search.
        radius: In the points' units.
        queries: [Q, 3] By default the points themselves, each of which then finds itself too.
        limit: Keeps only this many of each query's neighbours: the nearest.
        sizes: Each sample's point count. By default there is one sample.
        query_sizes: Each sample's query count.

    Returns:
        Each query's neighbours, in no set order, and their distances.
    """
    return _search(points, queries, _checked_radius(radius), limit, sizes, query_sizes)


def range_searches(
    trees: Sequence[BoxTree], radii: Sequence[float], limit: int | None = None
) -> list[Neighbours]:
    """`range_search` among each tree's own points. A GPU is waited for once, not for each search."""
    searches = [
        _Search(tree, None, tree.sizes, _checked_radius(radius), limit)
        for tree, radius in zip(trees, radii, strict=True)
    ]
    return _finish(searches)


def knn_search(
    points: Float[Tensor, "N 3"],
    k: int,
    queries: Float[Tensor, "Q 3"] | None = None,
    *,
    sizes: Sequence[int] | None = None,
    query_sizes: Sequence[int] | None = None,
) -> Neighbours:
    """Finds, exactly, the points nearest to each query, in the query's own sample.

        neighbours(q) = the k indices i with the least |points[i] − queries[q]|

    Args:
        points: [N, 3] The points to search.
        k: How many to find. A sample with fewer points gives all of them.
        queries: [Q, 3] By default the points themselves, each of which then finds itself too.
        sizes: Each sample's point count. By default there is one sample.
        query_sizes: Each sample's query count.

    Returns:
        Each query's neighbours, nearest first, and their distances.
    """
    return _search(points, queries, math.inf, k, sizes, query_sizes)


def _checked_radius(radius: float) -> float:
    if not 1e-15 < radius < math.inf:
        raise ValueError(f"radius must be positive and finite, not {radius}")
    return float(radius)


def _search(
    points: Tensor,
    queries: Tensor | None,
    radius: float,
    limit: int | None,
    sizes: Sequence[int] | None,
    query_sizes: Sequence[int] | None,
) -> Neighbours:
    points = coordinates("points", points)
    sizes = per_query = batch_sizes("sizes", sizes, len(points))
    if queries is not None:
        queries = coordinates("queries", queries)
        per_query = batch_sizes("query_sizes", query_sizes, len(queries))
        if len(per_query) != len(sizes):
            raise ValueError(f"sizes has {len(sizes)} samples, but query_sizes {len(per_query)}")
    return _finish([_Search(BoxTree(points, sizes), queries, per_query, radius, limit)])[0]


class _Search:
    """A search whose neighbours are counted, but not yet listed."""

    def __init__(
        self, tree: BoxTree, queries: Tensor | None, sizes: Sizes, radius: float, limit: int | None
    ) -> None:
        if limit is not None and limit < 1:
            raise ValueError(f"the number of neighbours must be at least 1, not {limit}")
        self.tree, self.radius = tree, radius
        self.queries = like = tree.given if queries is None else queries
        self.limit = min(limit or MAX_INDEX, max(*tree.sizes, 1))
        # Queries take their turns along the curve, so that consecutive ones walk the same nodes.
        if queries is None:
            local = tree.localise(like, tree.sample)
            turns, homes = tree.order, torch.arange(len(like), device=like.device)
        else:
            sample = sample_ids(sizes, queries)
            local = tree.localise(queries, sample)
            keys, order = tree.curve_keys(local, sample).sort(stable=True)
            turns, homes = order.int(), torch.searchsorted(tree.keys, keys)
        self.packets = _packets(sizes, like)
        self.state = empty(like, 6 * len(self.packets), LANES)
        self.walk = self.packets, local, turns, homes, *tree.arrays, radius, self.limit

        # A zero, each query's count, and whether each packet is ranked: one sum runs over them all.
        tallies = like.new_zeros(1 + len(like) + len(self.packets), dtype=torch.int64)
        _, counts, ranked = tallies.split([1, len(like), len(self.packets)])
        if math.isinf(radius):
            counts.copy_(repeat([min(size, self.limit) for size in tree.sizes], sizes, like))
            ranked.fill_(1)
        else:
            self._launch(True, ranked, 0, counts, 0)
        self.counts, self.sums = counts, tallies.cumsum(0)

    def _launch(
        self, counting: bool, ladders: Tensor, ranked: int, offsets: Tensor, edges: int
    ) -> tuple[Int32[Tensor, "E"], Float[Tensor, "E"]]:
        like, rungs = self.queries, self.limit * ranked
        ranks = empty(like, rungs, LANES), indices(like, rungs, LANES)
        outputs = indices(like, edges), empty(like, edges)
        arguments = counting, self.state, ladders, *ranks, offsets, *outputs
        kernels.find_neighbours(len(self.packets), *self.walk, *arguments)
        return outputs

    def list_edges(self, edges: int, ranked: int) -> Neighbours:
        if edges > MAX_INDEX or (edges >= MAX_NEIGHBOURS and self.counts.max() >= MAX_NEIGHBOURS):
            raise ValueError(
                f"the search finds {edges} pairs, above the limit of {MAX_INDEX} in all"
                f" or of {MAX_NEIGHBOURS} for a query"
            )
        points, queries = self.tree.given, self.queries
        offsets = self.sums[: len(queries) + 1].int()
        found, squared = self._launch(False, self.sums[len(queries) :], ranked, offsets, edges)
        return Neighbours(
            offsets, found, len(points), squared.sqrt_(), points, queries, self.radius
        )


def _finish(searches: list[_Search]) -> list[Neighbours]:
    ends = [each.sums[at] for each in searches for at in (len(each.queries), -1)]
    totals = torch.stack(ends).view(-1, 2).tolist() if searches else []
    return [
        each.list_edges(edges, end - edges)
        for each, (edges, end) in zip(searches, totals, strict=True)
    ]


def _packets(sizes: Sizes, like: Tensor) -> Int64[Tensor, "P 3"]:
    """Runs of LANES queries, or fewer at a sample's end: each one's sample, first and last."""
    ends, rows = list(accumulate(sizes)), []
    for sample, (size, end) in enumerate(zip(sizes, ends, strict=True)):
        firsts = np.arange(end - size, end, LANES)
        lasts = np.minimum(firsts + LANES, end) - 1
        rows.append(np.column_stack([np.full_like(firsts, sample), firsts, lasts]))
    return upload(np.concatenate(rows), like, torch.int64)
