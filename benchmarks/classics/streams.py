"""Grid-stride loops over records: particles and keys."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from lanewise import Tensor

DT, GRAVITY, BOUNCE = 0.01, 9.8, 0.8
MURMUR_SEED = 42
MIX = (0xCC9E2D51, 0x1B873593, 0xE6546B64, 0x85EBCA6B, 0xC2B2AE35)


@lw.kernel
def bounce_kernel(In: Tensor, Out: Tensor, n: int) -> None:
    """Moves particles in a box from -1 to 1. A record is a position and a velocity."""
    for i in range(global_id(0), n, lw.num_groups(0) * lw.group_size(0)):
        for axis in range(3):
            speed = In[i, 3 + axis]
            if axis == 2:
                speed -= GRAVITY * DT
            place = In[i, axis] + speed * DT
            if abs(place) > 1.0:
                place = math.copysign(1.0, place)
                speed *= -BOUNCE
            Out[i, axis] = place
            Out[i, 3 + axis] = speed


def _bounce(old: ndarray, new: ndarray) -> None:
    one = float32(1)
    for i in prange(old.size // 6):
        for axis in range(3):
            speed = old[6 * i + 3 + axis] - float32(GRAVITY * DT if axis == 2 else 0)
            place = old[6 * i + axis] + speed * float32(DT)
            new[6 * i + axis] = min(max(place, -one), one)
            new[6 * i + 3 + axis] = speed * (float32(-BOUNCE) if abs(place) > one else one)


@tuned(256)
def bounce(data: Data) -> Case:
    n, threads = data.size((500_009, 128 * 256), (3001, 1024))
    old, new = data.uniform(-1, 1, n, 6), data.blank(n, 6)

    def move(library: Any, old: Any) -> Any:
        speed = old[:, 3:] - library.asarray([0, 0, GRAVITY * DT])
        place = old[:, :3] + speed * DT
        speed = library.where(abs(place) > 1, -BOUNCE * speed, speed)
        return library.hstack([place.clip(-1, 1), speed])

    return Case(
        (old, new),
        [Launch(bounce_kernel, (threads,), old, new, n)],
        reference=lambda: move(np, old.astype(np.float64)),
        loops=partial(_bounce, old.ravel(), new.ravel()),
        torch=lambda torch, old, new: move(torch, old),
        fuses=True,
        outliers=1e-5,
    )


def _rotate(word: Any, bits: int) -> Any:
    return word << bits | word >> (32 - bits)


@lw.kernel
def murmur3_kernel(Keys: Tensor, Out: Tensor, n: int, words: int) -> None:
    for i in range(global_id(0), n, lw.num_groups(0) * lw.group_size(0)):
        h = lw.cast(MURMUR_SEED, lw.UInt32)
        for j in range(words):
            h ^= _rotate(Keys[i * words + j] * MIX[0], 15) * MIX[1]
            h = _rotate(h, 13) * 5 + MIX[2]
        h ^= 4 * words
        h = (h ^ h >> 16) * MIX[3]
        h = (h ^ h >> 13) * MIX[4]
        Out[i] = h ^ h >> 16


def _murmur3(keys: ndarray, out: ndarray, words: int) -> None:
    """Scrambles the words of 512 keys in one run, then chains them with the keys side by side."""
    for batch in prange((out.size + 511) // 512):
        hashes, block = out[512 * batch : 512 * (batch + 1)], keys[512 * batch * words :]
        mixed = np.empty(hashes.size * words, uint32)
        for i in range(mixed.size):
            k = uint32(block[i] * uint32(MIX[0]))
            mixed[i] = uint32(k << 15 | k >> 17) * uint32(MIX[1])
        for i in range(hashes.size):
            hashes[i] = MURMUR_SEED
        for j in range(words):
            for i in range(hashes.size):
                h = uint32(hashes[i] ^ mixed[uint64(i * words + j)])
                hashes[i] = uint32(h << 13 | h >> 19) * uint32(5) + uint32(MIX[2])
        for i in range(hashes.size):
            h = uint32(hashes[i] ^ uint32(4 * words))
            h = uint32(uint32(h ^ h >> 16) * uint32(MIX[3]))
            h = uint32(uint32(h ^ h >> 13) * uint32(MIX[4]))
            hashes[i] = h ^ h >> 16


@tuned(256)
def murmur3(data: Data) -> Case:
    n, words, threads = data.size((600_011, 4, 128 * 256), (3001, 3, 1024))
    keys, out = data.integers(2**32, n, words, dtype=uint32), data.blank(n, dtype=uint32)

    def by_columns() -> Any:
        h = np.full(n, MURMUR_SEED, uint32)
        for column in keys.T:
            h = _rotate(h ^ _rotate(column * MIX[0], 15) * MIX[1], 13) * 5 + MIX[2]
        h ^= 4 * words
        h = (h ^ h >> 16) * MIX[3]
        h = (h ^ h >> 13) * MIX[4]
        return h ^ h >> 16

    return Case(
        (keys, out),
        [Launch(murmur3_kernel, (threads,), keys.ravel(), out, n, words)],
        reference=by_columns,
        loops=partial(_murmur3, keys.ravel(), out, words),
        numpy=by_columns,
    )
