"""Data mining: a perceptron's layer, distances on the globe, a B+ tree and frequent itemsets."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

HIDDEN = 16
RADIANS, DIAMETER = math.pi / 180, 12_742.0
FANOUT, LAST_KEY = 64, 2**31 - 1
THREADS, ITEMS = 128, 3


@lw.kernel
def layer_forward_kernel(X: Tensor, Weights: Tensor, Partial: Tensor, n: int) -> None:
    """A block multiplies a square of the weights by its inputs, and halves it down to a row."""
    unit, t, i = lw.local_id(0), lw.local_id(1), global_id(1)
    inputs, products = lw.shared_memory(HIDDEN), lw.shared_memory(HIDDEN * HIDDEN)
    if unit == 0:
        inputs[t] = X[i] if i < n else 0.0
    lw.barrier()
    mine = t * HIDDEN + unit
    products[mine] = Weights[i, unit] * inputs[t] if i < n else 0.0
    lw.barrier()
    half = HIDDEN // 2
    while half > 0:
        if t < half:
            products[mine] = products[mine] + products[mine + half * HIDDEN]
        lw.barrier()
        half //= 2
    if t == 0:
        Partial[lw.program_id(1), unit] = products[unit]


@lw.kernel
def layer_squash_kernel(Partial: Tensor, Out: Tensor, parts: int) -> None:
    """A block for each unit."""
    unit, t, total = lw.program_id(0), lw.local_id(1) * HIDDEN + lw.local_id(0), 0.0
    for part in range(t, parts, HIDDEN * HIDDEN):
        total += Partial[part, unit]
    total = lw.group_sum(total)
    if t == 0:
        Out[unit] = 1.0 / (1.0 + math.exp(-total))


def _layer_forward(x: ndarray, weights: ndarray, out: ndarray, cores: int) -> None:
    """Takes rows in fours, so that the sums wait less on one another."""
    sums = np.zeros((cores, HIDDEN + 16), float32)
    for part in prange(cores):
        first, end = x.size * part // cores, x.size * (part + 1) // cores
        inputs, w, mine = x[first:end], weights[first:end], sums[part]
        for four in range(inputs.size // 4):
            i = 4 * four
            a, b, c, d = inputs[i], inputs[i + 1], inputs[i + 2], inputs[i + 3]
            for k in range(w.shape[1]):
                mine[k] += a * w[i, k] + b * w[i + 1, k] + c * w[i + 2, k] + d * w[i + 3, k]
        for i in range(inputs.size // 4 * 4, inputs.size):
            for k in range(HIDDEN):
                mine[k] += inputs[i] * w[i, k]
    for unit in range(HIDDEN):
        total = float32(0)
        for copy in range(cores):
            total += sums[copy, unit]
        out[unit] = float32(1) / (float32(1) + np.exp(-total))


@untuned(HIDDEN, HIDDEN, threads_meet=True)
def layer_forward(data: Data) -> Case:
    n = data.size(150_000, 75)
    x, weights = data.normal(n), aligned(data.normal(n, HIDDEN) / math.sqrt(n))
    parts, out = data.blank(-(-n // HIDDEN), HIDDEN), data.blank(HIDDEN)
    return Case(
        (x, weights, out),
        [
            Launch(layer_forward_kernel, (HIDDEN, n), x, weights, parts, n),
            Launch(layer_squash_kernel, (HIDDEN * HIDDEN, HIDDEN), parts, out, len(parts)),
        ],
        reference=lambda: 1 / (1 + np.exp(-x.astype(float64) @ weights)),
        loops=partial(_layer_forward, x, weights, out, CORES),
        torch=lambda torch, x, weights, out: (x @ weights).sigmoid(),
        numpy=lambda: 1 / (1 + np.exp(-(x @ weights))),
    )


@lw.kernel
def haversine_kernel(
    Places: Tensor, Out: Tensor, latitude: float, longitude: float, n: int
) -> None:
    """Kilometres from one place to each record's latitude and longitude, which are in degrees."""
    i = global_id(0)
    if i < n:
        north = math.sin(0.5 * RADIANS * (Places[i, 0] - latitude))
        east = math.sin(0.5 * RADIANS * (Places[i, 1] - longitude))
        narrowing = math.cos(RADIANS * Places[i, 0]) * math.cos(RADIANS * latitude)
        Out[i] = DIAMETER * math.asin(math.sqrt(north * north + narrowing * east * east))


def _haversine(places: ndarray, out: ndarray, latitude: float32, longitude: float32) -> None:
    cosine = np.cos(float32(RADIANS) * latitude)
    for i in prange(out.size):
        north = np.sin(float32(0.5 * RADIANS) * (places[i, 0] - latitude))
        east = np.sin(float32(0.5 * RADIANS) * (places[i, 1] - longitude))
        narrowing = np.cos(float32(RADIANS) * places[i, 0]) * cosine
        out[i] = float32(DIAMETER) * np.arcsin(np.sqrt(north * north + narrowing * east * east))


@untuned(256)
def haversine(data: Data) -> Case:
    n, latitude, longitude = data.size(300_000, 301), 30.0, -80.0
    places = aligned(np.stack([data.uniform(-10, 70, n), data.uniform(-170, 30, n)], 1))
    arrays = (places, data.blank(n))

    def reference() -> Any:
        (a, b), (c, d) = np.radians(places.T, dtype=float64), np.radians([latitude, longitude])
        cosines = np.sin(a) * np.sin(c) + np.cos(a) * np.cos(c) * np.cos(b - d)
        return DIAMETER / 2 * np.arccos(cosines)

    def formula(module: Any, places: Any, out: Any = None) -> Any:
        north = module.sin(0.5 * RADIANS * (places[:, 0] - latitude))
        east = module.sin(0.5 * RADIANS * (places[:, 1] - longitude))
        narrowing = module.cos(RADIANS * places[:, 0]) * math.cos(RADIANS * latitude)
        return DIAMETER * module.arcsin(module.sqrt(north * north + narrowing * east * east))

    return Case(
        arrays,
        [Launch(haversine_kernel, (n,), *arrays, latitude, longitude, n)],
        reference=reference,
        loops=partial(_haversine, *arrays, float32(latitude), float32(longitude)),
        torch=formula,
        fuses=True,
        numpy=lambda: formula(np, places),
    )


@lw.kernel
def btree_lookup_kernel(
    Keys: Tensor, Links: Tensor, Queries: Tensor, Out: Tensor, height: int
) -> None:
    """A block for each query and a thread for each key of a node. A leaf links to records."""
    query, t = Queries[lw.program_id(0)], lw.local_id(0)
    chosen, node = lw.shared_memory(1, dtype=lw.Int32), 0
    for _ in range(height):
        if Keys[node, t] <= query < Keys[node, t + 1]:
            chosen[0] = Links[node, t]
        lw.barrier()
        node = chosen[0]
        lw.barrier()
    if t == 0:
        Out[lw.program_id(0)] = node


def _btree_lookup(
    keys: ndarray, links: ndarray, queries: ndarray, out: ndarray, height: int
) -> None:
    """Bisects a node without branches."""
    for i in prange(out.size):
        query, node = queries[i], uint32(0)
        for _ in range(height):
            place, step = uint32(0), uint32(FANOUT // 2)
            while step:
                place = uint32(place + step * uint32(keys[node, place + step] <= query))
                step = uint32(step >> 1)
            node = uint32(links[node, place])
        out[i] = node


@untuned(FANOUT, threads_meet=True)
def btree_lookup(data: Data) -> Case:
    """Finds the record of the last key that is not above a query. Nodes are three quarters full."""
    (height, n), used = data.size((3, 20_000), (2, 13)), FANOUT * 3 // 4
    ordered = (1 + data.integers(1000, used**height)).cumsum(dtype=int32)
    records, queries = data.integers(2**30, ordered.size), data.integers(ordered[-1], n)
    ordered[0] = 0
    firsts = np.vstack([ordered[:: used**k].reshape(-1, used) for k in range(height)[::-1]])
    children = np.concatenate([np.arange(1, len(firsts), dtype=int32), records]).reshape(-1, used)
    keys = aligned(np.pad(firsts, ((0, 0), (0, FANOUT + 1 - used)), constant_values=LAST_KEY))
    links = aligned(np.pad(children, ((0, 0), (0, FANOUT - used))))
    arrays = (keys, links, queries, data.blank(n, dtype=int32))

    def by_bisection() -> Any:
        return records[ordered.searchsorted(queries, "right") - 1]

    def library(torch: Any, keys: Any, links: Any, queries: Any, out: Any) -> Any:
        places = torch.searchsorted(torch.from_numpy(ordered), queries, right=True)
        return torch.from_numpy(records)[places - 1]

    return Case(
        arrays,
        [Launch(btree_lookup_kernel, (n * FANOUT,), *arrays, height)],
        reference=by_bisection,
        loops=partial(_btree_lookup, *arrays, height),
        torch=library,
        numpy=by_bisection,
    )


def _bits_set(word: Any) -> Any:
    word -= word >> 1 & 0x55555555
    word = (word & 0x33333333) + (word >> 2 & 0x33333333)
    return ((word + (word >> 4) & 0x0F0F0F0F) * 0x01010101) >> 24


@lw.kernel
def itemset_support_kernel(Baskets: Tensor, Sets: Tensor, Out: Tensor, words: int) -> None:
    """A block for each set of items counts the baskets that hold all. An item has a bit in each."""
    candidate, t, count = lw.program_id(0), lw.local_id(0), 0
    items = lw.shared_memory(ITEMS, dtype=lw.Int32)
    if t < ITEMS:
        items[t] = Sets[candidate, t]
    lw.barrier()
    for k in range(t, words, THREADS):
        common = Baskets[items[0], k]
        for item in range(1, ITEMS):
            common &= Baskets[items[item], k]
        count += int(_bits_set(common))
    count = lw.group_sum(count)
    if t == 0:
        Out[candidate] = count


def _itemset_support(baskets: ndarray, sets: ndarray, out: ndarray) -> None:
    """Takes words of 64 bits. LLVM knows these shifts and masks as a count of bits."""
    for i in prange(out.size):
        a, b, c, count = baskets[sets[i, 0]], baskets[sets[i, 1]], baskets[sets[i, 2]], uint64(0)
        for k in range(a.size):
            word, pairs = a[k] & b[k] & c[k], uint64(0x3333333333333333)
            word -= word >> uint64(1) & uint64(0x5555555555555555)
            word = (word & pairs) + (word >> uint64(2) & pairs)
            word = word + (word >> uint64(4)) & uint64(0x0F0F0F0F0F0F0F0F)
            count += word * uint64(0x0101010101010101) >> uint64(56)
        out[i] = count


@untuned(THREADS, threads_meet=True)
def itemset_support(data: Data) -> Case:
    n, items, words = data.size((3000, 200, 2000), (5, 9, 150))
    baskets, sets = data.integers(2**32, items, words, dtype=uint32), data.integers(items, n, ITEMS)
    arrays, wide = (baskets, sets, data.blank(n, dtype=int32)), baskets.view(uint64)

    def by_bitwise_count() -> Any:
        return np.bitwise_count(wide[sets[:, 0]] & wide[sets[:, 1]] & wide[sets[:, 2]]).sum(1)

    return Case(
        arrays,
        [Launch(itemset_support_kernel, (n * THREADS,), *arrays, words)],
        reference=by_bitwise_count,
        loops=partial(_itemset_support, wide, *arrays[1:]),
        numpy=by_bitwise_count,
    )
