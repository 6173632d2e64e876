"""What the networks' wrappers share: settings, class names, and the way back to a scan's vertices."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from jaxtyping import Float32, Float64, Int32

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.nn import Batch
from o3d_picasso.transforms import Prepared, collate, prepare


@dataclass(eq=False)
class Result:
    """Predictions for a scan's own vertices, in its own order. A vertex that is not finite has -1."""

    class_names: tuple[str, ...]
    labels: Int32[np.ndarray, "N"]
    scores: Float32[np.ndarray, "N classes"]  # probabilities
    face_labels: Int32[np.ndarray, "M"] | None = None  # from PicassoNet; the rest is from SSTNet
    instances: Int32[np.ndarray, "N"] | None = None  # -1 outside them
    instance_labels: Int32[np.ndarray, "P"] | None = None
    confidences: Float32[np.ndarray, "P"] | None = None
    boxes: Float64[np.ndarray, "P 2 3"] | None = None  # lowest and highest corner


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
    @abstractmethod
    def adapt(cls, settings: Any, class_names: Sequence[str], training: Iterable[Scan]) -> Any:
        """`settings`, with what they leave to the training scans filled in."""

    @classmethod
    def prepare(cls, scan: Scan, settings: Any) -> Prepared:
        return prepare(scan, settings.prepare)

    def check(self, scan: Scan) -> None:
        if self.settings.uses_color and scan.colors is None:
            raise InputError(f"{scan.name} has no vertex colours, which this model takes as input")

    def predict(self, scan: Scan, votes: int = 1) -> Result:
        """Labels `scan`, from the mean over `votes` views of it. The first is the scan as it is."""
        return self.predict_prepared(scan, self.prepare(scan, self.settings), votes)

    def predict_prepared(self, scan: Scan, prepared: Prepared, votes: int = 1) -> Result:
        if votes < 1:
            raise InputError(f"votes must be at least 1, not {votes}")
        self.check(scan)
        self.network.eval()
        with torch.no_grad():
            return self._predict(scan, prepared, votes)

    @abstractmethod
    def _predict(self, scan: Scan, prepared: Prepared, votes: int) -> Result: ...

    @abstractmethod
    def result(self, output: Any, scan: Scan, prepared: Prepared) -> Result:
        """The network's output for `prepared`, carried to `scan`."""

    def batch_of(self, scan: Scan) -> Batch:
        return collate([scan]).to(next(self.network.parameters()).device)

    def labelled(self, logits: torch.Tensor, prepared: Prepared) -> Result:
        """Carries the prepared vertices' logits to the original ones."""
        scores = logits.softmax(1).cpu().numpy()
        labels = scores.argmax(1).astype(np.int32)[prepared.source]
        scores = scores[prepared.source]
        labels[prepared.source < 0], scores[prepared.source < 0] = -1, 0
        return Result(self.class_names, labels, scores)
