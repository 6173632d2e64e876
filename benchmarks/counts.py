"""What a training step would cost a GPU, estimated without one: python -m benchmarks.counts [MESH].

The step runs on the tests' pretend device, so it makes the launches that a GPU would get. Each of
our kernels is emulated on a sample of its blocks, to count its accesses; its results come from
a stand-in. `Cost.seconds` is the whole model, and docs/benchmarks.md says what it leaves out.
"""

import argparse
import ctypes
import re
from collections import Counter
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import torch

from benchmarks.harness import Scene
from benchmarks.networks import work_of
from o3d_picasso import nn, ops
from tests.emulation import host
from tests.emulation.pretend import caller, pretend_device
from tests.emulation.stand_ins import stand_ins

# An H100 SXM.
SHORTEST_LAUNCH = 2e-6
MEMORY_LATENCY = 150e-9
MULTIPROCESSORS = 132
ACCESSES_PER_SECOND = 232e9  # by a warp, of four bytes for each lane
BYTES_PER_SECOND = 3e12
PRODUCTS_PER_SECOND = 125e12  # multiply-adds in TF32: half of the published peak

SAMPLE = 150_000  # accesses by warps, after which a launch's remaining blocks are not emulated


class Cost(ctypes.Structure):
    """What the emulation counts of one launch."""

    names = "accesses", "bytes", "products", "most_waits", "most_block_accesses"
    _fields_ = tuple((name, ctypes.c_double) for name in names)

    @property
    def seconds(self):
        return max(
            SHORTEST_LAUNCH,
            self.most_waits * MEMORY_LATENCY,
            self.most_block_accesses * MULTIPROCESSORS / ACCESSES_PER_SECOND,
            self.accesses / ACCESSES_PER_SECOND,
            self.bytes / BYTES_PER_SECOND,
            self.products / PRODUCTS_PER_SECOND,
        )


class CountingKernel(host.HostKernel):
    flags = (
        *("-O2", "-fno-tree-vectorize", "-DCOUNTING", "-D__CUDA_ARCH__=900"),
        *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"),
    )
    tensors, latest = (), None  # of the launch under way, and its cost and kernel

    def check_with_nvrtc(self):
        pass

    def run(self):
        spans = {
            (x.data_ptr(), x.data_ptr() + x.nbytes, not x.is_floating_point()) for x in self.tensors
        }
        table, cost = ((ctypes.c_long * 3) * len(spans))(*sorted(spans)), Cost()
        budget = ctypes.c_double(SAMPLE)
        fault = host.scheduler().count(table, len(spans), budget, ctypes.byref(cost))
        cost.bytes = min(cost.bytes, sum(stop - start for start, stop, _ in spans))
        CountingKernel.latest = cost, self
        return fault


@cache
def spilled_bytes(code, options):
    log = host.compile_with_nvrtc(code, (*options, "--ptxas-options=-v"), "sm_90")[1]
    stores = re.findall(r"(\d+) bytes spill stores", log)
    assert stores, "NVRTC gave no report"
    return sum(map(int, stores))


@contextmanager
def counted():
    """Gives a list that gains each launch of our kernels: its caller, name, cost and build."""
    launches = []

    def count(launcher, kernel, items, arguments):
        CountingKernel.tensors = [x for x in arguments if torch.is_tensor(x)]
        launcher(kernel, items, *arguments)
        launches.append((caller(), kernel.name, *CountingKernel.latest))

    with host.cuda_on_host(CountingKernel), stand_ins(count):
        yield launches


def report(title, mode, launches, details):
    ours, calls = Counter(), Counter(name for _, name, *_ in launches)
    for _, name, cost, _ in launches:
        ours[name] += 1e3 * cost.seconds
    theirs = sum(1e3 * Cost(bytes=size).seconds for *_, size in mode.launches)
    spills = sum(spilled_bytes(*key) for key in {(k.code, k.options) for *_, k in launches})
    total = len(launches) + len(mode.launches)
    figures = f"{ours.total():.1f}", f"{theirs:.1f}", total, len(launches), mode.waits.total()
    print("|", " | ".join(map(str, [title, *figures, spills])), "|", flush=True)
    if details:
        for name, milliseconds in ours.most_common(12):
            print(f"  {milliseconds:8.2f} ms in {calls[name]} launches of {name}")
        callers = Counter(name for name, *_ in launches + mode.launches)
        print(f"  Launches by {dict(callers.most_common())}")
        print(f"  Synchronisations by {dict(mode.waits.most_common())}")


def works(mesh):
    """Each title, and a function that prepares its work."""
    for kind in nn.PicassoNet, nn.SSTNet:
        yield f"{kind.__name__}, training step", lambda kind=kind: work_of(kind, mesh)[1]
    for count in 575, 3000, 10_000:
        generator = torch.Generator().manual_seed(0)
        objects = torch.randn(count // 20, 23, generator=generator)
        scores = objects[torch.randint(len(objects), (count,), generator=generator)]
        scores = (scores + 0.1 * torch.randn(count, 23, generator=generator)).to(mesh.faces.device)
        yield f"Tree of {count:,}", lambda scores=scores: lambda: ops.superpoint_tree(scores)
    yield "Farthest 4,096", lambda: lambda: ops.farthest_point_sample(mesh.vertices, 4096)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.counts")
    parser.add_argument("mesh", nargs="?", help="a PLY room in metres; by default a generated one")
    parser.add_argument("--only", default="", help="run the rows whose title holds this text")
    parser.add_argument("--details", action="store_true", help="say where the costs arise")
    flags = parser.parse_args()
    mesh = Scene(flags.mesh, "cpu").mesh
    print("| Work | Our kernels, ms | PyTorch's, ms | Launches | Of them ours | Waits | Spills |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with pretend_device() as mode, counted() as launches:
        mesh = ops.Mesh(mesh.vertices.to(mode.device), mesh.faces.to(mode.device))
        for title, prepare in works(mesh):
            if flags.only in title:
                work = prepare()
                with patch(f"{__name__}.SAMPLE", 1):
                    work()  # the optimiser's state belongs to a first step only
                for record in launches, mode.launches, mode.waits:
                    record.clear()
                work()
                report(title, mode, launches, flags.details)


if __name__ == "__main__":
    main()
