"""Superpoint trees: building them, averaging over their nodes, and cutting them into proposals."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from jaxtyping import Bool, Float, Float64, Int64
from torch import Tensor
from torch.nn.functional import pad

from cupy_kernels import superpoint_tree as kernels
from cupy_kernels.runtime.language import LANES
from o3d_picasso.errors import InputError
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import as_tensor, batch_sizes, check_shape

MAX_SUPERPOINTS = 30_000  # their distance matrix takes 7.2 GB


def superpoint_tree(
    scores: Float[Tensor, "M D"], sizes: Float[Tensor, "M"] | None = None
) -> Float64[Tensor, "M-1 4"]:
    """Average linkage of Euclidean distances, in which a superpoint counts `sizes` times.

    As in SciPy, row r has the two children of node M + r, their distance, and its number of leaves.
    """
    scores = as_tensor(scores).detach().double()
    check_shape("scores", scores, "M", "D")
    count = len(scores)
    sizes = scores.new_ones(count) if sizes is None else as_tensor(sizes).detach().to(scores)
    check_shape("sizes", sizes, count)
    if count > MAX_SUPERPOINTS:
        raise InputError(
            f"a tree takes at most {MAX_SUPERPOINTS:,} superpoints, not {count:,}: use larger ones"
        )
    if (
        not ((scores.abs() < 1e90).all() & ((sizes > 0) & (sizes < 1e15)).all())
        or not scores.shape[1]
    ):
        raise ValueError("scores must be finite, and sizes finite and positive")
    merges = scores.new_empty(max(count - 1, 0), 4)
    if count < 2:
        return merges

    blocks = (count // LANES + 1) | 1  # odd, or a column would crowd into a few cache sets
    padded = pad(scores, (0, 0, 0, blocks * LANES - count)).contiguous()
    columns = padded.view(blocks, LANES, -1).mT.contiguous().view(-1, LANES)
    matrix = empty(scores, len(padded) * blocks, LANES, dtype=torch.float64)
    kernels.pairwise_distances(blocks, padded, columns, matrix, matrix.view(-1))
    matrix.view(len(padded), -1).fill_diagonal_(kernels.FAR)

    slots = torch.arange(blocks * LANES, dtype=torch.float64, device=scores.device)
    closed = (slots >= count).double() * kernels.FAR
    clusters = torch.stack([sizes, 0 * sizes, slots[:count], 0 * sizes + count - 1], 1)
    seen, unions, chain = slots.new_zeros(3, count, dtype=torch.int64)
    views = matrix, matrix.view(-1), closed.view(-1, LANES), closed, slots[None, :LANES]
    kernels.merge_superpoints(1, *views, clusters, seen, unions, chain, merges)

    order = merges[:, 2].argsort(stable=True)
    renamed = torch.cat([slots[:count], count + order.argsort()])
    merges = merges[order]
    merges[:, :2] = renamed[merges[:, :2].long()].sort(1).values
    return merges


class Forest:
    """The trees of a batch, in which scene b has the next `counts[b]` superpoints.

    Nodes are numbered across the batch: first all M leaves, then all I merges.
    """

    def __init__(
        self, scores: Float[Tensor, "M D"], sizes: Float[Tensor, "M"], counts: Sequence[int]
    ) -> None:
        counts = batch_sizes("counts", counts, len(scores))
        self.leaves, self.sizes = len(scores), sizes.double()
        firsts = list(
            zip(
                [0, *accumulate(counts)],
                [0, *accumulate(max(n - 1, 0) for n in counts)],
                strict=True,
            )
        )
        trees = []
        for (leaf, merge), count in zip(firsts, counts, strict=False):
            local = superpoint_tree(scores[leaf : leaf + count], sizes[leaf : leaf + count])[
                :, :2
            ].long()
            trees.append(local + torch.where(local < count, leaf, self.leaves + merge - count))
        self.children: Int64[Tensor, "I 2"] = torch.cat(trees)
        self._firsts = self.children.new_tensor(firsts)
        self._spans = self.children.new_empty(self.leaves + len(self.children), 2)
        kernels.order_leaves(len(counts), self._firsts, self.children, self._spans)
        self._order = self._spans[: self.leaves, 0].argsort()

    def inherit(self, x: Float[Tensor, "M C"]) -> Float[Tensor, "M+I C"]:
        """Each node's mean over its leaves, weighted by size: a difference of two prefix sums."""
        weighted = pad(x.double(), (0, 1), value=1) * self.sizes[:, None]
        sums = pad(weighted.index_select(0, self._order).cumsum(0), (0, 0, 1, 0))
        start, length = self._spans.T
        totals = sums.index_select(0, start + length) - sums.index_select(0, start)
        return (totals[:, :-1] / totals[:, -1:]).to(x.dtype)

    def cut(self, together: Bool[Tensor, "I"]) -> Int64[Tensor, "M"]:
        """Descends from the roots, and stops at each merge that stays `together`.

        Returns the node at which each leaf's descent stopped, or -1 if it reached the leaf.
        """
        check_shape("together", together, len(self.children))
        owner = self._spans.new_full((len(self._spans),), -1)
        kernels.cut_tree(
            len(self._firsts) - 1, self._firsts, self.children, together.contiguous(), owner
        )
        return owner[: self.leaves]
