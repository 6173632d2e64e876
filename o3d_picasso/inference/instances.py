"""SSTNet, from a scan to a class and an instance for each vertex."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt

from o3d_picasso import ops
from o3d_picasso.errors import InputError
from o3d_picasso.inference.segmenter import Result, Segmenter
from o3d_picasso.io import Scan
from o3d_picasso.nn import SSTNet, SSTSettings
from o3d_picasso.nn.sstnet_output import Output
from o3d_picasso.options import suggestion
from o3d_picasso.transforms import Augmentation, Preparation, Prepared

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Superpoints:
    source: Literal["auto", "file", "computed"] = "auto"  # auto: the file's, if it has them
    k: NonNegativeFloat = 0.01
    min_size: PositiveInt = 20
    neighbours: Annotated[int, Field(ge=2, le=64)] = 10


@dataclass(frozen=True)
class SSTRecipe(SSTSettings):
    """A config's `model` section."""

    background: tuple[str, ...] | None = None  # by default, the classes without instances
    superpoints: Superpoints = field(default_factory=Superpoints)
    prepare: Preparation = field(default_factory=lambda: Preparation(frame="centred"))
    augment: Augmentation = field(default_factory=Augmentation)

    @property
    def uses_color(self) -> bool:
        return self.color


class InstanceSegmenter(Segmenter):
    name = "SSTNet"
    Settings = SSTRecipe

    def build_network(self) -> SSTNet:
        background = [self.class_names.index(name) for name in self.settings.background or ()]
        return SSTNet(len(self.class_names), self.settings, background)

    @classmethod
    def adapt(
        cls, settings: SSTRecipe, class_names: Sequence[str], training: Iterable[Scan]
    ) -> SSTRecipe:
        coloured, countable = False, set()
        for scan in training:
            coloured |= scan.colors is not None
            if scan.labels is not None and scan.instances is not None:
                countable.update(scan.labels[(scan.instances >= 0) & (scan.labels >= 0)].tolist())
        if not countable:
            raise InputError(
                "no training scan has an `instance` on a labelled vertex, which SSTNet needs"
            )
        if settings.color and not coloured:
            log.info("No training scan has colours, so the model takes geometry alone.")
        background = settings.background
        if background is None:
            background = tuple(
                name for label, name in enumerate(class_names) if label not in countable
            )
        for name in background:
            if name not in class_names:
                raise InputError(
                    f"model.background: there is no class {name}. {suggestion(name, class_names)}"
                )
        return replace(settings, color=settings.color and coloured, background=background)

    @classmethod
    def prepare(cls, scan: Scan, settings: SSTRecipe) -> Prepared:
        if scan.face_labels is not None and scan.labels is None:
            raise InputError(
                f"{scan.name} has its labels on faces, but SSTNet needs them on vertices"
            )
        prepared, how = super().prepare(scan, settings), settings.superpoints
        ready = prepared.scan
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
        ready.faces = ready.face_labels = None  # they have done their work
        return prepared

    def _predict(self, scan: Scan, prepared: Prepared, votes: int) -> Result:
        if votes > 1:
            raise InputError("SSTNet takes one view of a scan: votes must be 1")
        return self.result(self.network(self.batch_of(prepared.scan)), scan, prepared)

    def result(self, output: Output, scan: Scan, prepared: Prepared) -> Result:
        """Instances are numbered from the most confident down."""
        proposals = output.proposals
        if proposals is None:
            raise InputError(f"the network's output for {scan.name} is not finite")
        kept = (proposals.sizes >= self.settings.min_instance_points) & output.foreground[
            proposals.labels
        ]
        confidences = proposals.confidences.cpu().numpy()
        order = np.argsort(-confidences, kind="stable")
        order = order[kept.cpu().numpy()[order]]
        numbers = np.full(len(confidences), -1, np.int32)
        numbers[order] = np.arange(len(order))
        instances = np.full(
            len(prepared.scan.points) + 1, -1, np.int32
        )  # the last is for source -1
        instances[proposals.points.cpu().numpy()] = numbers[proposals.proposal.cpu().numpy()]

        result = self.labelled(output.logits, prepared)
        result.instances = instances = instances[prepared.source]
        result.instance_labels = proposals.labels.int().cpu().numpy()[order]
        result.confidences = confidences[order]
        inside = instances >= 0
        result.labels[inside] = result.instance_labels[instances[inside]]
        result.boxes = np.full((len(order), 2, 3), [[np.inf], [-np.inf]])
        for side, extreme in enumerate((np.minimum, np.maximum)):
            for axis in range(3):
                extreme.at(
                    result.boxes[:, side, axis],
                    instances[inside],
                    scan.points[inside, axis].astype(float),
                )
        return result
