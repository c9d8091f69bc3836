"""Running sums and products, and differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise._arrays.function import Array, Operand, built_in
from lanewise._arrays.reductions import Axes
from lanewise._arrays.spellings import axis_or_dim
from lanewise._operations import basics as lw
from lanewise._operations.primitives import (
    along,
    as_array,
    axis_of,
    is_at_least,
    require,
    resized,
    steps,
    unfilled,
    widened,
)
from lanewise._values.dtypes import DType, as_dtype, is_floating

_BLOCK = 2048  # A long line is summed in blocks, which cores share, and which keep it accurate.
_FEWEST_BLOCKS = 16
_LANES = 64  # A long product keeps this many partial ones.

_Combine = Callable[[Array, Array], Array]


def _terms(x: Array, dtype: object) -> tuple[Array, DType]:
    """In the type that they are combined in, with that of the result."""
    if dtype is not None:
        x = x.astype(as_dtype(dtype), copy=False)
    elif not is_floating(x.dtype):
        x = x.astype(lw.UInt64 if x.dtype.name.startswith("U") else lw.Int64)
    return widened(x), x.dtype


def _scan_into(out: Array, x: Array, axis: int, combine: _Combine, start: float) -> Array:
    """Gives the totals."""
    total = lw.full(resized(x.shape, axis), start, x.dtype)
    for step in steps(x.shape[axis]):
        total[...] = combine(total, x[along(axis, step)])
        out[along(axis, step)] = total
    return total


def _start_of_sum(x: Array) -> float:
    return -0.0 if is_floating(x.dtype) else 0


def _sum_into(out: Array, x: Array, axis: int) -> None:
    length, zero = x.shape[axis], _start_of_sum(x)
    if not is_at_least(length, _FEWEST_BLOCKS * _BLOCK):
        _scan_into(out, x, axis, lw.add, zero)
        return
    count = length // _BLOCK
    shape = resized(x.shape, axis, count, _BLOCK)
    head, tail = (along(axis, slice(*part)) for part in ((count * _BLOCK,), (count * _BLOCK, None)))
    blocks, rest = out[head].reshape(shape), out[tail]
    totals = _scan_into(blocks, x[head].reshape(shape), axis + 1, lw.add, zero)
    # Each offset is just the last sum before it, so sums of positive terms never fall.
    offsets = unfilled(resized(x.shape, axis, count + 1), x.dtype)
    offsets[along(axis, 0)] = zero
    _scan_into(offsets[along(axis, slice(1, None))], totals, axis, lw.add, zero)
    blocks += offsets[along(axis, slice(count))].unsqueeze(axis + 1)
    _scan_into(rest, x[tail], axis, lw.add, zero)
    rest += offsets[along(axis, slice(count, None))]


def _cumulate(name: str, x: Array, axis: object, dtype: object, include_initial: bool) -> Array:
    x = as_array(x)
    require(axis is not None or x.ndim <= 1, f"{name}: an array of several axes needs axis=")
    x, kept = _terms(x[None] if x.ndim == 0 else x, dtype)
    number = axis_of(name, x, 0 if axis is None else axis)
    extra, is_sum = int(bool(include_initial)), name.endswith("sum")
    out = unfilled(resized(x.shape, number, x.shape[number] + extra), x.dtype)
    if extra:
        out[along(number, 0)] = int(not is_sum)
    rest = out[along(number, slice(extra, None))]
    if is_sum:
        _sum_into(rest, x, number)
    else:
        _scan_into(rest, x, number, lw.multiply, 1)
    return out.astype(kept, copy=False)


@built_in
def cumulative_sum(
    x: Operand, /, *, axis: int | None = None, dtype: object = None, include_initial: bool = False
) -> Array:
    """The running sums along an axis, of the type that `sum` gives. They may start with a 0."""
    return _cumulate("cumulative_sum", x, axis, dtype, include_initial)


@built_in
def cumulative_prod(
    x: Operand, /, *, axis: int | None = None, dtype: object = None, include_initial: bool = False
) -> Array:
    """The running products along an axis, of `prod`'s type. They may start with a 1."""
    return _cumulate("cumulative_prod", x, axis, dtype, include_initial)


@built_in
def cumsum(x: Operand, axis: int | None, reverse: bool, dtype: object) -> Array:
    x = as_array(x)
    if axis is None:
        x, axis = x.flatten(), 0
    if not reverse:
        return _cumulate("cumsum", x, axis, dtype, False)
    backward = along(axis_of("cumsum", x, axis), slice(None, None, -1))
    return _cumulate("cumsum", x[backward], axis, dtype, False)[backward]


@built_in
def cumprod(
    x: Operand, /, axis: int | None = None, *, dtype: object = None, dim: int | None = None
) -> Array:
    """The running products along an axis, or of the flattened array without one."""
    axis = axis_or_dim(axis, dim)
    x = as_array(x)
    return _cumulate("cumprod", x.flatten() if axis is None else x, axis, dtype, False)


def _product_along(x: Array, axis: int) -> Array:
    """The axis stays, with length 1."""
    length = x.shape[axis]
    total = lw.ones(resized(x.shape, axis, 1), x.dtype)
    if axis == x.ndim - 1 and is_at_least(length, _FEWEST_BLOCKS * _LANES):
        count = length // _LANES
        rows = x[..., : count * _LANES].reshape(resized(x.shape, axis, count, _LANES))
        x = lw.concat([_product_along(rows, axis)[..., 0, :], x[..., count * _LANES :]], axis)
    for step in steps(x.shape[axis]):
        total *= x[along(axis, step)].unsqueeze(axis)
    return total


@built_in
def prod(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    dtype: object = None,
    keepdims: bool = False,
    dim: Axes = None,
    keepdim: bool | None = None,
) -> Array:
    """The product over axes. Integers and bools widen to 64 bits, unless there is a `dtype`."""
    x, kept = _terms(as_array(x), dtype)
    axis = axis_or_dim(axis, dim)
    named: Any = (
        range(x.ndim) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    )
    axes = sorted(axis_of("prod", x, each) for each in named)
    require(len(set(axes)) == len(axes), f"prod: {axis} names an axis twice")
    for number in reversed(axes):
        x = _product_along(x, number)
    return (x if keepdims or keepdim else x.squeeze(axes)).astype(kept)


@built_in
def diff(
    x: Array, /, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    """Each element less the one before it, `n` times over. For bools, whether the two differ."""
    x = as_array(x)
    number = axis_of("diff", x, axis)
    require(hasattr(n, "__index__") and n >= 0, f"diff: n is an int of at least 0, not {n!r}")

    def as_edge(edge: Operand) -> Array:
        if getattr(edge, "ndim", 0) > 0:
            return edge
        return lw.where(True, edge, lw.zeros(resized(x.shape, number, 1), x.dtype))

    if n > 0 and (prepend is not None or append is not None):
        x = lw.concat([as_edge(each) for each in (prepend, x, append) if each is not None], number)
    for _ in range(n):
        later, earlier = x[along(number, slice(1, None))], x[along(number, slice(-1))]
        x = later != earlier if x.dtype is lw.Bool else later - earlier
    return x.copy() if n == 0 else x
