import argparse
import os
import platform
import sys
import traceback
from importlib import import_module
from pathlib import Path

# Huge pages for PyTorch too, or the peers would lose on page faults and not on their algorithms.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

SUITES = (
    "networks",
    "scaling",
    "commands",
    "decimation",
    "convolution",
    "points",
    "sparse",
    "superpoints",
    "paper",
)
ON_A_GPU = ("sparse", "networks", "paper", "points", "superpoints")  # the most telling first


def main():
    import torch

    from benchmarks import harness
    from benchmarks.harness import load_mesh, measure, print_header
    from o3d_picasso.ops import keep_freed_memory

    keep_freed_memory()
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument(
        "--mesh", type=Path, help="a PLY room in metres; by default a generated one"
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", default="", help="run the rows whose title holds this text")
    parser.add_argument("--plot", type=Path, help="where to save a chart of the ratios")
    parser.add_argument(
        "--quick", action="store_true", help="a GPU's suites, briefly, and without torch.compile"
    )
    flags = parser.parse_args()
    harness.QUICK = flags.quick
    if unknown := set(flags.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")

    mesh = load_mesh(flags.mesh, flags.device)
    hardware = torch.cuda.get_device_name() if mesh.vertices.is_cuda else platform.machine()
    print(f"{len(mesh.vertices):,} vertices and {len(mesh.faces):,} faces")
    print(f"{hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print_header()
    results, broken = [], False
    for suite in flags.suites or (
        ON_A_GPU if mesh.vertices.is_cuda or flags.quick else SUITES[:-1]
    ):
        try:
            for row in import_module(f"benchmarks.{suite}").rows(mesh):
                if flags.only in row.title:
                    results.append(measure(row))
        except ModuleNotFoundError as error:
            print(f"| The rest of {suite} needs {error.name} | | | | | | |")
        except Exception:  # the other suites are still worth having
            traceback.print_exc()
            broken = True
    if flags.plot:
        import_module("benchmarks.plot").plot(results, flags.plot)
    sys.exit(broken or any(result.disagrees for result in results))


main()
