"""What a run shows in the terminal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from o3d_picasso.console import is_heard, say
from o3d_picasso.data.summary import Summary
from o3d_picasso.inference import Segmenter
from o3d_picasso.models import InstanceModel

NAMES = "OA mAcc mIoU Acc IoU AP AP50 AP25 mCov mWCov mPrec mRec Cov WCov Prec Rec"
TITLES = {name.lower(): name for name in NAMES.split()}


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, quiet=not is_heard())


def progress_bar() -> Progress:
    console = _console()
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    return Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=console.quiet or not console.is_terminal,
    )


def percent(score: float | None) -> str:
    return "-" if score is None else f"{100 * score:.1f}"


def _title(key: str) -> str:
    """Such as "head mIoU", for head_miou."""
    return " ".join(TITLES.get(word, word) for word in key.split("_"))


def headline(scores: dict[str, Any]) -> str:
    return "  ".join(
        f"{_title(key)} {percent(value)}" for key, value in scores.items() if key != "per_class"
    )


def show_classes(segmenter: Segmenter, training: Sequence[Summary]) -> None:
    """Prints each class's share of the training labels, in which a wrong numbering stands out."""
    counts = np.sum([scan.label_counts for scan in training], 0)
    shares = [_share(count / counts.sum()) for count in counts]
    listed = ", ".join(map(" ".join, zip(segmenter.class_names, shares, strict=True)))
    say(f"Classes in the training scans: {listed}.")
    if isinstance(segmenter.model, InstanceModel):
        say(f"Classes without objects: {', '.join(segmenter.model.background or ['none'])}.")


def _share(fraction: float) -> str:
    return "under 0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"


def show_scores(scores: dict[str, Any]) -> None:
    table = Table(Column("Class", overflow="fold"), caption="in percent", box=None)
    for key in next(iter(scores["per_class"].values())):
        table.add_column(TITLES[key], justify="right")
    for name, row in scores["per_class"].items():
        table.add_row(Text(name), *map(percent, row.values()))
    _console().print(table)
    say(headline(scores))
