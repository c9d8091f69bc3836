"""Kernels on `arange` blocks, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw

LENGTHS = [1, 7, 64, 1000]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@lw.kernel
def add(A, B, Out, n: int, BLOCK: lw.constexpr):
    offsets = lw.program_id(0) * BLOCK + lw.arange(BLOCK)
    inside = offsets < n
    total = lw.load(A + offsets, mask=inside) + lw.load(B + offsets, mask=inside)
    lw.store(Out + offsets, total, mask=inside)


@lw.kernel
def softmax(X, Out, width: int, BLOCK: lw.constexpr):
    columns = lw.arange(BLOCK)
    at = lw.program_id(0) * width + columns
    x = lw.load(X + at, mask=columns < width, other=-np.inf)
    weights = lw.exp(x - lw.max(x))
    lw.store(Out + at, weights / lw.sum(weights), mask=columns < width)


@lw.kernel
def layer_norm(X, Gain, Out, width: int, BLOCK: lw.constexpr):
    columns = lw.arange(BLOCK)
    inside = columns < width
    at = lw.program_id(0) * width + columns
    x = lw.load(X + at, mask=inside)
    centred = lw.where(inside, x - lw.sum(x) / width, 0.0)
    scale = lw.rsqrt(lw.sum(centred * centred) / width + 1e-5)
    lw.store(Out + at, centred * scale * lw.load(Gain + columns, mask=inside), mask=inside)


@pytest.mark.parametrize("block", LENGTHS)
def test_add(device, block):
    a, b = normal(2, 1031)
    out = np.zeros_like(a)
    add[-(-a.size // block)](a, b, out, a.size, block)
    assert_array_equal(out, a + b)


@pytest.mark.parametrize("in_place", [False, True])
def test_softmax(device, in_place):
    x = normal(5, 100)
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    out = x if in_place else np.zeros_like(x)
    softmax[5](x, out, 100, 128)
    assert_allclose(out, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)


def test_layer_norm_divides_by_the_width_and_not_by_the_block(device):
    x, gain, out = normal(3, 100) + 2, normal(100), np.zeros((3, 100), np.float32)
    layer_norm[3](x, gain, out, 100, 128)
    centred = x - x.mean(axis=1, keepdims=True)
    assert_allclose(out, centred / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) * gain, atol=1e-5)


def test_the_code_does_not_grow_with_the_block(cpu):
    def lines(block):
        x = normal(2, 50)
        return softmax[2].compile(x, np.zeros_like(x), 50, block).source("llvm").count("\n")

    assert lines(1 << 18) <= 1.1 * lines(1024)


@pytest.mark.parametrize("shift", [-3, -1, 1, 3])
def test_a_whole_load_comes_before_a_later_store(device, shift):
    @lw.kernel
    def move(From, To, SHIFT: lw.constexpr):
        at = lw.arange(3, 103)
        lw.store(To + at + SHIFT, lw.load(From + at))

    expected = np.arange(110)
    expected[3 + shift : 103 + shift] = np.arange(3, 103)
    x = np.arange(110)
    move[1](x, x, shift)
    assert_array_equal(x, expected)
    x = np.arange(110)
    move[1](x[max(-shift, 0) :], x[max(shift, 0) :], 0)
    start = 3 + max(shift, 0)
    assert_array_equal(x[start : start + 100], np.arange(start, start + 100) - shift)


def test_a_block_is_reversed_in_place(device):
    @lw.kernel
    def reverse(X):
        X[lw.arange(101)] = X[100 - lw.arange(101)]

    x = np.arange(101)
    reverse[1](x)
    assert_array_equal(x, np.arange(101)[::-1])


@pytest.mark.parametrize("stride", [0, 2])
def test_the_highest_lane_wins_a_store(device, stride):
    @lw.kernel
    def scatter(Buckets, Strided, stride: int):
        lanes = lw.arange(100)
        Buckets[lanes % 7] = lanes
        Strided[lanes * stride] = lanes

    buckets, strided = np.zeros(7, np.int32), np.zeros(200, np.int32)
    scatter[1](buckets, strided, stride)
    assert buckets.tolist() == [98, 99, 93, 94, 95, 96, 97]
    assert strided[::2].tolist() == (list(range(100)) if stride else [99] + [0] * 99)


def test_a_strict_sum_runs_from_lane_zero_up(device):
    @lw.kernel(math="strict")
    def total(X, Out):
        Out[0] = lw.sum(X[lw.arange(1000)])

    x, out = normal(1000) * 1000, np.zeros(1, np.float32)
    total[1](x, out)
    assert out[0] == np.cumsum(x)[-1] != np.sum(x)


@pytest.mark.parametrize("position", [0, 17, 39])
def test_a_nan_wins_a_fold(device, position):
    @lw.kernel
    def extremes(X, Out):
        x = X[lw.arange(40)]
        Out[0] = lw.min(x)
        Out[1] = lw.max(x)

    x, out = normal(40), np.zeros(2, np.float32)
    x[position] = np.nan
    extremes[1](x, out)
    assert np.isnan(out).all()


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("steps", [0, 5])
def test_blocks_are_carried_through_loops_and_branches(device, length, steps):
    @lw.kernel
    def recur(X, Out, steps: int, LENGTH: lw.constexpr):
        lanes = lw.arange(LENGTH)
        first = X[lanes]
        a, b = first, lanes
        for step in range(steps):
            a, b = b, a + b
            if step % 2 == 0:
                a = a - lw.min(b)
        while lw.max(b) < 5000:
            b = lw.abs(b) * 2 + 1
        Out[0, lanes] = a + first
        Out[1, lanes] = b

    x, out = np.arange(length) % 13, np.zeros((2, length), np.int64)
    recur[1](x, out, steps, length)
    a, b = x, np.arange(length)
    for step in range(steps):
        a, b = b, a + b
        a = a - b.min() if step % 2 == 0 else a
    while b.max() < 5000:
        b = np.abs(b) * 2 + 1
    assert_array_equal(out, [a + x, b])


@lw.kernel
def row_sums(X, Out, width: int, BLOCK: lw.constexpr):
    columns = lw.arange(BLOCK)
    partial = lw.cast(columns * 0, lw.Float32)
    for _ in range(0, width, BLOCK):
        partial += lw.load(X + lw.program_id(0) * width + columns, mask=columns < width)
        columns += BLOCK
    Out[lw.program_id(0)] = lw.sum(partial)


def test_offsets_advance_through_a_loop(device):
    x, out = np.round(normal(3, 1000) * 8), np.zeros(3, np.float32)
    row_sums[3](x, out, 1000, 64)
    assert_array_equal(out, x.sum(axis=1))


def test_each_thread_keeps_its_own_block_across_a_barrier(device):
    @lw.kernel
    def rotate(X):
        at = lw.local_id(0) * 5 + lw.arange(5)
        mine = X[at]
        lw.barrier()
        X[(at + 5) % X.size] = mine

    x = np.arange(200)
    rotate[(1,), (40,)](x)
    assert_array_equal(x, np.roll(np.arange(200), 5))


def test_a_lane_out_of_bounds_raises_even_if_nothing_uses_it(device):
    @lw.kernel
    def overrun(X, used: bool):
        x = X[lw.arange(9)]
        if used:
            X[0] = lw.sum(x)

    with pytest.raises(lw.BoundsError, match="8"):
        overrun[1](np.zeros(8), False)


@pytest.mark.parametrize("name", ["add", "softmax", "layer_norm", "row_sums"])
def test_contiguous_blocks_become_vector_loops_without_gathers(cpu, name):
    x, out = normal(8, 1000), np.zeros((8, 1000), np.float32)
    kernel, tensors = {
        "add": (add, (x, x, out)),
        "softmax": (softmax, (x, out)),
        "layer_norm": (layer_norm, (x, x[0], out)),
        "row_sums": (row_sums, (x, out)),
    }[name]
    code = kernel[8].compile(*tensors, 1000, 1024).source("llvm")
    assert " x float>" in code
    assert "masked.gather" not in code
    assert "masked.scatter" not in code


@pytest.mark.parametrize("length", [300, 4096])
def test_the_padding_of_a_long_block_counts_as_its_fill(device, length):
    @lw.kernel
    def kernel(X, Out, Filled, Total, offset: int, limit: int):
        at = lw.arange(length)
        is_inside = (offset + at < limit if length > 300 else at < limit) & (at != 3)
        x = lw.load(X + at, mask=is_inside, other=2)
        Total[0] = lw.sum(x * x)
        Filled[at] = x + Total[0]
        lw.store(Out + at, x * Total[0], mask=is_inside)

    x, at = np.arange(length) % 7, np.arange(length)
    edges = [(0, n) for n in (-(2**63), -1, 0, 1, 64, 65, 200, length - 1, length, 2**63 - 1)]
    if length > 300:
        edges += [(-70, 0), (9, 3), (-(2**63), 2**63 - 1), (2**62, -(2**63)), (2**63 - 200, 0)]
    for offset, limit in edges:
        (out, filled), total = np.full((2, length), -1), np.zeros(1, np.int64)
        kernel[1](x, out, filled, total, offset, limit)
        is_inside = (offset + at < limit) & (at != 3)
        padded = np.where(is_inside, x, 2)
        assert total[0] == padded @ padded
        assert_array_equal(filled, padded + total)
        assert_array_equal(out, np.where(is_inside, x * total, -1))


def test_an_access_in_the_padding_under_another_mask_is_still_checked(device):
    @lw.kernel
    def kernel(X, Y, Out, n: int):
        at = lw.arange(1024)
        lw.store(Out + at, lw.load(X + at, mask=at < n) + lw.load(Y + at), mask=at < n)

    with pytest.raises(lw.BoundsError, match="index 1023 is out of bounds for Y"):
        kernel[1](np.ones(100), np.ones(1023), np.ones(100), 100)
