"""Reads a Python function's syntax tree and builds the IR that means the same."""

from lanewise._reader.interface import (
    MISSING,
    Argument,
    Constant,
    Dependency,
    Parameter,
    Reading,
    ScalarType,
    TensorType,
)

__all__ = [
    "MISSING",
    "Argument",
    "Constant",
    "Dependency",
    "Parameter",
    "Reading",
    "ScalarType",
    "TensorType",
]
