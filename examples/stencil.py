"""One step of heat diffusion on a plate whose border keeps its temperature."""

import math

import numpy as np

import lanewise as lw

THREADS = (32, 8)


@lw.kernel
def diffuse_kernel(In: lw.Tensor, Out: lw.Tensor, rate: float) -> None:
    x = lw.thread_id(0)
    y = lw.thread_id(1)
    height = In.shape[0]
    width = In.shape[1]
    if x >= width or y >= height:
        return

    heat = In[y, x]
    if 0 < x < width - 1 and 0 < y < height - 1:
        around = In[y - 1, x] + In[y + 1, x] + In[y, x - 1] + In[y, x + 1]
        heat += rate * (around - 4.0 * heat)
    Out[y, x] = heat


def diffuse(plate: np.ndarray, out: np.ndarray, rate: float) -> None:
    height, width = plate.shape
    grid = (math.ceil(width / THREADS[0]), math.ceil(height / THREADS[1]))
    diffuse_kernel[grid, THREADS](plate, out, rate)


def reference(plate: np.ndarray, rate: float) -> np.ndarray:
    heat = plate.astype(np.float64)
    around = heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]
    heat[1:-1, 1:-1] += rate * (around - 4 * heat[1:-1, 1:-1])
    return heat


if __name__ == "__main__":
    plate = np.random.default_rng(0).random((100, 70), np.float32)
    out = np.empty_like(plate)
    diffuse(plate, out, 0.2)
    np.testing.assert_allclose(out, reference(plate, 0.2), atol=1e-6)
    print("The stencil agrees with NumPy.")
