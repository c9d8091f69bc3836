"""Many particles: their keys in space, their forces from a mesh, and their way around a ring."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

CELLS = 1024
ORDER = 4
DRIFT, QUADRUPOLE, SEXTUPOLE, APERTURE = range(4)
BATCH = 256


def _spread_bits(cell: Any) -> Any:
    """Leaves two zeros after each of ten bits."""
    cell = (cell | cell << 16) & 0x030000FF
    cell = (cell | cell << 8) & 0x0300F00F
    cell = (cell | cell << 4) & 0x030C30C3
    return (cell | cell << 2) & 0x09249249


@lw.kernel
def morton_codes_kernel(Places: Tensor, Box: Tensor, Out: Tensor, n: int) -> None:
    """Interleaves the bits of each particle's cell, in a box that is given by two corners."""
    i = global_id(0)
    if i >= n:
        return
    code = lw.cast(0, lw.UInt32)
    for axis in range(3):
        share = (Places[i, axis] - Box[0, axis]) / (Box[1, axis] - Box[0, axis])
        cell = lw.cast(min(max(share * CELLS, 0.0), CELLS - 1.0), lw.UInt32)
        code = code << 1 | _spread_bits(cell)
    Out[i] = code


def _morton_codes(places: ndarray, box: ndarray, out: ndarray) -> None:
    """Spreads a batch's coordinates as they lie in memory, and then joins each three."""
    size = 4 * BATCH
    lows, scales = np.empty(3 * size, float32), np.empty(3 * size, float32)
    for k in range(3 * size):
        lows[k], scales[k] = box[0, k % 3], float32(CELLS) / (box[1, k % 3] - box[0, k % 3])
    for batch in prange((out.size + size - 1) // size):
        source, target = places[batch * size :].reshape(-1), out[batch * size : batch * size + size]
        spread = np.empty(3 * size, uint32)
        for k in range(3 * target.size):
            place = min(max((source[k] - lows[k]) * scales[k], float32(0)), float32(CELLS - 1))
            cell = uint32(int32(place))
            cell = uint32((cell | cell << 16) & 0x030000FF)
            cell = uint32((cell | cell << 8) & 0x0300F00F)
            cell = uint32((cell | cell << 4) & 0x030C30C3)
            spread[k] = (cell | cell << 2) & 0x09249249
        for i in range(target.size):
            target[i] = spread[3 * i] << 2 | spread[3 * i + 1] << 1 | spread[3 * i + 2]


@untuned(256)
def morton_codes(data: Data) -> Case:
    n = data.size(600_000, 301)
    places, box = data.normal(n, 3), aligned(np.array([[-3, -2.5, -3.5], [3.2, 2.9, 2.6]], float32))
    arrays = (places, box, data.blank(n, dtype=uint32))

    def reference() -> Any:
        shares = (places.astype(float64) - box[0]) / (box[1] - box[0])
        cells = (shares * CELLS).clip(0, CELLS - 1).astype(int)
        return sum((cells >> bit & 1) @ [4, 2, 1] << 3 * bit for bit in range(10))

    def formula(torch: Any, places: Any, box: Any, out: Any) -> Any:
        shares = [(places[:, k] - box[0, k]) / (box[1, k] - box[0, k]) for k in range(3)]
        x, y, z = (_spread_bits((each * CELLS).clamp(0, CELLS - 1).int()) for each in shares)
        return x << 2 | y << 1 | z

    return Case(
        arrays,
        [Launch(morton_codes_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_morton_codes, *arrays),
        torch=formula,
        fuses=True,
        outliers=1e-3,
    )


@lw.kernel
def mesh_forces_kernel(Atoms: Tensor, Mesh: Tensor, Out: Tensor, side: int, n: int) -> None:
    """Particle-mesh Ewald's last step: the gradient of a periodic potential, by cubic B-splines."""
    atom = global_id(0)
    if atom >= n:
        return
    cells = lw.local_array(3, dtype=lw.Int32)
    weights, slopes = lw.local_array(3 * ORDER), lw.local_array(3 * ORDER)
    for axis in range(3):
        cells[axis] = int(Atoms[atom, axis])
        t, at = Atoms[atom, axis] - cells[axis], axis * ORDER
        s = 1.0 - t
        weights[at], slopes[at] = s * s * s / 6.0, -0.5 * s * s
        weights[at + 1], slopes[at + 1] = 2.0 / 3.0 - t * t * (1.0 - 0.5 * t), t * (1.5 * t - 2.0)
        weights[at + 2], slopes[at + 2] = 2.0 / 3.0 - s * s * (1.0 - 0.5 * s), s * (2.0 - 1.5 * s)
        weights[at + 3], slopes[at + 3] = t * t * t / 6.0, 0.5 * t * t
    fx, fy, fz = 0.0, 0.0, 0.0
    for i in range(ORDER):
        x = (cells[0] + i) % side
        for j in range(ORDER):
            y = (cells[1] + j) % side
            for k in range(ORDER):
                potential = Mesh[x, y, (cells[2] + k) % side]
                fx += slopes[i] * weights[ORDER + j] * weights[2 * ORDER + k] * potential
                fy += weights[i] * slopes[ORDER + j] * weights[2 * ORDER + k] * potential
                fz += weights[i] * weights[ORDER + j] * slopes[2 * ORDER + k] * potential
    charge = Atoms[atom, 3]
    Out[atom, 0], Out[atom, 1], Out[atom, 2] = -charge * fx, -charge * fy, -charge * fz


def _mesh_forces(atoms: ndarray, mesh: ndarray, fours: ndarray, out: ndarray) -> None:
    """Copies a batch's cubes of the mesh side by side, and then sums one axis at a time.

    `fours` has an element of 16 bytes at each point of the mesh, to copy a cube's line at once."""
    side, one, half, sixth = len(mesh), float32(1), float32(0.5), float32(1 / 6)
    flat, size = mesh.reshape(-1), BATCH // 4
    for batch in prange((len(out) + size - 1) // size):
        own, target = atoms[batch * size : batch * size + size], out[batch * size :]
        cubes, splines = np.empty((16, ORDER * size), float32), np.empty((3, 8, size), float32)
        wrapped, forces = np.empty((3, ORDER, size), uint32), np.zeros((3, size), float32)
        lines = cubes.view(np.complex128)
        for axis in range(3):
            for a in range(len(own)):
                cell = int32(own[a, axis])
                t = own[a, axis] - float32(cell)
                s, middle = one - t, float32(2 / 3)
                splines[axis, 0, a], splines[axis, 3, a] = sixth * s * s * s, sixth * t * t * t
                splines[axis, 1, a] = middle - t * t * (one - half * t)
                splines[axis, 2, a] = middle - s * s * (one - half * s)
                splines[axis, 4, a], splines[axis, 7, a] = -half * s * s, half * t * t
                splines[axis, 5, a] = t * (float32(1.5) * t - float32(2))
                splines[axis, 6, a] = s * (float32(2) - float32(1.5) * s)
                for k in range(ORDER):
                    wrapped[axis, k, a] = cell + k - side if cell + k >= side else cell + k
        for a in range(len(own)):
            z = (wrapped[2, 0, a], wrapped[2, 1, a], wrapped[2, 2, a], wrapped[2, 3, a])
            for i in range(ORDER):
                for j in range(ORDER):
                    line = (wrapped[0, i, a] * uint64(side) + wrapped[1, j, a]) * uint64(side)
                    if z[0] < z[3]:
                        lines[i * ORDER + j, a] = fours[line + z[0]]
                    else:
                        for k in range(ORDER):
                            cubes[i * ORDER + j, ORDER * a + k] = flat[line + z[k]]
        for i in range(ORDER):
            for a in range(len(own)):
                level, along_y, along_z = float32(0), float32(0), float32(0)
                for j in range(ORDER):
                    value, slope = float32(0), float32(0)
                    for k in range(ORDER):
                        potential = cubes[i * ORDER + j, ORDER * a + k]
                        value += splines[2, k, a] * potential
                        slope += splines[2, ORDER + k, a] * potential
                    level += splines[1, j, a] * value
                    along_y += splines[1, ORDER + j, a] * value
                    along_z += splines[1, j, a] * slope
                forces[0, a] += splines[0, ORDER + i, a] * level
                forces[1, a] += splines[0, i, a] * along_y
                forces[2, a] += splines[0, i, a] * along_z
        for a in range(len(own)):
            for axis in range(3):
                target[a, axis] = -own[a, 3] * forces[axis, a]


@untuned(128)
def mesh_forces(data: Data) -> Case:
    """An atom is a place, in cells of the mesh, and a charge."""
    n, side = data.size((24_000, 60), (151, 7))
    atoms = aligned(np.hstack([data.uniform(0, side - 1e-3, n, 3), data.uniform(-1, 1, n, 1)]))
    mesh = data.normal(side, side, side)
    arrays = (atoms, mesh, data.blank(n, 3))
    fours = np.ndarray((mesh.size - 3,), np.complex128, mesh.data, strides=(4,))

    def reference() -> Any:
        """Central differences of SciPy's spline, whose knots lie one cell further on."""
        spline = partial(require("scipy.ndimage").map_coordinates, mesh.astype(float64))
        potential = partial(spline, order=3, mode="grid-wrap", prefilter=False)
        places, steps = atoms[:, :3].T.astype(float64) + 1, 1e-4 * np.eye(3)[..., None]
        falls = [(potential(places - step) - potential(places + step)) / 2e-4 for step in steps]
        return atoms[:, 3:] * np.stack(falls, 1)

    return Case(
        arrays,
        [Launch(mesh_forces_kernel, (n,), *arrays, side, n)],
        reference=reference,
        loops=partial(_mesh_forces, atoms, mesh, fours, arrays[-1]),
    )


@lw.kernel
def beam_tracking_kernel(
    Beam: Tensor, Kinds: Tensor, Settings: Tensor, Out: Tensor, turns: int, parts: int, n: int
) -> None:
    """A thread takes a particle through a ring's thin magnets, until an aperture stops it."""
    i = global_id(0)
    if i >= n:
        return
    x, px, y, py = Beam[0, i], Beam[1, i], Beam[2, i], Beam[3, i]
    momentum, is_lost = 1.0 + Beam[4, i], False
    for _ in range(turns):
        for part in range(parts):
            kind, setting = Kinds[part], Settings[part]
            if kind == DRIFT:
                x += setting * px / momentum
                y += setting * py / momentum
            elif kind == QUADRUPOLE:
                px -= setting * x
                py += setting * y
            elif kind == SEXTUPOLE:
                px -= 0.5 * setting * (x * x - y * y)
                py += setting * x * y
            elif x * x + y * y > setting * setting:
                is_lost = True
                break
        if is_lost:
            break
    Out[0, i], Out[1, i], Out[2, i], Out[3, i] = x, px, y, py


def _beam_tracking(
    beam: ndarray, kinds: ndarray, settings: ndarray, out: ndarray, turns: int
) -> None:
    """A batch side by side. A lost particle's factors are zero, so that it stays as it is."""
    n, zero = beam.shape[1], float32(0)
    for batch in prange((n + BATCH - 1) // BATCH):
        first, state = batch * BATCH, np.zeros((6, BATCH), float32)
        x, px, y, py, ease, alive = 0, 1, 2, 3, 4, 5
        count = min(BATCH, n - first)
        for i in range(count):
            for k in range(4):
                state[k, i] = beam[k, first + i]
            state[ease, i], state[alive, i] = float32(1) / (float32(1) + beam[4, first + i]), 1
        for _ in range(turns):
            for part in range(kinds.size):
                kind, setting = kinds[part], settings[part]
                if kind == DRIFT:
                    for i in range(BATCH):
                        state[x, i] += setting * state[ease, i] * state[px, i]
                        state[y, i] += setting * state[ease, i] * state[py, i]
                elif kind == QUADRUPOLE:
                    for i in range(BATCH):
                        state[px, i] -= setting * state[alive, i] * state[x, i]
                        state[py, i] += setting * state[alive, i] * state[y, i]
                elif kind == SEXTUPOLE:
                    for i in range(BATCH):
                        u, v, strength = state[x, i], state[y, i], setting * state[alive, i]
                        state[px, i] -= float32(0.5) * strength * (u * u - v * v)
                        state[py, i] += strength * u * v
                else:
                    for i in range(BATCH):
                        u, v = state[x, i], state[y, i]
                        kept = zero if u * u + v * v > setting * setting else state[alive, i]
                        state[ease, i], state[alive, i] = state[ease, i] * kept, kept
        for k in range(4):
            for i in range(count):
                out[k, first + i] = state[k, i]


@untuned(256)
def beam_tracking(data: Data) -> Case:
    n, cells, turns = data.size((10_000, 8, 8), (301, 3, 2))
    half_cell = [QUADRUPOLE, DRIFT, SEXTUPOLE, DRIFT]
    kinds = aligned(np.array([*half_cell, *half_cell, APERTURE] * cells, int32))
    design = np.array([0.7, 0.3, 0.05, 1.2, -0.7, 0.3, -0.05, 1.2, 1.0] * cells, float32)
    settings = aligned(design * data.uniform(0.98, 1.02, kinds.size))
    beam = aligned(data.normal(5, n) * np.array([[0.3], [0.06], [0.15], [0.06], [0.01]], float32))
    arrays = (beam, kinds, settings, data.blank(4, n))

    def reference() -> Any:
        """Places and momenta as complex numbers."""
        start, alive = beam.astype(float64), np.ones(n, bool)
        z, p = start[0] + 1j * start[2], start[1] + 1j * start[3]
        for kind, setting in list(zip(kinds.tolist(), settings.tolist(), strict=True)) * turns:
            if kind == DRIFT:
                z += alive * setting * p / (1 + start[4])
            elif kind == APERTURE:
                alive &= abs(z) <= setting
            else:
                p -= alive * setting * np.conj(z if kind == QUADRUPOLE else z * z / 2)
        return np.stack([z.real, p.real, z.imag, p.imag])

    return Case(
        arrays,
        [Launch(beam_tracking_kernel, (n,), *arrays, turns, kinds.size, n)],
        reference=reference,
        loops=partial(_beam_tracking, *arrays, turns),
        outliers=1e-3,
    )
