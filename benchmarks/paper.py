"""The sizes at which the papers report GPU times. A CPU takes only the two lightest rows."""

from functools import partial

import torch

from benchmarks import harness, plain_torch
from benchmarks.convolution import batch_of
from benchmarks.harness import Row, rolling_floor, same_tensors
from benchmarks.networks import work_of
from o3d_picasso import nn, ops


def rows(scene):
    mesh = scene.mesh
    device = mesh.faces.device
    copies = 1 if harness.QUICK and mesh.faces.is_cpu else 16  # a rehearsal needs no more
    meshes = batch_of(rolling_floor(256, device), copies)
    vertices, facets = len(meshes.vertices), len(meshes.faces)

    def row(title, ours, peers, *shapes):
        inputs = [torch.randn(shape, device=device) for shape in shapes]
        peers = {name: partial(peer, *inputs) for name, peer in peers.items()}
        return Row(
            f"{title}, {copies} meshes of 65,536 vertices",
            partial(ours, *inputs),
            peers,
            lambda a, b: same_tensors([a], [b]),
            "forward",
        )

    yield row("facet2facet", ops.facet2facet, plain_torch.facet2facet(), (facets, 3, 6), (3, 6, 8))
    ours = partial(ops.vertex2facet, mesh=meshes)
    yield row("vertex2facet", ours, plain_torch.vertex2facet(meshes), (vertices, 6), (3, 6, 8))
    if mesh.faces.is_cpu and not harness.QUICK:
        return
    decimate = partial(ops.decimate, meshes.vertices, meshes.faces, 16_384, sizes=meshes.sizes)
    level = decimate()
    sizes = {"sizes": meshes.sizes, "query_sizes": level.mesh.sizes}
    near = ops.range_search(meshes.vertices, 0.1, level.vertices, limit=64, **sizes)
    ours, shapes = partial(ops.facet2vertex, onto=level), [(facets, 48), (12, 48, 2), (facets, 12)]
    yield row("strided facet2vertex", ours, plain_torch.facet2vertex(level.fans), *shapes)
    for name, kernel in ("hard", ops.hard_kernel(near)), ("fuzzy", ops.fuzzy_kernel(near)):
        ours, peers = partial(ops.spherical_conv, kernel=kernel), plain_torch.spherical_conv(kernel)
        yield row(f"{name} spherical", ours, peers, (vertices, 48), (17, 48, 2))
    # These have no peer here, and are for setting beside the papers' own times.
    yield Row(f"Decimation, {copies} meshes of 65,536 vertices", decimate, {}, None)
    for kind in nn.PicassoNet, nn.SSTNet:
        works = work_of(kind, rolling_floor(387, device))
        for work, note in zip(works, ("forward", "a training step"), strict=True):
            yield Row(f"{kind.__name__}, 150,000 vertices", work, {}, None, note)
