"""`tl.math`: element-wise functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.compat.triton.language import _types as types
from lanewise.compat.triton.language._arithmetic import binary, meet, rounded
from lanewise.compat.triton.language._casts import convert
from lanewise.compat.triton.language._reading import build
from lanewise.compat.triton.language._tensor import Facts, tensor, to_tensor
from lanewise.compat.triton.language._types import float32, float64, int32, uint32, uint64


def _real(value: Any) -> Any:
    x = to_tensor(value)
    if x.dtype not in (float32, float64):
        raise ValueError(f"it takes fp32 or fp64, not {x.dtype}. Convert with .to(tl.float32)")
    return x


def _unary(op: str, name: str = "") -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        return tensor(build().apply(op, _real(x)._raw), to_tensor(x).dtype)

    function.__name__ = function.__qualname__ = name or op
    return function


exp, exp2, log, log2, cos, sin, sqrt, rsqrt, erf, floor, ceil, tanh = map(
    _unary, "exp exp2 log log2 cos sin sqrt rsqrt erf floor ceil tanh".split()
)
sqrt_rn = _unary("sqrt", "sqrt_rn")


def abs(x: Any) -> Any:
    value = to_tensor(x)
    if value.dtype.is_int_unsigned():
        return value
    raw = build().apply("abs", value._exact())
    if value.dtype is int32:
        return tensor(raw, int32, Facts(0, 2**31))
    return rounded(raw, value.dtype) if value.dtype.is_int() else tensor(raw, value.dtype)


def fdiv(x: Any, y: Any, ieee_rounding: bool = False) -> Any:
    a, b = to_tensor(x), to_tensor(y)
    if not (a.dtype.is_floating() and b.dtype.is_floating()):
        raise TypeError(f"it divides floats, not {a.dtype} and {b.dtype}")
    return convert(binary("div", a, b), types.promote(a.dtype, b.dtype))


def div_rn(x: Any, y: Any) -> Any:
    return binary("div", *meet(to_tensor(x), to_tensor(y)))


def fma(x: Any, y: Any, z: Any) -> Any:
    a, b = meet(to_tensor(x), to_tensor(y))
    c, a = meet(to_tensor(z), a)
    if not c.dtype.is_floating():
        raise TypeError(f"it takes floats, not {c.dtype}")
    return rounded(build().apply("fma", a._raw, convert(b, c.dtype)._raw, c._raw), c.dtype)


def umulhi(x: Any, y: Any) -> Any:
    a, b = meet(to_tensor(x), to_tensor(y))
    kind = a.dtype
    if not kind.is_int() or kind.int_bitwidth < 32:
        raise TypeError(f"it takes integers of 32 or 64 bits, not {kind}")
    if kind.int_bitwidth == 32:
        return (a.to(uint32).to(uint64) * b.to(uint32).to(uint64) >> 32).to(kind)
    (a_high, a_low), (b_high, b_low) = (
        (n.to(uint64) >> 32, n.to(uint64) & 2**32 - 1) for n in (a, b)
    )
    middle = a_high * b_low + (a_low * b_low >> 32)
    carry = a_low * b_high + (middle & 2**32 - 1) >> 32
    return (a_high * b_high + (middle >> 32) + carry).to(kind)
