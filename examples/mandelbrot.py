"""The Mandelbrot set: every thread loops for as long as its own point needs."""

import math

import numpy as np

import lanewise as lw

THREADS = (32, 8)


# The iteration magnifies any change of rounding, so only strict math gives NumPy's counts.
@lw.kernel(math="strict")
def mandelbrot_kernel(Real: lw.Tensor, Imaginary: lw.Tensor, Steps: lw.Tensor, limit: int) -> None:
    col = lw.thread_id(0)
    row = lw.thread_id(1)
    if col >= Real.size or row >= Imaginary.size:
        return

    real = Real[col]
    imaginary = Imaginary[row]
    x = 0.0
    y = 0.0
    steps = 0
    while steps < limit and x * x + y * y <= 4.0:
        x, y = x * x - y * y + real, 2.0 * x * y + imaginary
        steps += 1
    Steps[row, col] = steps


def mandelbrot(real: np.ndarray, imaginary: np.ndarray, out: np.ndarray, limit: int) -> None:
    grid = (math.ceil(real.size / THREADS[0]), math.ceil(imaginary.size / THREADS[1]))
    mandelbrot_kernel[grid, THREADS](real, imaginary, out, limit)


def axes(width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The real and imaginary parts of a view of the whole set."""
    return (
        np.linspace(-2.0, 0.6, width, dtype=np.float32),
        np.linspace(-1.2, 1.2, height, dtype=np.float32),
    )


def reference(real: np.ndarray, imaginary: np.ndarray, limit: int) -> np.ndarray:
    x, y = np.zeros((2, imaginary.size, real.size), np.float32)
    steps = np.zeros(x.shape, np.int32)
    for _ in range(limit):
        inside = x * x + y * y <= 4
        x, y = np.where(inside, (x * x - y * y + real, 2 * x * y + imaginary[:, None]), (x, y))
        steps += inside
    return steps


if __name__ == "__main__":
    real, imaginary = axes(78, 29)
    out = np.empty((29, 78), np.int32)
    mandelbrot(real, imaginary, out, limit=36)
    np.testing.assert_array_equal(out, reference(real, imaginary, limit=36))
    for line in out:
        print("".join(" .:-=+*#%@"[steps // 4] for steps in line))
