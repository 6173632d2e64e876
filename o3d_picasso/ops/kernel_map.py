"""Which input rows a sparse convolution joins to which output rows, in the forms its kernels read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from jaxtyping import Int32, Int64
from torch import Tensor

from cupy_kernels import voxels as kernels
from o3d_picasso.ops.tensors import arange, indices

CPU_TILE, GPU_TILE = 512, 256  # output rows: a cache's worth, or enough to fill a block's steps


class Pairs(NamedTuple):
    """For each tile of output rows and each kernel offset, the input and output rows that it joins."""

    counts: Int32[Tensor, "tiles*offsets"]
    inputs: Int32[Tensor, "tiles*offsets tile"]
    outputs: Int32[Tensor, "tiles*offsets tile"]


@dataclass(frozen=True, eq=False)
class KernelMap:
    """`table` has the input row at each kernel offset of each output row, or -1."""

    table: Int32[Tensor, "rows offsets"]

    def __len__(self) -> int:
        return len(self.table)

    @property
    def tile(self) -> int:
        return CPU_TILE if self.table.is_cpu else GPU_TILE

    @property
    def tiles(self) -> int:
        return -(-len(self) // self.tile)

    @cached_property
    def pairs(self) -> Pairs:
        table, lists = self.table, self.tiles * self.table.shape[1]
        pairs = Pairs(indices(table, lists), *(indices(table, lists, self.tile) for _ in range(2)))
        kernels.list_pairs(lists, table, *pairs)
        return pairs

    @cached_property
    def by_mask(self) -> tuple[Int32[Tensor, "rows"], Int64[Tensor, "rows"]]:
        """The rows' masks in ascending order, and the rows. A mask has a bit for each offset in use."""
        masks = indices(self.table, len(self))
        kernels.offset_masks(len(self), self.table, masks)
        return masks.sort(stable=True)


class IdentityMap(KernelMap):
    """One offset, which joins each row to itself."""

    def __init__(self, like: Tensor) -> None:
        super().__init__(arange(like, len(like))[:, None])

    @cached_property
    def pairs(self) -> Pairs:
        rows = arange(self.table, self.tiles * self.tile).view(-1, self.tile)
        return Pairs((len(self) - rows[:, 0]).clamp_(max=self.tile), rows, rows)
