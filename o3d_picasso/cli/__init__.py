"""The `o3d-picasso` command."""

import argparse
import logging
import sys
from collections.abc import Sequence

from o3d_picasso import __version__
from o3d_picasso.errors import InputError

OVERRIDES = "Any option of the config can be set too, as in --pipeline.learning_rate 1e-3."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="o3d-picasso", description="Segment 3D scans.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in (
        ("train", "train a model"),
        ("test", "score a trained model on the test split"),
    ):
        command = commands.add_parser(name, help=summary, epilog=OVERRIDES, allow_abbrev=False)
        command.add_argument(
            "-c", "--cfg_file", required=True, help="a YAML file, or a bundled config's name"
        )
        command.add_argument("--dataset_path", help="the data set's folder")
        command.add_argument("--main_log_dir", help="where checkpoints, curves and scores go")
        command.add_argument(
            "--ckpt_path", help=f"the checkpoint to {'test' if name == 'test' else 'start from'}"
        )
        command.add_argument(
            "--device", help="cpu, cuda or cuda:N; by default a GPU, where there is one"
        )
        command.add_argument("--device_ids", nargs=1, type=int, metavar="N", help="the GPU's index")
        command.add_argument("--max_epochs", help="the number of epochs")
        command.add_argument("--batch_size", help="scans in each training step")
        command.add_argument("--seed", type=int, help="the random seed; by default 0")
    demo = commands.add_parser("demo", help="train and test both networks on generated meshes")
    demo.add_argument("--main_log_dir", default="logs/demo", help="where the meshes and the run go")
    commands.add_parser("info", help="show versions and devices, and what to do about any fault")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    flags, overrides = parser.parse_known_args(argv)
    if overrides and flags.command not in ("train", "test"):
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("o3d_picasso").setLevel(logging.INFO)
    try:
        return _run(flags, overrides)
    except (InputError, OSError, ImportError) as error:
        hint = " (`o3d-picasso info` checks the installation)" * isinstance(error, ImportError)
        print(f"o3d-picasso: error: {error}{hint}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _run(flags: argparse.Namespace, overrides: list[str]) -> int:
    # Imports wait until here, so that --help and mistakes in the arguments answer at once.
    if flags.command == "info":
        from o3d_picasso.cli.info import report

        return report()
    if flags.command == "demo":
        from o3d_picasso.cli.demo import run_demo

        run_demo(flags.main_log_dir)
        return 0
    from o3d_picasso.cli.config import build_pipeline, read_config

    pipeline = build_pipeline(read_config(flags.cfg_file, vars(flags), overrides))
    pipeline.run_train() if flags.command == "train" else pipeline.run_test()
    return 0
