"""Math: Lanewise's functions, the `math` module, and `min`, `max`, `sum` and their like."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from lanewise._core import Value
from lanewise._reader import limits, operators
from lanewise._reader.branches import choose
from lanewise._reader.calls import Builtin, elements_of, inline
from lanewise._reader.lanewise_builtins import by_identity
from lanewise._reader.names import adopt
from lanewise._reader.operators import apply
from lanewise._reader.questions import ask
from lanewise._reader.state import Reader
from lanewise._reader.values import (
    PLAIN_NUMBERS,
    Keywords,
    Number,
    is_float,
    is_number,
    is_static,
    is_wide,
    shape_of,
    wide_to_float,
)
from lanewise._values.dtypes import Int64
from lanewise._values.errors import CompileTypeError, CompileValueError

_UNARY_OPS = "exp exp2 log log2 log10 sqrt sin cos tan asin acos atan sinh cosh tanh erf".split()
_ARITIES = dict.fromkeys(_UNARY_OPS, 1) | {"atan2": 2, "copysign": 2, "fmod": 2, "pow": 2, "fma": 3}
_ROUNDING_OPS = ("ceil", "floor", "trunc")
_EXPLOSIVE = ("factorial", "comb", "perm")


def to_float(reader: Reader, value: object) -> Number:
    number = reader.number(value, "the argument")
    return wide_to_float(number) if is_wide(number) else reader.build.to_float(number)


def _op(op: str, reader: Reader, *operands: object) -> Number:
    return apply(reader, op, *operands)


def _absolute(reader: Reader, value: Any, /) -> Number:
    return abs(value) if is_wide(value) else apply(reader, "abs", value)


def _power(reader: Reader, base: object, exponent: object, /) -> object:
    return operators.binary(reader, ast.Pow, base, exponent)


def extreme_of_two(reader: Reader, op: str, left: Any, right: Any) -> Number:
    if type(left) is int and type(right) is int:
        return max(left, right) if op == "max" else min(left, right)
    return apply(reader, op, left, right)


def _reduce_line(reader: Reader, op: str, block: Number) -> Number:
    """Python's own functions would go through a block's rows."""
    if len(shape_of(block)) > 1:
        cause = "Python's sum, max, min, any and all take only a block of one axis"
        reader.fail(CompileTypeError, cause, "Use lw.sum and its like, which take an axis.")
    return reader.build.reduce_block(f"block_{op}", block)


def _extreme(reader: Reader, op: str, first: object, others: tuple[object, ...]) -> Any:
    if not others and is_number(first):
        return _reduce_line(reader, op, first)
    items = (first, *others) if others else elements_of(reader, first, f"the argument of {op}")
    if not items:
        reader.fail(CompileValueError, f"{op}() of an empty tuple has no value")
    return reduce(partial(extreme_of_two, reader, op), items)


def _maximum(reader: Reader, x: object, *others: object) -> object:
    return _extreme(reader, "max", x, others)


def _minimum(reader: Reader, x: object, *others: object) -> object:
    return _extreme(reader, "min", x, others)


def _sum(reader: Reader, values: object, /, start: object = None) -> object:
    if is_number(values):
        items: tuple[object, ...] = (_reduce_line(reader, "sum", values),)
        if start is None:
            return items[0]
    else:
        items = elements_of(reader, values, "the argument of sum")
    return reduce(partial(operators.binary, reader, ast.Add), items, 0 if start is None else start)


def _clamp(reader: Reader, value: object, low: object, high: object) -> Number:
    return extreme_of_two(reader, "min", extreme_of_two(reader, "max", value, low), high)


def _step(reader: Reader, edge: object, value: object) -> Number:
    is_below = operators.compare(
        reader, ast.Lt, reader.number(value, "x"), reader.number(edge, "edge")
    )
    return reader.build.where(is_below, 0.0, 1.0)


def _where(reader: Reader, condition: object, if_true: object, if_false: object) -> object:
    mask = reader.number(condition, "the condition")
    sides = (if_true, if_false)
    if all(is_number(side) and not reader.build.type_of(side).is_matrix for side in sides):
        meets_float = any(map(is_float, sides))
        first, second = (
            to_float(reader, side) if meets_float and is_wide(side) else reader.number(side, "")
            for side in sides
        )
        return reader.build.where(mask, first, second)
    return choose(reader, operators.truth(reader, mask), lambda: if_true, lambda: if_false)


def _to_whole(reader: Reader, op: str, value: Any) -> Number:
    """Python's roundings give an int."""
    rounded = apply(reader, op, value)
    return reader.build.cast(rounded, Int64._code) if is_float(rounded) else rounded


def _round(reader: Reader, number: Any, ndigits: Any = None) -> object:
    if type(number) in PLAIN_NUMBERS and (ndigits is None or type(ndigits) is int):
        if type(number) is not float or math.isfinite(number):
            operators.check_constant_bits(reader, abs(ndigits or 0))
            return round(number, ndigits)
    if ndigits is not None:
        cause = "round() takes a number of digits only for a value known at compile time"
        reader.fail(CompileTypeError, cause, "Scale it instead: lw.round(x * 100) / 100.")
    return _to_whole(reader, "round", number)


def _math_at_run_time(reader: Reader, name: str, arguments: tuple[object, ...]) -> object:
    """None if there is no such form."""
    if name in _ROUNDING_OPS and len(arguments) == 1:
        return _to_whole(reader, name, arguments[0])
    if name == "prod" and len(arguments) == 1:
        factors = elements_of(reader, arguments[0], "the argument of math.prod")
        return reduce(partial(operators.binary, reader, ast.Mult), factors, 1)
    if len(arguments) == _ARITIES.get(name):
        return apply(reader, name, *(to_float(reader, each) for each in arguments))

    from lanewise._reader import derived_math

    derived = derived_math.FUNCTIONS.get(name)
    if derived is None:
        return None
    if name not in derived_math.ON_INTEGERS:
        arguments = tuple(to_float(reader, each) for each in arguments)
    return inline(reader, derived, arguments, Keywords())


def _math_function(name: str) -> Builtin:
    function = getattr(math, name)

    def compute(arguments: tuple[object, ...], keywords: tuple[tuple[str, object], ...]) -> object:
        return function(*arguments, **dict(keywords))

    def call(reader: Reader, *arguments: Any, **keywords: Any) -> object:
        failure = "needs arguments that are known at compile time"
        if is_static((*arguments, *keywords.values())):
            if name in _EXPLOSIVE and arguments and type(arguments[0]) is int:
                operators.check_constant_bits(reader, arguments[0])
            if any(
                isinstance(each, range) and each[limits.MAX_TUPLE_ELEMENTS :] for each in arguments
            ):
                reader.fail(CompileValueError, f"the range is too long for math.{name}")
            try:
                return adopt(reader, ask(reader, compute, arguments, tuple(keywords.items())))
            except TypeError as error:
                reader.fail(CompileTypeError, f"math.{name}: {error}")
            except (ValueError, ArithmeticError) as error:
                failure = f"fails: {error}"  # Unless the language gives it a NaN or an infinity.
        result = None if keywords else _math_at_run_time(reader, name, arguments)
        if result is None:
            reader.fail(CompileTypeError, f"math.{name} {failure}")
        return result

    return Builtin(f"math.{name}", call)


def any_or_all(reader: Reader, op: str, values: object) -> Number:
    if isinstance(values, Value):
        mask = apply(reader, "ne", values, 0)
        return _reduce_line(reader, "max" if op == "or" else "min", mask)
    items = (values,) if is_number(values) else elements_of(reader, values, "the argument")
    truths = [operators.truth(reader, item) for item in items]
    return reduce(partial(apply, reader, op), truths or [op == "and"])


_OWN_OPS = (*_ARITIES, "rsqrt", "sigmoid", "ceil", "floor", "round")
_OWN: dict[str, Callable[..., object]] = {op: partial(_op, op) for op in _OWN_OPS}
_OWN.update(abs=_absolute, pow=_power, clamp=_clamp, step=_step, where=_where)
_PYTHON: tuple[tuple[Any, Callable[..., object]], ...] = (
    (abs, _absolute),
    (all, lambda reader, values, /: any_or_all(reader, "and", values)),
    (any, lambda reader, values, /: any_or_all(reader, "or", values)),
    (max, _maximum),
    (min, _minimum),
    (pow, _power),
    (round, _round),
    (sum, _sum),
)

BUILTINS: dict[int, Builtin] = {
    **by_identity(_OWN),
    **{id(function): Builtin(function.__name__, build) for function, build in _PYTHON},
    **{
        id(function): _math_function(name)
        for name, function in vars(math).items()
        if callable(function) and not name.startswith("_")
    },
}
