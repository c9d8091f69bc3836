"""Storage types, promotion, weak floats and arithmetic, against NumPy and Python."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw
from plain_python import all_pairs, evaluate

LEAST, GREATEST = -(2**63), 2**63 - 1
INTS = np.array([LEAST, -(2**53) - 1, -7, -5, -1, 0, 1, 2, 7, 2**24 + 1, 2**32, GREATEST])
FLOATS = np.array([-np.inf, -7.5, -2, -0.0, 0.0, 0.5, 2, 2**24, 2.0**63, np.inf, np.nan], "f4")
DTYPES = [getattr(lw, name) for name in dir(lw) if isinstance(getattr(lw, name), lw.DType)]


def wrap(value, bits=64):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def assert_same_floats(actual, expected):
    assert_array_equal(actual, expected)
    is_number = ~np.isnan(expected)
    assert_array_equal(np.signbit(actual)[is_number], np.signbit(expected)[is_number])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_copied_exactly(device, dtype):
    values = np.array([0, 1, 100, -3, 2**15 - 1, -(2**15), 2**15 + 7]).astype(dtype.numpy)
    assert evaluate("x", dtype.numpy, x=values).tobytes() == values.tobytes()


def test_narrow_integers_load_as_ints(device):
    a, b = np.array([100, -128], "i1"), np.array([200, 255], "u1")
    c = np.array([2**31 - 1, -(2**31)], "i4")
    expected = [100 * 200 * (2**31 - 1) - 200, 128 * 255 * 2**31 - 255]
    assert evaluate("a * b * c + -b", "i8", a=a, b=b, c=c).tolist() == expected


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_halves_compute_as_float32_and_round_when_cast(device, half):
    x = np.array([1.5, 300.0, 0.333], half)
    square = x.astype("f4") * x.astype("f4")
    assert_array_equal(evaluate("x * x", "f4", x=x), square)
    with np.errstate(over="ignore"):
        rounded = square.astype(half).astype("f4")
    assert_array_equal(evaluate("lw.cast(x * x, x_array.dtype)", "f4", x=x), rounded)


def test_casts_and_stores_wrap_integers(device):
    assert_array_equal(evaluate("lw.cast(x, lw.Int8)", "i8", x=INTS), INTS.astype("i1"))
    assert_array_equal(evaluate("x", "u2", x=INTS), INTS.astype("u2"))


def test_a_float_cast_to_an_integer_truncates_and_saturates(device):
    x = np.array([-1e30, -1.9, -0.5, 1.9, 300.0, np.inf, np.nan], "f4")
    assert evaluate("lw.cast(x, lw.UInt8)", "i8", x=x).tolist() == [0, 0, 0, 1, 255, 255, 0]
    assert evaluate("int(x)", "i8", x=x).tolist() == [LEAST, -1, 0, 1, 300, GREATEST, 0]


def test_an_int_has_64_bits_and_wraps(device):
    a, b = all_pairs(INTS, INTS)
    expected = [wrap(x * y + x - y) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    assert evaluate("a * b + a - b", "i8", a=a, b=b).tolist() == expected


@pytest.mark.parametrize(("dtype", "bits"), [("u4", 32), ("u8", 64)])
def test_unsigned_hashes_keep_their_type_and_wrap(device, dtype, bits):
    values = [0, 1, 0xDEADBEEF, 2**bits - 1]
    expected = [(((x ^ -3) * 0x9E3779B97F4A7C15 + 1) % 2**bits) >> 7 for x in values]
    expression = "(((x ^ -3) * 0x9E3779B97F4A7C15 + 1) % 2**64) >> 7"
    assert evaluate(expression, "u8", x=np.array(values, dtype)).tolist() == expected


def test_an_int_is_not_wrapped_before_it_divides_or_bounds_an_unsigned_value(device):
    x = np.array([0, 9, 2**32 - 1], "u4")
    assert_array_equal(evaluate("x % 2**32 + x // 2**33", "u8", x=x), x)
    assert_array_equal(evaluate("max(x, -1)", "u8", x=x), x)
    big = np.array([0, 9, 2**64 - 1], "u8")
    assert_array_equal(evaluate("max(x, -1)", "u8", x=big), big)
    assert evaluate("x % (2**64 - 59)", "u8", x=big).tolist() == [0, 9, 58]


@pytest.mark.parametrize("right", ["u4", "u8", "f4", "f8"])
def test_mixed_comparisons_are_exact(device, right):
    others = FLOATS.astype(right) if right[0] == "f" else INTS.astype(right)
    a, b = all_pairs(INTS, others)
    expression = (
        "(a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != b) + 16 * (a > b) + 32 * (a >= b)"
    )
    pairs = zip(a.tolist(), b.tolist(), strict=True)
    expected = [eval(expression, {"a": x, "b": y}) for x, y in pairs]
    assert evaluate(expression, "i8", a=a, b=b).tolist() == expected


def test_ints_compare_exactly_with_constants_of_any_size(device):
    bounds = ["1.5", "-5.5", "7.0", "2**63", "-(2**70)", "2.0**63", "math.nan"]
    tests = [f"(x {op} {bound})" for bound in bounds for op in ("<", "<=", "==", ">", ">=")]
    expression = " + ".join(f"({test} << {at})" for at, test in enumerate(tests))
    expected = [eval(expression, {"x": x, "math": math}) for x in INTS.tolist()]
    assert evaluate(expression, "i8", x=INTS).tolist() == expected


@pytest.mark.filterwarnings("ignore::lanewise.DivisionByZeroWarning")
@pytest.mark.parametrize(("symbol", "python"), [("//", operator.floordiv), ("%", operator.mod)])
def test_floor_division_of_loaded_values_scalars_and_constants(device, symbol, python):
    def expected(x, y):
        return wrap(python(x, y)) if y else 0

    a, b = all_pairs(INTS, INTS)
    results = evaluate(f"a {symbol} b", "i8", a=a, b=b)
    assert results.tolist() == list(map(expected, a.tolist(), b.tolist()))

    cases = [(-7, 2), (-5, 1), (7, 0), (LEAST, -1)]
    constants = ", ".join(f"({x}) {symbol} {y}" for x, y in cases)
    kernel = lw.kernel_from_source(
        "def divide(O, a: int, b: int):\n"
        f"  O[0], O[1], O[2], O[3], O[4] = {constants}, a {symbol} b"
    )
    for x, y in cases:
        out = np.zeros(5, "i8")
        kernel[1](out, x, y)
        assert out.tolist() == [expected(*case) for case in [*cases, (x, y)]]


@pytest.mark.usefixtures("special_values")
@pytest.mark.parametrize(
    ("expression", "reference"),
    [("a / b", np.divide), ("a // b", np.floor_divide), ("a % b", np.mod), ("a * b", np.multiply)],
)
def test_special_floats_behave_as_in_numpy(device, expression, reference):
    a, b = all_pairs(FLOATS, FLOATS)
    assert_same_floats(evaluate(expression, "f4", a=a, b=b), reference(a, b))


def test_division_is_true_and_correctly_rounded(device):
    n = np.arange(1, 200)
    assert_array_equal(evaluate("n / 7", "f8", n=n), n / 7)
    assert_array_equal(evaluate("x / 41.0", "f4", x=n.astype("f4")), n.astype("f4") / 41)


def test_over_wide_shifts_shift_everything_out(device):
    x, n = all_pairs(np.array([-5, 5]), np.array([0, 63, 64, 1000]))
    pairs = list(zip(x.tolist(), n.tolist(), strict=True))
    assert evaluate("x << n", "i8", x=x, n=n).tolist() == [wrap(a << b) for a, b in pairs]
    assert evaluate("x >> n", "i8", x=x, n=n).tolist() == [a >> b for a, b in pairs]
    assert evaluate("(x >> 32) + (x << 40) + (1 << 10**6)", "i8", x=np.array([7], "u4")) == 0


def test_bools_count_as_ints_except_in_logic(device):
    a, b = all_pairs(np.array([False, True]), np.array([False, True]))
    expression = "(a + b) * 100 + (a & b) * 10 - (a ^ b) + (a < b) * 1000 + -a + max(a, b)"
    expected = [eval(expression, {"a": bool(x), "b": bool(y)}) for x, y in zip(a, b, strict=True)]
    assert evaluate(expression, "i8", a=a, b=b).tolist() == expected


def test_a_nan_wins_max_and_min_in_each_position(device):
    a, b, c = np.array([np.roll([1, np.nan, 3], shift) for shift in range(3)], "f4")
    for name in ("max", "min", "lw.max", "lw.min"):
        assert np.isnan(evaluate(f"{name}(a, b, c)", "f4", a=a, b=b, c=c)).all()
    assert np.isnan(evaluate("max(1.0, math.nan, 3.0)", "f4"))


@lw.kernel(math="strict")
def weak_sum(X, O, factor: float, n: int):
    total = 0.0
    for i in range(n):
        total += X[i] * 0.1 + factor * (i / 3)
    O[0] = total


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weak_floats_take_the_type_that_they_meet(device, dtype):
    x, out = np.linspace(1, 2, 9, dtype=dtype), np.zeros(1, dtype)
    weak_sum[1](x, out, 0.7, 9)
    expected = dtype(0)
    for i in range(9):
        expected += x[i] * 0.1 + dtype(0.7) * (dtype(i) / 3)
    assert out[0] == expected


def test_a_float32_kernel_has_no_doubles_and_a_float64_kernel_no_singles(sim):
    for dtype, absent in (("f4", "f64"), ("f8", "f32")):
        x = np.ones(1, dtype)
        assert absent not in weak_sum[1].compile(x, x, 0.7, 1).source("ir")


def test_a_weak_float_that_meets_no_typed_float_is_a_double(device):
    @lw.kernel
    def count(O, limit: float):
        position, steps = 0.0, 0
        while position < limit:
            position += 0.1
            steps += 1
        O[0], O[1] = steps, int(limit * 16777217)

    out = np.zeros(2, "i8")
    count[1](out, 1.0)
    assert out.tolist() == [11, 16777217]


def test_a_weak_float_used_at_both_widths_loses_no_digits(device):
    @lw.kernel
    def both(Single, Double, factor: float):
        third = factor / 3
        Single[0] *= third
        Double[0] *= third

    single, double = np.ones(1, "f4"), np.ones(1, "f8")
    both[1](single, double, 0.1)
    assert (single[0], double[0]) == (np.float32(0.1 / 3), 0.1 / 3)


def test_weak_constants_fold_in_double_and_round_once(device):
    assert evaluate("(1e300 + 1e284 - 1e300) / 1e284", "f4") == np.float32(
        (1e300 + 1e284 - 1e300) / 1e284
    )
    # Rounding to Float32 first would make this a tie, which rounds down.
    assert evaluate("1 + 2**-11 + 2**-40", "f2") == np.float16(1 + 2**-10)


def test_numpy_scalars_are_constants_of_their_type(device):
    single, unsigned, double = np.float32(0.1), np.uint32(2**32 - 1), np.sqrt(2.0)

    @lw.kernel
    def constants(O):
        O[0], O[1], O[2] = single * 3, unsigned + 2, double

    out = np.zeros(3)
    constants[1](out)
    assert out.tolist() == [float(single * 3), 1, double]


def test_bitcast_reads_the_bits_of_every_width(device):
    x = np.array([1.5, -0.0, 3e-5], "f4")
    assert_array_equal(evaluate("lw.bitcast(x, lw.Int32)", "i8", x=x), x.view("i4"))
    assert_same_floats(evaluate("lw.bitcast(n, lw.Float32)", "f4", n=x.view("i4")), x)
    for half in (x.astype("f2"), x.astype(ml_dtypes.bfloat16)):
        assert_array_equal(evaluate("lw.bitcast(x, lw.UInt16)", "i8", x=half), half.view("u2"))
    assert evaluate("lw.bitcast(lw.cast(1.0, lw.BFloat16), lw.UInt16)", "i8") == 0x3F80
    assert evaluate("lw.bitcast(1.0, lw.UInt64)", "u8") == 0x3FF << 52


def test_powers(device):
    n = np.array([-3, -1, 2, 10])
    expected = [x**2 + x**0 + x**7 + 2 ** abs(x) for x in n.tolist()]
    assert evaluate("n**2 + n**0 + n**7 + 2 ** abs(n)", "i8", n=n).tolist() == expected
    assert_array_equal(evaluate("n ** -1", "f8", n=n), 1 / n)
    x = np.array([-np.inf, -0.0, 6.25], "f4")
    assert_same_floats(evaluate("x ** 0.5", "f4", x=x), np.array([np.inf, 0.0, 2.5], "f4"))


def test_small_constant_powers_become_products(sim):
    @lw.kernel
    def cube(X):
        X[0] = X[0] ** 3

    assert " pow " not in cube[1].compile(np.ones(1, "f4")).source("ir")


def test_strict_math_neither_fuses_nor_regroups(device):
    @lw.kernel(math="strict")
    def dot(A, B, O):
        total = 0.0
        for i in range(A.size):
            total += A[i] * B[i]
        O[0] = total

    a, b = np.random.default_rng(0).standard_normal((2, 301), "f4")
    out = np.zeros(1, "f4")
    dot[1](a, b, out)
    assert out[0] == np.cumsum(a * b)[-1]


def test_kahan_summation_survives_fast_math(device):
    @lw.kernel
    def kahan(X, O):
        total = lost = 0.0
        for i in range(X.size):
            term = X[i] - lost
            following = total + term
            lost = (following - total) - term
            total = following
        O[0] = total

    x, out = np.full(4097, 2.0**-26, "f4"), np.zeros(1, "f4")
    x[0] = 1
    kahan[1](x, out)
    assert out[0] == 1 + 2.0**-14
