"""Errors, dtypes and devices, and what else every other package may use."""
