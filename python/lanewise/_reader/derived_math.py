"""The functions of `math` that the IR lacks, written as helpers in the kernel language."""

from __future__ import annotations

import math
from typing import Any

from lanewise._arrays import language as lw

_LOG_2 = math.log(2.0)
# Past this, x * x + 1 rounds to x * x even in Float64, and x * x is still far from overflow.
_LARGE = 1e9


def fabs(x: Any) -> Any:
    return lw.abs(x)


def isnan(x: Any) -> Any:
    return x != x


def isinf(x: Any) -> Any:
    return lw.abs(x) == math.inf


def isfinite(x: Any) -> Any:
    return lw.abs(x) < math.inf


def degrees(x: Any) -> Any:
    return x * (180.0 / math.pi)


def radians(x: Any) -> Any:
    return x * (math.pi / 180.0)


def log(x: Any, base: Any) -> Any:
    return lw.log(x) / lw.log(base)


def log1p(x: Any) -> Any:
    # The quotient undoes the rounding of 1 + x.
    rounded = 1.0 + x
    is_exact = (rounded == 1.0) | (rounded == math.inf)
    return lw.where(is_exact, x, lw.log(rounded) * (x / lw.where(is_exact, 1.0, rounded - 1.0)))


def expm1(x: Any) -> Any:
    # Near zero, e^x - 1 is 2 sinh(x / 2) e^(x / 2), in which nothing cancels.
    half = 0.5 * x
    near_zero = lw.where(lw.abs(x) < 1e-17, x, 2.0 * lw.sinh(half) * lw.exp(half))
    return lw.where(lw.abs(x) < 0.75, near_zero, lw.exp(x) - 1.0)


def asinh(x: Any) -> Any:
    size = lw.abs(x)
    moderate = log1p(size + size * size / (1.0 + lw.sqrt(size * size + 1.0)))
    return lw.copysign(lw.where(size > _LARGE, lw.log(size) + _LOG_2, moderate), x)


def acosh(x: Any) -> Any:
    excess = x - 1.0
    moderate = log1p(excess + lw.sqrt(excess) * lw.sqrt(x + 1.0))
    return lw.where(x > _LARGE, lw.log(x) + _LOG_2, moderate)


def atanh(x: Any) -> Any:
    size = lw.abs(x)
    return lw.copysign(0.5 * log1p(2.0 * size / (1.0 - size)), x)


def cbrt(x: Any) -> Any:
    # A third is not a float, so one step of Newton's method mends the power.
    size = lw.abs(x)
    is_plain = (size > 0.0) & (size < math.inf)
    root = lw.pow(lw.where(is_plain, size, 1.0), 1.0 / 3.0)
    return lw.where(is_plain, lw.copysign(root + (size / (root * root) - root) / 3.0, x), x)


def hypot(first: Any, *others: Any) -> Any:
    length = lw.abs(first)
    for other in others:
        # Dividing by the longer side keeps the square from overflowing.
        longer, shorter = lw.max(length, lw.abs(other)), lw.min(length, lw.abs(other))
        ratio = shorter / lw.where(longer == 0.0, 1.0, longer)
        is_infinite = isinf(length) | isinf(other)
        length = lw.where(is_infinite, math.inf, longer * lw.sqrt(1.0 + ratio * ratio))
    return length


def modf(x: Any) -> Any:
    whole = lw.copysign(lw.floor(lw.abs(x)), x)
    return lw.copysign(lw.where(isinf(x), 0.0, x - whole), x), whole


def gcd(first: Any, second: Any) -> Any:
    first, second = lw.abs(first | 0), lw.abs(second | 0)  # `| 0` refuses floats.
    while second != 0:
        first, second = second, first % second
    return first


FUNCTIONS: dict[str, Any] = {
    function.__name__: function
    for function in (
        *(fabs, isnan, isinf, isfinite, degrees, radians, log, log1p, expm1),
        *(asinh, acosh, atanh, cbrt, hypot, modf, gcd),
    )
}
ON_INTEGERS = ("gcd",)
