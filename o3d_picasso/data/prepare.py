"""What is done to a scan once: moving it into the network's frame, welding, voxelising and meshing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Int32
from pydantic import NonNegativeFloat, PositiveFloat

from o3d_picasso import ops
from o3d_picasso.data.attributes import inputs_of, with_turned_normals
from o3d_picasso.data.frames import Frame, in_frame, is_inside_out
from o3d_picasso.data.resample import merge_vertices, subdivide, voxelise
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.scan import numbered


@dataclass(frozen=True)
class PreparationSettings:
    """Lengths are in the frame's units, after `scale`."""

    frame: Frame = "room"
    scale: PositiveFloat = 1.0
    voxel_size: NonNegativeFloat = 0.0  # 0 welds equal positions only
    max_edge: NonNegativeFloat = 0.0  # 0 leaves large triangles whole


@dataclass(eq=False)
class Prepared:
    """What the network sees of a scan, and how its answers get back to the original."""

    scan: Scan
    source: Int32[np.ndarray, "N"]  # each original vertex's prepared one, or -1 if it is not finite
    facing: Float[np.ndarray, "3"]  # the side from which the objects were scanned, as a unit vector


def prepare(
    scan: Scan,
    settings: PreparationSettings,
    needs_faces: bool = False,
    attributes: Sequence[str] = (),
) -> Prepared:
    """A cloud is meshed if the network `needs_faces`, or if `max_edge` is to fill its gaps.

    Of the scan's attributes, only those named in `attributes` are kept.
    """
    finite = scan.finite()
    scan = replace(scan, attributes=inputs_of(scan, attributes))
    scan = scan if finite.all() else scan.select(finite)
    if scan.colors is not None and not np.isfinite(scan.colors).all():
        raise InputError(f"{scan.name} has colours that are not finite")
    scan.instances = scan.distinct_instances()
    scan.superpoints = None if scan.superpoints is None else numbered(scan.superpoints)

    index = np.arange(len(scan.points), dtype=np.int32)
    to_mesh = not len(scan.triangles) and (needs_faces or settings.max_edge)
    if (
        to_mesh and settings.frame == "shape"
    ):  # this frame measures the surface, so that comes first
        scan, index = _meshed(_placed(scan, "centred", 1.0), 0.0, room=False)
    scan = _placed(scan, settings.frame, settings.scale)
    if to_mesh and settings.frame != "shape":
        scan, index = _meshed(scan, settings.voxel_size, room=True)
    if settings.max_edge:
        scan = subdivide(scan, settings.max_edge)
    scan, merged = _welded(scan, settings.voxel_size)
    if is_inside_out(scan, settings.frame):
        scan.faces = scan.triangles[:, ::-1].copy()
    source = np.full(len(finite), -1, np.int32)
    source[finite] = merged.take(index)
    return Prepared(scan, source, _facing(scan))


def _placed(scan: Scan, frame: Frame, scale: float) -> Scan:
    points = in_frame(scan, frame)
    points *= scale
    scan = with_turned_normals(scan, Scan(np.eye(3), up=scan.up).upright().T)
    return replace(scan, points=points.astype(np.float32), up="z", unit=1.0)


def _welded(scan: Scan, voxel_size: float) -> tuple[Scan, Int32[np.ndarray, "N"]]:
    return voxelise(scan, voxel_size) if voxel_size else merge_vertices(scan, scan.points)


def _meshed(cloud: Scan, voxel_size: float, room: bool) -> tuple[Scan, Int32[np.ndarray, "N"]]:
    cloud, index = _welded(cloud, voxel_size)
    faces = ops.triangulate(torch.from_numpy(cloud.points), room=room).numpy()
    return replace(cloud, faces=faces, face_labels=None), index


def _facing(scan: Scan) -> Float[np.ndarray, "3"]:
    """The objects' mean normal; straight up where that is unknown, or points down."""
    total = np.zeros(3)
    if scan.instances is not None:
        total += scan.area_vectors(scan.instances[scan.triangles[:, 0]] >= 0).sum(0)
    return total / np.linalg.norm(total) if total[2] > 0 else np.array([0.0, 0.0, 1.0])
