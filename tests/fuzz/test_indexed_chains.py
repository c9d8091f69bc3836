"""Random chains of scans, sorts, gathers, scatters and draws through views, against NumPy."""

import math
import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw
from gradient_checks import check_with_differences, normal

CASES = 400 if os.environ.get("LANEWISE_TEST_FULL") == "1" else 24
SHAPES = [(5, 4, 3), (2, 19, 3), (140, 2), (3, 1, 37), (33,)]


def random_step(choose, xp, x, draw):
    shape = [int(size) for size in x.shape]
    axis = choose.randrange(x.ndim)
    length, before = shape[axis], (slice(None),) * axis

    def indices(*sizes, extent=length):
        found = np.reshape(choose.choices(range(-extent, extent), k=math.prod(sizes)), sizes)
        return found if xp is np else lw.tensor(found)

    match choose.randrange(13):
        case 0:
            return xp.permute_dims(x, choose.sample(range(x.ndim), x.ndim))
        case 1:
            return x[(*before, slice(choose.randrange(length), None, choose.choice([1, 2, -1])))]
        case 2:
            return xp.cumsum(x, axis) / length**0.5
        case 3:
            return xp.cumprod(1 + xp.sin(x) / length, axis)
        case 4:
            return xp.sort(x, axis) + xp.prod(xp.cos(x / length), axis, keepdims=True)
        case 5:
            return x[(*before, indices(choose.randrange(1, 22)))] * 1.5
        case 6:
            return xp.take_along_axis(xp.sin(x), indices(*shape), axis)
        case 7:
            y, key = xp.sin(x), (*before, indices(7))
            view = xp.flip(y, choose.randrange(x.ndim))
            view[key] = y[(*before, indices(7))] * 2 - x[key]
            return y + view
        case 8 if x.ndim > 1:
            y = x * 0.5
            key = indices(4, 1, extent=shape[0]), ..., indices(3, extent=shape[-1])
            y[key] += x[key] ** 2 / 4
            return y
        case 9:
            places = indices(*shape)
            if xp is lw:
                return lw.scatter_add(x, axis, places, lw.sin(x))
            key, y = list(np.indices(shape)), x.copy()
            key[axis] = places
            np.add.at(y, tuple(key), np.sin(x))
            return y
        case 10:
            return x - xp.roll(x, choose.randrange(-9, 9), axis) * draw(shape)
        case 11 if length < 30:
            widths = [(1, 2) if at == axis else (0, 0) for at in range(x.ndim)]
            return xp.pad(x, widths, choose.choice(["constant", "edge", "reflect", "wrap"]))
    return xp.tanh(x + x.mean(axis, keepdims=True))


@pytest.mark.parametrize("seed", range(CASES))
@pytest.mark.parametrize("device", ["sim", "cpu"], indirect=True)
def test_a_random_chain(device, seed):
    def chain(x, xp=lw):
        def draw(shape):
            drawn = lw.random.uniform(shape, dtype=lw.Float64)
            return drawn.numpy() if xp is np else drawn

        choose = random.Random(seed)
        for _ in range(5):
            x = random_step(choose, xp, x, draw)
        return x

    def seeded(function):
        return lambda *arguments: lw.random.seed(seed) or function(*arguments)

    fused = lw.fuse(chain)
    shape = SHAPES[seed % len(SHAPES)]
    # A second shape makes the sizes symbols until Python asks for them.
    for function, x in (
        (chain, normal(*shape)),
        (fused, normal(*shape)),
        (fused, normal(*shape[::-1])),
    ):
        assert_allclose(seeded(function)(lw.tensor(x)).numpy(), seeded(chain)(x, np), atol=1e-9)
        check_with_differences(seeded(function), [x], step=1e-7, tolerance=1e-4)
