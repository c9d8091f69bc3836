"""Pictures made from many samples a pixel: smoothing, stereo matching and rays through a volume."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int16, int32, int64, ndarray, uint8, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

RADIUS = 2
WINDOW = 2 * RADIUS + 1
SPACE_FALLOFF, RANGE_FALLOFF = 1 / (2 * 1.5**2), 1 / (2 * 30.0**2)
DISPARITIES = 16
DENSITY, CLEAR = 0.25, 0.05


def _clamp(index: Any, size: Any) -> Any:
    return min(max(index, 0), size - 1)


def _edged(torch: Any, image: Any, left: int) -> Any:
    """Repeats the edges. `torch.compile` stores this, where it would gather from a padding."""
    image = torch.cat([image[:1].expand(RADIUS, -1), image, image[-1:].expand(RADIUS, -1)])
    return torch.cat([image[:, :1].expand(-1, left), image, image[:, -1:].expand(-1, RADIUS)], 1)


@lw.kernel
def bilateral_kernel(In: Tensor, Out: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    centre = float(In[y * width + x])
    total, weights = 0.0, 0.0
    for dy in range(-RADIUS, RADIUS + 1):
        for dx in range(-RADIUS, RADIUS + 1):
            value = float(In[_clamp(y + dy, height) * width + _clamp(x + dx, width)])
            change = value - centre
            weight = lw.exp(-(dx * dx + dy * dy) * SPACE_FALLOFF - change * change * RANGE_FALLOFF)
            total += weight * value
            weights += weight
    Out[y * width + x] = total / weights


def _bilateral(image: ndarray, table: ndarray, out: ndarray) -> None:
    """Looks a weight up by its place in the window and the difference of two bytes."""
    height, width = image.shape
    for y in prange(height):
        lines = np.empty((WINDOW, width + 2 * RADIUS), uint8)
        for dy in range(WINDOW):
            row, line = image[min(max(y + dy - RADIUS, 0), height - 1)], lines[dy]
            for x in range(width):
                line[x + RADIUS] = row[x]
            for x in range(RADIUS):
                line[x], line[width + RADIUS + x] = row[0], row[width - 1]
        for x in range(width):
            shift = 255 - int64(image[y, x])
            total, weights = float32(0), float32(0)
            for dy in range(WINDOW):
                for dx in range(WINDOW):
                    value = lines[dy, x + dx]
                    weight = table[(dy * WINDOW + dx) * 512 + shift + value]
                    total += weight * float32(value)
                    weights += weight
            out[y, x] = total / weights


@tuned(16, 16)
def bilateral(data: Data) -> Case:
    height, width = size = data.size((480, 640), (19, 75))
    image, out = data.integers(256, *size, dtype=uint8), data.blank(*size)
    falloffs = SPACE_FALLOFF * ((np.indices((WINDOW, WINDOW)) - RADIUS) ** 2).sum(0)
    table = np.exp(-falloffs[..., None] - RANGE_FALLOFF * (np.arange(512) - 255) ** 2)

    def by_windows() -> Any:
        edged = np.pad(image, RADIUS, "edge").astype(float64)
        windows = np.lib.stride_tricks.sliding_window_view(edged, (WINDOW, WINDOW))
        weights = np.exp(-falloffs - RANGE_FALLOFF * (windows - image[..., None, None]) ** 2)
        return np.average(windows, (2, 3), weights)

    def library(torch: Any, image: Any, out: Any) -> Any:
        centre = image.float()
        edged = _edged(torch, centre, RADIUS)
        total, weights = 0.0, 0.0
        for dy in range(WINDOW):
            for dx in range(WINDOW):
                value = edged[dy : dy + height, dx : dx + width]
                falloff = SPACE_FALLOFF * ((dx - RADIUS) ** 2 + (dy - RADIUS) ** 2)
                weight = torch.exp(-falloff - RANGE_FALLOFF * (value - centre) ** 2)
                total, weights = total + weight * value, weights + weight
        return total / weights

    return Case(
        (image, out),
        [Launch(bilateral_kernel, (width, height), image.ravel(), out.ravel(), width, height)],
        reference=by_windows,
        loops=partial(_bilateral, image, table.astype(float32).ravel(), out),
        torch=library,
        fuses=True,
    )


@lw.kernel
def stereo_kernel(Left: Tensor, Right: Tensor, Out: Tensor, width: int, height: int) -> None:
    """The shift at which a window has the least sum of absolute differences."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    least, best = 1 << 30, 0
    for shift in range(DISPARITIES):
        cost = 0
        for dy in range(-RADIUS, RADIUS + 1):
            row = _clamp(y + dy, height) * width
            for dx in range(-RADIUS, RADIUS + 1):
                left = Left[row + _clamp(x + dx, width)]
                cost += abs(left - Right[row + _clamp(x + dx - shift, width)])
        if cost < least:
            least, best = cost, shift
    Out[y * width + x] = best


def _stereo(left: ndarray, right: ndarray, out: ndarray, cores: int) -> None:
    """Keeps the sums down each column for each shift, as the window slides down."""
    height, width = left.shape
    span = width + 2 * RADIUS
    for part in prange(cores):
        first, end = height * part // cores, height * (part + 1) // cores
        lines = np.empty((2, span + DISPARITIES), uint8)
        kept = np.zeros((WINDOW, DISPARITIES, span), uint8)
        columns, keys = np.zeros((DISPARITIES, span), int16), np.empty(width, int32)
        for y in range(first - 2 * RADIUS, end):
            source = min(max(y + RADIUS, 0), height - 1)
            for side in range(2):
                row, line = (right if side else left)[source], lines[side]
                for x in range(width):
                    line[x + RADIUS + DISPARITIES] = row[x]
                for x in range(RADIUS + DISPARITIES):
                    line[x] = row[0]
                for x in range(RADIUS):
                    line[width + RADIUS + DISPARITIES + x] = row[width - 1]
            for x in range(width):
                keys[x] = 1 << 30
            for shift in range(DISPARITIES):
                a, b = lines[0, DISPARITIES:], lines[1, DISPARITIES - shift :]
                old, sums = kept[y % WINDOW, shift], columns[shift]
                for x in range(span):
                    difference = uint8(max(a[x], b[x]) - min(a[x], b[x]))
                    sums[x] += int16(difference) - int16(old[x])
                    old[x] = difference
                for x in range(width):
                    cost = int16(0)
                    for dx in range(WINDOW):
                        cost = int16(cost + sums[x + dx])
                    keys[x] = min(keys[x], int32(cost * DISPARITIES + shift))
            if y >= first:
                new = out[y]
                for x in range(width):
                    new[x] = keys[x] % DISPARITIES


@tuned(32, 8)
def stereo(data: Data) -> Case:
    height, width = size = data.size((480, 640), (19, 75))
    left, right = data.integers(256, *size, dtype=uint8), data.integers(256, *size, dtype=uint8)
    out = data.blank(*size, dtype=uint8)
    margins = ((RADIUS, RADIUS), (RADIUS + DISPARITIES, RADIUS))
    span = width + 2 * RADIUS

    def by_filter() -> Any:
        a, b = (np.pad(each, margins, "edge") for each in (left, right))
        gaps = [abs(a.astype(int32) - np.roll(b, shift, 1)) for shift in range(DISPARITIES)]
        costs = require("scipy.ndimage").correlate(gaps, np.ones((1, WINDOW, WINDOW)))
        return costs.argmin(0)[RADIUS:-RADIUS, RADIUS + DISPARITIES : -RADIUS]

    def library(torch: Any, left: Any, right: Any, out: Any) -> Any:
        a, b = (_edged(torch, each.int(), RADIUS + DISPARITIES) for each in (left, right))
        keys = torch.full(size, 1 << 30, dtype=torch.int32)
        for shift in range(DISPARITIES):
            gaps = (a[:, DISPARITIES:] - b[:, DISPARITIES - shift :][:, :span]).abs()
            columns: Any = sum(gaps[dy : dy + height] for dy in range(WINDOW))
            cost = sum(columns[:, dx : dx + width] for dx in range(WINDOW))
            keys = keys.minimum(cost * DISPARITIES + shift)
        return (keys & DISPARITIES - 1).byte()

    flat = (left.ravel(), right.ravel(), out.ravel())
    return Case(
        (left, right, out),
        [Launch(stereo_kernel, (width, height), *flat, width, height)],
        reference=by_filter,
        loops=partial(_stereo, left, right, out, CORES),
        torch=library,
        fuses=True,
    )


def _mix(a: Any, b: Any, share: Any) -> Any:
    return a + share * (b - a)


@lw.kernel
def volume_render_kernel(
    Volume: Tensor, Out: Tensor, side: int, width: int, height: int, steps: int
) -> None:
    """A ray gathers light, front to back, until it leaves the volume or little gets through."""
    px, py = global_id(0), global_id(1)
    if px >= width or py >= height:
        return
    u, v = (px + 0.5) / width - 0.5, (py + 0.5) / height - 0.5
    light, through = 0.0, 1.0
    for step in range(steps):
        depth = (step + 0.5) / steps
        spread = 0.7 + 0.6 * depth
        x, y = (0.5 + u * spread) * (side - 1), (0.5 + v * spread) * (side - 1)
        z = depth * (side - 1)
        if x < 0.0 or x >= side - 1 or y < 0.0 or y >= side - 1:
            break
        i, j, k = int(x), int(y), int(z)
        fx, fy, fz = x - i, y - j, z - k
        a = _mix(Volume[k, j, i], Volume[k, j, i + 1], fx)
        b = _mix(Volume[k, j + 1, i], Volume[k, j + 1, i + 1], fx)
        c = _mix(Volume[k + 1, j, i], Volume[k + 1, j, i + 1], fx)
        d = _mix(Volume[k + 1, j + 1, i], Volume[k + 1, j + 1, i + 1], fx)
        sample = _mix(_mix(a, b, fy), _mix(c, d, fy), fz)
        opacity = DENSITY * sample * sample
        light += through * opacity * sample
        through *= 1.0 - opacity
        if through < CLEAR:
            break
    Out[py, px] = light


def _volume_render(volume: ndarray, out: ndarray, steps: int) -> None:
    """Advances a row of rays together. They sample one line of the volume, which is mixed once."""
    (height, width), side = out.shape, len(volume)
    half, one, last = float32(0.5), float32(1), float32(side - 1)
    for py in prange(height):
        light, through, line = out[py], np.ones(width, float32), np.empty(side, float32)
        v = (float32(py) + half) / float32(height) - half
        for px in range(width):
            light[px] = 0
        for step in range(steps):
            depth = (float32(step) + half) / float32(steps)
            spread = float32(0.7) + float32(0.6) * depth
            y, z = (half + v * spread) * last, depth * last
            if y < 0 or y >= last:
                break
            j, k = int(y), int(z)
            fy, fz = y - float32(j), z - float32(k)
            a, b, c, d = volume[k, j], volume[k, j + 1], volume[k + 1, j], volume[k + 1, j + 1]
            for i in range(side):
                near, far = a[i] + fy * (b[i] - a[i]), c[i] + fy * (d[i] - c[i])
                line[i] = near + fz * (far - near)
            for px in range(width):
                x = (half + ((float32(px) + half) / float32(width) - half) * spread) * last
                if through[px] >= float32(CLEAR) and float32(0) <= x < last:
                    at = uint32(x)
                    sample = line[at] + (x - float32(at)) * (line[at + 1] - line[at])
                    opacity = float32(DENSITY) * sample * sample
                    light[px] += through[px] * opacity * sample
                    through[px] *= one - opacity


@tuned(16, 16)
def volume_render(data: Data) -> Case:
    side, height, width, steps = data.size((64, 192, 192, 60), (11, 21, 37, 47))
    ndimage = require("scipy.ndimage")
    volume = aligned(ndimage.zoom(data.uniform(0, 1, 6, 6, 6), side / 6, order=1, mode="nearest"))
    out = data.blank(height, width)
    depth, v, u = np.meshgrid(
        *((np.arange(count) + 0.5) / count for count in (steps, height, width)), indexing="ij"
    )
    x, y = (0.5 + (each - 0.5) * (0.7 + 0.6 * depth) for each in (u, v))
    inside = (x >= 0) & (x < 1) & (y >= 0) & (y < 1)
    grid = (2 * np.stack([x, y, depth], -1)[None] - 1).astype(float32)

    def composite(samples: Any) -> Any:
        opacity = DENSITY * samples * samples
        through = (1 - opacity).cumprod(0) / (1 - opacity)
        return ((through >= CLEAR) * through * opacity * samples).sum(0)

    def by_interpolation() -> Any:
        places = np.stack([depth, y, x]) * (side - 1)
        return composite(inside * ndimage.map_coordinates(volume, places, float64, order=1))

    def library(torch: Any, volume: Any, out: Any) -> Any:
        sample = torch.nn.functional.grid_sample
        samples = sample(volume[None, None], torch.from_numpy(grid), align_corners=True)[0, 0]
        return composite(samples * torch.from_numpy(inside))

    return Case(
        (volume, out),
        [Launch(volume_render_kernel, (width, height), volume, out, side, width, height, steps)],
        reference=by_interpolation,
        loops=partial(_volume_render, volume, out, steps),
        torch=library,
        fuses=True,
        outliers=1e-3,
    )
