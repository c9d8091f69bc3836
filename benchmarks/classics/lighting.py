"""Passes of a game's frame: the lights of each tile, the sky's harmonics, and smoothed edges."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import (
    CORES,
    Case,
    Data,
    Launch,
    global_id,
    prange,
    tuned,
    untuned,
)
from benchmarks.harness import aligned, require
from lanewise import Tensor

TILE, WORDS, WARP = 16, 32, 32
# The factors of the spherical harmonics up to the second degree.
FACTORS = (0.2820948, *[0.4886025] * 3, 1.0925484, 1.0925484, 0.3153916, 1.0925484, 0.5462742)
RED, GREEN, BLUE = 0.299, 0.587, 0.114
FAINT, CONTRAST, REACH = 0.0312, 0.125, 8.0


@lw.kernel
def light_culling_kernel(Depths: Tensor, Lights: Tensor, Out: Tensor, focal: float, n: int) -> None:
    """A block for each tile sets a bit for each light whose sphere may touch the tile's frustum."""
    x, y, t = global_id(0), global_id(1), lw.local_id(1) * TILE + lw.local_id(0)
    column, row, (height, width) = lw.program_id(0), lw.program_id(1), Depths.shape
    bounds, masks = lw.shared_memory(2, dtype=lw.Int32), lw.shared_memory(WORDS, dtype=lw.UInt32)
    if t == 0:
        bounds[0], bounds[1] = 0x7F7FFFFF, 0
    if t < WORDS:
        masks[t] = 0
    lw.barrier()
    if x < width and y < height:
        # Positive floats are ordered as their bits are.
        bits = lw.bitcast(Depths[y, x], lw.Int32)
        lw.atomic_min(bounds, bits)
        lw.atomic_max(bounds + 1, bits)
    lw.barrier()
    near, far = lw.bitcast(bounds[0], lw.Float32), lw.bitcast(bounds[1], lw.Float32)
    left, top = (column * TILE - 0.5 * width) / focal, (row * TILE - 0.5 * height) / focal
    right, bottom = left + TILE / focal, top + TILE / focal
    for k in range(t, n, TILE * TILE):
        lx, ly, lz, radius = Lights[k, 0], Lights[k, 1], Lights[k, 2], Lights[k, 3]
        if (
            lz + radius > near
            and lz - radius < far
            and (left * lz - lx) * lw.rsqrt(1.0 + left * left) < radius
            and (lx - right * lz) * lw.rsqrt(1.0 + right * right) < radius
            and (top * lz - ly) * lw.rsqrt(1.0 + top * top) < radius
            and (ly - bottom * lz) * lw.rsqrt(1.0 + bottom * bottom) < radius
        ):
            masks[k // 32] |= 1 << k % 32
    lw.barrier()
    if t < WORDS:
        Out[row, column, t] = masks[t]


def _light_culling(depths: ndarray, lights: ndarray, out: ndarray, focal: float) -> None:
    """Takes the depths' bits. A row or a column of tiles shares the tests of its two planes."""
    (height, width), (rows, columns, _) = depths.shape, out.shape
    spheres, sides = np.zeros((4, 32 * WORDS), float32), np.empty((columns + rows, WORDS), uint32)
    for k in range(len(lights)):
        for axis in range(4):
            spheres[axis, k] = lights[k, axis]
    lz, radii = spheres[2], spheres[3]
    for band in prange(columns + rows):
        start = band * TILE - width / 2 if band < columns else (band - columns) * TILE - height / 2
        low, high = float32(start / focal), float32((start + TILE) / focal)
        below, above = np.sqrt(float32(1) + low * low), np.sqrt(float32(1) + high * high)
        across = spheres[int(band >= columns)]
        for word in range(WORDS):
            mask = uint32(0)
            for bit in range(32):
                at = 32 * word + bit
                is_past = low * lz[at] - across[at] < radii[at] * below
                is_before = across[at] - high * lz[at] < radii[at] * above
                mask = uint32(mask | uint32(is_past & is_before) << uint32(bit))
            sides[band, word] = mask
    for row in prange(rows):
        least, most = np.full(columns * TILE, 0x7F7FFFFF, int32), np.zeros(columns * TILE, int32)
        for y in range(row * TILE, min(row * TILE + TILE, height)):
            line = depths[y]
            for x in range(width):
                least[x], most[x] = min(least[x], line[x]), max(most[x], line[x])
        for column in range(columns):
            nearest, farthest = int32(0x7F7FFFFF), int32(0)
            for x in range(TILE):
                nearest = min(nearest, least[column * TILE + x])
                farthest = max(farthest, most[column * TILE + x])
            near, far = int32(nearest).view(float32), int32(farthest).view(float32)
            for word in range(WORDS):
                mask, candidates = uint32(0), sides[column, word] & sides[columns + row, word]
                if candidates:
                    for bit in range(32):
                        at = 32 * word + bit
                        touches = (lz[at] + radii[at] > near) & (lz[at] - radii[at] < far)
                        mask = uint32(mask | uint32(touches) << uint32(bit))
                out[row, column, word] = mask & candidates


@untuned(TILE, TILE, threads_meet=True)
def light_culling(data: Data) -> Case:
    height, width, n = data.size((1080, 1920, 1000), (37, 53, 301))
    rows, columns, focal = -(-height // TILE), -(-width // TILE), 0.9 * width
    y, x = np.indices((height, width)) / width
    hills = 25 + 12 * np.sin(9 * x) * np.cos(7 * y) + 8 * (np.sin(40 * x + 11 * y) > 0.6)
    depths, z = aligned(hills.astype(float32)), data.uniform(5, 50, n)
    places = [z * data.uniform(-0.6, 0.6, n), z * data.uniform(-0.35, 0.35, n), z]
    lights = aligned(np.stack([*places, data.uniform(0.5, 3, n)], 1))
    out = data.blank(rows, columns, WORDS, dtype=uint32)

    def reference() -> Any:
        padding = ((0, rows * TILE - height), (0, columns * TILE - width))
        tiles = np.pad(depths, padding, "edge").reshape(rows, TILE, columns, TILE, 1)
        lx, ly, lz, radii = lights.astype(float64).T

        def between(across: ndarray, count: int, size: int) -> Any:
            angles = np.arctan2(np.arange(count + 1)[:, None] * TILE - size / 2, focal)
            distances = across * np.cos(angles) - lz * np.sin(angles)
            return (distances[:-1] > -radii) & (distances[1:] < radii)

        touches = (lz + radii > tiles.min((1, 3))) & (lz - radii < tiles.max((1, 3)))
        touches &= between(lx, columns, width) & between(ly, rows, height)[:, None]
        touches = np.pad(touches, ((0, 0), (0, 0), (0, 32 * WORDS - n)))
        return np.packbits(touches, -1, "little").view(uint32)

    return Case(
        (depths, lights, out),
        [Launch(light_culling_kernel, (width, height), depths, lights, out, focal, n)],
        reference=reference,
        loops=partial(_light_culling, depths.view(int32), lights, out, focal),
        outliers=1e-4,
    )


@lw.kernel
def sky_harmonics_kernel(Sky: Tensor, Axes: Tensor, Out: Tensor, side: int) -> None:
    """Projects a cube map on nine harmonics. A face's axes are its right, its down and its out."""
    column, row, face = global_id(0), global_id(1), global_id(2)
    u, v = (2.0 * column + 1.0) / side - 1.0, (2.0 * row + 1.0) / side - 1.0
    shrink = lw.rsqrt(1.0 + u * u + v * v)
    x = (u * Axes[face, 0, 0] + v * Axes[face, 1, 0] + Axes[face, 2, 0]) * shrink
    y = (u * Axes[face, 0, 1] + v * Axes[face, 1, 1] + Axes[face, 2, 1]) * shrink
    z = (u * Axes[face, 0, 2] + v * Axes[face, 1, 2] + Axes[face, 2, 2]) * shrink
    solid_angle = 4.0 * shrink * shrink * shrink / (side * side)
    is_inside = column < side and row < side
    harmonics = (1.0, y, z, x, x * y, y * z, 3.0 * z * z - 1.0, x * z, x * x - y * y)
    for channel in range(3):
        light = Sky[face, row, column, channel] * solid_angle if is_inside else 0.0
        for k in range(9):
            total, offset = light * FACTORS[k] * harmonics[k], WARP // 2
            while offset > 0:
                total += lw.simd_shuffle_down(total, offset)
                offset //= 2
            if lw.simd_lane_id() == 0:
                lw.atomic_add(Out + 3 * k + channel, total)


def _sky_harmonics(sky: ndarray, axes: ndarray, out: ndarray, cores: int) -> None:
    """A row's directions serve its three channels, each of which has nine sums in registers."""
    side, one = sky.shape[1], float32(1)
    step, sums = float32(2 / side), np.zeros((cores, 3, 32))
    for part in prange(cores):
        rays, lights = np.empty((3, side), float32), np.empty((3, side), float32)
        for line in range(6 * side * part // cores, 6 * side * (part + 1) // cores):
            face, texels = axes[line // side], sky[line // side, line % side].reshape(-1)
            v = (float32(line % side) + float32(0.5)) * step - one
            ox, oy = v * face[1, 0] + face[2, 0], v * face[1, 1] + face[2, 1]
            oz, rx, ry, rz = v * face[1, 2] + face[2, 2], face[0, 0], face[0, 1], face[0, 2]
            for i in range(side):
                u = (float32(int32(i)) + float32(0.5)) * step - one
                shrink = one / np.sqrt(one + u * u + v * v)
                rays[0, i], rays[1, i] = (u * rx + ox) * shrink, (u * ry + oy) * shrink
                rays[2, i], angle = (u * rz + oz) * shrink, step * step * shrink * shrink * shrink
                for channel in range(3):
                    lights[channel, i] = angle * texels[3 * i + channel]
            for channel in range(3):
                w = wx = wy = wz = xy = yz = zz = xz = split = float32(0)
                for i in range(side):
                    x, y, z, light = rays[0, i], rays[1, i], rays[2, i], lights[channel, i]
                    lx, ly, lz = light * x, light * y, light * z
                    w, wx, wy, wz, split = w + light, wx + lx, wy + ly, wz + lz, split + lx * x
                    xy, yz, zz, xz = xy + lx * y, yz + ly * z, zz + lz * z, xz + lx * z
                zonal, split = float32(3) * zz - w, split + split + zz - w
                for k, total in enumerate((w, wy, wz, wx, xy, yz, zonal, xz, split)):
                    sums[part, channel, k] += total
    for k, factor in enumerate(FACTORS):
        for channel in range(3):
            for copy in range(cores):
                out[k, channel] += factor * sums[copy, channel, k]


@tuned(16, 16, 1, threads_meet=True)
def sky_harmonics(data: Data) -> Case:
    side = data.size(384, 19)
    frames = [sign * np.roll(np.eye(3), turn, 1) for turn in range(3) for sign in (1, -1)]
    axes, centres = aligned(np.array(frames, float32)), (2 * np.arange(side) + 1) / side - 1
    plane = np.stack([*np.meshgrid(centres, centres), np.ones((side, side))], -1)
    rays = plane @ axes[:, None]
    lengths = np.linalg.norm(rays, axis=-1, keepdims=True)
    glow = np.exp(rays / lengths @ data.normal(3, 3) + 1.5 * rays / lengths * rays[..., ::-1])
    sky = aligned(glow.astype(float32) * data.uniform(0.5, 1, 6, side, side, 3))
    arrays = (sky, axes, data.zeros(9, 3))

    def reference() -> Any:
        x, y, z = (rays / lengths).reshape(-1, 3).T
        harmonic, terms = require("scipy.special").sph_harm_y, []
        for degree in range(3):
            for order in range(-degree, degree + 1):
                wave = harmonic(degree, abs(order), np.arccos(z), np.arctan2(y, x))
                factor = (-1) ** order * math.sqrt(2) if order else 1
                terms.append(factor * (wave.imag if order < 0 else wave.real))
        return np.stack(terms) @ (sky * 4 / side**2 / lengths**3).reshape(-1, 3)

    return Case(
        arrays,
        [Launch(sky_harmonics_kernel, (side, side, 6), *arrays, side)],
        reference=reference,
        loops=partial(_sky_harmonics, *arrays, CORES),
    )


def _luma(Image: Tensor, x: Any, y: Any) -> Any:
    x, y = min(max(x, 0), Image.shape[1] - 1), min(max(y, 0), Image.shape[0] - 1)
    return RED * Image[y, x, 0] + GREEN * Image[y, x, 1] + BLUE * Image[y, x, 2]


def _sample(Image: Tensor, x: Any, y: Any, channel: Any) -> Any:
    height, width, _ = Image.shape
    x, y = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0)
    i, j = min(int(y), height - 2), min(int(x), width - 2)
    fx, fy = x - j, y - i
    upper = Image[i, j, channel] * (1.0 - fx) + Image[i, j + 1, channel] * fx
    lower = Image[i + 1, j, channel] * (1.0 - fx) + Image[i + 1, j + 1, channel] * fx
    return upper * (1.0 - fy) + lower * fy


@lw.kernel
def fxaa_kernel(Image: Tensor, Out: Tensor, height: int, width: int) -> None:
    """Blurs along an edge with four taps, or with two if four leave the local range of luma."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    nw, ne, own = _luma(Image, x - 1, y - 1), _luma(Image, x + 1, y - 1), _luma(Image, x, y)
    sw, se = _luma(Image, x - 1, y + 1), _luma(Image, x + 1, y + 1)
    low, high = min(own, nw, ne, sw, se), max(own, nw, ne, sw, se)
    if high - low < max(FAINT, CONTRAST * high):
        for c in range(3):
            Out[y, x, c] = Image[y, x, c]
        return
    dx, dy = sw + se - nw - ne, nw + sw - ne - se
    scale = 1.0 / (min(abs(dx), abs(dy)) + max((nw + ne + sw + se) / 32.0, 1.0 / 128.0))
    dx, dy = lw.clamp(dx * scale, -REACH, REACH), lw.clamp(dy * scale, -REACH, REACH)
    two, four = lw.local_array(3), lw.local_array(3)
    for c in range(3):
        inner = _sample(Image, x - dx / 6, y - dy / 6, c)
        inner += _sample(Image, x + dx / 6, y + dy / 6, c)
        outer = _sample(Image, x - dx / 2, y - dy / 2, c)
        outer += _sample(Image, x + dx / 2, y + dy / 2, c)
        two[c], four[c] = 0.5 * inner, 0.25 * (inner + outer)
    luma = RED * four[0] + GREEN * four[1] + BLUE * four[2]
    for c in range(3):
        Out[y, x, c] = two[c] if luma < low or luma > high else four[c]


def _fxaa(image: ndarray, out: ndarray, cores: int) -> None:
    """Copies a row and marks its edges in vectors, from three rows of luma, and then mends them."""
    (height, width, _), flat = image.shape, image.reshape(-1)
    zero, one, reach, pitch = float32(0), float32(1), float32(REACH), uint64(3 * image.shape[1])
    for part in prange(cores):
        first, end = height * part // cores, height * (part + 1) // cores
        lumas, marks = np.empty((3, width + 2), float32), np.zeros(width // 8 * 8 + 8, uint8)
        eights, taps = marks.view(uint64), np.empty((4, 3), float32)
        for y in range(first - 2, end):
            up, mid, down = lumas[(y + 2) % 3], lumas[(y + 3) % 3], lumas[(y + 4) % 3]
            line = image[min(max(y + 1, 0), height - 1)].reshape(-1)
            for x in range(width):
                r, g, b = line[3 * x], line[3 * x + 1], line[3 * x + 2]
                down[x + 1] = float32(RED) * r + float32(GREEN) * g + float32(BLUE) * b
            down[0], down[width + 1] = down[1], down[width]
            if y < first:
                continue
            line, target = image[y].reshape(-1), out[y].reshape(-1)
            for x in range(3 * width):
                target[x] = line[x]
            for x in range(width):
                around = (mid[x + 1], up[x], up[x + 2], down[x], down[x + 2])
                low, high = min(around), max(around)
                marks[x] = high - low >= max(float32(FAINT), float32(CONTRAST) * high)
            for eight in range(eights.size):
                for x in range(8 * eight, 8 * eight + 8 * (eights[eight] != 0)):
                    if not marks[x]:
                        continue
                    own, nw, ne, sw, se = mid[x + 1], up[x], up[x + 2], down[x], down[x + 2]
                    dx, dy = sw + se - nw - ne, nw + sw - ne - se
                    floor = max((nw + ne + sw + se) / float32(32), float32(1 / 128))
                    scale = one / (min(abs(dx), abs(dy)) + floor)
                    dx = min(max(dx * scale, -reach), reach)
                    dy = min(max(dy * scale, -reach), reach)
                    for k, along in enumerate((-1 / 6, 1 / 6, -0.5, 0.5)):
                        px = min(max(float32(x) + float32(along) * dx, zero), float32(width - 1))
                        py = min(max(float32(y) + float32(along) * dy, zero), float32(height - 1))
                        i, j = min(int(py), height - 2), min(int(px), width - 2)
                        fx, fy = px - float32(j), py - float32(i)
                        for c in range(3):
                            at, on = uint64(3 * (i * width + j) + c), uint64(3)
                            upper = flat[at] * (one - fx) + flat[at + on] * fx
                            lower = flat[at + pitch] * (one - fx) + flat[at + pitch + on] * fx
                            taps[k, c] = upper + fy * (lower - upper)
                    luma = zero
                    for c, weight in enumerate((RED, GREEN, BLUE)):
                        inner, outer = taps[0, c] + taps[1, c], taps[2, c] + taps[3, c]
                        taps[0, c], taps[1, c] = inner / float32(2), (inner + outer) / float32(4)
                        luma += float32(weight) * taps[1, c]
                    fits = min(own, nw, ne, sw, se) <= luma <= max(own, nw, ne, sw, se)
                    for c in range(3):
                        target[3 * x + c] = taps[int(fits), c]


@untuned(16, 16)
def fxaa(data: Data) -> Case:
    height, width, discs = data.size((480, 640, 60), (21, 37, 5))
    y, x = np.indices((height, width))
    scene = np.full((height, width, 3), 0.3, float32)
    for cx, cy, size, *colour in data.uniform(0, 1, discs, 6):
        scene[np.hypot(x - cx * width, y - cy * height) < (0.03 + 0.1 * size) * width] = colour
    image = aligned(scene + data.uniform(0, 0.02, height, width, 3))
    arrays = (image, data.blank(height, width, 3))

    def reference() -> Any:
        planes, weights = image.astype(float64).transpose(2, 0, 1), np.array([RED, GREEN, BLUE])
        padded = np.pad(image @ weights, 1, "edge")
        corners = ((1, 1), (0, 0), (0, 2), (2, 0), (2, 2))
        lumas = np.stack([padded[i : i + height, j : j + width] for i, j in corners])
        way = np.tensordot([[0, 1, -1, 1, -1], [0, -1, -1, 1, 1]], lumas, 1)
        way = (way / (abs(way).min(0) + (lumas[1:].mean(0) / 8).clip(1 / 128))).clip(-REACH, REACH)
        sample = partial(require("scipy.ndimage").map_coordinates, order=1, mode="nearest")
        places = [np.stack([y, x]) + along * way for along in (-1 / 6, 1 / 6, -0.5, 0.5)]
        taps = np.array([np.stack([sample(each, at) for each in planes], -1) for at in places])
        low, high, luma = lumas.min(0), lumas.max(0), taps.mean(0) @ weights
        fits, is_flat = (low <= luma) & (luma <= high), high - low < (CONTRAST * high).clip(FAINT)
        choices = [is_flat[..., None], fits[..., None]]
        return np.select(choices, [image, taps.mean(0)], taps[:2].mean(0))

    return Case(
        arrays,
        [Launch(fxaa_kernel, (width, height), *arrays, height, width)],
        reference=reference,
        loops=partial(_fxaa, *arrays, CORES),
        outliers=1e-4,
    )
