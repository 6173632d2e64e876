"""What users run, as whole processes: on the scan, and on a floor of copies of it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.harness import Change, Process
from benchmarks.scaling import MODELS, floor_of
from o3d_picasso import write_scan

LARGE, HUGE = 1_000_000, 10_000_000  # vertices
ONCE = "one run of each"


def command(*arguments):
    return Process("-m", "o3d_picasso.cli", *arguments)


def floors(scan, *sizes):
    return [floor_of(scan, max(round(size / len(scan.points)), 1)) for size in sizes]


def growth(small, large):
    return f"{len(small.points):,} → {len(large.points):,} vertices"


def rows(scene):
    with TemporaryDirectory() as name:
        scans = [scene.scan, *floors(scene.scan, LARGE, HUGE)]
        folders = [Path(name, size) for size in ("small", "large", "huge")]
        for scan, folder in zip(scans, folders, strict=True):
            write_scan(folder / "scan.ply", scan)

        def predict(folder, model):
            files = folder / "scan.ply", "-o", folder / f"{model}.ply"
            return command("predict", *files, "--model", model, "--device", scene.device)

        for model in MODELS:
            title, works = (
                f"`predict --model {model.lower()}`",
                [predict(f, model) for f in folders],
            )
            works[0]()  # compiles whatever it needs
            yield Change(
                title, "`import torch` → the command", Process("-c", "import torch"), works[0]
            )
            yield Change(title, growth(*scans[1:]), *works[1:], ONCE, once=True)

        for folder in folders[:2]:  # for those who chose the rows below, and not the one above
            if not (folder / "SSTNet.ply").exists():
                predict(folder, "SSTNet")()
        for title, arguments in {
            "report -o objects.csv": lambda f: ["report", "-o", f / "objects.csv"],
            "report -o report.html": lambda f: ["report", "-o", f / "report.html"],
            "evaluate": lambda f: ["evaluate", "--truth", f / "SSTNet.ply"],
            "export -o scan.glb": lambda f: ["export", "-o", f / "scan.glb"],
            "view --png": lambda f: ["view", "--png", f / "picture.png"],
        }.items():
            works = [command(*arguments(folder), folder / "SSTNet.ply") for folder in folders[:2]]
            if not harness.QUICK:
                works[0]()
            yield Change(f"`{title}`", growth(*scans[:2]), *works, ONCE, once=True)
