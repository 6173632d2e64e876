"""`o3d-picasso info --check`: every operator on a GPU against the CPU, forward and backward."""

import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from o3d_picasso import ops
from o3d_picasso.console import say
from o3d_picasso.ops import tensor_core_conv
from o3d_picasso.ops.norm import Statistics
from o3d_picasso.ops.tree import Forest

SIDE, CHANNELS, SPACING = 160, 32, 0.02  # of the surface that the operators run on
# The greatest error that passes, as a share of the result's largest magnitude.
TOLERANCES = {"float32": 1e-4, "TF32": 5e-3, "float16": 5e-3, "bfloat16": 4e-2}


class Surface:
    """A rough sheet on one device, and what the operators derive from it there."""

    def __init__(self, side: int, device: torch.device) -> None:
        index = torch.arange(side * side).view(side, side)
        grid = torch.stack([index // side, index % side, 0 * index], -1).view(-1, 3)
        points = SPACING * (grid + torch.rand(grid.shape, generator=_seeded()) / 2)
        points[:, 2] += (4 * points[:, 0]).sin() / 4
        a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
        faces = torch.stack([a, b, c, b, d, c], -1).view(-1, 3)
        self.points, self.cells = points.to(device), ((points + 1) / SPACING).int().to(device)
        self.mesh = ops.Mesh(self.points, faces.to(device))
        self.scores = torch.randn(side * side // 32, 8, generator=_seeded()).to(device)

    @cached_property
    def level(self) -> ops.Decimation:
        return ops.coarsen(self.mesh, len(self.points) // 4)

    @cached_property
    def near(self) -> ops.Neighbours:
        return ops.range_search(self.points, 3 * SPACING, limit=24)

    @cached_property
    def kernel(self) -> ops.SphericalKernel:
        return ops.fuzzy_kernel(self.near, (1, 2, 1))  # with no edge of a bin to round across

    @cached_property
    def voxels(self) -> ops.Voxels:
        return ops.voxelise(self.cells).voxels

    @cached_property
    def forest(self) -> Forest:
        half = len(self.scores) // 2
        sizes = 1 + self.scores[:, 0].abs()
        return Forest(self.scores, sizes, [half, len(self.scores) - half])


class Case(NamedTuple):
    """`operator` takes a surface, and random inputs of these `shapes`, which get gradients."""

    title: str
    operator: Callable[..., Tensor]
    shapes: tuple[tuple[int, ...], ...] = ()
    precision: str = "float32"
    tolerance: float | None = None  # instead of the precision's


def _seeded() -> torch.Generator:
    return torch.Generator().manual_seed(0)


def _norm(s: Surface, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    statistics = Statistics(torch.zeros_like(bias), torch.ones_like(bias), 0.1, 1e-3)
    return ops.batch_norm(x, weight, bias, statistics, "before")


def _on_tensor_cores(s: Surface, x: Tensor, weight: Tensor) -> Tensor:
    if not x.is_cpu and not tensor_core_conv.is_usable(x):
        raise RuntimeError("the tensor-core kernel failed its own check")
    return ops.submanifold_conv(x, weight, s.voxels)


def _down_and_up(s: Surface, x: Tensor, down: Tensor, up: Tensor) -> Tensor:
    return ops.inverse_conv(ops.strided_conv(x, down, s.voxels), up, s.voxels)


def cases(surface: Surface) -> Iterator[Case]:
    n, m, c = len(surface.points), len(surface.mesh.faces), CHANNELS
    voxels, coarse, leaves = len(surface.voxels), len(surface.level.vertices), len(surface.scores)

    def fresh(s: Surface) -> ops.Mesh:
        return ops.Mesh(s.points, s.mesh.faces)

    yield Case("decimate", lambda s: ops.coarsen(fresh(s), n // 4).cluster, tolerance=0)
    yield Case("facet geometry", lambda s: torch.cat([fresh(s).shapes(), fresh(s).bends()]))
    yield Case("range_search", lambda s: ops.range_search(s.points, 0.05).counts, tolerance=0)
    yield Case("knn_search", lambda s: ops.knn_search(s.points, 16).distances)
    yield Case(
        "farthest points", lambda s: ops.farthest_point_sample(s.points, n // 25), tolerance=0
    )
    yield Case("voxelise", lambda s: ops.voxelise(s.cells).voxels.neighbours, tolerance=0)
    # These two round differently on each device, so only the sizes of their results are compared.
    yield Case(
        "superpoints", lambda s: ops.superpoints(s.points, s.mesh.faces).max(), tolerance=0.1
    )
    yield Case(
        "triangulate", lambda s: torch.tensor(len(ops.triangulate(s.points))), tolerance=0.02
    )
    yield Case("superpoint_tree", lambda s: ops.superpoint_tree(s.scores), tolerance=1e-9)
    yield Case("tree nodes", lambda s, x: s.forest.inherit(x), ((leaves, c),))
    yield Case("tree cut", lambda s: s.forest.cut(s.scores[2:, 0] > 1), tolerance=0)
    yield Case("mesh_pool", lambda s, x: ops.mesh_pool(x, s.level), ((n, c),))
    yield Case("mesh_unpool", lambda s, x: ops.mesh_unpool(x, s.level), ((coarse, c),))
    yield Case("interpolate", lambda s, x: ops.interpolate(x, s.near, "linear"), ((n, c),))
    yield Case("batch_norm", _norm, ((n, c), (c,), (c,)))
    yield Case("facet2facet", lambda s, *x: ops.facet2facet(*x), ((m, 3, 6), (3, 6, 8)))
    for precision in "float32", "bfloat16":
        case = partial(Case, precision=precision)
        yield case(
            "vertex2facet", lambda s, x, w: ops.vertex2facet(x, w, s.mesh), ((n, c), (3, c, 1))
        )
        shapes = (m, c), (12, c, 1), (m, 12)
        yield case("facet2vertex", lambda s, x, w, p: ops.facet2vertex(x, w, p, s.mesh), shapes)
        yield case(
            "spherical_conv",
            lambda s, x, w: ops.spherical_conv(x, w, s.kernel),
            ((n, c), (3, c, 2)),
        )
    yield Case("strided, inverse", _down_and_up, ((voxels, c), (2, 2, 2, c, c), (2, 2, 2, c, c)))
    for precision in TOLERANCES:
        yield Case(
            "submanifold_conv", _on_tensor_cores, ((voxels, c), (3, 3, 3, c, 3 * c)), precision
        )


def _work(case: Case, surface: Surface) -> Callable[[], list[Tensor]]:
    """Gives the output and the gradients. Only a GPU gets its features in half precision."""
    generator, device = _seeded(), surface.points.device
    inputs = [torch.randn(shape, generator=generator).to(device) for shape in case.shapes]
    if case.precision.endswith("16") and device.type != "cpu":
        inputs[0] = inputs[0].to(getattr(torch, case.precision))
    out = case.operator(surface, *(x.requires_grad_() for x in inputs))
    upstream = torch.randn(out.shape, generator=generator).to(out)

    def work() -> list[Tensor]:
        out = case.operator(surface, *inputs)
        return [out.detach(), *(torch.autograd.grad(out, inputs, upstream) if inputs else ())]

    return work


def _timed(work: Callable[[], list[Tensor]], device: torch.device) -> tuple[list[Tensor], float]:
    """The results, and the least of a few times in milliseconds."""
    times = []
    for _ in range(4):
        started = time.perf_counter()
        results = work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(1e3 * (time.perf_counter() - started))
    return [each.cpu().double() for each in results], min(times)


def _error(found: list[Tensor], expected: list[Tensor]) -> float:
    if [a.shape for a in found] != [b.shape for b in expected]:
        return math.inf
    errors = [
        (a - b).abs().max() / b.abs().max().clamp(min=1)
        for a, b in zip(found, expected, strict=True)
    ]
    return float(torch.stack(errors).max())


def check(device: torch.device, side: int = SIDE) -> int:
    """Prints a row for each operator, and returns how many failed."""
    surfaces, failures = [Surface(side, each) for each in (torch.device("cpu"), device)], 0
    say(f"\n{side * side:,} vertices, forward plus backward; the first run of each row compiles")
    say(f"{'operator':<18}{'precision':<10}{'cpu ms':>8}{device.type + ' ms':>8}{'error':>9}")
    for case in cases(surfaces[0]):
        try:
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=case.precision == "TF32"):
                runs = [_timed(_work(case, each), each.points.device) for each in surfaces]
            (expected, on_cpu), (found, on_gpu) = runs
            error = _error(found, expected)
            passed = error <= (
                TOLERANCES[case.precision] if case.tolerance is None else case.tolerance
            )
            outcome = f"{on_cpu:>8.2f}{on_gpu:>8.2f}{error:>9.0e}  {'ok' if passed else 'FAILED'}"
        except Exception as raised:  # the other rows are still worth having
            passed, outcome = False, f"FAILED: {raised}"
        failures += not passed
        say(f"{case.title:<18}{case.precision:<10}{outcome}")
    return failures
