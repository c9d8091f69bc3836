"""Matrix multiplication through tiles in shared memory, one thread for each element."""

import math

import numpy as np

import lanewise as lw

TILE = 16


@lw.kernel
def matmul_kernel(A: lw.Tensor, B: lw.Tensor, C: lw.Tensor, M: int, N: int, K: int) -> None:
    x = lw.local_id(0)
    y = lw.local_id(1)
    col = lw.thread_id(0)
    row = lw.thread_id(1)
    a_tile = lw.shared_memory(TILE * TILE)
    b_tile = lw.shared_memory(TILE * TILE)

    total = 0.0
    for start in range(0, K, TILE):
        # Past the matrices' edges the tiles hold zeros, which add nothing.
        a_tile[y * TILE + x] = A[row * K + start + x] if row < M and start + x < K else 0.0
        b_tile[y * TILE + x] = B[(start + y) * N + col] if start + y < K and col < N else 0.0
        lw.barrier()
        for k in range(TILE):
            total += a_tile[y * TILE + k] * b_tile[k * TILE + x]
        lw.barrier()

    if row < M and col < N:
        C[row * N + col] = total


def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    (m, k), n = a.shape, b.shape[1]
    grid = (math.ceil(n / TILE), math.ceil(m / TILE))
    matmul_kernel[grid, (TILE, TILE)](a, b, out, m, n, k)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    a = random.standard_normal((100, 70), np.float32)
    b = random.standard_normal((70, 90), np.float32)
    out = np.empty((100, 90), np.float32)
    matmul(a, b, out)
    np.testing.assert_allclose(out, a @ b, atol=1e-4)
    print("The tiled matmul agrees with NumPy.")
