"""PicassoNet as a model: a class for each vertex of a mesh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from o3d_picasso.console import warn
from o3d_picasso.data import Prepared
from o3d_picasso.data.pose import Pose
from o3d_picasso.data.prepare import MEMORY
from o3d_picasso.data.signatures import eigenbasis, heat_signatures
from o3d_picasso.data.summary import Summary
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.models.base import Model, Preparer
from o3d_picasso.nn import PicassoNet, PicassoSettings


class SignaturePreparer(Preparer):
    """Adds heat kernel signatures."""

    def __call__(self, scan: Scan, pose: Pose | None = None, memory: float = MEMORY) -> Prepared:
        prepared = super().__call__(scan, pose, memory)
        prepared.scan.basis = eigenbasis(prepared.scan)
        prepared.scan.signatures = heat_signatures(prepared.scan, prepared.scan.basis)
        return prepared


@dataclass(frozen=True)
class PicassoModel(Model, PicassoSettings):
    name = "PicassoNet"

    @property
    def uses_color(self) -> bool:
        return "color" in (*self.vertex_features, *self.facet_features)

    def preparer(self) -> Preparer:
        kind = SignaturePreparer if "heat" in self.vertex_features else Preparer
        return kind(self.prepare, self.attributes, needs_faces=True)

    def build(self, class_names: Sequence[str]) -> PicassoNet:
        return PicassoNet(len(class_names), self)

    def bytes_for(self, scan: Scan) -> float:
        channels = 8 * self.stem_width + 4 * (self.widths[0] + self.decoder_widths[0])
        return (1000 + 4 * channels) * max(len(scan.points), len(scan.triangles) / 2)

    def adapted(self, class_names: Sequence[str], training: Sequence[Summary]) -> Self:
        model = super().adapted(class_names, training)
        if not self.uses_color or any(scan.coloured for scan in training):
            return model
        vertex = tuple(name for name in self.vertex_features if name != "color")
        facet = tuple(name for name in self.facet_features if name != "color")
        if not (vertex or facet or self.attributes):
            raise InputError(
                "colour is the model's only input feature, but no training scan has any"
            )
        warn("No training scan has colours, so the model goes without them.")
        return replace(model, vertex_features=vertex, facet_features=facet)
