"""Kernels, each written once in Python and compiled for CUDA by CuPy and for the CPU by Numba."""
