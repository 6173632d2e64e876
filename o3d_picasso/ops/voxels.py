"""Occupied voxels, the coarser levels above them, and the maps that convolutions follow."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import torch
from jaxtyping import Float, Int, Int32, Int64
from torch import Tensor

from cupy_kernels import voxels as kernels
from cupy_kernels.common import CURVE_BITS
from o3d_picasso.ops.graph import Graph, one_each
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.pooling import neighbour_pool
from o3d_picasso.ops.search import MAX_SAMPLES
from o3d_picasso.ops.tensors import arange, as_tensor, check_shape, indices, offsets_of

MAX_EXTENT = 2**CURVE_BITS
CODE = 2 ** (3 * CURVE_BITS) - 1  # the bits of a key below its sample
TILE_ROWS = {"cpu": 512, "cuda": 64}  # a cache's worth, or few enough for many warps


class Pairs(NamedTuple):
    """For each tile of output rows and each kernel offset, the input and output rows that it joins."""

    counts: Int32[Tensor, "tiles*offsets"]
    inputs: Int32[Tensor, "tiles*offsets tile"]
    outputs: Int32[Tensor, "tiles*offsets tile"]
    rows: int

    @classmethod
    def of(cls, table: Int32[Tensor, "rows offsets"]) -> "Pairs":
        """`table` has the input row at each offset of each output row, or -1."""
        tile = TILE_ROWS["cpu" if table.is_cpu else "cuda"]
        lists = -(-len(table) // tile) * table.shape[1]
        pairs = cls(
            indices(table, lists),
            indices(table, lists, tile),
            indices(table, lists, tile),
            len(table),
        )
        kernels.list_pairs(lists, table, *pairs[:3])
        return pairs

    @classmethod
    def identity(cls, like: Tensor) -> "Pairs":
        """One offset, which joins each row of `like` to itself."""
        tile = TILE_ROWS["cpu" if like.is_cpu else "cuda"]
        rows = arange(like, -(-len(like) // tile) * tile).view(-1, tile)
        return cls((len(like) - rows[:, 0]).clamp_(max=tile), rows, rows, len(like))


@dataclass(frozen=True, eq=False)
class Voxels:
    """One level of occupied cells, in key order. Its maps are built on first use, once."""

    keys: Int64[Tensor, "V"]
    extent: int  # no coordinate reaches this

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def sample(self) -> Int64[Tensor, "V"]:
        return self.keys >> 3 * CURVE_BITS

    @property
    def cells(self) -> Int64[Tensor, "V 3"]:
        axes = self.keys[:, None] >> self.keys.new_tensor([2, 1, 0])
        return torch.stack([(axes >> 3 * bit & 1) << bit for bit in range(CURVE_BITS)]).sum(0)

    @cached_property
    def _above(self) -> tuple["Voxels", Int32[Tensor, "V"]]:
        halved = self.keys & ~CODE | (self.keys & CODE) >> 3
        keys, parent = halved.unique_consecutive(return_inverse=True)
        return Voxels(keys, (self.extent + 1) // 2), parent.int()

    @property
    def coarser(self) -> "Voxels":
        """The cells of twice the size that hold any of these."""
        return self._above[0]

    @cached_property
    def _children(self) -> Int32[Tensor, "1+coarser 8"]:
        coarser, parent = self._above
        children = parent.new_full((1 + len(coarser), 8), -1)
        children[parent + 1, self.keys & 7] = arange(parent, len(self))
        return children

    @cached_property
    def neighbours(self) -> Int32[Tensor, "V 27"]:
        """The voxel at each offset from (-1, -1, -1) to (1, 1, 1), z fastest, or -1."""
        table = indices(self.keys, len(self), 27)
        if self.extent <= 1:
            table.fill_(-1)[:, 13] = arange(table, len(self))
        else:
            coarser, parent = self._above
            maps = coarser.neighbours, self._children, _steps(table.device)
            kernels.refine_neighbours(len(self), self.keys, parent, *maps, table)
        return table

    @cached_property
    def within(self) -> Pairs:
        return Pairs.of(self.neighbours)

    @cached_property
    def to_coarser(self) -> Pairs:
        return Pairs.of(self._children[1:])

    @cached_property
    def from_coarser(self) -> Pairs:
        table = indices(self.keys, len(self), 8).fill_(-1)
        return Pairs.of(table.scatter_(1, (self.keys & 7)[:, None], self._above[1][:, None]))


@cache
def _steps(device: torch.device) -> Int32[Tensor, "8 27"]:
    octants, offsets = (
        torch.tensor(list(product(values, repeat=3))) for values in ((0, 1), (-1, 0, 1))
    )
    reached = octants[:, None] + offsets
    steps = 8 * ((reached >> 1) + 1) @ torch.tensor([9, 3, 1]) + (reached & 1) @ torch.tensor(
        [4, 2, 1]
    )
    return steps.to(device, torch.int32)


@dataclass(frozen=True, eq=False)
class Voxelisation:
    """N points in V voxels."""

    voxels: Voxels
    members: Graph
    voxel_of: Graph

    def average(self, x: Float[Tensor, "N C"]) -> Float[Tensor, "V C"]:
        return neighbour_pool(x, self.members, "mean")

    def to_points(self, x: Float[Tensor, "V C"]) -> Float[Tensor, "N C"]:
        return neighbour_pool(x, self.voxel_of, "mean")


def voxelise(cells: Int[Tensor, "N 3"], sample: Int[Tensor, "N"] | None = None) -> Voxelisation:
    """Groups points by their integer cell, which counts from zero, and by their sample."""
    cells = as_tensor(cells)
    check_shape("cells", cells, "N", 3)
    sample = cells.new_zeros(len(cells)) if sample is None else as_tensor(sample)
    check_shape("sample", sample, len(cells))
    extent = _checked_end("cells", cells, MAX_EXTENT)
    _checked_end("sample", sample, MAX_SAMPLES)
    keys = empty(cells, len(cells), dtype=torch.int64)
    kernels.voxel_keys(len(keys), cells.int().contiguous(), sample.int().contiguous(), keys)
    keys, order = keys.sort(stable=True)
    keys, ranks, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
    index = indices(keys, len(cells)).scatter_(0, order, ranks.int())
    members = Graph(offsets_of(counts), order.int(), len(cells))
    return Voxelisation(Voxels(keys, extent), members, one_each(index, len(keys)))


def _checked_end(name: str, values: Tensor, limit: int) -> int:
    if values.is_floating_point():
        raise TypeError(f"{name} must be integers, not {values.dtype}")
    low, high = torch.stack(values.aminmax()).tolist() if values.numel() else (0, 0)
    if low < 0 or high >= limit:
        raise ValueError(f"{name} must lie between 0 and {limit - 1}, not {low} and {high}")
    return high + 1
