import math

import pytest
import torch
from shapes import assert_matches_twin, proves, rows_of

from cupy_kernels import filters
from cupy_kernels import point_convolution as kernels
from o3d_picasso import ops

RADIUS = 0.4


def coefficients(delta, kind, shape):
    """One neighbour's share of every filter, straight from the formulas."""
    (n, p, q), (x, y, z) = shape, delta.tolist()
    rho, theta, phi = (
        math.hypot(x, y, z),
        math.atan2(y, x) + math.pi,
        math.atan2(z, math.hypot(x, y)) + math.pi / 2,
    )
    if kind == "harmonic":
        outer = rho / RADIUS * ops.spherical_harmonics(delta[None] / max(rho, 1e-9))[0]
        return torch.cat([torch.tensor([1 - rho / RADIUS]), outer])
    first = 1 + int(n * theta / (2 * math.pi)) % n + n * p * min(q - 1, int(q * rho / RADIUS))
    shares = torch.zeros(n * p * q + 1).double()
    if kind == "hard":
        shares[0 if rho <= 1.01e-3 else first + n * min(p - 1, int(p * phi / math.pi))] = 1
        return shares
    shares[0] = 1 - rho / RADIUS
    for j in range(p):
        shares[first + n * j] = (
            rho / RADIUS * max(0, 1 - abs(min(max(p * phi / math.pi - 0.5, 0), p - 1) - j))
        )
    return shares


@proves(kernels.spherical_conv, kernels.spherical_conv_backward)
@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize(
    ("kind", "shape", "channels", "multiplier"),
    [
        ("hard", (8, 2, 1), 48, 2),
        ("hard", (4, 4, 2), 48, 2),
        ("fuzzy", (8, 2, 1), 48, 2),
        ("fuzzy", (3, 4, 2), 5, 3),
        ("harmonic", (8, 2, 1), 33, 1),
    ],
)
def test_spherical_conv(device, kind, shape, channels, multiplier, strided):
    points = torch.rand(50, 3)
    queries = torch.cat([points[::5], torch.full((1, 3), 9.0)]) if strided else points
    near = ops.range_search(points.to(device), RADIUS, queries.to(device))
    kernel = (
        ops.harmonic_kernel(near)
        if kind == "harmonic"
        else getattr(ops, f"{kind}_kernel")(near, shape)
    )

    def twin(x, weight):
        shares = torch.zeros(len(queries), 50, kernel.size).double()
        for q, row in enumerate(rows_of(near)):
            for p in row:
                shares[q, p] = coefficients(points[p].double() - queries[q], kind, shape) / len(row)
        return torch.einsum("qpt,tcl,pc->qcl", shares, weight, x).flatten(1)

    inputs = torch.randn(50, channels), torch.randn(kernel.size, channels, multiplier)
    assert_matches_twin(lambda x, w: ops.spherical_conv(x, w, kernel), twin, *inputs, device=device)


@proves(filters.edge_tangents, filters.bin_edges)
def test_bins_on_the_seam_and_at_the_poles(device):
    points = torch.tensor([[0.0, 0, 0], [-1, 0, 0], [1, 0, 0], [0, 0, 1], [0, 0, -1]])
    near = ops.range_search(points.to(device), 2, points[:1].to(device))
    bins = dict(zip(near.sources.tolist(), ops.hard_kernel(near).bins[:, 0].tolist(), strict=True))
    assert bins == {0: 0, 1: 9, 2: 13, 3: 13, 4: 5}


def test_a_gpu_keeps_features_in_half_precision(gpu):
    points = torch.rand(30, 3)
    here, there = (ops.fuzzy_kernel(ops.range_search(points.to(d), RADIUS)) for d in ("cpu", gpu))

    def convolve(x, weight):
        out = ops.spherical_conv(x.half(), weight, there)
        assert out.dtype == torch.float16
        return out

    def on_cpu(x, weight):
        return ops.spherical_conv(x.float(), weight.float(), here).double()

    inputs = torch.randn(30, 20), torch.randn(17, 20, 2)
    assert_matches_twin(convolve, on_cpu, *inputs, device=gpu, tolerance=2e-3)


def test_a_kernel_needs_a_radius():
    with pytest.raises(ValueError, match="range_search"):
        ops.fuzzy_kernel(ops.knn_search(torch.rand(5, 3), 2))
