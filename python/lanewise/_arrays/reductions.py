"""Reductions and matrix products.

An axis is an int, a tuple of ints, or None for all of them. `dim` and `keepdim` are PyTorch's names
for `axis` and `keepdims`, and a call that uses either has PyTorch's meaning.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from lanewise import _core
from lanewise._arrays.elementwise import SHARED, astype, where
from lanewise._arrays.function import Array, Operand, Operation, built_in, named
from lanewise._arrays.spellings import ValuesAndIndices, axis_or_dim
from lanewise._values.dtypes import Bool, as_dtype, is_floating
from lanewise._values.errors import CompileTypeError

Axes: TypeAlias = int | Sequence[int] | None

# The numbers of `array::Reduction`.
SUM, MAX, MIN, ARGMAX, ARGMIN = range(5)


def axis_argument(axis: Any) -> int:
    """For the builder, which checks its range."""
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        cause = f"an axis is an int, not a {type(axis).__name__}"
        _core.current_tracer().fail(CompileTypeError, cause)
    return operator.index(sorted((-(2**31), axis, 2**31 - 1))[1])


_Over: TypeAlias = tuple[list[int] | None, bool]
"""The axes of a reduction, and whether it keeps them."""


def _over(axis: Axes, keepdims: bool, dim: Axes, keepdim: bool | None) -> _Over:
    axis, keeps = axis_or_dim(axis, dim), bool(keepdims or keepdim)
    if axis is None:
        return None, keeps
    named = axis if isinstance(axis, Sequence) else (axis,)
    return [axis_argument(each) for each in named], keeps


def _reduce(kind: int, x: Array, over: _Over) -> Array:
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().reduce(kind, tracer.value(x), *over))


def _with_indices(finding: int, x: Array, over: _Over, values: Array) -> Array:
    axes, keeps = over
    if axes is None:
        return values
    indices, tracer = _reduce(finding, x, over), _core.current_tracer()
    if len(axes) == 1 and is_floating(values.dtype) and x.ndim > 0:
        # Masking the other elements gives all of the gradient to one, and fuses, unlike `take`.
        axis = axes[0] % x.ndim
        kind, neutral = (MAX, -math.inf) if finding == ARGMAX else (MIN, math.inf)
        kept = (*[slice(None)] * axis, ... if keeps else None)
        places = tracer.wrap(tracer.locate().arange(tracer.size(x.shape[axis])))
        is_chosen = places[(..., *[None] * (x.ndim - axis - 1))] == indices[kept]
        would_tie = values == neutral  # With the mask, unless it is negated meanwhile.
        chosen = _reduce(kind, where(is_chosen, where(would_tie[kept], -x, x), neutral), over)
        values = where(would_tie, -chosen, chosen)
    return ValuesAndIndices(values, indices)


def _reduction(
    name: str,
    description: str,
    compute: Callable[[Array, _Over], Array],
    finding: int | None = None,
) -> Operation:
    """`finding` is the reduction that gives the indices, where PyTorch's form has them."""

    def reduction(
        x: Operand,
        /,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        dim: Axes = None,
        keepdim: bool | None = None,
    ) -> Array:
        over = _over(axis, keepdims, dim, keepdim)
        values = compute(x, over)
        is_pytorchs = dim is not None or keepdim is not None
        if finding is None or not is_pytorchs:
            return values
        return _with_indices(finding, x, over, values)

    return built_in(named(reduction, name, description))


def _mean(x: Array, over: _Over) -> Array:
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().mean(tracer.value(x), *over))


max: Operation = _reduction(
    "max",
    "The greatest element over axes. A NaN wins. With `dim`, it gives `(values, indices)`.",
    partial(_reduce, MAX),
    finding=ARGMAX,
)
min: Operation = _reduction(
    "min",
    "The least element over axes. A NaN wins. With `dim`, it gives `(values, indices)`.",
    partial(_reduce, MIN),
    finding=ARGMIN,
)
argmax: Operation = _reduction(
    "argmax",
    "The position of the first greatest element, in row-major order over several axes.",
    partial(_reduce, ARGMAX),
)
argmin: Operation = _reduction(
    "argmin",
    "The position of the first least element, in row-major order over several axes.",
    partial(_reduce, ARGMIN),
)
any: Operation = _reduction(
    "any",
    "Whether some element over the axes is not zero.",
    lambda x, over: _reduce(SUM, astype(x, Bool), over) != 0,
)
all: Operation = _reduction(
    "all",
    "Whether no element over the axes is zero.",
    lambda x, over: _reduce(SUM, ~astype(x, Bool), over) == 0,
)
mean: Operation = _reduction("mean", "The mean over axes. That of integers is a Float64.", _mean)


@built_in
def sum(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    dtype: object = None,
    keepdims: bool = False,
    dim: Axes = None,
    keepdim: bool | None = None,
) -> Array:
    """The sum over axes. Integers and bools widen to 64 bits, unless there is a `dtype`."""
    over = _over(axis, keepdims, dim, keepdim)
    if dtype is None:
        return _reduce(SUM, x, over)
    total = _reduce(SUM, astype(x, dtype), over)
    return total if is_floating(as_dtype(dtype)) else astype(total, dtype)


@built_in
def amax(x: Operand, /, dim: Axes = None, keepdim: bool = False) -> Array:
    """The values of `max`, under PyTorch's name for them."""
    return _reduce(MAX, x, _over(None, False, dim, keepdim))


@built_in
def amin(x: Operand, /, dim: Axes = None, keepdim: bool = False) -> Array:
    """The values of `min`, under PyTorch's name for them."""
    return _reduce(MIN, x, _over(None, False, dim, keepdim))


@built_in
def var(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    correction: float | None = None,
    unbiased: bool | None = None,
    keepdims: bool = False,
    dim: Axes = None,
    keepdim: bool | None = None,
) -> Array:
    """The variance over axes, whose divisor is the count less `correction`.

    That is 0 by default, as in NumPy. With `dim` or `keepdim` it is 1, as in PyTorch, where
    `unbiased=False` means 0.
    """
    tracer = _core.current_tracer()
    if correction is None:
        correction = (dim is not None or keepdim is not None) if unbiased is None else unbiased
    elif unbiased is not None:
        tracer.fail(
            CompileTypeError, "`correction` and `unbiased` are both given", "Leave one out."
        )
    over = _over(axis, keepdims, dim, keepdim)
    return tracer.wrap(tracer.locate().variance(tracer.value(x), *over, float(correction)))


@built_in
def std(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    correction: float | None = None,
    unbiased: bool | None = None,
    keepdims: bool = False,
    dim: Axes = None,
    keepdim: bool | None = None,
) -> Array:
    """The square root of `var`."""
    options = {"correction": correction, "unbiased": unbiased, "dim": dim, "keepdim": keepdim}
    variance = var(x, axis, keepdims=keepdims, **options)
    # The root's slope at 0 is infinite. Going round it gives equal elements PyTorch's gradient, 0.
    is_flat = variance == 0
    return where(is_flat, 0, SHARED["sqrt"](where(is_flat, 1, variance)))


@built_in
def matmul(x1: Operand, x2: Operand, /) -> Array:
    """`x1 @ x2`: the product of matrices or vectors, whose leading axes broadcast as batches."""
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().matmul(tracer.value(x1), tracer.value(x2)))
