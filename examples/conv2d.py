"""A convolution layer with square filters and zero padding, one thread for each output pixel."""

import math

import numpy as np

import lanewise as lw

THREADS = (32, 8)


@lw.kernel
def conv2d_kernel(Image: lw.Tensor, Filters: lw.Tensor, Out: lw.Tensor, SIDE: lw.constexpr) -> None:
    x = lw.thread_id(0)
    y = lw.thread_id(1)
    feature = lw.program_id(2)
    height = Image.shape[1]
    width = Image.shape[2]
    if x >= width or y >= height:
        return

    total = 0.0
    for channel in range(Image.shape[0]):
        for dy in range(SIDE):
            for dx in range(SIDE):
                row = y + dy - SIDE // 2
                col = x + dx - SIDE // 2
                if 0 <= row < height and 0 <= col < width:
                    total += Image[channel, row, col] * Filters[feature, channel, dy, dx]
    Out[feature, y, x] = total


def conv2d(image: np.ndarray, filters: np.ndarray, out: np.ndarray) -> None:
    """`image` is (channels, height, width), and `filters` (features, channels, side, side)."""
    features, height, width = out.shape
    grid = (math.ceil(width / THREADS[0]), math.ceil(height / THREADS[1]), features)
    conv2d_kernel[grid, THREADS](image, filters, out, SIDE=filters.shape[2])


def reference(image: np.ndarray, filters: np.ndarray) -> np.ndarray:
    side = filters.shape[2]
    margins = (side // 2, (side - 1) // 2)
    padded = np.pad(image.astype(np.float64), ((0, 0), margins, margins))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), axis=(1, 2))
    return np.einsum("cyxij,fcij->fyx", windows, filters, optimize=True)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    image = random.standard_normal((3, 45, 60), np.float32)
    filters = random.standard_normal((4, 3, 3, 3), np.float32)
    out = np.empty((4, 45, 60), np.float32)
    conv2d(image, filters, out)
    np.testing.assert_allclose(out, reference(image, filters), atol=1e-4)
    print("The convolution agrees with NumPy.")
