"""SSTNet as a model: a class and an instance for each vertex of a mesh or a cloud."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt

from o3d_picasso import ops
from o3d_picasso.console import warn
from o3d_picasso.data import PreparationSettings, Prepared
from o3d_picasso.data.pose import Pose
from o3d_picasso.data.prepare import MEMORY
from o3d_picasso.data.summary import Summary
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.models.base import InstanceModel, Preparer
from o3d_picasso.models.prediction import Instances, Prediction
from o3d_picasso.nn import Batch, SSTNet, SSTSettings
from o3d_picasso.nn.sstnet.output import Output


@dataclass(frozen=True)
class SuperpointSettings:
    source: Literal["auto", "file", "computed"] = "auto"  # auto: the file's, if it has them
    k: NonNegativeFloat = 0.01
    min_size: PositiveInt = 20
    neighbours: Annotated[int, Field(ge=2, le=64)] = 10


@dataclass(frozen=True)
class SuperpointPreparer(Preparer):
    """Gives each vertex a superpoint."""

    superpoints: SuperpointSettings

    def __call__(self, scan: Scan, pose: Pose | None = None, memory: float = MEMORY) -> Prepared:
        if scan.face_labels is not None and scan.labels is None:
            raise InputError(
                f"{scan.name} has its labels on faces, but SSTNet needs them on vertices"
            )
        prepared = super().__call__(scan, pose, memory)
        ready, how = prepared.scan, self.superpoints
        if how.source == "file" and ready.superpoints is None:
            raise InputError(
                f"{scan.name} has no `superpoint` property, which model.superpoints.source asks for"
            )
        if how.source == "computed" or ready.superpoints is None:
            mesh = torch.from_numpy(ready.points), torch.from_numpy(ready.triangles)
            found = ops.superpoints(
                *mesh, k=how.k, min_size=how.min_size, neighbours=how.neighbours
            )
            ready.superpoints = found.int().numpy()
        elif (ready.superpoints < 0).any():
            raise InputError(f"{scan.name} has a negative `superpoint`: every vertex needs one")
        ready.faces = ready.face_labels = None  # the network does not use them
        return prepared


@dataclass(frozen=True)
class SSTModel(InstanceModel, SSTSettings):
    name = "SSTNet"

    superpoints: SuperpointSettings = field(default_factory=SuperpointSettings)
    prepare: PreparationSettings = field(
        default_factory=lambda: PreparationSettings(frame="centred")
    )

    @property
    def uses_color(self) -> bool:
        return self.color

    @property
    def floor_at_zero(self) -> bool:
        return bool(self.prepare.upright) and self.prepare.frame == "room"

    @property
    def smallest_instance(self) -> int:
        return self.min_instance_points

    def preparer(self) -> Preparer:
        return SuperpointPreparer(
            self.prepare, self.attributes, needs_faces=False, superpoints=self.superpoints
        )

    def build(self, class_names: Sequence[str]) -> SSTNet:
        background = [class_names.index(name) for name in self.background or ()]
        return SSTNet(len(class_names), self, background)

    def bytes_for(self, scan: Scan) -> float:
        assert scan.superpoints is not None
        leaves = np.count_nonzero(np.bincount(scan.superpoints))
        return (1000 + 60 * self.widths[0]) * len(scan.points) + 8 * float(leaves) ** 2

    def predict(self, network: torch.nn.Module, batch: Batch) -> Prediction:
        output = network(batch)
        return Prediction(output.logits, _instances(output))

    def adapted(self, class_names: Sequence[str], training: Sequence[Summary]) -> Self:
        model = super().adapted(class_names, training)
        if not self.color or any(scan.coloured for scan in training):
            return model
        warn("No training scan has colours, so the model goes without them.")
        return replace(model, color=False)


def _instances(output: Output) -> Instances:
    """The proposals of foreground classes. Output that is not finite has none."""
    of_vertex, proposals = np.full(len(output.logits), -1, np.int32), output.proposals
    if proposals is None:
        return Instances(of_vertex, of_vertex[:0], np.empty(0, np.float32))
    of_vertex[proposals.points.cpu().numpy()] = proposals.proposal.cpu().numpy()
    confidences = proposals.confidences
    if proposals.score_logits is not None:
        # ScoreNet judges only the outline, and an object is right only if its class is too.
        sure = output.scores[proposals.points, proposals.labels[proposals.proposal]]
        members = ops.graph.group_by(proposals.proposal, len(confidences))
        confidences = confidences * ops.neighbour_pool(sure[:, None], members, "mean")[:, 0]
    found = Instances(of_vertex, proposals.labels.int().cpu().numpy(), confidences.cpu().numpy())
    return found.select(np.flatnonzero(output.foreground[proposals.labels].cpu().numpy()))
