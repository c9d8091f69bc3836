"""Transposes, with and without a tile in shared memory."""

from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from lanewise import Tensor

TILE, ROWS = 32, 8


@lw.kernel
def transpose_plain_kernel(In: Tensor, Out: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x < width and y < height:
        Out[x * height + y] = In[y * width + x]


@lw.kernel
def transpose_tiled_kernel(In: Tensor, Out: Tensor, width: int, height: int) -> None:
    tile = lw.shared_memory(TILE * (TILE + 1))
    tx, ty = lw.local_id(0), lw.local_id(1)
    x, y = lw.program_id(0) * TILE + tx, lw.program_id(1) * TILE + ty
    for j in range(0, TILE, ROWS):
        if x < width and y + j < height:
            tile[(ty + j) * (TILE + 1) + tx] = In[(y + j) * width + x]
    lw.barrier()
    x, y = lw.program_id(1) * TILE + tx, lw.program_id(0) * TILE + ty
    for j in range(0, TILE, ROWS):
        if x < height and y + j < width:
            Out[(y + j) * height + x] = tile[tx * (TILE + 1) + ty + j]


def _transpose(matrix: ndarray, out: ndarray) -> None:
    height, width = matrix.shape
    for strip in prange((width + TILE - 1) // TILE):
        left = strip * TILE
        for top in range(0, height, TILE):
            source = matrix[top : top + TILE, left : left + TILE]
            target = out[left : left + TILE, top : top + TILE]
            for x in range(source.shape[1]):
                for y in range(source.shape[0]):
                    target[x, y] = source[y, x]


def _case(data: Data, kernel: Any, rows_of_a_thread: int) -> Case:
    height, width = data.size((1500, 2000), (45, 70))
    matrix, out = data.normal(height, width), data.blank(width, height)
    threads = (width, -(-height // rows_of_a_thread))
    return Case(
        (matrix, out),
        [Launch(kernel, threads, matrix.ravel(), out.ravel(), width, height)],
        reference=lambda: matrix.T,
        loops=partial(_transpose, matrix, out),
        torch=lambda torch, matrix, out: out.copy_(matrix.T),
        numpy=lambda: np.ascontiguousarray(matrix.T),
    )


@tuned(16, 16)
def transpose_plain(data: Data) -> Case:
    return _case(data, transpose_plain_kernel, 1)


@tuned(TILE, ROWS, threads_meet=True)
def transpose_tiled(data: Data) -> Case:
    return _case(data, transpose_tiled_kernel, TILE // ROWS)
