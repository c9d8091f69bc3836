"""What particles give rise to: a potential on a lattice, energies of angles, and multipoles."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

# Lengths are in steps of the lattice. A bin is as wide as the cutoff, and as a block.
SIDE, CAPACITY = 8, 8
# Stillinger and Weber's silicon, in reduced units.
REACH, PAIR_A, PAIR_B, ANGLE_WEIGHT, ANGLE_DECAY = 1.8, 7.049556, 0.6022246, 21.0, 1.2
ORDER, TERMS = 6, 21
WARP, BATCH, LOG2E = 32, 64, math.log2(math.e)


@lw.kernel
def cutoff_potential_kernel(Bins: Tensor, Out: Tensor) -> None:
    """A block copies the 27 bins around its points. An atom without a charge ends a bin."""
    x, y, z = global_id(0), global_id(1), global_id(2)
    t = (lw.local_id(2) * SIDE + lw.local_id(1)) * SIDE + lw.local_id(0)
    atoms = lw.shared_memory(27 * CAPACITY * 4)
    for k in range(t, 27 * CAPACITY * 4, SIDE**3):
        near, word = divmod(k, CAPACITY * 4)
        layer, row = lw.program_id(2) + near // 9, lw.program_id(1) + near // 3 % 3
        atoms[k] = Bins[layer, row, lw.program_id(0) + near % 3, word // 4, word % 4]
    lw.barrier()
    potential = 0.0
    for near in range(27):
        for slot in range(CAPACITY):
            at = (near * CAPACITY + slot) * 4
            charge = atoms[at + 3]
            if charge == 0:
                break
            dx, dy, dz = atoms[at] - x, atoms[at + 1] - y, atoms[at + 2] - z
            square = dx * dx + dy * dy + dz * dz
            if square < SIDE * SIDE:
                fade = 1 - square * (1 / SIDE**2)
                potential += charge * lw.rsqrt(square) * fade * fade
    Out[z, y, x] = potential


def _cutoff_potential(bins: ndarray, out: ndarray) -> None:
    """An atom adds to a bin's points a plane at a time, and skips the planes out of its reach."""
    deep, high, wide = bins.shape[0] - 2, bins.shape[1] - 2, bins.shape[2] - 2
    zero, one, last, area = float32(0), float32(1), float32(SIDE - 1), SIDE * SIDE
    for region in prange(deep * high * wide):
        k, j, i = int64(region) // (high * wide), int64(region) // wide % high, int64(region) % wide
        sums, flat = np.zeros((SIDE, SIDE * SIDE), float32), np.empty(SIDE * SIDE, float32)
        for near in range(27):
            for atom in bins[k + near // 9, j + near // 3 % 3, i + near % 3]:
                x, y = atom[0] - float32(i * SIDE), atom[1] - float32(j * SIDE)
                z, charge = atom[2] - float32(k * SIDE), atom[3]
                dx, dy = max(-x, x - last, zero), max(-y, y - last, zero)
                room = float32(area) - dx * dx - dy * dy
                if charge == 0 or room <= 0:
                    continue
                for p in range(area):
                    dx, dy = x - float32(int32(p % SIDE)), y - float32(int32(p // SIDE))
                    flat[p] = dx * dx + dy * dy
                for plane in range(SIDE):
                    height = (z - float32(plane)) * (z - float32(plane))
                    if height < room:
                        for p in range(area):
                            square = flat[p] + height
                            fade = max(one - square * float32(1 / area), zero)
                            sums[plane, p] += charge * fade * fade / np.sqrt(square)
        for plane in range(SIDE):
            for row in range(SIDE):
                line = out[k * SIDE + plane, j * SIDE + row, i * SIDE :]
                for p in range(SIDE):
                    line[p] = sums[plane, row * SIDE + p]


@untuned(SIDE, SIDE, SIDE, threads_meet=True)
def cutoff_potential(data: Data) -> Case:
    """Parboil's CUTCP. A layer of bins surrounds the lattice, and no atom lies on a point."""
    counts = data.size((4, 4, 5), (1, 1, 2))
    shape = (*(count + 2 for count in counts), CAPACITY)
    corners = np.moveaxis(np.indices(shape[:3])[::-1], 0, -1)[..., None, :] * SIDE - SIDE
    places = corners + data.integers(SIDE, *shape, 3) + data.uniform(0.25, 0.75, *shape, 3)
    filled = np.arange(CAPACITY) < 4 + data.integers(CAPACITY - 3, *shape[:3], 1)
    charges = data.uniform(0.1, 1, *shape) * np.sign(data.normal(*shape)) * filled
    bins = aligned(np.concatenate([places, charges[..., None]], -1).astype(float32))
    out = data.blank(*(count * SIDE for count in counts))

    def reference() -> Any:
        tree, atoms = require("scipy.spatial").KDTree, bins[filled].astype(float64)
        points = tree(np.indices(out.shape)[::-1].reshape(3, -1).T)
        pairs = points.sparse_distance_matrix(tree(atoms[:, :3]), SIDE, output_type="ndarray")
        terms = atoms[pairs["j"], 3] / pairs["v"] * (1 - (pairs["v"] / SIDE) ** 2) ** 2
        return np.bincount(pairs["i"], terms, out.size)

    return Case(
        (bins, out),
        [Launch(cutoff_potential_kernel, out.shape[::-1], bins, out)],
        reference=reference,
        loops=partial(_cutoff_potential, bins, out),
    )


@lw.kernel
def three_body_energies_kernel(
    Places: Tensor, Counts: Tensor, Neighbours: Tensor, Out: Tensor, n: int
) -> None:
    """A thread for each atom takes half of each bond's energy, and all of each angle's at it."""
    i = global_id(0)
    if i >= n:
        return
    x, y, z, count, energy = Places[i, 0], Places[i, 1], Places[i, 2], Counts[i], 0.0
    for first in range(count):
        j = Neighbours[first, i]
        ax, ay, az = Places[j, 0] - x, Places[j, 1] - y, Places[j, 2] - z
        a = math.sqrt(ax * ax + ay * ay + az * az)
        if a >= REACH:
            continue
        energy += 0.5 * PAIR_A * (PAIR_B / a**4 - 1) * math.exp(1 / (a - REACH))
        weight = ANGLE_WEIGHT * math.exp(ANGLE_DECAY / (a - REACH))
        for second in range(first + 1, count):
            k = Neighbours[second, i]
            bx, by, bz = Places[k, 0] - x, Places[k, 1] - y, Places[k, 2] - z
            b = math.sqrt(bx * bx + by * by + bz * bz)
            if b < REACH:
                bend = (ax * bx + ay * by + az * bz) / (a * b) + 1 / 3
                energy += weight * math.exp(ANGLE_DECAY / (b - REACH)) * bend * bend
    Out[i] = energy


def _three_body_energies(
    places: ndarray, counts: ndarray, neighbours: ndarray, out: ndarray
) -> None:
    """Atoms side by side. A bond's direction and weight are found once, for all its angles."""
    one, third = float32(1), float32(1 / 3)

    def exp2(x: Any) -> Any:
        whole = np.rint(x)
        f = x - whole
        tail = float32(0.0555041) + f * (float32(0.0096713) + f * float32(0.0013391))
        power = float32(1) + f * (float32(0.6931470) + f * (float32(0.2402222) + f * tail))
        return power * int32((int32(whole) + 127) << 23).view(float32)

    for batch in prange((out.size + BATCH - 1) // BATCH):
        start = int64(batch) * BATCH
        own, lengths = places[start : start + BATCH], counts[start : start + BATCH]
        slots, energies = lengths.max(), np.zeros(BATCH, float32)
        bonds = np.empty((slots, 4, BATCH), float32)
        for slot in range(slots):
            others, a = neighbours[slot, start:], bonds[slot]
            a[:3, len(own) :] = REACH
            for i in range(len(own)):
                j = uint32(others[i])
                a[0, i] = places[j, 0] - own[i, 0] if slot < lengths[i] else float32(REACH)
                a[1, i], a[2, i] = places[j, 1] - own[i, 1], places[j, 2] - own[i, 2]
            for i in range(BATCH):
                square = a[0, i] * a[0, i] + a[1, i] * a[1, i] + a[2, i] * a[2, i]
                inverse = one / np.sqrt(square)
                decay = float32(LOG2E) / min(square * inverse - float32(REACH), float32(-0.04))
                well = float32(PAIR_B) * (inverse * inverse) * (inverse * inverse) - one
                energies[i] += float32(0.5 * PAIR_A) * well * exp2(decay)
                a[0, i], a[1, i], a[2, i] = a[0, i] * inverse, a[1, i] * inverse, a[2, i] * inverse
                a[3, i] = exp2(float32(ANGLE_DECAY) * decay)
            for earlier in range(slot):
                b = bonds[earlier]
                for i in range(BATCH):
                    bend = a[0, i] * b[0, i] + a[1, i] * b[1, i] + a[2, i] * b[2, i] + third
                    energies[i] += float32(ANGLE_WEIGHT) * a[3, i] * b[3, i] * bend * bend
        for i in range(len(own)):
            out[start + i] = energies[i]


@untuned(128)
def three_body_energies(data: Data) -> Case:
    """A hot crystal of silicon. The lists of neighbours reach a little past the potential."""
    cells = np.indices((data.size(44, 10),) * 3).reshape(3, -1).T
    odd = cells % 2
    sites = cells[(odd.min(1) == odd.max(1)) & ((cells - odd).sum(1) % 4 == 0)]
    n = len(sites)
    places = aligned((0.648 * sites + 0.07 * data.normal(n, 3)).astype(float32))
    tree = require("scipy.spatial").KDTree(places)
    lengths, found = (each[:, 1:] for each in tree.query(places, 25, distance_upper_bound=2.0))
    counts = aligned((found < n).sum(1, dtype=int32))
    order = np.sort(found, 1).T[: counts.max()]
    arrays = (places, counts, aligned(np.where(order < n, order, 0).astype(int32)), data.blank(n))

    def reference() -> Any:
        inside = lengths < REACH
        r = np.where(inside, lengths, 1)
        units = (places.astype(float64)[found % n] - places[:, None]) / r[..., None]
        weights = inside * np.exp(ANGLE_DECAY / (r - REACH))
        bends = np.triu((units @ units.transpose(0, 2, 1) + 1 / 3) ** 2, 1)
        pairs = inside * PAIR_A * (PAIR_B / r**4 - 1) * np.exp(1 / (r - REACH))
        return pairs.sum(1) / 2 + ANGLE_WEIGHT * np.einsum("ij,ijk,ik->i", weights, bends, weights)

    return Case(
        arrays,
        [Launch(three_body_energies_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_three_body_energies, *arrays),
    )


@lw.kernel
def multipole_moments_kernel(
    Starts: Tensor, Centres: Tensor, Bodies: Tensor, Out: Tensor, leaves: int
) -> None:
    """The fast multipole method's first step: a warp sums solid harmonics over a leaf's charges."""
    leaf, lane = global_id(0) // WARP, lw.simd_lane_id()
    if leaf >= leaves:
        return
    sums = lw.local_array(2 * TERMS)
    for k in range(2 * TERMS):
        sums[k] = 0.0
    for body in range(Starts[leaf] + lane, Starts[leaf + 1], WARP):
        x, y = Bodies[body, 0] - Centres[leaf, 0], Bodies[body, 1] - Centres[leaf, 1]
        z, real, imaginary = Bodies[body, 2] - Centres[leaf, 2], Bodies[body, 3], 0.0
        square = x * x + y * y + z * z
        for m in range(ORDER):
            before, now = 0.0, 1.0
            for n in range(m, ORDER):
                at = n * (n + 1) + 2 * m
                sums[at] += now * real
                sums[at + 1] += now * imaginary
                following = ((2 * n + 1) * z * now - square * before) / ((n + 1) ** 2 - m * m)
                before, now = now, following
            scale = -1 / (2 * m + 2)
            real, imaginary = (real * x - imaginary * y) * scale, (real * y + imaginary * x) * scale
    for k in range(2 * TERMS):
        total = lw.simd_sum(sums[k])
        if lane == 0:
            Out[leaf, k] = total


def _multipole_moments(starts: ndarray, centres: ndarray, bodies: ndarray, out: ndarray) -> None:
    """Leaves side by side, each padded with empty charges to the batch's fullest."""
    for batch in prange((len(out) + WARP - 1) // WARP):
        first = int64(batch) * WARP
        count = len(out[first : first + WARP])
        slots = (starts[first + 1 : first + count + 1] - starts[first : first + count]).max()
        tile, sums = np.zeros((slots, 4, WARP), float32), np.zeros((2 * TERMS, WARP), float32)
        for i in range(count):
            own = bodies[starts[first + i] : starts[first + i + 1]]
            x, y, z = centres[first + i, 0], centres[first + i, 1], centres[first + i, 2]
            for slot in range(len(own)):
                tile[slot, 0, i], tile[slot, 1, i] = own[slot, 0] - x, own[slot, 1] - y
                tile[slot, 2, i], tile[slot, 3, i] = own[slot, 2] - z, own[slot, 3]
        for slot in range(slots):
            for i in range(WARP):
                x, y, z = tile[slot, 0, i], tile[slot, 1, i], tile[slot, 2, i]
                real, imaginary, square = tile[slot, 3, i], float32(0), x * x + y * y + z * z
                for m in range(ORDER):
                    before, now = float32(0), float32(1)
                    for n in range(ORDER):
                        if n >= m:
                            at = uint64(n * (n + 1) + 2 * m)
                            sums[at, i] += now * real
                            sums[at + uint64(1), i] += now * imaginary
                            following = float32(2 * n + 1) * z * now - square * before
                            before, now = now, following / float32((n + 1) * (n + 1) - m * m)
                    u, v = x / float32(-2 * m - 2), y / float32(-2 * m - 2)
                    real, imaginary = real * u - imaginary * v, real * v + imaginary * u
        for i in range(count):
            for k in range(2 * TERMS):
                out[first + i, k] = sums[k, i]


@untuned(128, threads_meet=True)
def multipole_moments(data: Data) -> Case:
    leaves = data.size(3000, 9)
    counts = 30 + data.integers(50, leaves)
    starts, centres = aligned(np.append(0, counts.cumsum()).astype(int32)), data.normal(leaves, 3)
    centres *= 20
    bodies = data.uniform(-3, 3, starts[-1], 4)
    bodies[:, :3] += centres.repeat(counts, 0)
    arrays = (starts, centres, bodies, data.blank(leaves, 2 * TERMS))

    def reference() -> Any:
        x, y, z = (float64(bodies[:, :3]) - centres.repeat(counts, 0)).T
        r, legendre, moments = np.sqrt(x * x + y * y + z * z), require("scipy.special").lpmv, []
        for n, m in zip(*np.tril_indices(ORDER), strict=True):
            size = bodies[:, 3] * r**n * legendre(m, n, z / r) / math.factorial(n + m)
            moments.append(np.add.reduceat(size * np.exp(1j * m * np.arctan2(y, x)), starts[:-1]))
        return np.stack(moments, 1).view(float64)

    return Case(
        arrays,
        [Launch(multipole_moments_kernel, (leaves * WARP,), *arrays, leaves)],
        reference=reference,
        loops=partial(_multipole_moments, *arrays),
    )
