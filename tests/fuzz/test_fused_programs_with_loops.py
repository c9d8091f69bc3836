"""Random fused functions with loops and assignments give exactly what NumPy gives.

Every value is a small whole number, so no order of evaluation rounds.
"""

import contextlib
import os
import random

import numpy as np
import pytest

import lanewise as lw

SEEDS = range(1500 if os.environ.get("LANEWISE_TEST_FULL") else 12)
SIZES = (1, 2, 3, 4, 6, 10, 16, 33, 64, 70)
MAX_ELEMENTS = 30_000


def numpy_chunks(start, stop, sizes):
    for size in sorted({*sizes, 1}, reverse=True):
        while start + size <= stop:
            yield start, size
            start += size


class Choices:
    """Those of `random.Random`, from numbers drawn before a loop whose body may draw none."""

    def __init__(self, draws):
        self.random = iter(draws).__next__

    def randrange(self, *bounds):
        return self.choice(range(*bounds))

    def choice(self, options):
        return options[int(self.random() * len(options))]

    def sample(self, options, count):
        return sorted(options, key=lambda _: self.random())[:count]


def pick(choices, pool):
    """Prefers recent values, so that chains form."""
    return pool[-1 - min(choices.randrange(len(pool)), choices.randrange(len(pool)))]


def add_value(library, choices, pool):
    x, y = pick(choices, pool), pick(choices, pool)
    if x.ndim == 0:
        return
    axis = choices.randrange(x.ndim)
    order = choices.sample(range(x.ndim), x.ndim)
    count = choices.randrange(1, 5)
    window = (slice(None),) * axis + (slice(count - 1, None, choices.choice((1, 1, 2, -1))),)
    keep = choices.random() < 0.6
    operations = (
        lambda: x.transpose(order),
        lambda: x.reshape(-1, count),
        lambda: x[window],
        lambda: x.sum(axis, keepdims=keep) % 5,
        lambda: x.sum() % 3,
        lambda: x - x.max(axis, keepdims=True),
        lambda: x.argmax(axis, keepdims=keep) % 5,
        lambda: x @ y % 7,
        lambda: x @ (x.mT if x.ndim > 1 else x) % 7,
        lambda: library.concat([x, y], axis=axis),
        lambda: library.take(x, (y % 2).astype(np.int32), axis=axis) if x.shape[axis] > 1 else x,
        lambda: x * y % 7,
        lambda: library.where(x > y, x - y, y + 1) % 9,
    )
    operation = choices.choice(operations)
    if int(x.size) * int(y.size) > MAX_ELEMENTS**1.5:
        return
    # What the shapes refuse is left out.
    with contextlib.suppress(ValueError):
        value = operation().astype(x.dtype)
        if value.size < MAX_ELEMENTS and value.ndim < 6:
            pool.append(value)


def assign_some_value(choices, target, pool):
    for _ in range(6):
        value = pick(choices, pool)
        with contextlib.suppress(ValueError):
            if value.ndim <= target.ndim:
                target[...] = value
                return


def run_program(library, seed, arguments):
    choices = random.Random(seed)
    chunks = numpy_chunks if library is np else lw.chunks
    pool = list(arguments)
    for _ in range(choices.randrange(2, 9)):
        kind = choices.randrange(6)
        if kind == 0:
            assign_some_value(choices, choices.choice(arguments), pool)
        elif kind > 1:
            add_value(library, choices, pool)
        else:
            body = random.Random(choices.random())
            draws = [body.random() for _ in range(200)]
            sizes = [choices.choice((2, 4, 16)), choices.choice((3, 8))]
            for start, rows in chunks(0, arguments[0].shape[0], sizes=sizes):
                in_body = Choices(draws)
                windows = [argument[start : start + rows] for argument in arguments]
                visible = pool + windows
                for _ in range(in_body.randrange(1, 6)):
                    add_value(library, in_body, visible)
                assign_some_value(in_body, in_body.choice(windows), visible)
    return pool[-1] + 0, pool[len(pool) // 2] + 0


def random_arguments(seed):
    choices = random.Random(-seed)
    rows, *others = (choices.choice(SIZES) for _ in range(3))
    dtype = choices.choice((np.float32, np.float32, np.float64, np.int32))
    shapes = [(rows, *choices.choices(others, k=choices.randrange(3))) for _ in range(3)]
    generator = np.random.default_rng(seed)
    return [generator.integers(0, 5, shape).astype(dtype) for shape in shapes]


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_gives_numpys_results(seed):
    ours, theirs = random_arguments(seed), random_arguments(seed)
    results = lw.fuse(lambda a, b, c: run_program(lw, seed, [a, b, c]))(*ours)
    expected = run_program(np, seed, theirs)
    for actual, wanted in zip((*results, *ours), (*expected, *theirs), strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize("batch", [4, 16])
def test_small_products_in_one_program_do_not_share_their_packed_operands(batch):
    x = np.random.default_rng(0).integers(0, 5, (batch, 10, 10)).astype(np.float32)

    def centred_squares(x):
        squares = x @ x
        return squares - squares.max(0, keepdims=True)

    np.testing.assert_array_equal(lw.fuse(centred_squares)(x), centred_squares(x))
