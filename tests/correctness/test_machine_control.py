"""The back end's loops, and its ways back to the host."""

import ctypes
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from machine_ir import FAILED, FINISHED, INTERRUPTED, Compiled, native_lanes, task

LEAST, GREATEST = -(2**63), 2**63 - 1
BOUNDS = [LEAST, LEAST + 5, -4, 0, 7, GREATEST - 7, GREATEST]
STEPS = [1, -1, 3, -3, 2**62, GREATEST, LEAST, 0]


def counting_loop(start, stop, step):
    body = f"""
        %count: i64, %last: i64 = for {start}, {stop}, {step}, i64 0, i64 99 [0]
            (%i: i64, %before: i64, %previous: i64) {{
          %after: i64 = add %before, i64 1
          yield %after, %i
        }}
        store %Out, bool 1, %count, i64 0
        store %Out, bool 1, %last, i64 1
    """
    return task(body.replace("[0]\n", "[0]"), Out="i64", start="i64", stop="i64", step="i64")


def check_loop(run, start, stop, step):
    indices = range(start, stop, step) if step else range(0)
    if not indices[100:]:
        out = np.zeros(2, np.int64)
        run(out, start, stop, step)
        assert out.tolist() == [len(indices), indices[-1] if indices else 99], (start, stop, step)


@pytest.mark.parametrize("step", STEPS)
def test_a_loop_runs_as_range_does_near_the_ends_of_int64(cpu, step):
    for spelling in ("%step", f"i64 {step}"):
        run = Compiled(counting_loop("%start", "%stop", spelling), cpu)
        for start, stop in itertools.product(BOUNDS, BOUNDS):
            check_loop(run, start, stop, step)


@pytest.mark.parametrize(
    "bounds", [(0, 7, 3), (7, 0, 3), (GREATEST - 7, GREATEST, 5), (GREATEST, LEAST, LEAST)]
)
def test_a_loop_with_constant_bounds_runs_as_range_does(cpu, bounds):
    check_loop(Compiled(counting_loop(*(f"i64 {each}" for each in bounds)), cpu), *bounds)


def test_masks_are_carried_through_a_while_loop(cpu):
    lanes = native_lanes(cpu)
    bools, integers = f"boolx{lanes}", f"i32x{lanes}"
    body = f"""
        %start: {integers} = load %X, bool 1, {integers} 0, i64 0
        %small: {bools} = lt %start, {integers} 100
        %none: {bools}, %end: {integers} = while %small, %start (%m: {bools}, %v: {integers}) {{
          %any: bool = any %m
          yield %any
        }} (%mask: {bools}, %value: {integers}) {{
          %twice: {integers} = add %value, %value
          %next: {integers} = select %mask, %twice, %value
          %still: {bools} = lt %next, {integers} 100
          yield %still, %next
        }}
        %result: {integers} = select %none, %start, %end
        store %X, bool 1, %result, i64 0
    """
    x = np.resize(np.array([1, 500, 7, 99], np.int32), lanes)
    Compiled(task(body, X="i32"), cpu)(x)
    assert_array_equal(x, np.resize([128, 500, 112, 198], lanes))


def test_a_failed_check_hands_over_the_bits_of_its_details(cpu):
    body = """
        %signed: i8 = cast %n
        %unsigned: u8 = cast %n
        check %fine, %signed, %unsigned, %x, %fine [5]
        store %Out, bool 1, %x, i64 0
    """
    run, out = Compiled(task(body, Out="f32", fine="bool", n="i64", x="f32"), cpu), np.zeros(1, "f")
    minus_two = 0xC0000000
    assert run(out, 0, -3, minus_two) == FAILED
    assert (run.task.site, run.task.details[:4], out[0]) == (5, [-3, 253, minus_two, 0], 0)
    assert run(out, 1, -3, minus_two) == FINISHED
    assert out[0] == -2


def test_a_task_reports_until_it_is_told_to_stop(cpu):
    body = """
        for i64 0, i64 100, i64 1 [0] (%i: i64) {
          poll
          report %i [2]
        }
        fail [3]
    """
    run, reports = Compiled(task(body), cpu), []

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def report(_):
        reports.append((run.task.site, run.task.details[0]))
        run.task.stop[0] = len(reports) == 3

    run.task.report = ctypes.cast(report, ctypes.c_void_p)
    assert run() == INTERRUPTED
    assert reports == [(2, 0), (2, 1), (2, 2)]
    run.task.stop[0] = 0
    assert (run(), run.task.site, len(reports)) == (FAILED, 3, 103)
