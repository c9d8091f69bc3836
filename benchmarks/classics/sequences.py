"""Sequences of symbols: alignment, a search for many patterns, and signatures."""

from functools import partial
from typing import Any

import numpy as np
from numpy import int32, int64, ndarray, uint8, uint16, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

TILE, GAP, CPU_TILE = 32, 4, 256
SIDE_BY_SIDE = 8
HASHES, MIXER, LARGEST = 128, 0x2C1B3C6D, 0xFFFFFFFF


@lw.kernel
def needleman_wunsch_kernel(
    Similar: Tensor, Scores: Tensor, n: int, m: int, diagonal: int, first: int
) -> None:
    """A block for each tile on one anti-diagonal, which it sweeps by anti-diagonals in turn."""
    pitch = TILE + 1
    scores = lw.shared_memory(pitch * pitch, dtype=lw.Int32)
    similar = lw.shared_memory(TILE * TILE, dtype=lw.Int32)
    t, across = lw.local_id(0), first + lw.program_id(0)
    top, left = (diagonal - across) * TILE, across * TILE
    rows, columns = min(TILE, n - top), min(TILE, m - left)
    if t == 0:
        scores[0] = Scores[top, left]
    if t < rows:
        scores[(t + 1) * pitch] = Scores[top + t + 1, left]
    if t < columns:
        scores[t + 1] = Scores[top, left + t + 1]
        for y in range(rows):
            similar[y * TILE + t] = Similar[top + y, left + t]
    lw.barrier()
    for step in range(2 * TILE - 1):
        y = step - t
        if t < columns and 0 <= y < rows:
            at = (y + 1) * pitch + t + 1
            matched = scores[at - pitch - 1] + similar[y * TILE + t]
            scores[at] = max(matched, scores[at - 1] - GAP, scores[at - pitch] - GAP)
        lw.barrier()
    if t < columns:
        for y in range(rows):
            Scores[top + y + 1, left + t + 1] = scores[(y + 1) * pitch + t + 1]


def _needleman_wunsch(similar: ndarray, scores: ndarray) -> None:
    """A wavefront of large tiles. In a row, only the step from the left is serial."""
    n, m = similar.shape
    down, along = (n + CPU_TILE - 1) // CPU_TILE, (m + CPU_TILE - 1) // CPU_TILE
    for diagonal in range(down + along - 1):
        first = max(0, diagonal - down + 1)
        for tile in prange(min(diagonal + 1, along) - first):
            left = (first + int64(tile)) * CPU_TILE
            top = diagonal * CPU_TILE - left
            for y in range(top, min(top + CPU_TILE, n)):
                gains = similar[y, left : left + CPU_TILE]
                above, row = scores[y, left:], scores[y + 1, left + 1 :]
                for x in range(gains.size):
                    row[x] = max(int32(above[x] + gains[x]), int32(above[x + 1] - GAP))
                best = int64(scores[y + 1, left])
                for x in range(gains.size):
                    best = max(best - GAP, row[x])
                    row[x] = best


@tuned(TILE, threads_meet=True)
def needleman_wunsch(data: Data) -> Case:
    """The table of a global alignment of two proteins."""
    n, m = data.size((1024, 1024), (75, 45))
    substitutions = data.integers(7, 20, 20) - 4 + 7 * np.eye(20, dtype=int32)
    similar = aligned(substitutions[data.integers(20, n, 1), data.integers(20, m)])
    scores, ramp = data.blank(n + 1, m + 1, dtype=int32), GAP * np.arange(m + 1, dtype=int32)
    scores[0], scores[:, 0] = -ramp, -GAP * np.arange(n + 1)
    down, along = -(-n // TILE), -(-m // TILE)
    launches = []
    for diagonal in range(down + along - 1):
        first = max(0, diagonal - down + 1)
        threads = TILE * (min(diagonal + 1, along) - first)
        arguments = (similar, scores, n, m, diagonal, first)
        launches.append(Launch(needleman_wunsch_kernel, (threads,), *arguments))

    def by_rows(table: ndarray) -> Any:
        for above, row, gains in zip(table[:-1], table[1:], similar, strict=True):
            np.maximum(above[:-1] + gains, above[1:] - GAP, out=row[1:])
            np.subtract(np.maximum.accumulate(row + ramp), ramp, row)
        return table

    return Case(
        (similar, scores),
        launches,
        reference=lambda: by_rows(scores.copy()),
        loops=partial(_needleman_wunsch, similar, scores),
        numpy=partial(by_rows, scores),
    )


@lw.kernel
def aho_corasick_kernel(
    Packets: Tensor, Moves: Tensor, Endings: Tensor, Out: Tensor, n: int, length: int
) -> None:
    """A thread for each packet walks the automaton, and counts the patterns that end on its way."""
    i = global_id(0)
    if i < n:
        state, found = 0, 0
        for at in range(length):
            state = Moves[state * 256 + Packets[i * length + at]]
            found += Endings[state]
        Out[i] = found


def _aho_corasick(packets: ndarray, moves: ndarray, endings: ndarray, out: ndarray) -> None:
    """Walks several packets side by side, so that their loads overlap."""
    n, length = packets.shape
    for batch in prange((n + SIDE_BY_SIDE - 1) // SIDE_BY_SIDE):
        first = SIDE_BY_SIDE * int64(batch)
        for i in range(first, min(first + SIDE_BY_SIDE, n), 4):
            i1, i2, i3 = min(i + 1, n - 1), min(i + 2, n - 1), min(i + 3, n - 1)
            s0 = s1 = s2 = s3 = uint16(0)
            f0 = f1 = f2 = f3 = 0
            for at in range(length):
                s0, s1 = moves[256 * s0 + packets[i, at]], moves[256 * s1 + packets[i1, at]]
                s2, s3 = moves[256 * s2 + packets[i2, at]], moves[256 * s3 + packets[i3, at]]
                f0, f1 = f0 + endings[s0], f1 + endings[s1]
                f2, f3 = f2 + endings[s2], f3 + endings[s3]
            out[i], out[i1], out[i2], out[i3] = f0, f1, f2, f3


def _automaton(patterns: list[bytes]) -> tuple[ndarray, ndarray]:
    """A state for each prefix of a pattern: its moves, and how many patterns end in it."""
    prefixes = sorted({each[:end] for each in patterns for end in range(len(each) + 1)})
    states = {prefix: state for state, prefix in enumerate(prefixes)}
    moves, letters = np.zeros((len(states), 256), uint16), set(b"".join(patterns))
    for prefix, state in states.items():
        for letter in letters:
            seen = prefix + bytes([letter])
            while seen not in states:
                seen = seen[1:]
            moves[state, letter] = states[seen]
    endings = [sum(map(prefix.endswith, patterns)) for prefix in prefixes]
    return aligned(moves.ravel()), aligned(np.array(endings, int32))


@tuned(256)
def aho_corasick(data: Data) -> Case:
    n, length, count = data.size((8000, 250, 60), (301, 27, 20))
    packets = aligned(ord("a") + data.integers(8, n, length, dtype=uint8))
    patterns = [ord("a") + data.integers(8, 3 + k % 5, dtype=uint8) for k in range(count)]
    arrays = (
        packets,
        *_automaton([each.tobytes() for each in patterns]),
        data.blank(n, dtype=int32),
    )

    def by_comparing() -> Any:
        found = np.zeros(n, int64)
        for pattern in patterns:
            places = length - pattern.size + 1
            equal = [packets[:, k : k + places] == letter for k, letter in enumerate(pattern)]
            found += np.all(equal, axis=0).sum(1)
        return found

    return Case(
        arrays,
        [Launch(aho_corasick_kernel, (n,), *(each.ravel() for each in arrays), n, length)],
        reference=by_comparing,
        loops=partial(_aho_corasick, *arrays),
    )


@lw.kernel
def minhash_kernel(Tokens: Tensor, Starts: Tensor, Seeds: Tensor, Out: Tensor) -> None:
    """A block for each document and a thread for each hash. Tokens pass through a tile."""
    tile = lw.shared_memory(HASHES, dtype=lw.UInt32)
    document, t = lw.program_id(0), lw.local_id(0)
    seed, end = Seeds[t], Starts[document + 1]
    least = lw.cast(LARGEST, lw.UInt32)
    for first in range(Starts[document], end, HASHES):
        if first + t < end:
            tile[t] = Tokens[first + t]
        lw.barrier()
        for k in range(min(HASHES, end - first)):
            mixed = (tile[k] ^ seed) * MIXER
            least = min(least, (mixed ^ mixed >> 15) * MIXER)
        lw.barrier()
    Out[document * HASHES + t] = least


def _minhash(tokens: ndarray, starts: ndarray, seeds: ndarray, out: ndarray) -> None:
    for document in prange(len(out)):
        least = out[document]
        for t in range(seeds.size):
            least[t] = LARGEST
        for at in range(uint64(starts[document]), uint64(starts[document + 1])):
            token = tokens[at]
            for t in range(seeds.size):
                mixed = uint32(uint32(token ^ seeds[t]) * uint32(MIXER))
                least[t] = min(least[t], uint32(uint32(mixed ^ mixed >> 15) * uint32(MIXER)))


@tuned(HASHES, threads_meet=True)
def minhash(data: Data) -> Case:
    n = data.size(1000, 5)
    starts = aligned(np.append(0, (20 + data.integers(280, n)).cumsum()).astype(int32))
    tokens = data.integers(2**32, starts[-1], dtype=uint32)
    seeds, out = data.integers(2**32, HASHES, dtype=uint32), data.blank(n, HASHES, dtype=uint32)

    def by_segments() -> Any:
        mixed = ((tokens ^ seed) * MIXER for seed in seeds)
        hashes = ((each ^ each >> 15) * MIXER for each in mixed)
        return np.stack([np.minimum.reduceat(each, starts[:-1]) for each in hashes], 1)

    return Case(
        (tokens, starts, seeds, out),
        [Launch(minhash_kernel, (n * HASHES,), tokens, starts, seeds, out.ravel())],
        reference=by_segments,
        loops=partial(_minhash, tokens, starts, seeds, out),
        numpy=by_segments,
    )
