"""A market's quotes: the price of a basket, curves of default, and bars of trades."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

THREADS, WARP, BATCH = 256, 32, 256
ASSETS = 8
QUARTER, LOSS, PRECISION, ROUNDS = 0.25, 0.6, 1e-6, 20
# The peers take exponentials by these terms of Taylor's series, since Numba's own do not vectorise.
SERIES = tuple(float32(1 / math.factorial(k)) for k in range(6, -1, -1))


@lw.kernel
def basket_option_kernel(
    Normals: Tensor, Factor: Tensor, Assets: Tensor, Out: Tensor, strike: float, n: int
) -> None:
    """A call on a basket of assets, each a value and a drift. A Cholesky factor correlates them."""
    path, t = global_id(0), lw.local_id(0)
    draws, payoffs = lw.local_array(ASSETS), lw.shared_memory(THREADS)
    payoff = 0.0
    if path < n:
        basket = 0.0
        for i in range(ASSETS):
            draws[i] = Normals[i, path]
            growth = Assets[i, 1]
            for j in range(i + 1):
                growth += Factor[i, j] * draws[j]
            basket += Assets[i, 0] * math.exp(growth)
        payoff = max(basket - strike, 0.0)
    payoffs[t] = payoff
    lw.barrier()
    half = THREADS // 2
    while half > 0:
        if t < half:
            payoffs[t] += payoffs[t + half]
        lw.barrier()
        half //= 2
    if t == 0:
        lw.atomic_add(Out, payoffs[0] / n)


def _basket_option(
    normals: ndarray, factor: ndarray, assets: ndarray, out: ndarray, strike: float
) -> None:
    """A batch of paths side by side. The factor's zeros keep the sums at one length."""
    n, size, total = normals.shape[1], 2 * BATCH, 0.0
    for batch in prange((n + size - 1) // size):
        first, count = uint64(batch * size), min(size, n - batch * size)
        baskets, payoffs = np.zeros(size, float32), float32(0)
        for i in range(ASSETS):
            value, drift, weights = assets[i, 0], assets[i, 1], factor[i]
            for path in range(count):
                growth = drift
                for j in range(ASSETS):
                    growth += weights[j] * normals[j, first + uint64(path)]
                twos = np.rint(growth * float32(1 / math.log(2)))
                rest, series = growth - twos * float32(math.log(2)), float32(0)
                for term in SERIES:
                    series = series * rest + term
                baskets[path] += value * series * int32((int32(twos) + 127) << 23).view(float32)
        for path in range(count):
            payoffs += max(baskets[path] - float32(strike), float32(0))
        total += float(payoffs)
    out[0] += total / n


@untuned(THREADS, threads_meet=True)
def basket_option(data: Data) -> Case:
    n, strike = data.size(250_000, 701), 100.0
    volatilities, loadings = data.uniform(0.15, 0.4, ASSETS), data.uniform(0.3, 0.9, ASSETS)
    correlations = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    factor = aligned(volatilities[:, None] * np.linalg.cholesky(correlations))
    assets = aligned(np.stack([data.uniform(10, 15, ASSETS), 0.03 - volatilities**2 / 2], 1))
    normals = data.normal(ASSETS, n)
    arrays = (normals, factor, assets, data.zeros(1))

    def formula(xp: Any, normals: Any, factor: Any, assets: Any, out: Any = None) -> Any:
        baskets = assets[:, 0] @ xp.exp(factor @ normals + assets[:, 1:])
        return (baskets - strike).clip(0).mean().reshape(1)

    return Case(
        arrays,
        [Launch(basket_option_kernel, (n,), *arrays, strike, n)],
        reference=lambda: formula(np, normals.astype(float64), factor, assets),
        loops=partial(_basket_option, *arrays, strike),
        torch=formula,
        fuses=True,
        numpy=lambda: formula(np, *arrays),
    )


@lw.kernel
def hazard_curves_kernel(
    Spreads: Tensor, Maturities: Tensor, Discounts: Tensor, Out: Tensor, tenors: int, n: int
) -> None:
    """A thread for each issuer solves for the rate of default that makes each swap fair in turn."""
    issuer = global_id(0)
    if issuer >= n:
        return
    start, survival, annuity, protection = 0, 1.0, 0.0, 0.0
    for tenor in range(tenors):
        spread, end = Spreads[issuer, tenor], Maturities[tenor]
        hazard = spread / LOSS
        for _ in range(ROUNDS):
            premiums, claims, slope, before = annuity, protection, 0.0, survival
            for quarter in range(start, end):
                years = QUARTER * (quarter + 1 - start)
                after, discount = survival * math.exp(-hazard * years), Discounts[quarter]
                premiums += QUARTER * discount * after
                claims += LOSS * discount * (before - after)
                falls = years * after - (years - QUARTER) * before
                slope += discount * (LOSS * falls + spread * QUARTER * years * after)
                before = after
            step = (claims - spread * premiums) / slope
            hazard -= step
            if abs(step) < PRECISION:
                break
        Out[issuer, tenor] = hazard
        start, survival, annuity, protection = end, before, premiums, claims


def _hazard_curves(spreads: ndarray, maturities: ndarray, discounts: ndarray, out: ndarray) -> None:
    """A batch side by side. Both legs are polynomials in the chance of surviving a quarter."""
    zero, one, period, loss = float32(0), float32(1), float32(QUARTER), float32(LOSS)
    for batch in prange((len(out) + BATCH - 1) // BATCH):
        own, target = spreads[batch * BATCH : batch * BATCH + BATCH], out[batch * BATCH :]
        state, start = np.zeros((11, BATCH), float32), 0
        spread, hazard, stay, level, rise, power = 0, 1, 2, 3, 4, 5
        survival, annuity, protection, premiums, claims = 6, 7, 8, 9, 10
        # Spare places hold a plausible spread, so that they converge too.
        state[survival], state[spread] = 1, 0.01
        for tenor in range(maturities.size):
            end = maturities[tenor]
            for i in range(len(own)):
                state[spread, i] = own[i, tenor]
            for i in range(BATCH):
                state[hazard, i] = state[spread, i] / loss
            for _ in range(ROUNDS):
                for i in range(BATCH):
                    series = zero
                    for term in SERIES:
                        series = term - series * period * state[hazard, i]
                    state[stay, i], state[power, i] = series, state[survival, i]
                    state[level, i], state[rise, i] = zero, zero
                for quarter in range(end - 1, start - 1, -1):
                    discount = discounts[quarter]
                    for i in range(BATCH):
                        state[rise, i] = state[rise, i] * state[stay, i] + state[level, i]
                        state[level, i] = state[level, i] * state[stay, i] + discount
                        state[power, i] *= state[stay, i]
                moving = int32(0)
                for i in range(BATCH):
                    q, alive, fee = state[stay, i], state[survival, i], period * state[spread, i]
                    worth, net = alive * state[level, i], loss * (one - q) - fee * q
                    state[premiums, i] = state[annuity, i] + period * q * worth
                    state[claims, i] = state[protection, i] + loss * (one - q) * worth
                    gain = (loss + fee) * worth - net * alive * state[rise, i]
                    gap = state[claims, i] - state[spread, i] * state[premiums, i]
                    step = gap / (period * q * gain)
                    state[hazard, i] -= step
                    moving = int32(moving + int32(abs(step) >= float32(PRECISION)))
                if moving == 0:
                    break
            for i in range(BATCH):
                state[survival, i], state[annuity, i] = state[power, i], state[premiums, i]
                state[protection, i] = state[claims, i]
            for i in range(len(own)):
                target[i, tenor] = state[hazard, i]
            start = end


@untuned(128)
def hazard_curves(data: Data) -> Case:
    n, maturities = data.size(20_000, 151), aligned(np.array([2, 4, 8, 12, 20, 28, 40], int32))
    slopes = 1 + data.uniform(0, 0.4, n, 1) * np.sqrt(maturities / 40, dtype=float32)
    spreads = aligned(data.uniform(0.002, 0.04, n, 1) * slopes)
    discounts = aligned(np.exp(-QUARTER * data.uniform(0.02, 0.04, 40).cumsum()))
    arrays = (spreads, maturities, discounts, data.blank(n, maturities.size))

    def reference() -> Any:
        """Bisects, and values each swap from its first quarter."""
        rates, start = np.zeros((n, 1 + maturities[-1])), 0
        for spread, end in zip(spreads.T, maturities, strict=True):
            for halving in range(2, 28):
                rates[:, start + 1 :] += 0.5**halving
                alive = np.exp(-QUARTER * rates[:, : end + 1].cumsum(1))
                flows = -LOSS * np.diff(alive) - QUARTER * spread[:, None] * alive[:, 1:]
                rates[flows @ discounts[:end] > 0, start + 1 :] -= 0.5**halving
            rates[:, end + 1 :], start = 0, end
        return rates[:, maturities]

    return Case(
        arrays,
        [Launch(hazard_curves_kernel, (n,), *arrays, maturities.size, n)],
        reference=reference,
        loops=partial(_hazard_curves, *arrays),
    )


@lw.kernel
def price_bars_kernel(Starts: Tensor, Prices: Tensor, Sizes: Tensor, Out: Tensor, n: int) -> None:
    """A warp for each period's trades: the open, high, low and close, and the mean by volume."""
    bar, lane = global_id(0) // WARP, lw.local_id(0) % WARP
    if bar >= n:
        return
    first, end = Starts[bar], Starts[bar + 1]
    high, low, turnover, volume = -math.inf, math.inf, 0.0, 0
    for trade in range(first + lane, end, WARP):
        price, size = Prices[trade], Sizes[trade]
        high, low = max(high, price), min(low, price)
        turnover += price * size
        volume += size
    for offset in (16, 8, 4, 2, 1):
        high = max(high, lw.simd_shuffle_down(high, offset))
        low = min(low, lw.simd_shuffle_down(low, offset))
        turnover += lw.simd_shuffle_down(turnover, offset)
        volume += lw.simd_shuffle_down(volume, offset)
    if lane == 0:
        Out[bar, 0], Out[bar, 1], Out[bar, 2] = Prices[first], high, low
        Out[bar, 3], Out[bar, 4] = Prices[end - 1], turnover / volume


def _price_bars(starts: ndarray, prices: ndarray, sizes: ndarray, out: ndarray) -> None:
    """Positive prices are ordered as their bits are. A bar is masked up to whole vectors."""
    bits = prices.view(int32)
    for bar in prange(len(out)):
        first, count = uint64(starts[bar]), int32(starts[bar + 1] - starts[bar])
        high, low, turnover, volume = bits[first], bits[first], float32(0), float32(0)
        for k in range(min((count + 63) // 64 * 64, prices.size - starts[bar])):
            at, counts = first + uint64(k), int32(k) < count
            word, size = bits[at], float32(sizes[at]) * float32(counts)
            high = max(high, word if counts else int32(0))
            low = min(low, word if counts else int32(0x7F7FFFFF))
            turnover += int32(word).view(float32) * size
            volume += size
        out[bar, 0], out[bar, 3] = prices[first], prices[starts[bar + 1] - 1]
        out[bar, 1], out[bar, 2] = int32(high).view(float32), int32(low).view(float32)
        out[bar, 4] = turnover / volume


@untuned(THREADS, threads_meet=True)
def price_bars(data: Data) -> Case:
    n = data.size(15_600, 21)
    counts = 1 + np.exp(4.5 + 0.9 * data.normal(n)).astype(int32)
    starts = aligned(np.concatenate([[0], counts.cumsum()]).astype(int32))
    levels = data.uniform(20, 60, n).repeat(counts)
    prices = aligned(levels * (1 + 0.01 * data.normal(levels.size)))
    sizes = aligned(1 + data.integers(500, levels.size))
    arrays = (starts, prices, sizes, data.blank(n, 5))

    def reference() -> Any:
        bars = zip(np.split(prices, starts[1:-1]), np.split(sizes, starts[1:-1]), strict=True)
        return np.array([(p[0], p.max(), p.min(), p[-1], p @ w / w.sum()) for p, w in bars])

    def by_segments() -> Any:
        firsts, weights = starts[:-1], sizes.astype(float32)
        high, low = np.maximum.reduceat(prices, firsts), np.minimum.reduceat(prices, firsts)
        mean = np.add.reduceat(prices * weights, firsts) / np.add.reduceat(weights, firsts)
        return np.stack([prices[firsts], high, low, prices[starts[1:] - 1], mean], 1)

    return Case(
        arrays,
        [Launch(price_bars_kernel, (n * WARP,), *arrays, n)],
        reference=reference,
        loops=partial(_price_bars, *arrays),
        numpy=by_segments,
    )
