"""SSTNet (Liang et al., ICCV 2021): instances as the branches of a tree of superpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from annotated_types import Gt, Le
from jaxtyping import Bool, Float, Int32, Int64
from torch import Tensor, nn

from o3d_picasso import ops
from o3d_picasso.errors import InputError
from o3d_picasso.nn.batch import Batch
from o3d_picasso.nn.layers import NormReLU, Standardise
from o3d_picasso.nn.settings import ClassAxis, Count, Fraction, NetworkSettings
from o3d_picasso.nn.sparse_unet import SparseConv, SparseUNet
from o3d_picasso.nn.sstnet.losses import all_losses, tally
from o3d_picasso.nn.sstnet.output import Grouping, Output, Proposals
from o3d_picasso.nn.sstnet.proposals import (
    CliqueNet,
    ScoreNet,
    SplitClassifier,
    bounding_boxes,
    mlp,
)
from o3d_picasso.ops.graph import Graph, group_by, one_each, samples_of
from o3d_picasso.ops.tensors import marked, sample_ids, upload
from o3d_picasso.ops.tree import Forest
from o3d_picasso.ops.voxels import MAX_EXTENT, voxelise_unchecked

# Heights in metres: where a clean scan's lowest point usually is, and where reflections begin.
UNDERSIDE, BENEATH = -0.03, -0.15


@dataclass(frozen=True)
class SSTSettings(NetworkSettings):
    """SSTNet's options, each of which docs/configuration.md explains. The defaults are the paper's."""

    voxel_size: Annotated[float, Gt(0)] = 0.02
    widths: tuple[Count, ...] = (32, 64, 96, 128, 160)
    blocks: Count = 2
    color: bool = True
    positions: Literal["absolute", "local"] = "absolute"
    split_widths: tuple[Count, ...] = (256, 512, 512)
    keep_singletons: bool = True
    clique_net: bool = True
    clique_widths: tuple[Count, ...] = (128, 128)
    score_net: bool = True
    score_grid: Annotated[Count, Le(MAX_EXTENT)] = 14
    min_proposal_points: Count = 50
    min_instance_points: Count = 101
    split_from: Fraction = 0.25
    score_from: Fraction = 0.3125

    def __post_init__(self) -> None:
        if not self.widths or not self.split_widths:
            raise ValueError("widths and split_widths need at least one entry each")
        if not self.split_from <= self.score_from < 1:
            raise ValueError("the stages need split_from <= score_from < 1")

    @property
    def floor_at_zero(self) -> bool:
        """Whether scans are rooms in metres, with their floor at z = 0."""
        return False


class SSTNet(nn.Module):
    """A sparse U-Net that gives each point a class, and a tree of superpoints that finds objects.

    Args:
        classes: The number of classes.
        settings: The network's options. The defaults need colours.
        background: The labels of the classes that form no objects, such as wall and floor.
    """

    def __init__(
        self, classes: int, settings: SSTSettings | None = None, background: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.settings = settings = settings or SSTSettings()
        width = settings.widths[0]
        extra, positions = len(settings.attributes), 5 if settings.positions == "local" else 3
        self.standardise = Standardise(extra) if extra else None
        self.stem = SparseConv(3 * settings.color + positions + extra, width)
        self.unet, self.activate = SparseUNet(settings.widths, settings.blocks), NormReLU(width)
        self.semantic_branch, self.offset_branch = (
            nn.Sequential(nn.Linear(width, width), NormReLU(width), nn.Linear(width, outputs))
            for outputs in (classes, 3)
        )
        self.embed = mlp(width, width, width)
        node_width = width + classes + 6
        self.split_classifier = SplitClassifier(node_width, settings.split_widths)
        self.clique_net = (
            CliqueNet(node_width, settings.clique_widths) if settings.clique_net else None
        )
        scorer = (width, 2 * width), settings.score_grid, settings.voxel_size
        self.score_net = ScoreNet(*scorer) if settings.score_net else None
        self.foreground: Bool[Tensor, "classes"]
        foreground = torch.tensor([label not in background for label in range(classes)])
        self.register_buffer("foreground", foreground, persistent=False)
        self.class_weights: Float[Tensor, "classes"]
        self.register_buffer("class_weights", settings.weights_of(classes), persistent=False)

    def class_axes(self) -> list[ClassAxis]:
        """The classifier, and the layers that take a node, whose scores follow its embedding."""
        scores, split = self.settings.widths[0], self.split_classifier.first_weight
        axes = [ClassAxis(weight) for weight in self.semantic_branch[-1].parameters()]
        axes.append(ClassAxis(split, 1, (scores, split.shape[1] // 2 + scores)))
        if self.clique_net:
            axes.append(ClassAxis(self.clique_net.layers[0].get_parameter("weight"), 1, (scores,)))
        return axes

    def forward(self, batch: Batch, progress: float = 1.0) -> Output:
        """Classifies each point, and groups the points into objects.

        Args:
            batch: Scans with `superpoints`, with N points in all.
            progress: The share of training that is done. The tree is built from `split_from` on,
                and the proposals from `score_from` on.

        Returns:
            Each point's `logits` [N, classes] and `offsets` [N, 3] to its object's centre, and the
                `proposals`. Point `proposals.points[i]` lies in object `proposals.proposal[i]`, and
                the P objects have `labels` [P] and `confidences` [P].
        """
        features = self.backbone(batch)
        logits, offsets = self.semantic_branch(features), self.offset_branch(features)
        output = Output(logits.float(), offsets.float(), self.foreground)
        if progress >= self.settings.split_from and output.is_finite():
            output.grouping = self.group(batch, features, output)
            if progress >= self.settings.score_from:
                output.proposals = self.propose(batch, features, output, output.grouping)
        return output

    def losses(self, batch: Batch, progress: float = 1.0) -> dict[str, Tensor]:
        """Runs the network, and compares it with the batch's labels and instances.

        Args:
            batch: Scans with `superpoints`, `labels` and `instances`.
            progress: The share of training that is done, as for `forward`.

        Returns:
            Scalar terms to sum: "semantic", "offset" and "direction"; then "split" and "refine"
                from `split_from` on; and "score" from `score_from` on.
        """
        return self.losses_of(self(batch, progress), batch)

    def losses_of(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        return all_losses(output, batch, self.class_weights)

    def backbone(self, batch: Batch) -> Float[Tensor, "N C"]:
        points, scene = batch.points, sample_ids(batch.sizes, batch.points)
        origins = self.grid_origins(batch).index_select(0, scene)
        cells = (points - origins) / self.settings.voxel_size
        farthest = float(cells.detach().max()) if len(cells) else 0
        if not farthest < MAX_EXTENT:
            raise InputError(
                f"{', '.join(batch.names) or 'a scan'} spans more than {MAX_EXTENT} voxels of"
                f" {self.settings.voxel_size}: check its units, and remove any far outliers"
            )
        grid = voxelise_unchecked(cells.int().contiguous(), scene, int(farthest) + 1)
        inputs = points
        if self.settings.positions == "local":  # height, the place within a voxel, and occupancy
            inputs = torch.cat(
                [points[:, 2:], 2 * cells.frac() - 1, torch.ones_like(cells[:, :1])], 1
            )
        if self.settings.color:
            inputs = torch.cat([2 * batch.require("colors") - 1, inputs], 1)
        if self.standardise:
            extra = self.standardise(batch.stacked(self.settings.attributes))
            inputs = torch.cat([inputs, extra], 1)
        x = self.stem(grid.average(inputs), grid.voxels)
        return grid.to_points(self.activate(self.unet(x, grid.voxels)))

    def grid_origins(self, batch: Batch) -> Float[Tensor, "B 3"]:
        """Where each scan's voxel grid starts, which is usually its lowest corner.

        The network learns which heights share a voxel. So what lies beneath a floor may lower the
        grid only by whole voxels of the coarsest level.
        """
        corners, _ = bounding_boxes(batch.points, samples_of(batch.sizes, batch.points))
        if not self.settings.floor_at_zero:
            return corners
        plan, lowest = corners.split([2, 1], 1)
        coarsest = self.settings.voxel_size * 2 ** (len(self.settings.widths) - 1)
        lowered = lowest - (lowest - UNDERSIDE) % coarsest
        return torch.cat([plan, lowered.where(lowest < BENEATH, lowest)], 1)

    def group(self, batch: Batch, features: Float[Tensor, "N C"], output: Output) -> Grouping:
        """Builds each scene's tree over its foreground superpoints, and cuts it into candidates."""
        members, counts = self.foreground_superpoints(batch, output)
        geometry = torch.cat(
            [output.scores, batch.points + output.offsets.detach(), batch.points], 1
        )
        geometry = ops.neighbour_pool(geometry, members, "mean")
        forest = Forest(geometry[:, :-3], members.counts, counts)
        embedded = self.embed(ops.neighbour_pool(features, members, "mean"))
        nodes = forest.inherit(torch.cat([embedded, geometry], 1))

        siblings = rows(nodes, forest.children.flatten()).unflatten(0, (-1, 2))
        split_logits = self.split_classifier(self.around(siblings, siblings.mean(1, keepdim=True)))
        hub = forest.cut((split_logits > 0).all(0))
        if self.settings.keep_singletons:
            candidates = torch.arange(len(hub), device=hub.device)
            hub = torch.where(hub < 0, candidates, hub)
        else:
            candidates = (hub >= 0).nonzero()[:, 0]
            hub = hub[candidates]
        hubs, hub_of = hub.unique(return_inverse=True)
        clique_logits = None
        if self.clique_net:
            stars = rows(nodes, torch.cat([candidates, hubs]))
            stars = self.around(stars, nodes.detach()[torch.cat([hub, hubs])])
            clique_logits = self.clique_net(*stars.split([len(hub), len(hubs)]), hub_of.int())
        return Grouping(members, forest, split_logits, candidates, hubs, hub_of, clique_logits)

    def foreground_superpoints(self, batch: Batch, output: Output) -> tuple[Graph, list[int]]:
        """The points of each superpoint that votes for a foreground class; how many each scene has."""
        superpoint = batch.require("superpoints").int()
        members = group_by(superpoint, int(superpoint.max()) + 1 if len(superpoint) else 0)
        voted = majority(superpoint, len(members), output.labels, len(self.foreground))
        sizes = members.counts * self.foreground[voted]
        wanted = sizes > 0
        # Superpoints ascend from scene to scene, so they start within their scene's own rows.
        scene = sample_ids(batch.sizes, superpoint)[members.offsets[:-1]]
        by_scene = sizes.new_zeros(len(batch.sizes)).index_add_(0, scene, wanted.int())
        *counts, points = torch.cat([by_scene, sizes.sum(0, keepdim=True)]).tolist()
        return members.select(marked(wanted, sum(counts)), points), counts

    def around(self, nodes: Float[Tensor, "*Q D"], origins: Float[Tensor, "*Q D"]) -> Tensor:
        """With local positions, nodes have their x and y measured from those of `origins`."""
        if self.settings.positions == "absolute":
            return nodes
        plan = origins[..., -3:].detach() * upload([1, 1, 0], origins, origins.dtype)
        return torch.cat([nodes[..., :-6], nodes[..., -6:] - torch.cat([plan, plan], -1)], -1)

    def propose(
        self, batch: Batch, features: Tensor, output: Output, grouping: Grouping
    ) -> Proposals:
        """Prunes the candidates' leaves, drops the small ones, and scores the rest."""
        settings, count = self.settings, len(grouping.hubs)
        leaves, hub_of = grouping.candidates, grouping.hub_of
        weights = grouping.members.counts[leaves].long()  # a pruned leaf's become zero
        if grouping.clique_logits is not None:
            weights *= grouping.clique_logits > 0
        sizes = hub_of.new_zeros(count).index_add_(0, hub_of, weights)
        kept = sizes >= settings.min_proposal_points
        if not settings.keep_singletons:
            kept &= hub_of.new_zeros(count).index_add_(0, hub_of, weights.sign()) > 1
        weights *= kept[hub_of]
        totals = weights.count_nonzero(), weights.sum(), kept.sum()
        leaf_count, point_count, proposal_count = torch.stack(totals).tolist()

        chosen = marked(weights, leaf_count)
        members = grouping.members.select(leaves[chosen], point_count)
        numbers = kept.cumsum(0, dtype=torch.int32) - 1
        points, proposal = members.sources, numbers[hub_of[chosen]][members.rows]
        sizes = sizes[marked(kept, proposal_count)]
        labels = majority(proposal, len(sizes), output.labels[points], len(self.foreground))
        logits = None
        if self.score_net:
            logits = self.score_net(
                rows(features, points), batch.points[points], proposal, len(sizes)
            )
            confidences = logits.detach().float().sigmoid()
        else:  # how sure the proposal's points are of its class
            sure = output.scores[points, labels[proposal]][:, None]
            confidences = ops.neighbour_pool(sure, group_by(proposal, len(sizes)), "mean")[:, 0]
        return Proposals(points, proposal, sizes, labels, confidences, logits)


def rows(x: Float[Tensor, "N C"], index: Tensor) -> Float[Tensor, "Q C"]:
    """`x[index]`, with a gradient that is the same on every run."""
    return ops.neighbour_pool(x, one_each(index.int(), len(x)), "mean")


def majority(
    group: Int32[Tensor, "N"], groups: int, labels: Int64[Tensor, "N"], classes: int
) -> Int64[Tensor, "groups"]:
    """Each group's most frequent label; the lowest, in a tie."""
    return tally(group, groups, labels, classes).argmax(1)
