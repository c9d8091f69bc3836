"""Finds the user's line, for errors and for the lines of the generated kernels."""

from __future__ import annotations

import functools
import linecache
import sys
from types import CodeType, FrameType
from typing import Any

from lanewise._values import errors
from lanewise._values.errors import Span


@functools.lru_cache(maxsize=64)
def _positions(code: CodeType, first_line: int) -> list[tuple[int | None, ...]]:
    """One for each instruction. Code objects are equal whatever their lines, hence `first_line`."""
    return list(getattr(code, "co_positions", tuple)())


def span_of(frame: FrameType) -> Span:
    code, line = frame.f_code, frame.f_lineno or 0
    pinned = frame.f_globals.get(errors.PINNED_SOURCE)
    lines = pinned or linecache.getlines(code.co_filename, frame.f_globals)
    if errors.remembered_source(code.co_filename) is not lines:
        errors.remember_source(code.co_filename, lines)
    positions = _positions(code, code.co_firstlineno)
    if not 0 <= frame.f_lasti // 2 < len(positions):
        return Span(code.co_filename, line)
    first, last, column, end_column = positions[frame.f_lasti // 2]
    if first != line:
        return Span(code.co_filename, line)
    return Span(code.co_filename, line, column or 0, (end_column or 0) if first == last else 0)


def find_user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and str(frame.f_globals.get("__name__")).startswith("lanewise."):
        frame = frame.f_back
    return frame


def find_user_line() -> Span:
    """The innermost expression that is running outside Lanewise."""
    frame = find_user_frame()
    return Span("", 0) if frame is None else span_of(frame)


def find_caller() -> Span:
    """Its line alone. The file is not read, so errors go on quoting what was compiled from it."""
    frame = find_user_frame()
    return Span("", 0) if frame is None else Span(frame.f_code.co_filename, frame.f_lineno or 0)


def definition_of(function: object) -> Span:
    """The first line of a function or a method. For any other callable, the line that calls it."""
    code = getattr(function, "__code__", None)
    return Span(code.co_filename, code.co_firstlineno) if code else find_user_line()


def print_unobserved(*values: object, **options: Any) -> None:
    """From a line of Lanewise's, where stand-ins and sizes show what the trace knows of them."""
    print(*values, **options)
