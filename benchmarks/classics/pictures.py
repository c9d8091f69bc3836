"""A thread for each pixel: denoising, votes for lines, a rotation, and marching along rays."""

import math
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

SEARCH, PATCH, FALLOFF = 2, 1, 1.5
MARGIN = SEARCH + PATCH
ANGLES = 180
MOST_STEPS, NEAR, FAR, RAYS_AT_ONCE = 64, 1e-3, 20.0, 32


def _clamped(Image: Tensor, x: Any, y: Any, width: int, height: int) -> Any:
    return Image[min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1)]


@lw.kernel
def nl_means_kernel(Image: Tensor, Out: Tensor, width: int, height: int) -> None:
    """Weighs each pixel of a window by how much its patch looks like the centre's."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    total, weights = 0.0, 0.0
    for i in range(-SEARCH, SEARCH + 1):
        for j in range(-SEARCH, SEARCH + 1):
            distance = 0.0
            for v in range(-PATCH, PATCH + 1):
                for u in range(-PATCH, PATCH + 1):
                    here = _clamped(Image, x + u, y + v, width, height)
                    there = _clamped(Image, x + j + u, y + i + v, width, height)
                    distance += (here - there) * (here - there)
            weight = math.exp(-FALLOFF * distance)
            total += weight * _clamped(Image, x + j, y + i, width, height)
            weights += weight
    Out[y * width + x] = total / weights


def _nl_means(image: ndarray, out: ndarray) -> None:
    """Pads the image once, and takes a row of pixels through each shift."""
    height, width = image.shape
    padded = np.empty((height + 2 * MARGIN, width + 2 * MARGIN), float32)
    for y in range(height + 2 * MARGIN):
        for x in range(width + 2 * MARGIN):
            padded[y, x] = image[
                min(max(y - MARGIN, 0), height - 1), min(max(x - MARGIN, 0), width - 1)
            ]
    for y in prange(height):
        distances = np.empty(width, float32)
        totals, weights = np.zeros(width, float32), np.zeros(width, float32)
        for i in range(2 * SEARCH + 1):
            for j in range(2 * SEARCH + 1):
                for x in range(width):
                    distance = float32(0)
                    for v in range(2 * PATCH + 1):
                        for u in range(2 * PATCH + 1):
                            here = padded[y + SEARCH + v, x + SEARCH + u]
                            change = here - padded[y + i + v, x + j + u]
                            distance += change * change
                    distances[x] = distance
                for x in range(width):
                    weight = np.exp(float32(-FALLOFF) * distances[x])
                    totals[x] += weight * padded[y + i + PATCH, x + j + PATCH]
                    weights[x] += weight
        for x in range(width):
            out[y, x] = totals[x] / weights[x]


def _patch_means(library: Any, padded: Any) -> Any:
    height, width = (side - 2 * MARGIN for side in padded.shape)

    def shifted(y: int, x: int) -> Any:
        return padded[MARGIN + y : MARGIN + y + height, MARGIN + x : MARGIN + x + width]

    total = weights = 0
    for i, j in product(range(-SEARCH, SEARCH + 1), repeat=2):
        patch = product(range(-PATCH, PATCH + 1), repeat=2)
        distance = sum((shifted(v, u) - shifted(i + v, j + u)) ** 2 for v, u in patch)
        weight = library.exp(-FALLOFF * distance)
        total, weights = total + weight * shifted(i, j), weights + weight
    return total / weights


@tuned(8, 8)
def nl_means(data: Data) -> Case:
    height, width = data.size((144, 192), (13, 37))
    image, out = data.uniform(0, 1, height, width), data.blank(height, width)

    def formula(torch: Any, image: Any, out: Any) -> Any:
        padded = torch.nn.functional.pad(image[None], (MARGIN,) * 4, "replicate")
        return _patch_means(torch, padded[0])

    return Case(
        (image, out),
        [Launch(nl_means_kernel, (width, height), image.ravel(), out.ravel(), width, height)],
        reference=lambda: _patch_means(np, np.pad(image.astype(float64), MARGIN, "edge")),
        loops=partial(_nl_means, image, out),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def hough_lines_kernel(
    Edges: Tensor, Cos: Tensor, Sin: Tensor, Votes: Tensor, width: int, height: int, bins: int
) -> None:
    """A pixel on an edge votes for the line through it at each angle."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height or Edges[y, x] == 0:
        return
    for angle in range(ANGLES):
        distance = math.floor(x * Cos[angle] + y * Sin[angle] + 0.5)
        lw.atomic_add(Votes + angle * bins + distance + bins // 2, 1)


def _hough_lines(edges: ndarray, cos: ndarray, sin: ndarray, votes: ndarray) -> None:
    """Lists the edges' pixels, and then each core takes whole angles."""
    xs, ys, count = np.empty(edges.size, float32), np.empty(edges.size, float32), 0
    for y in range(edges.shape[0]):
        for x in range(edges.shape[1]):
            if edges[y, x]:
                xs[count], ys[count] = x, y
                count += 1
    middle = float32(votes.shape[1] // 2 + 0.5)
    for angle in prange(ANGLES):
        bins, row = np.empty(count, uint32), votes[angle]
        for i in range(count):
            bins[i] = int32(xs[i] * cos[angle] + ys[i] * sin[angle] + middle)
        for i in range(count):
            row[bins[i]] += 1


@tuned(16, 16)
def hough_lines(data: Data) -> Case:
    """Sines and cosines are in steps of 1/1024, so that every contender's distances are exact."""
    height, width = data.size((480, 640), (21, 37))
    edges = aligned((data.uniform(0, 1, height, width) < 0.03).astype(uint8))
    angles, bins = np.arange(ANGLES) * np.pi / ANGLES, 2 * int(math.hypot(height, width)) + 3
    cos, sin = (
        aligned(np.round(1024 * f(angles)).astype(float32) / 1024) for f in (np.cos, np.sin)
    )
    arrays = (edges, cos, sin, data.zeros(ANGLES, bins, dtype=int32))

    def by_bincount() -> Any:
        y, x = np.array(edges.nonzero(), float32)
        places = (x * c + y * s + float32(bins // 2 + 0.5) for c, s in zip(cos, sin, strict=True))
        return np.stack([np.bincount(each.astype(int), minlength=bins) for each in places])

    return Case(
        arrays,
        [Launch(hough_lines_kernel, (width, height), *arrays, width, height, bins)],
        reference=by_bincount,
        loops=partial(_hough_lines, *arrays),
        numpy=by_bincount,
    )


@lw.kernel
def rotate_image_kernel(Image: Tensor, Out: Tensor, width: int, height: int, angle: float) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    cx, cy = 0.5 * (width - 1), 0.5 * (height - 1)
    u = (x - cx) * math.cos(angle) - (y - cy) * math.sin(angle) + cx
    v = (x - cx) * math.sin(angle) + (y - cy) * math.cos(angle) + cy
    value = 0.0
    if 0 <= u < width - 1 and 0 <= v < height - 1:
        column, row = int(u), int(v)
        across, down = u - column, v - row
        top = (1 - across) * Image[row, column] + across * Image[row, column + 1]
        bottom = (1 - across) * Image[row + 1, column] + across * Image[row + 1, column + 1]
        value = (1 - down) * top + down * bottom
    Out[y, x] = value


def _rotate_image(image: ndarray, out: ndarray, angle: float) -> None:
    height, width = image.shape
    cos, sin, one = float32(math.cos(angle)), float32(math.sin(angle)), float32(1)
    right, last = float32(width - 1), float32(height - 1)
    cx, cy = float32(0.5) * right, float32(0.5) * last
    for y in prange(height):
        for x in range(width):
            u = (float32(x) - cx) * cos - (float32(y) - cy) * sin + cx
            v = (float32(x) - cx) * sin + (float32(y) - cy) * cos + cy
            value = float32(0)
            if float32(0) <= u < right and float32(0) <= v < last:
                j, i = uint32(u), uint32(v)
                across, down = u - float32(j), v - float32(i)
                top = (one - across) * image[i, j] + across * image[i, j + 1]
                bottom = (one - across) * image[i + 1, j] + across * image[i + 1, j + 1]
                value = (one - down) * top + down * bottom
            out[y, x] = value


@tuned(16, 16)
def rotate_image(data: Data) -> Case:
    """The image is smooth and has a black border, so a coordinate's rounding matters little."""
    (height, width), angle = data.size((720, 1024), (23, 37)), 0.5
    ndimage = require("scipy.ndimage")
    noise = ndimage.gaussian_filter(data.uniform(0, 1, height, width), 1.5)
    image = aligned((noise * np.outer(np.hanning(height), np.hanning(width))).astype(float32))
    out, cos, sin = data.blank(height, width), math.cos(angle), math.sin(angle)

    def by_scipy(image: ndarray) -> Any:
        return ndimage.rotate(image, math.degrees(angle), reshape=False, order=1)

    def library(torch: Any, image: Any, out: Any) -> Any:
        aspect = (height - 1) / (width - 1)
        x, y = torch.linspace(-1, 1, width), torch.linspace(-1, 1, height)[:, None]
        grid = torch.stack([x * cos - y * (sin * aspect), x * (sin / aspect) + y * cos], -1)
        return torch.nn.functional.grid_sample(image[None, None], grid[None], align_corners=True)

    return Case(
        (image, out),
        [Launch(rotate_image_kernel, (width, height), image, out, width, height, angle)],
        reference=lambda: by_scipy(image.astype(float64)),
        loops=partial(_rotate_image, image, out, angle),
        torch=library,
        fuses=True,
        numpy=lambda: by_scipy(image),
    )


def _scene_distance(library: Any, x: Any, y: Any, z: Any) -> Any:
    """To the nearest of a floor, a ball and a ring."""
    ball = library.sqrt((x + 1.2) * (x + 1.2) + y * y + z * z) - 1.0
    rim = library.sqrt((x - 1.2) * (x - 1.2) + y * y) - 0.75
    ring = library.sqrt(rim * rim + z * z) - 0.25
    return library.minimum(y + 1.0, library.minimum(ball, ring))


@lw.kernel
def sphere_tracing_kernel(Depths: Tensor, width: int, height: int) -> None:
    """A ray steps by its distance to the scene, until it touches or leaves."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    u, v = (x - 0.5 * width) / height, (0.5 * height - y) / height
    scale = lw.rsqrt(u * u + v * v + 1.0)
    dx, dy, dz = u * scale, v * scale, scale
    depth = 0.0
    for _ in range(MOST_STEPS):
        distance = _scene_distance(lw, depth * dx, depth * dy, depth * dz - 4.0)
        if distance < NEAR or depth > FAR:
            break
        depth += distance
    Depths[y, x] = min(depth, FAR)


def _sphere_tracing(depths: ndarray) -> None:
    """Neighbouring rays step together, until the last of them has stopped."""
    height, width = depths.shape
    one, half, apart = float32(1), float32(0.5), float32(1.2)
    for row in prange(height):
        v = (half * float32(height) - float32(row)) / float32(height)
        rays = np.empty((4, RAYS_AT_ONCE), float32)
        for first in range(0, width, RAYS_AT_ONCE):
            count = min(RAYS_AT_ONCE, width - first)
            for i in range(count):
                u = (float32(first + i) - half * float32(width)) / float32(height)
                scale = one / np.sqrt(u * u + v * v + one)
                rays[0, i], rays[1, i], rays[2, i], rays[3, i] = u * scale, v * scale, scale, 0
            for _ in range(MOST_STEPS):
                moving = int32(0)
                for i in range(count):
                    depth = rays[3, i]
                    x, y = depth * rays[0, i], depth * rays[1, i]
                    z = depth * rays[2, i] - float32(4)
                    ball = np.sqrt((x + apart) * (x + apart) + y * y + z * z) - one
                    rim = np.sqrt((x - apart) * (x - apart) + y * y) - float32(0.75)
                    ring = np.sqrt(rim * rim + z * z) - float32(0.25)
                    distance = min(y + one, min(ball, ring))
                    moves = (distance >= float32(NEAR)) & (depth <= float32(FAR))
                    rays[3, i] = depth + distance if moves else depth
                    moving = int32(moving | int32(moves))
                if not moving:
                    break
            for i in range(count):
                depths[row, first + i] = min(rays[3, i], float32(FAR))


@tuned(16, 16)
def sphere_tracing(data: Data) -> Case:
    height, width = data.size((240, 320), (23, 37))
    depths = data.blank(height, width)

    def reference() -> Any:
        y, x = np.indices((height, width))
        u, v = (x - 0.5 * width) / height, (0.5 * height - y) / height
        scale, depth = (u * u + v * v + 1) ** -0.5, np.zeros((height, width))
        for _ in range(MOST_STEPS):
            along = depth * scale
            distance = _scene_distance(np, along * u, along * v, along - 4)
            depth += np.where((distance < NEAR) | (depth > FAR), 0, distance)
        return np.minimum(depth, FAR)

    return Case(
        (depths,),
        [Launch(sphere_tracing_kernel, (width, height), depths, width, height)],
        reference=reference,
        loops=partial(_sphere_tracing, depths),
        outliers=0.002,
    )
