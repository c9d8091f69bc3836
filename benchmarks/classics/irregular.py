"""Passes whose branches and addresses follow the data: groups, polygons, blocks and components."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint8, uint32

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

GROUPS, SUMS, LAST_DAY = 6, 5, 2400
THREADS, BATCH = 256, 1024


@lw.kernel
def grouped_sums_kernel(
    Days: Tensor,
    Groups: Tensor,
    Quantities: Tensor,
    Prices: Tensor,
    Discounts: Tensor,
    Taxes: Tensor,
    Out: Tensor,
    n: int,
) -> None:
    """A report on the orders shipped by some day. Prices are in cents, and rates in percent."""
    t, sums = lw.local_id(0), lw.shared_memory(GROUPS * SUMS, dtype=lw.Int64)
    if t < GROUPS * SUMS:
        sums[t] = 0
    lw.barrier()
    for i in range(global_id(0), n, THREADS * lw.num_groups(0)):
        if Days[i] <= LAST_DAY:
            group, price = sums + Groups[i] * SUMS, Prices[i]
            discounted = price * (100 - Discounts[i])
            lw.atomic_add(group, 1)
            lw.atomic_add(group + 1, Quantities[i])
            lw.atomic_add(group + 2, price)
            lw.atomic_add(group + 3, discounted)
            lw.atomic_add(group + 4, discounted * (100 + Taxes[i]))
    lw.barrier()
    if t < GROUPS * SUMS:
        lw.atomic_add(Out + t, sums[t])


def _grouped_sums(
    days: ndarray,
    groups: ndarray,
    quantities: ndarray,
    prices: ndarray,
    discounts: ndarray,
    taxes: ndarray,
    out: ndarray,
    cores: int,
) -> None:
    n, copies = days.size, np.zeros((cores, GROUPS + 2, SUMS), int64)
    for part in prange(cores):
        sums = copies[part]
        for i in range(uint32(n * part // cores), uint32(n * (part + 1) // cores)):
            if days[i] <= LAST_DAY:
                group, price = groups[i], int64(prices[i])
                discounted = price * (100 - int64(discounts[i]))
                sums[group, 0] += 1
                sums[group, 1] += quantities[i]
                sums[group, 2] += price
                sums[group, 3] += discounted
                sums[group, 4] += discounted * (100 + int64(taxes[i]))
    for copy in range(cores):
        for row in range(GROUPS):
            for k in range(SUMS):
                out[row, k] += copies[copy, row, k]


@untuned(THREADS, threads_meet=True)
def grouped_sums(data: Data) -> Case:
    n, programs = data.size((600_000, 120), (1501, 2))
    days, groups = data.integers(2500, n), data.integers(GROUPS, n, dtype=uint8)
    quantities, prices = data.integers(50, n), data.integers(10**6, n)
    discounts, taxes = data.integers(11, n, dtype=uint8), data.integers(9, n, dtype=uint8)
    out = data.zeros(GROUPS, SUMS, dtype=int64)
    arrays = (days, groups, quantities, prices, discounts, taxes, out)

    def by_bincount() -> Any:
        """Exact in Float64, since every sum is below 2**53."""
        keys, cents = (
            np.where(days <= LAST_DAY, groups, GROUPS).astype(int64),
            prices.astype(float64),
        )
        discounted = cents * (100 - discounts)
        columns = (None, quantities, cents, discounted, discounted * (100 + taxes))
        sums = [np.bincount(keys, column, GROUPS + 1)[:GROUPS] for column in columns]
        return np.stack(sums, 1).astype(int64)

    return Case(
        arrays,
        [Launch(grouped_sums_kernel, (programs * THREADS,), *arrays, n)],
        reference=by_bincount,
        loops=partial(_grouped_sums, *arrays, CORES),
        numpy=by_bincount,
    )


@lw.kernel
def point_in_polygon_kernel(
    X: Tensor, Y: Tensor, Corners: Tensor, Out: Tensor, n: int, corners: int
) -> None:
    """A point is inside if a ray from it crosses an odd number of edges."""
    i = global_id(0)
    if i >= n:
        return
    x, y, inside, previous = X[i], Y[i], False, corners - 1
    for corner in range(corners):
        x0, y0 = Corners[previous, 0], Corners[previous, 1]
        x1, y1 = Corners[corner, 0], Corners[corner, 1]
        if (y0 > y) != (y1 > y) and x < x0 + (x1 - x0) / (y1 - y0) * (y - y0):
            inside = not inside
        previous = corner
    Out[i] = 1 if inside else 0


def _point_in_polygon(xs: ndarray, ys: ndarray, corners: ndarray, out: ndarray) -> None:
    """An edge at a time, for a batch of points."""
    for batch in prange((out.size + BATCH - 1) // BATCH):
        first = batch * BATCH
        x, y, inside = xs[first:], ys[first:], out[first : first + BATCH]
        for i in range(inside.size):
            inside[i] = 0
        for corner in range(len(corners)):
            x0, y0 = corners[corner - 1, 0], corners[corner - 1, 1]
            x1, y1 = corners[corner, 0], corners[corner, 1]
            slope = (x1 - x0) / (y1 - y0)
            for i in range(inside.size):
                inside[i] ^= ((y0 > y[i]) != (y1 > y[i])) & (x[i] < x0 + slope * (y[i] - y0))


@untuned(THREADS)
def point_in_polygon(data: Data) -> Case:
    """The polygon is a star around the origin, so the reference tests one edge for each point."""
    n, count = data.size((100_000, 128), (301, 13))
    x, y = data.uniform(-1, 1, n), data.uniform(-1, 1, n)
    star = data.uniform(0.5, 1, count) * np.exp(2j * np.pi * np.arange(count) / count)
    corners = aligned(np.stack([star.real, star.imag], 1).astype(float32))
    arrays = (x, y, corners, data.blank(n, dtype=uint8))

    def by_sectors() -> Any:
        points = x.astype(float64) + 1j * y
        sector = np.floor(np.angle(points) * count / (2 * np.pi)).astype(int64)
        start, end = star[sector], star[sector + 1]
        return (((points - start) / (end - start)).imag > 0).astype(uint8)

    def formula(torch: Any, x: Any, y: Any, corners: Any, out: Any) -> Any:
        (x0, y0), (x1, y1) = corners.roll(1, 0).T[:, :, None], corners.T[:, :, None]
        crosses = ((y0 > y) != (y1 > y)) & (x < x0 + (x1 - x0) / (y1 - y0) * (y - y0))
        return (crosses.float().sum(0) % 2).byte()

    return Case(
        arrays,
        [Launch(point_in_polygon_kernel, (n,), *arrays, n, count)],
        reference=by_sectors,
        loops=partial(_point_in_polygon, *arrays),
        torch=formula,
        fuses=True,
        outliers=1e-4,
    )


@lw.kernel
def spmv_blocks_kernel(
    Starts: Tensor, Columns: Tensor, Blocks: Tensor, X: Tensor, Out: Tensor, rows: int
) -> None:
    """Compressed rows of 3x3 blocks, as elasticity gives, with a thread for each scalar row."""
    i = global_id(0)
    if i >= rows:
        return
    node, within, total = i // 3, i % 3, 0.0
    for block in range(Starts[node], Starts[node + 1]):
        column = 3 * Columns[block]
        for k in range(3):
            total += Blocks[9 * block + 3 * within + k] * X[column + k]
    Out[i] = total


def _spmv_blocks(
    starts: ndarray, columns: ndarray, blocks: ndarray, x: ndarray, out: ndarray
) -> None:
    for node in prange(len(out)):
        a, b, c = float32(0), float32(0), float32(0)
        for k in range(uint32(starts[node]), uint32(starts[node + 1])):
            column = uint32(columns[k])
            u, v, w = x[column, 0], x[column, 1], x[column, 2]
            a += blocks[k, 0, 0] * u + blocks[k, 0, 1] * v + blocks[k, 0, 2] * w
            b += blocks[k, 1, 0] * u + blocks[k, 1, 1] * v + blocks[k, 1, 2] * w
            c += blocks[k, 2, 0] * u + blocks[k, 2, 1] * v + blocks[k, 2, 2] * w
        out[node, 0], out[node, 1], out[node, 2] = a, b, c


@untuned(128)
def spmv_blocks(data: Data) -> Case:
    nodes = data.size(20_000, 53)
    lengths = 8 + data.integers(15, nodes)
    starts = aligned(np.concatenate([[0], lengths.cumsum()]).astype(int32))
    near = np.repeat(np.arange(nodes), lengths) + data.integers(1000, starts[-1]) - 500
    columns, blocks = aligned((near % nodes).astype(int32)), data.normal(starts[-1], 3, 3)
    x, out = data.normal(nodes, 3), data.blank(nodes, 3)
    matrix = require("scipy.sparse").bsr_array((blocks, columns, starts), (x.size, x.size))
    flat = (starts, columns, blocks.ravel(), x.ravel(), out.ravel())
    return Case(
        (starts, columns, blocks, x, out),
        [Launch(spmv_blocks_kernel, (x.size,), *flat, x.size)],
        reference=lambda: matrix @ x.ravel().astype(float64),
        loops=partial(_spmv_blocks, starts, columns, blocks, x, out),
        numpy=lambda: matrix @ x.ravel(),
    )


def _root(Parents: Tensor, node: Any) -> Any:
    """Halves the path on the way. Threads race here, but whatever they read is an ancestor."""
    parent = Parents[node]
    while parent != node:
        above = Parents[parent]
        if above != parent:
            Parents[node] = above
        node = above
        parent = Parents[node]
    return node


@lw.kernel
def components_start_kernel(Parents: Tensor, nodes: int) -> None:
    i = global_id(0)
    if i < nodes:
        Parents[i] = i


@lw.kernel
def components_join_kernel(Sources: Tensor, Targets: Tensor, Parents: Tensor, edges: int) -> None:
    """A thread for each edge hangs the larger of its two roots under the smaller."""
    i = global_id(0)
    if i >= edges:
        return
    a, b = _root(Parents, Sources[i]), _root(Parents, Targets[i])
    while a != b:
        low, high = min(a, b), max(a, b)
        seen = lw.atomic_cas(Parents + high, high, low)
        if seen == high:
            break
        a, b = low, seen


@lw.kernel
def components_label_kernel(Parents: Tensor, Out: Tensor, nodes: int) -> None:
    i = global_id(0)
    if i < nodes:
        node = i
        while Parents[node] != node:
            node = Parents[node]
        Out[i] = node


def _connected_components(
    sources: ndarray, targets: ndarray, parents: ndarray, out: ndarray
) -> None:
    """Numba has no atomics on a CPU, so one thread joins the trees."""

    def root(node: Any) -> Any:
        while parents[node] != node:
            parents[node] = parents[uint32(parents[node])]
            node = uint32(parents[node])
        return node

    for i in prange(out.size):
        parents[i] = i
    for edge in range(sources.size):
        a, b = root(uint32(sources[edge])), root(uint32(targets[edge]))
        parents[max(a, b)] = min(a, b)
    for i in prange(out.size):
        node = uint32(i)
        while parents[node] != node:
            node = uint32(parents[node])
        out[i] = node


@tuned(THREADS)
def connected_components(data: Data) -> Case:
    """Labels each node with the least in its component."""
    nodes, edges = data.size((50_000, 75_000), (301, 260))
    sources, targets = aligned(np.sort(data.integers(nodes, edges))), data.integers(nodes, edges)
    parents, out = data.blank(nodes, dtype=int32), data.blank(nodes, dtype=int32)
    graph = require("scipy.sparse").csr_array((np.ones(edges), (sources, targets)), (nodes, nodes))
    components = require("scipy.sparse.csgraph").connected_components

    def library() -> Any:
        count, labels = components(graph, directed=False)
        least = np.full(count, nodes)
        np.minimum.at(least, labels, np.arange(nodes))
        return least[labels]

    return Case(
        (sources, targets, parents, out),
        [
            Launch(components_start_kernel, (nodes,), parents, nodes),
            Launch(components_join_kernel, (edges,), sources, targets, parents, edges),
            Launch(components_label_kernel, (nodes,), parents, out, nodes),
        ],
        reference=library,
        loops=partial(_connected_components, sources, targets, parents, out),
        numpy=library,
    )
