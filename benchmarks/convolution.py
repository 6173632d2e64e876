"""Depthwise convolutions, forward plus backward, at the paper's and the network's channel counts."""

from functools import partial

import torch

from benchmarks import plain_torch
from benchmarks.harness import BOTH_WAYS, Row, same_tensors, with_backward
from o3d_picasso import ops

# (level, channels, multiplier) of the paper's table, and of the paper-size network's layers.
# Level 3 holds the paper's batch of 16 meshes, and level 4 is one mesh.
VERTEX2FACET = [(0, 6, 8), (1, 64, 1), (3, 256, 1)]
FACET2VERTEX = [(0, 48, 2), (1, 64, 1), (3, 128, 1), (4, 256, 1)]


def batch_of(mesh, copies):
    count = len(mesh.vertices)
    faces = torch.cat([mesh.faces + copy * count for copy in range(copies)])
    return ops.Mesh(mesh.vertices.repeat(copies, 1), faces, [count] * copies)


def rows(scene):
    mesh = scene.mesh
    levels, steps = [mesh], []
    for _ in range(4):
        steps.append(ops.coarsen(levels[-1], len(levels[-1].vertices) // 4))
        levels.append(steps[-1].mesh)
    levels[3] = batch_of(levels[3], 16)

    def row(title, ours, peers, *shapes):
        inputs = [
            torch.randn(shape, device=mesh.faces.device, requires_grad=True) for shape in shapes
        ]
        peers = {name: with_backward(peer, *inputs) for name, peer in peers.items()}
        title = f"{title}, {shapes[0][0]:,} rows, C = {shapes[1][1]}, λ = {shapes[1][2]}"
        return Row(title, with_backward(ours, *inputs), peers, same_tensors, BOTH_WAYS)

    yield row(
        "facet2facet",
        ops.facet2facet,
        plain_torch.facet2facet(),
        (len(mesh.faces), 3, 6),
        (3, 6, 8),
    )
    for level, channels, multiplier in VERTEX2FACET:
        on = levels[level]
        shapes = (len(on.vertices), channels), (3, channels, multiplier)
        yield row(
            "vertex2facet",
            partial(ops.vertex2facet, mesh=on),
            plain_torch.vertex2facet(on),
            *shapes,
        )
    cases = [("facet2vertex", levels[level], *rest) for level, *rest in FACET2VERTEX]
    for title, onto, channels, multiplier in [("facet2vertex, strided", steps[0], 48, 2), *cases]:
        facets = len(onto.fans.rows)
        shapes = (facets, channels), (12, channels, multiplier), (facets, 12)
        yield row(
            title,
            partial(ops.facet2vertex, onto=onto),
            plain_torch.facet2vertex(onto.fans),
            *shapes,
        )
    near = ops.range_search(mesh.vertices, 0.1, levels[1].vertices, limit=64)
    for name, kernel in ("hard", ops.hard_kernel(near)), ("fuzzy", ops.fuzzy_kernel(near)):
        ours, peers = partial(ops.spherical_conv, kernel=kernel), plain_torch.spherical_conv(kernel)
        yield row(f"{name} spherical, strided", ours, peers, (len(mesh.vertices), 48), (17, 48, 2))
