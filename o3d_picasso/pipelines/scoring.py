"""Scores results against a scan's own labels. Validation and testing share this."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from o3d_picasso.inference import Result, Segmenter
from o3d_picasso.io import Scan
from o3d_picasso.metrics import ConfusionMatrix


def labels_of(scan: Scan) -> np.ndarray:
    """What a scan is scored on: its faces' labels, or else its vertices'."""
    labels = scan.labels if scan.face_labels is None else scan.face_labels
    return np.full(len(scan.points), -1, np.int32) if labels is None else labels


class SemanticScorer:
    decisive = "miou"  # the score that picks the best checkpoint

    def __init__(self, segmenter: Segmenter) -> None:
        self.class_names = segmenter.class_names
        self.confusion = ConfusionMatrix(len(self.class_names))

    def add(self, scan: Scan, result: Result) -> None:
        on_faces = scan.face_labels is not None and result.face_labels is not None
        self.confusion.add(labels_of(scan), result.face_labels if on_faces else result.labels)  # type: ignore[arg-type]

    def scores(self) -> dict[str, Any]:
        return self._report(
            self.confusion.summary(), acc=self.confusion.accuracy, iou=self.confusion.iou
        )

    def _report(
        self, summary: dict[str, float], **columns: Sequence[float] | np.ndarray
    ) -> dict[str, Any]:
        """The layout of metrics.json, where a score that is undefined is null."""
        per_class = {
            name: {key: _defined(column[label]) for key, column in columns.items()}
            for label, name in enumerate(self.class_names)
        }
        return {key: _defined(value) for key, value in summary.items()} | {"per_class": per_class}


def _defined(score: float) -> float | None:
    return None if np.isnan(score) else float(score)
