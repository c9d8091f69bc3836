"""Walks along compressed rows: a product with a dense matrix, and a round of colouring."""

from functools import partial
from typing import Any

import numpy as np
from numpy import int32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

UNCOLOURED, COLOURS = -1, 12


@lw.kernel
def spmm_csr_kernel(
    Starts: Tensor, Columns: Tensor, Values: Tensor, X: Tensor, Out: Tensor, rows: int, dims: int
) -> None:
    d, row = global_id(0), global_id(1)
    if row < rows and d < dims:
        total = 0.0
        for j in range(Starts[row], Starts[row + 1]):
            total += Values[j] * X[Columns[j], d]
        Out[row, d] = total


def _spmm_csr(starts: ndarray, columns: ndarray, values: ndarray, x: ndarray, out: ndarray) -> None:
    for row in prange(len(out)):
        for d in range(x.shape[1]):
            out[row, d] = 0
        for j in range(uint64(starts[row]), uint64(starts[row + 1])):
            value, column = values[j], uint32(columns[j])
            for d in range(x.shape[1]):
                out[row, d] += value * x[column, d]


@tuned(32, 8)
def spmm_csr(data: Data) -> Case:
    rows, longest, dims = data.size((10_000, 32, 64), (43, 9, 37))
    starts = np.concatenate([[0], data.integers(longest + 1, rows).cumsum()]).astype(int32)
    columns, values = data.integers(rows, starts[-1]), data.normal(starts[-1])
    matrix = require("scipy.sparse").csr_array((values, columns, starts), (rows, rows))
    matrix.sum_duplicates()
    x = data.normal(rows, dims)
    arrays = (matrix.indptr, matrix.indices, matrix.data, x, data.blank(rows, dims))

    def library(torch: Any, starts: Any, columns: Any, values: Any, x: Any, out: Any) -> Any:
        return torch.nn.functional.embedding_bag(
            columns, x, starts, mode="sum", per_sample_weights=values, include_last_offset=True
        )

    return Case(
        arrays,
        [Launch(spmm_csr_kernel, (dims, rows), *arrays, rows, dims)],
        reference=lambda: matrix @ x.astype(np.float64),
        loops=partial(_spmm_csr, *arrays),
        torch=library,
        numpy=lambda: matrix @ x,
    )


@lw.kernel
def colour_round_kernel(
    Starts: Tensor, Targets: Tensor, Ranks: Tensor, Colours: Tensor, Out: Tensor, nodes: int
) -> None:
    u = global_id(0)
    if u >= nodes:
        return
    colour = Colours[u]
    if colour == UNCOLOURED:
        rank, taken, wins = Ranks[u], 0, True
        for edge in range(Starts[u], Starts[u + 1]):
            v = Targets[edge]
            if Colours[v] != UNCOLOURED:
                taken |= 1 << Colours[v]
            elif Ranks[v] > rank:
                wins = False
                break
        if wins:
            colour = 0
            while taken >> colour & 1:
                colour += 1
    Out[u] = colour


def _colour_round(
    starts: ndarray, targets: ndarray, ranks: ndarray, colours: ndarray, out: ndarray
) -> None:
    for u in prange(out.size):
        colour = colours[u]
        if colour == UNCOLOURED:
            rank, taken, wins = ranks[u], 0, True
            for edge in range(uint64(starts[u]), uint64(starts[u + 1])):
                v = uint32(targets[edge])
                other = colours[v]
                # One test, which seldom passes. Bit 0 collects the uncoloured neighbours.
                if (other == UNCOLOURED) & (ranks[v] > rank):
                    wins = False
                    break
                taken |= 1 << (other + 1)
            if wins:
                colour = 0
                while taken >> (colour + 1) & 1:
                    colour += 1
        out[u] = colour


@tuned(256)
def colour_round(data: Data) -> Case:
    """A node that outranks its uncoloured neighbours takes the lowest colour that is free."""
    nodes, edges = data.size((80_000, 400_000), (301, 900))
    pairs = (data.integers(nodes, edges), data.integers(nodes, edges))
    graph = require("scipy.sparse").csr_array((np.ones(edges), pairs), (nodes, nodes))
    graph = graph + graph.T
    ranks = aligned(data.random.permutation(nodes).astype(int32))
    colours = aligned(np.where(data.integers(2, nodes), data.integers(COLOURS, nodes), UNCOLOURED))
    arrays = (graph.indptr, graph.indices, ranks, colours, data.blank(nodes, dtype=int32))

    def reference() -> Any:
        u, v = graph.nonzero()
        waiting = colours == UNCOLOURED
        taken = np.zeros((nodes, COLOURS + 1), bool)
        taken[u[~waiting[v]], colours[v[~waiting[v]]]] = True
        wins = waiting.copy()
        wins[u[waiting[v] & (ranks[v] > ranks[u])]] = False
        return np.where(wins, taken.argmin(1), colours)

    return Case(
        arrays,
        [Launch(colour_round_kernel, (nodes,), *arrays, nodes)],
        reference=reference,
        loops=partial(_colour_round, *arrays),
    )
