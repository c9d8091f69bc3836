"""The user's lines and variables, from which GPU source takes its comments and names."""

from __future__ import annotations

import linecache
import re

from lanewise._values.errors import remembered_source

_ASSIGNED = re.compile(r"\s*(\w+)\s*(?::[^=]*)?=\s*")
_UPDATED = re.compile(r"(\w+)\s*(?:[-+*/%&|^]|//|<<|>>|\*\*)=")
_LOOPED = re.compile(r"for\s+(\w+)\s+in\b")
_NOTHING_MORE = re.compile(r"\s*(?:#.*)?")


def _whole_line(file: str, number: int) -> str:
    lines = remembered_source(file)
    return lines[number - 1] if 0 < number <= len(lines) else linecache.getline(file, number)


def line(file: str, number: int) -> bytes:
    """The text of a line, or nothing if it is unknown."""
    return _whole_line(file, number).strip().encode(errors="replace")


def variable(file: str, number: int, column: int, end_column: int) -> bytes:
    """The variable that takes the value at that span, or that counts the loop there."""
    text = _whole_line(file, number).rstrip().encode(errors="replace")
    before, rest, after = (
        part.decode(errors="replace")
        for part in (text[:column], text[column:], text[end_column or len(text) :])
    )
    if not _NOTHING_MORE.fullmatch(after):
        return b""
    if before.strip():
        found = _ASSIGNED.fullmatch(before)
    else:
        found = _UPDATED.match(rest) or _LOOPED.match(rest)
    return found[1].encode() if found else b""
