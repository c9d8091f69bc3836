"""The columns of each row's k greatest values, greatest first. Rows must hold no NaN.

In each round the threads look for the best element that ranks after the last one chosen. Of equal
values, the leftmost ranks first.
"""

import math

import numpy as np

import lanewise as lw

THREADS = 64


@lw.kernel
def top_k_kernel(In: lw.Tensor, Columns: lw.Tensor, width: int, k: int) -> None:
    row = lw.program_id(0)
    me = lw.local_id(0)

    last = math.inf
    last_col = -1
    for rank in range(k):
        best = -math.inf
        best_col = width
        for col in range(me, width, THREADS):
            value = In[row * width + col]
            unchosen = value < last or (value == last and col > last_col)
            if unchosen and (value > best or best_col == width):
                best = value
                best_col = col

        last = lw.group_max(best)
        last_col = lw.group_min(best_col if best == last else width)
        if me == 0:
            Columns[row * k + rank] = last_col


def top_k(x: np.ndarray, out: np.ndarray) -> None:
    """`out` is (rows, k), with k at most the width of `x`."""
    rows, width = x.shape
    top_k_kernel[(rows,), (THREADS,)](x, out, width, out.shape[1])


def reference(x: np.ndarray, k: int) -> np.ndarray:
    return np.argsort(-x, axis=1, kind="stable")[:, :k]


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((20, 1000), np.float32)
    out = np.empty((20, 8), np.int32)
    top_k(x, out)
    np.testing.assert_array_equal(out, reference(x, 8))
    print("Top-k agrees with NumPy.")
