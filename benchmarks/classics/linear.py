"""Dense linear algebra: a rank-two update, a symmetric product, and two kinds of system."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, ndarray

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

ALPHA, BETA = 1.5, 1.25
ORDER = 16
BATCH = 128


@lw.kernel
def gemver_update_kernel(A: Tensor, U: Tensor, V: Tensor, B: Tensor, n: int) -> None:
    j, i = global_id(0), global_id(1)
    if i < n and j < n:
        B[i, j] = A[i, j] + U[0, i] * V[0, j] + U[1, i] * V[1, j]


@lw.kernel
def gemver_columns_kernel(B: Tensor, Y: Tensor, Z: Tensor, X: Tensor, n: int) -> None:
    j = global_id(0)
    if j < n:
        total = 0.0
        for i in range(n):
            total += B[i, j] * Y[i]
        X[j] = BETA * total + Z[j]


@lw.kernel
def gemver_rows_kernel(B: Tensor, X: Tensor, Out: Tensor, n: int) -> None:
    i = global_id(0)
    if i < n:
        total = 0.0
        for j in range(n):
            total += B[i, j] * X[j]
        Out[i] = ALPHA * total


def _gemver(
    a: ndarray, u: ndarray, v: ndarray, y: ndarray, z: ndarray, b: ndarray, out: ndarray, cores: int
) -> None:
    """A row goes into its core's column sums as soon as it is updated."""
    n = out.size
    sums, x = np.zeros((cores, n), float32), np.empty(n, float32)
    for part in prange(cores):
        for i in range(n * part // cores, n * (part + 1) // cores):
            first, second, weight = u[0, i], u[1, i], y[i]
            for j in range(n):
                b[i, j] = a[i, j] + first * v[0, j] + second * v[1, j]
            for j in range(n):
                sums[part, j] += weight * b[i, j]
    for j in range(n):
        x[j] = z[j]
    for copy in range(cores):
        for j in range(n):
            x[j] += float32(BETA) * sums[copy, j]
    for row in prange(n):
        total = float32(0)
        for j in range(n):
            total += b[row, j] * x[j]
        out[row] = float32(ALPHA) * total


@untuned(256, 1)
def gemver(data: Data) -> Case:
    n = data.size(1200, 37)
    a, u, v = data.normal(n, n), data.normal(2, n), data.normal(2, n)
    y, z, b, x, out = data.normal(n), data.normal(n), data.blank(n, n), data.blank(n), data.blank(n)
    arrays = (a, u, v, y, z, b, out)

    def by_products(a: ndarray) -> Any:
        updated = u.T.astype(a.dtype) @ v
        updated += a
        return ALPHA * (updated @ (BETA * (y @ updated) + z))

    def library(torch: Any, a: Any, u: Any, v: Any, y: Any, z: Any, b: Any, out: Any) -> Any:
        torch.addmm(a, u.T, v, out=b)
        return ALPHA * (b @ torch.addmv(z, b.T, y, alpha=BETA))

    return Case(
        arrays,
        [
            Launch(gemver_update_kernel, (n, n), a, u, v, b, n),
            Launch(gemver_columns_kernel, (n, 1), b, y, z, x, n),
            Launch(gemver_rows_kernel, (n, 1), b, x, out, n),
        ],
        reference=lambda: by_products(a.astype(float64)),
        loops=partial(_gemver, *arrays, CORES),
        torch=library,
        numpy=lambda: by_products(a),
    )


@lw.kernel
def symm_kernel(A: Tensor, B: Tensor, C: Tensor, Out: Tensor, m: int, n: int) -> None:
    """Only the lower triangle of the symmetric matrix is stored."""
    j, i = global_id(0), global_id(1)
    if i < m and j < n:
        total = 0.0
        for k in range(m):
            total += (A[i, k] if k <= i else A[k, i]) * B[k, j]
        Out[i, j] = ALPHA * total + BETA * C[i, j]


def _symm(a: ndarray, b: ndarray, c: ndarray, out: ndarray) -> None:
    m, n = out.shape
    for i in prange(m):
        for j in range(n):
            out[i, j] = float32(BETA) * c[i, j]
        for k in range(m):
            factor = float32(ALPHA) * (a[i, k] if k <= i else a[k, i])
            for j in range(n):
                out[i, j] += factor * b[k, j]


@untuned(32, 8)
def symm(data: Data) -> Case:
    m, n = data.size((300, 400), (13, 37))
    a, b, c = aligned(np.tril(data.normal(m, m))), data.normal(m, n), data.normal(m, n)
    arrays, blas = (a, b, c, data.blank(m, n)), require("scipy.linalg.blas")

    def library(torch: Any, a: Any, b: Any, c: Any, out: Any) -> Any:
        return torch.addmm(c, a + a.tril(-1).T, b, beta=BETA, alpha=ALPHA, out=out)

    return Case(
        arrays,
        [Launch(symm_kernel, (n, m), *arrays, m, n)],
        reference=lambda: ALPHA * (a + np.tril(a, -1).T).astype(float64) @ b + BETA * c,
        loops=partial(_symm, *arrays),
        torch=library,
        numpy=lambda: blas.ssymm(ALPHA, a.T, b.T, BETA, c.T, side=1).T,
    )


@lw.kernel
def forward_substitution_kernel(L: Tensor, B: Tensor, X: Tensor, m: int, n: int) -> None:
    """A thread for each right-hand side of a lower triangular system."""
    j = global_id(0)
    if j >= n:
        return
    for i in range(m):
        rest = B[i, j]
        for k in range(i):
            rest -= L[i, k] * X[k, j]
        X[i, j] = rest / L[i, i]


def _forward_substitution(lower: ndarray, b: ndarray, x: ndarray) -> None:
    """A batch of right-hand sides side by side."""
    m, n = x.shape
    for batch in prange((n + BATCH - 1) // BATCH):
        first = batch * BATCH
        count = min(BATCH, n - first)
        solved, rest = np.empty((m, BATCH), float32), np.zeros(BATCH, float32)
        for i in range(m):
            source, target = b[i, first:], x[i, first:]
            for j in range(count):
                rest[j] = source[j]
            for k in range(i):
                factor = lower[i, k]
                for j in range(BATCH):
                    rest[j] -= factor * solved[k, j]
            scale = float32(1) / lower[i, i]
            for j in range(BATCH):
                solved[i, j] = rest[j] * scale
            for j in range(count):
                target[j] = solved[i, j]


@untuned(256)
def forward_substitution(data: Data) -> Case:
    m, n = data.size((64, 9000), (9, 301))
    lower = aligned(np.tril(data.normal(m, m), -1) / m + np.diag(data.uniform(1, 2, m)))
    b, blas = data.normal(m, n), require("scipy.linalg.blas")
    arrays = (lower, b, data.blank(m, n))

    def library(torch: Any, lower: Any, b: Any, x: Any) -> Any:
        return torch.linalg.solve_triangular(lower, b, upper=False, out=x)

    return Case(
        arrays,
        [Launch(forward_substitution_kernel, (n,), *arrays, m, n)],
        reference=lambda: np.linalg.solve(lower.astype(float64), b),
        loops=partial(_forward_substitution, *arrays),
        torch=library,
        numpy=lambda: blas.strsm(1.0, lower.T, b.T, side=1).T,
    )


@lw.kernel
def levinson_durbin_kernel(Lags: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each frame of sound finds a linear predictor from its autocorrelation."""
    i = global_id(0)
    if i >= n:
        return
    weights, previous = lw.local_array(ORDER), lw.local_array(ORDER)
    error = Lags[i, 0]
    for k in range(ORDER):
        rest = Lags[i, k + 1]
        for j in range(k):
            rest -= weights[j] * Lags[i, k - j]
            previous[j] = weights[j]
        reflection = rest / error
        for j in range(k):
            weights[j] = previous[j] - reflection * previous[k - 1 - j]
        weights[k] = reflection
        error *= 1.0 - reflection * reflection
    for k in range(ORDER):
        Out[i, k] = weights[k]


def _levinson_durbin(lags: ndarray, out: ndarray) -> None:
    """A batch of frames side by side."""
    for batch in prange((len(out) + BATCH - 1) // BATCH):
        source, target = lags[batch * BATCH : batch * BATCH + BATCH], out[batch * BATCH :]
        mine, count = np.empty((ORDER + 1, BATCH), float32), len(source)
        weights, previous = np.empty((ORDER, BATCH), float32), np.empty((ORDER, BATCH), float32)
        error, reflection = np.empty(BATCH, float32), np.empty(BATCH, float32)
        for i in range(count):
            error[i] = source[i, 0]
            for k in range(ORDER + 1):
                mine[k, i] = source[i, k]
        for k in range(ORDER):
            for i in range(count):
                reflection[i] = mine[k + 1, i]
            for j in range(k):
                for i in range(count):
                    reflection[i] -= weights[j, i] * mine[k - j, i]
                    previous[j, i] = weights[j, i]
            for i in range(count):
                reflection[i] /= error[i]
                weights[k, i] = reflection[i]
                error[i] *= float32(1) - reflection[i] * reflection[i]
            for j in range(k):
                for i in range(count):
                    weights[j, i] = previous[j, i] - reflection[i] * previous[k - 1 - j, i]
        for i in range(count):
            for k in range(ORDER):
                target[i, k] = weights[k, i]


@tuned(128)
def levinson_durbin(data: Data) -> Case:
    n, samples = data.size(8000, 151), 80
    frames = data.normal(n, samples)
    products = [(frames[:, k:] * frames[:, : samples - k]).sum(1) for k in range(ORDER + 1)]
    lags = aligned(np.stack(products, 1))
    arrays = (lags, data.blank(n, ORDER))

    def reference() -> Any:
        toeplitz = lags[:, np.abs(np.arange(ORDER)[:, None] - np.arange(ORDER))]
        return np.linalg.solve(toeplitz.astype(float64), lags[:, 1:, None])[..., 0]

    return Case(
        arrays,
        [Launch(levinson_durbin_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_levinson_durbin, *arrays),
    )
