"""Softmax of each row in two passes: the first keeps a running maximum and a sum scaled to it."""

import numpy as np

import lanewise as lw

THREADS = 64
# Finite, since the difference of two infinities would be NaN.
LOWEST = float(np.finfo(np.float32).min)


@lw.kernel
def softmax_kernel(In: lw.Tensor, Out: lw.Tensor, width: int) -> None:
    first = lw.program_id(0) * width
    me = lw.local_id(0)

    top = LOWEST
    total = 0.0
    for col in range(me, width, THREADS):
        value = In[first + col]
        new_top = max(top, value)
        total = total * lw.exp(top - new_top) + lw.exp(value - new_top)
        top = new_top

    row_top = lw.group_max(top)
    scale = 1.0 / lw.group_sum(total * lw.exp(top - row_top))
    for col in range(me, width, THREADS):
        Out[first + col] = lw.exp(In[first + col] - row_top) * scale


def softmax(x: np.ndarray, out: np.ndarray) -> None:
    rows, width = x.shape
    softmax_kernel[(rows,), (THREADS,)](x, out, width)


def reference(x: np.ndarray) -> np.ndarray:
    weights = np.exp(x - x.max(axis=-1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(axis=-1, keepdims=True)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((20, 1000), np.float32)
    out = np.empty_like(x)
    softmax(x, out)
    np.testing.assert_allclose(out, reference(x), rtol=1e-5)
    print("The online softmax agrees with NumPy.")
