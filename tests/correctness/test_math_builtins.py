"""That each math built-in is the function of its name. Accuracy has a suite of its own."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from plain_python import assert_means_what_python_means, evaluate

SHARED_NAMES = "exp log log2 log10 sqrt sin cos tan asin acos atan sinh cosh tanh erf".split()


def test_functions_of_lanewise_and_math_agree_with_python(device):
    references = {name: getattr(math, name) for name in SHARED_NAMES}
    references.update(exp2=lambda x: 2**x, rsqrt=lambda x: x**-0.5)
    references.update(sigmoid=lambda x: 1 / (1 + math.exp(-x)))
    functions = [getattr(lw, name) for name in references]
    functions += [getattr(math, name) for name in SHARED_NAMES]

    @lw.kernel
    def each_function(X, O):
        for at, function in enumerate(functions):
            O[at] = function(X[0])

    out = np.zeros(len(functions), "f4")
    each_function[1](np.array([0.375], "f4"), out)
    expected = [references[function.__name__](0.375) for function in functions]
    assert_allclose(out, expected, rtol=1e-6)


def test_rounding_and_the_functions_of_several_arguments(device):
    @lw.kernel
    def several(X, O):
        i = lw.program_id(0)
        x = X[i]
        O[i, 0], O[i, 1], O[i, 2], O[i, 3] = lw.round(x), lw.floor(x), lw.ceil(x), lw.abs(x)
        O[i, 4], O[i, 5], O[i, 6] = lw.fmod(x, 2), lw.copysign(3, x), lw.clamp(x, -1, 2)
        O[i, 7], O[i, 8], O[i, 9] = lw.step(0.5, x), lw.where(x > 0, x, 7), lw.fma(x, x, -1)
        O[i, 10], O[i, 11] = lw.atan2(x, 2), lw.pow(2, x)

    x, out = np.array([-3.5, -2.5, -0.25, 0.5, 1.5, 2.5], "f4"), np.zeros((6, 12), "f4")
    several[6](x, out)
    exact = [np.round(x), np.floor(x), np.ceil(x), abs(x), np.fmod(x, 2), np.copysign(3, x)]
    exact += [np.clip(x, -1, 2), x >= 0.5, np.where(x > 0, x, 7), x * x - 1]
    assert_array_equal(out.T[:10], exact)
    assert_allclose(out.T[10:], [np.arctan2(x, 2), 2**x], rtol=1e-6)


def test_pythons_roundings_give_ints(device):
    def round_and_mask(x, O):
        O[0], O[1] = math.floor(x) & 7, math.ceil(x) & 7
        O[2], O[3] = math.trunc(x) & 7, round(x) & 7
        O[4], O[5] = divmod(int(x), 2)
        O[6] = math.gcd(int(x) * 6, 27)

    assert_means_what_python_means(round_and_mask, [-2.5, -0.5, 1.5, 2.5, 3.7], outputs=7)


@pytest.mark.usefixtures("special_values")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_rest_of_the_math_module(device, dtype):
    references = {
        **{name: getattr(np, name) for name in "log1p expm1 fabs degrees radians".split()},
        **{name: getattr(np, name) for name in "asinh acosh atanh isnan isinf isfinite".split()},
    }
    if hasattr(math, "cbrt"):  # From Python 3.11 on.
        references["cbrt"] = np.cbrt
    functions = [getattr(math, name) for name in references]

    @lw.kernel
    def each_function(X, O):
        i = lw.program_id(0)
        for at, function in enumerate(functions):
            O[at, i] = function(X[i])
        O[at + 1, i], O[at + 2, i] = math.hypot(X[i], X[i] * 0.75), math.log(X[i], 3)
        O[at + 3, i], O[at + 4, i] = math.modf(X[i])

    sizes = np.array([0, 1e-30, 1e-8, 1e-3, 0.5, 0.999, 1, 1.001, 30, 1e10, 1e30, np.inf, np.nan])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    out = np.zeros((len(functions) + 4, len(x)), dtype)
    each_function[len(x)](x, out)
    expected = [reference(x) for reference in references.values()]
    expected += [np.hypot(x, x * 0.75), np.log(x) / math.log(3), *np.modf(x)]
    assert_allclose(out, expected, rtol=8 * np.finfo(dtype).eps)


def test_math_on_constants_folds_as_in_python():
    expression = "math.factorial(5) + math.isqrt(17) + math.pi * math.gamma(2.5) + (9).bit_length()"
    with lw.device("sim"):
        assert evaluate(expression, "f8") == eval(expression)
        assert np.isnan(evaluate("math.sqrt(-1.0)", "f8"))
        assert evaluate("float('-inf')", "f4") == -np.inf
