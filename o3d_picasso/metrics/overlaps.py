"""How a scene's predicted instances overlap its true ones: all that the instance metrics need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Overlaps:
    """How one scene's P predicted instances overlap its J true ones. `Overlaps.of` builds this.

    Attributes:
        common: [P, J] The number of vertices that each pair shares.
        sizes: [P] Each prediction's vertex count.
        labels: [P] Each prediction's class.
        confidences: [P] Each prediction's confidence.
        true_sizes: [J] Each true instance's vertex count.
        true_labels: [J] Each true instance's class.
    """

    common: Int[np.ndarray, "P J"]
    sizes: Int[np.ndarray, "P"]
    labels: Int[np.ndarray, "P"]
    confidences: Float[np.ndarray, "P"]
    true_sizes: Int[np.ndarray, "J"]
    true_labels: Int[np.ndarray, "J"]

    @classmethod
    def of(
        cls,
        truth: Int[np.ndarray, "N"],
        true_labels: Int[np.ndarray, "J"],
        masks: Any,
        labels: Sequence[int] | np.ndarray,
        confidences: Sequence[float] | np.ndarray,
    ) -> "Overlaps":
        """Counts the overlaps in a scene of N vertices.

        Args:
            truth: [N] Each vertex's true instance, or -1.
            true_labels: [J] Each true instance's class.
            masks: [P, N] Each prediction's vertices, as a dense or SciPy sparse array.
            labels: [P] Each prediction's class.
            confidences: [P] Each prediction's confidence.

        Returns:
            The scene's overlaps.
        """
        labels, confidences = np.asarray(labels, np.int64), np.asarray(confidences, np.float64)
        wanted = len(labels), len(truth)
        if not sparse.issparse(masks):
            masks = np.asarray(masks) if len(masks) else np.empty((0, len(truth)))
        if masks.shape != wanted or confidences.shape != labels.shape:
            raise ValueError(f"expected {wanted[0]} confidences, and masks of shape {wanted}")
        prediction, vertex = masks.nonzero()
        columns = len(true_labels) + 1
        cells = prediction.astype(np.int64) * columns + truth[vertex] + 1
        table = np.bincount(cells, minlength=len(labels) * columns).reshape(-1, columns)
        true_sizes = np.bincount(truth + 1, minlength=columns)[1:]
        return cls(table[:, 1:], table.sum(1), labels, confidences, true_sizes, true_labels)

    @property
    def iou(self) -> Float[np.ndarray, "P J"]:
        """[P, J] Each pair's intersection over union."""
        return self.common / (self.sizes[:, None] + self.true_sizes - self.common)
