"""LAS and LAZ, through laspy."""

import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from o3d_picasso.errors import InputError
from o3d_picasso.io.columns import RGB, from_columns
from o3d_picasso.io.comments import from_comments
from o3d_picasso.io.scan import Scan

OWNER = "o3d-picasso"  # of the record that holds our comments
UNIT_KEY, UNIT_CODES = 3076, {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}  # GeoTIFF's
CHUNK = 2_000_000  # points that are read at a time, so that a false count reserves no memory


class LasHeader(NamedTuple):
    """What writing a scan as it was read takes, besides its attributes."""

    header: Any
    white: int  # the standard asks for 16-bit colours, but many files have 8


def require_laspy(path: Path) -> Any:
    """The module, or else an error that says how to install it."""
    try:
        import laspy
    except ImportError:
        raise InputError(
            f'{path}: LAS and LAZ files need pip install "laspy[lazrs,pyproj]"'
        ) from None
    return laspy


def laz_backends(laspy: Any) -> list[Any]:
    """Not the parallel one, whose threads leave any process that is forked later hanging."""
    return [each for each in laspy.LazBackend.detect_available() if "Parallel" not in each.name]


def read_las(path: Path) -> Scan:
    """Standard dimensions that are zero throughout are left out."""
    laspy = require_laspy(path)
    _check_counts(path)
    with laspy.open(path, laz_backend=laz_backends(laspy)) as file:
        header = file.header
        chunks = [chunk.array for chunk in file.chunk_iterator(CHUNK)]
    if (found := sum(map(len, chunks))) < header.point_count:
        raise ValueError(f"{header.point_count} points were promised, but {found} found")
    if not found:
        return Scan(np.empty((0, 3)))
    las = laspy.LasData(
        header, laspy.PackedPointRecord(np.concatenate(chunks), header.point_format)
    )

    columns = {axis: np.asarray(las[axis]) for axis in "xyz"}
    standard = list(header.point_format.standard_dimension_names)[3:]
    present = [name for name in standard if np.any(las[name])]
    present += RGB if set(RGB) & set(present) else ()
    for name in [*present, *header.point_format.extra_dimension_names]:
        columns |= split_dimension(name, np.asarray(las[name]))
    stated: dict[str, Any] = {"unit": _unit(header, path)}
    if records := header.vlrs.get_by_id(OWNER):
        stated |= from_comments(b"".join(record.record_data for record in records).decode())
        for axis in "xyz":  # that is how we store a vertex that is not finite
            columns[axis][(las.withheld == 1) & (las.synthetic == 1)] = np.nan
    is_8_bit = "red" in columns and max(columns[name].max() for name in RGB) <= 255
    return from_columns(columns, header=LasHeader(header, 255 if is_8_bit else 65535), **stated)


def _check_counts(path: Path) -> None:
    """The libraries trust these, and on a damaged one run for hours or abort the process."""
    size = path.stat().st_size
    with path.open("rb") as file:

        def at(place: int, kind: str) -> Any:
            file.seek(place)
            return struct.unpack(kind, file.read(struct.calcsize(kind)))

        (minor,), (start, records, point_format) = at(25, "B"), at(96, "<IIB")
        counts = [records * 54, at(243, "<I")[0] * 60 if minor >= 4 else 0]  # at their least bytes
        if point_format & 0xC0:  # compressed, with the table of its chunks after the points
            (table,) = at(start, "<q")
            (table,) = at(size - 8, "<q") if table == -1 else (table,)
            counts += at(table + 4, "<I") if 0 < table <= size - 8 else ()
    if max(counts) > size:
        raise ValueError("its header counts more records than the file can hold")


def split_dimension(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """By its attribute's name. A dimension with several values for each point gives several."""
    if values.ndim == 1:
        return {name.lower(): values}
    return {f"{name.lower()}_{number}": column for number, column in enumerate(values.T)}


def _unit(header: Any, path: Path) -> float | None:
    """That of the file's coordinate system."""
    for directory in header.vlrs.get("GeoKeyDirectoryVlr"):
        for key in directory.geo_keys:
            if key.id == UNIT_KEY and key.value_offset in UNIT_CODES:
                return UNIT_CODES[key.value_offset]
    try:
        system = header.parse_crs()
    except ImportError:
        raise InputError(f"{path}: its coordinate system needs pip install pyproj") from None
    except RuntimeError:  # one that PROJ does not understand states nothing
        return None
    if system is None or not system.axis_info:
        return None
    if not system.is_geographic:
        return system.axis_info[0].unit_conversion_factor
    if (header.maxs - header.mins)[:2].max() < 0.5:  # anything wider was mislabelled as degrees
        raise InputError(f"{path} is in degrees: project it to metres first, as with PDAL or QGIS")
    return None
