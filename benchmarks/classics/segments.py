"""Sums over segments whose bounds come from memory."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

DAMPING = 0.85


def _starts(lengths: ndarray) -> ndarray:
    return aligned(np.concatenate([[0], lengths.cumsum()]).astype(int32))


@lw.kernel
def pagerank_kernel(
    Starts: Tensor, Sources: Tensor, Degrees: Tensor, Ranks: Tensor, Out: Tensor, nodes: int
) -> None:
    node = global_id(0)
    if node < nodes:
        total = 0.0
        for edge in range(Starts[node], Starts[node + 1]):
            source = Sources[edge]
            total += Ranks[source] / Degrees[source]
        Out[node] = (1.0 - DAMPING) / nodes + DAMPING * total


def _pagerank(
    starts: ndarray, sources: ndarray, degrees: ndarray, ranks: ndarray, out: ndarray
) -> None:
    """Divides once for each node, and not for each edge."""
    shares = np.empty_like(ranks)
    for node in prange(out.size):
        shares[node] = ranks[node] / float32(degrees[node])
    for node in prange(out.size):
        total = float32(0)
        for edge in range(uint64(starts[node]), uint64(starts[node + 1])):
            total += shares[uint32(sources[edge])]
        out[node] = float32((1 - DAMPING) / out.size) + float32(DAMPING) * total


@tuned(256)
def pagerank(data: Data) -> Case:
    """One iteration, on a graph in which a few nodes have most of the incoming edges."""
    nodes = data.size(100_000, 300)
    starts = _starts(np.minimum(6 * data.random.pareto(1.5, nodes), nodes // 10).astype(int32))
    sources = data.integers(nodes, starts[-1])
    degrees = aligned(np.bincount(sources, minlength=nodes).clip(1).astype(int32))
    ranks, out = data.uniform(0, 2 / nodes, nodes), data.blank(nodes)
    ones = np.ones(sources.size, float32)
    links = require("scipy.sparse").csr_array((ones, sources, starts), (nodes, nodes))
    arrays = (starts, sources, degrees, ranks, out)

    def library(torch: Any, starts: Any, sources: Any, degrees: Any, ranks: Any, out: Any) -> Any:
        parts = (starts, sources, torch.from_numpy(ones))
        csr = torch.sparse_csr_tensor(*parts, (nodes, nodes), check_invariants=False)
        return torch.mv(csr, ranks / degrees).mul_(DAMPING).add_((1 - DAMPING) / nodes)

    def by_product(dtype: Any) -> Any:
        return (1 - DAMPING) / nodes + DAMPING * (links @ np.divide(ranks, degrees, dtype=dtype))

    return Case(
        arrays,
        [Launch(pagerank_kernel, (nodes,), *arrays, nodes)],
        reference=partial(by_product, np.float64),
        loops=partial(_pagerank, *arrays),
        torch=library,
        numpy=partial(by_product, float32),
    )


@lw.kernel
def segment_means_kernel(Starts: Tensor, X: Tensor, Out: Tensor, segments: int, dims: int) -> None:
    d, segment = global_id(0), global_id(1)
    if segment >= segments or d >= dims:
        return
    first, end = Starts[segment], Starts[segment + 1]
    total = 0.0
    for row in range(first, end):
        total += X[row * dims + d]
    Out[segment * dims + d] = total / (end - first) if end > first else 0.0


def _segment_means(starts: ndarray, x: ndarray, out: ndarray) -> None:
    for segment in prange(len(out)):
        first, end, new = starts[segment], starts[segment + 1], out[segment]
        scale = float32(1) / float32(max(end - first, 1))
        for d in range(new.size):
            new[d] = 0
        for row in range(uint64(first), uint64(end)):
            for d in range(new.size):
                new[d] += scale * x[row, d]


@tuned(32, 8)
def segment_means(data: Data) -> Case:
    segments, dims = data.size((4000, 96), (50, 45))
    lengths = data.integers(25, segments)
    starts = _starts(lengths)
    x, out = data.normal(starts[-1], dims), data.blank(segments, dims)
    rows = np.arange(len(x), dtype=int32)
    shares = np.repeat(1 / lengths.clip(1), lengths).astype(float32)
    matrix = require("scipy.sparse").csr_array((shares, rows, starts), (segments, len(x)))

    def library(torch: Any, starts: Any, x: Any, out: Any) -> Any:
        bags = torch.nn.functional.embedding_bag
        return bags(torch.from_numpy(rows), x, starts, mode="sum", include_last_offset=True).div_(
            starts.diff().clamp_(1)[:, None]
        )

    flat = (starts, x.ravel(), out.ravel())
    return Case(
        (starts, x, out),
        [Launch(segment_means_kernel, (dims, segments), *flat, segments, dims)],
        reference=lambda: matrix @ x.astype(np.float64),
        loops=partial(_segment_means, starts, x, out),
        torch=library,
        numpy=lambda: matrix @ x,
    )
