"""Helpers, and the names that a kernel takes from around it."""

import enum
import functools
import math
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest

import lanewise as lw
import lanewise as other_name
from lanewise import store as put
from plain_python import assert_means_what_python_means

SCALE = 2


def result_of(kernel, *arguments):
    out = np.zeros(1)
    kernel[1](out, *arguments)
    return out[0]


def find_pair(x, limit=6, *, missing=-1):
    for i in range(limit):
        j = 0
        while True:
            if i * j == x:
                return i, j
            j += 1
            if j > i:
                break
    return missing, missing


def total(*values, **options):
    return sum(values) * options["factor"]


def doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return 2 * function(*arguments, **keywords)

    return wrapper


@doubled
def sign(x):
    if x < 0:
        return -1
    elif x == 0:
        return 0
    return 1


def test_helpers_take_any_arguments_and_return_from_anywhere(device):
    search = functools.partial(find_pair, limit=3)

    def use(x, O):
        O[0], O[1] = find_pair(x, missing=-2)
        O[2] = total(*search(x), x, factor=3) + sign(x=x)

    assert_means_what_python_means(use, list(range(-2, 30)), outputs=3)


def test_a_constexpr_may_be_a_helper_a_builtin_or_a_dtype(device):
    @lw.kernel
    def apply(O, F: lw.constexpr, T: lw.constexpr = lw.Float64):
        O[0] = lw.cast(F(O[0] + 6.25), T)

    square, negate = (lambda x: x * x), (lambda x: -x)
    assert [result_of(apply, f) for f in (square, negate, lw.sqrt)] == [6.25**2, -6.25, 2.5]
    assert result_of(apply, negate, lw.Int8) == -6


def test_a_kernel_may_be_called_as_a_helper(sim):
    @lw.kernel
    def add(O, amount: float):
        if amount < 0:
            return
        O[0] += amount

    @lw.kernel
    def add_twice(O, amount: float):
        add(O, -amount)
        add(O, amount)

    assert result_of(add_twice, 1.5) == 1.5


def test_names_resolve_by_value(sim):
    root, biggest = math.sqrt, max

    @lw.kernel
    def aliases(O: other_name.Tensor):
        half, dot, max = 8, 2, 0
        put(O + other_name.program_id(axis=0), root(biggest(half * dot, max)))

    assert result_of(aliases) == 4


def test_rebinding_a_global_a_closure_or_a_helper_takes_effect(device, monkeypatch):
    def helper(x):
        return x + 1

    offset = 100

    @lw.kernel
    def combine(O):
        O[0] = helper(abs(SCALE)) + offset

    assert result_of(combine) == 103
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 5)
    assert result_of(combine) == 106
    offset = 200
    assert result_of(combine) == 206

    def helper(x):  # noqa: F811
        return x * 10

    assert result_of(combine) == 250
    monkeypatch.setitem(globals(), "abs", lambda x: -x)
    assert result_of(combine) == 150
    helper.__code__ = (lambda x: x).__code__
    assert result_of(combine) == 195


def test_changing_an_attribute_a_list_or_a_dict_takes_effect(sim):
    settings, weights, options = types.SimpleNamespace(gain=1), [10, 20], {"bias": 300}

    @lw.kernel
    def combine(O):
        O[0] = settings.gain + sum(weights) + options["bias"]

    assert result_of(combine) == 331
    settings.gain = 2
    assert result_of(combine) == 332
    weights.append(40)
    assert result_of(combine) == 372
    options["bias"] = 500
    assert result_of(combine) == 572


class Mode(enum.Enum):
    ADD = 1
    SUBTRACT = 2


class Line(NamedTuple):
    slope: float
    base: int

    def at(self, x):
        return self.slope * x + self.base


@pytest.mark.parametrize(("mode", "expected"), [(Mode.ADD, 8), (Mode.SUBTRACT, -8)])
def test_enums_named_tuples_and_methods_are_compile_time_values(sim, mode, expected):
    @lw.kernel
    def on_line(O, MODE: lw.constexpr, LINE: lw.constexpr):
        value = LINE.at(O[0] + 2)
        O[0] = value if MODE is Mode.ADD else -value

    assert result_of(on_line, mode, Line(2.5, 3)) == expected
