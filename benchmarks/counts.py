"""What a training step would ask of a GPU, counted without one: python -m benchmarks.counts [MESH].

The step runs on the CPU, where a few operators take other routes, so the counts are close but not
exact. Spills come from compiling each kernel that it launches for an H100.
"""

import re
import sys
import traceback
from collections import Counter
from importlib import import_module
from math import inf
from unittest.mock import patch

import torch
from cupy.cuda.compiler import _NVRTCProgram
from cupy_backends.cuda.libs import nvrtc
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.harness import load_mesh
from benchmarks.networks import work_of
from cupy_kernels.runtime import cpu, cuda, launch
from o3d_picasso import nn

WAITS = (
    "_local_scalar_dense",
    "nonzero",
    "_unique2",
    "unique_consecutive",
    "bincount",
    "is_nonzero",
)


class Census(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.launches, self.waits = Counter(), Counter()

    def wait(self):
        ours = [frame for frame in traceback.extract_stack() if "o3d_picasso" in frame.filename]
        self.waits[ours[-1].name if ours else "optimiser"] += 1

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.overloadpacket.__name__, keywords or {}
        masked = name.startswith("index") and isinstance(arguments[1], list | tuple)
        masked = masked and any(
            each is not None and each.dtype == torch.bool for each in arguments[1]
        )
        if (
            name in WAITS
            or masked
            or (name == "repeat_interleave" and "output_size" not in keywords)
        ):
            self.wait()
        if not function.is_view and "empty" not in name and name not in ("set_", "resize_"):
            self.launches["PyTorch"] += 1
        return function(*arguments, **keywords)


def spilled_bytes(kernel, signature):
    program = _NVRTCProgram(cuda.cuda_source(kernel, signature), "kernel.cu", method="cubin")
    program.compile((*cuda.OPTIONS, "-arch=sm_90", "--ptxas-options=-v"))
    stores = re.findall(r"(\d+) bytes spill stores", nvrtc.getProgramLog(program.ptr))
    assert stores, "NVRTC gave no report"
    return sum(map(int, stores))


def main():
    mesh, builds = load_mesh(sys.argv[1] if sys.argv[1:] else None, "cpu"), []
    build, call, tolist = cpu.build, launch.Kernel.__call__, torch.Tensor.tolist
    for kind in nn.PicassoNet, nn.SSTNet:
        census = Census()

        def launched(kernel, *arguments, census=census):
            census.launches["ours"] += 1
            call(kernel, *arguments)

        with patch.object(cpu, "build", lambda *key: builds.append(key) or build(*key)):
            (step := work_of(kind, mesh)[1])()
        with (
            patch.object(launch.Kernel, "__call__", launched),
            patch.object(
                torch.Tensor, "tolist", lambda x, census=census: census.wait() or tolist(x)
            ),
            patch.object(import_module("o3d_picasso.ops.linear"), "FEWEST_PRODUCTS", inf),
            census,
        ):
            step()
        print(f"{kind.__name__}: {census.launches.total()} launches, {dict(census.launches)}")
        print(f"  {census.waits.total()} host synchronisations, {dict(census.waits.most_common())}")
    spills = Counter()
    for kernel, signature in builds:
        spills[kernel.name] += spilled_bytes(kernel, signature)
    print(f"{spills.total()} bytes of register spills in {len(builds)} builds, {dict(+spills)}")


if __name__ == "__main__":
    main()
