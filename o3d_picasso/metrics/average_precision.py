"""ScanNet's average precision of instances, with its official script's every rule."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from o3d_picasso.metrics.overlaps import Overlaps
from o3d_picasso.metrics.semantic import mean

SCANNET_INSTANCE_IDS = (3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 24, 28, 33, 34, 36, 39)
THRESHOLDS = np.append(np.arange(0.5, 0.95, 0.05), 0.25)  # the rounding of these steps decides ties
MIN_VERTICES = 100


@dataclass(frozen=True, eq=False)
class AveragePrecision:
    """Average precision, for each class and overlap threshold.

    Attributes:
        table: [classes, 10] At the IoU thresholds 0.5, 0.55, ..., 0.9, and then 0.25. A class
            without true instances has NaN.
    """

    table: Float[np.ndarray, "classes 10"]

    @property
    def per_class(self) -> Float[np.ndarray, "classes 3"]:
        """[classes, 3] AP (the mean over 0.5 to 0.9), AP50 and AP25."""
        return np.column_stack([self.table[:, :-1].mean(1), self.table[:, 0], self.table[:, -1]])

    @property
    def mean(self) -> Float[np.ndarray, "3"]:
        """[3] AP, AP50 and AP25, averaged over the classes that have true instances."""
        return np.array([mean(column) for column in self.per_class.T])


def scannet_instance_ap(
    scenes: Iterable[tuple[Any, Any, Any, Any]], class_ids: Sequence[int] = SCANNET_INSTANCE_IDS
) -> AveragePrecision:
    """Computes `average_precision` from arrays in the layout of ScanNet's benchmark.

    Args:
        scenes: For each scene, `(gt, masks, labels, confidences)`. `gt` [N] is 1000 * class id +
            instance number, or 0 where a vertex is not annotated. `masks` [P, N] marks the
            vertices of P predictions, which have class ids `labels` [P] and `confidences` [P].
        class_ids: The classes to score. By default ScanNet's 18.

    Returns:
        The scores, in the order of `class_ids`.
    """
    overlaps = []
    for gt, *predictions in scenes:
        ids, truth = np.unique(gt, return_inverse=True)
        overlaps.append(Overlaps.of(truth, np.where(ids > 0, ids // 1000, -1), *predictions))
    return average_precision(overlaps, class_ids)


def average_precision(scenes: Sequence[Overlaps], classes: Sequence[int]) -> AveragePrecision:
    """Computes the area under each class's precision-recall curve, by ScanNet's rules.

    A prediction is right if its IoU with a true instance of its class exceeds the threshold.
    Predictions and true instances of fewer than 100 vertices are ignored.

    Args:
        scenes: Each scene's overlaps.
        classes: The labels to score.

    Returns:
        The scores, in the order of `classes`.
    """
    table = np.full((len(classes), len(THRESHOLDS)), np.nan)
    for row, label in enumerate(classes):
        counted = sum(
            ((s.true_labels == label) & (s.true_sizes >= MIN_VERTICES)).sum() for s in scenes
        )
        for column, threshold in enumerate(THRESHOLDS if counted else ()):
            records = [r for scene in scenes for r in _records(scene, label, classes, threshold)]
            table[row, column] = _area(np.reshape(records, (-1, 2)), counted)
    return AveragePrecision(table)


def _records(
    scene: Overlaps, label: int, classes: Sequence[int], threshold: float
) -> list[tuple[float, bool]]:
    """A confidence, and whether it is a true positive, for each prediction that is not ignored."""
    ours = (scene.labels == label) & (scene.sizes >= MIN_VERTICES)
    theirs, small = scene.true_labels == label, scene.true_sizes < MIN_VERTICES
    matches, confidences = (scene.iou[ours] > threshold) & theirs, scene.confidences[ours]
    records, free = [], np.ones(len(confidences), bool)
    for instance in np.flatnonzero(theirs & ~small):
        candidates = np.flatnonzero(matches[:, instance] & free)
        records += [
            (c, rank == 0) for rank, c in enumerate(sorted(confidences[candidates], reverse=True))
        ]
        free[candidates[:1]] = False
    judged = np.isin(scene.true_labels, classes) & ~(theirs & small)
    excused = (scene.sizes[ours] - scene.common[ours][:, judged].sum(1)) / scene.sizes[ours]
    return records + [(c, False) for c in confidences[~matches.any(1) & (excused <= threshold)]]


def _area(records: Float[np.ndarray, "R 2"], instances: int) -> float:
    """Under the precision-recall curve, by trapezoids, with a point at each distinct confidence."""
    _, step = np.unique(-records[:, 0], return_inverse=True)
    hits, total = np.bincount(step, records[:, 1]).cumsum(), np.bincount(step).cumsum()
    return float(np.trapezoid(np.r_[1, hits / total], np.r_[0, hits / instances]))
