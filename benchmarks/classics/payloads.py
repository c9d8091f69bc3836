"""Bytes on their way: LZ4 pages to expand, strings to quote for JSON, and packets to sign."""

import json
from functools import partial
from typing import Any

import numpy as np
from numpy import int32, int64, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

WARP, BATCH, SHORTEST_MATCH = 32, 64, 4
QUOTE, BACKSLASH, ONES = 34, 92, 0x0101010101010101
LIMB, CLAMP = (1 << 26) - 1, (0x0FFFFFFF, 0x0FFFFFFC, 0x0FFFFFFC, 0x0FFFFFFC)


def _column(strings: list[bytes]) -> tuple[ndarray, ndarray]:
    """Where each string starts, and their bytes, with some to spare for wide loads."""
    starts = np.cumsum([0, *map(len, strings)]).astype(int32)
    return aligned(starts), aligned(np.frombuffer(b"".join(strings) + bytes(16), uint8))


def _words(array: ndarray) -> ndarray:
    """A view of the eight bytes that start at each byte."""
    return np.ndarray(array.size - 7, uint64, array, strides=(1,))


def _compressed(page: bytes) -> bytes:
    """An LZ4 block, by greedy matches with the last place that had the same four bytes."""

    def rest(length: int) -> bytes:
        return b"" if length < 15 else bytes([255] * ((length - 15) // 255) + [(length - 15) % 255])

    seen: dict[bytes, int] = {}
    block, anchor, at = bytearray(), 0, 0
    while at < len(page) - 12:
        key, length = page[at : at + SHORTEST_MATCH], SHORTEST_MATCH
        source, seen[key] = seen.get(key, -1), at
        if source < 0:
            at += 1
            continue
        while at + length < len(page) - 5 and page[source + length] == page[at + length]:
            length += 1
        block.append(min(at - anchor, 15) << 4 | min(length - SHORTEST_MATCH, 15))
        block += rest(at - anchor) + page[anchor:at] + (at - source).to_bytes(2, "little")
        block += rest(length - SHORTEST_MATCH)
        anchor = at = at + length
    tail = page[anchor:]
    return bytes([*block, min(len(tail), 15) << 4]) + rest(len(tail)) + tail


def _long_length(Packed: Tensor, at: Any, length: Any) -> Any:
    more = length == 15
    while more:
        length, more, at = length + Packed[at], Packed[at] == 255, at + 1
    return length, at


@lw.kernel
def lz4_decode_kernel(Starts: Tensor, Packed: Tensor, Out: Tensor, pages: int) -> None:
    """A warp for each page. Every lane reads the tokens, and the lanes share each copy."""
    page, lane = global_id(0) // WARP, lw.simd_lane_id()
    if page >= pages:
        return
    at, end, done = Starts[page], Starts[page + 1], 0
    while True:
        token = Packed[at]
        length, at = _long_length(Packed, at + 1, token >> 4)
        for k in range(lane, length, WARP):
            Out[page, done + k] = Packed[at + k]
        at, done = at + length, done + length
        if at >= end:
            break
        distance = Packed[at] | Packed[at + 1] << 8
        length, at = _long_length(Packed, at + 2, token & 15)
        lw.simd_barrier()
        for k in range(lane, length + SHORTEST_MATCH, WARP):
            Out[page, done + k] = Out[page, done - distance + k % distance]
        done += length + SHORTEST_MATCH


def _lz4_decode(
    starts: ndarray, packed: ndarray, out: ndarray, packed_words: ndarray, out_words: ndarray
) -> None:
    """Copies sixteen bytes at a time, and so too many, except near a page's end."""
    size, one, eight = out.size // (starts.size - 1), uint64(1), uint64(8)
    for page in prange(starts.size - 1):
        at, end, done = uint64(starts[page]), uint64(starts[page + 1]), uint64(page * size)
        safe = done + uint64(size - 16)
        while True:
            token, at = uint64(packed[at]), at + one
            length = token >> uint64(4)
            more = length == 15
            while more:
                length, more, at = length + packed[at], packed[at] == 255, at + one
            if length <= 16 and done <= safe:
                out_words[done] = packed_words[at]
                out_words[done + eight] = packed_words[at + eight]
            else:
                for k in range(length):
                    out[done + k] = packed[at + k]
            at, done = at + length, done + length
            if at >= end:
                break
            distance, at = packed_words[at] & uint64(0xFFFF), at + uint64(2)
            length = token & uint64(15)
            more = length == 15
            while more:
                length, more, at = length + packed[at], packed[at] == 255, at + one
            stop = done + length + uint64(SHORTEST_MATCH)
            if distance >= eight and stop <= safe:
                while done < stop:
                    out_words[done] = out_words[done - distance]
                    out_words[done + eight] = out_words[done + eight - distance]
                    done += uint64(16)
            else:
                for k in range(done, stop):
                    out[k] = out[k - distance]
            done = stop


@untuned(128, threads_meet=True)
def lz4_decode(data: Data) -> Case:
    """The pages are compressed from the reference: words, with a few long runs and noise."""
    pages, size = data.size((400, 4096), (5, 900))
    words = [bytes(97 + data.integers(26, k % 9 + 2, dtype=uint8)) + b" " for k in range(500)]
    words[20], words[30] = b"-=" * 20, data.random.bytes(30)
    picks = (len(words) ** data.uniform(0, 1, pages * size // 3)).astype(int32) - 1
    text = b"".join(words[pick] for pick in picks)[: pages * size]
    starts, packed = _column([_compressed(text[k : k + size]) for k in range(0, len(text), size)])
    out = data.blank(pages, size, dtype=uint8)
    return Case(
        (starts, packed, out),
        [Launch(lz4_decode_kernel, (pages * WARP,), starts, packed, out, pages)],
        reference=lambda: np.frombuffer(text, uint8),
        loops=partial(_lz4_decode, starts, packed, out.ravel(), _words(packed), _words(out)),
    )


@lw.kernel
def json_escape_kernel(Starts: Tensor, Text: Tensor, Places: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each string quotes it, into room that an earlier pass measured."""
    i = global_id(0)
    if i >= n:
        return
    at = Places[i] + 1
    Out[at - 1] = QUOTE
    for k in range(Starts[i], Starts[i + 1]):
        byte, letter = Text[k], 0
        if byte == QUOTE or byte == BACKSLASH:
            letter = byte
        elif byte < 32:
            letter = 117
            for control, name in ((8, 98), (9, 116), (10, 110), (12, 102), (13, 114)):
                if byte == control:
                    letter = name
        if letter == 0:
            Out[at] = byte
            at += 1
            continue
        Out[at], Out[at + 1] = BACKSLASH, letter
        at += 2
        if letter == 117:
            digit = byte & 15
            Out[at], Out[at + 1], Out[at + 2] = 48, 48, 48 + (byte >> 4)
            Out[at + 3] = 48 + digit if digit < 10 else 87 + digit
            at += 4
    Out[at] = QUOTE


def _json_escape(
    starts: ndarray,
    text: ndarray,
    places: ndarray,
    out: ndarray,
    text_words: ndarray,
    out_words: ndarray,
    escapes: ndarray,
    cores: int,
) -> None:
    """Tests and copies eight bytes at a time. A byte's escape has its length in the top byte."""
    n, one, eight, ones = starts.size - 1, uint64(1), uint64(8), uint64(ONES)
    for part in prange(cores):
        first, last = n * int64(part) // cores, n * (int64(part) + 1) // cores
        at, limit = uint64(places[first]), uint64(places[last])
        for i in range(uint64(first), uint64(last)):
            k, end = uint64(starts[i]), uint64(starts[i + one])
            out[at], at, roomy = QUOTE, at + one, uint64(places[i + one]) + eight <= limit
            while k < end:
                if roomy:
                    word = out_words[at] = text_words[k]
                    quotes, slashes = word ^ ones * uint64(QUOTE), word ^ ones * uint64(BACKSLASH)
                    marks = (word - ones * uint64(32)) | (quotes - ones) | (slashes - ones)
                    marks = (marks & ~word) >> uint64(7) & ones
                    if (marks == 0) & (k + eight <= end):
                        k, at = k + eight, at + eight
                        continue
                    plain = min(((marks - one) & ~marks & ones) * ones >> uint64(56), end - k)
                    k, at = k + plain, at + plain
                    if k == end:
                        break
                escape, k = escapes[text[k]], k + one
                if roomy:
                    out_words[at] = escape
                else:
                    for j in range(escape >> uint64(56)):
                        out[at + j] = escape >> eight * j
                at += escape >> uint64(56)
            out[at], at = QUOTE, at + one


@untuned(256)
def json_escape(data: Data) -> Case:
    """About one character in forty needs an escape."""
    n = data.size(20_000, 301)
    ends = data.integers(80, n).cumsum().tolist()
    letters = 32 + data.integers(95, ends[-1], dtype=uint8)
    controls = data.uniform(0, 1, letters.size) < 0.005
    letters[controls] = data.random.choice([9, 10, 10, 10, 13, 1, 27], controls.sum())
    whole = letters.tobytes().decode()
    strings = [whole[start:end] for start, end in zip([0, *ends[:-1]], ends, strict=True)]
    starts, text = _column([string.encode() for string in strings])
    places, quoted = _column([json.dumps(string).encode() for string in strings])
    arrays = (starts, text, places, data.blank(places[-1], dtype=uint8))
    forms = [json.dumps(chr(k), ensure_ascii=False)[1:-1].encode("latin-1") for k in range(256)]
    escapes = np.array([int.from_bytes(form, "little") | len(form) << 56 for form in forms], uint64)
    return Case(
        arrays,
        [Launch(json_escape_kernel, (n,), *arrays, n)],
        reference=lambda: quoted[: places[-1]],
        loops=partial(_json_escape, *arrays, _words(text), _words(arrays[-1]), escapes, CORES),
    )


def _limbs(a: Any, b: Any, c: Any, d: Any) -> Any:
    low = lw.cast(a, lw.UInt64) | lw.cast(b, lw.UInt64) << 32
    high = lw.cast(c, lw.UInt64) | lw.cast(d, lw.UInt64) << 32
    middle = (low >> 52 | high << 12) & LIMB
    return low & LIMB, low >> 26 & LIMB, middle, high >> 14 & LIMB, high >> 40


@lw.kernel
def poly1305_kernel(Keys: Tensor, Packets: Tensor, Out: Tensor, words: int, n: int) -> None:
    """A thread for each packet, with numbers modulo 2**130 - 5 in five limbs of 26 bits."""
    i = global_id(0)
    if i >= n:
        return
    key, h, d = Keys + 8 * i, lw.local_array(5, dtype=lw.UInt64), lw.local_array(5, dtype=lw.UInt64)
    r = _limbs(key[0] & CLAMP[0], key[1] & CLAMP[1], key[2] & CLAMP[2], key[3] & CLAMP[3])
    for j in range(5):
        h[j] = 0
    for k in range(0, words, 4):
        block = _limbs(Packets[i, k], Packets[i, k + 1], Packets[i, k + 2], Packets[i, k + 3])
        for j in range(5):
            h[j] += block[j]
        h[4] += 1 << 24
        for j in range(5):
            d[j] = 0
            for m in range(5):
                d[j] += h[m] * (r[j - m] if m <= j else 5 * r[j - m + 5])
        for j in range(4):
            h[j] = d[j] & LIMB
            d[j + 1] += d[j] >> 26
        h[4] = d[4] & LIMB
        h[0] += 5 * (d[4] >> 26)
        h[0], h[1] = h[0] & LIMB, h[1] + (h[0] >> 26)
    over = h[0] + 5 >> 26
    for j in range(1, 5):
        over = h[j] + over >> 26
    total = h[0] + 5 * over
    for j in range(4):
        total += (h[j + 1] << 26 - 6 * j) + key[4 + j]
        Out[i, j] = total
        total >>= 32


def _poly1305(keys: ndarray, packets: ndarray, out: ndarray) -> None:
    """Packets side by side. Each product is of two 32-bit numbers, which a vector unit has."""
    mask, bits, five = uint64(LIMB), uint64(26), uint64(5)

    def limbs(low: Any, high: Any) -> Any:
        middle = (low >> uint64(52) | high << uint64(12)) & mask
        return low & mask, low >> bits & mask, middle, high >> uint64(14) & mask, high >> uint64(40)

    def dot(h: Any, a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
        first = uint32(h[0]) * uint32(a) + uint32(h[1]) * uint32(b) + uint32(h[2]) * uint32(c)
        return first + uint32(h[3]) * uint32(d) + uint32(h[4]) * uint32(e)

    for batch in prange((len(out) + BATCH - 1) // BATCH):
        start = int64(batch) * BATCH
        own, secrets, tags = packets[start : start + BATCH], keys[start:], out[start:]
        h, r = np.zeros((5, BATCH), uint64), np.zeros((5, BATCH), uint64)
        block = np.zeros((2, BATCH), uint64)
        for i in range(len(own)):
            low = uint64(secrets[i, 0] & CLAMP[0] | (secrets[i, 1] & CLAMP[1]) << 32)
            high = uint64(secrets[i, 2] & CLAMP[2] | (secrets[i, 3] & CLAMP[3]) << 32)
            r[0, i], r[1, i], r[2, i], r[3, i], r[4, i] = limbs(low, high)
        for k in range(own.shape[1] // 2):
            for i in range(len(own)):
                block[0, i], block[1, i] = own[i, 2 * k], own[i, 2 * k + 1]
            for i in range(BATCH):
                a, b, c, d, e = limbs(block[0, i], block[1, i])
                e |= uint64(1 << 24)
                g = h[0, i] + a, h[1, i] + b, h[2, i] + c, h[3, i] + d, h[4, i] + e
                r0, r1, r2, r3, r4 = r[0, i], r[1, i], r[2, i], r[3, i], r[4, i]
                a = dot(g, r0, five * r4, five * r3, five * r2, five * r1)
                b = dot(g, r1, r0, five * r4, five * r3, five * r2) + (a >> bits)
                c = dot(g, r2, r1, r0, five * r4, five * r3) + (b >> bits)
                d = dot(g, r3, r2, r1, r0, five * r4) + (c >> bits)
                e = dot(g, r4, r3, r2, r1, r0) + (d >> bits)
                a = (a & mask) + five * (e >> bits)
                h[0, i], h[1, i] = a & mask, (b & mask) + (a >> bits)
                h[2, i], h[3, i], h[4, i] = c & mask, d & mask, e & mask
        for i in range(len(own)):
            over = five
            for j in range(5):
                over = h[j, i] + over >> bits
            total = h[0, i] + five * over
            for j in range(4):
                total += (h[j + 1, i] << uint64(26 - 6 * j)) + secrets[i, 4 + j]
                tags[i, j], total = total, total >> uint64(32)


@untuned(128)
def poly1305(data: Data) -> Case:
    n, words = data.size((20_000, 64), (151, 12))
    keys, packets = (data.integers(2**32, n, size, dtype=uint32) for size in (8, words))
    out = data.blank(n, 4, dtype=uint32)

    def tag(key: ndarray, packet: ndarray) -> bytes:
        r, pad = (int.from_bytes(half.tobytes(), "little") for half in key.reshape(2, 4))
        r, h = r & 0x0FFFFFFC0FFFFFFC0FFFFFFC0FFFFFFF, 0
        for block in packet.reshape(-1, 4):
            h = (h + int.from_bytes(block.tobytes() + b"\1", "little")) * r % (2**130 - 5)
        return (h + pad).to_bytes(17, "little")[:16]

    return Case(
        (keys, packets, out),
        [Launch(poly1305_kernel, (n,), keys, packets, out, words, n)],
        reference=lambda: np.frombuffer(b"".join(map(tag, keys, packets)), uint32),
        loops=partial(_poly1305, keys, packets.view(uint64), out),
    )
