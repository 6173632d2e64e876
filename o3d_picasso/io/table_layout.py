"""Works out from a text table's first lines how it is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from o3d_picasso.errors import InputError
from o3d_picasso.io.headings import ANY_UNIT, HOW_TO_NAME, axes_among, plain, unit_of

SEPARATORS = "\t;|, "  # a space stands for any run of spaces and tabs
SAMPLE = 200  # lines
NUMBER = re.compile(r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)")
# A comment fills a line or follows a number. A spreadsheet's #N/A and a colour's #ff0000 are none.
COMMENT = r"(?m)(?:^[ \t]*|(?<=\d)[ \t]+)(?:#(?!N/A|[A-Z/0]+[!?]|[0-9a-fA-F]{6}\b)|//)[^\n]*"
COLUMN_WORDS = re.compile(r"[a-z]|id|no|idx|index|time\w*|lat\w*|lon\w*|red|label|\w+_\w+|\w+\d")


@dataclass
class Layout:
    separator: str
    comment: str  # a regular expression
    start: int  # the index of the first line of data
    is_number: list[bool]  # for each cell of that line
    headings: list[str]  # empty if the file names no columns
    units: set[float]  # those stated above the data, but not in the headings
    count: int | None  # from a line that holds the number of points alone
    has_decimal_points: bool

    @property
    def width(self) -> int:
        return len(self.is_number)


def find_layout(lines: Sequence[str], path: Path, are_columns_named: bool) -> Layout:
    """Titles may come first, then a header, then a line of units or the number of points."""
    header = next((i for i, line in enumerate(lines[:SAMPLE]) if _header(line, ",")), None)
    comment = COMMENT
    if header is not None and 0 not in _axes(_header(lines[header], ",")):
        comment = COMMENT.replace("(?!", r"(?!\w*\d|")  # a row may start with a name such as #12
    bare = [re.sub(comment, "", line) for line in lines]
    sample = [line for line in bare if re.search(r"\d", line)][:SAMPLE]
    separator = max(SEPARATORS, key=lambda each: _usual_row(sample, each)[1])
    width = _usual_row(sample, separator)[0]
    rows = (i for i, line in enumerate(bare) if _is_row(split(line, separator), width))
    start = next(rows, None)
    if start is None or width < 3:
        raise InputError(
            f"{path} has no rows of x, y and z: it must be UTF-8 text with a point a line"
        )
    headings, first = [], split(bare[start], separator)
    if header is not None and (header < start or len(first) != width):
        headings = _header(lines[header], separator)
        below = ((i, split(bare[i], separator)) for i in range(header + 1, len(lines)))
        start = next((i for i, cells in below if _has_data(cells)), len(lines))
        first = split(bare[start], separator) if start < len(lines) else headings
    elif (numbers := [cell for cell in first if cell]) == list(map(str, range(len(numbers)))):
        if separator != " ":  # pandas numbers the columns that have no names
            headings, start = _pandas_headings(first, sample, path), start + 1
    else:
        headings = _unknown_header(lines[:start], separator, len(first))

    above = [[cell for cell in split(line, separator) if cell] for line in lines[:start]]
    counts = [int(cells[0]) for cells in above if len(cells) == 1 and cells[0].isdecimal()]
    stated = re.findall(rf"(?i)\bunits?\W+({ANY_UNIT})\b", "\n".join(lines[:start]))
    if axes := _axes(headings):
        for cells in (split(line, separator) for line in lines[header or 0 : start]):
            words = [cells[axis] for axis in axes if axis < len(cells)]
            stated += words if len(words) == 3 and all(map(unit_of, words)) else []
    if headings and _filled(first) > len(headings) and not are_columns_named:
        raise InputError(
            f"{path}: the header names {len(headings)} columns, but the rows have {len(first)}."
            f" {HOW_TO_NAME}"
        )
    cells = [cell for line in sample for cell in split(line, separator)]
    return Layout(
        separator,
        comment,
        start,
        [bool(NUMBER.fullmatch(cell)) for cell in first],
        headings[: max(_filled(headings), len(first))],
        {unit for word in stated if (unit := unit_of(word))},
        counts[-1] if counts else None,
        any("." in cell and NUMBER.fullmatch(cell) for cell in cells),
    )


def split(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    line = " ".join(line.split()) if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator), [])]


def _numbers(cells: Sequence[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def _filled(cells: Sequence[str]) -> int:
    """How many there are, less empty ones at the end."""
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


def _usual_row(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """The width of the rows that hold the most numbers, and how many those hold."""
    totals = Counter({0: 0})
    for cells in (split(line, separator) for line in lines):
        totals[len(cells)] += _numbers(cells) * (len(cells) > 2)
    return totals.most_common(1)[0]


def _is_row(cells: Sequence[str], width: int) -> bool:
    """A row with a bad value must not pass for a title, which would lose a point."""
    numbers, words = _numbers(cells), sum(map(bool, cells)) - _numbers(cells)
    if not _has_data(cells):
        return False
    return numbers > words or (len(cells) == width and (numbers > 2 or _numbers(cells[:1]) > 0))


def _has_data(cells: Sequence[str]) -> bool:
    """Whether there is a number, other than the count of the points alone."""
    filled = [cell for cell in cells if cell]
    return _numbers(filled) > 0 and not (len(filled) == 1 and filled[0].isdecimal())


def _headings(line: str, separator: str) -> list[str]:
    line = re.sub(r"^\s*(#+|//|%)\s*((?i:columns|fields):)?", "", line)
    return split(re.sub(r"\s+(?=[(\[])", "", line) if separator == " " else line, separator)


def _axes(headings: Sequence[str]) -> list[int]:
    return axes_among([plain(heading)[0] for heading in headings])


def _header(line: str, separator: str) -> list[str]:
    """The line's headings, if x, y and z are among them. It may have a separator of its own."""
    if not re.search(r"[a-df-zA-DF-Z]", line):
        return []
    options = (_headings(line, each) for each in separator + SEPARATORS)
    return next((each for each in options if _axes(each)), [])


def _unknown_header(above: Sequence[str], separator: str, width: int) -> list[str]:
    """The last line above the data that has a heading for each column, unless it reads as a title."""
    for line in reversed(above):
        cells = _headings(line, separator)
        if len(cells) != width or sum(map(bool, cells)) < 3:
            continue
        may_be_prose = separator == " " and (width == 3 or line.lstrip().startswith("#"))
        if not may_be_prose or sum(bool(COLUMN_WORDS.fullmatch(plain(c)[0])) for c in cells) > 1:
            return [] if _numbers(cells) > 2 else cells
    return []


def _pandas_headings(cells: Sequence[str], sample: Sequence[str], path: Path) -> list[str]:
    if not cells[0]:  # above its index
        return ["", "x", "y", "z", *[""] * (len(cells) - 4)]
    if not any("." in line for line in sample):
        raise InputError(
            f"{path}: its first row, {', '.join(cells)}, could be a point or a header."
            " Put a line that names the columns in its place, or above it"
        )
    return []
