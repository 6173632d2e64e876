"""One self-contained web page that shows a labelled scan, with Plotly's script inside it."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import escape
from plotly.offline import get_plotlyjs

from o3d_picasso.data.thinning import thinned
from o3d_picasso.inventory import boxes_of, objects_of
from o3d_picasso.inventory.boxes import box_edges
from o3d_picasso.inventory.standing import stand
from o3d_picasso.io import Scan
from o3d_picasso.io.columns import byte_colors
from o3d_picasso.io.palette import Paint, class_colors, class_names_of
from o3d_picasso.io.parts import Groups, majority, unwelded_if_coarse
from o3d_picasso.vis.html import filled
from o3d_picasso.vis.layers import Layer, object_colors

MOST_VERTICES = 60_000  # so that it opens in seconds, and its indices fit 16 bits


def page_of(scan: Scan, color: Paint = "classes") -> str:
    """The page's HTML. It opens with the colours that `color` names."""
    standing = stand(unwelded_if_coarse(scan))
    groups, whole = Groups.of(standing.scan), standing.scan
    # Thinning keeps a superpoint of every cell, which makes that field the one to carry the groups.
    shown = Scan(whole.points, whole.faces, whole.colors, superpoints=groups.of_vertex)
    most = MOST_VERTICES if len(shown.triangles) else MOST_VERTICES * 2 // 3  # dots are slower
    shown = thinned(shown, most)[0]
    assert shown.superpoints is not None
    objects = objects_of(standing, groups)
    edges = box_edges(boxes_of(standing, groups)).round(4).reshape(-1, 12, 2, 3).tolist()
    colors = class_colors(class_names_of(whole))[groups.labels], object_colors(groups)
    rows = zip(
        groups.names, groups.classes, *(byte_colors(each).tolist() for each in colors), strict=True
    )
    described: list[dict[str, Any]] = [
        {"name": name, "class": kind, "colors": {"classes": by_class, "instances": by_object}}
        for name, kind, by_class, by_object in rows
    ]
    for group, facts, box in zip(described, objects, edges, strict=False):
        group |= {"facts": facts, "edges": box}
    data = {
        "points": _packed(shown.points, "<f4"),
        "faces": _packed(shown.triangles, "<u2"),
        "colors": None if shown.colors is None else _packed(byte_colors(shown.colors), "u1"),
        "vertexGroups": _packed(shown.superpoints, "<u4"),
        "faceGroups": _packed(majority(shown.superpoints, shown.triangles), "<u4"),
        "groups": described,
        "storeys": [each for each in Layer(whole, standing.floors).storeys() if each[1] < np.inf],
        "paint": color,
    }
    return filled(
        "scan.html",
        title=Path(scan.name).name,
        vertices=len(scan.points),
        shown=len(shown.points),
        data=data,
        plotly=get_plotlyjs(),
    )


def frame_of(scan: Scan) -> str:
    """The page inside a frame, as a notebook shows it."""
    style = "width: 100%; height: 560px; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page_of(scan))}"></iframe>'


def _packed(array: np.ndarray, dtype: str) -> str:
    return b64encode(array.astype(dtype).tobytes()).decode()
