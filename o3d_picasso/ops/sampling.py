"""Choosing `count` points from each sample. Results index the whole batch, sample by sample."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from cupy_kernels import sampling as kernels
from cupy_kernels.runtime.language import LANES
from o3d_picasso.ops.box_tree import BoxTree
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.search import knn_search
from o3d_picasso.ops.tensors import Sizes, batch_sizes, coordinates, per_sample, upload


def farthest_point_sample(
    points: Float[Tensor, "N 3"], count: int | Sequence[int], *, sizes: Sequence[int] | None = None
) -> Int64[Tensor, "Q"]:
    """Picks well-spread points, starting from each sample's first.

        next = argmax over i of  (min over the picked j of  |points[i] − points[j]|)

    Args:
        points: [N, 3] Positions.
        count: How many to pick from each sample, or one such count for each.
        sizes: Each sample's point count. By default there is one sample.

    Returns:
        [Q] Indices into `points`, sample by sample, in the order picked.
    """
    points, sizes, counts = _checked(points, count, sizes)
    tree = BoxTree(points, sizes)
    records = [sum(-(-size // LANES**level) for level in (1, 2, 3)) for size in sizes]
    ends = zip(*map(accumulate, (sizes, records, counts)), strict=True)
    samples = upload([(0, 0, 0), *ends], points, torch.int64)
    scratch = empty(points, sum(records) * kernels.RECORD, LANES).fill_(-1)
    chosen = empty(points, sum(counts), dtype=torch.int64)
    kernels.sample_farthest(len(sizes), samples, tree.points, tree.order, scratch, chosen)
    return chosen


def random_sample(
    points: Float[Tensor, "N 3"],
    count: int | Sequence[int],
    *,
    sizes: Sequence[int] | None = None,
    generator: torch.Generator | None = None,
) -> Int64[Tensor, "Q"]:
    """Picks points uniformly at random, with replacement.

        P(i) = 1 / the size of i's sample

    Args:
        points: [N, 3] Positions.
        count: How many to pick from each sample, or one such count for each.
        sizes: Each sample's point count. By default there is one sample.
        generator: The source of randomness, on the points' device.

    Returns:
        [Q] Indices into `points`, sample by sample. They may repeat.
    """
    points, sizes, counts = _checked(points, count, sizes, replacement=True)
    draws = [
        torch.randint(max(size, 1), (count,), generator=generator, device=points.device)
        for size, count in zip(sizes, counts, strict=True)
    ]
    return _joined(draws, sizes)


def inverse_density_sample(
    points: Float[Tensor, "N 3"],
    count: int | Sequence[int],
    *,
    k: int = 16,
    sizes: Sequence[int] | None = None,
    generator: torch.Generator | None = None,
) -> Int64[Tensor, "Q"]:
    """Picks points at random, without replacement, favouring those in sparse regions.

        P(i) ∝ Σ over i's k nearest points j of  |points[i] − points[j]|

    Args:
        points: [N, 3] Positions.
        count: How many to pick from each sample, or one such count for each.
        k: The number of neighbours that measure the density.
        sizes: Each sample's point count. By default there is one sample.
        generator: The source of randomness, on the points' device.

    Returns:
        [Q] Indices into `points`, sample by sample.
    """
    points, sizes, counts = _checked(points, count, sizes)
    near = knn_search(points, k + 1, sizes=sizes)
    sparsity = torch.segment_reduce(near.distances, "sum", offsets=near.offsets, unsafe=True)
    gumbel = -torch.empty_like(sparsity).exponential_(generator=generator).log()
    scores = (sparsity.clamp(min=1e-30).log() + gumbel).split(sizes)
    return _joined([part.topk(n).indices for part, n in zip(scores, counts, strict=True)], sizes)


def _checked(
    points: Tensor,
    count: int | Sequence[int],
    sizes: Sequence[int] | None,
    replacement: bool = False,
) -> tuple[Tensor, Sizes, Sizes]:
    points = coordinates("points", points)
    sizes = batch_sizes("sizes", sizes, len(points))
    counts = per_sample("count", count, sizes)
    for wanted, size in zip(counts, sizes, strict=True):
        if wanted > size and not (replacement and size):
            raise ValueError(f"cannot sample {wanted} points from {size}")
    return points, sizes, counts


def _joined(picks: list[Tensor], sizes: Sizes) -> Int64[Tensor, "Q"]:
    return torch.cat(
        [pick + start for pick, start in zip(picks, [0, *accumulate(sizes)], strict=False)]
    )
