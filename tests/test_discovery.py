"""How Open3D-ML's scripts reach the plugin, in fresh interpreters.

Open3D's wheel lacks run_pipeline.py. Set OPEN3D_ML_SCRIPT to that file, in a checkout of Open3D-ML,
to run it as well as `CLIENT`, which makes the same calls on the real registries. `make test` looks
for a checkout itself.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

pytest.importorskip("open3d")

import layouts
from runs import MODELS, config_path, free_port
from solids import write_solids

from o3d_picasso import InputError, read_scan
from o3d_picasso.config_files import bundled_configs
from o3d_picasso.data.datasets.s3dis import CLASS_NAMES
from o3d_picasso.open3d_ml import bases, script

ROOT = Path(__file__).parents[1]
CLIENT = """
import multiprocessing, sys
import numpy as np
import open3d.ml as ml

if __name__ == "__main__":
    multiprocessing.set_start_method("forkserver")
    import open3d.ml.torch

    config, shared = ml.utils.Config.load_from_file(sys.argv[1]), {"seed": np.random.default_rng(3)}
    find = ml.utils.get_module
    config.dataset.dataset_path, config.pipeline.main_log_dir = "scans", "logs"
    config.pipeline.update(max_epochs="2", batch_size="3", learning_rate="1e-3", num_workers=2)
    dataset = find("dataset", config.dataset.name)(**config.dataset, **shared)
    model = find("model", config.model.name, "torch")(**config.model, **shared, device="cuda", mode=None)
    pipeline = find("pipeline", config.pipeline.name, "torch")(
        model, dataset, **config.pipeline, **shared, device="cuda", device_ids=[0], split="train"
    )
    pipeline.run_train()
    pipeline.run_test()
"""


def python(*arguments, cwd):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=cwd
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_ran(folder):
    (run,) = (folder / "logs").iterdir()
    state = torch.load(run / "checkpoint/last.pth")
    assert state["epoch"] == 2 and state["run"]["seed"] == 3
    assert max(each["step"] for each in state["optimizer_state_dict"]["state"].values()) == 2 * 2
    assert json.loads((run / "metrics.json").read_text())["miou"] is not None
    assert len(list(run.glob("predictions/*.ply"))) == 1


def test_a_script_that_never_imports_the_plugin_trains_and_tests(tmp_path):
    write_solids(tmp_path / "scans", train=6, test=1)
    (tmp_path / "client.py").write_text(CLIENT)
    python("client.py", config_path(MODELS[1]), cwd=tmp_path)
    assert_ran(tmp_path)


needs_script = pytest.mark.skipif(
    not os.environ.get("OPEN3D_ML_SCRIPT"), reason="needs Open3D-ML's run_pipeline.py"
)


def run_script(config, flags, cwd):
    for split in "train", "test":
        arguments = [
            "torch",
            "-c",
            config,
            "--main_log_dir",
            "logs",
            *flags.split(),
            "--split",
            split,
        ]
        output = python(os.environ["OPEN3D_ML_SCRIPT"], *arguments, cwd=cwd)
    return output


@needs_script
@pytest.mark.parametrize("config", MODELS)
def test_the_unmodified_script(tmp_path, config):
    write_solids(tmp_path / "scans", train=6, test=1)
    flags = "--dataset_path scans --max_epochs 2 --batch_size 3 --seed 3 --pipeline.num_workers 2"
    run_script(config_path(config), flags, tmp_path)
    assert_ran(tmp_path)


@needs_script
def test_the_script_on_two_ranks(tmp_path):
    write_solids(tmp_path / "scans", train=6, val=1, test=1)
    flags = "--dataset_path scans --max_epochs 2 --batch_size 2 --seed 3 --device_ids 0 1"
    run_script(config_path(MODELS[1]), f"{flags} --host 127.0.0.1 --port {free_port()}", tmp_path)
    assert_ran(tmp_path)


@needs_script
@pytest.mark.parametrize(
    ("config", "kind"),
    [
        ("picassonet_scannet200", "ScannetMesh"),
        ("sstnet_scannet", "Scannet"),
        ("picassonet_s3dis", "S3DIS"),
        ("sstnet_s3dis", "S3DISMesh"),
    ],
)
def test_the_script_on_the_benchmarks(tmp_path, config, kind):
    {
        "ScannetMesh": layouts.write_scannet,
        "Scannet": layouts.write_stock_scannet,
        "S3DISMesh": layouts.write_s3dis,
        "S3DIS": lambda root: layouts.write_stock_s3dis(root, CLASS_NAMES),
    }[kind](tmp_path / "data")
    text = re.sub(
        "name: S(cannet|3DIS)Mesh", f"name: {kind}", bundled_configs()[config].read_text()
    )
    (tmp_path / "config.yml").write_text(text)
    flags = "--dataset_path data --max_epochs 1 --pipeline.repeats 1 --pipeline.votes 1"
    flags += " --pipeline.num_workers 0"
    flags += " --dataset.test_split val" * ("scannet" in config)
    assert "mIoU" in run_script("config.yml", flags, tmp_path)


@needs_script
def test_the_script_trains_the_manuals_own_network_on_custom3d(tmp_path):
    tutorial = (ROOT / "docs/tutorials/own_network.md").read_text()
    code = re.search(r"(?s)```python\n(.*?)```", tutorial)[1]
    (tmp_path / "tiny_net.py").write_text(code)
    layouts.write_custom3d(tmp_path / "data")
    config = {
        "dataset": {"name": "Custom3D", "train_dir": "train", "val_dir": "val", "test_dir": "test"},
        "model": {"name": "tiny_net.py:TinyNet"},
        "pipeline": {"name": "MeshSegmentation", "max_epoch": 1},
    }
    (tmp_path / "config.yml").write_text(yaml.dump(config))
    run_script("config.yml", "--dataset_path data --model.width 64", tmp_path)
    run = tmp_path / "logs/TinyNet_Custom3D_torch"
    assert torch.load(run / "checkpoint/best.pth")["settings"]["width"] == 64
    assert len(list(run.glob("predictions/*.ply"))) == 1


@needs_script
def test_the_script_trains_randlanet_on_a_scan_folder(tmp_path):
    write_solids(tmp_path / "scans", train=2, val=1, test=1)
    model = {"num_classes": 5, "ignored_label_inds": [-1], "in_channels": 6, "num_points": 4096}
    config = {
        "dataset": {"name": "ScanFolder", "dataset_path": "scans"},
        "model": {"name": "RandLANet", "augment": {}, **model},
        "pipeline": {"name": "SemanticSegmentation", "max_epoch": 0, "optimizer": {"lr": 0.01}},
    }
    (tmp_path / "config.yml").write_text(yaml.dump(config))
    run_script("config.yml", "--pipeline.num_workers 0", tmp_path)
    assert read_scan(tmp_path / "predictions/solids_000.ply").class_names[0] == "floor"


def test_the_scripts_config_may_not_repeat_a_key(tmp_path):
    (tmp_path / "twice.yml").write_text("model: {depth: 1, depth: 2}")
    with pytest.raises(InputError, match="depth is given twice"):
        script.repair_script(["torch", "-c", str(tmp_path / "twice.yml")])


def test_a_second_checkout_runs_its_own_code(tmp_path):
    (tmp_path / "o3d_picasso").mkdir()
    (tmp_path / "o3d_picasso/__init__.py").write_text("__version__ = 'second'")
    assert python("-c", "import o3d_picasso as o; print(o.__version__)", cwd=tmp_path) == "second\n"


def test_several_devices_give_pytorch_the_scripts_host_and_port(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    script.repair_script(["torch", "--device", "cuda", "--port", "99", "--device_ids", "0", "1"])
    assert os.environ == {"MASTER_ADDR": "localhost", "MASTER_PORT": "99"}
    assert bases.integer_seed(np.random.default_rng(3 + 1), rank=1) == 3


def test_start_up_imports_nothing_heavy(tmp_path):
    loaded = set(python("-c", "import sys; print(*sys.modules)", cwd=tmp_path).split())
    assert {name for name in loaded if name.startswith("o3d_picasso")} == {"o3d_picasso_hook"}
    assert not loaded & {"torch", "numpy", "open3d", "numba", "yaml"}


def test_open3d_mls_own_classes_are_found_without_loading_ours(tmp_path):
    code = """import sys, open3d.ml as ml
find = ml.utils.get_module
model = find("model", "RandLANet", "torch")(num_classes=3)
print(type(model).__name__, find("dataset", "S3DIS").__name__, "o3d_picasso.models" in sys.modules)"""
    assert python("-c", code, cwd=tmp_path).split()[-3:] == ["RandLANet", "S3DIS", "False"]


def test_the_wheel_holds_the_hook_the_configs_and_every_source_file(tmp_path):
    skipped = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "logs", "build", "tests", "Open3D-ML"
    )
    shutil.copytree(ROOT, tmp_path / "source", ignore=skipped)
    python(
        "-c",
        "from setuptools import build_meta; build_meta.build_wheel('..')",
        cwd=tmp_path / "source",
    )
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    sources = [
        p
        for package in ("o3d_picasso", "cupy_kernels")
        for p in (ROOT / package).rglob("*")
        if p.suffix in (".py", ".cuh", ".pth")
    ]
    assert {path.relative_to(ROOT).as_posix() for path in sources} <= names
    assert {
        "o3d_picasso.pth",
        "o3d_picasso_hook.py",
        *(f"o3d_picasso/configs/{name}.yml" for name in bundled_configs()),
    } <= names
