"""Sparse matrices: products in two diagonal formats, and two ways to fill a known pattern."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32, uint64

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

BATCH = 1024


def _random_matrix(data: Data, rows: int, longest: int) -> Any:
    starts = np.concatenate([[0], (1 + data.integers(longest, rows)).cumsum()]).astype(int32)
    parts = (data.normal(starts[-1]), data.integers(rows, starts[-1]), starts)
    matrix = require("scipy.sparse").csr_array(parts, (rows, rows))
    matrix.sum_duplicates()
    return matrix


def _place_of(Starts: Any, Columns: Any, row: Any, column: Any) -> Any:
    """Bisects a sorted row for an entry that it is known to have."""
    low, high = Starts[row], Starts[row + 1] - 1
    while low < high:
        middle = (low + high) // 2
        if Columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low


@lw.kernel
def spmv_jds_kernel(
    Starts: Tensor,
    Lengths: Tensor,
    Order: Tensor,
    Columns: Tensor,
    Values: Tensor,
    X: Tensor,
    Out: Tensor,
    rows: int,
) -> None:
    """Jagged diagonals: rows go from longest to shortest, and their kth entries lie together."""
    i = global_id(0)
    if i < rows:
        total = 0.0
        for k in range(Lengths[i]):
            j = Starts[k] + i
            total += Values[j] * X[Columns[j]]
        Out[Order[i]] = total


def _spmv_jds(
    starts: ndarray,
    lengths: ndarray,
    order: ndarray,
    columns: ndarray,
    values: ndarray,
    x: ndarray,
    out: ndarray,
    cores: int,
) -> None:
    """Cores take turns at batches of rows, since the first rows are the longest."""
    for part in prange(cores):
        totals = np.empty(BATCH, float32)
        for first in range(part * BATCH, out.size, cores * BATCH):
            for i in range(BATCH):
                totals[i] = 0
            for k in range(lengths[first]):
                where, entries = columns[starts[k] + first :], values[starts[k] + first :]
                for i in range(min(BATCH, starts[k + 1] - starts[k] - first)):
                    totals[i] += entries[i] * x[uint32(where[i])]
            for i in range(min(BATCH, out.size - first)):
                out[uint32(order[first + i])] = totals[i]


@untuned(128)
def spmv_jds(data: Data) -> Case:
    """The libraries take the same matrix in compressed rows."""
    rows, longest = data.size((60_000, 32), (151, 9))
    matrix, x = _random_matrix(data, rows, longest), data.normal(rows)
    order = aligned(np.argsort(-np.diff(matrix.indptr), kind="stable").astype(int32))
    lengths = aligned(np.diff(matrix.indptr)[order])
    diagonals = [matrix.indptr[order[lengths > k]] + k for k in range(lengths[0])]
    starts, places = np.cumsum([0, *map(len, diagonals)], dtype=int32), np.concatenate(diagonals)
    columns, values = aligned(matrix.indices[places]), aligned(matrix.data[places])
    arrays = (starts, lengths, order, columns, values, x, data.blank(rows))

    def library(torch: Any, *tensors: Any) -> Any:
        parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(*parts, matrix.shape, check_invariants=False) @ tensors[-2]

    return Case(
        arrays,
        [Launch(spmv_jds_kernel, (rows,), *arrays, rows)],
        reference=lambda: matrix @ x.astype(float64),
        loops=partial(_spmv_jds, *arrays, CORES),
        torch=library,
        numpy=lambda: matrix @ x,
    )


@lw.kernel
def spmv_dia_kernel(
    Offsets: Tensor, Values: Tensor, X: Tensor, Out: Tensor, rows: int, diagonals: int
) -> None:
    """Whole diagonals, each at an offset from the main one. Threads stride over the rows."""
    for row in range(global_id(0), rows, lw.num_groups(0) * lw.group_size(0)):
        total = 0.0
        for k in range(diagonals):
            column = row + Offsets[k]
            if 0 <= column < rows:
                total += Values[k, row] * X[column]
        Out[row] = total


def _spmv_dia(offsets: ndarray, values: ndarray, x: ndarray, out: ndarray) -> None:
    for batch in prange((out.size + BATCH - 1) // BATCH):
        first, end = batch * BATCH, min(batch * BATCH + BATCH, out.size)
        mine = out[first:end]
        for i in range(mine.size):
            mine[i] = 0
        for k in range(offsets.size):
            low, high = max(first, -offsets[k]), min(end, out.size - offsets[k])
            target, entries, source = out[low:], values[k, low:], x[low + offsets[k] :]
            for i in range(high - low):
                target[i] += entries[i] * source[i]


@tuned(256)
def spmv_dia(data: Data) -> Case:
    """The nine diagonals of a stencil on a square."""
    side, threads = data.size((640, 32_768), (19, 128))
    rows = side * side
    offsets = (side * np.arange(-1, 2)[:, None] + np.arange(-1, 2)).ravel().astype(int32)
    values, x = data.normal(offsets.size, rows), data.normal(rows)
    by_columns = np.stack([np.roll(line, k) for line, k in zip(values, offsets, strict=True)])
    matrix = require("scipy.sparse").dia_array((by_columns, offsets), (rows, rows))
    arrays = (offsets, values, x, data.blank(rows))
    return Case(
        arrays,
        [Launch(spmv_dia_kernel, (threads,), *arrays, rows, offsets.size)],
        reference=lambda: matrix @ x.astype(float64),
        loops=partial(_spmv_dia, *arrays),
        numpy=lambda: matrix @ x,
    )


@lw.kernel
def sparse_square_kernel(
    Starts: Tensor,
    Columns: Tensor,
    Values: Tensor,
    OutStarts: Tensor,
    OutColumns: Tensor,
    Out: Tensor,
    rows: int,
) -> None:
    """The values of a sparse matrix times itself, with a thread for each row."""
    row = global_id(0)
    if row >= rows:
        return
    for place in range(OutStarts[row], OutStarts[row + 1]):
        Out[place] = 0.0
    for j in range(Starts[row], Starts[row + 1]):
        middle, factor = Columns[j], Values[j]
        for k in range(Starts[middle], Starts[middle + 1]):
            place = _place_of(OutStarts, OutColumns, row, Columns[k])
            Out[place] = Out[place] + factor * Values[k]


def _sparse_square(
    starts: ndarray,
    columns: ndarray,
    values: ndarray,
    out_starts: ndarray,
    out_columns: ndarray,
    out: ndarray,
    cores: int,
) -> None:
    """Each core sums into a dense row, which spares the search."""
    rows = starts.size - 1
    for part in prange(cores):
        dense = np.zeros(rows, float32)
        for row in range(rows * part // cores, rows * (part + 1) // cores):
            for j in range(uint64(starts[row]), uint64(starts[row + 1])):
                middle, factor = columns[j], values[j]
                for k in range(uint64(starts[middle]), uint64(starts[middle + 1])):
                    dense[uint32(columns[k])] += factor * values[k]
            for place in range(uint64(out_starts[row]), uint64(out_starts[row + 1])):
                column = uint32(out_columns[place])
                out[place], dense[column] = dense[column], 0


@untuned(128)
def sparse_square(data: Data) -> Case:
    """SciPy cannot be told the pattern, so it also finds and sorts that."""
    rows, longest = data.size((2500, 12), (151, 4))
    matrix = _random_matrix(data, rows, longest)

    def squared(matrix: Any) -> Any:
        product = matrix @ matrix
        product.sort_indices()
        return product

    exact = squared(matrix.astype(float64))
    pattern = (exact.indptr, exact.indices)
    arrays = (matrix.indptr, matrix.indices, matrix.data, *pattern, data.blank(exact.nnz))
    return Case(
        arrays,
        [Launch(sparse_square_kernel, (rows,), *arrays, rows)],
        reference=lambda: exact.data,
        loops=partial(_sparse_square, *arrays, CORES),
        numpy=lambda: squared(matrix).data,
    )


@lw.kernel
def assemble_stiffness_kernel(
    Points: Tensor, Faces: Tensor, Starts: Tensor, Columns: Tensor, Out: Tensor, faces: int
) -> None:
    """A thread for each linear triangle adds its part of the Laplacian to compressed rows."""
    face = global_id(0)
    if face >= faces:
        return
    dx, dy = lw.local_array(3), lw.local_array(3)
    for a in range(3):
        start, end = Faces[face, (a + 1) % 3], Faces[face, (a + 2) % 3]
        dx[a], dy[a] = Points[end, 0] - Points[start, 0], Points[end, 1] - Points[start, 1]
    scale = 0.5 / abs(dx[0] * dy[1] - dx[1] * dy[0])
    for a in range(3):
        for b in range(3):
            place = _place_of(Starts, Columns, Faces[face, a], Faces[face, b])
            lw.atomic_add(Out + place, scale * (dx[a] * dx[b] + dy[a] * dy[b]))


def _assemble_stiffness(
    points: ndarray, faces: ndarray, starts: ndarray, columns: ndarray, out: ndarray, cores: int
) -> None:
    """Each core owns a range of the rows. They are short, so it scans them."""
    for part in prange(cores):
        first, end = len(points) * part // cores, len(points) * (part + 1) // cores
        for face in range(len(faces)):
            p, q, r = corners = faces[face, 0], faces[face, 1], faces[face, 2]
            if max(p, q, r) < first or min(p, q, r) >= end:
                continue
            xp, xq, xr = points[p, 0], points[q, 0], points[r, 0]
            yp, yq, yr = points[p, 1], points[q, 1], points[r, 1]
            dx, dy = (xr - xq, xp - xr, xq - xp), (yr - yq, yp - yr, yq - yp)
            scale = float32(0.5) / abs(dx[0] * dy[1] - dx[1] * dy[0])
            for a in range(3):
                if first <= corners[a] < end:
                    for b in range(3):
                        place = uint64(starts[corners[a]])
                        while columns[place] != corners[b]:
                            place += uint64(1)
                        out[place] += scale * (dx[a] * dx[b] + dy[a] * dy[b])


@untuned(128)
def assemble_stiffness(data: Data) -> Case:
    side = data.size(160, 11)
    corners = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    square = np.array([0, 1, side, 1, side + 1, side])
    faces = aligned((corners + square).reshape(-1, 3).astype(int32))
    points = data.uniform(-0.2, 0.2, side * side, 2)
    points += np.indices((side, side)).reshape(2, -1).T
    pairs = (faces.repeat(3, 1).ravel(), np.tile(faces, 3).ravel())

    def assembled() -> Any:
        """The gradients of the hat functions come from inverting each triangle's coordinates."""
        frames = np.dstack([points[faces], np.ones(faces.shape)])
        gradients, areas = np.linalg.inv(frames)[:, :2], np.abs(np.linalg.det(frames)) / 2
        local = np.einsum("f,fka,fkb->fab", areas, gradients, gradients)
        return require("scipy.sparse").csr_array((local.ravel(), pairs))

    exact = assembled()
    arrays = (points, faces, exact.indptr, exact.indices, data.zeros(exact.nnz))
    return Case(
        arrays,
        [Launch(assemble_stiffness_kernel, (len(faces),), *arrays, len(faces))],
        reference=lambda: exact.data,
        loops=partial(_assemble_stiffness, *arrays, CORES),
    )
