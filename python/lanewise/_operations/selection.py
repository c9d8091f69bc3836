"""The operations whose result has a shape that depends on the data. None can be fused."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from lanewise import _core
from lanewise._arrays.function import Array, Operand, built_in
from lanewise._arrays.manipulation import with_methods
from lanewise._arrays.methods import axis_number
from lanewise._arrays.reductions import Axes
from lanewise._operations import basics as lw
from lanewise._operations.primitives import as_array, positions, put_along, steps, unfilled
from lanewise._operations.rearranging import repeat_each
from lanewise._operations.scans import cumulative_sum
from lanewise._operations.scatters import scatter
from lanewise._operations.sorting import searchsorted, sort
from lanewise._values.errors import CompileTypeError


def refuse_in_trace(subject: str, other_way: str = "") -> None:
    tracer = _core.current_tracer()
    if tracer is not None:
        cause = f"{subject} gives a shape that depends on the data, which a fused function cannot"
        mend = f"{other_way}, or do it outside." if other_way else "Do it outside the function."
        tracer.fail(CompileTypeError, cause, mend)
    _core.refuse_while_recording(subject)


@built_in
def count_nonzero(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The number of elements over the axes that are not zero."""
    return as_array(x).astype(lw.Bool).sum(axis, keepdims=keepdims)


@built_in
def _compact(x: Array, count: Operand) -> Array:
    """The flat positions of that many elements that are not zero, and one more of no meaning."""
    is_kept = x.flatten().astype(lw.Bool)
    found, filled = unfilled((count + 1,), lw.Int64), lw.zeros(1, lw.Int64)
    found[count] = 0
    for step in steps(is_kept.size):
        put_along(found, filled, step, 0)  # A branch would be mispredicted.
        filled += is_kept[step]
    return found


def _flat_nonzero(x: Array) -> Array:
    count = int(count_nonzero(x))
    found = _compact(x, count)
    return found._slice(0, 0, count, 1) if isinstance(found, lw.Tensor) else found[:count]


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """For each axis, the positions of the elements that are not zero, in row-major order."""
    refuse_in_trace("nonzero")
    if not x.shape:
        raise ValueError("nonzero needs an array with at least one axis")
    rest, found = _flat_nonzero(x), []
    for size in x.shape[:0:-1]:
        found.append(lw.remainder(rest, size))
        rest = lw.floor_divide(rest, size)
    return (rest, *reversed(found))


def repeat(x: Array, repeats: int | Array, /, axis: int | None = None) -> Array:
    """Each element along an axis, or of the flattened array, repeated in place.

    `repeats` is one count for all, or an array of counts, which a fused function refuses.
    """
    if not isinstance(repeats, list | tuple) and not hasattr(repeats, "__dlpack__"):
        if not hasattr(repeats, "__index__"):
            refuse_in_trace("repeat by an array of counts")
        return repeat_each(x, operator.index(repeats), axis)
    refuse_in_trace("repeat by an array of counts")
    lines = with_methods(x).flatten() if axis is None else with_methods(x)
    length = lines.shape[axis_number(axis or 0, lines.ndim)]
    counts = lw.broadcast_to(lw.tensor(repeats, device=getattr(lines, "_device", None)), (length,))
    if length and (counts.dtype.numpy.kind not in "iu" or counts.min() < 0):
        raise ValueError("repeat: the counts must be integers of at least 0")
    if length and int(counts.max()) * length >= 2**63:
        raise MemoryError("repeat: no array can have that many elements")
    ends = cumulative_sum(counts, dtype=lw.Int64)
    places = lw.arange(int(ends[-1]) if length else 0, dtype=lw.Int64, device=counts.device)
    return lw.take(lines, searchsorted(ends, places, side="right"), axis=axis or 0)


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


@built_in
def _find_runs(x: Array) -> tuple[Array, Array, Array]:
    """The sorted elements, their positions, and which of them start a run of equal ones."""
    values, order = sort(x.flatten(), 0, False, True)
    is_first = lw.ones(values.shape, lw.Bool)
    is_first[1:] = values[1:] != values[:-1]
    return values, order, is_first


@built_in
def _number_runs(x: Array, order: Array, is_first: Array) -> Array:
    numbers = cumulative_sum(is_first) - 1
    return scatter(lw.zeros_like(order), 0, order, numbers).reshape(x.shape)


@built_in
def _measure_runs(starts: Array, length: Operand) -> Array:
    following = lw.take(starts, lw.minimum(positions(starts.size) + 1, starts.size - 1), axis=0)
    return lw.where(positions(starts.size) == starts.size - 1, length, following) - starts


def _unique(x: Array, fields: tuple[str, ...]) -> list[Any]:
    refuse_in_trace("unique")
    values, order, is_first = _find_runs(x)
    starts = _flat_nonzero(is_first)
    makers = {
        "values": lambda: lw.take(values, starts, axis=0),
        "indices": lambda: lw.take(order, starts, axis=0),
        "inverse_indices": lambda: _number_runs(x, order, is_first),
        "counts": lambda: _measure_runs(starts, len(order)),
    }
    return [makers[name]() for name in fields]


def unique_values(x: Array, /) -> Array:
    """The distinct elements, in order. Each NaN is distinct."""
    return _unique(x, ("values",))[0]


def unique_counts(x: Array, /) -> UniqueCounts:
    """`(values, counts)`: the distinct elements, and how often each occurs."""
    return UniqueCounts(*_unique(x, UniqueCounts._fields))


def unique_inverse(x: Array, /) -> UniqueInverse:
    """`(values, inverse_indices)`, such that `values[inverse_indices]` is `x`."""
    return UniqueInverse(*_unique(x, UniqueInverse._fields))


def unique_all(x: Array, /) -> UniqueAll:
    """`(values, indices, inverse_indices, counts)`. `indices` are where each value first occurs."""
    return UniqueAll(*_unique(x, UniqueAll._fields))
