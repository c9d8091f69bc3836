"""Matrix multiplication on 8x8 matrices: each of four SIMD groups owns a quarter of a tile."""

import math

import numpy as np

import lanewise as lw

TILE = 32
THREADS = 128


def load_tile(
    tile: lw.Tensor, Source: lw.Tensor, top: int, left: int, rows: int, cols: int
) -> None:
    """Copy a tile to shared memory, with zeros past the source's edges."""
    for at in range(lw.local_id(0), TILE * TILE, THREADS):
        row = top + at // TILE
        col = left + at % TILE
        tile[at] = lw.load(Source + row * cols + col, mask=row < rows and col < cols)


@lw.kernel
def matmul_kernel(A: lw.Tensor, B: lw.Tensor, C: lw.Tensor, M: int, N: int, K: int) -> None:
    top = lw.program_id(1) * TILE
    left = lw.program_id(0) * TILE
    my_row = lw.simd_group_id() // 2 * 16
    my_col = lw.simd_group_id() % 2 * 16
    a_tile = lw.shared_memory(TILE * TILE)
    b_tile = lw.shared_memory(TILE * TILE)
    c_tile = lw.shared_memory(TILE * TILE)

    c00 = lw.simdgroup_matrix(0.0)
    c01 = lw.simdgroup_matrix(0.0)
    c10 = lw.simdgroup_matrix(0.0)
    c11 = lw.simdgroup_matrix(0.0)
    for start in range(0, K, TILE):
        load_tile(a_tile, A, top, start, M, K)
        load_tile(b_tile, B, start, left, K, N)
        lw.barrier()
        for k in range(0, TILE, 8):
            a0 = lw.simdgroup_matrix_load(a_tile, my_row * TILE + k, TILE)
            a1 = lw.simdgroup_matrix_load(a_tile, (my_row + 8) * TILE + k, TILE)
            b0 = lw.simdgroup_matrix_load(b_tile, k * TILE + my_col, TILE)
            b1 = lw.simdgroup_matrix_load(b_tile, k * TILE + my_col + 8, TILE)
            c00 = lw.simdgroup_mac(c00, a0, b0)
            c01 = lw.simdgroup_mac(c01, a0, b1)
            c10 = lw.simdgroup_mac(c10, a1, b0)
            c11 = lw.simdgroup_mac(c11, a1, b1)
        lw.barrier()

    # A matrix is stored whole, so the result passes through shared memory to be cut at the edges.
    corner = my_row * TILE + my_col
    lw.simdgroup_matrix_store(c00, c_tile, corner, TILE)
    lw.simdgroup_matrix_store(c01, c_tile, corner + 8, TILE)
    lw.simdgroup_matrix_store(c10, c_tile, corner + 8 * TILE, TILE)
    lw.simdgroup_matrix_store(c11, c_tile, corner + 8 * TILE + 8, TILE)
    lw.barrier()
    for at in range(lw.local_id(0), TILE * TILE, THREADS):
        row = top + at // TILE
        col = left + at % TILE
        if row < M and col < N:
            C[row * N + col] = c_tile[at]


def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    (m, k), n = a.shape, b.shape[1]
    grid = (math.ceil(n / TILE), math.ceil(m / TILE))
    matmul_kernel[grid, (THREADS,)](a, b, out, m, n, k)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    a = random.standard_normal((100, 70), np.float32)
    b = random.standard_normal((70, 90), np.float32)
    out = np.empty((100, 90), np.float32)
    matmul(a, b, out)
    np.testing.assert_allclose(out, a @ b, atol=1e-4)
    print("The matmul on 8x8 matrices agrees with NumPy.")
