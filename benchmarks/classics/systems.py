"""Linear systems and factors: BiCG's products, small inverses, a sparse solve, a sparse tensor."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

ORDER = 16
RANK = 32


@lw.kernel
def bicg_rows_kernel(A: Tensor, P: Tensor, Out: Tensor, n: int) -> None:
    i = global_id(0)
    if i < n:
        total = 0.0
        for j in range(n):
            total += A[i, j] * P[j]
        Out[0, i] = total


@lw.kernel
def bicg_columns_kernel(A: Tensor, R: Tensor, Out: Tensor, n: int) -> None:
    j = global_id(0)
    if j < n:
        total = 0.0
        for i in range(n):
            total += R[i] * A[i, j]
        Out[1, j] = total


def _bicg(a: ndarray, p: ndarray, r: ndarray, out: ndarray, parts: int) -> None:
    """Both products in one pass over the matrix."""
    n = p.size
    sums = np.empty((parts, n), float32)
    for part in prange(parts):
        own = sums[part]
        own[:] = 0
        for i in range(part * n // parts, (part + 1) * n // parts):
            row, weight, total = a[i], r[i], float32(0)
            for j in range(n):
                total += row[j] * p[j]
                own[j] += weight * row[j]
            out[0, i] = total
    for j in range(n):
        column = float32(0)
        for k in range(parts):
            column += sums[k, j]
        out[1, j] = column


@untuned(256)
def bicg(data: Data) -> Case:
    n = data.size(1800, 45)
    a, p, r, out = data.normal(n, n), data.normal(n), data.normal(n), data.blank(2, n)
    return Case(
        (a, p, r, out),
        [
            Launch(bicg_rows_kernel, (n,), a, p, out, n),
            Launch(bicg_columns_kernel, (n,), a, r, out, n),
        ],
        reference=lambda: np.stack([a @ p.astype(float64), r.astype(float64) @ a]),
        loops=partial(_bicg, a, p, r, out, CORES),
        torch=lambda torch, a, p, r, out: torch.stack([a @ p, r @ a]),
        numpy=lambda: np.stack([a @ p, r @ a]),
    )


@lw.kernel
def invert_batch_kernel(A: Tensor, Out: Tensor) -> None:
    """Gauss-Jordan elimination, with a block for each matrix and a thread for each element."""
    matrix, column, row = lw.program_id(0), lw.local_id(0), lw.local_id(1)
    tile = lw.shared_memory(ORDER * ORDER)
    tile[row * ORDER + column] = A[matrix, row, column]
    lw.barrier()
    for k in range(ORDER):
        top = (1.0 if column == k else tile[k * ORDER + column]) / tile[k * ORDER + k]
        own = 0.0 if column == k else tile[row * ORDER + column]
        factor = tile[row * ORDER + k]
        lw.barrier()
        tile[row * ORDER + column] = top if row == k else own - factor * top
        lw.barrier()
    Out[matrix, row, column] = tile[row * ORDER + column]


def _invert_batch(a: ndarray, out: ndarray) -> None:
    """Sixteen matrices side by side, since a row is too short for a loop of vectors."""
    for batch in prange((len(a) + 15) // 16):
        source, target = a[batch * 16 : batch * 16 + 16], out[batch * 16 :]
        count = len(source)
        tile, top = np.empty((ORDER, ORDER, 16), float32), np.empty((ORDER, 16), float32)
        factors = np.empty(16, float32)
        for m in range(16):
            matrix = source[min(m, count - 1)]
            for row in range(ORDER):
                for column in range(ORDER):
                    tile[row, column, m] = matrix[row, column]
        for k in range(ORDER):
            for m in range(16):
                factors[m], tile[k, k, m] = float32(1) / tile[k, k, m], 1
            for column in range(ORDER):
                for m in range(16):
                    top[column, m] = tile[k, column, m] = tile[k, column, m] * factors[m]
            for row in range(ORDER):
                if row != k:
                    for m in range(16):
                        factors[m], tile[row, k, m] = tile[row, k, m], 0
                    for column in range(ORDER):
                        for m in range(16):
                            tile[row, column, m] -= factors[m] * top[column, m]
        for m in range(count):
            for row in range(ORDER):
                for column in range(ORDER):
                    target[m, row, column] = tile[row, column, m]


@untuned(ORDER, ORDER, threads_meet=True)
def invert_batch(data: Data) -> Case:
    """The diagonals dominate, so no rows need to be exchanged."""
    count = data.size(1000, 3)
    a = aligned(data.uniform(-1, 1, count, ORDER, ORDER) + ORDER * np.eye(ORDER, dtype=float32))
    arrays = (a, data.blank(count, ORDER, ORDER))
    return Case(
        arrays,
        [Launch(invert_batch_kernel, (count * ORDER, ORDER), *arrays)],
        reference=lambda: np.linalg.inv(a.astype(float64)),
        loops=partial(_invert_batch, *arrays),
        torch=lambda torch, a, out: torch.linalg.inv(a),
        numpy=lambda: np.linalg.inv(a),
    )


@lw.kernel
def level_solve_kernel(
    Starts: Tensor, Columns: Tensor, Values: Tensor, B: Tensor, X: Tensor, first: int, end: int
) -> None:
    """One level of a sparse lower triangle. Each row's last entry is its diagonal."""
    row = first + global_id(0)
    if row >= end:
        return
    total, last = B[row], Starts[row + 1] - 1
    for k in range(Starts[row], last):
        total -= Values[k] * X[Columns[k]]
    X[row] = total / Values[last]


def _level_solve(
    starts: ndarray, columns: ndarray, values: ndarray, b: ndarray, x: ndarray, levels: ndarray
) -> None:
    for level in range(levels.size - 1):
        for row in prange(levels[level], levels[level + 1]):
            total, last = b[row], uint32(starts[row + 1] - 1)
            for k in range(uint32(starts[row]), last):
                total -= values[k] * x[uint32(columns[k])]
            x[row] = total / values[last]


@untuned(256)
def level_solve(data: Data) -> Case:
    """The rows are sorted by level, and each depends on earlier levels alone."""
    depth, width = data.size((12, 8000), (4, 40))
    sizes = width // 2 + data.integers(width, depth)
    levels = np.concatenate([[0], sizes.cumsum()])
    n, firsts = int(levels[-1]), np.repeat(levels[:-1], sizes)
    rows = np.repeat(np.arange(n), np.where(firsts > 0, 1 + data.integers(10, n), 0))
    earlier = data.random.integers(np.maximum(firsts[rows] - 2 * width, 0), firsts[rows])
    sparse, solvers = require("scipy.sparse"), require("scipy.sparse.linalg")
    below = sparse.csr_matrix((data.uniform(-0.3, 0.3, rows.size), (rows, earlier)), (n, n))
    matrix = (below + sparse.diags(data.uniform(1, 2, n))).tocsr().sorted_indices()
    b, x = data.normal(n), data.blank(n)
    arrays = (aligned(matrix.indptr), aligned(matrix.indices), aligned(matrix.data), b, x)
    return Case(
        arrays,
        [
            Launch(level_solve_kernel, (size,), *arrays, first, first + size)
            for first, size in zip(levels[:-1].tolist(), sizes.tolist(), strict=True)
        ],
        reference=lambda: solvers.spsolve_triangular(matrix.astype(float64), b.astype(float64)),
        loops=partial(_level_solve, *arrays, levels),
        numpy=lambda: solvers.spsolve_triangular(matrix, b),
    )


@lw.kernel
def mttkrp_kernel(
    Places: Tensor, Values: Tensor, B: Tensor, C: Tensor, Out: Tensor, n: int
) -> None:
    """A sparse tensor times the Khatri-Rao product of two factors, as in CP decomposition."""
    r, entry = global_id(0), global_id(1)
    if r < RANK and entry < n:
        i, j, k = Places[0, entry], Places[1, entry], Places[2, entry]
        lw.atomic_add(Out + i * RANK + r, Values[entry] * B[j, r] * C[k, r])


def _mttkrp(
    places: ndarray, values: ndarray, b: ndarray, c: ndarray, out: ndarray, parts: int
) -> None:
    """The entries are sorted by row, so each core takes whole rows."""
    for part in prange(parts):
        first = np.searchsorted(places[0], part * len(out) // parts)
        end = np.searchsorted(places[0], (part + 1) * len(out) // parts)
        for entry in range(first, end):
            i, j, k = uint32(places[0, entry]), uint32(places[1, entry]), uint32(places[2, entry])
            value = values[entry]
            for r in range(out.shape[1]):
                out[i, r] += value * b[j, r] * c[k, r]


@untuned(RANK, 8)
def mttkrp(data: Data) -> Case:
    n, side = data.size((80_000, 2000), (101, 9))
    places, values = data.integers(side, 3, n), data.normal(n)
    places[0].sort()
    b, c, sparse = data.normal(side, RANK), data.normal(side, RANK), require("scipy.sparse")
    arrays = (places, values, b, c, data.zeros(side, RANK))
    by_rows = sparse.csr_matrix((values, (places[0], np.arange(n))), (side, n))

    def reference() -> Any:
        sums = np.zeros((side, RANK))
        np.add.at(sums, places[0], values.astype(float64)[:, None] * b[places[1]] * c[places[2]])
        return sums

    def formula(torch: Any, places: Any, values: Any, b: Any, c: Any, out: Any) -> Any:
        terms = values[:, None] * b.index_select(0, places[1]) * c.index_select(0, places[2])
        return out.index_add_(0, places[0], terms)

    return Case(
        arrays,
        [Launch(mttkrp_kernel, (RANK, n), *arrays, n)],
        reference=reference,
        loops=partial(_mttkrp, *arrays, CORES),
        torch=formula,
        fuses=True,
        numpy=lambda: by_rows @ (b.take(places[1], 0) * c.take(places[2], 0)),
    )
