"""PicassoNet, from a scan to a class for each vertex and face."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Float

from o3d_picasso.errors import InputError
from o3d_picasso.inference.result import Result
from o3d_picasso.inference.segmenter import Recipe, Segmenter
from o3d_picasso.inference.tiles import Tile
from o3d_picasso.io import Scan
from o3d_picasso.nn import PicassoNet, PicassoSettings
from o3d_picasso.transforms import Preparation, Prepared, prepare, vary
from o3d_picasso.transforms.signatures import eigenbasis, heat_signatures
from o3d_picasso.transforms.summary import Summary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PicassoRecipe(Recipe, PicassoSettings):
    """A config's `model` section."""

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
        cls, settings: PicassoRecipe, class_names: Sequence[str], training: Sequence[Summary]
    ) -> PicassoRecipe:
        settings = super().adapt(settings, class_names, training)
        if not settings.uses_color or any(scan.coloured for scan in training):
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
    def preparation(cls, settings: PicassoRecipe) -> tuple[Preparation, bool]:
        return settings.prepare, "heat" in settings.vertex_features

    @staticmethod
    def prepare(scan: Scan, *preparation: Any) -> Prepared:
        settings, heat = preparation
        prepared = prepare(scan, settings, needs_faces=True)
        if len(scan.triangles) and not len(prepared.scan.triangles):
            raise InputError(
                f"{scan.name} has no faces left at model.prepare.voxel_size"
                f" {settings.voxel_size}: is the scan in the same units?"
            )
        if heat:
            prepared.scan.basis = eigenbasis(prepared.scan)
            prepared.scan.signatures = heat_signatures(prepared.scan, prepared.scan.basis)
        return prepared

    def bytes_for(self, scan: Scan) -> float:
        settings = self.settings
        channels = 8 * settings.stem_width + 4 * (settings.widths[0] + settings.decoder_widths[0])
        return (1000 + 4 * channels) * max(len(scan.points), len(scan.triangles) / 2)

    def _predict(self, scan: Scan, prepared: Prepared, tiles: Iterator[Tile], votes: int) -> Result:
        rng = np.random.default_rng(0)
        whole = np.empty((len(prepared.scan.points), len(self.class_names)), np.float32)
        for tile in tiles:
            logits = self.network(self.batch_of(tile.scan))
            for _ in range(votes - 1):
                logits += self.network(self.batch_of(vary(tile.scan, self.settings.augment, rng)))
            whole[tile.index[tile.core]] = logits.cpu().numpy()[tile.core] / votes
        return self.result(torch.from_numpy(whole), scan, prepared)

    def result(
        self, output: Float[torch.Tensor, "N classes"], scan: Scan, prepared: Prepared
    ) -> Result:
        logits = output.cpu().numpy()
        result = self.labelled(logits, scan, prepared)
        # A face takes the best of its corners' summed logits, which matters only where they differ.
        a, b, c = (result.labels.take(corner) for corner in scan.triangles.T)
        result.face_labels = np.minimum(np.minimum(a, b), c)
        mixed = ((a != b) | (a != c)) & (result.face_labels >= 0)
        a, b, c = (logits.take(corner, 0) for corner in prepared.source[scan.triangles[mixed].T])
        result.face_labels[mixed] = (a + b + c).argmax(1)
        return result
