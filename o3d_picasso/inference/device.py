"""Which device to run on."""

import os
from collections.abc import Sequence

import torch

from o3d_picasso.errors import InputError


def choose_device(
    device: str | None, device_ids: Sequence[int | str] | None = None
) -> torch.device:
    """CUDA where there is one, as in Open3D-ML, which however ignores the index."""
    kind, _, index = str(device or "cuda").replace("gpu", "cuda").partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device}")
    if kind == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    ids, local_rank = device_ids or [0], int(os.environ.get("LOCAL_RANK", 0))  # torchrun sets it
    number = int(index or (ids[local_rank] if local_rank < len(ids) else local_rank))
    if not 0 <= number < torch.cuda.device_count():
        raise InputError(f"there is no GPU {number}: this machine has {torch.cuda.device_count()}")
    return torch.device("cuda", number)
