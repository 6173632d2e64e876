"""The table as a chart."""

from matplotlib.figure import Figure

# These rows compare us with ourselves, or with a yardstick that does other work.
NOT_PEERS = (
    "our backward",
    "import torch",
    "10 million",
    "ten times",
    "shuffled",
    "reading and",
    "Open3D's dec",
)


def plot(results, path):
    shown = [each for each in results if each.peer and not each.peer.startswith(NOT_PEERS)]
    figure = Figure(figsize=(10, 0.22 * len(shown) + 0.9), layout="constrained")
    axes, ratios = figure.subplots(), [each.theirs / each.ours for each in shown]
    bars = axes.barh(range(len(shown)), [ratio - 1 for ratio in ratios], left=1, color="#1f5fb4")
    axes.bar_label(
        bars, [f" {r:.1f}× {each.peer}" for r, each in zip(ratios, shown, strict=True)], fontsize=7
    )
    axes.set_yticks(
        range(len(shown)), [each.title.partition(" (")[0] for each in shown], fontsize=7
    )
    axes.set(xscale="log", xlim=(min(1, *ratios), 3 * max(ratios)), ylim=(len(shown), -1))
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1×", "2×", "5×", "10×", "20×", "50×"])
    axes.set_xlabel("Our speed, relative to the fastest peer")
    axes.axvline(2, color="grey", linewidth=0.6, zorder=0)
    figure.savefig(path, dpi=100)
