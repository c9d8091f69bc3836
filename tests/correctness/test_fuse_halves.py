"""A fused half has extra precision, but not where it changes type or decides something."""

import numpy as np
import pytest

import lanewise as lw


def after_assignment(x):
    y = x * 1
    y[1:] = x[1:] * 1000
    return y == (x * 1000).astype(x.dtype), lw.isinf(y)


def in_chunks(x):
    y, found = x.copy(), lw.zeros(x.shape, lw.Bool)
    for _ in lw.chunks(0, 2):
        found[...] = lw.isinf(y)
        y *= 1000
    return found


FUNCTIONS = {
    "tests": lambda x: (lw.isinf(x * 1000), lw.isfinite(-(x * 1000)[::-1])),
    "comparison": lambda x: (x + 2048 == 2048, x + 2048 > x * 0 + 2048),
    "truth": lambda x: ((x * 1e-4).astype(lw.Bool), lw.where(x * 1e-4, 1, 2), lw.sign(x * 1e-4)),
    "casts": lambda x: tuple((x * 7).astype(to) for to in (lw.Float32, lw.Float64, lw.Int32)),
    "promotion": lambda x: ((x * 7) * lw.ones(5), lw.concat([x * 7, lw.ones(1)])),
    "argmax": lambda x: ((x[:4] + 2048).argmax(), (2048 * 2 - x[:4]).argmin()),
    "steps": lambda x: (lw.ceil(x + 2048), (x + 2048) % 2, (x + 2048) // 0.5),
    "sum": lambda x: x.sum().astype(lw.Float32),
    "assignment": after_assignment,
    "chunks": in_chunks,
}


@pytest.mark.parametrize("dtype", [lw.Float16, lw.BFloat16])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_half_is_rounded_before_it_matters(name, dtype):
    x = lw.tensor([1e-4, 0.3, 0.5, 0.7, 100.1]).astype(dtype)
    plain, fused = FUNCTIONS[name](x), lw.fuse(FUNCTIONS[name])(x)
    for got, expected in zip(
        *((each if type(each) is tuple else (each,)) for each in (fused, plain)), strict=True
    ):
        np.testing.assert_array_equal(
            got.astype(lw.Float64).numpy(), expected.astype(lw.Float64).numpy()
        )


def test_so_is_numpys():
    x = np.array([1, 100], np.float16)
    with np.errstate(over="ignore"):
        assert lw.fuse(lambda x: lw.isinf(x * 1000))(x).tolist() == [False, True]


@pytest.mark.parametrize("function", [lambda x: (x / 0) * 1e-9, lambda x: x * 1000 - x * 999])
def test_numpy_finds_a_half_invalid_by_its_rounded_operands(function):
    for each in (function, lw.fuse(function)):
        with np.errstate(all="ignore", invalid="raise"), pytest.raises(FloatingPointError):
            each(np.array([1, 100], np.float16))


def test_a_layer_keeps_its_own_intermediates():
    large, value = lw.full((1, 2), 300.0, lw.Float16), lw.ones((1, 2), lw.Float16)
    arrays = large, -large, value, lw.zeros((1, 1))
    assert lw.nn.attention(*arrays).numpy().tolist() == [[1, 1]]
    assert lw.fuse(lambda *all: lw.nn.attention(*all))(*arrays).numpy().tolist() == [[1, 1]]
