"""Linear algebra: updates of a matrix in place, and eigenvalues."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

ALPHA, BETA = 1.5, 0.5
RATE, MOMENTUM = 0.3, 0.3
MOST_ORDER, BISECTIONS, LEAST_PIVOT = 512, 24, 1e-20


@lw.kernel
def syr2k_kernel(A: Tensor, B: Tensor, C: Tensor, n: int, m: int) -> None:
    j, i = global_id(0), global_id(1)
    if i < n and j <= i:
        total = 0.0
        for k in range(m):
            total += A[i * m + k] * B[j * m + k] + B[i * m + k] * A[j * m + k]
        C[i * n + j] = ALPHA * total + BETA * C[i * n + j]


def _syr2k(a: ndarray, b: ndarray, c: ndarray) -> None:
    """Tiles of two rows by four columns. Short and long rows alternate, to balance the threads."""
    n, m = a.shape
    pairs = (n + 1) // 2
    for turn in prange(pairs):
        half = int64(turn) // 2
        top = 2 * (pairs - 1 - half if turn % 2 else half)
        low = min(top + 1, n - 1)
        for j in range(0, low + 1, 4):
            j1, j2, j3 = min(j + 1, low), min(j + 2, low), min(j + 3, low)
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = float32(0)
            for k in range(m):
                p, q, u, v = a[top, k], b[top, k], a[low, k], b[low, k]
                s0 += p * b[j, k] + q * a[j, k]
                s1 += p * b[j1, k] + q * a[j1, k]
                s2 += p * b[j2, k] + q * a[j2, k]
                s3 += p * b[j3, k] + q * a[j3, k]
                t0 += u * b[j, k] + v * a[j, k]
                t1 += u * b[j1, k] + v * a[j1, k]
                t2 += u * b[j2, k] + v * a[j2, k]
                t3 += u * b[j3, k] + v * a[j3, k]
            sums = ((s0, s1, s2, s3), (t0, t1, t2, t3))
            for i in range(top, low + 1):
                for d in range(min(4, i + 1 - j)):
                    c[i, j + d] = float32(ALPHA) * sums[i - top][d] + float32(BETA) * c[i, j + d]


@tuned(32, 8)
def syr2k(data: Data) -> Case:
    """A symmetric update of the lower triangle. The first call is the one checked."""
    n, m = data.size((384, 256), (37, 19))
    a, b, c = data.normal(n, m), data.normal(n, m), data.normal(n, n)
    before = c.astype(float64)
    blas = require("scipy.linalg.blas")

    def reference() -> Any:
        product = a.astype(float64) @ b.T
        return np.where(np.tri(n), ALPHA * (product + product.T) + BETA * before, before)

    def library(torch: Any, a: Any, b: Any, c: Any) -> Any:
        product = a @ b.T
        return c.triu(1) + (ALPHA * (product + product.T) + BETA * c).tril()

    return Case(
        (a, b, c),
        [Launch(syr2k_kernel, (n, n), a.ravel(), b.ravel(), c.ravel(), n, m)],
        reference=reference,
        loops=partial(_syr2k, a, b, c),
        torch=library,
        fuses=True,
        numpy=lambda: blas.ssyr2k(ALPHA, a.T, b.T, BETA, c.T, trans=1, overwrite_c=True).T,
    )


@lw.kernel
def gram_schmidt_kernel(Q: Tensor, A: Tensor, rows: int, columns: int, k: int) -> None:
    """A thread for each column after the kth takes out its component along Q."""
    j = global_id(0)
    if k < j < columns:
        component = 0.0
        for i in range(rows):
            component += Q[i] * A[i * columns + j]
        for i in range(rows):
            A[i * columns + j] -= Q[i] * component


def _gram_schmidt(q: ndarray, a: ndarray, k: int, cores: int) -> None:
    """Each thread takes a band of rows, and sums it apart."""
    rows, width = a.shape[0], a.shape[1] - k - 1
    sums = np.empty((cores, width), float32)
    for part in prange(cores):
        own = np.zeros(width, float32)
        for i in range(rows * part // cores, rows * (part + 1) // cores):
            weight, row = q[i], a[i, k + 1 :]
            for j in range(width):
                own[j] += weight * row[j]
        for j in range(width):
            sums[part, j] = own[j]
    for other in range(1, cores):
        for j in range(width):
            sums[0, j] += sums[other, j]
    for y in prange(rows):
        scale, line = q[y], a[y, k + 1 :]
        for j in range(width):
            line[j] -= scale * sums[0, j]


@tuned(256)
def gram_schmidt(data: Data) -> Case:
    """One step, in place. The first call is the one checked."""
    rows, columns, k = data.size((2000, 2000, 10), (23, 301, 3))
    a = data.uniform(0, 1, rows, columns)
    q, before = aligned(a[:, k] / np.linalg.norm(a[:, k])), a.astype(float64)

    def library(torch: Any, q: Any, a: Any) -> Any:
        rest = a[:, k + 1 :]
        rest.addmm_(q[:, None], q[None] @ rest, alpha=-1)
        return a

    return Case(
        (q, a),
        [Launch(gram_schmidt_kernel, (columns,), q, a.ravel(), rows, columns, k)],
        reference=lambda: before - np.outer(q, q @ before * (np.arange(columns) > k)),
        loops=partial(_gram_schmidt, q, a, k, CORES),
        torch=library,
        traffic=2 * a.nbytes,
    )


@lw.kernel
def adjust_weights_kernel(
    Inputs: Tensor, Errors: Tensor, Weights: Tensor, Changes: Tensor, inputs: int, hidden: int
) -> None:
    x, y = global_id(0), global_id(1)
    if x < hidden and y < inputs:
        at = y * hidden + x
        change = RATE * Errors[x] * Inputs[y] + MOMENTUM * Changes[at]
        Weights[at] += change
        Changes[at] = change


def _adjust_weights(inputs: ndarray, errors: ndarray, weights: ndarray, changes: ndarray) -> None:
    for y in prange(inputs.size):
        scale = float32(RATE) * inputs[y]
        for x in range(errors.size):
            change = scale * errors[x] + float32(MOMENTUM) * changes[y, x]
            weights[y, x] += change
            changes[y, x] = change


@tuned(16, 16)
def adjust_weights(data: Data) -> Case:
    """Back-propagation's step with momentum, in place. The first call is the one checked."""
    n, hidden = data.size((16_000, 256), (37, 21))
    inputs, errors, state = data.normal(n), data.normal(hidden), data.uniform(-1, 1, 2, n, hidden)
    before = state.astype(float64)

    def reference() -> Any:
        change = RATE * np.outer(inputs, errors) + MOMENTUM * before[1]
        return np.stack([before[0] + change, change])

    def library(torch: Any, inputs: Any, errors: Any, state: Any) -> Any:
        state[0].add_(state[1].addr_(inputs, errors, beta=MOMENTUM, alpha=RATE))
        return state

    arguments = (inputs, errors, state[0].ravel(), state[1].ravel(), n, hidden)
    return Case(
        (inputs, errors, state),
        [Launch(adjust_weights_kernel, (hidden, n), *arguments)],
        reference=reference,
        loops=partial(_adjust_weights, inputs, errors, *state),
        torch=library,
        fuses=True,
        traffic=2 * state.nbytes,
    )


@lw.kernel
def eigenvalues_kernel(Diagonal: Tensor, Beside: Tensor, Out: Tensor, n: int, bound: float) -> None:
    """Thread i bisects for eigenvalue i. Negative pivots count the eigenvalues below a shift."""
    diagonal, squares = lw.shared_memory(MOST_ORDER), lw.shared_memory(MOST_ORDER)
    for k in range(lw.local_id(0), n, lw.group_size(0)):
        diagonal[k] = Diagonal[k]
        squares[k] = Beside[k] * Beside[k]
    lw.barrier()
    i = global_id(0)
    if i >= n:
        return
    low, high = -bound, bound
    for _ in range(BISECTIONS):
        middle = 0.5 * (low + high)
        pivot, below = 1.0, 0
        for k in range(n):
            pivot = diagonal[k] - middle - squares[k] / pivot
            if abs(pivot) < LEAST_PIVOT:
                pivot = -LEAST_PIVOT
            if pivot < 0.0:
                below += 1
        if below > i:
            high = middle
        else:
            low = middle
    Out[i] = 0.5 * (low + high)


def _eigenvalues(diagonal: ndarray, beside: ndarray, out: ndarray, bound: float) -> None:
    """Bisects for 128 eigenvalues side by side."""
    least = float32(LEAST_PIVOT)
    for batch in prange((out.size + 127) // 128):
        first = 128 * batch
        middles = out[first : first + 128]
        pivots, below = np.empty(middles.size, float32), np.empty(middles.size, int32)
        middles[:] = 0
        step = float32(bound)
        for _ in range(BISECTIONS):
            pivots[:], below[:] = 1, 0
            for k in range(out.size):
                entry, square = diagonal[k], beside[k] * beside[k]
                for i in range(middles.size):
                    pivot = entry - middles[i] - square / pivots[i]
                    pivots[i] = -least if abs(pivot) < least else pivot
                    below[i] += pivot < least
            step = step * float32(0.5)
            for i in range(middles.size):
                middles[i] += -step if below[i] > first + i else step


@tuned(256, threads_meet=True)
def eigenvalues(data: Data) -> Case:
    """Of a symmetric tridiagonal matrix. `beside[k]` joins row k to the row before it."""
    n = data.size(MOST_ORDER, 37)
    diagonal, beside, out = data.uniform(-1, 1, n), data.uniform(-1, 1, n), data.blank(n)
    beside[0] = 0
    bound = float(np.abs(diagonal).max() + 2 * np.abs(beside).max())
    lapack = require("scipy.linalg.lapack")
    return Case(
        (diagonal, beside, out),
        [Launch(eigenvalues_kernel, (n,), diagonal, beside, out, n, bound)],
        reference=lambda: np.linalg.eigvalsh(np.diag(diagonal) + np.diag(beside[1:], -1)),
        loops=partial(_eigenvalues, diagonal, beside, out, bound),
        numpy=lambda: lapack.ssterf(diagonal, beside[1:])[0],
    )
