"""The names of the element-wise operations on arrays, which in a kernel mean its own operators."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from functools import partial

from lanewise._arrays import elementwise
from lanewise._reader import math_builtins, operators
from lanewise._reader.calls import Builtin
from lanewise._reader.lanewise_builtins import cast
from lanewise._reader.operators import apply
from lanewise._reader.state import Reader
from lanewise._reader.values import Number, is_float

_OPERATORS = {
    "add": ast.Add,
    "subtract": ast.Sub,
    "multiply": ast.Mult,
    "divide": ast.Div,
    "floor_divide": ast.FloorDiv,
    "remainder": ast.Mod,
    "bitwise_and": ast.BitAnd,
    "bitwise_or": ast.BitOr,
    "bitwise_xor": ast.BitXor,
    "bitwise_left_shift": ast.LShift,
    "bitwise_right_shift": ast.RShift,
}
_COMPARISONS = {
    "equal": ast.Eq,
    "not_equal": ast.NotEq,
    "less": ast.Lt,
    "less_equal": ast.LtE,
    "greater": ast.Gt,
    "greater_equal": ast.GtE,
}


def _on_two(
    build: Callable[..., object], which: object, reader: Reader, x1: object, x2: object, /
) -> object:
    return build(reader, which, reader.number(x1, "an operand"), reader.number(x2, "an operand"))


def _logical(reader: Reader, op: str, x1: Number, x2: Number) -> Number:
    return apply(reader, op, apply(reader, "ne", x1, 0), apply(reader, "ne", x2, 0))


def _sign(reader: Reader, x: object, /) -> Number:
    where, number = reader.build.where, reader.number(x, "the operand")
    if reader.build.type_of(number).code == reader.build.type_of(True).code:
        return number
    is_positive, is_negative = apply(reader, "lt", 0, number), apply(reader, "lt", number, 0)
    if is_float(number):
        rest = where(apply(reader, "eq", number, 0), 0, number)  # Or a NaN.
        return where(is_positive, True, where(is_negative, -1, rest))
    zero = apply(reader, "mul", number, 0)  # Of the operand's type, on each path of a join.
    return apply(reader, "sub", apply(reader, "add", zero, is_positive), is_negative)


def _clip(reader: Reader, x: object, /, min: object = None, max: object = None) -> Number:
    clipped = reader.number(x, "the operand")
    for op, bound in (("max", min), ("min", max)):
        if bound is not None:
            clipped = math_builtins.extreme_of_two(reader, op, clipped, bound)
    return clipped


def _against_infinity(op: str, reader: Reader, x: object, /) -> Number:
    return apply(reader, op, apply(reader, "abs", math_builtins.to_float(reader, x)), math.inf)


_BUILDERS: dict[str, Callable[..., object]] = {
    **{name: partial(_on_two, operators.binary, kind) for name, kind in _OPERATORS.items()},
    **{name: partial(_on_two, operators.compare, kind) for name, kind in _COMPARISONS.items()},
    **{f"logical_{op}": partial(_on_two, _logical, op) for op in ("and", "or", "xor")},
    **{f"{op}imum": partial(_on_two, math_builtins.extreme_of_two, op) for op in ("max", "min")},
    "logical_not": lambda reader, x, /: apply(reader, "eq", x, 0),
    "bitwise_invert": lambda reader, x, /: apply(reader, "not", x),
    "negative": lambda reader, x, /: operators.unary(reader, ast.USub, x),
    "positive": lambda reader, x, /: reader.number(x, "the operand"),
    "square": lambda reader, x, /: _on_two(operators.binary, ast.Mult, reader, x, x),
    "trunc": lambda reader, x, /: apply(reader, "trunc", x),
    "isnan": lambda reader, x, /: apply(reader, "ne", x, x),
    "isinf": partial(_against_infinity, "eq"),
    "isfinite": partial(_against_infinity, "lt"),
    "astype": lambda reader, x, dtype, /, *, copy=True: cast(reader, x, dtype),
    "sign": _sign,
    "clip": _clip,
}

BUILTINS: dict[int, Builtin] = {
    **{id(getattr(elementwise, name)): Builtin(name, build) for name, build in _BUILDERS.items()},
}
