"""Pictures of layers side by side, with their titles and legends."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from o3d_picasso.errors import InputError
from o3d_picasso.io import replacing
from o3d_picasso.io.palette import Color
from o3d_picasso.vis.camera import Camera
from o3d_picasso.vis.layers import Heights, Layer
from o3d_picasso.vis.lettering import font, shortened
from o3d_picasso.vis.raycast import Surface, is_between, render

WIDTH, HEIGHT = 640, 500  # pixels of each view, unless the picture's size is given
SMALLEST, LARGEST = 64, 8192  # pixels along a picture's side
SMOOTHED = 2_000_000  # a view of fewer pixels gets four rays for each

Entry = tuple[
    int, int, str, Sequence[Color]
]  # of a legend: its left, its row, its text, its swatches


def save_picture(
    path: Path,
    layers: Mapping[str, Layer],
    size: tuple[int, int] | None = None,
    view: str = "corner",
) -> None:
    """A column for each layer, and a row for each storey.

    Args:
        path: The PNG file.
        layers: By their titles.
        size: The whole picture's width and height. By default it grows with what it shows.
        view: A camera's name, or its azimuth and elevation, as in "30,45".
    """
    if size and not SMALLEST <= min(size) <= max(size) <= LARGEST:
        raise InputError(f"--size must be from {SMALLEST} to {LARGEST} pixels each way")
    first = next(iter(layers.values()))
    storeys, width = first.storeys(), size[0] // len(layers) if size else WIDTH
    for em in range(max(min(width, size[1] if size else width) // 46, 9), 3, -1):
        legends = [_flowed(layer.legend, width, em) for layer in layers.values()]
        title, line = 2 * em + 2, round(1.6 * em)
        below = line * (1 + max((entry[1] + 1 for each in legends for entry in each), default=0))
        if not size or title + below < size[1] / 2:
            break
    height = max((size[1] - title - below) // len(storeys), 8) if size else HEIGHT
    sheet = Image.new(
        "RGB", size or (width * len(layers), title + height * len(storeys) + below), "white"
    )
    pen, surfaces = ImageDraw.Draw(sheet), dict[int, Surface]()
    cameras = [camera_for(first, heights, (width, height), view) for heights in storeys]
    for number, ((name, layer), legend) in enumerate(zip(layers.items(), legends, strict=True)):
        left, key = number * width, id(layer.scan.points)
        surfaces[key] = surfaces.get(key) or Surface(layer.scan)
        for row, (camera, heights) in enumerate(zip(cameras, storeys, strict=True)):
            image = view_of(layer, surfaces[key], camera, heights, (width, height), em)
            if len(storeys) > 1:
                ImageDraw.Draw(image).text((em, 0), f"storey {row + 1}", "black", font(em))
            sheet.paste(image, (left, title + (len(storeys) - 1 - row) * height))
        pen.text((left + width / 2, em / 2), name, "black", font(round(1.35 * em)), "ma")
        for x, row, text, swatches in legend:
            x, y = left + x, title + height * len(storeys) + line * row + em // 2
            for at, color in enumerate(swatches):
                square = [x + at * em, y, x + (at + 1) * em - 2, y + em]
                pen.rectangle(square, tuple(round(255 * part) for part in color))
            pen.text((x + (len(swatches) + 0.3) * em, y + em / 2), text, "black", font(em), "lm")
    with replacing(path) as file:
        sheet.save(file, "PNG")


def camera_for(layer: Layer, heights: Heights, size: tuple[int, int], view: str) -> Camera:
    """One that fits what lies between the `heights`."""
    points, rays = layer.scan.points, 2 if size[0] * size[1] < SMOOTHED else 1
    shown = points[points[:, 2] > heights[0]]
    if len(layer.floors) > 1:
        shown = shown[shown[:, 2] < heights[1]]
    shown = np.minimum(shown, [np.inf, np.inf, heights[1]]) if len(shown) else points
    return Camera(shown, (rays * size[0], rays * size[1]), view)


def view_of(
    layer: Layer, surface: Surface, camera: Camera, heights: Heights, size: tuple[int, int], em: int
) -> Image.Image:
    """One view. A plan also numbers its objects, and has a scale bar."""
    rays = int(camera.size[0] // size[0])
    image = Image.fromarray(render(layer, surface, camera, heights)).reduce(rays)
    if camera.is_plan:
        pen, metre = ImageDraw.Draw(image), 1 / (camera.pixel * rays)
        halo: dict[str, Any] = {"stroke_width": 2, "stroke_fill": "white"}
        for box in np.flatnonzero(is_between(layer.boxes, heights)).tolist():
            x, y, _ = camera.project(layer.boxes[box, :3]) / rays
            pen.text((x, y), layer.box_names[box], "black", font(max(em - 3, 6)), "mm", **halo)
        length, y = 10 ** np.floor(np.log10(size[0] / 3 / metre)), size[1] - em / 2
        pen.line([em, y, em + length * metre, y], "black", max(em // 5, 1))
        pen.text((1.4 * em + length * metre, y), f"{length:g} m", "black", font(em), "lm", **halo)
    return image


def _flowed(legend: Mapping[str, Sequence[Color]], width: int, em: int) -> list[Entry]:
    """Every entry, in as many rows as it takes."""
    entries, x, row = [], em, 0
    for name, swatches in legend.items():
        text = shortened(name, em, width - (len(swatches) + 3) * em)
        span = round((len(swatches) + 1.4) * em + font(em).getlength(text))
        if x > em and x + span > width:
            x, row = em, row + 1
        entries.append((x, row, text, swatches))
        x += span
    return entries
