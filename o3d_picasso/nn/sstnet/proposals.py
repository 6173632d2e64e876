"""SSTNet's three judges: of a tree's merges, of a proposal's leaves, and of a whole proposal."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from jaxtyping import Float, Int32
from torch import Tensor, nn

from o3d_picasso import ops
from o3d_picasso.nn.layers import NormReLU
from o3d_picasso.nn.sparse_unet import SparseUNet
from o3d_picasso.ops.graph import Graph, group_by
from o3d_picasso.ops.pooling import weighted_pool
from o3d_picasso.ops.tensors import arange
from o3d_picasso.ops.voxels import voxelise_unchecked


def _kaiming(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs)
    nn.init.kaiming_normal_(linear.weight, mode="fan_out")
    nn.init.zeros_(linear.bias)
    return linear


def mlp(*widths: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Sequential(_kaiming(a, b), NormReLU(b, 1e-5)) for a, b in pairwise(widths))
    )


def bounding_boxes(points: Float[Tensor, "N 3"], groups: Graph) -> tuple[Tensor, Tensor]:
    """Each group's lowest corner and its highest, both [groups, 3]."""
    negated, highest = ops.neighbour_pool(torch.cat([-points, points], 1), groups, "max").split(
        3, 1
    )
    return -negated, highest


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
        x, count = torch.cat([leaves, hubs]), len(leaves)
        nodes, hub_nodes = arange(hub_of, len(x)), count + hub_of
        # Each node reads itself, each leaf its hub, and each hub its leaves.
        by_reader = group_by(torch.cat([nodes, nodes[:count], hub_nodes]), len(x))
        sources = torch.cat([nodes, hub_nodes, nodes[:count]])[by_reader.sources]
        stars = Graph(by_reader.offsets, sources, len(x))
        weights = (stars.mean_weights * stars.inverse_counts[sources]).sqrt()
        for depth, layer in enumerate(self.layers):
            x = layer(weighted_pool(x.relu() if depth else x, stars, weights))
        return x[:count, 0]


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
        low, high = bounding_boxes(points, group_by(proposal, count))
        scale = (self.grid / (high - low).amax(1) - 0.01).clamp(0, 1 / self.voxel_size)
        cells = scale.index_select(0, proposal)[:, None] * (points - low.index_select(0, proposal))
        grid = voxelise_unchecked(cells.int().clamp(0, self.grid - 1), proposal, self.grid)
        x = self.activate(self.unet(grid.average(features), grid.voxels))
        pooled = ops.neighbour_pool(x, group_by(grid.voxels.sample.int(), count), "max")
        return self.score(pooled).squeeze(1)
