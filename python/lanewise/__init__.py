"""Lanewise: write a compute kernel once in Python, and run it at vector speed."""

__version__ = "0.1.0"
