"""What the networks' wrappers share: settings, class names, and the way back to a scan's vertices."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from jaxtyping import Float
from pydantic import NonNegativeFloat

from o3d_picasso.errors import InputError
from o3d_picasso.inference.result import Result
from o3d_picasso.inference.tiles import Tile, tiles_of
from o3d_picasso.io import Scan
from o3d_picasso.io.scan import UNITS
from o3d_picasso.nn import Batch
from o3d_picasso.transforms import Augmentation, Preparation, Prepared, collate
from o3d_picasso.transforms.frames import extent
from o3d_picasso.transforms.summary import Summary

log = logging.getLogger(__name__)

MEMORY = 1.5  # gigabytes for the network's work on one tile
ABSURD = 8  # times the size of any training scan


@dataclass(frozen=True)
class Recipe:
    """What both `model` sections have besides the network's own settings."""

    prepare: Preparation = field(default_factory=Preparation)
    augment: Augmentation = field(default_factory=Augmentation)
    balance_classes: NonNegativeFloat = 0.0
    tile_overlap: NonNegativeFloat = 1.0
    # The least width and the greatest height among the training scans.
    scan_size: tuple[NonNegativeFloat, NonNegativeFloat] | None = None


class Segmenter(ABC):
    """A network with all that it needs to label a scan."""

    name: ClassVar[str]
    Settings: ClassVar[Any]

    def __init__(self, settings: Any, class_names: Sequence[str]) -> None:
        self.settings, self.class_names = settings, tuple(class_names)
        self.network = self.build_network()

    @abstractmethod
    def build_network(self) -> Any: ...

    @classmethod
    def adapt(cls, settings: Any, class_names: Sequence[str], training: Sequence[Summary]) -> Any:
        """`settings`, with what they leave to the training scans filled in."""
        if settings.scan_size is None:
            sides = np.array([scan.extent for scan in training])
            sizes = float(sides.max(1).min()), float(sides[:, 2].max())
            settings = replace(settings, scan_size=tuple(float(f"{size:.3g}") for size in sizes))
        if settings.balance_classes and settings.class_weights is None:
            counts = np.sum([scan.label_counts for scan in training], 0)
            weights = (
                np.where(counts, counts.clip(min=1) / counts.max(), 1) ** -settings.balance_classes
            )
            settings = replace(settings, class_weights=tuple(weights.round(3).tolist()))
        return settings

    @classmethod
    @abstractmethod
    def preparation(cls, settings: Any) -> tuple[Any, ...]:
        """All of `settings` that `prepare` is given, and so all that a cache need go by."""

    @staticmethod
    @abstractmethod
    def prepare(scan: Scan, *preparation: Any) -> Prepared: ...

    def check_colors(self, name: str, coloured: bool) -> None:
        if self.settings.uses_color and not coloured:
            raise InputError(f"{name} has no vertex colours, which this model takes as input")

    def prepared(self, scan: Scan) -> Prepared:
        """Checks that the model suits `scan`, and prepares it."""
        self.check_colors(scan.name, scan.colors is not None)
        if self.settings.scan_size and self.settings.prepare.frame != "shape":
            _check_size(scan, *self.settings.scan_size)
        return self.prepare(scan, *self.preparation(self.settings))

    def predict(self, scan: Scan, votes: int = 1, memory: float = MEMORY) -> Result:
        """Labels `scan`, from the mean over `votes` views of it. The first is the scan as it is.

        Where the network would need over `memory` gigabytes, it works through overlapping tiles.
        """
        colors = scan.colors if self.settings.uses_color else None
        bare = replace(
            scan, colors=colors, labels=None, face_labels=None, instances=None, confidences=None
        )
        return self.predict_prepared(scan, self.prepared(bare), votes, memory)

    def predict_prepared(
        self, scan: Scan, prepared: Prepared, votes: int = 1, memory: float = MEMORY
    ) -> Result:
        if votes < 1 or not memory > 0:
            raise InputError(f"votes and memory must be positive, not {votes} and {memory}")
        whole = self.settings.prepare.frame == "shape"  # whose parts mean nothing alone
        tiles = tiles_of(
            prepared.scan,
            lambda part: whole or self.bytes_for(part) <= memory * 1e9,
            self.settings.tile_overlap,
        )
        self.network.eval()
        with torch.no_grad():
            return self._predict(scan, prepared, tiles, votes)

    @abstractmethod
    def bytes_for(self, scan: Scan) -> float:
        """A little more than the network needs to label a prepared scan."""

    @abstractmethod
    def _predict(
        self, scan: Scan, prepared: Prepared, tiles: Iterator[Tile], votes: int
    ) -> Result: ...

    @abstractmethod
    def result(self, output: Any, scan: Scan, prepared: Prepared) -> Result:
        """The network's output for `prepared`, carried to `scan`."""

    def batch_of(self, scan: Scan) -> Batch:
        return collate([scan]).to(next(self.network.parameters()).device)

    def labelled(
        self, logits: Float[np.ndarray, "K classes"], scan: Scan, prepared: Prepared
    ) -> Result:
        """Carries the prepared vertices' logits to the original ones."""
        if not np.isfinite(logits).all():
            raise InputError(f"the network's output for {scan.name} is not finite")
        labels = logits.argmax(1).astype(np.int32).take(prepared.source)
        scores = torch.from_numpy(logits).softmax(1).numpy().take(prepared.source, 0)
        labels[prepared.source < 0], scores[prepared.source < 0] = -1, 0
        return Result(self.class_names, labels, scores)


def _check_size(scan: Scan, narrowest: float, tallest: float) -> None:
    x, y, z = sides = extent(scan)
    seen = f"{scan.name} measures {x:.3g} x {y:.3g} x {z:.3g} m"
    if z > ABSURD * max(tallest, narrowest):
        fitting = [
            name for name, unit in UNITS.items() if z / (scan.unit or 1) * unit <= 2 * tallest
        ]
        guess = (
            f"If it is in {fitting[0]}, give --units {fitting[0]}" if fitting else "Check --units"
        )
        raise InputError(
            f"{seen}, but the model was trained on scans up to {tallest:.3g} m high."
            f" {guess} (cm, mm, ft or in); if z is not up, give --up"
        )
    if sides.max() < narrowest / ABSURD and len(scan.points) > 1000:
        raise InputError(
            f"{seen}, but the model was trained on scans from {narrowest:.3g} m across."
            " Check --units, and that the model suits this kind of scan"
        )
    if z > 1.2 * tallest and min(x, y) <= tallest:
        log.warning(f"{seen}, which is high for this model. If z is not up, give --up.")
