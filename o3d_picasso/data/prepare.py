"""What is done to a scan once: moving it into the network's frame, welding, voxelising and meshing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from jaxtyping import Float, Int32
from pydantic import NonNegativeFloat, PositiveFloat

from o3d_picasso import ops
from o3d_picasso.data.attributes import inputs_of, with_turned_normals
from o3d_picasso.data.frames import Frame, bounds, in_frame, is_inside_out
from o3d_picasso.data.pose import Pose, find_pose
from o3d_picasso.data.resample import merge_vertices, subdivide, voxelise
from o3d_picasso.data.strays import without_strays
from o3d_picasso.data.winding import facing_the_air
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.scan import numbered

MEMORY = 1.5  # gigabytes for subdivision, and for the network's work on one tile
STOREY_GAP = 4.0  # metres between storeys that are laid side by side


@dataclass(frozen=True)
class PreparationSettings:
    """Lengths are in the frame's units, after `scale`."""

    frame: Frame = "room"
    scale: PositiveFloat = 1.0
    voxel_size: NonNegativeFloat = 0.0  # 0 welds equal positions only
    max_edge: NonNegativeFloat = 0.0  # 0 leaves large triangles whole
    # Whether scans are rooms, and so are stood up. By default the training scans decide.
    upright: bool | None = None

    def __post_init__(self) -> None:
        if self.upright and not self.may_be_rooms:
            raise ValueError("upright needs a scale of 1, and a frame of room or centred")

    @property
    def may_be_rooms(self) -> bool:
        return self.frame != "shape" and self.scale == 1


@dataclass(eq=False)
class Prepared:
    """What the network sees of a scan, and how its answers get back to the original."""

    scan: Scan
    source: Int32[np.ndarray, "N"]  # each original vertex's prepared one, or -1 for a stray
    facing: Float[np.ndarray, "3"]  # the side from which the objects were scanned, as a unit vector
    # For each vertex that subdivision added: its original face, and its prepared vertex.
    interiors: Int32[np.ndarray, "2 A"] = field(default_factory=lambda: np.empty((2, 0), np.int32))
    storeys: Int32[np.ndarray, "K"] | None = None  # each prepared vertex's, if there are several
    pose: Pose | None = None  # if the scan was stood up


def prepare(
    scan: Scan,
    settings: PreparationSettings,
    needs_faces: bool = False,
    attributes: Sequence[str] = (),
    pose: Pose | None = None,
    memory: float = MEMORY,
) -> Prepared:
    """Makes `scan` what a network sees.

    Args:
        needs_faces: Whether to mesh a cloud. It is also meshed if `max_edge` is to fill its gaps.
        attributes: Those of the scan to keep.
        pose: How the scan stands, if that has been found already.
        memory: Gigabytes that subdivision may take.
    """
    pose = pose or (find_pose(scan) if settings.upright else None)
    scan = replace(scan, attributes=inputs_of(scan, attributes))
    scan, kept, faces = without_strays(scan, only_not_finite=settings.frame == "shape")
    if scan.colors is not None and not np.isfinite(scan.colors).all():
        raise InputError(f"{scan.name} has colours that are not finite")
    scan.instances = scan.distinct_instances()
    scan.superpoints = None if scan.superpoints is None else numbered(scan.superpoints)

    index, is_mesh = np.arange(len(scan.points), dtype=np.int32), len(scan.triangles) > 0
    to_mesh = not is_mesh and (needs_faces or settings.max_edge)
    # The frame of a shape measures its surface, so that comes first.
    if to_mesh and settings.frame == "shape":
        scan, index = _meshed(_placed(scan, "centred", 1.0)[0], 0.0, room=False)
    scan, levels = _placed(scan, settings.frame, settings.scale, pose)
    if to_mesh and settings.frame != "shape":
        scan, index = _meshed(scan, settings.voxel_size, room=True, levels=levels)
    elif is_mesh and levels:
        scan, sides = facing_the_air(scan, levels.heights(scan.points))
        faces = faces.take(sides)
    count, hosts = len(scan.points), faces[:0]
    if settings.max_edge:
        scan, hosts = subdivide(scan, settings.max_edge, memory)
    storeys = levels.storeys(scan.points) if levels and len(levels.floors) > 1 else None
    if levels and storeys is not None:
        scan = _side_by_side(scan, storeys, levels.floors)
    scan, merged = _welded(scan, settings.voxel_size)
    if not pose and is_inside_out(scan, settings.frame):
        scan.faces = scan.triangles[:, ::-1].copy()

    prepared = Prepared(scan, np.full(len(kept), -1, np.int32), _facing(scan), pose=pose)
    prepared.source[kept] = merged.take(index)
    if is_mesh:
        prepared.interiors = np.stack([faces.take(hosts), merged[count:]])
    if storeys is not None:
        prepared.storeys = np.empty(len(scan.points), np.int32)
        prepared.storeys[merged] = storeys
    return prepared


def _placed(
    scan: Scan, frame: Frame, scale: float, pose: Pose | None = None
) -> tuple[Scan, Pose | None]:
    """The scan in `frame`. With a `pose`, also the heights of its floors there."""
    if pose:
        points = pose.upright(scan.points)
        if frame == "room":
            origin = np.append(bounds(points)[:, :2].mean(0), pose.floors[0])
        else:
            origin = points.mean(0) - [0, 0, np.take(pose.floors, pose.storeys(points)).mean()]
            origin[2] += pose.floors[0]
        points -= origin
    else:
        points = in_frame(scan, frame)
        points *= scale
    scan = with_turned_normals(scan, (pose or Pose(scan.up or "z")).rotation)
    levels = pose and Pose(floors=tuple(np.subtract(pose.floors, origin[2]).tolist()))
    return replace(scan, points=points.astype(np.float32), up="z", unit=1.0), levels


def _side_by_side(scan: Scan, storeys: Int32[np.ndarray, "N"], floors: Sequence[float]) -> Scan:
    """Takes each storey down to the ground, and away along x, so that it is a room of its own."""
    pitch = np.ptp(scan.points[:, 0]) + STOREY_GAP
    shifts = [[storey * pitch, 0, floors[0] - floor] for storey, floor in enumerate(floors)]
    scan = replace(scan, points=scan.points + np.array(shifts, np.float32).take(storeys, 0))
    a, b, c = storeys.take(scan.triangles.T)
    return scan.with_faces((a == b) & (a == c))


def _welded(scan: Scan, voxel_size: float) -> tuple[Scan, Int32[np.ndarray, "N"]]:
    return voxelise(scan, voxel_size) if voxel_size else merge_vertices(scan, scan.points)


def _meshed(
    cloud: Scan, voxel_size: float, room: bool, levels: Pose | None = None
) -> tuple[Scan, Int32[np.ndarray, "N"]]:
    cloud, index = _welded(cloud, voxel_size)
    heights = torch.from_numpy(levels.heights(cloud.points)) if levels else None
    faces = ops.triangulate(torch.from_numpy(cloud.points), room=room, heights=heights).numpy()
    return replace(cloud, faces=faces, face_labels=None), index


def _facing(scan: Scan) -> Float[np.ndarray, "3"]:
    """The objects' mean normal; straight up where that is unknown, or points down."""
    total = np.zeros(3)
    if scan.instances is not None:
        total += scan.area_vectors(scan.instances[scan.triangles[:, 0]] >= 0).sum(0)
    return total / np.linalg.norm(total) if total[2] > 0 else np.array([0.0, 0.0, 1.0])
