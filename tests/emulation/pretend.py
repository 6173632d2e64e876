"""A device that holds its data on the CPU, but is as strict as a GPU, and counts what it is asked.

Operators take their GPU routes on it. It refuses mixed devices, NumPy views, and the PyTorch
operators that add floats in no fixed order on CUDA.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from functools import cache, partial
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

from cupy_kernels.runtime import launch

NAME = "pretend"
CPU = torch.device("cpu")
# The host needs these operators' values, or the size of their results, so it waits for the GPU.
WAITING = {"_local_scalar_dense", "nonzero", "_unique2", "unique_consecutive", "bincount"}
WAITING |= {"masked_select", "equal", "unique_dim"}
UNORDERED = {"index_add", "scatter_add", "scatter_reduce", "index_reduce", "put", "cumsum", "histc"}
INDEXING = {"index", "index_put", "_index_put_impl"}
NO_LAUNCH = {"_unsafe_view", "lift_fresh", "_local_scalar_dense", "resize", "set"}

_refusals = []


class Held(torch.Tensor):
    """A tensor on the pretend device, whose data is `self.host`."""

    @staticmethod
    def __new__(cls, host):
        layout = host.shape, host.stride(), host.storage_offset()
        held = cls._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=f"{NAME}:0")
        held.host = host
        return held

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        return Pretend().__torch_dispatch__(function, types, arguments, keywords)

    def __tensor_flatten__(self):  # with these two, `Module.to` swaps parameters whole
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return Held(inner["host"])

    def __repr__(self):
        return f"Held({self.host})"

    def data_ptr(self):
        return self.host.data_ptr()

    def tolist(self):
        return self.cpu().tolist()


def refuse(message):
    """An exception within a backward pass on this device would abort PyTorch, so it must wait."""
    if torch._C._current_autograd_node() is None:
        raise RuntimeError(message)
    _refusals.append(message)


def backward_then_raise(*arguments, run=torch.autograd._engine_run_backward, **keywords):
    _refusals.clear()
    result = run(*arguments, **keywords)
    if _refusals:
        raise RuntimeError(_refusals[0])
    return result


def caller():
    """The innermost function of the package that led here."""
    frame = sys._getframe()
    while frame and "o3d_picasso" not in frame.f_globals.get("__name__", ""):
        frame = frame.f_back
    return frame.f_code.co_qualname if frame else "autograd or the optimiser"


class Pretend(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.device = torch.device(NAME, 0)
        self.launches = []  # each PyTorch operator's caller, name and bytes
        self.waits = Counter()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        keywords, name = keywords or {}, function.overloadpacket.__name__.removesuffix("_")
        tensors = [x for x in tree_leaves((arguments, keywords)) if isinstance(x, torch.Tensor)]
        held = any(isinstance(x, Held) for x in tensors)
        stays = keywords["device"].type == NAME if keywords.get("device") else held
        if not held and not stays:
            return function(*arguments, **keywords)
        strays = [x for x in tensors if not isinstance(x, Held) and x.ndim]
        if strays and name not in ("_to_copy", "copy"):
            refuse(f"{function} got tensors on two devices")
        if name in UNORDERED and arguments[0].is_floating_point() and not is_extreme(arguments):
            refuse(f"on a GPU, {function} adds floats in no fixed order")
        if name in ("_to_copy", "copy") and (strays or not stays):
            waits = not (keywords.get("non_blocking") or any(arguments[2:]))
        else:
            waits = name in WAITING or has_unknown_size(name, arguments, keywords)
        if waits:
            self.waits[caller()] += 1

        inputs, options = tree_map(on_host, (arguments, keywords))
        result = function(*inputs, **options)
        if not function.is_view and "empty" not in name and name not in NO_LAUNCH:
            touched = {id(x): x for x in tree_leaves((inputs, result)) if torch.is_tensor(x)}
            self.launches.append((caller(), name, sum(x.nbytes for x in touched.values())))
        if not stays:
            return result
        if name == "copy":
            return arguments[0]
        result = tree_map(lambda x: Held(x) if torch.is_tensor(x) else x, result)
        return return_and_correct_aliasing(function, arguments, keywords, result)


def on_host(value):
    if isinstance(value, torch.device):
        return CPU
    return value.host if isinstance(value, Held) else value


def is_extreme(arguments):
    return any(isinstance(each, str) and each in ("amin", "amax") for each in arguments)


def has_unknown_size(name, arguments, keywords):
    if name in INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    return name == "repeat_interleave" and keywords.get("output_size") is None


@cache
def register():
    """PyTorch cannot forget a device, so outside `pretend_device` it is merely unavailable."""
    from torch.utils import backend_registration as registration

    class Module(registration._DummyBackendModule):
        def is_available(self):
            return NAME in launch.BACK_ENDS

        def get_amp_supported_dtype(self):
            return [torch.float16, torch.bfloat16]

    torch.ones((), requires_grad=True).backward()  # or autograd would start a thread for the device
    registration._setup_privateuseone_for_python_backend(NAME, Module())
    # Autocast lowers the matrix products, as on CUDA, and leaves everything else alone.
    others, products = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for name in "linear", "matmul", "addmm":
        products.impl(name, partial(lowered, getattr(torch.ops.aten, name)), "AutocastPrivateUse1")
    return others, products  # their registrations last as long as they do


def lowered(product, *factors):
    dtype = torch.get_autocast_dtype(NAME)
    with torch.autocast(NAME, enabled=False):
        return product(*(x if x is None else x.to(dtype) for x in factors))


def tensor_by_copying(data, *, device=None, tensor=torch.tensor, **options):
    """`torch.tensor` would move its result where no dispatch mode sees it."""
    return tensor(data, **options).to(device)


@contextmanager
def pretend_device():
    """Gives the `Pretend` mode. The device's kernels go through the CUDA back end."""
    register()
    with (
        patch.dict(launch.BACK_ENDS, {NAME: launch.BACK_ENDS["cuda"]}),
        patch.object(torch.autograd, "_engine_run_backward", backward_then_raise),
        patch.object(torch, "tensor", tensor_by_copying),
        patch.object(
            Held,
            "new_tensor",
            lambda like, data: tensor_by_copying(data, dtype=like.dtype, device=like.device),
        ),
        torch.autograd.set_multithreading_enabled(False),
        Pretend() as mode,
    ):
        yield mode
