"""Recognises a scan by its content, so that no model is scored on what it was trained on."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from o3d_picasso.io import Scan

type Fingerprint = list[float]  # the number of vertices, then five lengths
TOLERANCE = 5e-5  # of the scan's radius, which allows for a copy that was saved as text


def fingerprint_of(scan: Scan) -> Fingerprint:
    """Measures that stay the same when a scan is moved, reordered, relabelled or saved again."""
    columns = np.array(scan.points[scan.finite()].T, np.float64, order="C")
    columns -= columns.mean(1, keepdims=True)
    count, squares = columns.shape[1], np.einsum("dn,dn->n", columns, columns)
    covariance = np.einsum("an,bn->ab", columns, columns) / count
    deviations = np.sqrt(np.linalg.eigvalsh(covariance).clip(min=0))
    radii = np.sqrt(squares).mean(), np.square(squares).mean() ** 0.25
    return [count, *map(float, (*deviations, *radii))]


class KnownScans:
    """Scans by name and fingerprint."""

    def __init__(self, scans: Iterable[tuple[str, Fingerprint]]) -> None:
        self._by_count = defaultdict(list)
        for name, (count, *lengths) in scans:
            self._by_count[count].append((name, lengths))

    def twin_of(self, fingerprint: Fingerprint) -> str | None:
        """The name of the known scan that has this fingerprint, if there is one."""
        count, *lengths = fingerprint
        if not (candidates := self._by_count.get(count)):
            return None
        gaps = np.abs(np.array([theirs for _, theirs in candidates]) - lengths).max(1)
        return candidates[gaps.argmin()][0] if gaps.min() <= TOLERANCE * lengths[-1] else None
