"""Steps of tracking objects in video: optical flow, and a dilation that finds peaks."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, ndarray, uint8

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

SMOOTHNESS = 0.2


@lw.kernel
def horn_schunck_kernel(
    Ix: Tensor, Iy: Tensor, It: Tensor, U: Tensor, V: Tensor, Out: Tensor, width: int, height: int
) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    left, right = max(x - 1, 0), min(x + 1, width - 1)
    up, down = max(y - 1, 0), min(y + 1, height - 1)
    u = 0.25 * (U[y, left] + U[y, right] + U[up, x] + U[down, x])
    v = 0.25 * (V[y, left] + V[y, right] + V[up, x] + V[down, x])
    gx, gy = Ix[y, x], Iy[y, x]
    step = (gx * u + gy * v + It[y, x]) / (gx * gx + gy * gy + SMOOTHNESS)
    Out[0, y, x] = u - gx * step
    Out[1, y, x] = v - gy * step


def _horn_schunck(
    ix: ndarray, iy: ndarray, it: ndarray, u: ndarray, v: ndarray, out: ndarray
) -> None:
    height, width = u.shape

    def relax(y: int, up: int, down: int, x: int, left: int, right: int) -> None:
        mean_u = float32(0.25) * (u[y, left] + u[y, right] + u[up, x] + u[down, x])
        mean_v = float32(0.25) * (v[y, left] + v[y, right] + v[up, x] + v[down, x])
        gx, gy = ix[y, x], iy[y, x]
        step = (gx * mean_u + gy * mean_v + it[y, x]) / (gx * gx + gy * gy + float32(SMOOTHNESS))
        out[0, y, x] = mean_u - gx * step
        out[1, y, x] = mean_v - gy * step

    for y in prange(height):
        up, down = max(int(np.int64(y)) - 1, 0), min(int(np.int64(y)) + 1, height - 1)
        relax(y, up, down, 0, 0, 1)
        for x in range(width - 2):
            relax(y, up, down, x + 1, x, x + 2)
        relax(y, up, down, width - 1, width - 2, width - 1)


def _flow_step(library: Any, ix: Any, iy: Any, it: Any, padded: Any) -> Any:
    around = padded[:, 1:-1, :-2] + padded[:, 1:-1, 2:] + padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1]
    u, v = 0.25 * around[0], 0.25 * around[1]
    step = (ix * u + iy * v + it) / (ix * ix + iy * iy + SMOOTHNESS)
    return library.stack([u - ix * step, v - iy * step])


@tuned(32, 6)
def horn_schunck(data: Data) -> Case:
    height, width = data.size((720, 1280), (19, 41))
    ix, iy, it, u, v = (data.normal(height, width) for _ in range(5))
    arrays = (ix, iy, it, u, v, data.blank(2, height, width))

    def reference() -> Any:
        flow = np.stack([u, v]).astype(np.float64)
        return _flow_step(np, ix, iy, it, np.pad(flow, ((0, 0), (1, 1), (1, 1)), "edge"))

    def formula(torch: Any, ix: Any, iy: Any, it: Any, u: Any, v: Any, out: Any) -> Any:
        padded = torch.nn.functional.pad(torch.stack([u, v]), (1, 1, 1, 1), "replicate")
        return _flow_step(torch, ix, iy, it, padded)

    return Case(
        arrays,
        [Launch(horn_schunck_kernel, (width, height), *arrays, width, height)],
        reference=reference,
        loops=partial(_horn_schunck, *arrays),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def dilate_kernel(
    Image: Tensor, Shape: Tensor, Out: Tensor, width: int, height: int, radius: int
) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    largest = -math.inf
    for i in range(2 * radius + 1):
        row = y + i - radius
        if 0 <= row < height:
            for j in range(2 * radius + 1):
                column = x + j - radius
                if 0 <= column < width and Shape[i, j] != 0:
                    largest = max(largest, Image[row, column])
    Out[y, x] = largest


def _dilate(image: ndarray, shape: ndarray, out: ndarray) -> None:
    height, width = image.shape
    radius = len(shape) // 2
    for y in prange(height):
        for x in range(width):
            out[y, x] = np.finfo(float32).min
        for i in range(len(shape)):
            row = np.int64(y) + i - radius
            if 0 <= row < height:
                for j in range(len(shape)):
                    if shape[i, j]:
                        source = image[row, max(j - radius, 0) :]
                        target = out[y, max(radius - j, 0) :]
                        for x in range(width - abs(j - radius)):
                            target[x] = source[x] if source[x] > target[x] else target[x]


@tuned(16, 16)
def dilate(data: Data) -> Case:
    height, width, radius = data.size((480, 640, 5), (19, 37, 2))
    image, out = data.normal(height, width), data.blank(height, width)
    offsets = np.arange(-radius, radius + 1)
    disc = aligned((offsets[:, None] ** 2 + offsets**2 <= radius**2).astype(uint8))
    maximum_filter = require("scipy.ndimage").maximum_filter

    def library() -> Any:
        return maximum_filter(image, footprint=disc, mode="constant", cval=-np.inf)

    return Case(
        (image, disc, out),
        [Launch(dilate_kernel, (width, height), image, disc, out, width, height, radius)],
        reference=library,
        loops=partial(_dilate, image, disc, out),
        numpy=library,
    )
