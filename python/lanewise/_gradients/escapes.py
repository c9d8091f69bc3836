"""Follows a number that `float(x)` took from the tape through the code that asked for it.

Python calls one method for `float(x)` and for `math.exp(x)`. After the second, the core suspects
every constant. The first is how a loss is logged, so it suspects only those of the statements that
the number reaches.
"""

from __future__ import annotations

import dis
import functools
import itertools
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

from lanewise import _core

# A line with one of these names asks for a number, or only asks about one.
_PLAIN_USES = frozenset({"float", "array", "asarray", "isnan", "isinf", "isfinite", "isclose"})
_ENDS_OF_VALUES = ("STORE_", "POP_TOP", "POP_JUMP", "RETURN_", "PRINT_EXPR")

# By the id of some code: that code, and its offsets that may be using such a number.
_reached: dict[int, tuple[CodeType, frozenset[int]]] = {}


class _Use(NamedTuple):
    is_explicit: bool
    offsets: frozenset[int]
    is_returned: bool


def _names_in(instruction: dis.Instruction) -> set[object]:
    if instruction.opcode in dis.hasconst:
        return set()
    named = instruction.argval
    return set(named) if isinstance(named, tuple) else {named} if isinstance(named, str) else set()


@functools.lru_cache(maxsize=256)
def _follow(code: CodeType, offset: int) -> _Use:
    """What becomes of the value that the instruction at this offset gives."""
    instructions = list(dis.get_instructions(code))
    first = sum(each.offset <= offset for each in instructions) - 1
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    on_line = (each for each in instructions if lines.get(each.offset) == lines.get(offset))
    is_explicit = any(_names_in(each) & _PLAIN_USES for each in on_line)
    is_explicit |= (
        instructions[first].opname == "BINARY_MODULO" or instructions[first].argrepr == "%"
    )

    variables: set[object] = set()
    offsets: set[int] = set()
    is_held, is_returned = True, False
    for each, following in itertools.pairwise([*instructions[first + 1 :], instructions[-1]]):
        if each.opname.startswith("STORE_"):
            variables = variables | _names_in(each) if is_held else variables - _names_in(each)
        is_returned |= is_held and each.opname == "RETURN_VALUE"
        if each.opname.startswith(_ENDS_OF_VALUES):
            is_held &= each.opname.startswith("STORE_") and following.opname.startswith("STORE_")
        is_held |= "LOAD_" in each.opname and bool(variables & _names_in(each))
        if is_held:
            offsets.update(range(each.offset, following.offset, 2))
    return _Use(is_explicit, frozenset(offsets), is_returned)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _belongs(frame: FrameType, *packages: str) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(packages)


def note_conversion(tensor: _core.Tensor, number: float) -> None:
    """Says that `__float__` of a recorded tensor gives this number."""
    callers = [frame for frame in _frames() if not _belongs(frame, "lanewise.")]
    # NumPy has asked for the tensor as an array already, and reads a list's scalars so.
    is_explicit = any(
        _belongs(frame, "numpy.") or _follow(frame.f_code, frame.f_lasti).is_explicit
        for frame in callers[:1]
    )
    _core.note_escape(tensor, is_explicit=is_explicit)
    if not _core.note_number(tensor, number):
        return
    for frame in callers:
        code = frame.f_code
        use = _follow(code, frame.f_lasti)
        _, known = _reached.get(id(code), (code, frozenset()))
        _reached[id(code)] = code, known | use.offsets
        if not use.is_returned:
            break


def is_reached() -> bool:
    """Whether a statement that is running may be using a number of this round."""
    return any(
        frame.f_lasti in found[1]
        for frame in _frames()
        if (found := _reached.get(id(frame.f_code)))
    )


def forget() -> None:
    _reached.clear()
