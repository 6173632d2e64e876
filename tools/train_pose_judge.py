"""Trains the judge that stands scans up, in a few minutes: train_pose_judge.py FURNITURE_FOLDER.

It sees generated rooms, whole and in parts, side by side and stacked; and streets, table tops and
lone objects, which are not rooms.
"""

import sys

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from o3d_picasso import Scan, generate_room
from o3d_picasso.data.pose.judge import WEIGHTS, Judge, profile, ways_up
from o3d_picasso.data.pose.surfels import FEWEST, Surfels

ROOMS, BUILDINGS, OTHERS, STEPS = 600, 10_000, 900, 10_000
SCANNERS = ("phone", "headset", "laser", "camera", "camera", "camera", "camera")
NO_ROOM = 6  # follows the six ways up

rng = np.random.default_rng(0)
u = rng.uniform


def rows(scan):
    """Points and normals side by side, with the walls along x and y."""
    surfels = Surfels.of(scan)
    x, y, _ = min(surfels.main_axes(), key=lambda axis: abs(axis[2]))
    surfels = surfels.turned(Rotation.from_rotvec([0, 0, -np.arctan2(y, x)]).as_matrix())
    return np.hstack([surfels.points - [*surfels.points[:, :2].min(0), 0], surfels.normals])


def bar(centre, size, density, rounded):
    """Rows for a duct or a board that runs along x."""
    count = int(2 * density * size[0] * (size[1] + size[2])) + 1
    angle = u(0, 2 * np.pi, count)
    across = np.c_[np.cos(angle), np.sin(angle)]
    normals = across
    if not rounded:
        normals = np.eye(2)[1 * (rng.random(count) < size[1] / (size[1] + size[2]))]
        across = np.where(normals, np.sign(across), u(-1, 1, (count, 2)))
    points = np.c_[u(-1, 1, count), across] * size / 2 + centre
    return np.c_[points, np.zeros(count), normals]


def fitted_out(room):
    """With a higher or a sloping ceiling, ducts under it, and shelves up a wall."""
    room = room[:, [1, 0, 2, 4, 3, 5]] if rng.random() < 0.5 else room.copy()
    (length, width, top), parts = room[:, :3].max(0), []
    if top < 2.2:
        return room
    if rng.random() < 0.3:
        rise = u(0, 2) * (np.abs(room[:, 1] / width - u(0, 1)) if rng.random() < 0.4 else 1)
        room[:, 2] += rise * ((room[:, 2] - 1.2) / (top - 1.2)).clip(0)
        top = room[:, 2].max()
    density = len(room) / (2.4 * (length * width + top * (length + width)))
    for _ in range(rng.integers(1, 9) * (rng.random() < 0.4)):
        centre, size = [length / 2, u(0, width), u(min(2.2, top), top)], u(0.05, 0.6, 3)
        parts.append(bar(centre, [u(0.5, 1) * length, *size[1:]], density, rng.random() < 0.6))
    for y in rng.choice([0.2, width - 0.2], rng.choice(3, p=[0.65, 0.25, 0.1])):
        size = [u(0.3, 1) * length, u(0.25, 0.5), u(0.03, 0.2)]
        for z in np.arange(u(0.3, 1.3), u(1.8, top), u(0.3, 0.6)):
            parts.append(bar([length / 2, y, z], size, density, rng.random() < 0.3))
    return np.concatenate([room, *parts])


def storey(rooms, count):
    """Rooms of one height, in two rows."""
    parts, ends, height = [], [0, 0], u(2.3, 3.2)
    for number in range(count):
        room = fitted_out(rooms[rng.integers(len(rooms))])
        if count > 1 and (top := room[:, 2].max()) > 2.2:
            room[:, 2] = np.interp(room[:, 2], [0, 1.9, top], [0, 1.9, height])
        room[:, 0] += ends[number % 2]
        room[:, [1, 4]] *= (-1) ** number
        ends[number % 2] = room[:, 0].max() + 0.1
        parts.append(room)
    return np.concatenate(parts)


def building(rooms):
    count, levels = rng.choice([1, 2, 4, 10], p=[0.7, 0.12, 0.12, 0.06]), [np.empty((0, 6))]
    for _ in range(rng.choice([1, 2, 3, 5], p=[0.8, 0.15, 0.04, 0.01])):
        base = levels[-1][:, 2].max(initial=-0.2) + u(0, 0.4)
        levels.append(storey(rooms, count) + np.eye(6)[2] * base)
    whole = np.concatenate(levels)
    if rng.random() < 0.25:  # the ceiling went unseen
        whole = whole[whole[:, 2] < whole[:, 2].max() - u(0.1, 1) + rng.normal(0, 0.05, len(whole))]
    if rng.random() < 0.15:  # or much of the floor did
        whole = whole[(whole[:, 2] > 0.1) | (whole[:, 0] > u(0.3, 1) * whole[:, 0].max())]
    for _ in range(rng.choice(3, p=[0.6, 0.25, 0.15])):  # or one side
        along = whole[:, :3] @ (rng.normal(size=3) * [1, 1, 0.7])
        whole = whole[along <= np.quantile(along, u(0.5, 0.95))]
    for axis in np.flatnonzero(rng.random(3) < 0.15):  # reflections in a wall or the floor
        centre = whole[rng.integers(len(whole)), :3]
        near = np.argsort(np.linalg.norm(whole[:, :3] - centre, axis=1) * u(1, 4, len(whole)))
        mirrored = whole[near[: int(u(0.005, 0.05) * len(whole))]]
        mirrored[:, [axis, axis + 3]] *= -1
        whole = np.concatenate([whole, mirrored])
    return whole


def block(centre, size, rounded=False):
    """The surface of a box, or of an ellipsoid, at an even density."""
    sides = np.prod(size) / np.asarray(size)
    count = int(min(30 * sides.sum(), 20_000)) + 10
    points = u(-1, 1, (count, 3))
    points[np.arange(count), rng.choice(3, count, p=sides / sides.sum())] = rng.choice(
        [-1, 1], count
    )
    points /= np.linalg.norm(points, axis=1, keepdims=True) if rounded else 1
    return points * size / 2 + centre


def standing(x, y, size, rounded=False):
    points = block([x, y, size[2] / 2], size, rounded)
    return points[points[:, 2] > 0]


def street():
    length, width = u(15, 90), u(8, 35)
    parts = [block([0, 0, 0], [length, width, 1e-3])[::2]]
    for side in rng.choice([-1, 1], rng.integers(6)):
        size = [u(0.2, 0.7) * length, rng.choice([1e-3, u(5, 10)], p=[0.8, 0.2]), u(4, 18)]
        parts.append(standing(u(-0.3, 0.3) * length, side * (width + size[1]) / 2, size)[::2])
    for x, y in u(-0.45, 0.45, (rng.integers(2, 20), 2)) * [length, width]:
        if (kind := rng.random()) < 0.5:
            parts.append(standing(x, y, [u(3.8, 5), 1.8, u(1.3, 2)], rng.random() < 0.5))
        else:
            parts.append(standing(x, y, [0.3, 0.3, top := u(3, 8)]))
            crown = block([x, y, top], u(3, 7, 3), True)
            parts += [crown + rng.normal(0, 0.4, crown.shape)] * (kind < 0.85)
    return np.concatenate(parts)


def table_top():
    """In units of 5 cm, for the sake of the density."""
    size = u(10, 25, 2)
    parts = [block([0, 0, 0], [*size, 1e-3])[::2]]
    for x, y in u(-0.3, 0.3, (rng.integers(1, 12), 2)) * size:
        thing = standing(0, 0, u(0.7, 5.5, 3), rng.random() < 0.4)
        parts.append(Rotation.from_rotvec([0, 0, u(0, 7)]).apply(thing)[::2] + np.array([x, y, 0]))
    return np.concatenate(parts)


def lone_object():
    count, rounded = rng.integers(2, 8), rng.random()
    return np.concatenate(
        [block(u(-3, 3, 3), u(0.7, 3, 3) ** 2, rng.random() < rounded) for _ in range(count)]
    )


def example(table, is_room=True):
    """The six profiles, the right one of them, and its log height."""
    table = rng.permutation(table)[:FEWEST]
    surfels = Surfels(
        table[:, :3] * u(0.9, 1.1), table[:, 3:] + rng.normal(0, u(0, 0.08), (len(table), 3))
    )
    rotations = ways_up(surfels.main_axes())
    profiles, heights = zip(*(profile(surfels.turned(each)) for each in rotations), strict=True)
    right = rotations[:, 2, 2].argmax()
    return np.stack(profiles), right if is_room else NO_ROOM, np.log(heights[right])


def examples(furniture):
    rooms = []
    for seed in range(ROOMS):
        for take, scanner in enumerate(SCANNERS):
            table = rows(generate_room([1, seed], 0.045, scanner, furniture, take))
            rooms += [table] * (scanner != "camera")
            yield example(table)
    for _ in range(BUILDINGS):
        yield example(building(rooms))
    for make in (street, table_top, lone_object) * (OTHERS // 3):
        points = make()
        yield example(rows(Scan(points + rng.normal(0, u(0, 0.04), points.shape))), False)


def train(profiles, answers, log_heights):
    torch.manual_seed(0)
    judge = Judge()
    optimizer = torch.optim.AdamW(judge.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, STEPS)
    for _ in range(STEPS):
        batch = torch.randint(len(answers), (64,))
        odds, height = judge.verdict(profiles[batch] + 0.12 * torch.randn_like(profiles[batch]))
        odds = torch.nn.functional.pad(odds, (0, 1))
        # Smoothing keeps the odds moderate, since real scans are stranger than these.
        loss = torch.nn.functional.cross_entropy(odds, answers[batch], label_smoothing=0.002)
        is_right = answers[batch, None] == torch.arange(NO_ROOM)
        loss -= 0.5 * height.log_prob(log_heights[batch, None].float())[is_right].mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return judge


if __name__ == "__main__":
    columns = (
        torch.from_numpy(np.array(each)) for each in zip(*examples(sys.argv[1]), strict=True)
    )
    torch.save(train(*columns).half().state_dict(), WEIGHTS)
