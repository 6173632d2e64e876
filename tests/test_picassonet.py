import pickle
from dataclasses import replace

import pytest
import torch
from shapes import batch, blob, cloud, nasty, ragged, sheet

from o3d_picasso import nn, ops

SMALL = nn.PicassoSettings(
    depth=1, widths=(32, 32), strides=(3,), radii=(0.6,), decoder_widths=(32,), stem_width=32
)
LATER = {
    "facet_basis": "harmonics",
    "point_kernel": "harmonics",
    "facet_features": ("shape", "bend", "normal", "height", "color"),
}


def inputs(mesh):
    count, device = len(mesh.vertices), mesh.faces.device
    colors, labels = mesh.vertices.sin().abs(), torch.randint(-1, 3, (count,), device=device)
    return nn.Batch(mesh.vertices, mesh.faces, mesh.sizes, colors=colors, labels=labels)


def assert_trains(network, given):
    loss = network.losses(given)["semantic"]
    loss.backward()
    assert loss.isfinite()
    assert [name for name, p in network.named_parameters() if not p.grad.isfinite().all()] == []


@pytest.mark.parametrize(("depth", "millions"), [(2, 1.77), (4, 2.20)])
def test_the_reconstruction_has_the_specified_size(depth, millions):
    network = nn.PicassoNet(
        13, nn.PicassoSettings(depth, vertex_features=("xyz", "color"), facet_features=())
    )
    assert sum(p.numel() for p in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.006)


def test_a_training_step_on_every_back_end(device):
    network = nn.PicassoNet(3, SMALL)
    assert_trains(network.to(device), inputs(ragged(device)))
    assert network.bases[1].means.grad.any()


def test_a_paper_size_training_step():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = nn.PicassoNet(13).to(device)
    assert_trains(network, inputs(batch(blob(4000), nasty(), device=device)))
    assert [name for name, p in network.named_parameters() if not p.grad.any()] == []


@pytest.mark.parametrize(
    "changes",
    [
        {},
        LATER,
        {
            "vertex_features": ("normal",),
            "pooling": "normal",
            "placement": "optimum",
            "point_kernel": "hard",
            "decoder_depth": 1,
        },
    ],
)
@pytest.mark.parametrize("mesh", [nasty(), sheet(8), sheet(2), cloud(1), cloud(0)])
def test_awkward_meshes_train_alone(changes, mesh):
    assert_trains(nn.PicassoNet(3, replace(SMALL, **changes)), inputs(batch(mesh)))


def test_nothing_crosses_between_the_meshes_of_a_batch():
    network, meshes = (
        nn.PicassoNet(3, replace(SMALL, **LATER)).eval(),
        (blob(90), nasty(), blob(60, 1)),
    )
    alone = torch.cat([network(inputs(batch(mesh))) for mesh in meshes])
    torch.testing.assert_close(network(inputs(batch(*meshes))), alone, atol=1e-4, rtol=1e-4)


def test_one_component_and_intrinsic_features_ignore_rotation():
    settings = replace(
        SMALL, components=1, radii=(0,), vertex_features=(), facet_features=("shape", "bend")
    )
    network, (points, faces) = nn.PicassoNet(3, settings).eval(), blob(90)
    turned = points[:, [1, 2, 0]] * torch.tensor([-1, -1, 1])
    torch.testing.assert_close(
        *(network(inputs(batch((p, faces)))) for p in (points, turned)), atol=1e-4, rtol=1e-4
    )


def test_the_loss_counts_labelled_vertices_and_faces():
    given, logits = inputs(batch(blob(30))), torch.randn(30, 3)
    given = replace(given, face_labels=torch.randint(-1, 3, (len(given.faces),)))
    rows, labels = (
        torch.cat([logits, logits[given.faces].mean(1)]),
        torch.cat([given.labels, given.face_labels]),
    )
    network = nn.PicassoNet(3, SMALL)
    expected = torch.nn.functional.cross_entropy(rows, labels, ignore_index=-1)
    torch.testing.assert_close(network.losses_of(logits, given)["semantic"], expected)
    assert (
        network.losses_of(logits, replace(given, labels=torch.full((30,), -1), face_labels=None))[
            "semantic"
        ]
        == 0
    )


def test_interpolated_colour_through_facet2facet_equals_vertex2facet():
    mesh, weight = batch(blob(30)), torch.randn(3, 3, 8)
    colors, m = torch.rand(30, 3), mesh.subdivisions.int().tolist()
    grids = [
        torch.tensor([(i, j, n - i - j) for i in range(n + 1) for j in range(n + 1 - i)]) / n
        for n in m
    ]
    samples = torch.cat([grid @ colors[face] for grid, face in zip(grids, mesh.faces, strict=True)])
    moments = ops.texture_moments(samples, torch.cat(grids), torch.tensor(list(map(len, grids))))
    torch.testing.assert_close(
        ops.facet2facet(moments, weight), ops.vertex2facet(colors, weight, mesh)
    )


def test_the_network_can_be_pickled():
    network, given = nn.PicassoNet(3, SMALL).eval(), inputs(batch(blob(30)))
    assert torch.equal(pickle.loads(pickle.dumps(network))(given), network(given))


def test_strided_layers():
    mesh = batch(blob(80))
    level, x = ops.coarsen(mesh, 20), torch.randn(80, 32)
    pi = nn.GaussianMixture()(mesh.normals)
    layer = nn.Vertex2Vertex(32, 32).eval()
    torch.testing.assert_close(layer(x, pi, level), layer(x, pi, mesh)[level.representatives])
    kernels = [
        ops.fuzzy_kernel(ops.range_search(mesh.vertices, 0.5, queries))
        for queries in (mesh.vertices[::4], None)
    ]
    layer = nn.SphericalConv(32, 32, multiplier=2).eval()
    torch.testing.assert_close(layer(x, kernels[0]), layer(x, kernels[1])[::4])
