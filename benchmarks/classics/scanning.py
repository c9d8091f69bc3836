"""Scans of bytes: a keyed hash, the ends of chunks, SQL's LIKE, and a compressor's matches."""

import re
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import int32, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

SIP = (0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573)
SEGMENT = 256
# A byte's share of the gear hash is shifted out after this many more.
MEMORY = 32
CUT = 0xFF000000
ANY_RUN, ANY_BYTE = b"%_"
THREADS = 256
WINDOW = 64
LONGEST = 18


def _words(data: Data, n: int) -> ndarray:
    """That many bytes of text, in which a few words are common."""
    words = [bytes(97 + data.integers(26, 2 + k % 7, dtype=uint8)) for k in range(200)]
    chosen = data.random.zipf(1.3, n // 3 + 1) % len(words)
    return aligned(np.frombuffer(b" ".join(words[k] for k in chosen), uint8, n))


def _turned(x: Any, bits: int) -> Any:
    return x << bits | x >> (64 - bits)


def _sip_round(a: Any, b: Any, c: Any, d: Any) -> Any:
    a, c = a + b, c + d
    b, d = _turned(b, 13) ^ a, _turned(d, 16) ^ c
    a, c = _turned(a, 32) + d, c + b
    return a, _turned(b, 17) ^ c, _turned(c, 32), _turned(d, 21) ^ a


@lw.kernel
def siphash_kernel(Key: Tensor, Text: Tensor, Starts: Tensor, Out: Tensor, n: int) -> None:
    """SipHash-2-4 of each string in a column."""
    i = global_id(0)
    if i >= n:
        return
    start, length = Starts[i], Starts[i + 1] - Starts[i]
    a, b, c, d = Key[0] ^ SIP[0], Key[1] ^ SIP[1], Key[0] ^ SIP[2], Key[1] ^ SIP[3]
    for at in range(0, length + 1, 8):
        word = lw.cast(0, lw.UInt64)
        for k in range(min(8, length - at)):
            word |= lw.cast(Text[start + at + k], lw.UInt64) << 8 * k
        if length - at < 8:
            word |= lw.cast(length, lw.UInt64) << 56
        d ^= word
        for _ in range(2):
            a, b, c, d = _sip_round(a, b, c, d)
        a ^= word
    c ^= 0xFF
    for _ in range(4):
        a, b, c, d = _sip_round(a, b, c, d)
    Out[i] = a ^ b ^ c ^ d


def _siphash(key: ndarray, text: ndarray, starts: ndarray, out: ndarray) -> None:
    """Always reads whole words and masks the last. The column ends with eight spare bytes."""

    def turned(x: Any, bits: int) -> Any:
        return x << uint64(bits) | x >> uint64(64 - bits)

    def mixed(a: Any, b: Any, c: Any, d: Any) -> Any:
        e, g = a + b, c + d
        f, h = turned(b, 13) ^ e, turned(d, 16) ^ g
        p, q = turned(e, 32) + h, g + f
        return p, turned(f, 17) ^ q, turned(q, 32), turned(h, 21) ^ p

    for i in prange(out.size):
        start, length = starts[i], starts[i + 1] - starts[i]
        a, b = key[0] ^ uint64(SIP[0]), key[1] ^ uint64(SIP[1])
        c, d = key[0] ^ uint64(SIP[2]), key[1] ^ uint64(SIP[3])
        for at in range(0, length + 1, 8):
            word = uint64(0)
            for k in range(8):
                word |= uint64(text[uint64(start + at) + uint64(k)]) << uint64(8 * k)
            if length - at < 8:
                word &= (uint64(1) << uint64(8 * (length - at))) - uint64(1)
                word |= uint64(length) << uint64(56)
            d ^= word
            for _ in range(2):
                a, b, c, d = mixed(a, b, c, d)
            a ^= word
        c ^= uint64(0xFF)
        for _ in range(4):
            a, b, c, d = mixed(a, b, c, d)
        out[i] = a ^ b ^ c ^ d


@tuned(256)
def siphash(data: Data) -> Case:
    """The first string and the key are the published example, whose hash is known."""
    n = data.size(40_000, 75)
    lengths = np.concatenate([[15], 4 + data.integers(36, n - 1)])
    starts = aligned(np.concatenate([[0], lengths.cumsum()]).astype(int32))
    text = data.integers(256, starts[-1] + 8, dtype=uint8)
    text[:15], key = np.arange(15), np.arange(16, dtype=uint8).view(uint64)
    arrays = (key, text, starts, data.blank(n, dtype=uint64))

    def by_lengths() -> Any:
        hashes = np.empty(n, uint64)
        for length in np.unique(lengths):
            who = np.flatnonzero(lengths == length)
            padded = np.zeros((who.size, length // 8 * 8 + 8), uint8)
            padded[:, :length], padded[:, -1] = text[starts[who, None] + np.arange(length)], length
            a, b, c, d = (np.full(who.size, key[k % 2] ^ uint64(SIP[k])) for k in range(4))
            for word in padded.view(uint64).T:
                a, b, c, d = _sip_round(*_sip_round(a, b, c, d ^ word))
                a ^= word
            a, b, c, d = _sip_round(*_sip_round(*_sip_round(*_sip_round(a, b, c ^ 0xFF, d))))
            hashes[who] = a ^ b ^ c ^ d
        assert hashes[0] == 0xA129CA6149BE45E5
        return hashes

    return Case(
        arrays,
        [Launch(siphash_kernel, (n,), *arrays, n)],
        reference=by_lengths,
        loops=partial(_siphash, *arrays),
    )


@lw.kernel
def chunk_ends_kernel(Gears: Tensor, Text: Tensor, Out: Tensor, n: int) -> None:
    """Marks where a rolling gear hash lets a chunk end. A thread warms up before its segment."""
    t, gears = lw.local_id(0), lw.shared_memory(256, dtype=lw.UInt32)
    gears[t] = Gears[t]
    lw.barrier()
    first, rolled = global_id(0) * SEGMENT, lw.cast(0, lw.UInt32)
    if first >= n:
        return
    for i in range(max(first - MEMORY, 0), first):
        rolled = (rolled << 1) + gears[Text[i]]
    for i in range(first, min(first + SEGMENT, n)):
        rolled = (rolled << 1) + gears[Text[i]]
        Out[i] = 1 if rolled & CUT == 0 else 0


def _chunk_ends(gears: ndarray, text: ndarray, out: ndarray) -> None:
    size = 32 * SEGMENT
    for segment in prange((text.size + size - 1) // size):
        first, rolled = segment * size, uint32(0)
        for i in range(max(first - MEMORY, 0), first):
            rolled = uint32(rolled + rolled + gears[text[i]])
        source, target = text[first : first + size], out[first:]
        for i in range(source.size):
            rolled = uint32(rolled + rolled + gears[source[i]])
            target[i] = rolled & CUT == 0


@untuned(THREADS, threads_meet=True)
def chunk_ends(data: Data) -> Case:
    n = data.size(2_000_000, 2001)
    gears, text = data.integers(2**32, 256, dtype=uint32), data.integers(256, n, dtype=uint8)
    arrays = (gears, text, data.blank(n, dtype=uint8))

    def by_doubling() -> Any:
        hashes = gears.take(text)
        for span in (1, 2, 4, 8, 16):
            hashes[span:] += hashes[:-span] << span
        return (hashes & CUT == 0).view(uint8)

    return Case(
        arrays,
        [Launch(chunk_ends_kernel, (-(-n // SEGMENT),), *arrays, n)],
        reference=by_doubling,
        loops=partial(_chunk_ends, *arrays),
        numpy=by_doubling,
    )


@lw.kernel
def like_match_kernel(
    Pattern: Tensor, Text: Tensor, Starts: Tensor, Out: Tensor, length: int, n: int
) -> None:
    """A thread for each string. After a mismatch, the last `%` takes one more byte."""
    i = global_id(0)
    if i >= n:
        return
    at, end, k, retry, resume = Starts[i], Starts[i + 1], 0, -1, 0
    while at < end:
        if k < length and Pattern[k] == ANY_RUN:
            k += 1
            retry, resume = k, at
        elif k < length and (Pattern[k] == ANY_BYTE or Pattern[k] == Text[at]):
            k += 1
            at += 1
        elif retry >= 0:
            resume += 1
            k, at = retry, resume
        else:
            break
    while k < length and Pattern[k] == ANY_RUN:
        k += 1
    Out[i] = 1 if at == end and k == length else 0


def _like_match(pattern: ndarray, text: ndarray, starts: ndarray, out: ndarray) -> None:
    """Stops at a final `%`, and skips to the next byte that could follow any other."""
    length = pattern.size
    for i in prange(out.size):
        line, at, k, retry, resume = text[starts[i] : starts[i + 1]], 0, 0, -1, 0
        while at < line.size:
            if k < length and pattern[k] == ANY_RUN:
                k += 1
                retry, resume = k, at
                at = line.size if k == length else at
            elif k < length and (pattern[k] == ANY_BYTE or pattern[k] == line[at]):
                k, at = k + 1, at + 1
            elif retry >= 0:
                wanted, resume = pattern[retry], resume + 1
                while wanted != ANY_BYTE and resume < line.size and line[resume] != wanted:
                    resume += 1
                k, at = retry, resume
            else:
                break
        while k < length and pattern[k] == ANY_RUN:
            k += 1
        out[i] = at == line.size and k == length


@untuned(256)
def like_match(data: Data) -> Case:
    """The pattern is cut from the first string, so that some strings match and most do not."""
    n = data.size(15_000, 75)
    starts = aligned(np.concatenate([[0], (20 + data.integers(60, n)).cumsum()]).astype(int32))
    text = _words(data, int(starts[-1]))
    raw = text.tobytes()
    like = b"%" + raw[2:5] + b"%" + raw[10:12] + b"_" + raw[13:14] + b"%"
    pattern = aligned(np.frombuffer(like, uint8))
    arrays = (pattern, text, starts, data.blank(n, dtype=uint8))

    def reference() -> Any:
        expression = re.compile(like.replace(b"%", b".*").replace(b"_", b"."))
        found = [expression.fullmatch(raw, *bounds) for bounds in pairwise(starts.tolist())]
        return np.array([each is not None for each in found], uint8)

    return Case(
        arrays,
        [Launch(like_match_kernel, (n,), *arrays, pattern.size, n)],
        reference=reference,
        loops=partial(_like_match, *arrays),
    )


@lw.kernel
def lz_matches_kernel(Text: Tensor, Out: Tensor, n: int) -> None:
    """LZSS's search: the length and distance of each place's longest, then nearest, match."""
    t, i = lw.local_id(0), global_id(0)
    tile = lw.shared_memory(WINDOW + THREADS + LONGEST, dtype=lw.UInt8)
    base = lw.program_id(0) * THREADS - WINDOW
    for k in range(t, WINDOW + THREADS + LONGEST, THREADS):
        tile[k] = Text[base + k] if 0 <= base + k < n else 0
    lw.barrier()
    if i >= n:
        return
    here, limit, longest, nearest = WINDOW + t, min(LONGEST, n - i), 0, 0
    for distance in range(1, min(WINDOW, i) + 1):
        length = 0
        while length < limit and tile[here - distance + length] == tile[here + length]:
            length += 1
        if length > longest:
            longest, nearest = length, distance
    Out[i, 0], Out[i, 1] = longest, nearest


def _lz_matches(text: ndarray, out: ndarray) -> None:
    """A candidate that differs at the best length so far cannot win, and is passed over."""
    for place in prange(text.size):
        i = int(np.int64(place))
        limit, longest, nearest = min(LONGEST, text.size - i), 0, 0
        for distance in range(1, min(WINDOW, i) + 1):
            if text[uint64(i - distance + longest)] == text[uint64(i + longest)]:
                length = 0
                while length < limit:
                    if text[uint64(i - distance + length)] != text[uint64(i + length)]:
                        break
                    length += 1
                if length > longest:
                    longest, nearest = length, distance
                    if longest == limit:
                        break
        out[i, 0], out[i, 1] = longest, nearest


@untuned(THREADS, threads_meet=True)
def lz_matches(data: Data) -> Case:
    n = data.size(16_000, 301)
    text = _words(data, n)
    arrays = (text, data.blank(n, 2, dtype=uint8))

    def reference() -> Any:
        same = np.zeros((WINDOW + 1, n + LONGEST - 1), bool)
        for distance in range(1, WINDOW + 1):
            same[distance, distance:n] = text[distance:] == text[:-distance]
        ahead = np.lib.stride_tricks.sliding_window_view(same, LONGEST, 1)
        lengths = np.logical_and.accumulate(ahead, 2).sum(2)
        return np.stack([lengths.max(0), lengths.argmax(0)], 1)

    return Case(
        arrays,
        [Launch(lz_matches_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_lz_matches, *arrays),
    )
