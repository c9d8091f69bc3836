"""Particles and those near them: the closest few, a flock's steering, and forces along bonds."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

KEPT, DISTANT = 8, 1e30
TILE = 128
SIGHT, CROWDED = 0.15**2, 0.04**2  # Both are squared distances.
COHESION, ALIGNMENT, SEPARATION = 0.5, 0.1, 2.0
STIFFNESS = 300.0


@lw.kernel
def k_nearest_kernel(Queries: Tensor, Points: Tensor, Out: Tensor, n: int, points: int) -> None:
    i = global_id(0)
    if i >= n:
        return
    best = lw.local_array(KEPT)
    for k in range(KEPT):
        best[k] = DISTANT
    x, y, z = Queries[i, 0], Queries[i, 1], Queries[i, 2]
    for j in range(points):
        dx, dy, dz = Points[j, 0] - x, Points[j, 1] - y, Points[j, 2] - z
        squared = dx * dx + dy * dy + dz * dz
        if squared < best[KEPT - 1]:
            k = KEPT - 1
            while k > 0 and best[k - 1] > squared:
                best[k] = best[k - 1]
                k -= 1
            best[k] = squared
    for k in range(KEPT):
        Out[i, k] = best[k]


def _k_nearest(queries: ndarray, points: ndarray, out: ndarray) -> None:
    """Finds a query's distances as vectors, and then inserts them without a search."""
    planes = np.ascontiguousarray(points.T)
    for i in prange(len(queries)):
        squares, best = np.empty(len(points), float32), out[i]
        x, y, z = queries[i, 0], queries[i, 1], queries[i, 2]
        for j in range(squares.size):
            dx, dy, dz = planes[0, j] - x, planes[1, j] - y, planes[2, j] - z
            squares[j] = dx * dx + dy * dy + dz * dz
        for k in range(KEPT):
            best[k] = DISTANT
        worst = float32(DISTANT)
        for j in range(squares.size):
            squared = squares[j]
            if squared < worst:
                for k in range(KEPT):
                    best[k], squared = min(best[k], squared), max(best[k], squared)
                worst = best[KEPT - 1]


@tuned(128)
def k_nearest(data: Data) -> Case:
    n, count = data.size((1200, 1500), (139, 29))
    queries, points = data.uniform(-1, 1, n, 3), data.uniform(-1, 1, count, 3)
    arrays = (queries, points, data.blank(n, KEPT))
    tree = require("scipy.spatial").KDTree

    def by_tree() -> Any:
        return tree(points).query(queries, KEPT, workers=CORES)[0] ** 2

    def library(torch: Any, queries: Any, points: Any, out: Any) -> Any:
        return torch.cdist(queries, points).topk(KEPT, largest=False).values.square_()

    return Case(
        arrays,
        [Launch(k_nearest_kernel, (n,), *arrays, n, count)],
        reference=by_tree,
        loops=partial(_k_nearest, *arrays),
        torch=library,
        numpy=by_tree,
    )


@lw.kernel
def boids_kernel(X: Tensor, Y: Tensor, U: Tensor, V: Tensor, Out: Tensor, n: int) -> None:
    i, t = global_id(0), lw.local_id(0)
    xs, ys = lw.shared_memory(TILE), lw.shared_memory(TILE)
    us, vs = lw.shared_memory(TILE), lw.shared_memory(TILE)
    x = X[i] if i < n else 0.0
    y = Y[i] if i < n else 0.0
    seen = 0
    pull_x, pull_y, push_x, push_y = 0.0, 0.0, 0.0, 0.0
    for first in range(0, n, TILE):
        if first + t < n:
            xs[t], ys[t] = X[first + t], Y[first + t]
            us[t], vs[t] = U[first + t], V[first + t]
        lw.barrier()
        for j in range(min(TILE, n - first)):
            dx, dy = xs[j] - x, ys[j] - y
            squared = dx * dx + dy * dy
            if squared < SIGHT:
                seen += 1
                pull_x += COHESION * dx + ALIGNMENT * us[j]
                pull_y += COHESION * dy + ALIGNMENT * vs[j]
                if squared < CROWDED:
                    push_x -= dx
                    push_y -= dy
        lw.barrier()
    if i < n:
        Out[0, i] = U[i] + pull_x / seen + SEPARATION * push_x
        Out[1, i] = V[i] + pull_y / seen + SEPARATION * push_y


def _boids(x: ndarray, y: ndarray, u: ndarray, v: ndarray, out: ndarray) -> None:
    for i in prange(x.size):
        zero = float32(0)
        seen, pull_x, pull_y, push_x, push_y = zero, zero, zero, zero, zero
        for j in range(x.size):
            dx, dy = x[j] - x[i], y[j] - y[i]
            squared = dx * dx + dy * dy
            near = float32(1) if squared < float32(SIGHT) else zero
            seen += near
            pull_x += near * (float32(COHESION) * dx + float32(ALIGNMENT) * u[j])
            pull_y += near * (float32(COHESION) * dy + float32(ALIGNMENT) * v[j])
            push_x -= dx if squared < float32(CROWDED) else zero
            push_y -= dy if squared < float32(CROWDED) else zero
        out[0, i] = u[i] + pull_x / seen + float32(SEPARATION) * push_x
        out[1, i] = v[i] + pull_y / seen + float32(SEPARATION) * push_y


def _steered(library: Any, x: Any, y: Any, u: Any, v: Any, out: Any) -> Any:
    dx, dy = x - x[:, None], y - y[:, None]
    squared = dx * dx + dy * dy
    near = library.where(squared < SIGHT, 1.0, 0.0)

    def along(offset: Any, speed: Any) -> Any:
        pull = (near * (COHESION * offset + ALIGNMENT * speed)).sum(1) / near.sum(1)
        return speed + pull - SEPARATION * library.where(squared < CROWDED, offset, 0.0).sum(1)

    return library.stack([along(dx, u), along(dy, v)])


@tuned(TILE, threads_meet=True)
def boids(data: Data) -> Case:
    n = data.size(2500, 139)
    state = [data.uniform(0, 1, n) for _ in range(2)] + [data.uniform(-1, 1, n) for _ in range(2)]
    arrays = (*state, data.blank(2, n))
    return Case(
        arrays,
        [Launch(boids_kernel, (n,), *arrays, n)],
        reference=lambda: _steered(np, *arrays),
        loops=partial(_boids, *arrays),
        torch=_steered,
        fuses=True,
        outliers=0.002,
    )


@lw.kernel
def bond_forces_kernel(
    Bonds: Tensor, Lengths: Tensor, Places: Tensor, Forces: Tensor, bonds: int
) -> None:
    i = global_id(0)
    if i >= bonds:
        return
    a, b = Bonds[i, 0], Bonds[i, 1]
    dx = Places[b, 0] - Places[a, 0]
    dy = Places[b, 1] - Places[a, 1]
    dz = Places[b, 2] - Places[a, 2]
    length = math.sqrt(dx * dx + dy * dy + dz * dz)
    scale = STIFFNESS * (length - Lengths[i]) / length
    lw.atomic_add(Forces + 3 * a, scale * dx)
    lw.atomic_add(Forces + 3 * a + 1, scale * dy)
    lw.atomic_add(Forces + 3 * a + 2, scale * dz)
    lw.atomic_add(Forces + 3 * b, -scale * dx)
    lw.atomic_add(Forces + 3 * b + 1, -scale * dy)
    lw.atomic_add(Forces + 3 * b + 2, -scale * dz)


def _bond_forces(
    bonds: ndarray, lengths: ndarray, places: ndarray, forces: ndarray, copies: ndarray
) -> None:
    """The first core adds into the result, and each other into a copy, which is left clear."""
    cores, n, total = len(copies) + 1, len(bonds), forces.reshape(-1)
    for part in prange(cores):
        mine = forces if part == 0 else copies[np.int64(part) - 1].reshape(forces.shape)
        for i in range(uint64(n * part // cores), uint64(n * (part + 1) // cores)):
            a, b = uint32(bonds[i, 0]), uint32(bonds[i, 1])
            dx = places[b, 0] - places[a, 0]
            dy = places[b, 1] - places[a, 1]
            dz = places[b, 2] - places[a, 2]
            length = np.sqrt(dx * dx + dy * dy + dz * dz)
            scale = float32(STIFFNESS) * (length - lengths[i]) / length
            mine[a, 0] += scale * dx
            mine[a, 1] += scale * dy
            mine[a, 2] += scale * dz
            mine[b, 0] -= scale * dx
            mine[b, 1] -= scale * dy
            mine[b, 2] -= scale * dz
    for copy in range(cores - 1):
        for j in prange(total.size):
            total[j] += copies[copy, j]
            copies[copy, j] = 0


@tuned(256)
def bond_forces(data: Data) -> Case:
    atoms = data.size(200_000, 301)
    # A branched chain: each atom is bound to one of the four before it.
    later = np.arange(1, atoms, dtype=np.int32)
    bonds = aligned(np.stack([np.maximum(later - 1 - data.integers(4, atoms - 1), 0), later], 1))
    lengths, places = data.uniform(1, 1.5, atoms - 1), data.normal(atoms, 3)
    forces = data.zeros(atoms, 3)
    arrays = (bonds, lengths, places, forces)

    def reference() -> Any:
        offsets = places[bonds[:, 1]].astype(np.float64) - places[bonds[:, 0]]
        pulls = offsets * (STIFFNESS * (1 - lengths / np.linalg.norm(offsets, axis=1)))[:, None]
        sums = np.zeros(forces.shape)
        np.add.at(sums, bonds[:, 0], pulls)
        np.subtract.at(sums, bonds[:, 1], pulls)
        return sums

    def library(torch: Any, bonds: Any, lengths: Any, places: Any, forces: Any) -> Any:
        a, b = bonds[:, 0].long(), bonds[:, 1].long()
        offsets = places.index_select(0, b) - places.index_select(0, a)
        pulls = offsets * (STIFFNESS * (1 - lengths / offsets.norm(dim=1)))[:, None]
        return forces.index_add_(0, a, pulls).index_add_(0, b, pulls.neg_())

    return Case(
        arrays,
        [Launch(bond_forces_kernel, (len(bonds),), *arrays, len(bonds))],
        reference=reference,
        loops=partial(_bond_forces, *arrays, np.zeros((CORES - 1, forces.size), float32)),
        torch=library,
        traffic=sum(each.nbytes for each in arrays) + forces.nbytes,
    )
