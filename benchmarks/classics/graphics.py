"""Pictures whose pixels take different paths."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from lanewise import Tensor

LEFT, TOP, EXTENT = -2.0, -1.25, 2.5
FAR = 1e30


@lw.kernel
def mandelbrot_kernel(Out: Tensor, width: int, height: int, limit: int) -> None:
    column, row = global_id(0), global_id(1)
    if column >= width or row >= height:
        return
    cx = LEFT + EXTENT * lw.cast(column, lw.Float32) / width
    cy = TOP + EXTENT * lw.cast(row, lw.Float32) / height
    x, y, steps = 0.0, 0.0, 0
    while steps < limit and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        steps += 1
    Out[row * width + column] = steps


def _mandelbrot(out: ndarray, limit: int, cores: int) -> None:
    """Steps 64 pixels together, which vectorises. The cores take alternate rows."""
    height, width = out.shape
    for part in prange(cores):
        cx, xs, ys = np.empty(64, float32), np.empty(64, float32), np.empty(64, float32)
        for row in range(part, height, cores):
            cy = float32(TOP + EXTENT * row / height)
            for first in range(0, width, 64):
                steps = out[row, first : first + 64]
                for i in range(steps.size):
                    cx[i], xs[i], ys[i], steps[i] = LEFT + EXTENT * (first + i) / width, 0, 0, 0
                for _ in range(limit):
                    active = int32(0)
                    for i in range(steps.size):
                        x, y = xs[i], ys[i]
                        inside = x * x + y * y <= float32(4)
                        xs[i] = x * x - y * y + cx[i] if inside else x
                        ys[i] = float32(2) * x * y + cy if inside else y
                        steps[i] += int32(inside)
                        active = int32(active | int32(inside))
                    if active == 0:
                        break


@tuned(16, 16)
def mandelbrot(data: Data) -> Case:
    height, width, limit = data.size((600, 800, 100), (35, 50, 30))
    out = data.blank(height, width, dtype=int32)

    def reference() -> Any:
        row, column = np.indices(out.shape)
        c: Any = LEFT + EXTENT * column / width + 1j * (TOP + EXTENT * row / height)
        z, steps = np.zeros_like(c), np.zeros(out.shape, int32)
        for _ in range(limit):
            inside = abs(z) <= 2
            z[inside] = z[inside] ** 2 + c[inside]
            steps += inside
        return steps

    return Case(
        (out,),
        [Launch(mandelbrot_kernel, (width, height), out.ravel(), width, height, limit)],
        reference,
        loops=partial(_mandelbrot, out, limit, CORES),
        outliers=2e-3,
    )


@lw.kernel
def ray_spheres_kernel(Spheres: Tensor, Depth: Tensor, count: int, width: int, height: int) -> None:
    """How far each pixel's ray goes before it meets a sphere, or 0."""
    column, row = global_id(0), global_id(1)
    if column >= width or row >= height:
        return
    u, v = (column + 0.5) / width - 0.5, (row + 0.5) / height - 0.5
    dz = lw.rsqrt(u * u + v * v + 1.0)
    dx, dy = u * dz, v * dz
    nearest = FAR
    for s in range(count):
        x, y, z, radius = Spheres[s, 0], Spheres[s, 1], Spheres[s, 2], Spheres[s, 3]
        along = x * dx + y * dy + z * dz
        discriminant = along * along - (x * x + y * y + z * z - radius * radius)
        if discriminant < 0.0:
            continue
        distance = along - lw.sqrt(discriminant)
        if distance > 0.0 and distance < nearest:
            nearest = distance
    Depth[row, column] = nearest if nearest < 0.5 * FAR else 0.0


def _ray_spheres(spheres: ndarray, depth: ndarray) -> None:
    height, width = depth.shape
    zero, far = float32(0), float32(FAR)
    us = ((np.arange(width) + 0.5) / width - 0.5).astype(float32)
    for row in prange(height):
        v, dz, nearest = float32((row + 0.5) / height - 0.5), np.empty(width, float32), depth[row]
        for i in range(width):
            dz[i], nearest[i] = float32(1) / np.sqrt(us[i] * us[i] + v * v + float32(1)), far
        for s in range(len(spheres)):
            x, y, z, radius = spheres[s, 0], spheres[s, 1], spheres[s, 2], spheres[s, 3]
            outside = x * x + y * y + z * z - radius * radius
            for i in range(width):
                along = (x * us[i] + y * v + z) * dz[i]
                discriminant = along * along - outside
                distance = along - np.sqrt(max(discriminant, zero))
                hit = (discriminant >= zero) & (distance > zero)
                nearest[i] = min(nearest[i], distance if hit else far)
        for i in range(width):
            nearest[i] = nearest[i] if nearest[i] < far else zero


@tuned(16, 16)
def ray_spheres(data: Data) -> Case:
    count, height, width = data.size((32, 600, 800), (9, 35, 50))
    spheres, depth = data.uniform(-1, 1, count, 4), data.blank(height, width)
    spheres[:] = spheres * [2, 2, 1, 0.1] + [0, 0, 5, 0.3]

    def reference() -> Any:
        row, column = np.indices(depth.shape) + 0.5
        rays = np.stack([column / width - 0.5, row / height - 0.5, np.ones(depth.shape)], -1)
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        nearest = np.full(depth.shape, np.inf)
        for sphere in spheres.astype(np.float64):
            along = rays @ sphere[:3]
            discriminant = along**2 - sphere[:3] @ sphere[:3] + sphere[3] ** 2
            distance = np.where(discriminant < 0, np.inf, along - np.sqrt(abs(discriminant)))
            nearest = np.minimum(nearest, distance)
        return np.nan_to_num(nearest, posinf=0)

    return Case(
        (spheres, depth),
        [Launch(ray_spheres_kernel, (width, height), spheres, depth, count, width, height)],
        reference,
        loops=partial(_ray_spheres, spheres, depth),
        outliers=1e-3,
    )
