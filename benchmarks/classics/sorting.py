"""Sorting and its uses: radix and bucket sorts, the largest few, and sums over sorted keys."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, int64, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

THREADS, WARP = 256, 32
KEY_BITS = 16
COLUMNS, TOP = 256, 8


def _block_scan(value: Any, totals: Any) -> Any:
    """The sum of the values before this thread's, and the sum of them all."""
    lane, warp = lw.simd_lane_id(), lw.simd_group_id()
    running = value
    for step in (1, 2, 4, 8, 16):
        below = lw.simd_broadcast(running, max(lane - step, 0))
        if lane >= step:
            running += below
    if lane == WARP - 1:
        totals[warp] = running
    lw.barrier()
    before, whole = running - value, 0
    for other in range(THREADS // WARP):
        if other < warp:
            before += totals[other]
        whole += totals[other]
    lw.barrier()
    return before, whole


@lw.kernel
def radix_sort_kernel(Keys: Tensor, Out: Tensor) -> None:
    """A block sorts a row, with a stable split on each bit from the lowest."""
    row, t = lw.program_id(0), lw.local_id(0)
    tile = lw.shared_memory(THREADS, dtype=lw.Int32)
    totals = lw.shared_memory(THREADS // WARP, dtype=lw.Int32)
    key = Keys[row, t]
    for shift in range(KEY_BITS):
        bit = key >> shift & 1
        ones_before, ones = _block_scan(bit, totals)
        tile[THREADS - ones + ones_before if bit else t - ones_before] = key
        lw.barrier()
        key = tile[t]
    Out[row, t] = key


def _radix_sort(keys: ndarray, out: ndarray) -> None:
    """Takes a byte at a time."""
    for row in prange(len(keys)):
        places, spare = np.zeros((2, 256), uint32), np.empty(THREADS, int32)
        for key in keys[row]:
            places[0, uint8(key)] += 1
            places[1, uint8(key >> 8)] += 1
        low, high = 0, 0
        for digit in range(256):
            places[0, digit], low = low, low + places[0, digit]
            places[1, digit], high = high, high + places[1, digit]
        for key in keys[row]:
            spare[places[0, uint8(key)]] = key
            places[0, uint8(key)] += 1
        for key in spare:
            out[row, places[1, uint8(key >> 8)]] = key
            places[1, uint8(key >> 8)] += 1


@untuned(THREADS, threads_meet=True)
def radix_sort(data: Data) -> Case:
    rows = data.size(1000, 2)
    keys = data.integers(2**KEY_BITS, rows, THREADS)
    arrays = (keys, data.blank(rows, THREADS, dtype=int32))
    return Case(
        arrays,
        [Launch(radix_sort_kernel, (keys.size,), *arrays)],
        reference=lambda: np.sort(keys),
        loops=partial(_radix_sort, *arrays),
        torch=lambda torch, keys, out: keys.sort().values,
        numpy=lambda: np.sort(keys),
    )


@lw.kernel
def bucket_clear_kernel(Counts: Tensor, buckets: int) -> None:
    bucket = global_id(0)
    if bucket < buckets:
        Counts[bucket] = 0


@lw.kernel
def bucket_count_kernel(X: Tensor, Counts: Tensor, Ranks: Tensor, n: int, buckets: int) -> None:
    i = global_id(0)
    if i < n:
        Ranks[i] = lw.atomic_add(Counts + int(X[i] * buckets), 1)


@lw.kernel
def bucket_starts_kernel(Counts: Tensor, Starts: Tensor, buckets: int) -> None:
    """One block, which carries a sum from each stretch of counts to the next."""
    totals, carry = lw.shared_memory(THREADS // WARP, dtype=lw.Int32), 0
    for first in range(0, buckets, THREADS):
        bucket = first + lw.local_id(0)
        before, whole = _block_scan(Counts[bucket] if bucket < buckets else 0, totals)
        if bucket < buckets:
            Starts[bucket] = carry + before
        carry += whole


@lw.kernel
def bucket_place_kernel(
    X: Tensor, Starts: Tensor, Ranks: Tensor, Out: Tensor, n: int, buckets: int
) -> None:
    i = global_id(0)
    if i < n:
        Out[Starts[int(X[i] * buckets)] + Ranks[i]] = X[i]


@lw.kernel
def bucket_finish_kernel(Starts: Tensor, Counts: Tensor, Out: Tensor, buckets: int) -> None:
    """A thread sorts each bucket by insertion."""
    bucket = global_id(0)
    if bucket >= buckets:
        return
    first = Starts[bucket]
    for i in range(first + 1, first + Counts[bucket]):
        value, j = Out[i], i
        while j > first and Out[j - 1] > value:
            Out[j] = Out[j - 1]
            j -= 1
        Out[j] = value


def _bucket_sort(x: ndarray, out: ndarray, buckets: int, cores: int) -> None:
    """Each core counts and places a part of the values."""
    places, starts = np.zeros((cores, buckets), uint32), np.zeros(buckets + 1, int64)
    scale = float32(buckets)
    for part in prange(cores):
        for value in x[x.size * part // cores : x.size * (part + 1) // cores]:
            places[part, uint32(value * scale)] += 1
    total = 0
    for k in range(buckets):
        for copy in range(cores):
            places[copy, k], total = total, total + places[copy, k]
        starts[k + 1] = total
    for part in prange(cores):
        for value in x[x.size * part // cores : x.size * (part + 1) // cores]:
            out[places[part, uint32(value * scale)]] = value
            places[part, uint32(value * scale)] += 1
    for bucket in prange(buckets):
        first = starts[bucket]
        for i in range(first + 1, starts[bucket + 1]):
            held, j = out[uint64(i)], i
            while j > first and out[uint64(j - 1)] > held:
                out[uint64(j)] = out[uint64(j - 1)]
                j -= 1
            out[uint64(j)] = held


@untuned(THREADS, threads_meet=True)
def bucket_sort(data: Data) -> Case:
    """The values lie below 1. The result is checked by its bits, as neighbours differ so little."""
    n, buckets = data.size((120_000, 16_384), (701, 512))
    x, out = data.uniform(0, 0.999, n), data.blank(n)
    counts, starts, ranks = (data.blank(size, dtype=int32) for size in (buckets, buckets, n))
    return Case(
        (x, out.view(int32)),
        [
            Launch(bucket_clear_kernel, (buckets,), counts, buckets),
            Launch(bucket_count_kernel, (n,), x, counts, ranks, n, buckets),
            Launch(bucket_starts_kernel, (THREADS,), counts, starts, buckets),
            Launch(bucket_place_kernel, (n,), x, starts, ranks, out, n, buckets),
            Launch(bucket_finish_kernel, (buckets,), starts, counts, out, buckets),
        ],
        reference=lambda: np.sort(x).view(int32),
        loops=partial(_bucket_sort, x, out, buckets, CORES),
        torch=lambda torch, x, out: x.sort().values.view(torch.int32),
        numpy=lambda: np.sort(x).view(int32),
    )


@lw.kernel
def row_top_k_kernel(Scores: Tensor, Out: Tensor, rows: int) -> None:
    """A warp holds a row in registers, and each round strikes out its largest score."""
    row, lane = global_id(0) // WARP, lw.simd_lane_id()
    if row >= rows:
        return
    mine = lw.local_array(COLUMNS // WARP)
    for k in range(COLUMNS // WARP):
        mine[k] = Scores[row, k * WARP + lane]
    for place in range(TOP):
        best, column = mine[0], lane
        for k in range(1, COLUMNS // WARP):
            if mine[k] > best:
                best, column = mine[k], k * WARP + lane
        for mask in (16, 8, 4, 2, 1):
            rival, its_column = lw.simd_shuffle_xor(best, mask), lw.simd_shuffle_xor(column, mask)
            if rival > best or (rival == best and its_column < column):
                best, column = rival, its_column
        if column % WARP == lane:
            mine[column // WARP] = -math.inf
            Out[row, place] = column


def _row_top_k(scores: ndarray, out: ndarray, cores: int) -> None:
    """One pass over a row, which inserts into a short sorted list."""
    for part in prange(cores):
        best = np.empty(TOP, float32)
        for row in range(len(out) * part // cores, len(out) * (part + 1) // cores):
            line, columns = scores[row], out[row]
            for k in range(TOP):
                best[k] = -1e30
            for column in range(COLUMNS):
                score = line[column]
                if score > best[TOP - 1]:
                    k = TOP - 1
                    while k > 0 and best[k - 1] < score:
                        best[k], columns[k] = best[k - 1], columns[k - 1]
                        k -= 1
                    best[k], columns[k] = score, column


@untuned(128, threads_meet=True)
def row_top_k(data: Data) -> Case:
    """A row's scores all differ, so that no contender has a tie to break."""
    rows = data.size(2000, 7)
    scores = aligned(data.normal(rows, COLUMNS).argsort().astype(float32) / COLUMNS)
    arrays = (scores, data.blank(rows, TOP, dtype=int32))

    def by_sorting() -> Any:
        return scores.argsort()[:, : -TOP - 1 : -1]

    return Case(
        arrays,
        [Launch(row_top_k_kernel, (rows * WARP,), *arrays, rows)],
        reference=by_sorting,
        loops=partial(_row_top_k, *arrays, CORES),
        torch=lambda torch, scores, out: scores.topk(TOP).indices,
        numpy=by_sorting,
    )


@lw.kernel
def reduce_by_key_kernel(Keys: Tensor, Values: Tensor, Sums: Tensor, n: int) -> None:
    """Shuffles sum each run of equal keys within a warp, and its first lane adds the result."""
    i, lane = global_id(0), lw.simd_lane_id()
    key, total = -1, 0.0
    if i < n:
        key, total = Keys[i], Values[i]
    for step in (1, 2, 4, 8, 16):
        other_key, other = lw.simd_shuffle_down(key, step), lw.simd_shuffle_down(total, step)
        if lane + step < WARP and other_key == key:
            total += other
    if i < n and (lane == 0 or Keys[i - 1] != key):
        lw.atomic_add(Sums + key, total)


def _reduce_by_key(keys: ndarray, values: ndarray, sums: ndarray, cores: int) -> None:
    """Each core owns a range of the keys."""
    for part in prange(cores):
        first = np.searchsorted(keys, sums.size * part // cores)
        end = np.searchsorted(keys, sums.size * (part + 1) // cores)
        for i in range(uint64(first), uint64(end)):
            sums[uint32(keys[i])] += values[i]


@untuned(THREADS, threads_meet=True)
def reduce_by_key(data: Data) -> Case:
    n, groups = data.size((1_000_000, 65_000), (601, 43))
    keys, values = aligned(np.sort(data.integers(groups, n))), data.normal(n)
    arrays = (keys, values, data.zeros(groups))
    return Case(
        arrays,
        [Launch(reduce_by_key_kernel, (n,), *arrays, n)],
        reference=lambda: np.bincount(keys, values, groups),
        loops=partial(_reduce_by_key, *arrays, CORES),
        torch=lambda torch, keys, values, sums: sums.index_add_(0, keys, values),
        numpy=lambda: np.bincount(keys, values, groups),
    )
