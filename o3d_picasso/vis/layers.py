"""The ways in which a scan can be coloured, which the viewer and the pictures share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import torch
from jaxtyping import Float, Int

from o3d_picasso import ops
from o3d_picasso.data.frames import bounds
from o3d_picasso.data.renaming import in_classes
from o3d_picasso.data.resample import merge_vertices
from o3d_picasso.errors import InputError
from o3d_picasso.inventory import boxes_of
from o3d_picasso.inventory.standing import Standing, stand
from o3d_picasso.io import Scan
from o3d_picasso.io.palette import GREY, Color, class_colors, class_names_of, group_colors
from o3d_picasso.io.parts import NO_LABEL, Groups, unwelded_if_coarse

RIGHT, WRONG = (0.72, 0.84, 0.72), (0.9, 0.1, 0.1)
LEVELS, STRIDE = 4, 4
SWATCHES = 3  # in the legend, for a class with several objects
ROOM_HEIGHT, CUT = 1.9, 0.75  # a storey this high, in metres, is cut at this share of its height
HALL = 5.0  # metres high
SLAB = 0.15  # metres below a floor that are shown with it

Heights = tuple[float, float]  # the lowest and highest that are shown


@dataclass(frozen=True, eq=False)
class Layer:
    scan: Scan  # standing upright, and with the layer's colours
    floors: Sequence[float] = (0.0,)
    legend: Mapping[str, Sequence[Color]] = field(default_factory=dict)
    boxes: Float[np.ndarray, "P 7"] = field(default_factory=lambda: np.empty((0, 7)))
    box_names: Sequence[str] = ()
    wireframe: bool = False

    def storeys(self) -> list[Heights]:
        """Each storey without its ceiling. A low scan, such as a table top, stays whole."""
        sample = self.scan.points[:: 1 + len(self.scan.points) // 100_000]
        tops = [*self.floors[1:], bounds(sample)[1, 2]]
        if tops[-1] < ROOM_HEIGHT:
            return [(-np.inf, np.inf)]
        return [
            (floor - SLAB, floor + _cut(top - floor))
            for floor, top in zip(self.floors, tops, strict=True)
        ]


def _cut(height: float) -> float:
    """Under every ceiling of a storey, though its rooms differ in height; but not through a hall."""
    return float(np.clip(CUT * height, ROOM_HEIGHT - 0.2, 2.1 if height < HALL else np.inf))


Layers = Mapping[str, Callable[[], Layer]]


def layers_of(
    scan: Scan, truth: Scan | None = None, renames: Mapping[str, str] | None = None
) -> Layers:
    """Each layer that `scan` has the data for, to be made on demand.

    `renames` gives the names that `truth` has for the classes of `scan`, where they differ.
    """
    errors = None if truth is None else _errors(scan, truth, renames)
    standing = stand(scan)
    scan = standing.scan
    plain = np.full(scan.points.shape, GREY, np.float32) if scan.colors is None else scan.colors
    makers: dict[str, Callable[[], Layer]] = {"colour": partial(colored, standing, plain)}
    if scan.labels is not None or scan.face_labels is not None:
        makers["classes"] = partial(classes_layer, standing)
    if scan.instances is not None:
        makers["instances"] = partial(instances_layer, standing)
    if errors is not None:
        colors = np.array([RIGHT, WRONG, GREY])[errors[standing.kept]]
        legend: dict[str, list[Color]] = {
            "right": [RIGHT],
            "wrong": [WRONG],
            "no true label": [GREY],
        }
        makers["errors"] = partial(colored, standing, colors, legend)
    makers["superpoints"] = lambda: colored(standing, group_colors(superpoints_of(scan)))
    welded = cache(partial(merge_vertices, scan, scan.points))
    for level in range(1, 1 + LEVELS * bool(len(scan.triangles))):
        makers[f"level {level}"] = partial(lambda n: _level(welded()[0], standing.floors, n), level)
    return makers


def colored(
    standing: Standing,
    colors: Float[np.ndarray, "N 3"],
    legend: Mapping[str, Sequence[Color]] | None = None,
) -> Layer:
    return Layer(replace(standing.scan, colors=colors), standing.floors, legend or {})


def classes_layer(standing: Standing) -> Layer:
    standing = replace(standing, scan=unwelded_if_coarse(standing.scan))
    labels, names = standing.scan.vertex_labels().clip(min=-1), class_names_of(standing.scan)
    colors, present = class_colors(names), np.flatnonzero(np.bincount(labels + 1)) - 1
    legend = {[*names, NO_LABEL][label]: [colors[label].tolist()] for label in present}
    return colored(standing, colors[labels], legend)


def instances_layer(standing: Standing) -> Layer:
    """The legend counts each class's objects."""
    groups = Groups.of(standing.scan)
    boxes, colors = boxes_of(standing, groups), object_colors(groups)
    by_class: dict[str, list[Color]] = {}
    for name, color in zip(groups.classes[: len(boxes)], colors.tolist(), strict=False):
        by_class.setdefault(name, []).append(color)
    legend = {f"{name} × {len(each)}": each[:SWATCHES] for name, each in by_class.items()}
    layer = colored(standing, colors[groups.of_vertex], legend)
    return replace(layer, boxes=boxes, box_names=list(map(str, groups.instances[: len(boxes)])))


def object_colors(groups: Groups) -> Float[np.ndarray, "G 3"]:
    """Grey for the groups that are no objects."""
    return group_colors(np.where(groups.instances < 0, -1, np.arange(len(groups.instances))))


def superpoints_of(scan: Scan) -> Int[np.ndarray, "N"]:
    """The scan's own, or else those of SSTNet's defaults."""
    if scan.superpoints is not None:
        return scan.superpoints
    welded, index = merge_vertices(Scan(scan.points, scan.faces), scan.points)
    faces = torch.from_numpy(welded.triangles)
    return ops.superpoints(torch.from_numpy(welded.points), faces).numpy()[index]


def _errors(scan: Scan, truth: Scan, renames: Mapping[str, str] | None) -> Int[np.ndarray, "N"]:
    """0 where the label is right, 1 where it is wrong, and 2 where there is no true one."""
    if len(truth.points) != len(scan.points) or not (truth.scored_labels() >= 0).any():
        raise InputError(f"{truth.name} must have labels, and the same vertices as {scan.name}")
    if scan.class_names and truth.class_names:  # the two may number their classes differently
        scan = in_classes(scan, class_names_of(truth), renames)
    theirs = truth.vertex_labels()
    return np.where(theirs < 0, 2, scan.vertex_labels() != theirs)


def _level(scan: Scan, floors: Sequence[float], level: int) -> Layer:
    mesh = ops.Mesh(torch.from_numpy(scan.points), torch.from_numpy(scan.triangles))
    for _ in range(level):
        mesh = ops.coarsen(mesh, len(mesh.vertices) // STRIDE).mesh
    coarse = Scan(mesh.vertices.numpy(), mesh.faces.numpy(), np.full(mesh.vertices.shape, GREY))
    return Layer(coarse, floors, {f"{len(coarse.points):,} vertices": [GREY]}, wireframe=True)
