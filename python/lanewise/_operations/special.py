"""The element-wise functions that are formulas of others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from lanewise import _core
from lanewise._arrays.function import Array, Operand, Operation, built_in, elementwise, named
from lanewise._arrays.reductions import Axes
from lanewise._arrays.spellings import axis_or_dim
from lanewise._operations import basics as lw
from lanewise._operations.primitives import as_array, bitcast, widened
from lanewise._operations.rules import with_rule
from lanewise._reader import derived_math
from lanewise._values.dtypes import DType, is_floating
from lanewise._values.errors import CompileTypeError

_SIGNED = {4: lw.Int32, 8: lw.Int64}


def _as_floats(*operands: Operand) -> tuple[list[Array], DType]:
    """With one shape, in the type that they are computed in, and with that of the result."""
    arrays = list(map(_core.current_tracer().array, operands))
    model = as_array(lw.atan2(arrays[0], arrays[-1]))
    spread = (lw.broadcast_to(each.astype(model.dtype), model.shape) for each in arrays)
    return list(map(widened, spread)), model.dtype


def _with_slopes(
    formula: Callable[..., Array], slopes: Callable[..., Sequence[Array]], *operands: Operand
) -> Array:
    """An accurate formula has branches, whose gradients would meet as NaNs."""
    arrays, dtype = _as_floats(*operands)

    def rule(gradient: Array, *inputs: Array) -> list[Array]:
        return [gradient * slope for slope in slopes(*inputs)]

    return with_rule(formula(*arrays), arrays, rule).astype(dtype, copy=False)


def _unary(name: str, description: str, slope: Callable[[Array], Array]) -> Operation:
    def operation(x: Operand, /) -> Array:
        return _with_slopes(getattr(derived_math, name), lambda x: [slope(x)], x)

    return elementwise(named(operation, name, description))


log1p: Operation = _unary("log1p", "`log(1 + x)`, accurate for small `x`.", lambda x: 1 / (1 + x))
expm1: Operation = _unary("expm1", "`exp(x) - 1`, accurate for small `x`.", lw.exp)
asinh: Operation = _unary("asinh", "The inverse of `sinh`.", lambda x: lw.rsqrt(x * x + 1))
acosh: Operation = _unary("acosh", "The inverse of `cosh`.", lambda x: lw.rsqrt((x - 1) * (x + 1)))
atanh: Operation = _unary("atanh", "The inverse of `tanh`.", lambda x: 1 / ((1 - x) * (1 + x)))


@elementwise
def hypot(x1: Operand, x2: Operand, /) -> Array:
    """`sqrt(x1**2 + x2**2)`, without overflow on the way."""

    def slopes(a: Array, b: Array) -> list[Array]:
        longer = lw.maximum(abs(a), abs(b)).detach()
        a, b = (side / lw.where(longer == 0, 1, longer) for side in (a, b))
        return [side * lw.rsqrt(a * a + b * b + (longer == 0)) for side in (a, b)]

    return _with_slopes(derived_math.hypot, slopes, x1, x2)


def _gap(a: Array, b: Array) -> Array:
    """Equal infinities have none."""
    return lw.where((a == b) & lw.isinf(a), 0, a - b)


@elementwise
def logaddexp(x1: Operand, x2: Operand, /) -> Array:
    """`log(exp(x1) + exp(x2))`, without overflow on the way."""
    return _with_slopes(
        lambda a, b: lw.maximum(a, b) + derived_math.log1p(lw.exp(-abs(_gap(a, b)))),
        lambda a, b: [lw.sigmoid(_gap(a, b)), lw.sigmoid(_gap(b, a))],
        x1,
        x2,
    )


@built_in
def logsumexp(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dim: Axes = None,
    keepdim: bool | None = None,
) -> Array:
    """`log(sum(exp(x)))` over axes, without overflow on the way."""
    (x,), dtype = _as_floats(x)
    axis, keeps = axis_or_dim(axis, dim), bool(keepdims or keepdim)
    if x.size == 0:
        return lw.log(x.sum(axis, keepdims=keeps)).astype(dtype)
    top = x.max(axis, keepdims=True).detach()
    top = lw.where(lw.isfinite(top), top, 0)
    total = lw.exp(x - top).sum(axis, keepdims=keeps)
    return (lw.log(total) + top.reshape(total.shape)).astype(dtype, copy=False)


@elementwise
def reciprocal(x: Operand, /) -> Array:
    """`1 / x`."""
    return lw.divide(1, x)


@elementwise
def signbit(x: Operand, /) -> Array:
    """Whether the sign is negative, as that of -0.0 is."""
    x = widened(as_array(x))
    return (bitcast(x, _SIGNED[x.itemsize]) if is_floating(x.dtype) else x) < 0


@elementwise
def nextafter(x1: Operand, x2: Operand, /) -> Array:
    """The float that follows `x1` in the direction of `x2`. It takes no float of under 32 bits."""
    (start, goal), dtype = _as_floats(x1, x2)
    if dtype is not start.dtype:
        _core.current_tracer().fail(CompileTypeError, f"nextafter is not defined on {dtype}")

    def moved(start: Array) -> Array:
        bits = bitcast(start, _SIGNED[dtype.itemsize])
        beside = bitcast(lw.where((goal > start) == (start > 0), bits + 1, bits - 1), dtype)
        least = bitcast(lw.ones_like(bits), dtype)
        beside = lw.where(start == 0, lw.copysign(least, goal), beside)
        beside = lw.where(start == goal, goal, beside)
        return lw.where(lw.isnan(start) | lw.isnan(goal), math.nan, beside)

    return with_rule(moved(start), [start], lambda gradient, _: [gradient])
