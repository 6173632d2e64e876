"""Ragged rows of indices: the form in which every kernel gathers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from jaxtyping import Float, Int, Int32
from torch import Tensor

from cupy_kernels import grouping as kernels
from cupy_kernels.pooling import weighted_sum
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import arange, indices, offsets_of, upload

LONG_ROW, MOST_PIECES, ENOUGH_WARPS = 16, 256, 2**16


@dataclass(frozen=True, eq=False)
class Graph:
    """Row q reads `sources[offsets[q]:offsets[q + 1]]`. Operators make these, and trust them."""

    offsets: Int32[Tensor, "Q+1"]
    sources: Int32[Tensor, "E"]
    source_count: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def counts(self) -> Int32[Tensor, "Q"]:
        return self.offsets.diff()

    @cached_property
    def _expanded(self) -> tuple[Tensor, Tensor, Tensor]:
        like, edges = self.offsets, len(self.sources)
        arrays = empty(like, len(self)), indices(like, edges), empty(like, edges)
        kernels.expand_rows(len(self), self.offsets, *arrays)
        return arrays

    @property
    def inverse_counts(self) -> Float[Tensor, "Q"]:
        return self._expanded[0]

    @property
    def rows(self) -> Int32[Tensor, "E"]:
        """The row that each edge belongs to."""
        return self._expanded[1]

    @property
    def mean_weights(self) -> Float[Tensor, "E"]:
        return self._expanded[2]

    @cached_property
    def transposed(self) -> "Graph":
        """For each source, the edges that read it. Gradients gather over this."""
        return group_by(self.sources, self.source_count)

    @property
    def pieces(self) -> int:
        """Into how many a reduction cuts each row. A few long rows would leave most of a GPU idle."""
        length = len(self.sources) // max(len(self), 1)
        if self.offsets.is_cpu or length < LONG_ROW:
            return 1
        return max(1, min(length // 2, MOST_PIECES, ENOUGH_WARPS // len(self)))

    def sum(
        self, x: Float[Tensor, "N C"], weights: Float[Tensor, "E"], backwards: bool = False
    ) -> Float[Tensor, "Q C"]:
        """Each row's sum of weight times source, without autograd; or `backwards`, each source's."""
        rows, read = (self.transposed, self.rows) if backwards else (self, self.sources)
        pieces = rows.pieces
        split = pieces > 1
        out = empty(x, len(rows) * pieces, x.shape[1], dtype=torch.float32 if split else x.dtype)
        weighted_sum(len(out), rows.offsets, rows.sources, backwards, read, weights, x, split, out)
        return out.unflatten(0, (-1, pieces)).sum(1).to(x.dtype) if split else out

    def select(self, rows: Int[Tensor, "R"], edges: int | None = None) -> "Graph":
        """Some of the rows. Giving their number of `edges` spares a GPU a wait."""
        offsets = offsets_of(self.counts[rows])
        sources = indices(offsets, int(offsets[-1]) if edges is None else edges)
        kernels.copy_rows(
            len(rows), rows.contiguous(), self.offsets, self.sources, offsets, sources
        )
        return Graph(offsets, sources, self.source_count)


def one_each(sources: Int32[Tensor, "Q"], count: int, members: Graph | None = None) -> Graph:
    """Row q reads `sources[q]` alone: indexing, with a gradient that gathers.

    `members` is `group_by(sources, count)`, if that is at hand.
    """
    graph = Graph(arange(sources, len(sources) + 1), sources, count)
    if members is not None:
        vars(graph)["transposed"] = members
    return graph


def samples_of(sizes: Sequence[int], like: Tensor) -> Graph:
    """Row s lists the rows of sample s."""
    return Graph(upload([0, *accumulate(sizes)], like), arange(like, sum(sizes)), sum(sizes))


def group_by(keys: Int32[Tensor, "E"], count: int) -> Graph:
    """Row k lists, in order, the positions at which `keys` is k. Keys lie in [0, count)."""
    if not (keys.is_cpu and count):
        return group_by_sorting(keys, count)
    # On a CPU, counting is several times as fast as torch.sort.
    parts = max(1, min(torch.get_num_threads(), len(keys) // count))
    cursors, offsets, order = (
        indices(keys, size) for size in (parts * count, count + 1, len(keys))
    )
    kernels.count_keys(parts, keys, count, cursors)
    kernels.scan_counts(1, count, cursors, offsets)
    kernels.place_keys(parts, keys, count, cursors, order)
    return Graph(offsets, order, len(keys))


def distinct_rows(rows: Int32[Tensor, "N C"]) -> tuple[Int32[Tensor, "N"], Int32[Tensor, "K"]]:
    """Each row's number among the K distinct ones, in order of appearance, and their first rows."""
    table = indices(rows, 1 << (3 * len(rows) // 2).bit_length()).fill_(-1)
    numbers, firsts = indices(rows, len(rows)), indices(rows, len(rows))
    kernels.number_rows(1, rows, table, numbers, firsts)
    return numbers, firsts[: int(numbers.max()) + 1 if len(rows) else 0]


def group_by_sorting(keys: Int32[Tensor, "E"], count: int) -> Graph:
    ordered, order = keys.sort(stable=True)
    offsets, positions = indices(keys, count + 1), indices(keys, len(keys))
    kernels.index_sorted(max(count + 1, len(keys)), ordered, order, offsets, positions)
    return Graph(offsets, positions, len(keys))
