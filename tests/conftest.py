import os
import sys
from pathlib import Path

import pytest
import torch
from emulation.host import cuda_on_host
from emulation.pretend import pretend_device
from hypothesis import settings

from cupy_kernels.runtime import launch
from o3d_picasso.ops import tensor_core_conv

SHARED = Path(__file__).parents[2] / "shared" / "data"

# On Linux the host run is never skipped: a missing CuPy, NVRTC or g++ is a failure. PyTorch serves
# one kind of accelerator in a process, so a real GPU takes the pretend one's place.
EMULATED = sys.platform == "linux" and not torch.cuda.is_available()
BACK_ENDS = ["cpu"] + ["emulated"] * EMULATED + ["cuda"] * torch.cuda.is_available()

settings.register_profile("quick", deadline=None, derandomize=True, database=None, max_examples=40)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def scans(tmp_path):
    from solids import write_solids

    write_solids(tmp_path / "scans", train=4, test=2)
    return tmp_path / "scans"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def emulated():
    """The pretend device's mode. Its kernels go through the real CUDA launcher, to the host."""
    if not EMULATED:
        pytest.skip("a GPU is emulated only on Linux machines that have none")
    with cuda_on_host(), pretend_device() as mode:
        yield mode


def back_end(request, monkeypatch):
    """In full precision, and with no self-check, whose fallback would hide a wrong kernel."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(tensor_core_conv, "_passes_check", lambda *_: True)
    name = request.param
    return request.getfixturevalue(name).device if name == "emulated" else torch.device(name)


@pytest.fixture(params=BACK_ENDS[1:])
def gpu(request, monkeypatch):
    return back_end(request, monkeypatch)


@pytest.fixture(params=BACK_ENDS)
def device(request, monkeypatch):
    """Runs a test on each back end, and holds it to the kernels that it claims to prove."""
    chosen = back_end(request, monkeypatch)
    launched, call = set(), launch.Kernel.__call__

    def record(kernel, count, *arguments):
        if count:
            launched.add(kernel)
        call(kernel, count, *arguments)

    monkeypatch.setattr(launch.Kernel, "__call__", record)
    yield chosen
    claimed = {kernel for mark in request.node.iter_markers("proves") for kernel in mark.args}
    assert not [kernel.name for kernel in claimed - launched], "claimed, but never launched"


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real scans in ../shared/data")
    return SHARED
