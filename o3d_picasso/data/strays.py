"""Vertices that lie far from the rest of a scan, such as missed returns stored at 0, 0, 0."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool

from o3d_picasso.io import Scan

SAMPLE = 4096
FAR = 20  # times the radius that holds most of the scan
FEW = 0.005  # of the distinct vertices: any more that are far away are another part of the scan
SPIKE_LENGTH, SPIKE_WIDTH = 1.5, 0.01  # relative to that radius, and to the spike's own length


def without_strays(scan: Scan) -> tuple[Scan, Bool[np.ndarray, "N"]]:
    """`scan` less its strays and the spikes that reach out to them, and which vertices are left.

    A vertex that is not finite is a stray too.
    """
    kept = scan.finite()
    if not kept.all():
        scan = scan.select(kept)
    some = np.unique(scan.points[:: 1 + len(scan.points) // SAMPLE], axis=0)
    centre = np.median(some, axis=0)
    radius = np.quantile(np.linalg.norm(some - centre, axis=1), 0.85, method="lower")
    offsets = scan.points - centre
    distances = np.sqrt(np.einsum("nd,nd->n", offsets, offsets))
    if not 0 < SPIKE_LENGTH * radius < distances.max():
        return scan, kept

    far = distances > FAR * radius
    if scan.faces is not None:
        a, b, c = ((distances > SPIKE_LENGTH * radius).take(corner) for corner in scan.faces.T)
        outer = np.flatnonzero(a | b | c)
        corners = offsets[scan.faces[outer]]
        edges = np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2)
        longest, shortest = edges.max(1), edges.min(1)
        # A CAD model's wall may dwarf its detailed furniture, but its faces are wide.
        is_wide = shortest > SPIKE_WIDTH * longest
        far[scan.faces[outer[is_wide & (longest > radius)]]] = False
        sound = np.ones(len(scan.faces), bool)
        sound[outer[~is_wide & (longest > SPIKE_LENGTH * radius)]] = False
        labels = None if scan.face_labels is None else scan.face_labels[sound]
        scan = replace(scan, faces=scan.faces[sound], face_labels=labels)
    if 0 < len(np.unique(scan.points[far], axis=0)) <= max(1, FEW * len(far)):
        scan = scan.select(~far)
        kept[kept] = ~far
    return scan, kept
