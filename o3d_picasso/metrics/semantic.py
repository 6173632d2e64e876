"""Accuracy and intersection over union, pooled over scans."""

import numpy as np
from jaxtyping import Float, Int


def ratio(part: np.ndarray, whole: np.ndarray | np.number) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)


def mean(values: np.ndarray) -> float:
    """Over the values that are not NaN; NaN if there are none."""
    return float(ratio(np.nansum(values), np.isfinite(values).sum()))


class ConfusionMatrix:
    """Counts true against predicted classes, over any number of scans.

    Args:
        classes: The number of classes.
    """

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes, classes + 1), np.int64)  # the last column: no prediction

    def add(self, truth: Int[np.ndarray, "N"], predicted: Int[np.ndarray, "N"]) -> None:
        """Adds one scan's labels to the counts.

        Args:
            truth: [N] The true labels. A vertex with -1 is skipped.
            predicted: [N] The predicted labels. -1 counts as wrong.
        """
        columns = self.counts.shape[1]
        cells = (truth.astype(np.int64) * columns + predicted % columns)[truth >= 0]
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    @property
    def accuracy(self) -> Float[np.ndarray, "classes"]:
        """[classes] TP / (TP + FN) for each class, or NaN if it is not among the true labels."""
        return ratio(self.counts.diagonal(), self.counts.sum(1))

    @property
    def iou(self) -> Float[np.ndarray, "classes"]:
        """[classes] TP / (TP + FP + FN) for each class, or NaN if it is not among the true labels."""
        hits, present = self.counts.diagonal(), self.counts.sum(1)
        return ratio(hits, (present + self.counts.sum(0)[:-1] - hits) * (present > 0))

    def summary(self) -> dict[str, float]:
        """Averages over the classes that are among the true labels.

        Returns:
            "oa" (overall accuracy), "macc" (mean class accuracy) and "miou", each from 0 to 1.
        """
        overall = float(ratio(self.counts.trace(), self.counts.sum()))
        return {"oa": overall, "macc": mean(self.accuracy), "miou": mean(self.iou)}
