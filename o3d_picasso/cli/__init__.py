"""The `o3d-picasso` command."""

import argparse
import logging
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from o3d_picasso import __version__
from o3d_picasso.console import report_error
from o3d_picasso.errors import InputError
from o3d_picasso.registry import MODELS

OVERRIDES = "Any option of the config can be set too, as in --pipeline.learning_rate 1e-3."
FORCE = "replace files that are not earlier results"
FORMATS = ("ply", "glb", "html", "las", "laz", "csv", "npy")
DEVICE = "cpu, cuda or cuda:N; by default a GPU, where there is one"


def _add_scan_flags(command: argparse.ArgumentParser) -> None:
    default = "by default the file's, or for a room worked out"
    command.add_argument("--units", type=str.lower, help=f"m, cm, mm, ft or in; {default}")
    command.add_argument("--up", type=str.lower, help=f"x, y, z, or as --up=-y; {default}")
    command.add_argument("--columns", help="names for a text or NPY file's columns, as in id,x,y,z")


def _add_output_flags(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--color",
        "--colour",
        type=str.lower,
        choices=["scan", "classes", "instances"],
        help="the output's colours; by default the scan's, and the classes' for GLB and HTML",
    )
    command.add_argument(
        "--parts", type=Path, metavar="DIR", help="also write a file for each object or class"
    )
    command.add_argument("--force", action="store_true", help=FORCE)


def _add_map(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--map",
        nargs="+",
        action="extend",
        default=[],
        metavar="OLD=NEW",
        help="rename classes, as in shelf=storage; or a file of such lines",
    )


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)[xX×,](\d+)", text)):
        raise argparse.ArgumentTypeError(
            f"give the width and height, as in 1600x900, and not {text}"
        )
    return int(match[1]), int(match[2])


def _add_predict(commands: Any) -> None:
    command = commands.add_parser("predict", help="label scans")
    command.set_defaults(module="predict")
    command.add_argument("scans", nargs="+", type=Path, metavar="SCAN", help="files or folders")
    command.add_argument(
        "-o", "--output", required=True, help=f"a file ({', '.join(FORMATS)}), or a folder"
    )
    command.add_argument(
        "--format",
        type=str.lower,
        choices=FORMATS,
        help="of the results in a folder; by default ply",
    )
    weights = command.add_mutually_exclusive_group()
    weights.add_argument("--ckpt_path", help="your own checkpoint")
    weights.add_argument(
        "--model",
        type=str.lower,
        choices=[name.lower() for name, kind in MODELS.items() if isinstance(kind, str)],
        default="picassonet",
        help="starter weights: picassonet (the default) for classes, or sstnet for objects too",
    )
    command.add_argument("--network", metavar="FILE", help="the .py file of your own network")
    _add_output_flags(command)
    _add_scan_flags(command)
    command.add_argument("--votes", type=int, default=1, help="views for PicassoNet to average")
    command.add_argument(
        "--memory", type=float, metavar="GB", help="for each tile of a large scan; by default 1.5"
    )
    command.add_argument(
        "--min_confidence",
        "--min-confidence",
        type=float,
        metavar="X",
        help="of a listed object; by default 0.5",
    )
    command.add_argument("--device", help=DEVICE)


def _add_view(commands: Any) -> None:
    command = commands.add_parser("view", help="look at a scan, a result or a data set")
    command.set_defaults(module="view")
    command.add_argument("path", type=Path, help="a file or a folder")
    command.add_argument("--truth", type=Path, help="the same with true labels, to show the errors")
    command.add_argument("--scan", help="the name of one scan in the folder")
    command.add_argument(
        "--layers", nargs="+", help='colour, classes, instances, errors, superpoints, "level 1"'
    )
    how = command.add_mutually_exclusive_group()
    how.add_argument("--png", type=Path, help="save a picture; this needs no display")
    how.add_argument("--ml", action="store_true", help="use Open3D-ML's Visualizer")
    how.add_argument(
        "--edit", type=Path, metavar="DIR", help="correct the labels, and save them in this folder"
    )
    command.add_argument("--size", type=_size, metavar="WxH", help="the picture's, in pixels")
    command.add_argument(
        "--camera", help="corner (the default), plan, front, side, back, or AZIMUTH,ELEVATION"
    )
    _add_map(command)
    _add_scan_flags(command)


def _add_report(commands: Any) -> None:
    command = commands.add_parser("report", help="list a result's objects, and each class's area")
    command.set_defaults(module="report")
    command.add_argument("result", type=Path, metavar="RESULT", help="a labelled scan")
    command.add_argument(
        "-o", "--output", type=Path, help="a .csv, .json or .html file; by default the terminal"
    )
    command.add_argument("--force", action="store_true", help=FORCE)
    _add_scan_flags(command)


def _add_evaluate(commands: Any) -> None:
    command = commands.add_parser("evaluate", help="score results against scans with true labels")
    command.set_defaults(module="evaluate")
    command.add_argument("results", type=Path, metavar="RESULTS", help="a file or a folder")
    command.add_argument(
        "--truth", type=Path, required=True, metavar="SCANS", help="the same scans, by their names"
    )
    command.add_argument(
        "-o", "--output", type=Path, help="a .json file; the confusion matrix is drawn beside it"
    )
    command.add_argument("--force", action="store_true", help=FORCE)
    _add_map(command)
    _add_scan_flags(command)


def _add_export(commands: Any) -> None:
    command = commands.add_parser("export", help="save a result or a correction in another format")
    command.set_defaults(module="export")
    command.add_argument("result", type=Path, metavar="RESULT", help="a labelled scan")
    command.add_argument(
        "-o", "--output", type=Path, required=True, help=f"a file ({', '.join(FORMATS)})"
    )
    _add_output_flags(command)
    _add_scan_flags(command)


def _add_training(commands: Any, name: str, summary: str) -> None:
    command = commands.add_parser(name, help=summary, epilog=OVERRIDES, allow_abbrev=False)
    command.set_defaults(module="training")
    command.add_argument(
        "-c", "--cfg_file", required=True, help="a YAML file, or a bundled config's name"
    )
    command.add_argument("--dataset_path", help="the data set's folder")
    command.add_argument("--main_log_dir", help="where checkpoints, curves and scores go")
    command.add_argument(
        "--ckpt_path", help=f"the checkpoint to {'test' if name == 'test' else 'start from'}"
    )
    command.add_argument("--device", help=DEVICE)
    command.add_argument("--device_ids", nargs="+", type=int, metavar="N", help="the GPUs to use")
    command.add_argument("--max_epochs", help="the number of epochs")
    command.add_argument("--batch_size", help="scans in each batch")
    command.add_argument("--seed", type=int, help="the random seed; by default 0")
    if name != "train":
        command.add_argument("--force", action="store_const", const=True, help=FORCE)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="o3d-picasso", description="Segment 3D scans.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    _add_predict(commands)
    _add_view(commands)
    _add_report(commands)
    _add_export(commands)
    _add_evaluate(commands)
    _add_training(commands, "train", "train a model")
    _add_training(commands, "test", "score a trained model on the test split")
    _add_training(commands, "crossval", "train and test S3DIS's six folds, and pool their scores")
    demo = commands.add_parser(
        "demo", help="train and test both networks on generated rooms", epilog=OVERRIDES
    )
    demo.add_argument(
        "--main_log_dir", default="logs/demo", help="where the runs and the picture go"
    )
    demo.set_defaults(module="demo")
    info = commands.add_parser(
        "info", help="show versions and devices, and what to do about any fault"
    )
    info.add_argument(
        "--check", action="store_true", help="also compare every operator on the GPU with the CPU"
    )
    info.set_defaults(module="info")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser, argv = _parser(), sys.argv[1:] if argv is None else list(argv)
    flags, overrides = parser.parse_known_args(argv)
    if overrides and flags.module not in ("training", "demo"):
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    flags.overrides, flags.argv = overrides, argv
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cupy_kernels").setLevel(logging.INFO)  # it says when it is compiling
    try:
        # Imports wait until here, so that --help and mistakes in the arguments answer at once.
        return import_module(f"{__name__}.{flags.module}").run(flags)
    except (InputError, OSError, ImportError) as error:
        hint = " (`o3d-picasso info` checks the installation)" * isinstance(error, ImportError)
        report_error(f"{error}{hint}")
        return 1
    except KeyboardInterrupt:
        return 130
