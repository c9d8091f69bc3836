"""Says whether an operation's constants may come from a number that has left the tape.

Python calls one method for `float(x)` and for `math.exp(x)`. After the second, the core suspects
every constant. The first is how a loss is logged, so it suspects only those of the expressions that
the number reaches.
"""

from __future__ import annotations

import functools
import sys
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from lanewise import _core

if TYPE_CHECKING:
    from lanewise._arrays.rounds import Round

# The numbers of `autograd::Constants`.
_NONE, _UNKNOWN, _ESCAPED = range(3)

# A call of one of these asks for a number, or only asks about one.
_PLAIN_USES = frozenset({"float", "array", "asarray", "isnan", "isinf", "isfinite", "isclose"})

_rounds: dict[int, Round] = {}  # Only the latest.


@functools.lru_cache(maxsize=256)
def _is_explicit(code: CodeType, offset: int) -> bool:
    """Whether the instruction calls one of those, maps `float`, or formats with `%`."""
    from lanewise._arrays.statements import site_at

    site = site_at(code, offset)
    reads = [each for each in site.statement.reads if each.position in site.operands]
    called = [each.callee.path for each in site.statement.calls if each.position == site.position]
    maps_float = any(each.path == ("float",) and not each.is_called for each in reads)
    return site.is_format or maps_float or any(path[-1] in _PLAIN_USES for path in called)


def _belongs(frame: FrameType, package: str) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(package)


def _callers() -> list[FrameType]:
    found = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not _belongs(frame, "lanewise."):
            found.append(frame)
        frame = frame.f_back
    return found


def note_conversion(tensor: _core.Tensor, number: float) -> None:
    """Says that `__float__` of a recorded tensor gives this number."""
    callers = _callers()
    caller = callers[0] if callers else None
    # NumPy has asked for the tensor as an array already, and reads a list's scalars so.
    is_explicit = caller is not None and (
        _belongs(caller, "numpy.") or _is_explicit(caller.f_code, caller.f_lasti)
    )
    _core.note_escape(tensor, is_explicit=is_explicit)
    if not (current := _core.note_number(tensor)):
        return
    if (known := _rounds.get(current)) is None:
        from lanewise._arrays.rounds import Round

        forget()
        known = _rounds[current] = Round(callers)
    known.add(number, callers)


def find_constants(numbers: list[object], has_others: bool, current: int) -> int:
    """Of an operation with these floats, and perhaps with constants of other kinds."""
    caller = sys._getframe().f_back
    literals = set(map(id, caller.f_code.co_consts if caller else ()))
    unknown = set(map(id, numbers)) - literals
    if not unknown and not has_others:
        return _NONE
    known = _rounds.get(current)
    has_escaped = known is not None and known.reaches(_callers(), unknown, has_others)
    return _ESCAPED if has_escaped else _UNKNOWN


def forget() -> None:
    """Lets go of the user's containers."""
    _rounds.clear()
