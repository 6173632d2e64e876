"""The paper-size networks with random weights: a block beside plain PyTorch, and whole steps."""

from functools import partial

import torch

from benchmarks import plain_torch
from benchmarks.harness import BOTH_WAYS, Row, same_tensors, with_backward
from o3d_picasso import nn, ops

CLASSES = 20


def scene_of(mesh, superpoints):
    """Makes a batch. Every class has instances, so SSTNet's tree takes every superpoint."""
    points = mesh.vertices
    cells = ((points - points.amin(0)) / 1.5).long()
    instances = (cells[:, 0] * 1000 + cells[:, 1]).unique(return_inverse=True)[1]
    given = {
        "colors": torch.rand_like(points),
        "labels": instances % CLASSES,
        "instances": instances,
    }

    def batch():
        found = ops.superpoints(points, mesh.faces).int() if superpoints else None
        return nn.Batch(points, mesh.faces, mesh.sizes, superpoints=found, **given)

    return batch


def training_step(network, loss):
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)

    def step():
        network.train().zero_grad()
        loss().backward()
        optimizer.step()

    return step


def inference(network, inputs):
    return torch.no_grad()(lambda: network.eval()(inputs()))


def work_of(kind, mesh):
    """Inference, which includes SSTNet's superpoints, and a training step, which does not."""
    torch.manual_seed(0)
    network, batch = kind(CLASSES).to(mesh.faces.device), scene_of(mesh, kind is nn.SSTNet)
    prepared = batch()
    step = training_step(network, lambda: sum(network.losses(prepared).values()))
    return inference(network, batch), step


def rows(scene):
    mesh = scene.mesh
    settings = nn.PicassoSettings()
    for level in range(1 if mesh.faces.is_cpu else 2):
        mesh = ops.coarsen(mesh, len(mesh.vertices) // 4).mesh
        inputs, outputs = settings.widths[level : level + 2]
        block = nn.DualBlock(inputs, outputs, settings.depth, settings.radii[level], settings)
        block, kernel = block.to(mesh.faces.device), block.kernel_on(mesh)
        x = torch.randn(len(mesh.vertices), inputs, device=mesh.faces.device, requires_grad=True)
        coefficients = torch.rand(len(mesh.faces), 12, device=x.device).softmax(1).requires_grad_()
        ways = {
            "ours": partial(block, mesh=mesh, kernel=kernel),
            **plain_torch.dual_block(block, mesh, kernel),
        }
        works = {
            name: with_backward(
                lambda x, pi, *_, way=way: way(x, coefficients=pi),
                x,
                coefficients,
                *block.parameters(),
            )
            for name, way in ways.items()
        }
        title = f"PicassoNet block, {len(x):,} vertices, C = {inputs} to {outputs}"
        # A ReLU at the edge of zero may fall either way, so only the outputs are compared.
        yield Row(
            title,
            works.pop("ours"),
            works,
            lambda ours, theirs: same_tensors(ours[:1], theirs[:1]),
            BOTH_WAYS,
        )
