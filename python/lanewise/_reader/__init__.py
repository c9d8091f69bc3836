"""Reads a Python function's syntax tree and builds the IR that means the same."""

from lanewise._reader.definition import Definition, run_source
from lanewise._reader.dialect import NATIVE, Dialect
from lanewise._reader.interface import (
    MISSING,
    Argument,
    Constant,
    Dependency,
    Parameter,
    Safeguard,
    ScalarType,
    TensorType,
    Translation,
)
from lanewise._reader.kernel import read

__all__ = [
    "MISSING",
    "NATIVE",
    "Argument",
    "Constant",
    "Definition",
    "Dependency",
    "Dialect",
    "Parameter",
    "Safeguard",
    "ScalarType",
    "TensorType",
    "Translation",
    "read",
    "run_source",
]
