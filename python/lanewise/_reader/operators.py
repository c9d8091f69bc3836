"""Python's operators. What is known at compile time is folded by Python itself."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any, Final, NoReturn

from lanewise._core import Value
from lanewise._reader import blocks, limits, pointers
from lanewise._reader.constants import check_tuple_length, make_tuple
from lanewise._reader.names import original
from lanewise._reader.questions import are_identical, ask
from lanewise._reader.state import Reader, mend_for_types
from lanewise._reader.text import check_length
from lanewise._reader.values import (
    NUMBERS,
    PLAIN_NUMBERS,
    RUN_TIME_TYPES,
    DialectValue,
    Number,
    Pointer,
    describe,
    is_float,
    is_static,
    is_wide,
    shape_of,
    wide_to_float,
)
from lanewise._values.dtypes import Bool, DType, UInt64, find_dtype
from lanewise._values.errors import CompileTypeError, CompileValueError

_Operator = tuple[str, str, Callable[[Any, Any], Any]]  # The symbol, the op, and Python's own.

_BINARY: Final[dict[type, _Operator]] = {
    ast.Add: ("+", "add", operator.add),
    ast.Sub: ("-", "sub", operator.sub),
    ast.Mult: ("*", "mul", operator.mul),
    ast.Div: ("/", "div", operator.truediv),
    ast.FloorDiv: ("//", "floor_div", operator.floordiv),
    ast.Mod: ("%", "mod", operator.mod),
    ast.Pow: ("**", "pow", operator.pow),
    ast.LShift: ("<<", "shl", operator.lshift),
    ast.RShift: (">>", "shr", operator.rshift),
    ast.BitAnd: ("&", "and", operator.and_),
    ast.BitOr: ("|", "or", operator.or_),
    ast.BitXor: ("^", "xor", operator.xor),
}
_COMPARISONS: Final[dict[type, _Operator]] = {
    ast.Eq: ("==", "eq", operator.eq),
    ast.NotEq: ("!=", "ne", operator.ne),
    ast.Lt: ("<", "lt", operator.lt),
    ast.LtE: ("<=", "le", operator.le),
    ast.Gt: (">", "lt", operator.gt),
    ast.GtE: (">=", "le", operator.ge),
}
_WRAPPING_OPS = frozenset(("add", "sub", "mul", "and", "or", "xor"))
_DIVIDING_OPS = frozenset(("div", "floor_div", "mod"))
_OTHER_INTEGER_OPS = frozenset(
    ("floor_div", "mod", "trunc_div", "trunc_rem", "fmod", "pow", "shl", "shr", "min", "max")
)
_COMPARING_OPS = frozenset(("eq", "ne", "lt", "le"))


def _fit_wide(reader: Reader, op: str, operands: tuple[Number, ...], position: int) -> Number:
    """What stands in for a compile-time int that 64 bits cannot hold."""
    value = operands[position]
    if not is_wide(value):
        return value
    takes_integers = op in _WRAPPING_OPS or op in _OTHER_INTEGER_OPS or op in _COMPARING_OPS
    if not takes_integers or any(map(is_float, operands)):
        return wide_to_float(value)
    if op in _WRAPPING_OPS or (op in ("shl", "pow") and position == 0):
        return value
    if op in ("shl", "shr") and position == 1:
        return 64
    meets_uint64 = any(type(each) is Value and each.type.code == UInt64._code for each in operands)
    if 0 <= value < 2**64 and (meets_uint64 or op in _COMPARING_OPS):
        return reader.build.cast(value, UInt64._code)
    if op in _COMPARING_OPS:
        return float("inf") if value > 0 else float("-inf")
    reader.fail(
        CompileValueError,
        "a constant here does not fit in the 64 bits of an int",
        "Up to 2**64 - 1 it may meet a value cast to lw.UInt64.",
    )


def apply(reader: Reader, op: str, *operands: Any) -> Number:
    """An element-wise op of the IR."""
    has_wide = False
    for operand in operands:
        if type(operand) is not Value:
            has_wide |= is_wide(reader.number(operand, f"an argument of {op}"))
    if has_wide:
        if op == "mod" and operands[1] == 2**64 and not is_float(operands[0]):
            return reader.build.apply("add", operands[0], 0)  # It has wrapped already.
        operands = tuple(_fit_wide(reader, op, operands, at) for at in range(len(operands)))
    return reader.build.apply(op, *operands)


def _fold(reader: Reader, op: str, python: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """None where Python would raise, since the language gives those cases a value."""
    if op in ("pow", "shl") and isinstance(left, int) and isinstance(right, int):
        if op == "shl" and right > limits.MAX_CONSTANT_BITS:
            return 0
        if op == "pow":
            check_constant_bits(reader, (abs(left).bit_length() - 1) * max(right, 0))
    try:
        result = python(left, right)
    except (ArithmeticError, ValueError, TypeError):
        return None
    if type(result) is int:
        check_constant_bits(reader, result.bit_length())
    return None if type(result) is complex else result


def _divide_as_in_c(reader: Reader, op: str, left: Any, right: Any) -> Number:
    if is_float(left) or is_float(right):
        if op == "mod":
            return apply(reader, "fmod", left, right)
        quotient = apply(reader, "div", left, right)
        return quotient if op == "div" else apply(reader, "trunc", quotient)
    if isinstance(left, int) and isinstance(right, int) and right != 0:
        whole = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        return left - whole * right if op == "mod" else whole
    if op == "mod" and right == 2**64:
        return apply(reader, op, left, right)
    return apply(reader, "trunc_rem" if op == "mod" else "trunc_div", left, right)


def check_constant_bits(reader: Reader, bits: int) -> None:
    if bits > limits.MAX_CONSTANT_BITS:
        cause = f"a compile-time int may have {limits.MAX_CONSTANT_BITS} bits, and this has more"
        reader.fail(CompileValueError, cause)


def _on_sequences(reader: Reader, op: str, left: Any, right: Any) -> object:
    if op == "mul" and isinstance(left, int):
        left, right = right, left
    if isinstance(left, tuple) and op == "add" and isinstance(right, tuple):
        return make_tuple(reader, left + right)
    if isinstance(left, tuple) and op == "mul" and isinstance(right, int):
        check_tuple_length(reader, max(len(left), 1) * right)
        return make_tuple(reader, left * max(right, 0))
    if op == "add" and isinstance(left, str) and isinstance(right, str):
        check_length(reader, len(left) + len(right))
        return left + right
    return None


def _refuse(reader: Reader, symbol: str, left: object, right: object) -> NoReturn:
    cause = f"{symbol} does not apply to {describe(left)} and {describe(right)}"
    reader.fail(CompileTypeError, cause, mend_for_types(left, right))


def symbol_of(kind: type) -> str:
    return "@" if kind is ast.MatMult else _BINARY[kind][0]


def binary(reader: Reader, kind: type, left: Any, right: Any) -> Any:
    if kind is ast.MatMult:
        return blocks.dot(reader, left, right)
    symbol, op, python = _BINARY[kind]
    if type(left) in NUMBERS and type(right) in NUMBERS:
        if op in _DIVIDING_OPS and reader.dialect.truncates_division:
            return _divide_as_in_c(reader, op, left, right)
        if type(left) is not Value and type(right) is not Value:
            folded = _fold(reader, op, python, left, right)
            if folded is not None:
                return folded
        return apply(reader, op, left, right)
    result: object
    if isinstance(left, Pointer) or isinstance(right, Pointer):
        result = pointers.arithmetic(reader, op, left, right)
    else:
        result = _on_sequences(reader, op, left, right)
    return _refuse(reader, symbol, left, right) if result is None else result


def unary(reader: Reader, kind: type, value: Any) -> Number:
    """Any unary operator but `not`."""
    number = reader.number(value, "the operand")
    if kind is ast.UAdd:
        is_bool = reader.build.type_of(number).code == Bool._code
        return apply(reader, "add", number, 0) if is_bool else number
    if kind is ast.USub:
        return apply(reader, "neg", number) if isinstance(number, Value) else -number
    if type(number) is int:
        return ~number
    if reader.build.type_of(number) == reader.build.type_of(True) and not shape_of(number):
        reader.fail(
            CompileTypeError,
            "~ on one bool gives -1 or -2 in Python, but its opposite in NumPy",
            "Use `not`, or ~int(...).",
        )
    return apply(reader, "not", number)


def _is_mutable(value: object) -> bool:
    """Whether it is a container whose contents a kernel does not take whole."""
    return isinstance(value, dict | set) or hasattr(type(value), "__dlpack__")


def truth(reader: Reader, value: object) -> Number:
    """Python's `bool`."""
    if type(value) is Value:
        return reader.build.to_condition(value)
    if isinstance(value, DialectValue):
        return value._truth()
    if type(value) in RUN_TIME_TYPES or _is_mutable(value):
        reader.fail_type("a condition", "a number", value)
    return bool(value) if isinstance(value, tuple) else ask(reader, bool, value)


def negation(reader: Reader, condition: Number) -> Number:
    return reader.build.apply("not", condition)


def _is_same(reader: Reader, left: object, right: object) -> Number:
    if isinstance(left, Pointer) and isinstance(right, Pointer):
        return compare(reader, ast.Eq, left, right)
    if type(left) is not Value and type(right) is not Value:
        return are_identical(reader, original(reader, left), original(reader, right))
    if type(left) in NUMBERS and type(right) in NUMBERS:
        reader.fail(CompileTypeError, "`is` does not compare numbers", "Use ==.")
    return False


def _contains(reader: Reader, collection: object, item: object) -> Number:
    if isinstance(collection, range):
        if type(item) is int:
            return item in collection
        check_tuple_length(reader, len(collection[: limits.MAX_TUPLE_ELEMENTS + 1]))
    elif isinstance(collection, str) and isinstance(item, str):
        return item in collection
    elif not isinstance(collection, tuple):
        reader.fail_type("what follows `in`", "a tuple", collection)
    matches = [truth(reader, compare(reader, ast.Eq, item, each)) for each in collection]
    return functools.reduce(functools.partial(apply, reader, "or"), matches or [False])


def _holds(comparison: Callable[[Any, Any], Any], left: object, right: object) -> bool:
    return bool(comparison(left, right))


def _compare_in_python(
    reader: Reader, comparison: Callable[[Any, Any], Any], left: object, right: object
) -> bool:
    return ask(reader, _holds, comparison, left, right)


def _are_equal(reader: Reader, left: object, right: object) -> Number:
    """Equality of two values that are not both numbers."""
    if isinstance(left, tuple) and isinstance(right, tuple):
        if len(left) != len(right):
            return False
        pairs = zip(left, right, strict=True)
        matches = [truth(reader, compare(reader, ast.Eq, *pair)) for pair in pairs]
        return functools.reduce(functools.partial(apply, reader, "and"), matches or [True])
    if isinstance(left, DType) or isinstance(right, DType):
        return find_dtype(left) is find_dtype(right)
    if left is None or right is None:
        return left is right
    for each in (left, right):
        if _is_mutable(each) or (type(each) in RUN_TIME_TYPES and type(each) is not Value):
            _refuse(reader, "==", left, right)
    return (
        is_static(left)
        and is_static(right)
        and _compare_in_python(reader, operator.eq, left, right)
    )


def compare(reader: Reader, kind: type, left: Any, right: Any) -> Number:
    if kind in (ast.Is, ast.IsNot):
        same = _is_same(reader, left, right)
        return same if kind is ast.Is else negation(reader, same)
    if kind in (ast.In, ast.NotIn):
        found = _contains(reader, right, left)
        return found if kind is ast.In else negation(reader, found)

    symbol, op, python = _COMPARISONS[kind]
    if isinstance(left, Pointer) and isinstance(right, Pointer):
        if op in ("eq", "ne"):
            equal = pointers.are_equal(reader, left, right)
            return equal if op == "eq" else negation(reader, equal)
        left, right = pointers.offsets_in_one_buffer(reader, left, right)
    if type(left) in PLAIN_NUMBERS and type(right) in PLAIN_NUMBERS:
        return bool(python(left, right))
    if type(left) in NUMBERS and type(right) in NUMBERS:
        is_reversed = kind is ast.Gt or kind is ast.GtE
        return apply(reader, op, right, left) if is_reversed else apply(reader, op, left, right)
    if op in ("eq", "ne"):
        equal = _are_equal(reader, left, right)
        return equal if op == "eq" else negation(reader, equal)
    if type(left) is type(right) and isinstance(left, tuple | str) and is_static((left, right)):
        try:
            return _compare_in_python(reader, python, left, right)
        except TypeError:
            pass
    _refuse(reader, symbol, left, right)
