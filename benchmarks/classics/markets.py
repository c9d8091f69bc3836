"""A trading desk's sums: smiles, pools of mortgages, early exercise, and tests of a strategy."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, ndarray

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

BETA = 0.6
SKEW = 1 - BETA
NEAR = 0.01
BATCH = 256
WARP = 32
MOMENTS = 8
FEE = 0.0005


@lw.kernel
def sabr_smiles_kernel(Models: Tensor, Strikes: Tensor, Out: Tensor, m: int, n: int) -> None:
    """Hagan's formula for the SABR model's volatility, with a series close to the money."""
    k, model = global_id(0), global_id(1)
    if k >= n or model >= m:
        return
    forward, years = Models[model, 0], Models[model, 1]
    alpha, rho, nu = Models[model, 2], Models[model, 3], Models[model, 4]
    moneyness = math.log(forward / Strikes[k])
    level = math.pow(forward * Strikes[k], 0.5 * SKEW)
    z = nu / alpha * level * moneyness
    if abs(z) < NEAR:
        ratio = 1.0 - 0.5 * rho * z + (2.0 - 3.0 * rho * rho) * z * z / 12.0
    else:
        ratio = z / math.log((math.sqrt(1.0 - 2.0 * rho * z + z * z) + z - rho) / (1.0 - rho))
    bend, base = (SKEW * moneyness) ** 2, alpha / level
    drift = (SKEW * base) ** 2 + 6.0 * rho * BETA * nu * base + (2.0 - 3.0 * rho * rho) * nu * nu
    spread = 1.0 + bend / 24.0 + bend * bend / 1920.0
    Out[model, k] = base / spread * ratio * (1.0 + drift * years / 24.0)


def _sabr_smiles(models: ndarray, strikes: ndarray, out: ndarray) -> None:
    """The strikes' logarithms and powers serve every model, and the rest but a log vectorises."""
    n, one, two, skew = strikes.size, float32(1), float32(2), float32(SKEW)
    logs, powers = np.empty(n, float32), np.empty(n, float32)
    for k in range(n):
        logs[k], powers[k] = np.log(strikes[k]), strikes[k] ** (skew / two)
    for model in prange(len(models)):
        forward, years, alpha = models[model, 0], models[model, 1], models[model, 2]
        rho, nu, target = models[model, 3], models[model, 4], out[model]
        centre, scale = np.log(forward), alpha / forward ** (skew / two)
        curve = two - float32(3) * rho * rho
        for k in range(n):
            z = nu / scale * powers[k] * (centre - logs[k])
            target[k] = (np.sqrt(one - two * rho * z + z * z) + z - rho) / (one - rho)
        for k in range(n):
            target[k] = np.log(target[k])
        for k in range(n):
            moneyness, base = centre - logs[k], scale / powers[k]
            z, bend = nu / scale * powers[k] * moneyness, skew * skew * moneyness * moneyness
            series, exact = one - rho * z / two + curve * z * z / float32(12), z / target[k]
            ratio = series if abs(z) < float32(NEAR) else exact
            drift = base * (skew * skew * base + float32(6 * BETA) * rho * nu) + curve * nu * nu
            spread = one + bend / float32(24) + bend * bend / float32(1920)
            target[k] = base / spread * ratio * (one + drift * years / float32(24))


@untuned(32, 8)
def sabr_smiles(data: Data) -> Case:
    m, n = data.size((1500, 200), (11, 37))
    ranges = [(0.8, 1.2), (0.25, 5), (0.15, 0.3), (-0.6, 0.2), (0.2, 0.7)]
    models = aligned(np.stack([data.uniform(low, high, m) for low, high in ranges], 1))
    strikes = aligned(np.linspace(0.5, 1.8, n, dtype=float32))
    arrays = (models, strikes, data.blank(m, n))

    def formula(xp: Any, models: Any, strikes: Any, out: Any = None) -> Any:
        forward, years, alpha, rho, nu = (models[:, k, None] for k in range(5))
        moneyness = xp.log(forward) - xp.log(strikes)
        base = alpha * forward ** (-SKEW / 2) * strikes ** (-SKEW / 2)
        z, bend, curve = nu * moneyness / base, (SKEW * moneyness) ** 2, 2 - 3 * rho**2
        far = xp.where(abs(z) < NEAR, 1.0, z)
        exact = far / xp.log((xp.sqrt(1 - 2 * rho * far + far**2) + far - rho) / (1 - rho))
        ratio = xp.where(abs(z) < NEAR, 1 - rho * z / 2 + curve * z**2 / 12, exact)
        drift = (SKEW * base) ** 2 / 24 + rho * BETA * nu * base / 4 + curve * nu**2 / 24
        return base * ratio * (1 + drift * years) / (1 + bend / 24 + bend**2 / 1920)

    return Case(
        arrays,
        [Launch(sabr_smiles_kernel, (n, m), *arrays, m, n)],
        reference=lambda: formula(np, models.astype(float64), strikes.astype(float64)),
        loops=partial(_sabr_smiles, *arrays),
        torch=formula,
        fuses=True,
        numpy=lambda: formula(np, models, strikes),
    )


@lw.kernel
def mortgage_pools_kernel(Pools: Tensor, Terms: Tensor, Rates: Tensor, Out: Tensor, n: int) -> None:
    """A pool's value on each path of monthly rates. Borrowers prepay more when rates are low."""
    path, pool = global_id(0), global_id(1)
    if path >= n or pool >= len(Terms):
        return
    balance, coupon, term = Pools[pool, 0], Pools[pool, 1], Terms[pool]
    payment = balance * coupon / (1.0 - math.pow(1.0 + coupon, -term))
    value, discount = 0.0, 1.0
    for month in range(term):
        rate = Rates[month, path]
        prepaid = min(max(0.005 + 8.0 * (coupon - rate), 0.002), 0.04) * min((month + 1) / 30, 1.0)
        balance += balance * coupon - payment
        discount /= 1.0 + rate
        value += discount * (payment + prepaid * balance)
        balance *= 1.0 - prepaid
        payment *= 1.0 - prepaid
    Out[pool, path] = value


def _mortgage_pools(pools: ndarray, terms: ndarray, rates: ndarray, out: ndarray) -> None:
    """A pool's paths side by side."""
    n, one = rates.shape[1], float32(1)
    for pool in prange(terms.size):
        coupon, values = pools[pool, 1], out[pool]
        level = pools[pool, 0] * coupon / -np.expm1(float32(-terms[pool]) * np.log1p(coupon))
        balances, payments = np.full(n, pools[pool, 0], float32), np.full(n, level, float32)
        discounts = np.ones(n, float32)
        values[:] = 0
        for month in range(terms[pool]):
            line, age = rates[month], float32(min((month + 1) / 30, 1.0))
            for i in range(n):
                urge = float32(0.005) + float32(8) * (coupon - line[i])
                prepaid = min(max(urge, float32(0.002)), float32(0.04)) * age
                payment, discount = payments[i], discounts[i] / (one + line[i])
                balance = balances[i] * (one + coupon) - payment
                values[i] += discount * (payment + prepaid * balance)
                balances[i], payments[i] = balance * (one - prepaid), payment * (one - prepaid)
                discounts[i] = discount


@untuned(128, 1)
def mortgage_pools(data: Data) -> Case:
    count, n, months = data.size((36, 500, 360), (3, 37, 48))
    pools = aligned(np.stack([data.uniform(1, 5, count), data.uniform(0.003, 0.006, count)], 1))
    terms = aligned(months - data.integers(months // 2, count))
    rates = aligned(0.004 * np.exp(0.03 * data.normal(months, n).cumsum(0)))
    arrays = (pools, terms, rates, data.blank(count, n))

    def reference() -> Any:
        """Scales a loan's closed-form schedule by the share of borrowers who remain."""
        values, discounts = [], np.cumprod(1 / (1 + rates.astype(float64)), 0)
        for (size, coupon), term in zip(pools.tolist(), terms.tolist(), strict=True):
            ages, grown = np.arange(1, term + 1)[:, None], (1 + coupon) ** term
            owed = size * (grown - (1 + coupon) ** ages) / (grown - 1)
            urges = 0.005 + 8 * (coupon - rates[:term].astype(float64))
            prepaid = urges.clip(0.002, 0.04) * np.minimum(ages / 30, 1)
            remaining = np.cumprod(1 - prepaid, 0) / (1 - prepaid)
            flows = remaining * (size * coupon * grown / (grown - 1) + prepaid * owed)
            values.append((discounts[:term] * flows).sum(0))
        return np.stack(values)

    return Case(
        arrays,
        [Launch(mortgage_pools_kernel, (n, count), *arrays, n)],
        reference=reference,
        loops=partial(_mortgage_pools, *arrays),
    )


@lw.kernel
def exercise_moments_kernel(
    Prices: Tensor, Flows: Tensor, Out: Tensor, strike: float, discount: float, n: int
) -> None:
    """The sums with which Longstaff and Schwartz fit a parabola to a put's paths in the money."""
    sums = lw.local_array(MOMENTS)
    for k in range(MOMENTS):
        sums[k] = 0.0
    for i in range(global_id(0), n, lw.num_groups(0) * lw.group_size(0)):
        price = Prices[i]
        if price < strike:
            x, y = price / strike, discount * Flows[i]
            sums[0] += 1.0
            sums[1] += x
            sums[2] += x * x
            sums[3] += x * x * x
            sums[4] += x * x * x * x
            sums[5] += y
            sums[6] += x * y
            sums[7] += x * x * y
    for k in range(MOMENTS):
        total, offset = sums[k], WARP // 2
        while offset > 0:
            total += lw.simd_shuffle_down(total, offset)
            offset //= 2
        if lw.simd_lane_id() == 0:
            lw.atomic_add(Out + k, total)


def _exercise_moments(
    prices: ndarray, flows: ndarray, out: ndarray, strike: float, discount: float
) -> None:
    size, limit, factor = 32 * BATCH, float32(strike), float32(discount)
    sums = np.empty(((prices.size + size - 1) // size, MOMENTS), float32)
    for batch in prange(len(sums)):
        own, later = prices[batch * size : batch * size + size], flows[batch * size :]
        count, x1, x2, x3 = float32(0), float32(0), float32(0), float32(0)
        x4, y0, y1, y2 = float32(0), float32(0), float32(0), float32(0)
        for i in range(own.size):
            kept = float32(own[i] < limit)
            x, y = kept * own[i] / limit, kept * factor * later[i]
            count, x1, x2, x3 = count + kept, x1 + x, x2 + x * x, x3 + x * x * x
            x4, y0, y1, y2 = x4 + x * x * x * x, y0 + y, y1 + x * y, y2 + x * x * y
        for k, total in enumerate((count, x1, x2, x3, x4, y0, y1, y2)):
            sums[batch, k] = total
    for row in range(len(sums)):
        for k in range(MOMENTS):
            out[k] += sums[row, k]


@tuned(256, threads_meet=True)
def exercise_moments(data: Data) -> Case:
    (n, threads), strike, discount = data.size((1_500_000, 16_384), (701, 256)), 10.0, 0.99
    prices = aligned(strike * np.exp(0.2 * data.normal(n)))
    flows = aligned(np.maximum(strike - prices * np.exp(0.1 * data.normal(n)), 0))
    arrays = (prices, flows, data.zeros(MOMENTS))

    def reference() -> Any:
        kept = prices < strike
        powers = np.vander(prices[kept].astype(float64) / strike, 5, increasing=True)
        return np.concatenate([powers.sum(0), discount * (flows[kept] @ powers[:, :3])])

    def formula(torch: Any, prices: Any, flows: Any, out: Any) -> Any:
        kept = (prices < strike).float()
        x, y = kept * prices / strike, kept * discount * flows
        square = x * x
        terms = (kept, x, square, square * x, square * square, y, x * y, square * y)
        return torch.stack([each.sum() for each in terms])

    return Case(
        arrays,
        [Launch(exercise_moments_kernel, (threads,), *arrays, strike, discount, n)],
        reference=reference,
        loops=partial(_exercise_moments, *arrays, strike, discount),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def crossover_backtest_kernel(
    Prices: Tensor, Spans: Tensor, Out: Tensor, stocks: int, days: int, n: int
) -> None:
    """The wealth from holding a stock while a fast moving average is above a slow one."""
    rule, stock = global_id(0), global_id(1)
    if rule >= n or stock >= stocks:
        return
    quick, patient = 2.0 / (Spans[0, rule] + 1.0), 2.0 / (Spans[1, rule] + 1.0)
    fast, slow = Prices[stock, 0], Prices[stock, 0]
    cash, shares, is_holding = 1.0, 0.0, False
    for day in range(1, days):
        price = Prices[stock, day]
        fast += quick * (price - fast)
        slow += patient * (price - slow)
        if fast > slow and not is_holding:
            shares, is_holding = cash * (1.0 - FEE) / price, True
        elif fast < slow and is_holding:
            cash, is_holding = shares * price * (1.0 - FEE), False
    Out[stock, rule] = shares * Prices[stock, days - 1] if is_holding else cash


def _crossover_backtest(prices: ndarray, spans: ndarray, out: ndarray) -> None:
    """The rules side by side, each with its wealth and whether it holds the stock."""
    n, one = spans.shape[1], float32(1)
    for stock in prange(len(prices)):
        line, wealth = prices[stock], out[stock]
        quick, patient = float32(2) / (spans[0] + one), float32(2) / (spans[1] + one)
        fasts, slows = np.full(n, line[0], float32), np.full(n, line[0], float32)
        holdings = np.zeros(n, float32)
        wealth[:] = 1
        for day in range(1, line.size):
            price, gain = line[day], line[day] / line[day - 1] - one
            for i in range(n):
                fast = fasts[i] + quick[i] * (price - fasts[i])
                slow = slows[i] + patient[i] * (price - slows[i])
                held = holdings[i]
                holds = held if fast == slow else float32(fast > slow)
                wealth[i] *= (one + held * gain) * (one - float32(FEE) * abs(holds - held))
                fasts[i], slows[i], holdings[i] = fast, slow, holds


@tuned(128, 1)
def crossover_backtest(data: Data) -> Case:
    stocks, days, n = data.size((16, 750, 500), (3, 60, 41))
    prices = aligned(50 * np.exp(0.02 * data.normal(stocks, days).cumsum(1)))
    spans = aligned(np.stack([data.uniform(3, 20, n), data.uniform(30, 120, n)]))
    arrays = (prices, spans, data.blank(stocks, n))

    def reference() -> Any:
        series, rates = prices.astype(float64).T[..., None], 2 / (spans[:, None] + float64(1))
        means, held = series[0] + 0 * rates, np.zeros((stocks, n), bool)
        wealth = np.ones((stocks, n))
        for day in range(1, days):
            means += rates * (series[day] - means)
            holds = means[0] > means[1]
            wealth *= np.where(held, series[day] / series[day - 1], 1) * (1 - FEE * (holds != held))
            held = holds
        return wealth

    return Case(
        arrays,
        [Launch(crossover_backtest_kernel, (n, stocks), *arrays, stocks, days, n)],
        reference=reference,
        loops=partial(_crossover_backtest, *arrays),
        outliers=0.01,
    )
