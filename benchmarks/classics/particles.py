"""Particles: forces between all pairs, cell lists, and charge on a grid."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import require
from lanewise import Tensor

SOFTENING = 0.01
SPACING = 0.1


@lw.kernel
def nbody_kernel(Bodies: Tensor, Out: Tensor, n: int) -> None:
    i = global_id(0)
    if i >= n:
        return
    x, y, z = Bodies[i, 0], Bodies[i, 1], Bodies[i, 2]
    ax, ay, az = 0.0, 0.0, 0.0
    for j in range(n):
        dx, dy, dz = Bodies[j, 0] - x, Bodies[j, 1] - y, Bodies[j, 2] - z
        inverse = lw.rsqrt(dx * dx + dy * dy + dz * dz + SOFTENING)
        pull = Bodies[j, 3] * inverse * inverse * inverse
        ax += dx * pull
        ay += dy * pull
        az += dz * pull
    Out[i, 0] = ax
    Out[i, 1] = ay
    Out[i, 2] = az


def _nbody(bodies: ndarray, out: ndarray) -> None:
    columns = np.ascontiguousarray(bodies.T)
    for i in prange(len(bodies)):
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        ax = ay = az = float32(0)
        for j in range(len(bodies)):
            dx, dy, dz = columns[0, j] - x, columns[1, j] - y, columns[2, j] - z
            square = dx * dx + dy * dy + dz * dz + float32(SOFTENING)
            pull = columns[3, j] / (square * np.sqrt(square))
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@tuned(256)
def nbody(data: Data) -> Case:
    n = data.size(3000, 270)
    bodies, out = data.uniform(0, 1, n, 4), data.blank(n, 3)

    def pulls(library: Any, columns: Any) -> Any:
        dx, dy, dz = (columns[axis] - columns[axis][:, None] for axis in range(3))
        square = dx * dx + dy * dy + dz * dz + SOFTENING
        pull = columns[3] / (square * library.sqrt(square))
        return library.stack([(along * pull).sum(1) for along in (dx, dy, dz)], 1)

    return Case(
        (bodies, out),
        [Launch(nbody_kernel, (n,), bodies, out, n)],
        reference=lambda: pulls(np, bodies.T.astype(np.float64)),
        loops=partial(_nbody, bodies, out),
        torch=lambda torch, bodies, out: pulls(torch, bodies.T.contiguous()),
        fuses=True,
    )


@lw.kernel
def coulomb_grid_kernel(Atoms: Tensor, Out: Tensor, atoms: int, width: int, height: int) -> None:
    column, row = global_id(0), global_id(1)
    if column < width and row < height:
        x, y = column * SPACING, row * SPACING
        energy = 0.0
        for a in range(atoms):
            dx, dy, dz = x - Atoms[4 * a], y - Atoms[4 * a + 1], Atoms[4 * a + 2]
            energy += Atoms[4 * a + 3] / lw.sqrt(dx * dx + dy * dy + dz * dz)
        Out[row * width + column] = energy


def _coulomb_grid(atoms: ndarray, out: ndarray) -> None:
    columns = np.ascontiguousarray(atoms.T)
    for row in prange(out.shape[0]):
        for column in range(out.shape[1]):
            x, y, energy = float32(column * SPACING), float32(row * SPACING), float32(0)
            for a in range(len(atoms)):
                dx, dy, dz = x - columns[0, a], y - columns[1, a], columns[2, a]
                energy += columns[3, a] / np.sqrt(dx * dx + dy * dy + dz * dz)
            out[row, column] = energy


@tuned(16, 16)
def coulomb_grid(data: Data) -> Case:
    count, height, width = data.size((512, 150, 170), (23, 19, 35))
    atoms, out = data.uniform(0.5, width * SPACING, count, 4), data.blank(height, width)

    def reference() -> Any:
        y, x = np.indices(out.shape) * SPACING
        return sum(q / np.sqrt((x - ax) ** 2 + (y - ay) ** 2 + az**2) for ax, ay, az, q in atoms)

    def formula(torch: Any, atoms: Any, out: Any) -> Any:
        x, y, z, charge = atoms.T.contiguous()
        dx = torch.arange(width)[:, None] * SPACING - x
        dy = torch.arange(height)[:, None, None] * SPACING - y
        return (charge * torch.rsqrt(dx * dx + dy * dy + z * z)).sum(-1)

    return Case(
        (atoms, out),
        [
            Launch(
                coulomb_grid_kernel,
                (width, height),
                atoms.ravel(),
                out.ravel(),
                count,
                width,
                height,
            )
        ],
        reference,
        loops=partial(_coulomb_grid, atoms, out),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def cell_neighbours_kernel(
    P: Tensor, Starts: Tensor, Out: Tensor, n: int, cells: int, reach: float
) -> None:
    i = global_id(0)
    if i >= n:
        return
    x, y, z = P[i, 0], P[i, 1], P[i, 2]
    cx, cy, cz = int(x * cells), int(y * cells), int(z * cells)
    found = 0
    for a in range(max(cx - 1, 0), min(cx + 2, cells)):
        for b in range(max(cy - 1, 0), min(cy + 2, cells)):
            row = (a * cells + b) * cells
            for j in range(Starts[row + max(cz - 1, 0)], Starts[row + min(cz + 2, cells)]):
                if (P[j, 0] - x) ** 2 + (P[j, 1] - y) ** 2 + (P[j, 2] - z) ** 2 < reach * reach:
                    found += 1
    Out[i] = found


def _cell_neighbours(points: ndarray, starts: ndarray, out: ndarray, cells: int) -> None:
    columns, limit = np.ascontiguousarray(points.T), float32(1 / cells**2)
    for i in prange(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        cx, cy, cz = int(x * cells), int(y * cells), int(z * cells)
        found = 0
        for a in range(max(cx - 1, 0), min(cx + 2, cells)):
            for b in range(max(cy - 1, 0), min(cy + 2, cells)):
                row = (a * cells + b) * cells
                first, end = starts[row + max(cz - 1, 0)], starts[row + min(cz + 2, cells)]
                for j in range(uint64(first), uint64(end)):
                    dx, dy, dz = columns[0, j] - x, columns[1, j] - y, columns[2, j] - z
                    found += dx * dx + dy * dy + dz * dz < limit
        out[i] = found


@tuned(256)
def cell_neighbours(data: Data) -> Case:
    n, cells = data.size((40_000, 16), (700, 4))
    points = data.uniform(0, 0.9999, n, 3)
    homes = (points * cells).astype(int) @ [cells * cells, cells, 1]
    points[:] = points[np.argsort(homes)]
    starts = np.searchsorted(np.sort(homes), np.arange(cells**3 + 1)).astype(int32)
    out = data.blank(n, dtype=int32)

    def by_tree() -> Any:
        tree = require("scipy.spatial").KDTree(points)
        return tree.query_ball_point(points, 1 / cells, return_length=True)

    return Case(
        (points, starts, out),
        [Launch(cell_neighbours_kernel, (n,), points, starts, out, n, cells, 1 / cells)],
        reference=by_tree,
        loops=partial(_cell_neighbours, points, starts, out, cells),
        outliers=1e-3,
    )


@lw.kernel
def particle_in_cell_kernel(
    X: Tensor, Y: Tensor, Charge: Tensor, Grid: Tensor, n: int, width: int
) -> None:
    i = global_id(0)
    if i < n:
        column, row = int(X[i]), int(Y[i])
        fx, fy, q = X[i] - column, Y[i] - row, Charge[i]
        cell = row * width + column
        lw.atomic_add(Grid + cell, q * (1.0 - fx) * (1.0 - fy))
        lw.atomic_add(Grid + cell + 1, q * fx * (1.0 - fy))
        lw.atomic_add(Grid + cell + width, q * (1.0 - fx) * fy)
        lw.atomic_add(Grid + cell + width + 1, q * fx * fy)


def _particle_in_cell(x: ndarray, y: ndarray, charge: ndarray, grid: ndarray, cores: int) -> None:
    height, width = grid.shape
    copies, one = np.zeros((cores, height, width), float32), float32(1)
    for part in prange(cores):
        mine = copies[part]
        for i in range(uint64(x.size * part // cores), uint64(x.size * (part + 1) // cores)):
            column, row = uint32(x[i]), uint32(y[i])
            fx, fy, q = x[i] - float32(column), y[i] - float32(row), charge[i]
            mine[row, column] += q * (one - fx) * (one - fy)
            mine[row, column + 1] += q * fx * (one - fy)
            mine[row + 1, column] += q * (one - fx) * fy
            mine[row + 1, column + 1] += q * fx * fy
    for line in prange(height):
        for part in range(cores):
            for at in range(width):
                grid[line, at] += copies[part, line, at]


@tuned(256)
def particle_in_cell(data: Data) -> Case:
    n, side = data.size((500_000, 512), (1000, 20))
    x, y = data.uniform(0, side - 1.01, n), data.uniform(0, side - 1.01, n)
    charge, grid = data.normal(n), data.zeros(side, side)

    def deposit() -> Any:
        cell, fx, fy = y.astype(int) * side + x.astype(int), x - np.floor(x), y - np.floor(y)
        return sum(
            np.bincount(cell + down + right, charge * wy * wx, grid.size)
            for down, wy in ((0, 1 - fy), (side, fy))
            for right, wx in ((0, 1 - fx), (1, fx))
        )

    return Case(
        (x, y, charge, grid),
        [Launch(particle_in_cell_kernel, (n,), x, y, charge, grid.ravel(), n, side)],
        reference=deposit,
        loops=partial(_particle_in_cell, x, y, charge, grid, CORES),
        numpy=deposit,
        traffic=3 * x.nbytes + 2 * grid.nbytes,
    )
