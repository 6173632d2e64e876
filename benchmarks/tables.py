"""The tables as Markdown, and their places in a page."""

import platform
import re
from contextlib import suppress
from pathlib import Path

import torch

HEADERS = {
    "peers": "| Work | Ours, ms | Fastest peer | Its ms | Its time ÷ ours | MB, ours | Its MB | Note |\n"
    "|---|--:|---|--:|--:|--:|--:|---|",
    "race": "| Network | Weights | CPU seconds | Epochs | mIoU |\n|---|--:|--:|--:|--:|",
    "scaling": "| Work | Change | Before, ms | After, ms | After ÷ before | MB before | After | Note |\n"
    "|---|---|--:|--:|--:|--:|--:|---|",
}


def hardware(device):
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    with suppress(OSError, TypeError):
        return re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return platform.machine()


def milliseconds(seconds):
    return f"{1e3 * seconds:,.{0 if seconds > 0.1 else 1 if seconds > 1e-3 else 2}f}"


def line_of(table, result):
    if table == "race":
        numbers = f"{result.weights:,}", f"{result.seconds:.0f}", f"{result.epochs:.0f}"
        cells = result.racer, *numbers, f"{result.miou:.1f}"
    else:
        first, second, *_ = *map(milliseconds, result.seconds), ""
        peaks = [*(f"{peak / 1e6:,.0f}" for peak in result.peaks), ""][:2]
        middle = (first, result.other) if table == "peers" else (result.other, first)
        ratio = second and f"{result.ratio:.2f}×"
        cells = result.title, *middle, second, ratio, *peaks, result.note
    return f"| {' | '.join(cells)} |"


def publish(page, table, caption, results, verdict):
    """Replaces what lies between the page's `<!-- table -->` and `<!-- /table -->`, and its chart."""
    from benchmarks.plot import CHARTS

    before, start, rest = page.read_text().partition(f"<!-- {table} -->")
    _, end, after = rest.partition(f"<!-- /{table} -->")
    if not end:
        raise SystemExit(f"{page} has no place between <!-- {table} --> and <!-- /{table} -->")
    if table == "race":  # a record lists its runs in any order
        results = sorted(
            results, key=lambda lap: (lap.racer != "PicassoNet", lap.racer, lap.seconds)
        )
    blocks = [
        caption,
        "\n".join([HEADERS[table], *(line_of(table, each) for each in results)]),
        verdict,
    ]
    if table in CHARTS:
        (chart := page.parent / f"images/{table}.png").parent.mkdir(exist_ok=True)
        CHARTS[table](results, caption.replace("`", "")).savefig(chart, dpi=100)
        blocks.insert(0, f"![A chart of the table below](images/{table}.png)")
    page.write_text("\n\n".join([before + start, *filter(None, blocks), end + after]))
