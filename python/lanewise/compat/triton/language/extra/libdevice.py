"""The functions of CUDA's libdevice that Lanewise has."""

from __future__ import annotations

import math as _math
from collections.abc import Callable
from typing import Any

from lanewise._reader import derived_math as _derived
from lanewise.compat.triton.language import _arithmetic, _types as types, math as _tl
from lanewise.compat.triton.language._arithmetic import where
from lanewise.compat.triton.language._casts import convert
from lanewise.compat.triton.language._reading import build, call_native
from lanewise.compat.triton.language._tensor import tensor, to_tensor
from lanewise.compat.triton.language._types import float32, float64, int1, int32, int64, uint64


def _reals(*values: Any) -> list[Any]:
    members = [to_tensor(each) for each in values]
    if not members[0].dtype.is_floating():
        raise TypeError(f"it takes floats, not {members[0].dtype}")
    kind = float64 if any(each.dtype is float64 for each in members) else float32
    return [convert(each, kind) for each in members]


def _function(name: str, compute: Callable[..., Any], result: Any = None) -> Callable[..., Any]:
    def function(*values: Any) -> Any:
        operands = _reals(*values)
        return tensor(compute(*(each._raw for each in operands)), result or operands[0].dtype)

    function.__name__ = function.__qualname__ = name
    return function


def _op(op: str) -> Callable[..., Any]:
    return _function(op, lambda *raws: build().apply(op, *raws))


def _helper(name: str, result: Any = None) -> Callable[..., Any]:
    return _function(name, lambda *raws: call_native(_derived.FUNCTIONS[name], *raws), result)


exp, exp2, log, log2, log10, sqrt, rsqrt, erf = map(
    _op, "exp exp2 log log2 log10 sqrt rsqrt erf".split()
)
sin, cos, tan, asin, acos, atan, atan2 = map(_op, "sin cos tan asin acos atan atan2".split())
sinh, cosh, tanh, pow, fmod, copysign, fma = map(
    _op, "sinh cosh tanh pow fmod copysign fma".split()
)
floor, ceil, trunc, rint = map(_op, ("floor", "ceil", "trunc", "round"))
add_rn, sub_rn, mul_rn, div_rn = map(_op, ("add", "sub", "mul", "div"))
log1p, expm1, asinh, acosh, atanh, cbrt, hypot = map(
    _helper, "log1p expm1 asinh acosh atanh cbrt hypot".split()
)
isnan, isinf, finitef = (_helper(name, int1) for name in ("isnan", "isinf", "isfinite"))

abs, isfinited, nearbyint = _tl.abs, finitef, rint
sqrt_rn, rsqrt_rn, fma_rn = sqrt, rsqrt, fma
fast_expf, fast_logf, fast_log2f, fast_log10f, fast_powf = exp, log, log2, log10, pow
fast_sinf, fast_cosf, fast_tanf, fast_tanhf, fast_dividef = sin, cos, tan, tanh, div_rn


def rcp_rn(x: Any) -> Any:
    return 1 / _reals(x)[0]


def exp10(x: Any) -> Any:
    return pow(10.0, x)


fast_exp10f = exp10


def round(x: Any) -> Any:
    """Halves go away from zero."""
    whole = trunc(x)
    return where(abs(x - whole) >= 0.5, whole + copysign(1.0, x), whole)


def llround(x: Any) -> Any:
    return convert(round(x), int64)


def llrint(x: Any) -> Any:
    return convert(rint(x), int64)


def saturatef(x: Any) -> Any:
    return _arithmetic.clamp(x, 0.0, 1.0)


def fdim(x: Any, y: Any) -> Any:
    return where(x <= y, 0.0, x - y)


def signbit(x: Any) -> Any:
    return convert(copysign(1.0, x) < 0, int32)


def ldexp(x: Any, exponent: Any) -> Any:
    """In three factors, none of which overflows by itself."""
    value, power = convert(x, float64), _arithmetic.clamp(convert(exponent, int64), -3000, 3000)
    third = power // 3
    for part in (power - 2 * third, third, third):
        value = value * (part + 1023 << 52).to(float64, bitcast=True)
    return convert(value, _reals(x)[0].dtype)


scalbn = ldexp


def erfc(x: Any) -> Any:
    """In the tail, where 1 - erf(x) cancels, it takes Laplace's continued fraction."""
    value = convert(x, float64)
    fraction = size = _arithmetic.clamp(value, 2.0, 30.0)
    for depth in range(60 if _reals(x)[0].dtype is float64 else 20, 0, -1):
        fraction = size + depth / 2 / fraction
    tail = exp(-size * size) / (fraction * _math.sqrt(_math.pi))
    return convert(where(value > 2, tail, 1 - erf(value)), _reals(x)[0].dtype)


def normcdf(x: Any) -> Any:
    return convert(0.5 * erfc(convert(x, float64) * -_math.sqrt(0.5)), _reals(x)[0].dtype)


def popc(x: Any) -> Any:
    word = convert(to_tensor(x).to(types.get_int_dtype(x.dtype.primitive_bitwidth, False)), uint64)
    word = word - (word >> 1 & 0x5555555555555555)
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333)
    return convert((word + (word >> 4) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56, int32)


def clz(x: Any) -> Any:
    bits = to_tensor(x).dtype.primitive_bitwidth
    word = convert(x, types.get_int_dtype(bits, False))
    for step in range(bits.bit_length() - 1):
        word = word | word >> (1 << step)
    return bits - popc(word)


def ffs(x: Any) -> Any:
    return where(x == 0, 0, popc(x ^ x - 1))


def _conversion(
    source: Any, step: Callable[[Any], Any] | None, target: Any
) -> Callable[[Any], Any]:
    """Without a step, it keeps the bits."""
    if step is None:
        return lambda x: convert(x, source).to(target, bitcast=True)
    return lambda x: convert(step(convert(x, source)), target)


float_as_int, float_as_uint = (_conversion(float32, None, each) for each in (int32, types.uint32))
int_as_float, uint_as_float = (_conversion(each, None, float32) for each in (int32, types.uint32))
double_as_longlong = _conversion(float64, None, int64)
longlong_as_double = _conversion(int64, None, float64)
float2int_rn, float2int_rz, float2int_rd, float2int_ru = (
    _conversion(float32, step, int32) for step in (rint, trunc, floor, ceil)
)
