"""The Point Cloud Library's PCD files."""

import re
import struct
from pathlib import Path

import numpy as np

from o3d_picasso.io.columns import from_columns, unpacked_colors
from o3d_picasso.io.scan import Scan

LZF_RATIO = 100  # more than LZF can compress by


def read_pcd(path: Path) -> Scan:
    """ASCII, binary or compressed."""
    content = path.read_bytes()
    if not (end := re.search(rb"(?im)^DATA[ \t]+(\w+)[ \t]*\r?\n", content[:100_000])):
        raise ValueError("it has no PCD header")
    lines = content[: end.start()].decode(errors="replace").lower().splitlines()
    header = {key: words for key, *words in filter(None, map(str.split, lines))}
    names, encoding = header["fields"], end[1].decode().lower()
    if not len(names) == len(header["type"]) == len(header["size"]):
        raise ValueError("its FIELDS, TYPE and SIZE differ in number")
    counts = list(map(int, header.get("count", ["1"] * len(names))))
    kinds = [f"<{kind}{size}" for kind, size in zip(header["type"], header["size"], strict=True)]
    rows = int(header["points"][0] if "points" in header else header["width"][0])
    rows *= 1 if "points" in header else int(header.get("height", ["1"])[0])
    row = np.dtype([("", kind, (count,)) for kind, count in zip(kinds, counts, strict=True)])
    reader = {"ascii": _ascii, "binary": _binary, "binary_compressed": _compressed}[encoding]

    columns: dict[str, np.ndarray] = {}
    fields = reader(content[end.end() :], row, rows, names) if rows else []
    for name, values in zip(names, fields, strict=False):
        if name in ("rgb", "rgba"):
            columns |= unpacked_colors(_packed(values[:, 0]))
        elif name != "_" and values.shape[1] == 1:  # that name marks padding
            columns[name] = values[:, 0]
    return from_columns(columns) if rows else Scan(np.empty((0, 3)))


def _ascii(body: bytes, row: np.dtype, rows: int, names: list[str]) -> list[np.ndarray]:
    """Floats are read as doubles, since text may hold survey coordinates that its type cannot."""
    from o3d_picasso.io.text import table

    counts = [row[number].shape[0] for number in range(len(names))]
    if len(body[:100_000].lstrip().partition(b"\n")[0].split()) != sum(counts):
        counts = [0 if name == "_" else count for name, count in zip(names, counts, strict=True)]
    values = table(body, min(sum(counts), len(body)))
    if values.shape[1] != rows:
        raise ValueError(f"{rows} points were promised, but {values.shape[1]} found")
    return [field.T for field in np.split(values, np.cumsum(counts)[:-1])]


def _binary(body: bytes, row: np.dtype, rows: int, names: list[str]) -> list[np.ndarray]:
    if not 0 < rows * row.itemsize <= len(body) or body[rows * row.itemsize :].strip(b"\0\r\n"):
        raise ValueError(f"{rows} points were promised, but {len(body) // row.itemsize} found")
    records = np.frombuffer(body, row, rows)
    return [records[key] for key in row.names or ()]


def _compressed(body: bytes, row: np.dtype, rows: int, names: list[str]) -> list[np.ndarray]:
    """The fields follow each other, each with all its rows."""
    import lzf

    packed, size = struct.unpack_from("<II", body)
    if size != rows * row.itemsize or packed > len(body) - 8 or size > LZF_RATIO * packed:
        raise ValueError(f"it does not hold the {rows} points that were promised")
    layout = [("", row[number].base, (rows, *row[number].shape)) for number in range(len(names))]
    return list(np.frombuffer(lzf.decompress(body[8 : 8 + packed], size), layout, 1)[0])


def _packed(values: np.ndarray) -> np.ndarray:
    """Colours as integers. Most writers store an integer's bits in a float."""
    if values.dtype == np.float32:
        return values.view(np.uint32)
    is_whole = values.dtype.kind != "f" or ((np.abs(values) < 2**32) & (values % 1 == 0)).all()
    return values if is_whole else values.astype(np.float32).view(np.uint32)
