"""Pieces of numerical solvers: a contraction, small factorisations, and steps of iterations."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

WARP, THREADS = 32, 256
ORDER, MATRICES_AT_ONCE = 6, 64
RELAXATION = 1.5


@lw.kernel
def doitgen_kernel(A: Tensor, C: Tensor, Out: Tensor, nr: int, nq: int, n: int) -> None:
    p, q, r = global_id(0), global_id(1), global_id(2)
    if p < n and q < nq and r < nr:
        Out[(r * nq + q) * n + p] = 0.0
        for s in range(n):
            Out[(r * nq + q) * n + p] += A[(r * nq + q) * n + s] * C[s * n + p]


def _doitgen(a: ndarray, c: ndarray, out: ndarray) -> None:
    """Four terms at a time, so that a row of sums is stored less often."""
    nr, nq, n = a.shape
    for r in prange(nr):
        for q in range(nq):
            row, sums = a[r, q], out[r, q]
            for p in range(n):
                sums[p] = 0
            for group in range(n // 4):
                s = 4 * group
                w, x, y, z = row[s], row[s + 1], row[s + 2], row[s + 3]
                for p in range(n):
                    sums[p] += w * c[s, p] + x * c[s + 1, p] + y * c[s + 2, p] + z * c[s + 3, p]
            for s in range(n - n % 4, n):
                for p in range(n):
                    sums[p] += row[s] * c[s, p]


@tuned(32, 8, 1)
def doitgen(data: Data) -> Case:
    """PolyBench's contraction of a tensor's last axis with a matrix."""
    nr, nq, n = sizes = data.size((40, 50, 128), (3, 11, 37))
    a, c, out = arrays = (data.normal(nr, nq, n), data.normal(n, n), data.blank(nr, nq, n))
    return Case(
        arrays,
        [Launch(doitgen_kernel, (n, nq, nr), a.ravel(), c.ravel(), out.ravel(), *sizes)],
        reference=lambda: a.astype(float64) @ c,
        loops=partial(_doitgen, *arrays),
        torch=lambda torch, a, c, out: torch.matmul(a, c, out=out),
        numpy=lambda: np.matmul(a.reshape(-1, n), c, out=out.reshape(-1, n)),
    )


@lw.kernel
def cholesky_batch_kernel(A: Tensor, Out: Tensor, count: int) -> None:
    """A thread for each matrix, which it factors in an array of its own."""
    m = global_id(0)
    if m >= count:
        return
    factor = lw.local_array(ORDER * ORDER)
    for i in range(ORDER):
        for j in range(i + 1):
            rest = A[m, i, j]
            for k in range(j):
                rest -= factor[i * ORDER + k] * factor[j * ORDER + k]
            if i == j:
                factor[i * ORDER + j] = math.sqrt(rest)
            else:
                factor[i * ORDER + j] = rest / factor[j * ORDER + j]
    for i in range(ORDER):
        for j in range(ORDER):
            Out[m, i, j] = factor[i * ORDER + j] if j <= i else 0.0


def _cholesky_batch(a: ndarray, out: ndarray) -> None:
    """Factors many matrices side by side."""
    for batch in prange((len(a) + MATRICES_AT_ONCE - 1) // MATRICES_AT_ONCE):
        first = batch * MATRICES_AT_ONCE
        source, target = a[first : first + MATRICES_AT_ONCE], out[first:]
        factor, count = np.empty((ORDER, ORDER, MATRICES_AT_ONCE), float32), len(source)
        for i in range(ORDER):
            for j in range(i + 1):
                for m in range(count):
                    factor[i, j, m] = source[m, i, j]
                for k in range(j):
                    for m in range(count):
                        factor[i, j, m] -= factor[i, k, m] * factor[j, k, m]
                if i == j:
                    for m in range(count):
                        factor[i, j, m] = np.sqrt(factor[i, j, m])
                else:
                    for m in range(count):
                        factor[i, j, m] /= factor[j, j, m]
        for m in range(count):
            for i in range(ORDER):
                for j in range(ORDER):
                    target[m, i, j] = factor[i, j, m] if j <= i else float32(0)


@tuned(128)
def cholesky_batch(data: Data) -> Case:
    count = data.size(30_000, 150)
    roots = data.normal(count, ORDER, ORDER)
    a = aligned(roots @ roots.transpose(0, 2, 1) + np.eye(ORDER, dtype=float32))
    arrays = (a, data.blank(count, ORDER, ORDER))
    return Case(
        arrays,
        [Launch(cholesky_batch_kernel, (count,), *arrays, count)],
        reference=lambda: np.linalg.cholesky(a.astype(float64)),
        loops=partial(_cholesky_batch, *arrays),
        torch=lambda torch, a, out: torch.linalg.cholesky_ex(a)[0],
        numpy=lambda: np.linalg.cholesky(a),
    )


@lw.kernel
def red_black_kernel(F: Tensor, U: Tensor, width: int, height: int, colour: int) -> None:
    x, y = global_id(0), global_id(1)
    if x < 1 or x >= width - 1 or y < 1 or y >= height - 1 or (x + y) % 2 != colour:
        return
    i = y * width + x
    balanced = 0.25 * (U[i - 1] + U[i + 1] + U[i - width] + U[i + width] - F[i])
    U[i] = U[i] + RELAXATION * (balanced - U[i])


def _red_black(f: ndarray, u: ndarray) -> None:
    height, width = u.shape
    for colour in range(2):
        for inner in prange(height - 2):
            y = np.int64(inner) + 1
            x = 1 + (y + 1 + colour) % 2
            row, above, below, source = u[y, x - 1 :], u[y - 1, x:], u[y + 1, x:], f[y, x:]
            for k in range((width - x) // 2):
                around = row[2 * k] + row[2 * k + 2] + above[2 * k] + below[2 * k]
                balanced = float32(0.25) * (around - source[2 * k])
                row[2 * k + 1] += float32(RELAXATION) * (balanced - row[2 * k + 1])


def _over_relax(f: Any, u: Any) -> Any:
    for y, x in ((1, 1), (2, 2), (1, 2), (2, 1)):
        rows, columns = slice(y, -1, 2), slice(x, -1, 2)
        across = u[rows, x - 1 : -2 : 2] + u[rows, x + 1 :: 2]
        down = u[y - 1 : -2 : 2, columns] + u[y + 1 :: 2, columns]
        balanced = 0.25 * (across + down - f[rows, columns])
        u[rows, columns] += RELAXATION * (balanced - u[rows, columns])
    return u


@tuned(16, 16)
def red_black(data: Data) -> Case:
    """A sweep of over-relaxation for Poisson's equation. The first call is the one checked."""
    height, width = data.size((1024, 1024), (20, 37))
    f, u = data.normal(height, width), data.normal(height, width)
    start = u.astype(float64)
    return Case(
        (f, u),
        [
            Launch(red_black_kernel, (width, height), f.ravel(), u.ravel(), width, height, colour)
            for colour in range(2)
        ],
        reference=lambda: _over_relax(f, start.copy()),
        loops=partial(_red_black, f, u),
        torch=lambda torch, f, u: _over_relax(f, u),
        fuses=True,
        traffic=3 * u.nbytes,
    )


def _warp_sum(value: Any) -> Any:
    offset = WARP // 2
    while offset > 0:
        value += lw.simd_shuffle_down(value, offset)
        offset //= 2
    return value


@lw.kernel
def cg_update_kernel(
    P: Tensor, Q: Tensor, X: Tensor, R: Tensor, Mean: Tensor, alpha: float, n: int
) -> None:
    sums = lw.shared_memory(THREADS // WARP)
    i, t = global_id(0), lw.local_id(0)
    square = 0.0
    if i < n:
        X[i] += alpha * P[i]
        residual = R[i] - alpha * Q[i]
        R[i] = residual
        square = residual * residual
    square = _warp_sum(square)
    if t % WARP == 0:
        sums[t // WARP] = square
    lw.barrier()
    if t < WARP:
        square = _warp_sum(sums[t] if t < THREADS // WARP else 0.0)
        if t == 0:
            lw.atomic_add(Mean + 0, square / n)


def _cg_update(p: ndarray, q: ndarray, x: ndarray, r: ndarray, mean: ndarray, alpha: float) -> None:
    step, total = float32(alpha), float32(0)
    for i in prange(p.size):
        x[i] += step * p[i]
        residual = r[i] - step * q[i]
        r[i] = residual
        total += residual * residual
    mean[0] += total / float32(p.size)


@tuned(THREADS, threads_meet=True)
def cg_update(data: Data) -> Case:
    """Conjugate gradients' step of the solution and the residual, and the latter's mean square.

    The three share one array, so that all are checked. The first call is the one checked.
    """
    n, alpha = data.size(2_000_000, 777), 0.25
    p, q, state = data.normal(n), data.normal(n), data.normal(2 * n + 1)
    state[-1] = 0
    start, (x, r, mean) = state.astype(float64), np.split(state, [n, 2 * n])
    blas = require("scipy.linalg.blas")

    def reference() -> Any:
        residual = start[n:-1] - alpha * q
        return np.concatenate([start[:n] + alpha * p, residual, [residual @ residual / n]])

    def by_blas() -> Any:
        blas.saxpy(p, x, a=alpha)
        blas.saxpy(q, r, a=-alpha)
        mean[0] += blas.sdot(r, r) / n
        return state

    def library(torch: Any, p: Any, q: Any, state: Any) -> Any:
        state[:n].add_(p, alpha=alpha)
        residual = state[n:-1].sub_(q, alpha=alpha)
        state[-1:].add_(residual @ residual / n)
        return state

    return Case(
        (p, q, state),
        [Launch(cg_update_kernel, (n,), p, q, x, r, mean, alpha, n)],
        reference=reference,
        loops=partial(_cg_update, p, q, x, r, mean, alpha),
        torch=library,
        fuses=True,
        numpy=by_blas,
        traffic=6 * p.nbytes,
    )


@lw.kernel
def spmv_coo_kernel(
    Rows: Tensor, Columns: Tensor, Values: Tensor, X: Tensor, Y: Tensor, entries: int
) -> None:
    i = global_id(0)
    if i < entries:
        lw.atomic_add(Y + Rows[i], Values[i] * X[Columns[i]])


def _spmv_coo(
    rows: ndarray, columns: ndarray, values: ndarray, x: ndarray, y: ndarray, cores: int
) -> None:
    """The entries are sorted by row, so each core finds those of its own rows."""
    for part in prange(cores):
        first = np.searchsorted(rows, y.size * part // cores)
        end = np.searchsorted(rows, y.size * (part + 1) // cores)
        row, column, value = rows[first:end], columns[first:end], values[first:end]
        for i in range(row.size):
            y[uint32(row[i])] += value[i] * x[uint32(column[i])]


@tuned(256)
def spmv_coo(data: Data) -> Case:
    """A thread for each entry of a banded matrix in coordinate form."""
    n, entries, band = data.size((80_000, 800_000, 2000), (90, 700, 20))
    rows = aligned(np.sort(data.integers(n, entries)))
    columns = aligned(((rows + data.integers(band, entries) - band // 2) % n).astype(int32))
    values, x = data.normal(entries), data.normal(n)
    arrays = (rows, columns, values, x, data.zeros(n))
    matrix = require("scipy.sparse").coo_array((values, (rows, columns)), (n, n))

    def library(torch: Any, rows: Any, columns: Any, values: Any, x: Any, y: Any) -> Any:
        return y.index_add_(0, rows, x.index_select(0, columns).mul_(values))

    return Case(
        arrays,
        [Launch(spmv_coo_kernel, (entries,), *arrays, entries)],
        reference=lambda: np.bincount(rows, values.astype(float64) * x[columns], n),
        loops=partial(_spmv_coo, *arrays, CORES),
        torch=library,
        numpy=lambda: matrix @ x,
    )
