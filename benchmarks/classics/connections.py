"""Rows of a sparse matrix or graph: two preconditioners' set-up, similarity, and sampling."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8, uint32, uint64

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
from benchmarks.harness import aligned, require
from lanewise import Tensor

WARP, WARPS = 32, 4
STRENGTH = 0.25
FANOUT = 10


def _nearby_links(data: Data, nodes: int, degree: int, reach: int) -> Any:
    """A symmetric matrix with no diagonal, whose positive entries lie within `reach` of it."""
    sources = np.repeat(np.arange(nodes, dtype=int32), 1 + data.integers(degree, nodes))
    ends = (sources + 1 + data.integers(reach, sources.size)) % nodes
    weights = data.uniform(0.1, 1, sources.size) ** 2
    half = require("scipy.sparse").csr_array((weights, (sources, ends)), (nodes, nodes))
    links = half + half.T
    links.sum_duplicates()
    return links


def _laplacian(links: Any) -> Any:
    """Shifted, so that it is positive definite."""
    matrix = (require("scipy.sparse").diags_array(links.sum(1) + 0.1) - links).tocsr()
    matrix.sum_duplicates()
    return matrix


def _rows_of_entries(matrix: Any) -> ndarray:
    return aligned(np.repeat(np.arange(matrix.shape[0], dtype=int32), np.diff(matrix.indptr)))


@lw.kernel
def strong_connections_kernel(
    Starts: Tensor, Columns: Tensor, Values: Tensor, Out: Tensor, n: int
) -> None:
    """Algebraic multigrid's test of each entry against its row's most negative, by a warp."""
    row, lane = global_id(0) // WARP, lw.local_id(0) % WARP
    if row >= n:
        return
    first, end, strongest = Starts[row], Starts[row + 1], 0.0
    for k in range(first + lane, end, WARP):
        if Columns[k] != row:
            strongest = max(strongest, -Values[k])
    for mask in (16, 8, 4, 2, 1):
        strongest = max(strongest, lw.simd_shuffle_xor(strongest, mask))
    for k in range(first + lane, end, WARP):
        Out[k] = 1 if Columns[k] != row and -Values[k] > STRENGTH * strongest else 0


def _strong_connections(
    starts: ndarray, columns: ndarray, values: ndarray, out: ndarray, cores: int
) -> None:
    """Takes whole vectors, whose excess the next row overwrites. A maximum of bits vectorises."""
    n, bits = starts.size - 1, values.view(uint32)
    for part in prange(cores):
        last = n * (part + 1) // cores
        for row in range(n * part // cores, last):
            first, count, own = uint64(starts[row]), starts[row + 1] - starts[row], int32(row)
            top = uint32(0x80000000)
            if count <= 2 * WARP and starts[row] + 2 * WARP <= starts[last]:
                for k in range(2 * WARP):
                    at = first + uint64(k)
                    counts = (columns[at] != own) & (int32(k) < int32(count))
                    top = max(top, uint32(bits[at] * uint32(counts)))
                limit = float32(STRENGTH) * uint32(top).view(float32)
                for k in range(2 * WARP):
                    at = first + uint64(k)
                    out[at] = (columns[at] != own) & (values[at] < limit)
            else:
                for entry in range(first, first + uint64(count)):
                    top = max(top, uint32(bits[entry] * uint32(columns[entry] != own)))
                limit = float32(STRENGTH) * uint32(top).view(float32)
                for entry in range(first, first + uint64(count)):
                    out[entry] = (columns[entry] != own) & (values[entry] < limit)


@tuned(WARP * WARPS, threads_meet=True)
def strong_connections(data: Data) -> Case:
    n = data.size(25_000, 151)
    matrix = _laplacian(_nearby_links(data, n, 30, min(n // 2, 400)))
    starts, columns, values = map(aligned, (matrix.indptr, matrix.indices, matrix.data))
    arrays = (starts, columns, values, data.blank(matrix.nnz, dtype=uint8))
    rows = _rows_of_entries(matrix)

    def by_segments() -> Any:
        others = np.where(columns != rows, values, 0)
        limits = STRENGTH * np.minimum.reduceat(others, starts[:-1])
        return others < limits.repeat(np.diff(starts))

    return Case(
        arrays,
        [Launch(strong_connections_kernel, (n * WARP,), *arrays, n)],
        reference=by_segments,
        loops=partial(_strong_connections, *arrays, CORES),
        numpy=by_segments,
    )


@lw.kernel
def incomplete_cholesky_kernel(
    Starts: Tensor, Rows: Tensor, Columns: Tensor, A: Tensor, L: Tensor, Out: Tensor, n: int
) -> None:
    """One of Chow and Patel's sweeps, with a thread for each entry. A row ends in its diagonal."""
    entry = global_id(0)
    if entry >= n:
        return
    i, j = Rows[entry], Columns[entry]
    p, q, diagonal, rest = Starts[i], Starts[j], Starts[j + 1] - 1, A[entry]
    while p < entry and q < diagonal:
        mine, theirs = Columns[p], Columns[q]
        if mine == theirs:
            rest -= L[p] * L[q]
        if mine <= theirs:
            p += 1
        if theirs <= mine:
            q += 1
    Out[entry] = math.sqrt(rest) if i == j else rest / L[diagonal]


def _incomplete_cholesky(
    starts: ndarray, columns: ndarray, a: ndarray, lower: ndarray, out: ndarray, cores: int
) -> None:
    """Spreads a row into a dense vector, so that no lists are merged."""
    n, one = starts.size - 1, uint64(1)
    for part in prange(cores):
        dense = np.zeros(n, float32)
        for i in range(n * part // cores, n * (part + 1) // cores):
            first, last, squares = uint64(starts[i]), starts[i + 1] - one, float32(0)
            for entry in range(first, last):
                j, rest = columns[entry], a[entry]
                q, diagonal = uint64(starts[j]), starts[j + one] - one
                while q < diagonal:
                    rest -= dense[columns[q]] * lower[q]
                    q += one
                out[entry], dense[j] = rest / lower[diagonal], lower[entry]
                squares += lower[entry] * lower[entry]
            out[last] = np.sqrt(a[last] - squares)
            for entry in range(first, last):
                dense[columns[entry]] = 0


@untuned(256)
def incomplete_cholesky(data: Data) -> Case:
    n, sparse = data.size(10_000, 53), require("scipy.sparse")
    matrix = sparse.tril(_laplacian(_nearby_links(data, n, 16, 24)), format="csr")
    matrix.sum_duplicates()
    starts, columns, a = map(aligned, (matrix.indptr, matrix.indices, matrix.data))
    rows = _rows_of_entries(matrix)
    guess, out = aligned(a / np.sqrt(matrix.diagonal())[columns]), data.blank(a.size)
    arrays = (starts, rows, columns, a, guess, out)

    def by_product(guess: ndarray) -> Any:
        strict = sparse.csr_array((guess * (rows != columns), columns, starts), (n, n))
        rest = a - (strict @ strict.T)[rows, columns]
        return np.where(rows == columns, np.sqrt(abs(rest)), rest / guess[starts[columns + 1] - 1])

    pattern = (starts.view(uint32), columns.view(uint32))
    return Case(
        arrays,
        [Launch(incomplete_cholesky_kernel, (a.size,), *arrays, a.size)],
        reference=lambda: by_product(guess.astype(float64)),
        loops=partial(_incomplete_cholesky, *pattern, a, guess, out, CORES),
        numpy=lambda: by_product(guess),
    )


@lw.kernel
def jaccard_weights_kernel(
    Starts: Tensor, Sources: Tensor, Ends: Tensor, Out: Tensor, n: int
) -> None:
    """A thread for each edge bisects the longer list of neighbours for each of the shorter."""
    edge = global_id(0)
    if edge >= n:
        return
    few, many = Sources[edge], Ends[edge]
    if Starts[few + 1] - Starts[few] > Starts[many + 1] - Starts[many]:
        few, many = many, few
    shared = 0
    for k in range(Starts[few], Starts[few + 1]):
        wanted, low, high = Ends[k], Starts[many], Starts[many + 1] - 1
        while low <= high:
            middle = (low + high) // 2
            if Ends[middle] == wanted:
                shared += 1
                break
            if Ends[middle] < wanted:
                low = middle + 1
            else:
                high = middle - 1
    degrees = Starts[few + 1] - Starts[few] + Starts[many + 1] - Starts[many]
    Out[edge] = shared / (degrees - shared)


def _jaccard_weights(starts: ndarray, ends: ndarray, out: ndarray, cores: int) -> None:
    """Marks a node's neighbours once, in place of the searches."""
    n, one = starts.size - 1, uint64(1)
    for part in prange(cores):
        marks = np.zeros(n, uint8)
        for node in range(n * part // cores, n * (part + 1) // cores):
            first, end = uint64(starts[node]), uint64(starts[node + 1])
            for edge in range(first, end):
                marks[ends[edge]] = 1
            for edge in range(first, end):
                low, high, shared = starts[ends[edge]], starts[ends[edge] + one], uint64(0)
                for k in range(uint64(low), uint64(high)):
                    shared += marks[ends[k]]
                out[edge] = float32(shared) / float32(uint32(end - first + high - low - shared))
            for edge in range(first, end):
                marks[ends[edge]] = 0


@untuned(256)
def jaccard_weights(data: Data) -> Case:
    links = _nearby_links(data, data.size(4000, 101), 16, 40)
    links.data[:] = 1
    starts, sources, ends = aligned(links.indptr), _rows_of_entries(links), aligned(links.indices)
    arrays = (starts, sources, ends, data.blank(ends.size))

    def by_product() -> Any:
        shared, degrees = (links @ links)[sources, ends], np.diff(starts)
        return shared / (degrees[sources] + degrees[ends] - shared)

    return Case(
        arrays,
        [Launch(jaccard_weights_kernel, (ends.size,), *arrays, ends.size)],
        reference=by_product,
        loops=partial(_jaccard_weights, starts.view(uint32), ends.view(uint32), arrays[-1], CORES),
        numpy=by_product,
    )


def _scramble(word: Any) -> Any:
    word = (word ^ word >> 16) * 0x045D9F3B
    word = (word ^ word >> 16) * 0x045D9F3B
    return word ^ word >> 16


@lw.kernel
def sample_neighbours_kernel(
    Starts: Tensor, Ends: Tensor, Seeds: Tensor, Out: Tensor, n: int
) -> None:
    """Reservoir sampling by a warp for each seed: a slot keeps the last edge that draws it."""
    i, lane = global_id(0) // WARP, lw.local_id(0) % WARP
    picks = lw.shared_memory(WARPS * FANOUT, dtype=lw.Int32) + lw.local_id(0) // WARP * FANOUT
    if i >= n:
        return
    first = Starts[Seeds[i]]
    degree = Starts[Seeds[i] + 1] - first
    if lane < FANOUT:
        picks[lane] = lane
    lw.simd_barrier()
    for k in range(FANOUT + lane, degree, WARP):
        slot = _scramble(lw.cast(first + k, lw.UInt32)) % (k + 1)
        if slot < FANOUT:
            lw.atomic_max(picks + slot, k)
    lw.simd_barrier()
    if lane < FANOUT:
        Out[i, lane] = Ends[first + picks[lane]] if lane < degree else -1


def _sample_neighbours(
    starts: ndarray, ends: ndarray, seeds: ndarray, out: ndarray, cores: int
) -> None:
    """Draws a vector of slots at a time, dividing in doubles. A spare slot takes the misses."""
    half, factor = uint32(16), uint32(0x045D9F3B)
    for part in prange(cores):
        slots, picks = np.empty(WARP, uint32), np.empty(FANOUT + 1, uint32)
        for i in range(seeds.size * part // cores, seeds.size * (part + 1) // cores):
            first = starts[seeds[i]]
            degree = starts[seeds[i] + 1] - first
            for slot in range(FANOUT):
                picks[slot] = first + slot
            for base in range(FANOUT, degree, WARP):
                for k in range(WARP):
                    word, count = uint32(first + base + k), float64(int32(base + k + 1))
                    word = uint32(uint32(word ^ word >> half) * factor)
                    word = uint32(uint32(word ^ word >> half) * factor)
                    draw = float64(uint32(word ^ word >> half))
                    slots[k] = int32(min(draw - count * np.floor((draw + 0.5) / count), FANOUT))
                for k in range(min(WARP, degree - base)):
                    picks[slots[k]] = first + base + k
            for slot in range(FANOUT):
                out[i, slot] = ends[picks[slot]] if slot < degree else -1


@untuned(WARP * WARPS, threads_meet=True)
def sample_neighbours(data: Data) -> Case:
    nodes, n = data.size((30_000, 12_000), (90, 37))
    degrees = np.exp(3.2 + data.normal(nodes)).astype(int32)
    starts = aligned(np.concatenate([[0], degrees.cumsum()]).astype(int32))
    ends = data.integers(nodes, starts[-1])
    seeds = aligned(data.random.permutation(nodes)[:n].astype(int32))
    arrays = (starts, ends, seeds, data.blank(n, FANOUT, dtype=int32))

    def reference() -> Any:
        samples = np.full((n, FANOUT), -1, int32)
        for k in range(degrees[seeds].max()):
            (rows,) = np.nonzero(degrees[seeds] > k)
            edges = starts[seeds[rows]] + k
            drawn = _scramble(edges.astype(uint32)) % (k + 1)
            slots = drawn if k >= FANOUT else np.full(rows.size, k)
            kept = slots < FANOUT
            samples[rows[kept], slots[kept]] = ends[edges[kept]]
        return samples

    return Case(
        arrays,
        [Launch(sample_neighbours_kernel, (n * WARP,), *arrays, n)],
        reference=reference,
        loops=partial(_sample_neighbours, *arrays, CORES),
    )
