"""Turns one Python function into a CUDA kernel and a threaded, vectorised CPU function."""

import torch


def cupy_requirement() -> str:
    """What to give pip for the CuPy that suits this PyTorch."""
    return f"cupy-cuda{(torch.version.cuda or '13').partition('.')[0]}x>=14,<15"
