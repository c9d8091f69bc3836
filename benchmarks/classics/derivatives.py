"""Prices that step through time: a swaption on forward rates, and a put on a grid of prices."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, ndarray

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from lanewise import Tensor

RATES, PERIOD, FIXED_RATE = 40, 0.25, 0.05
ROOT_PERIOD = math.sqrt(PERIOD)
PATHS_AT_ONCE = 64
NODES, INTEREST, TICK = 128, 0.04, 5e-4


@lw.kernel
def libor_kernel(
    Initial: Tensor, Volatility: Tensor, Noise: Tensor, Out: Tensor, paths: int, expiry: int
) -> None:
    path = global_id(0)
    if path >= paths:
        return
    rates = lw.local_array(RATES)
    for i in range(RATES):
        rates[i] = Initial[i]
    for step in range(expiry):
        shock, drift = ROOT_PERIOD * Noise[step, path], 0.0
        for i in range(step + 1, RATES):
            sigma = Volatility[i - step - 1]
            drift += PERIOD * sigma * rates[i] / (1.0 + PERIOD * rates[i])
            rates[i] = rates[i] * math.exp(sigma * (PERIOD * (drift - 0.5 * sigma) + shock))
    discount, swap = 1.0, 0.0
    for i in range(RATES):
        discount /= 1.0 + PERIOD * rates[i]
        if i >= expiry:
            swap += discount * PERIOD * (rates[i] - FIXED_RATE)
    Out[path] = max(swap, 0.0)


def _libor(initial: ndarray, volatility: ndarray, noise: ndarray, out: ndarray) -> None:
    """Paths are innermost. `exp` has its own loop, as it vectorises only where SVML is present."""
    period, one = float32(PERIOD), float32(1)
    for group in prange((out.size + PATHS_AT_ONCE - 1) // PATHS_AT_ONCE):
        first = group * PATHS_AT_ONCE
        swap, rates = out[first : first + PATHS_AT_ONCE], np.empty((RATES, PATHS_AT_ONCE), float32)
        drift, growth = np.empty(PATHS_AT_ONCE, float32), np.empty(PATHS_AT_ONCE, float32)
        for i in range(RATES):
            for p in range(swap.size):
                rates[i, p] = initial[i]
        for step in range(len(noise)):
            shocks = noise[step, first:]
            for p in range(swap.size):
                drift[p] = 0
            for i in range(step + 1, RATES):
                sigma = volatility[i - step - 1]
                for p in range(swap.size):
                    drift[p] += period * sigma * rates[i, p] / (one + period * rates[i, p])
                    shock = float32(ROOT_PERIOD) * shocks[p]
                    growth[p] = sigma * (period * (drift[p] - float32(0.5) * sigma) + shock)
                for p in range(swap.size):
                    rates[i, p] *= np.exp(growth[p])
        for p in range(swap.size):
            discount, value = one, float32(0)
            for i in range(RATES):
                discount /= one + period * rates[i, p]
                if i >= len(noise):
                    value += discount * period * (rates[i, p] - float32(FIXED_RATE))
            swap[p] = max(value, float32(0))


def _swaptions(library: Any, initial: Any, volatility: Any, noise: Any, out: Any) -> Any:
    rates = library.tile(initial[:, None], (1, noise.shape[1]))
    for step in range(len(noise)):
        alive, sigma = rates[step + 1 :], volatility[: RATES - step - 1, None]
        drift = (PERIOD * sigma * alive / (1 + PERIOD * alive)).cumsum(0)
        alive *= library.exp(sigma * (PERIOD * (drift - 0.5 * sigma) + ROOT_PERIOD * noise[step]))
    payments = PERIOD * (rates - FIXED_RATE) / (1 + PERIOD * rates).cumprod(0)
    return payments[len(noise) :].sum(0).clip(0)


@tuned(64)
def libor(data: Data) -> Case:
    paths, expiry = data.size((1024, 16), (71, 3))
    curve, volatility = data.uniform(0.045, 0.055, RATES), data.uniform(0.15, 0.25, RATES)
    arrays = (curve, volatility, data.normal(expiry, paths), data.blank(paths))
    return Case(
        arrays,
        [Launch(libor_kernel, (paths,), *arrays, paths, expiry)],
        reference=lambda: _swaptions(np, *(each.astype(np.float64) for each in arrays)),
        loops=partial(_libor, *arrays),
        torch=_swaptions,
        numpy=lambda: _swaptions(np, *arrays),
    )


@lw.kernel
def put_grid_kernel(Strikes: Tensor, Volatility: Tensor, Out: Tensor, steps: int) -> None:
    option, j = lw.program_id(0), lw.local_id(0)
    values = lw.shared_memory(NODES)
    spread, carry = 0.5 * TICK * (Volatility[option] * j) ** 2, 0.5 * TICK * INTEREST * j
    down, stay, up = spread - carry, 1.0 - 2.0 * spread - TICK * INTEREST, spread + carry
    payoff = max(Strikes[option] - j, 0.0)
    value = payoff
    for _ in range(steps):
        values[j] = value
        lw.barrier()
        if 0 < j < NODES - 1:
            value = max(down * values[j - 1] + stay * value + up * values[j + 1], payoff)
        lw.barrier()
    Out[option, j] = value


def _put_grid(strikes: ndarray, volatility: ndarray, out: ndarray, steps: int) -> None:
    """The arrays are padded, and the edges have no weights, so that a step is whole vectors."""
    for option in prange(len(out)):
        terms = np.empty((4, NODES), float32)
        old, new = np.zeros(NODES + 2, float32), np.zeros(NODES + 2, float32)
        for j in range(NODES):
            price = float32(j)
            sigma = volatility[option] * price
            spread = float32(0.5 * TICK) * sigma * sigma
            carry = float32(0.5 * TICK * INTEREST) * price
            terms[0, j], terms[2, j] = spread - carry, spread + carry
            terms[1, j] = float32(1 - TICK * INTEREST) - float32(2) * spread
            terms[3, j] = old[j + 1] = max(strikes[option] - price, float32(0))
        for k in range(3):
            terms[k, 0] = terms[k, NODES - 1] = 0
        for _ in range(steps):
            for j in range(NODES):
                held = terms[0, j] * old[j] + terms[1, j] * old[j + 1] + terms[2, j] * old[j + 2]
                new[j + 1] = held if held > terms[3, j] else terms[3, j]
            old, new = new, old
        for j in range(NODES):
            out[option, j] = old[j + 1]


@tuned(NODES, threads_meet=True)
def put_grid(data: Data) -> Case:
    """American puts by explicit finite differences. Node j stands for a price of j."""
    options, steps = data.size((300, 200), (3, 21))
    strikes, volatility = data.uniform(40, 70, options), data.uniform(0.15, 0.3, options)
    arrays = (strikes, volatility, data.blank(options, NODES))

    def reference() -> Any:
        prices = np.arange(NODES, dtype=np.float64)
        payoff = np.maximum(strikes[:, None] - prices, 0)
        values, inner = payoff.copy(), prices[1:-1]
        for _ in range(steps):
            delta, gamma = (values[:, 2:] - values[:, :-2]) / 2, np.diff(values, 2)
            change = (volatility[:, None] * inner) ** 2 * gamma / 2
            values[:, 1:-1] += TICK * (change + INTEREST * (inner * delta - values[:, 1:-1]))
            values = np.maximum(values, payoff)
        return values

    return Case(
        arrays,
        [Launch(put_grid_kernel, (options * NODES,), *arrays, steps)],
        reference=reference,
        loops=partial(_put_grid, *arrays, steps),
    )
