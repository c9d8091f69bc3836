"""`holder[index]`, for tensors, tuples and dicts."""

from __future__ import annotations

import operator
from typing import Any

from lanewise._core import Value
from lanewise._reader import blocks, limits
from lanewise._reader.branches import choose
from lanewise._reader.constants import constant_int, unroll_for
from lanewise._reader.names import adopt
from lanewise._reader.pointers import Element, as_index
from lanewise._reader.questions import ask_at_each_launch
from lanewise._reader.state import Reader
from lanewise._reader.values import Conflict, Keywords, Number, Pointer, describe, is_float
from lanewise._values.errors import CompileIndexError, CompileKeyError, CompileTypeError


def _pick(reader: Reader, items: tuple[object, ...], index: Number, first: int) -> Any:
    """`items[index - first]`, by halving."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    low = _pick(reader, items[:half], index, first)
    high = _pick(reader, items[half:], index, first + half)
    is_low = reader.build.apply("lt", index, first + half)
    return choose(reader, is_low, lambda: low, lambda: high)


def _index_at_run_time(reader: Reader, items: tuple[object, ...], index: Value) -> object:
    build, length = reader.build, len(items)
    build.require_scalar(index, "a tuple's index")
    position = build.to_index(index, "a tuple's index")
    unroll_for(reader, index)
    if not 0 < length <= limits.MAX_UNROLLED_ITERATIONS:
        constant_int(reader, index, f"the index of a tuple of {length}", "Use a tensor.")
    reader.steps_left -= 4 * length
    reader.check_expansion()
    is_within = build.apply(
        "and", build.apply("le", -length, position), build.apply("lt", position, length)
    )
    reader.require(is_within, f"the index is out of range for a tuple of {length}")
    from_start = build.where(
        build.apply("lt", position, 0), build.apply("add", position, length), position
    )
    picked = _pick(reader, items, from_start, 0)
    if isinstance(picked, Conflict):
        constant_int(reader, index, "the index of a tuple of unlike values")
    return picked


def _index_tuple(reader: Reader, items: tuple[object, ...], index: object) -> object:
    if isinstance(index, slice):
        parts = (index.start, index.stop, index.step)
        bounds = [None if n is None else constant_int(reader, n, "a slice's bound") for n in parts]
        if bounds[2] == 0:
            reader.fail(CompileIndexError, "a slice's step cannot be zero")
        return items[slice(*bounds)]
    if is_float(index):
        index = as_index(reader, index, "a tuple's index")
    if isinstance(index, Value) and reader.build.constant_of(index) is None:
        return _index_at_run_time(reader, items, index)
    position = constant_int(reader, index, "a tuple's index")
    if not -len(items) <= position < len(items):
        reader.fail(CompileIndexError, f"index {position} is out of range for {describe(items)}")
    return items[position]


def _index_dict(reader: Reader, holder: dict[str, object], key: object) -> object:
    if not isinstance(key, str):
        reader.fail_type("a dict's key", "a str", key)
    if key not in holder:
        reader.fail(CompileKeyError, f"the dict has no key {key!r}")
    if isinstance(holder, Keywords):
        return holder[key]
    if type(holder).__getitem__ is not dict.__getitem__:
        return adopt(reader, ask_at_each_launch(reader, operator.getitem, holder, key))
    reader.depend(holder, key, holder[key])
    return adopt(reader, holder[key])


def element_of(reader: Reader, pointer: Pointer, index: object) -> Element:
    indices = index if isinstance(index, tuple) else (index,)
    if any(isinstance(each, slice) or each is ... for each in indices):
        cause = "a tensor cannot be sliced in a kernel"
        reader.fail(CompileTypeError, cause, "Index with a block: X[start + lw.arange(n)].")
    return Element(reader, pointer, index)


def _adds_axes(index: object) -> bool:
    return any(each is None for each in (index if isinstance(index, tuple) else (index,)))


def subscript(reader: Reader, holder: object, index: object) -> object:
    if isinstance(holder, Pointer) and isinstance(holder.offset, Value) and _adds_axes(index):
        offset = blocks.subscript(reader, holder.offset, index)
        return Pointer(holder.buffers, holder.selector, offset)
    if isinstance(holder, Pointer):
        return element_of(reader, holder, index).load()
    if isinstance(holder, tuple):
        return _index_tuple(reader, holder, index)
    if isinstance(holder, dict):
        return _index_dict(reader, holder, index)
    if isinstance(holder, Value) and holder.shape:
        return blocks.subscript(reader, holder, index)
    if isinstance(holder, Value):
        mend = "Give all of a tensor's indices at once: X[i, j]."
        reader.fail(CompileTypeError, f"{describe(holder)} cannot be indexed", mend)
    reader.fail_type("what is indexed", "a tensor argument, an array or a tuple", holder)
