"""Makes the faces of a scanned room face its air, however the file wound them."""

import numpy as np
import torch
from jaxtyping import Float, Int32

from o3d_picasso import ops
from o3d_picasso.io import Scan
from o3d_picasso.ops.graph import distinct_rows
from o3d_picasso.ops.normals import SEEN_FROM_ABOVE, SEEN_FROM_BELOW
from o3d_picasso.ops.winding import consistent_winding

# What each cue counts for, beside a level surface that faces eye height.
FILE, MIDDLE = 1.3, 0.3


def facing_the_air(
    scan: Scan, heights: Float[np.ndarray, "N"]
) -> tuple[Scan, Int32[np.ndarray, "K"]]:
    """`scan` with one side of each face, wound consistently, and the numbers of those faces.

    `scan` is in metres with z up, and `heights` are above the floor. A file that is wound well
    stays as it is.
    """
    points = torch.from_numpy(scan.points)
    welded = distinct_rows((points + 0).view(torch.int32))  # adding zero turns -0 into 0
    a, b, c = welded[0].numpy().take(scan.triangles.T)
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    kept = distinct_rows(torch.from_numpy(np.stack([low, a ^ b ^ c, high], 1)))[1].numpy()
    faces = np.stack([a[kept], b[kept], c[kept]], 1)
    mesh = ops.Mesh(points[welded[1]], torch.from_numpy(faces))
    piece, sign = (each.numpy() for each in consistent_winding(mesh))

    normals, areas = mesh.normals.numpy(), mesh.areas.numpy()
    corners = mesh.vertices.numpy().take(faces[:, 0], 0)
    corners[:, 2] = heights.take(scan.triangles[kept, 0])
    side = np.float32(corners[:, 2] < SEEN_FROM_ABOVE) - (corners[:, 2] > SEEN_FROM_BELOW)
    level = side * normals[:, 2] * (np.abs(normals[:, 2]) > 0.9)
    towards = np.median(corners[:: 1 + len(corners) // 1000], 0) - corners
    middle = np.einsum("md,md->m", normals, towards)
    middle /= np.sqrt(np.einsum("md,md->m", towards, towards)) + 1e-9
    cues = level + MIDDLE * middle
    # The file's winding is trusted if it follows the cues, or reverses them, and has no seams.
    agreement = (areas * cues).sum() / ((areas * np.abs(cues)).sum() + 1e-30)
    unanimity = np.abs(np.bincount(piece, areas * sign)).sum() / (areas.sum() + 1e-30)
    trust = np.sign(agreement) * _ramp(abs(agreement), 0.3, 0.6) * _ramp(unanimity, 0.9, 0.98)
    votes = np.bincount(piece, areas * sign * (cues + FILE * trust))
    turned = votes.take(piece) * sign < 0

    scan = scan.with_faces(kept)
    scan.triangles[turned] = scan.triangles[turned, ::-1]
    return scan, kept


def _ramp(value: float, low: float, high: float) -> float:
    return float(np.interp(value, [low, high], [0, 1]))
