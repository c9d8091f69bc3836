"""Subscripts that hold arrays and masks, and scatters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
import optional
from gradient_checks import check_with_differences, leaf, normal

ROWS, PAIRS = np.array([2, 0, -1, 2]), np.array([[1], [-2]], np.int8)
ALL = slice(None)
KEYS = [
    ROWS,
    [1, 1],
    [],
    (ALL, ROWS),
    (..., PAIRS),
    (ROWS, PAIRS),
    (ALL, ROWS, PAIRS),
    (ROWS, ALL, PAIRS),
    (1, ALL, ROWS),
    (ALL, 1, ROWS),
    (ROWS, None, PAIRS),
    (ALL, ROWS, ..., PAIRS),
    (None, slice(None, None, -2), np.array([0, 3], np.uint64)),
    (ROWS, ROWS, ROWS),
    [True, False, True],
    (ALL, [True, False, True, True], [0, 4, 1]),
    (True, 1),
    False,
]
MASKS = [
    lambda x: x > 0,
    lambda x: x > 9,
    lambda x: x[..., 0] > 0,
    lambda x: (ALL, x[0] > 0),
    lambda x: (x[:, 0, 0] > 0, ..., 2),
]


def on_device(key):
    parts = key if isinstance(key, tuple) else (key,)
    return tuple(lw.tensor(each) if isinstance(each, np.ndarray) else each for each in parts)


def assign(x, key, value):
    x[key] = value


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_reading_is_numpys(sim, key):
    x = normal(3, 4, 5)
    assert_array_equal(lw.tensor(x)[on_device(key)].numpy(), x[key], strict=True)
    assert_array_equal(lw.fuse(lambda x, key: x[key])(x, key), x[key], strict=True)
    assert_array_equal(lw.fuse(lambda x: (x * 2)[key])(lw.tensor(x)).numpy(), 2 * x[key])


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_assigning_is_numpys(key):
    x = normal(3, 4, 5)
    for value in (7, normal(*x[key].shape), normal(*x[key].shape[-1:], seed=1)):
        expected, ours, fused = x.copy(), lw.tensor(x), x.copy()
        expected[key] = ours[on_device(key)] = value
        lw.fuse(assign)(fused, key, value)
        assert_array_equal(ours.numpy(), expected)
        assert_array_equal(fused, expected)


@pytest.mark.parametrize("find", MASKS)
def test_masks(device, find):
    x = normal(3, 4, 5)
    key, ours, fused = find(x), lw.tensor(x), lw.tensor(x)
    assert_array_equal(ours[find(ours)].numpy(), x[key], strict=True)
    lw.fuse(lambda x: assign(x, find(x), -1.5))(fused)
    assert_array_equal(fused.numpy()[key], -1.5)
    assert (fused.numpy() != x).sum() == x[key].size
    x[key] = ours[key] = normal(*x[key].shape)
    x[key] *= 2
    ours[key] *= 2
    assert_array_equal(ours.numpy(), x)


def test_a_source_may_overlap_its_target(device):
    def shuffle(x, order):
        x[order] = x[::-1]
        order[order] = order[::-1] // 2

    order = np.random.default_rng(0).permutation(50)
    expected = np.arange(50.0), order.copy()
    shuffle(*expected)
    for function in (shuffle, lw.fuse(shuffle)):
        arrays = lw.tensor(np.arange(50.0)), lw.tensor(order)
        function(*arrays)
        assert_array_equal(np.stack(arrays), np.stack(expected))


@pytest.mark.parametrize("key", [[0, 1, 3], [0, -4], ([0, 0], [1, 4]), ([1, 0], [-5, 0])], ids=str)
def test_an_index_out_of_range_writes_nothing(device, key):
    x = lw.zeros((3, 4))
    with pytest.raises(lw.BoundsError):
        x[key].numpy()
    with pytest.raises(lw.BoundsError):
        x[key] = 1
        lw.sync()
    assert not x.numpy().any()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (np.ones(2), "holds integers or bools, not float64"),
        (np.ones(2, bool), r"a mask of shape \(2,\) does not suit axes of \(3,\)"),
        (([0, 1], [0, 1, 2]), "do not broadcast"),
        (([0], [0], [0]), "3 indices are too many"),
    ],
)
def test_a_bad_subscript_is_named(key, message):
    with pytest.raises(IndexError, match=message):
        lw.zeros((3, 4))[key]


def test_a_fused_function_follows_pytorchs_placing_of_ints():
    torch = optional.require("torch")
    x, rows = torch.tensor(normal(3, 4, 5), requires_grad=True), torch.tensor([0, 2])

    def pick(x, rows):
        return x[1, :, rows]

    with pytest.raises(lw.CompileError, match="in two steps"):
        lw.fuse(lambda x, rows: x[rows[0], :, rows])(x, rows)
    ours, theirs = lw.fuse(pick)(x, rows), pick(x, rows)
    assert torch.equal(ours, theirs)
    assert torch.equal(*(torch.autograd.grad(each.sum(), x)[0] for each in (ours, theirs)))


def test_a_row_that_an_array_picks_is_not_taken_for_a_copy():
    @lw.fuse
    def clear(x):
        row = x[x.sum(1).argmax()]
        row[0] = 0

    with pytest.raises(lw.CompileError, match="may share memory"):
        clear(normal(3, 4))


@pytest.mark.parametrize("axis", [0, 1])
def test_colliding_additions_are_in_order(device, axis):
    x, values = normal(30, 30).astype("f"), (normal(90, 90) ** 9).astype("f")
    index = np.random.default_rng(0).integers(-30, 30, (90, 20))
    index = index if axis == 0 else index.T
    key = list(np.indices(index.shape))
    added, stored, terms = x.copy(), x.copy(), values[tuple(key)]
    key[axis] = index
    np.add.at(added, tuple(key), terms)
    stored[tuple(key)] = terms
    assert_array_equal(lw.scatter_add(x, axis, index, values), added)
    assert_array_equal(lw.scatter(x, axis, index, values), stored)
    slices, added = np.moveaxis(values[:, :30], 0, axis), x.copy()
    np.add.at(added, (ALL,) * axis + (index.flat[:90],), slices)
    assert_array_equal(lw.index_add(x, axis, index.flat[:90], slices), added)


def _assigned(x, values):
    y = lw.sin(x)
    y[[3, 19, 3], 1:] = values[:3, 1:] * y[:3, 1:].copy()
    y[y > 0.9] = values[0, 0]
    return y


def _in_chunks(x, values):
    total = lw.zeros(4, lw.Float64)
    for start, _ in lw.chunks(0, 5):
        total[...] = lw.sin(total.copy()) + x[lw.tensor(INDEX)[start]].sum(0) * values[start]
    return total


INDEX = np.random.default_rng(1).integers(-20, 20, (5, 4))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, values: (x * 2)[INDEX[:, 0]] * values,
        lambda x, values: x.T[:, INDEX] * values,
        lambda x, values: lw.broadcast_to(x, (2, 20, 4))[:, INDEX, INDEX % 4] * values,
        lambda x, values: lw.take_along_axis(x[:, :1], INDEX, 0) * values,
        lambda x, values: lw.scatter_add(x * x, 0, INDEX, values) ** 2,
        lambda x, values: lw.scatter(x, 0, INDEX // 8, values) ** 2,
        lambda x, values: lw.index_add(x, 0, INDEX[:, 0] // 8, values) ** 2,
        _assigned,
        _in_chunks,
    ],
)
def test_gradients(sim, function):
    for form in (function, lw.fuse(function)):
        check_with_differences(form, [normal(20, 4), normal(5, 4)])


def test_the_gradient_of_a_mask():
    x = leaf(normal(4, 5))
    (x[x > 0] ** 2).sum().backward()
    assert_allclose(x.grad.numpy(), 2 * np.maximum(normal(4, 5), 0))


def test_the_gradient_of_a_take_from_a_computed_table_is_linear(sim):
    def operations(rows):
        x, index = leaf(normal(rows, 2)), lw.tensor(np.arange(rows)[::-1].copy())
        loss = lw.fuse(lambda x, index: (lw.take(x * 2, index, axis=0) ** 2).sum())(x, index)
        with lw.OperationCounts() as counts:
            loss.backward()
        return counts.float_operations

    assert operations(400) < 12 * operations(40)


def test_a_tensor_of_one_integer_gives_a_view():
    x = lw.zeros((2, 3))
    for number in lw.tensor([1, 1]):
        row = x[number]
        row += 1
    assert x.numpy().tolist() == [[0] * 3, [2] * 3]


@pytest.mark.parametrize("width", [1, 3])
def test_a_gpus_thread_that_goes_on_after_a_bad_index_stores_nothing(width):
    if not lw.device_count("opencl"):
        optional.unavailable("PoCL", "apt-get install pocl-opencl-icd")
    x, index = lw.zeros((4, 6), device="opencl"), lw.tensor([0] * 299 + [9], device="opencl")
    with pytest.raises(lw.BoundsError):
        lw.fuse(lambda x, index: assign(x[:, :width], (ALL, index), 1))(x, index)
        x.device.sync()
    assert not x.numpy().any()
