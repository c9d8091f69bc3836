"""Passes along lines and rings: visibility, products, a sorting network and CSV."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

THREADS, LOWEST = 256, -1e30
KEYS, BATCH = 128, 64
FIELDS, COMMA, QUOTE = 8, ord(","), ord('"')


@lw.kernel
def line_of_sight_kernel(Heights: Tensor, Out: Tensor, eye: float, n: int) -> None:
    """A block for each ray. A point is visible if no nearer one has a steeper slope."""
    ray, t = lw.program_id(0), lw.local_id(0)
    peaks, horizon = lw.shared_memory(THREADS), LOWEST
    for first in range(0, n, THREADS):
        i = first + t
        slope = (Heights[ray, i] - eye) / (i + 1) if i < n else LOWEST
        peaks[t] = slope
        lw.barrier()
        offset = 1
        while offset < THREADS:
            nearer = peaks[t - offset] if t >= offset else LOWEST
            lw.barrier()
            peaks[t] = max(peaks[t], nearer)
            lw.barrier()
            offset *= 2
        if i < n:
            Out[ray, i] = 1 if slope >= max(horizon, peaks[t]) else 0
        horizon = max(horizon, peaks[THREADS - 1])
        lw.barrier()


def _line_of_sight(heights: ndarray, out: ndarray, eye: float32) -> None:
    """Scans only those stretches in which some point rises to the horizon."""
    n = heights.shape[1]
    for ray in prange(len(heights)):
        horizon = float32(LOWEST)
        for first in range(0, n, BATCH):
            line, seen = heights[ray, first : first + BATCH], out[ray, first : first + BATCH]
            rising = int32(0)
            for i in range(line.size):
                rising = int32(rising + (line[i] - eye >= horizon * float32(int32(first + i + 1))))
                seen[i] = 0
            if rising:
                for i in range(line.size):
                    slope = (line[i] - eye) / float32(first + i + 1)
                    seen[i], horizon = slope >= horizon, max(horizon, slope)


@untuned(THREADS, threads_meet=True)
def line_of_sight(data: Data) -> Case:
    (rays, n), eye = data.size((720, 2000), (5, 301)), 20.0
    heights = aligned(data.normal(rays, n).cumsum(1))
    arrays = (heights, data.blank(rays, n, dtype=uint8))

    def visible(dtype: Any) -> Any:
        slopes = (heights - dtype(eye)) / np.arange(1, n + 1, dtype=dtype)
        return slopes >= np.maximum.accumulate(slopes, 1)

    def library(torch: Any, heights: Any, out: Any) -> Any:
        slopes = (heights - eye) / torch.arange(1, n + 1)
        return slopes >= slopes.cummax(1).values

    return Case(
        arrays,
        [Launch(line_of_sight_kernel, (rays * THREADS,), *arrays, eye, n)],
        reference=partial(visible, float64),
        loops=partial(_line_of_sight, *arrays, float32(eye)),
        torch=library,
        numpy=partial(visible, float32),
        outliers=1e-5,
    )


@lw.kernel
def scalar_products_kernel(A: Tensor, B: Tensor, Out: Tensor, pairs: int, n: int) -> None:
    """The blocks take pairs of vectors in turn."""
    t, sums = lw.local_id(0), lw.shared_memory(THREADS)
    for pair in range(lw.program_id(0), pairs, lw.num_groups(0)):
        total = 0.0
        for i in range(t, n, THREADS):
            total += A[pair, i] * B[pair, i]
        sums[t] = total
        stride = THREADS // 2
        while stride > 0:
            lw.barrier()
            if t < stride:
                sums[t] += sums[t + stride]
            stride >>= 1
        if t == 0:
            Out[pair] = sums[0]
        lw.barrier()


def _scalar_products(a: ndarray, b: ndarray, out: ndarray) -> None:
    for pair in prange(out.size):
        left, right, total = a[pair], b[pair], float32(0)
        for i in range(left.size):
            total += left[i] * right[i]
        out[pair] = total


@untuned(THREADS, threads_meet=True)
def scalar_products(data: Data) -> Case:
    pairs, n, blocks = data.size((512, 4096, 128), (7, 301, 3))
    a, b = data.normal(pairs, n), data.normal(pairs, n)
    arrays = (a, b, data.blank(pairs))
    return Case(
        arrays,
        [Launch(scalar_products_kernel, (blocks * THREADS,), *arrays, pairs, n)],
        reference=lambda: (a.astype(float64) * b).sum(1),
        loops=partial(_scalar_products, *arrays),
        torch=lambda torch, a, b, out: (a * b).sum(1),
        fuses=True,
        numpy=lambda: np.vecdot(a, b),
    )


def _order(keys: Any, low: int, high: int) -> None:
    a, b = keys[low], keys[high]
    if a > b:
        keys[low], keys[high] = b, a


@lw.kernel
def odd_even_merge_kernel(X: Tensor, Out: Tensor) -> None:
    """Batcher's network sorts a row in shared memory, with a thread for each two keys."""
    row, t, keys = lw.program_id(0), lw.local_id(0), lw.shared_memory(KEYS, dtype=lw.Int32)
    keys[t], keys[t + KEYS // 2] = X[row, t], X[row, t + KEYS // 2]
    run = 1
    while run < KEYS:
        stride = run
        while stride > 0:
            lw.barrier()
            place = 2 * t - (t & (stride - 1))
            if stride == run:
                _order(keys, place, place + stride)
            elif t & (run - 1) >= stride:
                _order(keys, place - stride, place)
            stride >>= 1
        run <<= 1
    lw.barrier()
    Out[row, t], Out[row, t + KEYS // 2] = keys[t], keys[t + KEYS // 2]


def _odd_even_merge(x: ndarray, out: ndarray, network: ndarray) -> None:
    """A batch of rows side by side, so that each comparison is of whole vectors."""
    for batch in prange((len(x) + BATCH - 1) // BATCH):
        source, target = x[batch * BATCH : batch * BATCH + BATCH], out[batch * BATCH :]
        keys = np.empty((KEYS, BATCH), int32)
        for i in range(len(source)):
            for k in range(KEYS):
                keys[k, i] = source[i, k]
        for step in range(len(network)):
            low, high = network[step, 0], network[step, 1]
            for i in range(len(source)):
                a, b = keys[low, i], keys[high, i]
                keys[low, i], keys[high, i] = min(a, b), max(a, b)
        for i in range(len(source)):
            for k in range(KEYS):
                target[i, k] = keys[k, i]


@untuned(KEYS // 2, threads_meet=True)
def odd_even_merge(data: Data) -> Case:
    rows, levels = data.size(3000, 7), range(KEYS.bit_length() - 1)
    x = data.integers(2**31, rows, KEYS)
    arrays = (x, data.blank(rows, KEYS, dtype=int32))
    network = [
        (low, low + (1 << gap))
        for level in levels
        for gap in range(level, -1, -1)
        for low in range(KEYS)
        if (low >> gap & 1) == (gap < level) and (low ^ low + (1 << gap)) < 2 << level
    ]
    return Case(
        arrays,
        [Launch(odd_even_merge_kernel, (rows * KEYS // 2,), *arrays)],
        reference=lambda: np.sort(x, kind="stable"),
        loops=partial(_odd_even_merge, *arrays, np.array(network, uint32)),
        torch=lambda torch, x, out: x.sort().values,
        numpy=lambda: np.sort(x),
    )


@lw.kernel
def csv_fields_kernel(Text: Tensor, Starts: Tensor, Out: Tensor, n: int) -> None:
    """Where each field of a line ends, or -1 if it is missing. A quoted comma ends nothing."""
    line = global_id(0)
    if line >= n:
        return
    field, is_quoted, end = 0, False, Starts[line + 1]
    for at in range(Starts[line], end):
        byte = Text[at]
        if byte == QUOTE:
            is_quoted = not is_quoted
        elif byte == COMMA and not is_quoted and field < FIELDS - 1:
            Out[line, field] = at
            field += 1
    Out[line, field] = end
    for missing in range(field + 1, FIELDS):
        Out[line, missing] = -1


def _csv_fields(text: ndarray, starts: ndarray, out: ndarray) -> None:
    """Stores each place until a comma keeps it, which needs no branch."""
    for line in prange(len(out)):
        field, is_outside, ends = uint64(0), True, out[line]
        for k in range(FIELDS):
            ends[k] = -1
        for at in range(uint64(starts[line]), uint64(starts[line + 1])):
            byte, ends[min(field, uint64(FIELDS - 1))] = text[at], at
            is_outside ^= byte == QUOTE
            field += uint64(is_outside & (byte == COMMA))
        ends[min(field, uint64(FIELDS - 1))] = starts[line + 1]


@untuned(128)
def csv_fields(data: Data) -> Case:
    n = data.size(15_000, 151)
    cells = [b"", b"7", b"1984", b"3.14159", b"Lisbon", b"2020-02-29", b'"Oslo, NO"', b'"6"", red"']
    choices, counts = data.integers(len(cells), n, FIELDS), FIELDS - data.integers(3, n)
    rows = [[cells[k] for k in row[:count]] for row, count in zip(choices, counts, strict=True)]
    lines = [b",".join(row) for row in rows]
    text = aligned(np.frombuffer(b"".join(lines), uint8))
    starts = aligned(np.cumsum([0, *map(len, lines)], dtype=int32))
    arrays = (text, starts, data.blank(n, FIELDS, dtype=int32))

    def reference() -> Any:
        widths = np.array([len(cell) + 1 for cell in cells])[choices]
        ends = starts[:-1, None] + widths.cumsum(1) - 1
        return np.where(np.arange(FIELDS) < counts[:, None], ends, -1)

    return Case(
        arrays,
        [Launch(csv_fields_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_csv_fields, *arrays),
    )
