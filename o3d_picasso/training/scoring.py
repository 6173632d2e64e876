"""Scores results against a scan's own labels. Validation and testing share this."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from o3d_picasso.inference import Result, Segmenter
from o3d_picasso.io import Scan
from o3d_picasso.metrics import ConfusionMatrix, Overlaps, average_precision, coverage
from o3d_picasso.metrics.semantic import mean
from o3d_picasso.models import InstanceModel
from o3d_picasso.registry import Task

GROUPED = {"iou": "miou", "ap": "ap"}  # the scores that a group gets, and their means' names


class SemanticScorer:
    decisive = "miou"  # the score that picks the best checkpoint

    def __init__(self, segmenter: Segmenter, groups: Mapping[str, Sequence[str]]) -> None:
        """Each of `groups` lists classes whose mean score is reported too."""
        self.class_names, self.groups = segmenter.class_names, groups
        self.confusion = ConfusionMatrix(len(self.class_names))

    def add(self, scan: Scan, result: Result) -> None:
        on_faces = scan.face_labels is not None and result.face_labels is not None
        self.confusion.add(scan.scored_labels(), result.face_labels if on_faces else result.labels)  # type: ignore[arg-type]

    def __iadd__(self, other: Self) -> Self:
        """Pools the scans of another rank, or of another fold."""
        self.confusion.counts += other.confusion.counts
        return self

    def measures(self) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """The overall scores, and those of each class."""
        return self.confusion.summary(), {"acc": self.confusion.accuracy, "iou": self.confusion.iou}

    def scores(self) -> dict[str, Any]:
        """The layout of metrics.json, where a score that is undefined is null."""
        overall, columns = self.measures()
        for key in [key for key in GROUPED if key in columns]:
            for group, names in self.groups.items():
                members = np.isin(self.class_names, names)
                overall[f"{group}_{GROUPED[key]}"] = mean(columns[key][members])
        per_class = {
            name: {key: _defined(column[label]) for key, column in columns.items()}
            for label, name in enumerate(self.class_names)
        }
        return {key: _defined(value) for key, value in overall.items()} | {"per_class": per_class}


class InstanceScorer(SemanticScorer):
    decisive = "ap"

    def __init__(self, segmenter: Segmenter, groups: Mapping[str, Sequence[str]]) -> None:
        super().__init__(segmenter, groups)
        assert isinstance(segmenter.model, InstanceModel)
        background = segmenter.model.background or ()
        self.classes = [
            label for label, name in enumerate(self.class_names) if name not in background
        ]
        self.scenes: list[Overlaps] = []

    def add(self, scan: Scan, result: Result) -> None:
        super().add(scan, result)
        assert result.instances is not None
        assert result.instance_labels is not None and result.confidences is not None
        truth = scan.distinct_instances()
        if scan.labels is None or truth is None:
            return
        true_labels = np.empty(truth.max(initial=-1) + 1, np.int32)
        true_labels[truth[truth >= 0]] = scan.labels[truth >= 0]
        vertices = np.flatnonzero(result.instances >= 0)
        shape = len(result.confidences), len(truth)
        masks = sparse.coo_array(
            (np.ones(len(vertices)), (result.instances[vertices], vertices)), shape
        )
        self.scenes.append(
            Overlaps.of(truth, true_labels, masks, result.instance_labels, result.confidences)
        )

    def __iadd__(self, other: Self) -> Self:
        self.classes = sorted({*self.classes, *other.classes})
        self.scenes += other.scenes
        return super().__iadd__(other)

    def measures(self) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        overall, columns = super().measures()
        table = np.full((len(self.class_names), 7), np.nan)
        table[self.classes, :3] = average_precision(self.scenes, self.classes).per_class
        table[self.classes, 3:] = coverage(self.scenes, self.classes)
        for key, column in zip(
            ("ap", "ap50", "ap25", "cov", "wcov", "prec", "rec"), table.T, strict=True
        ):
            overall[key if key.startswith("ap") else f"m{key}"], columns[key] = mean(column), column
        return overall, columns


SCORERS: dict[Task, type[SemanticScorer]] = {"classes": SemanticScorer, "instances": InstanceScorer}


def _defined(score: float) -> float | None:
    return None if np.isnan(score) else float(score)
