"""Measures the error of the math functions through real kernels. See docs/reference/accuracy.md."""
