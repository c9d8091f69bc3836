"""Lets Python work on the user's objects, and has each launch check that the answers still hold."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from lanewise._reader.interface import Safeguard
from lanewise._values.constants import constant_key, is_compound
from lanewise._values.dtypes import DType

if TYPE_CHECKING:
    from lanewise._reader.state import Reader

Answer = TypeVar("Answer")

IMMUTABLE_TYPES = frozenset((type(None), bool, int, float, str, range, DType))
# Their attributes may change, but not their truth, or what they are equal to.
_NAMED_TYPES = (BuiltinFunctionType, FunctionType, ModuleType, type, enum.Enum)


def is_same(first: Any, second: Any) -> bool:
    """Whether a kernel would make the same of both."""
    kind = type(first)
    if first is second or kind is not type(second):
        return first is second
    if kind is tuple:
        return len(first) == len(second) and (
            all(map(operator.is_, first, second)) or all(map(is_same, first, second))
        )
    if kind is float:
        return bool(first.hex() == second.hex())
    return kind in (int, str, MethodType) and bool(first == second)


class _Question:
    def __init__(self, function: Callable[..., object], subjects: tuple[object, ...]) -> None:
        self._function = function
        self._subjects = subjects
        self.answer: Any = function(*subjects)

    @property
    def is_unchanged(self) -> bool:
        return is_same(self._function(*self._subjects), self.answer)


def _is_settled(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_settled, value))
    return type(value) in IMMUTABLE_TYPES or isinstance(value, _NAMED_TYPES)


def ask_at_each_launch(
    reader: Reader, function: Callable[..., Answer], *subjects: object
) -> Answer:
    """`function(*subjects)`. The kernel is read again once that gives something else."""
    key = id(function), *map(id, subjects)
    if key not in reader.answers:
        question = _Question(function, subjects)
        reader.depend(question, "is_unchanged", True, Safeguard)
        reader.answers[key] = question.answer
    answer: Answer = reader.answers[key]
    return answer


def ask(reader: Reader, function: Callable[..., Answer], *subjects: object) -> Answer:
    """The same, for a question about the subjects' values. It is free if those cannot change."""
    if _is_settled(subjects):
        return function(*subjects)
    return ask_at_each_launch(reader, function, *subjects)


def are_identical(reader: Reader, first: object, second: object) -> bool:
    """Python's `is`, although one translation serves all constexprs that are equal."""
    if type(first) in IMMUTABLE_TYPES:
        return is_same(first, second)
    if is_compound(first) and any(map(is_compound, reader.constexprs)):
        if is_same(constant_key(first), constant_key(second)):
            ask_at_each_launch(reader, object)  # Each answer is new, so each launch reads again.
    return first is second
