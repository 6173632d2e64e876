import numpy as np
import pytest
import torch
from scipy.special import sph_harm_y
from shapes import assert_matches_twin, batch, blob, cloud, proves, ragged, sheet

from cupy_kernels import facets
from cupy_kernels import mesh_convolution as kernels
from o3d_picasso import ops

# The paper's channels, then odd counts with a multiplier that does and does not divide a warp.
CHANNELS = [(6, 8), (48, 2), (37, 1), (5, 3)]


def samples_of(m):
    return (
        torch.tensor([[i, j, m - i - j] for i in range(m + 1) for j in range(m + 1 - i)]).double()
        / m
    )


def subdivisions(mesh):
    a, b, c = mesh.vertices.cpu().double()[mesh.faces.cpu().long()].unbind(1)
    areas, owner = torch.linalg.cross(b - a, c - a).norm(dim=1), mesh.sample[mesh.faces[:, 0]].cpu()
    result = []
    for area, sample in zip(areas, owner, strict=True):
        low, high = areas[owner == sample].aminmax()
        result.append(1 + int(2 * (area - low) / (high - low)) if high > low else 1)
    return result


def vertex2facet_twin(x, weight, mesh):
    """Really samples each facet, as the paper describes it."""
    rows = [
        (
            torch.einsum("ks,scl->kcl", samples_of(m), weight)
            * (samples_of(m) @ x[face])[..., None]
        ).mean(0)
        for face, m in zip(mesh.faces.tolist(), subdivisions(mesh), strict=True)
    ]
    return torch.stack(rows).flatten(1)


def facet2vertex_twin(x, weight, coefficients, mesh):
    per_facet = (torch.einsum("mt,tcl->mcl", coefficients, weight) * x[..., None]).flatten(1)
    touches = (
        torch.nn.functional.one_hot(mesh.faces.cpu().long(), len(mesh.vertices)).sum(1).T.double()
    )
    return touches @ per_facet / touches.sum(1, keepdim=True).clamp(min=1)


@proves(kernels.vertex2facet, kernels.vertex2facet_backward, facets.subdivide_facets)
@pytest.mark.parametrize(("channels", "multiplier"), CHANNELS)
def test_vertex2facet(device, channels, multiplier):
    mesh = ragged(device)
    assert set(subdivisions(mesh)) == {1, 2, 3}
    assert_matches_twin(
        lambda x, w: ops.vertex2facet(x, w, mesh),
        lambda x, w: vertex2facet_twin(x, w, mesh),
        torch.randn(len(mesh.vertices), channels),
        torch.randn(3, channels, multiplier),
        device=device,
    )


def test_vertex2facet_without_interpolation_sums_the_corners(device):
    mesh = ragged(device)
    assert_matches_twin(
        lambda x, w: ops.vertex2facet(x, w, mesh, interpolate=False),
        lambda x, w: torch.einsum("msc,scl->mcl", x[mesh.faces.cpu()], w).flatten(1),
        torch.randn(len(mesh.vertices), 6),
        torch.randn(3, 6, 8),
        device=device,
    )


@proves(kernels.facet2facet, kernels.facet2facet_backward)
@pytest.mark.parametrize(("channels", "multiplier"), CHANNELS[::2])
def test_facet2facet(device, channels, multiplier):
    counts = torch.randint(0, 5, (70,))
    barycentric = torch.rand(int(counts.sum()), 3).softmax(1)

    def twin(samples, weight):
        products = torch.einsum("ks,scl,kc->kcl", barycentric.double(), weight, samples).flatten(1)
        return torch.stack(
            [part.sum(0) / max(len(part), 1) for part in products.split(counts.tolist())]
        )

    def ours(samples, weight):
        return ops.facet2facet(
            ops.texture_moments(samples, barycentric.to(device), counts.to(device)), weight
        )

    samples, weight = torch.randn(len(barycentric), channels), torch.randn(3, channels, multiplier)
    assert_matches_twin(ours, twin, samples, weight, device=device)
    fixed = samples.to(device), samples.double()
    assert_matches_twin(
        lambda w: ours(fixed[0], w), lambda w: twin(fixed[1], w), weight, device=device
    )


@proves(kernels.filter_facets, kernels.facet2vertex_backward)
@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize(("channels", "multiplier"), CHANNELS[1:])
def test_facet2vertex(device, channels, multiplier, strided):
    mesh = ragged(device)
    onto = ops.coarsen(mesh, 10) if strided else mesh
    rows = onto.representatives.cpu() if strided else slice(None)
    assert_matches_twin(
        lambda x, w, pi: ops.facet2vertex(x, w, pi, onto),
        lambda x, w, pi: facet2vertex_twin(x, w, pi, mesh)[rows],
        torch.randn(len(mesh.faces), channels),
        torch.randn(12, channels, multiplier),
        torch.rand(len(mesh.faces), 12),
        device=device,
    )


def test_vertex2vertex_with_fixed_coefficients(device):
    mesh = batch(blob(30), device=device)
    pi = ops.spherical_harmonics(mesh.normals)
    assert_matches_twin(
        lambda x, a, b: ops.vertex2vertex(x, a, b, pi, mesh),
        lambda x, a, b: facet2vertex_twin(
            vertex2facet_twin(x, a, mesh), b, pi.cpu().double(), mesh
        ),
        *(torch.randn(shape) for shape in [(30, 6), (3, 6, 8), (16, 48, 2)]),
        device=device,
    )


@pytest.mark.parametrize("vertices", [0, 4])
def test_a_mesh_without_faces_gives_zeros(device, vertices):
    mesh = batch(cloud(vertices), device=device)
    shapes = (vertices, 6), (3, 6, 8), (12, 48, 2), (0, 12)
    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    out = ops.vertex2vertex(*inputs, mesh)
    out.sum().backward()
    assert out.shape == (vertices, 96) and mesh.vertex_normals.shape == (vertices, 3)
    assert not any(values.any() for values in [out, mesh.vertex_normals, *(x.grad for x in inputs)])


def test_a_gpu_keeps_features_in_half_precision(gpu):
    def convolve(x, *weights):
        out = ops.vertex2vertex(x.bfloat16(), *weights, batch(blob(30), device=gpu))
        assert out.dtype == torch.bfloat16
        return out

    def on_cpu(*inputs):
        return ops.vertex2vertex(*(x.float() for x in inputs), batch(blob(30))).double()

    inputs = map(torch.randn, [(30, 20), (3, 20, 2), (12, 40, 1), (56, 12)])
    assert_matches_twin(convolve, on_cpu, *inputs, device=gpu, tolerance=2e-2)


def test_a_large_output_can_be_changed_in_place():
    mesh = batch(sheet(120))
    x, weight = torch.randn(120 * 120, 6, requires_grad=True), torch.ones(3, 6, 8)
    out = ops.vertex2facet(x, weight, mesh).relu_()
    out.sum().backward()
    torch.testing.assert_close(out[:, ::8], x[mesh.faces].mean(1).relu())
    assert x.grad.any()


def test_equal_facets_are_not_subdivided_by_rounding():
    points, faces = sheet(9)
    assert ops.Mesh(points * 0.1 + 0.3, faces).subdivisions.unique().tolist() == [1]


def test_gaussian_mixture():
    normals = ragged().normals

    def twin(means, sharpness):
        squared = (
            (normals.double()[:, None] - means / means.norm(dim=1, keepdim=True)).square().sum(2)
        )
        return (-0.5 * sharpness**2 * squared).softmax(1)

    assert_matches_twin(
        lambda m, s: ops.gaussian_mixture(normals, m, s),
        twin,
        torch.randn(12, 3),
        3 * torch.rand(12),
    )


def test_spherical_harmonics_match_scipy():
    directions = torch.nn.functional.normalize(torch.randn(50, 3), dim=1)
    x, y, z = directions.double().numpy().T
    expected = []
    for degree in range(4):
        for order in range(-degree, degree + 1):
            value = (-1) ** order * sph_harm_y(degree, abs(order), np.arccos(z), np.arctan2(y, x))
            expected.append(
                value.real if order == 0 else 2**0.5 * (value.real if order > 0 else value.imag)
            )
    np.testing.assert_allclose(
        ops.spherical_harmonics(directions), np.transpose(expected), atol=1e-5
    )


@pytest.mark.parametrize(
    ("faces", "message"),
    [
        ([[0, 1, 4]], "face index 4 is out of range for 4 vertices"),
        ([[0, 1, -1]], "face index -1 is out of range"),
        ([[0, 1, 2**32 + 2]], "out of range"),
        ([[0, 1, 2, 3]], r"faces must have shape \[M, 3\], not \[1, 4\]"),
        ([[0.0, 1, 2]], "faces must be integers"),
        ([[0, 1, 3]], "must not join two meshes"),
    ],
)
def test_bad_faces_are_errors(faces, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ops.Mesh(torch.rand(4, 3), torch.tensor(faces), [3, 1])


def test_bad_operands_are_errors():
    mesh = batch(blob(10))
    with pytest.raises(ValueError, match=r"x must have shape \[10, C\], not \[9, 6\]"):
        ops.vertex2facet(torch.rand(9, 6), torch.rand(3, 6, 1), mesh)
    with pytest.raises(ValueError, match=r"weight must have shape \[12, 6, λ\], not \[11, 6, 1\]"):
        ops.facet2vertex(torch.rand(16, 6), torch.rand(11, 6, 1), torch.rand(16, 12), mesh)
    with pytest.raises(TypeError, match="float32"):
        ops.vertex2facet(torch.rand(10, 6).double(), torch.rand(3, 6, 1), mesh)
    with pytest.raises(ValueError, match="finite"):
        ops.Mesh(mesh.vertices * torch.nan, mesh.faces)
    with pytest.raises(ValueError, match="add up to 10"):
        ops.Mesh(mesh.vertices, mesh.faces, [4, 4])
