"""Sparse convolution in each precision of a GPU's tensor cores, and the check that guards it."""

from contextlib import contextmanager

import pytest
import torch
from emulation import host
from shapes import assert_matches_twin

from cupy_kernels.implicit_gemm import instance
from o3d_picasso import ops
from o3d_picasso.ops import tensor_core_conv

CHECK = tensor_core_conv._passes_check  # the `device` fixture replaces it


def by_gathering(voxels):
    table = voxels.neighbours.cpu().long()

    def twin(x, weight, start):
        return start + (x.relu()[table] * (table >= 0)[..., None]).flatten(1) @ weight.flatten(0, 3)

    return twin


def problem(device, count, inputs, outputs):
    voxels = ops.voxelise(torch.randint(12, (count, 3), device=device)).voxels
    shapes = (len(voxels), inputs), (3, 3, 3, inputs, outputs), (len(voxels), outputs)
    return voxels, [torch.randn(shape) for shape in shapes]


@pytest.mark.parametrize(
    ("dtype", "inputs", "outputs", "count", "tolerance"),
    [
        (torch.float32, 40, 100, 70, 1e-3),
        (torch.float16, 32, 70, 70, 2e-3),
        (torch.bfloat16, 7, 32, 300, 2e-2),
    ],
)
def test_each_precision_follows_pytorch(gpu, monkeypatch, dtype, inputs, outputs, count, tolerance):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    voxels, given = problem(gpu, count, inputs, outputs)
    twin, outs = by_gathering(voxels), []

    def convolve(x, weight, start):
        with torch.autocast(gpu.type, dtype, enabled=dtype != torch.float32):
            outs.append(ops.submanifold_conv(x, weight, voxels, start, relu=True))
        return outs[-1]

    assert_matches_twin(convolve, twin, *given, device=gpu, tolerance=tolerance)
    assert outs[0].dtype == dtype
    assert torch.equal(convolve(*(x.to(gpu) for x in given)), outs[0])
    if gpu.type != "cuda" or torch.cuda.get_device_capability() >= (8, 0):
        assert (outs[0].cpu() - twin(*given)).abs().max() > 1e-4, "this was full precision"


@contextmanager
def rebuilt_with(kind):
    instance.cache_clear(), CHECK.cache_clear()
    with host.cuda_on_host(kind):
        yield
    instance.cache_clear(), CHECK.cache_clear()


class Turing(host.HostKernel):
    flags = ("-O0", "-D__CUDA_ARCH__=750")

    def check_with_nvrtc(self):
        """The other tests compile for sm_75."""


def test_half_precision_without_tensor_cores(emulated):
    with rebuilt_with(Turing):
        assert CHECK(emulated.device, torch.float16, False)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("i % 2 * 8, w + i / 2 * 4", "i / 2 * 8, w + i % 2 * 4"), ("  __syncthreads();\n    }", "}")],
    ids=["fragment layout", "missing barrier"],
)
def test_a_wrong_kernel_yields_to_the_portable_one(emulated, right, wrong):
    class Wrong(host.HostKernel):
        def __init__(self, code, name, options):
            super().__init__(code.replace(right, wrong), name, options)

        def check_with_nvrtc(self):
            """Only the host runs this."""

    voxels, given = problem(emulated.device, 20, 32, 32)

    def convolve(x, weight, start):
        return ops.submanifold_conv(x, weight, voxels, start, relu=True)

    with rebuilt_with(Wrong), pytest.warns(UserWarning, match="gives wrong results in TF32"):
        assert_matches_twin(convolve, by_gathering(voxels), *given, device=emulated.device)


def test_the_right_kernel_passes_its_check(gpu, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    assert CHECK(gpu, torch.float32, True)


def test_a_view_into_a_flat_buffer_may_be_misaligned(gpu):
    voxels, (x, weight, _) = problem(gpu, 20, 6, 32)
    shifted = torch.cat([torch.zeros(1), weight.flatten()]).to(gpu)[1:].view_as(weight)
    results = [ops.submanifold_conv(x.to(gpu), w, voxels) for w in (weight.to(gpu), shifted)]
    assert torch.equal(*results)
