"""A scan stood upright, as it is measured and shown."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Float64, Int

from o3d_picasso.data.frames import bounds
from o3d_picasso.data.pose import TURNS, Pose, are_rooms, find_pose
from o3d_picasso.data.strays import without_strays
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.palette import STRUCTURE


@dataclass(frozen=True, eq=False)
class Standing:
    scan: Scan  # in metres, level, centred in plan, and with its lowest floor at z = 0
    kept: Bool[np.ndarray, "N"]  # which of the original vertices it has: all but the strays
    pose: Pose
    origin: Float64[np.ndarray, "3"]  # among the pose's upright points

    @property
    def floors(self) -> list[float]:
        """The storeys' heights."""
        return [height - self.origin[2] for height in self.pose.floors]

    def storeys(self, points: Float[np.ndarray, "K 3"]) -> Int[np.ndarray, "K"]:
        """The storey of each point, counted from 0."""
        return self.pose.storeys(points + self.origin)

    def in_file(self, points: Float[np.ndarray, "K 3"]) -> Float64[np.ndarray, "K 3"]:
        """Where the points are in the file, though in metres and with its up axis called z."""
        return (points + self.origin) @ self.pose.rotation @ TURNS[self.pose.up].T


def stand(scan: Scan, must_be_sure: bool = False) -> Standing:
    """Stands a scan of rooms up as `predict` does, and takes any other as it is stored.

    Where a room's shape leaves its pose open, that is an error if the caller `must_be_sure`.
    """
    scan, kept, _ = without_strays(replace(scan, attributes={}))
    pose = Pose(scan.up or "z", scan.unit or 1.0, is_room=False)
    if {name.casefold() for name in scan.class_names} & {*STRUCTURE} or are_rooms([scan]):
        try:
            pose = find_pose(scan)
        except InputError:
            if must_be_sure:
                raise
    points = pose.upright(scan.points)
    low, high = bounds(points)
    if not pose.is_room:
        pose = replace(pose, floors=(float(low[2]),))
    origin = np.array([*(low[:2] + high[:2]) / 2, pose.floors[0]])
    points = (points - origin).astype(np.float32)
    return Standing(replace(scan, points=points, up="z", unit=1.0), kept, pose, origin)
