"""What a trade may cost: options with a barrier, exposure to a counterparty, and market orders."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

THREADS, BATCH = 256, 256
RATE, LN2 = 0.03, math.log(2)


@lw.kernel
def barrier_options_kernel(
    Options: Tensor, Normals: Tensor, Out: Tensor, steps: int, n: int
) -> None:
    """A year's down-and-out call on each path, which ends where the price falls to the barrier."""
    path, option, t = global_id(0), lw.program_id(1), lw.local_id(0)
    price, strike = Options[option, 0], Options[option, 1]
    barrier, volatility = Options[option, 2], Options[option, 3]
    drift, spread = (RATE - 0.5 * volatility * volatility) / steps, volatility / math.sqrt(steps)
    payoffs, payoff = lw.shared_memory(THREADS), 0.0
    if path < n:
        for step in range(steps):
            price *= math.exp(drift + spread * Normals[step, path])
            if price <= barrier:
                break
        if price > barrier:
            payoff = max(price - strike, 0.0)
    payoffs[t] = payoff
    lw.barrier()
    half = THREADS // 2
    while half > 0:
        if t < half:
            payoffs[t] += payoffs[t + half]
        lw.barrier()
        half //= 2
    if t == 0:
        lw.atomic_add(Out + option, payoffs[0] * math.exp(-RATE) / n)


def _barrier_options(options: ndarray, normals: ndarray, out: ndarray) -> None:
    """Paths side by side as logarithms, so that only one that pays needs an exponential."""
    steps, n = normals.shape
    for option in prange(len(options)):
        price, strike, volatility = options[option, 0], options[option, 1], options[option, 3]
        drift = float32((RATE - 0.5 * volatility * volatility) / steps)
        spread, total = float32(volatility / np.sqrt(steps)), float32(0)
        floor, level = np.log(options[option, 2] / price), np.log(strike / price)
        logs, paying = np.zeros(n, float32), 0
        for step in range(steps):
            line = normals[step]
            for i in range(n):
                moved = logs[i] + drift + spread * line[i]
                logs[i] = moved if moved > floor else float32(-1e9)
        for i in range(n):
            logs[paying] = logs[i]
            paying += logs[i] > level
        for i in range(paying):
            total += price * np.exp(logs[i]) - strike
        out[option] = total * math.exp(-RATE) / n


@untuned(THREADS, 1, threads_meet=True)
def barrier_options(data: Data) -> Case:
    count, steps, n = data.size((24, 52, 4000), (3, 12, 301))
    ranges = [(95, 105), (90, 110), (70, 90), (0.15, 0.4)]
    options = aligned(np.stack([data.uniform(low, high, count) for low, high in ranges], 1))
    normals = data.normal(steps, n)
    arrays = (options, normals, data.zeros(count))

    def reference() -> Any:
        values, times = [], np.arange(1, steps + 1)[:, None] / steps
        walks = normals.cumsum(0, float64) / math.sqrt(steps)
        for spot, strike, barrier, volatility in options.tolist():
            prices = spot * np.exp((RATE - volatility**2 / 2) * times + volatility * walks)
            values.append(((prices[-1] - strike).clip(0) * (prices.min(0) > barrier)).mean())
        return math.exp(-RATE) * np.array(values)

    return Case(
        arrays,
        [Launch(barrier_options_kernel, (n, count), *arrays, steps, n)],
        reference=reference,
        loops=partial(_barrier_options, *arrays),
    )


@lw.kernel
def expected_exposure_kernel(
    Rates: Tensor, Flows: Tensor, A: Tensor, B: Tensor, Out: Tensor, dates: int, n: int
) -> None:
    """A block for each date averages what the later flows leave owing, under affine rates."""
    date, t, exposure = lw.program_id(0), lw.local_id(0), 0.0
    for path in range(t, n, THREADS):
        rate, value = Rates[date, path], 0.0
        for due in range(date, dates):
            value += Flows[due] * math.exp(A[due - date] - B[due - date] * rate)
        exposure += max(value, 0.0)
    exposure = lw.group_sum(exposure)
    if t == 0:
        Out[date] = exposure / n


def _expected_exposure(
    rates: ndarray, flows: ndarray, a: ndarray, b: ndarray, out: ndarray
) -> None:
    """Early and late dates alternate, to share the work. Its own exponential vectorises."""
    dates, n = rates.shape

    def exp2(x: Any) -> Any:
        whole = np.rint(x)
        f = x - whole
        tail = float32(0.0555041) + f * (float32(0.0096713) + f * float32(0.0013391))
        power = float32(1) + f * (float32(0.6931470) + f * (float32(0.2402222) + f * tail))
        return power * int32((int32(whole) + 127) << 23).view(float32)

    for turn in prange(dates):
        date = dates - 1 - int64(turn) // 2 if turn & 1 else int64(turn) // 2
        line, values, exposure = rates[date], np.zeros(n, float32), float32(0)
        for wait in range(dates - date):
            flow, level, slope = flows[date + wait], float32(a[wait] / LN2), float32(b[wait] / LN2)
            for i in range(n):
                values[i] += flow * exp2(level - slope * line[i])
        for i in range(n):
            exposure += max(values[i], float32(0))
        out[date] = exposure / n


@untuned(THREADS, threads_meet=True)
def expected_exposure(data: Data) -> Case:
    dates, n = data.size((60, 2000), (7, 301))
    rates, flows = (
        aligned(RATE + 0.004 * data.normal(dates, n).cumsum(0)),
        data.uniform(-1, 1.3, dates),
    )
    years = np.arange(1, dates + 1, dtype=float32) / 4
    b = aligned(10 * -np.expm1(-years / 10))
    a = aligned(RATE * (b - years))
    arrays = (rates, flows, a, b, data.blank(dates))

    def reference() -> Any:
        bonds = np.exp(a[:, None] - b[:, None] * float64(rates[:, None]))
        return np.array([(flows[d:] @ bonds[d, : dates - d]).clip(0).mean() for d in range(dates)])

    def formula(torch: Any, rates: Any, flows: Any, a: Any, b: Any, out: Any) -> Any:
        later = torch.nn.functional.pad(flows, (0, dates - 1)).unfold(0, dates, 1)
        bonds = (a[:, None] - b[:, None] * rates[:, None]).exp()
        return (later[..., None] * bonds).sum(1).relu().mean(1)

    return Case(
        arrays,
        [Launch(expected_exposure_kernel, (dates * THREADS,), *arrays, dates, n)],
        reference=reference,
        loops=partial(_expected_exposure, *arrays),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def order_fills_kernel(
    Prices: Tensor, Sizes: Tensor, Orders: Tensor, Out: Tensor, books: int, depth: int, n: int
) -> None:
    """The mean price of what a market order takes, level by level, from a book."""
    order, book = global_id(0), global_id(1)
    if order >= n or book >= books:
        return
    wanted = Orders[book, order]
    left, cost, level = wanted, 0.0, 0
    while left > 0 and level < depth:
        taken = min(left, Sizes[book, level])
        cost += taken * Prices[book, level]
        left -= taken
        level += 1
    Out[book, order] = cost / (wanted - left)


def _order_fills(prices: ndarray, sizes: ndarray, orders: ndarray, out: ndarray) -> None:
    """Orders side by side, down to the level that fills the largest."""
    n = orders.shape[1]
    for book in prange(len(prices)):
        wanted, costs, largest, offered = np.empty(n, float32), out[book], int32(0), float32(0)
        for i in range(n):
            wanted[i], costs[i], largest = orders[book, i], 0, max(largest, orders[book, i])
        for level in range(prices.shape[1]):
            size, price = float32(sizes[book, level]), prices[book, level]
            for i in range(n):
                costs[i] += price * min(max(wanted[i] - offered, float32(0)), size)
            offered += size
            if offered >= largest:
                break
        for i in range(n):
            costs[i] /= min(wanted[i], offered)


@untuned(64, 4)
def order_fills(data: Data) -> Case:
    books, depth, n = data.size((1000, 20, 250), (7, 5, 71))
    prices = aligned(10 + data.uniform(0.01, 0.1, books, depth).cumsum(1))
    sizes, orders = (
        aligned(1 + data.integers(500, books, depth)),
        aligned(1 + data.integers(200 * depth, books, n)),
    )
    arrays = (prices, sizes, orders, data.blank(books, n))

    def reference() -> Any:
        offered = np.pad(sizes.cumsum(1), ((0, 0), (1, 0)))
        costs = np.pad((sizes * float64(prices)).cumsum(1), ((0, 0), (1, 0)))
        paid = np.stack([np.interp(*book) for book in zip(orders, offered, costs, strict=True)])
        return paid / np.minimum(orders, offered[:, -1:])

    return Case(
        arrays,
        [Launch(order_fills_kernel, (n, books), *arrays, books, depth, n)],
        reference=reference,
        loops=partial(_order_fills, *arrays),
    )
