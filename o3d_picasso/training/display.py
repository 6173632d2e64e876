"""What a run shows in the terminal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from o3d_picasso.console import is_heard, say, show_table
from o3d_picasso.data.summary import Summary
from o3d_picasso.inference import Segmenter
from o3d_picasso.models import InstanceModel

NAMES = "OA mAcc mIoU Acc IoU AP AP50 AP25 mCov mWCov mPrec mRec Cov WCov Prec Rec"
WORST = 5  # scans that are printed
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
    """The overall scores, on one line."""
    return "  ".join(
        f"loss {value:.4f}" if key == "loss" and value else f"{_title(key)} {percent(value)}"
        for key, value in scores.items()
        if not isinstance(value, dict | list)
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
    """Prints the worst scans, the classes that have scores, and the means."""
    scans = [scan for scan in scores["per_scan"] if scan["oa"] is not None]
    if len(scans) > 1:
        keys = [key for key in scans[0] if key != "scan"]
        rows = ([scan["scan"], *(percent(scan.get(key)) for key in keys)] for scan in scans[:WORST])
        show_table(["Scan", *map(_title, keys)], rows, "The worst scans, in percent")
    classes = {name: row for name, row in scores["per_class"].items() if row["iou"] is not None}
    headings = [TITLES[key] for key in next(iter(classes.values()))]
    rows = ([name, *map(percent, row.values())] for name, row in classes.items())
    show_table(["Class", *headings], rows, "Classes, in percent")
    say(headline(scores))
