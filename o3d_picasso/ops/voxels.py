"""Occupied voxels, the coarser levels above them, and the maps that convolutions follow."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise, product

import torch
from jaxtyping import Float, Int, Int32, Int64
from torch import Tensor
from torch.nn.functional import pad

from cupy_kernels import voxels as kernels
from cupy_kernels.common import CURVE_BITS
from o3d_picasso.ops.box_tree import MAX_SAMPLES
from o3d_picasso.ops.graph import Graph, one_each
from o3d_picasso.ops.kernel_map import KernelMap
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.pooling import neighbour_pool
from o3d_picasso.ops.tensors import arange, as_tensor, check_shape, indices

MAX_EXTENT = 2**CURVE_BITS


@dataclass(frozen=True, eq=False)
class Voxels:
    """The V occupied voxels of a batch, at one resolution. `voxelise` makes these.

    The neighbour maps are built on first use, and shared by all the convolutions on this level.
    """

    keys: Int64[Tensor, "V"]
    extent: int  # no coordinate reaches this
    parents: Int32[Tensor, "V 8"]  # each cell's parent at its own octant, and -1 at the others
    children: Int32[Tensor, "coarser 8"]  # each parent's cell at each octant, or -1
    above: "Voxels | None"  # None where each sample has one cell left

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def sample(self) -> Int64[Tensor, "V"]:
        """[V] The sample that each voxel belongs to."""
        return self.keys >> 3 * CURVE_BITS

    @property
    def cells(self) -> Int64[Tensor, "V 3"]:
        """[V, 3] Each voxel's integer coordinates."""
        axes = self.keys[:, None] >> self.keys.new_tensor([2, 1, 0])
        return torch.stack([(axes >> 3 * bit & 1) << bit for bit in range(CURVE_BITS)]).sum(0)

    @property
    def coarser(self) -> "Voxels":
        """The next level: the occupied voxels of twice the size."""
        return self if self.above is None else self.above

    @cached_property
    def neighbours(self) -> Int32[Tensor, "V 27"]:
        """The voxel at each offset from (-1, -1, -1) to (1, 1, 1), z fastest, or -1."""
        if self.above is None:
            return pad(self.parents[:, :1], (13, 13), value=-1)  # a top cell is its own parent
        table = indices(self.keys, len(self), 27)
        maps = self.parents, self.above.neighbours, self.children, _steps(table.device)
        kernels.refine_neighbours(len(self), self.keys, *maps, table)
        return table

    @cached_property
    def within(self) -> KernelMap:
        return KernelMap(self.neighbours)

    @cached_property
    def to_coarser(self) -> KernelMap:
        return KernelMap(self.children)

    @cached_property
    def from_coarser(self) -> KernelMap:
        return KernelMap(self.parents)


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
    """The map between N points and the V voxels that hold them. `voxelise` returns this.

    Attributes:
        voxels: The occupied voxels, which the sparse convolutions take.
    """

    voxels: Voxels
    members: Graph
    voxel_of: Graph

    def average(self, x: Float[Tensor, "N C"]) -> Float[Tensor, "V C"]:
        """Averages the points in each voxel.

        Args:
            x: [N, C] Features on the points.

        Returns:
            [V, C]
        """
        return neighbour_pool(x, self.members, "mean")

    def to_points(self, x: Float[Tensor, "V C"]) -> Float[Tensor, "N C"]:
        """Gives each point the features of its voxel.

        Args:
            x: [V, C] Features on the voxels.

        Returns:
            [N, C]
        """
        return neighbour_pool(x, self.voxel_of, "mean")


def voxelise(cells: Int[Tensor, "N 3"], sample: Int[Tensor, "N"] | None = None) -> Voxelisation:
    """Groups points into voxels.

        voxel(i) = voxel(j)   if and only if   cells[i] = cells[j] and sample[i] = sample[j]

    Args:
        cells: [N, 3] Each point's integer cell, from 0 to 32,767 along each axis. For voxels of
            side s, this is `((points - points.amin(0)) / s).int()`.
        sample: [N] Each point's sample in the batch. By default there is one sample.

    Returns:
        The occupied voxels, with the maps to and from the points.
    """
    cells = as_tensor(cells)
    check_shape("cells", cells, "N", 3)
    sample = cells.new_zeros(len(cells)) if sample is None else as_tensor(sample)
    check_shape("sample", sample, len(cells))
    extent = _checked_end("cells", cells, MAX_EXTENT)
    _checked_end("sample", sample, MAX_SAMPLES)
    return voxelise_unchecked(cells.int().contiguous(), sample.int().contiguous(), extent)


def voxelise_unchecked(
    cells: Int32[Tensor, "N 3"], sample: Int32[Tensor, "N"], extent: int
) -> Voxelisation:
    """`voxelise`, for cells that are known to lie in [0, extent). Checking would stall a GPU.

    All levels are numbered by one running count, so that a GPU is asked for their sizes just once.
    """
    count, levels = len(cells), 1 + (extent - 1).bit_length()
    keys = empty(cells, count, dtype=torch.int64)
    kernels.voxel_keys(count, cells, sample, keys)
    keys, order = keys.sort(stable=True)
    ends = indices(keys, (levels + 1) * count)  # the top level is repeated, as its own parent
    kernels.mark_cells(count, keys, ends)
    ends.cumsum_(0)
    starts = [0, *ends[count - 1 :: count].tolist()] if count else [0] * (levels + 2)
    sizes = [stop - start for start, stop in pairwise(starts)]

    cell_keys = empty(keys, starts[-2], dtype=torch.int64)
    links = indices(keys, sum(sizes[:-1] + sizes[1:]), 8).fill_(-1)
    parents, children = links.split([sum(sizes[:-1]), sum(sizes[1:])])
    offsets = indices(keys, sizes[0] + 1) if count else arange(keys, 1)
    members, voxel_of = indices(keys, count), indices(keys, count)
    outputs = cell_keys, parents, children, offsets, members, voxel_of
    kernels.link_cells(count, keys, order, ends, *outputs)

    by_level = cell_keys.split(sizes[:-1]), parents.split(sizes[:-1]), children.split(sizes[1:])
    voxels = None
    for level in reversed(range(levels)):
        own_keys, own_parents, own_children = (parts[level] for parts in by_level)
        voxels = Voxels(own_keys, -(-extent >> level), own_parents, own_children, voxels)
    assert voxels is not None
    grouped = Graph(offsets, members, count)
    return Voxelisation(voxels, grouped, one_each(voxel_of, sizes[0], grouped))


def _checked_end(name: str, values: Tensor, limit: int) -> int:
    if values.is_floating_point():
        raise TypeError(f"{name} must be integers, not {values.dtype}")
    low, high = torch.stack(values.aminmax()).tolist() if values.numel() else (0, 0)
    if low < 0 or high >= limit:
        raise ValueError(f"{name} must lie between 0 and {limit - 1}, not {low} and {high}")
    return high + 1
