"""A step for each particle: springs in a cloth, charges in a field, and a filter's resampling."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

STEP, STIFFNESS, DAMPING, GRAVITY = 0.01, 200.0, 0.98, -9.8
# Along x and y, and the length at rest: springs against stretching, shearing and bending.
SPRINGS = tuple(
    (dx, dy, math.hypot(dx, dy))
    for dy in range(-2, 3)
    for dx in range(-2, 3)
    if 0 < dx * dx + dy * dy <= 4
)
KICK = 0.25
BATCH = 256


@lw.kernel
def cloth_kernel(Places: Tensor, Speeds: Tensor, Out: Tensor, height: int, width: int) -> None:
    """The new velocity of each mass, from the springs to its twelve neighbours."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    px, py, pz = Places[0, y, x], Places[1, y, x], Places[2, y, x]
    fx, fy, fz = 0.0, 0.0, GRAVITY
    for dx, dy, rest in SPRINGS:
        i, j = x + dx, y + dy
        if 0 <= i < width and 0 <= j < height:
            rx, ry, rz = Places[0, j, i] - px, Places[1, j, i] - py, Places[2, j, i] - pz
            pull = STIFFNESS * (1.0 - rest * lw.rsqrt(rx * rx + ry * ry + rz * rz))
            fx += pull * rx
            fy += pull * ry
            fz += pull * rz
    Out[0, y, x] = DAMPING * Speeds[0, y, x] + STEP * fx
    Out[1, y, x] = DAMPING * Speeds[1, y, x] + STEP * fy
    Out[2, y, x] = DAMPING * Speeds[2, y, x] + STEP * fz


def _cloth(places: ndarray, speeds: ndarray, out: ndarray, springs: ndarray) -> None:
    """Takes one spring along all of a row that has it."""
    _, height, width = places.shape
    for row in prange(height):
        y = int64(row)
        for axis in range(3):
            fall = float32(STEP * GRAVITY if axis == 2 else 0)
            for x in range(width):
                out[axis, y, x] = float32(DAMPING) * speeds[axis, y, x] + fall
        for k in range(len(springs)):
            dx, j, rest = int(springs[k, 0]), y + int(springs[k, 1]), springs[k, 2]
            if 0 <= j < height:
                own, other = max(-dx, 0), max(dx, 0)
                px, py, pz = places[0, y, own:], places[1, y, own:], places[2, y, own:]
                qx, qy, qz = places[0, j, other:], places[1, j, other:], places[2, j, other:]
                vx, vy, vz = out[0, y, own:], out[1, y, own:], out[2, y, own:]
                for x in range(width - abs(dx)):
                    rx, ry, rz = qx[x] - px[x], qy[x] - py[x], qz[x] - pz[x]
                    strain = float32(1) - rest / np.sqrt(rx * rx + ry * ry + rz * rz)
                    pull = float32(STEP * STIFFNESS) * strain
                    vx[x] += pull * rx
                    vy[x] += pull * ry
                    vz[x] += pull * rz


@tuned(16, 16)
def cloth(data: Data) -> Case:
    height, width = data.size((400, 400), (19, 37))
    places, speeds = data.uniform(-0.2, 0.2, 3, height, width), data.normal(3, height, width)
    places[:2] += np.indices((height, width))[::-1]
    out = data.blank(3, height, width)

    def reference() -> Any:
        edged = np.pad(places.astype(float64), ((0, 0), (2, 2), (2, 2)), constant_values=np.nan)
        force = np.zeros(places.shape)
        force[2] = GRAVITY
        for dx, dy, rest in SPRINGS:
            spans = edged[:, 2 + dy :, 2 + dx :][:, :height, :width] - places
            force += np.nan_to_num(STIFFNESS * (1 - rest / np.linalg.norm(spans, axis=0)) * spans)
        return DAMPING * speeds + STEP * force

    def library(torch: Any, places: Any, speeds: Any, out: Any) -> Any:
        edged = torch.nn.functional.pad(places, (2, 2, 2, 2), value=1e6)
        force = torch.tensor([0, 0, GRAVITY])[:, None, None]
        for dx, dy, rest in SPRINGS:
            spans = edged[:, 2 + dy :, 2 + dx :][:, :height, :width] - places
            squares = spans[0] ** 2 + spans[1] ** 2 + spans[2] ** 2
            pull = torch.where(squares < 1e6, STIFFNESS * (1 - rest * squares.rsqrt()), 0)
            force = force + pull * spans
        return DAMPING * speeds + STEP * force

    return Case(
        (places, speeds, out),
        [Launch(cloth_kernel, (width, height), places, speeds, out, height, width)],
        reference=reference,
        loops=partial(_cloth, places, speeds, out, np.array(SPRINGS, float32)),
        torch=library,
        fuses=True,
    )


def _bilinear(field: Any, at: Any, pitch: Any, u: Any, v: Any) -> Any:
    top = field[at] + u * (field[at + 6] - field[at])
    low = field[at + pitch] + u * (field[at + pitch + 6] - field[at + pitch])
    return top + v * (low - top)


@lw.kernel
def boris_push_kernel(State: Tensor, Fields: Tensor, Out: Tensor, n: int, side: int) -> None:
    """Half a kick from the electric field, a turn about the magnetic one, and the other half."""
    p = global_id(0)
    if p >= n:
        return
    x, y = State[0, p], State[1, p]
    gx, gy = x * (side - 1), y * (side - 1)
    i, j = int(gx), int(gy)
    u, v, at, pitch = gx - i, gy - j, 6 * (j * side + i), 6 * side
    ex = KICK * _bilinear(Fields, at, pitch, u, v)
    ey = KICK * _bilinear(Fields, at + 1, pitch, u, v)
    ez = KICK * _bilinear(Fields, at + 2, pitch, u, v)
    tx = KICK * _bilinear(Fields, at + 3, pitch, u, v)
    ty = KICK * _bilinear(Fields, at + 4, pitch, u, v)
    tz = KICK * _bilinear(Fields, at + 5, pitch, u, v)
    vx, vy, vz = State[2, p] + ex, State[3, p] + ey, State[4, p] + ez
    wx, wy, wz = vx + vy * tz - vz * ty, vy + vz * tx - vx * tz, vz + vx * ty - vy * tx
    scale = 2.0 / (1.0 + tx * tx + ty * ty + tz * tz)
    vx += scale * (wy * tz - wz * ty) + ex
    vy += scale * (wz * tx - wx * tz) + ey
    vz += scale * (wx * ty - wy * tx) + ez
    Out[0, p], Out[1, p] = x + STEP * vx, y + STEP * vy
    Out[2, p], Out[3, p], Out[4, p] = vx, vy, vz


def _boris_push(state: ndarray, fields: ndarray, out: ndarray, side: int, cores: int) -> None:
    """Gathers the fields of a batch first, so that the push itself vectorises."""
    n, one, cells = state.shape[1], float32(1), float32(side - 1)
    for part in prange(cores):
        felt, end = np.empty((6, BATCH), float32), n * (part + 1) // cores
        for first in range(n * part // cores, end, BATCH):
            count = min(BATCH, end - first)
            x, y = state[0, first:], state[1, first:]
            for p in range(count):
                gx, gy = x[p] * cells, y[p] * cells
                i, j = int32(gx), int32(gy)
                u, lower = gx - float32(i), float32(KICK) * (gy - float32(j))
                upper = float32(KICK) - lower
                a, b, c, d = upper - upper * u, upper * u, lower - lower * u, lower * u
                top, low = uint32(6 * (j * side + i)), uint32(6 * (j * side + side + i))
                for k in range(6):
                    above = a * fields[top + k] + b * fields[top + k + 6]
                    felt[k, p] = above + c * fields[low + k] + d * fields[low + k + 6]
            ux, uy, uz = state[2, first:], state[3, first:], state[4, first:]
            nx, ny, nz = out[2, first:], out[3, first:], out[4, first:]
            for p in range(count):
                ex, ey, ez = felt[0, p], felt[1, p], felt[2, p]
                tx, ty, tz = felt[3, p], felt[4, p], felt[5, p]
                vx, vy, vz = ux[p] + ex, uy[p] + ey, uz[p] + ez
                wx, wy, wz = vx + vy * tz - vz * ty, vy + vz * tx - vx * tz, vz + vx * ty - vy * tx
                scale = float32(2) / (one + tx * tx + ty * ty + tz * tz)
                nx[p] = vx + scale * (wy * tz - wz * ty) + ex
                ny[p] = vy + scale * (wz * tx - wx * tz) + ey
                nz[p] = vz + scale * (wx * ty - wy * tx) + ez
            new_x, new_y = out[0, first:], out[1, first:]
            for p in range(count):
                new_x[p], new_y[p] = x[p] + float32(STEP) * nx[p], y[p] + float32(STEP) * ny[p]


@tuned(256)
def boris_push(data: Data) -> Case:
    """A particle has two coordinates and three of velocity. A node has both fields' components."""
    n, side = data.size((150_000, 128), (301, 9))
    state, fields, out = data.normal(5, n), data.normal(side, side, 6), data.blank(5, n)
    state[:2] = data.uniform(0, 0.999, 2, n)

    def reference() -> Any:
        sample, places = require("scipy.ndimage").map_coordinates, state[1::-1] * (side - 1)
        felt = KICK * np.stack([sample(fields[..., k], places, float64, 1) for k in range(6)], 1)
        kick, turn = felt[:, :3], felt[:, 3:]
        before = state[2:].T + kick
        turned = np.cross(before + np.cross(before, turn), turn)
        after = (before + 2 * turned / (1 + (turn**2).sum(1, keepdims=True)) + kick).T
        return np.vstack([state[:2] + STEP * after[:2], after])

    def library(torch: Any, state: Any, fields: Any, out: Any) -> Any:
        grid = state[:2] * (side - 1)
        (i, j), (u, v) = grid.int(), grid.frac()
        at = 6 * (j * side + i)
        felt = [KICK * _bilinear(fields.view(-1), at + k, 6 * side, u, v) for k in range(6)]
        kick, turn = felt[:3], felt[3:]

        def crossed(a: list[Any]) -> list[Any]:
            return [a[k - 2] * turn[k - 1] - a[k - 1] * turn[k - 2] for k in range(3)]

        before = [state[2 + k] + kick[k] for k in range(3)]
        turned = crossed([before[k] + each for k, each in enumerate(crossed(before))])
        scale = 2 / (1 + sum(each * each for each in turn))
        after = [before[k] + scale * turned[k] + kick[k] for k in range(3)]
        return torch.stack([state[0] + STEP * after[0], state[1] + STEP * after[1], *after])

    return Case(
        (state, fields, out),
        [Launch(boris_push_kernel, (n,), state, fields.ravel(), out, n, side)],
        reference=reference,
        loops=partial(_boris_push, state, fields.ravel(), out, side, CORES),
        torch=library,
        fuses=True,
    )


@lw.kernel
def resample_kernel(Sums: Tensor, Draws: Tensor, Places: Tensor, Out: Tensor, n: int) -> None:
    """Copies the first particle at which the running sum of the weights reaches a draw."""
    i = global_id(0)
    if i >= n:
        return
    draw, low, high = Draws[i], 0, n - 1
    while low < high:
        middle = (low + high) // 2
        if Sums[middle] < draw:
            low = middle + 1
        else:
            high = middle
    Out[0, i], Out[1, i] = Places[0, low], Places[1, low]


def _resample(sums: ndarray, draws: ndarray, places: ndarray, out: ndarray, cores: int) -> None:
    """A batch of searches advance together and without branches, so that their loads overlap."""
    n = sums.size
    for part in prange(cores):
        lows, end = np.empty(BATCH, uint32), n * (part + 1) // cores
        for first in range(n * part // cores, end, BATCH):
            wanted, length = draws[first : min(first + BATCH, end)], n
            lows[:] = 0
            while length > 1:
                half = length // 2
                middles = sums[half - 1 :]
                for i in range(wanted.size):
                    lows[i] += half * (middles[lows[i]] < wanted[i])
                length -= half
            x, y = out[0, first:], out[1, first:]
            for i in range(wanted.size):
                x[i], y[i] = places[0, lows[i]], places[1, lows[i]]


@tuned(512)
def resample(data: Data) -> Case:
    """Multinomial resampling in a particle filter."""
    n = data.size(100_000, 701)
    running = np.exp(data.normal(n)).cumsum(dtype=float64)
    sums, draws = aligned((running / running[-1]).astype(float32)), data.uniform(0, 1, n)
    places = data.normal(2, n)
    arrays = (sums, draws, places, data.blank(2, n))

    def by_search() -> Any:
        return places.take(np.searchsorted(sums, draws), axis=1)

    def library(torch: Any, sums: Any, draws: Any, places: Any, out: Any) -> Any:
        return places.index_select(1, torch.searchsorted(sums, draws))

    return Case(
        arrays,
        [Launch(resample_kernel, (n,), *arrays, n)],
        reference=by_search,
        loops=partial(_resample, *arrays, CORES),
        torch=library,
        numpy=by_search,
    )
