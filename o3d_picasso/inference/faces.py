"""A class for each face, from the scores of the vertices on it."""

import numpy as np
from jaxtyping import Int32

from o3d_picasso.data import Prepared
from o3d_picasso.inference.scores import ClassScores
from o3d_picasso.io import Scan

SCORES_AT_ONCE = 2**22


def face_labels(
    scan: Scan, labels: Int32[np.ndarray, "N"], scores: ClassScores, prepared: Prepared
) -> Int32[np.ndarray, "M"]:
    """Each face's class, or -1 if it touches a stray.

    A face that was subdivided takes the commonest class over its whole area. Any other takes its
    corners' class or, where they differ, the best of their summed logits.

    Args:
        labels: Those of the scan's own vertices.
        scores: Those of the prepared vertices.
    """
    a, b, c = (labels.take(corner) for corner in scan.triangles.T)
    found = np.minimum(np.minimum(a, b), c)
    mixed = np.flatnonzero(((a != b) | (a != c)) & (found >= 0))
    shared = scores.shared_by(prepared.source)
    for faces in np.array_split(mixed, 1 + len(mixed) * scores.class_count // SCORES_AT_ONCE):
        a, b, c = (shared.log_rows(corner) for corner in scan.triangles[faces].T)
        found[faces] = (a + b + c).argmax(1)

    hosts, vertices = prepared.interiors
    # The corners' class gets two votes, which settle a face with few vertices inside it.
    pairs = hosts.astype(np.int64) * scores.class_count + scores.labels().take(vertices)
    pairs, votes = np.unique(pairs, return_counts=True)
    faces, classes = np.divmod(pairs, scores.class_count)
    votes += 2 * (classes == found[faces])
    order = np.argsort(votes, kind="stable")
    order = order[votes[order] > 2]
    found[faces[order]] = classes[order]  # the last, with the most votes, stays
    return found
