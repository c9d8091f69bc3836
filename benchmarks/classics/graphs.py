"""Graphs: a level of a search, scores on edges, and the cheapest paths down a grid."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

WARP, THREADS = 32, 256
PYRAMID = 20
STRIP = 4096


@lw.kernel
def bfs_level_kernel(
    Starts: Tensor, Targets: Tensor, Frontier: Tensor, Visited: Tensor, Next: Tensor, nodes: int
) -> None:
    node = global_id(0)
    if node < nodes and Frontier[node]:
        for edge in range(Starts[node], Starts[node + 1]):
            target = Targets[edge]
            if not Visited[target]:
                Next[target] = 1


def _bfs_level(
    starts: ndarray, targets: ndarray, frontier: ndarray, visited: ndarray, out: ndarray
) -> None:
    for node in prange(out.size):
        if frontier[node]:
            for edge in range(uint64(starts[node]), uint64(starts[node + 1])):
                target = uint32(targets[edge])
                if not visited[target]:
                    out[target] = 1


@tuned(512)
def bfs_level(data: Data) -> Case:
    """Expands the first frontier that, with those before it, holds a tenth of the nodes."""
    nodes = data.size(300_000, 701)
    starts = aligned(np.append(0, (2 + data.integers(9, nodes)).cumsum()).astype(int32))
    targets = data.integers(nodes, starts[-1])
    ones = np.ones(targets.size, float32)
    links = require("scipy.sparse").csr_array((ones, targets, starts), (nodes, nodes), copy=True)
    depths = require("scipy.sparse.csgraph").dijkstra(links, indices=0, unweighted=True)
    level = np.sort(depths)[nodes // 10]
    frontier, visited = (aligned(each.astype(uint8)) for each in (depths == level, depths <= level))
    arrays = (starts, targets, frontier, visited, data.zeros(nodes, dtype=uint8))

    def by_rows() -> Any:
        reached = np.zeros(nodes, uint8)
        reached[links[np.flatnonzero(frontier.view(bool))].indices] = 1
        return reached & ~visited

    return Case(
        arrays,
        [Launch(bfs_level_kernel, (nodes,), *arrays, nodes)],
        reference=lambda: (depths == level + 1).astype(uint8),
        loops=partial(_bfs_level, *arrays),
        numpy=by_rows,
        traffic=starts.nbytes + 3 * nodes + 4 * int(np.diff(starts) @ frontier),
    )


@lw.kernel
def sddmm_kernel(
    Rows: Tensor, Columns: Tensor, A: Tensor, B: Tensor, Out: Tensor, edges: int, dims: int
) -> None:
    """A warp for each edge takes the dot product of the features at its ends."""
    edge, lane = global_id(0) // WARP, lw.local_id(0) % WARP
    if edge >= edges:
        return
    row, column = Rows[edge], Columns[edge]
    total = 0.0
    for d in range(lane, dims, WARP):
        total += A[row * dims + d] * B[column * dims + d]
    offset = WARP // 2
    while offset > 0:
        total += lw.simd_shuffle_down(total, offset)
        offset //= 2
    if lane == 0:
        Out[edge] = total


def _sddmm(rows: ndarray, columns: ndarray, a: ndarray, b: ndarray, out: ndarray) -> None:
    for edge in prange(out.size):
        row, column = uint32(rows[edge]), uint32(columns[edge])
        total = float32(0)
        for d in range(a.shape[1]):
            total += a[row, d] * b[column, d]
        out[edge] = total


@tuned(THREADS, threads_meet=True)
def sddmm(data: Data) -> Case:
    nodes, edges, dims = data.size((8000, 100_000, 128), (50, 203, 45))
    pairs = np.sort(data.random.choice(nodes * nodes, edges, replace=False))
    rows, columns = (aligned(each.astype(int32)) for each in np.divmod(pairs, nodes))
    starts = np.searchsorted(rows, np.arange(nodes + 1)).astype(int32)
    a, b, out = data.normal(nodes, dims), data.normal(nodes, dims), data.blank(edges)
    arrays = (rows, columns, a, b, out)

    def library(torch: Any, rows: Any, columns: Any, a: Any, b: Any, out: Any) -> Any:
        if torch.compiler.is_compiling():
            return (a[rows] * b[columns]).sum(1)
        parts = (torch.from_numpy(starts), columns, torch.zeros(edges))
        pattern = torch.sparse_csr_tensor(*parts, (nodes, nodes), check_invariants=False)
        return torch.sparse.sampled_addmm(pattern, a, b.T, beta=0).values()

    return Case(
        arrays,
        [Launch(sddmm_kernel, (edges * WARP,), *(each.ravel() for each in arrays), edges, dims)],
        reference=lambda: np.einsum("ed,ed->e", a[rows], b[columns], dtype=float64),
        loops=partial(_sddmm, *arrays),
        torch=library,
        fuses=True,
    )


@lw.kernel
def pathfinder_kernel(
    Costs: Tensor, In: Tensor, Out: Tensor, width: int, first: int, steps: int
) -> None:
    """Advances several rows. Blocks overlap, and each row spoils one more column at either end."""
    previous = lw.shared_memory(THREADS, dtype=lw.Int32)
    t = lw.local_id(0)
    x = lw.program_id(0) * (THREADS - 2 * steps) - steps + t
    inside = 0 <= x < width
    best = 0
    if inside:
        previous[t] = In[x]
    lw.barrier()
    for step in range(steps):
        active = inside and step < t < THREADS - 1 - step
        if active:
            left = previous[t - 1 if x > 0 else t]
            right = previous[t + 1 if x < width - 1 else t]
            best = min(left, previous[t], right) + Costs[(first + step) * width + x]
        lw.barrier()
        if active:
            previous[t] = best
        lw.barrier()
    if inside and steps <= t < THREADS - steps:
        Out[x] = best


def _pathfinder(costs: ndarray, out: ndarray) -> None:
    """Takes a strip that fits the cache through every row, with a margin that may spoil."""
    height, width = costs.shape
    for strip in prange((width + STRIP - 1) // STRIP):
        first, end = STRIP * strip, min(STRIP * (strip + 1), width)
        low, high = max(first - height, 0), min(end + height, width)
        sums = np.empty((2, high - low + 2), int32)
        for x in range(high - low + 2):
            sums[1, x] = 0
        for y in range(height):
            old, new, row = sums[1 - y % 2], sums[y % 2], costs[y, low:high]
            for x in range(row.size):
                new[x + 1] = min(old[x], old[x + 1], old[x + 2]) + row[x]
            new[0], new[row.size + 1] = new[1], new[row.size]
        last, result = sums[(height - 1) % 2, first - low + 1 :], out[first:end]
        for x in range(result.size):
            result[x] = last[x]


@tuned(THREADS, threads_meet=True)
def pathfinder(data: Data) -> Case:
    height, width = data.size((61, 100_000), (28, 523))
    costs, out = data.integers(10, height, width), data.blank(width, dtype=int32)
    launches, source = [], costs[0]
    for first in range(1, height, PYRAMID):
        steps = min(PYRAMID, height - first)
        target = out if first + steps == height else data.blank(width, dtype=int32)
        threads = THREADS * -(-width // (THREADS - 2 * steps))
        arguments = (costs.ravel(), source, target, width, first, steps)
        launches.append(Launch(pathfinder_kernel, (threads,), *arguments))
        source = target

    def by_filter() -> Any:
        sums = costs[0]
        for row in costs[1:]:
            sums = row + require("scipy.ndimage").minimum_filter1d(sums, 3, mode="nearest")
        return sums

    def by_rows() -> Any:
        edged = np.full(width + 2, np.iinfo(int32).max, int32)
        edged[1:-1] = costs[0]
        for row in costs[1:]:
            np.add(np.minimum(np.minimum(edged[:-2], edged[2:]), edged[1:-1]), row, edged[1:-1])
        return edged[1:-1]

    return Case(
        (costs, out),
        launches,
        reference=by_filter,
        loops=partial(_pathfinder, costs, out),
        numpy=by_rows,
    )
