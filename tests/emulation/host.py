"""Stands in for `cupy.RawKernel`: compiles with NVRTC, then runs the same CUDA C on the host."""

import ctypes
import hashlib
import os
import subprocess
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch

from .pretend import refuse

HERE = Path(__file__).parent
BUILDS = HERE / "__pycache__"
ARCHITECTURES = ("sm_75", "sm_90")
ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
FAULTS = {1: "an index is out of bounds", 2: "threads diverged", 3: "an access is misaligned"}
FLAGS = ["-std=c++17", "-fPIC", "-fno-gnu-unique", "-ffp-contract=off", "-Werror=return-type"]


def compile_with_nvrtc(code, options, architecture, method="cubin"):
    """Returns the compiled code and the compiler's log."""
    from cupy.cuda.compiler import _NVRTCProgram
    from cupy_backends.cuda.libs import nvrtc

    program = _NVRTCProgram(code, "kernel.cu", method=method)
    compiled = program.compile((*options, *ADDED_BY_CUPY, f"-arch={architecture}"))[0]
    return compiled, nvrtc.getProgramLog(program.ptr)


def shared_library(source, flags, first=lambda: None, mode=ctypes.RTLD_LOCAL):
    """Builds are kept on disk. A new one is made only if `first` passes."""
    identity = repr((source, flags, (HERE / "cuda.h").read_text()))
    path = BUILDS / f"{hashlib.sha256(identity.encode()).hexdigest()[:20]}.so"
    if not path.exists():
        first()
        BUILDS.mkdir(exist_ok=True)
        code, draft = (BUILDS / f"{os.getpid()}.{suffix}" for suffix in ("o", "so"))
        compiler = ["g++", *FLAGS, *flags, f"-I{HERE}", "-c", "-xc++", "-", "-o", code]
        subprocess.run(compiler, input=source.encode(), check=True)
        subprocess.run(["gcc", "-shared", code, "-o", draft, "-lstdc++", "-lm"], check=True)
        code.unlink()
        draft.replace(path)
    return ctypes.CDLL(str(path), mode)


@cache
def scheduler():
    source = (HERE / "scheduler.cpp").read_text()
    return shared_library(source, ["-O2", "-fcf-protection=none"], mode=ctypes.RTLD_GLOBAL)


class HostKernel:
    flags = ("-O0", "-D__CUDA_ARCH__=900")

    def __init__(self, code, name, options):
        self.code, self.options = code, options
        self.arity = code[code.index(f"void {name}(") :].partition(")")[0].count("long long")
        arguments = ", ".join(f"words[{i}]" for i in range(self.arity))
        source = f"""#include "cuda.h"
            {code}
            extern "C" void prepare(void (*)(), unsigned, unsigned, unsigned, char*, char*);
            extern char __bss_start[] __attribute__((visibility("hidden")));
            extern char _end[] __attribute__((visibility("hidden")));
            static long long words[{self.arity}] = {{1}};
            extern "C" void select_kernel(unsigned x, unsigned y, unsigned size, long long* given) {{
              for (int i = 0; i < {self.arity}; ++i) words[i] = given[i];
              auto kernel = [] {{ {name}({arguments}); }};
              prepare(kernel, x, y, size, __bss_start, _end);
            }}"""
        scheduler()
        self.library = shared_library(source, self.flags, self.check_with_nvrtc)

    def check_with_nvrtc(self):
        for architecture in ARCHITECTURES:
            assert compile_with_nvrtc(self.code, self.options, architecture)[0]

    def __call__(self, grid, block, arguments):
        assert [type(argument) for argument in arguments] == [int] * self.arity
        assert 0 < grid[0] < 2**31 and 0 < grid[1] < 2**16 and block[0] % 32 == 0
        self.library.select_kernel(*grid, *block, (ctypes.c_longlong * self.arity)(*arguments))
        torch.set_flush_denormal(True)  # as CuPy's -ftz does
        fault = self.run()
        torch.set_flush_denormal(False)
        if fault:
            refuse(FAULTS[fault])

    def run(self):
        return scheduler().run()


@contextmanager
def cuda_on_host(kind=HostKernel):
    """Makes the real CUDA launcher run its kernels on the host."""
    from cupy_kernels.runtime import cuda

    with (
        patch.object(cuda.cupy, "RawKernel", kind),
        patch.object(cuda.cupy.cuda, "Device", nullcontext),
        patch.object(cuda, "current_stream", nullcontext),
    ):
        yield
