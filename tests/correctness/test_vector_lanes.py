"""Packing programs, threads or iterations into vectors changes nothing that a kernel can see."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.float16])
@pytest.mark.parametrize("source", [np.int64, np.float32])
def test_a_narrowing_store_of_one_lane_touches_one_element(cpu, dtype, source):
    @lw.kernel
    def convert(X, Out):
        i = lw.local_id(0)
        Out[i] = X[i]

    memory = np.full(48, 7, dtype)
    convert[(1,), (33,)](np.arange(66, dtype=source)[::2], memory[:33])
    assert_array_equal(memory, [*range(0, 66, 2), *[7] * 15])


def test_masks_survive_when_every_register_is_in_use(cpu):
    @lw.kernel(math="strict")
    def count_down(X, Spread, Flags):
        i = lw.program_id(0)
        left = 1
        for _ in range(2):
            left -= lw.load(X, mask=i < 1, other=3.0)
            Spread[6 * i] = left
        Flags[i] = 1

    spread = np.zeros(76, np.float16)
    count_down[5](np.ones(10, np.float16), spread, np.zeros(39)[::3])
    assert spread[:30:6].tolist() == [-1, -5, -5, -5, -5]
    assert np.count_nonzero(spread) == 5


@pytest.mark.parametrize("distance", [-17, -3, -1, 0, 1, 4, 16, 17, 64])
def test_a_loop_sees_what_its_earlier_iterations_stored(device, distance):
    @lw.kernel
    def shift(X, n: int, DISTANCE: lw.constexpr):
        for i in range(64, n):
            X[i + DISTANCE] = X[i] * 3 + 1

    x = np.arange(400)
    expected = x.tolist()
    for i in range(64, 130):
        expected[i + distance] = (expected[i] * 3 + 1 + 2**63) % 2**64 - 2**63
    shift[1](x, 130, distance)
    assert x.tolist() == expected


@pytest.mark.parametrize("divisor", [1, 3, 50, 1000])
def test_the_last_iteration_to_store_an_element_wins(device, divisor):
    @lw.kernel
    def keep_last(X, Out, n: int, DIVISOR: lw.constexpr):
        for i in range(n):
            if X[i] % 5 != 0:
                Out[i // DIVISOR] = X[i] * X[i] // 7

    x, out, expected = np.arange(3, 203), np.zeros(200, np.int64), np.zeros(200, np.int64)
    for i, value in enumerate(x):
        if value % 5 != 0:
            expected[i // divisor] = value * value // 7
    keep_last[1](x, out, 200, divisor)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 3, 2), (3, 17, 19), (2, 5, 64), (2, 2, 131)])
@pytest.mark.parametrize("threads", [1, 48])
def test_a_flat_position_is_taken_apart_at_any_width(device, shape, threads):
    @lw.kernel
    def outer_sum(Planes, Rows, Columns, Out):
        i = lw.thread_id(0)
        if i < Out.size:
            plane, rest = i // (Rows.size * Columns.size), i % (Rows.size * Columns.size)
            Out[i] = Planes[plane] + Rows[rest // Columns.size] + Columns[rest % Columns.size]

    planes, rows, columns = (np.arange(n, dtype=np.float32) * 1000**k for k, n in enumerate(shape))
    out = np.zeros(shape, np.float32)
    outer_sum[(-(-out.size // threads),), (threads,)](planes, rows, columns, out)
    assert_array_equal(out, planes[:, None, None] + rows[:, None] + columns)


@pytest.mark.parametrize("rows", [1, 3, 4, 9])
def test_rows_that_run_at_once_keep_their_own_sums(device, rows):
    @lw.kernel
    def matvec(A, X, Out):
        row = lw.program_id(0)
        total = 0.0
        for k in range(X.size):
            total += A[row, k] * X[k]
        Out[row] = total

    a, x = np.arange(rows * 203, dtype=np.float32).reshape(rows, 203) % 11, np.arange(203.0) % 7
    out = np.zeros(rows, np.float32)
    matvec[rows](a, x.astype(np.float32), out)
    assert_array_equal(out, a @ x)


def lock(Lock):
    while lw.atomic_cas(Lock, 0, 1) != 0:
        pass


def test_threads_take_turns_at_a_lock_beside_a_collective(device):
    @lw.kernel
    def count(Lock, Total):
        amount = lw.simd_sum(1)
        lock(Lock)
        Total[0] += amount
        lw.atomic_exchange(Lock, 0)

    total = np.zeros(1, np.int64)
    count[(5,), (40,)](np.zeros(1, np.int32), total)
    assert total[0] == 5 * (32 * 32 + 8 * 8)


def test_a_simd_group_holds_a_lock_across_its_collectives(device):
    @lw.kernel
    def count(Lock, Totals):
        lane = lw.simd_lane_id()
        if lane == 0:
            lock(Lock)
        lw.simd_barrier()
        Totals[lane] += lane
        lw.simd_barrier()
        if lane == 0:
            lw.atomic_exchange(Lock, 0)

    totals = np.zeros(32, np.int64)
    count[(5,), (96,)](np.zeros(1, np.int32), totals)
    assert_array_equal(totals, 15 * np.arange(32))


def test_lanes_that_choose_different_matrices_fail(device):
    @lw.kernel
    def choose(Out, limit: int):
        matrix = lw.simdgroup_matrix(1.0)
        if lw.simd_lane_id() < limit:
            matrix = lw.simdgroup_mac(matrix, matrix, matrix)
        lw.simdgroup_matrix_store_device(matrix, Out, 8)

    out = np.zeros(64, np.float32)
    choose[(1,), (32,)](out, 32)
    assert_array_equal(out, 9)
    with pytest.raises(lw.Error, match="matrix"):
        choose[(1,), (32,)](out, 5)


def test_code_for_small_sizes_is_not_reused_for_large_ones(cpu):
    @lw.kernel
    def mark(Out, scale: int):
        i = lw.program_id(0)
        Out[i] = (i * scale) // 3 if i * scale < 5 * scale else (i * scale) % 7

    for scale in [2, 2**30, -3, 2**58, 2]:
        out = np.zeros(30, np.int64)
        mark[30](out, scale)
        expected = [i * scale // 3 if i * scale < 5 * scale else i * scale % 7 for i in range(30)]
        assert out.tolist() == expected


def test_a_launch_past_the_end_fails_after_one_that_fitted(cpu):
    @lw.kernel
    def fill(Out):
        Out[lw.program_id(0)] = 1

    memory = np.zeros(200, np.int32)
    fill[100](memory[:100])
    with pytest.raises(lw.BoundsError, match="100"):
        fill[101](memory[:100])
    assert not memory[100:].any()


@pytest.mark.parametrize("step", [1, -1])
def test_a_while_loop_may_count_toward_the_end_of_the_ints(device, step):
    @lw.kernel
    def count(Out, limit: int, STEP: lw.constexpr):
        i = 0
        while i <= limit if STEP > 0 else i >= limit:
            if i * i > 50:
                return
            Out[0] = i
            i += STEP

    out = np.zeros(1, np.int64)
    count[1](out, 2**63 - 1 if step > 0 else -(2**63), step)
    assert out[0] == 7 * step


@pytest.mark.parametrize("between", ["pass", "lw.barrier()"])
def test_values_and_barriers_outlast_many_early_returns(device, between):
    step = f"""
    if limit == {{0}}:
        return
    total += X[i + {{0}}] * first
    Out[i] = total
    {between}"""
    steps = "".join(step.format(at) for at in range(70))
    accumulate = lw.kernel_from_source(f"""
def accumulate(X, Limits, Out):
    i = lw.thread_id(0)
    first, limit, total = X[0], Limits[i], 0{steps}
    for _ in range(first):
        Out[i] += lw.group_sum(1)
""")
    x, limits, out = np.arange(2, 200), np.arange(80) * 37 % 80, np.zeros(80, np.int64)
    accumulate[(2,), (40,)](x, limits, out)

    expected = np.array([2 * x[i : i + min(limit, 70)].sum() for i, limit in enumerate(limits)])
    stays = (limits >= 70).reshape(2, 40)
    expected += (2 * stays * stays.sum(axis=1, keepdims=True)).ravel()
    assert_array_equal(out, expected)


def test_hundreds_of_early_returns_compile_on_a_small_stack():
    tests = "".join(f"    if X[i] == {at}: return\n" for at in range(500))
    sieve = lw.kernel_from_source(f"def sieve(X):\n    i = lw.program_id(0)\n{tests}    X[i] = -1")
    x = np.array([0, 499, 500, 77])
    usual = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(sieve[4], x).result()
    finally:
        threading.stack_size(usual)
    assert x.tolist() == [0, 499, -1, 77]


@pytest.mark.parametrize("rows", [1, 2, 3, 7, 16, 37])
def test_programs_that_walk_rows_are_right_in_a_grid_of_any_size(device, rows):
    @lw.kernel
    def running_sums(X, Greatest):
        row = lw.program_id(0)
        total, best = 0.0, 0
        for column in range(X.shape[1]):
            total += X[row, column]
            X[row, column] = total
            if total > X[row, best]:
                best = column
        Greatest[row] = best

    x = np.random.default_rng(rows).integers(-9, 10, (rows, 53)).astype(np.float32)
    expected, greatest = x.cumsum(axis=1), np.zeros(rows, np.int32)
    running_sums[rows](x, greatest)
    assert_array_equal(x, expected)
    assert_array_equal(greatest, expected.argmax(axis=1))


def test_a_mask_that_is_picked_from_bools_brings_in_no_other_lanes(cpu):
    @lw.kernel
    def mark(Out):
        t, flags = lw.local_id(0), lw.shared_memory(32, lw.Bool)
        flags[2 * t] = True
        lw.barrier()
        lw.store(Out + 128 * t, 1, mask=flags[2 * t])

    out = np.zeros(4096, np.int32)
    mark[(2,), (15,)](out)
    assert np.flatnonzero(out).tolist() == list(range(0, 15 * 128, 128))
