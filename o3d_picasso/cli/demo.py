"""`o3d-picasso demo`."""

from pathlib import Path

from o3d_picasso.cli.config import build_pipeline, read_config
from o3d_picasso.io.solids import write_solids

CONFIGS = ("picassonet_demo", "sstnet_demo")


def run_demo(folder: str) -> None:
    scans = Path(folder, "scans")
    print(f"Generating meshes in {scans}. The first run also compiles the kernels.", flush=True)
    write_solids(scans, train=48, test=12)
    for name in CONFIGS:
        pipeline = build_pipeline(
            read_config(name, {"dataset_path": scans, "main_log_dir": folder})
        )
        pipeline.run_train()
        pipeline.run_test()
