"""Plain numbers parted by white space, through Arrow's parser."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Float64
from pyarrow import csv

WINDOWS_NAN = re.compile(rb"[-+]?1\.#(?:IND|QNAN|SNAN|INF)\d*|[-+]?nan\(\w+\)")


def numbers(content: bytes) -> Float64[np.ndarray, "K"]:
    """Every number, however they are spaced."""
    lines = content.translate(bytes.maketrans(b" \t\r", b"\n\n\n")) + b"\n0"
    return _parse(lines, 1)[0].to_numpy()[:-1]


def table(content: bytes, columns: int) -> Float64[np.ndarray, "C N"]:
    """The columns of rows of numbers. Blank lines are skipped."""
    try:
        parsed = _parse(evenly_spaced(content) + b"\n", columns)
    except ValueError:
        for line, words in enumerate(map(bytes.split, content.splitlines()), 1):
            if len(words) not in (0, columns):
                raise ValueError(
                    f"line {line} has {len(words)} values, and not {columns}"
                ) from None
        raise
    return np.stack([column.to_numpy() for column in parsed.columns])


def evenly_spaced(content: bytes) -> bytes:
    """With one space between the words of a line, and none around them."""
    text = np.frombuffer(b"\n%b\n" % content.replace(b"\t", b" ").replace(b"\r", b"\n"), np.uint8)
    is_space, is_gap = text == ord(" "), text <= ord(" ")
    if not (is_space[1:-1] & (is_gap[:-2] | is_gap[2:])).any():
        return text[1:-1].tobytes()
    return text[1:][~(is_space[1:] & is_gap[:-1])].tobytes().replace(b" \n", b"\n")[:-1]


def _parse(content: bytes, columns: int) -> Any:
    if b"#" in content or b"(" in content:
        content = WINDOWS_NAN.sub(b"nan", content)
    names = [str(number) for number in range(columns)]
    try:
        return csv.read_csv(
            pa.BufferReader(content.replace(b",", b".")),  # here, a comma can only be a decimal one
            csv.ReadOptions(column_names=names, block_size=1 << 18),
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), null_values=[]),
        )
    except pa.ArrowInvalid as error:
        if word := str(error).partition("invalid value ")[2]:
            raise ValueError(f"every value must be a plain number, and {word} is not") from None
        raise
