"""Transposition through a tile in shared memory, so that reads and writes both follow rows."""

import math

import numpy as np

import lanewise as lw

TILE = 32
ROWS_AT_ONCE = 8
PITCH = TILE + 1  # On a GPU, the odd column spreads a tile's column over all memory banks.


@lw.kernel
def transpose_kernel(In: lw.Tensor, Out: lw.Tensor, rows: int, cols: int) -> None:
    top = lw.program_id(1) * TILE
    left = lw.program_id(0) * TILE
    x = lw.local_id(0)
    tile = lw.shared_memory(TILE * PITCH)

    for step in range(0, TILE, ROWS_AT_ONCE):
        y = lw.local_id(1) + step
        if top + y < rows and left + x < cols:
            tile[y * PITCH + x] = In[(top + y) * cols + left + x]
    lw.barrier()
    for step in range(0, TILE, ROWS_AT_ONCE):
        y = lw.local_id(1) + step
        if left + y < cols and top + x < rows:
            Out[(left + y) * rows + top + x] = tile[x * PITCH + y]


def transpose(x: np.ndarray, out: np.ndarray) -> None:
    rows, cols = x.shape
    grid = (math.ceil(cols / TILE), math.ceil(rows / TILE))
    transpose_kernel[grid, (TILE, ROWS_AT_ONCE)](x, out, rows, cols)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((100, 70), np.float32)
    out = np.empty((70, 100), np.float32)
    transpose(x, out)
    np.testing.assert_array_equal(out, x.T)
    print("The transpose agrees with NumPy.")
