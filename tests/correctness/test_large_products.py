"""Products at the sizes where tiles, blocks and panels end. Small integers make every sum exact."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw

# Rows, depth and columns.
SIZES = [
    (2, 40, 2100),
    (5, 1030, 9),
    (6, 4200, 17),
    (9, 300, 1100),
    (17, 2100, 33),
    (64, 70, 1025),
    (65, 1100, 290),
    (257, 513, 129),
    (530, 600, 260),
    (1100, 17, 1100),
    (1100, 1030, 3),
]


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def exact(left, right):
    return left.astype(np.float32) @ right.astype(np.float32)


@pytest.mark.parametrize("flips", ["neither", "left", "right"])
def test_one_compilation_is_exact_at_every_size(cpu, flips):
    for rows, depth, columns in SIZES:
        left = integers(depth, rows).T if flips == "left" else integers(rows, depth)
        right = integers(columns, depth).T if flips == "right" else integers(depth, columns)
        assert_array_equal(lw.matmul(left, right), exact(left, right), f"{rows, depth, columns}")


@pytest.mark.parametrize("size", [(16, 1100, 7), (37, 530, 300)], ids=str)
def test_known_sizes_and_converted_operands_are_exact(cpu, size):
    rows, depth, columns = size
    x = integers(rows, depth, dtype=np.float16)
    weight = integers(columns, depth, dtype=ml_dtypes.bfloat16)
    layer = lw.fuse(lambda x, weight: x.astype(lw.Float32) @ weight.T + 1)
    assert_array_equal(layer(x, weight), exact(x, weight.T) + 1)


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_other_types_are_exact(dtype):
    left, right = integers(70, 530, dtype=dtype), integers(130, 530, dtype=dtype).T
    assert_array_equal(lw.matmul(left, right), exact(left, right))


def test_a_product_keeps_its_axes_beside_one_with_which_it_shares_nothing():
    a, b, c, d = (
        lw.ones(shape, device="cpu") for shape in ((64, 512), (512, 576), (8, 64, 96), (8, 96, 700))
    )
    assert len(lw.fuse(lambda a, b, c, d: (c @ d, a @ b)).compile(a, b, c, d).kernels) == 2
