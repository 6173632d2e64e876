import numpy as np
import torch
from scipy.spatial import ConvexHull
from shapes import proves

from cupy_kernels import winding
from o3d_picasso import ops
from o3d_picasso.ops.winding import consistent_winding


@proves(winding.pair_facets, winding.wind_pieces)
def test_each_piece_is_wound_one_way(device):
    sphere = torch.nn.functional.normalize(torch.randn(200, 3), dim=1)
    hull = torch.from_numpy(ConvexHull(sphere).simplices)  # which SciPy winds at random
    fin = torch.tensor([[*hull[0, :2], 400]])  # a third facet on one edge joins nothing
    points = torch.cat([sphere, sphere + 5, torch.tensor([[9.0, 9, 9]])])
    mesh = ops.Mesh(points.to(device), torch.cat([hull, hull + 200, fin]).to(device))
    piece, sign = (each.cpu() for each in consistent_winding(mesh))
    outward = torch.linalg.det(sphere[hull]).sign()
    assert 0.3 < (outward > 0).float().mean() < 0.7
    for part in sign[:-1].view(2, -1):
        assert len((part * outward).unique()) == 1
    assert sorted(np.unique(piece, return_counts=True)[1]) == [1, len(hull), len(hull)]
