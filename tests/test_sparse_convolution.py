import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from shapes import assert_matches_twin, proves
from torch.nn.functional import conv3d, conv_transpose3d

from cupy_kernels import sparse_convolution as kernels
from cupy_kernels import voxels as voxel_kernels
from cupy_kernels.runtime import cpu_lanes
from o3d_picasso import ops
from o3d_picasso.nn.sparse_unet import SparseUNet
from o3d_picasso.ops import tensor_core_conv

SIDE = 10


def occupied(count, device):
    """Three samples, of which the second is empty."""
    cells, sample = torch.randint(SIDE - 1, (count, 3)), 2 * torch.randint(2, (count,))
    return ops.voxelise(cells.to(device), sample.to(device)).voxels


def sites(voxels):
    return voxels.sample.cpu(), *voxels.cells.cpu().T


def dense_twin(convolve, source, target, side):
    def twin(x, weight):
        grid = x.new_zeros(3, side, side, side, x.shape[1]).index_put(sites(source), x)
        return convolve(grid.permute(0, 4, 1, 2, 3), weight).permute(0, 2, 3, 4, 1)[sites(target)]

    return twin


@proves(voxel_kernels.list_pairs)
@pytest.mark.parametrize(("inputs", "outputs", "count"), [(6, 32, 900), (37, 40, 60), (1, 1, 1)])
def test_submanifold_conv_matches_conv3d(device, inputs, outputs, count):
    voxels = occupied(count if device.type != "pretend" else min(count, 300), device)
    twin = dense_twin(
        lambda x, w: conv3d(x, w.permute(4, 3, 0, 1, 2), padding=1), voxels, voxels, SIDE
    )
    x, weight = torch.randn(len(voxels), inputs), torch.randn(3, 3, 3, inputs, outputs)
    assert_matches_twin(
        lambda x, w: ops.submanifold_conv(x, w, voxels), twin, x, weight, device=device
    )


def test_a_convolution_adds_to_its_start_and_leaves_it_whole(device):
    voxels = occupied(200, device)
    x, weight, start = (
        torch.randn(shape, device=device)
        for shape in [(len(voxels), 6), (3, 3, 3, 6, 40), (len(voxels), 40)]
    )
    for first in start, start[0]:
        added = ops.submanifold_conv(x, weight, voxels, first)
        expected = first + ops.submanifold_conv(x, weight, voxels)
        torch.testing.assert_close(added, expected, rtol=0, atol=1e-4)
    with pytest.raises(ValueError, match="start must have shape"):
        ops.submanifold_conv(x, weight, voxels, start[1:])


def test_strided_and_inverse_conv_match_their_dense_forms(device):
    fine = occupied(400, device)
    down = dense_twin(
        lambda x, w: conv3d(x, w.permute(4, 3, 0, 1, 2), stride=2), fine, fine.coarser, SIDE
    )
    up = dense_twin(
        lambda x, w: conv_transpose3d(x, w.permute(3, 4, 0, 1, 2), stride=2),
        fine.coarser,
        fine,
        SIDE // 2,
    )
    x, weight = torch.randn(len(fine), 6), torch.randn(2, 2, 2, 6, 32)
    assert_matches_twin(lambda x, w: ops.strided_conv(x, w, fine), down, x, weight, device=device)
    x = torch.randn(len(fine.coarser), 6)
    assert_matches_twin(lambda x, w: ops.inverse_conv(x, w, fine), up, x, weight, device=device)


@proves(kernels.sparse_conv, kernels.sparse_conv_weight_gradient)
@pytest.mark.parametrize("capability", ["AVX2", "AVX512"])
def test_the_portable_kernels_at_either_block_width(device, capability, monkeypatch):
    monkeypatch.setattr(tensor_core_conv, "is_usable", lambda x: False)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    test_submanifold_conv_matches_conv3d(device, 7, 40, 100)


needs_bfloat16 = pytest.mark.skipif(not cpu_lanes.has_bfloat16(), reason="needs AVX-512 BF16")


@proves(kernels.pair_channels)
def test_channels_are_paired(device):
    weight = torch.randint(-(2**15), 2**15, (3, 4, 2, 16), dtype=torch.int16)
    out = torch.empty(2 * 3 * 2, 16, dtype=torch.int32, device=device)
    kernels.pair_channels(2 * 3, 2, 4, weight.view(-1, 16).to(device), out)
    expected = weight.unflatten(1, (2, 2)).permute(3, 0, 1, 4, 2)
    assert out.cpu().view(torch.int16).flatten().tolist() == expected.flatten().tolist()


@needs_bfloat16
@pytest.mark.parametrize(("inputs", "outputs"), [(6, 32), (32, 48), (7, 40)])
def test_a_cpu_under_autocast_rounds_the_factors_and_not_the_sums(inputs, outputs):
    voxels = occupied(900, "cpu")
    twin = dense_twin(
        lambda x, w: conv3d(x, w.permute(4, 3, 0, 1, 2), padding=1), voxels, voxels, SIDE
    )
    x, weight = torch.randn(len(voxels), inputs), torch.randn(3, 3, 3, inputs, outputs)
    mixed = torch.autocast("cpu", torch.bfloat16)(lambda x, w: ops.submanifold_conv(x, w, voxels))
    weight = weight.bfloat16().float()
    expected = twin(x.bfloat16().double(), weight.double()).float()
    torch.testing.assert_close(mixed(x, weight), expected, rtol=0, atol=1e-4)
    assert_matches_twin(mixed, twin, x, weight, tolerance=1e-2)


@needs_bfloat16
@pytest.mark.parametrize("training", [False, True])
def test_a_unet_under_autocast_stays_close(training):
    voxels, unet = occupied(900, "cpu"), SparseUNet([32, 32], 1).train(training)
    x = torch.randn(len(voxels), 32)
    with torch.set_grad_enabled(training):
        full = unet(x, voxels)
        with torch.autocast("cpu", torch.bfloat16):
            mixed = unet(x, voxels)
    assert 0 < (full - mixed).norm() < 0.02 * full.norm()
    if training:
        first = unet.encoder[0].inner.weight
        a, b = (torch.autograd.grad(out.square().sum(), first)[0] for out in (full, mixed))
        assert (a - b).norm() < 0.1 * a.norm()


def test_a_cpu_without_the_instruction_ignores_autocast(monkeypatch):
    monkeypatch.setattr(cpu_lanes, "has_bfloat16", lambda: False)
    voxels = occupied(100, "cpu")
    x, weight = torch.randn(len(voxels), 6), torch.randn(3, 3, 3, 6, 32)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = ops.submanifold_conv(x, weight, voxels)
    assert torch.equal(mixed, ops.submanifold_conv(x, weight, voxels))


def test_weight_gradients_add_up_over_many_parts():
    voxels = ops.voxelise(torch.randint(40, (30_000, 3))).voxels
    table = voxels.neighbours.long()

    def twin(x, weight):
        return (x[table] * (table >= 0)[..., None]).flatten(1) @ weight.flatten(0, 3)

    x, weight = torch.randn(len(voxels), 6), torch.randn(3, 3, 3, 6, 32)
    assert_matches_twin(lambda x, w: ops.submanifold_conv(x, w, voxels), twin, x, weight)


def test_no_voxels(device):
    voxels = occupied(0, device)
    x, weight = (
        torch.randn(shape, device=device, requires_grad=True)
        for shape in [(0, 6), (3, 3, 3, 6, 32)]
    )
    ops.submanifold_conv(x, weight, voxels).sum().backward()
    assert not weight.grad.any()


def assert_maps(cells, sample):
    grid = ops.voxelise(cells, sample)
    voxels, wanted = grid.voxels, torch.cat([sample[:, None], cells], 1)
    assert torch.equal(torch.stack(sites(voxels), 1)[grid.voxel_of.sources.cpu()], wanted.cpu())
    offsets = torch.cartesian_prod(*[torch.arange(-1, 2)] * 3).tolist()
    for _ in range(3):
        rows = {tuple(site): row for row, site in enumerate(torch.stack(sites(voxels), 1).tolist())}
        assert sorted(rows) == sorted(set(map(tuple, wanted.tolist()))) and len(rows) == len(voxels)
        expected = [
            [rows.get((s, x + i, y + j, z + k), -1) for i, j, k in offsets] for s, x, y, z in rows
        ]
        assert voxels.neighbours.tolist() == expected
        voxels, wanted[:, 1:] = voxels.coarser, wanted[:, 1:] // 2


@proves(voxel_kernels.voxel_keys, voxel_kernels.mark_cells, voxel_kernels.link_cells)
@proves(voxel_kernels.refine_neighbours)
@pytest.mark.parametrize("corner", [0, 16381, 32762])
def test_neighbour_maps_up_to_the_largest_coordinate(device, corner):
    assert_maps(
        corner + torch.randint(6, (150, 3), device=device), torch.randint(2, (150,), device=device)
    )


@given(st.integers(1, 9), st.integers(0, 60), st.integers(0, 99))
def test_neighbour_maps_of_any_cells(side, count, seed):
    generator = torch.Generator().manual_seed(seed)
    assert_maps(
        torch.randint(side, (count, 3), generator=generator),
        torch.randint(3, (count,), generator=generator),
    )


@proves(voxel_kernels.offset_masks)
def test_rows_are_sorted_by_the_offsets_that_they_use(device):
    voxels = occupied(100, device)
    masks, order = (each.cpu() for each in voxels.within.by_mask)
    expected = ((voxels.neighbours.cpu() >= 0).long() << torch.arange(27)).sum(1).sort(stable=True)
    assert [masks.tolist(), order.tolist()] == [each.tolist() for each in expected]


def test_averaging_and_copying_back(device):
    cells = torch.randint(3, (80, 3))
    grid = ops.voxelise(cells.to(device))
    same = (cells[:, None] == cells).all(2).double()
    twin = (same / same.sum(1, keepdim=True)).matmul
    assert_matches_twin(
        lambda x: grid.to_points(grid.average(x)), twin, torch.randn(80, 37), device=device
    )


@pytest.mark.parametrize("cells", [[[-1, 0, 0]], [[0, 32768, 0]], [[0.5, 0, 0]]])
def test_cells_out_of_range_are_errors(cells):
    with pytest.raises((ValueError, TypeError), match="cells must"):
        ops.voxelise(torch.tensor(cells))
