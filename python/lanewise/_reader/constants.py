"""Values that must be known at compile time, and the limits on their size."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from lanewise import _core
from lanewise._reader import limits
from lanewise._reader.state import Reader
from lanewise._reader.values import is_float, is_number, is_wide
from lanewise._values.dtypes import Bool, DType, Float64, Int64, find_dtype
from lanewise._values.errors import CompileTypeError, CompileValueError

if TYPE_CHECKING:
    from lanewise._reader.loops import OpenLoop


class MustUnroll(Exception):
    """A loop's body needs the loop's index at compile time."""

    def __init__(self, loop: OpenLoop) -> None:
        self.loop = loop


def unroll_for(reader: Reader, value: _core.Value) -> None:
    """Has the loops behind `value` unrolled if that would make it a constant, or else returns."""
    positions = _core.Loop.behind(value, [loop.handle for loop in reader.open_loops])
    loops = [reader.open_loops[position] for position in positions]
    if loops and all(loop.can_unroll for loop in loops):
        raise MustUnroll(loops[0])


def constant_int(reader: Reader, value: object, role: str, mend: str = "") -> int:
    if reader.dialect.truncates_indices and type(value) is float and value.is_integer():
        value = int(value)
    if not is_number(value) or is_float(value):
        reader.fail_type(role, "an integer", value)
    if isinstance(value, _core.Value):
        known = reader.build.constant_of(value)
        if known is None:
            unroll_for(reader, value)
            reader.fail(
                CompileTypeError,
                f"{role} must be known at compile time",
                mend or "Compute it from literals, globals and lw.constexpr parameters.",
            )
        value = known
    if is_wide(value):
        reader.fail(CompileValueError, f"{role} does not fit in 64 bits")
    return int(value)


def constant_dtype(reader: Reader, value: object) -> DType:
    for python_type, same in ((bool, Bool), (int, Int64), (float, Float64)):
        if value is python_type:
            return same
    names = reader.dialect.dtype_names
    if isinstance(value, str) and names:
        if value not in names:
            reader.fail(CompileValueError, f"{value!r} is no dtype", f"Choose: {', '.join(names)}.")
        return names[value]
    dtype = find_dtype(value)
    if dtype is None:
        reader.fail_type("the type", "a dtype such as lw.Float32", value)
    return dtype


def check_tuple_length(reader: Reader, length: int) -> None:
    if length > limits.MAX_TUPLE_ELEMENTS:
        reader.fail(
            CompileValueError,
            f"a tuple may hold {limits.MAX_TUPLE_ELEMENTS} values, counting those in inner tuples",
            "Pass the values in a tensor.",
        )


def make_tuple(reader: Reader, items: Iterable[object]) -> tuple[object, ...]:
    made = tuple(items)
    counted = list(made)
    for item in counted:
        if isinstance(item, tuple):
            counted += item
        check_tuple_length(reader, len(counted))
    reader.steps_left -= len(counted) // 8
    return made
