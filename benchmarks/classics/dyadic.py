"""Work that follows the bits of an index: a Walsh transform and a quasi-random sequence."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

STAGES = 10
POINTS = 1 << STAGES
HALF = POINTS // 2
PIECE = 2048
FRACTION_BITS = 31


@lw.kernel
def walsh_kernel(X: Tensor, Out: Tensor) -> None:
    row, t = lw.program_id(0), lw.local_id(0)
    tile = lw.shared_memory(POINTS)
    tile[t] = X[row, t]
    tile[t + HALF] = X[row, t + HALF]
    stride = HALF
    while stride > 0:
        lw.barrier()
        low = t & (stride - 1)
        i = ((t - low) << 1) + low
        a, b = tile[i], tile[i + stride]
        tile[i] = a + b
        tile[i + stride] = a - b
        stride >>= 1
    lw.barrier()
    Out[row, t] = tile[t]
    Out[row, t + HALF] = tile[t + HALF]


def _walsh(x: ndarray, out: ndarray) -> None:
    """The same butterflies in constant geometry, so that every stage vectorises."""
    for row in prange(len(x)):
        spare, source, result = np.empty(POINTS, float32), x[row], out[row]
        for _ in range(STAGES // 2):
            for i in range(HALF):
                a, b = source[2 * i], source[2 * i + 1]
                spare[i], spare[i + HALF] = a + b, a - b
            for i in range(HALF):
                a, b = spare[2 * i], spare[2 * i + 1]
                result[i], result[i + HALF] = a + b, a - b
            source = result


@tuned(HALF, threads_meet=True)
def walsh(data: Data) -> Case:
    rows = data.size(2000, 3)
    x, out = data.normal(rows, POINTS), data.blank(rows, POINTS)
    return Case(
        (x, out),
        [Launch(walsh_kernel, (rows * HALF,), x, out)],
        reference=lambda: x @ require("scipy.linalg").hadamard(POINTS, np.float64),
        loops=partial(_walsh, x, out),
    )


@lw.kernel
def sobol_kernel(Directions: Tensor, Out: Tensor, n: int, dims: int) -> None:
    i, d = global_id(0), global_id(1)
    if i >= n or d >= dims:
        return
    gray, bit, x = i ^ (i >> 1), 0, 0
    while gray != 0:
        if gray & 1:
            x ^= Directions[d, bit]
        gray >>= 1
        bit += 1
    Out[d, i] = x * 2.0**-FRACTION_BITS


def _sobol(directions: ndarray, out: ndarray) -> None:
    """Applies one direction number at a time to a piece of the sequence."""
    for d in prange(len(out)):
        gray, x = np.empty(PIECE, uint32), np.empty(PIECE, int32)
        for first in range(0, out.shape[1], PIECE):
            mine = out[d, first : first + PIECE]
            for i in range(mine.size):
                index = uint32(first + i)
                gray[i], x[i] = index ^ (index >> uint32(1)), 0
            bit = 0
            while (first + mine.size - 1) >> bit:
                mask, direction = uint32(1 << bit), directions[d, bit]
                for i in range(mine.size):
                    x[i] ^= direction if uint32(gray[i] & mask) else int32(0)
                bit += 1
            for i in range(mine.size):
                mine[i] = float32(x[i]) * float32(2.0**-FRACTION_BITS)


@tuned(64, 1)
def sobol(data: Data) -> Case:
    n, dims = data.size((50_000, 24), (203, 3))
    # Number k is an odd integer of k + 1 bits, placed just after the binary point.
    drawn = data.integers(1 << FRACTION_BITS, dims, FRACTION_BITS)
    shifts = np.arange(FRACTION_BITS, dtype=int32)[::-1]
    directions, out = aligned((drawn >> shifts | 1) << shifts), data.blank(dims, n)

    def by_recurrence() -> Any:
        index = np.arange(1, n)
        changed = np.log2(index & -index).astype(int)
        points = np.bitwise_xor.accumulate(directions[:, changed], axis=1)
        return np.pad(points, ((0, 0), (1, 0))) * 2.0**-FRACTION_BITS

    return Case(
        (directions, out),
        [Launch(sobol_kernel, (n, dims), directions, out, n, dims)],
        reference=by_recurrence,
        loops=partial(_sobol, directions, out),
    )
