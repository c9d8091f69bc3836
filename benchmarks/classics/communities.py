"""Graphs in groups: spreading labels, communities' weights, matching, and ranks along a list."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

WARP = 32


def _graph(data: Data, n: int, degree: int) -> Any:
    """An undirected graph with weights and uneven degrees. Most edges join nearby vertices."""
    sources = np.repeat(np.arange(n), data.random.geometric(2 / degree, n))
    targets = (sources + 1 + (data.random.geometric(1 / 40, sources.size) % (n - 1))) % n
    weights = data.uniform(0.1, 1, sources.size)
    half = require("scipy.sparse").csr_matrix((weights, (sources, targets)), (n, n))
    return (half + half.T).tocsr().sorted_indices()


@lw.kernel
def label_propagation_kernel(
    Starts: Tensor, Targets: Tensor, Labels: Tensor, Out: Tensor, n: int
) -> None:
    """Each vertex takes its neighbours' most common label, and of several, the least."""
    vertex = global_id(0)
    if vertex >= n:
        return
    first, end = Starts[vertex], Starts[vertex + 1]
    best, most = Labels[vertex], 0
    for edge in range(first, end):
        label, count = Labels[Targets[edge]], 0
        for other in range(first, end):
            if Labels[Targets[other]] == label:
                count += 1
        if count > most or (count == most and label < best):
            best, most = label, count
    Out[vertex] = best


def _label_propagation(
    starts: ndarray, targets: ndarray, labels: ndarray, out: ndarray, parts: int
) -> None:
    """Each core has room for a tally of every label, which a GPU's thread does not."""
    n = out.size
    for part in prange(parts):
        tally = np.zeros(n, int32)
        for vertex in range(part * n // parts, (part + 1) * n // parts):
            first, end = uint32(starts[vertex]), uint32(starts[vertex + 1])
            best = -np.int64(labels[vertex])
            for edge in range(first, end):
                label = uint32(labels[uint32(targets[edge])])
                tally[label] += 1
                best = max(best, (np.int64(tally[label]) << 32) - np.int64(label))
            for edge in range(first, end):
                tally[uint32(labels[uint32(targets[edge])])] = 0
            out[vertex] = -best & 0xFFFFFFFF


@untuned(256)
def label_propagation(data: Data) -> Case:
    n = data.size(15_000, 101)
    graph = _graph(data, n, 8)
    labels = aligned((np.arange(n, dtype=int32) + data.integers(32, n)) % n // 16)
    arrays = (aligned(graph.indptr), aligned(graph.indices), labels, data.blank(n, dtype=int32))

    def reference() -> Any:
        neighbours = np.split(labels[graph.indices], graph.indptr[1:-1])
        return np.array([np.bincount(each).argmax() for each in neighbours])

    return Case(
        arrays,
        [Launch(label_propagation_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_label_propagation, *arrays, CORES),
    )


@lw.kernel
def community_weights_kernel(
    Starts: Tensor, Targets: Tensor, Weights: Tensor, Labels: Tensor, Out: Tensor, n: int
) -> None:
    """The two sums of modularity, with a warp for each vertex: weights within, and all weights."""
    vertex, lane = global_id(0) // WARP, lw.simd_lane_id()
    if vertex >= n:
        return
    label, within, total = Labels[vertex], 0.0, 0.0
    for edge in range(Starts[vertex] + lane, Starts[vertex + 1], WARP):
        weight = Weights[edge]
        total += weight
        if Labels[Targets[edge]] == label:
            within += weight
    within, total = lw.simd_sum(within), lw.simd_sum(total)
    if lane == 0:
        lw.atomic_add(Out + 2 * label, within)
        lw.atomic_add(Out + 2 * label + 1, total)


def _community_weights(
    starts: ndarray, targets: ndarray, weights: ndarray, labels: ndarray, out: ndarray, parts: int
) -> None:
    n = labels.size
    sums = np.empty((parts, len(out), 2), float32)
    for part in prange(parts):
        own = sums[part]
        own[:] = 0
        for vertex in range(part * n // parts, (part + 1) * n // parts):
            label, within, total = labels[vertex], float32(0), float32(0)
            for edge in range(uint32(starts[vertex]), uint32(starts[vertex + 1])):
                total += weights[edge]
                within += weights[edge] * float32(labels[uint32(targets[edge])] == label)
            own[label, 0] += within
            own[label, 1] += total
    for k in range(parts):
        for community in range(len(out)):
            out[community, 0] += sums[k, community, 0]
            out[community, 1] += sums[k, community, 1]


@untuned(256, threads_meet=True)
def community_weights(data: Data) -> Case:
    n, size = data.size((20_000, 100), (75, 15))
    graph, count = _graph(data, n, 48), n // size
    labels = aligned((np.arange(n, dtype=int32) + data.integers(size, n)) % n // size)
    edges = (aligned(graph.indptr), aligned(graph.indices), aligned(graph.data))
    arrays = (*edges, labels, data.zeros(count, 2))
    entries = (np.ones(n, float32), (np.arange(n), labels))
    members = require("scipy.sparse").csr_matrix(entries, (n, count))

    def reference() -> Any:
        sources, weights = labels.repeat(np.diff(graph.indptr)), graph.data.astype(float64)
        within = weights * (sources == labels[graph.indices])
        return np.stack([np.bincount(sources, each, count) for each in (within, weights)], 1)

    def by_products() -> Any:
        between = members.T @ (graph @ members)
        return np.stack([between.diagonal(), np.asarray(between.sum(1))[:, 0]], 1)

    return Case(
        arrays,
        [Launch(community_weights_kernel, (n * WARP,), *arrays, n)],
        reference=reference,
        loops=partial(_community_weights, *arrays, CORES),
        numpy=by_products,
    )


@lw.kernel
def offer_hands_kernel(
    Starts: Tensor, Targets: Tensor, Weights: Tensor, Mates: Tensor, Offers: Tensor, n: int
) -> None:
    """Each free vertex chooses the free neighbour with the heaviest edge."""
    vertex = global_id(0)
    if vertex >= n:
        return
    choice, heaviest = -1, 0.0
    if Mates[vertex] < 0:
        for edge in range(Starts[vertex], Starts[vertex + 1]):
            other = Targets[edge]
            if Mates[other] < 0 and Weights[edge] > heaviest:
                choice, heaviest = other, Weights[edge]
    Offers[vertex] = choice


@lw.kernel
def shake_hands_kernel(Mates: Tensor, Offers: Tensor, Out: Tensor, n: int) -> None:
    vertex = global_id(0)
    if vertex >= n:
        return
    other = Offers[vertex]
    if other >= 0 and Offers[other] == vertex:
        Out[vertex] = other
    else:
        Out[vertex] = Mates[vertex]


def _handshake_matching(
    starts: ndarray,
    targets: ndarray,
    weights: ndarray,
    mates: ndarray,
    offers: ndarray,
    out: ndarray,
) -> None:
    for vertex in prange(out.size):
        choice, heaviest = int32(-1), float32(0)
        if mates[vertex] < 0:
            for edge in range(uint32(starts[vertex]), uint32(starts[vertex + 1])):
                other = targets[edge]
                weight = weights[edge] * float32(mates[uint32(other)] < 0)
                choice = other if weight > heaviest else choice
                heaviest = max(heaviest, weight)
        offers[vertex] = choice
    for vertex in prange(out.size):
        offer = offers[vertex]
        is_returned = (offer >= 0) & (offers[offer] == int32(vertex))
        out[vertex] = offer if is_returned else mates[vertex]


@untuned(256)
def handshake_matching(data: Data) -> Case:
    """The second round of the matching that coarsens a graph for multigrid or partitioning."""
    n = data.size(60_000, 101)
    graph = _graph(data, n, 10)

    def matched(mates: ndarray) -> Any:
        sources, free = np.arange(n).repeat(np.diff(graph.indptr)), mates < 0
        weights = graph.data * (free[sources] & free[graph.indices])
        best = np.lexsort((-weights, sources))[graph.indptr[:-1]]
        choices = np.where(weights[best] > 0, graph.indices[best], -1)
        return np.where((choices >= 0) & (choices[choices] == np.arange(n)), choices, mates)

    mates = aligned(matched(np.full(n, -1)).astype(int32))
    offers, out = data.blank(n, dtype=int32), data.blank(n, dtype=int32)
    arrays = (*map(aligned, (graph.indptr, graph.indices, graph.data)), mates, offers, out)
    return Case(
        arrays,
        [
            Launch(offer_hands_kernel, (n,), *arrays[:-1], n),
            Launch(shake_hands_kernel, (n,), mates, offers, out, n),
        ],
        reference=lambda: matched(mates),
        loops=partial(_handshake_matching, *arrays),
    )


@lw.kernel
def list_ranking_kernel(
    Next: Tensor, Ranks: Tensor, NewNext: Tensor, NewRanks: Tensor, n: int
) -> None:
    """A round of pointer jumping doubles how far each node sees."""
    i = global_id(0)
    if i >= n:
        return
    after, rank = Next[i], Ranks[i]
    if after >= 0:
        rank += Ranks[after]
        after = Next[after]
    NewNext[i], NewRanks[i] = after, rank


def _list_ranking(
    successors: ndarray, lengths: ndarray, links: ndarray, ranks: ndarray, rounds: int
) -> None:
    for turn in range(rounds):
        side = (rounds - 1 - turn) % 2
        old_links = successors if turn == 0 else links[1 - side]
        old_ranks = lengths if turn == 0 else ranks[1 - side]
        new_links, new_ranks = links[side], ranks[side]
        for i in prange(successors.size):
            after, rank = old_links[i], old_ranks[i]
            if after >= 0:
                new_links[i], new_ranks[i] = old_links[after], rank + old_ranks[after]
            else:
                new_links[i], new_ranks[i] = after, rank


@untuned(256)
def list_ranking(data: Data) -> Case:
    """Each node's distance from the end of a list that is scattered through memory."""
    n = data.size(60_000, 101)
    order, rounds = data.random.permutation(n), (n - 1).bit_length()
    successors, lengths = data.blank(n, dtype=int32), aligned(1 + data.integers(9, n))
    successors[order], lengths[order[-1]] = np.append(order[1:], -1), 0
    links, ranks = data.blank(2, n, dtype=int32), data.blank(2, n, dtype=int32)
    states = [(successors, lengths)]
    states += [(links[k % 2], ranks[k % 2]) for k in reversed(range(rounds))]

    def jumps(torch: Any, successors: Any, ranks: Any, out: Any) -> Any:
        """The last node points at itself, where it adds nothing."""
        after = torch.where(successors < 0, torch.arange(n, dtype=torch.int32), successors)
        for _ in range(rounds):
            ranks, after = ranks + ranks.index_select(0, after), after.index_select(0, after)
        return ranks

    return Case(
        (successors, lengths, ranks[0]),
        [Launch(list_ranking_kernel, (n,), *states[k], *states[k + 1], n) for k in range(rounds)],
        reference=lambda: lengths[order][::-1].cumsum()[::-1][order.argsort()],
        loops=partial(_list_ranking, successors, lengths, links, ranks, rounds),
        torch=jumps,
        traffic=4 * rounds * lengths.nbytes,
    )
