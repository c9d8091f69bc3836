"""Layer normalisation, one program for each row."""

import numpy as np

import lanewise as lw

THREADS = 128
EPSILON = 1e-5


@lw.kernel
def layer_norm_kernel(
    In: lw.Tensor, Gain: lw.Tensor, Bias: lw.Tensor, Out: lw.Tensor, width: int
) -> None:
    first = lw.program_id(0) * width
    me = lw.local_id(0)

    total = 0.0
    for col in range(me, width, THREADS):
        total += In[first + col]
    mean = lw.group_sum(total) / width

    squares = 0.0
    for col in range(me, width, THREADS):
        centred = In[first + col] - mean
        squares += centred * centred
    scale = lw.rsqrt(lw.group_sum(squares) / width + EPSILON)

    for col in range(me, width, THREADS):
        Out[first + col] = (In[first + col] - mean) * scale * Gain[col] + Bias[col]


def layer_norm(x: np.ndarray, gain: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    rows, width = x.shape
    layer_norm_kernel[(rows,), (THREADS,)](x, gain, bias, out, width)


def reference(x: np.ndarray, gain: np.ndarray, bias: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=-1, keepdims=True, dtype=np.float64)
    return centred / np.sqrt(centred.var(axis=-1, keepdims=True) + EPSILON) * gain + bias


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.standard_normal((20, 1000), np.float32)
    gain, bias = random.standard_normal((2, 1000), np.float32)
    out = np.empty_like(x)
    layer_norm(x, gain, bias, out)
    np.testing.assert_allclose(out, reference(x, gain, bias), atol=1e-5)
    print("Layer norm agrees with NumPy.")
