"""Loads, stores and atomics, through pointers, block pointers and tensor descriptors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from lanewise._reader import shapes
from lanewise._reader.values import Buffer, DialectValue, Number, describe
from lanewise.compat.triton.language import _types as types
from lanewise.compat.triton.language._arithmetic import binary, where
from lanewise.compat.triton.language._casts import convert, for_memory, from_memory
from lanewise.compat.triton.language._loops import repeat
from lanewise.compat.triton.language._reading import build, current, reader, refuse
from lanewise.compat.triton.language._shapes import (
    block_shape as shape_of_block,
    broadcast_to,
    constant_ints,
    full,
    position_along,
)
from lanewise.compat.triton.language._tensor import Pointer, tensor, to_tensor
from lanewise.compat.triton.language._types import int1, int64

_WILD = "a pointer that was made from an integer lies in none of the kernel's tensor arguments"


def _pointer(value: Any, writes: bool) -> Pointer:
    if not isinstance(value, Pointer):
        mend = "If an argument may be None, use it only under a constexpr `if`." * (value is None)
        refuse(f"a pointer is needed here, not {describe(value)}", mend)
    if writes and value.dtype.is_const():
        refuse("a pointer that is annotated tl.const cannot be written through")
    return value


def _mask(mask: Any) -> Number:
    return True if mask is None else convert(mask, int1)._raw


def _parts(pointer: Pointer, mask: Number) -> Iterator[tuple[Buffer, Number]]:
    """Each storage that the pointer may be in, with the lanes that are."""
    own = build()
    if type(pointer.selector) is int and pointer.selector >= 0:
        yield next(each for each in pointer.buffers if each.number == pointer.selector), mask
        return
    is_wild = own.apply("and", mask, own.apply("lt", pointer.selector, 0))
    reader().require(own.apply("not", own.reduce_block("block_max", is_wild)), _WILD)
    for buffer in pointer.buffers:
        yield buffer, own.apply("and", mask, own.apply("eq", pointer.selector, buffer.number))


def _stored(pointer: Pointer, value: Any, mask: Number) -> Number:
    kind = pointer.dtype.element_ty
    raw = for_memory(convert(convert(value, types.int8) if kind is int1 else value, kind))
    shape = build().common_shape([pointer._raw, raw, mask])
    if [each for each in shape if each > 1] != [each for each in pointer.shape if each > 1]:
        refuse(
            f"a block of the shape {shape} cannot go to pointers of the shape {list(pointer.shape)}"
        )
    return raw


class Window(DialectValue):
    """A block of a strided array: a block pointer, or else a tensor descriptor.

    The first has `offsets` of its own. The second takes them at each access, and checks each axis.
    """

    __slots__ = ("base", "block_shape", "offsets", "padding", "shape", "strides")

    def __init__(self, parts: tuple[Any, ...], block_shape: tuple[int, ...], padding: str) -> None:
        self.base, self.shape, self.strides, self.offsets = parts
        self.block_shape, self.padding = block_shape, padding

    def _describe(self) -> str:
        return f"a {'block pointer' if self.offsets else 'tensor descriptor'} of {self.block_type}"

    def _truth(self) -> Number:
        return True

    def _parts(self) -> tuple[Any, ...]:
        return self.base, self.shape, self.strides, self.offsets

    def _join_shape(self) -> shapes.Shape:
        parts = shapes.widen(build(), None, self._parts())
        assert parts is not None
        return _WindowShape(self, parts)

    @property
    def block_type(self) -> types.dtype:
        return types.block_type(self.base.dtype.element_ty, self.block_shape)

    def _locate(self, offsets: Any, checked: Any) -> tuple[Any, Any]:
        """The pointers and the mask. An offset that is a block gives a position for each lane."""
        pointers, mask = self.base, None
        for axis, offset in enumerate(_integers(offsets, len(self.shape), "offsets")):
            at = offset if offset.shape else offset + position_along(self.block_shape, axis)
            pointers = pointers + at * self.strides[axis]
            if axis in checked:
                is_inside = (at >= 0) & (at < self.shape[axis])
                mask = is_inside if mask is None else mask & is_inside
        return pointers, mask

    def _load(self, offsets: Any, checked: Any, padding: str) -> Any:
        if padding not in ("", "zero", "nan"):
            raise ValueError(f"the padding must be 'zero' or 'nan', not {padding!r}")
        if padding == "nan" and not self.block_type.scalar.is_floating():
            raise ValueError(f"{self.block_type.scalar} has no NaN to pad with")
        pointers, mask = self._locate(offsets, checked)
        return load(pointers, mask, float("nan") if padding == "nan" and mask is not None else None)


def _integers(values: Any, count: int, role: str) -> tuple[Any, ...]:
    members = [to_tensor(each) for each in (values if isinstance(values, tuple) else (values,))]
    if len(members) != count or not all(each.dtype.is_int() for each in members):
        raise ValueError(f"the {role} must be {count} integers, one for each axis")
    return tuple(convert(each, int64) for each in members)


class BlockPointer(Window):
    __slots__ = ()

    @property
    def dtype(self) -> types.dtype:
        return types.pointer_type(self.block_type)

    type = dtype

    def advance(self, offsets: Any) -> Any:
        return advance(self, offsets)

    def load(self, *arguments: Any, **keywords: Any) -> Any:
        return load(self, *arguments, **keywords)

    def store(self, *arguments: Any, **keywords: Any) -> None:
        store(self, *arguments, **keywords)


class tensor_descriptor(Window):
    __slots__ = ()

    @property
    def dtype(self) -> types.dtype:
        return self.block_type.scalar

    def _all(self, offsets: Any) -> tuple[Any, Any]:
        return self._locate(offsets, range(len(self.shape)))

    def load(self, offsets: Any) -> Any:
        return self._load(offsets, range(len(self.shape)), self.padding)

    def store(self, offsets: Any, value: Any) -> None:
        pointers, mask = self._all(offsets)
        store(pointers, value, mask)

    def gather(self, x_offsets: Any, y_offset: Any) -> Any:
        return self.load((x_offsets[:, None], y_offset))

    def scatter(self, value: Any, x_offsets: Any, y_offset: Any) -> None:
        self.store((x_offsets[:, None], y_offset), value)

    def _atomic(self, offsets: Any, value: Any, *, op: str) -> None:
        pointers, mask = self._all(offsets)
        _update(op, pointers, value, mask, "relaxed")

    atomic_add = functools.partialmethod(_atomic, op="add")
    atomic_max = functools.partialmethod(_atomic, op="max")
    atomic_min = functools.partialmethod(_atomic, op="min")
    atomic_and = functools.partialmethod(_atomic, op="and")
    atomic_or = functools.partialmethod(_atomic, op="or")
    atomic_xor = functools.partialmethod(_atomic, op="xor")


class _WindowShape(shapes.Shape):
    __slots__ = ("like", "parts")

    def __init__(self, like: Window, parts: shapes.Shape) -> None:
        self.like, self.parts = like, parts

    def join(self, other: _WindowShape) -> shapes.Shape | None:
        if (self.describe(), self.like.padding) != (other.describe(), other.like.padding):
            return None
        parts = self.parts.join(other.parts)
        return self if parts is self.parts else parts and _WindowShape(self.like, parts)

    def describe(self) -> str:
        return self.like._describe()

    def types(self) -> list[Any]:
        return self.parts.types()

    def flatten(self, value: Window) -> shapes.Leaves:
        return self.parts.flatten(value._parts())

    def rebuild(self, leaves: Iterator[Number]) -> object:
        parts: Any = self.parts.rebuild(leaves)
        return type(self.like)(parts, self.like.block_shape, self.like.padding)


def _array(base: Any, shape: Any, strides: Any, rank: int) -> tuple[Any, ...]:
    if _pointer(base, False).shape:
        refuse(f"the base must be one pointer, not {describe(base)}")
    return base, _integers(shape, rank, "shape"), _integers(strides, rank, "strides")


def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any
) -> Any:
    extents = shape_of_block(block_shape)
    if sorted(constant_ints(order, "an axis")) != list(range(len(extents))):
        raise ValueError(f"{order} is no order of {len(extents)} axes")
    start = _integers(offsets, len(extents), "offsets")
    return BlockPointer((*_array(base, shape, strides, len(extents)), start), extents, "")


def advance(base: Any, offsets: Any) -> Any:
    if not isinstance(base, BlockPointer):
        refuse(f"a block pointer is needed here, not {describe(base)}")
    steps = zip(base.offsets, _integers(offsets, len(base.offsets), "offsets"), strict=True)
    moved = tuple(binary("add", *pair) for pair in steps)
    return BlockPointer((*base._parts()[:3], moved), base.block_shape, "")


def make_tensor_descriptor(
    base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero"
) -> Any:
    extents = shape_of_block(block_shape)
    parts = (*_array(base, shape, strides, len(extents)), ())
    return tensor_descriptor(parts, extents, padding_option)


def load_tensor_descriptor(desc: Any, offsets: Any) -> Any:
    return desc.load(offsets)


def store_tensor_descriptor(desc: Any, offsets: Any, value: Any) -> None:
    desc.store(offsets, value)


def _checked_axes(pointer: Any, boundary_check: Any, *others: Any) -> tuple[int, ...]:
    axes = constant_ints(() if boundary_check is None else boundary_check, "an axis")
    if not isinstance(pointer, BlockPointer):
        if axes:
            raise ValueError("boundary_check is for block pointers. Give a mask instead")
    elif any(each is not None for each in others):
        raise ValueError("a block pointer takes boundary_check, but neither mask nor other")
    elif not set(axes) <= set(range(len(pointer.shape))):
        raise ValueError(f"{axes} are not axes of {pointer._describe()}")
    return axes


def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> Any:
    axes = _checked_axes(pointer, boundary_check, mask, other)
    if isinstance(pointer, BlockPointer):
        return pointer._load(pointer.offsets, axes, padding_option or "")
    if mask is None and other is not None:
        raise ValueError("it takes `other` only together with `mask`")
    kind = _pointer(pointer, False).dtype.element_ty
    if volatile and kind is not int1 and reader().open_loops and _waits():
        return _observe(pointer, mask, other)
    raw = 0 if other is None else for_memory(convert(other, kind))
    for buffer, lanes in _parts(pointer, _mask(mask)):
        raw = build().load(buffer.value, [pointer._raw], lanes, raw)
    return from_memory(raw, kind)


def _waits() -> bool:
    """Whether the innermost loop is a `while`, which may be waiting for another program."""
    return reader().open_loops[-1].bounds is None


def _observe(pointer: Pointer, mask: Any, other: Any) -> Any:
    """A load that the compiler cannot take out of its loop, and that sees others' atomics."""
    zeros = full(pointer.shape, 0, pointer.dtype.element_ty)
    found = _atomically("atomic_cas", pointer, [zeros, zeros], _mask(mask))
    return found if other is None else where(mask, found, convert(other, found.dtype))


def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    axes = _checked_axes(pointer, boundary_check, mask)
    if isinstance(pointer, BlockPointer):
        pointer, mask = pointer._locate(pointer.offsets, axes)
    raw = _stored(_pointer(pointer, True), value, lanes := _mask(mask))
    for buffer, own in _parts(pointer, lanes):
        build().store(buffer.value, [pointer._raw], raw, own)


def _atomically(op: str, pointer: Pointer, values: list[Any], mask: Number) -> Any:
    raws = [_stored(pointer, each, mask) for each in values]
    old: Number | None = None
    for buffer, lanes in _parts(pointer, mask):
        found = build().update(op, buffer.value, pointer._raw, raws, lanes)
        old = found if old is None or found is None else build().where(lanes, found, old)
    return None if old is None else from_memory(old, pointer.dtype.element_ty)


def _by_swapping(op: str, pointer: Pointer, value: Any, mask: Number) -> Any:
    """Each lane tries again until what it expected is what it finds."""

    def attempt(expected: Any, is_pending: Any) -> list[Any]:
        wanted = binary(op, expected, value)
        found = _atomically("atomic_cas", pointer, [wanted, expected], is_pending._raw)
        return [where(is_pending, found, expected), is_pending & (found != expected)]

    def is_unfinished(_: Any, is_pending: Any) -> Any:
        return tensor(build().reduce_block("block_max", is_pending._raw), int1)

    lanes = broadcast_to(tensor(mask, int1), pointer.shape)
    return repeat(is_unfinished, attempt, [full(pointer.shape, 0, value.dtype), lanes])[0]


def _check_order(sem: Any, scope: Any) -> None:
    if sem not in (None, "", "acquire", "release", "acq_rel", "relaxed"):
        raise ValueError(f"{sem!r} is no memory order")
    if scope not in (None, "", "gpu", "cta", "sys"):
        raise ValueError(f"{scope!r} is no scope")


def _update(op: str, pointer: Any, value: Any, mask: Any, sem: Any) -> Any:
    kind = _pointer(pointer, True).dtype.element_ty
    is_bitwise = op in ("and", "or", "xor")
    if kind.primitive_bitwidth < 16 or (is_bitwise and not kind.is_int()):
        raise TypeError(f"it does not apply to {kind}")
    operand, lanes = convert(value, kind), _mask(mask)
    is_unused = current().discarded is reader().node
    if is_unused and op != "exchange" and (sem == "relaxed" or (is_bitwise and pointer.shape)):
        return _atomically(f"reduce_{'sum' if op == 'add' else op}", pointer, [operand], lanes)
    if is_bitwise:
        return _by_swapping(op, pointer, operand, lanes)
    return _atomically(f"atomic_{op}", pointer, [operand], lanes)


def _atomic(name: str, op: str) -> Callable[..., Any]:
    def atomic(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
        _check_order(sem, scope)
        return _update(op, pointer, val, mask, sem)

    atomic.__name__ = atomic.__qualname__ = name
    return atomic


atomic_add, atomic_max, atomic_min, atomic_and, atomic_or, atomic_xor = (
    _atomic(f"atomic_{op}", op) for op in ("add", "max", "min", "and", "or", "xor")
)
atomic_xchg = _atomic("atomic_xchg", "exchange")


def atomic_cas(pointer: Any, cmp: Any, val: Any, sem: Any = None, scope: Any = None) -> Any:
    _check_order(sem, scope)
    return _atomically("atomic_cas", _pointer(pointer, True), [val, cmp], True)
