"""Numbers in text, through Arrow's parser."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Float64
from pyarrow import csv


def _parse(content: bytes, columns: int, wanted: Sequence[int] = ()) -> Any:
    names = [str(number) for number in range(columns)]
    return csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=names, block_size=1 << 18),
        csv.ParseOptions(delimiter=" ", quote_char=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.float64()),
            null_values=[],
            include_columns=[names[number] for number in wanted],
        ),
    )


def numbers(content: bytes) -> Float64[np.ndarray, "K"]:
    """Every number, however they are spaced."""
    lines = content.translate(bytes.maketrans(b" \t\r", b"\n\n\n")) + b"\n0"
    return _parse(lines, 1)[0].to_numpy()[:-1]


def table(
    content: bytes, columns: int, first_line: int = 1, wanted: Sequence[int] = ()
) -> Float64[np.ndarray, "C N"]:
    """The `wanted` columns, or else all, of rows parted by spaces. Blank lines are skipped."""
    try:
        parsed = _parse(content, columns, wanted)
    except pa.ArrowInvalid:  # uneven spacing, or else a fault to locate
        try:
            parsed = _parse(_evenly_spaced(content, columns, first_line), columns, wanted)
        except pa.ArrowInvalid as error:
            word = str(error).partition("invalid value ")[2]
            raise ValueError(f"every value must be a plain number, and {word} is not") from None
    return np.stack([column.to_numpy() for column in parsed.columns])


def _evenly_spaced(content: bytes, columns: int, first_line: int) -> bytes:
    lines = []
    for number, words in enumerate(map(bytes.split, content.splitlines()), first_line):
        if len(words) not in (0, columns):
            raise ValueError(f"line {number} has {len(words)} values, and not {columns}")
        lines.append(b" ".join(words))
    return b"\n".join([*lines, b"\n"])
