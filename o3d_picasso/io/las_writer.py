"""Writes a scan as LAS or LAZ, through laspy."""

from copy import deepcopy
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from o3d_picasso.errors import InputError
from o3d_picasso.io.columns import RGB, to_columns
from o3d_picasso.io.comments import to_comments
from o3d_picasso.io.files import replacing
from o3d_picasso.io.las import OWNER, laz_backends, require_laspy, split_dimension
from o3d_picasso.io.palette import is_painted
from o3d_picasso.io.scan import FILE_COLUMNS, Scan

PRECISION = 1e-4  # metres, for a scan that did not come from a LAS file
WITH_COLORS = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # the point format that adds them to each without
RECORD = 60_000  # bytes of comments in each variable-length record


def write_las(path: Path, scan: Scan) -> None:
    """With the header and the fields of the LAS file that `scan` came from, if it did.

    Labels and the like are extra dimensions, so `classification` stays as it was. LAS has no NaN:
    a vertex that is not finite takes the place of another, and is flagged as withheld and synthetic.
    """
    laspy, finite = require_laspy(path), scan.finite()
    points = np.where(finite[:, None], scan.points, scan.points[finite.argmax()]).astype(float)
    header = deepcopy(scan.header.header) if scan.header else _new_header(laspy, scan, points)
    point_format = header.point_format.id
    if scan.colors is not None and point_format in WITH_COLORS:
        header = laspy.convert(
            _empty(laspy, header), point_format_id=WITH_COLORS[point_format]
        ).header
    comments = "\n".join(to_comments(scan)).encode()
    header.vlrs = [each for each in header.vlrs if each.user_id not in (OWNER, "copc")] + [
        laspy.VLR(OWNER, 1, "class names and notes", comments[at : at + RECORD])
        for at in range(0, len(comments), RECORD)
    ]
    if header.evlrs:  # a cloud-optimised file's index does not hold for another file
        header.evlrs[:] = [each for each in header.evlrs if each.user_id != "copc"]

    dimensions = _dimensions(laspy, header, scan)
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    try:
        las.x, las.y, las.z = points.T
    except OverflowError:
        raise InputError(f"{path}: the points no longer fit the input's scale and offset") from None
    for name, values in dimensions.items():
        las[name] = values
    if scan.colors is not None:
        white = scan.header.white if scan.header and not is_painted(scan) else 65535
        for name, channel in zip(RGB, np.nan_to_num(scan.colors).T, strict=True):
            las[name] = (channel.clip(0, 1) * white).round().astype(np.uint16)
    if not finite.all():
        las.withheld[~finite], las.synthetic[~finite] = 1, 1
    # Through memory, since the compressor would not say why a file could not be written.
    las.write(content := BytesIO(), path.suffix.lower() == ".laz", laz_backends(laspy))
    with replacing(path) as file:
        file.write(content.getbuffer())


def _empty(laspy: Any, header: Any) -> Any:
    return laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(0, header=header))


def _new_header(laspy: Any, scan: Scan, points: np.ndarray) -> Any:
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets = np.floor(points.min(0))
    finest = max(PRECISION / (scan.unit or 1) / 1.01, (points.max(0) - header.offsets).max() / 2e9)
    header.scales = np.full(3, 10.0 ** np.ceil(np.log10(finest)))
    header.generating_software, header.global_encoding.wkt = OWNER, True
    return header


def _dimensions(laspy: Any, header: Any, scan: Scan) -> dict[str, np.ndarray]:
    """The values for each dimension but positions and colours. Those that `header` lacks are added."""
    left, found = dict(scan.attributes), {}
    for dimension in list(header.point_format.dimensions)[3:]:
        shape = (0,) if dimension.num_elements == 1 else (0, dimension.num_elements)
        names = list(split_dimension(dimension.name, np.empty(shape)))
        if not set(names) <= set(left):
            if not dimension.is_standard:  # such as an earlier result's labels
                header.remove_extra_dim(dimension.name)
        elif scan.header or _fits(left[names[0]], dimension):
            values = np.column_stack([left.pop(name) for name in names]).reshape(-1, *shape[1:])
            is_packed = dimension.dtype is None or dimension.num_bits < 8
            found[dimension.name] = values.astype(np.uint8) if is_packed else values
    if not scan.header:  # readers take a point of return 0 to be invalid
        ones = np.ones(len(scan.points), np.uint8)
        found = {"return_number": ones, "number_of_returns": ones} | found

    taken = {name.lower() for name in header.point_format.dimension_names} | {*RGB}
    extra = []
    for name, values in list(to_columns(replace(scan, colors=None, attributes=left)).items())[3:]:
        name = name.encode()[:28].decode(errors="ignore")
        while name in taken and name not in FILE_COLUMNS.values():
            name += "_"
        taken.add(name)
        is_storable = values.dtype not in (np.bool_, np.float16)
        found[name] = values if is_storable else values.astype(np.float32)
        extra.append(laspy.ExtraBytesParams(name, found[name].dtype))
    header.add_extra_dims(extra)
    return found


def _fits(values: np.ndarray, dimension: Any) -> bool:
    if dimension.dtype is not None and dimension.dtype.kind == "f":
        return True
    return bool(((values % 1 == 0) & (values >= dimension.min) & (values <= dimension.max)).all())
