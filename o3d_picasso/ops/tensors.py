"""Checks and small tensor helpers that all operators share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, get_args

import numpy as np
import torch
from jaxtyping import Float, Int32, Int64, Shaped
from torch import Tensor

from o3d_picasso.ops.memory import empty

type Sizes = tuple[int, ...]  # rows of each sample in a batch
MAX_INDEX = 2**31 - 1


def indices(like: Tensor, *shape: int) -> Tensor:
    return empty(like, *shape, dtype=torch.int32)


def arange(like: Tensor, count: int) -> Int32[Tensor, "count"]:
    return torch.arange(count, dtype=torch.int32, device=like.device)


def upload(values: Any, like: Tensor, dtype: torch.dtype = torch.int32) -> Tensor:
    """Numbers on `like`'s device. `torch.tensor` would wait for a GPU to finish all its work."""
    table = torch.as_tensor(values, dtype=dtype, device="cpu")
    return (table.pin_memory() if like.is_cuda else table).to(like.device, non_blocking=True)


def offsets_of(counts: Tensor) -> Int32[Tensor, "rows+1"]:
    offsets = counts.new_zeros(len(counts) + 1, dtype=torch.int32)
    torch.cumsum(counts, 0, dtype=torch.int32, out=offsets[1:])
    return offsets


def marked(mask: Shaped[Tensor, "N"], count: int) -> Int64[Tensor, "count"]:
    """The positions of the `count` nonzero values. Unlike `nonzero`, it does not wait for a GPU."""
    return mask.nonzero_static(size=count)[:, 0]


def repeat(values: Sequence[int], sizes: Sequence[int], like: Tensor) -> Int32[Tensor, "N"]:
    """Each sample's value, on every row of that sample."""
    if len(sizes) == 1:
        return like.new_full(tuple(sizes), values[0], dtype=torch.int32)
    table = upload([list(values), list(sizes)], like)
    return table[0].repeat_interleave(table[1], output_size=sum(sizes))


def sample_ids(sizes: Sequence[int], like: Tensor) -> Int32[Tensor, "N"]:
    return repeat(range(len(sizes)), sizes, like)


def as_tensor(values: Any) -> Tensor:
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))


def check_shape(name: str, tensor: Tensor, *shape: int | str) -> None:
    """A string in `shape` stands for any size."""
    if tensor.ndim != len(shape) or any(
        not isinstance(wanted, str) and wanted != size
        for wanted, size in zip(shape, tensor.shape, strict=True)
    ):
        wanted = ", ".join(map(str, shape))
        raise ValueError(f"{name} must have shape [{wanted}], not {list(tensor.shape)}")


def check_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")


def features(
    name: str, tensor: Tensor, *shape: int | str, dtype: torch.dtype | None = None
) -> Tensor:
    """Checked against `shape`, contiguous, and in `dtype`.

    By default that is float32, unless a GPU has the tensor in half precision.
    """
    check_shape(name, tensor, *shape)
    if tensor.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be float32 or half precision, not {tensor.dtype}")
    if 0 in tensor.shape[1:]:
        raise ValueError(f"{name} has no channels: its shape is {list(tensor.shape)}")
    return tensor.to(dtype or (torch.float32 if tensor.is_cpu else tensor.dtype)).contiguous()


def parameters(name: str, tensor: Tensor, *shape: int | str) -> Tensor:
    """Like `features`, but always float32."""
    return features(name, tensor, *shape, dtype=torch.float32)


def coordinates(name: str, values: Any) -> Float[Tensor, "N 3"]:
    """Finite positions without a gradient. Float64 is kept, for survey coordinates."""
    points = as_points(name, values)
    if len(points):
        check_extremes(name, *torch.stack(points.aminmax()).tolist())
    return points


def as_points(name: str, values: Any) -> Float[Tensor, "N 3"]:
    """`coordinates`, for a caller that will `check_extremes` itself."""
    points = as_tensor(values).detach()
    check_shape(name, points, "N", 3)
    return (points if points.dtype == torch.float64 else points.float()).contiguous()


def check_extremes(name: str, low: float, high: float) -> None:
    if not -1e15 < low <= high < 1e15:
        raise ValueError(f"{name} must be finite, and below 1e15 in magnitude")


def batch_sizes(name: str, sizes: Sequence[int] | None, rows: int) -> Sizes:
    sizes = (rows,) if sizes is None else tuple(map(int, sizes))
    if sum(sizes) != rows or not sizes or min(sizes) < 0:
        raise ValueError(f"{name} must be counts that add up to {rows}, not {list(sizes)}")
    return sizes


def per_sample(name: str, counts: int | Sequence[int], sizes: Sizes) -> Sizes:
    """One count for every sample, or one each."""
    each = (int(counts),) * len(sizes) if isinstance(counts, int | Integral) else counts
    if isinstance(each, float) or len(each) != len(sizes) or min(each) < 0:
        raise ValueError(f"{name} must be a count, or {len(sizes)} counts, not {counts}")
    return tuple(map(int, each))
