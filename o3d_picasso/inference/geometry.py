"""To and from Open3D's meshes, clouds and boxes. Open3D is imported only to make them."""

from os import PathLike
from typing import Any

import numpy as np
from jaxtyping import Float

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, read_scan
from o3d_picasso.io.columns import from_columns
from o3d_picasso.io.palette import without_paint

type Geometry = Any  # an Open3D mesh or cloud, legacy or tensor
NORMALS = ("nx", "ny", "nz")


def as_scan(source: Scan | str | PathLike[str] | Float[np.ndarray, "N 3"] | Geometry) -> Scan:
    """A scan, from itself, a file, an array of points, or an Open3D mesh or cloud."""
    if isinstance(source, Scan):
        return source
    if isinstance(source, str | PathLike):
        return read_scan(str(source))
    kind = type(source).__name__
    if kind in ("PointCloud", "TriangleMesh") and type(source).__module__.startswith("open3d"):
        return _from_open3d(source)
    if hasattr(source, "cpu"):  # a tensor, of PyTorch or Open3D
        source = (source.detach() if hasattr(source, "detach") else source).cpu().numpy()
    if np.asarray(source).dtype.kind not in "iuf":
        raise InputError(
            f"expected a scan, a path, an [N, 3] array, or an Open3D mesh or cloud, not {kind}"
        )
    return Scan(source)


def _from_open3d(geometry: Geometry) -> Scan:
    if geometry.is_empty():
        raise InputError(f"the {type(geometry).__name__} has no vertices")
    arrays = _arrays_of(geometry)
    faces, columns = arrays.pop("triangles", None), dict[str, np.ndarray]()
    for key, names in (
        ("positions", "xyz"),
        ("colors", ("red", "green", "blue")),
        ("normals", NORMALS),
    ):
        if key in arrays:
            columns |= zip(names, arrays.pop(key).T, strict=False)
    columns |= {key: each.ravel() for key, each in arrays.items() if each.size == len(each)}
    return without_paint(from_columns(columns, faces=faces))


def _arrays_of(geometry: Geometry) -> dict[str, np.ndarray]:
    """Each array that has a row for each vertex, under the tensor API's name, and any `triangles`."""
    if hasattr(geometry, "point"):
        arrays = dict(geometry.point.items())
    elif hasattr(geometry, "vertex"):
        arrays = dict(geometry.vertex.items())
        if "indices" in geometry.triangle:
            arrays["triangles"] = geometry.triangle.indices
    elif hasattr(geometry, "points"):
        arrays = {
            "positions": geometry.points,
            "colors": geometry.colors,
            "normals": geometry.normals,
        }
    else:
        arrays = {"positions": geometry.vertices, "triangles": geometry.triangles}
        arrays |= {"colors": geometry.vertex_colors, "normals": geometry.vertex_normals}
    return {
        key: each.cpu().numpy() if hasattr(each, "cpu") else np.asarray(each)
        for key, each in arrays.items()
        if len(each)
    }


def to_geometry(scan: Scan, tensor: bool = False) -> Geometry:
    """A mesh or a cloud. That of the `tensor` API also has the labels and other columns."""
    import open3d as o3d

    from o3d_picasso.io.columns import to_columns

    is_mesh = len(scan.triangles) > 0
    geometry = o3d.t.geometry.TriangleMesh() if is_mesh else o3d.t.geometry.PointCloud()
    arrays = {"positions": scan.points, "colors": scan.colors}
    if tensor:
        skipped = ("x", "y", "z", "red", "green", "blue")
        arrays |= {
            key: each[:, None] for key, each in to_columns(scan).items() if key not in skipped
        }
    for key, array in arrays.items():
        if array is not None:
            (geometry.vertex if is_mesh else geometry.point)[key] = o3d.core.Tensor(array)
    if is_mesh:
        geometry.triangle.indices = o3d.core.Tensor(scan.faces)
    return geometry if tensor else geometry.to_legacy()


def to_boxes(corners: Float[np.ndarray, "P 2 3"], colors: Float[np.ndarray, "P 3"]) -> list[Any]:
    """Open3D's axis-aligned boxes, from their lowest and highest corners."""
    import open3d as o3d

    boxes = [o3d.geometry.AxisAlignedBoundingBox(low, high) for low, high in corners]
    for box, color in zip(boxes, colors.astype(float), strict=True):
        box.color = color
    return boxes
