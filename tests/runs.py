"""Pipelines for the tests."""

import socket
from pathlib import Path

from o3d_picasso import read_scan, write_scan
from o3d_picasso.cli.config import build_pipeline, read_config

MODELS = ["picassonet_solids", "sstnet_solids"]


def config_path(name):
    own = Path(__file__).with_name(f"{name}.yml")
    return str(own) if own.exists() else name


def pipeline_for(scans, config, *overrides, logs="logs"):
    flags = {"dataset_path": scans, "main_log_dir": str(scans.parent / logs), "device": "cpu"}
    overrides = ["--pipeline.num_workers=0", "--pipeline.max_epoch=2", *overrides]
    return build_pipeline(read_config(config_path(config), flags, overrides))


def rewrite(scans, pattern, change):
    for path in scans.glob(pattern):
        write_scan(path, change(read_scan(path)))


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
