"""Arithmetic on scalar arguments alone keeps double precision, and per-element work does not."""

import math
import re

import numpy as np
import pytest

import lanewise as lw

NOW, THEN, COUNT = 1700000001.5, 1700000000.0, 2**24 + 1


def elapsed(now, then):
    return now - then


BODIES = [
    "y = now - then",
    "gap = now - 1700000000\n    y = gap * 2",
    "y = elapsed(now, then)",
    "y = (n + 0.5) - n",
    "y = n / 3 - (n - 1) / 3",
    "y = (X.shape[0] + 1e-9) * 1e9 - 3e9",
    "y = math.sqrt(now) - math.sqrt(then)",
    "y = math.log(now / then)",
    "y = 1 - 0.99999999 ** (now - then)",
    "y = math.sin(now)",
    "y = now % 10",
    "y = now * 1e30 / (then * 1e30)",
    "y = max(now, then) - min(now, then)",
    "y = now + then if now <= then else 5.0",
    "y = (now if X[0] > 0 else then) - then",
    "y = then\n    for _ in range(3):\n        y += 0.25\n    y -= then",
    "y = then\n    for k in range(4):\n        y += k * 0.25\n    y -= then",
    "y = then\n    while y < now:\n        y += 0.4\n    y -= now",
]


@pytest.mark.parametrize("body", BODIES)
def test_a_kernel_computes_with_scalars_as_python_does(device, body):
    text = f"def k(X, Out, now: float, then: float, n: int):\n    {body}\n    Out[0] = y * X[0]"
    x, out, expected = np.ones(3, np.float32), np.zeros(1, np.float32), np.zeros(1)
    lw.kernel_from_source(text, {"elapsed": elapsed})[1](x, out, NOW, THEN, COUNT)
    scope = {"math": math, "elapsed": elapsed}
    exec(text, scope)
    scope["k"](x.astype(np.float64), expected, NOW, THEN, COUNT)
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "now - then",
        "(n + 0.5) - n",
        "n / 3 - (n - 1) / 3",
        "(x.shape[0] + 1e-9) * 1e9 - 3e9",
        "now**0.5 - then**0.5",
        "1 - 0.99999999 ** (now - then)",
        "abs(then - now) + now % 10",
    ],
)
def test_a_fused_function_computes_with_scalars_as_python_does(device, formula):
    @lw.fuse
    def scaled(x: lw.Tensor[lw.dynamic], now: float, then: float, n: int):
        return x * value(x, now, then, n)

    value, x = eval(f"lambda x, now, then, n: {formula}"), np.ones(3, np.float32)
    result = scaled(x, NOW, THEN, COUNT)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, value(x, NOW, THEN, COUNT), rtol=1e-6)


@pytest.mark.parametrize(
    "body",
    [
        "Out[i] = X[i] * (1 - p) + i / n * p",
        "t = i / n\n    Out[i] = t * (1 - p) if t < p else X[i]",
        "Out[i] = (1.0 if X[i] > 0 else -1.0) * (p * 2) * X[i]",
        "Out[i] = lw.clamp(p if X[i] > 0 else X[i], 0.1, p / 3)",
        "k = 0\n    while k < n:\n        Out[i] += lw.exp(k * (p / 3))\n        k += 1",
    ],
)
def test_work_for_each_element_stays_in_float32(cpu, body):
    text = f"def k(X, Out, p: float, n: int):\n    i = lw.program_id(0)\n    {body}"
    x = np.ones(4096, np.float32)
    ir = lw.kernel_from_source(text)[4096].compile(x, x.copy(), 0.1, 7).source("ir")
    arithmetic = set(re.findall(r"(f\d\d)x\d+ = (?:add|mul|mul_add|div|select|max) ", ir))
    assert arithmetic == {"f32"}
