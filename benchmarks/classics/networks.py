"""Steps of graph algorithms: spanning trees, cores, betweenness and attention over edges."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

NO_EDGE = 2**50
MOST_NEIGHBOURS = 63
HEADS = 8


def _connected_graph(data: Data, nodes: int, edges: int) -> Any:
    """A ring with random chords, as a symmetric matrix of ones."""
    ring = np.arange(nodes, dtype=int32)
    u = np.concatenate([ring, data.integers(nodes, edges - nodes)])
    v = np.concatenate([np.roll(ring, 1), data.integers(nodes, edges - nodes)])
    graph = require("scipy.sparse").csr_array((np.ones(edges), (u, v)), (nodes, nodes))
    return (graph + graph.T).sign()


@lw.kernel
def lightest_clear_kernel(Best: Tensor, trees: int) -> None:
    tree = global_id(0)
    if tree < trees:
        Best[tree] = NO_EDGE


@lw.kernel
def lightest_edges_kernel(
    Starts: Tensor, Targets: Tensor, Weights: Tensor, Trees: Tensor, Best: Tensor, nodes: int
) -> None:
    """A node offers its tree the lightest edge that leaves it, as a weight above an index."""
    u = global_id(0)
    if u >= nodes:
        return
    tree, best = Trees[u], NO_EDGE
    for edge in range(Starts[u], Starts[u + 1]):
        if Trees[Targets[edge]] != tree:
            best = min(best, Weights[edge] << 32 | edge)
    if best != NO_EDGE:
        lw.atomic_min(Best + tree, best)


def _lightest_edges(
    starts: ndarray, targets: ndarray, weights: ndarray, trees: ndarray, out: ndarray, cores: int
) -> None:
    copies = np.empty((cores, out.size), int64)
    for part in prange(cores):
        mine = copies[part]
        for k in range(out.size):
            mine[k] = NO_EDGE
        for u in range(trees.size * part // cores, trees.size * (part + 1) // cores):
            tree = trees[u]
            best = mine[tree]
            for edge in range(uint64(starts[u]), uint64(starts[u + 1])):
                offer = int64(weights[edge]) << 32 | int64(edge)
                best = min(best, offer if trees[uint32(targets[edge])] != tree else NO_EDGE)
            mine[tree] = best
    for k in range(out.size):
        least = NO_EDGE
        for copy in range(cores):
            least = min(least, copies[copy, k])
        out[k] = least


@untuned(256)
def lightest_edges(data: Data) -> Case:
    """A round of Boruvka's minimum spanning tree."""
    nodes, edges, count = data.size((60_000, 300_000, 5000), (301, 900, 23))
    graph = _connected_graph(data, nodes, edges)
    (u, v), trees = graph.nonzero(), data.integers(count, nodes)
    marks = data.integers(2**16, nodes)
    weights, out = aligned(marks[u] ^ marks[v]), data.blank(count, dtype=int64)
    arrays = (graph.indptr, graph.indices, weights, trees, out)

    def by_minimum_at() -> Any:
        leaving, best = np.flatnonzero(trees[u] != trees[v]), np.full(count, NO_EDGE)
        np.minimum.at(best, trees[u[leaving]], weights[leaving].astype(int64) << 32 | leaving)
        return best

    return Case(
        arrays,
        [
            Launch(lightest_clear_kernel, (count,), out, count),
            Launch(lightest_edges_kernel, (nodes,), *arrays, nodes),
        ],
        reference=by_minimum_at,
        loops=partial(_lightest_edges, *arrays, CORES),
        numpy=by_minimum_at,
    )


@lw.kernel
def core_numbers_kernel(
    Starts: Tensor, Targets: Tensor, Bounds: Tensor, Out: Tensor, nodes: int
) -> None:
    """Lowers a node's bound to the largest k that k of its neighbours' bounds reach."""
    u = global_id(0)
    if u >= nodes:
        return
    k, counts = Bounds[u], lw.local_array(MOST_NEIGHBOURS + 1, dtype=lw.Int32)
    for level in range(k + 1):
        counts[level] = 0
    for edge in range(Starts[u], Starts[u + 1]):
        counts[min(Bounds[Targets[edge]], k)] += 1
    reached = counts[k]
    while reached < k:
        k -= 1
        reached += counts[k]
    Out[u] = k


def _core_numbers(
    starts: ndarray, targets: ndarray, bounds: ndarray, out: ndarray, cores: int
) -> None:
    for part in prange(cores):
        counts = np.empty(MOST_NEIGHBOURS + 1, int32)
        for u in range(out.size * part // cores, out.size * (part + 1) // cores):
            k = int64(bounds[u])
            for level in range(MOST_NEIGHBOURS + 1):
                counts[level] = 0
            for edge in range(uint64(starts[u]), uint64(starts[u + 1])):
                counts[uint32(min(bounds[uint32(targets[edge])], k))] += 1
            reached = int64(counts[k])
            while reached < k:
                k -= 1
                reached += counts[k]
            out[u] = k


@untuned(256)
def core_numbers(data: Data) -> Case:
    """The first round of a k-core decomposition, in which the bounds are the degrees."""
    nodes, edges = data.size((50_000, 300_000), (301, 900))
    graph = _connected_graph(data, nodes, edges)
    bounds = aligned(np.diff(graph.indptr).astype(int32))
    arrays = (graph.indptr, graph.indices, bounds, data.blank(nodes, dtype=int32))

    def reference() -> Any:
        levels = np.arange(1, MOST_NEIGHBOURS + 1)
        return (graph @ (bounds[:, None] >= levels) >= levels).sum(1)

    return Case(
        arrays,
        [Launch(core_numbers_kernel, (nodes,), *arrays, nodes)],
        reference=reference,
        loops=partial(_core_numbers, *arrays, CORES),
    )


@lw.kernel
def betweenness_kernel(
    Starts: Tensor, Targets: Tensor, Depths: Tensor, Paths: Tensor, Out: Tensor, depth: int, n: int
) -> None:
    """Each node at one depth collects its share of the shortest paths through the next."""
    u = global_id(0)
    if u < n and Depths[u] == depth:
        total = 0.0
        for edge in range(Starts[u], Starts[u + 1]):
            v = Targets[edge]
            if Depths[v] == depth + 1:
                total += (1.0 + Out[v]) / Paths[v]
        Out[u] = Paths[u] * total


def _betweenness(
    starts: ndarray,
    targets: ndarray,
    depths: ndarray,
    paths: ndarray,
    out: ndarray,
    queue: ndarray,
    levels: ndarray,
) -> None:
    """Walks back through the queue that a search on a CPU leaves behind."""
    for depth in range(levels.size - 2, -1, -1):
        level = queue[levels[depth] : levels[depth + 1]]
        for i in prange(level.size):
            u, total = level[i], float32(0)
            for edge in range(uint64(starts[u]), uint64(starts[u + 1])):
                v = uint32(targets[edge])
                if depths[v] == depth + 1:
                    total += (float32(1) + out[v]) / paths[v]
            out[u] = paths[u] * total


@untuned(256)
def betweenness(data: Data) -> Case:
    """The backward pass of Brandes's algorithm from node 0, whose own score is left at 0."""
    nodes, edges = data.size((30_000, 150_000), (301, 700))
    graph = _connected_graph(data, nodes, edges)
    depths = aligned(require("scipy.sparse.csgraph").dijkstra(graph, indices=0).astype(int32))
    deepest, counts = int(depths.max()), (depths == 0).astype(float64)
    for depth in range(1, deepest + 1):
        counts += (depths == depth) * (graph @ (counts * (depths == depth - 1)))
    queue = depths.argsort(kind="stable").astype(int32)
    levels = np.searchsorted(depths[queue], np.arange(deepest + 2)).clip(1)
    paths = aligned(counts.astype(float32))
    arrays = (graph.indptr, graph.indices, depths, paths, data.zeros(nodes))

    def by_products() -> Any:
        scores = np.zeros(nodes)
        for depth in range(deepest - 1, 0, -1):
            shares = graph @ ((depths == depth + 1) * (1 + scores) / counts)
            scores += (depths == depth) * counts * shares
        return scores

    return Case(
        arrays,
        [Launch(betweenness_kernel, (nodes,), *arrays, d, nodes) for d in range(deepest, 0, -1)],
        reference=by_products,
        loops=partial(_betweenness, *arrays, queue, levels),
        numpy=by_products,
    )


@lw.kernel
def edge_softmax_kernel(Starts: Tensor, Scores: Tensor, Out: Tensor, nodes: int) -> None:
    """A thread for each node and head normalises the scores of the edges that arrive there."""
    u, head = divmod(global_id(0), HEADS)
    if u >= nodes:
        return
    first, end = Starts[u], Starts[u + 1]
    largest, total = -math.inf, 0.0
    for edge in range(first, end):
        largest = max(largest, Scores[edge, head])
    for edge in range(first, end):
        weight = math.exp(Scores[edge, head] - largest)
        Out[edge, head] = weight
        total += weight
    for edge in range(first, end):
        Out[edge, head] = Out[edge, head] / total


def _edge_softmax(starts: ndarray, scores: ndarray, out: ndarray, cores: int) -> None:
    nodes = starts.size - 1
    for part in prange(cores):
        largest, totals = np.empty(HEADS, float32), np.empty(HEADS, float32)
        for u in range(nodes * part // cores, nodes * (part + 1) // cores):
            first, end = uint64(starts[u]), uint64(starts[u + 1])
            for head in range(HEADS):
                largest[head], totals[head] = scores[first, head], 0
            for edge in range(first, end):
                for head in range(HEADS):
                    largest[head] = max(largest[head], scores[edge, head])
            for edge in range(first, end):
                for head in range(HEADS):
                    weight = np.exp(scores[edge, head] - largest[head])
                    out[edge, head] = weight
                    totals[head] += weight
            for head in range(HEADS):
                totals[head] = float32(1) / totals[head]
            for edge in range(first, end):
                for head in range(HEADS):
                    out[edge, head] *= totals[head]


@untuned(256)
def edge_softmax(data: Data) -> Case:
    nodes, edges = data.size((8000, 40_000), (43, 120))
    starts = aligned(_connected_graph(data, nodes, edges).indptr)
    scores, degrees = data.normal(starts[-1], HEADS), np.diff(starts)
    arrays = (starts, scores, data.blank(*scores.shape))

    def by_reduceat(scores: ndarray) -> Any:
        weights = np.exp(scores - np.maximum.reduceat(scores, starts[:-1]).repeat(degrees, 0))
        return weights / np.add.reduceat(weights, starts[:-1]).repeat(degrees, 0)

    def library(torch: Any, starts: Any, scores: Any, out: Any) -> Any:
        owners = torch.repeat_interleave(starts.diff())
        largest = torch.segment_reduce(scores, "max", offsets=starts)
        weights = (scores - largest.index_select(0, owners)).exp_()
        totals = torch.segment_reduce(weights, "sum", offsets=starts)
        return weights.div_(totals.index_select(0, owners))

    return Case(
        arrays,
        [Launch(edge_softmax_kernel, (nodes * HEADS,), *arrays, nodes)],
        reference=lambda: by_reduceat(scores.astype(float64)),
        loops=partial(_edge_softmax, *arrays, CORES),
        torch=library,
        numpy=lambda: by_reduceat(scores),
    )
