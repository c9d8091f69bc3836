"""Parallel primitives: grid-stride loops, a reduction, a histogram, a scan and a sort."""

from functools import partial

import numpy as np
from numpy import float32, int32, ndarray, uint8

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import require
from lanewise import Tensor

THREADS = 256
BINS = 256


@lw.kernel
def saxpy_kernel(X: Tensor, Y: Tensor, a: float, n: int) -> None:
    for i in range(global_id(0), n, lw.num_groups(0) * lw.group_size(0)):
        Y[i] = a * X[i] + Y[i]


def _saxpy(x: ndarray, y: ndarray, a: float32) -> None:
    for i in prange(x.size):
        y[i] += a * x[i]


@tuned(256)
def saxpy(data: Data) -> Case:
    n, threads = data.size((4_000_037, 256 * 256), (5003, 1024))
    x, y = data.normal(n), data.normal(n)
    before = y.copy()
    blas = require("scipy.linalg.blas")
    return Case(
        (x, y),
        [Launch(saxpy_kernel, (threads,), x, y, 0.5, n)],
        reference=lambda: 0.5 * x.astype(np.float64) + before,
        loops=partial(_saxpy, x, y, float32(0.5)),
        torch=lambda torch, x, y: y.add_(x, alpha=0.5),
        numpy=lambda: blas.saxpy(x, y, a=0.5),
        traffic=3 * x.nbytes,
    )


@lw.kernel
def tree_sum_kernel(X: Tensor, Total: Tensor, n: int) -> None:
    sums = lw.shared_memory(THREADS)
    t = lw.local_id(0)
    mine = 0.0
    for i in range(global_id(0), n, lw.num_groups(0) * lw.group_size(0)):
        mine += X[i]
    sums[t] = mine
    lw.barrier()
    half = lw.group_size(0) // 2
    while half > 0:
        if t < half:
            sums[t] += sums[t + half]
        lw.barrier()
        half //= 2
    if t == 0:
        lw.atomic_add(Total, sums[0])


def _tree_sum(x: ndarray, out: ndarray) -> None:
    total = float32(0)
    for i in prange(x.size):
        total += x[i]
    out[0] += total


@tuned(THREADS, threads_meet=True)
def tree_sum(data: Data) -> Case:
    n, programs = data.size((8_000_009, 128), (5003, 3))
    x, total = data.uniform(-0.5, 1, n), data.zeros(1)
    return Case(
        (x, total),
        [Launch(tree_sum_kernel, (programs * THREADS,), x, total, n)],
        reference=lambda: x.sum(dtype=np.float64, keepdims=True),
        loops=partial(_tree_sum, x, total),
        torch=lambda torch, x, total: x.sum(),
        numpy=x.sum,
    )


@lw.kernel
def histogram_kernel(Values: Tensor, Counts: Tensor, n: int) -> None:
    counts = lw.shared_memory(BINS, dtype=lw.Int32)
    t = lw.local_id(0)
    counts[t] = 0
    lw.barrier()
    for i in range(global_id(0), n, lw.num_groups(0) * lw.group_size(0)):
        lw.atomic_add(counts + Values[i], 1)
    lw.barrier()
    lw.atomic_add(Counts + t, counts[t])


def _histogram(values: ndarray, counts: ndarray, cores: int) -> None:
    copies = np.empty((cores, BINS), int32)
    for part in prange(cores):
        mine = np.zeros(BINS, int32)
        for value in values[values.size * part // cores : values.size * (part + 1) // cores]:
            mine[value] += 1
        copies[part] = mine
    for part in range(cores):
        for value in range(BINS):
            counts[value] += copies[part, value]


@tuned(BINS, threads_meet=True)
def histogram(data: Data) -> Case:
    n, programs = data.size((4_000_037, 120), (5003, 3))
    values, counts = data.integers(BINS, n, dtype=uint8), data.zeros(BINS, dtype=int32)
    return Case(
        (values, counts),
        [Launch(histogram_kernel, (programs * BINS,), values, counts, n)],
        reference=lambda: np.bincount(values, minlength=BINS),
        loops=partial(_histogram, values, counts, CORES),
        torch=lambda torch, values, counts: torch.bincount(values, minlength=BINS),
        numpy=lambda: np.bincount(values, minlength=BINS),
    )


@lw.kernel
def row_scan_kernel(In: Tensor, Out: Tensor, width: int) -> None:
    """A program takes a row, and scans it a block at a time by doubling strides."""
    sums = lw.shared_memory(THREADS)
    row, t = lw.program_id(0), lw.local_id(0)
    carry = 0.0
    for first in range(0, width, THREADS):
        x = first + t
        sums[t] = In[row, x] if x < width else 0.0
        lw.barrier()
        stride = 1
        while stride < THREADS:
            earlier = sums[t - stride] if t >= stride else 0.0
            lw.barrier()
            sums[t] += earlier
            lw.barrier()
            stride *= 2
        if x < width:
            Out[row, x] = carry + sums[t]
        carry += sums[THREADS - 1]
        lw.barrier()


def _row_scan(matrix: ndarray, out: ndarray) -> None:
    for row in prange(len(matrix)):
        total = float32(0)
        for x in range(matrix.shape[1]):
            total += matrix[row, x]
            out[row, x] = total


@tuned(THREADS, threads_meet=True)
def row_scan(data: Data) -> Case:
    height, width = data.size((1000, 2000), (3, 600))
    matrix, out = data.normal(height, width), data.blank(height, width)
    return Case(
        (matrix, out),
        [Launch(row_scan_kernel, (height * THREADS,), matrix, out, width)],
        reference=lambda: matrix.cumsum(1, np.float64),
        loops=partial(_row_scan, matrix, out),
        torch=lambda torch, matrix, out: torch.cumsum(matrix, 1, out=out),
        numpy=lambda: matrix.cumsum(1, out=out),
    )


@lw.kernel
def bitonic_sort_kernel(In: Tensor, Out: Tensor) -> None:
    """A program sorts as many keys as it has threads."""
    keys = lw.shared_memory(THREADS)
    t = lw.local_id(0)
    keys[t] = In[global_id(0)]
    lw.barrier()
    size = 2
    while size <= THREADS:
        stride = size // 2
        while stride > 0:
            partner = t ^ stride
            if partner > t:
                a, b = keys[t], keys[partner]
                if (a > b) == (t & size == 0):
                    keys[t] = b
                    keys[partner] = a
            lw.barrier()
            stride //= 2
        size *= 2
    Out[global_id(0)] = keys[t]


def _bitonic_sort(keys: ndarray, out: ndarray) -> None:
    """Sorts 64 rows side by side, so that each exchange is a vector's minimum and maximum."""
    for batch in prange((len(keys) + 63) // 64):
        columns = np.ascontiguousarray(keys[batch * 64 : (batch + 1) * 64].T)
        size = 2
        while size <= THREADS:
            stride = size // 2
            while stride > 0:
                for t in range(THREADS):
                    if t ^ stride > t:
                        low, high = (t ^ stride, t) if t & size else (t, t ^ stride)
                        for i in range(columns.shape[1]):
                            a, b = columns[low, i], columns[high, i]
                            columns[low, i], columns[high, i] = min(a, b), max(a, b)
                stride //= 2
            size *= 2
        for i in range(columns.shape[1]):
            for t in range(THREADS):
                out[batch * 64 + i, t] = columns[t, i]


@tuned(THREADS, threads_meet=True)
def bitonic_sort(data: Data) -> Case:
    rows = data.size(2000, 3)
    keys, out = data.normal(rows, THREADS), data.blank(rows, THREADS)
    return Case(
        (keys, out),
        [Launch(bitonic_sort_kernel, (keys.size,), keys.ravel(), out.ravel())],
        reference=lambda: np.sort(keys),
        loops=partial(_bitonic_sort, keys, out),
        numpy=lambda: np.sort(keys),
    )
