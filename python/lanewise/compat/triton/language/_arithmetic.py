"""Operators on run-time values, and the element-wise choices between them."""

from __future__ import annotations

import functools
from typing import Any

from lanewise._reader import blocks
from lanewise._reader.values import Number
from lanewise.compat.triton.language import _types as types
from lanewise.compat.triton.language._casts import convert, literal
from lanewise.compat.triton.language._reading import build, reader, refuse
from lanewise.compat.triton.language._tensor import (
    Facts,
    Pointer,
    Ramp,
    facts_of_type,
    known,
    tensor,
    to_tensor,
)
from lanewise.compat.triton.language._types import PropagateNan, float32, int1, int32, int64

_BITWISE = ("and", "or", "xor", "shl", "shr")
_DIVIDING = ("div", "floordiv", "mod")


def _is_literal(value: object) -> bool:
    return isinstance(value, bool | int | float)


def _common_type(left: Any, right: Any, divides: bool) -> types.dtype:
    """A literal takes the other's type, unless it is of a higher kind."""
    kinds = [
        types.type_of_literal(x) if _is_literal(x) else to_tensor(x).dtype for x in (left, right)
    ]
    if any(each.is_ptr() for each in kinds):
        refuse(f"this operation does not apply to {kinds[0]} and {kinds[1]}")
    if _is_literal(left) != _is_literal(right):
        weak, strong = kinds if _is_literal(left) else kinds[::-1]
        if weak.kind().value <= strong.kind().value:
            kinds = [strong, strong]
    return types.promote(kinds[0], kinds[1], divides)


def meet(left: Any, right: Any, divides: bool = False) -> tuple[Any, Any]:
    """Both in the type of their result."""
    kind = _common_type(left, right, divides)

    def in_kind(value: Any) -> Any:
        if _is_literal(value) and kind.is_int() and not types.holds(kind, value, value):
            refuse(f"the constant {value} is out of range for {kind}", "Cast one of the operands.")
        return literal(value, kind) if _is_literal(value) else convert(value, kind)

    return in_kind(left), in_kind(right)


def rounded(raw: Number, kind: types.dtype) -> Any:
    """The result of an op that was computed in the reader's wider type."""
    if kind is int1:
        return tensor(build().apply("ne", build().apply("and", raw, 1), 0), int1)
    if kind.primitive_bitwidth >= 32:
        return tensor(raw, kind)
    return convert(tensor(raw, float32 if kind.is_floating() else int64), kind)


def _facts_of(op: str, a: Facts, b: Facts) -> Facts:
    if op == "mul":
        ends, zeros = [x * y for x in a[:2] for y in b[:2]], min(a.zeros + b.zeros, 64)
    else:
        ends = [a.low + b.low, a.high + b.high] if op == "add" else [a.low - b.high, a.high - b.low]
        zeros = min(a.zeros, b.zeros)
    facts = Facts(zeros=zeros, counts=a.counts or b.counts)
    low, high = min(ends), max(ends)
    return facts._replace(low=low, high=high) if types.holds(int64, low, high) else facts


def _index_arithmetic(op: str, a: Any, b: Any) -> Any:
    """A sum, difference or product of int32 or int64."""
    if b._ramp and not a.shape and op != "sub":
        a, b = b, a
    if a._ramp and not b.shape:
        factor = known(b) if op == "mul" else 1
        if type(factor) is int and 0 < factor * a._ramp.step < 2**31:
            first = _index_arithmetic(op, a._first(), b)
            return first._along(Ramp(a._ramp.axis, a._ramp.step * factor), a.shape)
    a, b = a._spread(), b._spread()
    return tensor(build().apply(op, a._raw, b._raw), a.dtype, _facts_of(op, a._facts, b._facts))


def _divide_integers(op: str, a: Any, b: Any) -> Any:
    a, b = a._spread()._wrapped(), b._spread()._wrapped()
    (low, high), (least, greatest) = a._facts[:2], b._facts[:2]
    is_plain = low >= 0 and least > 0  # The compiler knows more of floors than of truncations.
    if op == "mod":
        name, most = "mod" if is_plain else "trunc_rem", max(greatest, -least, 1) - 1
        facts = Facts(-most if low < 0 else 0, most)
    else:
        name = "floor_div" if is_plain else "trunc_div"
        facts = (
            Facts(min(low, 0) // least, max(high, 0) // least)
            if least > 0
            else facts_of_type(a.dtype)
        )
    raw = build().apply(name, a._raw, b._raw)
    return tensor(raw, a.dtype, facts) if a.dtype in (int32, int64) else rounded(raw, a.dtype)


def _on_bits(op: str, a: Any, b: Any, keeps_sign: bool) -> Any:
    own, kind = build(), a.dtype
    if op == "shr":
        shifted = (
            a if kind is int1 else convert(a, types.get_int_dtype(kind.int_bitwidth, keeps_sign))
        )
        raw = own.apply(op, shifted._exact(), convert(b, shifted.dtype)._exact())
        return convert(rounded(raw, int1) if kind is int1 else tensor(raw, shifted.dtype), kind)
    if op == "shl":
        if kind in (int32, int64) and type(distance := known(b)) is int and 0 <= distance < 31:
            return _index_arithmetic("mul", a, literal(1 << distance, kind))
        raw = own.apply(op, a._spread()._raw, b._exact())
        return tensor(raw, kind, Facts()) if kind is int32 else rounded(raw, kind)
    a, b = a._spread(), b._spread()
    facts = None if a._fits() and b._fits() else Facts()
    for mask in (a, b) if op == "and" and kind in (int32, int64) else ():
        if mask._fits() and mask._facts.low >= 0:
            facts = Facts(0, mask._facts.high, max(a._facts.zeros, b._facts.zeros))
    return tensor(own.apply(op, a._raw, b._raw), kind, facts)


def _advance(op: str, pointer: Pointer, distance: Any) -> Pointer:
    step = to_tensor(distance)._spread()
    if not step.dtype.is_int():
        refuse(f"a pointer's offset must be an integer, not {step._describe()}")
    # An offset that overflows within a block would lead far outside any tensor.
    raw = step._raw if step._facts.counts else step._exact()
    return pointer._at(build().apply(op, pointer._raw, build().cast(raw, int64._stored._code)))


def binary(op: str, left: Any, right: Any) -> Any:
    if isinstance(left, Pointer) and op in ("add", "sub"):
        return _advance(op, left, right)
    if isinstance(right, Pointer) and op == "add":
        return _advance(op, right, left)
    a, b = meet(left, right, op in _DIVIDING)
    kind = a.dtype
    if op == "div" and kind.is_int():
        a, b, kind = convert(a, float32), convert(b, float32), float32
    if kind.is_floating():
        if op in _BITWISE or op == "floordiv":
            refuse(
                f"{'//' if op == 'floordiv' else 'an operation on bits'} needs integers, not {kind}"
            )
        return rounded(build().apply("fmod" if op == "mod" else op, a._raw, b._raw), kind)
    if op in _BITWISE:
        return _on_bits(
            op, a, b, to_tensor(right if _is_literal(left) else left).dtype.is_int_signed()
        )
    if op in _DIVIDING:
        return _divide_integers(op, a, b)
    if kind in (int32, int64):
        return _index_arithmetic(op, a, b)
    return rounded(build().apply(op, a._raw, b._raw), kind)


def compare(op: str, left: Any, right: Any) -> Any:
    a, b = meet(to_tensor(left), to_tensor(right))
    if op in ("gt", "ge"):
        op, a, b = {"gt": "lt", "ge": "le"}[op], b, a
    a, b = a._spread()._wrapped(), b._spread()._wrapped()
    if (
        op in ("lt", "le")
        and a.dtype in (int32, int64)
        and a._facts.high + (op == "lt") <= b._facts.low
    ):
        # Many masks guard an edge that the constexprs rule out.
        shape = build().common_shape([a._raw, b._raw])
        return tensor(blocks.broadcast_to(reader(), True, shape), int1)
    return tensor(build().apply(op, a._raw, b._raw), int1)


def negate(x: Any) -> Any:
    return binary("sub", False if x.dtype is int1 else 0, x)


def invert(x: Any) -> Any:
    if not x.dtype.is_int():
        refuse(f"~ needs an integer, not {x._describe()}")
    return binary(
        "xor", x, literal(-1 if x.dtype.is_int_signed() else x.dtype.get_int_max_value(), x.dtype)
    )


def logical(op: str, left: Any, right: Any) -> Any:
    return binary(op, convert(left, int1), convert(right, int1))


def add(x: Any, y: Any, sanitize_overflow: bool = True) -> Any:
    return binary("add", x, y)


def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> Any:
    return binary("sub", x, y)


def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> Any:
    return binary("mul", x, y)


def where(condition: Any, x: Any, y: Any) -> Any:
    own, mask = build(), convert(condition, int1)._raw
    if isinstance(x, Pointer) and isinstance(y, Pointer) and x.dtype is y.dtype:
        is_one = type(x.selector) is int and type(y.selector) is int and x.selector == y.selector
        selector = x.selector if is_one else own.where(mask, x.selector, y.selector)
        buffers = tuple(dict.fromkeys(x.buffers + y.buffers))
        return Pointer(own.where(mask, x._raw, y._raw), x.dtype, buffers, selector)
    a, b = (each._spread() for each in meet(x, y))
    low, high, zeros, counts = zip(a._facts, b._facts, strict=True)
    facts = Facts(min(low), max(high), min(zeros), any(counts))
    return tensor(own.where(mask, a._raw, b._raw), a.dtype, facts)


def without_bfloat16(value: Any) -> Any:
    x = to_tensor(value)
    return convert(x, float32) if x.dtype is types.bfloat16 else x


def _extreme(op: str, x: Any, y: Any, propagate_nan: PropagateNan) -> Any:
    if not isinstance(propagate_nan, PropagateNan):
        raise ValueError(f"propagate_nan must be a tl.PropagateNan, not {propagate_nan!r}")
    own = build()
    a, b = (each._spread()._wrapped() for each in meet(without_bfloat16(x), without_bfloat16(y)))
    if a.dtype.is_int() or propagate_nan is PropagateNan.ALL:
        pick = max if op == "max" else min
        low, high, zeros, _ = zip(a._facts, b._facts, strict=True)
        return tensor(
            own.apply(op, a._raw, b._raw), a.dtype, Facts(pick(low), pick(high), min(zeros))
        )
    if type(known(a)) is float:
        a, b = b, a
    wins = own.apply("lt", *((b._raw, a._raw) if op == "max" else (a._raw, b._raw)))
    if (is_nan := own.apply("ne", b._raw, b._raw)) is not False:
        wins = own.apply("or", wins, is_nan)
    return tensor(own.where(wins, a._raw, b._raw), a.dtype)


def maximum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> Any:
    return _extreme("max", x, y, propagate_nan)


def minimum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> Any:
    return _extreme("min", x, y, propagate_nan)


def clamp(x: Any, min: Any, max: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> Any:
    kinds = [without_bfloat16(each).dtype for each in (min, max, x)]
    kind = functools.reduce(types.promote, kinds)
    value, low, high = (convert(each, kind) for each in (x, min, max))
    return minimum(maximum(value, low, propagate_nan), high, propagate_nan)
