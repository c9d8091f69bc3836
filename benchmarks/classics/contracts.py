"""The values of contracts: an option on simulated paths, and payments on a discount curve."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

SPOT, STRIKE, INTEREST = 100.0, 95.0, 0.03
VARIANCE, REVERSION, NOISE, CORRELATION = 0.04, 1.5, 0.4, -0.7
INDEPENDENCE = math.sqrt(1 - CORRELATION**2)
BATCH = 1024
WARP, THREADS = 32, 128
YEARS, KNOTS_A_YEAR = 30, 12


@lw.kernel
def heston_asian_kernel(Shocks: Tensor, Out: Tensor, n: int, steps: int, dt: float) -> None:
    """Euler steps of a price and its variance. The option pays on the path's mean price."""
    path = global_id(0)
    if path >= n:
        return
    price, variance, total = SPOT, VARIANCE, 0.0
    for step in range(steps):
        first, second = Shocks[2 * step * n + path], Shocks[(2 * step + 1) * n + path]
        positive = max(variance, 0.0)
        spread = math.sqrt(positive * dt)
        price += price * (INTEREST * dt + spread * first)
        mixed = CORRELATION * first + INDEPENDENCE * second
        variance += REVERSION * (VARIANCE - positive) * dt + NOISE * spread * mixed
        total += price
    Out[path] = math.exp(-INTEREST * steps * dt) * max(total / steps - STRIKE, 0.0)


def _heston_asian(shocks: ndarray, out: ndarray, interval: float) -> None:
    """Advances a batch of paths side by side."""
    steps, dt, zero = len(shocks), float32(interval), float32(0)
    growth, pull = float32(1 + INTEREST * interval), float32(REVERSION * interval)
    along, across = float32(NOISE * CORRELATION), float32(NOISE * INDEPENDENCE)
    discount = float32(math.exp(-INTEREST * steps * interval))
    for batch in prange((out.size + BATCH - 1) // BATCH):
        start = BATCH * batch
        totals = out[start : start + BATCH]
        prices, variances = np.full(BATCH, SPOT, float32), np.full(BATCH, VARIANCE, float32)
        totals[:] = 0
        for step in range(steps):
            first, second = shocks[step, 0, start:], shocks[step, 1, start:]
            for i in range(totals.size):
                positive = max(variances[i], zero)
                spread, mixed = np.sqrt(positive * dt), along * first[i] + across * second[i]
                price = prices[i] * (growth + spread * first[i])
                variances[i] += pull * (float32(VARIANCE) - positive) + spread * mixed
                prices[i] = price
                totals[i] += price
        for i in range(totals.size):
            totals[i] = discount * max(totals[i] / float32(steps) - float32(STRIKE), zero)


@tuned(THREADS)
def heston_asian(data: Data) -> Case:
    """The shocks are drawn beforehand, as a library of random numbers leaves them."""
    n, steps = data.size((100_000, 32), (203, 11))
    shocks, out, dt = data.normal(steps, 2, n), data.blank(n), 1 / 52

    def by_steps(module: Any, shocks: Any, out: Any) -> Any:
        price, variance, total = SPOT, module.full_like(shocks[0, 0], VARIANCE), 0.0
        for first, second in shocks:
            positive = variance.clip(0)
            spread = module.sqrt(positive * dt)
            price = price * (1 + INTEREST * dt + spread * first)
            mixed = CORRELATION * first + INDEPENDENCE * second
            variance = variance + REVERSION * dt * (VARIANCE - positive) + NOISE * spread * mixed
            total = total + price
        return math.exp(-INTEREST * steps * dt) * module.clip(total / steps - STRIKE, 0, None)

    return Case(
        (shocks, out),
        [Launch(heston_asian_kernel, (n,), shocks.ravel(), out, n, steps, dt)],
        reference=lambda: by_steps(np, shocks.astype(float64), out),
        loops=partial(_heston_asian, shocks, out, dt),
        torch=by_steps,
        fuses=True,
    )


@lw.kernel
def present_values_kernel(
    Starts: Tensor, Times: Tensor, Amounts: Tensor, Curve: Tensor, Out: Tensor, n: int
) -> None:
    """A warp for each trade discounts its payments, interpolating between the curve's knots."""
    trade, lane = global_id(0) // WARP, lw.local_id(0) % WARP
    if trade >= n:
        return
    value = 0.0
    for payment in range(Starts[trade] + lane, Starts[trade + 1], WARP):
        place = Times[payment] * KNOTS_A_YEAR
        knot = int(place)
        discount = Curve[knot] + (place - knot) * (Curve[knot + 1] - Curve[knot])
        value += Amounts[payment] * discount
    for mask in (16, 8, 4, 2, 1):
        value += lw.simd_shuffle_xor(value, mask)
    if lane == 0:
        Out[trade] = value


def _present_values(
    starts: ndarray, times: ndarray, amounts: ndarray, curve: ndarray, out: ndarray
) -> None:
    for trade in prange(out.size):
        value = float32(0)
        for payment in range(uint64(starts[trade]), uint64(starts[trade + 1])):
            place = times[payment] * float32(KNOTS_A_YEAR)
            whole = np.floor(place)
            knot = uint32(int32(place))
            before, after = curve[knot], curve[knot + 1]
            value += amounts[payment] * (before + (place - whole) * (after - before))
        out[trade] = value


@tuned(THREADS, threads_meet=True)
def present_values(data: Data) -> Case:
    """Trades pay quarterly, for one to thirty years."""
    n = data.size(20_000, 21)
    counts = 4 * (1 + data.integers(YEARS, n))
    starts = aligned(np.append(0, counts.cumsum()).astype(int32))
    quarters = np.arange(starts[-1]) - np.repeat(starts[:-1] - data.uniform(0, 0.99, n), counts)
    times, amounts = aligned((quarters / 4).astype(float32)), data.normal(starts[-1])
    knots = np.arange(YEARS * KNOTS_A_YEAR + 1) / KNOTS_A_YEAR
    curve = aligned(np.exp(-data.uniform(0.02, 0.06, knots.size).cumsum() / KNOTS_A_YEAR))
    arrays = (starts, times, amounts, curve, data.blank(n))

    def by_segments() -> Any:
        return np.add.reduceat(amounts * np.interp(times, knots, curve), starts[:-1])

    def library(torch: Any, starts: Any, times: Any, amounts: Any, curve: Any, out: Any) -> Any:
        place = times * KNOTS_A_YEAR
        discounts = torch.lerp(curve[place.int()], curve[place.int() + 1], place.frac())
        return torch.segment_reduce(amounts * discounts, "sum", offsets=starts, unsafe=True)

    return Case(
        arrays,
        [Launch(present_values_kernel, (n * WARP,), *arrays, n)],
        reference=by_segments,
        loops=partial(_present_values, *arrays),
        torch=library,
        fuses=True,
        numpy=by_segments,
    )
