"""SSTNet's three judges: of a tree's merges, of a proposal's leaves, and of a whole proposal."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from jaxtyping import Float, Int32
from torch import Tensor, nn

from o3d_picasso import ops
from o3d_picasso.nn.layers import NormReLU
from o3d_picasso.nn.sparse_unet import SparseUNet
from o3d_picasso.ops.graph import Graph, group_by, one_each


def _kaiming(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs)
    nn.init.kaiming_normal_(linear.weight, mode="fan_out")
    nn.init.zeros_(linear.bias)
    return linear


def mlp(*widths: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Sequential(_kaiming(a, b), NormReLU(b, 1e-5)) for a, b in pairwise(widths))
    )


def lower_corners(points: Float[Tensor, "N 3"], groups: Graph) -> Float[Tensor, "groups 3"]:
    return -ops.neighbour_pool(-points, groups, "max")


class SplitClassifier(nn.Module):
    """A high logit says that two sibling nodes belong together."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(mlp(2 * inputs, *widths), _kaiming(widths[-1], 1))

    @property
    def first_weight(self) -> Float[Tensor, "H 2D"]:
        """That of the layer which takes both siblings, side by side."""
        return next(each for each in self.modules() if isinstance(each, nn.Linear)).weight

    def forward(self, siblings: Float[Tensor, "I 2 D"]) -> Float[Tensor, "2 I"]:
        both_ways = torch.cat([siblings, siblings.flip(1)]).flatten(1)
        return self.layers(both_ways).view(2, len(siblings))


class CliqueNet(nn.Module):
    """Graph convolutions on stars: each proposal's node is a hub, joined to its leaves."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise((inputs, *widths, 1)))
        for layer, outputs in zip(self.layers, (*widths, 1), strict=True):
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -(outputs**-0.5), outputs**-0.5)

    def forward(
        self, leaves: Float[Tensor, "L D"], hubs: Float[Tensor, "P D"], hub_of: Int32[Tensor, "L"]
    ) -> Float[Tensor, "L"]:
        """The logit that each leaf belongs to its proposal."""
        spokes, rims = group_by(hub_of, len(hubs)), one_each(hub_of, len(hubs))
        count = spokes.counts[:, None]
        link = (2.0 * (count + 1)).rsqrt()  # with self-loops, a leaf has degree 2 and a hub m + 1
        for depth, layer in enumerate(self.layers):
            if depth:
                leaves, hubs = leaves.relu(), hubs.relu()
            inward = link * count * ops.neighbour_pool(leaves, spokes, "mean")
            outward = ops.neighbour_pool(link * hubs, rims, "mean")
            leaves, hubs = layer(leaves / 2 + outward), layer(hubs / (count + 1) + inward)
        return leaves[:, 0]


class ScoreNet(nn.Module):
    """Looks at each proposal alone, shrunk if need be into a small grid."""

    def __init__(self, widths: Sequence[int], grid: int, voxel_size: float) -> None:
        super().__init__()
        self.grid, self.voxel_size = grid, voxel_size
        self.unet, self.activate = SparseUNet(widths), NormReLU(widths[0])
        self.score = nn.Linear(widths[0], 1)

    def forward(
        self,
        features: Float[Tensor, "N C"],
        points: Float[Tensor, "N 3"],
        proposal: Int32[Tensor, "N"],
        count: int,
    ) -> Float[Tensor, "P"]:
        members = group_by(proposal, count)
        points = points - lower_corners(points, members).index_select(0, proposal)
        longest = ops.neighbour_pool(points, members, "max").amax(1)
        scale = (self.grid / longest - 0.01).clamp(0, 1 / self.voxel_size)
        cells = (scale.index_select(0, proposal)[:, None] * points).int().clamp(max=self.grid - 1)
        grid = ops.voxelise(cells, proposal)
        x = self.activate(self.unet(grid.average(features), grid.voxels))
        return self.score(ops.neighbour_pool(x, group_by(grid.voxels.sample.int(), count), "max"))[
            :, 0
        ]
