"""Operators, conversions and math, at the values where C and GPUs depart from Python."""

import math
from collections.abc import Sequence

import numpy as np

import lanewise as lw
from lanewise._selftest.check import Results, check
from lanewise._selftest.data import every_pair, normal, put, unwritten

_SIGNED = [0, 1, -1, 2, -2, 7, -7, 31, 32, 63, 64, 2**31, -(2**31), 2**53 + 1, 2**63 - 1, -(2**63)]
_UNSIGNED = [0, 1, 2, 7, 31, 32, 33, 65_537, 2**31, 2**32 - 1]
_MAGNITUDES = [0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 7.0, 300.7, 65_520.0, 2.0**31, 2.0**63, 3e19, math.inf]
_FLOATS = [*_MAGNITUDES, *(-each for each in _MAGNITUDES), math.nan]
_NARROW_FLOATS = (lw.Float8E4M3FN, lw.Float8E5M2, lw.Float16, lw.BFloat16)
_INTEGER_DTYPES = (lw.Int8, lw.Int16, lw.Int32, lw.Int64, lw.UInt8, lw.UInt16, lw.UInt32, lw.UInt64)
# Math is within 4 ulp of the truth, and the simulator within 1.
_ULPS = 5


def _on_pairs(kernel: lw.Kernel, rows: int, values: Sequence[float], dtype: lw.DType) -> Results:
    a, b = every_pair(values, dtype)
    out = unwritten(rows, a.size, dtype=dtype)
    kernel[a.size](a, b, out)
    return [out]


@lw.kernel
def _integer_operators(A: lw.Tensor, B: lw.Tensor, Out: lw.Tensor) -> None:
    i = lw.program_id(0)
    a, b = A[i], B[i]
    wrapping = (a + b, a - b, a * b, -a, lw.abs(a), a**3, a ** (b & 7))
    dividing = (a // b, a % b, a // 7, a % 7, a // 8, a % 8)
    bitwise = (a & b, a | b, a ^ b, ~a, a << b, a >> b)
    comparing = (a < b, a <= b, a == b, a != b, lw.min(a, b), lw.max(a, b), a > 0 and not b > 0)
    put(Out, i, *wrapping, *dividing, *bitwise, *comparing)


@check()
def signed_integers() -> Results:
    return _on_pairs(_integer_operators, 26, _SIGNED, lw.Int64)


@check()
def unsigned_integers() -> Results:
    return [
        *_on_pairs(_integer_operators, 26, _UNSIGNED, lw.UInt32),
        *_on_pairs(_integer_operators, 26, [*_UNSIGNED, 64, 2**63, 2**64 - 1], lw.UInt64),
    ]


@lw.kernel(math="strict")
def _float_operators(A: lw.Tensor, B: lw.Tensor, Out: lw.Tensor) -> None:
    i = lw.program_id(0)
    a, b = A[i], B[i]
    basic = (a + b, a - b, a * b, a / b, -a, lw.sqrt(a), a // b, a % b, lw.fmod(a, b))
    # The first rounds once and the second twice, whatever the device's compiler would prefer.
    fusing = (lw.fma(a, b, -0.01), a * b - 0.01)
    rounding = (lw.floor(a), lw.ceil(a), lw.round(a), lw.abs(a), lw.copysign(a, b))
    choosing = (lw.min(a, b), lw.max(a, b), lw.clamp(a, -1.0, 2.0), lw.where(a < b, a, b))
    put(Out, i, *basic, *fusing, *rounding, *choosing, lw.step(a, b), a <= b, a == b, a != b)


@check()
def float32_operators() -> Results:
    return _on_pairs(_float_operators, 24, _FLOATS, lw.Float32)


@check(needs=["Float64"])
def float64_operators() -> Results:
    return _on_pairs(_float_operators, 24, _FLOATS, lw.Float64)


@lw.kernel
def _math(A: lw.Tensor, B: lw.Tensor, Out: lw.Tensor) -> None:
    i = lw.program_id(0)
    a, b = A[i], B[i]
    growing = (lw.exp(a), lw.exp2(a), lw.pow(a, b), lw.sinh(a), lw.cosh(a))
    shrinking = (lw.log(a), lw.log2(a), lw.log10(a), lw.rsqrt(a))
    circular = (lw.sin(a), lw.cos(a), lw.tan(a), lw.asin(a), lw.acos(a), lw.atan(a), lw.atan2(a, b))
    put(Out, i, *growing, *shrinking, *circular, lw.tanh(a), lw.erf(a), lw.sigmoid(a))


@check(tolerance=_ULPS * 2.0**-23, slack=2.0**-126)
def float32_math() -> Results:
    return _on_pairs(_math, 19, _FLOATS, lw.Float32)


@check(tolerance=_ULPS * 2.0**-52, slack=2.0**-1022, needs=["Float64"])
def float64_math() -> Results:
    return _on_pairs(_math, 19, _FLOATS, lw.Float64)


@lw.kernel
def _convert(Floats: lw.Tensor, Ints: lw.Tensor, ToInts: lw.Tensor, ToFloats: lw.Tensor) -> None:
    i = lw.program_id(0)
    x, n = Floats[i], Ints[i % Ints.size]
    for row, dtype in enumerate((*_INTEGER_DTYPES, lw.Bool)):
        ToInts[2 * row, i] = lw.cast(x, dtype)
        ToInts[2 * row + 1, i] = lw.cast(n, dtype)
    for row, dtype in enumerate((*_NARROW_FLOATS, lw.Float32)):
        ToFloats[2 * row, i] = lw.cast(x, dtype)
        ToFloats[2 * row + 1, i] = lw.cast(n, dtype)
    ToFloats[10, i] = lw.bitcast(
        lw.bitcast(lw.cast(x, lw.Float32), lw.UInt32) ^ 1 << 31, lw.Float32
    )


def _conversions(dtype: lw.DType) -> Results:
    # The last lie on and beside ties between two halves.
    values = [*_FLOATS, 1 + 2.0**-11, 1 + 2.0**-11 + 2.0**-40, 1 + 3 * 2.0**-8, 6e-8]
    floats, ints = lw.tensor(np.array(values, dtype.numpy)), lw.tensor(np.array(_SIGNED))
    outputs = unwritten(18, floats.size, dtype=lw.Int64), unwritten(11, floats.size)
    _convert[floats.size](floats, ints, *outputs)
    return outputs


@check()
def float32_conversions() -> Results:
    return _conversions(lw.Float32)


@check(needs=["Float64"])
def float64_conversions() -> Results:
    return _conversions(lw.Float64)


@lw.kernel(math="strict")
def _kahan_sum(X: lw.Tensor, Out: lw.Tensor, scale: float, count: int, negate: bool) -> None:
    total, lost = 0.0, 0.0
    for at in range(count):
        term = X[at] * scale - lost
        grown = total + term
        lost = (grown - total) - term
        total = grown
    Out[0] = -total if negate else total


@check()
def scalars_and_compensated_sums() -> Results:
    out = unwritten(1)
    _kahan_sum[1](normal(1000), out, 0.1, 999, True)
    return [out]


@lw.kernel
def _wander(Out: lw.Tensor, step: int) -> None:
    i = lw.program_id(0)
    total, rounds = 0, 0
    for at in range(i, -9, step):
        if at % 3 == 0:
            continue
        if total > 100:
            break
        total += at
    else:
        total = -total
    value = i
    while value > 1:
        value = value // 2 if value % 2 == 0 else 3 * value + 1
        rounds += 1
        if rounds == 50:
            return
    put(Out, i, total, rounds)


@check()
def divergent_loops() -> Results:
    out = unwritten(2, 70, dtype=lw.Int32)
    _wander[70](out, -2)
    return [out]
