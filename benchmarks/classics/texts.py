"""Passes over long texts: a stream cipher, and counts of k-mers and of words."""

from functools import partial
from typing import Any

import numpy as np
from numpy import int32, ndarray, uint8, uint16, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

COUNTER, BLOCKS_AT_ONCE = 12, 256
QUARTERS = (
    (0, 4, 8, 12),
    (1, 5, 9, 13),
    (2, 6, 10, 14),
    (3, 7, 11, 15),
    (0, 5, 10, 15),
    (1, 6, 11, 12),
    (2, 7, 8, 13),
    (3, 4, 9, 14),
)
K, UNKNOWN_BASE, PIECE = 5, 4, 4096
KMERS = 4**K
SPACE = 32


def _rotate(word: Any, bits: int) -> Any:
    return word << bits | word >> (32 - bits)


def _quarter_round(x: Any, a: int, b: int, c: int, d: int) -> None:
    x[a] += x[b]
    x[d] = _rotate(x[d] ^ x[a], 16)
    x[c] += x[d]
    x[b] = _rotate(x[b] ^ x[c], 12)
    x[a] += x[b]
    x[d] = _rotate(x[d] ^ x[a], 8)
    x[c] += x[d]
    x[b] = _rotate(x[b] ^ x[c], 7)


@lw.kernel
def chacha20_kernel(State: Tensor, In: Tensor, Out: Tensor, blocks: int) -> None:
    i = global_id(0)
    if i >= blocks:
        return
    x = lw.local_array(16, dtype=lw.UInt32)
    for k in range(16):
        x[k] = State[k]
    x[COUNTER] += i
    for _ in range(10):
        for a, b, c, d in QUARTERS:
            _quarter_round(x, a, b, c, d)
    x[COUNTER] += i
    for k in range(16):
        Out[i, k] = In[i, k] ^ (x[k] + State[k])


def _chacha20(state: ndarray, text: ndarray, out: ndarray) -> None:
    """Many blocks at once, with each word of the state in a row of its own."""

    def rotate(word: Any, bits: int) -> Any:
        return uint32(uint32(word) << uint32(bits) | uint32(word) >> uint32(32 - bits))

    for group in prange((len(text) + BLOCKS_AT_ONCE - 1) // BLOCKS_AT_ONCE):
        first, x = group * BLOCKS_AT_ONCE, np.empty((16, BLOCKS_AT_ONCE), uint32)
        for k in range(16):
            for i in range(BLOCKS_AT_ONCE):
                x[k, i] = state[k]
        for i in range(BLOCKS_AT_ONCE):
            x[COUNTER, i] += first + i
        for quarter in range(80):
            lane, turn = quarter & 3, quarter >> 2 & 1
            p, q = x[lane], x[4 + (lane + turn & 3)]
            r, s = x[8 + (lane + 2 * turn & 3)], x[12 + (lane + 3 * turn & 3)]
            for i in range(BLOCKS_AT_ONCE):
                a = uint32(p[i] + q[i])
                d = rotate(s[i] ^ a, 16)
                c = uint32(r[i] + d)
                b = rotate(q[i] ^ c, 12)
                a = uint32(a + b)
                d = rotate(d ^ a, 8)
                c = uint32(c + d)
                p[i], q[i], r[i], s[i] = a, rotate(b ^ c, 7), c, d
        for i in range(BLOCKS_AT_ONCE):
            x[COUNTER, i] += first + i
        source, target = text[first : first + BLOCKS_AT_ONCE], out[first:]
        for i in range(len(source)):
            for k in range(16):
                target[i, k] = source[i, k] ^ uint32(x[k, i] + state[k])


@tuned(256)
def chacha20(data: Data) -> Case:
    blocks = data.size(40_000, 67)
    state = data.integers(2**32, 16, dtype=uint32)
    state[:4] = np.frombuffer(b"expand 32-byte k", "<u4")
    text = data.integers(2**32, blocks, 16, dtype=uint32)
    arrays = (state, text, data.blank(blocks, 16, dtype=uint32))

    def by_rows() -> Any:
        start = np.repeat(state[:, None], blocks, 1)
        start[COUNTER] += np.arange(blocks, dtype=uint32)
        x = start.copy()
        for quarter in QUARTERS * 10:
            _quarter_round(x, *quarter)
        return text ^ (x + start).T

    return Case(
        arrays,
        [Launch(chacha20_kernel, (blocks,), *arrays, blocks)],
        reference=by_rows,
        loops=partial(_chacha20, *arrays),
    )


@lw.kernel
def kmer_counts_kernel(Bases: Tensor, Counts: Tensor, n: int) -> None:
    t, threads = lw.local_id(0), lw.group_size(0)
    counts = lw.shared_memory(KMERS, dtype=lw.Int32)
    for code in range(t, KMERS, threads):
        counts[code] = 0
    lw.barrier()
    for i in range(global_id(0), n - K + 1, threads * lw.num_groups(0)):
        code, known = 0, True
        for j in range(K):
            base = Bases[i + j]
            if base == UNKNOWN_BASE:
                known = False
                break
            code = code << 2 | base
        if known:
            lw.atomic_add(counts + code, 1)
    lw.barrier()
    for code in range(t, KMERS, threads):
        lw.atomic_add(Counts + code, counts[code])


def _kmer_counts(bases: ndarray, counts: ndarray, cores: int) -> None:
    """Codes are found as vectors, a piece at a time. A spare bin takes the unknown ones."""
    n, copies = bases.size - K + 1, np.empty((cores, KMERS + 16), int32)
    for part in prange(cores):
        codes, mine, end = np.empty(PIECE, uint16), copies[part], n * (part + 1) // cores
        for j in range(mine.size):
            mine[j] = 0
        for first in range(n * part // cores, end, PIECE):
            piece, count = bases[first:], min(PIECE, end - first)
            for i in range(count):
                code, seen = uint16(0), uint8(0)
                for j in range(K):
                    code, seen = uint16(code << 2 | piece[i + j]), uint8(seen | piece[i + j])
                codes[i] = uint16(KMERS) if seen & UNKNOWN_BASE else code
            for i in range(count):
                mine[codes[i]] += 1
    for copy in range(cores):
        for j in range(KMERS):
            counts[j] += copies[copy, j]


@tuned(256, threads_meet=True)
def kmer_counts(data: Data) -> Case:
    n, programs = data.size((2_000_000, 120), (1501, 2))
    bases, counts = data.integers(4, n, dtype=uint8), data.zeros(KMERS, dtype=int32)
    bases[data.integers(n, n // 200)] = UNKNOWN_BASE

    def by_bincount() -> Any:
        codes, unknown = np.zeros(n - K + 1, uint16), np.zeros(n - K + 1, bool)
        for j in range(K):
            codes *= 4
            codes += bases[j : j + codes.size]
            unknown |= bases[j : j + codes.size] == UNKNOWN_BASE
        codes[unknown] = KMERS
        return np.bincount(codes, minlength=KMERS)[:KMERS]

    return Case(
        (bases, counts),
        [Launch(kmer_counts_kernel, (programs * 256,), bases, counts, n)],
        reference=by_bincount,
        loops=partial(_kmer_counts, bases, counts, CORES),
        numpy=by_bincount,
    )


@lw.kernel
def word_counts_kernel(Text: Tensor, Starts: Tensor, Out: Tensor, documents: int) -> None:
    document, lane = global_id(0) // 32, lw.local_id(0) % 32
    if document >= documents:
        return
    first, words = Starts[document], 0
    for i in range(first + lane, Starts[document + 1], 32):
        if Text[i] > SPACE and (i == first or Text[i - 1] <= SPACE):
            words += 1
    for offset in (16, 8, 4, 2, 1):
        words += lw.simd_shuffle_down(words, offset)
    if lane == 0:
        Out[document] = words


def _word_counts(text: ndarray, starts: ndarray, out: ndarray) -> None:
    for document in prange(out.size):
        mine = text[starts[document] : starts[document + 1]]
        words = int32(mine.size > 0 and mine[0] > SPACE)
        for i in range(mine.size - 1):
            words = int32(words + int32((mine[i] <= uint8(SPACE)) & (mine[i + 1] > uint8(SPACE))))
        out[document] = words


@tuned(256, threads_meet=True)
def word_counts(data: Data) -> Case:
    documents, longest = data.size((12_000, 3000), (21, 150))
    starts = np.concatenate([[0], data.integers(longest, documents).cumsum()]).astype(int32)
    letters = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz    \n", uint8)
    text = aligned(letters[data.integers(letters.size, starts[-1], dtype=uint8)])
    arrays = (text, starts, data.blank(documents, dtype=int32))
    return Case(
        arrays,
        [Launch(word_counts_kernel, (documents * 32,), *arrays, documents)],
        reference=lambda: np.array(
            [len(each.tobytes().split()) for each in np.split(text, starts[1:-1])]
        ),
        loops=partial(_word_counts, *arrays),
    )
