"""Numbers in text, through Arrow's parser."""

from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Float64
from pyarrow import csv


def _parse(content: bytes, columns: int) -> Any:
    names = [str(number) for number in range(columns)]
    return csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=names, block_size=1 << 18),
        csv.ParseOptions(delimiter=" ", quote_char=False),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), null_values=[]),
    )


def numbers(content: bytes) -> Float64[np.ndarray, "K"]:
    """Every number, however they are spaced."""
    lines = content.translate(bytes.maketrans(b" \t\r", b"\n\n\n")) + b"\n0"
    return _parse(lines, 1)[0].to_numpy()[:-1]


def table(content: bytes, columns: int, first_line: int = 1) -> Float64[np.ndarray, "columns N"]:
    """Rows of numbers between spaces. Blank lines are skipped."""
    try:
        return np.stack([column.to_numpy() for column in _parse(content, columns).columns])
    except pa.ArrowInvalid:  # uneven spacing, or else a fault to locate
        lines = content.splitlines()
    for number, words in enumerate(map(bytes.split, lines), first_line):
        if len(words) not in (0, columns):
            raise ValueError(f"line {number} has {len(words)} values, and not {columns}")
    try:
        return numbers(content).reshape(-1, columns).T
    except pa.ArrowInvalid as error:
        word = str(error).partition("invalid value ")[2]
        raise ValueError(f"every value must be a plain number, and {word} is not") from None
