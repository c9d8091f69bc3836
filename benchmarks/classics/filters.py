"""Filters and transforms of an image's planes."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, ndarray, uint8

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

TILE, RADIUS = 16, 4
TAPS, SPAN = 2 * RADIUS + 1, TILE + 2 * RADIUS


@lw.kernel
def blur_rows_kernel(In: Tensor, Taps: Tensor, Out: Tensor, width: int, height: int) -> None:
    tile = lw.shared_memory(TILE * SPAN)
    tx, ty = lw.local_id(0), lw.local_id(1)
    x, y = global_id(0), global_id(1)
    for column in range(tx, SPAN, TILE):
        source = lw.program_id(0) * TILE + column - RADIUS
        tile[ty * SPAN + column] = In[y, source] if 0 <= source < width and y < height else 0.0
    lw.barrier()
    if x < width and y < height:
        total = 0.0
        for k in range(TAPS):
            total += Taps[k] * tile[ty * SPAN + tx + k]
        Out[y, x] = total


@lw.kernel
def blur_columns_kernel(In: Tensor, Taps: Tensor, Out: Tensor, width: int, height: int) -> None:
    tile = lw.shared_memory(SPAN * TILE)
    tx, ty = lw.local_id(0), lw.local_id(1)
    x, y = global_id(0), global_id(1)
    for row in range(ty, SPAN, TILE):
        source = lw.program_id(1) * TILE + row - RADIUS
        tile[row * TILE + tx] = In[source, x] if 0 <= source < height and x < width else 0.0
    lw.barrier()
    if x < width and y < height:
        total = 0.0
        for k in range(TAPS):
            total += Taps[k] * tile[(ty + k) * TILE + tx]
        Out[y, x] = total


def _separable_blur(image: ndarray, taps: ndarray, out: ndarray, cores: int) -> None:
    """Both passes for a row at a time, so that what lies between them stays in the cache."""
    height, width = image.shape
    for part in prange(cores):
        line = np.zeros(width + 2 * RADIUS, float32)
        for y in range(height * part // cores, height * (part + 1) // cores):
            if RADIUS <= y < height - RADIUS:
                rows = image[y - RADIUS :]
                for x in range(width):
                    total = float32(0)
                    for k in range(TAPS):
                        total += taps[k] * rows[k, x]
                    line[x + RADIUS] = total
            else:
                line[:] = 0
                for k in range(max(RADIUS - y, 0), min(height + RADIUS - y, TAPS)):
                    row, tap = image[y + k - RADIUS], taps[k]
                    for x in range(width):
                        line[x + RADIUS] += tap * row[x]
            new = out[y]
            for x in range(width):
                total = float32(0)
                for k in range(TAPS):
                    total += taps[k] * line[x + k]
                new[x] = total


@tuned(TILE, TILE, threads_meet=True)
def separable_blur(data: Data) -> Case:
    height, width = size = data.size((1080, 1920), (21, 70))
    image, taps = data.normal(*size), data.uniform(0, 0.2, TAPS)
    between, out = data.blank(*size), data.blank(*size)
    correlate = partial(require("scipy.ndimage").correlate1d, weights=taps, mode="constant")

    def library(torch: Any, image: Any, taps: Any, out: Any) -> Any:
        padded = torch.nn.functional.pad(image, (RADIUS,) * 4)
        rows: Any = sum(taps[k] * padded[k : k + height] for k in range(TAPS))
        return sum(taps[k] * rows[:, k : k + width] for k in range(TAPS))

    return Case(
        (image, taps, out),
        [
            Launch(blur_rows_kernel, (width, height), image, taps, between, width, height),
            Launch(blur_columns_kernel, (width, height), between, taps, out, width, height),
        ],
        reference=lambda: correlate(correlate(image.astype(np.float64), axis=1), axis=0),
        loops=partial(_separable_blur, image, taps, out, CORES),
        torch=library,
        fuses=True,
        numpy=lambda: correlate(correlate(image, axis=1), axis=0),
    )


@lw.kernel
def median3x3_kernel(In: Tensor, Out: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    window = lw.local_array(9, dtype=lw.Int32)
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            row, column = min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)
            window[(dy + 1) * 3 + dx + 1] = In[row * width + column]
    for i in range(5):
        for j in range(i + 1, 9):
            a, b = window[i], window[j]
            window[i] = min(a, b)
            window[j] = max(a, b)
    Out[y * width + x] = window[4]


def _median3x3(image: ndarray, out: ndarray, cores: int) -> None:
    """Sorts each column of three once, for the three windows that hold it."""
    height, width = image.shape
    for part in prange(cores):
        ranks = np.empty((3, width + 2), uint8)
        low, middle, high = ranks[0], ranks[1], ranks[2]
        for y in range(height * part // cores, height * (part + 1) // cores):
            above, row, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
            for x in range(width):
                a, b, c = min(above[x], row[x]), max(above[x], row[x]), below[x]
                low[x + 1], middle[x + 1], high[x + 1] = min(a, c), max(a, min(b, c)), max(b, c)
            for rank in range(3):
                ranks[rank, 0], ranks[rank, width + 1] = ranks[rank, 1], ranks[rank, width]
            new = out[y]
            for x in range(width):
                a, c = max(low[x], low[x + 1], low[x + 2]), min(high[x], high[x + 1], high[x + 2])
                p, q = middle[x], middle[x + 1]
                b = max(min(p, q), min(max(p, q), middle[x + 2]))
                new[x] = max(min(a, b), min(max(a, b), c))


@tuned(16, 16)
def median3x3(data: Data) -> Case:
    height, width = size = data.size((2160, 3840), (19, 75))
    image, out = data.integers(256, *size, dtype=uint8), data.blank(*size, dtype=uint8)

    def library(torch: Any, image: Any, out: Any) -> Any:
        def ordered(a: Any, b: Any, c: Any) -> tuple[Any, Any, Any]:
            a, b = a.minimum(b), a.maximum(b)
            return a.minimum(c), a.maximum(b.minimum(c)), b.maximum(c)

        edged = torch.nn.functional.pad(image[None], (1,) * 4, "replicate")[0]
        low, middle, high = (
            (rank[:, :-2], rank[:, 1:-1], rank[:, 2:])
            for rank in ordered(edged[:-2], edged[1:-1], edged[2:])
        )
        a, c = low[0].maximum(low[1]).maximum(low[2]), high[0].minimum(high[1]).minimum(high[2])
        return ordered(a, ordered(*middle)[1], c)[1]

    return Case(
        (image, out),
        [Launch(median3x3_kernel, (width, height), image.ravel(), out.ravel(), width, height)],
        reference=lambda: require("scipy.ndimage").median_filter(image, 3, mode="nearest"),
        loops=partial(_median3x3, image, out, CORES),
        torch=library,
        fuses=True,
    )


@lw.kernel
def max_pool_kernel(
    In: Tensor, Out: Tensor, count: int, height: int, width: int, rows: int, columns: int
) -> None:
    """Windows of 3 by 3, with a stride of 2 and a padding of 1."""
    for i in range(global_id(0), count, lw.num_groups(0) * lw.group_size(0)):
        column, row, plane = i % columns, i // columns % rows, i // columns // rows
        top, left = 2 * row - 1, 2 * column - 1
        best = -math.inf
        for y in range(max(top, 0), min(top + 3, height)):
            for x in range(max(left, 0), min(left + 3, width)):
                best = max(best, In[(plane * height + y) * width + x])
        Out[i] = best


def _max_pool(planes: ndarray, out: ndarray) -> None:
    """Down the columns first. The sides of a plane are even."""
    for plane in prange(len(planes)):
        image = planes[plane]
        line = np.empty(image.shape[1] + 1, float32)
        for row in range(out.shape[1]):
            a, b, c = image[max(2 * row - 1, 0)], image[2 * row], image[2 * row + 1]
            for x in range(a.size):
                line[x + 1] = max(a[x], b[x], c[x])
            line[0] = line[1]
            new = out[plane, row]
            for x in range(new.size):
                new[x] = max(line[2 * x], line[2 * x + 1], line[2 * x + 2])


@tuned(256)
def max_pool(data: Data) -> Case:
    count, height, width, threads = data.size((256, 112, 112, 1024 * 256), (5, 14, 38, 256))
    rows, columns = height // 2, width // 2
    planes, out = data.normal(count, height, width), data.blank(count, rows, columns)
    sizes = (out.size, height, width, rows, columns)

    def by_filter() -> Any:
        return require("scipy.ndimage").maximum_filter(planes, (1, 3, 3))[:, ::2, ::2]

    return Case(
        (planes, out),
        [Launch(max_pool_kernel, (threads,), planes.ravel(), out.ravel(), *sizes)],
        reference=by_filter,
        loops=partial(_max_pool, planes, out),
        torch=lambda torch, planes, out: torch.nn.functional.max_pool2d(planes[None], 3, 2, 1),
        fuses=True,
    )


@lw.kernel
def dct8x8_kernel(In: Tensor, Basis: Tensor, Out: Tensor, width: int) -> None:
    pixels, halfway = lw.shared_memory(64), lw.shared_memory(64)
    tx, ty = lw.local_id(0), lw.local_id(1)
    i = global_id(1) * width + global_id(0)
    pixels[ty * 8 + tx] = In[i]
    lw.barrier()
    total = 0.0
    for k in range(8):
        total += Basis[ty * 8 + k] * pixels[k * 8 + tx]
    halfway[ty * 8 + tx] = total
    lw.barrier()
    total = 0.0
    for k in range(8):
        total += halfway[ty * 8 + k] * Basis[tx * 8 + k]
    Out[i] = total


def _dct8x8(image: ndarray, basis: ndarray, out: ndarray) -> None:
    """Each pass runs along a whole row of squares."""
    width = image.shape[1]
    for band in prange(len(image) // 8):
        line, weights = np.empty(width, float32), np.empty(64, float32)
        for k in range(64):
            weights[k] = basis[k // 8, k % 8]
        rows = image[8 * band :]
        for u in range(8):
            for x in range(width):
                total = float32(0)
                for k in range(8):
                    total += weights[8 * u + k] * rows[k, x]
                line[x] = total
            new = out[8 * band + u]
            for square in range(width // 8):
                for v in range(8):
                    total = float32(0)
                    for k in range(8):
                        total += line[8 * square + k] * weights[8 * v + k]
                    new[8 * square + v] = total


@tuned(8, 8, threads_meet=True)
def dct8x8(data: Data) -> Case:
    height, width = size = data.size((1080, 1920), (24, 72))
    image, out = data.uniform(-128, 128, *size), data.blank(*size)
    fft = require("scipy.fft")
    basis = aligned(np.ascontiguousarray(fft.dct(np.eye(8), norm="ortho", axis=0), float32))
    squares = image.reshape(height // 8, 8, width // 8, 8)

    def by_products(image: Any, basis: Any) -> Any:
        return (basis @ image.reshape(-1, 8, width)).reshape(-1, 8) @ basis.T

    return Case(
        (image, basis, out),
        [Launch(dct8x8_kernel, (width, height), image.ravel(), basis.ravel(), out.ravel(), width)],
        reference=lambda: fft.dctn(squares.astype(np.float64), axes=(1, 3), norm="ortho"),
        loops=partial(_dct8x8, image, basis, out),
        torch=lambda torch, image, basis, out: by_products(image, basis),
        numpy=lambda: by_products(image, basis),
    )
