"""`lw.nn.conv2d` and its gradients in each of its forms, against a sum over the taps."""

import itertools
import os
import random

import numpy as np
import pytest

import lanewise as lw

_CASES = 200 if os.environ.get("LANEWISE_TEST_FULL") else 24


def by_taps(x, weight, seed_of, stride, padding, dilation, groups):
    """The result, the seed, and the two gradients."""
    margins = [(0, 0), (0, 0), *((each, each) for each in padding)]
    padded = np.pad(x, margins).reshape(
        x.shape[0], groups, x.shape[1] // groups, -1, x.shape[3] + 2 * padding[1]
    )
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    sides = list(zip(padded.shape[3:], weight.shape[2:], stride, dilation, strict=True))
    counts = [(length - (taps - 1) * gap - 1) // step + 1 for length, taps, step, gap in sides]
    seed = seed_of((x.shape[0], weight.shape[0], *counts))
    seeds = seed.reshape(x.shape[0], groups, -1, *counts)
    result, by_padded, by_filters = map(np.zeros_like, (seeds, padded, filters))
    for tap in itertools.product(*map(range, weight.shape[2:])):
        parts = zip(tap, dilation, stride, counts, strict=True)
        window = (
            ...,
            *(slice(at * gap, at * gap + (n - 1) * step + 1, step) for at, gap, step, n in parts),
        )
        result += np.einsum("ngchw,goc->ngohw", padded[window], filters[(..., *tap)])
        by_padded[window] += np.einsum("ngohw,goc->ngchw", seeds, filters[(..., *tap)])
        by_filters[(..., *tap)] = np.einsum("ngohw,ngchw->goc", seeds, padded[window])
    inside = (..., *(slice(at, at + n) for at, n in zip(padding, x.shape[2:], strict=True)))
    return (
        result.reshape(seed.shape),
        seed,
        by_padded[inside].reshape(x.shape),
        by_filters.reshape(weight.shape),
    )


def check(function, image, filters, **options):
    """Small whole numbers make every sum exact."""

    def draw(shape):
        return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(np.float32)

    arrays = draw(image), draw(filters)
    expected, seed, *gradients = by_taps(*arrays, draw, **options)
    leaves = [lw.tensor(each, requires_grad=True) for each in arrays]
    result = function(*leaves, **options)
    np.testing.assert_array_equal(result.numpy(), expected)
    result.backward(lw.tensor(seed))
    for leaf, wanted in zip(leaves, gradients, strict=True):
        np.testing.assert_array_equal(leaf.grad.numpy(), wanted)


def fresh():
    """With static sizes, until they change."""
    return lw.fuse(lambda x, weight, **options: lw.nn.conv2d(x, weight, **options))


def random_case(number):
    choose = random.Random(number).choice
    groups, taps = choose([1, 1, 2, 3]), [choose([1, 1, 2, 3, 5]) for _ in range(2)]
    options = {
        name: tuple(choose(values) for _ in range(2))
        for name, values in [
            ("stride", [1, 1, 2, 3, 5]),
            ("padding", [0, 0, 1, 2, 6]),
            ("dilation", [1, 1, 2, 3]),
        ]
    }
    sides = [
        max((count - 1) * gap + 1 - 2 * margin, 1) + choose([0, 1, 2, 5])
        for count, gap, margin in zip(taps, options["dilation"], options["padding"], strict=True)
    ]
    channels = choose([1, 2, 5])
    image = choose([1, 2, 3]), groups * channels, *sides
    return image, (groups * choose([1, 3]), channels, *taps), options | {"groups": groups}


@pytest.mark.parametrize("number", range(_CASES))
@pytest.mark.parametrize("name", ["cpu", "sim"])
def test_random_convolutions_read_only_what_exists(name, number):
    (batch, channels, height, width), filters, options = random_case(number)
    function = fresh()
    with lw.device(name):
        check(function, (batch, channels, height, width), filters, **options)
        if number % 3 == 0:  # Its sizes become dynamic.
            check(function, (batch + 1, channels, height + 3, width + 2), filters, **options)
            check(function, (batch + 2, channels, height + 2, width + 7), filters, **options)


@pytest.mark.parametrize("number", range(_CASES // 2))
@pytest.mark.parametrize("name", ["cpu", "sim"])
def test_random_depthwise_convolutions(name, number):
    (batch, channels, height, width), (*_, down, across), options = random_case(number)
    options["groups"] = channels
    filters = channels, 1, down, max(across, 2)
    function, width = fresh(), width + 3 + 9 * options["stride"][1]
    with lw.device(name):
        for more in range(1 if number % 3 else 3):
            check(function, (batch, channels, height + 4 + more, width + more), filters, **options)


@pytest.mark.parametrize(
    ("image", "filters", "stride", "padding"),
    [
        ((2, 3, 5, 200), (4, 3, 3, 3), 2, 1),  # Long rows.
        ((2, 4, 25, 23), (20, 4, 3, 3), 1, 1),  # An image at a time.
        ((3, 128, 5, 4), (9, 128, 3, 3), 2, 1),  # Compact windows.
        ((3, 20, 5, 4), (9, 20, 1, 1), 1, 0),
        ((2, 20, 11, 12), (9, 20, 1, 1), 1, 0),
        ((2, 3, 16, 24), (9, 3, 8, 8), 8, 0),  # Too many phases.
    ],
)
def test_each_form(cpu, image, filters, stride, padding):
    options = {"stride": (stride,) * 2, "padding": (padding,) * 2, "dilation": (1, 1), "groups": 1}
    check(fresh(), image, filters, **options)


def test_the_gradient_sees_the_input_as_it_was(device):
    def overwriting(x, weight, **options):
        own = x * 1
        own[0] += 0
        result = lw.nn.conv2d(own, weight, **options)
        own[0] = 9
        return result + 0 * own.sum()

    def in_chunks(x, weight, **options):
        result = lw.zeros((3, 2, 4, 5))
        for start, rows in lw.chunks(0, 3, sizes=[2]):
            result[start : start + rows] = lw.nn.conv2d(x[start : start + rows], weight, **options)
        return result

    options = {"stride": (1, 1), "padding": (1, 1), "dilation": (1, 1), "groups": 1}
    for function in (overwriting, in_chunks):
        check(lw.fuse(function), (3, 2, 4, 5), (2, 2, 3, 3), **options)


@pytest.mark.parametrize(
    ("image", "filters"),
    [
        ((0, 2, 4, 4), (3, 2, 3, 3)),
        ((2, 0, 4, 4), (3, 0, 3, 3)),
        ((2, 2, 4, 4), (0, 2, 3, 3)),
        ((2, 2, 0, 4), (3, 2, 2, 2)),
    ],
)
def test_empty_arrays_give_zeros(device, image, filters):
    leaves = [
        lw.tensor(np.ones(shape, np.float32), requires_grad=True) for shape in (image, filters)
    ]
    result = fresh()(*leaves, padding=1)
    result.sum().backward()
    assert result.shape[:2] == (image[0], filters[0])
    assert not any(each.numpy().any() for each in (result, *(leaf.grad for leaf in leaves)))


def test_a_pixel_that_no_result_reads_does_not_reach_the_gradient(device):
    x, weight = np.ones((1, 1, 8, 8), np.float32), lw.ones((1, 1, 3, 3))
    x[..., -1, :] = x[..., -1] = np.nan
    x = lw.tensor(x)
    assert (lw.grad(lambda w: lw.nn.conv2d(x, w, stride=2).sum())(weight) == 9).all()


@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize(
    ("image", "filters", "stride"),
    [
        ((2, 2, 9, 8), (3, 2, 3, 3), 1),
        ((1, 2, 9, 8), (5, 2, 3, 3), 2),
        ((2, 128, 4, 4), (2, 128, 3, 3), 1),
        ((2, 3, 9, 12), (3, 1, 3, 3), 1),
        ((1, 3, 9, 21), (3, 1, 3, 3), 2),
    ],
)
def test_a_weight_that_is_not_finite_reaches_only_the_pixels_that_it_reads(
    device, odd, image, filters, stride
):
    rng = np.random.default_rng(0)
    x, weight = (rng.standard_normal(shape, np.float32) for shape in (image, filters))
    weight[1, 1 % filters[1], 0, 2] = odd
    groups = image[1] // filters[1]
    with np.errstate(invalid="ignore"):
        _, seed, expected, _ = by_taps(
            x,
            weight,
            lambda shape: rng.standard_normal(shape, np.float32),
            (stride,) * 2,
            (1, 1),
            (1, 1),
            groups,
        )
    assert np.isfinite(expected[:, 1]).any()
    leaf = lw.tensor(x, requires_grad=True)
    lw.nn.conv2d(leaf, lw.tensor(weight), stride=stride, padding=1, groups=groups).backward(
        lw.tensor(seed)
    )
    np.testing.assert_allclose(leaf.grad.numpy(), expected, atol=1e-4)


def test_a_filter_as_wide_as_the_image_computes_only_its_results():
    compiled = fresh().compile(
        lw.ones((8, 1, 56, 300), device="cpu"), lw.ones((16, 1, 3, 300), device="cpu")
    )
    assert len(compiled.kernels) == 1


def test_the_filters_may_differ_by_chunk(device):
    @lw.fuse
    def growing(x, weight):
        total = lw.zeros(())
        for start, _ in lw.chunks(0, 3):
            total += lw.nn.conv2d(x, weight[: start + 1], padding=1).sum()
        return total

    assert growing(lw.ones((2, 2, 4, 4)), lw.ones((3, 2, 3, 3))).item() == 6 * 2 * 2 * 100
