"""A histogram of bytes. Each program counts a chunk in shared memory, then adds to the total."""

import math

import numpy as np

import lanewise as lw

BINS = 256  # and as many threads in a program
CHUNK = 16384


@lw.kernel
def histogram_kernel(Bytes: lw.UInt8, Counts: lw.Int32) -> None:
    me = lw.local_id(0)
    first = lw.program_id(0) * CHUNK
    counts = lw.shared_memory(BINS, lw.Int32)

    counts[me] = 0
    lw.barrier()
    for at in range(first + me, min(first + CHUNK, Bytes.size), BINS):
        lw.atomic_add(counts + Bytes[at], 1)
    lw.barrier()
    lw.atomic_add(Counts + me, counts[me])


def histogram(data: np.ndarray, out: np.ndarray) -> None:
    out.fill(0)
    histogram_kernel[(math.ceil(data.size / CHUNK),), (BINS,)](data, out)


if __name__ == "__main__":
    data = np.random.default_rng(0).integers(0, BINS, 100_000, np.uint8)
    out = np.empty(BINS, np.int32)
    histogram(data, out)
    np.testing.assert_array_equal(out, np.bincount(data, minlength=BINS))
    print("The histogram agrees with NumPy.")
