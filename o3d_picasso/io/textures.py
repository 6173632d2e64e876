"""Colours from the images that a mesh refers to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from jaxtyping import Float, Float32, Int
from PIL import Image

from o3d_picasso.errors import InputError

MAX_SIDE = 16_384  # pixels
STRIP = 512  # rows that are converted at a time
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "PPM", "GIF", "DDS", "TGA")


def beside(path: Path, name: str) -> Path:
    """The file that `path` refers to, which must be in its folder or below.

    Exporters often write the place that a texture had on their own machine, so a name that leads
    elsewhere is looked for in the folder itself.
    """
    folder, given = path.parent.resolve(), PureWindowsPath(name.strip().strip('"'))
    for place in given.as_posix(), given.name:
        if (found := (folder / place).resolve()).is_relative_to(folder) and found.is_file():
            return found
    raise FileNotFoundError(f"{name.strip()} is not in its folder")


@contextmanager
def large_images() -> Iterator[None]:
    """Lifts Pillow's limit on an image's size for a while, since `sample` has its own."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def sample_file(path: Path, uv: Float[np.ndarray, "N 2"]) -> Float32[np.ndarray, "N 3"]:
    """`sample`, of an image file."""
    with large_images(), Image.open(path, formats=FORMATS) as image:
        return sample(image, uv)


def sample(image: Any, uv: Float[np.ndarray, "N 2"]) -> Float32[np.ndarray, "N 3"]:
    """The texels of a repeating Pillow image, whose v counts from the bottom."""
    (width, height), size = image.size, np.array(image.size)
    if width * height > MAX_SIDE**2:
        raise InputError(
            f"the scan has a texture of {width} x {height} pixels, past the limit of"
            f" {MAX_SIDE} x {MAX_SIDE}: scale it down"
        )
    uv = np.nan_to_num(uv)
    column, row = np.minimum(np.where(uv == 1, 1, uv % 1) * size, size - 1).astype(int).T
    strip, row = np.divmod(height - 1 - row, STRIP)
    texels = np.empty((len(uv), 3), np.float32)
    for each in np.unique(strip).tolist():
        rows = image.crop((0, each * STRIP, width, min((each + 1) * STRIP, height))).convert("RGB")
        inside = strip == each
        texels[inside] = np.asarray(rows)[row[inside], column[inside]]
    return texels / 255


def vertex_colors(
    corners: Int[np.ndarray, "K"], colors: Float[np.ndarray, "K 3"], count: int
) -> Float32[np.ndarray, "N 3"]:
    """The mean colour of the faces' corners at each of `count` vertices."""
    sums = np.column_stack([np.bincount(corners, channel, count) for channel in colors.T])
    return (sums / np.bincount(corners, minlength=count).clip(min=1)[:, None]).astype(np.float32)
