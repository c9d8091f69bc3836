"""Biology: folding RNA, and three steps in following cells through a film."""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

BASES, HAIRPIN, STRANDS = 64, 3, 128
THREADS = 256
SIDE = 41
AREA = SIDE * SIDE
SPREAD, PULL = 0.1, 0.2
DARK, BRIGHT, NOISE = 100, 228, 4000.0


@lw.kernel
def nussinov_kernel(Strands: Tensor, Lengths: Tensor, Out: Tensor) -> None:
    """The most pairs in a strand, a block for each. Two bases pair if their codes add up to 3."""
    strand, i = lw.program_id(0), lw.local_id(0)
    bases = lw.shared_memory(BASES, dtype=lw.Int32)
    best = lw.shared_memory(BASES * BASES, dtype=lw.Int32)
    n = Lengths[strand]
    if i < n:
        bases[i] = Strands[strand, i]
        best[i * BASES + i] = 0
    lw.barrier()
    for span in range(1, n):
        j = i + span
        if j < n:
            pairs = 0
            if span > HAIRPIN and bases[i] + bases[j] == 3:
                pairs = best[(i + 1) * BASES + j - 1] + 1
            for k in range(i, j):
                pairs = max(pairs, best[i * BASES + k] + best[(k + 1) * BASES + j])
            best[i * BASES + j] = pairs
        lw.barrier()
    if i == 0:
        Out[strand] = best[n - 1]


def _nussinov(strands: ndarray, lengths: ndarray, out: ndarray) -> None:
    """A batch of strands side by side, with a byte for each count."""
    for batch in prange((out.size + STRANDS - 1) // STRANDS):
        first = batch * STRANDS
        count = min(STRANDS, out.size - first)
        bases, best = np.zeros((BASES, STRANDS), uint8), np.zeros((BASES, BASES, STRANDS), uint8)
        pairs = np.empty(STRANDS, uint8)
        for s in range(count):
            for i in range(BASES):
                bases[i, s] = strands[first + s, i]
        for i in range(BASES - HAIRPIN - 2, -1, -1):
            for j in range(i + HAIRPIN + 1, BASES):
                left, right, inner = bases[i], bases[j], best[i + 1, j - 1]
                for s in range(STRANDS):
                    pairs[s] = inner[s] + uint8(uint8(left[s] + right[s]) == uint8(3))
                for k in range(uint64(i), uint64(j)):
                    for s in range(STRANDS):
                        split = uint8(best[uint64(i), k, s] + best[k + uint64(1), uint64(j), s])
                        pairs[s] = max(pairs[s], split)
                for s in range(STRANDS):
                    best[uint64(i), uint64(j), s] = pairs[s]
        for s in range(count):
            out[first + s] = best[0, lengths[first + s] - 1, s]


@untuned(BASES, threads_meet=True)
def nussinov(data: Data) -> Case:
    n = data.size(500, 5)
    strands, lengths = data.integers(4, n, BASES, dtype=uint8), aligned(BASES - data.integers(9, n))
    arrays = (strands, lengths, data.blank(n, dtype=int32))

    def reference() -> Any:
        """The last base of a stretch is free, or pairs with an earlier one."""

        @cache
        def most(start: int, end: int) -> Any:
            pairs = most(start, end - 1) if end > start else np.zeros(n, int32)
            for k in range(start, end - 1 - HAIRPIN):
                fits = (strands[:, k] + strands[:, end - 1] == 3) & (end <= lengths)
                pairs = np.maximum(pairs, fits * (most(start, k) + most(k + 1, end - 1) + 1))
            return pairs

        return most(0, BASES)

    return Case(
        arrays,
        [Launch(nussinov_kernel, (n * BASES,), *arrays)],
        reference=reference,
        loops=partial(_nussinov, *arrays),
    )


@lw.kernel
def box_rows_kernel(Image: Tensor, Out: Tensor, height: int, width: int, radius: int) -> None:
    """A thread slides a window along each row. The edges repeat."""
    y = global_id(0)
    if y >= height:
        return
    total, scale = Image[y, 0] * radius, 1.0 / (2 * radius + 1)
    for x in range(radius + 1):
        total += Image[y, min(x, width - 1)]
    for x in range(width):
        Out[y, x] = total * scale
        total += Image[y, min(x + radius + 1, width - 1)] - Image[y, max(x - radius, 0)]


@lw.kernel
def box_columns_kernel(Image: Tensor, Out: Tensor, height: int, width: int, radius: int) -> None:
    x = global_id(0)
    if x >= width:
        return
    total, scale = Image[0, x] * radius, 1.0 / (2 * radius + 1)
    for y in range(radius + 1):
        total += Image[min(y, height - 1), x]
    for y in range(height):
        Out[y, x] = total * scale
        total += Image[min(y + radius + 1, height - 1), x] - Image[max(y - radius, 0), x]


def _box_filter(image: ndarray, out: ndarray, radius: int, cores: int) -> None:
    """Slides down the columns. Along a row, sums of four make up the window in vectors."""
    (height, width), window = image.shape, 2 * radius + 1
    scale = float32(1 / window**2)
    for part in prange(cores):
        first, end = height * part // cores, height * (part + 1) // cores
        padded, fours = np.zeros(width + window + 3, float32), np.empty(width + window, float32)
        sums = padded[radius : radius + width]
        for y in range(first - radius, first + radius + 1):
            line = image[min(max(y, 0), height - 1)]
            for x in range(width):
                sums[x] += scale * line[x]
        for y in range(first, end):
            padded[:radius], padded[radius + width :] = sums[0], sums[width - 1]
            target, done = out[y], 1
            for x in range(width + window):
                fours[x] = padded[x] + padded[x + 1] + padded[x + 2] + padded[x + 3]
            for x in range(width):
                target[x] = padded[x]
            while done + 8 <= window:
                piece = fours[done:]
                for x in range(width):
                    target[x] += piece[x] + piece[x + 4]
                done += 8
            while done < window:
                piece = padded[done:]
                for x in range(width):
                    target[x] += piece[x] + piece[x + 1]
                done += 2
            enters, leaves = image[min(y + radius + 1, height - 1)], image[max(y - radius, 0)]
            for x in range(width):
                sums[x] += scale * (enters[x] - leaves[x])


@untuned(64)
def box_filter(data: Data) -> Case:
    height, width, radius = data.size((1000, 1200, 8), (37, 71, 5))
    image, rows = data.uniform(0, 1, height, width), data.blank(height, width)
    out, window = data.blank(height, width), 2 * radius + 1

    def reference() -> Any:
        padded = np.pad(image.astype(float64), radius, "edge")
        windows = np.lib.stride_tricks.sliding_window_view
        return windows(windows(padded, window, 0).mean(-1), window, 1).mean(-1)

    return Case(
        (image, out),
        [
            Launch(box_rows_kernel, (height,), image, rows, height, width, radius),
            Launch(box_columns_kernel, (width,), rows, out, height, width, radius),
        ],
        reference=reference,
        loops=partial(_box_filter, image, out, radius, CORES),
        numpy=partial(require("scipy.ndimage").uniform_filter, image, window, mode="nearest"),
    )


@lw.kernel
def gradient_flow_kernel(Edges: Tensor, Motions: Tensor, Out: Tensor, steps: int) -> None:
    """A block for each cell diffuses its map of edges, more readily along the cell's motion."""
    cell, t = lw.program_id(0), lw.local_id(0)
    flow, fresh = lw.shared_memory(AREA), lw.shared_memory(AREA)
    vx, vy = Motions[cell, 0], Motions[cell, 1]
    for i in range(t, AREA, THREADS):
        flow[i] = Edges[cell, i]
    lw.barrier()
    for _ in range(steps):
        for i in range(t, AREA, THREADS):
            y, x, own, inflow = i // SIDE, i % SIDE, flow[i], 0.0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    if (dx != 0 or dy != 0) and 0 <= y + dy < SIDE and 0 <= x + dx < SIDE:
                        rise = flow[i + dy * SIDE + dx] - own
                        inflow += rise * (0.5 + math.atan(rise * (dx * vx + dy * vy)) / math.pi)
            edge = Edges[cell, i]
            fresh[i] = own + SPREAD * inflow - PULL * edge * (own - edge)
        lw.barrier()
        for i in range(t, AREA, THREADS):
            flow[i] = fresh[i]
        lw.barrier()
    for i in range(t, AREA, THREADS):
        Out[cell, i] = flow[i]


# A series in the square of x, for atan(x) / x from 0 to 1.
ARCTANGENT = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: np.arctan(s**0.5) / s**0.5, 6, (0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(float32)
)


def _gradient_flow(edges: ndarray, motions: ndarray, out: ndarray, steps: int) -> None:
    """Two neighbours share one flux. The arctangent is a polynomial, since Numba's is scalar."""
    one, inside = float32(1), np.empty((3, AREA), float32)
    for side in range(3):
        for i in range(AREA):
            inside[side, i] = SPREAD if 0 <= i % SIDE + side - 1 < SIDE else 0
    for cell in prange(len(out)):
        flow, edge = out[cell], edges[cell]
        fluxes = np.zeros((4, SIDE + 1 + AREA), float32)
        for i in range(AREA):
            flow[i] = edge[i]
        for _ in range(steps):
            for way in range(4):
                dx, dy = (way - 2, 1) if way else (1, 0)
                speed = float32(dx) * motions[cell, 0] + float32(dy) * motions[cell, 1]
                ahead, flux, share = flow[dy * SIDE + dx :], fluxes[way, SIDE + 1 :], inside[dx + 1]
                for i in range(ahead.size):
                    rise = ahead[i] - flow[i]
                    z = abs(rise * speed)
                    near, series = one / z if z > one else z, float32(0)
                    for term in ARCTANGENT:
                        series = series * (near * near) + term
                    turn = near * series * float32(1 / math.pi)
                    turn = np.copysign(float32(0.5) - turn if z > one else turn, rise * speed)
                    flux[i] = share[i] * rise * (float32(0.5) + turn)
            for i in range(AREA):
                at = i + SIDE + 1
                gained = fluxes[0, at] + fluxes[1, at] + fluxes[2, at] + fluxes[3, at]
                lost = fluxes[0, at - 1] + fluxes[1, i + 2] + fluxes[2, i + 1] + fluxes[3, i]
                flow[i] += gained - lost - float32(PULL) * edge[i] * (flow[i] - edge[i])


@untuned(THREADS, threads_meet=True)
def gradient_flow(data: Data) -> Case:
    cells, steps = data.size((36, 10), (3, 2))
    edges, motions = data.uniform(0, 1, cells, AREA), data.uniform(-4, 4, cells, 2)
    arrays = (edges, motions, data.blank(cells, AREA))

    def reference() -> Any:
        flow = start = edges.astype(float64).reshape(cells, SIDE, SIDE)
        ways = np.arange(-1, 2)
        speeds = motions[:, 0, None, None] * ways + motions[:, 1, None, None] * ways[:, None]
        for _ in range(steps):
            padded = np.pad(flow, ((0, 0), (1, 1), (1, 1)), constant_values=np.nan)
            around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
            rises = np.nan_to_num(around - flow[..., None, None])
            gates = 0.5 + np.arctan(rises * speeds[:, None, None]) / np.pi
            flow = flow + SPREAD * (gates * rises).sum((3, 4)) - PULL * start * (flow - start)
        return flow

    return Case(
        arrays,
        [Launch(gradient_flow_kernel, (cells * THREADS,), *arrays, steps)],
        reference=reference,
        loops=partial(_gradient_flow, *arrays, steps),
    )


@lw.kernel
def disc_likelihoods_kernel(
    Frame: Tensor, Disc: Tensor, Places: Tensor, Priors: Tensor, Out: Tensor, n: int, points: int
) -> None:
    """A particle filter weighs each guess by how bright the disc of pixels around it is."""
    i = global_id(0)
    if i >= n:
        return
    height, width = Frame.shape
    cx, cy, evidence = round(Places[0, i]), round(Places[1, i]), 0.0
    for k in range(points):
        x, y = min(max(cx + Disc[k, 0], 0), width - 1), min(max(cy + Disc[k, 1], 0), height - 1)
        pixel = Frame[y, x]
        evidence += ((pixel - DARK) ** 2 - (pixel - BRIGHT) ** 2) / (2.0 * NOISE)
    Out[i] = Priors[i] * math.exp(evidence / points)


def _disc_likelihoods(
    frame: ndarray, disc: ndarray, places: ndarray, priors: ndarray, out: ndarray
) -> None:
    """The evidence is linear in the pixels' sum, and a disc away from the edges needs no clamps."""
    (height, width), flat, reach = frame.shape, frame.reshape(-1), 0
    offsets = np.empty(len(disc), uint32)
    for k in range(len(disc)):
        reach = max(reach, abs(disc[k, 0]), abs(disc[k, 1]))
    for k in range(len(disc)):
        offsets[k] = (disc[k, 1] + reach) * width + disc[k, 0] + reach
    slope, base = (BRIGHT - DARK) / (NOISE * len(disc)), (DARK**2 - BRIGHT**2) / (2 * NOISE)
    for i in prange(out.size):
        cx, cy, total = int(np.rint(places[0, i])), int(np.rint(places[1, i])), 0
        if reach <= cx < width - reach and reach <= cy < height - reach:
            corner = uint64((cy - reach) * width + cx - reach)
            for k in range(offsets.size):
                total += flat[corner + offsets[k]]
        else:
            for k in range(offsets.size):
                x, y = max(cx + disc[k, 0], 0), max(cy + disc[k, 1], 0)
                total += frame[min(y, height - 1), min(x, width - 1)]
        out[i] = priors[i] * np.exp(float32(slope * total + base))


@untuned(THREADS)
def disc_likelihoods(data: Data) -> Case:
    n, side = data.size((30_000, 256), (301, 23))
    square = np.mgrid[-4:5, -4:5].reshape(2, -1).T[:, ::-1]
    disc = aligned(square[np.hypot(*square.T) < 5].astype(int32))
    is_cell = np.hypot(*(np.indices((side, side)) - side / 2)) < side / 6
    noisy = np.where(is_cell, BRIGHT, DARK) + 12 * data.normal(side, side)
    frame = aligned(noisy.clip(0, 255).astype(uint8))
    places, priors = aligned(side * (0.5 + 0.17 * data.normal(2, n))), data.uniform(0.5, 1, n)
    arrays = (frame, disc, places, priors, data.blank(n))

    def reference() -> Any:
        x, y = (np.rint(places).astype(int)[:, :, None] + disc.T[:, None]).clip(0, side - 1)
        pixels = frame[y, x].astype(float64)
        return priors * np.exp(((pixels - DARK) ** 2 - (pixels - BRIGHT) ** 2).mean(1) / 2 / NOISE)

    return Case(
        arrays,
        [Launch(disc_likelihoods_kernel, (n,), *arrays, n, len(disc))],
        reference=reference,
        loops=partial(_disc_likelihoods, *arrays),
    )
