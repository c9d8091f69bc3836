"""Molecular models: forces between boxes of atoms, docking, torsions and rigid bonds."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

THREADS, MOST_ATOMS, DECAY = 128, 100, 0.5
HARDNESS, CUTOFF = 4.0, 8.0
# The bonds of a water: two atoms, the length, and each atom's share of a correction.
BONDS = ((0, 1, 1.0, 1 / 17, 16 / 17), (0, 2, 1.0, 1 / 17, 16 / 17), (1, 2, 1.633, 0.5, 0.5))
TOLERANCE, MOST_SWEEPS = 1e-5, 50


@lw.kernel
def box_forces_kernel(Atoms: Tensor, Starts: Tensor, Near: Tensor, Out: Tensor, atoms: int) -> None:
    """A block for each box, through whose tile the boxes around it pass. An atom has a charge."""
    box, t = lw.program_id(0), lw.local_id(0)
    tile = lw.shared_memory(4 * MOST_ATOMS)
    x, y, z = 0.0, 0.0, 0.0
    if t < atoms:
        x, y, z = Atoms[box, t, 0], Atoms[box, t, 1], Atoms[box, t, 2]
    potential, fx, fy, fz = 0.0, 0.0, 0.0, 0.0
    for k in range(Starts[box], Starts[box + 1]):
        if t < atoms:
            for c in range(4):
                tile[4 * t + c] = Atoms[Near[k], t, c]
        lw.barrier()
        if t < atoms:
            for j in range(atoms):
                dx, dy, dz = x - tile[4 * j], y - tile[4 * j + 1], z - tile[4 * j + 2]
                term = tile[4 * j + 3] * math.exp(-DECAY * (dx * dx + dy * dy + dz * dz))
                potential += term
                fx += 2.0 * DECAY * term * dx
                fy += 2.0 * DECAY * term * dy
                fz += 2.0 * DECAY * term * dz
        lw.barrier()
    if t < atoms:
        Out[box, t, 0], Out[box, t, 1], Out[box, t, 2], Out[box, t, 3] = fx, fy, fz, potential


def _box_forces(atoms: ndarray, starts: ndarray, near: ndarray, out: ndarray) -> None:
    """Gathers the atoms around a box. The exponential has its own loop, so the rest vectorises."""
    boxes, count, _ = atoms.shape
    for box in prange(boxes):
        size = (starts[box + 1] - starts[box]) * count
        others, terms = np.empty((4, size), float32), np.empty(size, float32)
        for k in range(starts[box + 1] - starts[box]):
            for j in range(count):
                for c in range(4):
                    others[c, k * count + j] = atoms[near[starts[box] + k], j, c]
        for i in range(count):
            x, y, z = atoms[box, i, 0], atoms[box, i, 1], atoms[box, i, 2]
            for j in range(size):
                dx, dy, dz = x - others[0, j], y - others[1, j], z - others[2, j]
                terms[j] = float32(-DECAY) * (dx * dx + dy * dy + dz * dz)
            for j in range(size):
                terms[j] = np.exp(terms[j])
            potential, fx, fy, fz = float32(0), float32(0), float32(0), float32(0)
            for j in range(size):
                term = others[3, j] * terms[j]
                potential += term
                fx += term * (x - others[0, j])
                fy += term * (y - others[1, j])
                fz += term * (z - others[2, j])
            out[box, i, 0], out[box, i, 1] = float32(2 * DECAY) * fx, float32(2 * DECAY) * fy
            out[box, i, 2], out[box, i, 3] = float32(2 * DECAY) * fz, potential


@untuned(THREADS, threads_meet=True)
def box_forces(data: Data) -> Case:
    shape, count = data.size(((4, 3, 2), MOST_ATOMS), ((3, 1, 1), 11))
    corners = np.indices(shape).reshape(3, -1).T
    atoms = data.uniform(0, 1, len(corners), count, 4)
    atoms[..., :3] += corners[:, None]
    homes, near = np.nonzero(np.abs(corners[:, None] - corners).max(2) <= 1)
    starts = np.searchsorted(homes, np.arange(len(corners) + 1)).astype(int32)
    arrays = (atoms, starts, near.astype(int32), data.blank(*atoms.shape))

    def reference() -> Any:
        offsets = atoms[homes, :, None, :3].astype(float64) - atoms[near, None, :, :3]
        terms = atoms[near, None, :, 3:] * np.exp(-DECAY * (offsets**2).sum(3, keepdims=True))
        sums = np.concatenate([(2 * DECAY * terms * offsets).sum(2), terms.sum(2)], 2)
        return np.add.reduceat(sums, starts[:-1])

    def library(torch: Any, atoms: Any, starts: Any, near: Any, out: Any) -> Any:
        """Two products for each pair of boxes: one for the distances, and one for the sums."""
        boxes = torch.from_numpy(homes)
        mine, others, charges = atoms[boxes, :, :3], atoms[near, :, :3], atoms[near, :, 3:]
        squares = mine.square().sum(2)[:, :, None] + others.square().sum(2)[:, None]
        terms = squares.baddbmm_(mine, others.mT, beta=-DECAY, alpha=2 * DECAY).exp_()
        sums = terms @ torch.cat([charges * others, charges], 2)
        sums[..., :3] = 2 * DECAY * (mine * sums[..., 3:] - sums[..., :3])
        return torch.zeros_like(out).index_add_(0, boxes, sums)

    return Case(
        arrays,
        [Launch(box_forces_kernel, (len(corners) * THREADS,), *arrays, count)],
        reference=reference,
        loops=partial(_box_forces, *arrays),
        torch=library,
        fuses=True,
    )


@lw.kernel
def docking_energies_kernel(
    Poses: Tensor, Ligand: Tensor, Protein: Tensor, Out: Tensor, poses: int
) -> None:
    """A thread for each pose, a 3 by 4 matrix. An atom is a place, a radius and a charge."""
    i = global_id(0)
    if i >= poses:
        return
    energy = 0.0
    for a in range(len(Ligand)):
        lx, ly, lz = Ligand[a, 0], Ligand[a, 1], Ligand[a, 2]
        x = Poses[0, i] * lx + Poses[1, i] * ly + Poses[2, i] * lz + Poses[3, i]
        y = Poses[4, i] * lx + Poses[5, i] * ly + Poses[6, i] * lz + Poses[7, i]
        z = Poses[8, i] * lx + Poses[9, i] * ly + Poses[10, i] * lz + Poses[11, i]
        for b in range(len(Protein)):
            dx, dy, dz = x - Protein[b, 0], y - Protein[b, 1], z - Protein[b, 2]
            distance = math.sqrt(dx * dx + dy * dy + dz * dz)
            contact, charge = Ligand[a, 3] + Protein[b, 3], Ligand[a, 4] * Protein[b, 4]
            if distance < contact:
                energy += HARDNESS * (1.0 - distance / contact) + charge
            elif distance < contact + CUTOFF:
                energy += charge * (1.0 - (distance - contact) / CUTOFF)
    Out[i] = energy


def _docking_energies(poses: ndarray, ligand: ndarray, protein: ndarray, out: ndarray) -> None:
    """The protein's atoms side by side, without the branches."""
    fields = np.ascontiguousarray(protein.T)
    for i in prange(out.size):
        energy = float32(0)
        for a in range(len(ligand)):
            lx, ly, lz, radius, charge = ligand[a]
            x = poses[0, i] * lx + poses[1, i] * ly + poses[2, i] * lz + poses[3, i]
            y = poses[4, i] * lx + poses[5, i] * ly + poses[6, i] * lz + poses[7, i]
            z = poses[8, i] * lx + poses[9, i] * ly + poses[10, i] * lz + poses[11, i]
            for b in range(len(protein)):
                dx, dy, dz = x - fields[0, b], y - fields[1, b], z - fields[2, b]
                contact = radius + fields[3, b]
                gap = np.sqrt(dx * dx + dy * dy + dz * dz) - contact
                share = min(max(float32(1) - gap / float32(CUTOFF), float32(0)), float32(1))
                clash = float32(HARDNESS) * min(gap, float32(0)) / contact
                energy += charge * fields[4, b] * share - clash
        out[i] = energy


def _docked(poses: Any, ligand: Any, protein: Any) -> Any:
    frames = poses.T.reshape(-1, 3, 4)
    places = frames[..., :3] @ ligand[:, :3].T + frames[..., 3:]
    distances = sum((places[:, c, :, None] - protein[:, c]) ** 2 for c in range(3)) ** 0.5
    contacts, charges = ligand[:, 3, None] + protein[:, 3], ligand[:, 4, None] * protein[:, 4]
    clashes = HARDNESS * (1 - distances / contacts).clip(min=0)
    return (clashes + charges * (1 - (distances - contacts) / CUTOFF).clip(0, 1)).sum((1, 2))


@untuned(64)
def docking_energies(data: Data) -> Case:
    n, small, large = data.size((512, 20, 400), (75, 3, 13))
    turns = np.linalg.qr(data.normal(n, 3, 3))[0]
    poses = aligned(np.dstack([turns, data.uniform(-4, 4, n, 3)]).reshape(n, 12).T)

    def molecule(atoms: int, reach: float) -> ndarray:
        places, radii = data.uniform(-reach, reach, atoms, 3), data.uniform(1.2, 2, atoms, 1)
        return aligned(np.hstack([places, radii, data.uniform(-1, 1, atoms, 1)]))

    ligand, protein = molecule(small, 4), molecule(large, 12)
    arrays = (poses, ligand, protein, data.blank(n))
    return Case(
        arrays,
        [Launch(docking_energies_kernel, (n,), *arrays, n)],
        reference=lambda: _docked(poses.astype(float64), ligand, protein),
        loops=partial(_docking_energies, *arrays),
        torch=lambda torch, poses, ligand, protein, out: _docked(poses, ligand, protein),
        fuses=True,
    )


def _between(Places: Any, a: Any, b: Any) -> Any:
    return Places[b, 0] - Places[a, 0], Places[b, 1] - Places[a, 1], Places[b, 2] - Places[a, 2]


def _cross(u: Any, v: Any) -> Any:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


def _dot(u: Any, v: Any) -> Any:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@lw.kernel
def torsion_energies_kernel(
    Places: Tensor, Atoms: Tensor, Kinds: Tensor, Terms: Tensor, Out: Tensor, n: int
) -> None:
    """Four atoms twist about their middle bond. A kind has a height, a period and a phase."""
    i = global_id(0)
    if i >= n:
        return
    first = _between(Places, Atoms[i, 0], Atoms[i, 1])
    middle = _between(Places, Atoms[i, 1], Atoms[i, 2])
    last = _between(Places, Atoms[i, 2], Atoms[i, 3])
    near, far = _cross(first, middle), _cross(middle, last)
    angle = math.atan2(math.sqrt(_dot(middle, middle)) * _dot(first, far), _dot(near, far))
    kind = Kinds[i]
    Out[i] = Terms[kind, 0] * (1.0 + math.cos(Terms[kind, 1] * angle - Terms[kind, 2]))


def _torsion_energies(
    places: ndarray, atoms: ndarray, kinds: ndarray, terms: ndarray, out: ndarray
) -> None:
    def bond(i: int, k: int) -> Any:
        a, b = uint32(atoms[i, k]), uint32(atoms[i, k + 1])
        return places[b, 0] - places[a, 0], places[b, 1] - places[a, 1], places[b, 2] - places[a, 2]

    for i in prange(out.size):
        (ux, uy, uz), (vx, vy, vz), (wx, wy, wz) = bond(i, 0), bond(i, 1), bond(i, 2)
        nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        fx, fy, fz = vy * wz - vz * wy, vz * wx - vx * wz, vx * wy - vy * wx
        sine = np.sqrt(vx * vx + vy * vy + vz * vz) * (ux * fx + uy * fy + uz * fz)
        angle, kind = np.arctan2(sine, nx * fx + ny * fy + nz * fz), uint32(kinds[i])
        out[i] = terms[kind, 0] * (float32(1) + np.cos(terms[kind, 1] * angle - terms[kind, 2]))


@untuned(128)
def torsion_energies(data: Data) -> Case:
    """Along a chain whose bonds turn at random."""
    n, count = data.size(60_000, 151), 12
    places = aligned(data.normal(n + 3, 3).cumsum(0))
    atoms = aligned((np.arange(n)[:, None] + np.arange(4)).astype(int32))
    heights, phases = data.uniform(0.5, 2, count), data.uniform(0, math.pi, count)
    terms = np.stack([heights, 1 + data.integers(3, count), phases], 1).astype(float32)
    kinds = data.integers(count, n)
    arrays = (places, atoms, kinds, terms, data.blank(n))

    def reference() -> Any:
        u, v, w = np.diff(places.astype(float64)[atoms.T], axis=0)
        near, far = np.cross(u, v), np.cross(v, w)
        sines = (np.cross(near, far) * v).sum(1) / np.linalg.norm(v, axis=1)
        height, period, phase = terms[kinds].T
        return height * (1 + np.cos(period * np.arctan2(sines, (near * far).sum(1)) - phase))

    def formula(module: Any, places: Any, atoms: Any, kinds: Any, terms: Any, out: Any) -> Any:
        u, v, w = (_between(places, atoms[:, k], atoms[:, k + 1]) for k in range(3))
        near, far = _cross(u, v), _cross(v, w)
        angles = module.arctan2(module.sqrt(_dot(v, v)) * _dot(u, far), _dot(near, far))
        return terms[kinds, 0] * (1 + module.cos(terms[kinds, 1] * angles - terms[kinds, 2]))

    return Case(
        arrays,
        [Launch(torsion_energies_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_torsion_energies, *arrays),
        torch=formula,
        fuses=True,
        numpy=lambda: formula(np, *arrays),
    )


@lw.kernel
def shake_waters_kernel(Old: Tensor, Moved: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each water pulls its atoms along the old bonds, until all have their length."""
    i = global_id(0)
    if i >= n:
        return
    p = lw.local_array(9)
    for k in range(9):
        p[k] = Moved[i, k]
    for _ in range(MOST_SWEEPS):
        settled = True
        for a, b, length, share_a, share_b in BONDS:
            square, along = 0.0, 0.0
            for c in range(3):
                now = p[3 * a + c] - p[3 * b + c]
                square += now * now
                along += now * (Old[i, 3 * a + c] - Old[i, 3 * b + c])
            error = length * length - square
            if abs(error) > TOLERANCE:
                settled, pull = False, 0.5 * error / along
                for c in range(3):
                    step = pull * (Old[i, 3 * a + c] - Old[i, 3 * b + c])
                    p[3 * a + c] += share_a * step
                    p[3 * b + c] -= share_b * step
        if settled:
            break
    for k in range(9):
        Out[i, k] = p[k]


def _shake_waters(old: ndarray, moved: ndarray, out: ndarray) -> None:
    """A batch of waters side by side, until the last of them settles."""
    for batch in prange((len(out) + THREADS - 1) // THREADS):
        first = batch * THREADS
        count, pulls = min(THREADS, len(out) - first), np.empty(THREADS, float32)
        p, q = np.empty((9, THREADS), float32), np.empty((9, THREADS), float32)
        for i in range(count):
            for k in range(9):
                p[k, i], q[k, i] = moved[first + i, k], old[first + i, k]
        for _ in range(MOST_SWEEPS):
            unsettled = int32(0)
            for a, b, length, share_a, share_b in BONDS:
                pa, pb, qa, qb = p[3 * a :], p[3 * b :], q[3 * a :], q[3 * b :]
                for i in range(count):
                    error, along = float32(length * length), float32(0)
                    for c in range(3):
                        now = pa[c, i] - pb[c, i]
                        error -= now * now
                        along += now * (qa[c, i] - qb[c, i])
                    is_off = abs(error) > float32(TOLERANCE)
                    pulls[i] = float32(0.5) * error / along if is_off else float32(0)
                    unsettled = int32(unsettled | int32(is_off))
                for c in range(3):
                    for i in range(count):
                        step = pulls[i] * (qa[c, i] - qb[c, i])
                        pa[c, i] += float32(share_a) * step
                        pb[c, i] -= float32(share_b) * step
            if not unsettled:
                break
        for i in range(count):
            for k in range(9):
                out[first + i, k] = p[k, i]


@untuned(THREADS)
def shake_waters(data: Data) -> Case:
    """Each water is measured from its oxygen's old place."""
    n, half = data.size(15_000, 151), BONDS[2][2] / 2
    rise = math.sqrt(1 - half * half)
    water = np.array([[0, 0, 0], [half, rise, 0], [-half, rise, 0]], float32)
    old = aligned((water @ np.linalg.qr(data.normal(n, 3, 3))[0]).reshape(n, 9))
    moved = aligned(old + 0.02 * data.normal(n, 9))
    arrays = (old, moved, data.blank(n, 9))

    def reference() -> Any:
        p, q = moved.astype(float64).reshape(n, 3, 3), old.reshape(n, 3, 3)
        for a, b, length, share_a, share_b in BONDS * MOST_SWEEPS:
            now, then = p[:, a] - p[:, b], q[:, a] - q[:, b]
            pulls = (length**2 - (now * now).sum(1)) / (2 * (now * then).sum(1))
            p[:, a] += share_a * pulls[:, None] * then
            p[:, b] -= share_b * pulls[:, None] * then
        return p

    return Case(
        arrays,
        [Launch(shake_waters_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_shake_waters, *arrays),
    )
