"""Inclusive prefix sums of Int32: scan each block, scan the blocks' totals, and add those back."""

import math

import numpy as np

import lanewise as lw

THREADS = 256
STEPS = THREADS.bit_length() - 1


@lw.kernel
def scan_blocks(In: lw.Int32, Out: lw.Int32, Totals: lw.Int32) -> None:
    me = lw.local_id(0)
    at = lw.thread_id(0)
    sums = lw.shared_memory(THREADS, lw.Int32)

    sums[me] = lw.load(In + at, mask=at < In.size)
    lw.barrier()
    for step in range(STEPS):
        distance = 1 << step
        earlier = sums[me - distance] if me >= distance else 0
        lw.barrier()
        sums[me] += earlier
        lw.barrier()

    if at < In.size:
        Out[at] = sums[me]
    if me == THREADS - 1:
        Totals[lw.program_id(0)] = sums[me]


@lw.kernel
def add_earlier_blocks(Out: lw.Int32, Scanned: lw.Int32) -> None:
    block = lw.program_id(0)
    at = lw.thread_id(0)
    if block > 0 and at < Out.size:
        Out[at] += Scanned[block - 1]


def prefix_sum(x: np.ndarray, out: np.ndarray) -> None:
    blocks = math.ceil(x.size / THREADS)
    totals = np.empty(blocks, np.int32)
    scan_blocks[(blocks,), (THREADS,)](x, out, totals)
    if blocks > 1:
        scanned = np.empty_like(totals)
        prefix_sum(totals, scanned)
        add_earlier_blocks[(blocks,), (THREADS,)](out, scanned)


if __name__ == "__main__":
    x = np.random.default_rng(0).integers(-100, 100, 100_000, np.int32)
    out = np.empty_like(x)
    prefix_sum(x, out)
    np.testing.assert_array_equal(out, np.cumsum(x))
    print("The prefix sum agrees with NumPy.")
