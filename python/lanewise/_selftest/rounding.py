"""What must not round: equal expressions against each other, scalar arguments, and joins."""

import math

import numpy as np

import lanewise as lw
from lanewise._selftest.check import Results, check, expect
from lanewise._selftest.data import normal, put, unwritten


@lw.kernel
def _shifted_scores(Keys: lw.Tensor, Query: lw.Tensor, Out: lw.Tensor, scale: float) -> None:
    row = lw.program_id(0)
    top = -math.inf
    for key in range(Keys.shape[0]):
        score = 0.0
        for at in range(Keys.shape[1]):
            score += Query[row, at] * Keys[key, at]
        top = max(top, score * scale)
    for key in range(Keys.shape[0]):
        score = 0.0
        for at in range(Keys.shape[1]):
            score += Query[row, at] * Keys[key, at]
        Out[row, key] = score * scale - top


@lw.fuse
def _shifted(x: lw.Tensor, scale: float) -> object:
    return x * scale - (x * scale).max(-1, keepdims=True)


@check()
def equal_expressions() -> Results:
    out = unwritten(9, 21)
    _shifted_scores[9](normal(21, 70), normal(9, 70), out, 1.3e10)
    tops = [out.max(-1), _shifted(normal(9, 70), 1.3e10).max(-1)]
    expect(lw.stack(tops), np.zeros((2, 9)))
    return tops


@lw.kernel
def _on_scalars(Out: lw.Tensor, Whole: lw.Tensor, now: float, then: float, count: int) -> None:
    i = lw.program_id(0)
    clock = then
    for _ in range(3):
        clock += 0.25
    sums = now - then, (count + 0.5) - count, clock - then, (now if i > 0 else then) - then
    products = now * 3 - then * 3, now / 4 - then / 4, now % 10, now // 7 - then // 7
    roots = math.sqrt(now) - math.sqrt(then), math.log(abs(now / then)), 1 - 0.9999 ** (now - then)
    others = math.sin(now), max(now, then) - then, lw.round(now) - then, lw.exp(then - now)
    put(Out, i, *sums, *products, *roots, *others)
    joined = count if i > 0 else Out[0, i]
    put(
        Whole,
        i,
        int(now),
        now > then,
        math.ceil(-now),
        math.log2(count - 1),
        10.0 ** (i + 9),
        joined,
    )


@check(tolerance=1e-4)  # A pair of Float32s has 48 bits, and 30 cancel.
def scalar_arguments() -> Results:
    out, whole = unwritten(15, 2), unwritten(6, 2, dtype=lw.Int64)
    _on_scalars[2](out, whole, 1700000001.5, 1700000000.0, 2**24 + 1)
    return [out, whole]


@lw.fuse
def _scaled_by_gap(x: lw.Tensor, now: float, then: float) -> object:
    return x * (now - then)


@check()
def scalar_arguments_of_a_fused_function() -> Results:
    pairs = (
        (1700000001.5, 1700000000.0),
        (-0.0, 0.0),
        (math.inf, 1.0),
        (math.nan, 1.0),
        (1e-30, 0.0),
    )
    return [_scaled_by_gap(lw.ones(3), now, then) for now, then in pairs]
