"""Sparse matrices and graphs: loops whose bounds come from memory, and scattered sums."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import require
from lanewise import Tensor


@lw.kernel
def spmv_csr_kernel(
    Starts: Tensor, Columns: Tensor, Values: Tensor, X: Tensor, Y: Tensor, rows: int
) -> None:
    row = global_id(0)
    if row < rows:
        total = 0.0
        for j in range(Starts[row], Starts[row + 1]):
            total += Values[j] * X[Columns[j]]
        Y[row] = total


@lw.kernel
def spmv_warp_kernel(
    Starts: Tensor, Columns: Tensor, Values: Tensor, X: Tensor, Y: Tensor, rows: int
) -> None:
    row, lane = global_id(0) // 32, lw.local_id(0) % 32
    if row < rows:
        total = 0.0
        for j in range(Starts[row] + lane, Starts[row + 1], 32):
            total += Values[j] * X[Columns[j]]
        offset = 16
        while offset > 0:
            total += lw.simd_shuffle_down(total, offset)
            offset //= 2
        if lane == 0:
            Y[row] = total


def _spmv(starts: ndarray, columns: ndarray, values: ndarray, x: ndarray, y: ndarray) -> None:
    for row in prange(y.size):
        total = float32(0)
        for j in range(uint64(starts[row]), uint64(starts[row + 1])):
            total += values[j] * x[uint32(columns[j])]
        y[row] = total


def _spmv_case(data: Data, kernel: Any, threads_of_a_row: int, rows: int, longest: int) -> Case:
    lengths = data.integers(longest + 1, rows)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(int32)
    columns, values = data.integers(rows, starts[-1]), data.normal(starts[-1])
    x, y = data.normal(rows), data.blank(rows)
    matrix = require("scipy.sparse").csr_array((values, columns, starts), (rows, rows))
    matrix.sort_indices()
    arrays = (matrix.indptr, matrix.indices, matrix.data, x, y)

    def library(torch: Any, starts: Any, columns: Any, values: Any, x: Any, y: Any) -> Any:
        csr = torch.sparse_csr_tensor(starts, columns, values, (rows, rows), check_invariants=False)
        return torch.mv(csr, x, out=y)

    return Case(
        arrays,
        [Launch(kernel, (rows * threads_of_a_row,), *arrays, rows)],
        reference=lambda: matrix @ x.astype(np.float64),
        loops=partial(_spmv, *arrays),
        torch=library,
        numpy=lambda: matrix @ x,
    )


@tuned(256)
def spmv_csr(data: Data) -> Case:
    return _spmv_case(data, spmv_csr_kernel, 1, *data.size((100_000, 32), (300, 20)))


@tuned(256, threads_meet=True)
def spmv_warp(data: Data) -> Case:
    return _spmv_case(data, spmv_warp_kernel, 32, *data.size((15_000, 256), (101, 80)))


@lw.kernel
def triangle_count_kernel(Starts: Tensor, Targets: Tensor, Out: Tensor, nodes: int) -> None:
    u = global_id(0)
    if u >= nodes:
        return
    found = 0
    for edge in range(Starts[u], Starts[u + 1]):
        v = Targets[edge]
        i, j = Starts[u], Starts[v]
        while i < Starts[u + 1] and j < Starts[v + 1]:
            a, b = Targets[i], Targets[j]
            if a == b:
                found += 1
            if a <= b:
                i += 1
            if b <= a:
                j += 1
    Out[u] = found


def _triangle_count(starts: ndarray, targets: ndarray, out: ndarray) -> None:
    """The kernel's merge, without its branches."""
    for u in prange(out.size):
        first, end, found = uint64(starts[u]), uint64(starts[u + 1]), 0
        for edge in range(first, end):
            v = targets[edge]
            i, j, last = first, uint64(starts[v]), uint64(starts[v + 1])
            while i < end and j < last:
                a, b = targets[i], targets[j]
                found += a == b
                i += uint64(a <= b)
                j += uint64(b <= a)
        out[u] = found


@tuned(256)
def triangle_count(data: Data) -> Case:
    nodes, degree = data.size((20_000, 10), (300, 6))
    # Each edge leads to a later node nearby, so that each triangle is found once.
    sources = data.integers(nodes, nodes * degree)
    ends = sources + 1 + data.integers(6 * degree, sources.size)
    edges = (sources[ends < nodes], ends[ends < nodes])
    graph = require("scipy.sparse").csr_array((np.ones_like(edges[0]), edges), (nodes, nodes))
    graph.sum_duplicates()
    graph.data[:] = 1
    arrays = (graph.indptr, graph.indices, data.blank(nodes, dtype=int32))

    def by_product() -> Any:
        return (graph @ graph).multiply(graph).sum(1)

    return Case(
        arrays,
        [Launch(triangle_count_kernel, (nodes,), *arrays, nodes)],
        reference=by_product,
        loops=partial(_triangle_count, *arrays),
        numpy=by_product,
    )


def _summed_rows(rows: ndarray, values: ndarray, shape: tuple[int, ...]) -> ndarray:
    sums = np.zeros(shape)
    np.add.at(sums, rows, values.astype(np.float64))
    return sums


@lw.kernel
def embedding_gradient_kernel(
    Tokens: Tensor, Gradient: Tensor, Table: Tensor, n: int, dims: int
) -> None:
    d, i = global_id(0), global_id(1)
    if i < n and d < dims:
        lw.atomic_add(Table + Tokens[i] * dims + d, Gradient[i, d])


def _embedding_gradient(tokens: ndarray, gradient: ndarray, table: ndarray, cores: int) -> None:
    """Each core owns a range of the table's rows."""
    for part in prange(cores):
        first, end = len(table) * part // cores, len(table) * (part + 1) // cores
        for i in range(tokens.size):
            row = tokens[i]
            if first <= row < end:
                for d in range(table.shape[1]):
                    table[row, d] += gradient[i, d]


@tuned(32, 8)
def embedding_gradient(data: Data) -> Case:
    n, words, dims = data.size((16_000, 50_000, 128), (150, 40, 45))
    tokens, gradient = data.integers(words, n, dtype=np.int64), data.normal(n, dims)
    table = data.zeros(words, dims)
    return Case(
        (tokens, gradient, table),
        [Launch(embedding_gradient_kernel, (dims, n), tokens, gradient, table, n, dims)],
        reference=lambda: _summed_rows(tokens, gradient, table.shape),
        loops=partial(_embedding_gradient, tokens, gradient, table, CORES),
        torch=lambda torch, tokens, gradient, table: table.index_add_(0, tokens, gradient),
        traffic=tokens.nbytes + gradient.nbytes + 2 * np.unique(tokens).size * table[0].nbytes,
    )


@lw.kernel
def scatter_messages_kernel(
    Sources: Tensor, Targets: Tensor, Weights: Tensor, X: Tensor, Out: Tensor, edges: int, dims: int
) -> None:
    i = global_id(0)
    if i >= edges * dims:
        return
    edge, d = i // dims, i % dims
    Out[Targets[edge] * dims + d] += Weights[edge] * X[Sources[edge] * dims + d]


def _scatter_messages(
    sources: ndarray, targets: ndarray, weights: ndarray, x: ndarray, out: ndarray, cores: int
) -> None:
    """Each core owns a range of the nodes."""
    for part in prange(cores):
        first, end = len(out) * part // cores, len(out) * (part + 1) // cores
        for edge in range(targets.size):
            source, target, weight = sources[edge], targets[edge], weights[edge]
            if first <= target < end:
                for d in range(x.shape[1]):
                    out[target, d] += weight * x[source, d]


@tuned(256)
def scatter_messages(data: Data) -> Case:
    edges, nodes, dims = data.size((100_000, 20_000, 64), (200, 30, 21))
    sources, targets = data.integers(nodes, edges), data.integers(nodes, edges)
    weights, x, out = data.normal(edges), data.normal(nodes, dims), data.zeros(nodes, dims)
    graph = require("scipy.sparse").coo_array((weights, (targets, sources)), (nodes, nodes))
    edge_list = (sources, targets, weights)

    def library(torch: Any, sources: Any, targets: Any, weights: Any, x: Any, out: Any) -> Any:
        return out.index_add_(0, targets.long(), x.index_select(0, sources).mul_(weights[:, None]))

    return Case(
        (*edge_list, x, out),
        [
            Launch(
                scatter_messages_kernel,
                (edges * dims,),
                *edge_list,
                x.ravel(),
                out.ravel(),
                edges,
                dims,
            )
        ],
        reference=lambda: _summed_rows(targets, x[sources] * weights[:, None], out.shape),
        loops=partial(_scatter_messages, *edge_list, x, out, CORES),
        torch=library,
        numpy=lambda: graph @ x,
        traffic=3 * weights.nbytes
        + (np.unique(sources).size + 2 * np.unique(targets).size) * x[0].nbytes,
    )
