"""A GELU kernel beside the same formula in NumPy: `make demo`."""

import timeit

import numpy as np

import lanewise as lw


@lw.kernel
def gelu(In: lw.Tensor, Out: lw.Tensor) -> None:
    i = lw.program_id(0)
    x = In[i]
    Out[i] = 0.5 * x * (1.0 + lw.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def numpy_gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1.0 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal(1 << 22, np.float32)
    out = np.empty_like(x)

    first = timeit.timeit(lambda: gelu[x.size](x, out), number=1)
    np.testing.assert_allclose(out, numpy_gelu(x), atol=1e-5)
    ours = min(timeit.repeat(lambda: gelu[x.size](x, out), number=1, repeat=20))
    theirs = min(timeit.repeat(lambda: numpy_gelu(x), number=1, repeat=20))

    print(f"GELU of {x.size:,} floats. The two results agree.")
    print(f"  Lanewise {ours * 1e3:8.2f} ms   (the first call took {first * 1e3:.0f} ms)")
    print(f"  NumPy    {theirs * 1e3:8.2f} ms   ({theirs / ours:.1f} times as long)")
