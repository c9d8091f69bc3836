"""Loops that passes restructure still mean what their Python means."""

import numpy as np
import pytest

import lanewise as lw


def first_greatest(X, Best, Place, start: float, count: int):
    row = lw.program_id(0)
    best, place = start, -1
    for column in range(count):
        if X[row, column] > best:
            best, place = X[row, column], column
    Best[row], Place[row] = best, place


def last_least(X, Best, Place, start: float, count: int):
    row = lw.program_id(0)
    best, place = start, -1
    for column in range(count):
        if X[row, column] <= best:
            best, place = X[row, column], column
    Best[row], Place[row] = best, place


def greatest_alone(X, Best, Place, start: float, count: int):
    row = lw.program_id(0)
    best = start
    for column in range(count):
        value = X[row, column]
        best = value if value > best else best
    Best[row] = best


@pytest.mark.parametrize("search", [first_greatest, last_least, greatest_alone])
def test_a_search_keeps_its_ties_nans_and_zeros(cpu, search, monkeypatch):
    rng = np.random.default_rng(0)
    pools = [[1, 2, -2, np.nan], [np.nan], [0.0, -0.0], [-np.inf, np.nan], [np.inf, 3], [-0.0, -1]]
    x = np.array([rng.choice(pool, 77) for pool in pools * 3], np.float32)
    kernel = lw.kernel(search)
    for start in (-np.inf, np.inf, 0.0, 2.0, np.nan):
        for count in (0, 1, 77):
            got = np.zeros(len(x), np.float32), np.zeros(len(x), np.int64)
            kernel[len(x)](x, *got, start, count)
            want = np.zeros_like(got[0]), np.zeros_like(got[1])
            with monkeypatch.context() as patch:
                for row in range(len(x)):
                    patch.setattr(lw, "program_id", lambda axis, row=row: row)
                    search(x, *want, start, count)
            np.testing.assert_array_equal(got[0].view(np.int32), want[0].view(np.int32))
            np.testing.assert_array_equal(got[1], want[1])


@pytest.mark.parametrize(("read", "written", "name"), [(99, 0, "X"), (0, 99, "spare")])
def test_a_search_hides_no_stray_access_whose_result_is_unused(read, written, name):
    @lw.kernel
    def greatest(X, Out, read: int, written: int):
        _unused = X[read]
        spare = lw.local_array(4, lw.Float32)
        spare[written] = 1.0
        best = 0.0
        for at in range(X.size):
            best = X[at] if X[at] > best else best
        Out[0] = best

    with pytest.raises(lw.BoundsError, match=f"out of bounds for {name}"):
        greatest[1](np.ones(64, np.float32), np.zeros(1, np.float32), read, written)


@lw.kernel
def add_rows_into(X, Out, count: int):
    row = lw.program_id(0)
    for column in range(count):
        Out[row] += X[row * count + column]


def test_a_sum_in_memory_adds_to_what_was_there(cpu):
    x, out = np.arange(300, dtype=np.float32), np.full(3, 5, np.float32)
    add_rows_into[3](x, out, 100)
    np.testing.assert_array_equal(out, 5 + x.reshape(3, 100).sum(1))
    assert "f32x" in add_rows_into[3].compile(x, out, 100).source("ir")


def test_a_sum_in_memory_may_be_loaded_with_a_fallback_from_its_loop():
    @lw.kernel
    def add_up(X, Out):
        for at in range(X.size):
            Out[0] = lw.load(Out, mask=True, other=X[at]) + X[at]

    out = np.full(1, 5, np.float32)
    add_up[1](np.arange(100, dtype=np.float32), out)
    assert out[0] == 5 + 4950


def test_a_sum_in_memory_sees_its_own_stores_through_another_argument(cpu):
    x = np.ones(100, np.float32)
    add_rows_into[1](x, x[50:], 100)
    assert x[50] == 2 * 51 + 49


def test_a_sum_in_memory_is_out_of_bounds_only_if_its_loop_runs(cpu):
    x, out = np.ones(300, np.float32), np.zeros(2, np.float32)
    add_rows_into[3](x, out, 0)
    with pytest.raises(lw.BoundsError, match="Out"):
        add_rows_into[3](x, out, 100)


@pytest.mark.parametrize(("items", "bins"), [(50_000, 100), (20, 5000), (200_000, 70_000)])
def test_atomics_whose_results_are_ignored_all_count(cpu, items, bins):
    @lw.kernel
    def tally(Keys, Values, Counts, Sums, Tops):
        i = lw.program_id(0)
        lw.atomic_add(Counts + Keys[i], 1)
        lw.atomic_add(Sums + Keys[i], Values[i])
        lw.atomic_max(Tops + Keys[i], Values[i])

    rng = np.random.default_rng(0)
    keys, values = rng.integers(0, bins, items), rng.integers(-9, 9, items).astype(np.float32)
    got = [np.ones(bins, np.int32), np.ones(bins, np.float32), np.full(bins, -3, np.float32)]
    want = [each.copy() for each in got]
    tally[items](keys, values, *got)
    np.add.at(want[0], keys, 1)
    np.add.at(want[1], keys, values)
    np.maximum.at(want[2], keys, values)
    np.testing.assert_array_equal(got, want)
    keys[-1] = bins
    with pytest.raises(lw.BoundsError, match="Counts"):
        tally[items](keys, values, *got)


@pytest.mark.parametrize("stride", [0, 1, 2])
def test_an_index_that_is_only_sometimes_consecutive(cpu, stride):
    @lw.kernel
    def shift(X, Out, stride: int):
        i = lw.program_id(0)
        Out[i * max(stride, 1)] = X[min(max(i - 3, 0), 90)] + X[i * stride]

    x, out, i = np.arange(202, dtype=np.float32), np.zeros(202, np.float32), np.arange(101)
    want = out.copy()
    want[i * max(stride, 1)] = x[np.clip(i - 3, 0, 90)] + x[i * stride]
    shift[101](x, out, stride)
    np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize("offset", [0, 1])
def test_a_tensor_larger_than_the_caches_is_filled_whole(cpu, offset):
    @lw.kernel
    def number(Out):
        Out[lw.program_id(0)] = lw.program_id(0)

    memory = np.full(7_000_005, -1, np.int32)
    out = memory[offset:-2]
    number[out.size](out)
    assert np.array_equal(out, np.arange(out.size, dtype=np.int32))
    assert memory[-2] == -1
    assert cpu == "neon" or "movnt" in number[out.size].compile(out).source("asm")


@pytest.mark.parametrize("limit", [-(2**63), -(2**63) + 5, -1, 0, 77, 2**63 - 1])
def test_a_guard_bounds_the_threads_whatever_its_limit(cpu, limit):
    @lw.kernel
    def fill(Out, limit: int):
        i = lw.program_id(0) * 256 + lw.local_id(0)
        if i < limit:
            Out[i] = 1

    out = np.zeros(1 << 22, np.int8)
    fill[(out.size // 256,), (256,)](out, limit)
    assert out.sum() == min(max(limit, 0), out.size)


def test_tiny_loops_are_unrolled_only_so_far(cpu):
    body = "\n".join(f"{' ' * 20}h = (h ^ (h >> {k + 1})) * 31 + a + b + c + d" for k in range(10))
    loops = "\n".join(f"{'    ' * (k + 1)}for {name} in range(4):" for k, name in enumerate("abcd"))
    kernel = lw.kernel_from_source(
        f"def mix(X):\n    h = X[lw.program_id(0)]\n{loops}\n{body}\n    X[lw.program_id(0)] = h"
    )
    assert kernel[99].compile(np.zeros(99, np.int64)).source("ir").count(" = xor") < 500
