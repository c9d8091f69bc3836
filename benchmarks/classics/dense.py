"""Dense products and their kin: a thread for each result loops over data that threads share."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import require
from lanewise import Tensor

TILE = 16
HEAD = 64


@lw.kernel
def matmul_plain_kernel(A: Tensor, B: Tensor, C: Tensor, m: int, n: int, depth: int) -> None:
    column, row = global_id(0), global_id(1)
    if row < m and column < n:
        total = 0.0
        for k in range(depth):
            total += A[row * depth + k] * B[k * n + column]
        C[row * n + column] = total


@lw.kernel
def matmul_tiled_kernel(A: Tensor, B: Tensor, C: Tensor, m: int, n: int, depth: int) -> None:
    a, b = lw.shared_memory(TILE * TILE), lw.shared_memory(TILE * TILE)
    tx, ty = lw.local_id(0), lw.local_id(1)
    column, row = lw.program_id(0) * TILE + tx, lw.program_id(1) * TILE + ty
    total = 0.0
    for first in range(0, depth, TILE):
        a[ty * TILE + tx] = A[row * depth + first + tx] if row < m and first + tx < depth else 0.0
        b[ty * TILE + tx] = (
            B[(first + ty) * n + column] if column < n and first + ty < depth else 0.0
        )
        lw.barrier()
        for k in range(TILE):
            total += a[ty * TILE + k] * b[k * TILE + tx]
        lw.barrier()
    if row < m and column < n:
        C[row * n + column] = total


def _matmul(a: ndarray, b: ndarray, c: ndarray) -> None:
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            c[i, j] = 0
        for k in range(a.shape[1]):
            factor = a[i, k]
            for j in range(b.shape[1]):
                c[i, j] += factor * b[k, j]


def _product(data: Data, kernel: Any, m: int, n: int, depth: int) -> Case:
    a, b, c = data.normal(m, depth), data.normal(depth, n), data.blank(m, n)
    return Case(
        (a, b, c),
        [Launch(kernel, (n, m), a.ravel(), b.ravel(), c.ravel(), m, n, depth)],
        reference=lambda: a.astype(np.float64) @ b,
        loops=partial(_matmul, a, b, c),
        torch=lambda torch, a, b, c: torch.mm(a, b, out=c),
        numpy=lambda: np.matmul(a, b, out=c),
    )


@tuned(16, 16)
def matmul_plain(data: Data) -> Case:
    return _product(data, matmul_plain_kernel, *data.size((500, 520, 480), (21, 37, 19)))


@tuned(TILE, TILE, threads_meet=True)
def matmul_tiled(data: Data) -> Case:
    return _product(data, matmul_tiled_kernel, *data.size((512, 512, 512), (21, 37, 35)))


@lw.kernel
def matmul_abt_kernel(A: Tensor, B: Tensor, C: Tensor, m: int, n: int, depth: int) -> None:
    j, i = global_id(0), global_id(1)
    if i >= m or j >= n:
        return
    total = 0.0
    for k in range(depth):
        total += A[i, k] * B[j, k]
    C[i, j] = total


def _matmul_abt(a: ndarray, b: ndarray, c: ndarray) -> None:
    for i in prange(a.shape[0]):
        for j in range(b.shape[0]):
            total = float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[j, k]
            c[i, j] = total


@tuned(16, 16)
def matmul_abt(data: Data) -> Case:
    m, n, depth = data.size((450, 500, 512), (19, 35, 41))
    a, b, c = data.normal(m, depth), data.normal(n, depth), data.blank(m, n)
    return Case(
        (a, b, c),
        [Launch(matmul_abt_kernel, (n, m), a, b, c, m, n, depth)],
        reference=lambda: a.astype(np.float64) @ b.T,
        loops=partial(_matmul_abt, a, b, c),
        torch=lambda torch, a, b, c: torch.mm(a, b.T, out=c),
        numpy=lambda: np.matmul(a, b.T, out=c),
    )


@lw.kernel
def matvec_transposed_kernel(A: Tensor, X: Tensor, Y: Tensor, rows: int, columns: int) -> None:
    j = global_id(0)
    if j < columns:
        total = 0.0
        for i in range(rows):
            total += A[i * columns + j] * X[i]
        Y[j] = total


def _matvec_transposed(a: ndarray, x: ndarray, y: ndarray, cores: int) -> None:
    rows, columns = a.shape
    sums = np.empty((cores, columns), float32)
    for part in prange(cores):
        mine = sums[part]
        for j in range(columns):
            mine[j] = 0
        for i in range(rows * part // cores, rows * (part + 1) // cores):
            row, factor = a[i], x[i]
            for j in range(columns):
                mine[j] += row[j] * factor
    for j in range(columns):
        y[j] = 0
        for part in range(cores):
            y[j] += sums[part, j]


@tuned(256)
def matvec_transposed(data: Data) -> Case:
    rows, columns = data.size((2000, 3000), (45, 300))
    a, x, y = data.normal(rows, columns), data.normal(rows), data.blank(columns)
    return Case(
        (a, x, y),
        [Launch(matvec_transposed_kernel, (columns,), a.ravel(), x, y, rows, columns)],
        reference=lambda: x.astype(np.float64) @ a,
        loops=partial(_matvec_transposed, a, x, y, CORES),
        torch=lambda torch, a, x, y: torch.mv(a.T, x, out=y),
        numpy=lambda: np.matmul(x, a, out=y),
    )


@lw.kernel
def distances_kernel(A: Tensor, B: Tensor, Out: Tensor, m: int, n: int, dims: int) -> None:
    j, i = global_id(0), global_id(1)
    if i < m and j < n:
        total = 0.0
        for d in range(dims):
            difference = A[i * dims + d] - B[j * dims + d]
            total += difference * difference
        Out[i * n + j] = lw.sqrt(total)


def _distances(a: ndarray, b: ndarray, out: ndarray) -> None:
    columns = np.ascontiguousarray(b.T)
    for i in prange(a.shape[0]):
        row = out[i]
        for j in range(row.size):
            row[j] = 0
        for d in range(a.shape[1]):
            mine = a[i, d]
            for j in range(row.size):
                row[j] += (mine - columns[d, j]) * (mine - columns[d, j])
        for j in range(row.size):
            row[j] = np.sqrt(row[j])


def _exact_distances(a: ndarray, b: ndarray) -> Any:
    return require("scipy.spatial.distance").cdist(a, b)


@tuned(16, 16)
def distances(data: Data) -> Case:
    m, n, dims = data.size((1000, 1100, 32), (21, 35, 13))
    a, b, out = data.normal(m, dims), data.normal(n, dims), data.blank(m, n)
    return Case(
        (a, b, out),
        [Launch(distances_kernel, (n, m), a.ravel(), b.ravel(), out.ravel(), m, n, dims)],
        reference=lambda: _exact_distances(a, b),
        loops=partial(_distances, a, b, out),
        torch=lambda torch, a, b, out: torch.cdist(a, b),
    )


@lw.kernel
def kmeans_assign_kernel(
    Points: Tensor, Centres: Tensor, Labels: Tensor, n: int, clusters: int, dims: int
) -> None:
    i = global_id(0)
    if i >= n:
        return
    least, nearest = 1e30, 0
    for c in range(clusters):
        total = 0.0
        for d in range(dims):
            difference = Points[i, d] - Centres[c, d]
            total += difference * difference
        if total < least:
            least, nearest = total, c
    Labels[i] = nearest


def _kmeans_assign(points: ndarray, centres: ndarray, labels: ndarray) -> None:
    n, dims = points.shape
    for batch in prange((n + 255) // 256):
        mine, found = points[batch * 256 : (batch + 1) * 256], labels[batch * 256 :]
        count = len(mine)
        columns = np.ascontiguousarray(mine.T)
        least, totals = np.full(count, 1e30, float32), np.empty(count, float32)
        for c in range(len(centres)):
            for i in range(count):
                totals[i] = 0
            for d in range(dims):
                centre = centres[c, d]
                for i in range(count):
                    totals[i] += (columns[d, i] - centre) * (columns[d, i] - centre)
            for i in range(count):
                found[i] = int32(c) if totals[i] < least[i] else found[i]
                least[i] = min(totals[i], least[i])


@tuned(256)
def kmeans_assign(data: Data) -> Case:
    n, clusters, dims = data.size((100_000, 32, 16), (300, 7, 5))
    points, centres = data.normal(n, dims), data.normal(clusters, dims)
    labels = data.blank(n, dtype=int32)

    def by_product(torch: Any, points: Any, centres: Any, labels: Any) -> Any:
        return torch.addmm((centres * centres).sum(1), points, centres.T, alpha=-2).argmin(1)

    return Case(
        (points, centres, labels),
        [Launch(kmeans_assign_kernel, (n,), points, centres, labels, n, clusters, dims)],
        reference=lambda: _exact_distances(points, centres).argmin(1),
        loops=partial(_kmeans_assign, points, centres, labels),
        torch=by_product,
        numpy=lambda: ((centres * centres).sum(1) / 2 - points @ centres.T).argmin(1),
        outliers=1e-4,
    )


@lw.kernel
def conv2d_kernel(
    In: Tensor, Filters: Tensor, Out: Tensor, channels: int, width: int, height: int, filters: int
) -> None:
    x, y, f = global_id(0), global_id(1), global_id(2)
    if x >= width or y >= height or f >= filters:
        return
    total = 0.0
    for c in range(channels):
        for dy in range(3):
            for dx in range(3):
                row, column = y + dy - 1, x + dx - 1
                if row >= 0 and row < height and column >= 0 and column < width:
                    total += In[c, row, column] * Filters[f, c, dy, dx]
    Out[f, y, x] = total


def _conv2d(image: ndarray, filters: ndarray, out: ndarray) -> None:
    channels, height, width = image.shape
    padded = np.empty((channels, height + 2, width + 2), float32)
    for c in prange(channels):
        for y in range(height + 2):
            for x in range(width + 2):
                padded[c, y, x] = 0
        for y in range(height):
            for x in range(width):
                padded[c, y + 1, x + 1] = image[c, y, x]
    for f in prange(len(filters)):
        for y in range(height):
            new = out[f, y]
            for x in range(width):
                new[x] = 0
            for c in range(channels):
                for dy in range(3):
                    line, w = padded[c, y + dy], filters[f, c, dy]
                    left, middle, right = w[0], w[1], w[2]
                    for x in range(width):
                        new[x] += left * line[x] + middle * line[x + 1] + right * line[x + 2]


@tuned(16, 16, 1)
def conv2d(data: Data) -> Case:
    count, channels, height, width = data.size((32, 16, 120, 128), (3, 4, 18, 21))
    image, filters = data.normal(channels, height, width), data.normal(count, channels, 3, 3)
    out = data.blank(count, height, width)

    def reference() -> Any:
        padded = np.pad(image.astype(np.float64), ((0, 0), (1, 1), (1, 1)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (height, width), (1, 2))
        return np.tensordot(filters, windows, 3)

    sizes = (width, height, count)
    return Case(
        (image, filters, out),
        [Launch(conv2d_kernel, sizes, image, filters, out, channels, *sizes)],
        reference,
        loops=partial(_conv2d, image, filters, out),
        torch=lambda torch, image, filters, out: torch.conv2d(image[None], filters, padding=1),
    )


@lw.kernel
def attention_kernel(Q: Tensor, K: Tensor, V: Tensor, Out: Tensor, tokens: int, heads: int) -> None:
    i, h = global_id(0), global_id(1)
    if i >= tokens or h >= heads:
        return
    sums = lw.local_array(HEAD)
    for d in range(HEAD):
        sums[d] = 0.0
    largest, total = -1e30, 0.0
    for j in range(tokens):
        score = 0.0
        for d in range(HEAD):
            score += Q[h, i, d] * K[h, j, d]
        score *= HEAD**-0.5
        peak = max(largest, score)
        rescale, weight = lw.exp(largest - peak), lw.exp(score - peak)
        largest, total = peak, total * rescale + weight
        for d in range(HEAD):
            sums[d] = sums[d] * rescale + weight * V[h, j, d]
    for d in range(HEAD):
        Out[h, i, d] = sums[d] / total


def _attention(q: ndarray, k: ndarray, v: ndarray, out: ndarray) -> None:
    heads, tokens, _ = q.shape
    for h in prange(heads):
        keys, scores = np.ascontiguousarray(k[h].T), np.empty(tokens, float32)
        for i in range(tokens):
            for j in range(tokens):
                scores[j] = 0
            for d in range(HEAD):
                factor = q[h, i, d] * float32(HEAD**-0.5)
                for j in range(tokens):
                    scores[j] += factor * keys[d, j]
            largest, total, new = scores[0], float32(0), out[h, i]
            for j in range(tokens):
                largest = max(largest, scores[j])
            for j in range(tokens):
                scores[j] = np.exp(scores[j] - largest)
                total += scores[j]
            for d in range(HEAD):
                new[d] = 0
            for j in range(tokens):
                weight = scores[j] / total
                for d in range(HEAD):
                    new[d] += weight * v[h, j, d]


@tuned(256, 1)
def attention(data: Data) -> Case:
    heads, tokens = data.size((4, 500), (2, 37))
    q, k, v = (data.normal(heads, tokens, HEAD) for _ in range(3))
    out = data.blank(heads, tokens, HEAD)

    def reference() -> Any:
        weights = np.exp(q.astype(np.float64) @ k.swapaxes(1, 2) * HEAD**-0.5)
        return weights @ v / weights.sum(-1, keepdims=True)

    def library(torch: Any, q: Any, k: Any, v: Any, out: Any) -> Any:
        # Its fused kernel needs four axes.
        return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])

    return Case(
        (q, k, v, out),
        [Launch(attention_kernel, (tokens, heads), q, k, v, out, tokens, heads)],
        reference,
        loops=partial(_attention, q, k, v, out),
        torch=library,
    )
