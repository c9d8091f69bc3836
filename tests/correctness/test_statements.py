"""Statements, each taken differently by different threads, against Python itself."""

import numpy as np
import pytest

import lanewise as lw
from plain_python import assert_means_what_python_means

INPUTS = list(range(-3, 34))
WEIGHTS = (3, -1, 4, 1)
GREATEST = 2**63 - 1


def branches(x, O):
    """A docstring."""
    if x < 0:
        O[0] = 1
    elif 0 <= x < 5 != x * 2:
        pass
    elif x in (7, 9) or not x % 4:
        O[0] = 3 if x > 10 else 4
    else:
        O[0] = 5


def short_circuits(x, O):
    O[0] = x and 100 // x
    O[1] = x % 3 or x % 5 or -1
    O[2] = (x > 4 and x) + (x < 2 or 7)


def ranges_of_any_step(x, O):
    for i in range(x, 20, x % 5 - 2 or 3):
        O[0] = O[0] * 3 + i
    for i in reversed(range(1, x, 3)):
        O[1] = O[1] * 3 + i
    for i in reversed(range(20, x, -4)):
        O[2] = O[2] * 3 + i


def loop_variable_outlives_the_loop(x, O):
    i = -7
    for i in range(x):
        i *= 2
    O[0] = i
    for j in range(3):  # noqa: B007
        x += 1
    O[1] = j


def bounds_are_evaluated_once(x, O):
    for _ in range(x):
        x -= 1
        O[0] += 1


def break_continue_and_else(x, O):
    for i in range(10):
        if (i + x) % 3 == 0:
            continue
        for j in range(i):
            if i * j == x:
                break
            O[0] += j
        else:
            O[1] += 1
            continue
        break


def break_near_the_greatest_int(x, O):
    for i in range(GREATEST - 40 + x, GREATEST, 16):
        O[0] += 1
        if i == 0:
            break


def while_loops(x, O):
    while x > 1:
        x = 3 * x + 1 if x % 2 else x // 2
        O[0] += 1
    while True:
        last = x
        x += 4
        if x > 9:
            break
    O[1] = last


def count_and_stop(O):
    O[0] += 1
    return False


def a_test_that_is_always_false_still_runs(x, O):
    while x > 3 and count_and_stop(O):
        O[1] = 1
    else:
        O[2] = 1


def assignments(x, O):
    a = b = x
    a, b = b + 1, a * 2
    (c, d), *rest = (a, b), 5, 6
    c **= 2
    c //= 3
    c ^= d
    e: int = rest[1]
    O[0], O[1] = c, e
    O[x % 3] -= 4


def variables_change_type(x, O):
    value = x > 3
    value = value, x
    if x % 2:
        value = value[1] / 4
    else:
        value = value[0] + 1
    total = 0
    for _ in range(x):
        total = total + 0.5
    O[0], O[1] = int(value * 4), int(total * 2)


def assigned_on_some_paths(x, O):
    if x > 3:
        y = x * 2
    if x > 5:
        O[0] = y
    for i in range(x):
        if i > 0:
            O[1] += previous  # noqa: F821
        previous = i * i  # noqa: F841
    for weight in WEIGHTS:
        if (weight - WEIGHTS[0]) * x:
            O[2] += last  # noqa: F821
        last = weight  # noqa: F841


def tuples_unroll_and_index(x, O):
    for at, (weight, shift) in enumerate(zip(WEIGHTS, range(4), strict=True)):
        if weight == x:
            break
        O[0] += weight << shift + at
    for i in range(len(WEIGHTS)):
        for _ in range(x):
            O[1] += WEIGHTS[i]
    O[2] = WEIGHTS[x % 8 - 4] + sum(WEIGHTS[1:]) + max(WEIGHTS)


@pytest.mark.parametrize(
    "function",
    [
        *(branches, short_circuits, ranges_of_any_step, loop_variable_outlives_the_loop),
        *(bounds_are_evaluated_once, break_continue_and_else, break_near_the_greatest_int),
        *(while_loops, assignments, variables_change_type, assigned_on_some_paths),
        *(tuples_unroll_and_index, a_test_that_is_always_false_still_runs),
    ],
)
def test_statements_mean_what_python_means(device, function):
    assert_means_what_python_means(function, INPUTS, outputs=3)


def test_a_kernel_returns_early_from_inside_loops(device):
    @lw.kernel
    def first_divisor(O):
        n = lw.thread_id(0)
        if n < 2:
            return
        for d in range(2, n):
            if n % d == 0:
                O[n] = d
                return
        O[n] = n

    out = np.zeros(50, "i4")
    first_divisor[(2,), (25,)](out)
    assert out.tolist() == [0, 0] + [
        next(d for d in range(2, n + 1) if n % d == 0) for n in range(2, 50)
    ]


def test_a_short_circuit_guards_a_load(device):
    @lw.kernel
    def guarded(X, O):
        i = lw.program_id(0)
        O[i] = (i < X.size and X[i] > 1) + (X[i] if i < X.size else -1)

    out = np.zeros(5, "i4")
    guarded[5](np.array([1, 2, 3]), out)
    assert out.tolist() == [1, 3, 4, -1, -1]


def test_dead_branches_are_not_read(device):
    @lw.kernel
    def choose(O, MODE: lw.constexpr, BIAS: lw.constexpr = None):
        if MODE == "broken":
            O[0] = [undefined]  # noqa: F821
        elif BIAS is not None and BIAS > 1:
            O[0] = BIAS
        else:
            O[0] = 2 if O.dtype == lw.Int32 else undefined  # noqa: F821
        for _ in range(0):
            del O

    out = np.zeros(1, "i4")
    choose[1](out, "plain")
    assert out[0] == 2
    choose[1](out, "plain", 9)
    assert out[0] == 9


def test_range_loops_stay_loops_and_carry_only_what_is_needed(sim):
    @lw.kernel
    def skip_odd(X):
        total = 0
        for i in range(4):
            value = X[i]
            if value % 2:
                continue
            total += value
        X[0] = total

    text = skip_odd[1].compile(np.zeros(4, "i8")).source("ir")
    (loop,) = (line for line in text.splitlines() if " = for " in line)
    assert loop.split(" = ")[0].count("%") == 1
    assert "while" not in text
    assert "assert" not in text


def test_print_shows_what_python_would(device, capfd):
    def show(x, y):
        print("x is", x, y, x > 2, (x, 1), None, sep="|")
        print(f"{{{x}}} and {y=}, {WEIGHTS[0]:03d} é")

    @lw.kernel
    def printer(x: int, y: float):
        show(x, y)

    show(3, 0.1)
    expected = capfd.readouterr().out
    printer[1](3, 0.1)
    assert capfd.readouterr().out == expected


def test_an_assert_fails_only_where_it_is_false(device):
    @lw.kernel
    def positive(X):
        i = lw.program_id(0)
        assert X[i] > 0, f"element {i} of {len(WEIGHTS)} is too small"

    positive[2](np.array([1, 2, 0]))
    with pytest.raises(
        AssertionError, match=r"element \{i\} of 4 is too small.*program 2"
    ) as error:
        positive[3](np.array([1, 2, 0]))
    assert isinstance(error.value, lw.Error)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for i in range(n): last = i\n  O[0] = last", "'last' is read before it is assigned"),
        ("for i in range(0, 5, n): O[0] = i", "step of a range is zero"),
        ("O[0] = (1, 2)[n - 3]", "out of range for a tuple of 2"),
        ("O[0] = 2 ** (n - 1)", "negative power"),
    ],
)
def test_what_python_would_refuse_at_run_time_raises(device, body, message):
    kernel = lw.kernel_from_source(f"def checked(O, n: int):\n  {body}")
    out = np.zeros(1, "i8")
    kernel[1](out, 2)
    assert out[0] > 0
    with pytest.raises(lw.KernelAssertionError, match=message):
        kernel[1](out, 0)
