"""Stable sorts, the greatest few, and searches. A NaN counts as the greatest number."""

from __future__ import annotations

from typing import Any

from lanewise import _core
from lanewise._arrays.function import Array, Operand, built_in
from lanewise._arrays.spellings import ValuesAndIndices, axis_or_dim
from lanewise._operations import basics as lw
from lanewise._operations.primitives import (
    as_array,
    axis_of,
    bitcast,
    is_at_least,
    positions,
    put_along,
    require,
    steps,
    take_along,
    unfilled,
    widened,
)
from lanewise._operations.rearranging import moveaxis
from lanewise._operations.scans import cumulative_sum
from lanewise._values.dtypes import DType, is_floating

_UNSIGNED = {1: lw.UInt8, 2: lw.UInt16, 4: lw.UInt32, 8: lw.UInt64}
_SHORT_LINE = 128  # Up to here, comparing every pair in vectors beats counting digits.
_DIGIT_BITS = 8
_BLOCKS = (1024, 128, 16)  # For `topk`.
_SEARCH_DEPTHS = range(4, 64, 4)


def _keys(x: Array, is_descending: bool) -> Array:
    """Unsigned integers that rise as the elements are to follow one another."""
    x = widened(x)
    unsigned = _UNSIGNED[x.itemsize]
    sign = lw.full((), 2 ** (8 * x.itemsize - 1), unsigned)
    if is_floating(x.dtype):
        bits = bitcast(x, unsigned)
        keys = lw.where(x < 0, ~bits, bits | sign)  # So that -0 is 0.
        keys = lw.where(lw.isnan(x), ~lw.zeros((), unsigned), keys)
    else:
        keys = x.astype(unsigned) ^ sign if x.dtype.name.startswith("I") else x.astype(unsigned)
    return ~keys if is_descending else keys


def _order_by_ranks(keys: Array) -> Array:
    length = keys.shape[-1]
    places = positions(length, lw.Int32)
    ranks = lw.zeros(keys.shape, lw.Int32)
    for step in steps(length):
        other = keys[..., step, None]
        ranks += lw.where(places > step, other <= keys, other < keys).astype(lw.Int32)
    order = unfilled(keys.shape, lw.Int64)
    for step in steps(length):
        put_along(order, ranks[..., step, None], step, -1)
    return order


def _order_by_digits(keys: Array, counter: DType) -> Array:
    """A radix sort, from the lowest digit. `counter` can hold the length."""
    *batch, length = keys.shape
    shifts = range(0, 8 * keys.itemsize, _DIGIT_BITS)

    def digit(key: Array, shift: int) -> Array:
        return (key >> shift) & (2**_DIGIT_BITS - 1)

    keys, order = keys._stored(), None
    counts = [lw.zeros((*batch, 2**_DIGIT_BITS), counter) for _ in shifts]
    for step in steps(length):
        for count, shift in zip(counts, shifts, strict=True):
            bucket = digit(keys[..., step, None], shift)
            put_along(count, bucket, take_along(count, bucket, -1) + 1, -1)
    for count, shift in zip(counts, shifts, strict=True):
        is_last = shift == shifts[-1]
        starts = cumulative_sum(count, axis=-1, dtype=counter) - count
        moved_keys = unfilled(keys.shape, keys.dtype)
        moved_order = unfilled(keys.shape, lw.Int64 if is_last else counter)
        for step in steps(length):
            key = keys[..., step, None]
            bucket = digit(key, shift)
            place = take_along(starts, bucket, -1)
            put_along(starts, bucket, place + 1, -1)
            put_along(moved_order, place, step if order is None else order[..., step, None], -1)
            if not is_last:
                put_along(moved_keys, place, key, -1)
        keys, order = moved_keys, moved_order
    return order


def _order(keys: Array) -> Array:
    """Along the last axis."""
    length = keys.shape[-1]
    if is_at_least(_SHORT_LINE, length):
        return _order_by_ranks(keys)
    return _order_by_digits(keys, lw.Int32 if is_at_least(2**31 - 1, length) else lw.Int64)


def _as_last(name: str, x: Operand, axis: object) -> tuple[Array, int]:
    x = as_array(x)
    number = axis_of(name, x, axis)
    return moveaxis(x, number, -1), number


@built_in
def argsort(
    x: Operand,
    /,
    axis: int = -1,
    descending: bool = False,
    *,
    stable: bool = True,
    dim: int | None = None,
) -> Array:
    """The positions that would sort each line. Equal elements always keep their order."""
    lines, number = _as_last("argsort", x, axis_or_dim(axis, dim, -1))
    return moveaxis(_order(_keys(lines, descending)), -1, number)


@built_in
def sort(x: Operand, axis: int, descending: bool, with_indices: bool) -> Array:
    lines, number = _as_last("sort", x, axis)
    order = _order(_keys(lines, descending))
    values, order = (moveaxis(each, -1, number) for each in (take_along(lines, order, -1), order))
    return ValuesAndIndices(values, order) if with_indices else values


def _first_few(lines: Array, count: Any, is_descending: bool) -> Array:
    """The first elements of a sort lie in the blocks whose own first elements come first."""
    *batch, length = lines.shape
    block = next((each for each in _BLOCKS if is_at_least(length, count * each * each // 2)), 0)
    if not block or not is_at_least(length, _SHORT_LINE + 1):
        return _order(_keys(lines, is_descending))[..., :count]
    whole = length // block * block
    blocks = lines[..., :whole].reshape(*batch, length // block, block)
    best = _order(_keys(blocks, is_descending).min(-1))[..., :count]
    best = take_along(best, _order(best.astype(lw.UInt64)), -1)
    within = (best[..., None] * block + positions(block)).reshape(*batch, count * block)
    rest = lw.broadcast_to(positions(length - whole) + whole, (*batch, length - whole))
    candidates = lw.concat([within, rest], -1)._stored()
    order = _order(_keys(take_along(lines, candidates, -1), is_descending))
    return take_along(candidates, order[..., :count], -1)


@built_in
def topk(
    x: Operand, /, k: int, axis: int = -1, largest: bool = True, *, dim: int | None = None
) -> ValuesAndIndices:
    """The `k` greatest elements of each line, or the least, in order, as `(values, indices)`."""
    lines, number = _as_last("topk", x, axis_or_dim(axis, dim, -1))
    tracer = _core.current_tracer()
    k = tracer.wrap_size(tracer.size(k))
    require(0 <= k <= lines.shape[-1], f"topk: an axis of {lines.shape[-1]} has no {k} elements")
    order = _first_few(lines, k, largest)
    parts = take_along(lines, order, -1), order
    return ValuesAndIndices(*(moveaxis(each, -1, number) for each in parts))


def _count_before(line: Array, values: Array, counts_equals: bool) -> Array:
    """A binary search without branches, so that it runs in vectors."""
    length = line.shape[0]
    found = lw.zeros(values.shape, lw.Int64)
    if length == 0:
        return found
    depth = next((each for each in _SEARCH_DEPTHS if is_at_least(2**each - 1, length)), 62)
    for step in steps(depth):
        probe = found + (lw.ones((), lw.Int64) << (depth - 1 - step))
        element = lw.take(line, lw.minimum(probe, length) - 1, axis=0)
        if counts_equals:
            is_before = (element <= values) | lw.isnan(values)
        else:
            is_before = (element < values) | (lw.isnan(values) & ~lw.isnan(element))
        found[...] = lw.where(is_before & (probe <= length), probe, found)
    return found


@built_in
def searchsorted(x1: Array, x2: Operand, /, *, side: str = "left", sorter: Array = None) -> Array:
    """Where each of `x2` would go in the sorted vector `x1`: to the left or right of its equals.

    With `sorter`, it is `x1[sorter]` that is sorted.
    """
    line = as_array(x1)
    require(line.ndim == 1, f"searchsorted: the sorted array needs one axis, not {line.shape}")
    require(side in ("left", "right"), f"searchsorted: side is 'left' or 'right', not {side!r}")
    if sorter is not None:
        require(sorter.shape == line.shape, f"searchsorted: the sorter must be {line.shape}")
        line = lw.take(line, sorter, axis=0)._stored()
    return _count_before(line, _core.current_tracer().array(x2), side == "right")


@built_in
def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` equals some element of `x2`."""
    tracer = _core.current_tracer()
    values, members = tracer.array(x1), tracer.array(x2)
    if members.ndim == 0:
        found = values == members
    elif members.size == 0:
        found = lw.zeros(values.shape, lw.Bool)
    else:
        line = sort(members.flatten(), 0, False, False)._stored()
        place = lw.minimum(_count_before(line, values, False), line.size - 1)
        found = lw.take(line, place, axis=0) == values
    return ~found if invert else found
