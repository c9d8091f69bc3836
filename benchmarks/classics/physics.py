"""Physical simulation: electromagnetic waves, gas on a mesh, and forces between atoms."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

ELECTRIC, MAGNETIC = 0.5, 0.7
GAMMA, FACES = 1.4, 4
CUTOFF_SQUARED = 2.0**2


@lw.kernel
def electric_kernel(Ex: Tensor, Ey: Tensor, Hz: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x < width and y < height:
        i = y * width + x
        if x > 0:
            Ex[i] = Ex[i] - ELECTRIC * (Hz[i] - Hz[i - 1])
        if y > 0:
            Ey[i] = Ey[i] - ELECTRIC * (Hz[i] - Hz[i - width])


@lw.kernel
def magnetic_kernel(Ex: Tensor, Ey: Tensor, Hz: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x < width - 1 and y < height - 1:
        i = y * width + x
        Hz[i] = Hz[i] - MAGNETIC * (Ex[i + 1] - Ex[i] + Ey[i + width] - Ey[i])


def _fdtd2d(ex: ndarray, ey: ndarray, hz: ndarray, cores: int) -> None:
    """One pass over the rows. The rows of `ey` that two parts read are updated beforehand."""
    height, width = hz.shape
    electric, magnetic = float32(ELECTRIC), float32(MAGNETIC)
    parts = min(cores, height)
    for seam in range(1, parts):
        y = height * seam // parts
        for x in range(width):
            ey[y, x] -= electric * (hz[y, x] - hz[y - 1, x])
    for part in prange(parts):
        end = height * (part + 1) // parts
        for row in range(height * part // parts, end):
            e, h = ex[row], hz[row]
            for x in range(width - 1):
                e[x + 1] -= electric * (h[x + 1] - h[x])
            if row + 1 < height:
                here, below, h_below = ey[row], ey[row + 1], hz[row + 1]
                if row + 1 < end:
                    for x in range(width):
                        below[x] -= electric * (h_below[x] - h[x])
                for x in range(width - 1):
                    h[x] -= magnetic * (e[x + 1] - e[x] + below[x] - here[x])


@tuned(32, 8)
def fdtd2d(data: Data) -> Case:
    """One step of Yee's scheme, in place. The first call is the one checked."""
    height, width = data.size((1200, 1600), (21, 75))
    fields = data.normal(3, height, width)
    start = fields.astype(float64)
    arguments = (*fields.reshape(3, -1), width, height)

    def step(fields: Any) -> Any:
        ex, ey, hz = fields[0], fields[1], fields[2]
        ex[:, 1:] -= ELECTRIC * (hz[:, 1:] - hz[:, :-1])
        ey[1:] -= ELECTRIC * (hz[1:] - hz[:-1])
        hz[:-1, :-1] -= MAGNETIC * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
        return fields

    def library(torch: Any, fields: Any) -> Any:
        if not torch.compiler.is_compiling():
            return step(fields)
        # Updates of slices in place compile to far slower code.
        pad, (ex, ey, hz) = torch.nn.functional.pad, fields
        ex = ex - ELECTRIC * pad(hz[:, 1:] - hz[:, :-1], (1, 0))
        ey = ey - ELECTRIC * pad(hz[1:] - hz[:-1], (0, 0, 1, 0))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return torch.stack([ex, ey, hz - MAGNETIC * pad(curl, (0, 1, 0, 1))])

    return Case(
        (fields,),
        [Launch(each, (width, height), *arguments) for each in (electric_kernel, magnetic_kernel)],
        reference=lambda: step(start.copy()),
        loops=partial(_fdtd2d, fields[0], fields[1], fields[2], CORES),
        torch=library,
        fuses=True,
        traffic=2 * fields.nbytes,
    )


def _gas(State: Any, cell: Any, cells: Any) -> tuple[Any, ...]:
    """Density, momentum, energy, pressure and the speed of the fastest wave."""
    density, energy = State[cell], State[4 * cells + cell]
    mx, my, mz = State[cells + cell], State[2 * cells + cell], State[3 * cells + cell]
    speed_squared = (mx * mx + my * my + mz * mz) / (density * density)
    pressure = (GAMMA - 1.0) * (energy - 0.5 * density * speed_squared)
    wave = lw.sqrt(speed_squared) + lw.sqrt(GAMMA * pressure / density)
    return density, mx, my, mz, energy, pressure, wave


@lw.kernel
def euler_flux_kernel(
    State: Tensor, Neighbours: Tensor, Normals: Tensor, Out: Tensor, cells: int
) -> None:
    """Rusanov's flux out of each cell of a mesh. A negative neighbour is a wall."""
    i = global_id(0)
    if i >= cells:
        return
    density, mx, my, mz, energy, pressure, wave = _gas(State, i, cells)
    mass, fx, fy, fz, heat = 0.0, 0.0, 0.0, 0.0, 0.0
    for face in range(FACES):
        j = Neighbours[face * cells + i]
        nx = Normals[face * cells + i]
        ny = Normals[(FACES + face) * cells + i]
        nz = Normals[(2 * FACES + face) * cells + i]
        if j >= 0:
            density2, mx2, my2, mz2, energy2, pressure2, wave2 = _gas(State, j, cells)
            u = (mx * nx + my * ny + mz * nz) / density
            u2 = (mx2 * nx + my2 * ny + mz2 * nz) / density2
            damping = max(wave, wave2) * lw.sqrt(nx * nx + ny * ny + nz * nz)
            push = pressure + pressure2
            mass += 0.5 * (density * u + density2 * u2 + damping * (density - density2))
            fx += 0.5 * (mx * u + mx2 * u2 + push * nx + damping * (mx - mx2))
            fy += 0.5 * (my * u + my2 * u2 + push * ny + damping * (my - my2))
            fz += 0.5 * (mz * u + mz2 * u2 + push * nz + damping * (mz - mz2))
            carried = (energy + pressure) * u + (energy2 + pressure2) * u2
            heat += 0.5 * (carried + damping * (energy - energy2))
        else:
            fx += pressure * nx
            fy += pressure * ny
            fz += pressure * nz
    Out[i] = mass
    Out[cells + i] = fx
    Out[2 * cells + i] = fy
    Out[3 * cells + i] = fz
    Out[4 * cells + i] = heat


def _euler_flux(state: ndarray, neighbours: ndarray, normals: ndarray, out: ndarray) -> None:
    """Derives each cell's pressure and wave once, into a record that a neighbour reads whole."""
    cells, half = state.shape[1], float32(0.5)
    gas = np.empty(8 * cells, float32)
    for i in prange(cells):
        inverse = float32(1) / state[0, i]
        squared = (state[1, i] ** 2 + state[2, i] ** 2 + state[3, i] ** 2) * inverse * inverse
        pressure = float32(GAMMA - 1) * (state[4, i] - half * state[0, i] * squared)
        for k in range(5):
            gas[8 * i + k] = state[k, i]
        gas[8 * i + 5], gas[8 * i + 7] = pressure, inverse
        gas[8 * i + 6] = np.sqrt(squared) + np.sqrt(float32(GAMMA) * pressure * inverse)
    for i in prange(cells):
        a = gas[8 * i :]
        mass = fx = fy = fz = heat = float32(0)
        for face in range(FACES):
            j = neighbours[face, i]
            nx, ny, nz = normals[0, face, i], normals[1, face, i], normals[2, face, i]
            push = a[5] + a[5]
            if j >= 0:
                b = gas[8 * j :]
                u = (a[1] * nx + a[2] * ny + a[3] * nz) * a[7]
                v = (b[1] * nx + b[2] * ny + b[3] * nz) * b[7]
                damping = max(a[6], b[6]) * np.sqrt(nx * nx + ny * ny + nz * nz)
                own, other, push = u + damping, v - damping, a[5] + b[5]
                mass += a[0] * own + b[0] * other
                fx += a[1] * own + b[1] * other
                fy += a[2] * own + b[2] * other
                fz += a[3] * own + b[3] * other
                heat += a[4] * own + b[4] * other + a[5] * u + b[5] * v
            fx, fy, fz = fx + push * nx, fy + push * ny, fz + push * nz
        out[0, i], out[4, i] = half * mass, half * heat
        out[1, i], out[2, i], out[3, i] = half * fx, half * fy, half * fz


@tuned(192)
def euler_flux(data: Data) -> Case:
    """Neighbours have near numbers, as in a mesh that has been reordered."""
    cells = data.size(97_000, 333)
    state, out = data.uniform(-0.5, 0.5, 5, cells), data.blank(5, cells)
    state[0] += 1.5
    state[4] += 3
    near = (np.arange(cells) + data.integers(1000, FACES, cells) - 500) % cells
    neighbours = aligned(np.where(data.integers(30, FACES, cells) == 0, -1, near).astype(int32))
    normals = data.normal(3, FACES, cells)
    arrays = (state, neighbours, normals, out)

    def fluxes(library: Any, state: Any, neighbours: Any, normals: Any) -> Any:
        squared = (state[1:4] ** 2).sum(0) / state[0] ** 2
        pressure = (GAMMA - 1) * (state[4] - 0.5 * state[0] * squared)
        wave = library.sqrt(squared) + library.sqrt(GAMMA * pressure / state[0])
        j, inner = neighbours.clip(0), neighbours >= 0
        own, other = state[:, None], state[:, j]
        u, v = (own[1:4] * normals).sum(0) / own[0], (other[1:4] * normals).sum(0) / other[0]
        damping = library.maximum(wave, wave[j]) * library.sqrt((normals**2).sum(0))
        carried = (inner * (own * (u + damping) + other * (v - damping))).sum(1)
        push = (normals * (pressure + library.where(inner, pressure[j], pressure))).sum(1)
        work = (inner * (pressure * u + pressure[j] * v)).sum(0)
        return 0.5 * library.vstack([carried[0], carried[1:4] + push, carried[4] + work])

    return Case(
        arrays,
        [Launch(euler_flux_kernel, (cells,), *(each.ravel() for each in arrays), cells)],
        reference=lambda: fluxes(np, state.astype(float64), neighbours, normals),
        loops=partial(_euler_flux, *arrays),
        torch=lambda torch, *tensors: fluxes(torch, *tensors[:3]),
        fuses=True,
    )


@lw.kernel
def lennard_jones_kernel(
    Atoms: Tensor, Neighbours: Tensor, Forces: Tensor, n: int, listed: int
) -> None:
    """A position is padded to four floats."""
    i = global_id(0)
    if i >= n:
        return
    x, y, z = Atoms[i, 0], Atoms[i, 1], Atoms[i, 2]
    fx, fy, fz = 0.0, 0.0, 0.0
    for k in range(listed):
        j = Neighbours[k * n + i]
        dx, dy, dz = x - Atoms[j, 0], y - Atoms[j, 1], z - Atoms[j, 2]
        squared = dx * dx + dy * dy + dz * dz
        if squared < CUTOFF_SQUARED:
            inverse = 1.0 / squared
            sixth = inverse * inverse * inverse
            force = inverse * sixth * (48.0 * sixth - 24.0)
            fx += force * dx
            fy += force * dy
            fz += force * dz
    Forces[i, 0] = fx
    Forces[i, 1] = fy
    Forces[i, 2] = fz


def _lennard_jones(atoms: ndarray, lists: ndarray, forces: ndarray) -> None:
    """Takes each atom's list as a row."""
    for i in prange(len(forces)):
        x, y, z = atoms[4 * i], atoms[4 * i + 1], atoms[4 * i + 2]
        fx = fy = fz = float32(0)
        for k in range(lists.shape[1]):
            j = 4 * int64(uint32(lists[i, k]))
            dx, dy, dz = x - atoms[j], y - atoms[j + 1], z - atoms[j + 2]
            squared = dx * dx + dy * dy + dz * dz
            inverse = float32(1) / squared
            sixth = inverse * inverse * inverse
            force = inverse * sixth * (float32(48) * sixth - float32(24))
            force = force if squared < float32(CUTOFF_SQUARED) else float32(0)
            fx, fy, fz = fx + force * dx, fy + force * dy, fz + force * dz
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


@tuned(128)
def lennard_jones(data: Data) -> Case:
    side, listed = data.size((28, 48), (7, 37))
    n = side**3
    atoms, forces = data.uniform(-0.1, 0.1, n, 4), data.blank(n, 3)
    atoms[:, :3] += 1.1 * np.indices((side,) * 3).reshape(3, n).T
    nearest = require("scipy.spatial").KDTree(atoms[:, :3]).query(atoms[:, :3], listed + 1)[1]
    lists = aligned(np.sort(nearest[:, 1:]).astype(int32))
    neighbours = aligned(np.ascontiguousarray(lists.T))

    def pair_sums(library: Any, atoms: Any, lists: Any) -> Any:
        dx, dy, dz = (atoms[:, axis, None] - atoms[:, axis][lists] for axis in range(3))
        squared = dx * dx + dy * dy + dz * dz
        inverse = 1 / squared
        force = (squared < CUTOFF_SQUARED) * inverse**3 * inverse * (48 * inverse**3 - 24)
        return library.stack([(force * each).sum(1) for each in (dx, dy, dz)], 1)

    return Case(
        (atoms, lists, forces),
        [Launch(lennard_jones_kernel, (n,), atoms, neighbours.ravel(), forces, n, listed)],
        reference=lambda: pair_sums(np, atoms.astype(float64), lists),
        loops=partial(_lennard_jones, atoms.ravel(), lists, forces),
        torch=lambda torch, atoms, lists, forces: pair_sums(torch, atoms, lists),
        fuses=True,
        outliers=1e-4,
    )
