"""Images from a scanner's samples: backprojection for CT, and gridding for MRI."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

CUTOFF = 2.0


@lw.kernel
def backproject_kernel(
    Sinogram: Tensor, Cos: Tensor, Sin: Tensor, Out: Tensor, side: int, angles: int, bins: int
) -> None:
    x, y = global_id(0), global_id(1)
    if x >= side or y >= side:
        return
    px, py = x - 0.5 * side, y - 0.5 * side
    total = 0.0
    for a in range(angles):
        t = px * Cos[a] + py * Sin[a] + 0.5 * bins
        low = int(t)
        weight = t - low
        total += (1.0 - weight) * Sinogram[a, low] + weight * Sinogram[a, low + 1]
    Out[y, x] = total


def _backproject(sinogram: ndarray, cos: ndarray, sin: ndarray, out: ndarray) -> None:
    side = len(out)
    centre, middle = float32(0.5 * side), float32(0.5 * sinogram.shape[1])
    for y in prange(side):
        sums = np.zeros(side, float32)
        for a in range(cos.size):
            slope = cos[a]
            start = (float32(y) - centre) * sin[a] - centre * slope + middle
            for x in range(side):
                t = start + float32(int32(x)) * slope
                low = uint32(t)
                here, after = sinogram[a, low], sinogram[a, low + uint32(1)]
                sums[x] += here + (t - float32(low)) * (after - here)
        for x in range(side):
            out[y, x] = sums[x]


@tuned(16, 16)
def backproject(data: Data) -> Case:
    side, angles = data.size((200, 60), (21, 7))
    bins = 3 * side // 2 + 4  # The detector covers the image's diagonal.
    theta = np.linspace(0, np.pi, angles, endpoint=False, dtype=float32)
    sinogram, cos, sin = data.normal(angles, bins), aligned(np.cos(theta)), aligned(np.sin(theta))
    arrays = (sinogram, cos, sin, data.blank(side, side))

    def by_interpolation() -> Any:
        pixels, detector = np.arange(side) - side / 2, np.arange(bins) - bins / 2
        views = zip(sinogram, cos, sin, strict=True)
        return sum(np.interp(pixels * c + pixels[:, None] * s, detector, v) for v, c, s in views)

    return Case(
        arrays,
        [Launch(backproject_kernel, (side, side), *arrays, side, angles, bins)],
        reference=by_interpolation,
        loops=partial(_backproject, *arrays),
        numpy=by_interpolation,
    )


@lw.kernel
def gridding_kernel(Places: Tensor, Values: Tensor, Grid: Tensor, n: int, side: int) -> None:
    i = global_id(0)
    if i >= n:
        return
    kx, ky, kz = Places[i, 0], Places[i, 1], Places[i, 2]
    real, imaginary = Values[i, 0], Values[i, 1]
    x0, x1 = max(math.ceil(kx - CUTOFF), 0), min(math.floor(kx + CUTOFF), side - 1)
    y0, y1 = max(math.ceil(ky - CUTOFF), 0), min(math.floor(ky + CUTOFF), side - 1)
    z0, z1 = max(math.ceil(kz - CUTOFF), 0), min(math.floor(kz + CUTOFF), side - 1)
    for z in range(z0, z1 + 1):
        for y in range(y0, y1 + 1):
            for x in range(x0, x1 + 1):
                squared = (kx - x) ** 2 + (ky - y) ** 2 + (kz - z) ** 2
                if squared < CUTOFF * CUTOFF:
                    weight = (1.0 - squared / (CUTOFF * CUTOFF)) ** 3
                    cell = (z * side + y) * side + x
                    lw.atomic_add(Grid + 2 * cell, weight * real)
                    lw.atomic_add(Grid + 2 * cell + 1, weight * imaginary)


def _gridding(places: ndarray, values: ndarray, grid: ndarray, cores: int) -> None:
    """Each core owns a slab of the grid. A cell beyond the cutoff gains zero, without a branch."""
    side, reach, scale = len(grid), float32(CUTOFF), float32(CUTOFF**-2)
    flat = grid.reshape(-1)
    for part in prange(cores):
        first, end = side * part // cores, side * (part + 1) // cores
        for i in range(len(places)):
            kx, ky, kz = places[i, 0], places[i, 1], places[i, 2]
            real, imaginary = values[i, 0], values[i, 1]
            x0, x1 = max(math.ceil(kx - reach), 0), min(int(kx + reach) + 1, side)
            y0, y1 = max(math.ceil(ky - reach), 0), min(int(ky + reach) + 1, side)
            for z in range(max(math.ceil(kz - reach), first), min(int(kz + reach) + 1, end)):
                for y in range(y0, y1):
                    dy, dz = ky - float32(y), kz - float32(z)
                    room = float32(1) - (dy * dy + dz * dz) * scale
                    at, dx = uint64(2 * ((z * side + y) * side + x0)), kx - float32(x0)
                    for _ in range(x1 - x0):
                        window = max(room - dx * dx * scale, float32(0))
                        weight = window * window * window
                        flat[at] += weight * real
                        flat[at + uint64(1)] += weight * imaginary
                        at += uint64(2)
                        dx -= float32(1)


@tuned(256)
def gridding(data: Data) -> Case:
    n, side = data.size((12_000, 48), (150, 9))
    places, values = data.uniform(0, side - 1, n, 3), data.normal(n, 2)
    grid = data.zeros(side, side, side, 2)

    def reference() -> Any:
        sums, reach = np.zeros(grid.shape), math.ceil(CUTOFF)
        for offset in itertools.product(range(-reach, reach + 1), repeat=3):
            cells = places.astype(int) + offset
            weights = np.maximum(1 - ((places - cells) ** 2).sum(1) / CUTOFF**2, 0) ** 3
            inside = ((cells >= 0) & (cells < side)).all(1)
            np.add.at(sums, tuple(cells[inside].T[::-1]), (weights[:, None] * values)[inside])
        return sums

    return Case(
        (places, values, grid),
        [Launch(gridding_kernel, (n,), places, values, grid, n, side)],
        reference=reference,
        loops=partial(_gridding, places, values, grid, CORES),
        traffic=places.nbytes + values.nbytes + 2 * grid.nbytes,
    )
