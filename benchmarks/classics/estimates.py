"""Estimates from data: moments, a correlation function, and the yields of bonds."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int64, ndarray

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

WARP, THREADS = 32, 256
BINS = 16
TOLERANCE, MOST_STEPS = 1e-6, 20
PERIOD_BITS = 6


@lw.kernel
def row_moments_kernel(X: Tensor, Out: Tensor, rows: int, columns: int) -> None:
    """A warp for each row: Welford's update in each lane, and then shuffles merge the lanes."""
    row, lane = global_id(0) // WARP, lw.local_id(0) % WARP
    if row >= rows:
        return
    count, mean, squares = 0.0, 0.0, 0.0
    for column in range(lane, columns, WARP):
        value = X[row * columns + column]
        count += 1.0
        change = value - mean
        mean += change / count
        squares += change * (value - mean)
    for offset in (16, 8, 4, 2, 1):
        other = lw.simd_shuffle_down(count, offset)
        change = lw.simd_shuffle_down(mean, offset) - mean
        share = other / max(count + other, 1.0)
        squares += lw.simd_shuffle_down(squares, offset) + change * change * count * share
        mean += change * share
        count += other
    if lane == 0:
        Out[row] = mean
        Out[rows + row] = squares / count


def _row_moments(x: ndarray, out: ndarray) -> None:
    """Two passes over a row, which stays in the cache."""
    rows, columns = x.shape
    for row in prange(rows):
        total, squares = float32(0), float32(0)
        for column in range(columns):
            total += x[row, column]
        mean = total / float32(columns)
        for column in range(columns):
            squares += (x[row, column] - mean) ** 2
        out[0, row], out[1, row] = mean, squares / float32(columns)


@tuned(THREADS, threads_meet=True)
def row_moments(data: Data) -> Case:
    rows, columns = data.size((8000, 1000), (21, 75))
    x, out = data.uniform(0, 5, rows, columns), data.blank(2, rows)

    def library(torch: Any, x: Any, out: Any) -> Any:
        mean = x.mean(1)
        return torch.stack([mean, (x - mean[:, None]).square_().mean(1)])

    return Case(
        (x, out),
        [Launch(row_moments_kernel, (rows * WARP,), x.ravel(), out.ravel(), rows, columns)],
        reference=lambda: np.stack([x.mean(1, float64), x.var(1, float64)]),
        loops=partial(_row_moments, x, out),
        torch=library,
        fuses=True,
    )


@lw.kernel
def pair_angles_kernel(A: Tensor, B: Tensor, Edges: Tensor, Counts: Tensor, n: int, m: int) -> None:
    """Counts pairs of directions by the cosine of their angle. A block takes a tile of each set."""
    tile, counts = lw.shared_memory(3 * THREADS), lw.shared_memory(BINS, dtype=lw.Int32)
    t, i, first = lw.local_id(0), global_id(0), lw.program_id(1) * THREADS
    if t < BINS:
        counts[t] = 0
    if first + t < m:
        for axis in range(3):
            tile[axis * THREADS + t] = B[axis, first + t]
    lw.barrier()
    if i < n:
        x, y, z = A[0, i], A[1, i], A[2, i]
        for j in range(min(THREADS, m - first)):
            cosine = x * tile[j] + y * tile[THREADS + j] + z * tile[2 * THREADS + j]
            low, high = 0, BINS
            while high - low > 1:
                middle = (low + high) // 2
                if cosine >= Edges[middle]:
                    low = middle
                else:
                    high = middle
            lw.atomic_add(counts + low, 1)
    lw.barrier()
    if t < BINS:
        lw.atomic_add(Counts + t, counts[t])


def _pair_angles(a: ndarray, b: ndarray, edges: ndarray, out: ndarray, cores: int) -> None:
    """Counts the cosines that reach each edge, which vectorises where a search does not."""
    n, m = a.shape[1], b.shape[1]
    reached = np.empty((cores, BINS + 1), int64)
    for part in prange(cores):
        cosines, totals = np.empty(m, float32), np.zeros(BINS + 1, int64)
        for i in range(n * part // cores, n * (part + 1) // cores):
            x, y, z = a[0, i], a[1, i], a[2, i]
            for j in range(m):
                cosines[j] = x * b[0, j] + y * b[1, j] + z * b[2, j]
            for k in range(BINS):
                count, edge = float32(0), edges[k]
                for j in range(m):
                    count += float32(1) if cosines[j] >= edge else float32(0)
                totals[k] += int64(count)
        for k in range(BINS + 1):
            reached[part, k] = totals[k]
    for part in range(cores):
        for k in range(BINS):
            out[k] += reached[part, k] - reached[part, k + 1]


@tuned(THREADS, 1, threads_meet=True)
def pair_angles(data: Data) -> Case:
    """The histogram of a two-point angular correlation function."""
    n, m = data.size((2048, 2048), (301, 275))

    def directions(count: int) -> ndarray:
        """In steps of 1/1024, so that every contender's cosines are exact."""
        points = data.normal(3, count)
        return aligned(np.round(1024 * points / np.linalg.norm(points, axis=0)) / 1024)

    a, b, out = directions(n), directions(m), data.zeros(BINS, dtype=int64)
    cosines = np.cos(np.radians(np.geomspace(120, 3, BINS - 1)))
    edges = aligned(np.concatenate([[-2], cosines, [2]]).astype(float32))

    def library(torch: Any, a: Any, b: Any, edges: Any, out: Any) -> Any:
        if torch.compiler.is_compiling():
            cosines = sum(a[axis, :, None] * b[axis] for axis in range(3))
            reached = [(cosines >= edges[k]).float().sum(1) for k in range(BINS + 1)]
            return -torch.stack(reached).long().sum(1).diff()
        return torch.histogram(a.T @ b, edges)[0]

    return Case(
        (a, b, edges, out),
        [Launch(pair_angles_kernel, (n, -(-m // THREADS)), a, b, edges, out, n, m)],
        reference=lambda: np.histogram(a.T.astype(float64) @ b, edges)[0],
        loops=partial(_pair_angles, a, b, edges, out, CORES),
        torch=library,
        fuses=True,
    )


@lw.kernel
def bond_yield_kernel(
    Prices: Tensor, Coupons: Tensor, Periods: Tensor, Out: Tensor, n: int
) -> None:
    """Newton's method on the discounted payments of a bond whose face value is 1."""
    i = global_id(0)
    if i >= n:
        return
    price, coupon, periods = Prices[i], Coupons[i], Periods[i]
    rate = coupon / price
    for _ in range(MOST_STEPS):
        factor = 1.0 / (1.0 + rate)
        discount, value, weighted = 1.0, 0.0, 0.0
        for period in range(1, periods + 1):
            discount *= factor
            payment = coupon + 1.0 if period == periods else coupon
            value += payment * discount
            weighted += period * payment * discount
        change = (value - price) / (weighted * factor)
        rate += change
        if abs(change) < TOLERANCE:
            break
    Out[i] = rate


def _bond_yield(prices: ndarray, coupons: ndarray, periods: ndarray, out: ndarray) -> None:
    """Sums the payments as a geometric series, for 256 bonds side by side."""
    one = float32(1)
    for batch in prange((out.size + 255) // 256):
        first = 256 * batch
        rates = out[first : first + 256]
        price, coupon, count = prices[first:], coupons[first:], periods[first:]
        for i in range(rates.size):
            rates[i] = coupon[i] / price[i]
        for _ in range(MOST_STEPS):
            unsettled = 0
            for i in range(rates.size):
                factor, inverse = one / (one + rates[i]), one / rates[i]
                discount, power = one, factor
                for bit in range(PERIOD_BITS):
                    discount *= power if count[i] & 1 << bit else one
                    power *= power
                perpetuity = coupon[i] * inverse
                value = perpetuity + (one - perpetuity) * discount
                slope = (one - perpetuity) * float32(count[i]) * discount * factor
                change = (value - price[i]) / (slope + perpetuity * inverse * (one - discount))
                rates[i] += change
                unsettled += abs(change) >= float32(TOLERANCE)
            if unsettled == 0:
                break


@tuned(256)
def bond_yield(data: Data) -> Case:
    """The prices are made from known yields, which are the reference."""
    n = data.size(200_000, 301)
    yields = data.random.uniform(0.01, 0.05, n)
    coupons, periods = data.uniform(0.01, 0.04, n), aligned(1 + data.integers(40, n))
    discounts = (1 + yields) ** -periods
    prices = aligned((coupons * (1 - discounts) / yields + discounts).astype(float32))
    arrays = (prices, coupons, periods, data.blank(n))

    def library(torch: Any, prices: Any, coupons: Any, periods: Any, out: Any) -> Any:
        rate = coupons / prices
        for _ in range(4):
            discount, perpetuity = torch.exp(-periods * torch.log1p(rate)), coupons / rate
            value = perpetuity + (1 - perpetuity) * discount
            slope = (1 - perpetuity) * periods * discount / (1 + rate)
            rate = rate + (value - prices) / (slope + perpetuity / rate * (1 - discount))
        return rate

    return Case(
        arrays,
        [Launch(bond_yield_kernel, (n,), *arrays, n)],
        reference=lambda: yields,
        loops=partial(_bond_yield, *arrays),
        torch=library,
        fuses=True,
    )
