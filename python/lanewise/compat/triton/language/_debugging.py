"""Prints, assertions, and the hints that change no result."""

from __future__ import annotations

from typing import Any

from lanewise._reader import text
from lanewise._reader.values import describe, is_static
from lanewise._values.errors import CompileAssertionError
from lanewise.compat.triton.language._casts import convert
from lanewise.compat.triton.language._loops import Elements, repeat
from lanewise.compat.triton.language._reading import build, current, reader, refuse
from lanewise.compat.triton.language._shapes import program_id
from lanewise.compat.triton.language._tensor import known, to_tensor
from lanewise.compat.triton.language._types import int1, uint64


def static_print(*values: Any, **options: Any) -> None:
    print(*values, **options)


def static_assert(cond: Any, msg: Any = "") -> None:
    if not is_static(holds := known(cond)):
        refuse(f"static_assert needs a constexpr, not {describe(cond)}", "Use tl.device_assert.")
    if not holds:
        refuse(f"static assertion failed{f': {msg}' if msg else ''}", kind=CompileAssertionError)


def device_assert(cond: Any, msg: Any = "", mask: Any = None) -> None:
    if not current().checks_assertions:
        return
    holds = convert(cond, int1) if mask is None else convert(cond, int1) | ~convert(mask, int1)
    everywhere = build().reshape(build().reduce_block("block_min", holds._raw), ())
    if everywhere is not True:
        build().effect("assert", [everywhere], f"assertion failed{f': {msg}' if msg else ''}")


def _print_line(*parts: Any) -> None:
    x, y, z = (program_id(axis) for axis in range(3))
    line = ["pid (", x, ", ", y, ", ", z, ") ", *parts]
    text.print_line(reader(), *(n if isinstance(n, str) else n._exact() for n in line), sep="")


def device_print(prefix: Any, *args: Any, hex: bool = False) -> None:
    if not isinstance(prefix, str):
        refuse(f"what is printed must begin with a string, not {describe(prefix)}")
    if hex:
        raise ValueError("it cannot print in hexadecimal here")
    if not args:
        _print_line(prefix)
    for number, value in enumerate(args):
        label = prefix.rstrip(": ") + (f": (operand {number}) " if args[1:] else ": ")
        x = to_tensor(value)
        _print_block(label, convert(x, uint64) if x.dtype.is_ptr() else x)


def _print_block(label: str, x: Any) -> None:
    elements = Elements.of(x)

    def show(place: Any) -> tuple[()]:
        index: list[object] = []
        rest = place
        for extent in reversed(x.shape):
            index[:0], rest = [", ", rest % extent], rest // extent
        _print_line("idx (", *index[1:], f") {label}", elements[place])
        return ()

    repeat(range(x.numel), show)


def debug_barrier() -> None:
    """A program's accesses happen in the order in which they are written."""


def assume(cond: Any) -> None:
    """A hint."""


def multiple_of(input: Any, values: Any) -> Any:
    """A hint."""
    return input


max_contiguous = max_constancy = multiple_of
