"""Rounds of work on graphs: a maximum flow, a sparse code's beliefs and a recommender's sums."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

# A pixel's planes are the capacities left along these steps, its excess and its label.
STEPS = ((0, -1), (0, 1), (-1, 0), (1, 0))
EXCESS, LABEL = 4, 5
DAMPING = 0.75
RANK, RIDGE = 32, 0.5


@lw.kernel
def push_flow_kernel(State: Tensor, Flows: Tensor, height: int, width: int) -> None:
    """A pixel sends its excess to the neighbours one label below it, as far as its edges allow."""
    x, y = global_id(0) + 1, global_id(1) + 1
    if x > width or y > height:
        return
    excess, label = State[EXCESS, y, x], State[LABEL, y, x]
    for way, (dy, dx) in enumerate(STEPS):
        flow = 0
        if excess > 0 and State[LABEL, y + dy, x + dx] == label - 1:
            flow = min(excess, State[way, y, x])
            excess -= flow
        Flows[way, y, x] = flow


@lw.kernel
def relabel_kernel(State: Tensor, Flows: Tensor, Out: Tensor, height: int, width: int) -> None:
    """Takes in what was sent. A pixel with excess rises to just above its lowest way out."""
    x, y = global_id(0) + 1, global_id(1) + 1
    if x > width or y > height:
        return
    excess, label, lowest = State[EXCESS, y, x], State[LABEL, y, x], height * width
    for way, (dy, dx) in enumerate(STEPS):
        gained = Flows[way ^ 1, y + dy, x + dx] - Flows[way, y, x]
        capacity = State[way, y, x] + gained
        excess += gained
        Out[way, y - 1, x - 1] = capacity
        if capacity > 0:
            lowest = min(lowest, State[LABEL, y + dy, x + dx])
    if excess > 0:
        label = max(label, lowest + 1)
    Out[EXCESS, y - 1, x - 1], Out[LABEL, y - 1, x - 1] = excess, label


def _push_relabel(state: ndarray, out: ndarray, cores: int) -> None:
    """Both steps in one pass down the rows, which keeps the flows of the last few."""
    _, height, width = out.shape
    zero, highest = int32(0), int32(height * width)
    for part in prange(cores):
        first, end = height * int64(part) // cores, height * (int64(part) + 1) // cores
        flows = np.zeros((3, 4, width + 2), int32)
        left, lowest = np.empty(width, int32), np.empty(width, int32)
        for y in range(first, end + 2):
            if 0 < y <= height:
                excess, labels = state[EXCESS, y, 1:], state[LABEL, y, 1:]
                for x in range(width):
                    left[x] = max(excess[x], zero)
                for way in range(4):
                    dy, dx = STEPS[way]
                    beside, room = state[LABEL, y + dy, 1 + dx :], state[way, y, 1:]
                    sent = flows[y % 3, way, 1:]
                    for x in range(width):
                        most = min(left[x], room[x])
                        flow = most if int32(beside[x] + 1) == labels[x] else zero
                        sent[x], left[x] = flow, left[x] - flow
            else:
                flows[y % 3] = 0
            row = y - 1
            if row > first:
                excess, labels = state[EXCESS, row, 1:], state[LABEL, row, 1:]
                for x in range(width):
                    left[x], lowest[x] = excess[x], highest
                for way in range(4):
                    dy, dx = STEPS[way]
                    beside, room = state[LABEL, row + dy, 1 + dx :], state[way, row, 1:]
                    sent, taken = flows[row % 3, way, 1:], flows[(row + dy) % 3, way ^ 1, 1 + dx :]
                    target = out[way, row - 1]
                    for x in range(width):
                        gained, label = taken[x] - sent[x], beside[x]
                        capacity = int32(room[x] + gained)
                        target[x], left[x] = capacity, left[x] + gained
                        lowest[x] = min(lowest[x], label if capacity > zero else highest)
                target, risen = out[EXCESS, row - 1], out[LABEL, row - 1]
                for x in range(width):
                    floor = int32(lowest[x] + 1)
                    target[x], risen[x] = left[x], max(labels[x], floor if left[x] > zero else zero)


@untuned(32, 8)
def push_relabel(data: Data) -> Case:
    """A round of an image's minimum cut. The input has a ring of pixels that no edge reaches."""
    height, width = data.size((480, 640), (19, 45))
    planes = data.integers(20, 6, height, width)
    planes[:4] = (planes[:4] - 4).clip(0)
    planes[0, :, 0] = planes[1, :, -1] = planes[2, 0] = planes[3, -1] = 0
    planes[EXCESS], planes[LABEL] = 3 * planes[EXCESS] - 25, planes[LABEL] % 3
    state = aligned(np.pad(planes, ((0, 0), (1, 1), (1, 1))))
    flows = data.zeros(4, height + 2, width + 2, dtype=int32)
    out = data.blank(*planes.shape, dtype=int32)

    def reference() -> Any:
        def across(plane: ndarray, way: int) -> ndarray:
            return np.roll(plane, np.negative(STEPS[way]), (0, 1))

        labels = np.stack([across(planes[LABEL], way) for way in range(4)])
        offered = (planes[:4] * (labels == planes[LABEL] - 1)).cumsum(0)
        sent = np.diff(np.minimum(offered, planes[EXCESS].clip(0)), axis=0, prepend=0)
        gained = np.stack([across(sent[way ^ 1], way) for way in range(4)]) - sent
        room, excess = planes[:4] + gained, planes[EXCESS] + gained.sum(0)
        floor = np.where(room > 0, labels, height * width).min(0) + 1
        return np.stack([*room, excess, np.maximum(planes[LABEL], floor * (excess > 0))])

    return Case(
        (state, out),
        [
            Launch(push_flow_kernel, (width, height), state, flows, height, width),
            Launch(relabel_kernel, (width, height), state, flows, out, height, width),
        ],
        reference=reference,
        loops=partial(_push_relabel, state, out, CORES),
    )


@lw.kernel
def ldpc_checks_kernel(
    Starts: Tensor, Bits: Tensor, Beliefs: Tensor, Old: Tensor, New: Tensor, checks: int, n: int
) -> None:
    """A check tells each of its bits the product of the others' signs, and their least size."""
    frame, check = global_id(0), global_id(1)
    if frame >= n or check >= checks:
        return
    least, second, weakest, sign = 1e30, 1e30, -1, DAMPING
    for edge in range(Starts[check], Starts[check + 1]):
        value = Beliefs[Bits[edge], frame] - Old[edge, frame]
        if value < 0:
            sign = -sign
        if abs(value) < least:
            least, second, weakest = abs(value), least, edge
        elif abs(value) < second:
            second = abs(value)
    for edge in range(Starts[check], Starts[check + 1]):
        message = sign * (second if edge == weakest else least)
        New[edge, frame] = -message if Beliefs[Bits[edge], frame] < Old[edge, frame] else message


@lw.kernel
def ldpc_bits_kernel(
    Starts: Tensor, Edges: Tensor, Channel: Tensor, New: Tensor, Out: Tensor, bits: int, n: int
) -> None:
    frame, bit = global_id(0), global_id(1)
    if frame < n and bit < bits:
        belief = Channel[bit, frame]
        for k in range(Starts[bit], Starts[bit + 1]):
            belief += New[Edges[k], frame]
        Out[bit, frame] = belief


def _ldpc_min_sum(
    starts: ndarray,
    bits: ndarray,
    bit_starts: ndarray,
    edges: ndarray,
    channel: ndarray,
    beliefs: ndarray,
    old: ndarray,
    new: ndarray,
    out: ndarray,
    cores: int,
) -> None:
    """Frames side by side, without branches. The messages are kept for the next round."""
    checks, n = starts.size - 1, out.shape[1]
    for part in prange(cores):
        least, second, signs = np.empty(n, float32), np.empty(n, float32), np.empty(n, float32)
        for check in range(checks * int64(part) // cores, checks * (int64(part) + 1) // cores):
            for i in range(n):
                least[i], second[i], signs[i] = 1e30, 1e30, DAMPING
            for edge in range(uint32(starts[check]), uint32(starts[check + 1])):
                bit = uint32(bits[edge])
                for i in range(n):
                    value = beliefs[bit, i] - old[edge, i]
                    second[i] = min(second[i], max(least[i], abs(value)))
                    least[i] = min(least[i], abs(value))
                    signs[i] = -signs[i] if value < 0 else signs[i]
            for edge in range(uint32(starts[check]), uint32(starts[check + 1])):
                bit = uint32(bits[edge])
                for i in range(n):
                    value, low, high = beliefs[bit, i] - old[edge, i], least[i], second[i]
                    message = signs[i] * (high if abs(value) == low else low)
                    new[edge, i] = -message if value < 0 else message
    for row in prange(len(out)):
        for i in range(n):
            out[row, i] = channel[row, i]
        for k in range(uint32(bit_starts[row]), uint32(bit_starts[row + 1])):
            source = uint32(edges[k])
            for i in range(n):
                out[row, i] += new[source, i]


@untuned(64, 4)
def ldpc_min_sum(data: Data) -> Case:
    """A round of min-sum decoding, for many frames of one irregular code."""
    checks, n = data.size((972, 192), (23, 37))
    length, degrees = 2 * checks, 6 + data.integers(3, checks)
    rows = [np.sort(data.random.choice(length, degree, replace=False)) for degree in degrees]
    bits = aligned(np.concatenate(rows).astype(int32))
    starts = aligned(np.append(0, degrees.cumsum()).astype(int32))
    edges = aligned(bits.argsort(kind="stable").astype(int32))
    bit_starts = aligned(np.searchsorted(bits[edges], np.arange(length + 1)).astype(int32))
    channel, old = aligned(2 + 2 * data.normal(length, n)), data.normal(bits.size, n)
    beliefs, new, out = aligned(channel), data.blank(bits.size, n), data.blank(length, n)
    np.add.at(beliefs, bits, old)
    arrays = (starts, bits, bit_starts, edges, channel, beliefs, old, new, out)

    def reference() -> Any:
        result, values = channel.astype(float64), beliefs.astype(float64)[bits] - old
        for row, own in zip(rows, np.split(values, starts[1:-1]), strict=True):
            for k, bit in enumerate(row):
                others = np.delete(own, k, 0)
                result[bit] += DAMPING * np.sign(others).prod(0) * abs(others).min(0)
        return result

    return Case(
        arrays,
        [
            Launch(ldpc_checks_kernel, (n, checks), starts, bits, beliefs, old, new, checks, n),
            Launch(ldpc_bits_kernel, (n, length), bit_starts, edges, channel, new, out, length, n),
        ],
        reference=reference,
        loops=partial(_ldpc_min_sum, *arrays, CORES),
    )


@lw.kernel
def als_grams_kernel(
    Starts: Tensor, Items: Tensor, Weights: Tensor, Factors: Tensor, Out: Tensor
) -> None:
    """Alternating least squares: a block sums the outer products of the items that a user rated."""
    user, column, row = lw.program_id(0), lw.local_id(0), lw.local_id(1)
    tile, weights = lw.shared_memory(RANK * RANK), lw.shared_memory(RANK)
    total, end = RIDGE if row == column else 0.0, Starts[user + 1]
    for first in range(Starts[user], end, RANK):
        if first + row < end:
            tile[row * RANK + column] = Factors[Items[first + row], column]
            if column == 0:
                weights[row] = Weights[first + row]
        lw.barrier()
        for k in range(min(RANK, end - first)):
            total += weights[k] * tile[k * RANK + row] * tile[k * RANK + column]
        lw.barrier()
    Out[user, row, column] = total


def _als_grams(
    starts: ndarray, items: ndarray, weights: ndarray, factors: ndarray, out: ndarray
) -> None:
    """Adds eight items in each pass over the sums, which is faster than BLAS at this size."""
    for user in prange(len(out)):
        sums, end = np.zeros((RANK, RANK), float32), starts[user + 1]
        plain, weighted = np.empty((8, RANK), float32), np.empty((8, RANK), float32)
        for first in range(starts[user], end, 8):
            for k in range(8):
                at = uint32(min(first + k, end - 1))
                item, weight = uint32(items[at]), weights[at] if first + k < end else float32(0)
                for i in range(RANK):
                    plain[k, i], weighted[k, i] = factors[item, i], weight * factors[item, i]
            for row in range(RANK):
                for i in range(RANK):
                    total = sums[row, i]
                    for k in range(8):
                        total += weighted[k, row] * plain[k, i]
                    sums[row, i] = total
        for row in range(RANK):
            sums[row, row] += float32(RIDGE)
            for i in range(RANK):
                out[user, row, i] = sums[row, i]


@untuned(RANK, RANK, threads_meet=True)
def als_grams(data: Data) -> Case:
    users, count = data.size((500, 2000), (3, 150))
    degrees = 5 + (140 * data.uniform(0, 1, users) ** 2).astype(int32)
    rows = [np.sort(data.random.choice(count, degree, replace=False)) for degree in degrees]
    starts = aligned(np.append(0, degrees.cumsum()).astype(int32))
    items = aligned(np.concatenate(rows).astype(int32))
    weights, factors = data.uniform(1, 5, items.size), data.normal(count, RANK)
    arrays = (starts, items, weights, factors, data.blank(users, RANK, RANK))
    ratings = require("scipy.sparse").csr_array((weights, items, starts), (users, count))

    def by_sparse_product(factors: ndarray) -> Any:
        grams = ratings @ (factors[:, :, None] * factors[:, None]).reshape(count, -1)
        grams[:, :: RANK + 1] += RIDGE
        return grams

    return Case(
        arrays,
        [Launch(als_grams_kernel, (users * RANK, RANK), *arrays)],
        reference=lambda: by_sparse_product(factors.astype(float64)),
        loops=partial(_als_grams, *arrays),
        numpy=partial(by_sparse_product, factors),
    )
