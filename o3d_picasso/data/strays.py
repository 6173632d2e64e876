"""Vertices that lie far from the rest of a scan, and missed returns that are stored at 0, 0, 0."""

import numpy as np
from jaxtyping import Bool, Int32

from o3d_picasso.io import Scan

SAMPLE = 1024
FAR = 20  # times the radius that holds most of the scan
FEW = 0.005  # of the distinct vertices: any more that are far away are another part of the scan
MISSED = 10  # points of a cloud at exactly 0, 0, 0, from which on they are missed returns
SPIKE_LENGTH, SPIKE_WIDTH = 1.5, 0.01  # relative to that radius, and to the spike's own length


def without_strays(
    scan: Scan, only_not_finite: bool = False
) -> tuple[Scan, Bool[np.ndarray, "N"], Int32[np.ndarray, "K"]]:
    """Drops the strays, the spikes that reach out to them, and vertices that are not finite.

    Returns:
        What is left of `scan`, which vertices those are, and the numbers of its faces.
    """
    kept = scan.finite()
    sound = np.ones(len(scan.triangles), bool)
    if not only_not_finite:
        kept[_missed_returns(scan, kept)] = False
        far, spikes = _outliers(scan, kept)
        kept[far], sound[spikes] = False, False
    if kept.all() and sound.all():
        return scan, kept, np.arange(len(sound), dtype=np.int32)
    a, b, c = scan.triangles.T
    sound &= kept[a] & kept[b] & kept[c] & (a != b) & (b != c) & (a != c)
    return scan.with_faces(sound).select(kept), kept, np.flatnonzero(sound).astype(np.int32)


def _missed_returns(scan: Scan, finite: Bool[np.ndarray, "N"]) -> np.ndarray:
    """The scanner stood at the origin, so these may lie in the middle of a cloud."""
    zeros = np.flatnonzero(scan.points[:, 0] == 0)
    zeros = zeros[~scan.points[zeros].any(1)]
    return zeros if not len(scan.triangles) and MISSED <= len(zeros) < finite.sum() else zeros[:0]


def _outliers(scan: Scan, finite: Bool[np.ndarray, "N"]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the strays, and of the spikes."""
    none, usable = np.empty(0, int), np.flatnonzero(finite)
    some = np.unique(scan.points[usable[:: 1 + len(usable) // SAMPLE]], axis=0)
    centre = np.median(some, axis=0)
    radius = np.quantile(np.linalg.norm(some - centre, axis=1), 0.85, method="lower")
    offsets = scan.points - centre
    offsets[~finite] = 0
    distances = np.sqrt(np.einsum("nd,nd->n", offsets, offsets))
    if not 0 < SPIKE_LENGTH * radius < distances.max():
        return none, none

    a, b, c = (distances > SPIKE_LENGTH * radius).take(scan.triangles.T)
    outer = np.flatnonzero(a | b | c)
    corners = offsets[scan.triangles[outer]]
    edges = np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2)
    is_long = edges.max(1, initial=0) > SPIKE_LENGTH * radius
    # A CAD model's wall may dwarf its detailed furniture, but its faces are wide.
    is_wide = edges.min(1, initial=np.inf) > SPIKE_WIDTH * edges.max(1, initial=0)
    is_far = distances > FAR * radius
    is_far[scan.triangles[outer[is_long & is_wide]]] = False
    far = np.flatnonzero(is_far)
    is_few = len(np.unique(scan.points[far], axis=0)) <= max(1, FEW * len(usable))
    return far if is_few else none, outer[is_long & ~is_wide]
