"""Each limit of the language admits what it states, and refuses what is past it."""

import sys

import numpy as np
import pytest

import lanewise as lw


def run(body, preamble=""):
    out = np.zeros(1, "i8")
    lw.kernel_from_source(f"{preamble}\ndef limited(O, n: int):\n{body}")[1](out, 3)
    return out[0]


def elif_chain(length):
    arms = "".join(f" elif n == {-arm}: O[0] = {arm}\n" for arm in range(1, length))
    return f" if n == 0: pass\n{arms} else: O[0] = 7"


def helper_chain(length, calls=1):
    lines = [
        f"def f{at}(x): return {' + '.join([f'f{at - 1}(x)'] * calls)}" for at in range(1, length)
    ]
    return "\n".join(["def f0(x): return x + 4", *lines])


def array(kind, length):
    return f" a = lw.{kind}({length}, lw.Int64)\n a[n] = 7\n O[0] = a[n]\n"


def over_tuple(length):
    return f" for value in (7,) * {length}: O[0] = value"


WITHIN = {
    "shared memory": (array("shared_memory", 2**17), ""),
    "local arrays": (array("local_array", 2**15), ""),
    "block": (f" O[0] = lw.min(lw.arange({2**20})) + 7", ""),
    "nesting": (elif_chain(990), ""),
    "long sum": (" O[0] = 7" + " + n - n" * 400, ""),
    "helpers": (" O[0] = f99(n)", helper_chain(100)),
    "unrolling": (over_tuple(1024), ""),
    "long kernel": (" n += 1\n" * 10_000 + " O[0] = n - 9_996", ""),
}
PAST = {
    "shared memory": (array("shared_memory", 2**17 + 1), "", "limit of 1048576 bytes"),
    "shared memory in all": (array("shared_memory", 2**17) * 2, "", "2097152 bytes in all"),
    "local arrays": (array("local_array", 2**15 + 1), "", "limit of 262144 bytes"),
    "absurd array": (array("local_array", 2**80), "", "does not fit"),
    "block": (f" lw.arange({2**20 + 1})", "", "from 1 to 1048576"),
    "nesting": (elif_chain(1010), "", "nested more than 1000"),
    "deep expression": (" O[0] = " + "-" * 1100 + "n", "", "nested more than 1000"),
    "beyond Python": (" O[0] = " + "-" * 100_000 + "n", "", "cannot parse"),
    "helpers": (" O[0] = f100(n)", helper_chain(101), "nested more than 100 deep"),
    "inlining": (" O[0] = f39(n)", helper_chain(40, calls=2), "inlining and unrolling"),
    "unrolling": (over_tuple(1025), "", "limit is 1024 iterations"),
    "nested unrolling": (
        " for a in T:\n  for b in T:\n   for c in T: O[0] += a * b * c",
        "T = (1,) * 1000",
        "inlining and unrolling",
    ),
    "tuple": (" t = n, n\n" + " t = t, t\n" * 60, "", "may hold 4096"),
    "constant": (" O[0] = 7 ** 10**12", "", "4096 bits"),
    "factorial": (" O[0] = math.factorial(10**9)", "", "4096 bits"),
    "text": (" t = 'ab'\n" + " t = t + t\n" * 60, "", "65536 characters"),
    "print": (" print(" + "n, " * 33 + ")", "", "32 run-time values"),
}


@pytest.mark.parametrize("name", WITHIN)
def test_input_at_a_limit_works(sim, name):
    assert run(*WITHIN[name]) == 7


@pytest.mark.parametrize("name", PAST)
def test_input_past_a_limit_is_refused(sim, name):
    body, preamble, message = PAST[name]
    recursion_limit = sys.getrecursionlimit()
    with pytest.raises(lw.CompileError, match=message):
        run(body, preamble)
    assert sys.getrecursionlimit() == recursion_limit


def test_deeply_nested_loops_whose_types_change_are_read_a_few_times(sim):
    # Translation each loop twice for each reading of the one around it would pass the limit.
    lines = [f"{' ' * at}t{at} = 0\n{' ' * at}for _ in range(n - 2):" for at in range(1, 20)]
    lines.append(" " * 20 + "t19 += 7.5")
    lines += [f"{' ' * at}t{at - 1} += t{at}" for at in range(19, 1, -1)]
    assert run("\n".join([*lines, " O[0] = t1"])) == 7
