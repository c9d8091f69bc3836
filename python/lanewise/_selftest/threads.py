"""Positions, shared memory, SIMD groups and matrices."""

import contextlib
import io

import numpy as np

import lanewise as lw
from lanewise._selftest.check import Results, check, expect, failure_of
from lanewise._selftest.data import integers, normal, put, unwritten


@lw.kernel
def _positions(Out: lw.Tensor) -> None:
    place = 0
    for axis in (2, 1, 0):
        place = place * lw.num_groups(axis) * lw.group_size(axis) + lw.thread_id(axis)
    programs = (lw.program_id(0), lw.program_id(1), lw.program_id(2))
    threads = (lw.local_id(0), lw.local_id(1), lw.local_id(2))
    put(Out, place, *programs, *threads, lw.simd_lane_id(), lw.simd_group_id())


@check()
def positions() -> Results:
    threaded, packed = (unwritten(8, size, dtype=lw.Int32) for size in (12 * 105, 37 * 15))
    _positions[(2, 3, 2), (7, 5, 3)](threaded)
    _positions[37, 5, 3](packed)
    return [threaded, packed]


@lw.kernel
def _mark_corners(Out: lw.Tensor) -> None:
    y, z = lw.program_id(1), lw.program_id(2)
    if max(y, z) % 10_000 == 0:
        Out[max(y, z) // 10_000] = y - z + lw.num_groups(1)


@check()
def grids_past_65535() -> Results:
    tall, deep = unwritten(8, dtype=lw.Int32), unwritten(8, dtype=lw.Int32)
    _mark_corners[1, 70_001, 1](tall)
    _mark_corners[1, 1, 70_001](deep)
    expect(deep, range(1, -70_000, -10_000))
    return [tall, deep]


@lw.kernel
def _pass_round(X: lw.Tensor, rounds: int, THREADS: lw.constexpr) -> None:
    me, value = lw.local_id(0), X[lw.thread_id(0)]
    ring = lw.shared_memory(THREADS, lw.Int32)
    for _ in range(rounds + lw.program_id(0) % 3):
        lw.shared_store(ring, me, value)
        lw.barrier()
        value += lw.shared_load(ring, (me + 33) % THREADS)
        lw.barrier()
    X[lw.thread_id(0)] = value


@check()
def shared_memory() -> Results:
    results = []
    for programs, threads in ((3, 256), (70, 1)):
        results.append(integers(0, 9, programs * threads))
        _pass_round[(programs,), (threads,)](results[-1], 2, THREADS=threads)
    return results


@lw.kernel(math="strict")
def _collectives(X: lw.Tensor, Out: lw.Tensor, distance: int) -> None:
    i = lw.thread_id(0)
    x = X[i]
    totals = (lw.simd_sum(x), lw.simd_max(x), lw.simd_min(x))
    moves = (lw.simd_shuffle_down(x, distance), lw.simd_shuffle_xor(x, distance))
    broadcasts = (lw.simd_broadcast(x, 9), lw.simd_broadcast(x, 40 - lw.simd_lane_id()))
    put(Out, i, *totals, *moves, *broadcasts, lw.group_sum(x), lw.group_max(x), lw.group_min(x))


def _run_collectives(x: lw.Tensor, threads: int) -> Results:
    out = unwritten(10, x.size, dtype=x.dtype)
    _collectives[(x.size // threads,), (threads,)](x, out, 5)
    return [out]


@check()
def collectives() -> Results:
    return _run_collectives(normal(256), 128)


@check()
def collectives_in_a_partial_group() -> Results:
    return _run_collectives(integers(-(2**40), 2**40, 142, dtype=lw.Int64), 71)


@check()
def collectives_of_packed_programs() -> Results:
    return _run_collectives(normal(70), 1)


@lw.kernel
def _diverging_collectives(X: lw.Tensor, Out: lw.Tensor) -> None:
    i, lane = lw.thread_id(0), lw.simd_lane_id()
    x, total = X[i], 0
    if lane % 7 == 6:
        return
    if x % 2 == 0:
        x = lw.simd_sum(x)
    elif lw.simd_group_id() == 1:
        x = lw.simd_shuffle_down(x, 1)
    for _ in range(lane % 4 + lw.simd_group_id()):
        total += lw.simd_max(x + total)
    put(Out, i, x, total, lw.simd_sum(1))


@check()
def collectives_under_divergence() -> Results:
    out = unwritten(3, 200, dtype=lw.Int32)
    _diverging_collectives[(2,), (100,)](integers(0, 50, 200), out)
    return [out]


@lw.kernel
def _reverse_each_group(X: lw.Tensor) -> None:
    me, staged = lw.local_id(0), lw.shared_memory(96)
    if lw.simd_group_id() != 1:
        staged[me] = X[me]
        lw.simd_barrier()
        X[me] = staged[me ^ 31]


@check()
def simd_barrier() -> Results:
    x = normal(96)
    _reverse_each_group[(1,), (96,)](x)
    return [x]


@lw.kernel
def _matrix_products(A: lw.Tensor, B: lw.Tensor, Out: lw.Tensor) -> None:
    first, staged = lw.simd_group_id() * 8, lw.shared_memory(8 * 16)
    a = lw.simdgroup_matrix_load_device(A + first, 16)
    b = lw.simdgroup_matrix_load_device(B, 9)
    product = lw.simdgroup_mac(lw.simdgroup_matrix(1.0), a, b)
    lw.simdgroup_matrix_store(product, staged, first, 16)
    lw.barrier()
    other = lw.simdgroup_matrix_load(staged, 8 - first, 16)
    lw.simdgroup_matrix_store_device(lw.simdgroup_mac(a, other, product), Out + first, 17)


@check()
def matrices() -> Results:
    results = []
    for dtype in (lw.Float32, lw.Float16):
        a, b = integers(-2, 3, 8, 16, dtype=dtype), integers(-2, 3, 8, 9, dtype=dtype)
        results.append(unwritten(8, 17, dtype=dtype))
        _matrix_products[(1,), (64,)](a, b, results[-1])
    return results


@lw.kernel
def _print_and_assert(X: lw.Tensor, limit: int) -> None:
    i = lw.thread_id(0)
    assert i < limit, "past the limit"
    if i % 40 == 1:
        print("thread", i, "holds 100%", X[i], i > 1)


@check()
def printing_and_assertions() -> Results:
    launch, x = _print_and_assert[(2,), (33,)], integers(0, 9, 66, dtype=lw.Float32)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        launch(x, 66)
    with contextlib.redirect_stdout(io.StringIO()):
        error = failure_of(lw.KernelAssertionError, lambda: launch(x, 65))
    return [np.array(sorted(printed.getvalue().splitlines())), error.line, error.cause]


@lw.kernel
def _split_at_a_barrier(X: lw.Tensor) -> None:
    if X[lw.local_id(0)] > 0:
        lw.barrier()
    X[lw.local_id(0)] = 0


@check()
def a_divergent_barrier_raises() -> Results:
    launch = _split_at_a_barrier[(1,), (64,)]
    return [failure_of(lw.DivergenceError, lambda: launch(normal(64))).line]
