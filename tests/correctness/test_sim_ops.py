"""The simulator against NumPy, op by op, since it is the oracle for every other device."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.usefixtures("sim", "special_values")

INTEGERS = [lw.Int8, lw.Int16, lw.Int32, lw.Int64, lw.UInt8, lw.UInt16, lw.UInt32, lw.UInt64]
FLOATS = [lw.Float16, lw.BFloat16, lw.Float32, lw.Float64]
DTYPES = [lw.Bool, *INTEGERS, *FLOATS]


def edge_values(dtype):
    if dtype is lw.Bool:
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype.numpy)
        values = {0, 1, -1, 2, -2, 3, 7, -7, 31, 32, 63, 64, 100, 2049, 2**24 + 1, 2**31, 2**53 + 1}
        values |= {limits.min, limits.min + 1, limits.max - 1, limits.max}
        return np.array(sorted(v for v in values if limits.min <= v <= limits.max), dtype.numpy)
    sizes = [0, 1e-310, 1e-40, 6e-8, 0.1, 0.5, 1, 1.5, 2.5, 7, 127.9, 255.5, 65504, 65520, 2.0**31]
    sizes += [2.0**32, 2.0**63, 2.0**64, 3e38, 1e308, math.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), math.nan]).astype(dtype.numpy)


def loaded(values):
    """As a kernel holds them: narrow types are only storage."""
    if values.dtype in (np.uint32, np.uint64, np.float64, np.bool_):
        return values
    return values.astype(np.int64 if values.dtype.kind in "iu" else np.float32)


def every_tuple(dtype, arity):
    return [grid.ravel().copy() for grid in np.meshgrid(*[edge_values(dtype)] * arity)]


def run(expression, operands, dtype):
    """Computes it once a thread at a time and once as a block, which must agree."""
    names = "abc"[: len(operands)]
    kernel = lw.kernel_from_source(
        f"def apply(Out, {', '.join(names.upper())}, LANES: lw.constexpr):\n"
        "    i = lw.arange(LANES) if LANES > 1 else lw.program_id(0)\n"
        + "".join(f"    {name} = {name.upper()}[i]\n" for name in names)
        + f"    Out[i] = {expression}\n",
        {"lw": lw},
        math="strict",
    )
    count = len(operands[0])
    scalars, block = np.empty(count, dtype), np.empty(count, dtype)
    kernel[count](scalars, *operands, 1)
    kernel[1](block, *operands, count)
    assert_same(block, scalars)
    return scalars


def assert_same(actual, expected):
    expected = np.asarray(expected)
    assert actual.dtype == expected.dtype
    if actual.dtype.kind not in "biu":
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual)[numbers], np.signbit(expected)[numbers])
    np.testing.assert_array_equal(actual, expected)


def ordered_zeros(function, pick_sign):
    """NumPy leaves the choice between 0.0 and -0.0 to the hardware."""

    def reference(a, b):
        result = function(a, b)
        if a.dtype.kind != "f":
            return result
        zero = np.where(pick_sign(np.signbit(a), np.signbit(b)), -0.0, 0.0).astype(a.dtype)
        return np.where((a == 0) & (b == 0), zero, result)

    return reference


ON_NUMBERS = {
    "a + b": np.add,
    "a - b": np.subtract,
    "a * b": np.multiply,
    "a // b": np.floor_divide,
    "a % b": np.mod,
    "min(a, b)": ordered_zeros(np.minimum, np.logical_or),
    "max(a, b)": ordered_zeros(np.maximum, np.logical_and),
    "-a": lambda a, b: -a,
    "abs(a)": lambda a, b: np.abs(a),
    "lw.where(a < b, a, b)": lambda a, b: np.where(a < b, a, b),
}
ON_INTEGERS = {
    "a & b": np.bitwise_and,
    "a | b": np.bitwise_or,
    "a ^ b": np.bitwise_xor,
    "~a": lambda a, b: ~a,
    "a << b": np.left_shift,
    "a >> b": np.right_shift,
    "a ** (b & 7)": lambda a, b: a ** (b & 7),
}
ON_FLOATS = {
    "a / b": np.divide,
    "lw.fmod(a, b)": np.fmod,
    "lw.copysign(a, b)": np.copysign,
    "lw.sqrt(a)": lambda a, b: np.sqrt(a),
    "lw.floor(a)": lambda a, b: np.floor(a),
    "lw.ceil(a)": lambda a, b: np.ceil(a),
    "lw.round(a)": lambda a, b: np.rint(a),
    "a * b + a": lambda a, b: a * b + a,
}
COMPARISONS = {
    "a == b": np.equal,
    "a != b": np.not_equal,
    "a < b": np.less,
    "a <= b": np.less_equal,
    "a > b": np.greater,
    "a >= b": np.greater_equal,
}
MATH = {
    **{name: getattr(np, name) for name in "exp exp2 log log2 log10 sin cos tan".split()},
    **{name: getattr(np, name) for name in "sinh cosh tanh asin acos atan atan2 pow".split()},
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda a: np.exp(-np.logaddexp(0, -a.astype(np.longdouble))).astype(np.float64),
}


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_arithmetic_is_numpys(dtype):
    a, b = every_tuple(dtype, 2)
    table = ON_NUMBERS | COMPARISONS | (ON_FLOATS if dtype in FLOATS else ON_INTEGERS)
    for expression, reference in table.items():
        expected = reference(loaded(a), loaded(b))
        print(expression)
        assert_same(run(expression, [a, b], expected.dtype), expected)
        assert_same(run(expression, [a, b], dtype.numpy), expected.astype(dtype.numpy))


def test_logic_on_bools_is_numpys():
    a, b = every_tuple(lw.Bool, 2)
    for expression in ["a & b", "a | b", "a ^ b", "a == b", "a != b"]:
        assert_same(
            run(expression, [a, b], np.bool_), (ON_INTEGERS | COMPARISONS)[expression](a, b)
        )


def test_any_byte_but_zero_is_true():
    bools = np.array([0, 1, 2, 255], np.uint8).view(np.bool_)
    assert run("a", [bools], np.int32).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", MATH)
def test_math_is_double_precision_rounded(name, dtype):
    operands = every_tuple(dtype, 2 if name in ("atan2", "pow") else 1)
    computed = loaded(operands[0]).dtype
    expected = MATH[name](*(each.astype(np.float64) for each in operands)).astype(computed)
    actual = run(f"lw.{name}({', '.join('ab'[: len(operands)])})", operands, computed)
    np.testing.assert_allclose(actual, expected, rtol=1e-15 if dtype is lw.Float64 else 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fma_rounds_once(dtype):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 100)).astype(dtype)
    c = -(a * b)
    exact = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in np.c_[a, b, c].tolist()]
    assert any(exact)
    assert_same(run("lw.fma(a, b, c)", [a, b, c], dtype), np.array(exact, np.float64).astype(dtype))


def saturated(value, limits):
    return 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_round_wrap_and_saturate(source):
    values = edge_values(source)
    for target in DTYPES:
        if source in FLOATS and target in INTEGERS:
            floats = values.astype(np.float64).tolist()
            expected = np.array(
                [saturated(v, np.iinfo(target.numpy)) for v in floats], target.numpy
            )
        else:
            expected = loaded(values).astype(target.numpy)
        print(target)
        assert_same(run("a", [values], target.numpy), expected)
        widened = loaded(expected)
        assert_same(run(f"lw.cast(a, lw.{target})", [values], widened.dtype), widened)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_bitcast_keeps_the_bits(dtype):
    values = edge_values(dtype)[:-1]
    bits = values.view(f"i{dtype.itemsize}")
    integer = f"lw.Int{8 * dtype.itemsize}"
    assert_same(run(f"lw.bitcast(lw.cast(a, lw.{dtype}), {integer})", [values], bits.dtype), bits)
    assert_same(run(f"lw.bitcast(lw.cast(a, {integer}), lw.{dtype})", [bits], dtype.numpy), values)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_atomics_give_the_old_element_and_leave_the_new(dtype):
    old, operand = every_tuple(dtype, 2)
    a, b = loaded(old), loaded(operand)
    results = {"add": a + b, "exchange": b}
    results |= {name: ON_NUMBERS[f"{name}(a, b)"](a, b) for name in ("min", "max")}
    calls = {f"Old[i] = lw.atomic_{name}(X + i, Y[i])": new for name, new in results.items()}
    for name, result in zip(("sum", "min", "max"), ("add", "min", "max"), strict=True):
        calls[f"Old[i] = X[i]; lw.reduce_{name}(Y[i], X + i)"] = results[result]
    calls["Old[i] = lw.atomic_cas(X + i, 1, Y[i])"] = np.where(a == 1, b, a)
    for call, expected in calls.items():
        source = f"def update(X, Y, Old):\n    i = lw.program_id(0)\n    {call}"
        updated, returned = old.copy(), np.zeros_like(old)
        lw.kernel_from_source(source, {"lw": lw})[len(old)](updated, operand, returned)
        print(call)
        assert_same(returned, old)
        assert_same(updated, expected.astype(dtype.numpy))


def test_folds_go_from_the_first_element_up():
    @lw.kernel(math="strict")
    def fold(X, Out):
        block = X[lw.arange(100)]
        Out[0], Out[1], Out[2] = lw.sum(block), lw.max(block), lw.min(block)

    x, out = np.random.default_rng(0).standard_normal(100, np.float32), np.zeros(3, np.float32)
    fold[1](x, out)
    assert out.tolist() == [np.cumsum(x)[-1], x.max(), x.min()]


def test_ranges_run_as_in_python():
    @lw.kernel
    def walk(Out, start, stop, step):
        for k in range(start, stop, step):
            Out[0] += 1
            Out[1] = k

    top = 2**63 - 1
    cases = [*itertools.product([-3, 0, 8], [-4, 0, 9], [1, 3, -1, -2])]
    cases += [(top - 5, top, 3), (-top - 1, top, top), (top, -top - 1, -top - 1)]
    for bounds in cases:
        out = np.zeros(2, np.int64)
        walk[1](out, *bounds)
        assert out.tolist() == [len(range(*bounds)), [0, *range(*bounds)][-1]], bounds


def test_a_loop_may_swap_what_it_carries():
    @lw.kernel
    def rotate(X, turns):
        at = lw.arange(4)
        a, b, c = X[at], X[at + 4], X[at + 8]
        for _ in range(turns):
            a, b, c = b, c, a
        X[at], X[at + 4], X[at + 8] = a, b, c

    x = np.arange(12)
    rotate[1](x, 4)
    assert x.tolist() == np.roll(np.arange(12), -4).tolist()


@pytest.mark.parametrize(
    "view",
    [np.transpose, lambda x: x[::-1, 1:, ::2], lambda x: np.broadcast_to(x[:, :1], x.shape)],
)
def test_views_give_their_own_elements(view):
    @lw.kernel
    def gather(X, Flat, ByAxes):
        a, b, c = lw.program_id(0), lw.program_id(1), lw.program_id(2)
        at = (a * X.shape[1] + b) * X.shape[2] + c
        Flat[at] = lw.load(X + at)
        ByAxes[a, b, c] = X[a, b, c]

    x = view(np.arange(60, dtype=np.int16).reshape(3, 4, 5))
    flat, by_axes = np.zeros(x.size, np.int16), np.zeros(x.shape, np.int16)
    gather[x.shape](x, flat, by_axes)
    np.testing.assert_array_equal(flat, x.ravel())
    np.testing.assert_array_equal(by_axes, x)


def tree_sum(lanes):
    lanes = np.concatenate([lanes, np.zeros(32 - len(lanes), lanes.dtype)])
    while len(lanes) > 1:
        lanes = lanes[: len(lanes) // 2] + lanes[len(lanes) // 2 :]
    return lanes[0]


def test_sums_over_threads_add_in_the_specified_order():
    @lw.kernel(math="strict")
    def sums(X, Out):
        t = lw.local_id(0)
        Out[0, t], Out[1, t] = lw.simd_sum(X[t]), lw.group_sum(X[t])
        Out[2, t], Out[3, t] = lw.simd_max(X[t]), lw.group_min(X[t])

    x = np.random.default_rng(1).standard_normal(110, np.float32)
    out = np.zeros((4, 110), np.float32)
    sums[(1,), (110,)](x, out)
    groups = np.split(x, [32, 64, 96])
    partial = np.array([tree_sum(group) for group in groups])
    np.testing.assert_array_equal(out[0], np.repeat(partial, 32)[:110])
    np.testing.assert_array_equal(out[1], np.cumsum(partial)[-1])
    np.testing.assert_array_equal(out[2], np.repeat([group.max() for group in groups], 32)[:110])
    np.testing.assert_array_equal(out[3], x.min())


@pytest.mark.parametrize("n", [-1, 0, 3, 4, 31, 32, 2**63 - 1])
def test_a_shuffle_from_an_absent_lane_keeps_the_lanes_own_value(n):
    @lw.kernel
    def shuffle(Out, n):
        t = lw.local_id(0)
        if t % 3 != 0:
            Out[0, t] = lw.simd_broadcast(t, n)
            Out[1, t] = lw.simd_shuffle_down(t, n)
            Out[2, t] = lw.simd_shuffle_xor(t, n)

    out = np.zeros((3, 50), np.int64)
    shuffle[(1,), (50,)](out, n)
    present = [t for t in range(50) if t % 3 != 0]
    for t in present:
        lane = t % 32
        for row, source in enumerate([n, lane + n, lane ^ n]):
            is_there = 0 <= source < 32 and t - lane + source in present
            assert out[row, t] == (t - lane + source if is_there else t)


def test_lanes_meet_only_in_the_same_iteration_and_all_again_afterwards():
    @lw.kernel
    def count(Out):
        t = lw.local_id(0)
        for k in range(t % 5):
            for j in range(3):
                if (t + k + j) % 2 == 0:
                    Out[t, k * 3 + j] = lw.simd_sum(1)
        Out[t, 12] = lw.simd_sum(1)

    out, expected = np.zeros((32, 13), np.int64), np.zeros((32, 13), np.int64)
    count[(1,), (32,)](out)
    for k, j in itertools.product(range(4), range(3)):
        lanes = [t for t in range(32) if k < t % 5 and (t + k + j) % 2 == 0]
        expected[lanes, k * 3 + j] = len(lanes)
    expected[:, 12] = 32
    np.testing.assert_array_equal(out, expected)


def test_a_meeting_waits_for_a_lane_in_a_long_loop():
    @lw.kernel
    def late(Out):
        total = 0
        for _ in range(20_000 if lw.local_id(0) == 5 else 1):
            total += 1
        Out[lw.local_id(0)] = lw.simd_sum(total)

    out = np.zeros(32, np.int64)
    late[(1,), (32,)](out)
    assert set(out) == {20_031}


@pytest.mark.parametrize("dtype", [lw.Float16, lw.Float32, lw.Float64], ids=str)
def test_matrices_multiply_and_accumulate_in_order(dtype):
    held = lw.Float64 if dtype is lw.Float64 else lw.Float32

    @lw.kernel(math="strict")
    def multiply(A, B, Out):
        a = lw.simdgroup_matrix_load_device(A + lw.simd_group_id() * 8, 16)
        b = lw.simdgroup_matrix_load_device(B, 8)
        product = lw.simdgroup_mac(lw.simdgroup_matrix(0.5, held), a, b)
        lw.simdgroup_matrix_store_device(product, Out + lw.simd_group_id() * 64, 8)

    random = np.random.default_rng(2)
    a, b = (random.standard_normal((8, width)).astype(dtype.numpy) for width in (16, 8))
    out = np.zeros((2, 8, 8), dtype.numpy)
    multiply[(1,), (40,)](a, b, out)
    for group in range(2):
        expected = np.full((8, 8), 0.5, held.numpy)
        for k in range(8):
            expected += np.outer(loaded(a)[:, group * 8 + k], loaded(b)[k])
        assert_same(out[group], expected.astype(dtype.numpy))
