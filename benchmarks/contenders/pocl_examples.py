"""The examples on PoCL. Each takes its example's arguments, and launches in the same shape.

OpenCL 1.2 has no matrices, so matmul_matrices has no counterpart.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy import ndarray

from benchmarks.contenders.opencl import Launch, Program, buffer, trial
from benchmarks.harness import Trial, aligned
from examples import (
    conv2d,
    flash_attention,
    histogram,
    layer_norm,
    mandelbrot,
    matmul_tiled,
    online_softmax,
    prefix_sum,
    stencil,
    top_k,
    transpose,
)


def _tiles(plane: ndarray, tile: Sequence[int]) -> tuple[int, int]:
    """The grid that covers the last two axes, x first."""
    return math.ceil(plane.shape[-1] / tile[0]), math.ceil(plane.shape[-2] / tile[1])


def _matmul_tiled(a: ndarray, b: ndarray, out: ndarray) -> Trial:
    tile = (matmul_tiled.TILE,) * 2
    program = Program("matmul_tiled", TILE=tile[0])
    launch = program.bind("matmul", _tiles(out, tile), tile, a, b, out, *out.shape, len(b))
    return trial(out, launch)


def _online_softmax(x: ndarray, out: ndarray) -> Trial:
    (rows, width), threads = x.shape, online_softmax.THREADS
    program = Program("online_softmax", THREADS=threads)
    return trial(out, program.bind("softmax", [rows], [threads], x, out, width))


def _flash_attention(q: ndarray, k: ndarray, v: ndarray, out: ndarray) -> Trial:
    (heads, tokens, dim), queries = q.shape, flash_attention.QUERIES
    program = Program("flash_attention", QUERIES=queries, KEYS=flash_attention.KEYS, DIM=dim)
    grid = (math.ceil(tokens / queries), heads)
    return trial(out, program.bind("attention", grid, (queries, 1), q, k, v, out, tokens))


def _layer_norm(x: ndarray, gain: ndarray, bias: ndarray, out: ndarray) -> Trial:
    (rows, width), threads = x.shape, layer_norm.THREADS
    program = Program("layer_norm", THREADS=threads, EPSILON=f"{layer_norm.EPSILON}f")
    return trial(out, program.bind("layer_norm", [rows], [threads], x, gain, bias, out, width))


def _conv2d(image: ndarray, filters: ndarray, out: ndarray) -> Trial:
    program = Program("conv2d", SIDE=filters.shape[2])
    grid, threads = (*_tiles(out, conv2d.THREADS), len(out)), (*conv2d.THREADS, 1)
    return trial(out, program.bind("conv2d", grid, threads, image, filters, out, *image.shape))


def _transpose(x: ndarray, out: ndarray) -> Trial:
    side, rows = transpose.TILE, transpose.ROWS_AT_ONCE
    program = Program("transpose", TILE=side, ROWS_AT_ONCE=rows, PITCH=transpose.PITCH)
    grid = _tiles(x, (side, side))
    return trial(out, program.bind("transpose", grid, (side, rows), x, out, *x.shape))


def _histogram(data: ndarray, out: ndarray) -> Trial:
    program = Program("histogram", BINS=histogram.BINS, CHUNK=histogram.CHUNK)
    grid = [math.ceil(data.size / histogram.CHUNK)]
    launch = program.bind("histogram", grid, [histogram.BINS], data, out, data.size)
    return trial(out, lambda: out.fill(0), launch)


def _prefix_sum(x: ndarray, out: ndarray) -> Trial:
    threads = prefix_sum.THREADS
    program = Program("prefix_sum", THREADS=threads, STEPS=prefix_sum.STEPS)

    def launches(source: object, target: object, size: int) -> list[Launch]:
        blocks = math.ceil(size / threads)
        totals, scanned = (buffer(aligned(np.zeros(blocks, np.int32))) for _ in range(2))
        scan = program.bind("scan_blocks", [blocks], [threads], source, target, totals, size)
        if blocks == 1:
            return [scan]
        add = program.bind("add_earlier_blocks", [blocks], [threads], target, scanned, size)
        return [scan, *launches(totals, scanned, blocks), add]

    return trial(out, *launches(buffer(x), buffer(out), x.size))


def _top_k(x: ndarray, out: ndarray) -> Trial:
    (rows, width), threads = x.shape, top_k.THREADS
    # Relaxed math rules out the infinities that the search starts from, and it does no arithmetic.
    program = Program("top_k", fast_math=False, THREADS=threads)
    return trial(out, program.bind("top_k", [rows], [threads], x, out, width, out.shape[1]))


def _stencil(plate: ndarray, out: ndarray, rate: float) -> Trial:
    grid, threads = _tiles(plate, stencil.THREADS), stencil.THREADS
    launch = Program("stencil").bind("diffuse", grid, threads, plate, out, rate, *plate.shape)
    return trial(out, launch)


def _mandelbrot(real: ndarray, imaginary: ndarray, out: ndarray, limit: int) -> Trial:
    grid, threads = _tiles(out, mandelbrot.THREADS), mandelbrot.THREADS
    program = Program("mandelbrot", fast_math=False)
    launch = program.bind("mandelbrot", grid, threads, real, imaginary, out, limit, *out.shape)
    return trial(out, launch)


PREPARE: dict[str, Callable[..., Trial]] = {
    "matmul_tiled": _matmul_tiled,
    "online_softmax": _online_softmax,
    "flash_attention": _flash_attention,
    "layer_norm": _layer_norm,
    "conv2d": _conv2d,
    "transpose": _transpose,
    "histogram": _histogram,
    "prefix_sum": _prefix_sum,
    "top_k": _top_k,
    "stencil": _stencil,
    "mandelbrot": _mandelbrot,
}
