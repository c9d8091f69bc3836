"""Triangular factors: the trailing update of a blocked LU, and a product with a triangle."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, ndarray

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import require
from lanewise import Tensor

PANEL = 16
ALPHA = 1.5


@lw.kernel
def lu_update_kernel(A: Tensor, n: int) -> None:
    tx, ty = lw.local_id(0), lw.local_id(1)
    column, row = PANEL + global_id(0), PANEL + global_id(1)
    top, left = lw.shared_memory(PANEL * PANEL), lw.shared_memory(PANEL * PANEL)
    top[ty * PANEL + tx] = A[ty, column] if column < n else 0.0
    left[ty * PANEL + tx] = A[row, tx] if row < n else 0.0
    lw.barrier()
    total = 0.0
    for k in range(PANEL):
        total += left[ty * PANEL + k] * top[k * PANEL + tx]
    if row < n and column < n:
        A[row, column] -= total


def _lu_update(a: ndarray) -> None:
    for i in prange(len(a) - PANEL):
        row, rest = a[PANEL + i], a[PANEL + i, PANEL:]
        for k in range(0, PANEL, 4):
            p, q, r, s = row[k], row[k + 1], row[k + 2], row[k + 3]
            w, x, y, z = a[k, PANEL:], a[k + 1, PANEL:], a[k + 2, PANEL:], a[k + 3, PANEL:]
            for j in range(rest.size):
                rest[j] -= p * w[j] + q * x[j] + r * y[j] + s * z[j]


@tuned(PANEL, PANEL, threads_meet=True)
def lu_update(data: Data) -> Case:
    n = data.size(1280, 53)
    a = data.normal(n, n)
    original = a.copy()

    def reference() -> Any:
        wide = original.astype(np.float64)
        wide[PANEL:, PANEL:] -= wide[PANEL:, :PANEL] @ wide[:PANEL, PANEL:]
        return wide

    def library(torch: Any, a: Any) -> Any:
        a[PANEL:, PANEL:].addmm_(a[PANEL:, :PANEL], a[:PANEL, PANEL:], alpha=-1)
        return a

    return Case(
        (a,),
        [Launch(lu_update_kernel, (n - PANEL, n - PANEL), a, n)],
        reference=reference,
        loops=partial(_lu_update, a),
        torch=library,
        traffic=2 * a.nbytes,
    )


@lw.kernel
def trmm_kernel(A: Tensor, B: Tensor, Out: Tensor, m: int, n: int, alpha: float) -> None:
    j, i = global_id(0), global_id(1)
    if i < m and j < n:
        total = B[i, j]
        for k in range(i + 1, m):
            total += A[k, i] * B[k, j]
        Out[i, j] = alpha * total


def _trmm(a: ndarray, b: ndarray, out: ndarray) -> None:
    """Long and short rows alternate, so that the cores have equal work."""
    m, n = b.shape
    for turn in prange(m):
        half = np.int64(turn) // 2
        i = m - 1 - half if turn % 2 else half
        row = out[i]
        for j in range(n):
            row[j] = b[i, j]
        whole = m - (m - i - 1) % 4
        for k in range(i + 1, whole, 4):
            p, q, r, s = a[k, i], a[k + 1, i], a[k + 2, i], a[k + 3, i]
            for j in range(n):
                row[j] += p * b[k, j] + q * b[k + 1, j] + r * b[k + 2, j] + s * b[k + 3, j]
        for k in range(whole, m):
            p = a[k, i]
            for j in range(n):
                row[j] += p * b[k, j]
        for j in range(n):
            row[j] *= float32(ALPHA)


@tuned(32, 8)
def trmm(data: Data) -> Case:
    m, n = data.size((400, 480), (27, 37))
    a, b, out = data.normal(m, m), data.normal(m, n), data.blank(m, n)
    strmm = require("scipy.linalg.blas").strmm

    def library(torch: Any, a: Any, b: Any, out: Any) -> Any:
        return torch.addmm(b, a.tril(-1).T, b, beta=ALPHA, alpha=ALPHA, out=out)

    return Case(
        (a, b, out),
        [Launch(trmm_kernel, (n, m), a, b, out, m, n, ALPHA)],
        reference=lambda: ALPHA * (np.tril(a, -1).T + np.eye(m)) @ b,
        loops=partial(_trmm, a, b, out),
        torch=library,
        numpy=lambda: strmm(ALPHA, a.T, b.T, side=1, trans_a=1, diag=1).T,
    )
