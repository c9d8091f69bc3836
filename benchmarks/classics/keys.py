"""Keys: a cryptographic digest, look-ups in a hash table, and numbers read from text."""

import hashlib
import math
from functools import partial
from typing import Any

import numpy as np
from numpy import int32, int64, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

WORDS, ROUNDS = 8, 64
BATCH = 128
GOLDEN, EMPTY = 0x9E3779B1, 0
MINUS, ZERO = ord("-"), ord("0")

_PRIMES = [p for p in range(2, 312) if all(p % q for q in range(2, p))]
INITIAL = tuple(int(math.sqrt(p) % 1 * 2**32) for p in _PRIMES[:8])


def _rotate(word: Any, bits: int) -> Any:
    return word >> bits | word << (32 - bits)


@lw.kernel
def sha256_kernel(Messages: Tensor, Constants: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each message of eight words, which with its padding is one block."""
    i = global_id(0)
    if i >= n:
        return
    w = lw.local_array(ROUNDS, dtype=lw.UInt32)
    for t in range(WORDS):
        w[t] = Messages[i * WORDS + t]
    w[WORDS] = 0x80000000
    for t in range(WORDS + 1, 15):
        w[t] = 0
    w[15] = 32 * WORDS
    for t in range(16, ROUNDS):
        s0 = _rotate(w[t - 15], 7) ^ _rotate(w[t - 15], 18) ^ w[t - 15] >> 3
        s1 = _rotate(w[t - 2], 17) ^ _rotate(w[t - 2], 19) ^ w[t - 2] >> 10
        w[t] = w[t - 16] + s0 + w[t - 7] + s1
    a, b, c, d, e, f, g, h = INITIAL
    for t in range(ROUNDS):
        s1 = _rotate(e, 6) ^ _rotate(e, 11) ^ _rotate(e, 25)
        first = h + s1 + (e & f ^ ~e & g) + Constants[t] + w[t]
        second = (_rotate(a, 2) ^ _rotate(a, 13) ^ _rotate(a, 22)) + (a & b ^ a & c ^ b & c)
        a, b, c, d, e, f, g, h = first + second, a, b, c, d + first, e, f, g
    for k, word in enumerate((a, b, c, d, e, f, g, h)):
        Out[i * 8 + k] = word + INITIAL[k]


def _sha256(messages: ndarray, constants: ndarray, out: ndarray) -> None:
    """Hashes a batch side by side. A round overwrites two rows of the state, and renames all."""

    def rotate(word: Any, bits: int) -> Any:
        return uint32(word >> bits | word << (32 - bits))

    for batch in prange((len(out) + BATCH - 1) // BATCH):
        start = BATCH * batch
        count = min(BATCH, len(out) - start)
        w, state = np.empty((ROUNDS, BATCH), uint32), np.empty((8, BATCH), uint32)
        for i in range(count):
            for t in range(WORDS):
                w[t, i] = messages[start + i, t]
        for t in range(WORDS, 16):
            for i in range(count):
                w[t, i] = 0x80000000 if t == WORDS else 32 * WORDS if t == 15 else 0
        for t in range(16, ROUNDS):
            new, w2, w7, w15, w16 = w[t], w[t - 2], w[t - 7], w[t - 15], w[t - 16]
            for i in range(count):
                s0 = rotate(w15[i], 7) ^ rotate(w15[i], 18) ^ w15[i] >> 3
                s1 = rotate(w2[i], 17) ^ rotate(w2[i], 19) ^ w2[i] >> 10
                new[i] = w16[i] + uint32(s0) + w7[i] + uint32(s1)
        for k in range(8):
            for i in range(count):
                state[k, i] = INITIAL[k]
        for t in range(ROUNDS):
            a, b, c, d = state[-t & 7], state[1 - t & 7], state[2 - t & 7], state[3 - t & 7]
            e, f, g, h = state[4 - t & 7], state[5 - t & 7], state[6 - t & 7], state[7 - t & 7]
            constant, words = constants[t], w[t]
            for i in range(count):
                x, y = a[i], e[i]
                s0 = rotate(x, 2) ^ rotate(x, 13) ^ rotate(x, 22)
                s1 = rotate(y, 6) ^ rotate(y, 11) ^ rotate(y, 25)
                first = uint32(h[i] + s1 + (g[i] ^ y & (f[i] ^ g[i])) + constant + words[i])
                second = uint32(s0 + (x & b[i] | c[i] & (x | b[i])))
                d[i], h[i] = d[i] + first, first + second
        for i in range(count):
            for k in range(8):
                out[start + i, k] = state[k, i] + INITIAL[k]


@tuned(128)
def sha256(data: Data) -> Case:
    n = data.size(30_000, 203)
    messages, out = data.integers(2**32, n, WORDS, dtype=uint32), data.blank(n, 8, dtype=uint32)
    constants = aligned((np.cbrt(_PRIMES) % 1 * 2**32).astype(uint32))

    def by_hashlib() -> Any:
        digests = b"".join(hashlib.sha256(row.tobytes()).digest() for row in messages.astype(">u4"))
        return np.frombuffer(digests, ">u4").astype(uint32)

    return Case(
        (messages, constants, out),
        [Launch(sha256_kernel, (n,), messages.ravel(), constants, out.ravel(), n)],
        reference=by_hashlib,
        loops=partial(_sha256, messages, constants, out),
    )


@lw.kernel
def hash_lookup_kernel(Table: Tensor, Queries: Tensor, Out: Tensor, n: int, bits: int) -> None:
    """Linear probing. A slot is a key and its value, and an absent key gives 0."""
    i = global_id(0)
    if i >= n:
        return
    key = Queries[i]
    slot = key * GOLDEN >> (32 - bits)
    while True:
        found = Table[slot, 0]
        if found == key:
            Out[i] = Table[slot, 1]
            return
        if found == EMPTY:
            Out[i] = 0
            return
        slot = (slot + 1) & ((1 << bits) - 1)


def _hash_lookup(table: ndarray, queries: ndarray, out: ndarray, bits: int) -> None:
    """An empty slot holds the value 0, so one test ends the search either way."""
    mask = uint32((1 << bits) - 1)
    for i in prange(out.size):
        key = queries[i]
        slot = uint32(uint32(key * uint32(GOLDEN)) >> (32 - bits))
        while min(table[2 * slot], uint32(table[2 * slot] ^ key)) != EMPTY:
            slot = uint32(slot + 1 & mask)
        out[i] = table[2 * slot + 1]


@tuned(256)
def hash_lookup(data: Data) -> Case:
    """The table is half full, and holds half of the keys that are asked for."""
    n, bits = data.size((300_000, 18), (701, 8))
    slots = 1 << bits
    universe = (1 + data.random.choice(2**32 - 1, slots, replace=False)).astype(uint32)
    keys, values = np.sort(universe[::2]), data.integers(2**32, slots // 2, dtype=uint32)
    table = data.zeros(slots, 2, dtype=uint32)
    for key, value, slot in zip(keys, values, (keys * GOLDEN >> 32 - bits).tolist(), strict=True):
        while table[slot, 0] != EMPTY:
            slot = (slot + 1) % slots
        table[slot] = key, value
    queries, out = aligned(data.random.choice(universe, n)), data.blank(n, dtype=uint32)

    def by_search() -> Any:
        places = np.searchsorted(keys, queries).clip(max=keys.size - 1)
        return values[places] * (keys[places] == queries)

    return Case(
        (table, queries, out),
        [Launch(hash_lookup_kernel, (n,), table, queries, out, n, bits)],
        reference=by_search,
        loops=partial(_hash_lookup, table.ravel(), queries, out, bits),
        numpy=by_search,
    )


@lw.kernel
def parse_integers_kernel(Text: Tensor, Starts: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each field, which a separator ends."""
    i = global_id(0)
    if i < n:
        first, end = Starts[i], Starts[i + 1] - 1
        negative = Text[first] == MINUS
        if negative:
            first += 1
        value = 0
        for at in range(first, end):
            value = value * 10 + Text[at] - ZERO
        Out[i] = -value if negative else value


def _parse_integers(text: ndarray, starts: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        negative = int64(text[uint32(starts[i])] == MINUS)
        value = 0
        for at in range(uint64(starts[i] + negative), uint64(starts[i + 1] - 1)):
            value = value * 10 + text[at] - ZERO
        out[i] = value * (1 - 2 * negative)


@tuned(256)
def parse_integers(data: Data) -> Case:
    """Numbers of one to nine digits, a quarter of them negative."""
    n = data.size(200_000, 701)
    numbers = (10 ** data.random.uniform(0, 9, n)).astype(int32)
    numbers[data.integers(4, n) == 0] *= -1
    line = "".join(f"{number}," for number in numbers.tolist()).encode()
    text = aligned(np.frombuffer(line, uint8))
    starts = aligned(np.append(0, np.flatnonzero(text == ord(",")) + 1).astype(int32))
    arrays = (text, starts, data.blank(n, dtype=int32))
    return Case(
        arrays,
        [Launch(parse_integers_kernel, (n,), *arrays, n)],
        reference=lambda: numbers,
        loops=partial(_parse_integers, *arrays),
        numpy=lambda: np.fromstring(line, int32, n, sep=","),
    )
