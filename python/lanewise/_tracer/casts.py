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
        return _plain.apply(builder, opcode, [value, _plain.floating(builder, float(limit))], "")

    def constant(bits: int) -> _core.ArrayValue:
        return builder.constant(wide._code, bits)

    def select(*operands: _core.ArrayValue) -> _core.ArrayValue:
        return _plain.apply(builder, "select", operands, "")

    def whole(array: _core.ArrayValue, to: DType) -> _core.ArrayValue:
        return _plain.astype(builder, array, to._code)

    wide = Int64 if dtype in (UInt32, Int64, UInt64) else Int32
    limit = 2 ** (8 * wide.itemsize - 1)
    result = whole(value, wide)
    if dtype is UInt64:
        result = select(compare("lt", limit), result, whole(whole(value, dtype), wide))
    of_nan, of_large, of_small = _past_the_range(dtype)
    if (of_small + limit) % 2 ** (8 * dtype.itemsize):
        result = select(compare("le", -limit), constant(of_small), result)
    beyond = constant(of_large)
    if of_nan != of_large:
        beyond = select(_plain.apply(builder, "eq", [value, value], ""), beyond, constant(of_nan))
    return whole(select(compare("lt", limit * (1 + (dtype is UInt64))), result, beyond), dtype)
