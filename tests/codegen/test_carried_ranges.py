"""What a loop carries keeps to 32-bit lanes where it provably can, and is right where it cannot."""

import re

import numpy as np
import pytest

import lanewise as lw

SEARCH = """
def search(Keys, Wanted, Out, first: int, n: int):
    i = lw.program_id(0)
    low, high = first, first + n
    while low {test} high:
        middle = {middle}
        if Keys[middle - first] < Wanted[i]:
            low = middle + 1
        else:
            high = middle - {gap}
    Out[i] = low - first
"""
MIDDLES = ["(low + high) // 2", "low + (high - low) // 2"]
KEYS, WANTED = np.arange(0, 2000, 2, np.float32), np.arange(-3, 2045, dtype=np.float32)


def search(middle, is_closed):
    return lw.kernel_from_source(
        SEARCH.format(test="<=" if is_closed else "<", middle=middle, gap=int(is_closed))
    )[len(WANTED)]


@pytest.mark.parametrize("middle", MIDDLES)
@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.parametrize("first", [0, 2**30, 2**31 - 500, -(2**40)])
def test_a_search_finds_its_place_wherever_its_ends_lie(middle, is_closed, first):
    out = np.zeros(len(WANTED), np.int64)
    arguments = KEYS, WANTED, out, first, len(KEYS) - is_closed
    search(middle, is_closed)(*arguments)
    np.testing.assert_array_equal(out, np.searchsorted(KEYS, WANTED))
    if first == 0:
        ir = search(middle, is_closed).compile(*arguments).source("ir")
        assert not re.search(r"i64x\d+.* = while ", ir)


@pytest.mark.parametrize("middle", MIDDLES)
def test_a_search_that_passes_its_last_key_fails(middle):
    with pytest.raises(lw.BoundsError):
        search(middle, True)(KEYS, WANTED, np.zeros(len(WANTED), np.int64), 0, len(KEYS))


def test_values_that_push_each_other_out_of_32_bits_stay_whole():
    @lw.kernel
    def climb(Out):
        i = lw.program_id(0)
        a, b = i, 0
        for _ in range(40):
            a, b = b + (1 << 27), a
        Out[i] = a

    out = np.zeros(100, np.int64)
    climb[100](out)
    assert out.tolist() == [i + 20 * 2**27 for i in range(100)]
