"""The inventory as a web page, with a plan of each storey."""

import io
from base64 import b64encode
from dataclasses import replace
from pathlib import Path

import numpy as np

from o3d_picasso.inventory import NO_AREAS, Inventory, cells_of
from o3d_picasso.inventory.boxes import box_points
from o3d_picasso.inventory.standing import Standing
from o3d_picasso.io.columns import byte_colors
from o3d_picasso.io.palette import class_colors, class_names_of
from o3d_picasso.io.parts import NO_LABEL
from o3d_picasso.vis.html import filled
from o3d_picasso.vis.layers import classes_layer, instances_layer
from o3d_picasso.vis.picture import camera_for, view_of
from o3d_picasso.vis.raycast import Surface, is_between

SIZE, EM = (900, 680), 14
OUTLINE = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) / 2


def report_page(standing: Standing, inventory: Inventory) -> str:
    """The page's HTML. Each object on a plan leads to its row of the table."""
    layer, objects = classes_layer(standing), instances_layer(standing)
    layer = replace(layer, boxes=objects.boxes, box_names=objects.box_names)
    surface, storeys = Surface(layer.scan), []
    largest_first = np.argsort(-layer.boxes[:, 3] * layer.boxes[:, 4])
    for number, heights in enumerate(layer.storeys()):
        camera, png = camera_for(layer, heights, SIZE, "plan"), io.BytesIO()
        view_of(layer, surface, camera, heights, SIZE, EM).save(png, "PNG")
        corners = camera.project(box_points(layer.boxes, OUTLINE))[..., :2] * SIZE / camera.size
        shown = largest_first[is_between(layer.boxes, heights)[largest_first]]
        outlines = [
            (i, " ".join(f"{x:.1f},{y:.1f}" for x, y in corners[i])) for i in shown.tolist()
        ]
        plan = b64encode(png.getvalue()).decode()
        storeys.append({"plan": plan, "outlines": outlines, "summary": inventory.summary(number)})
    names = class_names_of(standing.scan)
    codes = [f"#{color.tobytes().hex()}" for color in byte_colors(class_colors(names))]
    return filled(
        "report.html",
        title=Path(standing.scan.name).name,
        size=SIZE,
        storeys=storeys,
        total=inventory.summary(),
        no_areas=NO_AREAS,
        objects=inventory.objects,
        cells=list(map(cells_of, inventory.objects)),
        colors=dict(zip([*names, NO_LABEL], codes, strict=True)),
    )
