"""The exceptions, and how they show the user's line."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

_MAX_REMEMBERED_SOURCES = 512
_MAX_SHOWN_CHARACTERS = 160

PINNED_SOURCE = "__lanewise_source__"
"""The global that holds the lines of a function from `kernel_from_source` or from a pickle."""

# The text that kernels were compiled from, which a file may no longer hold, or never did.
_sources: dict[str, Sequence[str]] = {}


class Excerpt(list[str]):
    """A file's lines, of which all but those of one function are blank."""


def remember_source(file: str, lines: Sequence[str]) -> None:
    """Makes errors in `file` quote these lines."""
    known = _sources.pop(file, ())
    if isinstance(lines, Excerpt):
        lines = [new or old for new, old in itertools.zip_longest(lines, known, fillvalue="")]
    _sources[file] = lines
    for oldest in list(_sources)[:-_MAX_REMEMBERED_SOURCES]:
        _sources.pop(oldest, None)


def remembered_source(file: str) -> Sequence[str]:
    """The file's lines as they were compiled, or none."""
    return _sources.get(file, ())


class Span(NamedTuple):
    """A stretch of one line. Lines count from 1, and columns are offsets in UTF-8 bytes."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0


def _display_width(text: str) -> int:
    import unicodedata

    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def _quote(span: Span) -> list[str]:
    """The line and the carets under it, or nothing if its text is unknown."""
    lines = _sources.get(span.file, ())
    if not 0 < span.line <= len(lines):
        return []
    line = lines[span.line - 1].rstrip().replace("\t", " ").encode(errors="replace")
    end = span.end_column if span.end_column > span.column else len(line)
    before, marked, after = (
        part.decode(errors="replace")
        for part in (line[: span.column], line[span.column : end], line[end:])
    )
    before = before.lstrip()
    if not before:
        marked = marked.lstrip()
    if len(before) > _MAX_SHOWN_CHARACTERS:
        before = "..." + before[-_MAX_SHOWN_CHARACTERS // 2 :]
    shown = marked + after
    if len(shown) > _MAX_SHOWN_CHARACTERS:
        shown = shown[:_MAX_SHOWN_CHARACTERS] + "..."
    carets = "^" * max(1, _display_width(marked[:_MAX_SHOWN_CHARACTERS]))
    return [f"    {before}{shown}", f"    {' ' * _display_width(before)}{carets}"]


class Error(Exception):
    """The base of every error that Lanewise raises.

    `cause` says what went wrong and `mend` how to put it right. `kernel`, `file` and `line` say
    where. Each is empty, or 0, where it does not apply.
    """

    def __init__(
        self, cause: str, span: Span | None = None, mend: str = "", kernel: str = ""
    ) -> None:
        self.cause = cause
        self.mend = mend
        self._calls: list[str] = []
        self._locate(span, kernel)

    def _locate(self, span: Span | None, kernel: str) -> None:
        """Says where the error is, for code that learns it only on the way out."""
        self.kernel = kernel
        self.file, self.line = (span.file, span.line) if span else ("", 0)
        self._span = span
        heading = [f"{self.file}:{self.line}:"] if self.line else []
        if kernel:
            heading.append(f"in kernel '{kernel}'")
        parts = [" ".join(heading), *(_quote(span) if span else ()), self.cause, self.mend]
        super().__init__("\n".join(part for part in (*parts, *self._calls) if part))

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        # The message travels whole, because the other process may not have the source.
        return type(self), (str(self),), self.__dict__


class CompileError(Error, RuntimeError):
    """A kernel cannot be compiled. Most are also a NameError, a TypeError or the like."""


class CompileSyntaxError(CompileError, SyntaxError):
    """The kernel uses syntax that is not part of the language."""


class CompileNameError(CompileError, NameError):
    """A name has no value."""


class CompileUnboundError(CompileNameError, UnboundLocalError):
    """A variable is read before anything assigns it."""


class CompileAttributeError(CompileError, AttributeError):
    """A value lacks an attribute."""


class CompileTypeError(CompileError, TypeError):
    """A value has the wrong type for what is done with it."""


class CompileValueError(CompileError, ValueError):
    """A compile-time value is not one of those allowed, or is past a limit."""


class CompileIndexError(CompileError, IndexError):
    """A compile-time index is outside its tuple."""


class CompileKeyError(CompileError, KeyError):
    """A dict lacks a key."""


class CompileRecursionError(CompileError, RecursionError):
    """A helper calls itself, or the kernel is nested too deeply."""


class CompileSourceError(CompileError, OSError):
    """A function's source is missing, or is no longer what Python ran."""


class BoundsError(Error, IndexError):
    """A kernel reached outside a tensor, a shared array or a local array."""


class LaunchError(Error, TypeError, ValueError):
    """The arguments or the grid do not suit the kernel."""


class ReadOnlyError(LaunchError):
    """A launch would write an array that is read-only."""


class DeviceError(Error, RuntimeError):
    """A device is missing, or cannot do what was asked."""


class GradientError(Error, RuntimeError, TypeError, ValueError):
    """A gradient cannot be found, or would be wrong."""


class KernelAssertionError(Error, AssertionError):
    """An `assert` in a kernel failed, or a check that Python would have made too."""


class CompileAssertionError(CompileError, KernelAssertionError):
    """An `assert` is known at compile time to fail in every thread."""


class DivergenceError(Error, RuntimeError):
    """Threads disagreed at a barrier or at a matrix operation."""


class RaceError(Error, RuntimeError):
    """The simulator found two accesses that conflict with nothing to order them."""


class UninitializedError(Error, RuntimeError):
    """The simulator found a read of memory that was never written."""


class InternalError(Error, RuntimeError):
    """A fault in Lanewise itself."""
