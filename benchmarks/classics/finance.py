"""The prices of options, by formula and by simulation."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import require
from lanewise import Tensor

RATE, VOLATILITY = 0.02, 0.3
ROOT_HALF = math.sqrt(0.5)


@lw.kernel
def black_scholes_kernel(Spot: Tensor, Strike: Tensor, Years: Tensor, Out: Tensor, n: int) -> None:
    i = global_id(0)
    if i < n:
        spot, strike, years = Spot[i], Strike[i], Years[i]
        spread = VOLATILITY * lw.sqrt(years)
        d1 = (lw.log(spot / strike) + (RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / spread
        n1 = 0.5 + 0.5 * lw.erf(d1 * ROOT_HALF)
        n2 = 0.5 + 0.5 * lw.erf((d1 - spread) * ROOT_HALF)
        discounted = strike * lw.exp(-RATE * years)
        Out[i] = spot * n1 - discounted * n2
        Out[n + i] = discounted * (1.0 - n2) - spot * (1.0 - n1)


def _black_scholes(spot: ndarray, strike: ndarray, years: ndarray, out: ndarray) -> None:
    half, drift = float32(0.5), float32(RATE + 0.5 * VOLATILITY**2)
    for i in prange(spot.size):
        spread = float32(VOLATILITY) * np.sqrt(years[i])
        d1 = (np.log(spot[i] / strike[i]) + drift * years[i]) / spread
        n1 = half + half * math.erf(d1 * float32(ROOT_HALF))
        n2 = half + half * math.erf((d1 - spread) * float32(ROOT_HALF))
        discounted = strike[i] * np.exp(float32(-RATE) * years[i])
        call = spot[i] * n1 - discounted * n2
        out[0, i], out[1, i] = call, call + discounted - spot[i]


@tuned(256)
def black_scholes(data: Data) -> Case:
    n = data.size(1_000_000, 700)
    options = (data.uniform(5, 30, n), data.uniform(1, 100, n), data.uniform(0.25, 10, n))
    out = data.blank(2, n)

    def prices(library: Any, erf: Any, spot: Any, strike: Any, years: Any) -> Any:
        spread = VOLATILITY * library.sqrt(years)
        d1 = (library.log(spot / strike) + (RATE + 0.5 * VOLATILITY**2) * years) / spread
        discounted = strike * library.exp(-RATE * years)
        n1, n2 = 0.5 + 0.5 * erf(d1 * ROOT_HALF), 0.5 + 0.5 * erf((d1 - spread) * ROOT_HALF)
        call = spot * n1 - discounted * n2
        return library.stack([call, call + discounted - spot])

    return Case(
        (*options, out),
        [Launch(black_scholes_kernel, (n,), *options, out.ravel(), n)],
        reference=lambda: prices(np, require("scipy.special").erf, *np.array(options, np.float64)),
        loops=partial(_black_scholes, *options, out),
        torch=lambda torch, *tensors: prices(torch, torch.erf, *tensors[:3]),
        fuses=True,
    )


STEPS = 12
DRIFT, SHOCK = (RATE - 0.5 * VOLATILITY**2) / STEPS, VOLATILITY / math.sqrt(STEPS)
MULTIPLIER, INCREMENT = 1664525, 1013904223  # Of a linear congruential generator.
UNIT = 2.0**-23


@lw.kernel
def monte_carlo_kernel(Seeds: Tensor, Payoffs: Tensor, n: int, steps: int) -> None:
    """A thread follows one path of an Asian option, whose spot and strike are 1."""
    i = global_id(0)
    if i >= n:
        return
    state, price, total = Seeds[i], 1.0, 0.0
    for _ in range(steps):
        state = state * MULTIPLIER + INCREMENT
        u = (lw.cast(state >> 9, lw.Float32) + 0.5) * UNIT
        state = state * MULTIPLIER + INCREMENT
        v = lw.cast(state >> 9, lw.Float32) * UNIT
        price *= lw.exp(DRIFT + SHOCK * lw.sqrt(-2.0 * lw.log(u)) * lw.cos(math.tau * v))
        total += price
    Payoffs[i] = max(total / steps - 1.0, 0.0)


def _monte_carlo(seeds: ndarray, payoffs: ndarray) -> None:
    for i in prange(seeds.size):
        state, price, total = seeds[i], float32(1), float32(0)
        for _ in range(STEPS):
            state = uint32(state * MULTIPLIER + INCREMENT)
            u = (float32(state >> 9) + float32(0.5)) * float32(UNIT)
            state = uint32(state * MULTIPLIER + INCREMENT)
            angle = float32(state >> 9) * float32(UNIT * math.tau)
            normal = np.sqrt(float32(-2) * np.log(u)) * np.cos(angle)
            price *= np.exp(float32(DRIFT) + float32(SHOCK) * normal)
            total += price
        payoffs[i] = max(total / float32(STEPS) - float32(1), float32(0))


@tuned(256)
def monte_carlo(data: Data) -> Case:
    n = data.size(100_000, 300)
    seeds, payoffs = data.integers(1 << 32, n, dtype=uint32), data.blank(n)

    def simulate(library: Any, to_float: Any, state: Any) -> Any:
        price, total = 1.0, 0.0
        for _ in range(STEPS):
            state = state * MULTIPLIER + INCREMENT
            u = (to_float(state >> 9 & 0x7FFFFF) + 0.5) * UNIT
            state = state * MULTIPLIER + INCREMENT
            angle = to_float(state >> 9 & 0x7FFFFF) * (UNIT * math.tau)
            normal = library.sqrt(-2 * library.log(u)) * library.cos(angle)
            price = price * library.exp(DRIFT + SHOCK * normal)
            total = total + price
        return library.clip(total / STEPS - 1, 0, None)

    return Case(
        (seeds, payoffs),
        [Launch(monte_carlo_kernel, (n,), seeds, payoffs, n, STEPS)],
        reference=lambda: simulate(np, np.float64, seeds),
        loops=partial(_monte_carlo, seeds, payoffs),
        torch=lambda torch, seeds, _: simulate(torch, torch.Tensor.float, seeds.view(torch.int32)),
        fuses=True,
        numpy=lambda: simulate(np, float32, seeds),
    )
