"""Image analysis: corners, thin edges, a reversible wavelet and local contrast."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

TILE, HALO = 16, 18
SENSITIVITY = 0.04
BAND = 16
SLOPE, WEAK, STRONG = math.tan(math.pi / 8), 0.8, 1.6
LEVELS, REGION = 256, 64


@lw.kernel
def harris_corners_kernel(Image: Tensor, Out: Tensor, height: int, width: int) -> None:
    """A block keeps its gradients in a tile, and each thread sums their products around it."""
    tx, ty = lw.local_id(0), lw.local_id(1)
    left, top = lw.program_id(0) * TILE, lw.program_id(1) * TILE
    across, down = lw.shared_memory(HALO * HALO), lw.shared_memory(HALO * HALO)
    for k in range(ty * TILE + tx, HALO * HALO, TILE * TILE):
        x, y = left + k % HALO, top + k // HALO
        if x < width + 2 and y < height + 2:
            across[k] = Image[y + 1, x + 2] - Image[y + 1, x]
            down[k] = Image[y + 2, x + 1] - Image[y, x + 1]
    lw.barrier()
    if left + tx < width and top + ty < height:
        xx, xy, yy = 0.0, 0.0, 0.0
        for dy in range(3):
            for dx in range(3):
                k = (ty + dy) * HALO + tx + dx
                xx += across[k] * across[k]
                xy += across[k] * down[k]
                yy += down[k] * down[k]
        Out[top + ty, left + tx] = xx * yy - xy * xy - SENSITIVITY * (xx + yy) * (xx + yy)


def _harris_corners(image: ndarray, out: ndarray) -> None:
    """A band of rows at a time, which keeps the products of the last three."""
    height, width = out.shape
    for band in prange((height + BAND - 1) // BAND):
        products, sums = np.empty((3, 3, width + 2), float32), np.empty((3, width), float32)
        for y in range(band * BAND, min(band * BAND + BAND, height) + 2):
            above, line, below, newest = image[y], image[y + 1], image[y + 2], products[y % 3]
            for x in range(width + 2):
                gx, gy = line[x + 2] - line[x], below[x + 1] - above[x + 1]
                newest[0, x], newest[1, x], newest[2, x] = gx * gx, gx * gy, gy * gy
            if y < band * BAND + 2:
                continue
            for k in range(3):
                a, b, c, total = products[0, k], products[1, k], products[2, k], sums[k]
                for x in range(width):
                    upper = a[x] + a[x + 1] + a[x + 2] + b[x] + b[x + 1] + b[x + 2]
                    total[x] = upper + c[x] + c[x + 1] + c[x + 2]
            target = out[y - 2]
            for x in range(width):
                xx, xy, yy = sums[0, x], sums[1, x], sums[2, x]
                target[x] = xx * yy - xy * xy - float32(SENSITIVITY) * (xx + yy) * (xx + yy)


def _responses(image: Any) -> Any:
    def summed(plane: Any) -> Any:
        rows = plane[:-2] + plane[1:-1] + plane[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    gx, gy = image[1:-1, 2:] - image[1:-1, :-2], image[2:, 1:-1] - image[:-2, 1:-1]
    xx, xy, yy = summed(gx * gx), summed(gx * gy), summed(gy * gy)
    return xx * yy - xy * xy - SENSITIVITY * (xx + yy) ** 2


@untuned(TILE, TILE, threads_meet=True)
def harris_corners(data: Data) -> Case:
    height, width = data.size((720, 1280), (19, 37))
    image = data.uniform(0, 1, height + 4, width + 4)
    arrays = (image, data.blank(height, width))
    return Case(
        arrays,
        [Launch(harris_corners_kernel, (width, height), *arrays, height, width)],
        reference=lambda: _responses(image.astype(float64)),
        loops=partial(_harris_corners, *arrays),
        torch=lambda torch, image, out: _responses(image),
        fuses=True,
    )


@lw.kernel
def thin_edges_kernel(
    Gx: Tensor, Gy: Tensor, Strengths: Tensor, Out: Tensor, height: int, width: int
) -> None:
    """Canny's suppression keeps a pixel that is the strongest along its gradient, and grades it."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    strength, grade = Strengths[y + 1, x + 1], 0
    if strength > WEAK:
        gx, gy = Gx[y, x], Gy[y, x]
        if abs(gy) < SLOPE * abs(gx):
            dx, dy = 1, 0
        elif abs(gx) < SLOPE * abs(gy):
            dx, dy = 0, 1
        elif gx * gy > 0:
            dx, dy = 1, 1
        else:
            dx, dy = -1, 1
        ahead, behind = Strengths[y + 1 + dy, x + 1 + dx], Strengths[y + 1 - dy, x + 1 - dx]
        if strength > ahead and strength > behind:
            grade = 2 if strength > STRONG else 1
    Out[y, x] = grade


def _thin_edges(across: ndarray, down: ndarray, strengths: ndarray, out: ndarray) -> None:
    """Reads all eight neighbours and selects, which vectorises."""
    height, width = out.shape
    for y in prange(height):
        above, line, below = strengths[y], strengths[y + 1], strengths[y + 2]
        for x in range(width):
            gx, gy, strength = across[y, x], down[y, x], line[x + 1]
            level, upright = max(line[x], line[x + 2]), max(above[x + 1], below[x + 1])
            falling, rising = max(above[x], below[x + 2]), max(above[x + 2], below[x])
            rival = falling if gx * gy > 0 else rising
            rival = upright if abs(gx) < float32(SLOPE) * abs(gy) else rival
            rival = level if abs(gy) < float32(SLOPE) * abs(gx) else rival
            grade = uint8(strength > float32(WEAK)) + uint8(strength > float32(STRONG))
            out[y, x] = uint8(grade) if strength > rival else uint8(0)


@tuned(16, 16)
def thin_edges(data: Data) -> Case:
    height, width = data.size((1080, 1280), (19, 37))
    image = require("scipy.ndimage").gaussian_filter(data.normal(height, width), 2)
    gy, gx = (aligned(plane / plane.std()) for plane in np.gradient(image))
    strengths = aligned(np.pad(np.hypot(gx, gy), 1))
    arrays = (gx, gy, strengths, data.blank(height, width, dtype=uint8))

    def reference() -> Any:
        angles = np.round(np.arctan2(gy, gx, dtype=float64) / (np.pi / 4)) * (np.pi / 4)
        dx, dy = np.round([np.cos(angles), np.sin(angles)]).astype(int)
        (y, x), own = np.indices((height, width)) + 1, strengths[1:-1, 1:-1]
        rivals = np.maximum(strengths[y + dy, x + dx], strengths[y - dy, x - dx])
        return (own > rivals) * ((own > WEAK).astype(uint8) + (own > STRONG))

    def formula(torch: Any, gx: Any, gy: Any, strengths: Any, out: Any) -> Any:
        def rivals(dx: int, dy: int) -> Any:
            ahead, behind = strengths[1 + dy :, 1 + dx :], strengths[1 - dy :, 1 - dx :]
            return torch.maximum(ahead[:height, :width], behind[:height, :width])

        rival, own = torch.where(gx * gy > 0, rivals(1, 1), rivals(-1, 1)), strengths[1:-1, 1:-1]
        rival = torch.where(gx.abs() < SLOPE * gy.abs(), rivals(0, 1), rival)
        rival = torch.where(gy.abs() < SLOPE * gx.abs(), rivals(1, 0), rival)
        return (own > rival) * ((own > WEAK).to(torch.uint8) + (own > STRONG))

    return Case(
        arrays,
        [Launch(thin_edges_kernel, (width, height), *arrays, height, width)],
        reference=reference,
        loops=partial(_thin_edges, *arrays),
        torch=formula,
        fuses=True,
        outliers=0.0001,
    )


@lw.kernel
def lifting_wavelet_kernel(Image: Tensor, Out: Tensor, width: lw.constexpr) -> None:
    """JPEG 2000's 5/3 transform of rows. A block lifts one in place, and then splits its bands."""
    y, t, threads = lw.program_id(0), lw.local_id(0), lw.group_size(0)
    row, half = lw.shared_memory(width, dtype=lw.Int32), width // 2
    for x in range(t, width, threads):
        row[x] = Image[y, x]
    lw.barrier()
    for k in range(t, half, threads):
        row[2 * k + 1] = row[2 * k + 1] - ((row[2 * k] + row[min(2 * k + 2, width - 2)]) >> 1)
    lw.barrier()
    for k in range(t, half, threads):
        Out[y, k] = row[2 * k] + ((row[max(2 * k - 1, 1)] + row[2 * k + 1] + 2) >> 2)
        Out[y, half + k] = row[2 * k + 1]


def _lifting_wavelet(image: ndarray, out: ndarray) -> None:
    half = out.shape[1] // 2
    for y in prange(len(out)):
        row, low, high = image[y], out[y, :half], out[y, half:]
        for k in range(half - 1):
            high[k] = row[2 * k + 1] - (int32(row[2 * k] + row[2 * k + 2]) >> 1)
        high[half - 1] = row[2 * half - 1] - row[2 * half - 2]
        low[0] = row[0] + ((2 * high[0] + 2) >> 2)
        for k in range(half - 1):
            low[k + 1] = row[2 * k + 2] + (int32(high[k] + high[k + 1] + 2) >> 2)


def _lifted(module: Any, image: Any) -> Any:
    even, odd = image[:, ::2], image[:, 1::2]
    high = odd - ((even + module.hstack([even[:, 1:], even[:, -1:]])) >> 1)
    low = even + ((module.hstack([high[:, :1], high[:, :-1]]) + high + 2) >> 2)
    return module.hstack([low, high])


@untuned(256, threads_meet=True)
def lifting_wavelet(data: Data) -> Case:
    height, width = data.size((1080, 1920), (3, 602))
    image = data.integers(4096, height, width)
    arrays = (image, data.blank(height, width, dtype=int32))
    return Case(
        arrays,
        [Launch(lifting_wavelet_kernel, (height * 256,), *arrays, width)],
        reference=lambda: _lifted(np, image),
        loops=partial(_lifting_wavelet, *arrays),
        torch=lambda torch, image, out: _lifted(torch, image),
        fuses=True,
        numpy=lambda: _lifted(np, image),
    )


@lw.kernel
def equalize_regions_kernel(Image: Tensor, Out: Tensor, limit: int) -> None:
    """A block for each region clips its histogram, and maps its pixels by the running sum."""
    tx, ty = lw.local_id(0), lw.local_id(1)
    left, top, t = lw.program_id(0) * REGION, lw.program_id(1) * REGION, ty * TILE + tx
    counts = lw.shared_memory(LEVELS, dtype=lw.Int32)
    counts[t] = 0
    lw.barrier()
    for y in range(ty, REGION, TILE):
        for x in range(tx, REGION, TILE):
            lw.atomic_add(counts + Image[top + y, left + x], 1)
    lw.barrier()
    excess = lw.group_sum(max(counts[t] - limit, 0))
    counts[t] = min(counts[t], limit) + excess // LEVELS
    lw.barrier()
    step = 1
    while step < LEVELS:
        before = counts[t - step] if t >= step else 0
        lw.barrier()
        counts[t] = counts[t] + before
        lw.barrier()
        step *= 2
    for y in range(ty, REGION, TILE):
        for x in range(tx, REGION, TILE):
            Out[top + y, left + x] = counts[Image[top + y, left + x]] * 255 // (REGION * REGION)


def _equalize_regions(image: ndarray, out: ndarray, limit: int) -> None:
    rows, columns = len(image) // REGION, image.shape[1] // REGION
    for region in prange(rows * columns):
        top, left = int(region) // columns * REGION, int(region) % columns * REGION
        counts, table = np.zeros(LEVELS, int32), np.empty(LEVELS, uint8)
        for y in range(top, top + REGION):
            source = image[y, left:]
            for x in range(REGION):
                counts[source[x]] += 1
        excess, total = 0, 0
        for level in range(LEVELS):
            excess += max(counts[level] - limit, 0)
        for level in range(LEVELS):
            total += min(counts[level], limit) + excess // LEVELS
            table[level] = total * 255 // (REGION * REGION)
        for y in range(top, top + REGION):
            source, target = image[y, left:], out[y, left:]
            for x in range(REGION):
                target[x] = table[source[x]]


@untuned(TILE, TILE, threads_meet=True)
def equalize_regions(data: Data) -> Case:
    (rows, columns), limit = data.size((16, 20), (1, 2)), 40
    shape = (rows * REGION, columns * REGION)
    image = aligned((120 + 25 * data.normal(*shape)).clip(0, 255).astype(uint8))
    arrays = (image, data.blank(*shape, dtype=uint8))

    def by_bincount() -> Any:
        firsts = LEVELS * np.arange(rows * columns).reshape(rows, 1, columns, 1)
        bins = image.reshape(rows, REGION, columns, REGION) + firsts
        counts = np.bincount(bins.ravel(), minlength=firsts.size * LEVELS).reshape(-1, LEVELS)
        kept = counts.clip(max=limit)
        sums = (kept + (counts - kept).sum(1, keepdims=True) // LEVELS).cumsum(1)
        return (sums * 255 // REGION**2).astype(uint8).take(bins)

    return Case(
        arrays,
        [Launch(equalize_regions_kernel, (columns * TILE, rows * TILE), *arrays, limit)],
        reference=by_bincount,
        loops=partial(_equalize_regions, *arrays, limit),
        numpy=by_bincount,
    )
