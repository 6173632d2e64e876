"""Scores results against a scan's own labels. Validation, testing and `evaluate` share this."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from o3d_picasso.console import say
from o3d_picasso.inference import Result, Segmenter
from o3d_picasso.io import Scan, write_json
from o3d_picasso.io.parts import NO_LABEL
from o3d_picasso.metrics import ConfusionMatrix, Overlaps, average_precision, coverage
from o3d_picasso.metrics.semantic import mean
from o3d_picasso.models import InstanceModel
from o3d_picasso.training.display import show_scores
from o3d_picasso.vis.confusion import save_confusion

GROUPED = {"iou": "miou", "ap": "ap"}  # the scores that a group gets, and their means' names

Groups = Mapping[str, Sequence[str]]


class SemanticScorer:
    decisive = "miou"  # the score that picks the best checkpoint

    def __init__(self, class_names: Sequence[str], groups: Groups | None = None) -> None:
        """Each of `groups` lists classes whose mean score is reported too."""
        self.class_names, self.groups = tuple(class_names), groups or {}
        self.confusion = ConfusionMatrix(len(self.class_names))
        self.scans: list[dict[str, Any]] = []  # each one's name and scores
        self.surprise = np.zeros(2)  # the sum of the vertices' cross-entropies, and their number

    def add(self, scan: Scan, result: Result, name: str | None = None) -> None:
        """`scan` has the true labels, which are numbered as the result's are."""
        truth, predicted = scan.vertex_labels(), result.labels
        if result.class_scores is not None:
            chances = result.class_scores.of(truth)[(truth >= 0) & (predicted >= 0)]
            self.surprise += -np.log(chances.clip(min=1e-30)).sum(dtype=float), len(chances)
        if scan.labels is None and scan.face_labels is not None and result.face_labels is not None:
            truth, predicted = scan.face_labels, result.face_labels
        own = ConfusionMatrix(len(self.class_names))
        own.add(truth, predicted)
        self.confusion.counts += own.counts
        scores = {key: _defined(value) for key, value in own.summary().items()}
        self.scans.append({"scan": name or scan.name, **scores})

    def __iadd__(self, other: Self) -> Self:
        """Pools the scans of another rank, or of another fold."""
        self.confusion.counts += other.confusion.counts
        self.scans += other.scans
        self.surprise += other.surprise
        return self

    @property
    def loss(self) -> float | None:
        """The mean cross-entropy of the labelled vertices' class scores."""
        total, count = self.surprise.tolist()
        return total / count if count else None

    def details(self) -> dict[str, Any]:
        """The rest of metrics.json: each scan's scores, worst first, and the confusion matrix."""

        def rank(scan: dict[str, Any]) -> tuple[Any, ...]:
            scores = scan.get(self.decisive), scan["miou"]
            return *(np.inf if score is None else score for score in scores), scan["scan"]

        confusion = {
            "true": list(self.class_names),
            "predicted": [*self.class_names, NO_LABEL],
            "counts": self.confusion.counts.tolist(),
        }
        return {"per_scan": sorted(self.scans, key=rank), "confusion": confusion}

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

    def __init__(
        self,
        class_names: Sequence[str],
        groups: Groups | None = None,
        background: Sequence[str] = (),
    ) -> None:
        """The `background` classes have no instances to score, unless a result gives them some."""
        super().__init__(class_names, groups)
        unscored = {name.casefold() for name in background}
        self.classes = [i for i, name in enumerate(class_names) if name.casefold() not in unscored]
        self.scenes: list[Overlaps] = []

    def add(self, scan: Scan, result: Result, name: str | None = None) -> None:
        super().add(scan, result, name)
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
        self.classes = sorted({*self.classes, *result.instance_labels.tolist()} - {-1})
        precisions = average_precision(self.scenes[-1:], self.classes).mean
        self.scans[-1] |= zip(("ap", "ap50", "ap25"), map(_defined, precisions), strict=True)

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


def scorer_for(segmenter: Segmenter, groups: Groups | None = None) -> SemanticScorer:
    """The one that suits its task."""
    if isinstance(segmenter.model, InstanceModel):
        return InstanceScorer(segmenter.class_names, groups, segmenter.model.background or ())
    return SemanticScorer(segmenter.class_names, groups)


def report_scores(scorer: SemanticScorer, path: Path | None) -> dict[str, Any]:
    """Prints the scores. At any `path` it saves them, with a picture of the confusion beside it."""
    scores = scorer.scores() | scorer.details()
    has_labels = scores["oa"] is not None
    if has_labels:
        show_scores(scores)
    else:
        say("The scans have no labels, so there is nothing to score.")
    if path:
        picture = path.with_name(f"{path.stem}_confusion.png")
        write_json(path, scores)
        if has_labels:
            columns = scores["confusion"]["predicted"]
            save_confusion(picture, scorer.confusion.counts, scorer.class_names, columns)
            say(f"Scores: {path}\nConfusion matrix: {picture}")
        else:
            picture.unlink(missing_ok=True)
    return scores


def _defined(score: float) -> float | None:
    return None if np.isnan(score) else float(score)
