"""Runs for the tests."""

import socket
from pathlib import Path

import o3d_picasso
from o3d_picasso import build_run, read_config, read_scan, write_scan

MODELS = ["picassonet_solids", "sstnet_solids"]


def config_path(name):
    own = Path(__file__).with_name(f"{name}.yml")
    return str(own) if own.exists() else name


def run_for(scans, config, *overrides, logs="logs"):
    flags = {"dataset_path": scans, "main_log_dir": str(scans.parent / logs), "device": "cpu"}
    overrides = ["--pipeline.num_workers=0", "--pipeline.max_epoch=2", *overrides]
    return build_run(read_config(config_path(config), flags, overrides))


def pipeline_for(config, dataset, logs, *overrides):
    """The same through Open3D-ML's classes, on a data set that exists already."""
    overrides = ["--pipeline.num_workers=0", "--pipeline.max_epoch=2", *overrides]
    config = read_config(config_path(config), {"main_log_dir": str(logs)}, overrides)
    model, pipeline = config["model"], config["pipeline"]
    network = getattr(o3d_picasso, model["name"])(**model)
    return getattr(o3d_picasso, pipeline["name"])(network, dataset, **pipeline)


def rewrite(scans, pattern, change):
    for path in scans.glob(pattern):
        write_scan(path, change(read_scan(path)))


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
