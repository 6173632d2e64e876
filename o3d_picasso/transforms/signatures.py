"""Heat kernel signatures (Sun et al. 2009), which describe a shape whatever its pose."""

import numpy as np
from jaxtyping import Float32
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

from o3d_picasso.io import Scan
from o3d_picasso.nn.batch import SIGNATURES

EIGENPAIRS = 64
TIMES = np.geomspace(0.002, 0.5, SIGNATURES)  # for a surface of unit area


def heat_signatures(scan: Scan) -> Float32[np.ndarray, "N S"]:
    """The logarithm of the heat left at each vertex after each time, relative to the mean."""
    count, faces = len(scan.points), scan.triangles
    corners = scan.points.astype(np.float64)[faces]
    ahead, behind = (np.roll(corners, shift, 1) - corners for shift in (-1, 1))
    doubled = np.linalg.norm(np.cross(ahead[:, 0], behind[:, 0]), axis=1)
    if not doubled.sum() > 0:
        return np.zeros((count, SIGNATURES), np.float32)
    # Bounding a sliver's area from below, not its cotangents, keeps the Laplacian semi-definite.
    floor = 1e-3 * (ahead**2).sum((1, 2)) + 1e-300
    cotangents = (ahead * behind).sum(2) / np.maximum(doubled, floor)[:, None]
    ends = np.roll(faces, -1, 1).ravel(), np.roll(faces, 1, 1).ravel()
    weights = sparse.coo_array((cotangents.ravel() / 2, ends), (count, count))
    weights = weights + weights.T
    mass = np.bincount(faces.ravel(), doubled.repeat(3), count) / (3 * doubled.sum())

    # Loose scraps would each take an eigenpair of their own: leave them out, at the mean.
    _, piece = sparse.csgraph.connected_components(weights != 0, directed=False)
    piece_mass = np.bincount(piece, mass)
    solid = np.flatnonzero((piece_mass[piece] >= min(0.02, piece_mass.max())) & (mass > 0))
    scale = sparse.diags_array(np.maximum(mass[solid], 1e-3 / count) ** -0.5)
    stiffness = (sparse.diags_array(weights.sum(1)) - weights).tocsr()[solid][:, solid]
    laplacian = (scale @ stiffness @ scale).tocsc()
    if len(solid) <= 4 * EIGENPAIRS:
        values, vectors = linalg.eigh(
            laplacian.toarray(), subset_by_index=(0, min(EIGENPAIRS, len(solid)) - 1)
        )
    else:
        start = np.random.default_rng(0).standard_normal(len(solid))
        values, vectors = eigsh(laplacian, EIGENPAIRS, sigma=-1.0, v0=start, tol=1e-6)
    decay = np.exp(-np.outer(values, TIMES))
    signatures = np.zeros((count, SIGNATURES), np.float32)
    signatures[solid] = np.log(np.maximum((scale @ vectors) ** 2 @ decay / decay.sum(0), 1e-3))
    return signatures
