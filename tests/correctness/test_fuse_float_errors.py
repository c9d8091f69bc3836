"""A fused function raises where NumPy would, for a floating-point error."""

import contextlib
import itertools
import operator
import warnings

import numpy as np
import pytest

import lanewise as lw
import optional

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with lw.device("cpu"):
        yield


def outcome(function, *arguments):
    """The class and the message of the error, or None."""
    try:
        function(*(np.copy(each) for each in arguments))
    except (FloatingPointError, RuntimeWarning) as error:
        return type(error), str(error)
    return None


def assert_raises_alike(function, calls):
    fused = lw.fuse(function)
    expected = [outcome(function, *arguments) for arguments in calls]
    found = [outcome(fused, *arguments) for arguments in calls]
    assert [each for each in zip(calls, found, expected, strict=True) if each[1] != each[2]] == []
    assert any(expected)
    assert not all(expected)


def edges(dtype):
    if np.issubdtype(dtype, np.integer):
        numbers = [0, 1, -1, 7, np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        limits = np.finfo(dtype)
        numbers = [0, 1, -3, 0.3, limits.max, limits.smallest_normal, np.inf, -np.inf, np.nan]
    return [np.array([each], dtype) for each in numbers]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *itertools.product(["mul", "truediv"], [np.float16, np.float32, np.float64]),
        *itertools.product(["add", "isub", "mod", "floordiv", "pow"], [np.float32]),
        *itertools.product(["floordiv", "mod", "truediv"], [np.int32]),
    ],
)
def test_an_operator_raises_for_the_same_operands(name, dtype):
    calls = list(itertools.product(edges(dtype), repeat=2))
    if name == "pow":  # Whether these raise depends on the platform's library.
        calls = [(a, b) for a, b in calls if np.isfinite(b) and abs(b) < 4 and not np.isinf(a)]
    with np.errstate(all="raise", under="raise" if name in ("mul", "truediv") else "ignore"):
        assert_raises_alike(lambda a, b: getattr(operator, name)(a, b), calls)


def store(x):
    out = x.astype(np.float16)[...]
    out[...] = x * 2


def in_chunks(x):
    for start, rows in lw.chunks(0, x.shape[0], sizes=[2]):
        x[start : start + rows] = 1 / x[start : start + rows]


def before_each_chunk(x):
    out = x.copy()
    for start, rows in lw.chunks(0, x.shape[0], sizes=[1]):
        out[start : start + rows] = (1 / x[:start]).sum()


FUNCTIONS = {
    "sum": lambda x: x.sum(1),
    "mean": lambda x: x.mean(1, keepdims=True),
    "var": lambda x: x.var(1),
    "matmul": lambda x: x @ x.T,
    "dot": lambda x: x[0] @ x[1],
    "narrowing": lambda x: x.astype(np.float16),
    "to_int": lambda x: x.astype(np.int32),
    "assignment": store,
    "unused": lambda x: (1 / x, x)[1],
    "hidden": lambda x: lw.where(x == 0, 0, 1 / x),
    "scalars": lambda x: (x > 2).sum() * 2**62,
    "chunks": in_chunks,
    "growing_chunks": before_each_chunk,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_warning_that_is_an_error_is_raised(name):
    rows = [[1, 2], [0, 1], [3e38, 3e38], [4e4, 1], [np.inf, -np.inf], [np.nan, 1]]
    calls = [(np.array([row, [1, 2], [1, 1]], np.float32),) for row in rows]
    calls.append((np.array([[np.inf, -np.inf], [1, 1], [np.nan, 1]], np.float32),))
    assert_raises_alike(FUNCTIONS[name], calls)


def shown_by(function, x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(x)
    return {(each.category, str(each.message)) for each in caught}, x.tobytes()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_filter_that_asks_for_every_warning_gets_numpys(name):
    plain, fused = FUNCTIONS[name], lw.fuse(FUNCTIONS[name])
    rows = [[1, 2], [0, 1], [3e38, 3e38], [7e4, 1], [np.inf, -np.inf]]
    rows = [[1, 2], [3e19, -3e19]] if name == "var" else rows  # NumPy's is made of several calls.
    calls = [np.array([row, [1, 2], [1, 1]], np.float32) for row in rows]
    found, expected = ([shown_by(f, x.copy()) for x in calls] for f in (fused, plain))
    assert found == expected or name == "var"
    assert [bool(each) for each, _ in found] == [bool(each) for each, _ in expected]


def test_a_product_that_may_be_invalid_warns():
    x = np.array([[np.inf, np.nan]] * 2, np.float32)
    with pytest.warns(RuntimeWarning, match="invalid value encountered in matmul"):
        lw.fuse(operator.matmul)(x, np.zeros_like(x))


def test_the_checks_serve_a_call_whose_results_are_tensors():
    fused = lw.fuse(lambda w, x: w * (1 / x))
    assert fused(lw.ones(1), np.full(1, 2.0)).item() == 0.5
    with pytest.raises(RuntimeWarning, match="divide by zero"):
        fused(lw.ones(1), np.zeros(1))


def test_each_warning_has_its_line_and_its_turn():
    def function(x):
        for step in range(70):
            y = 1 / (x - step % 35)
        return y * np.log(0.0)

    def record(callee):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            callee(np.array([3.0, 33.0]))
        return sorted((each.filename, each.lineno, str(each.message)) for each in caught)

    fused = lw.fuse(function)
    assert record(fused) == record(fused) == record(function) != []


@pytest.mark.parametrize(
    "row", [[np.inf, -np.inf, np.nan], [3e38, 3e38, -3e38], [3e38, 3e38, -np.inf], [3e38, 3e38, 1]]
)
@pytest.mark.parametrize(
    "function", [lambda x: x.sum(), lambda x: x.mean(), lambda x: x.var(), lambda x: x @ (x != 0)]
)
def test_an_error_that_depends_on_the_order_of_a_sum_does_not_pass(function, row):
    with np.errstate(all="raise"), pytest.raises((FloatingPointError, lw.CompileError)):
        lw.fuse(function)(np.array(row, np.float32))


def test_halves_whose_magnitudes_add_up_to_more_than_a_half_are_no_error():
    x = np.resize(np.array([3, -3, 1], np.float16), 150_000)
    assert lw.fuse(lambda x: x.mean())(x) == x.mean()


def test_numpy_raises_for_its_array_beside_pytorchs_tensor():
    ones = optional.require("torch").ones(2)
    with np.errstate(all="raise"), pytest.raises(FloatingPointError, match="divide by zero"):
        lw.fuse(operator.truediv)(ones, np.zeros(2, np.float32))


def test_an_empty_array_has_no_errors_but_its_mean():
    calls = [(np.zeros(shape),) for shape in [(2, 2), (0, 2), (2, 0), (3, 3)]]
    assert_raises_alike(lambda x: x / 0, calls)
    with np.errstate(invalid="raise"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mean of empty slice")
        assert_raises_alike(lambda x: x.mean(0), calls)
        assert_raises_alike(lambda x: x.mean(), [*calls, (np.zeros(0, np.float32),)])


def test_the_call_names_the_line_and_changes_nothing():
    seen = []

    @lw.fuse
    def update(x, y):
        x += 1
        seen.append(1)
        y[...] = 1 / x

    x, y = np.array([1.0, -1.0]), np.zeros(2)
    with pytest.raises(RuntimeWarning, match=r"^divide by zero") as caught:
        update(x, y)
    assert "y[...] = 1 / x" in str(caught.value.__cause__)
    assert (x.tolist(), y.tolist(), seen) == ([1, -1], [0, 0], [])
    update(x[:1], y[:1])
    assert (x.tolist(), y.tolist(), seen) == ([2, -1], [0.5, 0], [1])


def test_each_call_follows_the_present_settings():
    def inverse(x):
        return 1 / x

    fused, x = lw.fuse(inverse), np.zeros(2)
    filters = [{"message": "overflow"}, {"message": "divide"}, {"module": "other"}, {}]
    for action, ignored in itertools.product(["warn", "ignore", "raise"], filters * 2):
        with np.errstate(divide=action), warnings.catch_warnings():
            warnings.filterwarnings("ignore", **ignored)
            assert outcome(fused, x) == outcome(inverse, x)


def test_so_does_numpys_work_on_constants():
    fused = lw.fuse(lambda x: lw.add(x, np.log(0.0)))
    with np.errstate(divide="ignore"):
        assert fused(lw.ones(1)).item() == -np.inf
    with pytest.raises(RuntimeWarning, match="divide by zero"):
        fused(lw.ones(1))


def test_errstate_within_the_function_counts():
    def inverse(x, action):
        with np.errstate(divide=action):
            return 1 / x

    assert lw.fuse(inverse)(np.zeros(1), "ignore") == np.inf
    with np.errstate(all="ignore"), pytest.raises(FloatingPointError):
        lw.fuse(inverse)(np.zeros(1), "raise")


def test_lanewises_own_operations_never_raise():
    assert lw.fuse(lambda x: lw.divide(1, x))(np.zeros(1)) == np.inf
    assert lw.fuse(lambda x, y: x / y)(np.ones(1), lw.zeros(1)).item() == np.inf


def test_a_graph_has_the_checks_that_numpy_asked_for_as_it_was_recorded():
    fused, x, out = lw.fuse(lambda x, out: out.__setitem__(..., 1 / x)), np.ones(4), np.zeros(4)
    with np.errstate(all="ignore"), lw.graph() as lenient:
        fused(x, out)
    fused(x, out)
    with lw.graph() as graph:
        fused(x, out)
    x[:] = 2
    graph.run()
    x[0] = 0
    with pytest.raises(lw.KernelAssertionError, match="divide by zero encountered in divide"):
        graph.run()
    assert out.tolist() == [0.5] * 4
    with pytest.raises(RuntimeWarning):
        fused(x, out)
    lenient.run()
    assert out.tolist() == [np.inf, 0.5, 0.5, 0.5]


def test_a_square_underflows_and_a_bound_overflows():
    with np.errstate(all="raise"):
        assert_raises_alike(lambda x: x**2, [(np.array([x]),) for x in (1e-160, 2.0**-520, 0.0)])
        calls = [(np.ones(2, np.float32),), (np.ones(2),)]
        assert_raises_alike(lambda x: x.clip(0, 1e300), calls)


def test_harmless_constants_leave_room_for_a_long_function():
    def decay(x):
        for _ in range(1500):
            x = x * 0.999 + 0.001
        return x

    x = np.arange(3, dtype=np.float32)
    np.testing.assert_allclose(lw.fuse(decay)(x), decay(x), rtol=1e-3)


@pytest.mark.parametrize("function", [lambda x: x * 2, lambda x: x + 16.0, lambda x: x * 0.0])
def test_other_constants_are_checked(function):
    assert_raises_alike(function, [(each,) for each in edges(np.float16)])


def test_an_error_that_is_not_raised_gives_numpys_value():
    x = np.array([0.0, -0.0, 1e308, np.inf])

    def function(x):
        return 1 / x, x / x, x * 10, x % 0, x // 0, x - x

    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(lw.fuse(function)(x), function(x))


@pytest.mark.parametrize("exponent", [2, 0.5, -1, 3, -1.0])
@pytest.mark.parametrize("power", [operator.pow, operator.ipow, lambda x, y: x[0] ** y])
def test_a_power_has_the_name_that_numpy_gives_it(power, exponent):
    if exponent == -1.0 and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        pytest.skip("older versions have more shortcuts")
    calls = [(np.array([each], np.float32),) for each in (1, 0, -1, 3e38)]
    assert_raises_alike(lambda x: power(x, exponent), calls)


@contextlib.contextmanager
def quietly():
    with np.errstate(divide="ignore"):
        yield


@pytest.mark.parametrize("is_helper", [False, True])
@pytest.mark.parametrize("wrap", [np.errstate(divide="ignore"), quietly()])
def test_a_decorator_sets_the_state_for_its_function(wrap, is_helper):
    factor = 1
    inverse = wrap(lambda x: factor / x * x)
    function = (lambda x: inverse(x) + 1) if is_helper else inverse
    fused = lw.fuse(function)
    for factor, action in itertools.product([1, 2], ["warn", "ignore", "raise", "warn"]):
        with np.errstate(all=action):
            assert outcome(fused, np.zeros(1)) == outcome(function, np.zeros(1))
            assert fused(np.ones(1)) == factor + is_helper


def test_errstate_as_a_decorator_lets_the_trace_be_used_again():
    fused = lw.fuse(np.errstate(all="ignore")(lambda x, out: out.__setitem__(..., 1 / x)))
    out = np.zeros(1)
    with lw.graph() as graph:  # It refuses a function that must run at each call.
        fused(np.zeros(1), out)
    graph.run()
    assert out == np.inf


def excepting(classes):
    def function(x):
        try:
            return 1 / x
        except KeyError:
            return -x
        except classes:
            return x

    return function


def bare(x):
    try:
        with np.errstate(divide="raise"):
            return FUNCTIONS["unused"](x)
    except:  # noqa: E722
        return x


def second_clause(x):
    try:
        return 1 / x
    except KeyError:
        return -x
    except (ValueError, Warning):
        return x


def other_clauses(x):
    try:
        return 1 / x
    except (KeyError, np.linalg.LinAlgError):
        return x
    except FloatingPointError:
        return -x
    finally:
        abs(x)


def after_the_handler(x):
    try:
        x = +x
    except RuntimeWarning:
        return x
    return 1 / x


def within(manager):
    def function(x):
        with manager():
            return 1 / x
        return x

    return function


@contextlib.contextmanager
def forgiving():
    with contextlib.suppress(RuntimeWarning):
        yield


@contextlib.contextmanager
def strictly():
    with np.errstate(divide="raise"):
        yield


class Swallowing(contextlib.nullcontext):
    def __exit__(self, *error):
        return True


@pytest.mark.parametrize(
    "function",
    [
        excepting(RuntimeWarning),
        bare,
        second_clause,
        *map(within, [lambda: contextlib.suppress(Warning), forgiving, Swallowing]),
    ],
)
def test_an_error_that_the_function_would_handle_is_refused(function):
    fused = lw.fuse(function)
    assert outcome(function, np.zeros(1)) is None
    assert fused(np.ones(1)) == 1
    with pytest.raises(lw.CompileError, match=r"1 / x(.|\n)*divide by zero.*handler"):
        fused(np.zeros(1))


@pytest.mark.parametrize(
    "function",
    [
        other_clauses,
        after_the_handler,
        *map(within, [lambda: contextlib.suppress(KeyError), strictly, contextlib.nullcontext]),
    ],
)
def test_one_that_passes_its_handlers_is_numpys(function):
    assert_raises_alike(function, [(np.zeros(1),), (np.ones(1),)])


@pytest.mark.parametrize("action", ["call", "log", "print"])
def test_errstate_that_asks_for_a_callback_is_refused(action):
    fused = lw.fuse(lambda x: 1 / x)
    with np.errstate(all="ignore"):
        fused(np.ones(2))
    with np.errstate(all="ignore", divide=action), pytest.raises(lw.CompileError, match="errstate"):
        fused(np.zeros(2))


@pytest.mark.parametrize("function", [lambda x: x @ x.T, lambda x: x.var(1), lambda x: x.std()])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_sum_of_products_is_refused_only_if_it_may_underflow(function, dtype):
    fused, x = lw.fuse(function), np.array([[0, 1, 4], [3, 3, 3]], dtype)
    small = x * np.finfo(dtype).smallest_normal
    with np.errstate(all="raise"):
        np.testing.assert_allclose(fused(x), function(x), rtol=2e-3)
        assert outcome(function, small)
        with pytest.raises(lw.CompileError, match="rule out an underflow"):
            fused(small)
