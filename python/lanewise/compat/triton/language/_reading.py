"""This thread's translation, to which the functions of `tl` add their ops."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

from lanewise import _core
from lanewise._reader import NATIVE, calls
from lanewise._reader.expressions import EXPRESSIONS
from lanewise._reader.state import Reader
from lanewise._reader.statements import STATEMENTS
from lanewise._reader.values import Buffer, Keywords
from lanewise._values.dtypes import DType
from lanewise._values.errors import CompileError, CompileTypeError

View = tuple[int, DType | None]
"""A tensor argument's position, with a dtype to read its storage as, or None for its address."""


class NeedsViews(Exception):
    """The kernel casts pointers, so the launch must pass more than its own arguments."""

    def __init__(self, views: list[View]) -> None:
        self.views = views


class Reading:
    reader: Reader

    def __init__(self, call: Callable[..., Any], checks_assertions: bool) -> None:
        self.call = call
        """Reads a call of a function, as the kernel's own would be read."""
        self.checks_assertions = checks_assertions
        self.discarded: object = None
        """The node of the latest expression that is a whole statement."""
        self.views: dict[View, Any] = {}
        """A Buffer, or the address of the storage."""
        self.positions: dict[Buffer, int] = {}
        """Of the argument whose storage each is."""

    def find(self, views: list[View]) -> list[Any]:
        if missing := [each for each in views if each not in self.views]:
            raise NeedsViews(missing)
        return [self.views[each] for each in views]


_current: ContextVar[Reading] = ContextVar("reading")


@contextlib.contextmanager
def begin(reading: Reading) -> Iterator[None]:
    token = _current.set(reading)
    try:
        yield
    finally:
        _current.reset(token)


def current() -> Reading:
    try:
        return _current.get()
    except LookupError:
        raise ValueError("this function of Triton's works only in a @triton.jit kernel") from None


def reader() -> Reader:
    return current().reader


def build() -> _core.Builder:
    return current().reader.build


def refuse(cause: str, mend: str = "", kind: type[CompileError] = CompileTypeError) -> NoReturn:
    reader().fail(kind, cause, mend)


def call_native(function: Any, *arguments: object) -> Any:
    """Reads a built-in or a helper of Lanewise's own language."""
    own = reader()
    before = own.dialect, own.expressions, own.statements
    own.dialect, own.expressions, own.statements = NATIVE, EXPRESSIONS, STATEMENTS
    try:
        return calls.call(own, function, arguments, Keywords())
    finally:
        own.dialect, own.expressions, own.statements = before
