import torch
from shapes import batch, blob, nasty, proves
from torch.nn.functional import normalize

from cupy_kernels import facets


@proves(facets.measure_facets, facets.facet_shapes, facets.facet_bends)
def test_facet_geometry(device):
    mesh = batch(blob(40), nasty(), device=device)
    faces = mesh.faces.cpu().long()
    corners = mesh.vertices.cpu().double()[faces]
    edges = corners.roll(-1, 1) - corners
    vectors = torch.linalg.cross(edges[:, 0], edges[:, 1]) / 2
    sums = (
        torch.zeros(len(mesh.vertices), 3)
        .double()
        .index_add(0, faces.flatten(), vectors.repeat_interleave(3, 0))
    )
    normals, around, along = normalize(vectors), normalize(sums)[faces], normalize(edges, dim=2)
    cosines = -(along * along.roll(1, 1)).sum(2)
    turns = ((around.roll(-1, 1) - around) * along).sum(2)
    for ours, theirs in [
        (mesh.areas, vectors.norm(dim=1)),
        (mesh.normals, normals),
        (mesh.vertex_normals, normalize(sums)),
        (mesh.shapes(), torch.cat([edges.norm(dim=2), cosines], 1)),
        (mesh.bends(), torch.cat([(around * normals[:, None]).sum(2), turns], 1)),
    ]:
        torch.testing.assert_close(ours.cpu().double(), theirs, atol=1e-4, rtol=0)
