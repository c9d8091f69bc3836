"""Reductions and matrix products. An axis is an int, a tuple of ints, or None for all of them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from lanewise import _core
from lanewise._arrays.elementwise import SHARED, astype
from lanewise._arrays.function import Array, Operand, built_in
from lanewise._dtypes import Bool, as_dtype, is_floating
from lanewise._errors import CompileTypeError

Axes: TypeAlias = int | Sequence[int] | None

# The numbers of `array::Reduction`.
_SUM, _MAX, _MIN, _ARGMAX, _ARGMIN = range(5)


def axis_argument(axis: Any) -> int:
    """For the builder, which checks its range."""
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        cause = f"an axis is an int, not a {type(axis).__name__}"
        _core.current_tracer().fail(CompileTypeError, cause)
    return operator.index(sorted((-(2**31), axis, 2**31 - 1))[1])


def _axes(axis: Axes) -> list[int] | None:
    if axis is None:
        return None
    return [axis_argument(each) for each in (axis if isinstance(axis, Sequence) else (axis,))]


def _reduce(kind: int, x: Array, axis: Axes, keepdims: bool) -> Array:
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().reduce(kind, tracer.value(x), _axes(axis), bool(keepdims)))


@built_in
def sum(x: Operand, /, axis: Axes = None, *, dtype: object = None, keepdims: bool = False) -> Array:
    """The sum over axes. Integers and bools widen to 64 bits, unless there is a `dtype`."""
    if dtype is None:
        return _reduce(_SUM, x, axis, keepdims)
    total = _reduce(_SUM, astype(x, dtype), axis, keepdims)
    return total if is_floating(as_dtype(dtype)) else astype(total, dtype)


@built_in
def max(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest element over axes. A NaN wins."""
    return _reduce(_MAX, x, axis, keepdims)


@built_in
def min(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The least element over axes. A NaN wins."""
    return _reduce(_MIN, x, axis, keepdims)


@built_in
def argmax(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first greatest element, in row-major order over several axes."""
    return _reduce(_ARGMAX, x, axis, keepdims)


@built_in
def argmin(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first least element, in row-major order over several axes."""
    return _reduce(_ARGMIN, x, axis, keepdims)


@built_in
def any(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some element over the axes is not zero."""
    return _reduce(_SUM, astype(x, Bool), axis, keepdims) != 0


@built_in
def all(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether no element over the axes is zero."""
    return _reduce(_SUM, ~astype(x, Bool), axis, keepdims) == 0


@built_in
def mean(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The mean over axes. That of integers is a Float64."""
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().mean(tracer.value(x), _axes(axis), bool(keepdims)))


@built_in
def var(
    x: Operand, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The variance over axes, whose divisor is the count less `correction`."""
    tracer = _core.current_tracer()
    builder, value = tracer.locate(), tracer.value(x)
    return tracer.wrap(builder.variance(value, _axes(axis), bool(keepdims), float(correction)))


@built_in
def std(
    x: Operand, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The square root of `var`."""
    return SHARED["sqrt"](var(x, axis, correction=correction, keepdims=keepdims))


@built_in
def matmul(x1: Operand, x2: Operand, /) -> Array:
    """`x1 @ x2`: the product of matrices or vectors, whose leading axes broadcast as batches."""
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().matmul(tracer.value(x1), tracer.value(x2)))
