"""NumPy's NPY files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from o3d_picasso.errors import InputError
from o3d_picasso.io.columns import from_columns
from o3d_picasso.io.headings import guessed_names, named_columns
from o3d_picasso.io.scan import Scan

MAX_COLUMNS = 64  # an array with more has its points in columns


def read_npy(path: Path, columns: Sequence[str] = ()) -> Scan:
    """A structured array, or one with a row for each point."""
    array = np.load(path)
    if array.dtype.names:
        values = [array[name].ravel() for name in array.dtype.names]
        columns = [*columns, *array.dtype.names[len(columns) :]]
    elif array.ndim == 2 and 3 <= array.shape[1] <= MAX_COLUMNS:
        values = list(array.T)
    else:
        raise InputError(
            f"{path} has the shape {array.shape}, and not a row of x, y, z for each point"
        )
    names = named_columns(columns, len(values), path)[0] if columns else guessed_names(values, path)
    found = zip(names, values, strict=True)
    return from_columns({name: column for name, column in found if len(column) == len(values[0])})
