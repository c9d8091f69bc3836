"""Bodies that touch and turn: grains in contact, a solvent's collisions, and tumbling solids."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

STIFFNESS, DAMPING, SHEAR, FRICTION = 500.0, 2.0, 8.0, 0.4
COSINE, SINE = math.cos(math.radians(130)), math.sin(math.radians(130))
STEPS, DT, BATCH = 20, 0.01, 128


@lw.kernel
def granular_contacts_kernel(
    Grains: Tensor, Velocities: Tensor, Counts: Tensor, Near: Tensor, Out: Tensor, n: int
) -> None:
    """A spring and a dashpot at each contact, and Coulomb's limit on the force along it."""
    i = global_id(0)
    if i >= n:
        return
    x, y, z, radius = Grains[i, 0], Grains[i, 1], Grains[i, 2], Grains[i, 3]
    fx, fy, fz = 0.0, 0.0, 0.0
    for k in range(Counts[i]):
        j = Near[k, i]
        dx, dy, dz = x - Grains[j, 0], y - Grains[j, 1], z - Grains[j, 2]
        distance = math.sqrt(dx * dx + dy * dy + dz * dz)
        overlap = radius + Grains[j, 3] - distance
        if overlap <= 0.0:
            continue
        nx, ny, nz = dx / distance, dy / distance, dz / distance
        u, v = Velocities[i, 0] - Velocities[j, 0], Velocities[i, 1] - Velocities[j, 1]
        w = Velocities[i, 2] - Velocities[j, 2]
        parting = u * nx + v * ny + w * nz
        u, v, w = u - parting * nx, v - parting * ny, w - parting * nz
        push = max(STIFFNESS * overlap - DAMPING * parting, 0.0)
        slip, drag = math.sqrt(u * u + v * v + w * w), SHEAR
        if drag * slip > FRICTION * push:
            drag = FRICTION * push / slip
        fx += push * nx - drag * u
        fy += push * ny - drag * v
        fz += push * nz - drag * w
    Out[i, 0], Out[i, 1], Out[i, 2] = fx, fy, fz


def _granular_contacts(
    grains: ndarray, velocities: ndarray, counts: ndarray, near: ndarray, out: ndarray
) -> None:
    """Lists a batch's contacts without branches, so that their forces vectorise."""
    for batch in prange((counts.size + BATCH - 1) // BATCH):
        room, found = BATCH * len(near), uint64(0)
        pairs, rows = np.empty((2, room), uint32), np.empty((7, room), float32)
        for own in range(batch * BATCH, min(batch * BATCH + BATCH, counts.size)):
            x, y, z, radius = grains[own, 0], grains[own, 1], grains[own, 2], grains[own, 3]
            out[own, 0], out[own, 1], out[own, 2] = 0, 0, 0
            for k in range(counts[own]):
                j = uint32(near[k, own])
                dx, dy, dz = x - grains[j, 0], y - grains[j, 1], z - grains[j, 2]
                reach, pairs[0, found], pairs[1, found] = radius + grains[j, 3], own, j
                found += uint64(dx * dx + dy * dy + dz * dz < reach * reach)
        for p in range(found):
            i, j = pairs[0, p], pairs[1, p]
            for c in range(3):
                rows[c, p] = grains[i, c] - grains[j, c]
                rows[3 + c, p] = velocities[i, c] - velocities[j, c]
            rows[6, p] = grains[i, 3] + grains[j, 3]
        for p in range(found):
            dx, dy, dz, u, v, w = (
                rows[0, p],
                rows[1, p],
                rows[2, p],
                rows[3, p],
                rows[4, p],
                rows[5, p],
            )
            distance = np.sqrt(dx * dx + dy * dy + dz * dz)
            nx, ny, nz = dx / distance, dy / distance, dz / distance
            parting = u * nx + v * ny + w * nz
            u, v, w = u - parting * nx, v - parting * ny, w - parting * nz
            spring = float32(STIFFNESS) * (rows[6, p] - distance)
            push = max(spring - float32(DAMPING) * parting, float32(0))
            slip = np.sqrt(u * u + v * v + w * w + float32(1e-20))
            drag = min(float32(SHEAR), float32(FRICTION) * push / slip)
            rows[0, p], rows[1, p] = push * nx - drag * u, push * ny - drag * v
            rows[2, p] = push * nz - drag * w
        for p in range(found):
            for c in range(3):
                out[pairs[0, p], c] += rows[c, p]


@untuned(128)
def granular_contacts(data: Data) -> Case:
    side = data.size(28, 6)
    n = side**3
    centres = np.indices((side,) * 3).reshape(3, n).T + data.uniform(-0.2, 0.2, n, 3)
    grains = aligned(np.column_stack([centres, data.uniform(0.45, 0.6, n)]).astype(float32))
    distances, closest = require("scipy.spatial").KDTree(centres).query(centres, range(2, 18))
    counts, near = aligned((distances < 1.35).sum(1, dtype=int32)), aligned(closest.T.astype(int32))
    velocities = data.normal(n, 3)
    arrays = (grains, velocities, counts, near, data.blank(n, 3))

    def reference() -> Any:
        apart, relative = grains[:, :3] - float64(grains[near, :3]), velocities - velocities[near]
        lengths = np.linalg.norm(apart, axis=2, keepdims=True)
        normals, overlaps = apart / lengths, grains[:, 3:] + grains[near, 3:] - lengths
        pushes = STIFFNESS * overlaps - DAMPING * np.vecdot(relative, normals)[..., None]
        pushes = pushes.clip(0) * (overlaps > 0)
        slips = np.cross(normals, np.cross(relative, normals))
        limits = FRICTION * pushes / np.linalg.norm(slips, axis=2, keepdims=True)
        return (pushes * normals - limits.clip(None, SHEAR) * slips).sum(0)

    return Case(
        arrays,
        [Launch(granular_contacts_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_granular_contacts, *arrays),
        outliers=2e-4,
    )


def _cell(Positions: Tensor, i: int, side: int) -> int:
    return (int(Positions[i, 2]) * side + int(Positions[i, 1])) * side + int(Positions[i, 0])


@lw.kernel
def cells_clear_kernel(Sums: Tensor, cells: int) -> None:
    cell = global_id(0)
    if cell < cells:
        for c in range(4):
            Sums[cell, c] = 0.0


@lw.kernel
def cell_momenta_kernel(
    Positions: Tensor, Velocities: Tensor, Sums: Tensor, side: int, n: int
) -> None:
    i = global_id(0)
    if i < n:
        cell = _cell(Positions, i, side)
        for c in range(3):
            lw.atomic_add(Sums + 4 * cell + c, Velocities[i, c])
        lw.atomic_add(Sums + 4 * cell + 3, 1.0)


@lw.kernel
def rotation_collisions_kernel(
    Positions: Tensor,
    Velocities: Tensor,
    Axes: Tensor,
    Sums: Tensor,
    Out: Tensor,
    side: int,
    n: int,
) -> None:
    """Stochastic rotation dynamics: turns a velocity about its cell's mean, on the cell's axis."""
    i = global_id(0)
    if i >= n:
        return
    cell = _cell(Positions, i, side)
    count, x, y, z = Sums[cell, 3], Axes[cell, 0], Axes[cell, 1], Axes[cell, 2]
    mu, mv, mw = Sums[cell, 0] / count, Sums[cell, 1] / count, Sums[cell, 2] / count
    u, v, w = Velocities[i, 0] - mu, Velocities[i, 1] - mv, Velocities[i, 2] - mw
    along = (1.0 - COSINE) * (u * x + v * y + w * z)
    Out[i, 0] = mu + COSINE * u + SINE * (y * w - z * v) + along * x
    Out[i, 1] = mv + COSINE * v + SINE * (z * u - x * w) + along * y
    Out[i, 2] = mw + COSINE * w + SINE * (x * v - y * u) + along * z


def _rotation_collisions(
    positions: ndarray, velocities: ndarray, axes: ndarray, out: ndarray, side: int, cores: int
) -> None:
    """Each core has its own sums. Positions and velocities come flat, for a known stride."""
    n, cosine, sine = out.size // 3, float32(COSINE), float32(SINE)
    sums, homes = np.empty((cores, 4 * len(axes)), float32), np.empty(n, uint32)
    for part in prange(cores):
        first, end, mine = n * part // cores, n * (part + 1) // cores, sums[part]
        places, own, cells = positions[3 * first :], velocities[3 * first :], homes[first:end]
        mine[:] = 0
        for i in range(cells.size):
            row = int32(places[3 * i + 2]) * side + int32(places[3 * i + 1])
            cells[i] = row * side + int32(places[3 * i])
        for i in range(cells.size):
            at, u, v, w = 4 * int64(cells[i]), own[3 * i], own[3 * i + 1], own[3 * i + 2]
            mine[at] += u
            mine[at + 1] += v
            mine[at + 2] += w
            mine[at + 3] += float32(1)
    for part in prange(cores):
        first, end, means = n * part // cores, n * (part + 1) // cores, sums[0].copy()
        own, target, cells = velocities[3 * first :], out[3 * first :], homes[first:end]
        for copy in range(1, cores):
            for k in range(means.size):
                means[k] += sums[copy, k]
        for k in range(len(axes)):
            for c in range(3):
                means[4 * k + c] /= max(means[4 * k + 3], float32(1))
        for i in range(cells.size):
            cell = int64(cells[i])
            x, y, z = axes[cell, 0], axes[cell, 1], axes[cell, 2]
            mu, mv, mw = means[4 * cell], means[4 * cell + 1], means[4 * cell + 2]
            u, v, w = own[3 * i] - mu, own[3 * i + 1] - mv, own[3 * i + 2] - mw
            along = float32(1 - COSINE) * (u * x + v * y + w * z)
            target[3 * i] = mu + cosine * u + sine * (y * w - z * v) + along * x
            target[3 * i + 1] = mv + cosine * v + sine * (z * u - x * w) + along * y
            target[3 * i + 2] = mw + cosine * w + sine * (x * v - y * u) + along * z


@untuned(256)
def rotation_collisions(data: Data) -> Case:
    n, side = data.size((150_000, 20), (301, 4))
    cells, positions, velocities = side**3, data.uniform(0, side - 1e-3, n, 3), data.normal(n, 3)
    axes, sums, out = data.normal(cells, 3), data.blank(cells, 4), data.blank(n, 3)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)

    def reference() -> Any:
        homes = positions.astype(int) @ side ** np.arange(3)
        totals = np.stack([np.bincount(homes, each) for each in velocities.T], 1)
        means = totals[homes] / np.bincount(homes)[homes, None]
        rotations = require("scipy.spatial.transform").Rotation
        turns = rotations.from_rotvec(math.atan2(SINE, COSINE) * float64(axes[homes]))
        return means + turns.apply(velocities - means)

    flat = (positions.ravel(), velocities.ravel(), axes, out.ravel())
    return Case(
        (positions, velocities, axes, out),
        [
            Launch(cells_clear_kernel, (cells,), sums, cells),
            Launch(cell_momenta_kernel, (n,), positions, velocities, sums, side, n),
            Launch(
                rotation_collisions_kernel, (n,), positions, velocities, axes, sums, out, side, n
            ),
        ],
        reference=reference,
        loops=partial(_rotation_collisions, *flat, side, CORES),
    )


@lw.kernel
def rigid_bodies_kernel(
    Inertia: Tensor, Spins: Tensor, Poses: Tensor, Out: Tensor, steps: int, n: int
) -> None:
    """Steps Euler's equations for a free body, and the unit quaternion of its pose."""
    i = global_id(0)
    if i >= n:
        return
    a, b, c = Inertia[i, 0], Inertia[i, 1], Inertia[i, 2]
    p, q, r = Spins[i, 0], Spins[i, 1], Spins[i, 2]
    x, y, z, w = Poses[i, 0], Poses[i, 1], Poses[i, 2], Poses[i, 3]
    for _ in range(steps):
        dp, dq, dr = (b - c) / a * q * r, (c - a) / b * r * p, (a - b) / c * p * q
        p, q, r = p + DT * dp, q + DT * dq, r + DT * dr
        dx, dy = w * p + y * r - z * q, w * q + z * p - x * r
        dz, dw = w * r + x * q - y * p, -x * p - y * q - z * r
        x, y, z, w = x + DT / 2 * dx, y + DT / 2 * dy, z + DT / 2 * dz, w + DT / 2 * dw
        scale = lw.rsqrt(x * x + y * y + z * z + w * w)
        x, y, z, w = x * scale, y * scale, z * scale, w * scale
    Out[i, 0], Out[i, 1], Out[i, 2], Out[i, 3] = x, y, z, w


def _rigid_bodies(
    inertia: ndarray, spins: ndarray, poses: ndarray, out: ndarray, steps: int
) -> None:
    """A batch of bodies side by side, in one array so that no rows can overlap."""
    for batch in prange((len(out) + BATCH - 1) // BATCH):
        first, s, half = batch * BATCH, np.ones(10 * BATCH, float32), float32(DT / 2)
        count = min(BATCH, len(out) - first)
        for i in range(count):
            body = uint64(first + i)
            for k in range(3):
                s[k * BATCH + i] = spins[body, k]
                excess = inertia[body, (k + 1) % 3] - inertia[body, (k + 2) % 3]
                s[(7 + k) * BATCH + i] = float32(DT) * excess / inertia[body, k]
            for k in range(4):
                s[(3 + k) * BATCH + i] = poses[body, k]
        for _ in range(steps):
            for i in range(BATCH):
                p, q, r = s[i], s[BATCH + i], s[2 * BATCH + i]
                x, y, z, w = s[3 * BATCH + i], s[4 * BATCH + i], s[5 * BATCH + i], s[6 * BATCH + i]
                a, b, c = s[7 * BATCH + i], s[8 * BATCH + i], s[9 * BATCH + i]
                p, q, r = p + a * q * r, q + b * r * p, r + c * p * q
                dx, dy = w * p + y * r - z * q, w * q + z * p - x * r
                dz, dw = w * r + x * q - y * p, -x * p - y * q - z * r
                x, y, z, w = x + half * dx, y + half * dy, z + half * dz, w + half * dw
                scale = float32(1) / np.sqrt(x * x + y * y + z * z + w * w)
                s[i], s[BATCH + i], s[2 * BATCH + i] = p, q, r
                s[3 * BATCH + i], s[4 * BATCH + i] = x * scale, y * scale
                s[5 * BATCH + i], s[6 * BATCH + i] = z * scale, w * scale
        for i in range(count):
            for k in range(4):
                out[uint64(first + i), k] = s[(3 + k) * BATCH + i]


@untuned(256)
def rigid_bodies(data: Data) -> Case:
    n = data.size(40_000, 301)
    inertia, spins, poses = data.uniform(1, 2, n, 3), data.uniform(-5, 5, n, 3), data.normal(n, 4)
    poses /= np.linalg.norm(poses, axis=1, keepdims=True)
    arrays = (inertia, spins, poses, data.blank(n, 4))

    def reference() -> Any:
        rotations, rates = require("scipy.spatial.transform").Rotation, float64(spins)
        turned = rotations.from_quat(float64(poses))
        for _ in range(STEPS):
            rates -= DT * np.cross(rates, inertia * rates) / inertia
            turned *= rotations.from_quat(np.column_stack([DT / 2 * rates, np.ones(n)]))
        return turned.as_quat()

    return Case(
        arrays,
        [Launch(rigid_bodies_kernel, (n,), *arrays, STEPS, n)],
        reference=reference,
        loops=partial(_rigid_bodies, *arrays, STEPS),
    )
