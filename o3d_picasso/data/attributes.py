"""A file's own columns, such as intensity or normals, as a network's inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Float32

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.columns import named

NORMALS = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))


def inputs_of(scan: Scan, names: Sequence[str]) -> dict[str, Float32[np.ndarray, "N"]]:
    """The attributes that `model.attributes` names, by those names in lower case."""
    inputs = {}
    for name in map(str.lower, names):
        if (column := named(scan.attributes, name)) is None:
            raise InputError(
                f"{scan.name} has no column {name}, which this model takes as input."
                f" Its other columns are: {', '.join(scan.attributes) or 'none'}"
            )
        inputs[name] = column.astype(np.float32)
        if not np.isfinite(inputs[name][scan.finite()]).all():
            raise InputError(f"{scan.name} has values of {name} that are not finite")
    return inputs


def with_turned_normals(scan: Scan, matrix: Float[np.ndarray, "3 3"]) -> Scan:
    """`scan`, with the normals that its points will have once they are `points @ matrix.T`."""
    for names in NORMALS:
        if all(name in scan.attributes for name in names):
            normals = np.linalg.inv(matrix).T @ np.stack([scan.attributes[name] for name in names])
            normals /= np.linalg.norm(normals, axis=0) + 1e-30
            turned = dict(zip(names, normals.astype(np.float32), strict=True))
            scan = replace(scan, attributes=scan.attributes | turned)
    return scan
