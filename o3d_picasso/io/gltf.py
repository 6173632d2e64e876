"""glTF and GLB, through trimesh."""

import io
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from jaxtyping import Float32

from o3d_picasso.errors import InputError
from o3d_picasso.io import textures
from o3d_picasso.io.columns import unit_colors
from o3d_picasso.io.scan import Scan

COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")
POINTS, TRIANGLES, STRIP = 0, 4, 5


def read_gltf(path: Path) -> Scan:
    """Every mesh and cloud in the scene, where its node puts it."""
    with textures.large_images():
        header, scene = _load(path)
        primitives = [each for mesh in header.get("meshes", ()) for each in mesh["primitives"]]
        parts = dict(zip(scene.geometry, enumerate(primitives), strict=True))  # in the file's order
        placed = [scene.graph[node] for node in reversed(scene.graph.nodes_geometry)]
        points, faces, colors = [np.empty((0, 3))], [np.empty((0, 3), int)], []
        for matrix, name in sorted(placed, key=lambda node: parts[node[1]][0]):
            part, primitive = scene.geometry[name], parts[name][1]
            triangles = getattr(part, "faces", faces[0]) + sum(map(len, points))
            faces.append(triangles[:, ::-1] if np.linalg.det(matrix) < 0 else triangles)
            points.append(np.asarray(part.vertices) @ matrix[:3, :3].T + matrix[:3, 3])
            colors.append(_colors(header, primitive, part))
    scan = Scan(np.concatenate(points), np.concatenate(faces), up="y", unit=1.0)
    scan.faces = scan.faces if len(scan.triangles) else None
    if any(part is not None for part in colors):
        grey = (np.full(part.shape, 0.5) for part in points[1:])
        filled = [a if b is None else b for a, b in zip(grey, colors, strict=True)]
        scan.colors = np.concatenate(filled).astype(np.float32)
    return scan


def _load(path: Path) -> tuple[Any, Any]:
    """The file's JSON, and trimesh's scene with one geometry for each primitive left in that."""
    content = path.read_bytes()
    if is_binary := content.startswith(b"glTF"):
        size, length = struct.unpack_from("<II", content, 8)
        if len(content) < size:
            raise ValueError("it is shorter than its header says")
    header = json.loads(content[20 : 20 + length] if is_binary else content)
    if compressed := set(header.get("extensionsRequired", ())) & set(COMPRESSIONS):
        raise InputError(f"{path} uses {compressed.pop()}: export it without compression")
    for mesh in header.get("meshes", ()):
        modes = POINTS, TRIANGLES, STRIP
        mesh["primitives"] = [each for each in mesh["primitives"] if each.get("mode", 4) in modes]
        # trimesh decodes only the first texture coordinates, and flips all but a custom attribute.
        for primitive in mesh["primitives"]:
            attributes, number = (
                primitive["attributes"],
                _texture(header, primitive).get("texCoord"),
            )
            if (key := f"TEXCOORD_{number or 0}") in attributes:
                attributes["_UV"] = attributes["TEXCOORD_0"] = attributes[key]
    text = json.dumps(header).encode()
    if is_binary:
        rest = content[20 + length : size]
        sizes = struct.pack("<III", 2, 20 + len(text) + len(rest), len(text))
        text = b"glTF" + sizes + b"JSON" + text + rest
    kind, folder = "glb" if is_binary else "gltf", trimesh.resolvers.FilePathResolver(path)
    return header, trimesh.load_scene(io.BytesIO(text), kind, folder, process=False)


def _texture(header: Any, primitive: Any) -> Any:
    material = header["materials"][primitive["material"]] if "material" in primitive else {}
    return material.get("pbrMetallicRoughness", {}).get("baseColorTexture", {})


def _colors(header: Any, primitive: Any, part: Any) -> Float32[np.ndarray, "N 3"] | None:
    visual = part.visual
    if visual.kind != "texture":
        given: Any = visual.vertex_colors if visual.kind == "vertex" else ()
        return unit_colors(given[:, :3]) if len(given) else None
    factors = []  # glTF multiplies whichever of these there are
    if (image := getattr(visual.material, "baseColorTexture", None)) and (
        "_UV" in part.vertex_attributes
    ):
        uv = np.asarray(part.vertex_attributes["_UV"], float)
        move = _texture(header, primitive).get("extensions", {}).get("KHR_texture_transform", {})
        sin, cos = np.sin(move.get("rotation", 0)), np.cos(move.get("rotation", 0))
        u, v = ((uv * move.get("scale", 1)) @ [[cos, -sin], [sin, cos]] + move.get("offset", 0)).T
        factors.append(textures.sample(image, np.column_stack([u, 1 - v])))
    if "color" in visual.vertex_attributes:
        factors.append(unit_colors(np.asarray(visual.vertex_attributes["color"])[:, :3]))
    if (tint := getattr(visual.material, "baseColorFactor", None)) is not None:
        factors.append(np.tile(tint[:3] / 255, (len(part.vertices), 1)))
    return np.prod(factors, 0) if factors else None
