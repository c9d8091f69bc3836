"""Sparse matrices as bipartite graphs: their sum, their scaling, and an auction of columns."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

WARP = 32


def _scattered(data: Data, n: int, degree: int, reach: int) -> Any:
    """Positive entries in sorted rows of unequal lengths, near the diagonal."""
    rows = np.repeat(np.arange(n, dtype=int32), 2 + data.integers(2 * degree, n))
    columns = (rows + data.integers(reach, rows.size)) % n
    values = data.uniform(0.1, 1, rows.size) ** 3
    matrix = require("scipy.sparse").csr_array((values, (rows, columns)), (n, n))
    matrix.sum_duplicates()
    return matrix


def _parts(matrix: Any) -> tuple[ndarray, ...]:
    return tuple(map(aligned, (matrix.indptr, matrix.indices, matrix.data)))


@lw.kernel
def clear_kernel(X: Tensor, n: int) -> None:
    i = global_id(0)
    if i < n:
        X[i] = 0


@lw.kernel
def sparse_add_kernel(
    StartsA: Tensor,
    ColumnsA: Tensor,
    A: Tensor,
    StartsB: Tensor,
    ColumnsB: Tensor,
    B: Tensor,
    Starts: Tensor,
    Out: Tensor,
    n: int,
) -> None:
    """The values of a sum whose pattern is known. A thread merges two rows."""
    row = global_id(0)
    if row >= n:
        return
    p, p_end, q, q_end = StartsA[row], StartsA[row + 1], StartsB[row], StartsB[row + 1]
    k = Starts[row]
    while p < p_end or q < q_end:
        left = ColumnsA[p] if p < p_end else n
        right = ColumnsB[q] if q < q_end else n
        total = 0.0
        if left <= right:
            total += A[p]
            p += 1
        if right <= left:
            total += B[q]
            q += 1
        Out[k] = total
        k += 1


def _sparse_add(
    starts_a: ndarray,
    columns_a: ndarray,
    a: ndarray,
    starts_b: ndarray,
    columns_b: ndarray,
    b: ndarray,
    starts: ndarray,
    out: ndarray,
) -> None:
    """Merges without branches while both rows last."""
    for row in prange(starts.size - 1):
        p, p_end = uint64(starts_a[row]), uint64(starts_a[row + 1])
        q, q_end, k = uint64(starts_b[row]), uint64(starts_b[row + 1]), uint64(starts[row])
        while (p < p_end) & (q < q_end):
            left, right = columns_a[p] <= columns_b[q], columns_b[q] <= columns_a[p]
            out[k] = float32(left) * a[p] + float32(right) * b[q]
            p, q, k = p + uint64(left), q + uint64(right), k + uint64(1)
        while p < p_end:
            out[k], p, k = a[p], p + uint64(1), k + uint64(1)
        while q < q_end:
            out[k], q, k = b[q], q + uint64(1), k + uint64(1)


@untuned(256)
def sparse_add(data: Data) -> Case:
    n = data.size(15_000, 301)
    a, b = _scattered(data, n, 8, 60), _scattered(data, n, 8, 60)
    pattern = a + b
    arrays = (*_parts(a), *_parts(b), aligned(pattern.indptr), data.blank(pattern.nnz))

    def reference() -> Any:
        keys = np.concatenate([each.tocoo().row * int64(n) + each.indices for each in (a, b)])
        return np.bincount(np.unique(keys, return_inverse=True)[1], np.append(a.data, b.data))

    return Case(
        arrays,
        [Launch(sparse_add_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_sparse_add, *arrays),
        numpy=lambda: (a + b).data,
    )


@lw.kernel
def ruiz_norms_kernel(
    Starts: Tensor, Columns: Tensor, Values: Tensor, RowNorms: Tensor, ColumnNorms: Tensor, n: int
) -> None:
    row = global_id(0)
    if row < n:
        largest = 0.0
        for k in range(Starts[row], Starts[row + 1]):
            size = abs(Values[k])
            largest = max(largest, size)
            lw.atomic_max(ColumnNorms + Columns[k], size)
        RowNorms[row] = largest


@lw.kernel
def ruiz_scale_kernel(
    Starts: Tensor,
    Columns: Tensor,
    Values: Tensor,
    RowNorms: Tensor,
    ColumnNorms: Tensor,
    Out: Tensor,
    n: int,
) -> None:
    row = global_id(0)
    if row < n:
        for k in range(Starts[row], Starts[row + 1]):
            Out[k] = Values[k] * lw.rsqrt(RowNorms[row] * ColumnNorms[Columns[k]])


def _ruiz_scaling(
    starts: ndarray, columns: ndarray, values: ndarray, out: ndarray, cores: int
) -> None:
    """Each core has its own norms of the columns. The roots are taken once for each."""
    n = starts.size - 1
    norms, scales = np.empty((cores, n), float32), np.empty(n, float32)
    for part in prange(cores):
        mine = norms[part]
        mine[:] = 0
        for row in range(n * part // cores, n * (part + 1) // cores):
            largest = float32(0)
            for k in range(uint64(starts[row]), uint64(starts[row + 1])):
                size, column = abs(values[k]), uint32(columns[k])
                largest, mine[column] = max(largest, size), max(mine[column], size)
            scales[row] = float32(1) / np.sqrt(largest)
    for part in prange(cores):
        factors = np.full(n, 1e-30, float32)
        for copy in range(cores):
            for i in range(n):
                factors[i] = max(factors[i], norms[copy, i])
        for i in range(n):
            factors[i] = float32(1) / np.sqrt(factors[i])
        for row in range(n * part // cores, n * (part + 1) // cores):
            scale = scales[row]
            for k in range(uint64(starts[row]), uint64(starts[row + 1])):
                out[k] = values[k] * scale * factors[uint32(columns[k])]


@untuned(256)
def ruiz_scaling(data: Data) -> Case:
    """Divides each entry by the roots of the largest in its row and in its column."""
    n = data.size(20_000, 301)
    matrix = _scattered(data, n, 12, min(n, 2000))
    matrix.data *= np.sign(data.normal(matrix.nnz))
    parts, out = _parts(matrix), data.blank(matrix.nnz)
    (starts, columns, values), norms = parts, (data.blank(n), data.blank(n))

    def reference() -> Any:
        sizes = abs(matrix).astype(float64)
        across, down = sizes.max(1).toarray().ravel(), sizes.max(0).toarray().ravel()
        return values / np.sqrt(across[matrix.tocoo().row] * down[columns])

    def by_maximum_at() -> Any:
        sizes, down = abs(values), np.zeros(n, float32)
        np.maximum.at(down, columns, sizes)
        across = np.maximum.reduceat(sizes, starts[:-1]).repeat(np.diff(starts))
        return values / np.sqrt(across * down[columns])

    return Case(
        (*parts, out),
        [
            Launch(clear_kernel, (n,), norms[1], n),
            Launch(ruiz_norms_kernel, (n,), *parts, *norms, n),
            Launch(ruiz_scale_kernel, (n,), *parts, *norms, out, n),
        ],
        reference=reference,
        loops=partial(_ruiz_scaling, parts[0], parts[1], parts[2], out, CORES),
        numpy=by_maximum_at,
    )


@lw.kernel
def auction_bids_kernel(
    Starts: Tensor, Items: Tensor, Benefits: Tensor, Prices: Tensor, Out: Tensor, n: int
) -> None:
    """A round of Bertsekas's auction, with a warp for each bidder. A bid's low bits say whose."""
    bidder, lane = global_id(0) // WARP, lw.simd_lane_id()
    if bidder >= n:
        return
    best, second, choice = 0, 0, -1
    for k in range(Starts[bidder] + lane, Starts[bidder + 1], WARP):
        gain = Benefits[k] - Prices[Items[k]]
        if gain > best:
            best, second, choice = gain, best, Items[k]
        elif gain > second:
            second = gain
    for offset in (16, 8, 4, 2, 1):
        rival, runner_up = lw.simd_shuffle_down(best, offset), lw.simd_shuffle_down(second, offset)
        item = lw.simd_shuffle_down(choice, offset)
        second = max(second, runner_up, min(best, rival))
        if rival > best or (rival == best and item < choice):
            best, choice = rival, item
    if lane == 0 and choice >= 0:
        lw.atomic_max(Out + choice, (Prices[choice] + best - second + 1) << 32 | bidder)


def _auction_bids(
    starts: ndarray, items: ndarray, benefits: ndarray, prices: ndarray, out: ndarray
) -> None:
    """A gain carries its item in its low bits, so that the choice needs no branch."""
    n = out.size
    choices, bids = np.empty(n, int32), np.empty(n, int64)
    for bidder in prange(n):
        best: Any = 0
        second: Any = 0
        for k in range(uint64(starts[bidder]), uint64(starts[bidder + 1])):
            item = uint32(items[k])
            key = (int64(benefits[k] - prices[item]) << 32) - int64(item)
            best, second = max(best, key), max(second, min(best, key))
        choice, margin = -best & 0xFFFFFFFF, (-second >> 32) - (-best >> 32)
        choices[bidder], out[bidder] = choice, 0
        bids[bidder] = (prices[choice] + margin + 1) << 32 | int64(bidder) if best else 0
    for i in range(n):
        out[uint32(choices[i])] = max(out[uint32(choices[i])], bids[i])


@untuned(128, threads_meet=True)
def auction_bids(data: Data) -> Case:
    n = data.size(12_000, 151)
    starts, items, _ = _parts(_scattered(data, n, 40, n))
    benefits, prices = data.integers(1000, items.size), data.integers(600, n)
    arrays = (starts, items, benefits, prices, data.blank(n, dtype=int64))

    def reference() -> Any:
        bids = np.zeros(n, int64)
        for bidder in range(n):
            own = slice(starts[bidder], starts[bidder + 1])
            gains = np.append(benefits[own] - prices[items[own]], [0, 0])
            second, best = np.sort(gains)[-2:]
            if best > 0:
                item = items[own][gains.argmax()]
                bids[item] = max(bids[item], (prices[item] + best - second + 1) * 2**32 + bidder)
        return bids

    return Case(
        arrays,
        [
            Launch(clear_kernel, (n,), arrays[-1], n),
            Launch(auction_bids_kernel, (n * WARP,), *arrays, n),
        ],
        reference=reference,
        loops=partial(_auction_bids, *arrays),
    )
