"""Searches, scans, sorting and random numbers, in terms of the ops on blocks.

Those without a `reader` are helpers in the kernel language.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from lanewise._arrays import language as lw
from lanewise._reader import blocks
from lanewise._reader.calls import Builtin, call, inline
from lanewise._reader.state import Reader
from lanewise._reader.values import Keywords, Method, Number, is_float, shape_of
from lanewise._values.dtypes import Float32, UInt32, UInt64
from lanewise._values.errors import CompileTypeError

_Members = list[Number]


def _inline(helper: Any, reader: Reader, *arguments: object) -> object:
    return inline(reader, helper, arguments, Keywords())


class _Combiner:
    """The user's function, and the blocks that it runs along."""

    def __init__(self, reader: Reader, x: object, axis: object, function: object) -> None:
        self._reader, self._function, self._is_tuple = reader, function, isinstance(x, tuple)
        given = [reader.number(each, "what is combined") for each in self._members_of(x)]
        self.shape = reader.build.common_shape(given)
        self.axis = blocks.axis_of(reader, axis, len(self.shape))
        self.members = [blocks.broadcast_to(reader, each, self.shape) for each in given]

    def _members_of(self, value: Any) -> tuple[object, ...]:
        return value if self._is_tuple and isinstance(value, tuple) else (value,)

    def result(self, members: _Members) -> object:
        return tuple(members) if self._is_tuple else members[0]

    def sliced(self, members: _Members, part: slice | int) -> _Members:
        return [blocks.sliced(self._reader, each, self.axis, part) for each in members]

    def combine(self, earlier: _Members, later: _Members) -> _Members:
        reader = self._reader
        result = call(reader, self._function, [*earlier, *later], Keywords())
        reader.refuse_conflict(result)
        if len(members := self._members_of(result)) != len(later):
            cause = f"the combiner must give {len(later)} values, not {len(members)}"
            reader.fail(CompileTypeError, cause)
        numbers = (reader.number(each, "the combiner's result") for each in members)
        return [blocks.broadcast_to(reader, each, shape_of(later[0])) for each in numbers]


def reduce(reader: Reader, x: object, axis: object, combine: object, keepdims: object) -> object:
    """Neighbours are combined in pairs, so the order of the elements is kept."""
    combiner = _Combiner(reader, x, axis, combine)
    keeps = blocks.constant_flag(reader, keepdims, "keepdims")
    members, length = combiner.members, combiner.shape[combiner.axis]
    left_over: list[_Members] = []
    while length > 1:
        if length % 2:
            left_over.append(combiner.sliced(members, slice(-1, None)))
        evens, odds = (combiner.sliced(members, slice(at, length // 2 * 2, 2)) for at in (0, 1))
        members, length = combiner.combine(evens, odds), length // 2
    for last in reversed(left_over):
        members = combiner.combine(members, last)
    return combiner.result(members if keeps else combiner.sliced(members, 0))


def associative_scan(
    reader: Reader, x: object, axis: object, combine: object, reverse: object
) -> object:
    """At each step, an element takes in the result so far of one that lies twice as far back."""
    build, combiner = reader.build, _Combiner(reader, x, axis, combine)
    step = -1 if blocks.constant_flag(reader, reverse, "reverse") else 1
    direction, distance = slice(None, None, step), 1
    members = combiner.sliced(combiner.members, direction)
    position = blocks.coordinate(reader, combiner.shape, combiner.axis)
    while distance < combiner.shape[combiner.axis]:
        back = build.apply("max", build.apply("sub", position, distance), 0)
        earlier = [blocks.pick(reader, each, combiner.axis, back) for each in members]
        pairs = zip(members, combiner.combine(earlier, members), strict=True)
        is_done = build.apply("lt", position, distance)
        members, distance = [build.where(is_done, old, new) for old, new in pairs], 2 * distance
    return combiner.result(combiner.sliced(members, direction))


def _sorting_network(x: Any, position: Any, length: int, descending: bool, pick: Any) -> Any:
    """Bitonic, with every comparison in one direction, so absent elements need none."""
    span = 2
    while span < 2 * length:
        flipped, step = span - 1, span // 2
        while step > 0:
            partner = lw.where(position ^ flipped < length, position ^ flipped, position)
            other = pick(x, partner)
            takes_lesser = (position < partner) != descending
            first, second = lw.where(takes_lesser, other, x), lw.where(takes_lesser, x, other)
            x = lw.where((first < second) | ((second != second) & (first == first)), other, x)
            step //= 2
            flipped = step
        span *= 2
    return x


def sort(reader: Reader, x: object, axis: object, descending: object) -> object:
    block, shape = reader.number(x, "what is sorted"), shape_of(x)
    number = blocks.axis_of(reader, axis, len(shape))

    def pick(reader: Reader, along: int, block: Number, indices: Number) -> Number:
        return blocks.pick(reader, block, along, indices)

    position = blocks.coordinate(reader, shape, number)
    method = Method(Builtin("pick", pick), number)
    descends = blocks.constant_flag(reader, descending, "descending")
    return _inline(_sorting_network, reader, block, position, shape[number], descends, method)


def philox(seed: Any, counter: Any) -> tuple[Any, Any, Any, Any]:
    seed, counter = lw.cast(seed, UInt64), lw.cast(counter, UInt64)
    key_low, key_high = lw.cast(seed, UInt32), lw.cast(seed >> 32, UInt32)
    a, b = lw.cast(counter, UInt32), lw.cast(counter >> 32, UInt32)
    c = d = lw.cast(0, UInt32)
    for _ in (0,) * 10:
        first, second = lw.cast(a, UInt64) * 0xD2511F53, lw.cast(c, UInt64) * 0xCD9E8D57
        a, b = lw.cast(second >> 32, UInt32) ^ b ^ key_low, lw.cast(second, UInt32)
        c, d = lw.cast(first >> 32, UInt32) ^ d ^ key_high, lw.cast(first, UInt32)
        key_low, key_high = key_low + 0x9E3779B9, key_high + 0xBB67AE85
    return a, b, c, d


def _fraction(word: Any) -> Any:
    return lw.cast(word >> 8, Float32) * 2.0**-24


def philox_uniform(seed: Any, counter: Any) -> Any:
    return _fraction(philox(seed, counter)[0])


def philox_normal(seed: Any, counter: Any) -> Any:
    """By Box and Muller's transform."""
    words = philox(seed, counter)
    radius = lw.sqrt(-2 * lw.log(1 - _fraction(words[0])))
    return radius * lw.cos(2 * math.pi * _fraction(words[1]))


def _draw(helper: Any, reader: Reader, *arguments: object) -> object:
    if any(is_float(reader.number(each, "a seed or counter")) for each in arguments):
        reader.fail(CompileTypeError, "a seed and a counter are integers")
    return _inline(helper, reader, *arguments)


BUILDERS: dict[str, Callable[..., object]] = {
    **{each.__name__: each for each in (reduce, associative_scan, sort)},
    **{each.__name__: partial(_draw, each) for each in (philox, philox_uniform, philox_normal)},
}
