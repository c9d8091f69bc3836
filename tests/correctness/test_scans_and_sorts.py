"""Running sums, products, sorts and searches give NumPy's values, and PyTorch's gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from gradient_checks import check_with_differences, normal

DTYPES = "bool int8 uint16 int32 int64 uint64 float16 float32 float64".split()


def numbers(dtype, *shape):
    """With many ties, and the extremes of the type."""
    values = np.random.default_rng(shape).integers(-40, 40, shape).astype(dtype)
    if values.dtype.kind == "f":
        special = [np.nan, -0.0, np.inf, 0.0, -np.nan, -np.inf, np.finfo(dtype).smallest_subnormal]
    else:
        special = [] if dtype == "bool" else [np.iinfo(dtype).max, np.iinfo(dtype).min]
    for at, value in enumerate(special):
        values.flat[at :: 23 + at] = value
    return values


def falling_order(x, axis=-1):
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@pytest.mark.parametrize("shape", [(0,), (1,), (7, 1), (3, 0, 2), (5, 70, 3)])
def test_running_sums_and_products_along_each_axis(device, shape):
    x = normal(*shape)
    for axis in range(len(shape)):
        assert_allclose(lw.cumsum(x, axis), np.cumsum(x, axis), atol=1e-12)
        assert_allclose(lw.cumprod(x, axis), np.cumprod(x, axis))
        assert_allclose(lw.prod(x, axis), np.prod(x, axis))
    assert_allclose(lw.cumsum(x), np.cumsum(x), atol=1e-12)
    assert_allclose(lw.cumsum(x, 0, reverse=True), np.cumsum(x[::-1], 0)[::-1], atol=1e-12)
    assert lw.prod(x, keepdims=True).shape == (1,) * len(shape)


@pytest.mark.parametrize("dtype", DTYPES)
def test_running_sums_have_numpys_types(sim, dtype):
    x = np.arange(9).reshape(3, 3).astype(dtype)
    for ours, theirs in ((lw.cumsum, np.cumsum), (lw.cumprod, np.cumprod), (lw.prod, np.prod)):
        assert_array_equal(ours(x, 1), theirs(x, 1), strict=True)
    started = lw.cumulative_sum(x, axis=1, include_initial=True)
    assert_array_equal(started, np.pad(np.cumsum(x, 1), ((0, 0), (1, 0))), strict=True)


@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((2, 40_960), 1), ((33_000, 2), 0)])
def test_a_long_running_sum_is_accurate_and_never_falls(cpu, shape, axis):
    x = np.abs(normal(*shape)).astype("f") ** 8
    for function in (lw.cumsum, lw.fuse(lambda x, axis: lw.cumsum(x, axis))):
        sums = function(x, axis)
        assert_allclose(sums, np.cumsum(x.astype("d"), axis), rtol=2e-5)
        assert (np.diff(sums, axis=axis) >= 0).all()
    factors = 1 + normal(*shape) / 1000
    assert_allclose(lw.prod(factors, axis), np.prod(factors, axis))


@pytest.mark.parametrize("length", [0, 1, 37, 300])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_sort_is_stable(dtype, length):
    x = numbers(dtype, 3, length)
    assert_array_equal(lw.argsort(x), np.argsort(x, kind="stable"), strict=True)
    assert_array_equal(lw.argsort(x, descending=True), falling_order(x))


@pytest.mark.parametrize("shape", [(5,), (200,), (140, 3), (2, 9, 131)])
def test_a_sort_along_each_axis(device, shape):
    x = numbers("float32", *shape)
    for axis in range(len(shape)):
        values, order = lw.sort(x, dim=axis)
        assert_array_equal(order, np.argsort(x, axis, kind="stable"))
        assert values.tobytes() == np.take_along_axis(x, order, axis).tobytes()


@pytest.mark.parametrize(("length", "k"), [(9, 0), (9, 9), (300, 2), (5000, 7), (70_001, 3)])
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_topk_is_the_start_of_a_stable_sort(dtype, length, k):
    x = numbers(dtype, 2, length)
    x[1] = np.random.default_rng(0).permutation(length) // 2
    values, indices = lw.topk(x, k)
    assert_array_equal(indices, falling_order(x)[:, :k])
    assert_array_equal(values, np.take_along_axis(x, indices, 1))
    least = lw.fuse(lambda x: lw.topk(x, k, 0, largest=False).indices)(x.T)
    assert_array_equal(least, np.argsort(x.T, 0, kind="stable")[:k])


@pytest.mark.parametrize("length", [0, 1, 15, 16, 300])
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_and_isin(device, side, length):
    line, values = numbers("float32", length), numbers("float32", 4, 25)
    expected = np.searchsorted(np.sort(line), values, side)
    assert_array_equal(lw.searchsorted(np.sort(line), values, side=side), expected, strict=True)
    if side == "left":
        assert_array_equal(lw.searchsorted(line, values, sorter=np.argsort(line)), expected)
        assert_array_equal(lw.isin(values, line), np.isin(values, line))


@pytest.mark.parametrize("shape", [(0,), (1,), (4, 50)])
def test_unique_and_nonzero(device, shape):
    x = numbers("float32", *shape)
    for ours, theirs in zip(lw.unique_all(x), np.unique_all(x), strict=True):
        assert_array_equal(ours, theirs)
    assert_array_equal(lw.nonzero(x), np.nonzero(x))
    assert_array_equal(lw.count_nonzero(x, 0), np.count_nonzero(x, 0))


@pytest.mark.parametrize(
    "function",
    [lw.nonzero, lw.unique_values, lambda x: x[x > 0], lambda x: lw.repeat(x, x.astype(int))],
)
def test_a_shape_that_depends_on_the_data_cannot_be_fused(function):
    with pytest.raises(lw.CompileError, match="a shape that depends on the data"):
        lw.fuse(lambda x: function(x))(lw.ones(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: lw.cumsum(x, 1, reverse=True),
        lambda x: lw.cumprod(x * (abs(x) > 0.3), 0),
        lambda x: lw.prod(x[:, :4] * (abs(x[:, :4]) > 0.3), 1),
        lambda x: lw.sort(x * x, 1),
        lambda x: lw.sort(x, 0, descending=True),
        lambda x: lw.topk(x, 2).values,
        lambda x: lw.diff(x, 2, prepend=x[:, :1] ** 2, append=1.0),
    ],
)
def test_gradients(sim, function):
    for form in (function, lw.fuse(function)):
        check_with_differences(form, [normal(3, 140)])


def test_the_gradient_of_a_long_running_sum():
    check_with_differences(lambda x: lw.cumsum(x) / 1000, [normal(40_001)])


def test_a_scan_leaves_a_fused_functions_sizes_static(traces):
    running = lw.fuse(lambda x: lw.cumsum(x, 0))
    assert "size" not in running.compile(lw.ones((50, 3))).source("ir")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lw.topk(x, 4), "an axis of 3 has no 4 elements"),
        (lambda x: lw.argsort(x, 2), r"the shape \(2, 3\) has no axis 2"),
        (lambda x: lw.cumulative_sum(x), "needs axis="),
        (lambda x: lw.searchsorted(x, x), "needs one axis"),
        (lambda x: lw.prod(x, (0, -2)), "names an axis twice"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(lw.CompileError, match=message):
        call(lw.ones((2, 3)))
