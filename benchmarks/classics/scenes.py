"""The nearest thing in a scene: a seed for each pixel, and a triangle for each ray."""

import itertools
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

NO_SEED, UNREACHED = -1, 2**31 - 1
FAR, PARALLEL = 10.0, 1e-6
PACKET = 256


@lw.kernel
def jump_flood_kernel(Seeds: Tensor, Out: Tensor, width: int, height: int, step: int) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    best, least = NO_SEED, UNREACHED
    for j in range(-1, 2):
        for i in range(-1, 2):
            column, row = x + i * step, y + j * step
            if column < 0 or column >= width or row < 0 or row >= height:
                continue
            seed = Seeds[row, column]
            if seed == NO_SEED:
                continue
            dx, dy = (seed & 0xFFFF) - x, (seed >> 16) - y
            distance = dx * dx + dy * dy
            if distance < least:
                best, least = seed, distance
    Out[y, x] = best


def _jump_flood(seeds: ndarray, out: ndarray, step: int) -> None:
    height, width = seeds.shape
    for y in prange(height):
        distances = np.empty(width, int32)
        for x in range(width):
            out[y, x], distances[x] = NO_SEED, UNREACHED
        for j in range(-1, 2):
            row = np.int64(y) + j * step
            if 0 <= row < height:
                for i in range(-1, 2):
                    first = max(-i * step, 0)
                    source = seeds[row, max(i * step, 0) :]
                    best, least = out[y, first:], distances[first:]
                    for x in range(width - abs(i) * step):
                        seed, held, bound = source[x], best[x], least[x]
                        dx, dy = int32((seed & 0xFFFF) - first - x), int32((seed >> 16) - int32(y))
                        distance = int32(dx * dx + dy * dy)
                        nearer = (seed != NO_SEED) & (distance < bound)
                        best[x] = seed if nearer else held
                        least[x] = distance if nearer else bound


@tuned(16, 16)
def jump_flood(data: Data) -> Case:
    height, width, step = data.size((600, 800, 8), (21, 37, 4))
    # Midway through a flood, some pixels know of a seed nearby, packed as y and x.
    y, x = np.indices((height, width), int32)
    seed_y = np.clip(y + data.integers(33, height, width) - 16, 0, height - 1)
    seed_x = np.clip(x + data.integers(33, height, width) - 16, 0, width - 1)
    seeds = aligned(np.where(data.integers(2, height, width), seed_y << 16 | seed_x, NO_SEED))
    out = data.blank(height, width, dtype=int32)

    def reference() -> Any:
        padded = np.pad(seeds, step, constant_values=NO_SEED)
        corners = itertools.product((0, step, 2 * step), repeat=2)
        found = np.stack([padded[j : j + height, i : i + width] for j, i in corners])
        distances = ((found & 0xFFFF) - x) ** 2 + ((found >> 16) - y) ** 2
        nearest = np.where(found == NO_SEED, UNREACHED, distances).argmin(0)
        return found[nearest, y, x]

    return Case(
        (seeds, out),
        [Launch(jump_flood_kernel, (width, height), seeds, out, width, height, step)],
        reference=reference,
        loops=partial(_jump_flood, seeds, out, step),
    )


def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _minus(a: Any, b: Any) -> Any:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def _point(Points: Tensor, i: int) -> Any:
    return Points[i, 0], Points[i, 1], Points[i, 2]


@lw.kernel
def ray_triangles_kernel(
    Origins: Tensor, Directions: Tensor, Corners: Tensor, Out: Tensor, rays: int, triangles: int
) -> None:
    i = global_id(0)
    if i >= rays:
        return
    origin, direction = _point(Origins, i), _point(Directions, i)
    nearest = FAR
    for k in range(triangles):
        corner = _point(Corners, 3 * k)
        first = _minus(_point(Corners, 3 * k + 1), corner)
        second = _minus(_point(Corners, 3 * k + 2), corner)
        p = _cross(direction, second)
        determinant = _dot(first, p)
        if abs(determinant) < PARALLEL:
            continue
        inverse, s = 1.0 / determinant, _minus(origin, corner)
        u = _dot(s, p) * inverse
        if u < 0.0 or u > 1.0:
            continue
        q = _cross(s, first)
        v = _dot(direction, q) * inverse
        if v < 0.0 or u + v > 1.0:
            continue
        t = _dot(second, q) * inverse
        if 0.0 < t < nearest:
            nearest = t
    Out[i] = nearest


def _ray_triangles(origins: ndarray, directions: ndarray, corners: ndarray, out: ndarray) -> None:
    """Tests a packet of rays against one triangle at a time, without branches."""
    for packet in prange((out.size + PACKET - 1) // PACKET):
        first = packet * PACKET
        nearest, rays = out[first : first + PACKET], np.empty((6, PACKET), float32)
        for i in range(nearest.size):
            nearest[i] = FAR
            for c in range(3):
                rays[c, i], rays[3 + c, i] = origins[first + i, c], directions[first + i, c]
        for k in range(0, len(corners), 3):
            x, y, z = corners[k, 0], corners[k, 1], corners[k, 2]
            ax, ay, az = corners[k + 1, 0] - x, corners[k + 1, 1] - y, corners[k + 1, 2] - z
            bx, by, bz = corners[k + 2, 0] - x, corners[k + 2, 1] - y, corners[k + 2, 2] - z
            for i in range(nearest.size):
                sx, sy, sz = rays[0, i] - x, rays[1, i] - y, rays[2, i] - z
                dx, dy, dz = rays[3, i], rays[4, i], rays[5, i]
                px, py, pz = dy * bz - dz * by, dz * bx - dx * bz, dx * by - dy * bx
                qx, qy, qz = sy * az - sz * ay, sz * ax - sx * az, sx * ay - sy * ax
                determinant = ax * px + ay * py + az * pz
                inverse = float32(1) / determinant
                u = (sx * px + sy * py + sz * pz) * inverse
                v = (dx * qx + dy * qy + dz * qz) * inverse
                t, held = (bx * qx + by * qy + bz * qz) * inverse, nearest[i]
                inside = (u >= float32(0)) & (v >= float32(0)) & (u + v <= float32(1))
                hit = inside & (abs(determinant) >= float32(PARALLEL)) & (t > float32(0))
                nearest[i] = t if hit & (t < held) else held


@tuned(128)
def ray_triangles(data: Data) -> Case:
    rays, triangles = data.size((20_000, 100), (203, 19))
    origins, directions = data.uniform(-1, 1, rays, 3), data.normal(rays, 3)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    shapes = data.uniform(-1, 1, triangles, 1, 3) + data.uniform(-0.6, 0.6, triangles, 3, 3)
    arrays = (origins, directions, aligned(shapes.reshape(-1, 3)), data.blank(rays))

    def by_planes() -> Any:
        nearest = np.full(rays, FAR)
        for a, b, c in shapes.astype(np.float64):
            normal = np.cross(b - a, c - a)
            t = (a - origins) @ normal / (directions @ normal)
            hit, points = t > 0, origins + t[:, None] * directions
            for start, end in ((a, b), (b, c), (c, a)):
                hit &= (points - start) @ np.cross(normal, end - start) >= 0
            nearest = np.where(hit, np.minimum(nearest, t), nearest)
        return nearest

    return Case(
        arrays,
        [Launch(ray_triangles_kernel, (rays,), *arrays, rays, triangles)],
        reference=by_planes,
        loops=partial(_ray_triangles, *arrays),
        outliers=0.001,
    )
