"""Kernels as GPU programmers write them, at sizes that no tile divides."""

import math

import lanewise as lw
from lanewise._selftest.check import Results, check
from lanewise._selftest.data import filled, integers, normal, unwritten

_TILE = 8
_THREADS = 64


@lw.kernel
def _tiled_matmul(A: lw.Tensor, B: lw.Tensor, C: lw.Tensor) -> None:
    x, y, column, row = lw.local_id(0), lw.local_id(1), lw.thread_id(0), lw.thread_id(1)
    (rows, depth), columns = A.shape, B.shape[1]
    left, right = lw.shared_memory(_TILE * _TILE), lw.shared_memory(_TILE * _TILE)
    total = 0.0
    for start in range(0, depth, _TILE):
        left[y * _TILE + x] = A[row, start + x] if row < rows and start + x < depth else 0.0
        right[y * _TILE + x] = B[start + y, column] if column < columns and start + y < depth else 0
        lw.barrier()
        for k in lw.scalar_loop(range(_TILE)):
            total += left[y * _TILE + k] * right[k * _TILE + x]
        lw.barrier()
    if row < rows and column < columns:
        C[row, column] = total


@check(slack=1e-4)
def tiled_matmul() -> Results:
    out = unwritten(13, 19)
    _tiled_matmul[(3, 2), (_TILE, _TILE)](normal(13, 21), normal(21, 19), out)
    return [out]


@lw.kernel
def _transpose(X: lw.Tensor, Out: lw.Tensor) -> None:
    x, y = lw.local_id(0), lw.local_id(1)
    left, top = lw.program_id(0) * _TILE, lw.program_id(1) * _TILE
    tile = lw.shared_memory(_TILE * (_TILE + 1))
    if top + y < X.shape[0] and left + x < X.shape[1]:
        tile[y * (_TILE + 1) + x] = X[top + y, left + x]
    lw.barrier()
    if top + x < X.shape[0] and left + y < X.shape[1]:
        Out[left + y, top + x] = tile[x * (_TILE + 1) + y]


@check()
def transpose() -> Results:
    out = unwritten(19, 13)
    _transpose[(3, 2), (_TILE, _TILE)](normal(13, 19), out)
    return [out]


@lw.kernel
def _layer_norm(X: lw.Tensor, Gain: lw.Tensor, Out: lw.Tensor) -> None:
    row, me, width = lw.program_id(0), lw.local_id(0), X.shape[1]
    total, squares = 0.0, 0.0
    for at in range(me, width, _THREADS):
        total += X[row, at]
    mean = lw.group_sum(total) / width
    for at in range(me, width, _THREADS):
        squares += (X[row, at] - mean) ** 2
    factor = lw.rsqrt(lw.group_sum(squares) / width + 1e-5)
    for at in range(me, width, _THREADS):
        Out[row, at] = (X[row, at] - mean) * factor * Gain[at]


@check(slack=1e-5)
def layer_norm() -> Results:
    out = unwritten(3, 257)
    _layer_norm[(3,), (_THREADS,)](normal(3, 257, dtype=lw.Float16), normal(257), out)
    return [out]


@lw.kernel
def _attend(Q: lw.Tensor, K: lw.Tensor, V: lw.Tensor, Out: lw.Tensor) -> None:
    """A SIMD group for each query, and a softmax that is rescaled as its maximum grows."""
    query, lane = lw.thread_id(1), lw.simd_lane_id()
    top, total, mixed = -math.inf, 0.0, 0.0
    for key in lw.vector_loop(range(query + 1)):
        score = lw.simd_sum(Q[query, lane] * K[key, lane]) * 32**-0.5
        new_top = max(top, score)
        fade, weight = lw.exp(top - new_top), lw.exp(score - new_top)
        top, total, mixed = new_top, total * fade + weight, mixed * fade + weight * V[key, lane]
    Out[query, lane] = mixed / total


@check(slack=1e-5)
def causal_attention() -> Results:
    out = unwritten(9, 32)
    _attend[(1, 3), (32, 3)](*(normal(9, 32, seed=seed) for seed in range(3)), out)
    return [out]


@lw.kernel
def _scan_rows(X: lw.Tensor) -> None:
    me, sums = lw.local_id(0), lw.shared_memory(2 * _THREADS, lw.Int32)
    source, target = sums, sums + _THREADS
    source[me] = X[lw.thread_id(0)]
    reach = 1
    while reach < _THREADS:
        lw.barrier()
        target[me] = source[me] + lw.load(source + me - reach, mask=me >= reach)
        source, target, reach = target, source, 2 * reach
    X[lw.thread_id(0)] = source[me]


@check()
def prefix_sum() -> Results:
    x = integers(-99, 99, 3, _THREADS)
    _scan_rows[(3,), (_THREADS,)](x)
    return [x]


@lw.kernel
def _histogram(Bytes: lw.Tensor, Counts: lw.Tensor) -> None:
    me, counts = lw.local_id(0), lw.shared_memory(_THREADS, lw.Int32)
    counts[me] = 0
    lw.barrier()
    for at in range(lw.thread_id(0), Bytes.size, lw.num_groups(0) * _THREADS):
        lw.atomic_add(counts + Bytes[at] // 4, 1)
    lw.barrier()
    lw.atomic_add(Counts + me, counts[me])


@check()
def histogram() -> Results:
    counts = filled(0, _THREADS, dtype=lw.Int32)
    _histogram[(3,), (_THREADS,)](integers(0, 256, 1009, dtype=lw.UInt8), counts)
    return [counts]


@lw.kernel
def _top_k(X: lw.Tensor, Out: lw.Tensor) -> None:
    row, me = lw.program_id(0), lw.local_id(0)
    mine = X[row, me]
    for rank in range(Out.shape[1]):
        winner = lw.group_min(me if mine == lw.group_max(mine) else lw.group_size(0))
        if me == winner:
            Out[row, rank], mine = me, -math.inf


@check()
def top_k() -> Results:
    out = unwritten(2, 5, dtype=lw.Int32)
    _top_k[(2,), (50,)](integers(0, 20, 2, 50, dtype=lw.Float32), out)
    return [out]


@lw.kernel(bounds="zero")
def _convolve(Image: lw.Tensor, Filter: lw.Tensor, Out: lw.Tensor) -> None:
    x, y = lw.program_id(0), lw.program_id(1)
    total = 0.0
    for down in range(3):
        for across in range(3):
            total += Image[y + down - 1, x + across - 1] * Filter[down, across]
    Out[y, x] = total


@check(slack=1e-5)
def convolution() -> Results:
    out = unwritten(11, 37)
    _convolve[37, 11](normal(11, 37), normal(3, 3), out)
    return [out]


@lw.kernel(math="strict")
def _mandelbrot(Real: lw.Tensor, Imaginary: lw.Tensor, Out: lw.Tensor) -> None:
    column, row = lw.program_id(0), lw.program_id(1)
    x, y, count = 0.0, 0.0, 0
    while count < 40 and x * x + y * y <= 4:
        x, y, count = x * x - y * y + Real[column], 2 * x * y + Imaginary[row], count + 1
    Out[row, column] = count


@check()
def mandelbrot() -> Results:
    out = unwritten(7, 41, dtype=lw.Int32)
    _mandelbrot[41, 7](normal(41), normal(7), out)
    return [out]


@lw.kernel(bounds="off")
def _int4_matvec(Packed: lw.Tensor, Scales: lw.Tensor, X: lw.Tensor, Out: lw.Tensor) -> None:
    row, total = lw.program_id(0), 0.0
    for at in range(Packed.shape[1]):
        byte, scale = Packed[row, at], Scales[row, at // 16]
        total += ((byte & 15) - 8) * scale * X[2 * at] + ((byte >> 4) - 8) * scale * X[2 * at + 1]
    Out[row] = total


@check(slack=1e-3)
def int4_matvec() -> Results:
    out = unwritten(37)
    _int4_matvec[37](integers(0, 256, 37, 48, dtype=lw.UInt8), normal(37, 3), normal(96), out)
    return [out]
