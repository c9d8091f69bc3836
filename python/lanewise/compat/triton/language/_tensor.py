"""Run-time values: one of the reader's numbers, with its type in Triton.

The reader computes in 64-bit integers and in Float32, so narrower types are wrapped or rounded
after each operation. The exception is int32, in which programs compute their indices. A sum or a
product of those is left unwrapped until something could tell, so that indices stay affine.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lanewise import _core
from lanewise._reader import blocks
from lanewise._reader.shapes import Leaves, Shape
from lanewise._reader.values import Buffer, DialectValue, Number, describe, shape_of
from lanewise._values.dtypes import BY_CODE
from lanewise.compat.triton.language import _types as types
from lanewise.compat.triton.language._reading import build, reader, refuse
from lanewise.compat.triton.language._types import int32


class Facts(NamedTuple):
    """What is known of an integer before it is wrapped."""

    low: int = -(2**63)
    high: int = 2**63 - 1
    zeros: int = 0
    """How many of its lowest bits are 0."""
    counts: bool = False
    """Whether it was computed from `arange` by sums and products."""


class Ramp(NamedTuple):
    """A block that is a scalar plus `step` times the position along an axis."""

    axis: int
    step: int


def facts_of_constant(value: int) -> Facts:
    return Facts(value, value, (value & -value).bit_length() - 1 if value else 64)


def facts_of_type(kind: types.dtype) -> Facts:
    return Facts(kind.get_int_min_value(), kind.get_int_max_value()) if kind.is_int() else Facts()


class tensor(DialectValue):
    """A scalar or a block within a kernel. Its operators and methods are in `_methods`."""

    __slots__ = ("_facts", "_ramp", "_raw", "_whole", "dtype", "shape")

    def __init__(self, raw: Number, dtype: types.dtype, facts: Facts | None = None) -> None:
        if type(raw) is int and dtype.is_int():
            raw = (raw + 2**31) % 2**32 - 2**31 if dtype is int32 else raw
            facts = facts_of_constant(raw)
        self._raw = raw  # With a ramp, this and the facts are of its first element.
        self._facts = facts or facts_of_type(dtype)
        self._ramp: Ramp | None = None
        self._whole: tensor | None = None  # A ramp, spelled out.
        self.dtype: Any = dtype
        self.shape = shape_of(raw)

    @property
    def type(self) -> types.dtype:
        return types.block_type(self.dtype, self.shape) if self.shape else self.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape) or ''}"

    def __bool__(self) -> bool:
        refuse(f"{self._describe()} is not known at compile time")

    def _describe(self) -> str:
        return f"a run-time {self}"

    def _truth(self) -> Number:
        if self.numel > 1:
            refuse(f"{self._describe()} is neither true nor false", "Choose with tl.where.")
        return build().to_condition(build().reshape(self._exact(), ()))

    def _join_shape(self) -> Shape:
        facts = Facts(zeros=self._facts.zeros, counts=self._facts.counts or bool(self._ramp))
        return _TensorShape(self.dtype, self.shape, facts, self._ramp)

    def _along(self, ramp: Ramp, shape: tuple[int, ...]) -> tensor:
        """The ramp that starts at this scalar."""
        made, first, own = self._first(), self._first()._wrapped(), build()
        made._ramp, made.shape = ramp, shape
        steps = blocks.coordinate(reader(), shape, ramp.axis)
        steps = steps if ramp.step == 1 else own.apply("mul", steps, ramp.step)
        is_zero = type(first._raw) is int and first._raw == 0
        raw = own.reshape(steps if is_zero else own.apply("add", first._raw, steps), shape)
        low, high, zeros, _ = first._facts
        high += made._span()
        if made._span() < 2 ** min(zeros, 31):
            # Aligned so, the whole ramp lies on one side of any overflow.
            high = min(high, self.dtype.get_int_max_value())
        zeros = min(zeros, facts_of_constant(ramp.step).zeros)
        facts = Facts(low, high, zeros) if high < 2**63 else Facts()
        made._whole = tensor(raw, self.dtype, facts._replace(counts=True))
        return made

    def _first(self) -> tensor:
        """Of a ramp."""
        return tensor(self._raw, self.dtype, self._facts)

    def _span(self) -> int:
        return self._ramp.step * (self.shape[self._ramp.axis] - 1) if self._ramp else 0

    def _fits(self) -> bool:
        return self.dtype is not int32 or types.holds(int32, *self._spread()._facts[:2])

    def _wrapped(self) -> tensor:
        """The same, with a number that is within its type."""
        if self._fits():
            return self._first()._wrapped()._along(self._ramp, self.shape) if self._ramp else self
        plain = self._spread()
        facts = facts_of_type(int32)._replace(zeros=plain._facts.zeros)
        return tensor(build().cast(plain._raw, int32._stored._code), int32, facts)

    def _spread(self) -> tensor:
        """The same, without a ramp."""
        return self if self._whole is None else self._whole

    def _exact(self) -> Number:
        return self._spread()._wrapped()._raw

    def _rearranged(self, move: Callable[[Number], Number]) -> tensor:
        """`move` only changes where the elements stand."""
        plain = self._spread()
        return tensor(move(plain._raw), self.dtype, plain._facts)


class Pointer(tensor):
    """Offsets into some of the arguments' storages. `selector` is the `number` of each one's.

    It is -1 for a wild pointer, which lies in none, and whose offset counts from address 0.
    """

    __slots__ = ("buffers", "selector")

    def __init__(
        self, offset: Number, dtype: types.dtype, buffers: tuple[Buffer, ...], selector: Number
    ) -> None:
        if shape_of(selector):
            shape = build().common_shape([offset, selector])
            offset, selector = (blocks.broadcast_to(reader(), n, shape) for n in (offset, selector))
        super().__init__(offset, dtype)
        self.buffers = buffers
        self.selector = selector

    def _at(self, offset: Number) -> Pointer:
        return Pointer(offset, self.dtype, self.buffers, self.selector)

    def _may_be_wild(self) -> bool:
        return type(self.selector) is not int or self.selector < 0

    def _truth(self) -> Number:
        if not self._may_be_wild():
            return True
        own = build()
        return own.apply("or", own.apply("le", 0, self.selector), own.apply("ne", self._raw, 0))

    def _join_shape(self) -> Shape:
        selector_extents = shape_of(self.selector) if self._may_be_wild() else None
        return _PointerShape(self.dtype, self.shape, self.buffers, selector_extents)

    def _rearranged(self, move: Callable[[Number], Number]) -> tensor:
        selector = move(self.selector) if shape_of(self.selector) else self.selector
        return Pointer(move(self._raw), self.dtype, self.buffers, selector)


def constant(value: bool | int | float, kind: types.dtype) -> Any:
    """Of any type that memory holds as it is."""
    return tensor(
        build().cast(float(value) if kind.is_floating() else value, kind._stored._code), kind
    )


def to_tensor(x: Any) -> Any:
    """A run-time value of the type that a literal has."""
    if isinstance(x, tensor):
        return x
    if isinstance(x, _core.Value):  # Paths that each brought a literal have joined.
        kind = types.OF_NATIVE[BY_CODE[x.type.code]] if not x.type.is_float else types.float32
        return tensor(build().cast(x, kind._stored._code), kind)
    if not isinstance(x, bool | int | float):
        mend = "If an argument may be None, use it only under a constexpr `if`." * (x is None)
        refuse(f"a number or a block is needed here, not {describe(x)}", mend)
    return constant(x, types.type_of_literal(x))


def known(x: Any) -> Any:
    """The Python number that a scalar is known to hold, or else the argument itself."""
    if type(x) is not tensor or x.shape:
        return x
    value = build().constant_of(x._raw) if isinstance(x._raw, _core.Value) else x._raw
    return x if value is None else value


def carrier_of(kind: types.dtype) -> int:
    """The code of the reader's type for values of this one."""
    if kind.is_floating():
        return (types.float64 if kind is types.float64 else types.float32)._stored._code
    keeps_type = kind in (types.int1, types.uint32, types.uint64)
    return (kind if keeps_type else types.int64)._stored._code


def any_value(kind: types.dtype, shape: tuple[int, ...] = ()) -> _core.Paths:
    own = build()
    zeros = blocks.broadcast_to(reader(), own.cast(0, carrier_of(kind)), shape)
    paths = own.paths_of(zeros)
    is_int = paths.type.code == types.int64._stored._code
    return (paths.join(own.any_int()) if is_int else None) or paths


class _TensorShape(Shape):
    __slots__ = ("dtype", "extents", "facts", "paths", "ramp")

    def __init__(
        self, dtype: types.dtype, extents: tuple[int, ...], facts: Facts, ramp: Ramp | None
    ) -> None:
        self.dtype, self.extents, self.facts, self.ramp = dtype, extents, facts, ramp
        self.paths = any_value(dtype, () if ramp else extents)

    def _with(self, facts: Facts, ramp: Ramp | None) -> Shape:
        is_same = (facts, ramp) == (self.facts, self.ramp)
        return self if is_same else _TensorShape(self.dtype, self.extents, facts, ramp)

    def join(self, other: _TensorShape) -> Shape | None:
        if (self.dtype, self.extents) != (other.dtype, other.extents):
            return None
        is_alike = self.ramp == other.ramp
        zeros = min(self.facts.zeros, other.facts.zeros) if is_alike else 0
        facts = Facts(zeros=zeros, counts=self.facts.counts or other.facts.counts)
        return self._with(facts, self.ramp if is_alike else None)

    def admit(self, number: _core.Paths) -> Shape | None:
        if number.type.is_float and not self.dtype.is_floating():
            return None
        return self._with(self.facts._replace(zeros=0), None)

    def describe(self) -> str:
        return f"{self.dtype}{list(self.extents) or ''}"

    def types(self) -> list[_core.Paths]:
        return [self.paths]

    def flatten(self, value: Any) -> Leaves:
        if isinstance(value, tensor):
            return [(value if self.ramp else value._spread())._raw]
        if isinstance(value, _core.Value):  # The builder has left the region that has it.
            return [value]
        is_int = isinstance(value, int) and not self.dtype.is_floating()
        code = self.dtype._stored._code if is_int else carrier_of(self.dtype)
        return [build().cast(value, code)]

    def rebuild(self, leaves: Iterator[Number]) -> object:
        raw = next(leaves)
        facts = self.facts if self.dtype in (int32, types.int64) else None
        if self.ramp:
            return tensor(raw, self.dtype, facts)._along(self.ramp, self.extents)
        return tensor(build().reshape(raw, self.extents), self.dtype, facts)


class _PointerShape(Shape):
    __slots__ = ("candidates", "dtype", "extents", "paths", "selector_extents")

    def __init__(
        self,
        dtype: types.dtype,
        extents: tuple[int, ...],
        candidates: tuple[Buffer, ...],
        selector_extents: tuple[int, ...] | None,
    ) -> None:
        """`selector_extents` is None if the selector is that of the only candidate."""
        self.dtype, self.extents = dtype, extents
        self.candidates, self.selector_extents = candidates, selector_extents
        shapes = [extents] if selector_extents is None else [extents, selector_extents]
        self.paths = [any_value(types.int64, each) for each in shapes]

    def join(self, other: _PointerShape) -> Shape | None:
        if (self.dtype, self.extents) != (other.dtype, other.extents):
            return None
        candidates = tuple(dict.fromkeys(self.candidates + other.candidates))
        is_fixed = len(candidates) == 1 and self.selector_extents is other.selector_extents is None
        extents = None if is_fixed else self.selector_extents or other.selector_extents or ()
        if (candidates, extents) == (self.candidates, self.selector_extents):
            return self
        return _PointerShape(self.dtype, self.extents, candidates, extents)

    def describe(self) -> str:
        return f"{self.dtype}{list(self.extents) or ''}"

    def types(self) -> list[_core.Paths]:
        return self.paths

    def flatten(self, value: Pointer) -> Leaves:
        leaves: Leaves = [value._raw, value.selector]
        return leaves[: len(self.paths)]

    def rebuild(self, leaves: Iterator[Number]) -> object:
        offset, selector = build().reshape(next(leaves), self.extents), self.candidates[0].number
        if self.selector_extents is not None:
            return Pointer(
                offset,
                self.dtype,
                self.candidates,
                build().reshape(next(leaves), self.selector_extents),
            )
        return Pointer(offset, self.dtype, self.candidates, selector)
