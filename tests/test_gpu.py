"""What a GPU would be asked, what guards a first run on one, and the emulation that shows it."""

import runpy
import subprocess
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from emulation.stand_ins import stand_ins
from shapes import batch, blob

from cupy_kernels.runtime.launch import item_kernel
from o3d_picasso import InputError, nn, ops
from o3d_picasso.cli import check, info
from o3d_picasso.data.loader import copied_ahead
from o3d_picasso.inference import device as choice

ROOT = Path(__file__).parents[1]


def test_the_pretend_device_refuses_what_a_gpu_would(emulated):
    x = torch.ones(3, device=emulated.device, requires_grad=True)
    with pytest.raises(RuntimeError, match="two devices"):
        x + torch.ones(3)
    with pytest.raises((RuntimeError, TypeError), match="numpy"):
        x.detach().numpy()
    with pytest.raises(RuntimeError, match="no fixed order"):
        x.index_select(0, torch.zeros(2, dtype=torch.long, device=x.device)).sum().backward()
    x.tolist(), x.sum().item(), x[x > 0], torch.tensor([1], device=x.device)
    assert emulated.waits.total() == 4


def labelled(mesh):
    points = mesh.vertices
    instances = (points[:, 0] > 0) + 2 * mesh.sample.long()
    cells = ops.voxelise((3 * (points - points.min())).int(), mesh.sample)
    labels = {"labels": instances % 2, "instances": instances, "colors": points.sin().abs()}
    return nn.Batch(points, mesh.faces, mesh.sizes, superpoints=cells.voxel_of.sources, **labels)


@pytest.mark.parametrize("kind", [nn.PicassoNet, nn.SSTNet])
def test_a_paper_size_step_matches_the_cpu_in_few_launches_and_waits(emulated, kind):
    network, given = kind(13), labelled(batch(blob(3100)))
    launches, results = [], []
    with stand_ins(lambda *launch: launches.append(launch)):
        for device in "cpu", emulated.device:
            network.zero_grad()
            network, given = network.to(device), given.to(device)
            emulated.launches.clear(), emulated.waits.clear()
            loss = sum(network.losses(given).values())
            loss.backward()
            counts = len(launches) + len(emulated.launches), emulated.waits.total()
            gradients = torch.cat([p.grad.flatten() for p in network.parameters()])
            results.append((loss.item(), gradients.cpu()))
    (expected, wanted), (found, gradients) = results
    assert found == pytest.approx(expected, rel=1e-4)
    assert (gradients - wanted).norm() < 0.05 * wanted.norm()  # a ReLU at zero may fall either way
    assert 500 < counts[0] <= 1000 and 0 < counts[1] < 16  # the training loop adds one wait


@pytest.mark.parametrize("kind", [nn.PicassoNet, nn.SSTNet])
def test_a_step_under_autocast_stays_in_half_precision(emulated, kind):
    network, given = kind(13).to(emulated.device), labelled(batch(blob(400))).to(emulated.device)
    convolved = []

    def observe(_, kernel, count, arguments):
        if kernel.name in ("convolve", "filter_facets", "spherical_conv"):
            convolved.append(arguments[-1].dtype)

    with stand_ins(observe):
        with torch.autocast(emulated.device.type, torch.bfloat16):
            loss = sum(network.losses(given).values())
        loss.backward()
    assert set(convolved) == {torch.bfloat16}
    assert all(p.grad.isfinite().all() for p in network.parameters())


def test_each_batch_is_copied_while_the_one_before_is_in_use(monkeypatch):
    events = []
    stream = SimpleNamespace(wait_stream=lambda _: events.append("wait"))
    for name, value in ("Stream", stream), ("current_stream", stream), ("stream", nullcontext()):
        monkeypatch.setattr(torch.cuda, name, lambda _, value=value: value)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda *_: None)
    monkeypatch.setattr(
        nn.Batch, "to", lambda b, *_, **__: events.append(f"copy {b.sizes[0]}") or b
    )
    made = (nn.Batch(torch.ones(n, 3), torch.ones(0, 3), (n,)) for n in (1, 2))
    for each in copied_ahead(made, torch.device("cuda")):
        events.append(f"use {each.sizes[0]}")
    assert events == ["wait", "copy 1", "wait", "copy 2", "use 1", "wait", "use 2"]


@item_kernel
def chase(i, links, out):
    for _ in range(100):
        i += links[i] - i
    out[0] = i


def test_the_cost_model_counts_a_chain_of_dependent_loads(emulated):
    from benchmarks.counts import counted

    links = ((torch.arange(4000) + 1013) % 4000).to(emulated.device)
    with counted() as launches:
        chase(64, links, torch.empty_like(links))
    chase.builds.clear()
    ((_, _, cost, _),) = launches
    assert (cost.most_waits, cost.accesses) == (100, 2 * 2 * 101)  # two warps, and two words each
    assert cost.seconds == pytest.approx(15e-6)


def test_the_check_passes_every_operator_and_names_a_wrong_one(emulated, monkeypatch, capsys):
    unpool = ops.mesh_unpool
    monkeypatch.setattr(ops, "mesh_unpool", lambda x, on: unpool(x, on) * (1 if x.is_cpu else 1.01))
    with stand_ins():
        assert check.check(emulated.device, side=20) == 1
    rows = capsys.readouterr().out.splitlines()
    assert [row.split()[0] for row in rows if "FAILED" in row] == ["mesh_unpool"]
    assert sum(row.endswith("ok") for row in rows) > 20


def test_without_a_gpu_the_check_says_so_and_succeeds(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert info.check_operators() == 0
    assert "no GPU to check" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("named", "gpus", "cupy", "outcome", "notice"),
    [
        (None, 0, True, "cpu", ""),
        ("cuda", 0, True, "cpu", "finds no GPU"),
        (None, 2, True, "cuda:0", ""),
        ("cuda:1", 2, True, "cuda:1", ""),
        ("cpu", 2, False, "cpu", ""),
        (None, 1, False, "cpu", 'pip install "cupy-cuda13x'),
        ("cuda:0", 1, False, InputError("needs CuPy"), ""),
        ("cuda:3", 0, True, InputError("no GPU 3: PyTorch finds none"), ""),
        ("cuda:3", 2, True, InputError("no GPU 3: PyTorch finds 2"), ""),
    ],
)
def test_the_choice_of_device(monkeypatch, capsys, named, gpus, cupy, outcome, notice):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(choice, "find_spec", lambda name: cupy)
    if isinstance(outcome, InputError):
        with pytest.raises(InputError, match=str(outcome)):
            choice.choose_device(named)
    else:
        assert str(choice.choose_device(named)) == outcome
    printed = capsys.readouterr().err
    assert notice in printed and bool(printed) == bool(notice)


@pytest.mark.parametrize(("driver", "reachable"), [(12, True), (12, False), (13, True)])
def test_setup_installs_a_torch_that_the_driver_can_run(monkeypatch, tmp_path, driver, reachable):
    install = runpy.run_path(str(ROOT / "tools/setup_env.py"))["install_python_packages"]
    install.__globals__.update(VENV=tmp_path, driver_cuda=lambda: driver)
    lines = []

    def run(command, **_):
        lines.append(" ".join(map(str, command)))
        return subprocess.CompletedProcess(command, int("cu126" in lines[-1] and not reachable))

    monkeypatch.setattr(subprocess, "run", run)
    if reachable:
        install([])
        assert f".[cuda{driver}]" in lines[-1]
        assert ("+cu126" in lines[-2]) == (driver == 12)
    else:
        with pytest.raises(SystemExit, match=r"pip install torch==[\d.]+\+cu126 --index-url"):
            install([])
        assert not list(tmp_path.iterdir())
