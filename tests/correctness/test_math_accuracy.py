"""Each math function against a wider reference, and the tool that measures them exhaustively."""

import os

import mpmath
import numpy as np
import pytest

import lanewise as lw
from tools import fit_polynomials
from tools.accuracy import __main__ as command
from tools.accuracy.errors import Expected
from tools.accuracy.functions import FUNCTIONS, Function, run
from tools.accuracy.samples import sample, special_combinations

FULL = os.environ.get("LANEWISE_TEST_FULL") == "1"
COUNT = 200_000 if FULL else 10_000

pytestmark = pytest.mark.usefixtures("special_values")
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def assert_within_bound(function, arguments, results=None):
    results = function.run(*arguments) if results is None else results
    errors = function.expected(*arguments).errors(results)
    worst = errors.argmax()
    place = [array[worst] for array in arguments]
    assert errors[worst] <= function.bound, f"{function.name}{place} gave {results[worst]!r}"


@each_float
@each_function
def test_sampled_inputs_are_within_the_bound(device, function, dtype):
    assert_within_bound(function, sample(function, dtype, COUNT))


@each_float
@each_function
def test_special_values_behave_as_in_numpy(device, function, dtype):
    assert_within_bound(function, special_combinations(dtype, function.arity))


@each_float
@each_function
def test_a_result_does_not_depend_on_its_neighbours(cpu, function, dtype):
    arguments = sample(function, dtype, 200)
    among_others = function.run(*arguments)
    among_equals = function.run(*(np.repeat(array, 64) for array in arguments))[::64]
    np.testing.assert_array_equal(among_equals, among_others)


@each_float
@each_function
def test_a_uniform_argument_gives_what_a_varying_one_does(cpu, function, dtype):
    operation, is_binary = getattr(lw, function.name), function.arity == 2

    @lw.kernel
    def uniform(O, A, B, k):
        O[k] = operation(A[k], B[k]) if is_binary else operation(A[k])

    arguments = sample(function, dtype, 200)
    results = np.empty(200, dtype)
    for k in range(200):
        uniform[1](results, arguments[0], arguments[-1], k)
    np.testing.assert_array_equal(results, function.run(*arguments))


def nearest_to_quarter_turns(dtype):
    """For each exponent, a float very near a multiple of pi / 2, from a continued fraction."""
    limits = np.finfo(dtype)
    found = []
    with mpmath.workprec(1400):
        for exponent in range(-limits.nmant, limits.maxexp - limits.nmant):
            rest = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent))
            before, best = 0, 1
            while (better := int(1 / rest) * best + before) < 2 ** (limits.nmant + 1):
                before, best, rest = best, better, mpmath.frac(1 / rest)
            found.append(np.ldexp(float(best), exponent))
    return np.array(found, dtype)


@each_float
def test_angles_that_almost_cancel_keep_their_digits(device, dtype):
    angles = nearest_to_quarter_turns(dtype)
    assert np.abs(np.sin(angles) * np.cos(angles)).min() < np.finfo(dtype).eps / 16
    for name in ("sin", "cos", "tan"):
        assert_within_bound(FUNCTIONS[name], [angles])


@each_float
@pytest.mark.parametrize("name", ["exp", "exp2", "sinh", "cosh", "sigmoid"])
def test_results_overflow_and_underflow_where_they_should(device, name, dtype):
    limits = np.finfo(dtype)
    least = limits.minexp - limits.nmant
    octaves = np.array([limits.maxexp, limits.maxexp + 1, limits.minexp, least, least - 1])
    edges = (octaves * (1 if name == "exp2" else np.log(2))).astype(dtype)
    near = edges[:, None] + np.spacing(edges)[:, None] * np.arange(-50, 50, dtype=dtype)
    assert_within_bound(FUNCTIONS[name], [near.ravel()])


@each_float
@pytest.mark.parametrize("exponent", [-2, -1, 0, 0.5, 1, 2, 3, 4.0, 2.5])
def test_a_constant_exponent_keeps_the_rules_of_pow(device, exponent, dtype):
    bases = np.concatenate(
        [*special_combinations(dtype, 1), *sample(FUNCTIONS["exp"], dtype, 2000)]
    )
    results = run(lambda base: lw.pow(base, exponent), bases)
    assert_within_bound(FUNCTIONS["pow"], [bases, np.full_like(bases, exponent)], results)


def test_a_sine_and_cosine_of_one_angle_equal_those_taken_apart(device):
    (angles,) = sample(FUNCTIONS["sin"], np.float32, 2000)
    together = run(lambda angle: lw.sin(angle) / lw.cos(angle), angles)
    np.testing.assert_array_equal(together, run(lw.sin, angles) / run(lw.cos, angles))


@pytest.mark.parametrize(
    ("exact", "result", "error"),
    [
        (1.0, 1 + 3 * 2.0**-23, 3),
        (1 - 2.0**-26, 1.0, 0.25),
        (2.0**-140, 0.0, 512),
        (1e300, np.inf, 0),
        (np.nan, -np.nan, 0),
        (1e30, np.inf, np.inf),
        (np.inf, 3e38, np.inf),
        (np.nan, 1.0, np.inf),
        (1.0, np.nan, np.inf),
        (-0.0, 0.0, np.inf),
        (-1e-300, 0.0, np.inf),
        (0.0, 2.0**-149, np.inf),
    ],
)
def test_errors_are_counted_in_last_places(exact, result, error):
    expected, results = Expected(np.array([exact]), np.float32), np.array([result], np.float32)
    assert expected.errors(results)[0] == error
    assert expected.is_correctly_rounded(results) == (error <= 0.5)


def test_the_command_leaves_no_gap_between_chunks(monkeypatch):
    monkeypatch.setattr(command, "CHUNK", 100)
    patterns = np.concatenate(list(command.float32_magnitudes(2**20 + 1))).view(np.uint32)
    np.testing.assert_array_equal(patterns, np.arange(0, 2**31, 2**20 + 1))


def test_the_command_fails_only_past_the_bound(cpu, monkeypatch, capsys):
    arguments = ["tanh", "--stride", "100003", "--target", os.environ["LANEWISE_CPU"]]
    assert command.main(arguments) == 0
    assert "| `tanh` | 42,950 |" in capsys.readouterr().out
    skewed = Function("tanh", lambda x: np.tanh(x) * (1 + 1e-6), "odd")
    monkeypatch.setitem(FUNCTIONS, "tanh", skewed)
    assert command.main(arguments) == 1
    assert "Past the bound: tanh" in capsys.readouterr().out


def test_the_coefficients_are_those_that_the_script_fits():
    header = fit_polynomials.HEADER.read_text()
    with mpmath.workprec(200):
        for fit in fit_polynomials.fits()[: None if FULL else 1]:
            assert fit_polynomials.polynomial(fit) in header
