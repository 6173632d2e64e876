"""The ways in which a scan can be coloured, which the viewer and the pictures share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import combinations, product

import numpy as np
import torch
from jaxtyping import Float, Int

from o3d_picasso import ops
from o3d_picasso.data.frames import bounds, in_frame
from o3d_picasso.data.resample import merge_vertices
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.palette import GREY, Color, class_colors, class_names_of, group_colors

RIGHT, WRONG = (0.72, 0.84, 0.72), (0.9, 0.1, 0.1)
LEVELS, STRIDE = 4, 4
ROOM_HEIGHT, CUT = 1.9, 0.75  # a scan this high, in metres, is cut at this share of its height


@dataclass(frozen=True, eq=False)
class Layer:
    scan: Scan  # whose colours are the layer's
    legend: Mapping[str, Color] = field(default_factory=dict)
    boxes: Float[np.ndarray, "P 2 3"] = field(default_factory=lambda: np.empty((0, 2, 3)))
    wireframe: bool = False


Layers = Mapping[str, Callable[[], Layer]]


def layers_of(scan: Scan, truth: Scan | None = None) -> Layers:
    """Each layer that `scan` has the data for, to be made on demand. They stand upright on z = 0."""
    finite = scan.finite()
    errors = None if truth is None else _errors(scan, truth)[finite]
    scan = scan.select(finite)
    scan = replace(scan, points=in_frame(scan, "room").astype(np.float32), up="z", unit=1.0)
    plain = np.full(scan.points.shape, GREY, np.float32)
    makers: dict[str, Callable[[], Layer]] = {
        "colour": partial(
            Layer, replace(scan, colors=plain if scan.colors is None else scan.colors)
        )
    }
    if scan.labels is not None or scan.face_labels is not None:
        makers["classes"] = partial(_classes, scan)
    if scan.instances is not None:
        makers["instances"] = partial(_instances, scan)
    if errors is not None:
        legend = {"right": RIGHT, "wrong": WRONG, "no true label": GREY}
        makers["errors"] = partial(
            Layer, replace(scan, colors=np.array([*legend.values()])[errors]), legend
        )
    welded = cache(partial(merge_vertices, scan, scan.points))
    makers["superpoints"] = lambda: _superpoints(scan, *welded())
    for level in range(1, 1 + LEVELS * bool(len(scan.triangles))):
        makers[f"level {level}"] = partial(lambda level: _level(welded()[0], level), level)
    return makers


def _errors(scan: Scan, truth: Scan) -> Int[np.ndarray, "N"]:
    """0 where the label is right, 1 where it is wrong, and 2 where there is no true one."""
    if len(truth.points) != len(scan.points) or not (truth.scored_labels() >= 0).any():
        raise InputError(f"{truth.name} must have labels, and the same vertices as {scan.name}")
    ours, theirs = scan.vertex_labels(), truth.vertex_labels()
    if scan.class_names and truth.class_names:  # the two may number their classes differently
        numbers = {name.casefold(): label for label, name in enumerate(class_names_of(truth))}
        ours = np.array([*(numbers.get(name.casefold(), -1) for name in class_names_of(scan)), -1])[
            ours
        ]
    return np.where(theirs < 0, 2, ours != theirs)


def _classes(scan: Scan) -> Layer:
    labels, names = scan.vertex_labels().clip(min=-1), class_names_of(scan)
    colors = class_colors(names)
    legend = {[*names, "no label"][label]: colors[label].tolist() for label in np.unique(labels)}
    return Layer(replace(scan, colors=colors[labels]), legend)


def _instances(scan: Scan) -> Layer:
    instances = scan.distinct_instances()
    assert instances is not None
    colors, names = group_colors(instances), [*class_names_of(scan), "object"]
    firsts = np.unique(instances, return_index=True)[1]
    firsts, labels = firsts[instances[firsts] >= 0], scan.vertex_labels().clip(min=-1)
    legend = {f"{scan.instances[v]} {names[labels[v]]}": colors[v].tolist() for v in firsts}  # type: ignore[index]
    return Layer(replace(scan, colors=colors), legend, scan.boxes(instances))


def _superpoints(scan: Scan, welded: Scan, index: Int[np.ndarray, "N"]) -> Layer:
    ids = scan.superpoints
    if ids is None:
        ids = ops.superpoints(
            torch.from_numpy(welded.points), torch.from_numpy(welded.triangles)
        ).numpy()[index]
    return Layer(replace(scan, colors=group_colors(ids)))


def _level(scan: Scan, level: int) -> Layer:
    mesh = ops.Mesh(torch.from_numpy(scan.points), torch.from_numpy(scan.triangles))
    for _ in range(level):
        mesh = ops.coarsen(mesh, len(mesh.vertices) // STRIDE).mesh
    coarse = Scan(mesh.vertices.numpy(), mesh.faces.numpy(), np.full(mesh.vertices.shape, GREY))
    return Layer(coarse, {f"{len(coarse.points):,} vertices": GREY}, wireframe=True)


def box_edges(boxes: Float[np.ndarray, "P 2 3"]) -> Float[np.ndarray, "12P 2 3"]:
    corners = np.array(list(product((0, 1), repeat=3)))
    pairs = [(a, b) for a, b in combinations(corners, 2) if abs(a - b).sum() == 1]
    return boxes[:, np.array(pairs), range(3)].reshape(-1, 2, 3)


def without_ceiling(layer: Layer) -> Layer:
    """Cuts the top off a room. Lower scans, such as a table top, stay whole."""
    height = bounds(layer.scan.points)[1, 2]
    if height < ROOM_HEIGHT:
        return layer
    cut = max(CUT * height, ROOM_HEIGHT - 0.2)
    boxes = layer.boxes[layer.boxes[:, 0, 2] < cut]
    boxes[:, 1, 2] = boxes[:, 1, 2].clip(max=cut)
    return replace(layer, scan=layer.scan.select(layer.scan.points[:, 2] < cut), boxes=boxes)
