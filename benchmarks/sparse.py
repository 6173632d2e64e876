"""Submanifold convolution on the mesh's 2 cm voxels, at each of SSTNet's widths."""

from functools import cache, partial, reduce
from importlib import import_module
from importlib.util import find_spec

import torch
from torch.nn.functional import pad

from benchmarks import harness
from benchmarks.harness import BOTH_WAYS, Row, same_tensors, with_backward
from cupy_kernels.runtime.cpu_lanes import has_bfloat16
from o3d_picasso import ops
from o3d_picasso.nn.sparse_unet import SparseUNet

WIDTHS = (32, 64, 96, 128, 160)
TF32_TOLERANCE, BFLOAT16_TOLERANCE = 1e-2, 5e-2


def spconv_layer(voxels, weight):
    """A function of features, with its neighbour map built beforehand, as ours is; and its weight."""
    import spconv.pytorch as spconv

    cells = torch.cat([voxels.sample[:, None], voxels.cells], 1).int()
    layer = spconv.SubMConv3d(*weight.shape[3:], 3, bias=False, indice_key="map").to(weight.device)
    layer.weight.data = weight.detach().permute(4, 0, 1, 2, 3).contiguous()
    layer.train(not weight.is_cpu)  # its backward pass needs that, and only a GPU's is timed
    blank = weight.new_zeros(len(cells), weight.shape[3])
    with torch.no_grad():
        mapped = layer(spconv.SparseConvTensor(blank, cells, [voxels.extent] * 3, 1))
    return lambda x: layer(mapped.replace_feature(x)).features, layer.weight


def by_gathering(voxels):
    """Gathers all 27 neighbours, and multiplies once."""
    table = (voxels.neighbours + 1).flatten()
    return lambda x, weight: (
        pad(x, (0, 0, 1, 0)).index_select(0, table).view(len(x), -1) @ weight.flatten(0, 3)
    )


def agrees_with(peer, tolerance=None):
    """On several threads, spconv's CPU build gets a few rows wrong: compare with it on one."""

    def check(ours, threaded):
        with harness.threads(1):
            theirs = peer()
        usual = 1e-3 if ours.is_cpu else TF32_TOLERANCE
        same_tensors([ours.float()], [theirs], tolerance or usual)
        if (threaded - theirs).abs().max() > usual * theirs.abs().max():
            return "spconv is timed where its threads get some rows wrong"

    return check


def convolution_rows(voxels, width, with_gradients):
    shapes = (len(voxels), width), (3, 3, 3, width, width)
    x, weight = (
        torch.randn(shape, device=voxels.keys.device, requires_grad=True) for shape in shapes
    )
    ours = partial(ops.submanifold_conv, voxels=voxels)
    title = f"Sparse convolution, {len(voxels):,} voxels, C = {width}"
    layer = cache(partial(spconv_layer, voxels, weight))
    forward, peer = torch.no_grad()(lambda: ours(x, weight)), torch.no_grad()(lambda: layer()[0](x))
    gathered = torch.no_grad()(partial(by_gathering(voxels), x, weight))
    name, peer = ("spconv", peer) if find_spec("spconv") else ("gather, mm", gathered)
    yield Row(title, forward, {name: peer}, agrees_with(peer), "forward")
    if with_gradients and (not x.is_cpu or harness.QUICK):  # spconv has no backward on a CPU
        in_spconv = cache(lambda: with_backward(lambda x, _: layer()[0](x), x, layer()[1]))
        peers = {
            "spconv": lambda: in_spconv()(),
            "gather, mm": with_backward(by_gathering(voxels), x, weight),
        }
        for name, peer in peers.items():  # spconv lays out its weight's gradient differently
            yield Row(
                title,
                with_backward(ours, x, weight),
                {name: peer},
                lambda ours, theirs: same_tensors(ours[:2], theirs[:2], TF32_TOLERANCE),
                BOTH_WAYS,
            )


def rows(scene):
    mesh = scene.mesh
    cells = ((mesh.vertices - mesh.vertices.amin(0)) / 0.02).int()
    voxels = finest = ops.voxelise(cells).voxels
    for level, width in enumerate(WIDTHS):
        if level % 2 == 0:
            yield from convolution_rows(finest, width, with_gradients=True)
        if level in (2, 4):
            yield from convolution_rows(voxels, width, with_gradients=False)
        voxels = voxels.coarser
    yield from unet_rows(cells)


def spconv_unet(unet, level=0):
    """The same network on the same weights, as a function of a SparseConvTensor."""
    import spconv.pytorch as spconv

    def convolution(ours, kind, key, **options):
        weight = ours.weight.detach()
        layer = kind(*weight.shape[3:], len(weight), bias=False, indice_key=key, **options)
        layer.weight.data = weight.permute(4, 0, 1, 2, 3).contiguous()
        norm = torch.nn.BatchNorm1d(weight.shape[3], 1e-4)
        return spconv.SparseSequential(norm, torch.nn.ReLU(True), layer).to(weight.device).eval()

    def residual(block):
        inner, outer = (
            convolution(c, spconv.SubMConv3d, f"same{level}") for c in (block.inner, block.outer)
        )

        def forward(x):
            skipped, out = block.skip(x.features) if block.skip else x.features, outer(inner(x))
            return out.replace_feature(out.features.add_(skipped))

        return forward

    steps = [residual(block) for block in unet.encoder]
    if unet.deeper:
        down = convolution(unet.down, spconv.SparseConv3d, f"down{level}", stride=2)
        up = convolution(unet.up, spconv.SparseInverseConv3d, f"down{level}")
        deeper = spconv_unet(unet.deeper, level + 1)
        steps.append(
            lambda x: x.replace_feature(torch.cat([x.features, up(deeper(down(x))).features], 1))
        )
        steps += [residual(block) for block in unet.decoder]
    return lambda x: reduce(lambda x, step: step(x), steps, x)


def unet_rows(cells):
    voxels, unet = ops.voxelise(cells).voxels, SparseUNet(WIDTHS).to(cells.device).eval()
    x, theirs = (
        torch.randn(len(voxels), WIDTHS[0], device=cells.device),
        cache(lambda: spconv_unet(unet)),
    )
    sites, shape = (
        torch.cat([voxels.sample[:, None], voxels.cells], 1).int(),
        [-(-voxels.extent // 16) * 16] * 3,
    )

    @torch.no_grad()
    def peer():
        return theirs()(
            import_module("spconv.pytorch").SparseConvTensor(x, sites, shape, 1)
        ).features

    ours = torch.no_grad()(lambda: unet(x, ops.voxelise(cells).voxels))
    note = "forward, with its neighbour maps"
    yield Row("SSTNet's U-Net", ours, {"spconv": peer}, agrees_with(peer), note)
    if cells.is_cpu and not has_bfloat16():
        return
    yield Row(
        "SSTNet's U-Net in bfloat16",
        torch.autocast(cells.device.type, torch.bfloat16)(ours),
        {"spconv": peer},
        agrees_with(peer, BFLOAT16_TOLERANCE),
        f"{note}; spconv stays in float32",
    )
