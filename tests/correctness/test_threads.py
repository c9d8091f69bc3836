"""Positions, barriers, collectives, atomics and matrices."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw


def test_positions_in_three_dimensions(device):
    @lw.kernel
    def positions(O):
        x, y, z = lw.thread_id(0), lw.thread_id(1), lw.thread_id(2)
        for axis in range(3):
            O[x, y, z, axis] = lw.program_id(axis) * 10 + lw.local_id(axis)
            O[x, y, z, 3 + axis] = lw.num_groups(axis) * 10 + lw.group_size(axis)
        O[x, y, z, 6], O[x, y, z, 7] = lw.simd_group_id(), lw.simd_lane_id()

    grid, threads = np.array([2, 1, 3]), np.array([5, 4, 2])
    out = np.zeros((*grid * threads, 8), "i4")
    positions[(2, 1, 3), (5, 4, 2)](out)
    for place in np.ndindex(out.shape[:3]):
        program, local = np.divmod(place, threads)
        lane = divmod(local @ [1, 5, 20], 32)
        assert out[place].tolist() == [*program * 10 + local, *grid * 10 + threads, *lane]


def test_barriers_in_a_branch_in_an_empty_loop_and_after_a_return(device):
    @lw.kernel
    def rotate(O, active: int):
        me, program = lw.local_id(0), lw.program_id(0)
        values = lw.shared_memory(64, lw.Int32)
        if me >= active:
            return
        mine = me
        for _ in range(program):
            lw.shared_store(values, me, mine)
            lw.barrier()
            mine = lw.shared_load(values, (me + 1) % active)
            if program > 0:
                lw.barrier()
        O[program, me] = mine

    out = np.full((3, 64), -1, "i4")
    rotate[(3,), (64,)](out, 50)
    assert_array_equal(out[:, :50], [np.roll(np.arange(50), -steps) for steps in range(3)])
    assert (out[:, 50:] == -1).all()


def test_a_barrier_in_a_loop_that_all_threads_break_from(device):
    @lw.kernel
    def halve(X):
        me = lw.local_id(0)
        for _ in range(100):
            if lw.group_max(X[me]) < 4:
                break
            X[me] //= 2

    x = np.arange(70)
    halve[(1,), (70,)](x)
    assert_array_equal(x, np.arange(70) // 32)


def test_a_barrier_that_only_some_threads_reach_raises(device):
    @lw.kernel
    def partial(O):
        if lw.local_id(0) < 32:
            lw.barrier()
        O[lw.local_id(0)] = 1

    with pytest.raises(lw.DivergenceError, match="only 32 of the 128 threads"):
        partial[(1,), (128,)](np.zeros(128))


def test_program_collectives(device):
    @lw.kernel
    def collect(X, O):
        me = lw.local_id(0)
        O[me, 0], O[me, 1] = lw.group_sum(1), lw.group_sum(1.0)
        O[me, 2], O[me, 3], O[me, 4] = (
            lw.group_max(X[me]),
            lw.group_min(X[me]),
            lw.group_sum(me < 5),
        )

    x, out = np.random.default_rng(0).standard_normal(64, "f4"), np.zeros((64, 5), "f4")
    collect[(1,), (64,)](x, out)
    assert_array_equal(out, [[64, 64, x.max(), x.min(), 5]] * 64)


def test_simd_collectives_cover_the_lanes_that_reach_them(device):
    @lw.kernel
    def collect(O):
        me = lw.local_id(0)
        if me % 3:
            O[me, 0], O[me, 1], O[me, 2] = lw.simd_sum(me), lw.simd_max(me), lw.simd_min(me)

    out = np.zeros((45, 3), "i4")
    collect[(1,), (45,)](out)
    for me in range(45):
        lanes = [lane for lane in range(45) if lane % 3 and lane // 32 == me // 32]
        assert out[me].tolist() == ([sum(lanes), max(lanes), min(lanes)] if me % 3 else [0] * 3)


def test_a_shuffle_from_an_absent_lane_keeps_the_own_value(device):
    @lw.kernel
    def shuffle(O, n: int):
        me = lw.local_id(0)
        O[me, 0], O[me, 1] = lw.simd_broadcast(me, n), lw.simd_shuffle_down(me, n)
        O[me, 2], O[me, 3] = lw.simd_shuffle_xor(me, n), lw.simd_shuffle_down(me % 2 == 0, 1)

    def source(me, lane):
        other = me // 32 * 32 + lane
        return other if lane < 32 and other < 40 else me

    out = np.zeros((40, 4), "i4")
    shuffle[(1,), (40,)](out, 9)
    for me in range(40):
        lane = me % 32
        expected = [source(me, each) for each in (9, lane + 9, lane ^ 9)]
        assert out[me].tolist() == [*expected, source(me, lane + 1) % 2 == 0]


def test_a_simd_barrier_orders_its_lanes(device):
    @lw.kernel
    def swap(O):
        me, values = lw.local_id(0), lw.shared_memory(64)
        values[me] = me
        lw.simd_barrier()
        O[me] = values[me ^ 31]

    out = np.zeros(64)
    swap[(1,), (64,)](out)
    assert_array_equal(out, np.arange(64) ^ 31)


@pytest.mark.parametrize("dtype", ["i4", "u8", "f4"])
def test_atomics_give_the_old_value(device, dtype):
    @lw.kernel
    def contend(Cells, Old):
        i = lw.thread_id(0)
        Old[0, i] = lw.atomic_add(Cells, 1)
        lw.atomic_max(Cells + 1, i)
        lw.atomic_min(Cells + 2, i + 5)
        Old[1, i] = lw.atomic_exchange(Cells + 3, i + 1)
        Old[2, i] = lw.atomic_cas(Cells + 4, 7, i + 100)

    cells, old = np.array([0, 0, 50, 0, 7], dtype), np.zeros((3, 60), dtype)
    contend[(3,), (20,)](cells, old)
    assert cells[:3].tolist() == [60, 59, 5]
    assert sorted(old[0]) == list(range(60))
    assert sorted([*old[1], cells[3]]) == list(range(61))
    assert np.flatnonzero(old[2] == 7).tolist() == [cells[4] - 100]


def test_atomics_on_shared_memory_stay_within_a_program(device):
    @lw.kernel
    def count(O):
        me, counts = lw.local_id(0), lw.shared_memory(3, lw.Int32)
        if me < 3:
            counts[me] = 0
        lw.barrier()
        lw.atomic_add(counts + me % 3, lw.program_id(0))
        lw.barrier()
        if me < 3:
            O[lw.program_id(0), me] = counts[me]

    out = np.zeros((5, 3), "i4")
    count[(5,), (10,)](out)
    assert_array_equal(out, np.outer(range(5), [4, 3, 3]))


def test_a_spin_lock_makes_progress(device):
    @lw.kernel
    def increment(Lock, Count):
        while lw.atomic_cas(Lock, 0, 1) != 0:
            pass
        Count[0] += 1
        lw.atomic_exchange(Lock, 0)

    count = np.zeros(1, "i4")
    increment[100](np.zeros(1, "i4"), count)
    assert count[0] == 100


def test_grid_reductions_fold_into_what_is_there(device):
    @lw.kernel
    def fold(X, O):
        value = X[lw.thread_id(0)]
        lw.reduce_sum(value, O)
        lw.reduce_max(value, O + 1)
        lw.reduce_min(value, O + 2)

    out = np.array([1000, 3, -9], "f4")
    fold[(7,), (9,)](np.arange(63, dtype="f4"), out)
    assert out.tolist() == [1000 + sum(range(63)), 62, -9]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_any_matrix_may_be_any_operand(device, dtype):
    @lw.kernel
    def multiply(A, O):
        tile = lw.shared_memory(80, A.dtype)
        a = lw.simdgroup_matrix_load_device(A + 2, 10)
        product = lw.simdgroup_matrix(1.0)
        for _ in range(2):
            product = lw.simdgroup_mac(a, product, a)
        lw.simdgroup_matrix_store(product, tile, 1, 9)
        lw.simdgroup_matrix_store_device(lw.simdgroup_matrix_load(tile, 1, 9), O, 8)

    source = np.random.default_rng(0).integers(-2, 3, (8, 10)).astype(dtype)
    a, out = source[:, 2:].astype("f8"), np.zeros((8, 8), dtype)
    multiply[(1,), (32,)](source, out)
    assert_array_equal(out, (np.ones((8, 8)) @ a + a) @ a + a)
