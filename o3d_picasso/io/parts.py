"""A labelled scan, taken apart into its objects and classes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from o3d_picasso.io.palette import class_names_of, is_painted
from o3d_picasso.io.scan import Scan, numbered

NO_LABEL = "no label"
COARSE = 0.25  # of a mesh's area; in a headset's scans, up to 0.11 is outvoted by its corners


@dataclass(frozen=True, eq=False)
class Groups:
    """G groups: each object of a scan, then what each class has outside the objects."""

    of_vertex: Int[np.ndarray, "N"]
    of_face: Int[np.ndarray, "M"]
    labels: Int[np.ndarray, "G"]
    instances: Int[np.ndarray, "G"]  # the file's own ids, or -1 for the rest of a class
    classes: list[str]

    @classmethod
    def of(cls, scan: Scan) -> "Groups":
        labels, names = scan.vertex_labels().clip(min=-1), [*class_names_of(scan), NO_LABEL]
        objects, keys = scan.distinct_instances(), labels % len(names)
        if objects is not None:
            keys = np.where(objects < 0, objects.max(initial=-1) + 1 + keys, objects)
        of_vertex = numbered(keys)
        group_labels, instances = np.full((2, of_vertex.max(initial=-1) + 1), -1)
        group_labels[of_vertex] = labels
        if scan.instances is not None:
            instances[of_vertex] = scan.instances.clip(min=-1)
        return cls(
            of_vertex,
            majority(of_vertex, scan.triangles),
            group_labels,
            instances,
            [names[i] for i in group_labels],
        )

    @property
    def names(self) -> list[str]:
        """Such as "chair 3" and "wall"."""
        pairs = zip(self.classes, self.instances, strict=True)
        return [name if number < 0 else f"{name} {number}" for name, number in pairs]


def majority(values: Int[np.ndarray, "N"], faces: Int[np.ndarray, "M 3"]) -> Int[np.ndarray, "M"]:
    """For each face, the value that two of its corners share, or else that of its first."""
    a, b, c = (values.take(corner) for corner in faces.T)
    return np.where(b == c, b, a)


def unwelded_if_coarse(scan: Scan) -> Scan:
    """`scan`, or a copy with corners for each face if many faces' labels are not their corners'.

    In a CAD model, a vertex is often shared by the floor and two walls.
    """
    if scan.face_labels is None or not len(scan.face_labels):
        return scan
    corners = scan.triangles.ravel()
    labels, own = scan.face_labels.repeat(3), scan.vertex_labels().take(corners)
    is_outvoted = (labels != own).reshape(-1, 3).sum(1) > 1
    areas = np.nan_to_num(np.abs(scan.area_vectors())).sum(1)  # roughly
    if areas[is_outvoted].sum() <= COARSE * areas.sum():
        return scan
    columns = {key: column.take(corners, 0) for key, column in scan.columns().items()}
    if scan.instances is not None:
        agreeing = np.where(labels == own, columns["instances"], -1)
        columns["instances"] = agreeing.reshape(-1, 3).max(1).repeat(3)
    faces = np.arange(len(corners)).reshape(-1, 3)
    return scan.with_columns(columns | {"labels": labels}, faces=faces)


def members(groups: Int[np.ndarray, "N"], count: int) -> list[Int[np.ndarray, "K"]]:
    """The ascending indices in each of `count` groups."""
    ends = np.bincount(groups, minlength=count).cumsum()
    return np.split(groups.astype(np.min_scalar_type(count)).argsort(kind="stable"), ends[:-1])


def parts_of(scan: Scan, whole_faces: bool = False) -> Iterator[tuple[str, Scan]]:
    """Each group's name and scan, which has its vertices and the faces that lie among them.

    With `whole_faces` no face is lost: one between two parts goes to one, with copies of its corners.
    """
    groups, columns, has_paint = Groups.of(scan), scan.columns(), is_painted(scan)
    count, index = len(groups.labels), np.empty(len(scan.points), np.int32)
    rows = members(groups.of_vertex, count), members(groups.of_face, count)
    for group, (name, vertices, facets) in enumerate(zip(groups.names, *rows, strict=True)):
        faces = scan.triangles[facets]
        is_foreign = groups.of_vertex[faces] != group
        if whole_faces:
            vertices = np.concatenate([vertices, np.unique(faces[is_foreign])])
        else:
            faces = faces[~is_foreign.any(1)]
        index[vertices] = np.arange(len(vertices))
        own = {key: column.take(vertices, 0) for key, column in columns.items()}
        for key, values in ("labels", groups.labels), ("instances", groups.instances):
            if key in own:
                own[key][:] = values[group]
        if has_paint:
            own["colors"][:] = own["colors"][0]
        faces = index[faces] if len(faces) else None
        yield name, scan.with_columns(own, faces=faces, face_labels=None)
