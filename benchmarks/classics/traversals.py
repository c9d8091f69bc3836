"""Threads that follow links: through a graph, down decision trees, and around an octree."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor

MULTIPLIER, INCREMENT, WALKERS_AT_ONCE = 1664525, 1013904223, 64
LEAF, SAMPLES_AT_ONCE = -1, 128
EMPTY, STACK, OPENING, SOFTENING = -1, 128, 0.7, 0.01


@lw.kernel
def random_walks_kernel(
    Starts: Tensor, Targets: Tensor, Seeds: Tensor, Paths: Tensor, n: int, length: int
) -> None:
    """A walker leaves from each node. It stays at a node that has no way out."""
    walker = global_id(0)
    if walker >= n:
        return
    node, state = walker, Seeds[walker]
    for step in range(length):
        state = state * MULTIPLIER + INCREMENT
        first = Starts[node]
        degree = Starts[node + 1] - first
        if degree > 0:
            node = Targets[first + (state >> 8) % degree]
        Paths[walker * length + step] = node


def _random_walks(starts: ndarray, targets: ndarray, seeds: ndarray, paths: ndarray) -> None:
    """Many walkers take each step together, so that their loads overlap."""
    n, length = paths.shape
    for batch in prange((n + WALKERS_AT_ONCE - 1) // WALKERS_AT_ONCE):
        base = batch * WALKERS_AT_ONCE
        states, mine = seeds[base : base + WALKERS_AT_ONCE].copy(), paths[base:]
        nodes = np.empty(states.size, uint32)
        for i in range(states.size):
            nodes[i] = base + i
        for step in range(length):
            for i in range(states.size):
                states[i] = states[i] * uint32(MULTIPLIER) + uint32(INCREMENT)
                first = uint32(starts[nodes[i]])
                degree = uint32(starts[nodes[i] + uint32(1)] - first)
                if degree > 0:
                    nodes[i] = targets[first + uint32(states[i] >> uint32(8)) % degree]
                mine[i, step] = nodes[i]


@tuned(256)
def random_walks(data: Data) -> Case:
    n, length = data.size((20_000, 20), (301, 7))
    starts = aligned(np.concatenate([[0], data.integers(32, n).cumsum()]).astype(int32))
    targets, seeds = data.integers(n, starts[-1]), data.integers(2**32, n, dtype=uint32)
    paths = data.blank(n, length, dtype=int32)

    def in_step() -> Any:
        nodes, states, visited = np.arange(n, dtype=int32), seeds, []
        for _ in range(length):
            states = states * MULTIPLIER + INCREMENT
            first = starts[nodes]
            degrees = starts[nodes + 1] - first
            edges = first + (states >> 8).view(int32) % np.maximum(degrees, 1)
            nodes = np.where(degrees > 0, targets.take(edges, mode="clip"), nodes)
            visited.append(nodes)
        return np.stack(visited, 1)

    return Case(
        (starts, targets, seeds, paths),
        [Launch(random_walks_kernel, (n,), starts, targets, seeds, paths.ravel(), n, length)],
        reference=in_step,
        loops=partial(_random_walks, starts, targets, seeds, paths),
        numpy=in_step,
    )


@lw.kernel
def forest_predict_kernel(
    X: Tensor, Features: Tensor, Values: Tensor, Lefts: Tensor, Out: Tensor, n: int, trees: int
) -> None:
    """A node's value is its threshold or, at a leaf, its prediction. Right follows left."""
    i = global_id(0)
    if i >= n:
        return
    total = 0.0
    for tree in range(trees):
        node = tree
        while Lefts[node] != LEAF:
            if X[i, Features[node]] < Values[node]:
                node = Lefts[node]
            else:
                node = Lefts[node] + 1
        total += Values[node]
    Out[i] = total / trees


def _forest_predict(
    x: ndarray, features: ndarray, values: ndarray, lefts: ndarray, out: ndarray, trees: int
) -> None:
    """A batch of samples descends a tree level by level, and drops those that reach a leaf."""
    for batch in prange((len(x) + SAMPLES_AT_ONCE - 1) // SAMPLES_AT_ONCE):
        first = batch * SAMPLES_AT_ONCE
        samples, totals = x[first:], out[first : first + SAMPLES_AT_ONCE]
        nodes, active = np.empty(totals.size, uint32), np.empty(totals.size, uint32)
        for i in range(totals.size):
            totals[i] = 0
        for tree in range(trees):
            for i in range(totals.size):
                nodes[i], active[i] = tree, i
            count = totals.size if lefts[tree] != LEAF else 0
            while count:
                remaining = 0
                for k in range(count):
                    sample = active[k]
                    node = nodes[sample]
                    right = samples[sample, uint32(features[node])] >= values[node]
                    child = uint32(lefts[node] + right)
                    nodes[sample], active[uint32(remaining)] = child, sample
                    remaining += lefts[child] != LEAF
                count = remaining
            for i in range(totals.size):
                totals[i] += values[nodes[i]]
        for i in range(totals.size):
            totals[i] /= float32(trees)


@tuned(256)
def forest_predict(data: Data) -> Case:
    """The mean of uneven trees, stored level by level. The roots come first."""
    n, columns, trees, depth = data.size((4000, 28, 32, 10), (301, 5, 3, 5))
    levels, width, total = [], trees, trees
    for level in range(depth + 1):
        splits = (data.random.random(width) < (1 if level < 3 else 0.8)) & (level < depth)
        levels.append(np.where(splits, total + 2 * (splits.cumsum() - 1), LEAF))
        width = 2 * int(splits.sum())
        total += width
    x, lefts = data.normal(n, columns), aligned(np.concatenate(levels).astype(int32))
    features, values = data.integers(columns, total), data.normal(total)
    arrays = (x, features, values, lefts, data.blank(n))

    def by_levels() -> Any:
        nodes = np.tile(np.arange(trees), (n, 1))
        for _ in range(depth):
            right = np.take_along_axis(x, features[nodes], 1) >= values[nodes]
            nodes = np.where(lefts[nodes] == LEAF, nodes, lefts[nodes] + right)
        return values[nodes].mean(1, float64)

    return Case(
        arrays,
        [Launch(forest_predict_kernel, (n,), *arrays, n, trees)],
        reference=by_levels,
        loops=partial(_forest_predict, *arrays, trees),
    )


@lw.kernel
def barnes_hut_kernel(Nodes: Tensor, Sides: Tensor, Children: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each body opens the cells that are too near to stand for their bodies."""
    i = global_id(0)
    if i >= n:
        return
    stack = lw.local_array(STACK, dtype=lw.Int32)
    x, y, z = Nodes[i, 0], Nodes[i, 1], Nodes[i, 2]
    ax, ay, az = 0.0, 0.0, 0.0
    stack[0], top = len(Nodes) - 1, 1
    while top > 0:
        top -= 1
        node = stack[top]
        dx, dy, dz = Nodes[node, 0] - x, Nodes[node, 1] - y, Nodes[node, 2] - z
        square = dx * dx + dy * dy + dz * dz + SOFTENING
        if node < n or Sides[node] * Sides[node] < OPENING * OPENING * square:
            inverse = lw.rsqrt(square)
            pull = Nodes[node, 3] * inverse * inverse * inverse
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        else:
            for octant in range(8):
                child = Children[node - n, octant]
                if child != EMPTY:
                    stack[top] = child
                    top += 1
    Out[i, 0], Out[i, 1], Out[i, 2] = ax, ay, az


def _barnes_hut(nodes: ndarray, sides: ndarray, children: ndarray, out: ndarray) -> None:
    n = len(out)
    for i in prange(n):
        stack = np.empty(STACK, uint32)
        x, y, z = nodes[i, 0], nodes[i, 1], nodes[i, 2]
        ax, ay, az = float32(0), float32(0), float32(0)
        stack[0], top = len(nodes) - 1, 1
        while top > 0:
            top -= 1
            node = stack[uint32(top)]
            dx, dy, dz = nodes[node, 0] - x, nodes[node, 1] - y, nodes[node, 2] - z
            square = dx * dx + dy * dy + dz * dz + float32(SOFTENING)
            if sides[node] * sides[node] < float32(OPENING * OPENING) * square:
                pull = nodes[node, 3] / (square * np.sqrt(square))
                ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
            else:
                for octant in range(8):
                    child = children[uint32(node - n), octant]
                    stack[uint32(top)] = child
                    top += child != EMPTY
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


def _octree(bodies: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Of bodies in the unit cube: each node's centre of mass and mass, its side, and its children.

    The bodies come first, in the tree's order and with sides of 0. The root comes last.
    """
    leaves: list[ndarray] = []
    cells: list[ndarray] = []
    sides, children = [0.0] * len(bodies), []

    def add(inside: ndarray, corner: ndarray, side: float) -> int:
        if len(inside) == 0:
            return EMPTY
        if len(inside) == 1:
            leaves.append(inside[0])
            return len(leaves) - 1
        half, bits = side / 2, np.arange(3)
        octants = (inside[:, :3] >= corner + half) @ (1 << bits)
        below = [add(inside[octants == k], corner + half * (k >> bits & 1), half) for k in range(8)]
        cells.append(np.append(np.average(inside[:, :3], 0, inside[:, 3]), inside[:, 3].sum()))
        sides.append(side)
        children.append(below)
        return len(sides) - 1

    add(bodies, np.zeros(3), 1.0)
    return np.array(leaves + cells, float32), np.array(sides, float32), np.array(children, int32)


@tuned(128)
def barnes_hut(data: Data) -> Case:
    n = data.size(3000, 201)
    bodies = np.column_stack([data.random.beta(3, 3, (n, 3)), data.random.uniform(0.5, 1.5, n)])
    nodes, sides, children = map(aligned, _octree(bodies))
    arrays = (nodes, sides, children, data.blank(n, 3))

    def by_levels() -> Any:
        sums, body, node = np.zeros((n, 3)), np.arange(n), np.full(n, len(nodes) - 1)
        while body.size:
            apart = nodes[node, :3].astype(float64) - nodes[body, :3]
            squares = (apart**2).sum(1) + SOFTENING
            far = sides[node] ** 2 < OPENING**2 * squares
            np.add.at(sums, body[far], (apart * (nodes[node, 3] * squares**-1.5)[:, None])[far])
            below = children[node[~far] - n].ravel()
            body, node = body[~far].repeat(8)[below != EMPTY], below[below != EMPTY]
        return sums

    return Case(
        arrays,
        [Launch(barnes_hut_kernel, (n,), *arrays, n)],
        reference=by_levels,
        loops=partial(_barnes_hut, *arrays),
        outliers=0.002,
    )
