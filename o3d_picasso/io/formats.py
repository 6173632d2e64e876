"""Reads a scan in any format. Each reader is imported when a file needs it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from o3d_picasso.errors import InputError
from o3d_picasso.io.palette import without_paint
from o3d_picasso.io.scan import UNITS, Scan

READERS = {
    ".ply": "ply.read_ply",
    ".obj": "obj.read_obj",
    **dict.fromkeys([".glb", ".gltf"], "gltf.read_gltf"),
    ".off": "meshes.read_off",
    ".stl": "meshes.read_stl",
    ".pcd": "pcd.read_pcd",
    **dict.fromkeys(
        [".xyz", ".xyzrgb", ".xyzn", ".txt", ".csv", ".tsv", ".pts", ".asc"], "tables.read_text"
    ),
    ".npy": "npy.read_npy",
    **dict.fromkeys([".las", ".laz"], "las.read_las"),
    ".e57": "e57.read_e57",
}
TAKE_COLUMNS = ("tables.read_text", "npy.read_npy")
CONVERSIONS = {
    ".fbx .dae .3ds .blend .usd .usda .usdc .usdz .x3d .wrl": "Export it as GLB from Blender",
    ".rcp .rcs": "Export it as E57 from ReCap",
    ".fls .fws .lsproj .lgs .lgsx .zfs .rxp .tzf": "Export it as E57 from the scanner's software",
    ".ptx .bin .vtk .dxf .sbf .drc": "Save it as PLY from CloudCompare",
    ".ifc": "Convert it to GLB with IfcOpenShell's IfcConvert",
    ".rvt .skp .dwg .3dm .step .stp .iges .igs": "Export it as OBJ from the program that made it",
    ".xls .xlsx .ods": "Save it as CSV",
    ".zip .gz .7z .rar .tar .bz2 .xz": "Unpack it first",
    ".npz .h5 .hdf5 .mat .pkl .pt .pth": "Save its points with numpy.save, a row for each",
    ".bag .mcap .db3": "Save its clouds as PCD with pcl_ros",
    ".splat .spz .ksplat .sog": "Export it as an uncompressed PLY from SuperSplat",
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


def read_scan(
    path: str | Path,
    units: str | None = None,
    up: str | None = None,
    columns: str | Sequence[str] | None = None,
) -> Scan:
    """Reads a mesh or a cloud, keeping its vertices' order and coordinates. Polygons become triangles.

    Args:
        path: A file in any of the formats, which its extension names.
        units: m, cm, mm, ft or in. Without it, the scan's `unit` is what the file states, or None.
        up: The axis that points up, such as "z" or "-y". Without it, `up` is the file's, or None.
        columns: The names of a text or NPY file's columns from the left, as in "id,x,y,z". They
            replace those of its header. Other formats ignore this.

    Returns:
        The scan, with any colours, labels and other columns that the file has.

    Raises:
        InputError: The file is missing, empty or damaged, or its format is not read.
    """
    if isinstance(columns, str):
        columns = re.split(r"\s*,\s*|\s+", columns.strip())
    path = Path(path)
    if units not in (None, *UNITS):
        raise InputError(f"units must be one of {', '.join(UNITS)}, not {units}")
    with reading(path):
        if not path.stat().st_size:
            raise InputError(f"{path} is empty")
        if not (reader := READERS.get(path.suffix.lower())):
            raise InputError(f"{path} is not a scan that can be read. {how_to_convert(path)}")
        module, function = reader.split(".")
        options = {"columns": columns} if columns and reader in TAKE_COLUMNS else {}
        with np.errstate(all="ignore"):  # files may hold NaN and infinities anywhere
            scan = getattr(import_module(f"o3d_picasso.io.{module}"), function)(path, **options)
    if not len(scan.points):
        raise InputError(f"{path} has no vertices")
    scan = without_paint(scan)
    return replace(scan, name=str(path), unit=UNITS.get(units or "", scan.unit), up=up or scan.up)


def how_to_convert(path: Path) -> str:
    """Advice for a file in a format that we do not read."""
    known = (
        advice for kinds, advice in CONVERSIONS.items() if path.suffix.lower() in kinds.split()
    )
    advice = next(known, "CloudCompare and MeshLab convert most others to PLY")
    return f"{advice}. The formats are {' '.join(READERS)}"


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
