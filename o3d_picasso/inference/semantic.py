"""PicassoNet, from a scan to a class for each vertex and face."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from jaxtyping import Float

from o3d_picasso.errors import InputError
from o3d_picasso.inference.segmenter import Result, Segmenter
from o3d_picasso.io import Scan
from o3d_picasso.nn import PicassoNet, PicassoSettings
from o3d_picasso.transforms import Augmentation, Preparation, Prepared, vary
from o3d_picasso.transforms.signatures import eigenbasis, heat_signatures

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PicassoRecipe(PicassoSettings):
    """A config's `model` section."""

    prepare: Preparation = field(default_factory=Preparation)
    augment: Augmentation = field(default_factory=Augmentation)

    @property
    def uses_color(self) -> bool:
        return "color" in (*self.vertex_features, *self.facet_features)


class SemanticSegmenter(Segmenter):
    name = "PicassoNet"
    Settings = PicassoRecipe

    def build_network(self) -> PicassoNet:
        return PicassoNet(len(self.class_names), self.settings)

    @classmethod
    def adapt(
        cls, settings: PicassoRecipe, class_names: Sequence[str], training: Iterable[Scan]
    ) -> PicassoRecipe:
        if not settings.uses_color or any(scan.colors is not None for scan in training):
            return settings
        vertex = tuple(name for name in settings.vertex_features if name != "color")
        facet = tuple(name for name in settings.facet_features if name != "color")
        if not vertex and not facet:
            raise InputError(
                "colour is the model's only input feature, but no training scan has any"
            )
        log.info("No training scan has colours, so the model takes geometry alone.")
        return replace(settings, vertex_features=vertex, facet_features=facet)

    @classmethod
    def prepare(cls, scan: Scan, settings: PicassoRecipe) -> Prepared:
        if not len(scan.triangles):
            raise InputError(f"{scan.name} has no faces: PicassoNet needs a triangle mesh")
        prepared = super().prepare(scan, settings)
        if not len(prepared.scan.triangles):
            raise InputError(
                f"{scan.name} has no faces left at model.prepare.voxel_size"
                f" {settings.prepare.voxel_size}: is the scan in the same units?"
            )
        if "heat" in settings.vertex_features:
            prepared.scan.basis = eigenbasis(prepared.scan)
            prepared.scan.signatures = heat_signatures(prepared.scan, prepared.scan.basis)
        return prepared

    def _predict(self, scan: Scan, prepared: Prepared, votes: int) -> Result:
        rng = np.random.default_rng(0)
        logits = self.network(self.batch_of(prepared.scan))
        for _ in range(votes - 1):
            logits += self.network(self.batch_of(vary(prepared.scan, self.settings.augment, rng)))
        return self.result(logits / votes, scan, prepared)

    def result(
        self, logits: Float[torch.Tensor, "N classes"], scan: Scan, prepared: Prepared
    ) -> Result:
        result = self.labelled(logits, prepared)
        corners = prepared.source[scan.triangles]
        a, b, c = (logits[torch.from_numpy(column)] for column in np.ascontiguousarray(corners.T))
        winners = (a + b + c).argmax(1).int().cpu().numpy()
        result.face_labels = np.where((corners >= 0).all(1), winners, np.int32(-1))
        return result
