"""Says whether an operation's constants may come from a number that has left the tape.

Python calls one method for `float(x)` and for `math.exp(x)`. After the second, the core suspects
every constant. The first is how a loss is logged, so it suspects only those of the expressions that
the number reaches.
"""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from lanewise import _core

if TYPE_CHECKING:
    from lanewise._arrays.taint import Taint

# The numbers of `autograd::Constants`.
_NONE, _UNKNOWN, _ESCAPED = range(3)

# A line with one of these names asks for a number, or only asks about one.
_PLAIN_USES = frozenset({"float", "array", "asarray", "isnan", "isinf", "isfinite", "isclose"})

# Of the latest round: its number, what `float` has given lately, and where that may have gone.
_rounds: dict[int, tuple[collections.deque[float], Taint]] = {}


@functools.lru_cache(maxsize=256)
def _is_explicit(code: CodeType, offset: int) -> bool:
    import dis

    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    on_line = [
        each for each in dis.get_instructions(code) if lines.get(each.offset) == lines.get(offset)
    ]
    names = {each.argval for each in on_line if each.opcode in (*dis.hasname, *dis.hasfree)}
    running = [each for each in on_line if each.offset <= offset][-1:]
    is_format = any(each.opname == "BINARY_MODULO" or each.argrepr == "%" for each in running)
    return is_format or bool(names & _PLAIN_USES)


def _belongs(frame: FrameType, package: str) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(package)


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not _belongs(frame, "lanewise."):
            yield frame
        frame = frame.f_back


def note_conversion(tensor: _core.Tensor, number: float) -> None:
    """Says that `__float__` of a recorded tensor gives this number."""
    caller = next(_callers(), None)
    # NumPy has asked for the tensor as an array already, and reads a list's scalars so.
    is_explicit = caller is not None and (
        _belongs(caller, "numpy.") or _is_explicit(caller.f_code, caller.f_lasti)
    )
    _core.note_escape(tensor, is_explicit=is_explicit)
    if not (current := _core.note_number(tensor)):
        return
    if (known := _rounds.get(current)) is None:
        from lanewise._arrays.taint import Taint

        forget()
        known = _rounds[current] = collections.deque(maxlen=16), Taint()
    known[0].append(number)
    known[1].add_source(_callers())


def find_constants(numbers: list[object], has_others: bool, current: int) -> int:
    """Of an operation with these floats, and perhaps with constants of other kinds."""
    caller = sys._getframe().f_back
    literals = set(map(id, caller.f_code.co_consts if caller else ()))
    unknown = set(map(id, numbers)) - literals
    if not unknown and not has_others:
        return _NONE
    if (known := _rounds.get(current)) is None:
        return _UNKNOWN
    if not unknown.isdisjoint(map(id, known[0])):
        return _ESCAPED
    has_escaped = known[1].reaches(list(_callers()), None if has_others else unknown)
    return _ESCAPED if has_escaped else _UNKNOWN


def forget() -> None:
    """Lets go of the user's containers."""
    _rounds.clear()
