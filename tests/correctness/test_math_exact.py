"""Math whose results are exact: remainders, fma, integer powers and well-known values."""

from fractions import Fraction

import numpy as np
import pytest

import lanewise as lw
from tools.accuracy.functions import run
from tools.accuracy.samples import mixed_values, special_combinations

pytestmark = pytest.mark.usefixtures("special_values")
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_identical(results, expected):
    expected = np.asarray(expected, results.dtype)
    np.testing.assert_array_equal(results, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(results[numbers]), np.signbit(expected[numbers]))


def special_and_random(dtype, arity, count):
    random = np.random.default_rng(arity)
    specials = special_combinations(dtype, arity)
    return [np.concatenate([special, mixed_values(random, dtype, count)]) for special in specials]


@each_float
def test_well_known_values_are_exact(device, dtype):
    cases = {
        lw.exp: {0: 1, -np.inf: 0, -1e30: 0},
        lw.log: {1: 0},
        lw.rsqrt: {4: 0.5, 1: 1, 0.25: 2},
        lw.sin: {np.pi / 2: 1},
        lw.cos: {0: 1, np.pi: -1},
        lw.asin: {1: np.pi / 2},
        lw.acos: {1: 0, 0: np.pi / 2, -1: np.pi},
        lw.atan: {np.inf: np.pi / 2, 1: np.pi / 4},
        lw.cosh: {0: 1},
        lw.tanh: {20: 1, -20: -1, 1e30: 1, np.inf: 1},
        lw.erf: {6: 1, -6: -1, 1e30: 1, np.inf: 1},
        lw.sigmoid: {0: 0.5, 40: 1, np.inf: 1, -1000: 0, -np.inf: 0},
    }
    for function, table in cases.items():
        assert_identical(run(function, np.array(list(table), dtype)), list(table.values()))


@each_float
def test_bounded_functions_stay_within_one(device, dtype):
    peaks = np.arange(-200, 200)[:, None] * (np.pi / 2) + np.linspace(-1e-3, 1e-3, 41)
    x = np.concatenate([peaks.ravel(), np.linspace(-45, 45, 20_001)]).astype(dtype)
    for function in (lw.sin, lw.cos, lw.tanh, lw.erf, lw.sigmoid):
        assert np.abs(run(function, x)).max() == 1


@each_float
def test_exp2_and_log2_are_exact_at_powers_of_two(device, dtype):
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    powers = np.ldexp(dtype(1), exponents)
    assert_identical(run(lw.exp2, exponents.astype(dtype)), powers)
    assert_identical(run(lw.log2, powers), exponents)
    assert_identical(run(lw.pow, np.full_like(powers, 2), exponents.astype(dtype)), powers)


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 37), (np.float64, 307)])
def test_log10_is_exact_at_powers_of_ten(device, dtype, reach):
    exponents = range(-reach, reach + 2)
    powers = np.array([float(f"1e{exponent}") for exponent in exponents], dtype)
    assert_identical(run(lw.log10, powers), exponents)


@each_float
def test_a_power_that_is_a_float_is_exact(device, dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(b, e, b**e) for b in range(-300, 300) for e in range(54) if abs(b**e) <= limit]
    cases += [(root**2, 0.5, root) for root in range(4000)]
    bases, exponents, powers = np.array(cases, dtype).T.copy()
    assert_identical(run(lw.pow, bases, exponents), powers)


@each_float
def test_float_remainder_and_floor_division_equal_numpys(device, dtype):
    dividends, divisors = special_and_random(dtype, 2, 10_000)
    # Quotients that round to a whole number are the delicate ones.
    dividends[-3000:] = divisors[-3000:] * np.round(1.015 ** np.arange(3000)).astype(dtype)
    assert_identical(run(lw.fmod, dividends, divisors), np.fmod(dividends, divisors))
    assert_identical(run(lambda a, b: a % b, dividends, divisors), dividends % divisors)
    assert_identical(run(lambda a, b: a // b, dividends, divisors), dividends // divisors)


def rounded_once(a, b, c):
    if not (np.isfinite(a) and np.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    if not np.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    limits = np.finfo(a.dtype)
    # The denominator is a power of two, so this is the floor of the logarithm.
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    last_place = max(exponent, limits.minexp) - limits.nmant
    size = np.ldexp(a.dtype.type(round(abs(exact) / Fraction(2) ** last_place)), last_place)
    return -size if exact < 0 else size


def near_ties(dtype, count):
    """Products a hair away from half of the addend's last place, with subnormal addends too."""
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    last_place = limits.minexp - limits.nmant + random.choice([0, 0, 1, 100], count)
    digits = limits.nmant + 1 - random.choice([0, 1, 2, 5], count)
    c = np.ldexp(random.integers(-(2**digits), 2**digits).astype(dtype), last_place)
    hair = limits.eps * random.integers(0, 4, count).astype(dtype)
    a = np.ldexp(1 + hair, last_place // 2) * random.choice([-1, 1], count).astype(dtype)
    b = np.ldexp(1 - hair, last_place - 1 - last_place // 2)
    return a, b, c


@each_float
def test_fma_rounds_once(device, dtype):
    a, b, c = special_and_random(dtype, 3, 3000)
    c[-1000:] = -(a * b)[-1000:]
    a, b, c = np.concatenate([[a, b, c], near_ties(dtype, 2000)], axis=1)
    expected = np.array([rounded_once(*triple) for triple in zip(a, b, c, strict=True)], dtype)
    assert (expected != a * b + c)[-2000:].any()
    assert_identical(run(lw.fma, a, b, c), expected)


def wrapped_power(base, exponent, dtype):
    limits = np.iinfo(dtype)
    return (pow(base, exponent, 2**limits.bits) - limits.min) % 2**limits.bits + limits.min


@pytest.mark.parametrize("dtype", [np.int64, np.uint32, np.uint64])
def test_integer_powers_wrap(device, dtype):
    limits = np.iinfo(dtype)
    values = [n for n in (limits.min, *range(-3, 12), 63, 64, limits.max) if n >= limits.min]
    bases, exponents = (axis.ravel() for axis in np.meshgrid(*[np.array(values, dtype)] * 2))
    exponents[(exponents < 0) & ~np.isin(bases, [-1, 1])] = 5  # The others are refused.
    pairs = zip(bases.tolist(), exponents.tolist(), strict=True)
    expected = [wrapped_power(base, exponent, dtype) for base, exponent in pairs]
    assert run(lambda a, b: a**b, bases, exponents).tolist() == expected
    expected = [wrapped_power(base, 13, dtype) for base in bases.tolist()]
    assert run(lambda a: a**13, bases).tolist() == expected
