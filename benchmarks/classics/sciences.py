"""From the laboratory: a flame's chemistry, a detector's tracks, warm plates and a genome."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

SPECIES, BATCH, LOG2E = 22, 128, math.log2(math.e)
# The variances of a strip's reading, and of the turn that a layer gives a track.
NOISE, SCATTER, MISSED = 0.01, 1e-3, 1e3
ROWS, SIDE, PLATES = 64, 66, 16
DEPTH, START = 4, 5


@lw.kernel
def reaction_rates_kernel(
    Heats: Tensor, Amounts: Tensor, Gibbs: Tensor, Species: Tensor, Laws: Tensor, Out: Tensor
) -> None:
    """A thread for each cell. Two species turn into two others by Arrhenius's law, and back."""
    i = global_id(0)
    if i >= Heats.size:
        return
    cold, log_heat = 1 / Heats[i], math.log(Heats[i])
    weights, rates = lw.local_array(SPECIES), lw.local_array(SPECIES)
    for s in range(SPECIES):
        weights[s], rates[s] = math.exp(Gibbs[s, 0] * cold - Gibbs[s, 1]), 0.0
    for r in range(len(Laws)):
        a, b, c, d = Species[r, 0], Species[r, 1], Species[r, 2], Species[r, 3]
        forward = math.exp(Laws[r, 0] + Laws[r, 1] * log_heat - Laws[r, 2] * cold)
        backward = forward * weights[c] * weights[d] / (weights[a] * weights[b])
        net = forward * Amounts[a, i] * Amounts[b, i] - backward * Amounts[c, i] * Amounts[d, i]
        rates[a] -= net
        rates[b] -= net
        rates[c] += net
        rates[d] += net
    for s in range(SPECIES):
        Out[s, i] = rates[s]


def _reaction_rates(
    heats: ndarray, amounts: ndarray, gibbs: ndarray, species: ndarray, laws: ndarray, out: ndarray
) -> None:
    """Cells side by side, with an exponential that vectorises and no division in a reaction."""

    def exp(x: Any) -> Any:
        whole = np.rint(x * float32(LOG2E))
        f = x * float32(LOG2E) - whole
        tail = float32(0.0555041) + f * (float32(0.0096713) + f * float32(0.0013391))
        power = float32(1) + f * (float32(0.6931470) + f * (float32(0.2402222) + f * tail))
        return power * int32((int32(whole) + 127) << 23).view(float32)

    for batch in prange((heats.size + BATCH - 1) // BATCH):
        start = int64(batch) * BATCH
        own, cells = heats[start : start + BATCH], np.zeros((3, BATCH), float32)
        held, rates = np.zeros((2, SPECIES, BATCH), float32), np.zeros((SPECIES, BATCH), float32)
        for i in range(own.size):
            cells[0, i], cells[1, i] = float32(1) / own[i], np.log(own[i])
        for s in range(SPECIES):
            line, enthalpy, entropy = amounts[s, start:], gibbs[s, 0], gibbs[s, 1]
            for i in range(own.size):
                weight = exp(enthalpy * cells[0, i] - entropy)
                held[0, s, i], held[1, s, i] = line[i] * weight, float32(1) / weight
        for r in range(len(laws)):
            a, b = uint32(species[r, 0]), uint32(species[r, 1])
            c, d = uint32(species[r, 2]), uint32(species[r, 3])
            level, power, barrier = laws[r, 0], laws[r, 1], laws[r, 2]
            for i in range(BATCH):
                forward = exp(level + power * cells[1, i] - barrier * cells[0, i])
                drive = held[0, a, i] * held[0, b, i] - held[0, c, i] * held[0, d, i]
                cells[2, i] = forward * drive * held[1, a, i] * held[1, b, i]
            for k in range(4):
                each, sign = uint32(species[r, k]), float32(-1 if k < 2 else 1)
                for i in range(BATCH):
                    rates[each, i] += sign * cells[2, i]
        for s in range(SPECIES):
            line = out[s, start:]
            for i in range(own.size):
                line[i] = rates[s, i]


@untuned(128)
def reaction_rates(data: Data) -> Case:
    """As in SHOC's S3D, with a mechanism that is drawn at random."""
    n, count = data.size((8000, 206), (151, 20))
    heats, amounts = data.uniform(1, 2, n), data.uniform(0.1, 1, SPECIES, n)
    gibbs, laws = data.uniform(-0.5, 0.5, SPECIES, 2), data.uniform(0, 2, count, 3)
    species = data.integers(SPECIES, count, 4)
    arrays = (heats, amounts, gibbs, species, laws, data.blank(SPECIES, n))
    orders = np.eye(SPECIES, dtype=float32)[species].reshape(count, 2, 2, -1).sum(2)

    def by_logarithms(xp: Any, heats: Any, amounts: Any, gibbs: Any, laws: Any) -> Any:
        left, right = xp.asarray(orders[:, 0]), xp.asarray(orders[:, 1])
        energies, logs = gibbs[:, :1] / heats - gibbs[:, 1:], xp.log(amounts)
        forward = laws[:, :1] + laws[:, 1:2] * xp.log(heats) - laws[:, 2:] / heats
        backward = forward + (right - left) @ energies
        return (right - left).T @ (xp.exp(forward + left @ logs) - xp.exp(backward + right @ logs))

    return Case(
        arrays,
        [Launch(reaction_rates_kernel, (n,), *arrays)],
        reference=lambda: by_logarithms(np, *map(float64, (heats, amounts, gibbs, laws))),
        loops=partial(_reaction_rates, *arrays),
        torch=lambda torch, t, c, gibbs, _, laws, out: by_logarithms(torch, t, c, gibbs, laws),
        fuses=True,
    )


@lw.kernel
def kalman_tracks_kernel(Layers: Tensor, Hits: Tensor, Out: Tensor, layers: int, n: int) -> None:
    """A thread filters a track's place and slopes. A layer is a gap and its strips' normal."""
    track = global_id(0)
    if track >= n:
        return
    state, p, gain = lw.local_array(4), lw.local_array(16), lw.local_array(4)
    for i in range(4):
        state[i] = 0.0
        for j in range(4):
            p[4 * i + j] = 1.0 if i == j else 0.0
    for layer in range(layers):
        gap, c, s = Layers[layer, 0], Layers[layer, 1], Layers[layer, 2]
        for i in range(2):
            state[i] += gap * state[i + 2]
            for j in range(4):
                p[4 * i + j] += gap * p[4 * (i + 2) + j]
        for i in range(4):
            for j in range(2):
                p[4 * i + j] += gap * p[4 * i + j + 2]
        p[10] += SCATTER
        p[15] += SCATTER
        hit = Hits[layer, track]
        if hit == MISSED:
            continue
        for i in range(4):
            gain[i] = c * p[4 * i] + s * p[4 * i + 1]
        weight, error = 1 / (c * gain[0] + s * gain[1] + NOISE), hit - c * state[0] - s * state[1]
        for i in range(4):
            state[i] += gain[i] * weight * error
            for j in range(4):
                p[4 * i + j] -= gain[i] * gain[j] * weight
    for i in range(4):
        Out[i, track] = state[i]


def _kalman_tracks(layers: ndarray, hits: ndarray, out: ndarray) -> None:
    """Tracks side by side, each a state and half a covariance. A missed hit has no weight."""
    for batch in prange((out.shape[1] + BATCH - 1) // BATCH):
        start, t = int64(batch) * BATCH, np.zeros((14, BATCH), float32)
        t[4], t[8], t[11], t[13] = 1, 1, 1, 1
        for layer in range(len(layers)):
            gap, c, s = layers[layer, 0], layers[layer, 1], layers[layer, 2]
            line = hits[layer, start : start + BATCH]
            for i in range(line.size):
                x, y = t[0, i] + gap * t[2, i], t[1, i] + gap * t[3, i]
                xu, xv = t[6, i] + gap * t[11, i], t[7, i] + gap * t[12, i]
                yu, yv = t[9, i] + gap * t[12, i], t[10, i] + gap * t[13, i]
                xx, xy = t[4, i] + gap * (t[6, i] + xu), t[5, i] + gap * (t[9, i] + xv)
                yy = t[8, i] + gap * (t[10, i] + yv)
                a, b, u, v = c * xx + s * xy, c * xy + s * yy, c * xu + s * yu, c * xv + s * yv
                w = float32(line[i] != float32(MISSED)) / (c * a + s * b + float32(NOISE))
                pull = w * (line[i] - c * x - s * y)
                t[0, i], t[1, i] = x + a * pull, y + b * pull
                t[2, i], t[3, i] = t[2, i] + u * pull, t[3, i] + v * pull
                t[4, i], t[5, i], t[8, i] = xx - w * a * a, xy - w * a * b, yy - w * b * b
                t[6, i], t[7, i] = xu - w * a * u, xv - w * a * v
                t[9, i], t[10, i] = yu - w * b * u, yv - w * b * v
                t[11, i] += float32(SCATTER) - w * u * u
                t[12, i] -= w * u * v
                t[13, i] += float32(SCATTER) - w * v * v
        for k in range(4):
            line = out[k, start : start + BATCH]
            for i in range(line.size):
                line[i] = t[k, i]


@untuned(128)
def kalman_tracks(data: Data) -> Case:
    n, count = data.size((60_000, 12), (151, 12))
    gaps, angles = data.uniform(0.2, 0.4, count), np.arange(count, dtype=float32) % 3
    layers = aligned(np.stack([gaps, np.cos(angles), np.sin(angles)], 1))
    # How the last state, and each hit, depend on the first state and on every turn.
    causes, effects = np.eye(4, 4 + 2 * count), np.empty((count, 4 + 2 * count))
    for k in range(count):
        causes[:2] += gaps[k] * causes[2:]
        causes[2, 4 + 2 * k] = causes[3, 5 + 2 * k] = math.sqrt(SCATTER)
        effects[k] = layers[k, 1:] @ causes[:2]
    readings = effects @ data.normal(4 + 2 * count, n) + math.sqrt(NOISE) * data.normal(count, n)
    hits = aligned(np.where(data.uniform(0, 1, count, n) < 0.1, MISSED, readings).astype(float32))
    arrays = (layers, hits, data.blank(4, n))

    def reference() -> Any:
        """Conditions on all of a track's hits at once."""
        noises = np.where(hits.T == MISSED, 1e14, NOISE)[..., None] * np.eye(count)
        weights = np.linalg.solve(effects @ effects.T + noises, hits.T[..., None])
        return causes @ effects.T @ weights[..., 0].T

    return Case(
        arrays,
        [Launch(kalman_tracks_kernel, (n,), *arrays, count, n)],
        reference=reference,
        loops=partial(_kalman_tracks, *arrays),
    )


@lw.kernel
def seidel2d_kernel(Plates: Tensor, Out: Tensor, sweeps: int) -> None:
    """PolyBench's sweeps in place, a block for each plate. A row trails the last by two cells."""
    plate, t = lw.program_id(0), lw.local_id(0)
    tile = lw.shared_memory(SIDE * SIDE)
    for k in range(t, SIDE * SIDE, ROWS):
        tile[k] = Plates[plate, k]
    lw.barrier()
    for _ in range(sweeps):
        for front in range(3 * ROWS - 2):
            column = front - 2 * t
            if 0 <= column < ROWS:
                total = 0.0
                for dy in range(3):
                    for dx in range(3):
                        total += tile[(t + dy) * SIDE + column + dx]
                tile[(t + 1) * SIDE + column + 1] = total / 9
            lw.barrier()
    for k in range(t, SIDE * SIDE, ROWS):
        Out[plate, k] = tile[k]


def _seidel2d(plates: ndarray, out: ndarray, sweeps: int) -> None:
    """Plates are interleaved, so that a cell waits only for the vector before its own."""
    for batch in prange((len(out) + PLATES - 1) // PLATES):
        start, pitch = int64(batch) * PLATES, SIDE * PLATES
        own, target = plates[start : start + PLATES], out[start : start + PLATES]
        cells, rest = np.zeros((SIDE, SIDE * PLATES), float32), np.empty(ROWS * PLATES, float32)
        for y in range(SIDE):
            for i in range(len(own)):
                for x in range(SIDE):
                    cells[y, x * PLATES + i] = own[i, y * SIDE + x]
        for _ in range(sweeps):
            for y in range(ROWS):
                band = cells[y : y + 3].reshape(-1)
                for k in range(ROWS * PLATES):
                    total = band[k + pitch + PLATES] + band[k + pitch + 2 * PLATES]
                    for dx in range(3):
                        total += band[k + dx * PLATES] + band[k + 2 * pitch + dx * PLATES]
                    rest[k] = total * float32(1 / 9)
                for k in range(ROWS * PLATES):
                    band[k + pitch + PLATES] = rest[k] + band[k + pitch] * float32(1 / 9)
        for y in range(SIDE):
            for i in range(len(own)):
                for x in range(SIDE):
                    target[i, y * SIDE + x] = cells[y, x * PLATES + i]


@untuned(ROWS, threads_meet=True)
def seidel2d(data: Data) -> Case:
    n, sweeps = data.size((64, 10), (2, 2))
    arrays = (data.normal(n, SIDE * SIDE), data.blank(n, SIDE * SIDE))

    def reference() -> Any:
        """Along a row, the sweep is a recursive filter."""
        a, lfilter = (
            arrays[0].astype(float64).reshape(n, SIDE, SIDE),
            require("scipy.signal").lfilter,
        )
        for y in list(range(1, SIDE - 1)) * sweeps:
            columns = a[:, y - 1 : y + 2].sum(1)
            rest = columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:] - a[:, y, :-2]
            a[:, y, 1:-1] = lfilter([1 / 9], [1, -1 / 9], rest, zi=a[:, y, :1] / 9)[0]
        return a

    return Case(
        arrays,
        [Launch(seidel2d_kernel, (n * ROWS,), *arrays, sweeps)],
        reference=reference,
        loops=partial(_seidel2d, *arrays, sweeps),
    )


def _suffix_tree(text: bytes) -> ndarray:
    """A node is a child for each base (or 0), its depth, and the start of a suffix below it."""
    nodes, pending = [[0] * 6], [(0, list(range(len(text) - 1)))]
    while pending:
        parent, suffixes = pending.pop()
        above = nodes[parent][DEPTH]
        for base in range(4):
            if group := [start for start in suffixes if text[start + above] == base]:
                depth = above + 1 if len(group) > 1 else len(text) - 1 - group[0]
                while len(group) > 1 and len({text[start + depth] for start in group}) == 1:
                    depth += 1
                nodes[parent][base] = len(nodes)
                pending.append((len(nodes), group))
                nodes.append([0, 0, 0, 0, depth, group[0]])
    return aligned(np.array(nodes, int32))


@lw.kernel
def suffix_tree_walk_kernel(
    Nodes: Tensor, Text: Tensor, Reads: Tensor, Out: Tensor, length: int, n: int
) -> None:
    """As in Rodinia's MUMmer, a thread walks down the tree for as long as its read matches."""
    i = global_id(0)
    if i >= n:
        return
    node, matched = 0, 0
    while matched < length and matched == Nodes[node, DEPTH]:
        node = Nodes[node, Reads[i, matched]]
        if node == 0:
            break
        start, end = Nodes[node, START], min(Nodes[node, DEPTH], length)
        while matched < end and Text[start + matched] == Reads[i, matched]:
            matched += 1
    Out[i] = matched


def _suffix_tree_walk(
    nodes: ndarray, text_words: ndarray, reads: ndarray, read_words: ndarray, out: ndarray
) -> None:
    """A batch descends together by the branching bases alone, and then compares whole words."""
    length, one, ones = uint32(reads.shape[1]), uint64(1), uint64(0x0101010101010101)
    for batch in prange((out.size + BATCH - 1) // BATCH):
        first = int64(batch) * BATCH
        own, words, target = reads[first : first + BATCH], read_words[first:], out[first:]
        places, active, count = np.zeros(BATCH, uint32), np.empty(BATCH, uint32), uint32(len(own))
        for k in range(count):
            active[k] = k
        while count:
            kept = uint32(0)
            for k in range(count):
                i = active[k]
                node = places[i]
                depth = uint32(nodes[node, DEPTH])
                child = uint32(nodes[node, own[i, min(depth, uint32(length - 1))]])
                moves = (child != 0) & (depth < length)
                places[i], active[kept] = node + uint32(child - node) * moves, i
                kept = uint32(kept + moves)
            count = kept
        for read in range(len(own)):
            start, matched, going = uint64(nodes[places[read], START]), uint64(0), one
            for word in range(words.shape[1]):
                wrong = words[read, word] ^ text_words[start + uint64(8 * word)]
                same = (((wrong - one) & ~wrong) >> uint64(7) & ones) * ones >> uint64(56)
                matched, going = matched + going * same, going & uint64(wrong == 0)
            target[read] = matched


@untuned(256)
def suffix_tree_walk(data: Data) -> Case:
    """The longest start of each read that a genome holds. A read has an error or two."""
    size, n, length = data.size((20_000, 25_000, 32), (500, 301, 16))
    text = aligned(np.append(data.integers(4, size, dtype=uint8), np.full(length, 4, uint8)))
    reads = aligned(text[data.integers(size - length, n, 1) + np.arange(length)])
    reads ^= (data.uniform(0, 1, n, length) < 0.06) * data.integers(4, n, length, dtype=uint8)
    genome, out = text.tobytes(), data.blank(n, dtype=int32)
    nodes = _suffix_tree(genome[: size + 1])
    words = np.ndarray(text.size - 7, uint64, text, 0, (1,))

    def reference() -> Any:
        held = {genome[at : at + k + 1] for at in range(size) for k in range(length)}
        return np.array([sum(r[: k + 1] in held for k in range(length)) for r in map(bytes, reads)])

    return Case(
        (nodes, text, reads, out),
        [Launch(suffix_tree_walk_kernel, (n,), nodes, text, reads, out, length, n)],
        reference=reference,
        loops=partial(_suffix_tree_walk, nodes, words, reads, reads.view(uint64), out),
    )
