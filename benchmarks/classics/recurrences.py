"""Dynamic programming: shortest paths, edit distances and option trees."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint8

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

LONGEST = 32
THREADS, STEPS = 128, 256
RATE, VOLATILITY = 0.02, 0.3


@lw.kernel
def floyd_warshall_kernel(Paths: Tensor, n: int, k: int) -> None:
    j, i = global_id(0), global_id(1)
    if i < n and j < n:
        through = Paths[i * n + k] + Paths[k * n + j]
        if through < Paths[i * n + j]:
            Paths[i * n + j] = through


def _floyd_warshall(paths: ndarray, steps: int) -> None:
    for k in range(steps):
        onward = paths[k].copy()
        for i in prange(len(paths)):
            row, first = paths[i], paths[i, k]
            for j in range(row.size):
                row[j] = min(row[j], first + onward[j])


@tuned(16, 16)
def floyd_warshall(data: Data) -> Case:
    """The first steps, in place. Calls after the first find no shorter path."""
    n, steps = data.size((1000, 8), (45, 5))
    paths = data.uniform(1, 100, n, n)
    np.fill_diagonal(paths, 0)
    before = paths.astype(np.float64)

    def relax(library: Any, paths: Any) -> Any:
        for k in range(steps):
            paths = library.minimum(paths, paths[:, k, None] + paths[k])
        return paths

    return Case(
        (paths,),
        [Launch(floyd_warshall_kernel, (n, n), paths.ravel(), n, k) for k in range(steps)],
        reference=lambda: relax(np, before),
        loops=partial(_floyd_warshall, paths, steps),
        torch=relax,
        fuses=True,
    )


@lw.kernel
def levenshtein_kernel(
    Letters: Tensor, Starts: Tensor, Query: Tensor, Out: Tensor, n: int, length: int
) -> None:
    """A thread measures one word of a dictionary against the query."""
    word = global_id(0)
    if word >= n:
        return
    row = lw.local_array(LONGEST + 1, dtype=lw.Int32)
    for j in range(length + 1):
        row[j] = j
    for i in range(Starts[word], Starts[word + 1]):
        letter, diagonal = Letters[i], row[0]
        row[0] = diagonal + 1
        for j in range(1, length + 1):
            cost = 0 if letter == Query[j - 1] else 1
            best = min(row[j] + 1, row[j - 1] + 1, diagonal + cost)
            diagonal = row[j]
            row[j] = best
    Out[word] = row[length]


def _levenshtein(letters: ndarray, starts: ndarray, query: ndarray, out: ndarray) -> None:
    """The same table for 256 words side by side, in bytes."""
    for batch in prange((out.size + 255) // 256):
        first = batch * 256
        count = min(256, out.size - first)
        columns, longest = np.zeros((LONGEST, 256), uint8), 0
        for w in range(count):
            word = letters[starts[first + w] : starts[first + w + 1]]
            longest = max(longest, word.size)
            for i in range(word.size):
                columns[i, w] = word[i]
        rows = np.empty((2, query.size + 1, 256), uint8)
        ends = np.empty((LONGEST + 1, 256), uint8)
        for j in range(query.size + 1):
            rows[0, j] = j
        ends[0] = query.size
        for i in range(longest):
            old, new, column = rows[i & 1], rows[1 - (i & 1)], columns[i]
            new[0] = i + 1
            for j in range(query.size):
                diagonal, above, left, here, letter = (
                    old[j],
                    old[j + 1],
                    new[j],
                    new[j + 1],
                    query[j],
                )
                for w in range(column.size):
                    changed = uint8(diagonal[w] + (column[w] != letter))
                    here[w] = min(uint8(min(above[w], left[w]) + 1), changed)
            for w in range(256):
                ends[i + 1, w] = new[query.size, w]
        for w in range(count):
            out[first + w] = ends[starts[first + w + 1] - starts[first + w], w]


@tuned(128)
def levenshtein(data: Data) -> Case:
    n, length = data.size((40_000, 12), (300, 7))
    lengths = 3 + data.integers(16, n)
    starts = aligned(np.concatenate([[0], lengths.cumsum()]).astype(int32))
    letters = data.integers(6, starts[-1], dtype=uint8)
    query, out = data.integers(6, length, dtype=uint8), data.blank(n, dtype=int32)

    def by_rows() -> Any:
        row = np.repeat(np.arange(length + 1, dtype=uint8)[:, None], n, 1)
        distances = row[-1].copy()
        for i in range(lengths.max()):
            differs = letters.take(starts[:-1] + i, mode="clip") != query[:, None]
            row[1:] = np.minimum(row[1:] + 1, row[:-1] + differs)
            row[0] = i + 1
            for j in range(length):
                np.minimum(row[j + 1], row[j] + 1, out=row[j + 1])
            np.copyto(distances, row[-1], where=lengths == i + 1)
        return distances

    arrays = (letters, starts, query, out)
    return Case(
        arrays,
        [Launch(levenshtein_kernel, (n,), *arrays, n, length)],
        reference=by_rows,
        loops=partial(_levenshtein, *arrays),
        numpy=by_rows,
    )


@lw.kernel
def binomial_options_kernel(Spot: Tensor, Strike: Tensor, Years: Tensor, Out: Tensor) -> None:
    """A program walks back through the tree of one European call."""
    values = lw.shared_memory(2 * (STEPS + 1))
    option, t = lw.program_id(0), lw.local_id(0)
    dt = Years[option] / STEPS
    jump = VOLATILITY * math.sqrt(dt)
    up, down, growth = math.exp(jump), math.exp(-jump), math.exp(RATE * dt)
    p = (growth - down) / (up - down)
    rise, fall = p / growth, (1.0 - p) / growth
    for i in range(t, STEPS + 1, THREADS):
        values[i] = max(Spot[option] * math.exp(jump * (2 * i - STEPS)) - Strike[option], 0.0)
    lw.barrier()
    old, new = 0, STEPS + 1
    for nodes in range(STEPS, 0, -1):
        for i in range(t, nodes, THREADS):
            values[new + i] = rise * values[old + i + 1] + fall * values[old + i]
        lw.barrier()
        old, new = new, old
    if t == 0:
        Out[option] = values[old]


def _binomial_options(spot: ndarray, strike: ndarray, years: ndarray, out: ndarray) -> None:
    """The trees of 32 options side by side, so that a step is one long loop."""
    for batch in prange((out.size + 31) // 32):
        count, size = min(32, out.size - 32 * batch), 32 * (STEPS + 1)
        values, chances = np.zeros(size, float32), np.zeros(size, float32)
        for lane in range(count):
            option = 32 * batch + lane
            dt = years[option] / STEPS
            up = math.exp(VOLATILITY * math.sqrt(dt))
            chances[lane::32] = (math.exp(RATE * dt) - 1 / up) / (up - 1 / up)
            price = spot[option] / up**STEPS
            for i in range(STEPS + 1):
                values[32 * i + lane] = max(price - strike[option], 0)
                price *= up * up
        for nodes in range(STEPS, 0, -1):
            for i in range(32 * nodes):
                values[i] += chances[i] * (values[i + 32] - values[i])
        for lane in range(count):
            out[32 * batch + lane] = values[lane] * math.exp(-RATE * years[32 * batch + lane])


@tuned(THREADS, threads_meet=True)
def binomial_options(data: Data) -> Case:
    n = data.size(500, 5)
    arrays = (data.uniform(20, 40, n), data.uniform(15, 35, n), data.uniform(0.5, 5, n))
    out = data.blank(n)

    def walk(spot: ndarray, strike: ndarray, years: ndarray) -> Any:
        jump, growth = VOLATILITY * np.sqrt(years / STEPS), np.exp(RATE * years / STEPS)
        p = (growth - np.exp(-jump)) / (2 * np.sinh(jump))
        rises = np.arange(-STEPS, STEPS + 1, 2, dtype=spot.dtype)[:, None]
        values = np.maximum(spot * np.exp(jump * rises) - strike, 0)
        for _ in range(STEPS):
            values = values[:-1] + p * (values[1:] - values[:-1])
        return values[0] * np.exp(-RATE * years)

    return Case(
        (*arrays, out),
        [Launch(binomial_options_kernel, (n * THREADS,), *arrays, out)],
        reference=lambda: walk(*(each.astype(np.float64) for each in arrays)),
        loops=partial(_binomial_options, *arrays, out),
        numpy=lambda: walk(*arrays),
    )
