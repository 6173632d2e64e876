"""Point clouds: text, NumPy, PCD and LAS."""

import logging
import re
from pathlib import Path

import numpy as np
from jaxtyping import Float

from o3d_picasso.errors import InputError
from o3d_picasso.io.columns import RGB, from_columns, is_read
from o3d_picasso.io.scan import Scan

log = logging.getLogger(__name__)

COMMENT = re.compile(rb"#(?!N/A|[A-Z/0]+[!?])[^\r\n]*")  # but not a spreadsheet's error value
SEPARATORS = bytes.maketrans(b',;\t|"', b"     ")


def read_text(path: Path) -> Scan:
    """A line above the first row of numbers may name the columns. The others there are skipped."""
    from o3d_picasso.io.text import table

    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    lines = content[:1_000_000].splitlines(keepends=True)
    first = next((i for i, line in enumerate(lines) if _is_row(line)), None)
    if first is None:
        raise InputError(
            f"{path} has no rows of x, y and z: it must be UTF-8 text with a point a line"
        )
    body = COMMENT.sub(b"", content[sum(map(len, lines[:first])) :])
    body = body.replace(b'","', b";")
    if _has_decimal_commas(body[:10_000]):
        body = body.replace(b",", b".")
    cells, body = body, body.translate(SEPARATORS)
    width = len(body[:10_000].splitlines()[0].split())
    headers = (_names(line.decode(errors="replace")) for line in reversed(lines[:first]))
    if not (names := next((each for each in headers if {"x", "y", "z"} <= set(each)), None)):
        return _unnamed(table(body, width, first + 1), path)
    if len(names) != width:
        raise InputError(
            f"{path}: the header names {len(names)} columns, but the rows have {width}"
        )
    wanted = [number for number, name in enumerate(names) if is_read(name)]
    # An empty cell and one of two words would shift a row's values, unseen if words were skipped.
    if len(wanted) < width and _has_empty_cells(cells):
        wanted = list(range(width))
    rows = table(body, width, first + 1, wanted)
    return from_columns({names[number]: row for number, row in zip(wanted, rows, strict=True)})


def _has_empty_cells(body: bytes) -> bool:
    squeezed = b"\n%b\n" % body.translate(bytes.maketrans(b";\t|\r", b",,,\n"), b' "')
    return any(pair in squeezed for pair in (b",,", b"\n,", b",\n"))


def _is_row(line: bytes) -> bool:
    """Mostly numbers. A row with a bad value is not taken for a title, which would lose a point."""
    words = COMMENT.sub(b"", line).translate(SEPARATORS).decode(errors="replace").split()
    count = sum(
        bool(re.fullmatch(r"(?i)[-+]?(\.?\d[\d.]*(e[-+]?\d+)?|nan|inf)", word)) for word in words
    )
    return len(words) > 2 and count > len(words) / 2


def _has_decimal_commas(sample: bytes) -> bool:
    """Whether something else parts the columns."""
    fields = re.split(rb"[ \t;|]+", sample.splitlines()[0].strip(b' \t;|"'))
    return len(fields) > 2 and not any(
        field.startswith(b",") or field.endswith(b",") for field in fields
    )


def _names(header: str) -> list[str]:
    """Without units in brackets, as in `X (m)`."""
    header = re.sub(r"[(\[].*?[)\]]", "", header.lower().strip().lstrip("#/"))
    names = re.split(r"[,;\t|]" if re.search(r"[,;\t|]", header) else r"\s", header)
    return [name for each in names if (name := each.strip(' "'))]


def _unnamed(columns: Float[np.ndarray, "C N"], path: Path) -> Scan:
    """x, y and z, then colours if exactly one run of three columns can be those."""
    finite = columns[:, np.isfinite(columns).all(0)][:, :: 1 + columns.shape[1] // 100_000]
    starts = [
        start for start in range(3, len(columns) - 2) if _can_be_colors(finite[start : start + 3])
    ]
    if len(starts) > 1:  # labels and intensities are whole numbers too, but on another scale
        tops = finite.max(1, initial=0)
        starts = [
            at for at in starts if np.ptp(tops[at : at + 3]) < 0.6 * max(tops[at : at + 3])
        ] or starts
    named = dict(zip("xyz", columns, strict=False))
    if len(starts) == 1:
        named |= zip(RGB, columns[starts[0] :], strict=False)
    elif starts:
        log.warning(
            f"{path}: it is unclear which of the {len(columns)} columns are colours, so none are read."
            " Name the columns, as in a first line of: x y z intensity red green blue"
        )
    return from_columns(named)


def _can_be_colors(columns: Float[np.ndarray, "3 N"]) -> bool:
    top = columns.max(initial=0)
    if (columns < 0).any() or top > 65535:
        return False
    if top <= 1:
        return not np.allclose(np.linalg.norm(columns, axis=0), 1, atol=0.01)  # or else normals
    return bool((columns == columns.round()).all())


def read_npy(path: Path) -> Scan:
    array = np.load(path)
    if array.dtype.names:
        return from_columns({name: array[name].ravel() for name in array.dtype.names})
    if array.ndim != 2 or not 3 <= array.shape[1] <= 64:
        raise InputError(
            f"{path} has the shape {array.shape}, and not a row of x, y, z for each point"
        )
    return _unnamed(array.T, path)


def read_pcd(path: Path) -> Scan:
    import open3d as o3d

    with path.open("rb") as file:
        header = file.read(10_000)
        if re.search(
            rb"(?m)^DATA\s+ascii", header
        ):  # Open3D would invent any rows that are missing
            rows = [
                line.split()
                for line in (header + file.read()).partition(b"\nDATA")[2].splitlines()[1:]
            ]
            lengths = [len(row) for row in rows if row]
            promised = re.search(rb"(?m)^POINTS\s+(\d+)", header)
            if len(set(lengths)) != 1 or (promised and len(lengths) < int(promised[1])):
                raise ValueError("some of its points are missing")
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        cloud = o3d.t.io.read_point_cloud(str(path), format="pcd")
    if cloud.is_empty():
        raise ValueError("Open3D finds no points in it")
    columns: dict[str, np.ndarray] = {}
    for name, values in cloud.point.items():
        names = {"positions": "xyz", "colors": RGB}.get(name, [name])
        columns |= dict(zip(names, values.numpy().T.copy(), strict=False))
    return from_columns(columns)


def read_las(path: Path) -> Scan:
    try:
        import laspy
    except ImportError:
        raise InputError(f'{path}: LAS and LAZ files need pip install "laspy[lazrs]"') from None
    with laspy.open(path) as file:
        promised, las = file.header.point_count, file.read()
    if len(las.points) < promised:
        raise ValueError(f"{promised} points were promised, but {len(las.points)} found")
    names = ["x", "y", "z", *las.point_format.extra_dimension_names]
    if "red" in las.point_format.dimension_names and any(np.any(las[name]) for name in RGB):
        names += RGB
    labels = {"label": np.asarray(las.classification)} if np.any(las.classification) else {}
    return from_columns(labels | {name: np.asarray(las[name]) for name in names})
