"""Correctly synchronised kernels run to the end on the simulator, with no false alarm."""

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.usefixtures("sim")


def zeros(*shape):
    return np.zeros(shape, np.int64)


def test_storing_the_same_value_twice_is_no_race():
    @lw.kernel
    def flag(Out):
        Out[0] = 1

    out = zeros(1)
    flag[(3,), (40,)](out)
    assert out[0] == 1


def test_interleaved_views_do_not_conflict():
    @lw.kernel
    def reverse(X, Out):
        Out[lw.program_id(0)] = X[X.size - 1 - lw.program_id(0)]

    memory = np.arange(8, dtype=np.int8)
    reverse[4](memory[::2], memory[1::2])
    assert memory.tolist() == [0, 6, 2, 4, 4, 2, 6, 0]


@pytest.mark.parametrize(
    "meet",
    [
        "lw.barrier()",
        "lw.group_max(t)",
        "lw.simd_barrier()",
        "lw.simd_sum(t)",
        "lw.simd_broadcast(t, 0)",
    ],
)
@pytest.mark.parametrize("condition", ["True", "t >= 0", "t % 4 < 2"])
def test_meetings_order_shared_and_global_memory(meet, condition):
    source = f"""
def swap(X):
    t, i = lw.local_id(0), lw.thread_id(0)
    s = lw.shared_memory(48, lw.Int64)
    if not ({condition}):
        return
    for _ in range(3):
        s[t] = X[i ^ 1]
        {meet}
        X[i] = s[t] + s[t ^ 1] * 100
        {meet}
"""
    x = np.arange(96)
    lw.kernel_from_source(source, {"lw": lw})[(2,), (48,)](x)
    expected, i = np.arange(96), np.arange(96)
    for _ in range(3):
        expected = expected[i ^ 1] + expected * 100
    takes_part = i % 4 < (2 if "%" in condition else 4)
    np.testing.assert_array_equal(x, np.where(takes_part, expected, i))


def test_order_passes_from_one_meeting_of_some_lanes_to_the_next():
    @lw.kernel
    def relay(X):
        t = lw.local_id(0)
        if t == 0:
            X[0] = 5
        for k in range(7):
            if t == k or t == k + 1:
                lw.simd_barrier()
        if t == 7:
            X[1] = X[0]

    x = zeros(2)
    relay[(1,), (32,)](x)
    assert x[1] == 5


def test_threads_that_have_returned_hold_up_no_barrier_and_are_ordered_by_it():
    @lw.kernel
    def halve(Out):
        t = lw.local_id(0)
        s = lw.shared_memory(64, lw.Int64)
        s[t] = t
        width = 32
        while width > 0:
            if t < width:
                lw.barrier()
            else:
                return
            s[t] += s[t + width]
            width //= 2
        Out[lw.program_id(0)] = s[0]

    out = zeros(2)
    halve[(2,), (64,)](out)
    assert out.tolist() == [sum(range(64))] * 2


@pytest.mark.parametrize("work", [0, 5000])
@pytest.mark.parametrize("grid", [((1,), (70,)), ((40,), (1,)), ((3,), (33,))])
def test_a_spin_lock_makes_progress_and_orders_what_it_guards(grid, work):
    @lw.kernel
    def count(Lock, Total, work):
        while lw.atomic_cas(Lock, 0, 1) != 0:
            pass
        before = Total[0]
        # A holder that takes this long has to let the others spin meanwhile.
        for _ in range(work):
            pass
        Total[0] = before + 1
        lw.atomic_exchange(Lock, 0)

    total = zeros(1)
    count[grid](zeros(1), total, work)
    assert total[0] == grid[0][0] * grid[1][0]


def test_a_lock_in_shared_memory_may_be_taken_in_reverse_order():
    @lw.kernel
    def take_turns(Out):
        t = lw.local_id(0)
        turn, log = lw.shared_memory(1, lw.Int32), lw.shared_memory(1, lw.Int64)
        if t == 0:
            turn[0], log[0] = 39, 0
        lw.barrier()
        while lw.atomic_add(turn, 0) != t:
            pass
        log[0] += 1
        Out[lw.program_id(0), t] = log[0]
        lw.atomic_add(turn, -1)

    out = zeros(2, 40)
    take_turns[(2,), (40,)](out)
    assert out.tolist() == [list(range(40, 0, -1))] * 2


def test_one_thread_may_hold_a_lock_for_its_whole_program():
    @lw.kernel
    def add_rows(Lock, Total):
        t = lw.local_id(0)
        if t == 0:
            while lw.atomic_cas(Lock, 0, 1) != 0:
                pass
        lw.barrier()
        Total[(t + lw.program_id(0)) % 64] += 1
        lw.barrier()
        if t == 0:
            lw.atomic_exchange(Lock, 0)

    total = zeros(64)
    add_rows[(9,), (64,)](zeros(1), total)
    assert set(total) == {9}


def test_a_program_that_waits_for_a_later_one_is_not_left_spinning():
    @lw.kernel
    def suffix_sums(Ready, X):
        p = lw.program_id(0)
        if p + 1 < lw.num_groups(0):
            while lw.atomic_add(Ready + p + 1, 0) == 0:
                pass
            X[p] += X[p + 1]
        lw.atomic_exchange(Ready + p, 1)

    x = np.arange(20)
    suffix_sums[20](zeros(20), x)
    np.testing.assert_array_equal(x, np.cumsum(np.arange(20)[::-1])[::-1])


def test_tickets_hand_out_slots():
    @lw.kernel
    def compact(X, Count, Out):
        if X[lw.thread_id(0)] % 3 == 0:
            Out[lw.atomic_add(Count, 1)] = X[lw.thread_id(0)]

    out = zeros(100)
    compact[(6,), (50,)](np.arange(300), zeros(1), out)
    assert sorted(out) == list(range(0, 300, 3))


@pytest.mark.parametrize(
    ("threads", "meet"), [(1, lw.barrier), (32, lw.simd_barrier), (70, lw.barrier)]
)
def test_the_last_program_to_finish_may_read_what_all_wrote(threads, meet):
    @lw.kernel
    def total(Parts, Sum, Count, Out):
        t = lw.local_id(0)
        is_last = lw.shared_memory(1, lw.Int32)
        Parts[lw.thread_id(0)] = lw.thread_id(0)
        lw.reduce_sum(1, Sum)
        meet()
        if t == 0:
            is_last[0] = lw.atomic_add(Count, 1) == lw.num_groups(0) - 1
        meet()
        if is_last[0]:
            for at in range(t, Parts.size, lw.group_size(0)):
                lw.reduce_sum(Parts[at] + Sum[0], Out)
            if t == 0:
                Count[0] = 0

    size, out = 300 * threads, zeros(1)
    total[(300,), (threads,)](lw.empty(size, lw.Int64), zeros(1), zeros(1), out)
    assert out[0] == sum(range(size)) + size * size


def test_atomics_and_grid_reductions_do_not_race_with_each_other():
    @lw.kernel
    def histogram(X, Out):
        t = lw.local_id(0)
        bins = lw.shared_memory(8, lw.Int32)
        if t < 8:
            lw.atomic_exchange(bins + t, 0)
        lw.barrier()
        lw.atomic_add(bins + X[lw.thread_id(0)], 1)
        lw.reduce_sum(1, Out + X[lw.thread_id(0)])
        lw.barrier()
        if t < 8:
            lw.atomic_add(Out + t, bins[t])

    x, out = np.random.default_rng(0).integers(8, size=640), zeros(8)
    histogram[(10,), (64,)](x, out)
    np.testing.assert_array_equal(out, 2 * np.bincount(x))


def test_matrix_accesses_order_the_lanes_of_their_group():
    @lw.kernel
    def square(X, Out):
        t = lw.local_id(0)
        tile = lw.shared_memory(64)
        tile[t], tile[t + 32] = X[t], X[t + 32]
        matrix = lw.simdgroup_matrix_load(tile, 0, 8)
        tile[31 - t] = 0.0
        lw.simdgroup_matrix_store(lw.simdgroup_mac(matrix, matrix, matrix), tile, 0, 8)
        Out[t], Out[t + 32] = tile[t], tile[t + 32]

    x, out = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    square[(1,), (32,)](x, out)
    matrix = x.reshape(8, 8)
    np.testing.assert_array_equal(out.reshape(8, 8), matrix @ matrix + matrix)
