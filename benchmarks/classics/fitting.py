"""Steps of fitting a model to data: mixtures, medians, centres and a series' variance."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

COMPONENTS, FEATURES = 8, 6
THREADS, BATCH = 256, 512
FAR = 1e10


@lw.kernel
def mixture_posteriors_kernel(
    X: Tensor, Means: Tensor, Precisions: Tensor, Biases: Tensor, Out: Tensor, n: int
) -> None:
    """The expectation step for Gaussians with full covariances."""
    i = global_id(0)
    if i >= n:
        return
    offset, scores = lw.local_array(FEATURES), lw.local_array(COMPONENTS)
    largest = -math.inf
    for k in range(COMPONENTS):
        for a in range(FEATURES):
            offset[a] = X[i, a] - Means[k, a]
        distance = 0.0
        for a in range(FEATURES):
            row = 0.0
            for b in range(FEATURES):
                row += Precisions[k, a, b] * offset[b]
            distance += row * offset[a]
        scores[k] = Biases[k] - 0.5 * distance
        largest = max(largest, scores[k])
    total = 0.0
    for k in range(COMPONENTS):
        scores[k] = math.exp(scores[k] - largest)
        total += scores[k]
    for k in range(COMPONENTS):
        Out[i, k] = scores[k] / total


def _mixture_posteriors(
    x: ndarray, means: ndarray, precisions: ndarray, biases: ndarray, out: ndarray
) -> None:
    """A batch of points side by side."""
    for batch in prange((len(x) + BATCH - 1) // BATCH):
        source, target = x[batch * BATCH : batch * BATCH + BATCH], out[batch * BATCH :]
        points, offsets = np.empty((FEATURES, BATCH), float32), np.empty((FEATURES, BATCH), float32)
        scores, totals = np.empty((COMPONENTS, BATCH), float32), np.zeros(BATCH, float32)
        largest, count = np.full(BATCH, -FAR, float32), len(source)
        for i in range(count):
            for a in range(FEATURES):
                points[a, i] = source[i, a]
        for k in range(COMPONENTS):
            for a in range(FEATURES):
                for i in range(count):
                    offsets[a, i] = points[a, i] - means[k, a]
            for i in range(count):
                distance = float32(0)
                for a in range(FEATURES):
                    row = float32(0)
                    for b in range(FEATURES):
                        row += precisions[k, a, b] * offsets[b, i]
                    distance += row * offsets[a, i]
                scores[k, i] = biases[k] - float32(0.5) * distance
            for i in range(count):
                largest[i] = max(largest[i], scores[k, i])
        for k in range(COMPONENTS):
            for i in range(count):
                scores[k, i] = np.exp(scores[k, i] - largest[i])
                totals[i] += scores[k, i]
        for i in range(count):
            for k in range(COMPONENTS):
                target[i, k] = scores[k, i] / totals[i]


@untuned(THREADS)
def mixture_posteriors(data: Data) -> Case:
    n = data.size(50_000, 301)
    x, means = data.normal(n, FEATURES), data.normal(COMPONENTS, FEATURES)
    roots = data.normal(COMPONENTS, FEATURES, FEATURES)
    precisions = aligned(roots @ roots.swapaxes(1, 2) / FEATURES + np.eye(FEATURES, dtype=float32))
    biases = aligned(0.5 * np.linalg.slogdet(precisions)[1])
    arrays = (x, means, precisions, biases, data.blank(n, COMPONENTS))

    def reference() -> Any:
        offsets = x.astype(float64)[:, None] - means
        distances = np.einsum("ika,kab,ikb->ik", offsets, precisions, offsets)
        densities = np.exp(biases - 0.5 * distances)
        return densities / densities.sum(1, keepdims=True)

    def formula(torch: Any, x: Any, means: Any, precisions: Any, biases: Any, out: Any) -> Any:
        offsets = x.T.contiguous() - means[:, :, None]
        distances = (precisions @ offsets * offsets).sum(1)
        return (biases[:, None] - 0.5 * distances).softmax(0).T.contiguous()

    return Case(
        arrays,
        [Launch(mixture_posteriors_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_mixture_posteriors, *arrays),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def cluster_gain_kernel(
    X: Tensor,
    Weights: Tensor,
    Costs: Tensor,
    Centres: Tensor,
    Gains: Tensor,
    candidate: int,
    n: int,
    features: int,
) -> None:
    """What opening a median at one point saves, last, and what closing each old one then saves."""
    i = global_id(0)
    if i >= n:
        return
    distance = 0.0
    for a in range(features):
        difference = X[a * n + i] - X[a * n + candidate]
        distance += difference * difference
    gain = Costs[i] - distance * Weights[i]
    if gain > 0:
        lw.atomic_add(Gains + (Gains.size - 1), gain)
    else:
        lw.atomic_add(Gains + Centres[i], gain)


def _cluster_gain(
    x: ndarray,
    weights: ndarray,
    costs: ndarray,
    centres: ndarray,
    gains: ndarray,
    candidate: int,
    cores: int,
) -> None:
    features, n = x.shape
    copies = np.zeros((cores, gains.size + 16), float32)
    for part in prange(cores):
        distances, mine, end = np.empty(4 * BATCH, float32), copies[part], n * (part + 1) // cores
        for first in range(n * part // cores, end, 4 * BATCH):
            count, opened = min(4 * BATCH, end - first), float32(0)
            for i in range(count):
                distances[i] = 0
            for a in range(features):
                line, centre = x[a, first:], x[a, candidate]
                for i in range(count):
                    distances[i] += (line[i] - centre) * (line[i] - centre)
            weight, cost, owner = weights[first:], costs[first:], centres[first:]
            for i in range(count):
                gain = cost[i] - distances[i] * weight[i]
                opened += max(gain, float32(0))
                mine[owner[i]] += min(gain, float32(0))
            mine[gains.size - 1] += opened
    for copy in range(cores):
        for k in range(gains.size):
            gains[k] += copies[copy, k]


@untuned(512)
def cluster_gain(data: Data) -> Case:
    """A trial of streaming k-median clustering."""
    n, features, medians = data.size((100_000, 64, 20), (601, 7, 5))
    x, weights = data.uniform(0, 1, features, n), data.uniform(1, 2, n)
    centres, candidate = data.integers(medians, n), n // 2
    costs = aligned(weights * np.square(x - x[:, centres]).sum(0))
    arrays = (x, weights, costs, centres, data.zeros(medians + 1))

    def reference() -> Any:
        gain = costs - weights * np.square(x - x[:, candidate, None]).sum(0, float64)
        return np.bincount(np.where(gain > 0, medians, centres), gain, medians + 1)

    def formula(torch: Any, x: Any, weights: Any, costs: Any, centres: Any, gains: Any) -> Any:
        gain = costs - weights * (x - x[:, candidate, None]).square_().sum(0)
        places = torch.where(gain > 0, medians, centres).long()
        return torch.zeros_like(gains).scatter_add_(0, places, gain)

    return Case(
        arrays,
        [Launch(cluster_gain_kernel, (n,), x.ravel(), *arrays[1:], candidate, n, features)],
        reference=reference,
        loops=partial(_cluster_gain, *arrays, candidate, CORES),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def farthest_points_kernel(
    Points: Tensor, Nearest: Tensor, Out: Tensor, n: int, picks: int
) -> None:
    """A block for each cloud, which keeps picking the point farthest from those that it has."""
    cloud, t = lw.program_id(0), lw.local_id(0)
    values, owners = lw.shared_memory(THREADS), lw.shared_memory(THREADS, dtype=lw.Int32)
    for i in range(t, n, THREADS):
        Nearest[cloud, i] = FAR
    last = 0
    for pick in range(picks):
        x, y, z = Points[cloud, last, 0], Points[cloud, last, 1], Points[cloud, last, 2]
        best, owner = -1.0, 0
        for i in range(t, n, THREADS):
            dx, dy, dz = Points[cloud, i, 0] - x, Points[cloud, i, 1] - y, Points[cloud, i, 2] - z
            distance = min(Nearest[cloud, i], dx * dx + dy * dy + dz * dz)
            Nearest[cloud, i] = distance
            if distance > best:
                best, owner = distance, i
        values[t], owners[t] = best, owner
        lw.barrier()
        half = THREADS // 2
        while half > 0:
            if t < half:
                rival = values[t + half]
                if rival > values[t] or (rival == values[t] and owners[t + half] < owners[t]):
                    values[t], owners[t] = rival, owners[t + half]
            lw.barrier()
            half //= 2
        last = owners[0]
        if t == 0:
            Out[cloud, pick] = last
        lw.barrier()


def _farthest_points(points: ndarray, nearest: ndarray, out: ndarray) -> None:
    """Distances order as their bits do, and a maximum of integers vectorises."""
    clouds, n, _ = points.shape
    for cloud in prange(clouds):
        axes, mine, last = np.ascontiguousarray(points[cloud].T), nearest[cloud], 0
        bits = mine.view(int32)
        for i in range(n):
            mine[i] = FAR
        for pick in range(out.shape[1]):
            x, y, z = axes[0, last], axes[1, last], axes[2, last]
            for i in range(n):
                dx, dy, dz = axes[0, i] - x, axes[1, i] - y, axes[2, i] - z
                mine[i] = min(mine[i], dx * dx + dy * dy + dz * dz)
            best, owner = int32(0), int32(n)
            for i in range(n):
                best = max(best, bits[i])
            for i in range(n):
                owner = min(owner, int32(i) if bits[i] == best else int32(n))
            last = int(owner)
            out[cloud, pick] = last


@untuned(THREADS, threads_meet=True)
def farthest_points(data: Data) -> Case:
    """Coordinates are in steps of 1/1024, so that every contender's distances are exact."""
    clouds, n, picks = data.size((8, 4096, 128), (2, 301, 9))
    points = aligned(data.integers(1024, clouds, n, 3).astype(float32) / 1024)
    arrays = (points, data.blank(clouds, n), data.zeros(clouds, picks, dtype=int32))

    def by_picks() -> Any:
        axes, nearest = np.moveaxis(points, 2, 0).copy(), np.full((clouds, n), FAR, float32)
        chosen = np.zeros((clouds, picks + 1), int64)
        for pick in range(picks):
            offsets = axes - axes[:, np.arange(clouds), chosen[:, pick], None]
            np.minimum(nearest, np.einsum("aci,aci->ci", offsets, offsets), out=nearest)
            chosen[:, pick + 1] = nearest.argmax(1)
        return chosen[:, 1:]

    return Case(
        arrays,
        [Launch(farthest_points_kernel, (clouds * THREADS,), *arrays, n, picks)],
        reference=by_picks,
        loops=partial(_farthest_points, *arrays),
        numpy=by_picks,
    )


@lw.kernel
def garch_likelihood_kernel(
    Returns: Tensor, Parameters: Tensor, Out: Tensor, n: int, days: int
) -> None:
    """A thread for each trial of parameters, of a variance that rises more after a loss."""
    i = global_id(0)
    if i >= n:
        return
    floor, shock = Parameters[i, 0], Parameters[i, 1]
    leverage, memory = Parameters[i, 2], Parameters[i, 3]
    variance, total = floor / (1.0 - shock - 0.5 * leverage - memory), 0.0
    for day in range(days):
        change = Returns[day]
        square = change * change
        total += math.log(variance) + square / variance
        variance = floor + shock * square + memory * variance
        if change < 0:
            variance += leverage * square
    Out[i] = -0.5 * total


def _garch_likelihood(returns: ndarray, parameters: ndarray, out: ndarray) -> None:
    """A batch of trials side by side. The logarithm has its own loop, so the rest vectorises."""
    for batch in prange((out.size + BATCH - 1) // BATCH):
        mine = np.ascontiguousarray(parameters[batch * BATCH : batch * BATCH + BATCH].T)
        floor, shock, leverage, memory = mine[0], mine[1], mine[2], mine[3]
        variances = floor / (float32(1) - shock - float32(0.5) * leverage - memory)
        totals = np.zeros(floor.size, float32)
        for change in returns:
            square = change * change
            loss = square if change < 0 else float32(0)
            for i in range(totals.size):
                totals[i] += np.log(variances[i])
            for i in range(totals.size):
                totals[i] += square / variances[i]
                recent = shock[i] * square + leverage[i] * loss
                variances[i] = floor[i] + recent + memory[i] * variances[i]
        for i in range(totals.size):
            out[batch * BATCH + i] = float32(-0.5) * totals[i]


def _by_days(returns: ndarray, parameters: ndarray) -> Any:
    floor, shock, leverage, memory = parameters.T.copy()
    variance, total = floor / (1 - shock - leverage / 2 - memory), np.zeros_like(floor)
    after_loss = shock + leverage
    for change in returns:
        total += np.log(variance) + change * change / variance
        variance *= memory
        variance += floor + (after_loss if change < 0 else shock) * (change * change)
    return -0.5 * total


@untuned(128)
def garch_likelihood(data: Data) -> Case:
    n, days = data.size((4096, 250), (151, 23))
    returns = data.normal(days)
    low, high = (0.05, 0.02, 0.0, 0.6), (0.2, 0.1, 0.1, 0.8)
    parameters = aligned(data.random.uniform(low, high, (n, 4)).astype(float32))
    arrays = (returns, parameters, data.blank(n))
    return Case(
        arrays,
        [Launch(garch_likelihood_kernel, (n,), *arrays, n, days)],
        reference=lambda: _by_days(returns.astype(float64), parameters.astype(float64)),
        loops=partial(_garch_likelihood, *arrays),
        numpy=lambda: _by_days(returns, parameters),
    )
