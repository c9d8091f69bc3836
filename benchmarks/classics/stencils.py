"""Stencils in two and three dimensions, with guards, clamped edges or a halo."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, ndarray, uint8

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from lanewise import Tensor


def _shifted(padded: Any, reach: int, *offsets: int) -> Any:
    """The inside of an array that has `reach` more elements on each side, moved by `offsets`."""
    spans = zip(offsets, padded.shape, strict=True)
    return padded[tuple(slice(reach + by, size - reach + by) for by, size in spans)]


def _neighbours(padded: Any) -> Any:
    """The sum of each inner element's two neighbours along every axis."""
    axes = range(padded.ndim)
    steps = [[by * (axis == along) for axis in axes] for along in axes for by in (-1, 1)]
    first, *others = [_shifted(padded, 1, *step) for step in steps]
    return sum(others, first)


def _replicate(torch: Any, x: Any, reach: int) -> Any:
    return torch.nn.functional.pad(x[None], (reach,) * 2 * x.ndim, "replicate")[0]


def _edged(x: ndarray, reach: int) -> ndarray:
    return np.pad(x.astype(np.float64), reach, "edge")


@lw.kernel
def jacobi2d_kernel(In: Tensor, Out: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x > 0 and x < width - 1 and y > 0 and y < height - 1:
        Out[y, x] = 0.2 * (In[y, x] + In[y, x - 1] + In[y, x + 1] + In[y - 1, x] + In[y + 1, x])


def _jacobi2d(grid: ndarray, out: ndarray) -> None:
    for y in prange(grid.shape[0] - 2):
        up, here, down, new = grid[y], grid[y + 1], grid[y + 2], out[y + 1]
        for x in range(here.size - 2):
            around = here[x] + here[x + 2] + up[x + 1] + down[x + 1]
            new[x + 1] = float32(0.2) * (here[x + 1] + around)


@tuned(16, 16)
def jacobi2d(data: Data) -> Case:
    height, width = data.size((1500, 2000), (37, 53))
    grid, out = data.normal(height, width), data.zeros(height, width)

    def inside(x: Any) -> Any:
        return 0.2 * (x[1:-1, 1:-1] + _neighbours(x))

    return Case(
        (grid, out),
        [Launch(jacobi2d_kernel, (width, height), grid, out, width, height)],
        reference=lambda: np.pad(inside(grid.astype(np.float64)), 1),
        loops=partial(_jacobi2d, grid, out),
        torch=lambda torch, grid, out: torch.nn.functional.pad(inside(grid), (1, 1, 1, 1)),
        fuses=True,
    )


CONDUCTION, COOLING, AMBIENT = 0.1, 0.01, 0.5


@lw.kernel
def hotspot_kernel(Heat: Tensor, Power: Tensor, Out: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    west, east = max(x - 1, 0), min(x + 1, width - 1)
    north, south = max(y - 1, 0), min(y + 1, height - 1)
    here = Heat[y * width + x]
    around = Heat[y * width + west] + Heat[y * width + east]
    around += Heat[north * width + x] + Heat[south * width + x]
    change = CONDUCTION * (around - 4.0 * here) + COOLING * (AMBIENT - here)
    Out[y * width + x] = here + change + Power[y * width + x]


def _hotspot(heat: ndarray, power: ndarray, out: ndarray) -> None:
    height, width = heat.shape
    kept, spread = float32(1 - 4 * CONDUCTION - COOLING), float32(CONDUCTION)
    gained = float32(COOLING * AMBIENT)
    for row in prange(height):
        y: Any = np.int64(row)  # Signed, unlike the index of a `prange`.
        up, here, down = heat[max(y - 1, 0)], heat[y], heat[min(y + 1, height - 1)]
        source, new = power[y], out[y]
        for x in range(width - 2):
            around = here[x] + here[x + 2] + up[x + 1] + down[x + 1]
            new[x + 1] = kept * here[x + 1] + spread * around + gained + source[x + 1]
        for x in (0, width - 1):
            around = here[max(x - 1, 0)] + here[min(x + 1, width - 1)] + up[x] + down[x]
            new[x] = kept * here[x] + spread * around + gained + source[x]


@tuned(16, 16)
def hotspot(data: Data) -> Case:
    height, width = data.size((1200, 1400), (35, 50))
    heat, power = data.normal(height, width), data.uniform(0, 0.1, height, width)
    out = data.blank(height, width)

    def step(padded: Any, heat: Any, power: Any) -> Any:
        change = CONDUCTION * (_neighbours(padded) - 4 * heat) + COOLING * (AMBIENT - heat)
        return heat + change + power

    flat = (heat.ravel(), power.ravel(), out.ravel())
    return Case(
        (heat, power, out),
        [Launch(hotspot_kernel, (width, height), *flat, width, height)],
        reference=lambda: step(_edged(heat, 1), heat, power),
        loops=partial(_hotspot, heat, power, out),
        torch=lambda torch, heat, power, out: step(_replicate(torch, heat, 1), heat, power),
        fuses=True,
    )


@lw.kernel
def blur5x5_kernel(In: Tensor, Weights: Tensor, Out: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    total = 0.0
    for dy in range(-2, 3):
        for dx in range(-2, 3):
            row, column = min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)
            total += Weights[dy + 2, dx + 2] * In[row, column]
    Out[y, x] = total


def _blur5x5(image: ndarray, weights: ndarray, out: ndarray) -> None:
    height, width = image.shape
    for y in prange(height):
        new = out[y]
        for x in range(width):
            new[x] = 0
        for dy in range(5):
            line, w = image[min(max(np.int64(y) + dy - 2, 0), height - 1)], weights[dy]
            a, b, c, d, e = w[0], w[1], w[2], w[3], w[4]
            for x in range(width - 4):
                left = a * line[x] + b * line[x + 1]
                new[x + 2] += left + c * line[x + 2] + d * line[x + 3] + e * line[x + 4]
            for x in (0, 1, width - 2, width - 1):
                for dx in range(5):
                    new[x] += w[dx] * line[min(max(x + dx - 2, 0), width - 1)]


@tuned(16, 16)
def blur5x5(data: Data) -> Case:
    height, width = data.size((1080, 1920), (21, 45))
    image, weights = data.normal(height, width), data.uniform(0, 0.08, 5, 5)
    out = data.blank(height, width)

    def blur(padded: Any, weights: Any) -> Any:
        taps = [(y, x) for y in range(5) for x in range(5)]
        return sum(weights[y, x] * _shifted(padded, 2, y - 2, x - 2) for y, x in taps)

    return Case(
        (image, weights, out),
        [Launch(blur5x5_kernel, (width, height), image, weights, out, width, height)],
        reference=lambda: blur(_edged(image, 2), weights),
        loops=partial(_blur5x5, image, weights, out),
        torch=lambda torch, image, weights, out: blur(_replicate(torch, image, 2), weights),
        fuses=True,
    )


TILE = 16
SPAN = TILE + 2


@lw.kernel
def sobel_tiled_kernel(In: Tensor, Out: Tensor, width: int, height: int) -> None:
    tile = lw.shared_memory(SPAN * SPAN)
    tx, ty = lw.local_id(0), lw.local_id(1)
    left, top = lw.program_id(0) * TILE, lw.program_id(1) * TILE
    for i in range(ty * TILE + tx, SPAN * SPAN, TILE * TILE):
        row = min(max(top + i // SPAN - 1, 0), height - 1)
        column = min(max(left + i % SPAN - 1, 0), width - 1)
        tile[i] = In[row * width + column]
    lw.barrier()

    x, y = left + tx, top + ty
    if x < width and y < height:
        at = (ty + 1) * SPAN + tx + 1
        up, down = at - SPAN, at + SPAN
        gx = tile[up + 1] + 2.0 * tile[at + 1] + tile[down + 1]
        gx -= tile[up - 1] + 2.0 * tile[at - 1] + tile[down - 1]
        gy = tile[down - 1] + 2.0 * tile[down] + tile[down + 1]
        gy -= tile[up - 1] + 2.0 * tile[up] + tile[up + 1]
        Out[y * width + x] = lw.sqrt(gx * gx + gy * gy)


def _sobel(image: ndarray, out: ndarray) -> None:
    height, width = image.shape
    two = float32(2)
    for row in prange(height):
        y: Any = np.int64(row)
        up, here, down = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
        new = out[y]
        for x in range(width - 2):
            gx = up[x + 2] - up[x] + two * (here[x + 2] - here[x]) + down[x + 2] - down[x]
            gy = down[x] - up[x] + two * (down[x + 1] - up[x + 1]) + down[x + 2] - up[x + 2]
            new[x + 1] = np.sqrt(gx * gx + gy * gy)
        for x in (0, width - 1):
            w, e = max(x - 1, 0), min(x + 1, width - 1)
            gx = up[e] - up[w] + two * (here[e] - here[w]) + down[e] - down[w]
            gy = down[w] - up[w] + two * (down[x] - up[x]) + down[e] - up[e]
            new[x] = np.sqrt(gx * gx + gy * gy)


@tuned(TILE, TILE, threads_meet=True)
def sobel_tiled(data: Data) -> Case:
    height, width = data.size((1080, 1920), (27, 41))
    image, out = data.normal(height, width), data.blank(height, width)

    def edges(padded: Any) -> Any:
        across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
        gx = across[:-2] + 2 * across[1:-1] + across[2:]
        gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
        return (gx * gx + gy * gy) ** 0.5

    return Case(
        (image, out),
        [Launch(sobel_tiled_kernel, (width, height), image.ravel(), out.ravel(), width, height)],
        reference=lambda: edges(_edged(image, 1)),
        loops=partial(_sobel, image, out),
        torch=lambda torch, image, out: edges(_replicate(torch, image, 1)),
        fuses=True,
    )


@lw.kernel
def life_kernel(In: Tensor, Out: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    alive = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if dx != 0 or dy != 0:
                alive += In[(y + dy + height) % height * width + (x + dx + width) % width]
    Out[y * width + x] = 1 if alive == 3 or (alive == 2 and In[y * width + x] == 1) else 0


def _life(board: ndarray, out: ndarray) -> None:
    height, width = board.shape
    for row in prange(height):
        y: Any = np.int64(row)
        up, here, down, new = board[y - 1], board[y], board[(y + 1) % height], out[y]
        for x in range(width - 2):
            sides = up[x] + here[x] + down[x] + up[x + 2] + here[x + 2] + down[x + 2]
            new[x + 1] = uint8(uint8(sides + up[x + 1] + down[x + 1]) | here[x + 1]) == 3
        for x in (0, width - 1):
            w, e = x - 1, (x + 1) % width
            sides = up[w] + here[w] + down[w] + up[e] + here[e] + down[e]
            new[x] = uint8(uint8(sides + up[x] + down[x]) | here[x]) == 3


@tuned(32, 8)
def life(data: Data) -> Case:
    height, width = data.size((2000, 2000), (19, 70))
    board = data.integers(2, height, width, dtype=uint8)
    out = data.blank(height, width, dtype=uint8)

    def step() -> Any:
        padded = np.pad(board, 1, "wrap")
        columns = padded[:-2] + padded[1:-1] + padded[2:]
        alive = columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:] - board
        return ((alive == 3) | ((alive == 2) & (board == 1))).view(uint8)

    return Case(
        (board, out),
        [Launch(life_kernel, (width, height), board.ravel(), out.ravel(), width, height)],
        reference=step,
        loops=partial(_life, board, out),
        numpy=step,
    )


@lw.kernel
def heat3d_kernel(In: Tensor, Out: Tensor, nx: int, ny: int, nz: int) -> None:
    x, y, z = global_id(0), global_id(1), global_id(2)
    if x < 1 or x >= nx - 1 or y < 1 or y >= ny - 1 or z < 1 or z >= nz - 1:
        return
    i = (z * ny + y) * nx + x
    around = In[i - 1] + In[i + 1] + In[i - nx] + In[i + nx] + In[i - nx * ny] + In[i + nx * ny]
    Out[i] = 0.4 * In[i] + 0.1 * around


def _heat3d(grid: ndarray, out: ndarray) -> None:
    nz, ny, nx = grid.shape
    for z in prange(nz - 2):
        back, plane, front, new = grid[z], grid[z + 1], grid[z + 2], out[z + 1]
        for y in range(ny - 2):
            for x in range(nx - 2):
                around = plane[y + 1, x] + plane[y + 1, x + 2] + plane[y, x + 1]
                around += plane[y + 2, x + 1] + back[y + 1, x + 1] + front[y + 1, x + 1]
                new[y + 1, x + 1] = float32(0.4) * plane[y + 1, x + 1] + float32(0.1) * around


@tuned(8, 8, 8)
def heat3d(data: Data) -> Case:
    nz, ny, nx = data.size((130, 140, 150), (11, 13, 21))
    grid, out = data.normal(nz, ny, nx), data.zeros(nz, ny, nx)

    def inside(x: Any) -> Any:
        return 0.4 * x[1:-1, 1:-1, 1:-1] + 0.1 * _neighbours(x)

    return Case(
        (grid, out),
        [Launch(heat3d_kernel, (nx, ny, nz), grid.ravel(), out.ravel(), nx, ny, nz)],
        reference=lambda: np.pad(inside(grid.astype(np.float64)), 1),
        loops=partial(_heat3d, grid, out),
        torch=lambda torch, grid, out: torch.nn.functional.pad(inside(grid), (1,) * 6),
        fuses=True,
    )


@lw.kernel
def wave3d_kernel(Now: Tensor, Before: Tensor, Out: Tensor, nx: int, ny: int, nz: int) -> None:
    x, y, z = global_id(0), global_id(1), global_id(2)
    if x < nx and y < ny and z < nz:
        here = Now[z, y, x]
        around = Now[z, y, max(x - 1, 0)] + Now[z, y, min(x + 1, nx - 1)]
        around += Now[z, max(y - 1, 0), x] + Now[z, min(y + 1, ny - 1), x]
        around += Now[max(z - 1, 0), y, x] + Now[min(z + 1, nz - 1), y, x]
        Out[z, y, x] = 2.0 * here - Before[z, y, x] + 0.25 * (around - 6.0 * here)


def _wave3d(now: ndarray, before: ndarray, out: ndarray) -> None:
    nz, ny, nx = now.shape
    half, quarter = float32(0.5), float32(0.25)
    for plane in prange(nz):
        z: Any = np.int64(plane)
        for y in range(ny):
            up, down = now[z, max(y - 1, 0)], now[z, min(y + 1, ny - 1)]
            back, front = now[max(z - 1, 0), y], now[min(z + 1, nz - 1), y]
            here, old, new = now[z, y], before[z, y], out[z, y]
            for x in range(nx - 2):
                around = here[x] + here[x + 2] + up[x + 1] + down[x + 1]
                around += back[x + 1] + front[x + 1]
                new[x + 1] = half * here[x + 1] - old[x + 1] + quarter * around
            for x in (0, nx - 1):
                around = here[max(x - 1, 0)] + here[min(x + 1, nx - 1)] + up[x] + down[x]
                new[x] = half * here[x] - old[x] + quarter * (around + back[x] + front[x])


@tuned(8, 8, 8)
def wave3d(data: Data) -> Case:
    nz, ny, nx = shape = data.size((128, 128, 128), (9, 12, 19))
    now, before, out = data.normal(*shape), data.normal(*shape), data.blank(*shape)

    def step(padded: Any, now: Any, before: Any) -> Any:
        return 2 * now - before + 0.25 * (_neighbours(padded) - 6 * now)

    return Case(
        (now, before, out),
        [Launch(wave3d_kernel, (nx, ny, nz), now, before, out, nx, ny, nz)],
        reference=lambda: step(_edged(now, 1), now, before),
        loops=partial(_wave3d, now, before, out),
        torch=lambda torch, now, before, out: step(_replicate(torch, now, 1), now, before),
        fuses=True,
    )
