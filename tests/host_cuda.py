"""Stands in for `cupy.RawKernel`: compiles with NVRTC, then runs the same CUDA C on the host."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

ARCHITECTURES = ("sm_75", "sm_90")


def compile_with_nvrtc(code, options, architecture):
    from cupy.cuda.compiler import _NVRTCProgram

    return _NVRTCProgram(code, "kernel.cu", method="cubin").compile(
        (*options, f"-arch={architecture}")
    )[0]


class HostKernel:
    def __init__(self, code, name, options):
        for architecture in ARCHITECTURES:
            assert compile_with_nvrtc(code, options, architecture)
        self.arity = code[code.index(f"void {name}(") :].partition(")")[0].count("long long")
        arguments = ", ".join(f"words[{i}]" for i in range(self.arity))
        source = f"""{Path(__file__).with_name("host_cuda.h").read_text()}
            {code}
            static long long* words;
            extern "C" int launch(unsigned blocks, unsigned threads, long long* given) {{
              words = given;
              return run_grid(blocks, threads, [] {{ {name}({arguments}); }});
            }}"""
        with tempfile.TemporaryDirectory() as folder:
            binary = Path(folder, "kernel.so")
            flags = ["-O0", "-shared", "-fPIC", "-fno-gnu-unique", "-Werror=return-type", "-xc++"]
            subprocess.run(
                ["g++", *options, *flags, "-", "-o", binary], input=source.encode(), check=True
            )
            self.library = ctypes.CDLL(str(binary))

    def __call__(self, grid, block, arguments):
        assert len(arguments) == self.arity
        assert all(type(argument) is np.int64 for argument in arguments)
        assert grid[0] > 0 and block[0] % 32 == 0
        faults = self.library.launch(*grid, *block, (ctypes.c_longlong * self.arity)(*arguments))
        if faults:
            raise RuntimeError(
                "an index is out of bounds" if faults & 1 else "a warp's lanes diverged"
            )
