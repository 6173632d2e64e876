"""The tables as charts. Whatever qualifies a figure stands beside it here too."""

import textwrap

from matplotlib.figure import Figure

from benchmarks.race import OURS

BLUE = "#1f5fb4"


def peers(results, caption):
    shown = [each for each in results if each.other]
    figure = Figure(figsize=(12, 0.3 * len(shown) + 1.3), layout="constrained")
    axes, ratios = figure.subplots(), [each.ratio for each in shown]
    axes.barh(range(len(shown)), [ratio - 1 for ratio in ratios], left=1, color=BLUE)
    for row, each in enumerate(shown):
        note = f"{each.ratio:.1f}× {each.other}" + f" ({each.note})" * bool(each.note)
        note = textwrap.fill(note, 85)
        axes.text(1.01, row, note, va="center", fontsize=8, transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(shown)), [each.title for each in shown], fontsize=8)
    axes.set(xscale="log", xlim=(min(1, *ratios), 1.1 * max(2, *ratios)), ylim=(len(shown), -1))
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50) if tick <= axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("The fastest peer's time ÷ ours")
    axes.grid(axis="x", linewidth=0.4)
    figure.suptitle(textwrap.fill(caption, 160), fontsize=9)
    return figure


def race(laps, caption):
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes, colours = figure.subplots(), iter(["#d9730d", "#2e8b57", "#8e5ea2"])
    for racer in dict.fromkeys(lap.racer for lap in laps):
        points = sorted((lap.seconds, lap.miou) for lap in laps if lap.racer == racer)
        colour, label = (BLUE, f"{OURS} (ours)") if racer == OURS else (next(colours), racer)
        axes.plot(*zip(*points, strict=True), "o-", color=colour, label=label)
    axes.set(xlabel="CPU seconds, from the files to the weights", ylabel="mIoU on the test split")
    axes.set(xlim=(0, None), ylim=(0, 1.1 * max(lap.miou for lap in laps)))
    axes.grid(linewidth=0.4)
    axes.legend(loc="lower right", title="Each point is one run, with its own schedule")
    figure.suptitle(textwrap.fill(caption, 110), fontsize=9)
    return figure


CHARTS = {"peers": peers, "race": race}
