import argparse
import os
import platform
from importlib import import_module
from pathlib import Path

# Huge pages for PyTorch too, or the peers would lose on page faults and not on their algorithms.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

SUITES = ("decimation", "convolution", "points", "sparse", "superpoints")


def main():
    import torch

    from benchmarks.harness import load_mesh, print_header, print_row

    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument(
        "--mesh", type=Path, help="a PLY room in metres; by default a generated one"
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", default="", help="run the rows whose title holds this text")
    flags = parser.parse_args()
    if unknown := set(flags.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")

    mesh = load_mesh(flags.mesh, flags.device)
    hardware = torch.cuda.get_device_name() if mesh.vertices.is_cuda else platform.machine()
    print(f"{len(mesh.vertices):,} vertices and {len(mesh.faces):,} faces")
    print(f"{hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print_header()
    for suite in flags.suites or SUITES:
        try:
            for row in import_module(f"benchmarks.{suite}").rows(mesh):
                if flags.only in row.title:
                    print_row(row)
        except ModuleNotFoundError as error:
            print(f"| The rest of {suite} needs {error.name} | | | | |")


main()
