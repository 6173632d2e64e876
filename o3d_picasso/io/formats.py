"""Reads a scan in any format. Each reader is imported when a file needs it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from o3d_picasso.errors import InputError
from o3d_picasso.io.scan import UNITS, Scan

READERS = {
    ".ply": "ply.read_ply",
    ".obj": "obj.read_obj",
    **dict.fromkeys([".glb", ".gltf"], "meshes.read_gltf"),
    ".off": "meshes.read_off",
    ".stl": "meshes.read_stl",
    ".pcd": "clouds.read_pcd",
    **dict.fromkeys(
        [".xyz", ".xyzrgb", ".xyzn", ".txt", ".csv", ".pts", ".asc"], "clouds.read_text"
    ),
    ".npy": "clouds.read_npy",
    **dict.fromkeys([".las", ".laz"], "clouds.read_las"),
}
NOT_SCANS = ("readme", "license", "classes")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Makes whatever a damaged file leads its parser into an error that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(re.sub("^the scan", lambda _: str(path), str(error))) from None
    except MemoryError:
        raise InputError(f"{path} is damaged, or too large for this machine's memory") from None
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{error.filename or path}: {error.strerror}") from None
        cause = error if type(error) is ValueError else repr(error)
        raise InputError(f"{path} is truncated or damaged: {cause}") from None


def read_scan(path: str | Path, units: str | None = None, up: str | None = None) -> Scan:
    """Reads a mesh or a cloud, keeping its vertices' order and coordinates. Polygons become triangles.

    `units` and `up` say how to understand those coordinates. Without them, the scan's `unit` and
    `up` are what the file states, or else None.
    """
    path = Path(path)
    if units not in (None, *UNITS):
        raise InputError(f"units must be one of {', '.join(UNITS)}, not {units}")
    with reading(path):
        if not path.stat().st_size:
            raise InputError(f"{path} is empty")
        if path.suffix.lower() not in READERS:
            raise InputError(f"{path} is not a scan: the formats are {' '.join(READERS)}")
        module, reader = READERS[path.suffix.lower()].split(".")
        scan = getattr(import_module(f"o3d_picasso.io.{module}"), reader)(path)
    if not len(scan.points):
        raise InputError(f"{path} has no vertices")
    return replace(scan, name=str(path), unit=UNITS.get(units or "", scan.unit), up=up or scan.up)


def scans_in(folder: Path) -> list[Path]:
    """The scans at any depth, less hidden files."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in READERS
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.stem.lower() not in NOT_SCANS
        and not path.is_dir()
    )
