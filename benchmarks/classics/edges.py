"""Passes over stored edges: a product with padded rows, and a round of shortest paths."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float64, int32, int64, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

STRIP = 1024
UNREACHED = 2**30


@lw.kernel
def spmv_ell_kernel(
    Columns: Tensor, Values: Tensor, X: Tensor, Out: Tensor, rows: int, slots: int
) -> None:
    """Rows are padded with zeros to one length, and stored slot by slot."""
    row = global_id(0)
    if row < rows:
        total = 0.0
        for slot in range(slots):
            value = Values[slot * rows + row]
            if value != 0.0:
                total += value * X[Columns[slot * rows + row]]
        Out[row] = total


def _spmv_ell(columns: ndarray, values: ndarray, x: ndarray, out: ndarray) -> None:
    """A strip of sums stays in the cache. Padding is multiplied, which is cheaper than a branch."""
    for strip in prange((out.size + STRIP - 1) // STRIP):
        first = STRIP * strip
        sums = out[first : first + STRIP]
        sums[:] = 0
        for slot in range(len(values)):
            places, weights = columns[slot, first:], values[slot, first:]
            for row in range(sums.size):
                sums[row] += weights[row] * x[uint32(places[row])]


@tuned(256)
def spmv_ell(data: Data) -> Case:
    """A banded matrix whose rows fill from half to all of their slots."""
    rows, slots = data.size((100_000, 16), (301, 7))
    near = np.arange(rows) + data.integers(2001, slots, rows) - 1000
    used = np.arange(slots)[:, None] < slots - data.integers(slots // 2 + 1, rows)
    columns = aligned((np.sort(near % rows, axis=0) * used).astype(int32))
    values, x = aligned(data.uniform(0.1, 1, slots, rows) * used), data.normal(rows)
    arrays = (columns, values, x, data.blank(rows))
    entries = (values[used], (used.nonzero()[1].astype(int32), columns[used]))
    matrix = require("scipy.sparse").csr_array(entries, (rows, rows))

    def library(torch: Any, columns: Any, values: Any, x: Any, out: Any) -> Any:
        if torch.compiler.is_compiling():
            return (values * x[columns]).sum(0)
        parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(*parts, (rows, rows), check_invariants=False) @ x

    return Case(
        arrays,
        [Launch(spmv_ell_kernel, (rows,), *(each.ravel() for each in arrays), rows, slots)],
        reference=lambda: matrix @ x.astype(float64),
        loops=partial(_spmv_ell, *arrays),
        torch=library,
        fuses=True,
        numpy=lambda: matrix @ x,
    )


@lw.kernel
def copy_distances_kernel(Old: Tensor, New: Tensor, nodes: int) -> None:
    node = global_id(0)
    if node < nodes:
        New[node] = Old[node]


@lw.kernel
def bellman_ford_kernel(
    Sources: Tensor, Targets: Tensor, Lengths: Tensor, Old: Tensor, New: Tensor, edges: int
) -> None:
    edge = global_id(0)
    if edge < edges:
        distance = Old[Sources[edge]]
        if distance != UNREACHED:
            lw.atomic_min(New + Targets[edge], distance + Lengths[edge])


def _bellman_ford(
    sources: ndarray, targets: ndarray, lengths: ndarray, old: ndarray, new: ndarray, cores: int
) -> None:
    """Each thread lowers its own copy. A path from an unreached node is too long to win."""
    edges, copies = sources.size, np.empty((cores, old.size), int32)
    for part in prange(cores):
        own = copies[part]
        for node in range(old.size):
            own[node] = old[node]
        for edge in range(uint64(edges * part // cores), uint64(edges * (part + 1) // cores)):
            target = uint32(targets[edge])
            own[target] = min(own[target], int32(old[uint32(sources[edge])] + lengths[edge]))
    for other in range(cores):
        least = new if other else old
        for node in range(old.size):
            new[node] = min(least[node], copies[other, node])


@tuned(256)
def bellman_ford(data: Data) -> Case:
    """The first round that starts with half of the nodes reached. Edges are sorted by source."""
    nodes, edges = data.size((100_000, 800_000), (101, 701))
    sources, targets = aligned(np.sort(data.integers(nodes, edges))), data.integers(nodes, edges)
    lengths, wide_targets = aligned(1 + data.integers(100, edges)), targets.astype(int64)

    def relax(old: ndarray) -> ndarray:
        new = old.copy()
        np.minimum.at(new, wide_targets, old.take(sources) + lengths)
        return new

    old = aligned(np.full(nodes, UNREACHED, int32))
    old[sources[0]] = 0
    while np.mean(old < UNREACHED) < 0.5:
        old[:] = relax(old)
    arrays = (sources, targets, lengths, old, data.blank(nodes, dtype=int32))

    def library(torch: Any, sources: Any, targets: Any, lengths: Any, old: Any, new: Any) -> Any:
        offers = old.index_select(0, sources) + lengths
        return old.scatter_reduce(0, torch.from_numpy(wide_targets), offers, "amin")

    return Case(
        arrays,
        [
            Launch(copy_distances_kernel, (nodes,), old, arrays[-1], nodes),
            Launch(bellman_ford_kernel, (edges,), *arrays, edges),
        ],
        reference=partial(relax, old),
        loops=partial(_bellman_ford, *arrays, CORES),
        torch=library,
        numpy=partial(relax, old),
    )
