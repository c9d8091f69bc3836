"""Steps of media codecs: a search for motion, a wavelet transform and a recursive filter."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int16, int32, int64, ndarray, uint8, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

WARP, SIDE, REACH = 32, 16, 8
WINDOW = 2 * SIDE - 1
THREADS, SAMPLES, ROOT_HALF = 256, 512, math.sqrt(0.5)

# Deriche's smoothing filter: the feedback, and the taps of its passes down and up.
_DECAY = math.exp(-0.4)
B1, B2 = -2 * _DECAY, _DECAY**2
A0 = (1 - _DECAY) ** 2 / (1 + 0.8 * _DECAY - B2)
A1, A2, A3 = -0.6 * A0 * _DECAY, 1.4 * A0 * _DECAY, -A0 * B2


@lw.kernel
def motion_search_kernel(Frame: Tensor, Last: Tensor, Out: Tensor, height: int, width: int) -> None:
    """A block for each macroblock, and a thread for each shift. The least difference wins."""
    block = lw.shared_memory(SIDE * SIDE, dtype=lw.UInt8)
    window = lw.shared_memory(WINDOW * WINDOW, dtype=lw.UInt8)
    best = lw.shared_memory(1, dtype=lw.Int32)
    tx, ty = lw.local_id(0), lw.local_id(1)
    t, left, top = ty * SIDE + tx, lw.program_id(0) * SIDE, lw.program_id(1) * SIDE
    block[t] = Frame[min(top + ty, height - 1), min(left + tx, width - 1)]
    for at in range(t, WINDOW * WINDOW, SIDE * SIDE):
        y = min(max(top - REACH + at // WINDOW, 0), height - 1)
        x = min(max(left - REACH + at % WINDOW, 0), width - 1)
        window[at] = Last[y, x]
    if t == 0:
        best[0] = 2**31 - 1
    lw.barrier()
    total = 0
    for y in range(SIDE):
        for x in range(SIDE):
            total += abs(block[y * SIDE + x] - window[(ty + y) * WINDOW + tx + x])
    key = total << 8 | t
    for offset in (16, 8, 4, 2, 1):
        key = min(key, lw.simd_shuffle_down(key, offset))
    if t % WARP == 0:
        lw.atomic_min(best, key)
    lw.barrier()
    if t == 0:
        Out[lw.program_id(1), lw.program_id(0)] = best[0]


def _motion_search(frame: ndarray, last: ndarray, out: ndarray) -> None:
    """Packs the window for each shift along x, so that a difference is over contiguous bytes."""
    height, width = frame.shape
    for row in prange(len(out)):
        top, padded = SIDE * int64(row), SIDE * out.shape[1]
        block, packed = np.empty(SIDE * SIDE, uint8), np.empty(WINDOW * SIDE, uint8)
        band = np.empty((WINDOW, padded + SIDE), uint8)
        for y in range(WINDOW):
            line, inside = last[min(max(top - REACH + y, 0), height - 1)], band[y, REACH:]
            band[y, :REACH], inside[width:] = line[0], line[width - 1]
            for x in range(width):
                inside[x] = line[x]
        for column in range(out.shape[1]):
            left, best = SIDE * column, 2**31 - 1
            for y in range(SIDE):
                line = frame[min(top + y, height - 1)]
                for x in range(SIDE):
                    block[y * SIDE + x] = line[uint64(min(left + x, width - 1))]
            for dx in range(SIDE):
                for y in range(WINDOW):
                    for x in range(SIDE):
                        packed[y * SIDE + x] = band[y, uint64(left + dx + x)]
                for dy in range(SIDE):
                    total = int32(0)
                    for at in range(block.size):
                        change = int32(int32(block[at]) - int32(packed[uint64(dy * SIDE + at)]))
                        total = int32(total + abs(change))
                    best = min(best, int(total) << 8 | dy * SIDE + dx)
            out[row, column] = best


@tuned(SIDE, SIDE, threads_meet=True)
def motion_search(data: Data) -> Case:
    """A result is the least sum of absolute differences, above a byte that names its shift."""
    height, width = data.size((480, 640), (19, 27))
    last = data.integers(240, height, width, dtype=uint8)
    frame = aligned(np.roll(last, (2, -3), (0, 1)) + data.integers(16, height, width, dtype=uint8))
    rows, columns = -(-height // SIDE), -(-width // SIDE)
    out = data.blank(rows, columns, dtype=int32)

    def by_shifts() -> Any:
        spare = np.array([(0, -height % SIDE), (0, -width % SIDE)])
        blocks, edged = (
            np.pad(frame, spare, "edge").astype(int16),
            np.pad(last, spare + REACH, "edge"),
        )
        keys = []
        for t, (dy, dx) in enumerate(np.ndindex(SIDE, SIDE)):
            changes = np.abs(blocks - edged[dy : dy + rows * SIDE, dx : dx + columns * SIDE])
            keys.append(changes.reshape(rows, SIDE, columns, SIDE).sum(1).sum(2) << 8 | t)
        return np.min(keys, axis=0)

    return Case(
        (frame, last, out),
        [Launch(motion_search_kernel, (width, height), frame, last, out, height, width)],
        reference=by_shifts,
        loops=partial(_motion_search, frame, last, out),
    )


@lw.kernel
def haar_kernel(X: Tensor, Out: Tensor) -> None:
    """A block for each signal. A level writes its details out, and keeps its means in the tile."""
    tile = lw.shared_memory(SAMPLES)
    t, first = lw.local_id(0), lw.program_id(0) * SAMPLES
    tile[t] = X[first + t]
    tile[t + THREADS] = X[first + t + THREADS]
    lw.barrier()
    half, mean = THREADS, 0.0
    while half > 0:
        if t < half:
            even, odd = tile[2 * t], tile[2 * t + 1]
            Out[first + half + t] = (even - odd) * ROOT_HALF
            mean = (even + odd) * ROOT_HALF
        lw.barrier()
        if t < half:
            tile[t] = mean
        lw.barrier()
        half >>= 1
    if t == 0:
        Out[first] = tile[0]


def _haar(x: ndarray, out: ndarray, cores: int) -> None:
    """The means of a level lie at the same places in a scratch row as its details in the result."""
    n, scale = len(x), float32(ROOT_HALF)
    for part in prange(cores):
        means = np.empty(SAMPLES, float32)
        for row in range(n * part // cores, n * (part + 1) // cores):
            source, half = x[row], SAMPLES // 2
            while half > 0:
                target, details = means[half:], out[row, half:]
                for i in range(half):
                    even, odd = source[2 * i], source[2 * i + 1]
                    target[i], details[i] = (even + odd) * scale, (even - odd) * scale
                source, half = target, half // 2
            out[row, 0] = means[1]


@tuned(THREADS, threads_meet=True)
def haar(data: Data) -> Case:
    n = data.size(6000, 3)
    x, out = data.normal(n, SAMPLES), data.blank(n, SAMPLES)

    def by_levels(module: Any, means: Any, out: Any) -> Any:
        details: list[Any] = []
        while means.shape[1] > 1:
            even, odd = means[:, ::2], means[:, 1::2]
            means, details = (even + odd) * ROOT_HALF, [(even - odd) * ROOT_HALF, *details]
        return module.concatenate([means, *details], 1)

    return Case(
        (x, out),
        [Launch(haar_kernel, (n * THREADS,), x.ravel(), out.ravel())],
        reference=lambda: by_levels(np, x.astype(float64), out),
        loops=partial(_haar, x, out, CORES),
        torch=by_levels,
        fuses=True,
    )


@lw.kernel
def recursive_gaussian_kernel(Image: Tensor, Out: Tensor, height: int, width: int) -> None:
    """A thread for each column filters it downwards, and then adds a pass upwards."""
    x = global_id(0)
    if x >= width:
        return
    in1, out1, out2 = 0.0, 0.0, 0.0
    for y in range(height):
        pixel = Image[y * width + x]
        value = A0 * pixel + A1 * in1 - B1 * out1 - B2 * out2
        Out[y * width + x] = value
        in1, out1, out2 = pixel, value, out1
    in1, in2, out1, out2 = 0.0, 0.0, 0.0, 0.0
    for y in range(height - 1, -1, -1):
        value = A2 * in1 + A3 * in2 - B1 * out1 - B2 * out2
        Out[y * width + x] += value
        in1, in2, out1, out2 = Image[y * width + x], in1, value, out1


def _recursive_gaussian(image: ndarray, out: ndarray, cores: int) -> None:
    """Each thread takes a strip of columns, row by row."""
    height, width = image.shape
    a0, a1, a2, a3 = float32(A0), float32(A1), float32(A2), float32(A3)
    b1, b2 = float32(B1), float32(B2)
    for part in prange(cores):
        left, right = width * part // cores, width * (part + 1) // cores
        zeros, recent = np.zeros(right - left, float32), np.zeros((2, right - left), float32)
        in1, out1, out2 = zeros, zeros, zeros
        for y in range(height):
            pixels, row = image[y, left:right], out[y, left:right]
            for x in range(row.size):
                row[x] = a0 * pixels[x] + a1 * in1[x] - b1 * out1[x] - b2 * out2[x]
            in1, out1, out2 = pixels, row, out1
        in1, in2 = zeros, zeros
        for y in range(height - 1, -1, -1):
            row, older, newer = out[y, left:right], recent[y % 2], recent[1 - y % 2]
            for x in range(row.size):
                value = a2 * in1[x] + a3 * in2[x] - b1 * newer[x] - b2 * older[x]
                older[x] = value
                row[x] += value
            in1, in2 = image[y, left:right], in1


@tuned(64)
def recursive_gaussian(data: Data) -> Case:
    height, width = data.size((1080, 1440), (23, 75))
    image, out = data.uniform(0, 1, height, width), data.blank(height, width)
    lfilter = require("scipy.signal").lfilter

    def by_filter(dtype: Any) -> Any:
        down, up, feedback = np.array([(A0, A1, 0), (0, A2, A3), (1, B1, B2)], dtype)
        return lfilter(down, feedback, image, 0) + lfilter(up, feedback, image[::-1], 0)[::-1]

    return Case(
        (image, out),
        [Launch(recursive_gaussian_kernel, (width,), image.ravel(), out.ravel(), height, width)],
        reference=partial(by_filter, float64),
        loops=partial(_recursive_gaussian, image, out, CORES),
        numpy=partial(by_filter, float32),
    )
