"""Reductions, scans, sorting and histograms."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any

from lanewise._arrays import block_language
from lanewise._reader import blocks
from lanewise.compat.triton.language import _types as types
from lanewise.compat.triton.language._arithmetic import rounded, where, without_bfloat16
from lanewise.compat.triton.language._casts import convert, type_from
from lanewise.compat.triton.language._loops import Elements, repeat
from lanewise.compat.triton.language._reading import build, call_native, current, reader
from lanewise.compat.triton.language._shapes import (
    axis_of,
    block_shape,
    broadcast_all,
    constant_int,
    flip,
    position_along,
    ravel,
    reshape,
    sliced,
    zeros,
)
from lanewise.compat.triton.language._tensor import Facts, tensor, to_tensor
from lanewise.compat.triton.language._types import float32, int32, int64


def _reducing(
    values: tuple[Any, ...], axis: Any, keep_dims: bool, along: Callable[..., Any]
) -> tuple[Any, ...]:
    """`along` takes an axis and the blocks, and gives results with one element on that axis."""
    shape = list(values[0].shape)
    if axis is None:
        number, values, shape = 0, tuple(map(ravel, values)), [1] * len(shape) * keep_dims
    else:
        number = axis_of(axis, len(shape))
        shape[number : number + 1] = [1] * keep_dims
    return tuple(reshape(each, tuple(shape)) for each in along(number, *values))


def _summed(input: Any, dtype: Any) -> Any:
    x = to_tensor(input)
    if dtype is None and x.dtype.is_int() and x.dtype.int_bitwidth < 32:
        dtype = types.get_int_dtype(32, x.dtype.is_int_signed())
    return x if dtype is None else convert(x, type_from(dtype))


def _total(op: str, axis: int, x: Any) -> Any:
    raw = blocks.along_axis(reader(), op, x._spread()._raw, axis)
    return tensor(raw, int32, Facts()) if x.dtype is int32 else rounded(raw, x.dtype)


def sum(input: Any, axis: Any = None, keep_dims: bool = False, dtype: Any = None) -> Any:
    x = _summed(input, dtype)
    return _reducing((x,), axis, keep_dims, lambda *line: [_total("axis_sum", *line)])[0]


def cumsum(input: Any, axis: Any = 0, reverse: bool = False, dtype: Any = None) -> Any:
    x = _summed(without_bfloat16(input), dtype)
    number = axis_of(axis, len(x.shape))
    if reverse:
        return flip(_total("prefix_sum", number, flip(x, number)), number)
    return _total("prefix_sum", number, x)


def _extreme(op: str, axis: int, x: Any) -> Any:
    """It ignores a NaN, unless there is nothing else."""
    if x.dtype.is_int():
        return tensor(blocks.along_axis(reader(), f"axis_{op}", x._exact(), axis), x.dtype)
    # These integers are in the order of the floats. The two at the ends stand for NaNs.
    kind = x.dtype if x.dtype is types.float64 else float32
    word = types.get_int_dtype(kind.primitive_bitwidth, False)
    top, value = word.int_bitwidth - 1, convert(x, kind)
    bits = value.to(word, bitcast=True)
    key = where(
        value == value, bits ^ (-(bits >> top) | 1 << top), 0 if op == "max" else (2 << top) - 1
    )
    best = _extreme(op, axis, key)
    return tensor((best ^ ((best >> top) - 1 | 1 << top)).to(kind, bitcast=True)._raw, x.dtype)


def _with_index(op: str, axis: int, x: Any) -> list[Any]:
    best, last = _extreme(op, axis, x), x.shape[axis] - 1
    wins = (x == best) | (best != best)
    return [best, _extreme("min", axis, where(wins, position_along(x.shape, axis), last))]


def _search(op: str, input: Any, axis: Any, return_indices: bool, keep_dims: bool) -> Any:
    x = without_bfloat16(input)
    if return_indices:
        return _reducing((x,), axis, keep_dims, lambda *line: _with_index(op, *line))
    if x.dtype.primitive_bitwidth < 32:
        x = convert(x, float32 if x.dtype.is_floating() else int32)
    return _reducing((x,), axis, keep_dims, lambda *line: [_extreme(op, *line)])[0]


def max(
    input: Any,
    axis: Any = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    return _search("max", input, axis, return_indices, keep_dims)


def min(
    input: Any,
    axis: Any = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    return _search("min", input, axis, return_indices, keep_dims)


def argmax(input: Any, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> Any:
    return _search("max", input, axis, True, keep_dims)[1]


def argmin(input: Any, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> Any:
    return _search("min", input, axis, True, keep_dims)[1]


def _members(value: Any) -> tuple[Any, ...]:
    return tuple(map(to_tensor, value if isinstance(value, tuple) else (value,)))


def _combine_along(function: Any, is_scan: bool, axis: int, *values: Any) -> list[Any]:
    """One element after another, since the user's function takes scalars and may branch on them."""
    shape = values[0].shape
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    sources = [Elements.of(each) for each in values]
    extents = shape if is_scan else (*shape[:axis], 1, *shape[axis + 1 :])
    results = [Elements(each.dtype, extents) for each in values]

    def keep(place: Any, members: Any) -> None:
        for result, member in zip(results, members, strict=True):
            result[place] = member

    def line(outer: Any, within: Any) -> tuple[()]:
        first = outer * (length * inner) + within

        def step(position: Any, *before: Any) -> tuple[Any, ...]:
            place = first + position * inner
            after = _members(current().call(function, *before, *(x[place] for x in sources)))
            if [(x.dtype, x.shape) for x in after] != [(x.dtype, ()) for x in before]:
                wanted, found = (", ".join(map(str, each)) for each in (before, after))
                raise TypeError(f"the combining function must give {wanted}, not {found}")
            if is_scan:
                keep(place, after)
            return after

        initial = [each[first] for each in sources]
        if is_scan:
            keep(first, initial)
        totals = repeat(range(1, length), step, initial)
        if not is_scan:
            keep(outer * inner + within, totals)
        return ()

    lines = range(math.prod(shape[:axis]))
    repeat(lines, lambda outer: repeat(range(inner), lambda within: line(outer, within)))
    return [each.block() for each in results]


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: bool = False) -> Any:
    values = broadcast_all(*_members(input))
    results = _reducing(
        values, axis, keep_dims, lambda *line: _combine_along(combine_fn, False, *line)
    )
    return results if isinstance(input, tuple) else results[0]


def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: bool = False) -> Any:
    values = broadcast_all(*_members(input))
    number = axis_of(axis, len(values[0].shape))

    def turn(members: Any) -> tuple[Any, ...]:
        return tuple(flip(each, number) if reverse else each for each in members)

    results = turn(_combine_along(combine_fn, True, number, *turn(values)))
    return results if isinstance(input, tuple) else results[0]


def xor_sum(input: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    return reduce(input, axis, operator.xor, keep_dims)


def reduce_or(input: Any, axis: Any, keep_dims: bool = False) -> Any:
    return reduce(input, axis, operator.or_, keep_dims)


def cumprod(input: Any, axis: Any = 0, reverse: bool = False) -> Any:
    return associative_scan(without_bfloat16(input), axis, operator.mul, reverse)


def map_elementwise(scalar_fn: Any, *args: Any, pack: int = 1) -> Any:
    values = broadcast_all(*args)
    sources, shape = [Elements.of(each) for each in values], values[0].shape
    results: list[Elements] = []
    is_single = False

    def step(first: Any) -> tuple[()]:
        nonlocal is_single
        found = current().call(scalar_fn, *(x[first + at] for x in sources for at in range(pack)))
        members, is_single = _members(found), not isinstance(found, tuple)
        results.extend(Elements(each.dtype, shape) for each in members[::pack])
        for at, member in enumerate(members):
            results[at // pack][first + at % pack] = member
        return ()

    repeat(range(0, values[0].numel, pack), step)
    return results[0].block() if is_single else tuple(each.block() for each in results)


def sort(x: Any, dim: Any = None, descending: Any = False) -> Any:
    axis = axis_of(-1 if dim is None else dim, len(x.shape))
    raw = call_native(block_language.sort, x._exact(), axis, bool(descending))
    return tensor(raw, x.dtype)


def bitonic_merge(x: Any, dim: Any = None, descending: Any = False) -> Any:
    return sort(x, dim, descending)


def topk(x: Any, k: Any, dim: Any = None, descending: Any = True) -> Any:
    axis, count = axis_of(-1 if dim is None else dim, len(x.shape)), block_shape(k)[0]
    if count > x.shape[axis]:
        raise ValueError(f"an axis of {x.shape[axis]} elements has no top {count}")
    return sliced(sort(x, axis, descending), axis, builtins.slice(count))


def histogram(input: Any, num_bins: Any, mask: Any = None) -> Any:
    if not input.dtype.is_int():
        raise TypeError(f"it counts integers, not {input.dtype}")
    bins = constant_int(num_bins, "the number of bins")
    counts, places = Elements.of(zeros(bins, int32)), convert(input, int64)
    counted = (places >= 0) & (places < bins) & convert(True if mask is None else mask, types.int1)
    build().update("reduce_sum", counts.array, places._exact(), [1], counted._raw)
    return counts.block()
