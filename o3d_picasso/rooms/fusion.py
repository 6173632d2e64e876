"""A room as a grid of signed distances, and the surface that passes through such a grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Float32, Int, Int16
from scipy import ndimage

from o3d_picasso.io import Scan
from o3d_picasso.io.scan import numbered
from o3d_picasso.rooms import volume
from o3d_picasso.rooms.room import CELL, OUTSIDE, Room
from o3d_picasso.rooms.shell import MARGIN
from o3d_picasso.rooms.solids import SPACING, Surface

# Takes points in cells and their normals, and says which of them a scanner saw.
Visibility = Callable[[Float[np.ndarray, "E 3"], Float[np.ndarray, "E 3"]], Bool[np.ndarray, "E"]]


@dataclass(frozen=True, eq=False)
class Grid:
    distance: Float32[np.ndarray, "X Y Z"]  # in cells, and negative inside things
    owner: Int16[np.ndarray, "X Y Z"]  # the number of the nearest thing
    origin: Float[np.ndarray, "3"]
    cell: float

    @classmethod
    def of(cls, room: Room, cell: float) -> "Grid":
        origin = -np.array([MARGIN, MARGIN, 5 * cell]) - cell * room.rng.random(3)
        shape = ((np.append(room.size, room.height) - 2 * origin) / cell).astype(int)
        distance, owner = np.full(shape, volume.BAND, np.float32), np.zeros(shape, np.int16)
        for number, thing in enumerate(room.things):
            for part in thing.parts:
                if isinstance(part, Surface):
                    radius = np.hypot(0.55, 0.9 * SPACING / cell)  # the balls leave no gaps
                    volume.add_points(
                        distance, owner, number, (part.points - origin) / cell, radius
                    )
                    continue
                centre, reach = (part.centre - origin) / cell, part.reach / cell + volume.BAND
                bounds = np.clip([centre - reach, centre + reach + 1], 0, shape).astype(np.int32)
                form = part.half / cell, part.axes, part.rounding / cell, part.corner / cell
                volume.add_solid(
                    distance, owner, number, bounds, centre, *form, part.bend * cell, part.hollow
                )
        return cls(distance, owner, origin, cell)

    def in_cells(self, points: Float[np.ndarray, "*N 3"]) -> Float[np.ndarray, "*N 3"]:
        return (points - self.origin) / self.cell

    def nodes_at(self, points: Float[np.ndarray, "N 3"]) -> tuple[Int[np.ndarray, "N"], ...]:
        nodes = self.in_cells(points).round().astype(int)
        return tuple(nodes.clip(0, np.array(self.distance.shape) - 1).T)

    def smoothed(self, room: Room, blur: float, gap: float) -> "Grid":
        """Half as fine and rounded, as a headset meshes a room, with every `gap` (metres) filled."""
        cell = 2 * self.cell
        distance = ndimage.grey_opening(
            self.distance[::2, ::2, ::2] / 2 - 0.25, 1 + int(gap / cell)
        )
        owner = self.owner[::2, ::2, ::2]
        nearest = ndimage.distance_transform_edt(
            self.distance[::2, ::2, ::2] > 1, None, False, True
        )
        coarse = Grid(distance, owner[tuple(nearest)], self.origin, cell)
        distance[~ndimage.binary_dilation(coarse._indoors(room), iterations=3)] = -1
        # Only the largest body of air can be seen: the others are inside the furniture.
        air = ndimage.label(distance > 0)[0]
        distance[(air > 0) & (air != np.bincount(air.ravel())[1:].argmax() + 1)] = -1
        # Thin parts have shallow insides, which must weigh more or the blur would erase them.
        distance = ndimage.gaussian_filter(distance.clip(-0.6, 0.35), blur / cell)
        return replace(coarse, distance=distance)

    def hollowed(self, room: Room, thickness: Float[np.ndarray, "X Y Z"]) -> "Grid":
        """With furniture as shells, so many cells thick. A headset takes what it never saw for air."""
        heights = np.arange(self.distance.shape[2]) * self.cell + self.origin[2]
        within = self._indoors(room)[..., None] & (heights > self.cell) & (heights < room.height)
        depth = ndimage.distance_transform_edt(self.distance < 0) - thickness
        cavities = ndimage.gaussian_filter(np.where(within, depth, -1).clip(-1, 1), 0.6)
        cavities = np.where(self.distance < 0, cavities / 2, 0).astype(np.float32)
        return replace(self, distance=np.maximum(self.distance, cavities))

    def _indoors(self, room: Room) -> Bool[np.ndarray, "X Y"]:
        plan = np.moveaxis(np.indices(self.distance.shape[:2]), 0, -1) * self.cell + self.origin[:2]
        return ndimage.map_coordinates(room.occupant != OUTSIDE, plan.T / CELL - 0.5, order=0).T

    def surface(self, visible: Visibility | None = None) -> Scan:
        """A mesh that faces the air, with each vertex's thing as its instance."""
        distance = self.distance
        edges, points, normals = _crossings(distance)
        if visible:
            kept = visible(points, normals)
            edges, points = edges[kept], points[kept]
        steps = np.array(distance.strides) // distance.itemsize
        ends = edges[:, 0], edges[:, 0] + steps[edges[:, 1]]
        outward = distance.flat[ends[0]] < 0
        mesh = _surface_net(edges, points * self.cell + self.origin, outward, distance.shape)
        things = np.empty(len(mesh.points), np.int32)
        things[mesh.triangles.T] = np.tile(self.owner.flat[np.where(outward, *ends)], 2)
        return replace(mesh, instances=things)


def _crossings(
    distance: Float32[np.ndarray, "X Y Z"],
) -> tuple[Int[np.ndarray, "E 2"], Float[np.ndarray, "E 3"], Float[np.ndarray, "E 3"]]:
    """The grid edges that the surface cuts, as node and axis; where it does; and its normals."""
    flat, steps = distance.ravel(), np.array(distance.strides) // distance.itemsize
    solid = flat < 0
    nodes = [np.flatnonzero(solid[:-step] != solid[step:]) for step in steps]
    node, axis = np.concatenate(nodes), np.repeat(range(3), [len(each) for each in nodes])
    at = np.column_stack(np.unravel_index(node, distance.shape))
    inner = ((at > 0) & (at < np.array(distance.shape) - 2)).all(1)
    node, axis, points = node[inner], axis[inner], at[inner].astype(float)
    near, far = flat[node], flat[node + steps[axis]]
    points[np.arange(len(node)), axis] += near / (near - far)
    outside = np.where(near < 0, node + steps[axis], node)[:, None]
    normals = (flat[outside + steps] - flat[outside - steps]).astype(float)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    return np.column_stack([node, axis]), points, normals


def _surface_net(
    edges: Int[np.ndarray, "E 2"],
    points: Float[np.ndarray, "E 3"],
    outward: np.ndarray,
    shape: tuple[int, ...],
) -> Scan:
    """A quad across each edge joins the four cells around it, each at the mean of its crossings."""
    steps = np.array([shape[1] * shape[2], shape[2], 1])
    node, (u, v) = edges[:, 0], (steps[(edges[:, 1] + shift) % 3] for shift in (1, 2))
    cells = np.column_stack([node - u - v, node - v, node, node - u])
    quads = numbered(np.where(outward[:, None], cells, cells[:, ::-1]).ravel())
    sums = np.column_stack([np.bincount(quads, column.repeat(4)) for column in points.T])
    quads = quads.reshape(-1, 4)
    faces = np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])
    return Scan(sums / np.bincount(quads.ravel())[:, None], faces)
