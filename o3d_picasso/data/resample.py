"""Changes which vertices a scan has: fewer by merging, more by subdividing."""

import numpy as np
import torch
from jaxtyping import Bool, Float, Int, Int32

from o3d_picasso import ops
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.scan import MAX_VERTICES
from o3d_picasso.ops.graph import distinct_rows
from o3d_picasso.ops.voxels import MAX_EXTENT

GRAINS = 128  # positions along a voxel's side
MOST_HALVES = 2.2  # the faces that subdivision makes of nearly any shape, over the plain estimate
FACE_BYTES = 130  # at the peak of subdividing and welding
USUAL_GROWTH = 16  # a scan may always have this many times its faces, however large it is


def merge_vertices(
    scan: Scan, cells: Float[np.ndarray, "N 3"]
) -> tuple[Scan, Int32[np.ndarray, "N"]]:
    """Averages the vertices whose rows of `cells` are equal, keeping the order of their firsts."""
    return _merge(scan, *_distinct(cells))


def voxelise(scan: Scan, size: float) -> tuple[Scan, Int32[np.ndarray, "N"]]:
    """Averages the vertices in each cell. The result lies along a curve, whatever order it came in."""
    cells = np.floor(scan.points / np.float32(size))
    index, firsts = _distinct(cells)
    wrapped = torch.from_numpy(cells.take(firsts, 0)).add_(MAX_EXTENT // 2).remainder_(MAX_EXTENT)
    order = ops.voxelise(wrapped.int()).members.sources.numpy()
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    merged, index = _merge(scan, rank.take(index), firsts[order])
    # Decimation turns the least rounding error into another mesh, so no such error is left.
    grain = np.float32(size / GRAINS)
    merged.points = (merged.points / grain).round() * grain
    if merged.faces is not None:
        a, b, c = torch.from_numpy(merged.faces).long().T
        facets = c.argsort(stable=True)
        facets = facets[(a << 32 | b)[facets].argsort(stable=True)].numpy()
        merged.faces = merged.faces.take(facets, 0)
        merged.face_labels = None if merged.face_labels is None else merged.face_labels[facets]
    return merged, index


def _distinct(
    cells: Float[np.ndarray, "N 3"],
) -> tuple[Int32[np.ndarray, "N"], Int32[np.ndarray, "K"]]:
    bits = np.ascontiguousarray(cells + 0.0).view(np.int32)  # adding zero turns -0 into 0
    index, firsts = distinct_rows(torch.from_numpy(bits))
    return index.numpy(), firsts.numpy()


def _merge(
    scan: Scan, index: Int32[np.ndarray, "N"], firsts: Int32[np.ndarray, "K"]
) -> tuple[Scan, Int32[np.ndarray, "N"]]:
    """Mixed labels become -1."""
    merged = scan.take(firsts, index)
    if len(firsts) == len(index):
        return merged, index
    wide = index.astype(np.intp)
    counts = np.bincount(wide)[:, None]
    for key in ("points", "colors") if scan.colors is not None else ("points",):
        sums = np.column_stack([np.bincount(wide, column) for column in getattr(scan, key).T])
        setattr(merged, key, (sums / counts).astype(np.float32))
    for name, column in scan.attributes.items():
        merged.attributes[name] = (np.bincount(wide, column) / counts[:, 0]).astype(np.float32)
    for fine, coarse in (scan.labels, merged.labels), (scan.instances, merged.instances):
        if fine is not None and coarse is not None:
            np.maximum.at(coarse, wide, fine)
            coarse[wide[(fine >= 0) & (fine != coarse[wide])]] = -1
    return merged, index


def subdivide(scan: Scan, limit: float, memory: float) -> tuple[Scan, Int32[np.ndarray, "K"]]:
    """Halves edges until none is longer than `limit`. New vertices follow the old, and need welding.

    A new vertex has the label on which its edge's ends agree, or else none.

    Returns:
        The finer scan, and the face of `scan` on which each of the K new vertices lies.

    Raises:
        InputError: If that takes over `memory` gigabytes, and many times as much as `scan` itself.
    """
    faces, origins = scan.triangles, np.arange(len(scan.triangles), dtype=np.int32)
    lengths = _squared_edges(scan.points, faces)
    if (long := lengths.max(0, initial=0) > limit**2).any():
        _check_growth(scan, long, lengths[:, long].max(0), limit, memory)
    else:
        return scan, origins[:0]
    columns, done, hosts = scan.columns(), [], []
    while len(faces):
        done.append((faces[~long], origins[~long]))
        faces, origins, longest = faces[long], origins[long], lengths[:, long].argmax(0)
        a, b, c = (faces[np.arange(len(faces)), (longest + shift) % 3] for shift in range(3))
        middle = len(columns["points"]) + np.arange(len(faces), dtype=np.int32)
        for key, column in columns.items():
            added = _midway(key, column.take(a, 0), column.take(b, 0))
            columns[key] = np.concatenate([column, added])
        faces = np.concatenate([np.stack([a, middle, c], 1), np.stack([middle, b, c], 1)])
        hosts.append(origins)
        origins = np.tile(origins, 2)
        lengths = _squared_edges(columns["points"], faces)
        long = lengths.max(0) > limit**2
    faces, origins = (np.concatenate(parts) for parts in zip(*done, strict=True))
    face_labels = None if scan.face_labels is None else scan.face_labels[origins]
    return scan.with_columns(columns, faces=faces, face_labels=face_labels), np.concatenate(hosts)


def _squared_edges(
    points: Float[np.ndarray, "N 3"], faces: Int[np.ndarray, "M 3"]
) -> Float[np.ndarray, "3 M"]:
    edges = (points.take(faces[:, i], 0) - points.take(faces[:, (i + 1) % 3], 0) for i in range(3))
    return np.stack([np.einsum("md,md->m", edge, edge) for edge in edges])


def _midway(key: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f":
        return (a + b) / 2
    return a if key == "superpoints" else np.where(a == b, a, -1)


def _check_growth(
    scan: Scan,
    long: Bool[np.ndarray, "M"],
    squared: Float[np.ndarray, "K"],
    limit: float,
    memory: float,
) -> None:
    """Halving a face's length makes four faces of it, or three once it is narrower than `limit`."""
    lengths = np.sqrt(squared, dtype=np.float64)
    widths = 2 * np.linalg.norm(scan.area_vectors(long).astype(float), axis=1) / lengths
    power = np.log2(3)
    faces = MOST_HALVES * ((lengths / limit) ** power * (1 + widths / limit) ** (2 - power)).sum()
    allowed = max(memory * 1e9 / FACE_BYTES, USUAL_GROWTH * len(scan.triangles))
    if not faces < min(allowed, MAX_VERTICES):
        remedy = f"give --memory {np.ceil(faces * FACE_BYTES / 1e9):.0f}"
        raise InputError(
            f"{scan.name} has edges of up to {lengths.max():.3g}, and cutting them down to {limit}"
            f" (model.prepare.max_edge) would make about {faces:,.0f} faces: check its --units,"
            f" or {remedy if faces < MAX_VERTICES else 'cut it into parts'}"
        )
