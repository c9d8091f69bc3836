"""Steps of linear solvers: elimination, tridiagonal systems and a sum of products."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, ndarray

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import require
from lanewise import Tensor

UNKNOWNS = 64
ALPHA, BETA = 1.5, 1.2


@lw.kernel
def gaussian_step_kernel(A: Tensor, Out: Tensor, n: int, pivot: int) -> None:
    column, row = global_id(0), global_id(1)
    if row >= n or column >= n:
        return
    value = A[row * n + column]
    if row > pivot:
        factor = A[row * n + pivot] / A[pivot * n + pivot]
        value -= factor * A[pivot * n + column]
    Out[row * n + column] = value


def _gaussian_step(a: ndarray, out: ndarray, pivot: int) -> None:
    for row in prange(len(a)):
        factor = a[row, pivot] / a[pivot, pivot] if row > pivot else float32(0)
        old, top, new = a[row], a[pivot], out[row]
        for column in range(new.size):
            new[column] = old[column] - factor * top[column]


@tuned(16, 16)
def gaussian_step(data: Data) -> Case:
    """Clears one column below its pivot."""
    n, pivot = data.size((2000, 5), (75, 3))
    a, out = data.normal(n, n), data.blank(n, n)
    a[pivot, pivot] = 4
    below = np.arange(n) > pivot

    def library(torch: Any, a: Any, out: Any) -> Any:
        factors = a[:, pivot] / a[pivot, pivot] * torch.from_numpy(below)
        return torch.addcmul(a, factors[:, None], a[pivot], value=-1, out=out)

    return Case(
        (a, out),
        [Launch(gaussian_step_kernel, (n, n), a.ravel(), out.ravel(), n, pivot)],
        reference=lambda: a - np.outer(below * a[:, pivot].astype(float64), a[pivot]) / 4,
        loops=partial(_gaussian_step, a, out, pivot),
        torch=library,
        fuses=True,
    )


@lw.kernel
def gesummv_kernel(A: Tensor, B: Tensor, X: Tensor, Out: Tensor, n: int) -> None:
    i = global_id(0)
    if i < n:
        first, second = 0.0, 0.0
        for j in range(n):
            first += A[i * n + j] * X[j]
            second += B[i * n + j] * X[j]
        Out[i] = ALPHA * first + BETA * second


def _gesummv(a: ndarray, b: ndarray, x: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        first, second = float32(0), float32(0)
        for j in range(x.size):
            first += a[i, j] * x[j]
            second += b[i, j] * x[j]
        out[i] = float32(ALPHA) * first + float32(BETA) * second


@tuned(256)
def gesummv(data: Data) -> Case:
    n = data.size(2400, 301)
    a, b, x, out = data.normal(n, n), data.normal(n, n), data.normal(n), data.blank(n)
    return Case(
        (a, b, x, out),
        [Launch(gesummv_kernel, (n,), a.ravel(), b.ravel(), x, out, n)],
        reference=lambda: (ALPHA * a.astype(float64) + BETA * b.astype(float64)) @ x,
        loops=partial(_gesummv, a, b, x, out),
        torch=lambda torch, a, b, x, out: torch.addmv(a @ x, b, x, beta=ALPHA, alpha=BETA),
        fuses=True,
        numpy=lambda: ALPHA * (a @ x) + BETA * (b @ x),
    )


@lw.kernel
def tridiagonal_kernel(
    Lower: Tensor, Diagonal: Tensor, Upper: Tensor, Right: Tensor, Out: Tensor, systems: int
) -> None:
    """The Thomas algorithm, a thread for each system. The systems are interleaved."""
    s = global_id(0)
    if s >= systems:
        return
    c, d = lw.local_array(UNKNOWNS), lw.local_array(UNKNOWNS)
    c[0] = Upper[s] / Diagonal[s]
    d[0] = Right[s] / Diagonal[s]
    for i in range(1, UNKNOWNS):
        at = i * systems + s
        scale = 1.0 / (Diagonal[at] - Lower[at] * c[i - 1])
        c[i] = Upper[at] * scale
        d[i] = (Right[at] - Lower[at] * d[i - 1]) * scale
    x = d[UNKNOWNS - 1]
    Out[(UNKNOWNS - 1) * systems + s] = x
    for i in range(UNKNOWNS - 2, -1, -1):
        x = d[i] - c[i] * x
        Out[i * systems + s] = x


def _tridiagonal(
    lower: ndarray, diagonal: ndarray, upper: ndarray, right: ndarray, out: ndarray
) -> None:
    """Sweeps 1,024 systems side by side."""
    systems = out.shape[1]
    for batch in prange((systems + 1023) // 1024):
        first, end = 1024 * batch, min(1024 * (batch + 1), systems)
        c = np.empty((UNKNOWNS, end - first), float32)
        for i in range(UNKNOWNS):
            low, middle, up = lower[i, first:end], diagonal[i, first:end], upper[i, first:end]
            side, d, new = right[i, first:end], out[i, first:end], c[i]
            if i == 0:
                for s in range(d.size):
                    new[s], d[s] = up[s] / middle[s], side[s] / middle[s]
            else:
                last_c, last_d = c[i - 1], out[i - 1, first:end]
                for s in range(d.size):
                    scale = float32(1) / (middle[s] - low[s] * last_c[s])
                    new[s], d[s] = up[s] * scale, (side[s] - low[s] * last_d[s]) * scale
        for i in range(UNKNOWNS - 2, -1, -1):
            x, after, factors = out[i, first:end], out[i + 1, first:end], c[i]
            for s in range(x.size):
                x[s] -= factors[s] * after[s]


@tuned(128)
def tridiagonal(data: Data) -> Case:
    systems = data.size(20_000, 203)
    size = (UNKNOWNS, systems)
    lower, upper = data.uniform(-1, 1, *size), data.uniform(-1, 1, *size)
    diagonal, right, out = data.uniform(3, 4, *size), data.normal(*size), data.blank(*size)
    lower[0] = upper[-1] = 0
    arrays = (lower, diagonal, upper, right, out)

    def as_one_system() -> Any:
        low, middle, up, side = (each.T.astype(float64).ravel() for each in arrays[:4])
        x = require("scipy.linalg.lapack").dgtsv(low[1:], middle, up[:-1], side)[3]
        return x.reshape(systems, UNKNOWNS).T

    def by_sweeps() -> Any:
        c, x = np.empty_like(out), np.empty_like(out)
        c[0], x[0] = upper[0] / diagonal[0], right[0] / diagonal[0]
        for i in range(1, UNKNOWNS):
            pivot = diagonal[i] - lower[i] * c[i - 1]
            np.divide(upper[i], pivot, out=c[i])
            np.divide(right[i] - lower[i] * x[i - 1], pivot, out=x[i])
        for i in reversed(range(UNKNOWNS - 1)):
            x[i] -= c[i] * x[i + 1]
        return x

    return Case(
        arrays,
        [Launch(tridiagonal_kernel, (systems,), *(each.ravel() for each in arrays), systems)],
        reference=as_one_system,
        loops=partial(_tridiagonal, *arrays),
        numpy=by_sweeps,
    )
