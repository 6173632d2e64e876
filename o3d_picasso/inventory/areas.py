"""How much scanned surface each class has, in a mesh or a cloud."""

import numpy as np
import torch
from jaxtyping import Float, Float64, Int

from o3d_picasso import ops
from o3d_picasso.data.thinning import thinned
from o3d_picasso.io import Scan

SPACING = 0.03  # metres between the points that a cloud is measured by
MOST_POINTS, NEIGHBOURS, BATCH = 300_000, 20, 1024
TURNS = np.linspace(0, 2 * np.pi, 25, endpoint=False, dtype=np.float32)
RIM = np.radians(130)  # a point with no neighbour in so wide an angle lies on the surface's rim
# With more of a cloud's area in cells of over so many square metres, gaps and surface look alike.
MOST_SPARSE, SPARSE = 0.2, 0.01
DIRECTIONS = np.stack([np.cos(TURNS), np.sin(TURNS)])


def surface_patches(
    scan: Scan, most_points: int = MOST_POINTS
) -> tuple[Float64[np.ndarray, "K"], Int[np.ndarray, "K"], Float[np.ndarray, "K 3"]]:
    """The area, label and position of each of K small patches that make up the surface.

    `scan` is finite and in metres. A cloud is thinned to `most_points` first.
    """
    if not len(scan.triangles):
        return _cloud_areas(scan, most_points), scan.vertex_labels(), scan.points
    areas = face_areas(scan)
    a, b, c = (scan.points.take(corner, 0).astype(float) for corner in scan.triangles.T)
    centres = (a + b + c) / 3
    # A double-sided mesh has each face twice.
    keys = (centres * 1e5).round().astype(np.int64) @ np.array([1, 2**21 + 17, 2**42 + 15])
    _, twins, copies = np.unique(keys, return_inverse=True, return_counts=True)
    areas /= copies[twins]
    if scan.face_labels is not None:
        return areas, scan.face_labels, centres
    return _shared_out(scan, areas), scan.vertex_labels(), scan.points


def is_too_sparse(areas: Float[np.ndarray, "N"]) -> bool:
    """Whether these `surface_patches` of a cloud are too large for their sum to be trusted."""
    return bool(areas[areas > SPARSE].sum() > MOST_SPARSE * areas.sum())


def class_shares(scan: Scan) -> Float64[np.ndarray, "classes"]:
    """Each class's share of the surface, quickly. Where there is none, its share of the vertices."""
    kept = scan.finite() & (scan.vertex_labels() >= 0)  # a result's strays have no label
    scan = scan if kept.all() else scan.select(kept)
    labels = scan.vertex_labels()
    if len(scan.triangles) and scan.face_labels is not None:
        areas, labels = face_areas(scan), scan.face_labels
    elif len(scan.triangles):
        areas = _shared_out(scan, face_areas(scan))
    else:
        points = scan.upright()
        areas = _cloud_areas(Scan(points - points[0]), 8000)
    weights = areas if areas.any() else None
    totals = np.bincount(labels.clip(min=-1) + 1, weights, len(scan.class_names) + 1)
    return totals[1:] / totals.sum()


def face_areas(mesh: Scan) -> Float64[np.ndarray, "M"]:
    vectors = mesh.area_vectors()
    return np.sqrt(np.einsum("md,md->m", vectors, vectors), dtype=float)


def _shared_out(mesh: Scan, areas: Float[np.ndarray, "M"]) -> Float64[np.ndarray, "N"]:
    """A third of each face's area goes to each of its corners."""
    return np.bincount(mesh.triangles.ravel(), areas.repeat(3), len(mesh.points)) / 3


def _cloud_areas(cloud: Scan, most_points: int) -> Float64[np.ndarray, "N"]:
    spacing = min(SPACING, np.ptp(cloud.points, axis=0).max() / 100)  # finer, for a small object
    sparse, index = thinned(Scan(cloud.points), most_points, spacing)
    if len(points := sparse.points) < 3:
        return np.zeros(len(index))
    near = ops.knn_search(torch.from_numpy(points), NEIGHBOURS + 1).sources.numpy()
    near = near.reshape(len(points), -1)
    areas = [
        _cell_areas(points[near[at : at + BATCH]] - points[at : at + BATCH, None])
        for at in range(0, len(points), BATCH)
    ]
    return (np.concatenate(areas) / np.bincount(index))[index]


def _cell_areas(offsets: Float[np.ndarray, "N K 3"]) -> Float[np.ndarray, "N"]:
    """The area of each point's Voronoi cell in its tangent plane, from its K neighbours' offsets.

    Such cells tile a surface however it was sampled, and noise across it adds nothing to them.
    """
    centred = offsets - offsets.mean(1, keepdims=True)
    tangents = np.linalg.eigh(centred.swapaxes(1, 2) @ centred)[1][..., 1:]
    flat = (offsets[:, 1:] @ tangents).swapaxes(0, 1)  # [K, N, 2], without the point itself
    squared = np.einsum("knd,knd->kn", flat, flat)[..., None] + np.float32(1e-20)
    to_bisector = 1 / (2 * flat @ DIRECTIONS / squared).max(0).clip(min=1e-9)
    reach = np.minimum(to_bisector**2, squared.max(0))

    angles = np.sort(np.arctan2(flat[..., 1], flat[..., 0]), 0)
    gaps = np.diff(angles, axis=0, append=angles[:1] + 2 * np.pi)
    widest = gaps.argmax(0)[None]
    gap, start = (np.take_along_axis(each, widest, 0).T for each in (gaps, angles))
    from_middle = np.abs((TURNS - start - gap / 2 + np.pi) % (2 * np.pi) - np.pi)
    covered = ((from_middle - gap / 2) / TURNS[1] + 0.5).clip(0, 1)
    return np.pi * (reach * np.where(gap > RIM, covered, 1)).mean(1)
