"""Each operator beside its fastest peer: python -m benchmarks --help."""
