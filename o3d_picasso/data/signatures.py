"""Heat kernel signatures (Sun et al. 2009), which describe a shape whatever its pose.

The costly part, the Laplacian's eigenbasis, is found once. A deformed copy of the shape then gets
its own signatures from a small eigenproblem within that basis.
"""

import numpy as np
from jaxtyping import Float, Float32
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

from o3d_picasso.io import Scan
from o3d_picasso.nn.batch import SIGNATURES
from o3d_picasso.threads import serial_blas

EIGENPAIRS = 48
# For a surface of unit area. Shorter times show details that do not carry over to other shapes.
TIMES = np.geomspace(0.008, 1, SIGNATURES)
SCRAP = 0.02  # of the area: a smaller loose piece would waste an eigenpair, and is left out


def _laplacian(scan: Scan) -> tuple[sparse.csr_array, Float[np.ndarray, "N"]]:
    """The cotangent stiffness matrix, and each vertex's share of the area."""
    count, faces = len(scan.points), scan.triangles
    corners = scan.points.astype(np.float64)[faces]
    ahead, behind = (np.roll(corners, shift, 1) - corners for shift in (-1, 1))
    doubled = np.linalg.norm(np.cross(ahead[:, 0], behind[:, 0]), axis=1)
    # Bounding a sliver's area from below, not its cotangents, keeps the matrix semi-definite.
    floor = 1e-3 * np.einsum("fsd,fsd->f", ahead, ahead) + 1e-300
    w = (
        np.einsum("fsd,fsd->fs", ahead, behind) / (2 * np.maximum(doubled, floor))[:, None]
    ).ravel()
    i, j = np.roll(faces, -1, 1).ravel(), np.roll(faces, 1, 1).ravel()
    stiffness = sparse.csr_array(
        (np.r_[-w, -w, w, w], (np.r_[i, j, i, j], np.r_[j, i, i, j])), (count, count)
    )
    return stiffness, np.bincount(faces.ravel(), doubled.repeat(3), count) / (
        3 * doubled.sum() + 1e-300
    )


@serial_blas()
def eigenbasis(scan: Scan) -> Float32[np.ndarray, "N K"]:
    """The smoothest functions on the surface. They are zero on loose scraps."""
    stiffness, mass = _laplacian(scan)
    _, piece = sparse.csgraph.connected_components(stiffness != 0, directed=False)
    piece_mass = np.bincount(piece, mass)
    solid = np.flatnonzero((piece_mass[piece] >= min(SCRAP, piece_mass.max())) & (mass > 0))
    scale = sparse.diags_array(np.maximum(mass[solid], 1e-3 / len(mass)) ** -0.5)
    symmetric = (scale @ stiffness[solid][:, solid] @ scale).tocsc()
    if len(solid) <= 4 * EIGENPAIRS:
        vectors = np.linalg.eigh(symmetric.toarray())[1][:, :EIGENPAIRS]
    else:
        start = np.random.default_rng(0).standard_normal(len(solid))
        vectors = eigsh(symmetric, EIGENPAIRS, sigma=-1.0, v0=start, tol=1e-6)[1]
    basis = np.zeros((len(mass), EIGENPAIRS), np.float32)
    basis[solid, : vectors.shape[1]] = scale @ vectors
    return basis


@serial_blas()
def heat_signatures(
    scan: Scan, basis: Float[np.ndarray, "N K"], growth: Float[np.ndarray, "N"] | float = 1.0
) -> Float32[np.ndarray, "N S"]:
    """The logarithm of the heat left at each vertex after each time, relative to the mean.

    `growth` multiplies the area around each vertex, as if the surface were stretched evenly there.
    """
    stiffness, mass = _laplacian(scan)
    mass = mass * growth / (np.sum(mass * growth) + 1e-300)
    basis = basis.astype(np.float64)
    energy, gram = basis.T @ (stiffness @ basis), basis.T @ (mass[:, None] * basis)
    # Functions that vanish on what a crop has left get a vast eigenvalue, and so drop out.
    identity = np.eye(len(gram))
    values, vectors = linalg.eigh(energy + 1e-3 * identity, gram + 1e-9 * identity)
    decay = np.exp(-np.outer(values - values[0], TIMES))
    heat = (basis @ vectors) ** 2 @ (decay / decay.sum(0))
    return np.log(np.where(heat > 0, heat, 1).clip(1e-3, 1e3)).astype(np.float32)
