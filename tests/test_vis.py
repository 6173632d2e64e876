"""Pictures, and both viewers in a real window."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("open3d")

import layouts
from boxed_room import boxed_room, predicted_room
from PIL import Image, ImageGrab
from runs import run_for
from scipy import ndimage

from o3d_picasso import Scan, read_scan, write_scan
from o3d_picasso.cli import main
from o3d_picasso.vis.camera import Camera
from o3d_picasso.vis.editor import HIGHLIGHT
from o3d_picasso.vis.layers import RIGHT, WRONG, class_colors, layers_of
from o3d_picasso.vis.picture import save_picture
from o3d_picasso.vis.raycast import Surface, render

NAMES = layouts.room(0).class_names
COLORS = dict(zip(NAMES, class_colors(NAMES), strict=False))


def share_of(image, color, lit=True):
    """How much of an image has this colour, however brightly it is lit."""
    pixels = np.asarray(image.convert("RGB")).reshape(-1, 3) / 255
    scale = pixels.sum(1, keepdims=True) / np.sum(color) if lit else np.ones((1, 1))
    return np.mean((np.abs(pixels - scale * color).max(1) < 0.025) & (scale[:, 0] > 0.4))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scan("room.ply", layouts.room(1))
    return tmp_path


@pytest.fixture
def no_display(monkeypatch):
    for name in "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("faces", [True, False])
def test_a_picture_shows_the_floor_and_not_the_ceiling(here, no_display, faces):
    scan = layouts.room(1)
    assert (scan.labels == NAMES.index("ceiling")).mean() > 0.1
    write_scan("room.ply", scan if faces else replace(scan, faces=None))
    assert main(["view", "room.ply", "--png", "a.png"]) == 0
    image = Image.open("a.png")
    classes = image.crop((640, 30, 1280, 530))
    assert image.width == 3 * 640 and share_of(classes, COLORS["floor"]) > 0.03
    assert share_of(classes, COLORS["ceiling"]) < 0.002


def test_a_plan_has_the_size_asked_for_and_the_rooms_proportions(here):
    write_scan("a.ply", boxed_room())
    options = "--layers classes --camera plan --size 500x400"
    assert main(["view", "a.ply", "--png", "a.png", *options.split()]) == 0
    image = Image.open("a.png")
    floor, table = (share_of(image, COLORS[name]) for name in ("floor", "table"))
    assert image.size == (500, 400)
    assert table / floor == pytest.approx(1.82 / (20 - 1.82 - 0.5), rel=0.1)


def test_boxes_are_hidden_by_what_stands_before_them():
    layer = layers_of(boxed_room())["instances"]()
    surface, whole = Surface(layer.scan), (-np.inf, np.inf)
    camera = Camera(layer.scan.points, (300, 300), "corner")
    cut, closed = (render(layer, surface, camera, each) for each in (*layer.storeys(), whole))
    assert (cut.max(2) < 50).sum() > 100 and (closed.max(2) < 50).sum() == 0


def test_a_legend_names_every_class(tmp_path):
    legend = {f"class {number}": [(1, 0, 0)] for number in range(80)}
    save_picture(
        tmp_path / "a.png", {"a": replace(layers_of(Scan(np.eye(3)))["colour"](), legend=legend)}
    )
    is_red = (np.asarray(Image.open(tmp_path / "a.png")) == [255, 0, 0]).all(2)
    assert ndimage.label(is_red)[1] == 80


def test_errors_match_classes_by_name():
    truth = layouts.room(1)
    labels = np.where(truth.labels == 0, 1, truth.labels)
    layers = layers_of(
        replace(truth, labels=len(NAMES) - 1 - labels, class_names=NAMES[::-1]), truth
    )
    np.testing.assert_allclose(
        layers["errors"]().scan.colors, np.where(truth.labels[:, None] == 0, WRONG, RIGHT)
    )
    sizes = [len(layers[name]().scan.points) for name in ("superpoints", "level 1", "level 2")]
    assert sizes[0] >= 4 * sizes[1] >= 16 * sizes[2] > 0


@pytest.mark.parametrize("write", [layouts.write_scannet, layouts.write_s3dis])
def test_a_download_is_recognised(here, write):
    name = "scene0011_00" if write is layouts.write_scannet else "Area_2_office_2"
    assert (
        main(
            [
                "view",
                str(write(here / "data")),
                "--scan",
                name,
                "--layers",
                "classes",
                "--png",
                "a.png",
            ]
        )
        == 0
    )
    assert share_of(Image.open("a.png"), COLORS["floor"]) > 0.02


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("room.ply", "there is no display"),
        ("room.ply --ml", "there is no display"),
        ("room.ply --png room.ply", "must end in .png"),
        ("room.ply --png a.png --layers errors", "no layer errors"),
        ("room.ply --png a.png --camera up", "--camera must be one of"),
        ("room.ply --png a.png --size 9x9", "--size must be from"),
        ("room.ply --edit fixed.ply", "must be a folder"),
        (". --scan rom", "Did you mean room?"),
        ("nowhere.ply --png a.png", "nowhere.ply: No such file"),
    ],
)
def test_mistakes_get_a_message(here, no_display, capsys, arguments, message):
    assert main(["view", *arguments.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.fixture(scope="module")
def display():
    reader, writer = os.pipe()
    command = ["Xvfb", "-displayfd", str(writer), "-screen", "0", "1280x800x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, pass_fds=[writer], stderr=subprocess.DEVNULL) as server:
        os.close(writer)
        with os.fdopen(reader) as file:
            yield f":{file.readline().strip()}"
        server.terminate()


def test_without_a_vulkan_driver_there_is_a_message(here, display, monkeypatch, capsys):
    monkeypatch.setenv("DISPLAY", display)
    for name in "VK_ICD_FILENAMES", "VK_DRIVER_FILES":
        monkeypatch.setenv(name, str(here / "none.json"))
    assert main(["view", "room.ply"]) == 1
    assert "Vulkan driver" in capsys.readouterr().err


# Runs the command, but in place of the event loop takes a screenshot after each action.
WINDOW = """
import gc, os, sys, time
import numpy as np
from open3d.visualization import gui
from PIL import ImageGrab
from o3d_picasso.cli import main

def run(application):
    window = next(each for each in gc.get_objects() if type(each).__module__ == sys.argv[1])
    def shot():
        application.run_one_tick()
        time.sleep(0.15)
        return ImageGrab.grab()

    before = None
    for number, action in enumerate(sys.argv[2].split(";")):
        exec(action)
        window.window.post_redraw()
        # Frames arrive late: wait for one that is new, shows something, and stays.
        steady, last = 0, None
        while steady < 3:
            image = shot()
            if not steady and time.time() % 2 < 0.2:  # a busy renderer drops frames
                window.window.post_redraw()
            view = image.crop((20, 20, 700, 740))
            fresh = view.tobytes() != before and not view.getcolors(1)
            fresh = fresh and view.getpixel((0, 0))[0] > 200
            steady, last = (steady + 1) * (fresh and view.tobytes() == last), view.tobytes()
        image.save(f"{number}.png")
        before = last
    os._exit(0)

gui.Application.run = run
main(sys.argv[3:])
sys.exit("no window opened")
"""


def screenshots(display, module, actions, *arguments):
    command = [
        sys.executable,
        "-c",
        WINDOW,
        f"o3d_picasso.{module}",
        ";".join(actions),
        "view",
        *arguments,
    ]
    done = subprocess.run(
        command, env=os.environ | {"DISPLAY": display}, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return [Image.open(f"{number}.png") for number in range(len(actions))]


def test_the_viewer_switches_layers_and_scans(here, display):
    scan = layouts.room(1)
    write_scan("predicted/a.ply", replace(scan, labels=np.where(scan.labels == 0, 7, scan.labels)))
    write_scan("predicted/b.ply", replace(scan, faces=None))
    layers = ["errors", "colour", "instances", "superpoints", "level 1", "classes"]
    actions = ["", *(f"window.show_layer({name!r})" for name in layers), "window.show_scan('b')"]
    shots = screenshots(display, "vis.viewer", actions, "predicted", "--truth", "room.ply")
    views = [shot.crop((0, 0, 1040, 800)) for shot in shots]
    assert share_of(views[0], COLORS["sofa"]) > 0.03 and share_of(views[1], WRONG) > 0.03
    assert share_of(shots[0].crop((1040, 0, 1280, 800)), COLORS["sofa"], lit=False) > 0.001
    assert len({view.tobytes() for view in views[:6]}) == 6
    assert share_of(views[-1], COLORS["floor"]) > 0.002


def test_labels_are_corrected_with_the_mouse(here, display):
    if not shutil.which("xdotool"):
        pytest.skip("needs xdotool: apt-get install xdotool")
    scan, environment = predicted_room(), os.environ | {"DISPLAY": display}
    write_scan("a.ply", scan)

    def do(*words):
        subprocess.run(["xdotool", *map(str, words), "sleep", "0.3"], env=environment, check=True)

    def wait_for(found, action=lambda: None):
        """A busy window merges or misses events, so an action is repeated until it shows."""
        for _ in range(15):
            action()
            for _ in range(20):
                assert editor.poll() is None
                if (value := found()) is not None:
                    return value
                time.sleep(0.2)
        pytest.fail("the window did not respond")

    def drag(x, y):
        do("mousemove", x - 16, y, "keydown", "shift", "sleep", 0.3, "mousedown", 1)
        for step in range(0, 24, 8):
            do("mousemove", x + step, y)
        do("mouseup", 1, "keyup", "shift")

    def click(x, y):
        do("mousemove", x, y, "sleep", 0.3, "mousedown", 1, "sleep", 0.3, "mouseup", 1)

    def save():
        do("mousemove", 20, 20, "keydown", "ctrl", "sleep", 0.3, "key", "s", "keyup", "ctrl")

    def place_of(color, left=0, right=1040):
        """The middle of the largest patch of this colour, if there is one."""
        pixels = np.asarray(ImageGrab.grab(xdisplay=display))[:, left:right] + 1.0
        hues = pixels / pixels.sum(2, keepdims=True)
        patches, count = ndimage.label(np.abs(hues - np.divide(color, sum(color))).max(2) < 0.05)
        sizes = np.bincount(patches.ravel())[1:]
        if count and sizes.max() > 150:
            return np.add(
                np.argwhere(patches == sizes.argmax() + 1).mean(0)[::-1], [left, 0]
            ).astype(int)

    command = [sys.executable, "-m", "o3d_picasso.cli", "view", "a.ply", "--edit", "mine/train"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as editor:
        try:
            x, y = wait_for(lambda: place_of(COLORS["cabinet"]))
            lit = {name: 0.2 * COLORS[name] + 0.8 * HIGHLIGHT for name in ("cabinet", "table")}
            wait_for(lambda: place_of(lit["cabinet"]), lambda: click(x, y))
            x, y = place_of(COLORS["table"])
            wait_for(lambda: place_of(lit["table"]), lambda: drag(x, y))
            x, y = place_of(COLORS["table"], 1040, 1280)  # the swatch beside that class's button
            wait_for(
                lambda: next(here.glob("mine/train/.*.draft.npz"), None), lambda: click(x + 40, y)
            )
            saved = read_scan(wait_for(lambda: next(here.glob("mine/train/a.ply"), None), save))
        finally:
            editor.kill()
    np.testing.assert_array_equal(
        [saved.labels, saved.instances], [scan.labels.clip(max=3), scan.instances]
    )


def test_open3d_mls_visualizer_shows_labels_in_the_legends_colours(here, display):
    scan = layouts.room(1)
    write_scan("room.ply", scan.select(scan.labels == 0))  # the highest class is absent
    choose = "while not window._datasource_combobox.number_of_items: shot()\n"
    choose += "window._datasource_combobox.selected_text = 'labels'\n"
    choose += "window._on_datasource_changed('labels', 0)\n"
    # Until the floor has its own colour; with any other, the test runs out of time.
    choose += f"floor = {tuple(np.round(255 * COLORS['floor']).tolist())}\n"
    choose += "while (abs(np.array(shot())[:, :680] - floor).max(2) < 5).sum() < 500:\n"
    choose += " window.window.post_redraw()"
    shot = screenshots(display, "open3d_ml.visualizer", [choose], "room.ply", "--ml")[-1]
    view = np.asarray(shot.crop((20, 20, 700, 760)).convert("RGB")).reshape(-1, 3)
    colors, counts = np.unique(view, axis=0, return_counts=True)
    commonest = colors[np.argsort(counts)[-2]] / 255  # after the background
    np.testing.assert_allclose(commonest, COLORS["floor"], atol=0.02)


def test_validation_predictions_reach_tensorboard(scans):
    from open3d.visualization.tensorboard_plugin.util import Open3DPluginDataReader

    pipeline = run_for(scans, "sstnet_solids", "--dataset.val_files=*003")
    pipeline.train()
    reader = Open3DPluginDataReader(str(pipeline.logs / "tensorboard"))
    assert sorted(reader.run_to_tags["."]) == ["val/solids_003/classes", "val/solids_003/instances"]
    cloud, _ = reader.read_geometry(".", "val/solids_003/classes", 2, 0, {1: 0, 2: 1})
    expected = pipeline.predict(scans / "train/solids_003.ply").labels
    np.testing.assert_array_equal(cloud.point.labels.numpy().ravel(), expected)
