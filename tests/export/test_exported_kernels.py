"""Thread kernels, called from their C interface."""

import ctypes
import os
import threading

import numpy as np
import pytest

import lanewise as lw
from exported import (
    ASSERTION_FAILED,
    BAD_ARGUMENT,
    DIVERGED,
    OK,
    OUT_OF_BOUNDS,
    Context,
    Exported,
    ParallelFor,
    Print,
)

MANY = 1 << 22


@lw.kernel
def shift(X, O, offset: int, factor: float):
    i = lw.program_id(0)
    O[i] = X[i + offset] * factor


@pytest.fixture(scope="module")
def exported_shift(tmp_path_factory):
    example = shift[64].compile(lw.empty(64), lw.empty(64), 0, 1.0)
    return Exported(example, tmp_path_factory.mktemp("shift"))


def floats(count):
    return np.arange(count, dtype=np.float32)


@pytest.mark.parametrize("count", [0, 1, 17, 64, 100_003, MANY])
def test_sizes_and_scalars_stay_dynamic(exported_shift, count):
    x, out = floats(count + 3), np.full(count + 1, -1, np.float32)
    assert exported_shift(count, x, out[:-1], 3, 0.5) == OK
    assert np.array_equal(out, np.append(x[3:] / 2, -1))


@pytest.mark.parametrize(
    ("programs", "offset", "size", "message"),
    [
        (100, 1, 100, "index 100 is out of bounds for X, which has 100 elements: read"),
        (100, -1, 100, "index -1 is out of bounds for X"),
        (100, 2**63 - 1, 100, "out of bounds for X"),
        (100, 0, 99, "index 99 is out of bounds for O, which has 99 elements: written"),
    ],
)
def test_a_stray_index_is_refused_even_after_a_call_that_was_proved(
    exported_shift, programs, offset, size, message
):
    x, memory = floats(100), np.full(200, -1, np.float32)
    assert exported_shift(100, x, floats(100), 0, 1.0) == OK
    assert exported_shift(programs, x, memory[:size], offset, 1.0) == OUT_OF_BOUNDS
    line = shift.__wrapped__.__code__.co_firstlineno + 3
    assert exported_shift.message.startswith(f"test_exported_kernels.py:{line}: in kernel 'shift'")
    assert message in exported_shift.message
    assert (memory[size:] == -1).all()
    assert exported_shift(100, x, floats(100), 0, 1.0) == OK
    assert exported_shift.message == ""


def test_bad_arguments_are_named(exported_shift):
    x = floats(8)
    address = x.ctypes.data
    for programs, array, message in [
        (-1, x, "'programs' is negative"),
        (8, (None, 8), "'X' is null"),
        (8, (address, -8), "'X' has a negative size"),
        (8, (address + 2, 7), "'X' is not aligned"),
        (8, (address, 2**62), "'X' is larger than any memory"),
    ]:
        assert exported_shift(programs, array, floats(8), 0, 1.0) == BAD_ARGUMENT
        assert message in exported_shift.message
    assert exported_shift(8, x, floats(8), 0, 1.0, context=Context(threads=-1)) == BAD_ARGUMENT
    assert exported_shift(0, (None, 0), (None, 0), 0, 1.0) == OK


def test_a_grid_of_more_threads_than_can_be_counted_is_refused(tmp_path):
    @lw.kernel
    def number(O):
        i = lw.program_id(0) * 1024 + lw.local_id(0)
        O[i] = i

    exported, out = (
        Exported(number[(2,), (1024,)].compile(lw.empty(2048)), tmp_path),
        floats(3072) * 0,
    )
    assert exported(3, out) == OK
    assert np.array_equal(out, floats(3072))
    assert exported(2**61, out) == BAD_ARGUMENT


def test_the_callers_parallel_for_runs_the_work_in_any_order(exported_shift):
    counts = []

    @ParallelFor
    def backward(_user, count, task, work):
        counts.append(count)
        for index in reversed(range(count)):
            task(work, index)

    x, out = floats(MANY), np.zeros(MANY, np.float32)
    context = Context(threads=3, parallel_for=backward)
    assert exported_shift(MANY, x, out, 0, 2.0, context=context) == OK
    assert counts == [3]
    assert np.array_equal(out, 2 * x)


def test_the_first_failure_is_reported_whichever_thread_is_quickest(tmp_path):
    exported = Exported(shift[64].compile(lw.empty(64), lw.empty(64), 0, 1.0), tmp_path)

    @ParallelFor
    def backward(_user, count, task, work):
        for index in reversed(range(count)):
            task(work, index)

    context = Context(threads=3, parallel_for=backward)
    assert exported(MANY, floats(1000), floats(MANY), 0, 1.0, context=context) == OUT_OF_BOUNDS
    assert b"index 1000 is out of bounds" in context.message


def test_several_threads_may_call_at_once(exported_shift):
    right = []

    def call(count):
        x, out = floats(count), np.zeros(count, np.float32)
        for factor in range(30):
            status = exported_shift(count, x, out, 0, factor, context=Context(threads=4))
            right.append(status == OK and np.array_equal(out, x * factor))

    callers = [threading.Thread(target=call, args=[400_000 + each]) for each in range(3)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert right == [True] * 90


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="counts threads through /proc")
def test_threads_start_when_they_pay_and_end_when_the_library_is_unloaded(tmp_path):
    exported = Exported(shift[64].compile(lw.empty(64), lw.empty(64), 0, 1.0), tmp_path)
    exported.context.threads = 3
    x, out = floats(MANY), floats(MANY)
    before = set(os.listdir("/proc/self/task"))
    assert exported(64, x, out, 0, 1.0) == OK
    assert not set(os.listdir("/proc/self/task")) - before
    assert exported(MANY, x, out, 0, 1.0) == OK
    workers = set(os.listdir("/proc/self/task")) - before
    assert len(workers) == 2
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(exported.library._handle))
    for _ in range(1000):  # A thread stays listed for a moment after it has been joined.
        if not workers & set(os.listdir("/proc/self/task")):
            return
        threading.Event().wait(0.005)
    pytest.fail("the workers outlived their library")


def test_arguments_may_overlap_although_the_examples_did_not(tmp_path):
    @lw.kernel
    def increment(X, O, n: int):
        for i in range(n):
            O[i] = X[i] + 1

    exported = Exported(increment[1].compile(lw.empty(99), lw.empty(99), 99), tmp_path)
    memory = np.zeros(100, np.float32)
    assert exported(1, memory[:-1], memory[1:], 99) == OK
    assert np.array_equal(memory, floats(100))


def test_a_strided_example_takes_any_strides_on_a_grid_of_threads(tmp_path):
    @lw.kernel
    def row_sums(X, O):
        plane, row, total = lw.program_id(1), lw.program_id(0), 0.0
        for column in range(lw.local_id(0), X.shape[2], 64):
            total += X[plane, row, column]
        O[plane, row] = lw.group_sum(total)

    x = np.random.default_rng(0).integers(-9, 9, (37, 50, 300)).astype(np.float32)
    example = row_sums[(50, 37), (64,)].compile(x[:, :, :99], lw.empty((37, 50)))
    exported = Exported(example, tmp_path)
    exported.context.threads = 4
    for view in (x[:, :, :99], x, x[::-2, 1:, ::-3], x.transpose(2, 0, 1)):
        out = np.zeros(view.shape[:2], np.float32)
        assert exported(view.shape[1], view.shape[0], view, out) == OK
        assert np.array_equal(out, view.sum(-1))


def test_prints_asserts_and_partial_barriers_reach_the_caller(tmp_path, capsys):
    @lw.kernel
    def speak(X, limit: int, loud: bool):
        i = lw.program_id(0)
        assert limit >= 0, 'a "{negative}" limit ??/ é %s'
        if loud and lw.local_id(0) == 0:
            print("{x} =", X[i], lw.cast(X[i], lw.Float64) / 3, -i, i > 0, lw.cast(-i, lw.UInt64))
        if lw.local_id(0) < limit:
            lw.barrier()
        X[i] += 0

    x = np.array([0.1, -3, 1e20, 1.5e-7, 123456.7, 1e15, np.nan, -np.inf, -0.0], np.float32)
    exported = Exported(speak[(9,), (2,)].compile(x, 2, True), tmp_path)
    speak[(9,), (2,)](x.copy(), 2, True)
    lines = []
    exported.context.print = Print(lambda _user, line: lines.append(line.decode()))
    assert exported(9, x, 2, True) == OK
    assert lines == capsys.readouterr().out.splitlines()
    assert lines[1] == f"{{x}} = -3.0 -1.0 -1 True {2**64 - 1}"
    assert exported(9, x, -1, False) == ASSERTION_FAILED
    assert 'a "{negative}" limit ??/ é %s (thread 0' in exported.message
    assert exported(9, x, 1, False) == DIVERGED
    assert "only 1 of the 2 threads" in exported.message


@pytest.mark.parametrize("dtype", [lw.Float16, lw.BFloat16])
def test_a_half_is_printed_as_its_value(tmp_path, dtype):
    @lw.kernel
    def show(X, bits: int, DTYPE: lw.constexpr):
        print(X[0], lw.cast(X[0] * 2, DTYPE), lw.bitcast(lw.cast(bits, lw.UInt16), DTYPE))

    x = lw.full(1, 1.5, dtype)
    exported = Exported(show[1].compile(x, 0, dtype), tmp_path)
    lines = []
    exported.context.print = Print(lambda _user, line: lines.append(line))
    assert exported(1, x.numpy(), 0xC000) == OK
    assert lines == [b"1.5 3.0 -2.0"]


@lw.kernel
def bump_rows(O, n: int):
    O[lw.program_id(0) * n + lw.local_id(0)] += 1


@pytest.mark.parametrize("example", [(1, 0), (9, 32), (9, 1)])
def test_updates_are_atomic_in_the_calls_that_collide(tmp_path, example):
    compiled = bump_rows[(example[0],), (32,)].compile(lw.empty(400), example[1])
    exported = Exported(compiled, tmp_path)
    for programs, n in [(9, 32), (9, 31), (1, 0), (50_000, 0), (9, 40), (9, 1)]:
        out = np.zeros(400, np.float32)
        assert exported(programs, out, n) == OK
        indices = np.arange(programs)[:, None] * n + np.arange(32)
        assert np.array_equal(out, np.bincount(indices.ravel(), minlength=400))
