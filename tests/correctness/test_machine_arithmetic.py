"""Each op that `legalize` rewrites, as a scalar and as a vector, against NumPy or exact Python."""

import bisect
import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from machine_ir import DIVISIONS, DTYPES, FLOATS, HALVES, INTEGERS, Compiled, map_task, native_lanes

pytestmark = pytest.mark.usefixtures("special_values")


def bits_of(array):
    return array.view(f"u{array.itemsize}")


def wrapped(numbers, dtype):
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)


def check(target, element, a, b, cases):
    """Each case is an op, its result's type and the expected results."""
    padded = -(-len(a) // 16) * 16
    for lanes in (1, native_lanes(target)):
        run = Compiled(map_task(element, lanes, [(result, op) for op, result, _ in cases]), target)
        outputs = [np.zeros(padded, DTYPES[result]) for _, result, _ in cases]
        run(np.resize(a, padded), np.resize(b, padded), *outputs)
        for (op, result, expected), output in zip(cases, outputs, strict=True):
            got = output[: len(a)]
            numbers = (got == got) | (expected == expected)
            assert_array_equal(
                bits_of(got)[numbers], bits_of(expected)[numbers], f"{op} to {result} x{lanes}"
            )


@functools.cache
def integer_edges(element):
    powers = [2**power for power in (0, 1, 2, 3, 5, 6, 7, 15, 24, 31, 32, 46, 47, 53, 63)]
    # Ties of the three float formats, which rounding twice would get wrong.
    ties = [2**power + 2 ** (power - kept) for power in (25, 30, 55, 62) for kept in (8, 11, 24)]
    near = [sign * each + step for each in powers + ties for sign in (1, -1) for step in (-1, 0, 1)]
    return np.unique(wrapped(near, INTEGERS[element]))


@functools.cache
def integer_pairs(element):
    """Runs of large and of small operands, exact multiples and their neighbours, and the edges."""
    dtype, edges = INTEGERS[element], integer_edges(element)
    bits, generator = 8 * dtype.itemsize, np.random.default_rng(0)

    def random(least_shift):
        full = generator.integers(0, 2**64, 1024, np.uint64).astype(dtype)
        return full >> generator.integers(least_shift, bits, 1024).astype(dtype)

    divisor = random(bits * 5 // 8)
    multiple = divisor * random(bits * 5 // 8)
    a = [
        random(0),
        random(bits // 3),
        multiple - 1,
        multiple,
        multiple + 1,
        edges.repeat(len(edges)),
    ]
    b = [random(0), random(bits // 3), divisor, divisor, divisor, np.tile(edges, len(edges))]
    return np.concatenate(a), np.concatenate(b)


def every_half(element):
    return np.arange(2**16, dtype=np.uint16).view(HALVES[element])


def special_floats(dtype):
    return np.array([0.0, -0.0, 1, -1, 0.5, 2.5, 1e-45, np.inf, -np.inf, np.nan, -np.nan], dtype)


@functools.cache
def float_edges(element):
    """What lies at and beside the ties between halves, and the limits of the integers."""
    dtype = FLOATS[element]
    halves = np.concatenate([every_half(half).astype(dtype) for half in HALVES])
    ties = (halves[:-1] / 2 + halves[1:] / 2)[::7]
    limits = [
        sign * 2.0**power + step for power in range(66) for sign in (1, -1) for step in (0, 0.5, -1)
    ]
    points = np.concatenate([ties, np.array([*limits, 65520, 2.0**128 - 2.0**119], dtype)])
    beside = [np.nextafter(points, dtype.type(side)) for side in (np.inf, -np.inf)]
    loud_nan = wrapped([2 ** (8 * dtype.itemsize - 1) - 1], bits_of(points).dtype).view(dtype)
    return np.concatenate([special_floats(dtype), loud_nan, points, *beside])


def nearest_bfloat16(values):
    """ml_dtypes rounds twice, by way of Float32."""
    ladder = [*every_half("bf16")[:0x7F80].astype(float).tolist(), 2.0**128]
    ties = [(low + high) / 2 for low, high in itertools.pairwise(ladder)]
    rounded = []
    for value in values.tolist():
        step = bisect.bisect_left(ties, abs(value))
        if step < len(ties) and ties[step] == abs(value):
            step += step % 2
        rounded.append(step if value == value else 0x7FC0)
    signs = np.signbit(values.astype(float)).astype(np.uint16) << 15
    return (np.array(rounded, np.uint16) | signs).view(HALVES["bf16"])


def saturated(values, dtype):
    limits, whole = np.iinfo(dtype), np.trunc(np.nan_to_num(values.astype(float)))
    inside = np.maximum(whole, limits.min).astype(dtype)
    return np.where(whole >= float(limits.max + 1), dtype.type(limits.max), inside)


@functools.cache
def casts_from(element):
    if element in HALVES:
        values = every_half(element)
    elif element in FLOATS:
        values = float_edges(element)
    else:
        values = np.array([False, True]) if element == "bool" else integer_edges(element)
    exact = values.astype(np.float32) if element in HALVES else values
    cases = []
    for result, dtype in DTYPES.items():
        if result == "bf16":
            expected = nearest_bfloat16(exact)
        elif result in INTEGERS and exact.dtype.kind == "f":
            expected = saturated(exact, dtype)
        else:
            expected = exact.astype(dtype)
        cases.append(("cast %a", result, expected))
    return values, cases


def divided(op, a, b):
    quotient, remainder = np.divmod(a, b)
    if op.startswith("trunc"):
        rounded_down = ((remainder != 0) & ((a < 0) != (b < 0))).astype(a.dtype)
        quotient, remainder = quotient + rounded_down, remainder - rounded_down * b
    return quotient if op.endswith("div") else remainder


def extremum(op, a, b):
    """NumPy leaves open which of two zeros wins."""
    both = bits_of(a) | bits_of(b) if op == "min" else bits_of(a) & bits_of(b)
    return np.where(a == b, both.view(a.dtype), (np.minimum if op == "min" else np.maximum)(a, b))


@pytest.mark.parametrize("element", DTYPES)
def test_casts_round_once_and_saturate(cpu, element):
    values, cases = casts_from(element)
    check(cpu, element, values, values, cases)


@pytest.mark.parametrize("element", INTEGERS)
def test_division_by_a_run_time_value(cpu, element):
    a, b = integer_pairs(element)
    check(cpu, element, a, b, [(f"{op} %a, %b", element, divided(op, a, b)) for op in DIVISIONS])


@pytest.mark.parametrize("element", INTEGERS)
def test_division_by_a_constant(cpu, element):
    a = np.unique(integer_pairs(element)[0])
    limits = np.iinfo(a.dtype)
    divisors = {0, 1, 7, 8, 100, limits.max, limits.min} | ({-1, -8, -10} if limits.min else set())
    cases = [
        (f"{op} %a, {{type}} {divisor}", element, divided(op, a, np.full_like(a, divisor)))
        for op in DIVISIONS
        for divisor in sorted(divisors)
    ]
    check(cpu, element, a, a, cases)


@pytest.mark.parametrize("narrow", ["i32", "u32"])
def test_division_of_integers_that_were_widened(cpu, narrow):
    a, b = integer_pairs(narrow)
    wide_a, wide_b = a.astype(np.int64), b.astype(np.int64)
    cases = [("cast %a", "i64", wide_a), ("cast %b", "i64", wide_b)]
    cases += [(f"{op} %0, %1", "i64", divided(op, wide_a, wide_b)) for op in DIVISIONS]
    for divisor in (7, -1, -7, 2**31 + 1, 2**32 + 1):
        constant = np.full_like(wide_a, divisor)
        for op in DIVISIONS:
            cases.append((f"{op} %0, i64{{lanes}} {divisor}", "i64", divided(op, wide_a, constant)))
    cases.append(("cast %0", "f32", a.astype(np.float32)))
    check(cpu, narrow, a, b, cases)


@pytest.mark.parametrize("element", INTEGERS)
def test_shifts_and_signs_of_integers(cpu, element):
    a, b = integer_pairs(element)
    cases = {
        "shl %a, %b": a << b,
        "shr %a, %b": a >> b,
        "shl %a, {type} 100": np.zeros_like(a),
        "shr %a, {type} 100": a >> np.full_like(a, 100),
        "min %a, %b": np.minimum(a, b),
        "max %a, %b": np.maximum(a, b),
        "abs %a": np.abs(a),
        "neg %a": -a,
        "not %a": ~a,
    }
    check(cpu, element, a, b, [(op, element, expected) for op, expected in cases.items()])


@pytest.mark.parametrize("element", FLOATS)
def test_min_and_max_keep_nan_and_order_zeros(cpu, element):
    specials = special_floats(FLOATS[element])
    a, b = specials.repeat(len(specials)), np.tile(specials, len(specials))
    cases = []
    for op in ("min", "max"):
        cases.append((f"{op} %a, %b", element, extremum(op, a, b)))
        for bound in ("0", "-0", "1", "-inf"):
            expected = extremum(op, a, np.full_like(a, float(bound)))
            cases.append((f"{op} {{type}} {bound}, %a", element, expected))
    check(cpu, element, a, b, cases)


@pytest.mark.parametrize("element", FLOATS)
def test_rounding_to_whole_numbers(cpu, element):
    a = float_edges(element)
    cases = [
        (f"{op} %a", element, getattr(np, op)(a)) for op in ("floor", "ceil", "trunc", "round")
    ]
    check(cpu, element, a, a, cases)
