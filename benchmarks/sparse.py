"""Submanifold convolution on the mesh's 2 cm voxels, at each of SSTNet's widths."""

from functools import partial, reduce

import torch

from benchmarks.harness import Row
from o3d_picasso import ops
from o3d_picasso.nn.sparse_unet import SparseUNet

WIDTHS = (32, 64, 96, 128, 160)


def spconv_layer(voxels, x, weight):
    """spconv's forward pass, with its neighbour map built beforehand, as ours is."""
    import spconv.pytorch as spconv

    cells = torch.cat([voxels.sample[:, None], voxels.cells], 1).int()
    layer = (
        spconv.SubMConv3d(*weight.shape[3:], 3, bias=False, indice_key="map").to(x.device).eval()
    )
    layer.weight.data = weight.detach().permute(4, 0, 1, 2, 3).contiguous()
    with torch.no_grad():
        mapped = layer(
            spconv.SparseConvTensor(x.detach(), cells, [voxels.extent] * 3, 1)
        ).replace_feature(x.detach())

    @torch.no_grad()
    def work():
        return layer(mapped).features

    return work


def agrees_with(peer):
    """On several threads, spconv's CPU build gets a few rows wrong: compare with it on one."""

    def check(ours, _):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        theirs = peer()
        torch.set_num_threads(threads)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3 * float(theirs.abs().max()))

    return check


def rows(mesh):
    finest = ops.voxelise(((mesh.vertices - mesh.vertices.amin(0)) / 0.02).int()).voxels
    voxels = finest
    for level, width in enumerate(WIDTHS):
        for on in (finest, voxels) if level else (finest,):
            shapes = (len(on), width), (3, 3, 3, width, width)
            x, weight = (
                torch.randn(shape, device=mesh.faces.device, requires_grad=True) for shape in shapes
            )
            forward = partial(ops.submanifold_conv, x.detach(), weight.detach(), on)
            title = f"Sparse convolution, {len(on):,} voxels, C = {width}"
            peer = spconv_layer(on, x, weight)
            yield Row(title, forward, {"spconv": peer}, agrees_with(peer))
            out = ops.submanifold_conv(x, weight, on)
            backward = partial(
                torch.autograd.grad, out, (x, weight), torch.randn_like(out), retain_graph=True
            )
            if on is finest:
                yield Row(title, forward, {"our backward": backward}, None)
        voxels = voxels.coarser
    yield unet_row(mesh)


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


def unet_row(mesh):
    import spconv.pytorch as spconv

    voxels = ops.voxelise(((mesh.vertices - mesh.vertices.amin(0)) / 0.02).int()).voxels
    unet = SparseUNet(WIDTHS).to(mesh.faces.device).eval()
    x, theirs = torch.randn(len(voxels), WIDTHS[0], device=mesh.faces.device), spconv_unet(unet)
    cells, shape = (
        torch.cat([voxels.sample[:, None], voxels.cells], 1).int(),
        [-(-voxels.extent // 16) * 16] * 3,
    )
    ours = torch.no_grad()(lambda: unet(x, ops.Voxels(voxels.keys, voxels.extent)))
    peer = torch.no_grad()(lambda: theirs(spconv.SparseConvTensor(x, cells, shape, 1)).features)
    return Row("SSTNet's U-Net, with its neighbour maps", ours, {"spconv": peer}, agrees_with(peer))
