"""Random chains of views, assignments and operations, whose gradients must match differences."""

import os
import random

import pytest

import lanewise as lw
from gradient_checks import check_with_differences, normal

CASES = 1000 if os.environ.get("LANEWISE_TEST_FULL") == "1" else 40


def random_slices(choose, shape):
    def random_slice(size):
        start = choose.randrange(size)
        return slice(start, None, choose.choice([1, 1, 2, -1, -2]))

    return tuple(random_slice(size) if choose.random() < 0.5 else slice(None) for size in shape)


def random_step(choose, x):
    shape = [int(size) for size in x.shape]
    size = int(x.size)
    match choose.randrange(9):
        case 0:
            return x.permute(choose.sample(range(x.ndim), x.ndim))
        case 1 | 2:
            rows = choose.choice([each for each in range(1, size + 1) if size % each == 0])
            return x.reshape(rows, -1)
        case 3:
            return x[random_slices(choose, shape)]
        case 4 if size < 40:
            return lw.broadcast_to(x[..., None], (*shape, choose.choice([2, 3])))
        case 5:
            return x + lw.sin(x).sum(choose.randrange(x.ndim), keepdims=True)
        case 6:
            y = lw.sin(x)
            for _ in range(2):
                part = random_slices(choose, shape)
                y[part] = +y[part][::-1] * x[part] + y.mean()
            return y
        case 7 if size < 40:
            return lw.concat([x, x[::-1] * 2], choose.randrange(x.ndim))
    return x * x[::-1]


@pytest.mark.parametrize("seed", range(CASES))
def test_a_random_chain(sim, seed):
    def chain(x):
        choose = random.Random(seed)
        for _ in range(6):
            x = random_step(choose, x)
        return x

    fused = lw.fuse(chain)
    for function in (chain, fused):
        check_with_differences(function, [normal(2, 3, 4) / 2])
    # A second shape makes the sizes symbols until Python asks for them.
    check_with_differences(fused, [normal(3, 2, 5) / 2])
