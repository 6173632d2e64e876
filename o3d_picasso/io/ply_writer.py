"""Writes a scan as PLY."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from o3d_picasso.io.columns import RGB
from o3d_picasso.io.files import replacing
from o3d_picasso.io.scan import Scan

PLY_TYPES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort"},
    **{"i4": "int", "u4": "uint", "f4": "float", "f8": "double"},
}


def write_scan(path: str | Path, scan: Scan, class_names: Sequence[str] = ()) -> None:
    """Writes a binary PLY, with each class name as a JSON string in a header comment."""
    vertex = dict(zip("xyz", scan.points.T, strict=True))
    if scan.colors is not None:
        vertex |= zip(RGB, (scan.colors.T.clip(0, 1) * 255).round().astype(np.uint8), strict=True)
    for name, column in (
        ("label", scan.labels),
        ("instance", scan.instances),
        ("confidence", scan.confidences),
        ("superpoint", scan.superpoints),
    ):
        if column is not None:
            vertex[name] = column
    elements = {"vertex": vertex}
    if scan.faces is not None:
        labels = {} if scan.face_labels is None else {"label": scan.face_labels}
        elements["face"] = {"vertex_indices": scan.faces, **labels}

    header = ["ply", "format binary_little_endian 1.0"]
    # Readers look for the header's end in any line, so the word must not appear in a name.
    quoted = (
        json.dumps(name).replace("end_header", "end\\u005fheader")
        for name in class_names or scan.class_names
    )
    header += [f"comment class {label} {name}" for label, name in enumerate(quoted)]
    header.append(f"comment up {scan.up}, unit {scan.unit} m")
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
    with replacing(Path(path)) as file:
        file.write("\n".join([*header, "end_header\n"]).encode("ascii"))
        file.writelines(block.data for block in blocks)
