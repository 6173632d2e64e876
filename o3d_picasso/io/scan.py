"""The record of one scan."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Float32, Int, Int32

from o3d_picasso.errors import InputError

PER_VERTEX = ("points", "colors", "labels", "instances", "superpoints", "basis", "signatures")


def numbered(ids: Int[np.ndarray, "N"]) -> Int32[np.ndarray, "N"]:
    """The same groups, numbered from 0. Any negative id becomes -1."""
    inverse = np.unique(np.append(ids.clip(min=-1), -1), return_inverse=True)[1]
    return inverse[:-1].astype(np.int32) - 1


@dataclass(eq=False)
class Scan:
    """A mesh or a point cloud. What it lacks is None; -1 means no label, or no instance."""

    points: Float[np.ndarray, "N 3"]
    faces: Int32[np.ndarray, "M 3"] | None = None
    colors: Float32[np.ndarray, "N 3"] | None = None  # 0 to 1
    labels: Int32[np.ndarray, "N"] | None = None
    face_labels: Int32[np.ndarray, "M"] | None = None
    instances: Int32[np.ndarray, "N"] | None = None
    superpoints: Int32[np.ndarray, "N"] | None = None
    basis: Float32[np.ndarray, "N K"] | None = None  # the Laplacian's, for heat signatures
    signatures: Float32[np.ndarray, "N S"] | None = None
    name: str = "the scan"

    def __post_init__(self) -> None:
        wide = np.asarray(self.points).dtype != np.float32
        self.points = self._checked("points", np.float64 if wide else np.float32, None, 3)
        self.faces = self._checked("faces", np.int32, None, 3)
        count = len(self.points)
        self.colors = self._checked("colors", np.float32, count, 3)
        self.labels = self._checked("labels", np.int32, count)
        self.instances = self._checked("instances", np.int32, count)
        self.superpoints = self._checked("superpoints", np.int32, count)
        self.face_labels = self._checked("face_labels", np.int32, len(self.triangles))
        for index in (self.triangles.min(), self.triangles.max()) if len(self.triangles) else ():
            if not 0 <= index < count:
                raise InputError(
                    f"{self.name}: face index {index} is out of range for {count} vertices"
                )

    @property
    def triangles(self) -> Int32[np.ndarray, "M 3"]:
        """`faces`, or none of them for a cloud."""
        return np.empty((0, 3), np.int32) if self.faces is None else self.faces

    def distinct_instances(self) -> Int32[np.ndarray, "N"] | None:
        """The instances numbered from 0. Files may count them within each class, so classes differ."""
        if self.instances is None:
            return None
        labels = 0 if self.labels is None else self.labels.astype(np.int64) + 2**31
        return numbered(
            np.where(self.instances < 0, -1, (self.instances.astype(np.int64) << 32) + labels)
        )

    def take(self, kept: Int[np.ndarray, "K"], index: Int[np.ndarray, "N"]) -> "Scan":
        """The vertices `kept`. `index` is each old vertex's new one, or -1 to drop its faces."""
        columns = {key: getattr(self, key) for key in PER_VERTEX}
        changes = {key: value[kept] for key, value in columns.items() if value is not None}
        if self.faces is not None:
            a, b, c = index[self.faces.T]
            whole = (a != b) & (b != c) & (a != c) & (a >= 0) & (b >= 0) & (c >= 0)
            changes["faces"] = np.stack([a[whole], b[whole], c[whole]], 1)
            if self.face_labels is not None:
                changes["face_labels"] = self.face_labels[whole]
        return replace(self, **changes)

    def select(self, mask: Bool[np.ndarray, "N"]) -> "Scan":
        """The marked vertices, with the faces that lie wholly among them."""
        return self.take(np.flatnonzero(mask), np.where(mask, mask.cumsum(dtype=np.int32) - 1, -1))

    def _checked(self, key: str, dtype: Any, *shape: int | None) -> Any:
        if getattr(self, key) is None:
            return None
        given = np.asarray(getattr(self, key))
        if given.ndim != len(shape) or any(
            n not in (None, size) for n, size in zip(shape, given.shape, strict=True)
        ):
            wanted = ", ".join("any" if n is None else str(n) for n in shape)
            raise InputError(
                f"{self.name}: {key} must have shape [{wanted}], not {list(given.shape)}"
            )
        with np.errstate(invalid="ignore"):
            array = np.ascontiguousarray(given, dtype)
        if dtype == np.int32 and given.dtype != np.int32 and (array != given).any():
            raise InputError(
                f"{self.name}: {key} must be 32-bit integers, not {given[array != given][0]}"
            )
        return array
