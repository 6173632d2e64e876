"""`o3d-picasso demo`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from o3d_picasso import ops
from o3d_picasso.config import build_run
from o3d_picasso.config_files import read_config
from o3d_picasso.console import say
from o3d_picasso.io import write_scan
from o3d_picasso.vis.layers import layers_of
from o3d_picasso.vis.picture import save_picture


def run(flags: Namespace) -> int:
    ops.keep_freed_memory()
    say("Both networks learn from generated rooms. The first run also compiles the kernels.")
    folder, panels = Path(flags.main_log_dir), {}
    room: Any = None
    for config, layer in ("picassonet_demo", "classes"), ("sstnet_demo", "instances"):
        lesson = build_run(read_config(config, vars(flags), flags.overrides))
        lesson.train()
        lesson.test()
        rooms = map(lesson.dataset.checked, lesson.dataset.split("test"))
        room = room or max(
            rooms, key=lambda each: np.count_nonzero(each.instances != -1)
        )  # the fullest
        layers = layers_of(lesson.predict(room).on(room))
        panels["input"] = layers["colour"]()
        panels[f"{lesson.model.kind.name}'s {layer}"] = layers[layer]()
    write_scan(folder / "room.ply", room)
    save_picture(folder / "room.png", panels)
    say(f"A test room: {folder / 'room.ply'}\nIts picture: {folder / 'room.png'}")
    return 0
