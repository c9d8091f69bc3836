"""Strings: encoding, hashing and searching."""

import base64
import string
import zlib
from functools import partial
from typing import Any

import numpy as np
from numpy import int32, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

FNV_START, FNV_PRIME = 2166136261, 16777619


@lw.kernel
def base64_encode_kernel(In: Tensor, Alphabet: Tensor, Out: Tensor, triples: int) -> None:
    i = global_id(0)
    if i < triples:
        bits = In[3 * i] << 16 | In[3 * i + 1] << 8 | In[3 * i + 2]
        Out[4 * i] = Alphabet[bits >> 18]
        Out[4 * i + 1] = Alphabet[bits >> 12 & 63]
        Out[4 * i + 2] = Alphabet[bits >> 6 & 63]
        Out[4 * i + 3] = Alphabet[bits & 63]


def _base64_encode(text: ndarray, alphabet: ndarray, out: ndarray) -> None:
    for i in prange(text.size // 3):
        bits = uint32(text[3 * i]) << 16 | uint32(text[3 * i + 1]) << 8 | uint32(text[3 * i + 2])
        out[4 * i] = alphabet[bits >> 18]
        out[4 * i + 1] = alphabet[bits >> 12 & 63]
        out[4 * i + 2] = alphabet[bits >> 6 & 63]
        out[4 * i + 3] = alphabet[bits & 63]


@tuned(256)
def base64_encode(data: Data) -> Case:
    triples = data.size(2_000_000, 333)
    text, out = data.integers(256, 3 * triples, dtype=uint8), data.blank(4 * triples, dtype=uint8)
    letters = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
    alphabet = aligned(np.frombuffer(letters.encode(), uint8))

    def by_python() -> Any:
        return np.frombuffer(base64.b64encode(text.data), uint8)

    return Case(
        (text, alphabet, out),
        [Launch(base64_encode_kernel, (triples,), text, alphabet, out, triples)],
        reference=by_python,
        loops=partial(_base64_encode, text, alphabet, out),
        numpy=by_python,
    )


@lw.kernel
def fnv_hash_kernel(Keys: Tensor, Out: Tensor, n: int, length: int) -> None:
    i = global_id(0)
    if i < n:
        h = lw.cast(FNV_START, lw.UInt32)
        for j in range(length):
            h = (h ^ Keys[i * length + j]) * FNV_PRIME
        Out[i] = h


def _fnv_hash(keys: ndarray, out: ndarray) -> None:
    for i in prange(len(keys)):
        h = uint32(FNV_START)
        for j in range(keys.shape[1]):
            h = uint32((h ^ keys[i, j]) * uint32(FNV_PRIME))
        out[i] = h


@tuned(256)
def fnv_hash(data: Data) -> Case:
    n, length = data.size((250_000, 24), (300, 11))
    keys, out = data.integers(256, n, length, dtype=uint8), data.blank(n, dtype=uint32)

    def by_columns() -> Any:
        h = np.full(n, FNV_START, uint32)
        for column in keys.T:
            h ^= column
            h *= uint32(FNV_PRIME)
        return h

    return Case(
        (keys, out),
        [Launch(fnv_hash_kernel, (n,), keys.ravel(), out, n, length)],
        reference=by_columns,
        loops=partial(_fnv_hash, keys, out),
        numpy=by_columns,
    )


@lw.kernel
def crc32_kernel(Text: Tensor, Starts: Tensor, Table: Tensor, Out: Tensor, n: int) -> None:
    i = global_id(0)
    if i >= n:
        return
    crc = lw.cast(0xFFFFFFFF, lw.UInt32)
    for j in range(Starts[i], Starts[i + 1]):
        crc = Table[(crc ^ Text[j]) & 255] ^ (crc >> 8)
    Out[i] = ~crc


def _crc32(text: ndarray, starts: ndarray, table: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        crc = uint32(0xFFFFFFFF)
        for j in range(uint64(starts[i]), uint64(starts[i + 1])):
            crc = uint32(table[uint8(crc ^ text[j])] ^ (crc >> uint32(8)))
        out[i] = ~crc


@tuned(256)
def crc32(data: Data) -> Case:
    n = data.size(60_000, 300)
    starts = np.concatenate([[0], data.integers(80, n).cumsum()]).astype(int32)
    text, out = data.integers(256, starts[-1], dtype=uint8), data.blank(n, dtype=uint32)
    table = np.arange(256, dtype=uint32)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * uint32(0xEDB88320)
    arrays = (text, starts, table, out)
    return Case(
        arrays,
        [Launch(crc32_kernel, (n,), *arrays, n)],
        reference=lambda: np.array(
            [zlib.crc32(each.data) for each in np.split(text, starts[1:-1])]
        ),
        loops=partial(_crc32, *arrays),
    )


@lw.kernel
def string_search_kernel(Text: Tensor, Word: Tensor, Found: Tensor, n: int, length: int) -> None:
    i = global_id(0)
    if i > n - length:
        return
    matches = 1
    for j in range(length):
        if Text[i + j] != Word[j]:
            matches = 0
            break
    Found[i] = matches


def _string_search(text: ndarray, word: ndarray, found: ndarray) -> None:
    """Compares a piece of the text with one letter at a time, which vectorises."""
    for piece in prange((found.size + 4095) // 4096):
        mine = found[piece * 4096 : (piece + 1) * 4096]
        for i in range(mine.size):
            mine[i] = 1
        for j in range(word.size):
            shifted, letter = text[piece * 4096 + j :], word[j]
            for i in range(mine.size):
                mine[i] &= shifted[i] == letter


@tuned(256)
def string_search(data: Data) -> Case:
    n, length = data.size((8_000_000, 8), (1000, 3))
    text, word = data.integers(4, n, dtype=uint8), data.integers(4, length, dtype=uint8)
    found = data.blank(n - length + 1, dtype=uint8)

    def by_letters() -> Any:
        matches = text[: found.size] == word[0]
        for j in range(1, length):
            matches &= text[j : j + found.size] == word[j]
        return matches.view(uint8)

    return Case(
        (text, word, found),
        [Launch(string_search_kernel, (n,), text, word, found, n, length)],
        reference=by_letters,
        loops=partial(_string_search, text, word, found),
        numpy=by_letters,
    )
