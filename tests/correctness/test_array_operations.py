"""Each operation on tensors, against NumPy."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import compilations
import lanewise as lw
from lanewise._values.dtypes import BY_CODE, OF_ML_DTYPES

FLOATS = np.array([-2.5, -1, -0.0, 0.3, 0.5, 1, 7, np.inf, np.nan], np.float32)
INTEGERS = np.array([-7, -2, -1, 0, 1, 2, 3, 5, 100], np.int32)
UNARY = """abs negative positive square sign ceil floor round trunc exp exp2 log log2 log10 sqrt sin
cos tan asin acos atan sinh cosh tanh isnan isinf isfinite logical_not""".split()
BINARY = """add subtract multiply divide floor_divide remainder maximum minimum equal not_equal less
less_equal greater greater_equal logical_and logical_or logical_xor atan2 copysign fmod""".split()
ON_BITS = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift".split()
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift".split()

pytestmark = pytest.mark.usefixtures("special_values")


def assert_agrees(result, expected):
    assert isinstance(result, lw.Tensor)
    assert_allclose(result.numpy(), np.asarray(expected), rtol=2e-6, strict=True)


@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize("x", [FLOATS, INTEGERS], ids=["floats", "integers"])
def test_a_function_of_one_array(sim, name, x):
    assert_agrees(getattr(lw, name)(lw.tensor(x)), getattr(np, name)(x))


@pytest.mark.parametrize("name", BINARY + ON_BITS)
def test_a_function_of_two_arrays_broadcasts(sim, name):
    for x in [np.abs(INTEGERS) % 9] if name in ON_BITS else [FLOATS, INTEGERS[INTEGERS != 0]]:
        result = getattr(lw, name)(lw.tensor(x[:, None]), lw.tensor(x))
        assert_agrees(result, getattr(np, name)(x[:, None], x))


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_takes_a_number_or_an_array_on_either_side(sim, name):
    apply, x = getattr(operator, name), np.array([1, 2, 3], np.int16)
    for other in (2, x[::-1]):
        assert_agrees(apply(lw.tensor(x), other), apply(x, other))
        assert_agrees(apply(other, lw.tensor(x)), apply(other, x))


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_in_place_changes_the_tensor_that_a_view_shows(sim, name):
    apply = getattr(operator, f"i{name.rstrip('_')}")
    expected = np.arange(1, 7, dtype=np.float32 if name == "truediv" else np.int32)
    tensor = lw.tensor(expected)
    view = tensor[::2]
    assert apply(view, 2) is view
    apply(expected[::2], 2)
    assert_agrees(tensor, expected)


def test_the_math_that_numpy_lacks(sim):
    x = lw.tensor(FLOATS)
    assert_agrees(lw.rsqrt(x), 1 / np.sqrt(FLOATS))
    assert_agrees(lw.sigmoid(x), 1 / (1 + np.exp(-FLOATS)))
    assert_agrees(lw.fma(x, 2, x), FLOATS * 3)
    assert_agrees(lw.clamp(x, -1, 0.5), FLOATS.clip(-1, 0.5))
    assert_agrees(lw.clip(x, max=0.5), FLOATS.clip(None, 0.5))
    assert_agrees(lw.step(0.5, x), (~(FLOATS < 0.5)).astype(np.float32))
    assert_agrees(lw.max(x, 0.0), np.maximum(FLOATS, 0))
    assert_agrees(lw.erf(lw.tensor([1.0])), np.float32([0.8427008]))
    for exponent in (2, 3, 0.5, -1, 1.5):
        assert_agrees(x**exponent, FLOATS**exponent)


def test_result_types_are_numpys(sim):
    dtypes = [each for each in BY_CODE if each not in OF_ML_DTYPES]
    for first in dtypes:
        for second in dtypes:
            result = lw.ones(1, first) + lw.ones(1, second)
            assert result.dtype.numpy == np.result_type(first.numpy, second.numpy)
    assert (lw.ones(1, lw.BFloat16) * 2.5).dtype is lw.BFloat16
    assert (lw.ones(1, lw.BFloat16) * lw.ones(1, lw.Float16)).dtype is lw.Float32


def test_numbers_keep_all_their_digits(sim):
    assert (lw.zeros(1, lw.Float64) + 0.1).item() == 0.1
    assert (lw.zeros(1, lw.UInt64) + (2**64 - 1)).item() == 2**64 - 1
    assert (lw.zeros(1, lw.Int64) + (2**63 - 1)).item() == 2**63 - 1
    assert (lw.ones(1) * 2**70).item() == 2.0**70
    assert (lw.ones(1, lw.UInt8) < 300).item() is True


@pytest.mark.parametrize("name", "sum mean max min var std argmax argmin any all".split())
def test_a_reduction_takes_any_axes(sim, name):
    x = np.random.default_rng(0).integers(0, 4, (3, 4, 5)).astype(np.float32)
    for axis in [None, 1, -1] + ([] if name.startswith("arg") else [(0, 2), ()]):
        assert_agrees(getattr(lw.tensor(x), name)(axis), getattr(x, name)(axis))
        result = getattr(lw, name)(lw.tensor(x), axis=axis, keepdims=True)
        assert_agrees(result, getattr(x, name)(axis, keepdims=True))


@pytest.mark.parametrize("position", range(3))
def test_a_nan_wins_a_reduction(device, position):
    x = np.float32([1, 2, 3])
    x[position] = np.nan
    assert np.isnan(lw.tensor(x).max().item())
    assert lw.tensor(x).argmin().item() == position


def test_long_sums_are_as_accurate_as_numpys(cpu):
    x = np.random.default_rng(0).random(1 << 22, np.float32) + 1
    exact = x.sum(dtype=np.float64)
    assert abs(lw.tensor(x).sum().item() - exact) <= max(abs(x.sum() - exact), 1e-7 * exact)
    assert lw.ones(10_000, lw.Float16).sum().item() == 10_000


@pytest.mark.parametrize(
    ("left", "right"),
    [((5,), (5,)), ((3, 5), (5,)), ((5,), (2, 5, 4)), ((2, 1, 3, 5), (4, 5, 17)), ((3, 0), (0, 2))],
    ids=str,
)
def test_matmul_takes_vectors_and_batches(device, left, right):
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, shape).astype(np.float32) for shape in (left, right))
    assert_agrees(lw.tensor(a) @ lw.tensor(b), a @ b)


def test_a_transposed_operand_is_read_in_place(device):
    a = np.arange(35, dtype=np.float32).reshape(5, 7)
    assert_agrees(lw.tensor(a) @ lw.tensor(a).T, a @ a.T)
    assert_agrees(lw.tensor(a).T + 1, a.T + 1)


def test_joining_taking_and_broadcasting(device):
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    x, indices = lw.tensor(a), np.array([[2, -1], [0, 0]])
    assert_agrees(lw.concat([x, x[:, :1], x[:, :0]], axis=1), np.hstack([a, a[:, :1]]))
    assert_agrees(lw.concat((x, x), axis=None), np.concatenate((a, a), axis=None))
    assert_agrees(lw.stack([x, x * 2], axis=-1), np.stack([a, a * 2], axis=-1))
    assert_agrees(lw.take(x, indices, axis=1), a.take(indices, axis=1))
    assert_agrees(lw.take(x, indices), a.take(indices))
    assert_agrees(lw.where(x > 2, x, -1), np.where(a > 2, a, -1))
    assert_agrees(lw.broadcast_to(x[0], (4, 3)) + 1, np.broadcast_to(a[0], (4, 3)) + 1)
    assert_agrees(lw.squeeze(lw.expand_dims(lw.permute_dims(x, (1, 0)), 1), 1), a.T)
    assert_agrees(lw.reshape(x, (3, 2)).mT, a.reshape(3, 2).T)


@pytest.mark.parametrize("bounds", [(5,), (2, 9, 3), (9, 2, -2), (0.5, 2, 0.25), (3, 1)], ids=str)
def test_arange_counts_as_numpys_does(sim, bounds):
    assert_agrees(lw.arange(*bounds), np.arange(*bounds, dtype=np.float32))
    assert lw.arange(*bounds, dtype=lw.Int16, device="cpu").device == "cpu"


def test_an_output_that_overlaps_an_input_gives_numpys_result(device):
    def shuffle(x):
        x[1:] += x[:-1]
        x[...] = x[::-1]
        x += x.T
        x -= x[0]
        x @= x

    expected = np.arange(400.0).reshape(20, 20)
    eager, fused = lw.tensor(expected), lw.tensor(expected)
    shuffle(expected), shuffle(eager), lw.fuse(shuffle)(fused)
    assert_array_equal(eager, expected)
    assert_array_equal(fused, expected)


def test_no_new_size_or_number_compiles_an_operation_again():
    def work(rows, columns):
        x = lw.full((rows, columns), 2, lw.Int16)
        assert ((x * rows + x[0]).sum(0).max() - columns).item() == 2 * rows * (rows + 1) - columns
        y = lw.ones((rows, columns))
        assert (y @ y.T * float(rows)).mean().item() == pytest.approx(rows * columns)

    with lw.device("cpu"):
        work(2, 3)
        with compilations.counted() as loads:
            for rows, columns in ((3, 2), (7, 7), (17, 100), (100, 1025), (4, 3)):
                work(rows, columns)
    assert loads.call_count == 0


def test_a_tensor_is_hashed_by_identity_and_unequal_to_other_things(sim):
    x = lw.zeros(2)
    assert {x: 1}[x] == 1
    assert (x == None) is False  # noqa: E711
    assert (x != "text") is True


def test_numpys_own_functions_still_take_a_tensor(sim):
    x = lw.tensor([1.0, 2.0])
    assert (np.sum(x), np.mean(x), np.all(x), np.argmax(x)) == (3, 1.5, True, 1)
    assert type(np.concatenate([x, x])) is type(np.exp(x)) is np.ndarray


def test_a_long_sum_of_dynamic_length_is_shared_among_programs():
    x = lw.ones(1 << 18, device="cpu")
    with lw.profile() as profile:
        assert x.sum().item() == x.size
    assert profile.launches[0].grid[0] > 1
