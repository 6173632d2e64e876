"""The record of one scan."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float32, Float64, Int, Int32

from o3d_picasso.errors import InputError


class VertexField(NamedTuple):
    """How a field of `Scan` that has a row for each vertex is stored."""

    dtype: Any
    row: tuple[int | None, ...] = ()  # a row's shape, where None is any size
    column: str | None = None  # its name in a file, if it is one column there


VERTEX_FIELDS = {
    "points": VertexField(np.float64, (3,)),  # but float32 stays so
    "colors": VertexField(np.float32, (3,)),
    "labels": VertexField(np.int32, column="label"),
    "instances": VertexField(np.int32, column="instance"),
    "confidences": VertexField(np.float32, column="confidence"),
    "superpoints": VertexField(np.int32, column="superpoint"),
    "basis": VertexField(np.float32, (None,)),
    "signatures": VertexField(np.float32, (None,)),
}
FILE_COLUMNS = {key: each.column for key, each in VERTEX_FIELDS.items() if each.column}
MAX_VERTICES = 500_000_000
MAX_FACES = 700_000_000  # three times this still fits a 32-bit index
MAX_COORDINATE = 1e12
UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
# For each axis that may point up, the axes that become x, y and z. None of these mirrors a scan.
UP_AXES = {
    **{"z": ("x", "y", "z"), "y": ("x", "-z", "y"), "x": ("y", "z", "x")},
    **{"-z": ("x", "-y", "-z"), "-y": ("x", "z", "-y"), "-x": ("z", "y", "-x")},
}


def numbered(ids: Int[np.ndarray, "N"]) -> Int32[np.ndarray, "N"]:
    """The same groups, numbered from 0. Any negative id becomes -1."""
    if ids.max(initial=0) < 8 * len(ids):  # a table is faster than a sort
        shifted = ids.clip(min=-1).astype(np.intp) + 1
        present = np.bincount(shifted, minlength=1) > 0
        present[0] = True
        return (present.cumsum(dtype=np.int32) - 2).take(shifted)
    inverse = np.unique(np.append(ids.clip(min=-1), -1), return_inverse=True)[1]
    return inverse[:-1].astype(np.int32) - 1


@dataclass(eq=False)
class Scan:
    """A mesh or a point cloud, as NumPy arrays.

    Only `points` is required, and an array that the scan lacks is None. In the labels and
    instances, -1 means none.

    Attributes:
        points: [N, 3] Positions, as float32 or float64.
        faces: [M, 3] Vertex indices, for a mesh.
        colors: [N, 3] From 0 to 1.
        labels: [N] Each vertex's class.
        face_labels: [M] Each face's class.
        instances: [N] Each vertex's object.
        superpoints: [N] Each vertex's superpoint.
        basis: [N, K] The Laplacian's basis, from which heat signatures are made.
        signatures: [N, S] Heat kernel signatures.
        name: What messages call the scan, usually its path.
        confidences: [N] The confidence of each predicted label.
        class_names: The name of each label.
        up: The axis that points up, such as "z" or "-y", if you or the file stated it.
        unit: The length of one unit in metres, if you or the file stated it.
        attributes: A file's other numeric columns, such as intensity, each [N], by lower-case name.
        notes: Small JSON values, which saved files keep.
        header: A LAS file's header, with which a result is written.
    """

    points: Float[np.ndarray, "N 3"]
    faces: Int32[np.ndarray, "M 3"] | None = None
    colors: Float32[np.ndarray, "N 3"] | None = None
    labels: Int32[np.ndarray, "N"] | None = None
    face_labels: Int32[np.ndarray, "M"] | None = None
    instances: Int32[np.ndarray, "N"] | None = None
    superpoints: Int32[np.ndarray, "N"] | None = None
    basis: Float32[np.ndarray, "N K"] | None = None
    signatures: Float32[np.ndarray, "N S"] | None = None
    name: str = "the scan"
    confidences: Float32[np.ndarray, "N"] | None = None
    class_names: tuple[str, ...] = ()
    up: str | None = None
    unit: float | None = None
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    header: Any = None

    def __post_init__(self) -> None:
        is_single = np.asarray(self.points).dtype == np.float32
        self.points = self._checked("points", np.float32 if is_single else np.float64, None, 3)
        self.faces = self._checked("faces", np.int32, None, 3)
        count = len(self.points)
        if count > MAX_VERTICES or len(self.triangles) > MAX_FACES:
            raise InputError(
                f"{self.name} is past the limit of {MAX_VERTICES:,} vertices and {MAX_FACES:,} faces"
            )
        if self.up not in (None, *UP_AXES) or not (self.unit is None or 0 < self.unit < np.inf):
            raise InputError(
                f"{self.name}: up must be one of {', '.join(UP_AXES)} and the unit positive,"
                f" not {self.up} and {self.unit}"
            )
        for key, (dtype, row, _) in VERTEX_FIELDS.items():
            if key != "points":
                setattr(self, key, self._checked(key, dtype, count, *row))
        self.attributes = {
            name.lower(): self._checked_attribute(name, np.asarray(column))
            for name, column in self.attributes.items()
        }
        self.notes = dict(self.notes)  # so that a copy made by `replace` has its own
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

    def columns(self) -> dict[str, Any]:
        """The arrays that have a row for each vertex: the fields by name, then the attributes."""
        fields = {key: value for key in VERTEX_FIELDS if (value := getattr(self, key)) is not None}
        return fields | self.attributes

    def with_columns(self, columns: Mapping[str, Any], **changes: Any) -> "Scan":
        """A copy in which `columns`, named as by `columns()`, and other fields are replaced."""
        fields = {key: value for key, value in columns.items() if key in VERTEX_FIELDS}
        others = {key: value for key, value in columns.items() if key not in VERTEX_FIELDS}
        return replace(self, **fields, attributes=self.attributes | others, **changes)

    def scored_labels(self) -> Int32[np.ndarray, "rows"]:
        """What the scan is scored on: its vertices' labels, or else its faces'."""
        labels = self.face_labels if self.labels is None else self.labels
        return np.full(len(self.points), -1, np.int32) if labels is None else labels

    def vertex_labels(self) -> Int32[np.ndarray, "N"]:
        """`labels`, or else for each vertex the label of one of its faces."""
        if self.labels is not None:
            return self.labels
        labels = np.full(len(self.points), -1, np.int32)
        if self.face_labels is not None:
            labels[self.triangles[self.face_labels >= 0]] = self.face_labels[
                self.face_labels >= 0, None
            ]
        return labels

    def finite(self) -> Bool[np.ndarray, "N"]:
        """Which vertices have coordinates. It is an error if none has, or if any is vast."""
        x, y, z = np.isfinite(self.points).T
        if not (finite := x & y & z).any():
            raise InputError(f"{self.name} has no vertex with finite coordinates")
        reach = np.abs(self.points if finite.all() else self.points[finite]).max()
        if reach > MAX_COORDINATE:
            raise InputError(
                f"{self.name} has the coordinate {reach:g}, past the limit of {MAX_COORDINATE:g}"
            )
        return finite

    def upright(self) -> Float64[np.ndarray, "N 3"]:
        """Converts the points by `up` and `unit`, which default to z and metres.

        Returns:
            [N, 3] A copy of the points, in metres and with z up.
        """
        points, unit = np.empty(self.points.shape), self.unit or 1.0
        for column, axis in enumerate(UP_AXES[self.up or "z"]):
            factor = np.float64(-unit if "-" in axis else unit)
            np.multiply(self.points[:, "xyz".index(axis[-1])], factor, out=points[:, column])
        return points

    def area_vectors(
        self, which: Bool[np.ndarray, "M"] | slice = slice(None)
    ) -> Float[np.ndarray, "K 3"]:
        """Each face's normal times its area."""
        a, b, c = (self.points.take(corner, 0) for corner in self.triangles[which].T)
        return np.cross(b - a, c - a) / 2

    def distinct_instances(self) -> Int32[np.ndarray, "N"] | None:
        """The instances numbered from 0. Files may count them within each class, so classes differ."""
        if self.instances is None:
            return None
        labels = 0 if self.labels is None else self.labels.astype(np.int64) + 2**31
        return numbered(
            np.where(self.instances < 0, -1, (self.instances.astype(np.int64) << 32) + labels)
        )

    def boxes(self, groups: Int[np.ndarray, "N"]) -> Float64[np.ndarray, "P 2 3"]:
        """The lowest and highest corner of each group of vertices. -1 is no group."""
        boxes = np.full((groups.max(initial=-1) + 1, 2, 3), [[np.inf], [-np.inf]])
        inside = groups >= 0
        for axis in range(3):
            members = groups[inside], self.points[inside, axis].astype(float)
            np.fmin.at(boxes[:, 0, axis], *members)
            np.fmax.at(boxes[:, 1, axis], *members)
        return boxes

    def take(self, kept: Int[np.ndarray, "K"], index: Int[np.ndarray, "N"]) -> "Scan":
        """The vertices `kept`. `index` is each old vertex's new one, or -1 to drop its faces."""
        columns = {key: column.take(kept, 0) for key, column in self.columns().items()}
        changes = {}
        if self.faces is not None:
            a, b, c = (index.take(corner) for corner in self.faces.T)
            whole = (a != b) & (b != c) & (a != c) & (a >= 0) & (b >= 0) & (c >= 0)
            changes["faces"] = np.stack([a[whole], b[whole], c[whole]], 1)
            if self.face_labels is not None:
                changes["face_labels"] = self.face_labels[whole]
        return self.with_columns(columns, **changes)

    def select(self, mask: Bool[np.ndarray, "N"]) -> "Scan":
        """Cuts out a part of the scan.

        Args:
            mask: [N] True for each vertex to keep.

        Returns:
            Those vertices with all their columns, and the faces that lie wholly among them.
        """
        return self.take(np.flatnonzero(mask), np.where(mask, mask.cumsum(dtype=np.int32) - 1, -1))

    def _checked_attribute(self, name: str, column: np.ndarray) -> np.ndarray:
        if name.lower() in VERTEX_FIELDS:
            raise InputError(f"{self.name}: {name} is a field of a scan, so no attribute's name")
        if column.shape != (len(self.points),) or column.dtype.kind not in "biuf":
            raise InputError(
                f"{self.name}: the attribute {name} must be {len(self.points)} numbers,"
                f" not {column.dtype} of shape {list(column.shape)}"
            )
        return np.ascontiguousarray(column, column.dtype.newbyteorder("="))

    def with_faces(self, which: Bool[np.ndarray, "M"] | Int[np.ndarray, "K"]) -> "Scan":
        """All the vertices, with only these faces."""
        if self.faces is None:
            return replace(self)
        labels = None if self.face_labels is None else self.face_labels[which]
        return replace(self, faces=self.faces[which], face_labels=labels)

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
