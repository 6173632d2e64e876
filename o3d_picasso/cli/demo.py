"""`o3d-picasso demo`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from o3d_picasso.cli.config import build_pipeline, read_config
from o3d_picasso.io import write_scan
from o3d_picasso.vis.layers import layers_of
from o3d_picasso.vis.picture import save_picture


def run(flags: Namespace) -> int:
    print(
        "Both networks learn from generated rooms. The first run also compiles the kernels.",
        flush=True,
    )
    folder, panels = Path(flags.main_log_dir), {}
    room: Any = None
    for config, layer in ("picassonet_demo", "classes"), ("sstnet_demo", "instances"):
        pipeline = build_pipeline(read_config(config, vars(flags), flags.overrides))
        pipeline.run_train()
        pipeline.run_test()
        rooms = map(pipeline.dataset.checked, pipeline.dataset.get_split_list("test"))
        room = room or max(rooms, key=lambda each: (each.instances >= 0).sum())  # the fullest
        layers = layers_of(pipeline.model.segmenter.predict(room).on(room))
        panels["input"] = layers["colour"]()
        panels[f"{pipeline.model.segmenter.name}'s {layer}"] = layers[layer]()
    write_scan(folder / "room.ply", room)
    save_picture(folder / "room.png", panels)
    print(f"A test room: {folder / 'room.ply'}\nIts picture: {folder / 'room.png'}")
    return 0
