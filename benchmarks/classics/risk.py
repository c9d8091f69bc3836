"""Market and credit risk: normal quantiles, Brownian paths, loan losses and price bands."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

# Moro's approximation of the normal quantile. Each polynomial starts at its highest power.
ABOVE = (-25.44106049637, 41.39119773534, -18.61500062529, 2.50662823884)
BELOW = (3.13082909833, -21.06224101826, 23.08336743743, -8.47351093090, 1.0)
TAIL = (
    0.0000003960315187,
    0.0000002888167364,
    0.0000321767881768,
    0.0003951896511919,
    0.0038405729373609,
    0.0276438810333863,
    0.1607979714918209,
    0.9761690190917186,
    0.3374754822726147,
)
CENTRAL = 0.42
FACTORS = 4
WINDOW = 20
BATCH = 512


def _horner(coefficients: Any, x: Any) -> Any:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@lw.kernel
def inverse_normal_kernel(P: Tensor, Out: Tensor, n: int) -> None:
    for i in range(global_id(0), n, lw.num_groups(0) * lw.group_size(0)):
        p = P[i]
        y = p - 0.5
        if abs(y) < CENTRAL:
            Out[i] = y * _horner(ABOVE, y * y) / _horner(BELOW, y * y)
        else:
            z = _horner(TAIL, math.log(-math.log(min(p, 1.0 - p))))
            Out[i] = -z if y < 0 else z


def _inverse_normal(shares: ndarray, out: ndarray) -> None:
    """The central formula for a whole batch, which vectorises, and then a list of the tails."""

    def horner(coefficients: Any, x: Any) -> Any:
        total = float32(0)
        for coefficient in coefficients:
            total = total * x + float32(coefficient)
        return total

    for batch in prange((out.size + BATCH - 1) // BATCH):
        source, target = shares[batch * BATCH : batch * BATCH + BATCH], out[batch * BATCH :]
        tails, count = np.empty(BATCH, int32), 0
        for i in range(source.size):
            y = source[i] - float32(0.5)
            target[i] = y * horner(ABOVE, y * y) / horner(BELOW, y * y)
        for i in range(source.size):
            tails[count] = i
            count += int(abs(source[i] - float32(0.5)) >= float32(CENTRAL))
        for k in range(count):
            p = source[tails[k]]
            z = horner(TAIL, np.log(-np.log(min(p, float32(1) - p))))
            target[tails[k]] = math.copysign(z, p - float32(0.5))


@untuned(128)
def inverse_normal(data: Data) -> Case:
    n, threads = data.size((600_000, 16_384), (601, 256))
    shares, special = data.uniform(1e-6, 1 - 1e-6, n), require("scipy.special")
    arrays = (shares, data.blank(n))
    return Case(
        arrays,
        [Launch(inverse_normal_kernel, (threads,), *arrays, n)],
        reference=lambda: special.ndtri(shares.astype(float64)),
        loops=partial(_inverse_normal, *arrays),
        torch=lambda torch, shares, out: torch.special.ndtri(shares, out=out),
        numpy=lambda: special.ndtri(shares),
    )


@lw.kernel
def brownian_bridge_kernel(
    Plan: Tensor, Weights: Tensor, Z: Tensor, Out: Tensor, paths: int, steps: int
) -> None:
    """A thread for each path draws its end, and then each date between two that it has."""
    i = global_id(0)
    if i >= paths:
        return
    Out[0, i] = 0.0
    Out[steps, i] = Weights[0, 2] * Z[0, i]
    for k in range(1, steps):
        left, date, right = Plan[k, 0], Plan[k, 1], Plan[k, 2]
        mean = Weights[k, 0] * Out[left, i] + Weights[k, 1] * Out[right, i]
        Out[date, i] = mean + Weights[k, 2] * Z[k, i]


def _brownian_bridge(plan: ndarray, weights: ndarray, z: ndarray, out: ndarray) -> None:
    """A batch of paths side by side."""
    steps, paths = z.shape
    for batch in prange((paths + BATCH - 1) // BATCH):
        first = batch * BATCH
        start, end, draws = out[0, first : first + BATCH], out[steps, first:], z[0, first:]
        for i in range(start.size):
            start[i], end[i] = 0, weights[0, 2] * draws[i]
        for k in range(1, steps):
            left, right = out[plan[k, 0], first:], out[plan[k, 2], first:]
            target, noise = out[plan[k, 1], first:], z[k, first:]
            a, b, spread = weights[k, 0], weights[k, 1], weights[k, 2]
            for i in range(start.size):
                target[i] = a * left[i] + b * right[i] + spread * noise[i]


@untuned(256)
def brownian_bridge(data: Data) -> Case:
    """A path is linear in its draws, so the libraries multiply by a factor of its covariance."""
    paths, steps = data.size((40_000, 64), (301, 11))
    times = np.concatenate([[0], data.random.uniform(0.5, 1.5, steps).cumsum()])
    rows, shares, gaps = [(0, steps, 0)], [(0, 0, math.sqrt(times[-1]))], [(0, steps)]
    while gaps:
        left, right = gaps.pop(0)
        if right - left > 1:
            date = (left + right) // 2
            before, after = times[date] - times[left], times[right] - times[date]
            span = before + after
            rows.append((left, date, right))
            shares.append((after / span, before / span, math.sqrt(before * after / span)))
            gaps += [(left, date), (date, right)]
    plan, weights, z = np.array(rows, int32), np.array(shares, float32), data.normal(steps, paths)
    factor, drawn = np.zeros((steps + 1, steps), float32), times[plan[:, 1]]
    factor[plan[:, 1]] = np.linalg.cholesky(np.minimum.outer(drawn, drawn))
    arrays = (plan, weights, z, data.blank(steps + 1, paths))
    return Case(
        arrays,
        [Launch(brownian_bridge_kernel, (paths,), *arrays, paths, steps)],
        reference=lambda: factor.astype(float64) @ z,
        loops=partial(_brownian_bridge, *arrays),
        torch=lambda torch, plan, weights, z, out: torch.mm(torch.from_numpy(factor), z, out=out),
        numpy=lambda: np.matmul(factor, z, out=arrays[-1]),
    )


@lw.kernel
def credit_losses_kernel(
    Economy: Tensor, Loadings: Tensor, Limits: Tensor, Exposures: Tensor, Out: Tensor, loans: int
) -> None:
    """A block for each state of the economy sums the losses that a Gaussian copula expects."""
    state, total = lw.program_id(0), 0.0
    for loan in range(lw.local_id(0), loans, lw.group_size(0)):
        shift, explained = 0.0, 0.0
        for k in range(FACTORS):
            loading = Loadings[k, loan]
            shift += loading * Economy[state, k]
            explained += loading * loading
        distance = (Limits[loan] - shift) * lw.rsqrt(2.0 * (1.0 - explained))
        total += Exposures[loan] * 0.5 * (1.0 + math.erf(distance))
    total = lw.group_sum(total)
    if lw.local_id(0) == 0:
        Out[state] = total


def _credit_losses(
    economy: ndarray, loadings: ndarray, limits: ndarray, exposures: ndarray, out: ndarray
) -> None:
    scales = np.empty(limits.size, float32)
    for loan in range(limits.size):
        explained = float32(0)
        for k in range(FACTORS):
            explained += loadings[k, loan] * loadings[k, loan]
        scales[loan] = float32(1) / np.sqrt(float32(2) * (float32(1) - explained))
    for state in prange(out.size):
        distances, total = np.empty(limits.size, float32), float32(0)
        for loan in range(limits.size):
            shift = float32(0)
            for k in range(FACTORS):
                shift += loadings[k, loan] * economy[state, k]
            distances[loan] = (limits[loan] - shift) * scales[loan]
        for loan in range(limits.size):
            total += exposures[loan] * (float32(1) + float32(math.erf(distances[loan])))
        out[state] = float32(0.5) * total


@untuned(256, threads_meet=True)
def credit_losses(data: Data) -> Case:
    states, loans = data.size((400, 3000), (3, 301))
    economy, loadings = data.normal(states, FACTORS), data.uniform(0.05, 0.4, FACTORS, loans)
    limits, exposures = data.uniform(-3, -1.5, loans), data.uniform(1, 10, loans)
    arrays = (economy, loadings, limits, exposures, data.blank(states))

    def reference() -> Any:
        spreads = np.sqrt(1 - np.square(loadings, dtype=float64).sum(0))
        return require("scipy.special").ndtr((limits - economy @ loadings) / spreads) @ exposures

    def formula(torch: Any, economy: Any, loadings: Any, limits: Any, sizes: Any, out: Any) -> Any:
        scales = (2 - 2 * loadings.square().sum(0)).rsqrt()
        distances = torch.addmm(limits * scales, economy, loadings * scales, alpha=-1)
        return 0.5 * (distances.erf_() @ sizes + sizes.sum())

    return Case(
        arrays,
        [Launch(credit_losses_kernel, (states * 256,), *arrays, loans)],
        reference=reference,
        loops=partial(_credit_losses, *arrays),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def bollinger_scores_kernel(Prices: Tensor, Out: Tensor, stocks: int, days: int) -> None:
    """How many standard deviations the last price of each window lies from the window's mean."""
    day, stock = global_id(0), global_id(1)
    if day >= days or stock >= stocks:
        return
    mean, squares = 0.0, 0.0
    for k in range(WINDOW):
        mean += Prices[stock, day + k]
    mean /= WINDOW
    for k in range(WINDOW):
        offset = Prices[stock, day + k] - mean
        squares += offset * offset
    Out[stock, day] = (Prices[stock, day + WINDOW - 1] - mean) / math.sqrt(squares / WINDOW)


def _bollinger_scores(prices: ndarray, out: ndarray) -> None:
    for stock in prange(len(out)):
        line, target = prices[stock], out[stock]
        for day in range(target.size):
            mean, squares = float32(0), float32(0)
            for k in range(WINDOW):
                mean += line[day + k]
            mean /= float32(WINDOW)
            for k in range(WINDOW):
                squares += (line[day + k] - mean) * (line[day + k] - mean)
            target[day] = (line[day + WINDOW - 1] - mean) / np.sqrt(squares / float32(WINDOW))


@untuned(256, 1)
def bollinger_scores(data: Data) -> Case:
    stocks, days = data.size((400, 2500), (3, 101))
    prices = aligned(100 + data.normal(stocks, days + WINDOW - 1).cumsum(1))
    arrays = (prices, data.blank(stocks, days))

    def reference() -> Any:
        windows = np.lib.stride_tricks.sliding_window_view(prices.astype(float64), WINDOW, 1)
        return (windows[..., -1] - windows.mean(2)) / windows.std(2)

    def formula(torch: Any, prices: Any, out: Any) -> Any:
        shifted = [prices[:, k : k + days] for k in range(WINDOW)]
        mean = sum(shifted) / WINDOW
        squares = sum((each - mean).square() for each in shifted)
        return (shifted[-1] - mean) * torch.rsqrt(squares / WINDOW)

    return Case(
        arrays,
        [Launch(bollinger_scores_kernel, (days, stocks), *arrays, stocks, days)],
        reference=reference,
        loops=partial(_bollinger_scores, *arrays),
        torch=formula,
        fuses=True,
    )
