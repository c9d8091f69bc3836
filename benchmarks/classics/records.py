"""Operations on columns of records: selecting, merging, filtering by hash, and matching bits."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, int64, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

THREADS = 256
ITEMS = 8
PROBES = 4
WORDS, TILE, INDEX_BITS = 8, 128, 16


def _inclusive_scan(tile: Any, value: Any) -> Any:
    t = lw.local_id(0)
    tile[t] = value
    lw.barrier()
    offset = 1
    while offset < THREADS:
        before = tile[t - offset] if t >= offset else 0
        lw.barrier()
        tile[t] += before
        lw.barrier()
        offset *= 2
    return tile[t]


@lw.kernel
def count_kept_kernel(X: Tensor, Counts: Tensor, threshold: float, n: int) -> None:
    i = global_id(0)
    count = lw.group_sum(1 if i < n and X[i] > threshold else 0)
    if lw.local_id(0) == 0:
        Counts[lw.program_id(0)] = count


@lw.kernel
def scan_counts_kernel(Counts: Tensor, Starts: Tensor, blocks: int) -> None:
    tile = lw.shared_memory(THREADS, dtype=lw.Int32)
    carry = 0
    for first in range(0, blocks, THREADS):
        i = first + lw.local_id(0)
        count = Counts[i] if i < blocks else 0
        total = _inclusive_scan(tile, count)
        if i < blocks:
            Starts[i] = carry + total - count
        carry += tile[THREADS - 1]
        lw.barrier()


@lw.kernel
def place_kept_kernel(X: Tensor, Starts: Tensor, Out: Tensor, threshold: float, n: int) -> None:
    tile = lw.shared_memory(THREADS, dtype=lw.Int32)
    i = global_id(0)
    kept = i < n and X[i] > threshold
    rank = _inclusive_scan(tile, 1 if kept else 0)
    if kept:
        Out[Starts[lw.program_id(0)] + rank - 1] = X[i]


def _compact(x: ndarray, out: ndarray, threshold: float, cores: int) -> None:
    """Stores every value and advances only past those kept, which needs no branch."""
    limit, counts = float32(threshold), np.empty(cores, int64)
    for part in prange(cores):
        mine, count = x[x.size * part // cores : x.size * (part + 1) // cores], 0
        for i in range(mine.size):
            count += mine[i] > limit
        counts[part] = count
    for part in prange(cores):
        first = 0
        for earlier in range(part):
            first += counts[earlier]
        source = uint64(x.size * part // cores)
        at, end = uint64(first), uint64(first + counts[part])
        while at < end:
            value = x[source]
            out[at] = value
            at += uint64(value > limit)
            source += uint64(1)


@tuned(THREADS, threads_meet=True)
def compact(data: Data) -> Case:
    """Keeps the values above a threshold, in order: a count, a scan and a scatter."""
    n, threshold = data.size(1_000_000, 1500), 0.25
    x, blocks = data.normal(n), -(-n // THREADS)
    counts, starts = data.blank(blocks, dtype=int32), data.blank(blocks, dtype=int32)
    out = data.blank(int(np.count_nonzero(x > threshold)))
    return Case(
        (x, out),
        [
            Launch(count_kept_kernel, (n,), x, counts, threshold, n),
            Launch(scan_counts_kernel, (THREADS,), counts, starts, blocks),
            Launch(place_kept_kernel, (n,), x, starts, out, threshold, n),
        ],
        reference=lambda: x[x > threshold],
        loops=partial(_compact, x, out, threshold, CORES),
        torch=lambda torch, x, out: x[x > threshold],
        numpy=lambda: np.compress(x > threshold, x),
    )


@lw.kernel
def merge_path_kernel(A: Tensor, B: Tensor, Out: Tensor, n: int, m: int) -> None:
    """A thread bisects for where its share of the result starts in each list, and merges it."""
    first = global_id(0) * ITEMS
    if first >= n + m:
        return
    low, high = max(0, first - m), min(first, n)
    while low < high:
        middle = (low + high) // 2
        if A[middle] <= B[first - 1 - middle]:
            low = middle + 1
        else:
            high = middle
    i, j = low, first - low
    for k in range(first, min(first + ITEMS, n + m)):
        if j >= m or (i < n and A[i] <= B[j]):
            Out[k] = A[i]
            i += 1
        else:
            Out[k] = B[j]
            j += 1


def _merge_path(a: ndarray, b: ndarray, out: ndarray, cores: int) -> None:
    """One share for each core, merged without a branch on the keys."""
    for part in prange(cores):
        first, end = out.size * part // cores, out.size * (part + 1) // cores
        low, high = max(0, first - b.size), min(first, a.size)
        while low < high:
            middle = (low + high) // 2
            if a[middle] <= b[first - 1 - middle]:
                low = middle + 1
            else:
                high = middle
        i, j = uint64(low), uint64(first - low)
        while i + j < uint64(end) and i < uint64(a.size) and j < uint64(b.size):
            left, right = a[i], b[j]
            out[i + j] = min(left, right)
            i, j = i + uint64(left <= right), j + uint64(left > right)
        rest, target = a[i:] if i < uint64(a.size) else b[j:], out[i + j : end]
        for k in range(target.size):
            target[k] = rest[k]


@tuned(128)
def merge_path(data: Data) -> Case:
    n, m = data.size((250_000, 200_000), (701, 530))
    a, b = (aligned(np.sort(data.integers(4 * n, count))) for count in (n, m))
    arrays = (a, b, data.blank(n + m, dtype=int32))

    def by_sorting() -> Any:
        both = np.concatenate([a, b])
        both.sort()
        return both

    return Case(
        arrays,
        [Launch(merge_path_kernel, (-(-(n + m) // ITEMS),), *arrays, n, m)],
        reference=by_sorting,
        loops=partial(_merge_path, *arrays, CORES),
        numpy=by_sorting,
    )


def _mix(word: Any) -> Any:
    word = (word ^ word >> 16) * 0x85EBCA6B
    word = (word ^ word >> 13) * 0xC2B2AE35
    return word ^ word >> 16


@lw.kernel
def bloom_insert_kernel(Keys: Tensor, Filter: Tensor, n: int, bits: int) -> None:
    """Sets bits by double hashing. Their number is a power of two."""
    i = global_id(0)
    if i >= n:
        return
    start = _mix(Keys[i])
    stride = _mix(start) | 1
    for probe in range(PROBES):
        bit = (start + probe * stride) & (bits - 1)
        Filter[bit >> 5] |= 1 << (bit & 31)


def _bloom_insert(keys: ndarray, words: ndarray, cores: int) -> None:
    """Each core fills a filter of its own."""

    def mix(word: Any) -> Any:
        word = uint32(uint32(word ^ word >> uint32(16)) * uint32(0x85EBCA6B))
        word = uint32(uint32(word ^ word >> uint32(13)) * uint32(0xC2B2AE35))
        return uint32(word ^ word >> uint32(16))

    copies, mask = np.empty((cores, words.size), uint32), uint32(32 * words.size - 1)
    for part in prange(cores):
        mine, share = (
            copies[part],
            keys[keys.size * part // cores : keys.size * (part + 1) // cores],
        )
        for j in range(mine.size):
            mine[j] = 0
        for i in range(share.size):
            start = mix(share[i])
            stride = mix(start) | uint32(1)
            for probe in range(PROBES):
                bit = uint32(start + uint32(probe) * stride) & mask
                mine[bit >> uint32(5)] |= uint32(1) << (bit & uint32(31))
    for copy in range(cores):
        for j in range(words.size):
            words[j] |= copies[copy, j]


@tuned(256)
def bloom_insert(data: Data) -> Case:
    n, bits = data.size((300_000, 1 << 22), (300, 1 << 12))
    keys, words = data.integers(2**32, n, dtype=uint32), data.zeros(bits // 32, dtype=uint32)

    def by_packing() -> Any:
        start, flags = _mix(keys), np.zeros(bits, bool)
        stride = _mix(start) | 1
        for probe in range(PROBES):
            flags[(start + probe * stride) & (bits - 1)] = True
        return np.packbits(flags, bitorder="little").view("<u4")

    return Case(
        (keys, words),
        [Launch(bloom_insert_kernel, (n,), keys, words, n, bits)],
        reference=by_packing,
        loops=partial(_bloom_insert, keys, words, CORES),
        numpy=by_packing,
    )


def _count_bits(word: Any) -> Any:
    word = word - (word >> 1 & 0x55555555)
    word = (word & 0x33333333) + (word >> 2 & 0x33333333)
    return ((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24


@lw.kernel
def hamming_match_kernel(Queries: Tensor, Known: Tensor, Out: Tensor, n: int, m: int) -> None:
    """A thread for each query. The known descriptors pass through a tile."""
    tile = lw.shared_memory(TILE * WORDS, dtype=lw.UInt32)
    query = lw.local_array(WORDS, dtype=lw.UInt32)
    i, t = global_id(0), lw.local_id(0)
    for w in range(WORDS):
        query[w] = Queries[i * WORDS + w] if i < n else 0
    least, nearest = 32 * WORDS + 1, 0
    for first in range(0, m, TILE):
        count = min(TILE, m - first)
        for k in range(t, count * WORDS, TILE):
            tile[k] = Known[first * WORDS + k]
        lw.barrier()
        for j in range(count):
            distance = 0
            for w in range(WORDS):
                distance += _count_bits(query[w] ^ tile[j * WORDS + w])
            if distance < least:
                least, nearest = distance, first + j
        lw.barrier()
    if i < n:
        Out[i] = least << INDEX_BITS | nearest


def _hamming_match(queries: ndarray, known: ndarray, out: ndarray) -> None:
    """On 64-bit words, with each word of the known descriptors in a row of its own."""

    def count_bits(word: Any) -> Any:
        pairs, nibbles = uint64(0x3333333333333333), uint64(0x0F0F0F0F0F0F0F0F)
        word = word - (word >> uint64(1) & uint64(0x5555555555555555))
        word = (word & pairs) + (word >> uint64(2) & pairs)
        return ((word + (word >> uint64(4))) & nibbles) * uint64(0x0101010101010101) >> uint64(56)

    rows = np.ascontiguousarray(known.T)
    for i in prange(len(queries)):
        best = int32(2**31 - 1)
        for j in range(len(known)):
            distance = uint64(0)
            for w in range(WORDS // 2):
                distance += count_bits(queries[i, w] ^ rows[w, j])
            best = min(best, int32(int32(distance) << INDEX_BITS | j))
        out[i] = best


@tuned(TILE, threads_meet=True)
def hamming_match(data: Data) -> Case:
    """Matches 256-bit descriptors. A result is the least distance, above the index that has it."""
    n, m = data.size((2000, 2500), (150, 141))
    queries, known = (data.integers(2**32, count, WORDS, dtype=uint32) for count in (n, m))
    out = data.blank(n, dtype=int32)

    def by_counting() -> Any:
        distances = np.zeros((n, m), np.uint16)
        for query, other in zip(queries.view(uint64).T, known.view(uint64).T.copy(), strict=True):
            distances += np.bitwise_count(query[:, None] ^ other)
        return distances.min(1).astype(int32) << INDEX_BITS | distances.argmin(1)

    return Case(
        (queries, known, out),
        [Launch(hamming_match_kernel, (n,), queries.ravel(), known.ravel(), out, n, m)],
        reference=by_counting,
        loops=partial(_hamming_match, queries.view(uint64), known.view(uint64), out),
        numpy=by_counting,
    )
