"""Stages of a renderer: posing a mesh, drawing its depths, and a procedural texture."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint8, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

INFLUENCES = 4
SPREAD, FAR = 6, 1.0
OCTAVES, FREQUENCY = 4, 0.011


@lw.kernel
def skinning_kernel(
    Points: Tensor, Joints: Tensor, Weights: Tensor, Bones: Tensor, Out: Tensor, n: int
) -> None:
    """A vertex is the weighted mean of where its bones, each a 3 by 4 matrix, would put it."""
    i = global_id(0)
    if i >= n:
        return
    x, y, z = Points[3 * i], Points[3 * i + 1], Points[3 * i + 2]
    px, py, pz = 0.0, 0.0, 0.0
    for k in range(INFLUENCES):
        weight, m = Weights[INFLUENCES * i + k], Bones + 12 * Joints[INFLUENCES * i + k]
        px += weight * (m[0] * x + m[1] * y + m[2] * z + m[3])
        py += weight * (m[4] * x + m[5] * y + m[6] * z + m[7])
        pz += weight * (m[8] * x + m[9] * y + m[10] * z + m[11])
    Out[3 * i], Out[3 * i + 1], Out[3 * i + 2] = px, py, pz


def _skinning(
    points: ndarray, joints: ndarray, weights: ndarray, bones: ndarray, out: ndarray
) -> None:
    for i in prange(out.size // 3):
        at = uint64(3 * i)
        x, y, z = points[at], points[at + uint64(1)], points[at + uint64(2)]
        px = py = pz = float32(0)
        for k in range(INFLUENCES):
            slot = uint64(INFLUENCES * i + k)
            weight, m = weights[slot], 12 * joints[slot]
            px += weight * (bones[m] * x + bones[m + 1] * y + bones[m + 2] * z + bones[m + 3])
            py += weight * (bones[m + 4] * x + bones[m + 5] * y + bones[m + 6] * z + bones[m + 7])
            pz += weight * (bones[m + 8] * x + bones[m + 9] * y + bones[m + 10] * z + bones[m + 11])
        out[at], out[at + uint64(1)], out[at + uint64(2)] = px, py, pz


@tuned(256)
def skinning(data: Data) -> Case:
    n, count = data.size((150_000, 64), (301, 7))
    points, joints = data.normal(n, 3), data.integers(count, n, INFLUENCES, dtype=uint8)
    weights = aligned(data.random.dirichlet(np.ones(INFLUENCES), n).astype(float32))
    bones = data.normal(count, 3, 4)
    arrays = (points, joints, weights, bones, data.blank(n, 3))
    flat = [each.ravel() for each in arrays]

    def reference() -> Any:
        extended = np.column_stack([points, np.ones(n)])
        return np.einsum("vk,vkrc,vc->vr", weights, bones[joints], extended)

    def library(torch: Any, points: Any, joints: Any, weights: Any, bones: Any, out: Any) -> Any:
        blend = torch.nn.functional.embedding_bag(
            joints.int(), bones.view(-1, 12), per_sample_weights=weights, mode="sum"
        ).view(-1, 3, 4)
        return sum(blend[:, :, k] * points[:, k, None] for k in range(3)) + blend[:, :, 3]

    return Case(
        arrays,
        [Launch(skinning_kernel, (n,), *flat, n)],
        reference=reference,
        loops=partial(_skinning, *flat),
        torch=library,
        fuses=True,
    )


@lw.kernel
def clear_depths_kernel(Depths: Tensor, n: int) -> None:
    i = global_id(0)
    if i < n:
        Depths[i] = FAR


@lw.kernel
def rasterize_kernel(Corners: Tensor, Bits: Tensor, n: int, height: int, width: int) -> None:
    """A thread for each triangle scans its box. Positive depths are ordered as their bits are."""
    i = global_id(0)
    if i >= n:
        return
    ax, ay, az = Corners[i, 0], Corners[i, 1], Corners[i, 2]
    bx, by, bz = Corners[i, 3], Corners[i, 4], Corners[i, 5]
    cx, cy, cz = Corners[i, 6], Corners[i, 7], Corners[i, 8]
    area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
    if area <= 0.0:
        return
    left, right = max(int(min(ax, bx, cx)), 0), min(int(max(ax, bx, cx)) + 1, width)
    top, bottom = max(int(min(ay, by, cy)), 0), min(int(max(ay, by, cy)) + 1, height)
    for y in range(top, bottom):
        for x in range(left, right):
            px, py = x + 0.5, y + 0.5
            u = (cx - bx) * (py - by) - (cy - by) * (px - bx)
            v = (ax - cx) * (py - cy) - (ay - cy) * (px - cx)
            w = area - u - v
            if u >= 0.0 and v >= 0.0 and w >= 0.0:
                depth = (u * az + v * bz + w * cz) / area
                lw.atomic_min(Bits + y * width + x, lw.bitcast(depth, lw.Int32))


def _rasterize(corners: ndarray, out: ndarray, cores: int) -> None:
    """Each thread owns a band of rows, and draws the part of every triangle that lies in it."""
    height, width = out.shape
    half, zero, far = float32(0.5), float32(0), float32(FAR)
    for part in prange(cores):
        first, end = height * part // cores, height * (part + 1) // cores
        for y in range(first, end):
            for column in range(width):
                out[y, column] = far
        for i in range(len(corners)):
            ax, ay, az = corners[i, 0], corners[i, 1], corners[i, 2]
            bx, by, bz = corners[i, 3], corners[i, 4], corners[i, 5]
            cx, cy, cz = corners[i, 6], corners[i, 7], corners[i, 8]
            area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
            top, bottom = max(int(min(ay, by, cy)), first), min(int(max(ay, by, cy)) + 1, end)
            if area <= zero or top >= bottom:
                continue
            left, right = max(int(min(ax, bx, cx)), 0), min(int(max(ax, bx, cx)) + 1, width)
            inverse, px = float32(1) / area, float32(left) + half
            for y in range(top, bottom):
                py = float32(y) + half
                u = (cx - bx) * (py - by) - (cy - by) * (px - bx)
                v = (ax - cx) * (py - cy) - (ay - cy) * (px - cx)
                for x in range(uint64(left), uint64(max(left, right))):
                    w = area - u - v
                    depth = (u * az + v * bz + w * cz) * inverse
                    out[y, x] = min(out[y, x], depth if min(u, v, w) >= zero else far)
                    u, v = u - (cy - by), v - (ay - cy)


@tuned(128)
def rasterize(data: Data) -> Case:
    """Small triangles, half facing away. Corners snap to 1/16 pixel, so coverage is exact."""
    n, height, width = data.size((40_000, 480, 640), (203, 37, 45))
    centres = data.random.uniform(0, (width, height), (n, 1, 2))
    places = np.round(16 * (centres + data.uniform(-SPREAD, SPREAD, n, 3, 2))) / 16
    depths = data.uniform(0.1, 0.9, n, 3)
    corners = aligned(np.dstack([places, depths]).reshape(n, 9).astype(float32))
    out = data.blank(height, width)

    def reference() -> Any:
        nearest, boxes = np.full((height, width), FAR), np.floor(places.min(1)).astype(int64)
        for offset in np.ndindex(2 * SPREAD + 2, 2 * SPREAD + 2):
            pixels = boxes + offset
            rays = places - pixels[:, None] - 0.5
            p, q = np.roll(rays, -1, 1), np.roll(rays, -2, 1)
            shares = p[..., 0] * q[..., 1] - p[..., 1] * q[..., 0]
            seen = ((pixels >= 0) & (pixels < (width, height))).all(1)
            hit = seen & (shares >= 0).all(1) & shares.any(1)
            values = (shares[hit] * depths[hit]).sum(1) / shares[hit].sum(1)
            np.minimum.at(nearest, (pixels[hit, 1], pixels[hit, 0]), values)
        return nearest

    return Case(
        (corners, out),
        [
            Launch(clear_depths_kernel, (out.size,), out.ravel(), out.size),
            Launch(rasterize_kernel, (n,), corners, out.view(int32).ravel(), n, height, width),
        ],
        reference=reference,
        loops=partial(_rasterize, corners, out, CORES),
    )


def _fade(t: Any) -> Any:
    return t * t * t * (t * (t * 6.0 - 15.0) + 10.0)


def _noise(order: Any, slopes: Any, i: Any, j: Any, u: Any, v: Any) -> Any:
    """At (u, v) within cell (i, j). It serves threads and whole arrays alike."""
    near, far = order[j & 255] + (i & 255), order[(j + 1) & 255] + (i & 255)
    a, b = 2 * order[near & 255], 2 * order[(near + 1) & 255]
    c, d = 2 * order[far & 255], 2 * order[(far + 1) & 255]
    top, blend = slopes[a] * u + slopes[a + 1] * v, _fade(u)
    top = top + blend * (slopes[b] * (u - 1.0) + slopes[b + 1] * v - top)
    low = slopes[c] * u + slopes[c + 1] * (v - 1.0)
    low = low + blend * (slopes[d] * (u - 1.0) + slopes[d + 1] * (v - 1.0) - low)
    return top + _fade(v) * (low - top)


@lw.kernel
def perlin_kernel(Order: Tensor, Slopes: Tensor, Out: Tensor, height: int, width: int) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    total, amplitude, frequency = 0.0, 1.0, FREQUENCY
    for _ in range(OCTAVES):
        px, py = lw.cast(x, lw.Float32) * frequency, lw.cast(y, lw.Float32) * frequency
        i, j = math.floor(px), math.floor(py)
        total += amplitude * _noise(Order, Slopes, i, j, px - i, py - j)
        amplitude *= 0.5
        frequency *= 2.0
    Out[y * width + x] = total


def _perlin(order: ndarray, slopes: ndarray, out: ndarray) -> None:
    """Looks up a cell's corners once for all of a row's pixels in it."""

    def fade(t: Any) -> Any:
        return t * t * t * (t * (t * float32(6) - float32(15)) + float32(10))

    height, width = out.shape
    one = float32(1)
    for y in prange(height):
        out[y] = 0
        for octave in range(OCTAVES):
            amplitude, frequency = one / float32(1 << octave), float32(FREQUENCY * (1 << octave))
            j, period = int(float32(y) * frequency), one / frequency
            v = float32(y) * frequency - float32(j)
            lower = amplitude * fade(v)
            upper, near, far = amplitude - lower, order[j & 255], order[(j + 1) & 255]
            first, i = 0, 0
            while first < width:
                end = min(int(float32(i + 1) * period) + 1, width)
                a, b = 2 * order[(near + i) & 255], 2 * order[(near + i + 1) & 255]
                c, d = 2 * order[(far + i) & 255], 2 * order[(far + i + 1) & 255]
                left_slope = upper * slopes[a] + lower * slopes[c]
                right_slope = upper * slopes[b] + lower * slopes[d]
                left = upper * slopes[a + 1] * v + lower * slopes[c + 1] * (v - one)
                right = upper * slopes[b + 1] * v + lower * slopes[d + 1] * (v - one)
                for x in range(uint64(first), uint64(end)):
                    u = float32(int32(x)) * frequency - float32(i)
                    value = left + left_slope * u
                    out[y, x] += value + fade(u) * (right + right_slope * (u - one) - value)
                first, i = end, i + 1


@tuned(16, 16)
def perlin(data: Data) -> Case:
    """Octaves of gradient noise."""
    height, width = data.size((600, 800), (27, 107))
    order, angles = aligned(data.random.permutation(256).astype(int32)), data.uniform(0, 6.28, 256)
    slopes = aligned(np.column_stack([np.cos(angles), np.sin(angles)]).ravel())
    out = data.blank(height, width)

    def octaves(module: Any, order: Any, slopes: Any, out: Any) -> Any:
        x, y = (module.arange(count, dtype=slopes.dtype) for count in (width, height))
        total = 0
        for octave in range(OCTAVES):
            px, py = x * (FREQUENCY * 2**octave), y[:, None] * (FREQUENCY * 2**octave)
            i, j = (each.astype(int64) if module is np else each.int() for each in (px, py))
            total = total + 0.5**octave * _noise(order, slopes, i, j, px - i, py - j)
        return total

    return Case(
        (order, slopes, out),
        [Launch(perlin_kernel, (width, height), order, slopes, out.ravel(), height, width)],
        reference=lambda: octaves(np, order, slopes.astype(float64), out),
        loops=partial(_perlin, order, slopes, out),
        torch=octaves,
        fuses=True,
    )
