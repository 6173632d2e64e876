"""Which device to run on."""

import os
from collections.abc import Sequence
from importlib.util import find_spec

import torch

from cupy_kernels.runtime import cupy_requirement
from o3d_picasso.console import warn
from o3d_picasso.errors import InputError


def choose_device(
    device: str | None, device_ids: Sequence[int | str] | None = None
) -> torch.device:
    """`cuda:N` means that GPU or an error. None and `cuda` mean a GPU if one can be used.

    `cuda` is the default of Open3D-ML's own script, so it cannot be an error without a GPU.
    """
    kind, _, index = str(device or "cuda").replace("gpu", "cuda").partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device}")
    if kind == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count and not index:
        if device:
            warn("PyTorch finds no GPU, so the CPU is used.")
        return torch.device("cpu")
    ids, local_rank = device_ids or [0], int(os.environ.get("LOCAL_RANK", 0))  # torchrun sets it
    number = int(index or (ids[local_rank] if local_rank < len(ids) else local_rank))
    if not 0 <= number < count:
        raise InputError(f"there is no GPU {number}: PyTorch finds {count or 'none'} here")
    if not find_spec("cupy"):
        remedy = f'the GPU needs CuPy: pip install "{cupy_requirement()}"'
        if index:
            raise InputError(remedy)
        warn(f"The CPU is used, because {remedy}")
        return torch.device("cpu")
    return torch.device("cuda", number)
