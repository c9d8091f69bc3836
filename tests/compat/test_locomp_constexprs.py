"""A constexpr means the same whatever was launched before, though it may be passed at run time."""

import numpy as np
import pytest

from lanewise.compat.locomp._kernel import kernel_from_source
from tests import compilations

FLOAT_LOOP = "\n        y = y + X[0]\n    y = "


def kernel_of(body):
    text = f"def k(X, Out, N: locomp.constexpr):\n    {body}\n    Out[0] = y"
    kernel = kernel_from_source(text)

    def run(n):
        out = np.zeros(1, np.float32)
        kernel[1](np.ones(1, np.float32), out, N=n)
        return out.item()

    return run


@pytest.mark.parametrize(
    ("body", "n", "expected"),
    [
        ("y = N * N * N * N / 1.0", 100_000, 1e20),
        ("y = N * N % 1000", 2**40, 2**80 % 1000),
        ("y = (N << 40) / 3", 2**30, 2**70 // 3),
        ("y = (N + 0.5) - N", 2**25, 0.5),
        ("y = N**-1", 4, 0.25),
        ("y = int(math.log(N) / math.log(10))", 1000, 2),
        (f"y = 7\n    for _ in range(N):{FLOAT_LOOP}y / 2", 0, 3),
        (f"y = 0\n    for _ in range(N):{FLOAT_LOOP}(y + 1) / 2", 0, 0),
        (f"y = 7\n    for _ in range(N % 20):{FLOAT_LOOP}y / 2", 40, 3),
        (f"y = 7\n    while N > 0 and y < 9:{FLOAT_LOOP}y / 2", 0, 3),
        (f"y = 0\n    if N < 50:{FLOAT_LOOP}(y + 7) / 2", 50, 3),
        (f"y = 7\n    if N < 50 and X[0] < 0:{FLOAT_LOOP}y / 2", 50, 3),
    ],
)
def test_earlier_launches_change_nothing(sim, body, n, expected):
    run = kernel_of(body)
    for earlier in range(5, 20):
        run(earlier)
    assert run(n) == kernel_of(body + "  # Another kernel.")(n) == np.float32(expected)


@pytest.mark.parametrize(
    "body",
    [
        "y = N * N * 0.5 + N / 3",
        f"y = 0\n    for _ in range(N + 1):{FLOAT_LOOP}y / (N + 1)",
        f"y = 0\n    if N > 0:{FLOAT_LOOP}y",
        f"y = 0.0\n    for _ in range(N % 4):{FLOAT_LOOP}y",
    ],
)
def test_a_position_still_compiles_only_a_few_times(body):
    run = kernel_of(body)
    with compilations.counted() as compiled:
        for position in range(40):
            run(position)
    assert compiled.call_count <= 5
