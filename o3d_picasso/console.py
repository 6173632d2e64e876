"""The one way to print. Where several processes share a run, the first speaks for all."""

import sys
from collections.abc import Iterable, Sequence
from operator import add


def is_heard() -> bool:
    """Whether this process is alone, or is rank 0."""
    distributed = sys.modules.get("torch.distributed")  # too slow to import just for this
    return not (distributed and distributed.is_initialized() and distributed.get_rank())


def say(message: str) -> None:
    """Prints progress or a result, on standard output."""
    if is_heard():
        print(message, flush=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]], title: str) -> None:
    """Prints a table in which no cell is cut short. Numbers are set to the right."""
    from rich.cells import cell_len

    lines = [headings, *([" ".join(cell.split()) for cell in row] for row in rows)]
    columns = []
    for cells in zip(*lines, strict=True):
        width, is_text = max(map(cell_len, cells)), any(map(str.isalpha, "".join(cells[1:])))
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append(map(add, cells, gaps) if is_text else map(add, gaps, cells))
    say("\n".join([title, *("  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True))]))


def warn(message: str) -> None:
    """Prints a notice beside the results, on standard error."""
    if is_heard():
        print(message, file=sys.stderr, flush=True)


def report_error(message: object) -> None:
    """Prints a command's error, from any process, since it may be the only one that failed."""
    print(f"o3d-picasso: error: {message}", file=sys.stderr, flush=True)
