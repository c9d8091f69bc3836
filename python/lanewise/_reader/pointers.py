"""Pointers and the accesses through them. The IR has buffers and indices, but no pointers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from lanewise._core import Value
from lanewise._reader.branches import choose
from lanewise._reader.state import Reader
from lanewise._reader.values import (
    Buffer,
    Number,
    Pointer,
    describe,
    is_float,
    is_number,
    is_wide,
    wide_to_float,
)
from lanewise._values.dtypes import Bool, DType, Int64, is_floating
from lanewise._values.errors import CompileAttributeError, CompileTypeError, CompileValueError

ATTRIBUTES = ("shape", "size", "ndim", "dtype")


def pointer_to(buffer: Buffer) -> Pointer:
    return Pointer((buffer,), buffer.number)


def require_pointer(reader: Reader, value: object, role: str) -> Pointer:
    if not isinstance(value, Pointer):
        reader.fail_type(role, "a pointer, such as X + i", value)
    return value


def offset_of(pointer: Pointer) -> Number:
    return 0 if pointer.offset is None else pointer.offset


def as_index(reader: Reader, value: object, role: str) -> Number:
    """A number where an integer is needed. A float stays one unless the dialect truncates it."""
    number = reader.number(value, role)
    if reader.dialect.truncates_indices and is_float(number):
        return reader.build.cast(number, Int64._code)
    return number


def to_index(reader: Reader, value: object, role: str) -> Number:
    if is_wide(value):
        reader.fail(CompileValueError, f"{role} does not fit in 64 bits")
    return reader.build.to_index(as_index(reader, value, role), role)


def advance(reader: Reader, pointer: Pointer, distance: object, op: str = "add") -> Pointer:
    offset = to_index(reader, distance, "a pointer's offset")
    if pointer.offset is not None or op == "sub":
        offset = reader.build.apply(op, offset_of(pointer), offset)
    return Pointer(pointer.buffers, pointer.selector, offset)


def offsets_in_one_buffer(reader: Reader, left: Pointer, right: Pointer) -> tuple[Number, Number]:
    in_one_buffer = reader.build.apply("eq", left.selector, right.selector)
    cause = f"{describe(left)} and {describe(right)} have no distance or order"
    if in_one_buffer is False:
        reader.fail(CompileTypeError, cause)
    reader.require(in_one_buffer, cause)
    return offset_of(left), offset_of(right)


def are_equal(reader: Reader, left: Pointer, right: Pointer) -> Number:
    """Two parameters are never equal, even if the launch passes one tensor for both."""
    apply = reader.build.apply
    same_offset = apply("eq", offset_of(left), offset_of(right))
    return apply("and", apply("eq", left.selector, right.selector), same_offset)


def arithmetic(reader: Reader, op: str, left: object, right: object) -> Pointer | Number | None:
    """None if the operator does not apply."""
    if isinstance(left, Pointer) and is_number(right) and op in ("add", "sub"):
        return advance(reader, left, right, op)
    if isinstance(right, Pointer) and is_number(left) and op == "add":
        return advance(reader, right, left)
    if isinstance(left, Pointer) and isinstance(right, Pointer) and op == "sub":
        return reader.build.apply("sub", *offsets_in_one_buffer(reader, left, right))
    return None


def with_buffer(reader: Reader, pointer: Pointer, use: Callable[[Buffer], object]) -> Any:
    """Builds `use` for each buffer that the pointer may be in, and runs the right one."""
    if len(pointer.buffers) == 1:
        return use(pointer.buffers[0])

    def among(buffers: Sequence[Buffer]) -> object:
        if len(buffers) == 1:
            return use(buffers[0])
        is_first = reader.build.apply("eq", pointer.selector, buffers[0].number)
        return choose(reader, is_first, lambda: use(buffers[0]), lambda: among(buffers[1:]))

    result = among(pointer.buffers)
    reader.refuse_conflict(result, f"for {pointer.name}, this")
    return result


def storable(reader: Reader, value: object, dtype: DType, role: str) -> Number:
    """Checks a number that is about to become a `dtype`. A wide int wraps only to an integer."""
    number = reader.number(value, role)
    if is_wide(number):
        return True if dtype is Bool else wide_to_float(number) if is_floating(dtype) else number
    return number


def check_one_place_each(reader: Reader, indices: list[Number], others: list[Number]) -> None:
    """Places that were broadcast would each be written several times."""
    places = reader.build.common_shape(indices)
    shape = reader.build.common_shape([*indices, *others])
    if 1 < math.prod(places) < math.prod(shape):
        cause = (
            f"a block of the shape {tuple(shape)} cannot go to places of the shape {tuple(places)}"
        )
        reader.fail(CompileTypeError, cause, "Give the pointers that shape, or reduce the block.")


def _rank(reader: Reader, buffer: Buffer) -> int:
    if buffer.rank is None:
        return 1
    reader.build.use_rank(buffer.value, buffer.rank)
    return buffer.rank


def _shape(reader: Reader, buffer: Buffer) -> tuple[Number, ...]:
    if buffer.rank is None:
        return (reader.build.size(buffer.value),)
    axes = range(_rank(reader, buffer))
    return tuple(reader.build.query("extent", [buffer.value], [axis]) for axis in axes)


def _require_whole(reader: Reader, pointer: Pointer, what: str) -> None:
    if pointer.offset is not None:
        cause = f"a pointer into {pointer.name} has no {what}: only the tensor itself has"
        reader.fail(CompileTypeError, cause)


def attribute(reader: Reader, pointer: Pointer, name: str) -> Any:
    if name not in ATTRIBUTES:
        cause = f"{pointer.name} has no attribute '{name}' in a kernel"
        reader.fail(CompileAttributeError, cause, f"It has {', '.join(ATTRIBUTES)}.")
    if name == "dtype":
        return with_buffer(reader, pointer, lambda buffer: buffer.dtype)
    _require_whole(reader, pointer, name)
    if name == "size":
        return with_buffer(reader, pointer, lambda buffer: reader.build.size(buffer.value))
    query = _rank if name == "ndim" else _shape
    return with_buffer(reader, pointer, lambda buffer: query(reader, buffer))


class Element:
    """What `X[i]`, `X[i, j]` or a pointer names: one element, or a block of them."""

    def __init__(self, reader: Reader, pointer: Pointer, index: object = ...) -> None:
        self._reader = reader
        self._pointer = pointer
        self._has_axes = isinstance(index, tuple) and len(index) != 1
        if isinstance(index, tuple) and self._has_axes:
            _require_whole(reader, pointer, "axes")
            self._indices = [to_index(reader, each, "an index") for each in index]
            return
        if index is not ...:
            index = index[0] if isinstance(index, tuple) else index
            pointer = advance(reader, pointer, to_index(reader, index, "an index"))
        self._indices = [offset_of(pointer)]

    def _indices_in(self, buffer: Buffer) -> list[Number]:
        if self._has_axes and (rank := _rank(self._reader, buffer)) != len(self._indices):
            self._reader.fail(
                CompileTypeError,
                f"'{buffer.name}' has {rank} {'axis' if rank == 1 else 'axes'}, "
                f"but {len(self._indices)} indices are given",
                "Give one index for each axis, or a single index in row-major order.",
            )
        return self._indices or [0]

    def load(self, mask: object = True, other: object = 0) -> Value:
        reader = self._reader
        checked_mask = reader.number(mask, "the mask")

        def load_from(buffer: Buffer) -> object:
            fallback = storable(reader, other, buffer.dtype, "`other`")
            return reader.build.load(buffer.value, self._indices_in(buffer), checked_mask, fallback)

        loaded: Value = with_buffer(reader, self._pointer, load_from)
        return loaded

    def store(self, value: object, mask: object = True) -> None:
        reader = self._reader
        checked_mask = reader.number(mask, "the mask")

        def store_to(buffer: Buffer) -> None:
            stored = storable(reader, value, buffer.dtype, "a stored value")
            check_one_place_each(reader, self._indices, [stored, checked_mask])
            buffer.writes += 1
            reader.build.store(buffer.value, self._indices_in(buffer), stored, checked_mask)

        with_buffer(reader, self._pointer, store_to)

    def update(
        self,
        symbol: str,
        operand: Callable[[], object],
        combine: Callable[[Number, object], object],
    ) -> None:
        """An augmented assignment, which is one step however many threads meet at the element."""
        reader = self._reader
        buffers, target = self._pointer.buffers, reader.node
        # Python reads the element first. With a choice of buffers, each load joins its store.
        early = self.load() if len(buffers) == 1 else None
        writes = [buffer.writes for buffer in buffers]
        value = operand()
        if early is None and writes != [buffer.writes for buffer in buffers]:
            reader.at(target)
            reader.fail(
                CompileValueError,
                f"the right side of this {symbol} may write what it updates",
                "Assign the right side to a variable first.",
            )

        def update_in(buffer: Buffer) -> None:
            old = early or reader.build.load(buffer.value, self._indices_in(buffer), True, 0)
            new = storable(reader, combine(old, value), buffer.dtype, "a stored value")
            check_one_place_each(reader, self._indices, [new])
            buffer.writes += 1
            reader.build.write_back(old, new, symbol)

        with_buffer(reader, self._pointer, update_in)
