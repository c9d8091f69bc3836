"""Questions about dtypes."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from lanewise import _core
from lanewise._values.dtypes import BY_CODE, DType, as_dtype, find_dtype, is_floating

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "",
    "numeric": "iuf",
}


class FloatFacts(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerFacts(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(value: Any) -> DType:
    return find_dtype(value) or as_dtype(getattr(value, "dtype", value))


def finfo(type: object, /) -> FloatFacts:
    """Of a float dtype, or an array of one: `bits`, `eps`, `max`, `min` and `smallest_normal`."""
    dtype = _dtype_of(type)
    facts: Any = ml_dtypes.finfo(dtype.numpy)
    limits = facts.eps, facts.max, facts.min, facts.smallest_normal
    eps, greatest, least, smallest = map(float, limits)
    return FloatFacts(facts.bits, eps, greatest, least, smallest, dtype)


def iinfo(type: object, /) -> IntegerFacts:
    """Of an integer dtype, or an array of one: `bits`, `max` and `min`."""
    dtype = _dtype_of(type)
    facts = np.iinfo(dtype.numpy)
    return IntegerFacts(facts.bits, facts.max, facts.min, dtype)


@functools.cache
def _promote(first: DType | type, second: DType | type) -> DType:
    builder = _core.ArrayBuilder("result_type", 0)
    numbers = {
        bool: builder.boolean(True),
        int: builder.integer(_core.Size(1)),
        float: builder.floating(1.0),
    }
    values = [
        builder.constant(each._code, 0) if isinstance(each, DType) else numbers[each]
        for each in (first, second)
    ]
    return BY_CODE[builder.apply("select", [numbers[bool], *values], "result_type").dtype]


def result_type(*arrays_and_dtypes: object) -> DType:
    """The dtype that arrays, dtypes and Python's numbers have together."""
    numbers = [type(each) for each in arrays_and_dtypes if type(each) in (bool, int, float)]
    dtypes = [_dtype_of(each) for each in arrays_and_dtypes if type(each) not in numbers]
    if not dtypes:
        raise ValueError("result_type needs at least one array or dtype")
    return functools.reduce(_promote, [*dtypes[1:], *numbers], dtypes[0])


def can_cast(from_: object, to: object, /) -> bool:
    """Whether promotion would take the one dtype, or an array of it, to the other."""
    return result_type(from_, to) is as_dtype(to)


def isdtype(dtype: object, kind: object) -> bool:
    """Whether it is that dtype, or of a kind such as "real floating", or of one of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    own = as_dtype(dtype)
    if not isinstance(kind, str):
        return own is as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"{kind!r} is none of the kinds of dtype: {', '.join(_KINDS)}")
    return ("f" if is_floating(own) else own.numpy.kind) in _KINDS[kind]
