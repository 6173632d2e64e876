"""A user's own network, a file's own columns as inputs, and what a result holds."""

import copy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from runs import MODELS, config_path, rewrite, run_for
from scipy.special import softmax
from solids import CLASS_NAMES, solids

import o3d_picasso
from o3d_picasso import InputError, build_run, nn, ops, read_scan, registry
from o3d_picasso.data import AugmentationSettings, PreparationSettings, cache, prepare, vary
from o3d_picasso.inference import Segmenter, checkpoint
from o3d_picasso.inference.scores import ClassScores
from o3d_picasso.training.step import Stepper
from o3d_picasso.training.transfer import transfer

SCAN = solids(np.random.default_rng(5))


class PerPoint(torch.nn.Module):
    """It has dropout and no buffers, unlike our own networks."""

    def __init__(self, classes, attributes, widths=(16,), dropout: float = 0.1):
        super().__init__()
        self.attributes = attributes
        self.hidden = torch.nn.Linear(1 + len(attributes), widths[0])
        self.dropout, self.head = torch.nn.Dropout(dropout), torch.nn.Linear(widths[0], classes)

    def forward(self, batch):
        x = torch.stack([batch.points[:, 2], *batch.attributes.values()], 1)
        return self.head(self.dropout(self.hidden(x).relu()))


@pytest.fixture
def per_point(monkeypatch):
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    o3d_picasso.register_network(PerPoint)
    return registry.MODELS["PerPoint"]


def own_run(scans, logs="logs", **model):
    pipeline = {"max_epoch": 4, "batch_size": 2, "num_workers": 0}
    return build_run(
        {
            "dataset": {"name": "ScanFolder", "dataset_path": scans},
            "model": {"name": "PerPoint", **model},
            "pipeline": pipeline | {"main_log_dir": str(scans.parent / logs)},
        }
    )


def test_an_own_network_continues_to_the_same_weights(scans, per_point, monkeypatch):
    seed, whole = torch.get_rng_state(), own_run(scans, "whole", widths="8")
    whole.train()
    assert torch.equal(torch.get_rng_state(), seed)
    step, calls = Stepper.step, iter(range(5))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Stepper, "step", lambda *arguments: (next(calls), step(*arguments))[1])
        own_run(scans, widths=[8]).train()
    resumed = own_run(scans, widths=[8])
    resumed.train()
    a, b = (checkpoint.read(each.load())["model_state_dict"] for each in (whole, resumed))
    torch.testing.assert_close(a, b, rtol=0, atol=0)
    assert a["head.weight"].shape == (5, 8)
    path = resumed.load()
    del registry.MODELS["PerPoint"]
    with pytest.raises(InputError, match=r"holds PerPoint, which is not registered.*--network"):
        o3d_picasso.load(path)


def test_an_own_networks_options_are_checked(scans, per_point):
    with pytest.raises(InputError, match="Did you mean widths"):
        own_run(scans, width=3)
    with pytest.raises(InputError, match=r"model\.dropout: input should be a valid number"):
        own_run(scans, dropout="much")
    with pytest.raises(InputError, match="one of the package's own models"):
        o3d_picasso.register_network(nn.PicassoNet)


def test_an_own_network_keeps_its_weights_by_class_name(per_point, capsys):
    source = Segmenter(per_point(widths=(3,)), ["floor", "box", "ball"])
    target = Segmenter(source.model, ["Ball", "cone", "floor"])
    fresh = target.network.head.weight[1].clone()
    transfer(source, target, "old.pth")
    old = source.network.head.weight
    assert torch.equal(target.network.head.weight, torch.stack([old[2], fresh, old[0]]))
    assert torch.equal(target.network.hidden.weight, source.network.hidden.weight)
    assert "keep their weights: Ball, floor. New classes: cone." in capsys.readouterr().out


@pytest.mark.parametrize("config", MODELS)
def test_a_files_column_is_an_input_and_survives_into_the_result(scans, config):
    """The classes are drawn at random for each solid, so that only the column can tell them."""
    rng = np.random.default_rng(0)

    def relabelled(scan):
        kinds = np.r_[0, rng.integers(1, 3, 9)][scan.instances + 1]
        return replace(scan, labels=kinds, attributes={"intensity": (9000 * kinds).astype("u2")})

    rewrite(scans, "*/*.ply", relabelled)
    options = ["--pipeline.max_epoch=20", "--pipeline.batch_size=2", "--pipeline.settle_norms=true"]
    options += [
        "--model.score_net=false",
        "--model.split_from=0.9",
        "--model.score_from=0.9",
        "--model.widths=32",
    ] * (config == "sstnet_solids")
    run = run_for(scans, config, "--model.attributes=Intensity", *options)
    run.train()
    run.test()
    given, saved = (
        read_scan(place / "solids_000.ply") for place in (scans / "test", run.logs / "predictions")
    )
    np.testing.assert_array_equal(
        saved.attributes["intensity"], given.attributes["intensity"], strict=True
    )
    for label in 1, 2:
        intensity = 9000 * label * (given.labels > 0)
        scores = run.predict(replace(given, attributes={"intensity": intensity})).scores
        assert (scores[given.labels > 0, 1:3].argmax(1) + 1 == label).mean() > 0.9
    with pytest.raises(InputError, match="has no column intensity, which this model takes"):
        run.predict(SCAN)


def test_normals_turn_with_the_scan():
    def normals_of(scan):
        return ops.Mesh(scan.points, scan.faces).vertex_normals.numpy()

    lying = replace(SCAN, points=SCAN.points[:, [1, 2, 0]], up="y")
    lying.attributes = dict(zip(["nx", "ny", "nz"], normals_of(lying).T, strict=True))
    scan = prepare(lying, PreparationSettings(), attributes=["nx", "ny", "nz"]).scan
    for seed in range(4):
        settings = AugmentationSettings("any", flip=True, stretch=0.2)
        view = vary(scan, settings, np.random.default_rng(seed))
        turned = np.column_stack(list(view.attributes.values()))
        assert np.median((turned * normals_of(view)).sum(1)) > 0.999


@pytest.mark.parametrize("classes", [5, 200])
def test_class_scores_match_a_softmax(classes):
    logits, row_of = 6 * torch.randn(50, classes), np.r_[-1, np.arange(80) % 50].astype("i4")
    table = ClassScores.empty(50, classes)
    table.put(np.arange(50), logits)
    table, expected = table.shared_by(row_of), softmax(logits.numpy(), 1)[row_of[1:]]
    scores = np.exp(table.log_rows(slice(None)))
    assert table.labels().tolist() == [-1, *expected.argmax(1)] and not scores[0].any()
    likeliest = np.argsort(-expected)[:, :8]
    np.testing.assert_allclose(
        *(np.take_along_axis(each, likeliest, 1) for each in (scores[1:], expected)), atol=1e-6
    )
    np.testing.assert_allclose(scores[1:].sum(1), 1, atol=1e-5)
    labels = np.arange(81) % classes
    np.testing.assert_allclose(table.of(labels), scores[np.arange(81), labels], atol=1e-7)


def test_a_results_memory_does_not_grow_with_the_classes(per_point, tmp_path):
    def size(classes):
        result = Segmenter(per_point(), [str(n) for n in range(classes)]).predict(SCAN)
        result.save(tmp_path / "result.ply")
        arrays = [*vars(result).values(), *vars(result.class_scores).values()]
        return sum(each.nbytes for each in arrays if isinstance(each, np.ndarray))

    assert size(200) == size(2000) <= size(20)


@pytest.mark.parametrize("config", MODELS)
def test_converting_to_sync_batch_norm_changes_no_output(scans, config):
    segmenter = Segmenter(run_for(scans, config).model.model(), CLASS_NAMES)
    for name, buffer in segmenter.network.named_buffers():
        if name.endswith("running_mean"):
            buffer.normal_(0, 0.1)
    converted = copy.deepcopy(segmenter)
    converted.network = torch.nn.SyncBatchNorm.convert_sync_batchnorm(converted.network)
    assert any(isinstance(each, torch.nn.SyncBatchNorm) for each in converted.network.modules())
    np.testing.assert_allclose(
        converted.predict(SCAN).scores, segmenter.predict(SCAN).scores, atol=1e-4
    )


@pytest.mark.parametrize("rows", [100, 5000])
def test_linear_takes_float64_at_any_size(rows):
    x, weight = torch.randn(rows, 64, dtype=torch.float64), torch.randn(64, 64, dtype=torch.float64)
    torch.testing.assert_close(ops.linear([x], weight), x @ weight.T)


def test_the_cache_goes_by_the_code_that_prepares_scans(monkeypatch):
    read_bytes = Path.read_bytes

    def digest(edited):
        with monkeypatch.context() as patch:
            patch.setattr(Path, "read_bytes", lambda p: read_bytes(p) + b"#" * p.match(edited))
            return cache.code_digest(type(o3d_picasso.load("sstnet").model.preparer()))

    assert digest("nothing") == digest("cli/info.py") == digest("training/*.py")
    for edited in "cupy_kernels/superpoints.py", "models/sstnet.py", "io/ply.py":
        assert digest(edited) != digest("nothing")


def test_dir_and_editors_list_every_public_name():
    assert {*o3d_picasso.__all__, "__version__"} == set(dir(o3d_picasso))
    assert {"load", "nn", *registry.DATASETS, *registry.PIPELINES} < set(dir(o3d_picasso))


WITHOUT_OPEN3D = """
import os, sys
sys.modules["open3d"] = None  # as if it were not installed
import torch.utils.tensorboard, torch._dynamo
environment, sys.argv[1:] = dict(os.environ), ["--device_ids", "0", "1"]
import o3d_picasso
flags = {"dataset_path": "scans", "main_log_dir": "logs", "max_epochs": 1}
run = o3d_picasso.build_run(o3d_picasso.read_config(%r, flags, ["--dataset.val_files=*3"]))
run.train()
assert run.test()["oa"] > 0 and dict(os.environ) == environment
"""


def test_training_needs_no_open3d_and_leaves_the_environment_alone(scans):
    code = WITHOUT_OPEN3D % config_path(MODELS[0])
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=scans.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
