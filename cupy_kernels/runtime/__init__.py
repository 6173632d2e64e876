"""Turns one Python function into a CUDA kernel and a threaded, vectorised CPU function."""
