"""How a value passes through a branch or a loop, which take only flat lists of numbers.

A shape is what all paths agree on at compile time. `flatten` gives the numbers that are left to
run time, and `rebuild` makes the value again from them. The shape None fits a value that is unused.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lanewise._core import Builder, Paths
from lanewise._reader.values import (
    RUN_TIME_TYPES,
    UNASSIGNED,
    UNUSED,
    Buffer,
    Conflict,
    DialectValue,
    MaybeAssigned,
    Number,
    Pointer,
    describe,
    describe_shape,
    is_number,
    is_wide,
    shape_of,
    wide_to_float,
)
from lanewise._values.dtypes import Bool, Int64

Leaves = list[Number | None]


class Shape:
    """`join` gives `self` if that fits both already, and None if nothing does."""

    __slots__ = ()

    def join(self, other: Any) -> Shape | None:
        raise NotImplementedError

    def admit(self, number: Paths) -> Shape | None:
        """The same as `join`, for a shape that is no number's with one that is."""
        return None

    def describe(self) -> str:
        raise NotImplementedError

    def types(self) -> list[Paths]:
        return []

    def flatten(self, value: Any) -> Leaves:
        return []

    def rebuild(self, leaves: Iterator[Number]) -> object:
        raise NotImplementedError

    def buffers(self) -> tuple[Buffer, ...]:
        """Those that the value may point to."""
        return ()


class _Number(Shape):
    __slots__ = ("build", "extents", "paths", "type")

    def __init__(self, build: Builder, paths: Paths, extents: tuple[int, ...]) -> None:
        self.build = build
        self.extents = extents  # Of a block.
        self.paths = paths
        self.type = paths.type

    def join(self, other: _Number) -> _Number | None:
        joined = self.paths.join(other.paths)
        # One element is repeated to fit any block.
        lesser, greater = sorted((self, other), key=lambda x: (x.type.lanes, len(x.extents)))
        if joined is None or (lesser.type.lanes > 1 and self.extents != other.extents):
            return None
        is_same = joined == self.paths and greater.extents == self.extents
        return self if is_same else _Number(self.build, joined, greater.extents)

    def describe(self) -> str:
        return self.type.describe() + describe_shape(self.extents)

    def types(self) -> list[Paths]:
        return [self.paths]

    def flatten(self, value: Number) -> Leaves:
        return [wide_to_float(value) if is_wide(value) and self.type.is_float else value]

    def rebuild(self, leaves: Iterator[Number]) -> Number:
        return self.build.reshape(next(leaves), self.extents) if self.extents else next(leaves)


class _Static(Shape):
    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def join(self, other: _Static) -> Shape | None:
        by_value = isinstance(self.value, str | range) and type(other.value) is type(self.value)
        return (
            self if self.value is other.value or (by_value and self.value == other.value) else None
        )

    def describe(self) -> str:
        return repr(self.value) if isinstance(self.value, str) else describe(self.value)

    def rebuild(self, leaves: Iterator[Number]) -> object:
        return self.value


class _Conflicting(Shape):
    __slots__ = ("conflict",)

    def __init__(self, conflict: Conflict) -> None:
        self.conflict = conflict

    def rebuild(self, leaves: Iterator[Number]) -> object:
        return self.conflict


class _Tuple(Shape):
    __slots__ = ("items", "kind")

    def __init__(self, kind: type, items: list[Shape]) -> None:
        self.kind = kind  # A named tuple keeps its class.
        self.items = items

    def join(self, other: _Tuple) -> Shape | None:
        if len(self.items) != len(other.items):
            return None
        items = list(map(_join_known, self.items, other.items))
        kind = self.kind if self.kind is other.kind else tuple
        return self if items == self.items and kind is self.kind else _tuple_shape(kind, items)

    def describe(self) -> str:
        return f"a tuple of {len(self.items)}"

    def types(self) -> list[Paths]:
        return [each for item in self.items for each in item.types()]

    def flatten(self, value: tuple[object, ...]) -> Leaves:
        pairs = zip(self.items, value, strict=True)
        return [leaf for item, element in pairs for leaf in item.flatten(element)]

    def rebuild(self, leaves: Iterator[Number]) -> object:
        return tuple.__new__(self.kind, [item.rebuild(leaves) for item in self.items])

    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(buffer for item in self.items for buffer in item.buffers())


def _tuple_shape(kind: type, items: list[Shape]) -> Shape:
    conflicts = (item for item in items if isinstance(item, _Conflicting))
    return next(conflicts, None) or _Tuple(kind, items)


class _Pointer(Shape):
    __slots__ = ("candidates", "offset", "selector_type")

    def __init__(
        self, candidates: tuple[Buffer, ...], offset: _Number | None, selector_type: Paths
    ) -> None:
        self.candidates = candidates
        self.offset = offset
        self.selector_type = selector_type

    def join(self, other: _Pointer) -> Shape | None:
        offset = self.offset or other.offset
        if self.offset is not None and other.offset is not None:
            offset = self.offset.join(other.offset)
            if offset is None:
                return None
        added = tuple(buffer for buffer in other.candidates if buffer not in self.candidates)
        if offset is self.offset and not added:
            return self
        return _Pointer(self.candidates + added, offset, self.selector_type)

    def describe(self) -> str:
        lanes = self.offset.type.lanes if self.offset else 1
        return "a pointer" if lanes == 1 else f"a block of {lanes} pointers"

    def types(self) -> list[Paths]:
        selector = [self.selector_type] if len(self.candidates) > 1 else []
        return selector + (self.offset.types() if self.offset else [])

    def flatten(self, value: Pointer) -> Leaves:
        leaves: Leaves = [value.selector] if len(self.candidates) > 1 else []
        if self.offset is not None:
            leaves.append(0 if value.offset is None else value.offset)
        return leaves

    def rebuild(self, leaves: Iterator[Number]) -> object:
        selector = next(leaves) if len(self.candidates) > 1 else self.candidates[0].number
        offset = None if self.offset is None else self.offset.rebuild(leaves)
        return Pointer(self.candidates, selector, offset)

    def buffers(self) -> tuple[Buffer, ...]:
        return self.candidates


class _Maybe(Shape):
    __slots__ = ("flag_type", "inner")

    def __init__(self, inner: Shape | None, flag_type: Paths) -> None:
        self.inner = inner  # None if no path assigns it.
        self.flag_type = flag_type

    def types(self) -> list[Paths]:
        return [self.flag_type, *self.inner.types()] if self.inner else []

    def flatten(self, value: object) -> Leaves:
        if self.inner is None:
            return []
        if value is UNASSIGNED:
            return [False, *flatten(self.inner, UNUSED)]
        if isinstance(value, MaybeAssigned):
            return [value.is_assigned, *self.inner.flatten(value.value)]
        return [True, *self.inner.flatten(value)]

    def rebuild(self, leaves: Iterator[Number]) -> object:
        if self.inner is None:
            return UNASSIGNED
        is_assigned = next(leaves)
        return MaybeAssigned(self.inner.rebuild(leaves), is_assigned)

    def buffers(self) -> tuple[Buffer, ...]:
        return self.inner.buffers() if self.inner else ()


def _shape_of(build: Builder, value: object) -> Shape:
    if is_number(value):
        return _Number(build, build.paths_of(value), shape_of(value))
    if isinstance(value, DialectValue):
        return value._join_shape()
    if isinstance(value, Pointer):
        at = value.offset
        offset = None if at is None else _Number(build, build.paths_of(at), shape_of(at))
        return _Pointer(value.buffers, offset, build.any_int())
    if isinstance(value, tuple):
        return _tuple_shape(type(value), [_shape_of(build, item) for item in value])
    if value is UNASSIGNED:
        return _Maybe(None, build.paths_of(False))
    if isinstance(value, MaybeAssigned):
        return _Maybe(_shape_of(build, value.value), build.paths_of(False))
    if isinstance(value, Conflict):
        return _Conflicting(value)
    if type(value) in RUN_TIME_TYPES:
        return _Conflicting(Conflict(f"{describe(value)} made in a branch or loop that has ended"))
    return _Static(value)


def _join_known(old: Shape, new: Shape) -> Shape:
    for shape in (old, new):
        if isinstance(shape, _Conflicting):
            return shape
    if isinstance(old, _Maybe) or isinstance(new, _Maybe):
        maybe = old if isinstance(old, _Maybe) else new
        assert isinstance(maybe, _Maybe)
        first, second = (each.inner if isinstance(each, _Maybe) else each for each in (old, new))
        inner = _join_known(first, second) if first and second else first or second
        if isinstance(inner, _Conflicting):
            return inner
        return old if maybe is old and inner is first else _Maybe(inner, maybe.flag_type)
    if type(old) is type(new):
        joined = old.join(new)
    else:
        number, other = (old, new) if isinstance(old, _Number) else (new, old)
        joined = other.admit(number.paths) if isinstance(number, _Number) else None
    if joined is not None:
        return joined
    return _Conflicting(Conflict(f"{old.describe()} on one path and {new.describe()} on another"))


def widen(build: Builder, shape: Shape | None, value: object) -> Shape | None:
    """A shape that also fits `value`. It is `shape` itself if that does."""
    if value is UNUSED:
        return shape
    own = _shape_of(build, value)
    return own if shape is None else _join_known(shape, own)


def flatten(shape: Shape, value: object) -> Leaves:
    return [None] * len(shape.types()) if value is UNUSED else shape.flatten(value)


def retypes(build: Builder, shape: Shape, value: object) -> bool:
    """Whether a number in `value` takes a type whose arithmetic means something else."""
    for leaf, paths in zip(flatten(shape, value), shape.types(), strict=True):
        if leaf is None or type(leaf) is float:
            continue
        codes = build.type_of(leaf).code, paths.type.code
        if codes[0] not in (codes[1], build.type_of(0.0).code) and codes != (
            Bool._code,
            Int64._code,
        ):
            return True
    return False
