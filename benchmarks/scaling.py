"""Each network on one scene and on ten, and on the same scene with its vertices shuffled."""

import torch

from benchmarks.harness import Row
from benchmarks.networks import work_of
from o3d_picasso import nn, ops


def tenfold(mesh):
    span, count = mesh.vertices.amax(0) - mesh.vertices.amin(0), len(mesh.vertices)
    shifts = [span * span.new_tensor([*divmod(number, 5), 0]) for number in range(10)]
    faces = torch.cat([mesh.faces + number * count for number in range(10)])
    return ops.Mesh(torch.cat([mesh.vertices + shift for shift in shifts]), faces)


def shuffled(mesh):
    order, facets = (
        torch.randperm(len(rows)).to(rows.device) for rows in (mesh.vertices, mesh.faces)
    )
    return ops.Mesh(mesh.vertices[order], order.argsort()[mesh.faces[facets]])


def rows(mesh):
    for kind in nn.PicassoNet, nn.SSTNet:
        ours = work_of(kind, mesh)[0]
        for name, other in ("ten times the vertices", tenfold), ("shuffled", shuffled):
            yield Row(
                f"{kind.__name__}, whole scene", ours, {name: work_of(kind, other(mesh))[0]}, None
            )
