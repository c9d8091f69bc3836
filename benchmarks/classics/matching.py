"""Strings: sorted suffixes, Huffman codes, the likeness of names, and DNA's other strand."""

import bisect
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, int64, ndarray, uint8, uint16, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

BASES = np.frombuffer(b"ACGT", uint8)
SEED = 20
THREADS = 256
LONGEST_CODE, STREAMS = 10, 8
NAME = 24


@lw.kernel
def suffix_search_kernel(
    Text: Tensor, Suffixes: Tensor, Seeds: Tensor, Out: Tensor, n: int, suffixes: int
) -> None:
    """A thread for each seed bisects for the first suffix that is not before it."""
    i = global_id(0)
    if i >= n:
        return
    low, high = 0, suffixes
    while low < high:
        middle = (low + high) // 2
        start, k = Suffixes[middle], 0
        while k < SEED and Text[start + k] == Seeds[i, k]:
            k += 1
        if k < SEED and Text[start + k] < Seeds[i, k]:
            low = middle + 1
        else:
            high = middle
    Out[i] = low


def _suffix_search(text: ndarray, suffixes: ndarray, seeds: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        seed, low, high = seeds[i], 0, suffixes.size
        while low < high:
            middle = (low + high) >> 1
            start, order = uint64(suffixes[uint64(middle)]), 0
            for k in range(SEED):
                order = int(int64(text[start + uint64(k)]) - int64(seed[k]))
                if order != 0:
                    break
            if order < 0:
                low = middle + 1
            else:
                high = middle
        out[i] = low


@untuned(THREADS)
def suffix_search(data: Data) -> Case:
    """Seeds are cut from the text, and one base in each is drawn again."""
    size, n = data.size((100_000, 5000), (500, 301))
    text = aligned(np.pad(BASES[data.integers(4, size)], (0, SEED)))
    windows = np.lib.stride_tricks.sliding_window_view(text, SEED)[:size].copy()
    heads = windows.view(f"S{SEED}")[:, 0]
    suffixes = aligned(heads.argsort().astype(int32))
    seeds, ordered = aligned(windows[data.integers(size - SEED, n)]), heads[suffixes]
    seeds[np.arange(n), data.integers(SEED, n)] = BASES[data.integers(4, n)]
    arrays = (text, suffixes, seeds, data.blank(n, dtype=int32))

    def reference() -> Any:
        known = sorted(text[start : start + SEED].tobytes() for start in range(size))
        return np.array([bisect.bisect_left(known, seed.tobytes()) for seed in seeds])

    return Case(
        arrays,
        [Launch(suffix_search_kernel, (n,), *arrays, n, size)],
        reference=reference,
        loops=partial(_suffix_search, *arrays),
        numpy=lambda: ordered.searchsorted(seeds.view(f"S{SEED}")[:, 0]),
    )


@lw.kernel
def huffman_decode_kernel(
    Table: Tensor, Words: Tensor, Starts: Tensor, Out: Tensor, chunks: int, size: int
) -> None:
    """A thread for each chunk. The next bits index a table of a symbol above its code's length."""
    i, table = global_id(0), lw.shared_memory(1 << LONGEST_CODE, dtype=lw.UInt16)
    for k in range(lw.local_id(0), 1 << LONGEST_CODE, THREADS):
        table[k] = Table[k]
    lw.barrier()
    if i >= chunks:
        return
    word, skipped = divmod(Starts[i], 32)
    window, held = lw.cast(Words[word], lw.UInt64) >> skipped, 32 - skipped
    for k in range(size):
        if held < LONGEST_CODE:
            word += 1
            window |= lw.cast(Words[word], lw.UInt64) << held
            held += 32
        entry = table[window & ((1 << LONGEST_CODE) - 1)]
        Out[i, k] = entry >> 8
        window >>= entry & 255
        held -= entry & 255


def _huffman_decode(table: ndarray, words: ndarray, starts: ndarray, out: ndarray) -> None:
    """Chunks take turns, so that their look-ups overlap. Two words always hold three codes."""
    chunks, size = out.shape
    for batch in prange((chunks + STREAMS - 1) // STREAMS):
        target = out[batch * STREAMS : batch * STREAMS + STREAMS]
        bits = np.empty(STREAMS, uint64)
        for i in range(len(target)):
            bits[i] = starts[batch * STREAMS + i]
        for first in range(0, size, 3):
            for i in range(len(target)):
                bit = bits[i]
                word = bit >> uint64(5)
                both = uint64(words[word]) | uint64(words[word + uint64(1)]) << uint64(32)
                window = both >> (bit & uint64(31))
                for k in range(3):
                    entry = table[window & uint64((1 << LONGEST_CODE) - 1)]
                    if first + k < size:
                        target[i, uint64(first + k)] = entry >> 8
                    window >>= uint64(entry & 63)
                    bit += uint64(entry & 63)
                bits[i] = bit


@tuned(THREADS, threads_meet=True)
def huffman_decode(data: Data) -> Case:
    """The words are encoded from known symbols, which are the reference."""
    chunks, size = data.size((3000, 256), (37, 29))
    lengths = np.repeat([3, 4, 5, 6, 8, LONGEST_CODE], [2, 4, 8, 8, 16, 64])
    spans = 1 << (LONGEST_CODE - lengths)
    code_bits = (spans.cumsum() - spans)[:, None] >> np.arange(LONGEST_CODE)[::-1] & 1
    codes, table = code_bits @ (1 << np.arange(LONGEST_CODE)), np.zeros(1 << LONGEST_CODE, uint16)
    for symbol, (code, length) in enumerate(zip(codes, lengths, strict=True)):
        table[code :: 1 << length] = symbol << 8 | length
    symbols = data.random.choice(lengths.size, (chunks, size), p=spans / spans.sum())
    stream = code_bits.astype(uint8)[symbols][np.arange(LONGEST_CODE) < lengths[symbols, None]]
    padded = np.pad(stream, (0, 64 + -stream.size % 32))
    words, totals = np.packbits(padded, bitorder="little").view(uint32), lengths[symbols].sum(1)
    starts = aligned((totals.cumsum() - totals).astype(int32))
    arrays = (table, aligned(words), starts, data.blank(chunks, size, dtype=uint8))
    return Case(
        arrays,
        [Launch(huffman_decode_kernel, (chunks,), *arrays, chunks, size)],
        reference=lambda: symbols,
        loops=partial(_huffman_decode, *arrays),
    )


@lw.kernel
def jaro_similarity_kernel(A: Tensor, B: Tensor, Lengths: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each pair of names matches nearby letters, and counts those out of order."""
    pair = global_id(0)
    if pair >= n:
        return
    size_a, size_b = Lengths[pair, 0], Lengths[pair, 1]
    reach, used_a, used_b, matches = max(size_a, size_b) // 2 - 1, 0, 0, 0
    for i in range(size_a):
        for j in range(max(0, i - reach), min(size_b, i + reach + 1)):
            if not used_b >> j & 1 and A[pair, i] == B[pair, j]:
                used_a |= 1 << i
                used_b |= 1 << j
                matches += 1
                break
    if matches == 0:
        Out[pair] = 0.0
        return
    j, swapped = 0, 0
    for i in range(size_a):
        if used_a >> i & 1:
            while not used_b >> j & 1:
                j += 1
            if A[pair, i] != B[pair, j]:
                swapped += 1
            j += 1
    Out[pair] = (matches / size_a + matches / size_b + (matches - swapped // 2) / matches) / 3


def _jaro_similarity(left: ndarray, right: ndarray, lengths: ndarray, out: ndarray) -> None:
    for pair in prange(out.size):
        a, b, size_a, size_b = left[pair], right[pair], lengths[pair, 0], lengths[pair, 1]
        reach, used_a, used_b, matches = max(size_a, size_b) // 2 - 1, 0, 0, 0
        for i in range(size_a):
            for j in range(max(0, i - reach), min(size_b, i + reach + 1)):
                if (a[i] == b[uint64(j)]) & (used_b >> j & 1 == 0):
                    used_a |= 1 << i
                    used_b |= 1 << j
                    matches += 1
                    break
        j, swapped = 0, 0
        for i in range(size_a):
            if used_a >> i & 1:
                while not used_b >> j & 1:
                    j += 1
                swapped += int(a[i] != b[uint64(j)])
                j += 1
        in_order = (matches - swapped // 2) / max(matches, 1)
        out[pair] = float32((matches / size_a + matches / size_b + in_order) / 3)


def _jaro(a: bytes, b: bytes) -> float:
    reach, free, kept = max(len(a), len(b)) // 2 - 1, bytearray(b), []
    for i, letter in enumerate(a):
        j = free.find(letter, max(0, i - reach), i + reach + 1)
        if j >= 0:
            free[j] = 0
            kept.append(letter)
    taken = [letter for letter, left in zip(b, free, strict=True) if not left]
    swaps, count = sum(x != y for x, y in zip(kept, taken, strict=True)) // 2, len(kept)
    return (count / len(a) + count / len(b) + 1 - swaps / count) / 3 if count else 0.0


@untuned(128)
def jaro_similarity(data: Data) -> Case:
    """The second name of a pair is the first with some letters changed, and another length."""
    n = data.size(5000, 151)
    left, other = (97 + data.integers(26, n, NAME, dtype=uint8) for _ in range(2))
    right = np.where(data.integers(4, n, NAME), left, other)
    lengths = aligned(5 + data.integers(NAME - 8, n, 1) + data.integers(4, n, 2))
    arrays = (aligned(left), aligned(right), lengths, data.blank(n))

    def reference() -> Any:
        pairs = zip(left, right, lengths, strict=True)
        return np.array([_jaro(a[:i].tobytes(), b[:j].tobytes()) for a, b, (i, j) in pairs])

    return Case(
        arrays,
        [Launch(jaro_similarity_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_jaro_similarity, *arrays),
    )


@lw.kernel
def reverse_complement_kernel(Starts: Tensor, Reads: Tensor, Out: Tensor) -> None:
    """A block for each read. A letter that is no base becomes N."""
    first, end = Starts[lw.program_id(0)], Starts[lw.program_id(0) + 1]
    for k in range(lw.local_id(0), end - first, lw.group_size(0)):
        base = Reads[end - 1 - k]
        if base == 65:
            other = 84
        elif base == 84:
            other = 65
        elif base == 67:
            other = 71
        elif base == 71:
            other = 67
        else:
            other = 78
        Out[first + k] = other


def _reverse_complement(starts: ndarray, reads: ndarray, out: ndarray) -> None:
    for read in prange(starts.size - 1):
        source, target = reads[starts[read] : starts[read + 1]], out[starts[read] :]
        for k in range(source.size):
            base = source[uint64(source.size - 1 - k)]
            other = uint8(base ^ 21) if (base == 65) | (base == 84) else uint8(78)
            target[k] = uint8(base ^ 4) if (base == 67) | (base == 71) else other


@untuned(128, threads_meet=True)
def reverse_complement(data: Data) -> Case:
    """The grid has a block for each read, which ties the launch to its block."""
    count, longest = data.size((6000, 1000), (5, 200))
    starts = np.concatenate([[0], (50 + data.integers(longest, count)).cumsum()]).astype(int32)
    size = int(starts[-1])
    reads = aligned(np.where(data.integers(100, size), BASES[data.integers(4, size)], uint8(78)))
    arrays = (starts, reads, data.blank(size, dtype=uint8))

    def by_translation() -> Any:
        letters = reads.tobytes().translate(bytes.maketrans(b"ACGT", b"TGCA"))
        spans = zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True)
        return np.frombuffer(b"".join(letters[first:end][::-1] for first, end in spans), uint8)

    return Case(
        arrays,
        [Launch(reverse_complement_kernel, (count * 128,), *arrays)],
        reference=by_translation,
        loops=partial(_reverse_complement, *arrays),
        numpy=by_translation,
    )
