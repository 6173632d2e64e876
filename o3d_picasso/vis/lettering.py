"""Text in pictures."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import ImageFont


@cache
def font(size: int) -> Any:
    """Matplotlib's, which comes with Open3D-ML and has far more letters than Pillow's own."""
    if (package := find_spec("matplotlib")) and package.origin:
        path = Path(package.origin).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf"
        return ImageFont.truetype(path, size)
    return ImageFont.load_default(size)


def shortened(text: str, size: int, width: float) -> str:
    """On one line of at most `width` pixels."""
    text = " ".join(text.split())[:200]
    while len(text) > 1 and font(size).getlength(text) > width:
        text = f"{text[:-2]}…"
    return text
