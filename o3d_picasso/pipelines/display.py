"""What a run shows in the terminal."""

from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

NAMES = "OA mAcc mIoU Acc IoU AP AP50 AP25 mCov mWCov mPrec mRec Cov WCov Prec Rec"
TITLES = {name.lower(): name for name in NAMES.split()}

console = Console(markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


def progress_bar() -> Progress:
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
        disable=not console.is_terminal,
    )


def percent(score: float | None) -> str:
    return "-" if score is None else f"{100 * score:.1f}"


def headline(scores: dict[str, Any]) -> str:
    return "  ".join(
        f"{TITLES[key]} {percent(value)}" for key, value in scores.items() if key != "per_class"
    )


def show_scores(scores: dict[str, Any]) -> None:
    table = Table(Column("Class", overflow="fold"), caption="in percent", box=None)
    for key in next(iter(scores["per_class"].values())):
        table.add_column(TITLES[key], justify="right")
    for name, row in scores["per_class"].items():
        table.add_row(Text(name), *map(percent, row.values()))
    console.print(table)
    say(headline(scores))
