"""Operators on lattices: spins, shallow water, a coarser grid, and spectral elements."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int8, int64, ndarray

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

INVERSE_TEMPERATURE = 0.44
GRAVITY, STEP_RATIO = 9.81, 0.05
SIDE, ELEMENTS_AT_ONCE = 8, 16
FACE, NODES = SIDE**2, SIDE**3


@lw.kernel
def ising_kernel(
    Black: Tensor, White: Tensor, Randoms: Tensor, Out: Tensor, rows: int, columns: int
) -> None:
    """A Metropolis step for the black squares of a periodic board. Each colour is stored apart."""
    site = global_id(0)
    if site >= rows * columns:
        return
    i, j = site // columns, site % columns
    up = i - 1 if i > 0 else rows - 1
    down = i + 1 if i + 1 < rows else 0
    if i % 2 == 1:
        beside = j + 1 if j + 1 < columns else 0
    else:
        beside = j - 1 if j > 0 else columns - 1
    around = White[up, j] + White[down, j] + White[i, j] + White[i, beside]
    spin = Black[i, j]
    if Randoms[i, j] < math.exp(-2.0 * INVERSE_TEMPERATURE * around * spin):
        spin = -spin
    Out[i, j] = spin


def _ising(black: ndarray, white: ndarray, randoms: ndarray, out: ndarray) -> None:
    rows, columns = black.shape

    def step(spin: Any, around: Any, random: Any) -> Any:
        chance = np.exp(float32(-2 * INVERSE_TEMPERATURE) * float32(around * spin))
        return -spin if random < chance else spin

    for row in prange(rows):
        i = int64(row)
        up, level, down = white[(i - 1) % rows], white[i], white[(i + 1) % rows]
        spins, draws, target = black[i], randoms[i], out[i]
        first = 1 - int(i & 1)
        for k in range(columns - 1):
            j = k + first
            target[j] = step(spins[j], up[j] + down[j] + level[k] + level[k + 1], draws[j])
        j = 0 if first else columns - 1
        target[j] = step(spins[j], up[j] + down[j] + level[0] + level[-1], draws[j])


def _metropolis(library: Any, black: Any, white: Any, randoms: Any) -> Any:
    odd = library.arange(len(black))[:, None] % 2 == 1
    beside = library.where(odd, library.roll(white, -1, 1), library.roll(white, 1, 1))
    around = library.roll(white, 1, 0) + library.roll(white, -1, 0) + white + beside
    chance = library.exp(-2 * INVERSE_TEMPERATURE * (around * black))
    return library.where(randoms < chance, -black, black)


@untuned(128)
def ising(data: Data) -> Case:
    rows, columns = data.size((1024, 512), (22, 37))
    black, white = (aligned(2 * data.integers(2, rows, columns, dtype=int8) - 1) for _ in range(2))
    randoms = data.uniform(0, 1, rows, columns)
    arrays = (black, white, randoms, data.zeros(rows, columns, dtype=int8))
    return Case(
        arrays,
        [Launch(ising_kernel, (rows * columns,), *arrays, rows, columns)],
        reference=lambda: _metropolis(np, black, white, randoms),
        loops=partial(_ising, *arrays),
        torch=lambda torch, *tensors: _metropolis(torch, *tensors[:3]),
        fuses=True,
        outliers=1e-5,
    )


def _flux(depth: Any, along: Any, across: Any) -> tuple[Any, Any]:
    """Of the momentum along an axis, and of the momentum across it."""
    speed = along / depth
    return along * speed + 0.5 * GRAVITY * depth * depth, across * speed


@lw.kernel
def shallow_water_kernel(
    H: Tensor, U: Tensor, V: Tensor, Out: Tensor, width: int, height: int
) -> None:
    """A Lax-Friedrichs step of depth and momentum. The inputs have a ring of ghost cells."""
    x, y = global_id(0) + 1, global_id(1) + 1
    if x > width or y > height:
        return
    he, ue, ve = H[y, x + 1], U[y, x + 1], V[y, x + 1]
    hw, uw, vw = H[y, x - 1], U[y, x - 1], V[y, x - 1]
    hn, un, vn = H[y + 1, x], U[y + 1, x], V[y + 1, x]
    hs, us, vs = H[y - 1, x], U[y - 1, x], V[y - 1, x]
    fue, fve = _flux(he, ue, ve)
    fuw, fvw = _flux(hw, uw, vw)
    fvn, fun = _flux(hn, vn, un)
    fvs, fus = _flux(hs, vs, us)
    Out[0, y - 1, x - 1] = 0.25 * (he + hw + hn + hs) - STEP_RATIO * (ue - uw + vn - vs)
    Out[1, y - 1, x - 1] = 0.25 * (ue + uw + un + us) - STEP_RATIO * (fue - fuw + fun - fus)
    Out[2, y - 1, x - 1] = 0.25 * (ve + vw + vn + vs) - STEP_RATIO * (fve - fvw + fvn - fvs)


def _shallow_water(h: ndarray, u: ndarray, v: ndarray, out: ndarray) -> None:
    quarter, ratio = float32(0.25), float32(STEP_RATIO)

    def flux(depth: Any, along: Any, across: Any) -> tuple[Any, Any]:
        speed = along / depth
        return along * speed + float32(0.5 * GRAVITY) * depth * depth, across * speed

    for row in prange(out.shape[1]):
        y = int64(row)
        for x in range(out.shape[2]):
            he, ue, ve = h[y + 1, x + 2], u[y + 1, x + 2], v[y + 1, x + 2]
            hw, uw, vw = h[y + 1, x], u[y + 1, x], v[y + 1, x]
            hn, un, vn = h[y + 2, x + 1], u[y + 2, x + 1], v[y + 2, x + 1]
            hs, us, vs = h[y, x + 1], u[y, x + 1], v[y, x + 1]
            fue, fve = flux(he, ue, ve)
            fuw, fvw = flux(hw, uw, vw)
            fvn, fun = flux(hn, vn, un)
            fvs, fus = flux(hs, vs, us)
            out[0, y, x] = quarter * (he + hw + hn + hs) - ratio * (ue - uw + vn - vs)
            out[1, y, x] = quarter * (ue + uw + un + us) - ratio * (fue - fuw + fun - fus)
            out[2, y, x] = quarter * (ve + vw + vn + vs) - ratio * (fve - fvw + fvn - fvs)


def _lax_friedrichs(library: Any, h: Any, u: Any, v: Any) -> Any:
    pressure, shear = 0.5 * GRAVITY * h * h, u * v / h
    laws = [(h, u, v), (u, u * u / h + pressure, shear), (v, shear, v * v / h + pressure)]
    return library.stack(
        [
            0.25 * (q[1:-1, 2:] + q[1:-1, :-2] + q[2:, 1:-1] + q[:-2, 1:-1])
            - STEP_RATIO * (f[1:-1, 2:] - f[1:-1, :-2] + g[2:, 1:-1] - g[:-2, 1:-1])
            for q, f, g in laws
        ]
    )


@untuned(16, 16)
def shallow_water(data: Data) -> Case:
    height, width = data.size((800, 1000), (19, 43))
    h = data.uniform(1, 2, height + 2, width + 2)
    u, v = (data.normal(height + 2, width + 2) for _ in range(2))
    arrays = (h, u, v, data.blank(3, height, width))
    return Case(
        arrays,
        [Launch(shallow_water_kernel, (width, height), *arrays, width, height)],
        reference=lambda: _lax_friedrichs(np, *(each.astype(float64) for each in (h, u, v))),
        loops=partial(_shallow_water, *arrays),
        torch=lambda torch, *tensors: _lax_friedrichs(torch, *tensors[:3]),
        fuses=True,
    )


@lw.kernel
def multigrid_restrict_kernel(Fine: Tensor, Coarse: Tensor, n: int) -> None:
    """Full weighting: each coarse point averages the 27 fine points around it."""
    x, y, z = global_id(0), global_id(1), global_id(2)
    if x >= n or y >= n or z >= n:
        return
    total = 0.0
    for dz in range(-1, 2):
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                weight = (2 - abs(dx)) * (2 - abs(dy)) * (2 - abs(dz))
                total += weight * Fine[2 * z + 1 + dz, 2 * y + 1 + dy, 2 * x + 1 + dx]
    Coarse[z, y, x] = total / 64


def _multigrid_restrict(fine: ndarray, coarse: ndarray) -> None:
    n = len(coarse)
    for z in prange(n):
        for y in range(n):
            target = coarse[z, y]
            for x in range(n):
                target[x] = 0
            for dz in range(3):
                for dy in range(3):
                    line = fine[2 * int64(z) + dz, 2 * y + dy]
                    side = float32((1 + dz % 2) * (1 + dy % 2) / 64)
                    middle = side + side
                    for x in range(n):
                        ends = line[2 * x] + line[2 * x + 2]
                        target[x] += side * ends + middle * line[2 * x + 1]


def _full_weighting(fine: Any) -> Any:
    fine = fine[:-2:2] + 2 * fine[1:-1:2] + fine[2::2]
    fine = fine[:, :-2:2] + 2 * fine[:, 1:-1:2] + fine[:, 2::2]
    return (fine[:, :, :-2:2] + 2 * fine[:, :, 1:-1:2] + fine[:, :, 2::2]) / 64


@untuned(8, 8, 4)
def multigrid_restrict(data: Data) -> Case:
    n = data.size(79, 11)
    fine, coarse = data.normal(*[2 * n + 1] * 3), data.blank(n, n, n)
    return Case(
        (fine, coarse),
        [Launch(multigrid_restrict_kernel, (n, n, n), fine, coarse, n)],
        reference=lambda: _full_weighting(fine.astype(float64)),
        loops=partial(_multigrid_restrict, fine, coarse),
        torch=lambda torch, fine, coarse: _full_weighting(fine),
        fuses=True,
    )


@lw.kernel
def spectral_laplacian_kernel(U: Tensor, D: Tensor, G: Tensor, Out: Tensor) -> None:
    """A block for each element: its gradient, times a symmetric metric, and the transpose."""
    e, i, j, k = lw.program_id(0), lw.local_id(0), lw.local_id(1), lw.local_id(2)
    node = k * FACE + j * SIDE + i
    d, u = lw.shared_memory(FACE), lw.shared_memory(NODES)
    wr, ws, wt = lw.shared_memory(NODES), lw.shared_memory(NODES), lw.shared_memory(NODES)
    if k == 0:
        d[j * SIDE + i] = D[j, i]
    u[node] = U[e, node]
    lw.barrier()
    r, s, t = 0.0, 0.0, 0.0
    for m in range(SIDE):
        r += d[i * SIDE + m] * u[k * FACE + j * SIDE + m]
        s += d[j * SIDE + m] * u[k * FACE + m * SIDE + i]
        t += d[k * SIDE + m] * u[m * FACE + j * SIDE + i]
    wr[node] = G[e, 0, node] * r + G[e, 1, node] * s + G[e, 2, node] * t
    ws[node] = G[e, 1, node] * r + G[e, 3, node] * s + G[e, 4, node] * t
    wt[node] = G[e, 2, node] * r + G[e, 4, node] * s + G[e, 5, node] * t
    lw.barrier()
    total = 0.0
    for m in range(SIDE):
        total += d[m * SIDE + i] * wr[k * FACE + j * SIDE + m]
        total += d[m * SIDE + j] * ws[k * FACE + m * SIDE + i]
        total += d[m * SIDE + k] * wt[m * FACE + j * SIDE + i]
    Out[e, node] = total


def _spectral_laplacian(u: ndarray, d: ndarray, g: ndarray, out: ndarray) -> None:
    """Several elements side by side, since a line of one is too short a loop to vectorise."""
    batch = ELEMENTS_AT_ONCE
    for group in prange((len(u) + batch - 1) // batch):
        first = group * batch
        count = min(batch, len(u) - first)
        mine, w = np.empty((NODES, batch), float32), np.empty((3, NODES, batch), float32)
        for e in range(count):
            for node in range(NODES):
                mine[node, e] = u[first + e, node]
        for node in range(NODES):
            k, j, i = node // FACE, node // SIDE % SIDE, node % SIDE
            for e in range(count):
                r, s, t = float32(0), float32(0), float32(0)
                for m in range(SIDE):
                    r += d[i, m] * mine[k * FACE + j * SIDE + m, e]
                    s += d[j, m] * mine[k * FACE + m * SIDE + i, e]
                    t += d[k, m] * mine[m * FACE + j * SIDE + i, e]
                w[0, node, e], w[1, node, e], w[2, node, e] = r, s, t
        for e in range(count):
            metric = g[first + e]
            for node in range(NODES):
                r, s, t = w[0, node, e], w[1, node, e], w[2, node, e]
                w[0, node, e] = metric[0, node] * r + metric[1, node] * s + metric[2, node] * t
                w[1, node, e] = metric[1, node] * r + metric[3, node] * s + metric[4, node] * t
                w[2, node, e] = metric[2, node] * r + metric[4, node] * s + metric[5, node] * t
        for node in range(NODES):
            k, j, i = node // FACE, node // SIDE % SIDE, node % SIDE
            for e in range(count):
                total = float32(0)
                for m in range(SIDE):
                    total += d[m, i] * w[0, k * FACE + j * SIDE + m, e]
                    total += d[m, j] * w[1, k * FACE + m * SIDE + i, e]
                    total += d[m, k] * w[2, m * FACE + j * SIDE + i, e]
                mine[node, e] = total
        for e in range(count):
            for node in range(NODES):
                out[first + e, node] = mine[node, e]


def _by_products(u: Any, d: Any, g: Any) -> Any:
    def along(axis: int, matrix: Any, field: Any) -> Any:
        if axis == 0:
            return (field.reshape(-1, SIDE) @ matrix.T).reshape(-1, NODES)
        return (matrix @ field.reshape(-1, SIDE, SIDE**axis)).reshape(-1, NODES)

    r, s, t = (along(axis, d, u) for axis in range(3))
    return sum(
        along(axis, d.T, g[:, a] * r + g[:, b] * s + g[:, c] * t)
        for axis, (a, b, c) in enumerate([(0, 1, 2), (1, 3, 4), (2, 4, 5)])
    )


@untuned(SIDE, SIDE, SIDE, threads_meet=True)
def spectral_laplacian(data: Data) -> Case:
    elements = data.size(512, 19)
    u, d, g = data.normal(elements, NODES), data.normal(SIDE, SIDE), data.normal(elements, 6, NODES)
    arrays = (u, d, g, data.blank(elements, NODES))
    return Case(
        arrays,
        [Launch(spectral_laplacian_kernel, (elements * SIDE, SIDE, SIDE), *arrays)],
        reference=lambda: _by_products(u.astype(float64), d.astype(float64), g),
        loops=partial(_spectral_laplacian, *arrays),
        torch=lambda torch, u, d, g, out: _by_products(u, d, g),
        fuses=True,
        numpy=lambda: _by_products(u, d, g),
    )
