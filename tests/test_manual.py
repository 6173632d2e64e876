"""The manual's commands and examples, run in order, on small stand-ins for the data that they name."""

import configparser
import re
import shlex
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

pytest.importorskip("open3d")

import layouts
import yaml
from PIL import Image

from o3d_picasso import build_run, options, read_config, registry, write_scan
from o3d_picasso.cli import _parser, info, main, view
from o3d_picasso.config_files import bundled_configs
from o3d_picasso.training import TrainingSettings
from o3d_picasso.vis import editor

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHORT = "--pipeline.max_epoch=1 --pipeline.repeats=1 --pipeline.num_workers=0 --pipeline.votes=1"
SHORT += " --model.augment.max_vertices=800"
FEW_ROOMS = " --dataset.train_rooms=4 --dataset.test_rooms=1 --dataset.resolution=0.1"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    write_scan("room.ply", layouts.room(2))
    for seed, split in enumerate(["train", "train", "test", "val"]):
        write_scan(f"my_scans/{split}/{seed}.ply", layouts.room(seed + 1))
    Path("my_scans/classes.txt").write_text("\n".join(layouts.room(0).class_names))
    for split in "train", "test":
        shutil.copytree(f"my_scans/{split}", f"scans/{split}")
    layouts.write_scannet(tmp_path / "ScanNet")
    layouts.write_s3dis(tmp_path / "S3DIS", range(1, 7))
    layouts.write_custom3d(tmp_path / "my_arrays")
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(editor, "Editor", SavingEditor)
    return tmp_path


class SavingEditor:
    """Saves each scan as a user would, but without a window. test_vis edits with the mouse."""

    def __init__(self, scans):
        self.scans = scans

    def run(self):
        for open_scan in self.scans.values():
            open_scan().save()


def arguments_of(line):
    """What `o3d-picasso` would be given. test_discovery and test_training run the other launchers."""
    words = shlex.split(line, comments=True)
    if "o3d_picasso.cli" in words:
        return words[words.index("o3d_picasso.cli") + 1 :]
    if "run_pipeline.py" in line:
        command, words = ("test", words[3:-2]) if words[-1] == "test" else ("train", words[3:])
        return [command, *(str(ROOT / w) if w.startswith("configs/") else w for w in words)]
    return words[1:] if words[0].endswith("o3d-picasso") else None


def run(line, capsys):
    if not (arguments := arguments_of(line)):
        assert line.split()[0] in ("make", "pip", ".")
    elif "--device_ids" in arguments or "torchrun" in line:
        flags, overrides = _parser().parse_known_args(arguments)
        assert read_config(flags.cfg_file, vars(flags), overrides)
    elif "--edit" in arguments:
        with patch.object(view, "require_window"):
            assert main(arguments) == 0, line
    elif arguments[0] == "view" and "--png" not in arguments:  # test_vis opens the windows
        assert main(arguments) == 1 and "no display" in capsys.readouterr().err
    else:
        short = SHORT + FEW_ROOMS * ("tiny.yml" in arguments)
        extra = {"demo": SHORT + FEW_ROOMS, "train": short, "test": short}
        extra["crossval"] = SHORT + " --model.prepare.voxel_size=0.3 --model.prepare.max_edge=0"
        assert main(arguments + extra.get(arguments[0], "").split()) == 0, line


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text()], ids=lambda p: p.name
)
def test_a_pages_commands_and_examples_run(here, page, capsys):
    for language, code in re.findall(r"```(sh|python|yaml)\n(.*?)```", page.read_text(), re.DOTALL):
        if file := re.match(r"# (\w+\.(py|yml))\n", code):
            assert len(code.splitlines()) < 40
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, {})
        elif language == "yaml":
            assert build_run(yaml.safe_load(code)).dataset.split("train")
        for line in code.splitlines() if language == "sh" else ():
            run(line, capsys)
    if page.name == "start.md":
        assert Image.open("logs/demo/room.png").width == 3 * 640


def test_links_lead_somewhere():
    for page in *PAGES, ROOT / "CHANGELOG.md":
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
                assert anchor in [
                    re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
                ]


def test_every_option_and_config_is_in_the_manual():
    manual = (ROOT / "docs/configuration.md").read_text()
    kinds = [
        TrainingSettings,
        *(registry.resolve(each).Settings for each in registry.DATASETS.values()),
    ]
    kinds += [registry.resolve(each) for each in registry.MODELS.values() if isinstance(each, str)]
    names = {path.rpartition(".")[2] for kind in kinds for path in options._paths(kind, "")}
    assert names | set(bundled_configs()) <= set(re.findall(r"`(?:model\.)?(\w+)`", manual))


def test_every_bundled_config_is_valid(here):
    for name in bundled_configs():
        folder = {"scannet": "ScanNet", "scannet200": "ScanNet", "s3dis": "S3DIS"}.get(
            name.partition("_")[2], "my_scans"
        )
        pipeline = build_run(read_config(name, {"dataset_path": folder}))
        assert pipeline.dataset.split("train"), name


def test_the_route_that_keeps_open3d_lists_every_other_dependency():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    needed = set(re.findall(r"(?m)^[\w-]+", setup["options"]["install_requires"]))
    line = re.search(r"--no-deps \.\npip install (.*)", (ROOT / "docs/start.md").read_text())[1]
    assert set(line.split()) == needed - {"open3d", "open3d-cpu", "torch"}


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("libc10_cuda.so: cannot open shared object file", "built for CUDA, but torch was not"),
        ("libcudart.so.12: cannot open shared object file", "cu126"),
        ("Version mismatch: Open3D needs PyTorch version 2.13.*", "torch==2.13"),
        ("libusb-1.0.so.0: cannot open shared object file", "apt-get install libusb"),
    ],
)
def test_info_names_the_remedy_for_each_mismatch(monkeypatch, capsys, error, remedy):
    def fail():
        raise OSError("Could not load this library") from OSError(error)

    monkeypatch.setattr(info, "_open3d_ml", fail)
    assert main(["info"]) == 1 and remedy in capsys.readouterr().out
