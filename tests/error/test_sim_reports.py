"""What the simulator finds in a faulty kernel, and how it says so."""

import linecache
import warnings

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.usefixtures("sim")


def zeros(*shape):
    return np.zeros(shape, np.int32)


def line_of(text):
    """The number of the one line of a kernel in this file that reads so."""
    lines = enumerate(linecache.getlines(__file__), 1)
    [number] = [number for number, line in lines if line.strip() == text]
    return number


def failure(error, launch, *arguments):
    with pytest.raises(error) as caught:
        launch(*arguments)
    return caught.value


@pytest.mark.parametrize("bounds", ["check", "zero", "off"])
def test_a_store_out_of_bounds_is_reported_and_not_made(bounds):
    @lw.kernel(bounds=bounds)
    def fill(Out):
        Out[lw.thread_id(0)] = 7

    memory = zeros(12)
    error = failure(lw.BoundsError, fill[(3,), (4,)], memory[:10])
    assert error.cause == (
        "index 10 is out of bounds for Out, which has 10 elements: written by thread 2 of program 2"
    )
    assert (error.kernel, error.line) == ("fill", line_of("Out[lw.thread_id(0)] = 7"))
    assert memory[10:].tolist() == [0, 0]


def test_a_load_out_of_bounds_gives_zero_only_when_asked_to():
    def shift(X, Out):
        Out[lw.program_id(0)] = lw.load(X + lw.program_id(0) - 1, mask=True, other=9)

    x, out = np.array([5, 6], np.int32), zeros(4)
    lw.kernel(shift, bounds="zero")[4](x, out)
    assert out.tolist() == [0, 5, 6, 0]
    for bounds in ("check", "off"):
        error = failure(lw.BoundsError, lw.kernel(shift, bounds=bounds)[4], x, out)
        assert "index -1 is out of bounds for X" in error.cause


def test_each_axis_is_checked_though_the_element_exists():
    @lw.kernel
    def overrun(X):
        X[0, lw.program_id(1)] = 1

    error = failure(lw.BoundsError, overrun[1, 4], zeros(2, 3))
    assert "index 3 is out of bounds for axis 1 of X, which has 3" in error.cause
    assert "program (0, 3, 0)" in error.cause


@pytest.mark.parametrize("make", [lw.shared_memory, lw.local_array])
def test_arrays_are_checked_for_bounds_and_start_unwritten(make):
    @lw.kernel
    def read(Out, at):
        scratch = make(4, lw.Int32)
        if lw.program_id(0) == 0:
            scratch[2] = 1
        Out[lw.program_id(0)] = scratch[at]

    assert "index 4 is out of bounds for scratch" in str(
        failure(lw.BoundsError, read[1], zeros(2), 4)
    )
    error = failure(lw.UninitializedError, read[2], zeros(2), 2)
    assert (
        error.cause == "thread 0 of program 1 reads element 2 of scratch, which was never written"
    )
    assert error.line == line_of("Out[lw.program_id(0)] = scratch[at]")


@lw.kernel
def copy(X, Out):
    Out[lw.program_id(0)] = X[lw.program_id(0)]


def test_an_empty_tensor_is_unwritten_until_a_kernel_writes_each_element():
    fresh = lw.empty(5, lw.Int32)
    copy[3](np.arange(3, dtype=np.int32), fresh)
    copy[2](fresh[1:], zeros(5))
    error = failure(lw.UninitializedError, copy[3], fresh[1:], zeros(5))
    assert "program 2 reads element 2 of X" in error.cause


def test_an_empty_tensor_counts_as_written_once_the_host_can_write_it():
    fresh, out = lw.empty(3, lw.Int32), zeros(3)
    np.from_dlpack(fresh)[:] = 4
    copy[3](fresh, out)
    assert out.tolist() == [4, 4, 4]


def test_adding_to_an_empty_tensor_reads_it():
    @lw.kernel
    def total(Out):
        lw.reduce_sum(1, Out)

    assert "reduce_sum" in failure(lw.UninitializedError, total[2], lw.empty(1, lw.Int32)).cause


def test_an_unwritten_read_is_reported_and_not_what_comes_of_it():
    @lw.kernel
    def stray(Out, endless):
        flags = lw.shared_memory(1, lw.Int32)
        while endless and flags[0] == 0:
            pass
        Out[flags[0] - 1] = 1

    for endless in (False, True):
        failure(lw.UninitializedError, stray[(1,), (32,)], zeros(1), endless)


def test_a_missing_barrier_is_a_race_that_names_both_accesses():
    @lw.kernel
    def rotate(Out):
        t = lw.local_id(0)
        tile = lw.shared_memory(64, lw.Int32)
        tile[t] = t
        Out[t] = tile[(t + 1) % 64]

    error = failure(lw.RaceError, rotate[(1,), (64,)], zeros(64))
    assert error.cause == (
        "data race on element 1 of tile: "
        f"thread 1 of program 0 writes it at line {line_of('tile[t] = t')}, and "
        f"thread 0 of program 0 reads it at line {line_of('Out[t] = tile[(t + 1) % 64]')}"
    )


def test_a_race_between_programs_is_found_by_address():
    memory = np.arange(9, dtype=np.int32)
    error = failure(lw.RaceError, copy[8], memory[1:], memory[:-1])
    assert "element 1 of Out: thread 0 of program 1 writes" in error.cause
    assert "thread 0 of program 0 reads it through X" in error.cause


def test_a_race_is_found_between_views_of_different_widths():
    words = np.arange(4, dtype=np.int32)
    failure(lw.RaceError, copy[4], words.view(np.uint8)[3:], words)


def test_a_race_is_found_in_a_view_that_holds_an_element_twice():
    repeated = np.lib.stride_tricks.as_strided(zeros(1), (2,), (0,))
    failure(lw.RaceError, copy[2], np.array([1, 2], np.int32), repeated)


def stores_that_differ(X, s, t):
    X[0] = t


def unchanged_store_under_a_reader(X, s, t):
    X[t] = X[t + 1]


def no_barrier_before_the_next_tile(X, s, t):
    for _ in range(2):
        s[t] = 1
        lw.barrier()
        X[t] += s[63 - t]


def simd_barrier_between_groups(X, s, t):
    s[t] = t
    lw.simd_barrier()
    X[t] = s[t ^ 32]


def collective_without_the_writer(X, s, t):
    s[t] = t
    if t % 2 == 0:
        lw.simd_barrier()
        X[t] = s[t + 1]


def one_writer_after_many_readers(X, s, t):
    X[t + 1] = X[0]
    lw.simd_barrier()
    if t == 63:
        X[0] = 1


def first_group_writes_after_all_have_read(X, s, t):
    X[t + 1] = X[0]
    if t == 63:
        lw.atomic_exchange(X + 65, 1)
    if t == 0:
        while lw.atomic_add(X + 65, 0) == 0:
            pass
        X[0] = 1


def zeroing_beside_atomics(X, s, t):
    if t == 0:
        s[0] = 0
    lw.atomic_add(s, 1)


def load_beside_atomics(X, s, t):
    X[t + 1] = X[0]
    lw.atomic_add(X, 1)


def load_after_a_grid_reduction(X, s, t):
    lw.reduce_sum(1, X)
    if t == 63:
        X[1] = X[0]


def update_after_unlocking(X, s, t):
    while lw.atomic_cas(X, 0, 1) != 0:
        pass
    lw.atomic_exchange(X, 0)
    X[1] = X[1] + 1


def spinning_on_a_plain_load(X, s, t):
    if t == 63:
        X[0] = 1
    while X[0] == 0:
        pass


def groups_store_matrices_in_one_place(X, s, t):
    tile = lw.shared_memory(64)
    lw.simdgroup_matrix_store(lw.simdgroup_matrix(lw.simd_group_id() * 1.0), tile, 0, 8)


@pytest.mark.parametrize(
    "body",
    [
        stores_that_differ,
        unchanged_store_under_a_reader,
        no_barrier_before_the_next_tile,
        simd_barrier_between_groups,
        collective_without_the_writer,
        one_writer_after_many_readers,
        first_group_writes_after_all_have_read,
        zeroing_beside_atomics,
        load_beside_atomics,
        load_after_a_grid_reduction,
        update_after_unlocking,
        spinning_on_a_plain_load,
        groups_store_matrices_in_one_place,
    ],
)
def test_race_within_a_program(body):
    @lw.kernel
    def racy(X):
        body(X, lw.shared_memory(64, lw.Int32), lw.local_id(0))

    failure(lw.RaceError, racy[(1,), (64,)], zeros(66))


def test_a_ticket_publishes_no_other_threads_stores_without_a_barrier():
    @lw.kernel
    def finish(Parts, Count):
        Parts[lw.thread_id(0)] = 1
        if lw.local_id(0) == 0 and lw.atomic_add(Count, 1) == 1:
            Count[1] = Parts[1]

    assert "program 0 writes" in failure(lw.RaceError, finish[(2,), (2,)], zeros(4), zeros(2)).cause


def test_a_barrier_that_only_some_threads_reach_names_the_test():
    @lw.kernel
    def norm(Out):
        if lw.local_id(0) < 32:
            lw.barrier()
        Out[lw.local_id(0)] = 1

    error = failure(lw.DivergenceError, norm[(1,), (128,)], zeros(128))
    test = line_of("if lw.local_id(0) < 32:")
    assert str(error) == (
        f"{__file__}:{test + 1}: in kernel 'norm'\n"
        "    lw.barrier()\n"
        "    ^^^^^^^^^^^^\n"
        f"only 32 of the 128 threads of program 0 reach this barrier: "
        f"line {test} tests local_id(0)\n"
        "Move the barrier out of the branch."
    )


def a_barrier_in_each_branch(t):
    if t < 3:
        lw.barrier()
    else:
        lw.barrier()


def uneven_trips(t):
    for _ in range(1 + t % 2):
        lw.barrier()


def one_barrier_in_different_iterations(t):
    for k in range(2):
        if t % 2 == k:
            lw.barrier()


def group_sum_in_a_branch(t):
    if t > 0:
        lw.group_sum(t)


def others_spin_beyond_it(t):
    if t == 0:
        lw.barrier()
    while t > 0:
        pass


def lanes_disagree_on_an_offset(t):
    lw.simdgroup_matrix_store(lw.simdgroup_matrix(0.0), lw.shared_memory(128), t, 8)


def lanes_choose_different_matrices(t):
    matrix = lw.simdgroup_matrix(0.0)
    for _ in range(t % 2):
        matrix = lw.simdgroup_mac(matrix, matrix, matrix)
    lw.simdgroup_matrix_store(matrix, lw.shared_memory(64), 0, 8)


@pytest.mark.parametrize(
    "body",
    [
        a_barrier_in_each_branch,
        uneven_trips,
        one_barrier_in_different_iterations,
        group_sum_in_a_branch,
        others_spin_beyond_it,
        lanes_disagree_on_an_offset,
        lanes_choose_different_matrices,
    ],
)
def test_threads_that_should_agree_and_do_not(body):
    @lw.kernel
    def divergent():
        body(lw.local_id(0))

    failure(lw.DivergenceError, divergent[(1,), (32,)])


def test_a_failed_assertion_names_its_thread():
    @lw.kernel
    def check():
        assert lw.thread_id(0) != 6, "not six"

    assert "not six (thread 2 of program 1)" in str(failure(AssertionError, check[(2,), (4,)]))


@lw.kernel
def divide(X, Out):
    i = lw.thread_id(0)
    quotient = 12 // X[i]
    Out[i] = quotient + 7 % X[i]


def test_division_by_zero_gives_zero_and_warns_once_a_line():
    out = zeros(4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        divide[(2,), (2,)](np.array([4, 5, 0, 0], np.int32), out)
    assert out.tolist() == [6, 4, 0, 0]
    line = line_of("quotient = 12 // X[i]")
    assert [(each.category, each.filename, each.lineno) for each in caught] == [
        (lw.DivisionByZeroWarning, __file__, line),
        (lw.DivisionByZeroWarning, __file__, line + 1),
    ]
    assert f"thread 0 of program 1 divides by zero at line {line}" in str(caught[0].message)


def test_division_of_floats_by_zero_warns_too():
    with pytest.warns(lw.DivisionByZeroWarning, match="an infinity or NaN"):
        divide[1](np.array([-0.0], np.float32), np.zeros(1, np.float32))


def test_the_warning_can_be_made_an_error_and_a_guard_avoids_it():
    @lw.kernel
    def guarded(X):
        X[0] = 12 // X[0] if X[0] != 0 else -1

    failure(lw.DivisionByZeroWarning, divide[1], zeros(1), zeros(1))
    x = zeros(1)
    guarded[1](x)
    assert x[0] == -1
