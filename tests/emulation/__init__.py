"""A GPU for machines without one: a pretend device for PyTorch, and CUDA C run on the host."""
