"""Writes a scan in any format, and recognises what was written. Writers are imported on demand."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from o3d_picasso.errors import InputError
from o3d_picasso.io.comments import MARK
from o3d_picasso.io.files import start_of
from o3d_picasso.io.ply import is_prediction
from o3d_picasso.io.scan import Scan

WRITERS = {
    ".ply": "ply_writer.write_ply",
    ".glb": "glb_writer.write_glb",
    **dict.fromkeys([".las", ".laz"], "las_writer.write_las"),
    ".csv": "table_writers.write_csv",
    ".npy": "table_writers.write_npy",
}
# What the start of a result looks like. CSV and NPY have no room for a mark, so their columns tell.
SIGNS = {
    **dict.fromkeys([".glb", ".html"], rf'"generator"(:| content=)"{MARK}, of a result"'),
    **dict.fromkeys([".las", ".laz"], rf"(?s)\A(?=.*{MARK})(?=.*confidence\x00)"),
    ".csv": r"\Ax,y,z,(red,green,blue,)?label,(instance,)?confidence,(.*,)?class\n",
    ".npy": r"\('label', '<i4'\), (\('instance', '<i4'\), )?\('confidence', '<f4'\)",
}


def write_scan(path: str | Path, scan: Scan, class_names: Sequence[str] = ()) -> None:
    """Writes a scan to a file, replacing any file of that name.

    Args:
        path: Its extension chooses the format: PLY, GLB, LAS, LAZ, CSV or NPY.
        scan: The mesh or cloud.
        class_names: Names to write in place of the scan's own.
    """
    path = Path(path)
    if not (writer := WRITERS.get(path.suffix.lower())):
        raise InputError(f"{path} must end in one of {' '.join(WRITERS)}")
    module, function = writer.split(".")
    scan = replace(scan, class_names=tuple(class_names) or scan.class_names)
    getattr(import_module(f"o3d_picasso.io.{module}"), function)(path, scan)


def is_result(path: Path) -> bool:
    """Whether we wrote this file from a prediction, so that it can be made again."""
    if sign := SIGNS.get(path.suffix.lower()):
        return bool(re.search(sign.encode(), start_of(path)))
    return is_prediction(path)
