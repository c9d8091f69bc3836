"""An element of a local or shared array that was never written reads as 0, except on `sim`."""

import random

import numpy as np
import pytest

import lanewise as lw


@lw.kernel
def leftovers(Out, n: int):
    """Each program leaves its arrays full of sevens, for the next one to find."""
    t = lw.local_id(0)
    shared, local = lw.shared_memory(70, lw.Int32), lw.local_array(5, lw.Float32)
    if t < n:
        shared[t], local[t % 5] = 1, 1
    lw.barrier()
    shared[69] += 1
    lw.barrier()
    Out[lw.program_id(0), t] = shared[69 - t] + 100 * local[(t + n) % 5]
    lw.barrier()
    for at in range(t, 70, lw.group_size(0)):
        shared[at] = 7
    local[lw.arange(5)] = 7


@pytest.mark.parametrize("threads", [1, 40])
def test_unwritten_elements_read_as_zero(device, threads):
    out = lw.full((50, threads), -1, lw.Int32)
    if device == "sim":
        with pytest.raises(lw.UninitializedError):
            leftovers[(50,), (threads,)](out, 33)
        return
    leftovers[(50,), (threads,)](out, 33)
    shared = np.array([t < min(33, threads) for t in range(69)] + [threads])
    assert out.to("cpu").numpy().tolist() == [shared[::-1][:threads].tolist()] * 50


def test_threads_that_return_early_leave_no_element_uncleared(cpu):
    @lw.kernel
    def read(Out):
        t = lw.local_id(0)
        if t >= 4:
            return
        s = lw.shared_memory(8, lw.Int32)
        s[t] = 1
        lw.barrier()
        Out[lw.program_id(0), t] = s[2 * t]
        lw.barrier()
        s[t + 4] = 7

    out = np.full((20, 4), -1, np.int32)
    read[(20,), (8,)](out)
    assert out.tolist() == [[1, 1, 0, 0]] * 20


def random_access(choose, statement):
    lines, names, indent = [], ["t"], "    "
    for level in range(choose.randint(0, 2)):
        name, limit = choose.choice(names), choose.choice(["n", "2", "4", "8", "16"])
        headers = [f"if {name} < {limit}:", f"if {name} % 2 == 0:", f"if {name} != {limit}:"]
        for start, step in [("0", 1), ("t", 4), ("1", 1), ("0", 2)]:
            headers.append(f"for k{level} in range({start}, {limit}, {step}):")
        lines.append(indent + choose.choice(headers))
        names += [f"k{level}"] * 2 * ("for" in lines[-1])
        indent += "    "
    a, b = choose.choice(names), choose.choice(names)
    index = choose.choice([a, a, a, f"{a} + 1", f"{a} * 2", f"{a} // 2", f"{a} * 4 + {b}", "0"])
    return "".join(f"{line}\n" for line in [*lines, indent + statement.format(index)])


@pytest.mark.parametrize("seed", range(2))
def test_an_array_is_cleared_whenever_sim_finds_an_unwritten_read(sim, seed):
    choose, verdicts = random.Random(seed), set()
    for _ in range(100):
        text = "def kernel(Out, n):\n    t = lw.local_id(0)\n"
        text += f"    s = lw.{choose.choice(['shared_memory', 'local_array'])}(100)\n"
        text += "".join(random_access(choose, "s[{}] = 1") for _ in range(choose.randint(1, 3)))
        text += "    lw.barrier()\n" + random_access(choose, "Out[t] += s[{}]")
        kernel = lw.kernel_from_source(text)[(1,), (4,)]
        is_cleared = "is cleared first" in kernel.compile(lw.zeros(4), 1).explain()
        verdicts.add(is_cleared)
        for n in () if is_cleared else (0, 1, 3, 4, 9, 17):
            kernel(lw.zeros(4), n)
    assert verdicts == {False, True}


def tally(at):
    counts = lw.local_array(4, lw.Int32)
    counts[at] += 1
    return counts[0]


@lw.kernel
def tally_in_a_loop(Out, n: int):
    for j in range(n):
        Out[j] = tally(j)


@lw.kernel
def first_iteration_writes(Out, n: int, declare: lw.constexpr):
    for j in range(n):
        array = declare(1, lw.Int32)
        if j == 0:
            array[0] = 1
        Out[j] = array[0]


@lw.kernel
def read_after_the_loop(Out):
    for j in range(4):
        array = lw.local_array(4, lw.Int32)
        array[j] = 1
    Out[lw.arange(4)] = array[3 - lw.arange(4)]


@pytest.mark.parametrize(
    ("kernel", "arguments"),
    [
        (tally_in_a_loop, (4,)),
        (first_iteration_writes, (4, lw.local_array)),
        (first_iteration_writes, (4, lw.shared_memory)),
        (read_after_the_loop, ()),
    ],
)
def test_an_array_declared_in_a_loop_forgets_earlier_iterations(device, kernel, arguments):
    out = lw.full((4,), -1, lw.Int32)
    if device == "sim":
        with pytest.raises(lw.UninitializedError):
            kernel[1](out, *arguments)
        return
    kernel[1](out, *arguments)
    assert out.to("cpu").numpy().tolist() == [1, 0, 0, 0]


@lw.kernel
def row_histograms(Values, Out, active: int, EXITS: lw.constexpr, CLEARS: lw.constexpr):
    t = lw.local_id(0)
    if EXITS and t >= active:
        return
    for row in range(Values.shape[0]):
        counts = lw.shared_memory(64, lw.Int32)
        if CLEARS:
            for at in range(t, 64, active):
                counts[at] = 0
            lw.barrier()
        counts[Values[row, t]] += 1
        lw.barrier()
        for at in range(t, 64, active):
            Out[row, at] = counts[at]
        if CLEARS:
            lw.barrier()


@pytest.mark.parametrize("active", [40, 7])
def test_shared_memory_declared_in_a_loop_counts_from_zero(device, active):
    values = np.random.default_rng(0).integers(0, 64, (5, 40)).astype(np.int32)
    out = lw.full((5, 64), -1, lw.Int32)
    row_histograms[(1,), (40,)](lw.tensor(values), out, active, active < 40, device == "sim")
    expected = [np.bincount(row[:active], minlength=64).tolist() for row in values]
    assert out.to("cpu").numpy().tolist() == expected


@lw.kernel
def uneven_rounds(Out, CLEARS: lw.constexpr):
    t = lw.local_id(0)
    for _ in range(t + 2):
        counts = lw.shared_memory(8, lw.Int32)
        if CLEARS:
            counts[t] = 0
        counts[t] += 1
        Out[t] = counts[t]


def test_shared_memory_that_cannot_be_cleared_where_threads_diverge_is_refused(device):
    out = lw.full((8,), -1, lw.Int32)
    with pytest.raises(lw.UninitializedError if device == "sim" else lw.CompileError) as caught:
        uneven_rounds[(1,), (8,)](out, False)
    assert "counts" in caught.value.cause
    assert device == "sim" or "lw.shared_memory(8" in str(caught.value)
    uneven_rounds[(1,), (8,)](out, True)
    assert out.to("cpu").numpy().tolist() == [1] * 8


@pytest.mark.parametrize(
    "step",
    ["h *= 1103515245", "h <<= 7", "h += 0x61C8864680B583EB", "h += big", "h = 3 ** (9 * i)"],
)
def test_a_test_of_an_int_that_wraps_is_not_taken_to_hold(cpu, step):
    text = f"""def k(Out, n: int, big: int):
    h = 7
    for i in range(n):
        a = lw.local_array(64, lw.Int64)
        if h >= 0:
            for j in range(64):
                a[j] = 77
        Out[i] = a[i % 64]
        {step}"""
    out, expected, state = np.zeros(12, np.int64), [], {"h": 7, "big": 2**62 + 1}
    lw.kernel_from_source(text)[1](out, 12, state["big"])
    for i in range(12):
        expected.append(77 if state["h"] % 2**64 < 2**63 else 0)
        exec(step, {"i": i}, state)
    assert 0 in expected
    assert out.tolist() == expected


@pytest.mark.parametrize("grown", ["x * 33", "x + 2**30", "x // 2 * 5", "x * x"])
def test_arithmetic_on_loaded_ints_is_not_taken_to_keep_their_sign(cpu, grown):
    text = f"""def k(X, Out, n: int):
    for i in range(n):
        a = lw.local_array(64, lw.Int64)
        x = X[i]
        if {grown} > 0:
            for j in range(64):
                a[j] = 77
        if x > 0:
            Out[i] = a[i % 64]"""
    values = [3, 2**58, 3, 2**63 - 1, 3, 2**62]
    expected = [77 * (0 < eval(grown, {"x": x}) % 2**64 < 2**63) for x in values]
    out = np.zeros(len(values), np.int64)
    lw.kernel_from_source(text)[1](np.array(values), out, len(values))
    assert 0 in expected
    assert out.tolist() == expected


def test_a_multiple_of_an_argument_is_not_taken_to_keep_its_sign(cpu):
    text = """def k(Out, n: int, seed: int):
    for i in range(n):
        a = lw.local_array(64, lw.Int64)
        if seed * 16 + i > 0:
            for j in range(64):
                a[j] = 77
        if seed > 0:
            Out[i] = a[i % 64]"""
    kernel, out = lw.kernel_from_source(text), np.zeros(4, np.int64)
    kernel[1](out, 4, 1)
    assert out.tolist() == [77] * 4
    kernel[1](out, 4, 2**59)
    assert out.tolist() == [0] * 4


@pytest.mark.parametrize(
    ("fill", "wrapping"),
    [
        ("if n + 1 > 0:\n            for j in range(64): a[j] = 77", 2**63 - 1),
        ("if n + n > 0:\n            for j in range(64): a[j] = 77", 2**62),
        ("if (n + 8) // 4 > 0:\n            for j in range(64): a[j] = 77", 2**63 - 1),
        ("for j in range(n, n + 64): a[j - n] = 77", 2**63 - 9),
    ],
)
def test_a_sum_with_an_argument_is_not_taken_to_grow(cpu, fill, wrapping):
    text = f"""def k(Out, count: int, n: int):
    for i in range(count):
        a = lw.local_array(64, lw.Int64)
        {fill}
        if n > 0:
            Out[i] = a[i % 64]"""
    kernel, out = lw.kernel_from_source(text), np.zeros(4, np.int64)
    kernel[1](out, 4, 1)
    assert out.tolist() == [77] * 4
    kernel[1](out, 4, wrapping)
    assert out.tolist() == [0] * 4
