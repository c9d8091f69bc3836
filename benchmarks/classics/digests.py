"""Hashes at work: a message digest, a checksum, a sketch of distinct keys and a table of counts."""

import hashlib
import math
import zlib
from functools import partial
from typing import Any

import numpy as np
from numpy import int32, int64, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import (
    CORES,
    Case,
    Data,
    Launch,
    global_id,
    prange,
    tuned,
    untuned,
)
from benchmarks.harness import aligned
from lanewise import Tensor

MD5_START = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476)
MD5_SINES = tuple(int(abs(math.sin(step + 1)) * 2**32) for step in range(64))
MD5_TURNS = (7, 12, 17, 22) * 4 + (5, 9, 14, 20) * 4 + (4, 11, 16, 23) * 4 + (6, 10, 15, 21) * 4
MD5_WORDS = tuple(
    (stride * step + first) % 16
    for stride, first in ((1, 0), (5, 1), (3, 5), (7, 0))
    for step in range(16)
)
MESSAGE_WORDS = 8
BATCH = 256
WARP, ADLER_PRIME = 32, 65_521
INDEX_BITS = 12
EMPTY, GOLDEN = -1, 0x9E3779B1


@lw.kernel
def md5_kernel(Messages: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each message, which with its padding is one block."""
    i = global_id(0)
    if i >= n:
        return
    words = lw.local_array(16, dtype=lw.UInt32)
    for k in range(16):
        words[k] = Messages[i, k] if k < MESSAGE_WORDS else 0
    words[MESSAGE_WORDS], words[14] = 0x80, 32 * MESSAGE_WORDS
    a, b = lw.cast(MD5_START[0], lw.UInt32), lw.cast(MD5_START[1], lw.UInt32)
    c, d = lw.cast(MD5_START[2], lw.UInt32), lw.cast(MD5_START[3], lw.UInt32)
    for step in range(64):
        if step < 16:
            mixed = b & c | ~b & d
        elif step < 32:
            mixed = d & b | ~d & c
        elif step < 48:
            mixed = b ^ c ^ d
        else:
            mixed = c ^ (b | ~d)
        total, turn = a + mixed + MD5_SINES[step] + words[MD5_WORDS[step]], MD5_TURNS[step]
        a, b, c, d = d, b + (total << turn | total >> (32 - turn)), b, c
    Out[i, 0], Out[i, 1] = a + MD5_START[0], b + MD5_START[1]
    Out[i, 2], Out[i, 3] = c + MD5_START[2], d + MD5_START[3]


def _md5(messages: ndarray, out: ndarray) -> None:
    """A batch of messages side by side, a step at a time."""
    for batch in prange((len(out) + BATCH - 1) // BATCH):
        source, target = messages[batch * BATCH : batch * BATCH + BATCH], out[batch * BATCH :]
        words, state = np.zeros((16, BATCH), uint32), np.empty((4, BATCH), uint32)
        for i in range(len(source)):
            for k in range(MESSAGE_WORDS):
                words[k, i] = source[i, k]
        for i in range(BATCH):
            words[MESSAGE_WORDS, i], words[14, i] = 0x80, 32 * MESSAGE_WORDS
            for k in range(4):
                state[k, i] = MD5_START[k]
        for step in range(64):
            a, b = state[-step & 3], state[1 - step & 3]
            c, d = state[2 - step & 3], state[3 - step & 3]
            word, sine = words[MD5_WORDS[step]], uint32(MD5_SINES[step])
            left, right = uint32(MD5_TURNS[step] & 31), uint32(-MD5_TURNS[step] & 31)
            for i in range(len(source)):
                if step < 16:
                    mixed = uint32(b[i] & c[i] | ~b[i] & d[i])
                elif step < 32:
                    mixed = uint32(d[i] & b[i] | ~d[i] & c[i])
                elif step < 48:
                    mixed = uint32(b[i] ^ c[i] ^ d[i])
                else:
                    mixed = uint32(c[i] ^ (b[i] | ~d[i]))
                total = uint32(a[i] + mixed + sine + word[i])
                a[i] = b[i] + uint32(uint32(total << left) | uint32(total >> right))
        for i in range(len(source)):
            for k in range(4):
                target[i, k] = state[k, i] + MD5_START[k]


@untuned(256)
def md5(data: Data) -> Case:
    n = data.size(80_000, 301)
    messages = data.integers(2**32, n, MESSAGE_WORDS, dtype=uint32)
    arrays = (messages, data.blank(n, 4, dtype=uint32))

    def reference() -> Any:
        digests = (hashlib.md5(row.tobytes(), usedforsecurity=False).digest() for row in messages)
        return np.frombuffer(b"".join(digests), uint32)

    return Case(
        arrays,
        [Launch(md5_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_md5, *arrays),
    )


@lw.kernel
def adler32_kernel(Pages: Tensor, Out: Tensor, pages: int, size: int) -> None:
    """A warp for each page. The second sum counts a byte once for each place from it to the end."""
    page, lane = global_id(0) // WARP, lw.simd_lane_id()
    if page >= pages:
        return
    plain, weighted = 0, 0
    for k in range(lane, size, WARP):
        byte = Pages[page, k]
        plain += byte
        weighted += (size - k) * byte
    plain, weighted = lw.simd_sum(plain), lw.simd_sum(weighted)
    if lane == 0:
        Out[page] = (weighted + size) % ADLER_PRIME << 16 | (plain + 1) % ADLER_PRIME


def _adler32(pages: ndarray, out: ndarray) -> None:
    """A page is short enough for sums of 32 bits."""
    size = pages.shape[1]
    for page in prange(len(pages)):
        line, plain, weighted = pages[page], uint32(1), uint32(size)
        for k in range(size):
            plain = uint32(plain + line[k])
            weighted = uint32(weighted + uint32(size - k) * line[k])
        out[page] = int64(weighted) % ADLER_PRIME << 16 | int64(plain) % ADLER_PRIME


@untuned(256, threads_meet=True)
def adler32(data: Data) -> Case:
    count, size = data.size((1200, 4096), (11, 601))
    pages = data.integers(256, count, size, dtype=uint8)
    arrays = (pages, data.blank(count, dtype=uint32))

    def by_zlib() -> Any:
        return np.array([zlib.adler32(page) for page in pages], uint32)

    return Case(
        arrays,
        [Launch(adler32_kernel, (count * WARP,), *arrays, count, size)],
        reference=by_zlib,
        loops=partial(_adler32, *arrays),
        numpy=by_zlib,
    )


def _scrambled(h: Any) -> Any:
    h = (h ^ h >> 16) * 0x85EBCA6B
    h = (h ^ h >> 13) * 0xC2B2AE35
    return h ^ h >> 16


@lw.kernel
def hyperloglog_kernel(Keys: Tensor, Out: Tensor, n: int) -> None:
    """A register keeps the most leading zeros of its hashes. Each block has a sketch of its own."""
    t, sketch = lw.local_id(0), lw.shared_memory(1 << INDEX_BITS, dtype=lw.Int32)
    for k in range(t, 1 << INDEX_BITS, lw.group_size(0)):
        sketch[k] = 0
    lw.barrier()
    for i in range(global_id(0), n, lw.num_groups(0) * lw.group_size(0)):
        h = _scrambled(Keys[i])
        # The exponent of a float stands in for a count of leading zeros.
        exponent = lw.bitcast(lw.cast(h >> INDEX_BITS << 1 | 1, lw.Float32), lw.Int32) >> 23
        lw.atomic_max(sketch + (h & ((1 << INDEX_BITS) - 1)), 160 - INDEX_BITS - exponent)
    lw.barrier()
    for k in range(t, 1 << INDEX_BITS, lw.group_size(0)):
        lw.atomic_max(Out + k, sketch[k])


def _hyperloglog(keys: ndarray, out: ndarray, cores: int) -> None:
    """Hashes a batch, which vectorises, and then raises the core's own registers."""
    sketches = np.zeros((cores, out.size), int32)
    for part in prange(cores):
        places, rests = np.empty(BATCH, uint32), np.empty(BATCH, np.float32)
        mine, bits, end = sketches[part], rests.view(int32), keys.size * (part + 1) // cores
        for first in range(keys.size * part // cores, end, BATCH):
            source = keys[first : min(first + BATCH, end)]
            for i in range(source.size):
                h = uint32((source[i] ^ source[i] >> uint32(16)) * uint32(0x85EBCA6B))
                h = uint32((h ^ h >> uint32(13)) * uint32(0xC2B2AE35))
                h = uint32(h ^ h >> uint32(16))
                places[i], rests[i] = h & ((1 << INDEX_BITS) - 1), int32(h >> INDEX_BITS << 1 | 1)
            for i in range(source.size):
                mine[places[i]] = max(mine[places[i]], 160 - INDEX_BITS - (bits[i] >> 23))
    for copy in range(cores):
        for k in range(out.size):
            out[k] = max(out[k], sketches[copy, k])


@untuned(256, threads_meet=True)
def hyperloglog(data: Data) -> Case:
    n, blocks = data.size((1_000_000, 32), (3001, 2))
    keys = data.integers(2**32, n, dtype=uint32)
    arrays = (keys, data.zeros(1 << INDEX_BITS, dtype=int32))

    def by_maximum_at() -> Any:
        hashes, sketch = _scrambled(keys), np.zeros(1 << INDEX_BITS, int32)
        lengths = np.frexp(hashes >> INDEX_BITS)[1]
        np.maximum.at(sketch, hashes % sketch.size, 33 - INDEX_BITS - lengths)
        return sketch

    return Case(
        arrays,
        [Launch(hyperloglog_kernel, (blocks * 256,), *arrays, n)],
        reference=by_maximum_at,
        loops=partial(_hyperloglog, *arrays, CORES),
        numpy=by_maximum_at,
    )


@lw.kernel
def hash_clear_kernel(Slots: Tensor, Counts: Tensor, slots: int) -> None:
    slot = global_id(0)
    if slot < slots:
        Slots[slot], Counts[slot] = EMPTY, 0


@lw.kernel
def hash_insert_kernel(
    Keys: Tensor, Slots: Tensor, Counts: Tensor, Homes: Tensor, n: int, bits: int
) -> None:
    """Probes linearly until it claims a slot or finds its key in one."""
    i = global_id(0)
    if i >= n:
        return
    key = Keys[i]
    slot = (key * GOLDEN & 0xFFFFFFFF) >> (32 - bits)
    while True:
        held = lw.atomic_cas(Slots + slot, EMPTY, key)
        if held == EMPTY or held == key:
            break
        slot = (slot + 1) & ((1 << bits) - 1)
    lw.atomic_add(Counts + slot, 1)
    Homes[i] = slot


@lw.kernel
def hash_counts_kernel(Counts: Tensor, Homes: Tensor, Out: Tensor, n: int) -> None:
    i = global_id(0)
    if i < n:
        Out[i] = Counts[Homes[i]]


def _hash_insert(keys: ndarray, out: ndarray, tables: ndarray, homes: ndarray, bits: int) -> None:
    """Each core fills a table of its own from its keys, and then adds the others' counts to it."""
    cores, n = len(tables), keys.size

    def find(table: ndarray, key: Any) -> Any:
        slot = uint64((key * GOLDEN & 0xFFFFFFFF) >> (32 - bits))
        while (table[slot, 0] != key) & (table[slot, 0] != EMPTY):
            slot = (slot + uint64(1)) & uint64((1 << bits) - 1)
        return slot

    for part in prange(cores):
        mine = tables[part]
        for k in range(len(mine)):
            mine[k, 0], mine[k, 1] = EMPTY, 0
        for i in range(n * part // cores, n * (part + 1) // cores):
            slot = find(mine, keys[i])
            mine[slot, 0], homes[i] = keys[i], slot
            mine[slot, 1] += 1
    for part in prange(cores):
        mine, totals = tables[part], np.empty(1 << bits, int32)
        for k in range(len(mine)):
            totals[k] = mine[k, 1]
            if mine[k, 0] != EMPTY:
                for other in range(cores):
                    if other != part:
                        totals[k] += tables[other, find(tables[other], mine[k, 0]), 1]
        for i in range(n * part // cores, n * (part + 1) // cores):
            out[i] = totals[uint32(homes[i])]


@tuned(256)
def hash_insert(data: Data) -> Case:
    """Gives each key the number of times that it occurs, which no order of insertion changes."""
    n, distinct, bits = data.size((150_000, 12_000, 15), (301, 90, 8))
    keys = aligned(data.integers(2**31, distinct)[data.integers(distinct, n)])
    slots, counts, homes, out = (data.blank(k, dtype=int32) for k in (1 << bits, 1 << bits, n, n))

    def by_unique() -> Any:
        _, places, totals = np.unique(keys, return_inverse=True, return_counts=True)
        return totals[places]

    def library(torch: Any, keys: Any, out: Any) -> Any:
        _, places, totals = keys.unique(sorted=False, return_inverse=True, return_counts=True)
        return totals[places]

    tables = data.zeros(CORES, 1 << bits, 2, dtype=int32)
    return Case(
        (keys, out),
        [
            Launch(hash_clear_kernel, (slots.size,), slots, counts, slots.size),
            Launch(hash_insert_kernel, (n,), keys, slots, counts, homes, n, bits),
            Launch(hash_counts_kernel, (n,), counts, homes, out, n),
        ],
        reference=by_unique,
        loops=partial(_hash_insert, keys, out, tables, homes, bits),
        torch=library,
        numpy=by_unique,
    )
