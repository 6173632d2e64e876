"""The mesh convolutions in plain PyTorch, each written several ways. Set-up is not timed."""

import warnings
from functools import partial

import torch

warnings.filterwarnings("ignore", "Sparse")
torch._dynamo.config.recompile_limit = 64


def compiled(function):
    return torch.compile(function, dynamic=False)


class SparseProduct(torch.autograd.Function):
    """PyTorch's own backward would transpose the matrix on every call."""

    @staticmethod
    def forward(ctx, matrix, transposed, x):
        ctx.transposed = transposed
        return matrix @ x

    @staticmethod
    def backward(ctx, grad):
        return None, None, ctx.transposed @ grad


def sparse_map(rows, columns, values, shape):
    def csr(matrix):
        matrix = matrix.coalesce().to_sparse_csr()
        parts = matrix.crow_indices().int(), matrix.col_indices().int(), matrix.values()
        return torch.sparse_csr_tensor(*parts, matrix.shape)

    matrix = torch.sparse_coo_tensor(torch.stack([rows, columns]).long(), values, shape)
    pair = csr(matrix), csr(matrix.T)
    return lambda x: SparseProduct.apply(*pair, x)


def by_broadcast(moments, weight):
    return sum(moments[:, s, :, None] * weight[s] for s in range(3)).flatten(1)


def block_diagonal(weight):
    """Spends C times the arithmetic on zeros, to make a depthwise step one matrix product."""
    identity = torch.eye(weight.shape[1], device=weight.device)
    return (identity[:, :, None] * weight[:, :, None]).flatten(2).flatten(0, 1)


def by_dense_product(moments, weight):
    return moments.flatten(1) @ block_diagonal(weight)


def facet2facet():
    return {"torch.compile": compiled(by_broadcast), "dense product": by_dense_product}


def vertex2facet(mesh):
    faces = mesh.faces.long()
    a, b = mesh.corner_mix[:, :, None, None].unbind(1)
    mix = a * torch.eye(3, device=a.device) + b
    rows = torch.arange(faces.numel(), device=a.device).repeat_interleave(3)
    moments = sparse_map(
        rows, faces.repeat(1, 3).flatten(), mix.flatten(), (faces.numel(), len(mesh.vertices))
    )
    columns = faces.T.contiguous()

    def by_gather(x, weight):
        shared = b * weight.sum(0)
        return sum(x[columns[s]][:, :, None] * (a * weight[s] + shared) for s in range(3)).flatten(
            1
        )

    ways = {"gather, torch.compile": compiled(by_gather)}
    for name, rest in facet2facet().items():
        ways[f"CSR, {name}"] = lambda x, weight, rest=rest: rest(
            moments(x).unflatten(0, (-1, 3)), weight
        )
    return ways


def facet2vertex(fans):
    targets, scale = fans.rows.long(), fans.corners.inverse_counts
    used = (targets >= 0).any(1).nonzero()[:, 0]
    everything = len(used) == len(targets)
    facets, corners = (targets[used] >= 0).nonzero().T
    rows = targets[used][facets, corners]
    average = sparse_map(rows, facets, scale[rows], (len(scale), len(used)))

    def per_facet(x, weight, coefficients):
        if not everything:
            x, coefficients = x.index_select(0, used), coefficients.index_select(0, used)
        return (coefficients @ weight.flatten(1)) * x[:, :, None].expand(
            -1, -1, weight.shape[2]
        ).flatten(1)

    def by_scatter(x, weight, coefficients):
        values = per_facet(x, weight, coefficients)[facets]
        return (
            values.new_zeros(len(scale), values.shape[1]).index_add(0, rows, values)
            * scale[:, None]
        )

    fused = compiled(per_facet)
    return {
        "CSR": lambda *inputs: average(per_facet(*inputs)),
        "CSR, torch.compile": lambda *inputs: average(fused(*inputs)),
        "scatter, torch.compile": compiled(by_scatter),
    }


def spherical_conv(kernel):
    graph, bins, coefficients, size = kernel
    shares = (coefficients * graph.inverse_counts[graph.rows][:, None]).flatten()
    rows, sources = (
        (graph.rows[:, None] * size + bins).flatten(),
        graph.sources.repeat_interleave(bins.shape[1]),
    )
    binned = sparse_map(rows, sources, shares, (len(graph) * size, graph.source_count))

    edges = torch.arange(len(bins), device=bins.device)
    average = sparse_map(graph.rows, edges, graph.mean_weights, (len(graph), len(bins)))
    dense = coefficients.new_zeros(len(bins), size).scatter_add_(1, bins.long(), coefficients)

    def by_edge(x, weight):
        filters = (dense @ weight.flatten(1)).unflatten(1, weight.shape[1:])
        return (filters * x.index_select(0, graph.sources)[..., None]).flatten(1)

    def by_bin(x, weight):
        return (binned(x).unflatten(0, (-1, size)).flatten(1)) @ block_diagonal(weight)

    fused = compiled(by_edge)
    return {
        "CSR, torch.compile": lambda *inputs: average(fused(*inputs)),
        "CSR, dense product": by_bin,
    }


def dual_block(block, mesh, kernel):
    """A `DualBlock` on its own weights, from each convolution's fastest forms."""
    to_facets, to_vertices = vertex2facet(mesh), facet2vertex(mesh.fans)
    spherical = spherical_conv(kernel)

    def pointwise(layer, x):
        x = torch.nn.functional.linear(x, layer[0].weight, layer[0].bias).relu_()
        if len(layer) == 2:
            return x
        return torch.nn.functional.batch_norm(
            x, None, None, layer[2].weight, layer[2].bias, True, eps=layer[2].eps
        )

    def forward(x, coefficients, finish, last):
        along = x
        for layer in block.mesh_branch:
            along = to_facets["CSR, torch.compile"](along, layer.to_facets.weight)
            along = finish(layer.to_facets.pointwise, along)
            along = to_vertices["CSR, torch.compile"](along, layer.to_vertices.weight, coefficients)
            along = finish(layer.to_vertices.pointwise, along)
        across = finish(block.point_branch.pointwise, last(x, block.point_branch.weight))
        return finish(block.project, torch.cat([x, along, across], 1))

    return {
        "CSR, torch.compile": partial(
            forward, finish=compiled(pointwise), last=spherical["CSR, torch.compile"]
        ),
        "CSR, torch.compile, dense product": partial(
            forward, finish=compiled(pointwise), last=spherical["CSR, dense product"]
        ),
    }
