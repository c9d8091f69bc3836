"""The kernels that speed is measured on are right at sizes that no benchmark uses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import kernels, workloads
from benchmarks.contenders import ours

LENGTHS = [(1,), (7,), (16,), (100,), (4099,)]
ROWS = [(1, 1), (3, 31), (5, 100), (2, 128), (17, 521)]
SIZES = {
    "add": LENGTHS,
    "gelu": LENGTHS,
    "rms_norm": ROWS,
    "softmax": ROWS,
    "rope": [(1, 1, 2), (3, 7, 26), (2, 5, 64), (17, 3, 134)],
    "int4_matvec": [(1, 2, 2), (7, 78, 26), (5, 256, 128), (19, 402, 134), (33, 96, 32)],
}


@pytest.mark.parametrize(
    ("name", "size"), [(name, size) for name in SIZES for size in SIZES[name]], ids=str
)
def test_a_kernel_agrees_with_numpy(device, name, size):
    arrays = workloads.inputs(name, size)
    expected = workloads.expected(name, arrays)
    assert_allclose(ours.prepare(name, arrays).result(), expected, rtol=1e-5, atol=2e-6)


def test_a_kernel_leaves_what_follows_its_output_alone(device):
    x, out = np.ones(64, np.float32), np.zeros(64, np.float32)
    kernels.add[19](x[:19], x[:19], out[:19])
    assert out.tolist() == [2] * 19 + [0] * 45
