"""The user's lines and variables, from which GPU source takes its comments and names."""

from __future__ import annotations

import linecache
import re

from lanewise._values.errors import remembered_source

_ASSIGNED = r"\s*(\w+)\s*(?::[^=]*)?=\s*"
_UPDATED = r"(\w+)\s*(?:[-+*/%&|^]|//|<<|>>|\*\*)="
_LOOPED = r"for\s+(\w+)\s+in\b"
_NOTHING_MORE = r"\s*(?:#.*)?"


def _whole_line(file: str, number: int) -> str:
    lines = remembered_source(file)
    return lines[number - 1] if 0 < number <= len(lines) else linecache.getline(file, number)


def _line(span: tuple[str, int, int, int]) -> bytes:
    """The text of a line, or nothing if it is unknown."""
    return _whole_line(*span[:2]).strip().encode(errors="replace")


def _variable(span: tuple[str, int, int, int]) -> bytes:
    """The variable that takes the value at that span, or that counts the loop there."""
    file, number, column, end_column = span
    text = _whole_line(file, number).rstrip().encode(errors="replace")
    before, rest, after = (
        part.decode(errors="replace")
        for part in (text[:column], text[column:], text[end_column or len(text) :])
    )
    if not re.fullmatch(_NOTHING_MORE, after):
        return b""
    if before.strip():
        found = re.fullmatch(_ASSIGNED, before)
    else:
        found = re.match(_UPDATED, rest) or re.match(_LOOPED, rest)
    return found[1].encode() if found else b""


LISTING = _line, _variable
