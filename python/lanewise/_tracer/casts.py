"""Floats to integers as NumPy and PyTorch convert them: they wrap where Lanewise saturates."""

from __future__ import annotations

import functools
import math

import numpy as np

from lanewise import _core
from lanewise._values.dtypes import DType, Int32, Int64, UInt32, UInt64

_plain = _core.ArrayBuilder  # Its operations have no floating-point checks.


@functools.cache
def _past_the_range(dtype: DType) -> list[int]:
    """The bits for NaN, and for numbers that are too large and too small. Processors differ."""
    with np.errstate(all="ignore"):
        found = np.array([math.nan, math.inf, -math.inf]).astype(dtype.numpy)
    return [int(each) % 2**64 for each in found]


def wrap_to_integer(
    builder: _core.ArrayBuilder, value: _core.ArrayValue, dtype: DType
) -> _core.ArrayValue:
    """As C does: by way of a signed integer of at least 32 bits that holds every `dtype`."""

    def compare(opcode: str, limit: float) -> _core.ArrayValue:
        return _plain.apply(builder, opcode, [value, _plain.floating(builder, limit)], "")

    def select(*operands: _core.ArrayValue) -> _core.ArrayValue:
        return _plain.apply(builder, "select", operands, "")

    wide = Int64 if dtype in (UInt32, Int64, UInt64) else Int32
    result = _plain.astype(builder, _plain.astype(builder, value, wide._code), dtype._code)
    limit = 2.0 ** (8 * wide.itemsize - 1)
    if dtype is UInt64:
        result = select(compare("lt", limit), result, _plain.astype(builder, value, dtype._code))
    of_nan, of_large, of_small = (builder.constant(dtype._code, n) for n in _past_the_range(dtype))
    result = select(compare("le", -limit), of_small, result)
    beyond = select(_plain.apply(builder, "eq", [value, value], ""), of_large, of_nan)
    return select(compare("lt", limit * 2 if dtype is UInt64 else limit), result, beyond)
