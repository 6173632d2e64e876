"""Superpoint trees: building them, averaging over their nodes, and cutting them into proposals."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from jaxtyping import Bool, Float, Float64, Int64
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from cupy_kernels import forest as walks
from cupy_kernels import superpoint_tree as kernels
from cupy_kernels.runtime.language import LANES
from o3d_picasso.errors import InputError
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import (
    Sizes,
    as_tensor,
    batch_sizes,
    check_shape,
    indices,
    repeat,
    upload,
)

MAX_SUPERPOINTS = 30_000  # a whole matrix of their distances takes 7.2 GB, and a GPU holds two
GPU_DISTANCES = 2**27  # a GPU takes as many scenes at once as have this many between them


def superpoint_tree(
    scores: Float[Tensor, "M D"], sizes: Float[Tensor, "M"] | None = None
) -> Float64[Tensor, "M-1 4"]:
    """Builds a binary tree over superpoints, by merging the two nearest clusters until one is left.

    The distance is average linkage, weighted by the sizes n. Over i in cluster A and j in B:

        d(A, B) = Σ n[i] n[j] |scores[i] − scores[j]| / Σ n[i] n[j]

    Args:
        scores: [M, D] A feature vector for each superpoint.
        sizes: [M] Each superpoint's weight, such as its vertex count. By default 1.

    Returns:
        [M − 1, 4] The merges, in SciPy's linkage layout. Row r has the two children of node M + r,
            their distance, and the node's number of leaves.
    """
    scores = as_tensor(scores)
    check_shape("scores", scores, "M", "D")
    sizes = scores.new_ones(len(scores)) if sizes is None else as_tensor(sizes)
    return _linkage(scores, sizes, (len(scores),))


def _linkage(scores: Tensor, sizes: Tensor, counts: Sizes) -> Float64[Tensor, "I 4"]:
    """Each scene's merges in ascending height, with nodes numbered across the batch."""
    scores = scores.detach().double().contiguous()
    sizes = sizes.detach().to(scores).contiguous()
    _check(scores, sizes, counts)
    merged = [max(count - 1, 0) for count in counts]
    found = scores.new_empty(sum(merged), 4)
    if not len(found):
        return found
    ends = zip(accumulate(counts), accumulate(merged), strict=True)
    firsts = upload([(0, 0), *ends], scores, torch.int64)
    together = 1 if scores.is_cpu else max(1, GPU_DISTANCES // (max(counts) + 2 * LANES) ** 2)
    for scene in range(0, len(counts), together):
        most = max(counts[scene : scene + together])
        _merge(scores, sizes, firsts[scene : scene + together + 1], most, found)

    order = found[:, 2].argsort(stable=True)
    if len(counts) > 1:
        scenes = repeat(range(len(counts)), merged, scores)
        order = order[scenes[order].argsort(stable=True)]
    merges = torch.empty_like(found)
    kernels.reorder_merges(len(found), found, order, order.argsort(), len(scores), merges)
    return merges


def _check(scores: Tensor, sizes: Tensor, counts: Sizes) -> None:
    check_shape("sizes", sizes, len(scores))
    if max(counts) > MAX_SUPERPOINTS:
        raise InputError(
            f"a tree takes at most {MAX_SUPERPOINTS:,} superpoints, not {max(counts):,}:"
            " use larger ones"
        )
    sound = scores.shape[1] > 0
    if scores.numel():
        low, high, least, most = torch.stack([*scores.aminmax(), *sizes.aminmax()]).tolist()
        sound = -1e90 < low <= high < 1e90 and 0 < least <= most < 1e15
    if not sound:
        raise ValueError("scores must be finite, and sizes finite and positive")


def _rounds(count: int, like: Tensor) -> int:
    """Enough to leave a GPU's chain a few dozen clusters. A CPU's chain is faster than any round."""
    return 0 if like.is_cpu else round(math.sqrt(count) / 2)


def _merge(scores: Tensor, sizes: Tensor, firsts: Tensor, most: int, merges: Tensor) -> None:
    """Writes the merges of some scenes, the largest of which has `most` leaves."""
    scenes = len(firsts) - 1
    blocks = (most // LANES + 1) | 1  # odd, or a column would crowd into a few cache sets
    slots = scenes * blocks * LANES

    def floats(*shape: int) -> Tensor:
        return empty(scores, *shape, dtype=torch.float64)

    live, origins = firsts.new_empty(scenes), indices(scores, slots, 2)
    columns, clusters = floats(scenes * blocks * scores.shape[1], LANES), floats(slots, 5)
    cells = floats(slots * blocks * LANES)
    kernels.start_clusters(slots, firsts, scores, sizes, live, columns, clusters, origins)

    if rounds := _rounds(most, scores):
        matrix = cells.view(-1, LANES), cells
        kernels.pairwise_distances(scenes * blocks**2, blocks, live, scores, columns, *matrix)
        old_cells, old_clusters = torch.empty_like(cells), torch.empty_like(clusters)
        nearest, tallies = indices(scores, slots), indices(scores, 2 * scenes, LANES)
        for turn in range(rounds + 1):
            if turn:  # the first contraction merges nothing, but finds the nearest neighbours
                clusters, old_clusters = old_clusters, clusters
                inputs = firsts, len(scores), cells, nearest, old_clusters
                kernels.merge_pairs(scenes, *inputs, tallies, live, clusters, origins, merges)
            cells, old_cells = old_cells, cells
            kernels.contract_distances(slots, live, clusters, origins, old_cells, cells, nearest)

    numbers = torch.arange(LANES, dtype=torch.float64, device=scores.device)[None]
    closed = floats(slots)
    state = cells.view(-1, LANES), cells, clusters, closed.view(-1, LANES), closed
    given = firsts, len(scores), live, not rounds, scores, columns, numbers
    kernels.merge_superpoints(scenes, *given, *state, *firsts.new_empty(2, slots), merges)


class Forest:
    """The trees of a batch, in which scene b has the next `counts[b]` superpoints.

    Nodes are numbered across the batch: first all M leaves, then all I merges.
    """

    def __init__(
        self, scores: Float[Tensor, "M D"], sizes: Float[Tensor, "M"], counts: Sequence[int]
    ) -> None:
        counts = batch_sizes("counts", counts, len(scores))
        merges = _linkage(scores, sizes, counts)
        self.leaves, self.sizes = len(scores), sizes.float().contiguous()
        self.children: Int64[Tensor, "I 2"] = empty(merges, len(merges), 2, dtype=torch.int64)
        self._nodes = self.children.new_full((self.leaves + len(merges), 4), -1)
        self._order = indices(merges, self.leaves)
        walks.link_nodes(len(merges), merges, self.children, self._nodes)
        first_leaf = repeat([0, *accumulate(counts)][:-1], counts, merges)
        walks.order_leaves(self.leaves, first_leaf, self._nodes, self._order)

    def inherit(self, x: Float[Tensor, "M C"]) -> Float[Tensor, "M+I C"]:
        """Each node's mean over its leaves, weighted by size."""
        check_shape("x", x, self.leaves, "C")
        return _Inherit.apply(x, self._nodes, self._order, self.sizes)

    def cut(self, together: Bool[Tensor, "I"]) -> Int64[Tensor, "M"]:
        """Descends from the roots, and stops at each merge that stays `together`.

        Returns the node at which each leaf's descent stopped, or -1 if it reached the leaf.
        """
        check_shape("together", together, len(self.children))
        owner = self._nodes.new_empty(self.leaves)
        walks.cut_tree(self.leaves, self._nodes, together.contiguous(), owner)
        return owner


def _in_blocks(x: Float[Tensor, "N C"]) -> Float[Tensor, "N padded"]:
    """Whole blocks of lanes, so that one build serves any number of channels."""
    return pad(x.float(), (0, -x.shape[1] % LANES)).contiguous()


class _Inherit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, nodes: Tensor, order: Tensor, sizes: Tensor) -> Tensor:
        padded = _in_blocks(x)
        masses, out = empty(x, len(nodes)), empty(x, len(nodes), padded.shape[1])
        arrays = nodes, order, sizes, padded.view(-1, LANES), masses, out.view(-1, LANES)
        walks.average_leaves(out.numel() // LANES, *arrays)
        ctx.save_for_backward(nodes, masses)
        ctx.leaves = len(x)
        return out[:, : x.shape[1]].to(x.dtype).contiguous()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        padded = _in_blocks(grad)
        dx = empty(grad, ctx.leaves, padded.shape[1])
        arrays = *ctx.saved_tensors, padded.view(-1, LANES), dx.view(-1, LANES)
        walks.average_leaves_backward(dx.numel() // LANES, *arrays)
        return dx[:, : grad.shape[1]], None, None, None
