"""What an expression may evaluate to while a kernel is read.

A number is a Python bool, int or float if it is known at compile time, and otherwise a
`_core.Value`. Any Python object that is not listed here is a compile-time value too.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Final, TypeGuard

from lanewise._core import Value
from lanewise._values.dtypes import DType

if TYPE_CHECKING:
    from lanewise._reader.shapes import Shape

Number = bool | int | float | Value

PLAIN_NUMBERS: Final = frozenset((bool, int, float))
NUMBERS: Final = frozenset((bool, int, float, Value))
LEAST_INT: Final = -(2**63)
GREATEST_INT: Final = 2**63 - 1


class Buffer:
    """A tensor parameter, a shared array or a local array."""

    __slots__ = ("declared_in", "dtype", "name", "number", "rank", "value", "writes")

    def __init__(
        self, value: Value, name: str, dtype: DType, rank: int | None, number: int
    ) -> None:
        self.value = value
        self.name = name
        self.dtype = dtype
        self.rank = rank  # None for an array.
        self.number = number  # Its position among the function's buffers.
        self.declared_in: list[object] = []  # The places of the loops around an array.
        self.writes = 0  # How many stores and atomics have been read so far.


class Pointer:
    """An offset in one of some buffers. `selector` is the `number` of the one that it is in.

    The offset is None for the buffer itself, which has a shape and takes an index for each axis.
    """

    __slots__ = ("buffers", "offset", "selector")

    def __init__(
        self, buffers: tuple[Buffer, ...], selector: Number, offset: Number | None = None
    ) -> None:
        self.buffers = buffers
        self.selector = selector
        self.offset = offset

    @property
    def name(self) -> str:
        return " or ".join(f"'{buffer.name}'" for buffer in self.buffers)


class Range:
    """A `range` with a bound or a step that is known only at run time.

    `to_item` gives what the loop's target is bound to, for an index.
    """

    __slots__ = ("start", "step", "stop", "to_item")

    def __init__(
        self,
        start: Number,
        stop: Number,
        step: Number,
        to_item: Callable[[Number], object] = lambda index: index,
    ) -> None:
        self.to_item = to_item
        self.start = start
        self.stop = stop
        self.step = step


class Text:
    """An f-string that holds run-time numbers, each with its source text."""

    __slots__ = ("parts",)

    def __init__(self, parts: list[str | tuple[Value, str]]) -> None:
        self.parts = parts


class Method:
    """A method of a block: the function of that name, with the block as its first argument."""

    __slots__ = ("block", "builtin")

    def __init__(self, builtin: Any, block: Number) -> None:
        self.builtin = builtin
        self.block = block


class DialectValue:
    """A kind of run-time value that only a dialect's own handlers make and work on."""

    __slots__ = ()

    def _describe(self) -> str:
        raise NotImplementedError

    def _join_shape(self) -> Shape:
        """How it passes through a branch or a loop."""
        raise NotImplementedError

    def _truth(self) -> Number:
        raise NotImplementedError


class Keywords(dict[str, Any]):
    """A helper's `**kwargs`."""


class MaybeAssigned:
    """What a variable holds if only some paths assigned it."""

    __slots__ = ("is_assigned", "value")

    def __init__(self, value: object, is_assigned: Number) -> None:
        self.value = value
        self.is_assigned = is_assigned


class Conflict:
    """What paths that disagree leave behind. It is an error only if it is used."""

    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        self.reason = reason


UNASSIGNED: Final = object()
UNUSED: Final = object()
"""What a variable holds on a path that will never read it. It joins with anything."""

RUN_TIME_TYPES: Final = frozenset((Value, Pointer, Range, Text, Keywords, Method))


def is_number(value: object) -> TypeGuard[Number]:
    """Also true of blocks and matrices."""
    return type(value) in NUMBERS


def shape_of(value: object) -> tuple[int, ...]:
    """That of a block. Anything else has none."""
    return value.shape if type(value) is Value else ()


def is_float(value: object) -> bool:
    return type(value) is float or (type(value) is Value and value.type.is_float)


def is_wide(value: object) -> TypeGuard[int]:
    """Whether it is a compile-time int that 64 bits cannot hold."""
    return type(value) is int and not LEAST_INT <= value <= GREATEST_INT


def wide_to_float(value: int) -> float:
    try:
        return float(value)
    except OverflowError:
        return float("inf") if value > 0 else float("-inf")


def is_static(value: object) -> bool:
    """Whether Python itself can work on it."""
    if isinstance(value, tuple):
        return all(map(is_static, value))
    return type(value) not in RUN_TIME_TYPES and not isinstance(value, DialectValue)


def describe_shape(shape: tuple[int, ...]) -> str:
    """What a block's type leaves unsaid."""
    return f" in the shape {shape}" if len(shape) > 1 else ""


def describe(value: object) -> str:
    """A value's kind, as messages put it."""
    if isinstance(value, Value):
        return value.type.describe() + describe_shape(value.shape)
    if isinstance(value, DialectValue):
        return value._describe()
    if isinstance(value, Pointer):
        return f"a pointer to {value.name}"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if isinstance(value, FunctionType | ModuleType | type):
        return f"the {type(value).__name__} '{value.__name__}'"
    if isinstance(value, DType):
        return f"the dtype {value}"
    if value is None:
        return "None"
    name = {Range: "range", Text: "str", Keywords: "dict"}.get(type(value), type(value).__name__)
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"
