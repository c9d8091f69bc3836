"""Where paths join, each path's number keeps its value, or the program is refused."""

import itertools

import numpy as np
import pytest

import lanewise as lw

TENSORS = {
    "U": np.array([4_000_000_001], np.uint32),
    "W": np.array([2**63 + 2048], np.uint64),
    "I": np.array([-(2**40) - 1]),
    "F": np.array([0.3], np.float32),
    "D": np.array([0.7]),
}
NUMBERS = {
    **{f"{name}[0]": tensor.item() for name, tensor in TENSORS.items()},
    **{text: eval(text) for text in ("True", "-1", "5381", "16777217", "2**63", "0.1")},
    "now": 1700000001.5,
}
JOINS = {
    "if": "y = {b}\n    if c:\n        y = {a}",
    "conditional": "y = {a} if c else {b}",
    "and, or": "y = c and {a} or {b}",
    "for": "y = {b}\n    for _ in range(c):\n        y = {a}",
    "while": "y = {b}\n    while c:\n        y, c = {a}, 0",
    "return": "y = either(c, {a}, {b})",
    "tuple": "y = ({b}, {a})[c]",
}


def either(condition, first, second):
    if condition:
        return first
    return second


def kernel_of(body):
    text = f"def k(U, W, I, F, D, Out, c: int, now: float):\n    {body}\n    Out[0] = y"
    kernel = lw.kernel_from_source(text, {"either": either})

    def run(c, dtype=np.float64):
        out = np.zeros(1, dtype)
        kernel[1](*TENSORS.values(), out, c, NUMBERS["now"])
        return out.item()

    return run


@pytest.mark.parametrize("join", JOINS)
def test_every_pair_of_types_joins_exactly_or_is_refused(sim, join):
    for a, b in itertools.permutations(NUMBERS, 2):
        run = kernel_of(JOINS[join].format(a=a, b=b))
        for c, taken in ((1, a), (0, b)):
            try:
                result = run(c)
            except lw.KernelAssertionError as error:
                result = error.cause
            if isinstance(result, str):
                assert "cannot hold it" in result
                assert {"U[0]", "W[0]", "2**63"} & {a, b}
                assert "I[0]" in (a, b) or ("-1" in (a, b) and "U[0]" not in (a, b))
            else:
                assert result == NUMBERS[taken], (a, b, c)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = -1\n    if c:\n        y = U[0]", -1),
        ("y = -1\n    if c > 1:\n        y = 3\n    if c:\n        y = U[0]", -1),
        ("y = 16777217 if not c else F[0]", 16777217),
        ("y = lw.where(c, U[0], -1)", -1),
        ("y = lw.max(int(lw.where(lw.arange(4) < c, F[0], I[0])))", -(2**40) - 1),
        ("y = min(U[0], -1)", -1),
        ("y = max(U[0], 2**40)", 2**40),
        ("y = max(W[0], I[0]) - 2**63", 2048),
        ("y = max(F[0], 16777217)", 16777217),
        ("y = lw.load(U, c, other=-1)", -1),
        ("y = lw.load(F, c, other=16777217)", 16777217),
        ("y = ((F[0] if c else now) - 1700000000.0) * 2", 3),
        ("y = (F[0] if c else I[0]) == I[0]", 1),
        ("y = 0\n    for _ in range(3):\n        y += F[0] * 10", 9),
    ],
)
def test_an_untaken_path_changes_nothing(device, body, expected):
    assert kernel_of(body)(0, np.int64) == expected


@pytest.mark.parametrize("start", ["5381", "c"])
def test_a_hash_that_starts_as_an_int_wraps_at_32_bits(device, start):
    body = f"y = {start}\n    for _ in range(5):\n        y = (y * 33 >> 3) ^ U[0]"
    expected = 5381
    for _ in range(5):
        expected = (expected * 33 % 2**32 >> 3) ^ TENSORS["U"].item()
    assert kernel_of(body)(5381, np.int64) == expected


LATER_ARITHMETIC = {
    ("F[0]", "16777217"): ["y + 1", "y + 1 + 1", "y % 10", "y * y", "-y", "y > 16777216.5"],
    ("F[0]", "I[0]"): ["y + 2", "y // 3", "max(y, -(2**41)) + 2", "y < -1099511627776.5"],
    ("F[0]", "1e300"): ["y * 1e-298", "y / y", "y > 1e299", "min(y, 1e299) / 1e298", "y**0.01"],
    ("F[0]", "1e-300"): ["y * 1e302", "y > 0", "1 if y else 0"],
    ("0.5", "1e300"): ["lw.cast(y * 1e-298, lw.Float32)"],
    ("U[0]", "5"): [
        *("y - 10", "-y", "~y", "y << 40", "(y - 10) // 2", "(y - 10) >> 1", "(y - 10) / 2"),
        *("y - 10 < 0", "min(y - 10, 3)", "abs(y - 10)", "y * y * 2**30", "1 if y << 32 else 0"),
        *("(y - 10) % 7", "float(y - 10)", "lw.sum(y - lw.arange(8) < 0)", "(y - 10) & 255"),
        *("lw.sign(y - 10)", "lw.sign(y - 10) - 2", "lw.group_sum(y - 10)"),
        *("lw.group_max(y - 10)", "lw.group_min(y - 1) - 5", "lw.simd_broadcast(y - 10, 0)"),
    ],
    ("W[0]", "5"): ["y - 10 < 0", "(y - 10) // 2", "(y - 10) * 0.5"],
}
ARITHMETIC_CASES = [(a, b, later) for (a, b), all in LATER_ARITHMETIC.items() for later in all]


def assert_later_arithmetic_is_as_without_a_join(join, a, b, later):
    joined = kernel_of(f"{JOINS[join].format(a=a, b=b)}\n    y = {later}")
    with np.errstate(all="ignore"):
        assert joined(0) == kernel_of(f"y = {b}\n    y = {later}")(0), (b, later)
        if a[0] in "UW":
            assert joined(1) == kernel_of(f"y = {a}\n    y = {later}")(1), (a, later)


@pytest.mark.parametrize("join", JOINS)
def test_arithmetic_after_a_join_is_that_of_the_path_taken(sim, join):
    for case in ARITHMETIC_CASES:
        assert_later_arithmetic_is_as_without_a_join(join, *case)


@pytest.mark.parametrize(
    ("body", "untaken", "taken"),
    [
        ("y = (F[0] if c else 2**24 + 1) + 1", 2**24 + 2, 1),
        ("y = (F[0] if c else 1e300) * 2**-990 > 1", 1, 0),
        ("y = (F[0] if c else 1e300) == 0.3", 0, 1),
        ("y = (U[0] if c else 5) - 10", -5, 4_000_000_001 - 10),
        ("y = (U[0] if c else 5) * 2**30", 5 * 2**30, 2**30),
        ("y = lw.cast(U[0] if c else 5, lw.UInt32) - 10", 2**32 - 5, 4_000_000_001 - 10),
        (
            "y = 0\n    for _ in range(2 * c):\n        y += U[0]\n    y -= 1",
            2**32 - 1,
            3_705_032_705,
        ),
        (
            "y = 2**31\n    for _ in range(c + 1):\n        y = (y * 4 >> 3) ^ (U[0] & 1)",
            1,
            1,
        ),
    ],
)
def test_each_path_keeps_its_own_arithmetic(device, body, untaken, taken):
    run = kernel_of(body)
    assert (run(0, np.int64), run(1, np.int64)) == (untaken, taken)


@pytest.mark.parametrize(
    "body",
    [
        "y = -1e30\n    for i in range(c):\n        y = max(y, F[i])\n    y = y * 2 + 1",
        "y = 1e300\n    for i in range(c):\n        y = min(y, F[i])",
        "y = (F[0] if c else 0.1) * 3.0",
        "y = 5381\n    for i in range(c):\n        y = y * 33 + U[i]",
    ],
)
def test_ordinary_joins_carry_nothing_wider_than_their_type(sim, body):
    text = f"def k(U, F, Out, c: int):\n    {body}\n    Out[0] = y"
    arguments = TENSORS["U"], TENSORS["F"], np.zeros(1, np.float32), 1
    ir = lw.kernel_from_source(text)[1].compile(*arguments).source("ir")
    assert "f64" not in ir
    assert ": bool, " not in ir
    assert ": bool)" not in ir


def test_a_join_with_float32_still_computes_in_float32(device):
    result = kernel_of("y = (F[0] if c else now) * 3.0")(1)
    assert result == np.float32(0.3) * np.float32(3)


def test_what_no_type_holds_is_refused_at_its_line(device):
    with pytest.raises(lw.KernelAssertionError, match="joins a UInt64") as caught:
        kernel_of("y = W[0] if c else -1")(0)
    assert caught.value.line == 2
    with pytest.raises(lw.KernelAssertionError, match="over 53 bits"):
        kernel_of("y = 0.5 if c < 0 else c")(2**53 + 1, np.int64)
    with pytest.raises(lw.CompileError, match="does not fit in 64 bits"):
        kernel_of("y = 2**70 if c else 1")(0)


@pytest.mark.parametrize("start", ["y = U[0] if c else 12345", "y = 12345"])
@pytest.mark.parametrize(
    "steps",
    [
        ["y = y * 1664525 + 1013904223"],
        ["y ^= y << 13", "y ^= y >> 17", "y ^= y << 5"],
    ],
)
def test_a_generator_wraps_from_the_loop_that_carries_it_as_unsigned(device, start, steps):
    lines = "".join(f"\n        {line}" for line in [*steps, "if c:\n            y ^= U[0]"])
    state = {"y": 12345}
    for step in steps * 3:
        exec(f"{step}; y %= 2**32", state)
    assert kernel_of(f"{start}\n    for _ in range(3):{lines}")(0, np.int64) == state["y"]


def test_a_hash_of_nothing_is_unsigned(device):
    body = "y = 5381\n    for _ in range(c):\n        y = y * 33 + U[0]\n    y *= 0x85EBCA6B"
    assert kernel_of(body)(0, np.int64) == 5381 * 0x85EBCA6B % 2**32


@pytest.mark.parametrize("number", ["16777217", "0.1", "now", "I[0]"])
def test_a_cast_rounds_what_a_join_kept(device, number):
    run = kernel_of(f"y = lw.cast(F[0] if c else {number}, lw.Float32)")
    assert run(0) == float(np.float32(NUMBERS[number]))


@pytest.mark.parametrize("call", ["group_max(y)", "group_sum(y)", "simd_broadcast(y, 0)"])
def test_a_collective_keeps_what_a_join_kept(cpu, call):
    for number, expected in (("I[0]", NUMBERS["I[0]"]), ("1e300", 1e300)):
        assert kernel_of(f"y = F[0] if c else {number}\n    y = lw.{call}")(0) == expected


@pytest.mark.parametrize("other", ["F[0]", "D[0]", "0.5"])
def test_a_maximum_does_not_round_a_long_int_in_silence(cpu, other):
    assert kernel_of(f"y = max({other}, c)")(2**60 + 1, np.int64) == 2**60 + 1
    assert kernel_of(f"y = min(max({other} + 2, -c), c)")(2**60 + 1, np.int64) == 2
    assert kernel_of(f"y = max({other} * float('nan'), c)")(3, np.int64) == 0
    run = kernel_of(f"y = max({other}, c) if c else 0.5")
    with pytest.raises(lw.KernelAssertionError, match="over 53 bits"):
        run(2**60 + 1, np.int64)


def test_threads_on_different_paths_meet_in_a_collective(device):
    @lw.kernel
    def meet(U, Out):
        y = (U[0] if lw.local_id(0) == 1 else 5) - 10
        Out[0], Out[1], Out[2] = lw.group_min(y) - 1, lw.group_max(y) * 2, lw.group_sum(y)

    out, unsigned = np.zeros(3, np.int64), NUMBERS["U[0]"] - 10
    meet[(1,), (4,)](TENSORS["U"], out)
    assert out.tolist() == [-6, unsigned * 2 % 2**32, unsigned - 15]


@pytest.mark.parametrize(
    "text", ["max(float(c), -c)", "min(c * 2, float(c))", "max(max(float(c), 0.5), -c)"]
)
def test_a_maximum_keeps_the_rounding_that_float_asks_for(cpu, text):
    c = 2**60 + 1
    assert kernel_of(f"y = int({text})")(c, np.int64) == int(eval(text)) == 2**60
