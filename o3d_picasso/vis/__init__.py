"""Scans and results on the screen, in pictures and in TensorBoard."""
