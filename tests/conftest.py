import os
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from host_cuda import HostKernel
from hypothesis import settings

from cupy_kernels.runtime import launch

SHARED = Path(__file__).parents[2] / "shared" / "data"

# On Linux the host run is never skipped: a missing CuPy, NVRTC or g++ is a failure.
BACK_ENDS = (
    ["cpu"] + ["cuda_on_host"] * (sys.platform == "linux") + ["cuda"] * torch.cuda.is_available()
)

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
def cuda_on_host(monkeypatch):
    """Sends CPU tensors through the real CUDA launcher."""
    from cupy_kernels.runtime import cuda

    monkeypatch.setitem(launch.BACK_ENDS, "cpu", launch.BACK_ENDS["cuda"])
    monkeypatch.setattr(cuda.cupy, "RawKernel", HostKernel)
    monkeypatch.setattr(cuda, "current_stream", lambda device: nullcontext())


@pytest.fixture(params=BACK_ENDS)
def device(request, monkeypatch):
    """Runs a test on each back end, and holds it to the kernels that it claims to prove."""
    if request.param == "cuda_on_host":
        request.getfixturevalue("cuda_on_host")
    launched, call = set(), launch.Kernel.__call__

    def record(kernel, count, *arguments):
        if count:
            launched.add(kernel)
        call(kernel, count, *arguments)

    monkeypatch.setattr(launch.Kernel, "__call__", record)
    yield torch.device("cuda" if request.param == "cuda" else "cpu")
    claimed = {kernel for mark in request.node.iter_markers("proves") for kernel in mark.args}
    assert not [kernel.name for kernel in claimed - launched], "claimed, but never launched"


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real scans in ../shared/data")
    return SHARED
