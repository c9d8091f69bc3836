"""Where Python keeps a function's text: in `linecache`, but for `python -c` and an old REPL.

What these give is only a candidate: `matching` checks it against the function's bytecode.
"""

from __future__ import annotations

import itertools
import linecache
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType

from lanewise._values.errors import PINNED_SOURCE, remember_source

Lines = list[str]

_MAX_FILES = 128
_MAX_VERSIONS = 8
_MAX_HISTORY = 5000
_MAX_REPEATED_LINES = 3
_MAX_REPAIRS = 300

# For each file, the versions seen so far, newest first: as `linecache` gave them, and as lines.
_versions: dict[str, list[tuple[list[str], Lines]]] = {}


def split_lines(text: str) -> Lines:
    """Splits where Python's tokenizer does, which is at fewer places than `str.splitlines`."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _as_lines(cached: list[str]) -> Lines:
    return split_lines("\n".join(line.rstrip("\r\n") for line in cached))


def snapshot(function: FunctionType) -> None:
    """Keeps the text as it is now, so that editing the file later does no harm."""
    file = function.__code__.co_filename
    if os.path.exists(file) and not os.path.isfile(file):
        return  # Opening a pipe might never end.
    try:
        linecache.checkcache(file)
        cached = linecache.getlines(file, function.__globals__)
    except (ValueError, SyntaxError):  # It is no longer text.
        return
    known = _versions.pop(file, [])
    if cached and not (known and (known[0][0] is cached or known[0][0] == cached)):
        known = [(cached, _as_lines(cached)), *known][:_MAX_VERSIONS]
        remember_source(file, known[0][1])
    _versions[file] = known
    for oldest in list(_versions)[:-_MAX_FILES]:
        _versions.pop(oldest, None)


def _from_command_line() -> Iterator[Lines]:
    for argument in sys.orig_argv[1:]:
        # The command may be attached to its option, as in -cTEXT or -BcTEXT.
        yield split_lines(argument.partition("c")[2] if argument.startswith("-") else argument)


def _from_history(code: CodeType) -> Iterator[Lines]:
    """The REPL before Python 3.13 keeps what was typed only in readline's history."""
    readline = sys.modules.get("readline")
    if readline is None:
        return
    count = readline.get_current_history_length()
    first = max(0, count - _MAX_HISTORY)
    items = (readline.get_history_item(number + 1) or "" for number in range(first, count))
    lines = [""] * first + split_lines("\n".join(items))
    yield lines

    # The history leaves out a line that repeats the one before it.
    starts = [at for at, line in enumerate(lines) if f"def {code.co_name}" in line]
    if not starts:
        return
    length = max(line or 0 for _, _, line in code.co_lines()) - code.co_firstlineno + 1
    block = list(enumerate(lines[starts[-1] : starts[-1] + length]))
    choices = itertools.chain.from_iterable(
        itertools.combinations_with_replacement(block[1:], repeats)
        for repeats in range(1, _MAX_REPEATED_LINES + 1)
    )
    for repeated in itertools.islice(choices, _MAX_REPAIRS):
        yield [""] * starts[-1] + [line for _, line in sorted([*block, *repeated])]


def candidate_texts(function: FunctionType) -> Iterator[Lines]:
    """Texts that may hold the function, the likeliest first."""
    code = function.__code__
    file = code.co_filename
    if PINNED_SOURCE in function.__globals__:
        yield function.__globals__[PINNED_SOURCE]
    known = [lines for _, lines in _versions.get(file, [])]
    yield from known
    if os.path.isfile(file):
        linecache.cache.pop(file, None)  # An edit may keep the file's size and time.
    snapshot(function)
    yield from (lines for _, lines in _versions.get(file, []) if lines not in known)
    # From Python 3.13 on, the REPL's text is filed under each code object.
    by_code: Callable[[CodeType], list[str]] = getattr(
        linecache, "_getlines_from_code", lambda _: []
    )
    yield _as_lines(by_code(code))
    if file == "<string>":
        yield from _from_command_line()
    if file.startswith("<stdin") or file == "<console>":
        yield from _from_history(code)
