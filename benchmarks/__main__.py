import argparse
import json
import os
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

OPERATORS = "decimation", "networks", "convolution", "paper", "points", "sparse", "superpoints"
TABLES = {
    "peers": (*OPERATORS, "reading"),
    "race": ("race",),
    "scaling": ("scaling", "commands", "formats"),
}
ON_A_GPU = "sparse", "networks", "paper", "points", "superpoints"  # the most telling first


def parse(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    add, known = parser.add_argument, [*TABLES, *TABLES["peers"], *TABLES["scaling"][1:]]
    add("names", nargs="*", help=f"tables, or parts of them: {', '.join(known)}; by default all")
    add("--mesh", type=Path, help="a room in metres; by default a generated one")
    add("--device", help="by default a GPU, where there is one")
    add("--only", default="", help="run the rows whose title holds this text")
    add("--quick", action="store_true", help="a GPU's rows, briefly, and without torch.compile")
    add("--page", type=Path, help="rewrite this page's tables, and the charts in images/ beside it")
    add = parser.add_argument_group("the race").add_argument
    add("--folder", type=Path, help="classes.txt, train/ and test/; by default generated rooms")
    add("--seconds", type=float, nargs="+", help="budgets; by default 60 and 300, or else 20")
    add("--racers", nargs="+", help="some of PicassoNet, RandLANet, KPFCNN and SparseConvUnet")
    add("--unscored", nargs="+", default=[], metavar="CLASS", help="learnt, but left out of mIoU")
    add(
        "--record",
        type=Path,
        help="a JSON file that keeps the runs, so that only new ones are made",
    )
    flags = parser.parse_args(argv)
    if unknown := set(flags.names) - set(known):
        parser.error(f"there is no table or part {unknown.pop()}")
    if flags.page and (flags.only or flags.quick or not set(flags.names) <= set(TABLES)):
        parser.error("--page takes whole tables")
    if flags.page and "race" in (flags.names or TABLES) and not flags.folder:
        parser.error("--page needs the race's --folder, or the names of the other tables")
    return flags


def timings(parts, scene, only, failures):
    from benchmarks.harness import measure

    for part in parts:
        started = time.perf_counter()
        try:
            for row in import_module(f"benchmarks.{part}").rows(scene):
                if only in row.title:
                    yield (result := measure(row))
                    failures += [row.title] * result.disagrees
        except ModuleNotFoundError as error:
            print(f"The rest of {part} needs {error.name}.", file=sys.stderr)
        except Exception:  # the other parts are still worth having
            traceback.print_exc()
            failures.append(part)
        print(f"({part} took {time.perf_counter() - started:.0f} s)", file=sys.stderr)


def laps(flags):
    from benchmarks import race

    record, budgets = flags.record, flags.seconds or ([60, 300] if flags.folder else [20])
    kept = json.loads(record.read_text()) if record and record.exists() else []
    yield from (done := [race.Lap(**lap) for lap in kept])
    with TemporaryDirectory() as scratch:
        folder = flags.folder or race.write_rooms(Path(scratch))
        for racer in flags.racers or (race.OURS, *race.PEERS):
            missing = set(budgets) - {lap.budget for lap in done if lap.racer == racer}
            for lap in race.run(racer, folder, sorted(missing), flags.unscored) if missing else ():
                done.append(lap)
                if record:
                    record.write_text(json.dumps([lap._asdict() for lap in done], indent=1))
                yield lap


def caption_of(table, scene, flags):
    import torch

    from benchmarks.tables import hardware

    if table == "race":
        data = f"`{flags.folder.name}`" if flags.folder else "32 generated rooms"
        unscored = f" mIoU leaves out {', '.join(flags.unscored)}." * bool(flags.unscored)
        return (
            f"From scratch on {data}, on one core of an {hardware(torch.device('cpu'))}.{unscored}"
        )
    data = f"`{flags.mesh.name}`" if flags.mesh else "a generated scene"
    count = torch.get_num_threads()
    machine = f"{hardware(scene.device)}, {count} thread{'s' * (count > 1)}"
    return f"Measured on {data}: {machine}, torch {torch.__version__}."


def main(argv=None):
    flags = parse(argv)
    import torch

    from benchmarks import harness, tables

    harness.QUICK, failures = flags.quick, []
    scene = harness.Scene(flags.mesh, flags.device or "cuda" * torch.cuda.is_available() or "cpu")
    names = flags.names or (ON_A_GPU if scene.device.type == "cuda" or flags.quick else TABLES)
    chosen = [part for name in names for part in TABLES.get(name, [name])]
    for table, own in TABLES.items():
        if not (parts := [part for part in chosen if part in own]):
            continue
        caption, results = caption_of(table, scene, flags), []
        print(f"\n{caption}\n\n{tables.HEADERS[table]}", flush=True)
        for result in (
            laps(flags) if table == "race" else timings(parts, scene, flags.only, failures)
        ):
            print(tables.line_of(table, result), flush=True)
            results.append(result)
        verdict = import_module("benchmarks.race").verdict(results) if table == "race" else ""
        print(f"\n{verdict}" * bool(verdict))
        if flags.page and not failures:
            tables.publish(flags.page, table, caption, results, verdict)
    for name in failures:
        print(f"FAILED: {name}", file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    # Huge pages for PyTorch too, or the peers would lose on page faults and not on their algorithms.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    import_module("o3d_picasso.ops").keep_freed_memory()
    sys.exit(main())
