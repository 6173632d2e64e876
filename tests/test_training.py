"""Runs that are stopped, killed, shared between processes, or fed faults."""

import errno
import gc
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from runs import MODELS, free_port, rewrite, run_for
from scipy.stats.contingency import crosstab
from solids import CLASS_NAMES, write_solids

import o3d_picasso
from o3d_picasso import InputError
from o3d_picasso.inference import checkpoint
from o3d_picasso.training.folder import owning
from o3d_picasso.training.step import Stepper
from o3d_picasso.training.transfer import transfer

SMALL = ["--model.augment.max_vertices=500", "--pipeline.batch_size=1"]


def weights_of(pipeline, which="last"):
    return checkpoint.read(pipeline.logs / f"checkpoint/{which}.pth")["model_state_dict"]


def assert_same(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=0)


def trained(*arguments, **keywords):
    pipeline = run_for(*arguments, **keywords)
    pipeline.train()
    return pipeline


def after_step(monkeypatch, number, action):
    step, calls = Stepper.step, iter(range(1, 10**6))

    def wrapped(*arguments):
        losses = step(*arguments)
        if next(calls) == number:
            action()
        return losses

    monkeypatch.setattr(Stepper, "step", wrapped)


@pytest.mark.parametrize(
    ("config", "number", "raised"),
    [(MODELS[0], signal.SIGINT, KeyboardInterrupt), (MODELS[1], signal.SIGTERM, SystemExit)],
)
def test_a_signal_saves_first_and_the_run_continues_to_the_same_weights(
    scans, monkeypatch, config, number, raised
):
    options = [*SMALL, "--pipeline.settle_norms=true"]
    whole = trained(scans, config, *options, logs="whole")
    with monkeypatch.context() as patch, pytest.raises(raised):
        after_step(
            patch,
            6,
            lambda: [
                os.kill(each.pid, number)
                for each in (*multiprocessing.active_children(), multiprocessing.current_process())
            ],
        )
        trained(scans, config, *options, "--pipeline.num_workers=2")
    state = checkpoint.read(next(scans.parent.glob("logs/*/checkpoint/last.pth")))
    assert (state["epoch"], state["step"]) == (1, 2) and not multiprocessing.active_children()
    assert_same(weights_of(trained(scans, config, *options)), weights_of(whole))


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("config", MODELS)
def test_ten_kills_change_nothing(scans, config, one_thread):
    options = [*SMALL, "--pipeline.max_epoch=7", "--pipeline.save_minutes=0"]
    options += ["--dataset.val_files=*003", "--pipeline.val_every=5"]
    options += ["--model.score_net=false"] * (config == "sstnet_solids")  # smaller checkpoints
    whole = trained(scans, config, *options, logs="whole")
    rng, last, stops = (
        np.random.default_rng(0),
        scans.parent / "logs" / whole.logs.name / "checkpoint/last.pth",
        set(),
    )
    for _ in range(10):
        child = multiprocessing.get_context("fork").Process(
            target=trained, args=(scans, config, *options)
        )
        saves = {last.exists() and last.stat().st_mtime_ns}
        child.start()
        while (
            child.is_alive() and len(saves) < 3
        ):  # the first may repeat the step that it resumed at
            saves.add(last.exists() and last.stat().st_mtime_ns)
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.04))
        child.kill()
        child.join()
        assert child.exitcode in (0, -signal.SIGKILL)
        stops.add(tuple(map(checkpoint.read(last).get, ("epoch", "step"))))
    resumed = trained(scans, config, *options)
    assert len(stops) >= 5 and sorted(path.name for path in last.parent.iterdir()) == [
        "best.pth",
        "last.pth",
    ]
    for which in "last", "best":
        assert_same(weights_of(resumed, which), weights_of(whole, which))


def test_a_full_disk_leaves_the_last_checkpoint_whole(scans, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    after_step(monkeypatch, 5, lambda: monkeypatch.setattr(os, "fsync", full))
    with pytest.raises(OSError, match="No space"):
        trained(scans, MODELS[0], *SMALL)
    (path,) = scans.parent.glob("logs/*/checkpoint/*")
    assert checkpoint.read(path)["epoch"] == 1


def test_two_runs_cannot_share_a_folder(scans, monkeypatch):
    monkeypatch.setattr("o3d_picasso.training.folder.PATIENCE", 0)
    pipeline = run_for(scans, MODELS[0])
    with owning(pipeline.logs), pytest.raises(InputError, match="another run is training"):
        pipeline.train()


@pytest.mark.parametrize("config", MODELS)
def test_the_seed_decides_the_weights_and_the_workers_do_not(scans, config):
    changes = ["num_workers=0", "num_workers=2", "seed=1"]
    a, b, c = (
        weights_of(trained(scans, config, *SMALL, f"--pipeline.{each}", logs=each))
        for each in changes
    )
    assert_same(a, b)
    assert not all(torch.equal(a[key], c[key]) for key in a)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
def test_a_script_needs_no_main_guard_for_its_workers(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from o3d_picasso.data.loader import in_workers\nprint(*in_workers('abc', [2, 0], 1))"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "c a\n"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("config", MODELS)
@pytest.mark.parametrize("name", ["cuda"])
def test_a_gpu_trains_twice_to_the_same_weights(scans, name, config, precision):
    options = f"device={name}", f"precision={precision}", "max_epoch=6", "optimizer=muon"
    options = [f"--pipeline.{each}" for each in (*options, "batch_size=2")]
    a, b = (
        trained(scans, config, *options, f"--pipeline.num_workers={workers}", logs=f"{workers}")
        for workers in (0, 2)
    )
    assert a.device.type == name
    assert_same(weights_of(a), weights_of(b))
    assert a.test()["miou"] == b.test()["miou"]


@pytest.mark.parametrize("config", MODELS)
def test_a_scan_that_gives_nan_is_named_and_never_reaches_the_weights(
    scans, config, monkeypatch, capsys
):
    pipeline = run_for(scans, config, "--pipeline.batch_size=2")
    kind = {"PicassoNet": o3d_picasso.nn.PicassoNet, "SSTNet": o3d_picasso.nn.SSTNet}[
        pipeline.model.kind.name
    ]
    losses = kind.losses

    def poisoned(network, batch, progress):
        terms = losses(network, batch, progress)
        if any("solids_002" in name for name in batch.names):
            next(b for name, b in network.named_buffers() if "running" in name).data.fill_(
                torch.nan
            )
            weight = next(network.parameters()).sum()
            terms["semantic"] = (
                terms["semantic"] + (weight - weight.detach()).sqrt()
            )  # finite, unlike its gradient
        return terms

    monkeypatch.setattr(kind, "losses", poisoned)
    pipeline.train()
    skipped = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Skipping")]
    assert len(skipped) == 2 and all(
        line.count("solids_") == line.count("solids_002") == 1 for line in skipped
    )
    assert all(tensor.isfinite().all() for tensor in weights_of(pipeline).values())


@pytest.mark.parametrize("config", MODELS)
def test_mixed_precision_follows_full_precision(scans, config):
    def gradient(precision):
        options = [
            f"--pipeline.precision={precision}",
            "--pipeline.batch_size=4",
            "--pipeline.max_epoch=1",
        ]
        options += ["--model.split_from=0", "--model.score_from=0"] * (config == "sstnet_solids")
        pipeline = trained(scans, config, *options, logs=precision)
        return torch.cat(
            [
                p.grad.flatten()
                for name, p in pipeline.model.segmenter.network.named_parameters()
                if "classifier" in name or "semantic" in name
                if "split" not in name
            ]
        )

    full, mixed = gradient("float32"), gradient("bfloat16")
    assert torch.cosine_similarity(full, mixed, 0) > 0.98 and not torch.equal(full, mixed)


RANKS = """
import json, sys, zlib
sys.path.insert(0, sys.argv[1])
from pathlib import Path
from runs import MODELS, free_port, run_for
from o3d_picasso.training.step import Stepper

step = Stepper.step
def checked(self, *arguments):
    losses = step(self, *arguments)
    ours, theirs = self.ranks.all_gather([zlib.crc32(p.detach().numpy()) for p in self.parameters])
    assert ours == theirs
    return losses
Stepper.step = checked

for config in MODELS:
    pipeline = run_for(Path("scans").resolve(), config, *sys.argv[2:], logs="ranks")
    pipeline.train()
    Path(f"{config}{pipeline.ranks.rank}.json").write_text(json.dumps(pipeline.test()))
"""


def test_two_ranks_match_one_process_that_accumulates(tmp_path, one_thread):
    """Five batches leave a rank idle in each epoch's last step, and a bare floor gives no proposals."""
    scans = tmp_path / "scans"
    write_solids(scans, train=5, val=1, test=3)
    rewrite(scans, "train/*001.ply", lambda scan: scan.select(scan.labels == 0))
    options = ["--pipeline.batch_size=1", "--pipeline.max_epoch=4", "--pipeline.val_every=4"]
    (tmp_path / "ranks.py").write_text(RANKS)
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    done = subprocess.run(
        [sys.executable, *launch, "ranks.py", Path(__file__).parent, *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Epoch 4/4") == len(MODELS)
    for config in MODELS:
        alone = run_for(scans, config, *options, logs="ranks")
        shared = [json.loads((tmp_path / f"{config}{rank}.json").read_text()) for rank in (0, 1)]
        assert len(list(alone.logs.glob("predictions/*.ply"))) == 3
        assert shared[0] == shared[1] == alone.test()
        accumulated = trained(scans, config, *options, "--pipeline.accumulate=2")
        names = [name for name, _ in accumulated.model.segmenter.network.named_parameters()]
        both = weights_of(alone), weights_of(accumulated)
        assert_same(*({name: weights[name] for name in names} for weights in both))


@pytest.mark.parametrize("config", MODELS)
def test_steps_leave_no_tensors_behind(scans, config, monkeypatch):
    counts = []
    for number in 20, 40:
        after_step(
            monkeypatch,
            number,
            lambda: counts.append(sum(type(each) is torch.Tensor for each in gc.get_objects())),
        )
    options = ["--model.split_from=0", "--model.score_from=0"] * (config == "sstnet_solids")
    gc.collect()
    gc.disable()  # a cycle would hold a GPU's memory until the collector happened to run
    try:
        trained(scans, config, *SMALL, *options, "--pipeline.max_epoch=10")
    finally:
        gc.enable()
    assert counts[1] <= counts[0] + 10


@pytest.mark.parametrize("config", MODELS)
def test_class_weights_follow_the_frequencies_and_change_the_loss(scans, config):
    pipeline = trained(scans, config, *SMALL, "--model.balance_classes=0.5")
    counts = sum(
        np.bincount(o3d_picasso.read_scan(p).labels, minlength=5) for p in scans.glob("train/*")
    )
    segmenter = pipeline.model.segmenter
    np.testing.assert_allclose(
        segmenter.model.class_weights, (counts.max() / counts) ** 0.5, atol=1e-3
    )
    scan = o3d_picasso.read_scan(next(scans.glob("train/*")))
    batch = segmenter.batch_of(segmenter.model.preparer()(scan).scan)
    output = segmenter.network.eval()(batch)
    logits, weights = getattr(output, "logits", output), segmenter.network.class_weights.clone()
    weighted = segmenter.network.losses_of(output, batch)["semantic"]
    segmenter.network.class_weights.fill_(1)
    difference = weighted - segmenter.network.losses_of(output, batch)["semantic"]
    entropy = torch.nn.functional.cross_entropy
    torch.testing.assert_close(
        difference,
        entropy(logits, batch.labels, weights) - entropy(logits, batch.labels),
        atol=1e-4,
        rtol=0,
    )
    with pytest.raises(InputError, match="class_weights has 2 entries for 5 classes"):
        trained(scans, config, "--model.class_weights=1,2", logs="other")


@pytest.mark.parametrize("model", ["picassonet", "sstnet"])
def test_the_starters_are_fine_tuned_on_other_classes(scans, model):
    pipeline = trained(scans, f"{model}_finetune", *SMALL, "--pipeline.learning_rate=1e-5")
    scores = run_for(scans, f"{model}_finetune").test()
    assert tuple(scores["per_class"]) == CLASS_NAMES
    before, after = (
        next(each.network.parameters())
        for each in (o3d_picasso.load(model), pipeline.model.segmenter)
    )
    assert 0 < (before - after).abs().max() < 1e-3
    with pytest.raises(
        InputError, match=f"does not fit the model: .*model.widths .*{model}_finetune"
    ):
        trained(scans, f"{model}_folder", f"--model.ckpt_path={model}", logs="other")


@pytest.mark.parametrize("model", ["picassonet", "sstnet"])
def test_classes_keep_their_weights_by_name(model):
    source, room = o3d_picasso.load(model), o3d_picasso.generate_room(1, 0.06)
    target = type(source)(replace(source.model, class_weights=None), source.class_names[::-1])
    transfer(source, target, model)
    before, after = (each.predict(room, min_confidence=0) for each in (source, target))
    np.testing.assert_allclose(after.scores[:, ::-1], before.scores, atol=1e-4)
    if model == "sstnet":
        # A tied vote goes to the lowest label, which can move a superpoint and renumber the objects.
        common = crosstab(before.instances, after.instances).count[1:, 1:]
        assert min(common.max(axis).sum() for axis in (0, 1)) > 0.99 * common.sum()
