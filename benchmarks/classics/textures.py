"""Shaders that look up textures: colour grading, temporal antialiasing and parallax mapping."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

SIDE = 17
FRESH = 0.1
LAYERS, TEXELS, PACKET = 24, 256, 64


def _mix(a: Any, b: Any, share: Any) -> Any:
    return a + share * (b - a)


@lw.kernel
def colour_grading_kernel(Image: Tensor, Table: Tensor, Out: Tensor, h: int, w: int) -> None:
    """Interpolates each colour in a cube of colours."""
    x, y = global_id(0), global_id(1)
    if x >= w or y >= h:
        return
    r = lw.clamp(Image[y, x, 0], 0.0, 1.0) * (SIDE - 1)
    g = lw.clamp(Image[y, x, 1], 0.0, 1.0) * (SIDE - 1)
    b = lw.clamp(Image[y, x, 2], 0.0, 1.0) * (SIDE - 1)
    i, j, k = min(int(r), SIDE - 2), min(int(g), SIDE - 2), min(int(b), SIDE - 2)
    for c in range(3):
        c00 = _mix(Table[k, j, i, c], Table[k, j, i + 1, c], r - i)
        c01 = _mix(Table[k, j + 1, i, c], Table[k, j + 1, i + 1, c], r - i)
        c10 = _mix(Table[k + 1, j, i, c], Table[k + 1, j, i + 1, c], r - i)
        c11 = _mix(Table[k + 1, j + 1, i, c], Table[k + 1, j + 1, i + 1, c], r - i)
        Out[y, x, c] = _mix(_mix(c00, c01, g - j), _mix(c10, c11, g - j), b - k)


def _colour_grading(image: ndarray, table: ndarray, out: ndarray) -> None:
    """Finds a row's cells first, which vectorises."""
    n, up, back = image.shape[1], uint64(3 * SIDE), uint64(3 * SIDE * SIDE)
    for y in prange(len(image)):
        line, target, cells, shares = image[y], out[y], np.empty(n, uint32), np.empty(n, float32)
        for x in range(n):
            level = min(max(line[x], float32(0)), float32(1)) * float32(SIDE - 1)
            cell = min(int32(level), int32(SIDE - 2))
            cells[x], shares[x] = cell, level - float32(cell)
        for pixel in range(n // 3):
            x = 3 * pixel
            r, g, b = shares[x], shares[x + 1], shares[x + 2]
            corner = uint64(3) * cells[x] + up * cells[x + 1] + back * cells[x + 2]
            for c in range(3):
                p = corner + uint64(c)
                q = p + uint64(3)
                c00 = table[p] + r * (table[q] - table[p])
                c01 = table[p + up] + r * (table[q + up] - table[p + up])
                p, q = p + back, q + back
                c10 = table[p] + r * (table[q] - table[p])
                c11 = table[p + up] + r * (table[q + up] - table[p + up])
                near, far = c00 + g * (c01 - c00), c10 + g * (c11 - c10)
                target[x + c] = near + b * (far - near)


@untuned(16, 16)
def colour_grading(data: Data) -> Case:
    h, w = data.size((270, 480), (13, 37))
    image, table = data.uniform(-0.05, 1.05, h, w, 3), data.uniform(0, 1, SIDE, SIDE, SIDE, 3)
    out = data.blank(h, w, 3)

    def reference() -> Any:
        cube = require("scipy.interpolate").RegularGridInterpolator
        return cube([np.linspace(0, 1, SIDE)] * 3, table)(image.clip(0, 1)[..., ::-1])

    def library(torch: Any, image: Any, table: Any, out: Any) -> Any:
        cubes = table.permute(3, 0, 1, 2).expand(h, -1, -1, -1, -1)
        places = (2 * image - 1)[:, None, None]
        graded = torch.nn.functional.grid_sample(cubes, places, "bilinear", "border", True)
        return graded[:, :, 0, 0].permute(0, 2, 1)

    return Case(
        (image, table, out),
        [Launch(colour_grading_kernel, (w, h), image, table, out, h, w)],
        reference=reference,
        loops=partial(_colour_grading, image.reshape(h, -1), table.ravel(), out.reshape(h, -1)),
        torch=library,
    )


@lw.kernel
def temporal_resolve_kernel(
    Frame: Tensor, History: Tensor, Motion: Tensor, Out: Tensor, h: int, w: int
) -> None:
    """Blends in where a pixel was, clamped to the colours that are around it now."""
    x, y = global_id(0), global_id(1)
    if x >= w or y >= h:
        return
    u = lw.clamp(x - Motion[y, x, 0], 0.0, w - 1.0)
    v = lw.clamp(y - Motion[y, x, 1], 0.0, h - 1.0)
    i, j = min(int(u), w - 2), min(int(v), h - 2)
    for c in range(3):
        low, high = Frame[y, x, c], Frame[y, x, c]
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                near = Frame[min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1), c]
                low, high = min(low, near), max(high, near)
        top = _mix(History[j, i, c], History[j, i + 1, c], u - i)
        bottom = _mix(History[j + 1, i, c], History[j + 1, i + 1, c], u - i)
        Out[y, x, c] = _mix(lw.clamp(_mix(top, bottom, v - j), low, high), Frame[y, x, c], FRESH)


def _temporal_resolve(frame: ndarray, history: ndarray, motion: ndarray, out: ndarray) -> None:
    """Gathers a row's history, and takes the bounds down the columns and then along the row."""
    h, n = frame.shape
    w = n // 3
    for y in prange(h):
        above, line, below, target = (
            frame[max(y - 1, 0)],
            frame[y],
            frame[min(y + 1, h - 1)],
            out[y],
        )
        lows, highs = np.empty(n + 6, float32), np.empty(n + 6, float32)
        corners, across, down = np.empty(w, uint32), np.empty(w, float32), np.empty(w, float32)
        moves = motion[y]
        for x in range(w):
            u = min(max(float32(x) - moves[2 * x], float32(0)), float32(w - 1))
            v = min(max(float32(y) - moves[2 * x + 1], float32(0)), float32(h - 1))
            i, j = min(int32(u), int32(w - 2)), min(int32(v), int32(h - 2))
            corners[x], across[x], down[x] = j * n + 3 * i, u - float32(i), v - float32(j)
        for x in range(w):
            corner, s, t = uint64(corners[x]), across[x], down[x]
            for c in range(3):
                p, q = corner + uint64(c), corner + uint64(n + c)
                top = history[p] + s * (history[p + uint64(3)] - history[p])
                bottom = history[q] + s * (history[q + uint64(3)] - history[q])
                target[3 * x + c] = top + t * (bottom - top)
        for k in range(n):
            a, b, d = above[k], line[k], below[k]
            lows[k + 3], highs[k + 3] = min(a, b, d), max(a, b, d)
        for c in range(3):
            lows[c], lows[n + 3 + c] = lows[c + 3], lows[n + c]
            highs[c], highs[n + 3 + c] = highs[c + 3], highs[n + c]
        for k in range(n):
            low = min(lows[k], lows[k + 3], lows[k + 6])
            past = min(max(target[k], low), max(highs[k], highs[k + 3], highs[k + 6]))
            target[k] = past + float32(FRESH) * (line[k] - past)


@untuned(16, 16)
def temporal_resolve(data: Data) -> Case:
    h, w = data.size((270, 480), (13, 37))
    frame, history = data.uniform(0, 1, h, w, 3), data.uniform(0, 1, h, w, 3)
    ys, xs = np.indices((h, w))
    motion = aligned(np.stack([4 * np.sin(ys / 9 + 1), 3 * np.cos(xs / 14)], 2).astype(float32))
    out = data.blank(h, w, 3)
    arrays = (frame, history, motion, out)

    def reference() -> Any:
        images, places = require("scipy.ndimage"), [ys - motion[..., 1], xs - motion[..., 0]]
        planes = history.transpose(2, 0, 1).astype(float64)
        past = np.dstack([images.map_coordinates(p, places, None, 1, "nearest") for p in planes])
        low, high = images.minimum_filter(frame, (3, 3, 1)), images.maximum_filter(frame, (3, 3, 1))
        return (1 - FRESH) * past.clip(low, high) + FRESH * frame

    rows = (frame.reshape(h, -1), history.ravel(), motion.reshape(h, -1), out.reshape(h, -1))
    return Case(
        arrays,
        [Launch(temporal_resolve_kernel, (w, h), *arrays, h, w)],
        reference=reference,
        loops=partial(_temporal_resolve, *rows),
    )


def _texel(Texture: Tensor, u: Any, v: Any) -> Any:
    return Texture[math.floor(v) & (TEXELS - 1), math.floor(u) & (TEXELS - 1)]


@lw.kernel
def parallax_mapping_kernel(
    Depths: Tensor, Albedo: Tensor, Rays: Tensor, Out: Tensor, h: int, w: int
) -> None:
    """Steps down through a surface's layers until under its relief. A ray is a texel and a step."""
    x, y = global_id(0), global_id(1)
    if x >= w or y >= h:
        return
    u, v, du, dv = Rays[y, x, 0], Rays[y, x, 1], Rays[y, x, 2], Rays[y, x, 3]
    layer, gap, before = 0, _texel(Depths, u, v), 1.0
    while gap > 0.0 and layer < LAYERS:
        u, v, layer, before = u + du, v + dv, layer + 1, gap
        gap = _texel(Depths, u, v) - layer / LAYERS
    back = gap / (gap - before)
    Out[y, x] = _texel(Albedo, u - back * du, v - back * dv) * (1.0 - (layer - back) / LAYERS)


def _parallax_mapping(depths: ndarray, albedo: ndarray, rays: ndarray, out: ndarray) -> None:
    """A packet of rays steps together, so that all but the look-ups vectorises."""

    def place(u: Any, v: Any) -> Any:
        row, column = int32(np.floor(v)) & (TEXELS - 1), int32(np.floor(u)) & (TEXELS - 1)
        return uint32(row * TEXELS + column)

    h, w = out.shape
    for y in prange(h):
        us, vs, dus = (
            np.empty(PACKET, float32),
            np.empty(PACKET, float32),
            np.empty(PACKET, float32),
        )
        dvs, layers = np.empty(PACKET, float32), np.empty(PACKET, float32)
        gaps, befores = np.empty(PACKET, float32), np.empty(PACKET, float32)
        places, found = np.empty(PACKET, uint32), np.empty(PACKET, float32)
        for first in range(0, w, PACKET):
            own, target = rays[y, first : first + PACKET], out[y, first:]
            for i in range(len(own)):
                us[i], vs[i], dus[i], dvs[i] = own[i, 0], own[i, 1], own[i, 2], own[i, 3]
                gaps[i] = 1
            for layer in range(LAYERS + 1):
                steps, level, above = float32(layer), float32(layer / LAYERS), int32(0)
                for i in range(len(own)):
                    places[i] = place(us[i] + steps * dus[i], vs[i] + steps * dvs[i])
                for i in range(len(own)):
                    found[i] = depths[places[i]]
                for i in range(len(own)):
                    gap = found[i] - level
                    old, before, reached = gaps[i], befores[i], layers[i]
                    gaps[i], befores[i] = gap if old > 0 else old, old if old > 0 else before
                    layers[i], above = steps if old > 0 else reached, int32(above + (old > 0))
                if not above:
                    break
            for i in range(len(own)):
                hit = layers[i] - gaps[i] / (gaps[i] - befores[i])
                places[i] = place(us[i] + hit * dus[i], vs[i] + hit * dvs[i])
                found[i] = float32(1) - hit * float32(1 / LAYERS)
            for i in range(len(own)):
                target[i] = albedo[places[i]] * found[i]


@untuned(16, 16)
def parallax_mapping(data: Data) -> Case:
    h, w = data.size((200, 320), (13, 37))
    waves = np.sin(np.arange(TEXELS) * 8 * math.pi / TEXELS)
    depths = aligned(
        data.uniform(0.48, 0.52, TEXELS, TEXELS) + float32(0.4 * np.outer(waves, waves))
    )
    albedo, (ys, xs) = data.uniform(0.2, 1, TEXELS, TEXELS), np.indices((h, w))
    parts = [0.9 * xs + 0.1 * ys, 1.1 * ys - 0.2 * xs, xs / w - 0.5, 0.2 + ys / h]
    rays = aligned(np.stack(parts, 2).astype(float32) + data.uniform(0, 0.01, h, w, 4))
    out = data.blank(h, w)

    def reference() -> Any:
        def sample(texture: ndarray, layers: Any) -> Any:
            places = (
                np.floor(rays[..., :2] + layers[..., None] * rays[..., 2:]).astype(int) % TEXELS
            )
            return texture[places[..., 1], places[..., 0]]

        layers = np.arange(LAYERS + 1.0)[:, None, None]
        gaps = sample(depths, layers) - layers / LAYERS
        under = (gaps <= 0).argmax(0)
        after, before = gaps[under, ys, xs], gaps[under - 1, ys, xs]
        hits = under - after / (after - before)
        return sample(albedo, hits) * (1 - hits / LAYERS)

    return Case(
        (depths, albedo, rays, out),
        [Launch(parallax_mapping_kernel, (w, h), depths, albedo, rays, out, h, w)],
        reference=reference,
        loops=partial(_parallax_mapping, depths.ravel(), albedo.ravel(), rays, out),
        outliers=0.005,
    )
