"""Point clouds as text, with a row for each point."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from o3d_picasso.errors import InputError
from o3d_picasso.io.columns import (
    COLOR_NAMES,
    OTHER_NAMES,
    RGB,
    from_columns,
    named,
    spellings,
    unpacked_colors,
)
from o3d_picasso.io.headings import HOW_TO_NAME, guessed_names, named_columns
from o3d_picasso.io.scan import FILE_COLUMNS, Scan
from o3d_picasso.io.table_layout import Layout, find_layout, split
from o3d_picasso.io.text import WINDOWS_NAN, evenly_spaced

MISSING = rf"(?i)^(|na|n/a|null|none|{WINDOWS_NAN.pattern.decode()})$"
MUST_BE_NUMBERS = {
    *"xyz",
    *RGB,
    *(each for name in FILE_COLUMNS.values() for each in spellings(name)),
}
MAX_CLASSES = 2**16


def read_text(path: Path, columns: Sequence[str] = ()) -> Scan:
    """`columns` names the columns from the left, in place of any header's names."""
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = content[:200_000].split(b"\n")[: -1 if len(content) > 200_000 else None]
    layout = find_layout(
        [line.decode(errors="replace").replace("−", "-") for line in lines], path, bool(columns)
    )
    headings = [*columns, *layout.headings[len(columns) :]]
    names, units = named_columns(headings, layout.width, path) if headings else ([], set())
    if len(units := units or layout.units) > 1:
        raise InputError(f"{path} gives x, y and z in different units: convert them to one")

    body = content[sum(map(len, lines[: layout.start])) + layout.start :]
    cells = _cells(body, layout, path)
    if not names:
        cells = [each for each in cells if not _is_text(each) or any(pc.unique(each).to_pylist())]
    values = [_numbers(column, layout) for column in cells]
    if not names:
        for number, (column, found) in enumerate(zip(cells[:3], values, strict=False), 1):
            if found is None:
                raise InputError(f"{_not_a_number(path, number, column, layout)}. {HOW_TO_NAME}")
        blank = np.full(len(cells[0]), np.nan)
        names = guessed_names([blank if each is None else each for each in values], path)
    numeric = {name: each for name, each in zip(names, values, strict=True) if each is not None}
    words = {name: each for name, each in zip(names, cells, strict=True) if name not in numeric}
    class_names = _take_class_names(words, numeric)
    for name, column in words.items():
        if name in MUST_BE_NUMBERS or any(
            {*trio} <= {*names} and name in trio for trio in COLOR_NAMES
        ):
            raise InputError(_not_a_number(path, name, column, layout))
        if pc.all(pc.match_substring_regex(column, "^#[0-9a-fA-F]{6}$")).as_py():
            packed = pc.replace_substring(column, "#", "0x").cast(pa.int32()).to_numpy()
            numeric = unpacked_colors(packed) | numeric
    return from_columns(numeric, unit=next(iter(units), None), class_names=class_names)


def _cells(body: bytes, layout: Layout, path: Path) -> list[Any]:
    """Each column, as numbers or as text. Only blank rows are left out."""
    counts, faults = list[int](), list[str]()
    if b"#" in body or b"/" in body:
        body = re.sub(layout.comment.encode(), b"", body)
    if not body.isascii():
        body = body.decode(errors="replace").replace("−", "-").encode()
    if layout.separator == " ":
        body = evenly_spaced(body)

    def on_other_width(row: Any) -> str:
        filled = [cell for cell in split(row.text, layout.separator) if cell]
        if len(filled) == 1 and filled[0].isdecimal() and layout.count is not None:
            counts.append(int(filled[0]))  # the next station's, in a PTS file
        elif filled:
            above = b"\n" + body[: body.find(b"\n%b\n" % row.text.encode()) + 1 or -len(row.text)]
            line = layout.start + above.count(b"\n")
            faults.append(f"line {line} has {row.actual_columns} values, and not {layout.width}")
        return "error" if faults else "skip"

    def parse(types: Sequence[Any]) -> list[Any]:
        counts.clear()
        names, has_quotes = [str(number) for number in range(layout.width)], b'"' in body
        return csv.read_csv(
            pa.BufferReader(body + b"\n"),
            csv.ReadOptions(column_names=names, use_threads=False),
            csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=has_quotes,
                invalid_row_handler=on_other_width,
            ),
            csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), null_values=[]),
        ).columns

    try:
        columns = parse([pa.float64() if number else pa.string() for number in layout.is_number])
    except pa.ArrowInvalid:  # later rows are unlike the first, so the columns are read as text
        try:
            columns = parse([pa.string()] * layout.width)
        except pa.ArrowInvalid as error:
            raise InputError(f"{path}: {faults[0] if faults else error}") from None
    columns = [pc.utf8_trim_whitespace(each) if _is_text(each) else each for each in columns]
    if b'"' in body:
        _check_quotes(list(filter(_is_text, columns)), layout, path)
    if all(map(_is_text, columns)):
        is_filled = reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
        columns = [column.filter(is_filled) for column in columns]
    promised = sum(counts, layout.count or 0)
    if (counts or path.suffix.lower() == ".pts") and len(columns[0]) < promised:
        raise ValueError(f"{promised} points were promised, but {len(columns[0])} found")
    return columns


def _is_text(column: Any) -> bool:
    return column.type == pa.string()


def _check_quotes(columns: Sequence[Any], layout: Layout, path: Path) -> None:
    """A quote that is left open would swallow the rows below it."""
    swallowed = rf"\n([^\n]*\d[ \t]*[{layout.separator}]){{2}}"
    if any(pc.any(pc.match_substring_regex(column, swallowed)).as_py() for column in columns):
        raise InputError(f'{path} has a cell whose opening quote (") is not closed on its line')


def _numbers(column: Any, layout: Layout) -> np.ndarray | None:
    """None if it has a word. An empty cell is NaN."""
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64()).to_numpy()
    column = pc.utf8_trim(column, ' "')  # Arrow keeps quotes that follow a space
    column = pc.if_else(pc.match_substring_regex(column, MISSING), "nan", column)
    if not layout.has_decimal_points:  # beside those, a comma may part the thousands
        column = pc.replace_substring(column, ",", ".")
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64()).to_numpy()
    return None


def _not_a_number(path: Path, name: str | int, column: Any, layout: Layout) -> str:
    while len(column) > 1:
        half = len(column) // 2
        column = column[:half] if _numbers(column[:half], layout) is None else column[half:]
    word = column[0].as_py()[:40]
    return f"{path}: every value in column {name} must be a plain number, and {word!r} is not"


def _take_class_names(words: dict[str, Any], numeric: dict[str, np.ndarray]) -> tuple[str, ...]:
    """Classes given as words name the labels beside them, or else are numbered in sorted order."""
    keys = [*spellings("label"), *OTHER_NAMES["label"], "class_name"]
    key = next((key for key in keys if key in words), None)
    if not key or pc.any(pc.match_substring_regex(words[key], r"^-?\d+$")).as_py():
        return ()
    encoded = words.pop(key).combine_chunks().dictionary_encode()
    found = [name.removeprefix("'") for name in encoded.dictionary.to_pylist()]
    index = encoded.indices.to_numpy()
    if (labels := named(numeric, "label")) is None:
        order = {name: label for label, name in enumerate(sorted(set(found) - {""}))}
        numeric["label"] = np.array([order.get(name, -1) for name in found])[index]
        return tuple(order)
    known = (labels >= 0) & (labels < MAX_CLASSES)
    of_label = np.full(int(labels[known].max(initial=-1)) + 1, -1)
    of_label[labels[known].astype(int)] = index[known]
    return tuple(f"class {i}" if at < 0 else found[at] for i, at in enumerate(of_label))
