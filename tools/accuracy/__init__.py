"""Measures the error of the math functions through real kernels. See docs/accuracy.md."""
