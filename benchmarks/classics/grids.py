"""Steps on regular grids: a volume's convolution, advection, a reaction and an ocean's waves."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

SPREAD_U, SPREAD_V, FEED, KILL = 0.16, 0.08, 0.035, 0.065
GRAVITY, WAVE_STEP = 9.81, 2 * math.pi / 100


@lw.kernel
def conv3d_kernel(X: Tensor, W: Tensor, Out: Tensor, depth: int, height: int, width: int) -> None:
    x, y, z = global_id(0), global_id(1), global_id(2)
    if x < width and y < height and z < depth:
        total = 0.0
        for dz in range(3):
            for dy in range(3):
                for dx in range(3):
                    total += W[dz, dy, dx] * X[z + dz, y + dy, x + dx]
        Out[z, y, x] = total


def _conv3d(volume: ndarray, weights: ndarray, out: ndarray) -> None:
    depth, height, width = out.shape
    for z in prange(depth):
        w = weights.copy()
        for y in range(height):
            target = out[z, y]
            for x in range(width):
                target[x] = 0
            for dz in range(3):
                a, b, c = volume[z + dz, y], volume[z + dz, y + 1], volume[z + dz, y + 2]
                a0, a1, a2 = w[dz, 0, 0], w[dz, 0, 1], w[dz, 0, 2]
                b0, b1, b2 = w[dz, 1, 0], w[dz, 1, 1], w[dz, 1, 2]
                c0, c1, c2 = w[dz, 2, 0], w[dz, 2, 1], w[dz, 2, 2]
                for x in range(width):
                    total = a0 * a[x] + a1 * a[x + 1] + a2 * a[x + 2]
                    total += b0 * b[x] + b1 * b[x + 1] + b2 * b[x + 2]
                    target[x] += total + c0 * c[x] + c1 * c[x + 1] + c2 * c[x + 2]


@untuned(8, 8, 4)
def conv3d(data: Data) -> Case:
    depth, height, width = shape = data.size((64, 96, 128), (5, 9, 11))
    volume, weights = data.normal(depth + 2, height + 2, width + 2), data.normal(3, 3, 3)
    arrays, ndimage = (volume, weights, data.blank(*shape)), require("scipy.ndimage")

    def library(torch: Any, volume: Any, weights: Any, out: Any) -> Any:
        return torch.nn.functional.conv3d(volume[None, None], weights[None, None])

    return Case(
        arrays,
        [Launch(conv3d_kernel, (width, height, depth), *arrays, *shape)],
        reference=lambda: ndimage.correlate(volume.astype(float64), weights)[1:-1, 1:-1, 1:-1],
        loops=partial(_conv3d, *arrays),
        torch=library,
        numpy=lambda: ndimage.correlate(volume, weights)[1:-1, 1:-1, 1:-1],
    )


@lw.kernel
def advect_velocity_kernel(V: Tensor, Out: Tensor, dt: float, height: int, width: int) -> None:
    """Each cell traces the flow backwards, and takes the velocity that it finds there."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    px = lw.clamp(x - dt * V[y, x, 0], 0.0, width - 1.0)
    py = lw.clamp(y - dt * V[y, x, 1], 0.0, height - 1.0)
    x0, y0 = min(int(px), width - 2), min(int(py), height - 2)
    fx, fy = px - x0, py - y0
    for c in range(2):
        top = V[y0, x0, c] + fx * (V[y0, x0 + 1, c] - V[y0, x0, c])
        bottom = V[y0 + 1, x0, c] + fx * (V[y0 + 1, x0 + 1, c] - V[y0 + 1, x0, c])
        Out[y, x, c] = top + fy * (bottom - top)


def _advect_velocity(velocity: ndarray, out: ndarray, dt: float32) -> None:
    """A row's places come first, in a loop that vectorises, and then its samples."""
    height, width, _ = velocity.shape
    v, line = velocity.ravel(), uint32(2 * width)
    for y in prange(height):
        places, shares = np.empty(width, uint32), np.empty((2, width), float32)
        source, target = velocity[y].ravel(), out[y].ravel()
        for x in range(width):
            px = min(max(float32(x) - dt * source[2 * x], float32(0)), float32(width - 1))
            py = min(max(float32(y) - dt * source[2 * x + 1], float32(0)), float32(height - 1))
            x0, y0 = min(np.floor(px), float32(width - 2)), min(np.floor(py), float32(height - 2))
            shares[0, x], shares[1, x] = px - x0, py - y0
            places[x] = uint32(y0) * line + uint32(x0) * uint32(2)
        for x in range(width):
            fx, fy = shares[0, x], shares[1, x]
            for c in range(2):
                up = places[x] + uint32(c)
                down = up + line
                top = v[up] + fx * (v[up + uint32(2)] - v[up])
                bottom = v[down] + fx * (v[down + uint32(2)] - v[down])
                target[2 * x + c] = top + fy * (bottom - top)


@untuned(16, 16)
def advect_velocity(data: Data) -> Case:
    height, width = data.size((512, 512), (19, 37))
    ndimage, dt = require("scipy.ndimage"), 4.0
    swirls = ndimage.gaussian_filter(data.normal(height, width, 2), (4, 4, 0))
    velocity = aligned(swirls / swirls.std())
    arrays = (velocity, data.blank(height, width, 2))

    def reference() -> Any:
        planes = np.moveaxis(velocity, 2, 0).astype(float64)
        places = np.indices((height, width)) - dt * planes[::-1]
        samples = [ndimage.map_coordinates(p, places, order=1, mode="nearest") for p in planes]
        return np.stack(samples, 2)

    def library(torch: Any, velocity: Any, out: Any) -> Any:
        cells = torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy")
        scale = torch.tensor([2 / (width - 1), 2 / (height - 1)])
        places = (torch.stack(cells, 2) - dt * velocity) * scale - 1
        samples = torch.nn.functional.grid_sample(
            velocity.permute(2, 0, 1)[None], places[None], padding_mode="border", align_corners=True
        )
        return samples[0].permute(1, 2, 0).contiguous()

    return Case(
        arrays,
        [Launch(advect_velocity_kernel, (width, height), *arrays, dt, height, width)],
        reference=reference,
        loops=partial(_advect_velocity, *arrays, float32(dt)),
        torch=library,
        fuses=True,
    )


@lw.kernel
def gray_scott_kernel(U: Tensor, V: Tensor, Out: Tensor, height: int, width: int) -> None:
    """Two chemicals spread over a torus, and one feeds on the other."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    left, right = (x + width - 1) % width, (x + 1) % width
    up, down = (y + height - 1) % height, (y + 1) % height
    u, v = U[y, x], V[y, x]
    around_u = U[y, left] + U[y, right] + U[up, x] + U[down, x] - 4.0 * u
    around_v = V[y, left] + V[y, right] + V[up, x] + V[down, x] - 4.0 * v
    reaction = u * v * v
    Out[0, y, x] = u + SPREAD_U * around_u - reaction + FEED * (1.0 - u)
    Out[1, y, x] = v + SPREAD_V * around_v + reaction - (FEED + KILL) * v


def _gray_scott(us: ndarray, vs: ndarray, out: ndarray) -> None:
    """The two columns that wrap are apart from the rest."""
    height, width = us.shape

    def cell(up: int, y: int, down: int, left: int, x: int, right: int) -> None:
        u, v = us[y, x], vs[y, x]
        around_u = us[y, left] + us[y, right] + us[up, x] + us[down, x] - float32(4) * u
        around_v = vs[y, left] + vs[y, right] + vs[up, x] + vs[down, x] - float32(4) * v
        reaction, fed = u * v * v, float32(FEED) * (float32(1) - u)
        out[0, y, x] = u + float32(SPREAD_U) * around_u - reaction + fed
        out[1, y, x] = v + float32(SPREAD_V) * around_v + reaction - float32(FEED + KILL) * v

    for y in prange(height):
        up, down = (y + height - 1) % height, (y + 1) % height
        cell(up, y, down, width - 1, 0, 1)
        for x in range(width - 2):
            cell(up, y, down, x, x + 1, x + 2)
        cell(up, y, down, width - 2, width - 1, 0)


def _reacted(module: Any, u: Any, v: Any) -> Any:
    def around(c: Any) -> Any:
        return sum(module.roll(c, step, axis) for step in (-1, 1) for axis in (0, 1)) - 4 * c

    reaction = u * v * v
    next_u = u + SPREAD_U * around(u) - reaction + FEED * (1 - u)
    return module.stack([next_u, v + SPREAD_V * around(v) + reaction - (FEED + KILL) * v])


@untuned(16, 16)
def gray_scott(data: Data) -> Case:
    height, width = shape = data.size((1024, 1400), (19, 37))
    u, v = data.uniform(0, 1, *shape), data.uniform(0, 0.5, *shape)
    arrays = (u, v, data.blank(2, *shape))
    return Case(
        arrays,
        [Launch(gray_scott_kernel, (width, height), *arrays, *shape)],
        reference=lambda: _reacted(np, u.astype(float64), v.astype(float64)),
        loops=partial(_gray_scott, *arrays),
        torch=lambda torch, u, v, out: _reacted(torch, u, v),
        fuses=True,
    )


@lw.kernel
def ocean_spectrum_kernel(H: Tensor, Out: Tensor, time: float, n: int) -> None:
    """Turns each complex wave by its phase, and adds the conjugate of the opposite wave."""
    x, y = global_id(0), global_id(1)
    if x >= n or y >= n:
        return
    kx, ky = (x - 0.5 * n) * WAVE_STEP, (y - 0.5 * n) * WAVE_STEP
    phase = math.sqrt(GRAVITY * math.sqrt(kx * kx + ky * ky)) * time
    cosine, sine = math.cos(phase), math.sin(phase)
    a, b = H[y, x, 0], H[y, x, 1]
    c, d = H[n - y, n - x, 0], H[n - y, n - x, 1]
    Out[y, x, 0] = (a + c) * cosine - (b + d) * sine
    Out[y, x, 1] = (a - c) * sine + (b - d) * cosine


def _ocean_spectrum(waves: ndarray, out: ndarray, time: float32) -> None:
    n = len(out)
    for y in prange(n):
        ky = float32((y - 0.5 * n) * WAVE_STEP)
        phases = np.empty(n, float32)
        for x in range(n):
            kx = (float32(x) - float32(0.5 * n)) * float32(WAVE_STEP)
            phases[x] = np.sqrt(float32(GRAVITY) * np.sqrt(kx * kx + ky * ky)) * time
        mine, opposite = waves[y], waves[n - int(y)]
        for x in range(n):
            cosine, sine = np.cos(phases[x]), np.sin(phases[x])
            a, b, c, d = mine[x, 0], mine[x, 1], opposite[n - x, 0], opposite[n - x, 1]
            out[y, x, 0] = (a + c) * cosine - (b + d) * sine
            out[y, x, 1] = (a - c) * sine + (b - d) * cosine


@untuned(16, 16)
def ocean_spectrum(data: Data) -> Case:
    n, time = data.size(768, 22), 1.5
    waves = data.normal(n + 1, n + 1, 2)
    arrays = (waves, data.blank(n, n, 2))

    def reference() -> Any:
        k, h = (np.arange(n) - n / 2) * WAVE_STEP, waves.view(np.complex64)[..., 0]
        turn = np.exp(1j * time * np.sqrt(GRAVITY * np.hypot(k[:, None], k)))
        return (h[:n, :n] * turn + (h[:0:-1, :0:-1] * turn).conj()).view(float64)

    def formula(torch: Any, waves: Any, out: Any) -> Any:
        squares = ((torch.arange(n) - n / 2) * WAVE_STEP).square()
        phase = (GRAVITY * (squares[:, None] + squares).sqrt()).sqrt() * time
        cosine, sine = phase.cos(), phase.sin()
        (a, b), (c, d) = waves[:n, :n].unbind(2), waves[1:, 1:].flip(0, 1).unbind(2)
        real = (a + c) * cosine - (b + d) * sine
        return torch.stack([real, (a - c) * sine + (b - d) * cosine], 2)

    return Case(
        arrays,
        [Launch(ocean_spectrum_kernel, (n, n), *arrays, time, n)],
        reference=reference,
        loops=partial(_ocean_spectrum, *arrays, float32(time)),
        torch=formula,
        fuses=True,
    )
