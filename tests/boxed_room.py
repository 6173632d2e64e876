"""A room of boxes, whose sizes and areas are known exactly."""

from dataclasses import replace

import numpy as np
import trimesh

from o3d_picasso import Scan

NAMES = ("floor", "wall", "ceiling", "table", "cabinet")
# Each object's class, and its box: centre, length, width, height and yaw.
OBJECTS = [
    ("table", (1.5, 2.0, 0.375, 1.6, 0.8, 0.75, 30)),
    ("cabinet", (4.0, 3.0, 0.8, 1.0, 0.5, 1.6, -70)),
    ("table", (3.6, 1.0, 0.25, 0.9, 0.6, 0.5, 0)),
]


def _box(x, y, z, length, width, height, yaw, edge):
    box = trimesh.creation.box([length, width, height])
    box.apply_transform(trimesh.transformations.rotation_matrix(np.radians(yaw), [0, 0, 1]))
    box.apply_translation([x, y, z])
    for _ in range(int(np.ceil(np.log2(length / edge)))):
        box = box.subdivide()
    return box


def boxed_room(edge=0.2, names=NAMES):
    """5 x 4 x 2.5 m. Each side has vertices of its own, so that every label has an exact area."""
    shell = _box(2.5, 2, 1.25, 5, 4, 2.5, 0, edge)
    shell.invert()
    rises = shell.face_normals[:, 2].round()
    parts = [shell.submesh([rises == rise], append=True) for rise in (1, 0, -1)]
    parts += [_box(*box, edge) for _, box in OBJECTS]
    sizes, mesh = [len(part.vertices) for part in parts], trimesh.util.concatenate(parts)
    return Scan(
        np.array(mesh.vertices),
        mesh.faces,
        np.random.default_rng(0).integers(256, size=(sum(sizes), 3)) / 255,
        labels=np.repeat([0, 1, 2, *(NAMES.index(name) for name, _ in OBJECTS)], sizes),
        instances=np.repeat([-1, -1, -1, 0, 1, 2], sizes),
        class_names=names,
    )


def predicted_room(edge=0.2, names=NAMES):
    scan = boxed_room(edge, names)
    return replace(scan, confidences=np.where(scan.instances < 0, 1, 0.9 - 0.2 * scan.instances))
