"""Runs the pretend device's kernels at the CPU's speed, for work that is too large to emulate.

A Python kernel runs its CPU build, in the GPU's shapes. One in CUDA C runs a PyTorch twin.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import _disable_current_modes

from cupy_kernels.runtime import launch
from o3d_picasso.ops import tensor_core_conv

from .pretend import on_host


def convolve(transposed, table, masks, order, x, weight, mirrored, relu, start, given, out):
    filters = weight.unflatten(0, (table.shape[1], -1))
    filters = filters.flip(0) if mirrored else filters
    filters, x = (filters.mT, x) if transposed else (filters, x.relu() if relu else x)
    out.copy_(start) if len(start) else out.zero_()
    for column, matrix in zip(table.T, filters, strict=True):
        out[column >= 0] += x[column[column >= 0]] @ matrix
    if transposed and relu:
        out *= given > 0


def weight_gradient(counts, inputs, outputs, x, grad, relu, partial):
    x, sums = x.relu() if relu else x, partial.unflatten(0, (-1, x.shape[1]))
    listed = torch.arange(inputs.shape[1]) < counts[:, None]
    for job, total in enumerate(sums):
        sources, targets = (
            a[job :: len(sums)][listed[job :: len(sums)]] for a in (inputs, outputs)
        )
        torch.mm(x[sources].T, grad[targets], out=total)


def is_half(x):
    return torch.is_tensor(x) and x.dtype in (torch.float16, torch.bfloat16)


@contextmanager
def stand_ins(observe=lambda launcher, kernel, count, arguments: None):
    """`observe` sees each launch on the pretend device first, with the launcher that it replaces."""
    launcher = launch.Kernel.__call__

    def run(kernel, count, *arguments):
        if count and not next(filter(torch.is_tensor, arguments)).is_cpu:
            observe(launcher, kernel, count, arguments)
        given = [on_host(x) for x in arguments]
        with _disable_current_modes():
            widened = [x.float() if is_half(x) else x for x in given]
            if not isinstance(kernel.body, launch.CudaFunction):
                launcher(kernel, count, *widened)
            elif kernel.name == "convolve":
                convolve(kernel.body.name.endswith("true>"), *widened)
            else:
                weight_gradient(*widened)
            for x, result in zip(given, widened, strict=True):
                if is_half(x):
                    x.data.copy_(result)

    with (
        patch.object(launch.Kernel, "__call__", run),
        patch.object(tensor_core_conv, "_passes_check", lambda *_: True),
    ):
        yield
