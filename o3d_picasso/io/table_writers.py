"""Writes a scan's vertices as CSV or NPY."""

from pathlib import Path

import numpy as np

from o3d_picasso.io.columns import to_columns
from o3d_picasso.io.files import replacing, spreadsheet_text
from o3d_picasso.io.palette import class_names_of
from o3d_picasso.io.scan import Scan


def write_csv(path: Path, scan: Scan) -> None:
    """A row for each vertex. Where the classes have names, the last column spells them out."""
    import pyarrow as pa
    from pyarrow import csv

    columns = to_columns(scan)
    if scan.class_names and scan.labels is not None:
        if "class" in columns:
            columns["class_"] = columns.pop("class")
        names = pa.array([*map(spreadsheet_text, class_names_of(scan)), ""])
        columns["class"] = names.take(np.where(scan.labels < 0, len(names) - 1, scan.labels))
    with replacing(path) as file:
        file.write(f"{','.join(columns)}\n".encode())
        csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=False))


def write_npy(path: Path, scan: Scan) -> None:
    """A structured array, with a field for each column."""
    columns = to_columns(scan)
    layout = [(name, column.dtype) for name, column in columns.items()]
    with replacing(path) as file:
        np.save(file, np.asarray(np.rec.fromarrays(list(columns.values()), dtype=layout)))
