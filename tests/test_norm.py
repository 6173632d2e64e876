"""The fused norm and the linear layer, against PyTorch's in float64."""

import sys
from collections import deque

import pytest
import torch
from shapes import assert_matches_twin, proves
from torch.nn import functional

from cupy_kernels import norm as kernels
from o3d_picasso import ops
from o3d_picasso.nn.layers import Norm
from o3d_picasso.ops import memory, norm
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.norm import Statistics


@proves(
    kernels.norm_moments,
    kernels.norm_table,
    kernels.norm_apply,
    kernels.norm_gradient_sums,
    kernels.norm_gradient_table,
    kernels.norm_backward,
)
@pytest.mark.parametrize(("relu", "channels"), [("before", 64), ("after", 37)])
def test_batch_norm(device, relu, channels, monkeypatch):
    check(device, relu, channels, 300, 0.1)
    check(device, relu, channels, 5, None)
    monkeypatch.setattr(norm, "_by_pytorch", norm._BatchNorm.apply)  # the CPU's kernels, anywhere
    check(device, relu, channels, 300, 0.1)
    check(device, relu, channels, 5, None)


@pytest.mark.parametrize(
    ("relu", "channels", "rows"), [("none", 3, 2), ("after", 96, 9000), ("before", 32, 0)]
)
def test_other_shapes(relu, channels, rows):
    check("cpu", relu, channels, rows, 0.3)


def check(device, relu, channels, rows, momentum):
    running = torch.randn(channels), 1 + torch.rand(channels)
    ours, theirs = (
        [each.clone().to(device) for each in running],
        [each.double() for each in running],
    )

    def twin(x, weight, bias):
        x = x.relu() if relu == "before" else x
        x = functional.batch_norm(x, *theirs, weight, bias, bool(momentum), momentum or 0, 1e-3)
        return x.relu() if relu == "after" else x

    def fused(*inputs):
        return ops.batch_norm(*inputs, Statistics(*ours, momentum, 1e-3), relu)

    inputs = torch.randn(rows, channels) + 0.5, torch.randn(channels), torch.randn(channels)
    assert_matches_twin(fused, twin, *inputs, device=device, tolerance=1e-4)
    torch.testing.assert_close([each.cpu().double() for each in ours], theirs, atol=1e-5, rtol=0)


def test_a_large_mean_does_not_swamp_the_variance_and_nan_is_not_hidden():
    x = 1e4 + torch.randn(5000, 3)
    assert Norm(3, 1e-8)(x).std(0).tolist() == pytest.approx([1] * 3, abs=1e-3)
    x[7, 1] = torch.nan
    for relu in "before", "after":
        assert Norm(3, 1e-8).eval()(x, relu)[7].isnan().tolist() == [False, True, False]


@pytest.mark.parametrize("channels", [37, 64])
def test_bfloat16_results_are_rounded_as_pytorch_rounds_them(channels):
    layer, x = Norm(channels, 1e-30).eval(), torch.randn(50, channels)
    x[0, :4] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, torch.inf, 3.4e38])  # two ties come first
    x[1, 0] = torch.tensor(-1, dtype=torch.int32).view(torch.float32)  # a NaN that would carry
    half, full = layer(x.requires_grad_(), dtype=torch.bfloat16), layer(x).bfloat16()
    torch.testing.assert_close(half, full, rtol=0, atol=0, equal_nan=True)
    upstream = torch.randn_like(half)
    ours, theirs = (torch.autograd.grad(out, x, upstream)[0] for out in (half, full))
    torch.testing.assert_close(ours[:, 4:], theirs[:, 4:], rtol=0, atol=0)


def test_only_scratch_is_overwritten():
    x = torch.randn(9, 32)
    with torch.no_grad():
        assert Norm(32, 1e-3)(x) is not x and Norm(32, 1e-3)(x, scratch=True) is x


@pytest.mark.parametrize("start", [0, 1, 2], ids=["nothing", "bias", "rows"])
@pytest.mark.parametrize(("rows", "fewest"), [(7, 2**24), (0, 0), (1, 0), (1100, 0)])
def test_linear(start, rows, fewest, monkeypatch):
    monkeypatch.setattr(sys.modules[ops.linear.__module__], "FEWEST_PRODUCTS", fewest)
    monkeypatch.setattr(sys.modules[ops.linear.__module__], "_mkl_is_slow", lambda: True)

    def ours(a, b, weight, *first):
        return ops.linear([a, b], weight, *(each.clone() for each in first))

    def twin(a, b, weight, *first):
        return sum(first, torch.cat([a, b], 1) @ weight.T)

    shapes = [(rows, 32), (rows, 16), (48, 48)] + [(rows, 48)[-start:]] * bool(start)
    assert_matches_twin(ours, twin, *map(torch.randn, shapes))


def test_a_large_output_is_reused_only_once_it_is_free(monkeypatch):
    monkeypatch.setattr(memory, "_pool", deque(maxlen=4))
    like, size = torch.empty(0), 10_000_000
    first = empty(like, size)
    view, address = first[5:], first.data_ptr()
    del first
    second = empty(like, size)
    assert second.data_ptr() != address
    del view
    assert address in [each.data_ptr() for each in [empty(like, size) for _ in range(4)]]


def test_the_pool_drops_its_oldest_buffers_to_stay_small(monkeypatch):
    monkeypatch.setattr(memory, "_pool", deque(maxlen=4))
    for megabytes in 40, 330, 200, 100:
        memory.empty(torch.ones(1), megabytes << 18)
    assert [len(each) >> 20 for each in memory._pool] == [200, 100]
