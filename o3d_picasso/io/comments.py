"""What a saved scan says of itself, as lines of a header: its classes, up axis, unit and notes."""

import json
import re
from typing import Any

from o3d_picasso.io.scan import Scan

MARK = "written by o3d-picasso"
# Release 0.1 wrote this line instead, with z and 1.0 where it knew no better.
OLD_MARK = re.compile(r"(?m)^up (-?[xyz]), unit ([\d.e+-]+) m")
LINE = 900  # Open3D refuses a PLY with a header line of over 1,024 characters


def to_comments(scan: Scan) -> list[str]:
    """Lines of ASCII, in which the user's text is quoted as JSON."""
    lines = [MARK, *(f"class {i} {_quoted(name)}" for i, name in enumerate(scan.class_names))]
    if scan.up:
        lines.append(f"up axis {scan.up}")
    if scan.unit:
        lines.append(f"unit in metres {scan.unit}")
    if scan.notes:
        notes = _quoted(scan.notes).replace(" ", "\\u0020")
        lines += [f"notes {notes[at : at + LINE]}" for at in range(0, len(notes), LINE)]
    return lines


def from_comments(comments: str, is_prediction: bool = False) -> dict[str, Any]:
    """The fields of `Scan` that these lines state."""
    names = re.findall(r'(?m)^class \d+ (".*")\s*$', comments)
    found: dict[str, Any] = {"class_names": tuple(map(json.loads, names))}
    if MARK in comments:
        if match := re.search(r"(?m)^up axis (-?[xyz])", comments):
            found["up"] = match[1]
        if match := re.search(r"(?m)^unit in metres ([\d.e+-]+)", comments):
            found["unit"] = float(match[1])
        found["notes"] = json.loads("".join(re.findall(r"(?m)^notes (\S+)", comments)) or "{}")
    elif match := OLD_MARK.search(comments):
        if is_prediction or match[1] != "z":
            found["up"] = match[1]
        if is_prediction or float(match[2]) != 1:
            found["unit"] = float(match[2])
    return found


def is_ours(comments: str) -> bool:
    """Whether any release of this package wrote these lines."""
    return MARK in comments or bool(OLD_MARK.search(comments))


def _quoted(value: Any) -> str:
    # Readers of PLY look for the header's end in any line, so that word must not appear.
    return json.dumps(value, separators=(",", ":")).replace("end_header", "end\\u005fheader")
