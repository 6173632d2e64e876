"""Writes a scan as PLY."""

from pathlib import Path

import numpy as np

from o3d_picasso.io.columns import to_columns
from o3d_picasso.io.comments import to_comments
from o3d_picasso.io.files import replacing
from o3d_picasso.io.scan import Scan

PLY_TYPES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort"},
    **{"i4": "int", "u4": "uint", "f4": "float", "f8": "double"},
}


def write_ply(path: Path, scan: Scan) -> None:
    """Writes a binary PLY, with the class names and all else that is known in header comments."""
    vertex = {name: _storable(column) for name, column in to_columns(scan).items()}
    elements = {"vertex": vertex}
    if scan.faces is not None:
        labels = {} if scan.face_labels is None else {"label": scan.face_labels}
        elements["face"] = {"vertex_indices": scan.faces, **labels}

    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment {line}" for line in to_comments(scan)]
    blocks = []
    for element, columns in elements.items():
        rows = len(next(iter(columns.values())))
        header.append(f"element {element} {rows}")
        fields = {}
        for name, column in columns.items():
            if column.ndim == 2:
                fields["corners"] = np.full(rows, 3, np.uint8)
            listed = "list uchar " * (column.ndim == 2)
            header.append(f"property {listed}{PLY_TYPES[column.dtype.str[1:]]} {name}")
            fields[name] = column
        layout = [(name, f"<{c.dtype.str[1:]}", c.shape[1:]) for name, c in fields.items()]
        blocks.append(np.rec.fromarrays(list(fields.values()), dtype=layout))
    with replacing(path) as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        file.writelines(block.data for block in blocks)


def _storable(column: np.ndarray) -> np.ndarray:
    """In one of PLY's types, which lack booleans, 16-bit floats and 64-bit integers."""
    if column.dtype.str[1:] in PLY_TYPES:
        return column
    fits = column.dtype.kind != "f" and (column.astype(np.int32) == column).all()
    return column.astype(np.int32 if fits else np.float64)
