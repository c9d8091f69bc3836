"""Pointers, indices, arrays, blocks and `bounds=`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw

BASE = np.arange(60, dtype="f4").reshape(6, 10)


@pytest.mark.parametrize("view", [BASE, BASE.T, BASE[::-2, 1::3]], ids=["plain", "T", "sliced"])
def test_offsets_and_indices_follow_the_view(device, view):
    @lw.kernel
    def copy(X, Flat, ByAxes, Sizes):
        i = lw.program_id(0)
        rows, columns = X.shape
        lw.store(Flat + i, lw.load(1 + X + i - 1))
        ByAxes[i] = X[i // columns, i % X.shape[-1]]
        Sizes[0], Sizes[1], Sizes[2], Sizes[3] = rows, len(X), X.size, X.ndim

    flat, by_axes, sizes = np.zeros(view.size), np.zeros(view.size), np.zeros(4)
    copy[view.size](view, flat, by_axes, sizes)
    assert_array_equal([flat, by_axes], [view.ravel()] * 2)
    assert sizes.tolist() == [len(view), len(view), view.size, 2]


def test_an_offset_past_two_to_the_31(cpu):
    @lw.kernel
    def fetch(X, O, row: int, column: int):
        O[0] = lw.load(X + row * 65536 + column)

    big, out = np.zeros(2**31 + 8, "u1"), np.zeros(1, "i4")
    big[2**31 + 5] = 77
    fetch[1](big, out, 32768, 5)
    assert out[0] == 77


def test_pointers_move_through_loops(device):
    @lw.kernel
    def strided_sum(X, O):
        pointer, end = X + lw.program_id(0), X + X.size
        total = 0.0
        while pointer < end:
            total += lw.load(pointer)
            pointer += 10
        O[lw.program_id(0)] = total + (pointer - end)

    out = np.zeros(10, "f4")
    strided_sum[10](BASE, out)
    assert_array_equal(out, BASE.sum(0) + np.arange(10))


def test_a_variable_may_hold_one_of_several_buffers(device):
    @lw.kernel
    def scan(X, Odd, Even):
        me = lw.local_id(0)
        source, target = lw.shared_memory(40), lw.shared_memory(40)
        source[me] = X[me]
        distance = 1
        while distance < 40:
            lw.barrier()
            target[me] = source[me] + (source[me - distance] if me >= distance else 0)
            source, target = target, source
            distance *= 2
        (Odd if me % 2 else Even)[me // 2] = source[me]

    odd, even = np.zeros(20, "i4"), np.zeros(20, "f8")
    scan[(1,), (40,)](BASE, odd, even)
    assert_array_equal(np.stack([even, odd], 1).ravel(), np.cumsum(np.arange(40)))


def reversed_digits(number):
    digits = lw.local_array(3, lw.UInt8)
    for at in range(3):
        digits[2 - at] = number % 10
        number //= 10
    return digits


def test_each_call_of_a_helper_has_its_own_local_array(device):
    @lw.kernel
    def add_digits(O):
        i = lw.thread_id(0)
        for _ in range(2):
            first, second = reversed_digits(i * 7), reversed_digits(i + 500)
            O[i] += first[i % 3] * 10 + second[i % first.size]

    out = np.zeros(70, "i4")
    add_digits[(2,), (35,)](out)
    assert out.tolist() == [2 * int(f"{i * 7:03}"[i % 3] + f"{i + 500}"[i % 3]) for i in range(70)]


@pytest.mark.parametrize("block", [1, 7, 128])
def test_masked_blocks_give_the_mean_of_a_row_of_100(device, block):
    @lw.kernel
    def center(X, O, width: int, BLOCK: lw.constexpr):
        row = lw.program_id(0) * width
        partial = 0.0
        for start in range(0, width, BLOCK):
            columns = start + lw.arange(BLOCK)
            partial += lw.load(X + row + columns, mask=columns < width)
        mean = lw.sum(partial) / width
        for start in range(0, width, BLOCK):
            columns = start + lw.arange(0, BLOCK)
            inside = ~(columns >= width)
            lw.store(O + row + columns, lw.load(X + row + columns, inside) - mean, mask=inside)

    x = np.random.default_rng(0).integers(0, 9, (3, 100)).astype("f4")
    out = np.zeros_like(x)
    center[3](x, out, 100, block)
    assert_allclose(out, x - x.mean(1, keepdims=True), atol=1e-6)


def test_blocks_fold_compare_and_index(device):
    @lw.kernel
    def statistics(X, O):
        columns = lw.arange(2, 9)
        row = X[3, columns]
        O[0], O[1], O[2] = lw.max(row), min(row), sum(row > 35)
        O[3] = lw.sum(lw.where(columns % 2 == 0, lw.max(row, 35), -1))
        O[4], O[5], O[6] = any(row == 33), all(row > 32), len(row)

    out, row = np.zeros(7), BASE[3, 2:9]
    statistics[1](BASE, out)
    chosen = np.where(np.arange(2, 9) % 2 == 0, np.maximum(row, 35), -1)
    assert out.tolist() == [38, 32, 3, chosen.sum(), True, False, 7]


def test_a_nan_in_a_block_wins_its_maximum(device):
    @lw.kernel
    def row_maximum(X, O):
        O[lw.program_id(0)] = lw.max(X[lw.program_id(0), lw.arange(3)])

    out = np.zeros(3, "f4")
    row_maximum[3](np.array([np.roll([1, np.nan, 3], shift) for shift in range(3)], "f4"), out)
    assert np.isnan(out).all()


@pytest.mark.parametrize(("dtype", "other"), [("u1", -1), ("f2", -1e30), ("i4", 0.5)])
def test_other_is_not_squeezed_into_the_element_type(device, dtype, other):
    @lw.kernel
    def pad(X, O):
        i = lw.program_id(0)
        O[i] = lw.load(X + i, mask=i < 1, other=other)

    out = np.zeros(2, "f4")
    pad[2](np.array([3], dtype), out)
    assert_array_equal(out, np.array([3, other], "f4"))


def test_a_long_block_compiles_to_no_more_code_than_a_short_one(cpu):
    @lw.kernel
    def scale(X, BLOCK: lw.constexpr):
        at = lw.arange(BLOCK)
        X[at] = lw.exp(X[at]) / lw.sum(X[at])

    x = np.zeros(16384, "f4")
    short, long = (scale[1].compile(x, block).source("llvm").count("\n") for block in (64, 16384))
    assert long < 3 * short


def test_a_store_past_the_end_raises_and_leaves_its_neighbour_intact(device):
    @lw.kernel
    def fill(O):
        O[lw.program_id(0)] = 1

    memory = np.zeros(18, "f4")
    with pytest.raises(IndexError, match=r"(?s)kernel 'fill'.*index 17 .* O.*program 17") as error:
        fill[18](memory[:17])
    assert isinstance(error.value, lw.BoundsError)
    assert memory[17] == 0


@pytest.mark.parametrize(
    "access",
    [
        "X[n - 2]",
        "X[0, n + 9]",
        "lw.shared_memory(1)[n]",
        "lw.local_array(1)[n]",
        "X[n + 55 + lw.arange(5)]",
    ],
)
def test_every_kind_of_access_is_checked(device, access):
    kernel = lw.kernel_from_source(f"def overrun(X, n: int):\n  {access} = 1")
    with pytest.raises(lw.BoundsError):
        kernel[1](BASE.copy(), 1)


def shift(X, O):
    i = lw.program_id(0)
    O[i] = X[i - 1] + X[i + 1]


def test_bounds_zero_forgives_loads_but_not_stores(device):
    kernel, out = lw.kernel(bounds="zero")(shift), np.zeros(3)
    kernel[3](np.array([1.0, 2, 4]), out)
    assert out.tolist() == [2, 5, 2]
    with pytest.raises(lw.BoundsError):
        kernel[4](np.array([1.0, 2, 4]), out)


def test_bounds_zero_under_a_condition_of_the_outer_axis(cpu):
    @lw.kernel(bounds="zero")
    def staged(In, Out):
        tile, t = lw.shared_memory(32), lw.local_id(0)
        x, y = lw.program_id(0) * 32 + t, lw.program_id(1)
        tile[t] = In[x] if 1 <= y < 3 else 2
        lw.barrier()
        Out[y, x] = tile[t]

    source, out = np.arange(50, dtype=np.float32), np.ones((4, 64), np.float32)
    staged[(2, 4), (32, 1)](source, out)
    assert (out[1:3] == np.pad(source, (0, 14))).all() and (out[[0, 3]] == 2).all()


def test_bounds_off_removes_the_checks(cpu):
    memory, out = np.array([10.0, 1, 2, 4, 20]), np.zeros(3)
    lw.kernel(bounds="off")(shift)[3](memory[1:4], out)
    assert out.tolist() == [12, 5, 22]
