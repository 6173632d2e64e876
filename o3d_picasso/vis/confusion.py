"""A confusion matrix as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int
from PIL import Image, ImageDraw

from o3d_picasso.io import replacing
from o3d_picasso.vis.lettering import font, shortened

RIGHT, WRONG = np.array([20, 90, 160]), np.array([200, 40, 30])
LONGEST_NAME, MOST_CLASSES = 220, 250  # pixels; and the commonest classes that are drawn


def save_confusion(
    path: Path, counts: Int[np.ndarray, "R C"], rows: Sequence[str], columns: Sequence[str]
) -> None:
    """Each true class's row in percent. Empty rows and columns are left out."""
    shown = np.sort(np.argsort(-counts.sum(1))[: min(counts.any(1).sum(), MOST_CLASSES)])
    others = np.setdiff1d(np.flatnonzero(counts.any(0)), shown)[:MOST_CLASSES]
    across = np.concatenate([shown, others])
    shares = counts[np.ix_(shown, across)] / counts[shown].sum(1, keepdims=True)
    cell, em = (36, 14) if len(across) <= 40 else (14, 10)
    left = _names([rows[i] for i in shown], cell, em, "rm")
    top = _names([columns[i] for i in across], cell, em, "lm").rotate(90, expand=True)
    x, y = left.width + 36, top.height + 36
    sheet = Image.new("RGB", (max(x + top.width + 16, 360), y + left.height + 16), "white")
    sheet.paste(left, (36, y))
    sheet.paste(top, (x, 36))
    sheet.paste(_names(["true"], 30, 15, "lm").rotate(90, expand=True), (4, y))
    pen = ImageDraw.Draw(sheet)
    pen.text(
        (sheet.width - 16, 18), "predicted, in percent of each true class", "black", font(15), "rm"
    )
    for (row, column), share in np.ndenumerate(shares):
        color = 248 + ((RIGHT if row == column else WRONG) - 248) * np.sqrt(share)
        corner = x + column * cell, y + row * cell
        square = [*corner, corner[0] + cell - 2, corner[1] + cell - 2]
        pen.rectangle(square, tuple(color.astype(int).tolist()))
        if share >= 0.005 and cell > 2 * em:
            middle, ink = (
                [each + cell / 2 - 1 for each in corner],
                "white" if share > 0.4 else "black",
            )
            pen.text((middle[0], middle[1]), f"{100 * share:.0f}", ink, font(em - 1), "mm")
    with replacing(path) as file:
        sheet.save(file, "PNG")


def _names(names: Sequence[str], cell: int, em: int, anchor: str) -> Image.Image:
    """One below the other, a cell apart."""
    names = [shortened(name, em, LONGEST_NAME) for name in names]
    width = round(max(map(font(em).getlength, names))) + 12
    image = Image.new("RGB", (width, cell * len(names)), "white")
    for row, name in enumerate(names):
        place = width - 6 if anchor == "rm" else 6, (row + 0.5) * cell
        ImageDraw.Draw(image).text(place, name, "black", font(em), anchor)
    return image
