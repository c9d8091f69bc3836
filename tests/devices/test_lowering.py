"""What the GPU passes do beyond the corpus: locks, failures, reductions, and missing hardware."""

import re

import numpy as np
import pytest

import lanewise as lw
from lanewise import _core
from lanewise._compile import listing
from optional import require

from .isolation import isolated
from .targets import TARGETS
from .tools import FULL

# One of each kind of SIMD group: scheduled apart, two to a wavefront, with matrices, and none.
_EACH_KIND = ("cuda", "hip-64", "metal", "pocl")


def on(*usual):
    names = dict.fromkeys([*usual, *(_EACH_KIND if FULL else ())])
    return pytest.mark.parametrize("target", [TARGETS[name] for name in names], ids=str)


def assert_as_on_sim(target, launch, *arrays):
    results = []
    for device in ("sim", target.device):
        results.append([array.copy() for array in arrays])
        with lw.device(device):
            launch(*results[-1])
    for expected, got in zip(*results, strict=True):
        np.testing.assert_array_equal(got, expected)


@on("pocl")
@isolated
def test_threads_that_part_at_a_barrier_are_described_in_the_users_terms(target):
    @lw.kernel
    def part(Flags):
        if Flags[lw.local_id(0)] > 0:
            lw.barrier()
        Flags[0] = 0

    words = r"only 3 of the 4 threads .* tests (the thread's position|local_id\(0\))"
    with lw.device(target.device), pytest.raises(lw.Error, match=words):
        part[(1,), (4,)](np.arange(4))


@lw.kernel
def count_under_locks(Locks, Totals):
    while lw.atomic_cas(Locks, 0, 1) != 0:
        pass
    Totals[0] += 1
    lw.atomic_exchange(Locks, 0)
    lw.barrier()

    lane = lw.simd_lane_id()
    if lane == 0:
        while lw.atomic_cas(Locks + 1, 0, 1) != 0:
            pass
    lw.simd_barrier()
    Totals[1 + lane] += lane
    lw.simd_barrier()
    if lane == 0:
        lw.atomic_exchange(Locks + 1, 0)


@on("hip-64")
@isolated
def test_threads_and_simd_groups_get_through_spin_locks(target):
    totals = np.zeros(33, np.int32)
    with lw.device(target.device):
        count_under_locks[(2,), (96,)](np.zeros(2, np.int32), totals)
    assert totals.tolist() == [192, *range(0, 6 * 32, 6)]


@lw.kernel
def fail_while_others_wait(X, Flag, at: int):
    me = lw.local_id(0)
    if me == 40:
        X[at] = 1.0
    while lw.group_max(lw.atomic_add(Flag, 0)) == 0:
        X[me] = lw.simd_sum(2.0)


@on("cuda")
@isolated
def test_a_failure_ends_the_threads_that_would_wait_for_ever(target):
    with lw.device(target.device):
        memory = lw.zeros(66)
        with pytest.raises(lw.BoundsError, match=r"index 64 .* thread 40"):
            fail_while_others_wait[(1,), (64,)](memory[:64], lw.zeros(1, dtype=lw.Int32), 64)
            lw.sync()
        assert memory.numpy()[64:].tolist() == [0, 0]


@lw.kernel(bounds="off")
def store_after_asserting(X, size: int):
    me = lw.local_id(0)
    lw.barrier()
    assert me < size
    X[me] = 1.0


@on("cuda")
@isolated
def test_a_failed_assertion_guards_unchecked_accesses(target):
    with lw.device(target.device):
        memory = lw.zeros(8)
        with pytest.raises(AssertionError):
            store_after_asserting[(1,), (8,)](memory[:4], 4)
            lw.sync()
        assert not memory.numpy()[4:].any()


@lw.kernel
def fold_grid(X, Totals, Tops, at: int):
    value = X[lw.program_id(0), lw.program_id(1)]
    lw.reduce_sum(value, Totals + at)
    if value < 5:
        lw.reduce_max(value, Tops)


@lw.kernel
def fold_rows(X, Totals):
    if lw.local_id(0) >= X.shape[1]:
        return
    lw.reduce_sum(X[lw.program_id(0), lw.local_id(0)], Totals + lw.program_id(0))


@on("cuda")
@isolated
def test_reductions_are_gathered_in_blocks(target):
    x = np.random.default_rng(0).integers(-3, 9, (7, 45)).astype(np.float32)
    totals, tops, rows = (np.ones(size, np.float32) for size in (2, 1, 7))
    with lw.device(target.device):
        fold_grid[7, 45](x, totals, tops, 1)
        fold_rows[(7,), (50,)](x, rows)
        assert totals.tolist() == [1, 1 + x.sum()]
        assert tops.tolist() == [4]
        np.testing.assert_array_equal(rows, 1 + x.sum(axis=1))

        # One at a time, each 1 would be lost beside 2^24.
        totals[:] = 2**24
        fold_grid[8, 64](np.ones((8, 64), np.float32), totals, tops, 0)
        assert totals[0] == 2**24 + 512

        memory = lw.zeros(3)
        with pytest.raises(lw.BoundsError, match="index 2"):
            fold_grid[7, 45](x, memory[:2], tops, 2)
            lw.sync()
        assert memory.numpy()[2] == 0


@lw.kernel
def sum_in_strides(X, Out, length: int):
    total = 0.0
    for at in range(lw.local_id(0), length, 16):
        total += X[at]
        X[at] = total
    Out[lw.local_id(0)] = total


@pytest.mark.parametrize("target", [TARGETS["pocl"]], ids=str)
@isolated
def test_threads_meet_within_nested_loops_of_unknown_length(target):
    def loss(x: lw.Tensor[lw.dynamic, 8]):
        return lw.nn.attention(x, x, x).sum()

    x, slope = (
        np.random.default_rng(0).standard_normal((640, 8), np.float32),
        lw.grad(lw.fuse(loss)),
    )
    found, expected = (slope(lw.tensor(x, device=name)).numpy() for name in (target.device, "cpu"))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("target", [TARGETS["pocl"]], ids=str)
@isolated
def test_a_loop_that_strides_over_threads_covers_a_ragged_end(target):
    for length in (-20, 7, 32, 45):
        assert_as_on_sim(
            target,
            lambda x, out, length=length: sum_in_strides[(1,), (16,)](x, out, length),
            np.arange(48, dtype=np.float32),
            np.ones(16, np.float32),
        )


@lw.kernel
def multiply_in_some_lanes(A, Halves, Out, stride: int):
    group = lw.simd_group_id()
    if lw.simd_lane_id() % 4 == 1:
        return
    total = lw.simdgroup_matrix(1.0)
    for k in range(group + 1):
        a = lw.simdgroup_matrix_load_device(A + 56 + k, stride)
        total = lw.simdgroup_mac(total, a, lw.simdgroup_matrix_load_device(Halves + 8 * k, 8))
    if lw.simd_lane_id() % 4 == 0:
        lw.simdgroup_matrix_store_device(total, Out + 64 * group, 8)


@on("metal", "cuda")
@isolated
def test_matrices_are_whole_whichever_lanes_reach_them(target):
    numbers = np.random.default_rng(1).integers(-4, 5, 192)
    for threads, stride in ((70, 9), (70, -8), (1, 9)):
        assert_as_on_sim(
            target,
            lambda *arrays, t=threads, s=stride: multiply_in_some_lanes[(1,), (t,)](*arrays, s),
            numbers.astype(np.float32),
            numbers.astype(np.float16),
            np.zeros(192, np.float32),
        )


@lw.kernel
def reverse_privately(X):
    own = lw.local_array(40_000)
    row = lw.thread_id(0)
    for at in range(4):
        own[at * 13_333] = X[row, at]
    lw.barrier()
    for at in range(4):
        X[row, at] = own[(3 - at) * 13_333]


@on("cuda-small")
@isolated
def test_each_thread_has_its_own_large_array(target):
    x = np.arange(240, dtype=np.float32).reshape(60, 4)
    assert_as_on_sim(target, reverse_privately[60], x)
    assert_as_on_sim(target, reverse_privately[(5,), (12,)], x)


@lw.kernel
def hard_functions(X, Y, Out):
    i = lw.program_id(0)
    Out[0, i] = lw.sin(X[i])
    Out[1, i] = lw.cos(X[i])
    Out[2, i] = lw.tan(X[i])
    Out[3, i] = lw.pow(abs(X[i]), Y[i])


def any_floats(random, count):
    return random.integers(0, 1 << 32, count, np.uint32).view(np.float32)


def errors_in_ulp(got, exact):
    with np.errstate(all="ignore"):
        nearest = exact.astype(np.float32)
        errors = np.abs(got - exact) / np.spacing(np.abs(nearest))
    is_same = (got == nearest) | (np.isnan(got) & np.isnan(nearest))
    return np.where(is_same, 0, np.nan_to_num(errors, nan=np.inf))


@pytest.mark.parametrize("target", [TARGETS["metal"]], ids=str)
@isolated
def test_math_without_doubles_is_within_4_ulp(target):
    random = np.random.default_rng(2)
    count = 40_000 if FULL else 4_000
    near_zeros = np.pi / 2 * random.integers(1, 1 << 40, count)
    parts = any_floats(random, count), random.uniform(0.5, 2, count), near_zeros, [np.inf, 0, 1]
    x = np.concatenate(parts, dtype=np.float32)
    out = np.zeros((4, x.size), np.float32)
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
        # From just past underflow to just past overflow.
        y = (random.uniform(-152, 130, x.size) / np.log2(np.abs(wide))).astype(np.float32)
        exact = np.stack([np.sin(wide), np.cos(wide), np.tan(wide), np.abs(wide) ** y])
    with lw.device(target.device):
        hard_functions[x.size](x, y, out)
    worst = errors_in_ulp(out, exact).max(axis=1)
    assert worst.max() <= 4, worst


@lw.kernel
def scale_by_weak_floats(Out, factor: float):
    i = lw.program_id(0)
    Out[i] = int(i / 4 * factor)


@pytest.mark.parametrize("target", [TARGETS["metal"]], ids=str)
@isolated
def test_weak_floats_are_single_where_there_are_no_doubles(target):
    out = np.zeros(9, np.int32)
    with lw.device(target.device):
        scale_by_weak_floats[9](out, 2.5)
    assert out.tolist() == [int(i / 4 * 2.5) for i in range(9)]


@lw.kernel
def divide_and_root(X, Y, Quotients, Roots):
    i = lw.program_id(0)
    Quotients[i] = X[i] / Y[i]
    Roots[i] = lw.sqrt(X[i])


@pytest.mark.parametrize("target", [TARGETS["pocl"]], ids=str)
@isolated
def test_division_rounds_correctly_on_a_device_whose_own_does_not(target):
    opencl = require("pyopencl")
    random = np.random.default_rng(3)
    x, y = any_floats(random, 1 << 18), any_floats(random, 1 << 18)
    x[:4], y[:4] = [0, 41, np.inf, 1e-45], [0, 41, 2, 2]
    arrays = [x, y, np.zeros_like(x), np.zeros_like(x)]
    launch = divide_and_root[x.size].compile(*arrays)._launch
    source = _core.gpu_source(launch, "opencl", listing.LISTING, is_frugal=True)
    assert "= lw_exact_divide(" in source

    queue = opencl.CommandQueue(opencl.create_some_context(interactive=False))
    flags = opencl.mem_flags.USE_HOST_PTR
    buffers = [opencl.Buffer(queue.context, flags, hostbuf=array) for array in arrays]
    fields = re.findall(r"long (\w+);", source.partition("} Words;")[0])
    words = np.array([x.size * field.startswith("programs") for field in fields], np.int64)
    (kernel,) = opencl.Program(queue.context, source).build().all_kernels()
    kernel(queue, x.shape, None, words.tobytes(), None, None, *buffers).wait()
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(arrays[2], x / y)
        np.testing.assert_array_equal(arrays[3], np.sqrt(x))
