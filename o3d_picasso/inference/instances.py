"""SSTNet, from a scan to a class and an instance for each vertex."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt

from o3d_picasso import ops
from o3d_picasso.errors import InputError
from o3d_picasso.inference.result import Result
from o3d_picasso.inference.segmenter import Recipe, Segmenter
from o3d_picasso.inference.tiles import Instances, Tile, stitch
from o3d_picasso.io import Scan
from o3d_picasso.nn import SSTNet, SSTSettings
from o3d_picasso.nn.sstnet_output import Output
from o3d_picasso.options import suggestion
from o3d_picasso.transforms import Preparation, Prepared, prepare
from o3d_picasso.transforms.summary import Summary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Superpoints:
    source: Literal["auto", "file", "computed"] = "auto"  # auto: the file's, if it has them
    k: NonNegativeFloat = 0.01
    min_size: PositiveInt = 20
    neighbours: Annotated[int, Field(ge=2, le=64)] = 10


@dataclass(frozen=True)
class SSTRecipe(Recipe, SSTSettings):
    """A config's `model` section."""

    background: tuple[str, ...] | None = None  # by default, the classes without instances
    superpoints: Superpoints = field(default_factory=Superpoints)
    prepare: Preparation = field(default_factory=lambda: Preparation(frame="centred"))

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
        cls, settings: SSTRecipe, class_names: Sequence[str], training: Sequence[Summary]
    ) -> SSTRecipe:
        settings = super().adapt(settings, class_names, training)
        coloured = any(scan.coloured for scan in training)
        countable = {label for scan in training for label in scan.countable}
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
    def preparation(cls, settings: SSTRecipe) -> tuple[Preparation, Superpoints]:
        return settings.prepare, settings.superpoints

    @staticmethod
    def prepare(scan: Scan, *preparation: Any) -> Prepared:
        settings, how = preparation
        if scan.face_labels is not None and scan.labels is None:
            raise InputError(
                f"{scan.name} has its labels on faces, but SSTNet needs them on vertices"
            )
        prepared = prepare(scan, settings)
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

    def bytes_for(self, scan: Scan) -> float:
        assert scan.superpoints is not None
        leaves = np.count_nonzero(np.bincount(scan.superpoints))
        return (1000 + 60 * self.settings.widths[0]) * len(scan.points) + 8 * float(leaves) ** 2

    def _predict(self, scan: Scan, prepared: Prepared, tiles: Iterator[Tile], votes: int) -> Result:
        if votes > 1:
            raise InputError("SSTNet takes one view of a scan: votes must be 1")
        logits, parts = np.empty((len(prepared.scan.points), len(self.class_names)), np.float32), []
        for tile in tiles:
            output = self.network(self.batch_of(tile.scan))
            logits[tile.index[tile.core]] = output.logits.cpu().numpy()[tile.core]
            parts.append((tile.index, tile.core, _instances(output)))
        return self._result(
            logits, stitch(parts) if len(parts) > 1 else parts[0][2], scan, prepared
        )

    def result(self, output: Output, scan: Scan, prepared: Prepared) -> Result:
        return self._result(output.logits.cpu().numpy(), _instances(output), scan, prepared)

    def _result(
        self, logits: np.ndarray, found: Instances, scan: Scan, prepared: Prepared
    ) -> Result:
        """Instances are numbered from the most confident down."""
        result = self.labelled(logits, scan, prepared)
        large = found.sizes >= self.settings.min_instance_points
        found = replace(found, of_vertex=np.append(found.of_vertex, np.int32(-1))[prepared.source])
        order = np.argsort(-found.confidences, kind="stable")
        found = found.select(order[(large & (found.sizes > 0))[order]])
        result.instances, result.instance_labels = found.of_vertex, found.labels
        result.confidences = found.confidences
        inside = found.of_vertex >= 0
        result.labels[inside] = found.labels[found.of_vertex[inside]]
        result.boxes = scan.boxes(found.of_vertex)
        return result


def _instances(output: Output) -> Instances:
    """The proposals of foreground classes. Output that is not finite has none."""
    of_vertex, proposals = np.full(len(output.logits), -1, np.int32), output.proposals
    if proposals is None:
        return Instances(of_vertex, of_vertex[:0], np.empty(0, np.float32))
    of_vertex[proposals.points.cpu().numpy()] = proposals.proposal.cpu().numpy()
    found = Instances(
        of_vertex, proposals.labels.int().cpu().numpy(), proposals.confidences.cpu().numpy()
    )
    return found.select(np.flatnonzero(output.foreground[proposals.labels].cpu().numpy()))
