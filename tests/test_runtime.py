import importlib
import inspect
import multiprocessing
import pkgutil
import platform
import subprocess
import sys
from pathlib import Path

import numba
import pytest
import torch
from emulation.host import compile_with_nvrtc
from shapes import batch, blob, proves

import cupy_kernels
from cupy_kernels import box_tree, grouping
from cupy_kernels.runtime.cpu_cache import build_name
from cupy_kernels.runtime.language import LANES, lane_sum, load, width
from cupy_kernels.runtime.launch import Kernel, exact, item_kernel, row_kernel
from cupy_kernels.runtime.signature import ArraySpec
from o3d_picasso import ops
from o3d_picasso.ops.graph import group_by, group_by_sorting

ROOT = Path(__file__).parents[1]


def test_every_kernel_has_a_proof_on_every_back_end():
    modules = pkgutil.walk_packages(cupy_kernels.__path__, "cupy_kernels.")
    members = [
        value for each in modules for value in vars(importlib.import_module(each.name)).values()
    ]
    kernels = {value for value in members if isinstance(value, Kernel)}
    proved = set()
    for path in Path(__file__).parent.glob("test_*.py"):
        if "@proves" in path.read_text():
            for test in vars(importlib.import_module(path.stem)).values():
                marks = getattr(test, "pytestmark", []) if inspect.isfunction(test) else []
                if marks and "device" in inspect.signature(test).parameters:
                    proved.update(
                        kernel for mark in marks if mark.name == "proves" for kernel in mark.args
                    )
    assert len(kernels) > 20
    assert [kernel.name for kernel in kernels - proved] == []


def test_kernels_are_defined_nowhere_else():
    assert [
        p for p in (ROOT / "o3d_picasso").rglob("*.py") if "runtime.launch" in p.read_text()
    ] == []


@row_kernel
def sum_of_successors(row, x, out):
    total = 0.0
    for c in range(0, width(x), LANES):
        total += lane_sum(load(x, row, c) + 1, x, c)
    out[row] = total


@item_kernel
def copy_next(i, x, out):
    out[i] = x[i + 1]


@item_kernel
def square_plus_one(i, x):
    x[i] = x[i] * x[i] + 1


@row_kernel
def diverge(row, x, out):
    if load(x, row, 0) > 0:
        out[row] = lane_sum(load(x, row, 0), x, 0)


@pytest.mark.parametrize("channels", [5, 48, 64])
def test_lanes_past_the_end_of_a_row_do_not_count(device, channels):
    out = torch.empty(3, device=device)
    sum_of_successors(3, torch.ones(3, channels, device=device), out)
    assert out.tolist() == [2 * channels] * 3


def test_the_host_run_catches_a_bad_index_and_a_divergent_warp(emulated):
    on = {"device": emulated.device}
    with pytest.raises(RuntimeError, match="out of bounds"):
        copy_next(4, torch.ones(4, **on), torch.empty(4, **on))
    with pytest.raises(RuntimeError, match="diverged"):
        diverge(1, torch.arange(32.0, **on)[None], torch.empty(1, **on))


def test_the_launcher_refuses_tensors_that_a_kernel_would_misread():
    with pytest.raises(ValueError, match="contiguous"):
        copy_next(1, torch.ones(8)[::2], torch.empty(4))
    with pytest.raises(ValueError, match="one device"):
        copy_next(1, torch.ones(4), torch.empty(4, device="meta"))
    with pytest.raises(ValueError, match="not on meta"):
        copy_next(1, torch.ones(4, device="meta"), torch.empty(4, device="meta"))


@proves(grouping.index_sorted, grouping.count_keys, grouping.scan_counts, grouping.place_keys)
def test_counting_sort_is_a_stable_sort(device):
    keys = torch.randint(0, 50, (999,), dtype=torch.int32, device=device)
    expected = group_by_sorting(keys, 60)
    cursors, offsets, order = (keys.new_empty(size) for size in (3 * 60, 61, 999))
    grouping.count_keys(3, keys, 60, cursors)
    grouping.scan_counts(1, 60, cursors, offsets)
    grouping.place_keys(3, keys, 60, cursors, order)
    assert expected.counts.tolist() == keys.bincount(minlength=60).tolist()
    assert offsets.tolist() == expected.offsets.tolist() == group_by(keys, 60).offsets.tolist()
    assert (
        order.tolist()
        == expected.sources.tolist()
        == sorted(range(999), key=keys.tolist().__getitem__)
    )


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)


def test_cuda_without_cupy_names_the_package():
    result = run_python(
        "import sys, torch; sys.modules['cupy'] = None; torch.version.cuda = '12.6'\n"
        "from cupy_kernels.runtime import launch; launch.BACK_ENDS['cpu'] = launch.BACK_ENDS['cuda']\n"
        "from o3d_picasso import ops; ops.knn_search(torch.rand(5, 3), 1)"
    )
    assert 'CUDA tensors need CuPy: pip install "cupy-cuda12x' in result.stderr


def test_importing_the_networks_loads_no_compiler_and_no_open3d():
    result = run_python(
        "import sys, o3d_picasso.nn, o3d_picasso.metrics\n"
        "print([name for name in ('numba', 'cupy', 'open3d', 'pydantic') if name in sys.modules])"
    )
    assert result.stdout.strip() == "[]", result.stderr


@pytest.mark.parametrize("damage", ["empty", "truncated", "overwritten"])
def test_a_damaged_kernel_cache_is_rebuilt(damage, tmp_path, monkeypatch):
    def run():
        out = torch.empty(1)
        item_kernel(copy_next.body)(1, torch.arange(2.0), out)
        return out.item()

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    run()
    (path,) = tmp_path.rglob("copy_next*")
    whole, written = path.read_bytes(), path.stat().st_ino
    assert run() == 1 and path.stat().st_ino == written
    damaged = {"empty": b"", "truncated": whole[:999], "overwritten": whole.replace(b"ELF", b"???")}
    path.write_bytes(damaged[damage])
    assert run() == 1 and path.read_bytes() != damaged[damage]


def test_a_build_is_named_after_the_helpers_and_constants_that_it_uses(monkeypatch):
    def names():
        return [build_name(each, ()) for each in (box_tree.curve_keys, box_tree.fit_boxes)]

    first = names()
    monkeypatch.setattr(box_tree, "CURVE_BITS", 3)
    second = names()
    monkeypatch.setattr(box_tree.share, "__code__", box_tree.skip.__code__)
    third = names()
    assert first[0] != second[0] == third[0] and first[1] == second[1] != third[1]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_freed_memory_is_kept_only_on_request():
    result = run_python("""
import torch
from o3d_picasso import ops
def kept(megabytes):
    resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096 >> 20
    before = resident()
    ops.memory.empty(torch.ones(1), megabytes << 18).fill_(1)
    return resident() - before > megabytes / 2
ops.knn_search(torch.rand(5, 3), 1)
print(kept(24), kept(64))
ops.keep_freed_memory()
print(kept(28), kept(64))
""")
    assert result.stdout.split() == ["False", "False", "True", "True"], result.stderr


def fingerprint(_=None):
    mesh = batch(blob(900))
    generator = torch.Generator().manual_seed(0)
    x, weight = (
        torch.randn(shape, generator=generator).requires_grad_() for shape in [(900, 6), (3, 6, 8)]
    )
    ops.vertex2facet(x, weight, mesh).backward(
        torch.randn(len(mesh.faces), 48, generator=generator)
    )
    return ops.coarsen(mesh, 200).cluster.tolist(), x.grad.tolist(), weight.grad.tolist()


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_results_do_not_depend_on_the_thread_count(threads):
    threads(1)
    alone = fingerprint()
    threads(3)
    assert fingerprint() == alone


@pytest.mark.filterwarnings("ignore:.*fork")
def test_operators_work_in_a_forked_worker_after_the_parent_used_them(threads):
    threads(2)
    expected = fingerprint()[0]
    context = multiprocessing.get_context("fork")
    loader = torch.utils.data.DataLoader(
        [0],
        num_workers=1,
        multiprocessing_context=context,
        timeout=60,
        collate_fn=lambda _: ops.coarsen(batch(blob(900)), 200).cluster.tolist(),
    )
    assert list(loader) == [expected]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_child_may_be_forked_before_any_kernel_has_run():
    result = run_python("""
import os, signal, torch
torch.set_num_threads(2)
torch.ones(1 << 20).sum()  # starts PyTorch's threads, which a child does not inherit
if os.fork() == 0:
    signal.alarm(90)
    from o3d_picasso import ops
    print(ops.Mesh(torch.eye(3), torch.tensor([[0, 1, 2]] * 2)).areas.tolist(), flush=True)
    os._exit(0)
os.wait()
""")
    assert result.stdout.startswith("[0.866"), result.stderr


def test_exact_kernels_are_compiled_without_fused_multiply_adds(emulated):
    from cupy_kernels.runtime import cuda

    def fuses(kernel):
        code = cuda.cuda_source(kernel, (ArraySpec("float64", None),))
        return b"fma." in compile_with_nvrtc(code, cuda.options(kernel), "compute_90", "ptx")[0]

    assert fuses(square_plus_one) and not fuses(exact(square_plus_one))
