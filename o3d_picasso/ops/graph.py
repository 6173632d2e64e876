"""Ragged rows of indices: the form in which every kernel gathers."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int32
from torch import Tensor

from cupy_kernels import grouping as kernels
from o3d_picasso.ops.tensors import arange, indices, offsets_of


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
    def inverse_counts(self) -> Float[Tensor, "Q"]:
        return 1 / self.counts.clamp(min=1).float()

    @cached_property
    def rows(self) -> Int32[Tensor, "E"]:
        """The row that each edge belongs to."""
        return torch.repeat_interleave(self.counts, output_size=len(self.sources))

    @cached_property
    def mean_weights(self) -> Float[Tensor, "E"]:
        return self.inverse_counts.index_select(0, self.rows)

    @cached_property
    def transposed(self) -> "Graph":
        """For each source, the edges that read it. Gradients gather over this."""
        return group_by(self.sources, self.source_count)

    def select(self, rows: Int32[Tensor, "R"]) -> "Graph":
        counts = self.counts[rows]
        offsets = offsets_of(counts)
        shifts = (self.offsets[rows] - offsets[:-1]).repeat_interleave(counts)
        return Graph(offsets, self.sources[shifts + arange(rows, len(shifts))], self.source_count)


def one_each(sources: Int32[Tensor, "Q"], source_count: int) -> Graph:
    """Row q reads `sources[q]` alone: indexing, with a gradient that gathers."""
    return Graph(arange(sources, len(sources) + 1), sources, source_count)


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
    offsets = torch.searchsorted(ordered, arange(keys, count + 1), out_int32=True)
    return Graph(offsets, order.int(), len(keys))
