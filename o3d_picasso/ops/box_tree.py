"""The search structure that cupy_kernels.box_tree describes, one tree for each sample."""

from functools import cached_property
from itertools import accumulate

import torch
from jaxtyping import Float, Int32, Int64
from torch import Tensor

from cupy_kernels import box_tree as kernels
from cupy_kernels.common import CURVE_BITS
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import Sizes, sample_ids, upload

LEAF_SIZE = 20  # at most; a leaf holds at least half as many
MAX_SAMPLES = 2 ** (63 - 3 * CURVE_BITS)


class BoxTree:
    """Over `given`, which are checked coordinates. `points` has them in the `order` of the curve."""

    def __init__(self, given: Float[Tensor, "N 3"], sizes: Sizes) -> None:
        if len(sizes) > MAX_SAMPLES:
            raise ValueError(f"a batch holds at most {MAX_SAMPLES} samples, not {len(sizes)}")
        self.given, self.sizes, self.sample = given, sizes, sample_ids(sizes, given)
        parts = [
            part if part.numel() else part.new_zeros(3, 1)
            for part in given.T.contiguous().split(sizes, 1)
        ]
        self.bounds = torch.cat([end for part in parts for end in part.aminmax(dim=1)]).view(-1, 6)
        self.origins = None
        if given.dtype == torch.float64:  # it may lie far from the origin: move it before rounding
            self.origins = self.bounds[:, :3]
            self.bounds = (self.bounds - self.origins.repeat(1, 2)).float()

        local = self.localise(given, self.sample)
        self.keys, order = self.curve_keys(local, self.sample).sort(stable=True)
        self.order: Int32[Tensor, "N"] = order.int()
        self.points: Float[Tensor, "N 3"] = local.index_select(0, order)

    @cached_property
    def arrays(self) -> tuple[Int64[Tensor, "S 4"], Float[Tensor, "nodes 6"], Tensor, Tensor]:
        """What a kernel walks: the trees, their boxes, the points and their indices."""
        sizes, points = self.sizes, self.points
        leaves = [1 << (max(size - 1, 0) // LEAF_SIZE).bit_length() for size in sizes]
        firsts = [0, *accumulate(sizes)][:-1], [0, *accumulate(2 * n for n in leaves)][:-1]
        table = list(zip(firsts[0], sizes, firsts[1], leaves, strict=True))
        trees, boxes = upload(table, points, torch.int64), empty(points, 2 * sum(leaves), 6)
        owners = sample_ids(leaves, points)
        for fitted in -1, *range(0, max(leaves).bit_length() - 1, kernels.HEIGHTS_AT_ONCE):
            kernels.fit_boxes(len(owners), owners, trees, points, fitted, boxes)
        return trees, boxes, points, self.order

    def localise(self, points: Float[Tensor, "Q 3"], sample: Int32[Tensor, "Q"]) -> Tensor:
        return (points if self.origins is None else points - self.origins[sample]).float()

    def curve_keys(
        self, local: Float[Tensor, "Q 3"], sample: Int32[Tensor, "Q"]
    ) -> Int64[Tensor, "Q"]:
        keys = empty(local, len(local), dtype=torch.int64)
        kernels.curve_keys(len(local), local, sample, self.bounds, keys)
        return keys
