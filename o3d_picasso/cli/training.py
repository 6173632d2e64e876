"""`o3d-picasso train`, `test` and `crossval`."""

import os
import sys
from argparse import Namespace
from copy import deepcopy
from functools import reduce
from operator import iadd
from pathlib import Path
from typing import Any

from o3d_picasso.config_files import read_config
from o3d_picasso.console import say
from o3d_picasso.errors import InputError


def run(flags: Namespace) -> int:
    config = read_config(flags.cfg_file, vars(flags), flags.overrides)
    if len(flags.device_ids or ()) > 1 and "WORLD_SIZE" not in os.environ:
        launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        command = [
            f"--nproc-per-node={len(flags.device_ids)}",
            "-m",
            "o3d_picasso.cli",
            *flags.argv,
        ]
        os.execv(sys.executable, [sys.executable, *launcher, *command])
    from o3d_picasso import build_run, ops  # only now, so that a mistake in a config shows at once

    ops.keep_freed_memory()
    if flags.command == "crossval":
        cross_validate(config)
    elif flags.command == "train":
        build_run(config).train()
    else:
        build_run(config).test()
    return 0


def cross_validate(config: dict[str, Any]) -> None:
    """Trains and tests with each of S3DIS's areas held out, and pools the scans into one score."""
    from o3d_picasso.config import build_run
    from o3d_picasso.data.datasets.s3dis import AREAS

    if config["dataset"].get("name") not in ("S3DISMesh", "S3DIS"):
        raise InputError("crossval holds out each area of S3DIS: dataset.name must be S3DISMesh")
    logs, folds = Path(config["pipeline"].get("main_log_dir", "logs")), []
    for area in AREAS:
        fold = deepcopy(config)
        fold["dataset"]["test_area_idx"] = area
        fold["pipeline"]["main_log_dir"] = str(logs / f"Area_{area}")
        folds.append(build_run(fold))
        if not folds[-1].dataset.split("test"):
            raise InputError(
                f"{fold['dataset']['dataset_path']} lacks Area_{area}: crossval needs all six"
            )
    for area, each in zip(AREAS, folds, strict=True):
        say(f"Holding out Area_{area}.")
        each.train()
        each.test()
    say("All six areas, pooled:")
    each.report(reduce(iadd, (fold.scorer for fold in folds)), logs / each.logs.name)
