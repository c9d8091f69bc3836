"""Lines and documents: two fingerprints, and a search that allows errors."""

from functools import partial
from typing import Any

import numpy as np
from numpy import int32, int64, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

P1, P2, P3, P4, P5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
WARP = 32
PATTERN = 24


def _starts(lengths: Any) -> ndarray:
    return aligned(np.append(0, np.cumsum(lengths)).astype(int32))


def _rotated(x: Any, bits: int) -> Any:
    return x << bits | x >> (32 - bits)


def _word(Text: Tensor, at: int) -> Any:
    return lw.cast(
        Text[at] | Text[at + 1] << 8 | Text[at + 2] << 16 | Text[at + 3] << 24, lw.UInt32
    )


@lw.kernel
def xxhash32_kernel(Text: Tensor, Starts: Tensor, Out: Tensor, seed: int, n: int) -> None:
    """A thread for each string: stripes of sixteen bytes, then words, then bytes."""
    i = global_id(0)
    if i >= n:
        return
    at, end, start = Starts[i], Starts[i + 1], lw.cast(seed, lw.UInt32)
    length = end - at
    if length >= 16:
        a, b, c, d = start + P1 + P2, start + P2, start, start - P1
        while at + 16 <= end:
            a = _rotated(a + _word(Text, at) * P2, 13) * P1
            b = _rotated(b + _word(Text, at + 4) * P2, 13) * P1
            c = _rotated(c + _word(Text, at + 8) * P2, 13) * P1
            d = _rotated(d + _word(Text, at + 12) * P2, 13) * P1
            at += 16
        h = _rotated(a, 1) + _rotated(b, 7) + _rotated(c, 12) + _rotated(d, 18)
    else:
        h = start + P5
    h += length
    while at + 4 <= end:
        h = _rotated(h + _word(Text, at) * P3, 17) * P4
        at += 4
    while at < end:
        h = _rotated(h + Text[at] * P5, 11) * P1
        at += 1
    h = (h ^ h >> 15) * P2
    h = (h ^ h >> 13) * P3
    Out[i] = h ^ h >> 16


def _xxhash32(text: ndarray, starts: ndarray, out: ndarray, seed: int) -> None:
    """LLVM joins a word's four loads. A tail that may read past its end needs no branches."""

    def rotated(x: Any, bits: int) -> Any:
        return uint32(uint32(x) << uint32(bits) | uint32(x) >> uint32(32 - bits))

    def word(text: ndarray, at: Any) -> Any:
        low = uint32(text[at]) | uint32(text[at + uint64(1)]) << uint32(8)
        high = uint32(text[at + uint64(2)]) << uint32(16) | uint32(text[at + uint64(3)]) << uint32(
            24
        )
        return uint32(low | high)

    for i in prange(out.size):
        at, length, h = uint64(starts[i]), starts[i + 1] - starts[i], uint32(seed + P5)
        if length >= 16:
            a, b, c, d = uint32(seed + P1 + P2), uint32(seed + P2), uint32(seed), uint32(seed - P1)
            for _ in range(length >> 4):
                a = uint32(rotated(a + word(text, at) * P2, 13) * P1)
                b = uint32(rotated(b + word(text, at + uint64(4)) * P2, 13) * P1)
                c = uint32(rotated(c + word(text, at + uint64(8)) * P2, 13) * P1)
                d = uint32(rotated(d + word(text, at + uint64(12)) * P2, 13) * P1)
                at += uint64(16)
            h = uint32(rotated(a, 1) + rotated(b, 7) + rotated(c, 12) + rotated(d, 18))
        h = uint32(h + length)
        if starts[i + 1] + 12 <= text.size:
            for k in range(3):
                mixed = uint32(rotated(h + word(text, at + uint64(4 * k)) * P3, 17) * P4)
                h = uint32(h ^ (h ^ mixed) & (k - (length >> 2 & 3)) >> 8)
            for k in range(3):
                mixed = uint32(rotated(h + text[at + uint64((length & 12) + k)] * P5, 11) * P1)
                h = uint32(h ^ (h ^ mixed) & (k - (length & 3)) >> 8)
        else:
            for _ in range(length >> 2 & 3):
                h, at = uint32(rotated(h + word(text, at) * P3, 17) * P4), at + uint64(4)
            for _ in range(length & 3):
                h, at = uint32(rotated(h + text[at] * P5, 11) * P1), at + uint64(1)
        h = uint32((h ^ h >> 15) * P2)
        h = uint32((h ^ h >> 13) * P3)
        out[i] = h ^ h >> 16


@untuned(256)
def xxhash32(data: Data) -> Case:
    n, seed = data.size(40_000, 301), 42
    lengths = data.integers(100, n)
    starts = _starts(lengths)
    text = data.integers(256, starts[-1], dtype=uint8)
    arrays = (text, starts, data.blank(n, dtype=uint32))

    def reference() -> Any:
        hashes = np.empty(n, uint32)
        for length in np.unique(lengths).tolist():
            rows = text[starts[:-1][lengths == length, None] + np.arange(length)]
            words, striped = rows[:, : length & -4].copy().view(uint32), length // 16 * 4
            lanes = np.tile((seed + np.array([P1 + P2, P2, 0, -P1])).astype(uint32), (len(rows), 1))
            for k in range(0, striped, 4):
                lanes = _rotated(lanes + words[:, k : k + 4] * P2, 13) * P1
            h = sum(map(_rotated, lanes.T, (1, 7, 12, 18))) if striped else lanes[:, 2] + P5
            h += length
            for word in words.T[striped:]:
                h = _rotated(h + word * P3, 17) * P4
            for byte in rows.T[length & -4 :].astype(uint32):
                h = _rotated(h + byte * P5, 11) * P1
            for shift, factor in ((15, P2), (13, P3), (16, 1)):
                h = (h ^ h >> shift) * factor
            hashes[lengths == length] = h
        return hashes

    return Case(
        arrays,
        [Launch(xxhash32_kernel, (n,), *arrays, seed, n)],
        reference=reference,
        loops=partial(_xxhash32, *arrays, seed),
    )


@lw.kernel
def simhash_kernel(Tokens: Tensor, Weights: Tensor, Starts: Tensor, Out: Tensor, n: int) -> None:
    """A warp for each document. Each lane counts the tokens' votes on one bit."""
    document, lane = global_id(0) // WARP, lw.simd_lane_id()
    if document >= n:
        return
    votes = 0
    for k in range(Starts[document], Starts[document + 1]):
        h = Tokens[k] * P1
        h = (h ^ h >> 15) * P2
        h ^= h >> 13
        votes += Weights[k] if h >> lane & 1 else -Weights[k]
    bits = 1 << lane if votes > 0 else 0
    for mask in (16, 8, 4, 2, 1):
        bits |= lw.simd_shuffle_xor(bits, mask)
    if lane == 0:
        Out[document] = bits


def _simhash(tokens: ndarray, weights: ndarray, starts: ndarray, out: ndarray) -> None:
    """Hashes a document once, and pads it to whole vectors with tokens that have no vote."""
    n = out.size
    for batch in prange((n + WARP - 1) // WARP):
        first, end = batch * WARP, min(batch * WARP + WARP, n)
        room = starts[end] - starts[first] + WARP
        hashes, votes = np.empty(room, uint32), np.empty(room, int32)
        for document in range(first, end):
            at, count = uint64(starts[document]), uint64(starts[document + 1] - starts[document])
            total = int32(0)
            bits: Any = 0
            for k in range(count):
                h = uint32(tokens[at + k] * P1)
                h = uint32((h ^ h >> 15) * P2)
                hashes[k], votes[k] = h ^ h >> 13, weights[at + k]
                total = int32(total + weights[at + k])
            votes[count : count + uint64(WARP)] = 0
            for bit in range(0, 32, 4):
                a, b, c, d, mask = int32(0), int32(0), int32(0), int32(0), uint32(1 << bit)
                for i in range(int64(count) + WARP - 1 & -WARP):
                    h, vote = hashes[i], votes[i]
                    a = int32(a + (vote if h & mask else int32(0)))
                    b = int32(b + (vote if h & uint32(2 * mask) else int32(0)))
                    c = int32(c + (vote if h & uint32(4 * mask) else int32(0)))
                    d = int32(d + (vote if h & uint32(8 * mask) else int32(0)))
                half = total >> 1
                bits |= ((a > half) + 2 * (b > half) + 4 * (c > half) + 8 * (d > half)) << bit
            out[document] = bits


@untuned(128, threads_meet=True)
def simhash(data: Data) -> Case:
    n = data.size(2500, 37)
    starts = _starts(20 + data.integers(300, n))
    tokens, weights = (
        data.integers(50_000, starts[-1], dtype=uint32),
        aligned(1 + data.integers(9, starts[-1])),
    )
    arrays = (tokens, weights, starts, data.blank(n, dtype=uint32))

    def reference() -> Any:
        h = tokens * P1
        h = (h ^ h >> 15) * P2
        bits = np.unpackbits((h ^ h >> 13).view(uint8), bitorder="little").reshape(-1, 32)
        votes = np.add.reduceat(np.where(bits, weights[:, None], -weights[:, None]), starts[:-1])
        return np.packbits(votes > 0, bitorder="little").view(uint32)

    return Case(
        arrays,
        [Launch(simhash_kernel, (n * WARP,), *arrays, n)],
        reference=reference,
        loops=partial(_simhash, *arrays),
    )


@lw.kernel
def bitap_search_kernel(
    Text: Tensor, Starts: Tensor, Masks: Tensor, Out: Tensor, m: int, n: int
) -> None:
    """Wu and Manber's search: the fewest edits with which a line holds a pattern, or 3 for more."""
    pattern, line = global_id(0), global_id(1)
    if pattern >= m or line >= n:
        return
    exact, one, two = lw.cast(0, lw.UInt32), lw.cast(1, lw.UInt32), lw.cast(3, lw.UInt32)
    fewest, last = 3, 1 << (PATTERN - 1)
    for k in range(Starts[line], Starts[line + 1]):
        mask = Masks[Text[k], pattern]
        new_exact = (exact << 1 | 1) & mask
        new_one = one << 1 & mask | exact | (exact | new_exact) << 1 | 1
        two = two << 1 & mask | one | (one | new_one) << 1 | 1
        exact, one = new_exact, new_one
        if exact & last:
            fewest = 0
            break
        if one & last:
            fewest = 1
        elif two & last:
            fewest = min(fewest, 2)
    Out[line, pattern] = fewest


def _bitap_search(text: ndarray, starts: ndarray, masks: ndarray, out: ndarray) -> None:
    """Patterns side by side, and two letters at a time. `seen` gathers the states' last bits."""
    m = masks.shape[1]

    def step(mask: Any, exact: Any, one: Any, two: Any, seen: Any) -> Any:
        a = uint32((exact << 1 | 1) & mask)
        b = uint32(one << 1 & mask | exact | (exact | a) << 1 | 1)
        c = uint32(two << 1 & mask | one | (one | b) << 1 | 1)
        last = uint32(1 << (PATTERN - 1))
        return a, b, c, uint32(max(seen, uint32((a & last) + (b & last) + (c & last))))

    for line in prange(len(out)):
        exacts, ones, twos = np.zeros(m, uint32), np.ones(m, uint32), np.full(m, 3, uint32)
        seen, own = np.zeros(m, uint32), text[starts[line] : starts[line + 1]]
        for k in range(0, own.size - 1, 2):
            first, second = own[k], own[k + 1]
            for i in range(m):
                a, b, c, d = step(masks[first, i], exacts[i], ones[i], twos[i], seen[i])
                exacts[i], ones[i], twos[i], seen[i] = step(masks[second, i], a, b, c, d)
        if own.size & 1:
            final = own[-1]
            for i in range(m):
                seen[i] = step(masks[final, i], exacts[i], ones[i], twos[i], seen[i])[3]
        for i in range(m):
            out[line, i] = 3 - (seen[i] >> (PATTERN - 1))


@untuned(32, 8)
def bitap_search(data: Data) -> Case:
    m, n = data.size((128, 400), (37, 21))
    lengths, patterns = 60 + data.integers(80, n), data.integers(26, m, PATTERN, dtype=uint8)
    lines = data.integers(26, n, lengths.max(), dtype=uint8)
    for line in lines:
        copy = patterns[data.random.integers(m)]
        copy = np.delete(copy, data.integers(PATTERN, int(data.random.integers(3))))
        copy = np.insert(copy, data.integers(copy.size, int(data.random.integers(2))), 0)
        line[30 : 30 + copy.size] = copy
    text = aligned(lines[np.arange(lines.shape[1]) < lengths[:, None]])
    masks = aligned(
        ((patterns == np.arange(26)[:, None, None]) @ 2 ** np.arange(PATTERN)).astype(uint32)
    )
    arrays = (text, _starts(lengths), masks, data.blank(n, m, dtype=int32))

    def reference() -> Any:
        """Sellers's table of edit distances, a column at a time."""
        column, fewest = [np.full((n, m), k, uint8) for k in range(PATTERN + 1)], np.full((n, m), 3)
        for at, letters in enumerate(lines.T):
            before = column.copy()
            for k in range(PATTERN):
                swapped = before[k] + (letters[:, None] != patterns[:, k])
                column[k + 1] = np.minimum(swapped, np.minimum(column[k], before[k + 1]) + 1)
            np.minimum(fewest, column[-1], out=fewest, where=at < lengths[:, None])
        return fewest

    return Case(
        arrays,
        [Launch(bitap_search_kernel, (m, n), *arrays, m, n)],
        reference=reference,
        loops=partial(_bitap_search, *arrays),
    )
