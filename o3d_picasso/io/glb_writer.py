"""Writes a scan as binary glTF, through trimesh."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from o3d_picasso.io.columns import byte_colors
from o3d_picasso.io.comments import MARK
from o3d_picasso.io.files import replacing
from o3d_picasso.io.palette import is_painted, marked
from o3d_picasso.io.parts import parts_of
from o3d_picasso.io.scan import Scan

FAR = 1000  # metres from the origin, past which glTF's 32-bit floats are too coarse
GAMMA = 2.2


def write_glb(path: Path, scan: Scan) -> None:
    """A named node for each object, and for what is left of each class.

    The vertices keep the scan's coordinates. Their nodes turn them to glTF's metres, with y up.
    """
    scan = replace(scan, attributes={}).select(scan.finite())
    if is_painted(scan):  # viewers take a vertex's colour to be linear
        scan.colors = marked(np.power(scan.colors, GAMMA))  # type: ignore[arg-type]
    origin = np.median(scan.points[:: 1 + len(scan.points) // 1000], 0).astype(float).round()
    origin *= np.abs(origin).max() * (scan.unit or 1) > FAR
    matrix = np.eye(4)
    matrix[:3, :3] = Scan(np.eye(3), up="y").upright() @ _axes_of(scan).T
    matrix[:3, 3] = matrix[:3, :3] @ origin

    scene = trimesh.Scene(base_frame="whole scan")
    for name, part in parts_of(scan, whole_faces=True):
        colors = None if part.colors is None else byte_colors(part.colors)
        if len(part.triangles):
            shape = trimesh.Trimesh(
                part.points - origin, part.faces, vertex_colors=colors, process=False
            )
        else:
            shape = trimesh.PointCloud(part.points - origin, colors)
        scene.add_geometry(shape, name, name, transform=matrix)

    def sign(tree: Any) -> None:
        tree["asset"]["generator"] = MARK if scan.labels is None else f"{MARK}, of a result"

    with replacing(path) as file:
        file.write(scene.export(file_type="glb", tree_postprocessor=sign))


def _axes_of(scan: Scan) -> np.ndarray:
    """The scan's x, y and z as rows, in metres and with z up."""
    return Scan(np.eye(3), up=scan.up, unit=scan.unit).upright()
