"""Reads a Python function's syntax tree and builds the IR that means the same."""

from lanewise._reader.definition import Definition as Definition, run_source as run_source
from lanewise._reader.dialect import NATIVE as NATIVE, Dialect as Dialect
from lanewise._reader.interface import (
    MISSING as MISSING,
    Argument as Argument,
    Constant as Constant,
    Dependency as Dependency,
    Parameter as Parameter,
    Safeguard as Safeguard,
    ScalarType as ScalarType,
    TensorType as TensorType,
    Translation as Translation,
)
from lanewise._reader.kernel import read as read
