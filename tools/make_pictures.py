"""Remakes the pictures in docs/images from one scan: make_pictures.py SCAN [WORK_FOLDER].

It needs Chromium, and a display of 1280 x 800 for the editor. It trains the third tutorial's network,
unless WORK_FOLDER already holds that run. Use a scan that may be published, and credit it in the pages.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from open3d.visualization import gui
from PIL import Image, ImageGrab

from o3d_picasso import read_scan, write_scan
from o3d_picasso.cli import main
from o3d_picasso.cli.view import open_for_correcting
from o3d_picasso.vis.display import require_window
from o3d_picasso.vis.editor import Editor
from o3d_picasso.vis.layers import layers_of
from o3d_picasso.vis.picture import save_picture

DOCS = Path(__file__).resolve().parents[1] / "docs"
TINY_CHECKPOINT = "logs/TinyNet_GeneratedRooms_torch/checkpoint/last.pth"


def run(command: str) -> None:
    if main(command.split()):
        sys.exit(f"o3d-picasso {command} failed")


def draw_room() -> None:
    classes, objects = (layers_of(read_scan(name)) for name in ("labelled.ply", "objects.ply"))
    panels = {
        "the scan": classes["colour"](),
        "PicassoNet's classes": classes["classes"](),
        "SSTNet's objects": objects["instances"](),
    }
    save_picture(Path("room.png"), panels)
    run("view objects.ply --png plan.png --camera plan --layers classes instances")


def draw_report() -> None:
    run("report objects.ply -o inventory.html")
    browser = ["chromium", "--headless", "--hide-scrollbars", "--window-size=1100,1000"]
    browser += ["--no-sandbox"] * (os.geteuid() == 0)  # it refuses to start as root otherwise
    page = Path("inventory.html").resolve().as_uri()
    subprocess.run([*browser, "--screenshot=report.png", page], check=True, capture_output=True)


def draw_tiny_net() -> None:
    tutorial = (DOCS / "tutorials/own_network.md").read_text()
    for code, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", tutorial, re.DOTALL):
        Path(name).write_text(code)
    run("train -c tiny.yml")
    run(f"predict room.ply -o tiny.ply --network tiny_net.py --ckpt_path {TINY_CHECKPOINT}")
    run("view tiny.ply --png tiny.png --layers colour classes")


def draw_editor() -> None:
    """With the least confident of the five largest objects selected."""
    require_window()
    scan = read_scan("objects.ply")
    work = open_for_correcting(scan, Path("picture/train/room.ply"), {})
    editor = Editor({"bedroom": lambda: work})
    instances = work.standing.scan.instances
    chosen = np.bincount(instances[instances >= 0]).argsort()[-5:].max()
    editor.select(int(np.argmax(instances == chosen)))
    for _ in range(20):  # frames arrive late
        editor.window.post_redraw()
        gui.Application.instance.run_one_tick()
        time.sleep(0.3)
    ImageGrab.grab().save("editor.png")


if __name__ == "__main__":
    source = read_scan(sys.argv[1])
    os.chdir(sys.argv[2] if len(sys.argv) > 2 else tempfile.mkdtemp())
    write_scan("room.ply", source)
    run("predict room.ply -o labelled.ply")
    run("predict room.ply -o objects.ply --model sstnet")
    for draw in draw_room, draw_report, draw_tiny_net, draw_editor:
        draw()
    for name in "room", "plan", "report", "tiny", "editor":
        picture = Image.open(f"{name}.png").convert("RGB")
        small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, 3, dither=Image.Dither.NONE)
        small.save(DOCS / f"images/{name}.png", optimize=True)
    os._exit(0)  # Open3D's window would keep the process alive
