"""Python's own built-ins, apart from math: conversions, `range`, `print` and those on tuples."""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable
from typing import Any

from lanewise._core import Value
from lanewise._reader import operators, pointers
from lanewise._reader.calls import Builtin, elements_of
from lanewise._reader.constants import constant_int, make_tuple
from lanewise._reader.math_builtins import to_float
from lanewise._reader.names import original
from lanewise._reader.questions import ask
from lanewise._reader.state import Reader
from lanewise._reader.text import print_line
from lanewise._reader.values import Number, Pointer, Range, is_static
from lanewise._values.dtypes import Int64
from lanewise._values.errors import CompileTypeError, CompileValueError


def _int(reader: Reader, value: object = 0, /) -> Number:
    number = reader.number(value, "the argument of int")
    if isinstance(number, Value) or (isinstance(number, float) and not abs(number) < 2**63):
        return reader.build.cast(number, Int64._code)
    return int(number)


def _float(reader: Reader, value: object = 0.0, /) -> Number:
    if not isinstance(value, str):
        return to_float(reader, value)
    try:
        return float(value)
    except ValueError:
        reader.fail(CompileValueError, f"{value!r} is not a float")


def _bool(reader: Reader, value: object = False, /) -> Number:
    return operators.truth(reader, value)


def _range_argument(reader: Reader, value: object) -> Number:
    role = "an argument of range"
    number = pointers.to_index(reader, value, role)
    reader.build.require_scalar(number, role)
    return number


def _range(reader: Reader, first: object, /, *others: object) -> range | Range:
    if len(others) > 2:
        reader.fail(CompileTypeError, f"range() takes 1 to 3 arguments, not {len(others) + 1}")
    given = (first, *others, 1)[:3] if others else (0, first, 1)
    start, stop, step = (_range_argument(reader, each) for each in given)
    reader.require(reader.build.apply("ne", step, 0), "the step of a range is zero")
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return range(start, stop, step)
    return Range(start, stop, step)


def _reversed(reader: Reader, items: object, /) -> object:
    if isinstance(items, range):
        backward = items[::-1]
        return _range(reader, backward.start, backward.stop, backward.step)
    if not isinstance(items, Range):
        return elements_of(reader, items, "the argument of reversed")[::-1]
    apply = reader.build.apply
    # The last index lies a whole number of steps from the start, just short of the stop.
    span = apply("sub", items.start, items.stop)
    end = apply("sub", items.start, apply("mul", apply("floor_div", span, items.step), items.step))
    last, before_first = (apply("sub", each, items.step) for each in (end, items.start))
    return Range(last, before_first, apply("neg", items.step))


def _length(reader: Reader, items: object, /) -> object:
    if isinstance(items, Value) and items.shape:
        return items.shape[0]
    if isinstance(items, Pointer):
        shape = pointers.attribute(reader, items, "shape")
        if not shape:
            reader.fail(CompileTypeError, f"{items.name} has no axes, and so no len()")
        return shape[0]
    if isinstance(items, range):
        return max(0, -((items.start - items.stop) // items.step))
    if not isinstance(items, tuple | str):
        reader.fail_type("the argument of len", "a tensor, a block or a tuple", items)
    return len(items)


def _tuple(reader: Reader, items: object = (), /) -> object:
    return elements_of(reader, items, "the argument of tuple")


def _enumerate(reader: Reader, items: object, /, start: object = 0) -> object:
    elements = elements_of(reader, items, "the argument of enumerate")
    return make_tuple(reader, enumerate(elements, constant_int(reader, start, "the start")))


def _zip(reader: Reader, *sequences: object, strict: object = False) -> object:
    columns = [elements_of(reader, each, "an argument of zip") for each in sequences]
    if strict is True and len(set(map(len, columns))) > 1:
        reader.fail(CompileValueError, "the arguments of zip() have different lengths")
    return make_tuple(reader, zip(*columns, strict=False))


def _divmod(reader: Reader, left: object, right: object, /) -> object:
    return tuple(operators.binary(reader, kind, left, right) for kind in (ast.FloorDiv, ast.Mod))


def _is_instance(reader: Reader, value: object, classes: Any, /) -> bool:
    if not is_static(value):
        reader.fail_type("the value of isinstance", "known at compile time", value)
    for kind in classes if isinstance(classes, tuple) else (classes,):
        if type(value) in (int, float) and isinstance(kind, enum.EnumMeta):
            if issubclass(kind, type(value)) and not isinstance(value, classes):
                cause = f"isinstance cannot tell a member of {kind.__name__} from its number"
                reader.fail(CompileTypeError, cause, "Compare it with the members instead.")
    try:
        return ask(reader, isinstance, original(reader, value), classes)
    except TypeError:
        reader.fail_type("the second argument of isinstance", "a class", classes)


_BUILDERS: tuple[tuple[Any, Callable[..., object]], ...] = (
    (bool, _bool),
    (divmod, _divmod),
    (enumerate, _enumerate),
    (float, _float),
    (int, _int),
    (isinstance, _is_instance),
    (len, _length),
    (print, print_line),
    (range, _range),
    (reversed, _reversed),
    (tuple, _tuple),
    (zip, _zip),
)

BUILTINS: dict[int, Builtin] = {
    id(function): Builtin(function.__name__, build) for function, build in _BUILDERS
}
