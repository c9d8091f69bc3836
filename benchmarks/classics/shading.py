"""Passes over a rendered frame: lights, ambient occlusion, soft shadows and tone mapping."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

SAMPLES, BIAS, RANGE = 16, 0.02, 0.5
EXPOSURE, GAMMA = 0.6, 1 / 2.2
BATCH = 1024


def _hills(data: Data, height: int, width: int) -> ndarray:
    """A smooth surface, from 0 to 1."""
    smooth = require("scipy.ndimage").gaussian_filter(data.normal(height, width), 4)
    return aligned((smooth - smooth.min()) / np.ptp(smooth))


@lw.kernel
def deferred_lights_kernel(
    Places: Tensor, Normals: Tensor, Lights: Tensor, Out: Tensor, height: int, width: int
) -> None:
    """Diffuse light on each pixel's surface. A light is a place, a reach and a colour."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    px, py, pz = Places[y, x, 0], Places[y, x, 1], Places[y, x, 2]
    nx, ny, nz = Normals[y, x, 0], Normals[y, x, 1], Normals[y, x, 2]
    red, green, blue = 0.0, 0.0, 0.0
    for k in range(len(Lights)):
        dx, dy, dz = Lights[k, 0] - px, Lights[k, 1] - py, Lights[k, 2] - pz
        square, reach = dx * dx + dy * dy + dz * dz, Lights[k, 3]
        if square < reach * reach:
            distance = math.sqrt(square)
            fade = 1.0 - distance / reach
            strength = max(dx * nx + dy * ny + dz * nz, 0.0) / distance * fade * fade
            red += strength * Lights[k, 4]
            green += strength * Lights[k, 5]
            blue += strength * Lights[k, 6]
    Out[y, x, 0], Out[y, x, 1], Out[y, x, 2] = red, green, blue


def _deferred_lights(places: ndarray, normals: ndarray, lights: ndarray, out: ndarray) -> None:
    """A row of pixels side by side, without the branch."""
    height, width, _ = out.shape
    for y in prange(height):
        p, n = np.empty((3, width), float32), np.empty((3, width), float32)
        sums = np.zeros((3, width), float32)
        for x in range(width):
            for c in range(3):
                p[c, x], n[c, x] = places[y, x, c], normals[y, x, c]
        for k in range(len(lights)):
            lx, ly, lz, scale = lights[k, 0], lights[k, 1], lights[k, 2], float32(1) / lights[k, 3]
            red, green, blue = lights[k, 4], lights[k, 5], lights[k, 6]
            for x in range(width):
                dx, dy, dz = lx - p[0, x], ly - p[1, x], lz - p[2, x]
                square = dx * dx + dy * dy + dz * dz
                inverse = float32(1) / np.sqrt(square)
                fade = max(float32(1) - square * inverse * scale, float32(0))
                facing = max(dx * n[0, x] + dy * n[1, x] + dz * n[2, x], float32(0))
                strength = facing * inverse * fade * fade
                sums[0, x] += strength * red
                sums[1, x] += strength * green
                sums[2, x] += strength * blue
        for x in range(width):
            for c in range(3):
                out[y, x, c] = sums[c, x]


def _lit(places: Any, normals: Any, lights: Any) -> Any:
    offsets = [lights[:, c] - places[..., c, None] for c in range(3)]
    distances = sum(offset * offset for offset in offsets) ** 0.5
    facing: Any = sum(offset * normals[..., c, None] for c, offset in enumerate(offsets))
    fades = (1 - distances / lights[:, 3]).clip(min=0)
    return (facing.clip(min=0) / distances * fades * fades) @ lights[:, 4:]


@untuned(16, 16)
def deferred_lights(data: Data) -> Case:
    height, width, count = data.size((270, 480, 32), (19, 37, 5))
    ground, (ys, xs) = 0.1 * _hills(data, height, width), np.indices((height, width)) / width
    upwards = np.dstack([*np.gradient(-ground, 1 / width)[::-1], np.ones_like(ground)])
    places = aligned(np.dstack([xs, ys, ground]).astype(float32))
    normals = aligned(upwards / np.linalg.norm(upwards, axis=2, keepdims=True))
    low, high = (0, 0, 0.12, 0.2, 0, 0, 0), (1, height / width, 0.2, 0.5, 1, 1, 1)
    lights = aligned(data.random.uniform(low, high, (count, 7)).astype(float32))
    arrays = (places, normals, lights, data.blank(height, width, 3))
    return Case(
        arrays,
        [Launch(deferred_lights_kernel, (width, height), *arrays, height, width)],
        reference=lambda: _lit(places, normals, lights.astype(float64)),
        loops=partial(_deferred_lights, *arrays),
        torch=lambda torch, places, normals, lights, out: _lit(places, normals, lights),
        fuses=True,
    )


@lw.kernel
def ambient_occlusion_kernel(
    Depths: Tensor, Offsets: Tensor, Out: Tensor, height: int, width: int
) -> None:
    """Darkens a pixel for each sample in front of it. The samples repeat every four pixels."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    depth, pattern, hidden = Depths[y, x], y % 4 * 4 + x % 4, 0.0
    for k in range(SAMPLES):
        sx = lw.clamp(x + int(Offsets[pattern, k, 0] / depth), 0, width - 1)
        sy = lw.clamp(y + int(Offsets[pattern, k, 1] / depth), 0, height - 1)
        gap = depth - Depths[sy, sx]
        if gap > BIAS:
            hidden += max(1.0 - gap / RANGE, 0.0)
    Out[y, x] = 1.0 - hidden / SAMPLES


def _ambient_occlusion(depths: ndarray, offsets: ndarray, out: ndarray) -> None:
    """A row at a time, with a loop of its own for the look-ups, so that the rest vectorises."""
    height, width = out.shape
    flat, spread = depths.ravel(), np.empty((4, SAMPLES, 2, width), float32)
    for row in prange(4):
        for k in range(SAMPLES):
            for x in range(width):
                for c in range(2):
                    spread[row, k, c, x] = offsets[4 * int(row) + x % 4, k, c]
    for y in prange(height):
        places, seen = np.empty(width, uint32), np.empty(width, float32)
        line, hidden = depths[y], np.zeros(width, float32)
        for k in range(SAMPLES):
            across, down = spread[int(y) % 4, k, 0], spread[int(y) % 4, k, 1]
            for x in range(width):
                sx = min(max(int32(x + int32(across[x] / line[x])), int32(0)), int32(width - 1))
                sy = int32(int32(y) + int32(down[x] / line[x]))
                places[x] = min(max(sy, int32(0)), int32(height - 1)) * width + sx
            for x in range(width):
                seen[x] = flat[places[x]]
            for x in range(width):
                gap = line[x] - seen[x]
                weight = max(float32(1) - gap / float32(RANGE), float32(0))
                hidden[x] += weight if gap > float32(BIAS) else float32(0)
        for x in range(width):
            out[y, x] = float32(1) - hidden[x] / float32(SAMPLES)


@untuned(16, 16)
def ambient_occlusion(data: Data) -> Case:
    height, width = data.size((270, 480), (19, 37))
    depths, offsets = (
        aligned(1 + _hills(data, height, width)),
        data.uniform(-16, 16, 16, SAMPLES, 2),
    )
    arrays = (depths, offsets, data.blank(height, width))

    def reference() -> Any:
        y, x = np.indices((height, width))
        steps = (offsets[y % 4 * 4 + x % 4] / depths[..., None, None]).astype(int)
        sx = (x[..., None] + steps[..., 0]).clip(0, width - 1)
        gaps = depths[..., None] - depths[(y[..., None] + steps[..., 1]).clip(0, height - 1), sx]
        return 1 - ((gaps > BIAS) * (1 - gaps / RANGE).clip(0)).mean(2)

    return Case(
        arrays,
        [Launch(ambient_occlusion_kernel, (width, height), *arrays, height, width)],
        reference=reference,
        loops=partial(_ambient_occlusion, *arrays),
        outliers=0.001,
    )


@lw.kernel
def shadow_filter_kernel(
    Places: Tensor, View: Tensor, Map: Tensor, Out: Tensor, height: int, width: int, side: int
) -> None:
    """Projects a surface into the light's view, and counts the nearby texels that it is before."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    seen = lw.local_array(4)
    for row in range(4):
        total = View[row, 3]
        for c in range(3):
            total += View[row, c] * Places[y, x, c]
        seen[row] = total
    u, v = math.floor(seen[0] / seen[3]), math.floor(seen[1] / seen[3])
    if u < 1 or u >= side - 1 or v < 1 or v >= side - 1:
        Out[y, x] = 1.0
        return
    depth, lit = seen[2] / seen[3] - BIAS, 0.0
    for dv in range(-1, 2):
        for du in range(-1, 2):
            if depth <= Map[v + dv, u + du]:
                lit += 1.0
    Out[y, x] = lit / 9.0


def _shadow_filter(places: ndarray, view: ndarray, texels: ndarray, out: ndarray) -> None:
    """Projects a whole row first, which vectorises."""
    height, width = out.shape
    side, flat = len(texels), texels.ravel()
    for y in prange(height):
        seen, line = np.empty((4, width), float32), places[y].ravel()
        for row in range(4):
            a, b, c, d = view[row, 0], view[row, 1], view[row, 2], view[row, 3]
            for x in range(width):
                seen[row, x] = d + a * line[3 * x] + b * line[3 * x + 1] + c * line[3 * x + 2]
        for row in range(3):
            for x in range(width):
                seen[row, x] /= seen[3, x]
        for x in range(width):
            u, v, depth = int32(seen[0, x]), int32(seen[1, x]), seen[2, x] - float32(BIAS)
            lit = 9
            if (min(u, v) >= 1) & (max(u, v) < side - 1):
                for dv in range(3):
                    first = uint64((v + dv - 1) * side + u - 1)
                    lit -= int(depth > flat[first]) + int(depth > flat[first + uint64(1)])
                    lit -= int(depth > flat[first + uint64(2)])
            out[y, x] = float32(lit) / float32(9)


@untuned(16, 16)
def shadow_filter(data: Data) -> Case:
    height, width, side = data.size((480, 640, 512), (19, 37, 24))
    ys, xs = np.indices((height, width)) / width
    places = aligned(np.dstack([xs, ys, _hills(data, height, width)]).astype(float32))
    view = np.array([[1.2, 0.3, 0.05, -0.1], [-0.3, 1.2, 0.05, 0.2], [0, 0, 1, 0], [0, 0.2, 0, 1]])
    view[:2] *= side
    texels = _hills(data, side, side)
    arrays = (places, view.astype(float32), texels, data.blank(height, width))

    def reference() -> Any:
        seen = places @ view[:, :3].T + view[:, 3]
        u, v = np.moveaxis(np.floor(seen[..., :2] / seen[..., 3:]).astype(int), 2, 0)
        inside = (np.minimum(u, v) >= 1) & (np.maximum(u, v) < side - 1)
        windows = np.lib.stride_tricks.sliding_window_view(texels, (3, 3))
        depths, shares = (seen[..., 2] / seen[..., 3] - BIAS)[inside], np.ones((height, width))
        near = windows[v[inside] - 1, u[inside] - 1]
        shares[inside] = (depths[:, None, None] <= near).mean((1, 2))
        return shares

    return Case(
        arrays,
        [Launch(shadow_filter_kernel, (width, height), *arrays, height, width, side)],
        reference=reference,
        loops=partial(_shadow_filter, *arrays),
        outliers=0.002,
    )


def _filmic(c: Any) -> Any:
    """Narkowicz's fit of the ACES curve."""
    return c * (2.51 * c + 0.03) / (c * (2.43 * c + 0.59) + 0.14)


@lw.kernel
def tone_map_kernel(Light: Tensor, Out: Tensor, n: int) -> None:
    """From linear RGB floats to RGBA bytes for a display."""
    i = global_id(0)
    if i >= n:
        return
    for c in range(3):
        mapped = lw.clamp(_filmic(EXPOSURE * Light[i, c]), 0.0, 1.0)
        Out[i, c] = int(255.0 * math.pow(mapped, GAMMA) + 0.5)
    Out[i, 3] = 255


def _tone_map(light: ndarray, out: ndarray) -> None:
    """The power has its own loop, so that the curve vectorises."""
    for batch in prange((len(out) + BATCH - 1) // BATCH):
        source, target = light[batch * BATCH : batch * BATCH + BATCH].ravel(), out[batch * BATCH :]
        mapped = np.empty(source.size, float32)
        for k in range(source.size):
            c = float32(EXPOSURE) * source[k]
            below = c * (float32(2.43) * c + float32(0.59)) + float32(0.14)
            curve = c * (float32(2.51) * c + float32(0.03)) / below
            mapped[k] = min(max(curve, float32(0)), float32(1))
        for k in range(source.size):
            mapped[k] = mapped[k] ** float32(GAMMA)
        for i in range(source.size // 3):
            for channel in range(3):
                target[i, channel] = int32(float32(255) * mapped[3 * i + channel] + float32(0.5))
            target[i, 3] = 255


@untuned(256)
def tone_map(data: Data) -> Case:
    n = data.size(640 * 360, 301)
    light = aligned(np.exp(1.5 * data.normal(n, 3) - 1))
    arrays = (light, data.blank(n, 4, dtype=uint8))

    def levels(light: Any) -> Any:
        return 255 * _filmic(EXPOSURE * light).clip(0, 1) ** GAMMA + 0.5

    def by_numpy(light: ndarray) -> Any:
        return np.pad(levels(light).astype(uint8), ((0, 0), (0, 1)), constant_values=255)

    def formula(torch: Any, light: Any, out: Any) -> Any:
        return torch.nn.functional.pad(levels(light).to(torch.uint8), (0, 1), value=255)

    return Case(
        arrays,
        [Launch(tone_map_kernel, (n,), *arrays, n)],
        reference=lambda: by_numpy(light.astype(float64)),
        loops=partial(_tone_map, *arrays),
        torch=formula,
        fuses=True,
        numpy=lambda: by_numpy(light),
        outliers=0.001,
    )
