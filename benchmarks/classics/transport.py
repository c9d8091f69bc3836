"""Particles on the move: along a flow, through a reactor, around orbits, and in a liquid."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

SIDE = 128
STEPS = 8
DT = 0.5
BATCH = 64
REACTIONS = 5
TOLERANCE = 1e-5
TRIES = 20
REACH = 1.0
VISCOSITY = 0.2


def _velocity(Field: Any, x: Any, y: Any) -> Any:
    left, top = math.floor(x), math.floor(y)
    fx, fy = x - left, y - top
    x0, x1, y0, y1 = left % SIDE, (left + 1) % SIDE, top % SIDE, (top + 1) % SIDE
    a, b, c, d = (1.0 - fx) * (1.0 - fy), fx * (1.0 - fy), (1.0 - fx) * fy, fx * fy
    u = a * Field[y0, x0, 0] + b * Field[y0, x1, 0] + c * Field[y1, x0, 0] + d * Field[y1, x1, 0]
    v = a * Field[y0, x0, 1] + b * Field[y0, x1, 1] + c * Field[y1, x0, 1] + d * Field[y1, x1, 1]
    return u, v


@lw.kernel
def streamlines_kernel(Field: Tensor, Seeds: Tensor, Out: Tensor, n: int) -> None:
    """Fourth-order Runge-Kutta steps through a periodic field of velocities."""
    i = global_id(0)
    if i >= n:
        return
    x, y = Seeds[i, 0], Seeds[i, 1]
    for step in range(STEPS):
        u1, v1 = _velocity(Field, x, y)
        u2, v2 = _velocity(Field, x + 0.5 * DT * u1, y + 0.5 * DT * v1)
        u3, v3 = _velocity(Field, x + 0.5 * DT * u2, y + 0.5 * DT * v2)
        u4, v4 = _velocity(Field, x + DT * u3, y + DT * v3)
        x += DT / 6 * (u1 + 2.0 * u2 + 2.0 * u3 + u4)
        y += DT / 6 * (v1 + 2.0 * v2 + 2.0 * v3 + v4)
        Out[step, i, 0], Out[step, i, 1] = x, y


def _streamlines(field: ndarray, seeds: ndarray, out: ndarray) -> None:
    """A batch of particles takes each stage together, so that their look-ups overlap."""

    def blend(x0: Any, x1: Any, y0: Any, y1: Any, fx: Any, fy: Any, axis: int) -> Any:
        upper = field[y0, x0, axis] + fx * (field[y0, x1, axis] - field[y0, x0, axis])
        lower = field[y1, x0, axis] + fx * (field[y1, x1, axis] - field[y1, x0, axis])
        return upper + fy * (lower - upper)

    for batch in prange((len(seeds) + BATCH - 1) // BATCH):
        first = batch * BATCH
        at = seeds[first : first + BATCH].copy()
        slopes = np.zeros((len(at), 2), float32)
        for step in range(STEPS):
            moved = at.copy()
            for stage in range(4):
                ahead = float32(DT * ((stage + 1) // 2) / 2)
                share = float32(DT / 6 if stage % 3 == 0 else DT / 3)
                for i in range(len(at)):
                    x, y = at[i, 0] + ahead * slopes[i, 0], at[i, 1] + ahead * slopes[i, 1]
                    left, top = np.floor(x), np.floor(y)
                    x0, x1 = int32(left) & (SIDE - 1), (int32(left) + 1) & (SIDE - 1)
                    y0, y1 = int32(top) & (SIDE - 1), (int32(top) + 1) & (SIDE - 1)
                    u = blend(x0, x1, y0, y1, x - left, y - top, 0)
                    v = blend(x0, x1, y0, y1, x - left, y - top, 1)
                    slopes[i, 0], slopes[i, 1] = u, v
                    moved[i, 0] += share * u
                    moved[i, 1] += share * v
            for i in range(len(at)):
                for axis in range(2):
                    at[i, axis] = out[step, first + i, axis] = moved[i, axis]


@untuned(256)
def streamlines(data: Data) -> Case:
    n, ndimage = data.size(10_000, 75), require("scipy.ndimage")
    field = aligned(
        10 * ndimage.gaussian_filter(data.normal(SIDE, SIDE, 2), (3, 3, 0), mode="wrap")
    )
    seeds = data.uniform(0, SIDE, n, 2)
    arrays = (field, seeds, data.blank(STEPS, n, 2))

    def velocity(at: ndarray) -> Any:
        sample = partial(ndimage.map_coordinates, coordinates=at.T[::-1], order=1, mode="grid-wrap")
        return np.stack([sample(field[..., axis]) for axis in range(2)], 1)

    def trace(at: ndarray) -> Any:
        places = []
        for _ in range(STEPS):
            k1 = velocity(at)
            k2 = velocity(at + DT / 2 * k1)
            k3 = velocity(at + DT / 2 * k2)
            at = at + DT / 6 * (k1 + 2 * k2 + 2 * k3 + velocity(at + DT * k3))
            places.append(at)
        return np.stack(places)

    return Case(
        arrays,
        [Launch(streamlines_kernel, (n,), *arrays, n)],
        reference=lambda: trace(seeds.astype(float64)),
        loops=partial(_streamlines, *arrays),
        numpy=lambda: trace(seeds),
    )


@lw.kernel
def cross_sections_kernel(
    Grids: Tensor,
    Tables: Tensor,
    Starts: Tensor,
    Nuclides: Tensor,
    Densities: Tensor,
    Materials: Tensor,
    Energies: Tensor,
    Out: Tensor,
    points: int,
    n: int,
) -> None:
    """Each neutron finds its energy in the table of each nuclide in its material."""
    i = global_id(0)
    if i >= n:
        return
    material, energy, sums = Materials[i], Energies[i], lw.local_array(REACTIONS)
    for reaction in range(REACTIONS):
        sums[reaction] = 0.0
    for k in range(Starts[material], Starts[material + 1]):
        nuclide, low, high = Nuclides[k], 0, points - 1
        while high - low > 1:
            middle = (low + high) // 2
            if Grids[nuclide, middle] > energy:
                high = middle
            else:
                low = middle
        share = (energy - Grids[nuclide, low]) / (Grids[nuclide, high] - Grids[nuclide, low])
        for reaction in range(REACTIONS):
            below, above = Tables[nuclide, low, reaction], Tables[nuclide, high, reaction]
            sums[reaction] += Densities[k] * (below + share * (above - below))
    for reaction in range(REACTIONS):
        Out[i, reaction] = sums[reaction]


def _cross_sections(
    grids: ndarray,
    tables: ndarray,
    starts: ndarray,
    nuclides: ndarray,
    densities: ndarray,
    materials: ndarray,
    energies: ndarray,
    out: ndarray,
) -> None:
    """A material's nuclides are searched in step and without branches, so their loads overlap."""
    for batch in prange((len(out) + BATCH - 1) // BATCH):
        lows = np.empty(len(grids), uint32)
        for i in range(batch * BATCH, min(batch * BATCH + BATCH, len(out))):
            first, energy, span = starts[materials[i]], energies[i], grids.shape[1] - 1
            own = nuclides[first : starts[materials[i] + 1]]
            lows[: own.size] = 0
            while span > 1:
                half = uint32(span // 2)
                for k in range(own.size):
                    lows[k] += half * uint32(grids[uint32(own[k]), lows[k] + half] <= energy)
                span -= span // 2
            out[i] = 0
            for k in range(own.size):
                nuclide, low, density = uint32(own[k]), lows[k], densities[first + k]
                start = grids[nuclide, low]
                share = (energy - start) / (grids[nuclide, low + 1] - start)
                for reaction in range(REACTIONS):
                    below, above = (
                        tables[nuclide, low, reaction],
                        tables[nuclide, low + 1, reaction],
                    )
                    out[i, reaction] += density * (below + share * (above - below))


@untuned(256)
def cross_sections(data: Data) -> Case:
    """The look-up of Monte Carlo neutron transport. The first material, the fuel, is richest."""
    n, points = data.size((3000, 1000), (75, 21))
    kinds, sizes = 40, [30, 4, 5, 6, 20, 12, 9, 3]
    gaps = data.uniform(0.2, 1, kinds, points).cumsum(1)
    grids = aligned((gaps - gaps[:, :1]) / (gaps[:, -1:] - gaps[:, :1]))
    tables, starts = (
        data.uniform(0, 1, kinds, points, REACTIONS),
        np.cumsum([0, *sizes], dtype=int32),
    )
    nuclides = np.concatenate([data.random.permutation(kinds)[:k] for k in sizes]).astype(int32)
    densities, materials = data.uniform(0.1, 1, nuclides.size), data.integers(len(sizes), n)
    energies, out = data.uniform(0, 0.999, n), data.blank(n, REACTIONS)
    arrays = (grids, tables, starts, nuclides, densities, materials, energies, out)

    def by_interp() -> Any:
        mixtures, sums = np.zeros((len(sizes), kinds)), np.zeros((n, REACTIONS))
        mixtures[np.arange(len(sizes)).repeat(sizes), nuclides] = densities
        for nuclide in range(kinds):
            amounts = mixtures[materials, nuclide]
            who = amounts.nonzero()[0]
            values = [np.interp(energies[who], grids[nuclide], each) for each in tables[nuclide].T]
            sums[who] += (amounts[who] * values).T
        return sums

    return Case(
        arrays,
        [Launch(cross_sections_kernel, (n,), *arrays, points, n)],
        reference=by_interp,
        loops=partial(_cross_sections, *arrays),
        numpy=by_interp,
    )


@lw.kernel
def kepler_orbits_kernel(Elements: Tensor, Out: Tensor, time: float, n: int) -> None:
    """Solves Kepler's equation by Newton's method, for a body's place in its orbit's plane."""
    i = global_id(0)
    if i >= n:
        return
    axis, eccentricity = Elements[0, i], Elements[1, i]
    mean = math.fmod(Elements[2, i] + time / (axis * math.sqrt(axis)), 2 * math.pi)
    anomaly = mean if eccentricity < 0.8 else math.pi
    for _ in range(TRIES):
        error = anomaly - eccentricity * math.sin(anomaly) - mean
        change = error / (1.0 - eccentricity * math.cos(anomaly))
        anomaly -= change
        if abs(change) < TOLERANCE:
            break
    Out[0, i] = axis * (math.cos(anomaly) - eccentricity)
    Out[1, i] = axis * math.sqrt(1.0 - eccentricity * eccentricity) * math.sin(anomaly)


def _kepler_orbits(elements: ndarray, out: ndarray, time: float) -> None:
    """The last change is tiny, so it corrects the sine and cosine that are at hand."""
    one, turn = float32(1), float32(2 * math.pi)
    for i in prange(out.shape[1]):
        axis, eccentricity = elements[0, i], elements[1, i]
        mean = elements[2, i] + float32(time) / (axis * np.sqrt(axis))
        mean -= turn * np.floor(mean / turn)
        anomaly = mean if eccentricity < float32(0.8) else float32(math.pi)
        sine, cosine, change = one, one, one
        for _ in range(TRIES):
            sine, cosine = np.sin(anomaly), np.cos(anomaly)
            change = (anomaly - eccentricity * sine - mean) / (one - eccentricity * cosine)
            anomaly -= change
            if abs(change) < float32(TOLERANCE):
                break
        out[0, i] = axis * (cosine + change * sine - eccentricity)
        out[1, i] = axis * np.sqrt(one - eccentricity * eccentricity) * (sine - change * cosine)


@untuned(256)
def kepler_orbits(data: Data) -> Case:
    n, time = data.size(80_000, 301), 7.0
    ranges = [(1, 5), (0, 0.9), (0, 2 * math.pi)]
    elements = aligned(np.stack([data.uniform(low, high, n) for low, high in ranges]))
    arrays = (elements, data.blank(2, n))

    def by_newton(elements: ndarray, tolerance: float) -> Any:
        axes, e, phases = elements
        means = (phases + time * axes**-1.5) % (2 * math.pi)
        anomalies = require("scipy.optimize").newton(
            lambda x: x - e * np.sin(x) - means,
            np.where(e < 0.8, means, math.pi),
            lambda x: 1 - e * np.cos(x),
            tol=tolerance,
        )
        return axes * np.stack([np.cos(anomalies) - e, np.sqrt(1 - e * e) * np.sin(anomalies)])

    return Case(
        arrays,
        [Launch(kepler_orbits_kernel, (n,), *arrays, time, n)],
        reference=lambda: by_newton(elements.astype(float64), 1e-12),
        loops=partial(_kepler_orbits, *arrays, time),
        numpy=lambda: by_newton(elements, TOLERANCE),
    )


@lw.kernel
def sph_forces_kernel(P: Tensor, V: Tensor, Starts: Tensor, Out: Tensor, side: int, n: int) -> None:
    """Pressure and viscosity from the nine cells around. P ends in pressure, and V in density."""
    i = global_id(0)
    if i >= n:
        return
    x, y, pressure = P[i, 0], P[i, 1], P[i, 2]
    u, v, density = V[i, 0], V[i, 1], V[i, 2]
    column, row, fx, fy = int(x / REACH), int(y / REACH), 0.0, 0.0
    for cy in range(max(row - 1, 0), min(row + 2, side)):
        for cx in range(max(column - 1, 0), min(column + 2, side)):
            cell = cy * side + cx
            for j in range(Starts[cell], Starts[cell + 1]):
                dx, dy = x - P[j, 0], y - P[j, 1]
                squared = dx * dx + dy * dy
                if j != i and squared < REACH * REACH:
                    distance = math.sqrt(squared)
                    overlap = REACH - distance
                    push = 0.5 * (pressure + P[j, 2]) * overlap * overlap / distance
                    fx += (push * dx + VISCOSITY * overlap * (V[j, 0] - u)) / V[j, 2]
                    fy += (push * dy + VISCOSITY * overlap * (V[j, 1] - v)) / V[j, 2]
    Out[i, 0], Out[i, 1] = fx / density, fy / density


def _sph_forces(p: ndarray, v: ndarray, starts: ndarray, out: ndarray, side: int) -> None:
    """Three cells in a row are one run of particles, in which the far ones weigh nothing."""
    reach = float32(REACH)
    for i in prange(len(out)):
        x, y, pressure, vx, vy = p[i, 0], p[i, 1], p[i, 2], v[i, 0], v[i, 1]
        column, row, fx, fy = int(x / reach), int(y / reach), float32(0), float32(0)
        left, right = max(column - 1, 0), min(column + 2, side)
        for cy in range(max(row - 1, 0), min(row + 2, side)):
            for j in range(uint32(starts[cy * side + left]), uint32(starts[cy * side + right])):
                dx, dy = x - p[j, 0], y - p[j, 1]
                distance = np.sqrt(max(dx * dx + dy * dy, float32(1e-20)))
                overlap = max(reach - distance, float32(0))
                push = float32(0.5) * (pressure + p[j, 2]) * overlap
                drag, weight = float32(VISCOSITY) * distance, overlap / (distance * v[j, 2])
                fx += weight * (push * dx + drag * (v[j, 0] - vx))
                fy += weight * (push * dy + drag * (v[j, 1] - vy))
        out[i, 0], out[i, 1] = fx / v[i, 2], fy / v[i, 2]


@untuned(128)
def sph_forces(data: Data) -> Case:
    """Smoothed-particle hydrodynamics in a plane, with the particles sorted by cell."""
    n, side = data.size((10_000, 40), (151, 5))
    places = data.uniform(0, side * REACH - 0.001, n, 2)
    cells = (places / REACH).astype(int) @ [1, side]
    places, densities = places[cells.argsort()], data.uniform(0.9, 1.3, n, 1)
    p = aligned(np.hstack([places, 5 * (densities - 0.9)]))
    v = aligned(np.hstack([data.normal(n, 2), densities]))
    starts = aligned(np.searchsorted(np.sort(cells), np.arange(side * side + 1)).astype(int32))
    arrays = (p, v, starts, data.blank(n, 2))

    def by_pairs(p: ndarray, v: ndarray) -> Any:
        i, j = require("scipy.spatial").KDTree(p[:, :2]).query_pairs(REACH, output_type="ndarray").T
        apart = (p[i, :2] - p[j, :2]).T
        distances = np.hypot(apart[0], apart[1])
        overlaps = REACH - distances
        pushes = (p[i, 2] + p[j, 2]) / 2 * overlaps**2 * apart / distances
        forces = (pushes + VISCOSITY * overlaps * (v[j, :2] - v[i, :2]).T) / (v[i, 2] * v[j, 2])
        return np.stack([np.bincount(i, each, n) - np.bincount(j, each, n) for each in forces], 1)

    return Case(
        arrays,
        [Launch(sph_forces_kernel, (n,), *arrays, side, n)],
        reference=lambda: by_pairs(p.astype(float64), v.astype(float64)),
        loops=partial(_sph_forces, *arrays, side),
        numpy=lambda: by_pairs(p, v),
    )
