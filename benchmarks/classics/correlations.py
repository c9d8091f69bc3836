"""A thread for each result, which sums over samples that all the threads share."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint8, uint16

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from lanewise import Tensor


@lw.kernel
def column_means_kernel(X: Tensor, Means: Tensor, samples: int, features: int) -> None:
    j = global_id(0)
    if j < features and global_id(1) == 0:
        total = 0.0
        for k in range(samples):
            total += X[k * features + j]
        Means[j] = total / samples


@lw.kernel
def covariance_kernel(X: Tensor, Means: Tensor, Out: Tensor, samples: int, features: int) -> None:
    j, i = global_id(0), global_id(1)
    if i >= features or j >= features or j < i:
        return
    total = 0.0
    for k in range(samples):
        total += (X[k * features + i] - Means[i]) * (X[k * features + j] - Means[j])
    Out[i * features + j] = total / (samples - 1)
    Out[j * features + i] = total / (samples - 1)


def _covariance(x: ndarray, out: ndarray, cores: int) -> None:
    """Centres and transposes, then takes the upper triangle two rows by four columns at a time."""
    samples, features = x.shape
    padded = (features + 3) // 4 * 4
    t, sums = np.empty((padded, samples), float32), np.empty((padded, padded), float32)
    t[features:] = 0
    for strip in prange((features + 15) // 16):
        columns = t[16 * strip : min(16 * strip + 16, features)]
        for k in range(samples):
            piece = x[k, 16 * strip :]
            for c in range(len(columns)):
                columns[c, k] = piece[c]
        for c in range(len(columns)):
            total = float32(0)
            for k in range(samples):
                total += columns[c, k]
            for k in range(samples):
                columns[c, k] -= total / float32(samples)
    for part in prange(cores):
        for i in range(2 * part, padded, 2 * cores):
            for j in range(i // 4 * 4, padded, 4):
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = float32(0)
                p, q, r0, r1, r2, r3 = t[i], t[i + 1], t[j], t[j + 1], t[j + 2], t[j + 3]
                for k in range(samples):
                    a0, a1 = a0 + p[k] * r0[k], a1 + p[k] * r1[k]
                    a2, a3 = a2 + p[k] * r2[k], a3 + p[k] * r3[k]
                    b0, b1 = b0 + q[k] * r0[k], b1 + q[k] * r1[k]
                    b2, b3 = b2 + q[k] * r2[k], b3 + q[k] * r3[k]
                upper, lower = sums[i, j:], sums[i + 1, j:]
                upper[0], upper[1], upper[2], upper[3] = a0, a1, a2, a3
                lower[0], lower[1], lower[2], lower[3] = b0, b1, b2, b3
    for row in prange(features):
        for j in range(features):
            out[row, j] = (sums[row, j] if row <= j else sums[j, row]) / float32(samples - 1)


@tuned(32, 8)
def covariance(data: Data) -> Case:
    samples, features = sizes = data.size((1000, 400), (50, 45))
    x, means = data.uniform(0, 1, samples, features), data.blank(features)
    out = data.blank(features, features)

    def by_product() -> Any:
        centred = x - x.mean(0)
        return centred.T @ centred / float32(samples - 1)

    return Case(
        (x, out),
        [
            Launch(column_means_kernel, (features, 1), x.ravel(), means, *sizes),
            Launch(covariance_kernel, (features, features), x.ravel(), means, out.ravel(), *sizes),
        ],
        reference=lambda: np.cov(x.T),
        loops=partial(_covariance, x, out, CORES),
        torch=lambda torch, x, out: torch.cov(x.T),
        numpy=by_product,
    )


@lw.kernel
def mri_q_kernel(Samples: Tensor, Voxels: Tensor, Q: Tensor, samples: int, n: int) -> None:
    """A sample is a position in k-space and a magnitude."""
    i = global_id(0)
    if i >= n:
        return
    x, y, z = Voxels[0, i], Voxels[1, i], Voxels[2, i]
    real, imaginary = 0.0, 0.0
    for k in range(samples):
        angle = 2.0 * math.pi * (Samples[k, 0] * x + Samples[k, 1] * y + Samples[k, 2] * z)
        real += Samples[k, 3] * math.cos(angle)
        imaginary += Samples[k, 3] * math.sin(angle)
    Q[0, i] = real
    Q[1, i] = imaginary


def _mri_q(samples: ndarray, voxels: ndarray, q: ndarray) -> None:
    """Numba's sine does not vectorise without SVML, so this takes the half angle's series."""
    columns = np.ascontiguousarray(samples.T)
    kx, ky, kz, magnitudes = columns[0], columns[1], columns[2], columns[3]
    for i in prange(voxels.shape[1]):
        x, y, z = voxels[0, i], voxels[1, i], voxels[2, i]
        real, imaginary = float32(0), float32(0)
        for k in range(kx.size):
            turns = kx[k] * x + ky[k] * y + kz[k] * z
            half = float32(math.pi) * (turns - np.floor(turns + float32(0.5)))
            h = half * half
            s = float32(-1 / 5040) + h * (float32(1 / 362880) - h * float32(1 / 39916800))
            s = half * (float32(1) + h * (float32(-1 / 6) + h * (float32(1 / 120) + h * s)))
            c = float32(-1 / 720) + h * (float32(1 / 40320) - h * float32(1 / 3628800))
            c = float32(1) + h * (float32(-1 / 2) + h * (float32(1 / 24) + h * c))
            real += magnitudes[k] * (c * c - s * s)
            imaginary += magnitudes[k] * (s + s) * c
        q[0, i], q[1, i] = real, imaginary


@tuned(256)
def mri_q(data: Data) -> Case:
    count, n = data.size((512, 8000), (37, 300))
    samples, voxels, q = data.uniform(0, 4, count, 4), data.uniform(-1, 1, 3, n), data.blank(2, n)

    def by_products() -> Any:
        angles = 2 * math.pi * samples[:, :3].astype(np.float64) @ voxels
        return np.stack([samples[:, 3] @ np.cos(angles), samples[:, 3] @ np.sin(angles)])

    def library(torch: Any, samples: Any, voxels: Any, q: Any) -> Any:
        angles = (2 * math.pi * samples[:, :3]) @ voxels
        return torch.stack([samples[:, 3] @ angles.cos(), samples[:, 3] @ angles.sin()])

    return Case(
        (samples, voxels, q),
        [Launch(mri_q_kernel, (n,), samples, voxels, q, count, n)],
        reference=by_products,
        loops=partial(_mri_q, samples, voxels, q),
        torch=library,
        fuses=True,
    )


@lw.kernel
def template_match_kernel(
    Image: Tensor, Patch: Tensor, Out: Tensor, width: int, height: int, side: int
) -> None:
    """The sum of absolute differences, at each place where the patch fits."""
    x, y = global_id(0), global_id(1)
    if x + side > width or y + side > height:
        return
    total = 0
    for row in range(side):
        for column in range(side):
            total += abs(Image[(y + row) * width + x + column] - Patch[row * side + column])
    Out[y * (width - side + 1) + x] = total


def _template_match(image: ndarray, patch: ndarray, out: ndarray) -> None:
    """A row of results at a time, in 16 bits, which hold the sum for a patch of up to 16 by 16."""
    for y in prange(len(out)):
        sums = np.zeros(out.shape[1], uint16)
        for row in range(len(patch)):
            for column in range(len(patch)):
                line, value = image[y + row, column:], patch[row, column]
                for x in range(sums.size):
                    sums[x] += uint8(max(line[x], value) - min(line[x], value))
        for x in range(sums.size):
            out[y, x] = sums[x]


@tuned(16, 16)
def template_match(data: Data) -> Case:
    height, width, side = data.size((480, 640, 16), (25, 75, 5))
    image = data.integers(256, height, width, dtype=uint8)
    patch = data.integers(256, side, side, dtype=uint8)
    rows, columns = height - side + 1, width - side + 1
    out = data.blank(rows, columns, dtype=int32)

    def by_shifts(image: Any, patch: Any) -> Any:
        places = ((y, x) for y in range(side) for x in range(side))
        return sum(abs(image[y : y + rows, x : x + columns] - patch[y, x]) for y, x in places)

    def library(torch: Any, image: Any, patch: Any, out: Any) -> Any:
        windows = image.int().unfold(0, side, 1).unfold(1, side, 1)
        return (windows - patch).abs().sum((2, 3), dtype=torch.int32)

    flat = (image.ravel(), patch.ravel(), out.ravel())
    return Case(
        (image, patch, out),
        [Launch(template_match_kernel, (columns, rows), *flat, width, height, side)],
        reference=lambda: by_shifts(image.astype(int32), patch.astype(int32)),
        loops=partial(_template_match, image, patch, out),
        torch=library,
        fuses=True,
    )
