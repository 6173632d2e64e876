"""Saves a labelled scan in any format, whole or in parts, and never over what cannot be made again."""

import re
from pathlib import Path

import numpy as np

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, replacing, write_scan
from o3d_picasso.io.files import check_ours, is_listing
from o3d_picasso.io.las import require_laspy
from o3d_picasso.io.palette import Paint, class_names_of, painted
from o3d_picasso.io.parts import NO_LABEL, parts_of, unwelded_if_coarse
from o3d_picasso.io.writers import WRITERS, is_result

FORMATS = (*WRITERS, ".html")
FOR_LOOKING = (".glb", ".html")  # which have the classes' colours unless told otherwise


def save(path: Path, scan: Scan, color: Paint | None = None) -> None:
    """Writes `scan` in the format of the extension, painted as `color` says."""
    check_format(path)
    color = color or ("classes" if path.suffix.lower() in FOR_LOOKING else "scan")
    colored = painted(unwelded_if_coarse(scan) if path.suffix.lower() == ".glb" else scan, color)
    if path.suffix.lower() == ".html":  # which holds all three colourings
        from o3d_picasso.vis.page import page_of

        page = page_of(scan, color)
        with replacing(path) as file:
            file.write(page.encode())
    else:
        write_scan(path, colored)


def save_parts(like: Path, scan: Scan, color: Paint | None = None, force: bool = False) -> int:
    """Writes a file for each object and for the rest of each class, and returns their number.

    For `like` room.ply they are room.chair_3.ply, room.wall.ply and so on. Earlier parts are removed.
    """
    suffix = ".ply" if like.suffix.lower() == ".html" else like.suffix
    color = color or ("classes" if suffix.lower() in FOR_LOOKING else "scan")
    parts: dict[Path, Scan] = {}
    taken = set[str]()  # some file systems ignore the letters' case
    for name, part in parts_of(painted(unwelded_if_coarse(scan), color)):
        number = -1 if part.instances is None else part.instances[0]
        name = _file_name(name) if number < 0 else f"{_file_name(name.rpartition(' ')[0])}_{number}"
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        if np.isfinite(part.points).all(1).any():
            parts[like.with_name(f"{like.stem}.{name}{suffix}")] = part
    for path in () if force else parts:
        check_replaceable(path)
    for path, part in parts.items():
        write_scan(path, part)
    classes = "|".join(re.escape(_file_name(name)) for name in [*class_names_of(scan), NO_LABEL])
    pattern = rf"{re.escape(like.stem)}\.({classes})(_\d+)?_*{re.escape(suffix)}"
    for path in set(like.parent.iterdir()) - set(parts):
        if re.fullmatch(pattern, path.name) and path.is_file() and is_result(path):
            path.unlink()
    return len(parts)


def check_format(path: Path) -> None:
    """Raises unless a scan can be saved as `path`."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path} must end in one of {' '.join(FORMATS)}")
    if path.suffix.lower() in (".las", ".laz"):
        require_laspy(path)


def listing_of(path: Path) -> Path | None:
    """Where a PLY result lists its instances."""
    return path.with_suffix(".json") if path.suffix.lower() == ".ply" else None


def check_replaceable(path: Path, has_instances: bool = False) -> None:
    """Raises if saving a result as `path` would replace anything but an earlier result."""
    check_ours(path, is_result, "result")
    if has_instances and (listing := listing_of(path)):
        check_ours(listing, is_listing, "result")


def _file_name(text: str) -> str:
    """Letters and digits only, so that no class name leads out of the folder."""
    return re.sub(r"\W+", "_", text)[:50]
