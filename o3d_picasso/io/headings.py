"""What the columns of a table are: by the names above them, or else by their values."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from o3d_picasso.console import warn
from o3d_picasso.errors import InputError
from o3d_picasso.io.columns import RGB
from o3d_picasso.io.scan import UNITS

HOW_TO_NAME = "Name the columns in their order, as in --columns id,x,y,z (in Python, columns=)"
UNIT_WORDS = {
    r"m|met(?:er|re)s?": UNITS["m"],
    r"cm|centimet(?:er|re)s?": UNITS["cm"],
    r"mm|millimet(?:er|re)s?": UNITS["mm"],
    r"km|kilomet(?:er|re)s?": 1000.0,
    r"i?ft|feet|foot": UNITS["ft"],
    r"us[ _-]?(?:survey[ _])?(?:ft|feet|foot)|ftus|sft": 1200 / 3937,
    r"in|inch(?:es)?": UNITS["in"],
}
ANY_UNIT = "|".join(UNIT_WORDS)
POSITION = r"(?:p|pt|pos|position|points?|vertex|coords?|coordinates?|cartesian|loc|location|world)"
# The usual names of x, y and z, from the surest down.
AXES = (
    ("x", "y", "z"),
    tuple(
        f"{POSITION}_?{axis}|{axis}_?{POSITION}|(?:points|position)_{number}"
        for number, axis in enumerate("xyz")
    ),
    ("x|e|east(?:ing)?s?", "y|n|north(?:ing)?s?", "z|h|rl|elev(?:ation)?|height|alt(?:itude)?|up"),
)


def plain(heading: str) -> tuple[str, float | None]:
    """A heading in lower case and without its unit, and that unit: `Pos X (ft)` is `pos_x`."""
    text = heading.lower().strip(" \t\"'")
    match = re.search(rf"(?:[ _/]+(?:in )?|\s*[(\[]\s*)({ANY_UNIT})\s*[)\]]?$", text)
    name = re.sub(r"\W+", "_", re.sub(r"[(\[]\D.*?[)\]]|\(0.+\)", "", text)).strip("_")
    if match and (bare := plain(text[: match.start()])[0]) and _is_an_axis(bare):
        return bare, unit_of(match[1])
    return name, None


def unit_of(word: str) -> float | None:
    """In metres, if it is the name of one."""
    word = word.lower().strip(" ()[]")
    return next((unit for words, unit in UNIT_WORDS.items() if re.fullmatch(words, word)), None)


def axes_among(names: Sequence[str]) -> list[int]:
    """Where x, y and z are among plain names. Empty unless there is exactly one of each."""
    for patterns in AXES:
        found = [[i for i, name in enumerate(names) if re.fullmatch(p, name)] for p in patterns]
        if all(len(places) == 1 for places in found):
            return [place for (place,) in found]
    return []


def _is_an_axis(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for patterns in AXES for pattern in patterns)


def named_columns(headings: Sequence[str], width: int, path: Path) -> tuple[list[str], set[float]]:
    """A distinct name for each of `width` columns, with x, y and z among them; and their units."""
    if len(headings) > width:
        raise InputError(f"{path} has {width} columns, but {len(headings)} are named")
    parts = [plain(heading) for heading in [*headings, *[""] * (width - len(headings))]]
    names = [name for name, _ in parts]
    if not (axes := axes_among(names)):
        in_degrees = any(name.startswith("lat") for name in names) or "deg" in str(headings).lower()
        advice = "Project degrees to metres first" if in_degrees else HOW_TO_NAME
        raise InputError(
            f"{path}: it is unclear which are x, y and z among its columns"
            f" {', '.join(heading.strip() for heading in headings)}. {advice}"
        )
    for axis, place in zip("xyz", axes, strict=True):
        names[place] = axis
    if twice := next((name for i, name in enumerate(names) if name and name in names[:i]), None):
        raise InputError(f"{path} has two columns called {twice}. {HOW_TO_NAME}")
    units = {unit for place in axes if (unit := parts[place][1])}
    return [name or f"column_{number}" for number, name in enumerate(names, 1)], units


def guessed_names(columns: Sequence[Float[np.ndarray, "N"]], path: Path) -> list[str]:
    """x, y and z come first. Three more are colours if no other three in a row could be."""
    first, second = columns[:2]
    is_count = len(first) > 1 and (first % 1 == 0).all() and (np.diff(first) > 0).all()
    if len(columns) > 3 and is_count and (len(first) > 9 or (second % 1 != 0).any()):
        raise InputError(
            f"{path}: its first column looks like a point number, not x. {HOW_TO_NAME}"
        )
    sample = np.stack([column[:: 1 + len(second) // 100_000] for column in columns])
    sample = sample[:, np.isfinite(sample[:3]).all(0)]
    starts = [at for at in range(3, len(columns) - 2) if _can_be_colors(sample[at : at + 3])]
    names = [*"xyz", *(f"column_{number + 1}" for number in range(3, len(columns)))]
    if path.suffix.lower() == ".pts" and (len(columns) == 4 or 4 in starts):
        names[3], starts = "intensity", starts and [4]
    elif path.suffix.lower() == ".xyzn" and len(columns) == 6:
        names[3:], starts = ["nx", "ny", "nz"], []
    elif len(starts) > 1:  # labels and intensities are whole numbers too, but on another scale
        tops = sample.max(1, initial=0)
        alike = [at for at in starts if np.ptp(tops[at : at + 3]) < 0.6 * max(tops[at : at + 3])]
        starts = alike or starts
    if len(starts) == 1:
        names[starts[0] : starts[0] + 3] = RGB
    elif starts:
        warn(
            f"{path}: it is unclear which of the {len(columns)} columns are colours, so none are"
            " read. Name them, as in --columns x,y,z,intensity,red,green,blue"
        )
    return names


def _can_be_colors(columns: Float[np.ndarray, "3 N"]) -> bool:
    top = columns.max(initial=0)
    if (columns < 0).any() or not top <= 65535:
        return False
    if top <= 1:
        return not np.allclose(np.linalg.norm(columns, axis=0), 1, atol=0.01)  # or else normals
    return bool((columns == columns.round()).all())
