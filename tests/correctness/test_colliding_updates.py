"""Augmented assignments give the right total when threads, or the lanes of a block, collide."""

import itertools
import random

import numpy as np
import pytest

import lanewise as lw

COUNT, BINS = 333, 5
INDEX = np.random.default_rng(0).integers(0, BINS, COUNT).astype(np.int32)
UFUNCS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
}
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def launch(kernel, *arguments, programs=1, threads=1):
    """Through tensors of the current device. Gives what the arrays hold afterwards."""
    moved = [lw.tensor(x) if isinstance(x, np.ndarray) else x for x in arguments]
    kernel[(programs,), (threads,)](*moved)
    return [x.to("cpu").numpy() for x in moved if isinstance(x, lw.Tensor)]


def scatter_kernel(symbols, index="Index[i]", **options):
    lines = [f"    Out[{k}, {index}] {op}= Values[{k}, i]\n" for k, op in enumerate(symbols)]
    head = "def scatter(Out, Index, Values):\n    i = lw.thread_id(0)\n"
    return lw.kernel_from_source(head + "".join(lines), **options)


def check_scatter(symbols, start, values, **options):
    expected = start.copy()
    for row, symbol in enumerate(symbols):
        UFUNCS[symbol].at(expected[row], INDEX, values[row])
    kernel = scatter_kernel(symbols, **options)
    out = launch(kernel, start, INDEX, values, programs=9, threads=37)[0]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(device, dtype):
    bits = np.random.default_rng(1).integers(0, 2**63, (6, COUNT)).astype(dtype)
    bits[2] |= 1
    bits[4] = np.ones(1, dtype) << (np.arange(COUNT) % 7).astype(dtype) * (np.arange(COUNT) < 9)
    bits[3] = ~bits[4]
    check_scatter("+-*&|^", np.full((6, BINS), 85, dtype), bits)


@pytest.mark.parametrize("math", ["fast", "strict"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats(device, dtype, math):
    values = np.random.default_rng(2).integers(-3, 4, (3, COUNT)).astype(dtype)
    values[2] = np.where(np.arange(COUNT) < 20, 2, -1)
    check_scatter("+-*", np.full((3, BINS), 3, dtype), values, math=math)


def test_bools(device):
    values = np.stack([INDEX != 2, INDEX == 3, np.arange(COUNT) % 3 == 0, INDEX == 1])
    values[0, 100] = False
    check_scatter("&|^+", np.array([[True] * BINS] + [[False] * BINS] * 3), values)


def test_bfloat16(device):
    @lw.kernel
    def count(Out):
        Out[lw.program_id(0) % 2] += 1

    out = lw.zeros(2, lw.BFloat16)
    count[201](out)
    assert out.astype(lw.Float32).to("cpu").numpy().tolist() == [101, 100]


def test_the_operators_without_an_instruction(device):
    @lw.kernel
    def apply(Ints, Floats, two: int):
        Ints[0] <<= 1
        Ints[1] >>= 1
        Ints[2] //= 3
        Ints[3] %= 7
        Ints[4] **= two
        Floats[0] /= 2

    ints = np.array([1, 1024, 1000, 30, 3], np.int32)
    ints, floats = launch(apply, ints, np.full(1, 3, np.float32), 2, programs=2, threads=2)
    assert ints.tolist() == [16, 64, 12, 2, 3**16]
    assert floats.tolist() == [3 / 16]


def test_the_operand_is_not_first_squeezed_into_the_elements_type(device):
    @lw.kernel
    def apply(Ints, Halves, big: float):
        Ints[0] *= 0.5
        Ints[1] += -0.5
        Halves[lw.program_id(0) // 2] += big * (lw.program_id(0) % 2)

    halves = np.full(2, -60000, np.float16)
    ints, halves = launch(apply, np.array([160, 10], np.int32), halves, 70000.0, programs=4)
    assert ints.tolist() == [10, 6]
    assert halves.tolist() == [10000, 10000]


@pytest.mark.parametrize("bins", [1, 7, 300_000])
def test_many_cpu_threads(cpu, bins):
    @lw.kernel
    def count(Index, Sums, Products, Total):
        i = lw.program_id(0)
        Sums[Index[i]] += 1
        Products[Index[i]] *= 3
        Total[0] ^= i

    index = np.random.default_rng(3).integers(0, bins, 400_001)
    sums, products, total = np.zeros(bins, "f4"), np.ones(bins, "u4"), np.zeros(1, "i8")
    count[index.size](index, sums, products, total)
    counts = np.bincount(index, minlength=bins)
    np.testing.assert_array_equal(sums, counts)
    assert products[:50].tolist() == [pow(3, int(each), 2**32) for each in counts[:50]]
    assert total[0] == np.bitwise_xor.reduce(np.arange(index.size))


@pytest.mark.parametrize("implicit", [False, True])
def test_a_shared_histogram(device, implicit):
    @lw.kernel(implicit_barriers=implicit)
    def count(Index, Sums, Products):
        t = lw.local_id(0)
        sums, products = lw.shared_memory(BINS, lw.Int32), lw.shared_memory(BINS, lw.UInt32)
        if t < BINS:
            sums[t], products[t] = 0, 1
        if not implicit:
            lw.barrier()
        sums[Index[lw.thread_id(0)]] += 1
        products[Index[lw.thread_id(0)]] *= 3
        if not implicit:
            lw.barrier()
        if t < BINS:
            Sums[t] += sums[t]
            Products[t] *= products[t]

    start = np.zeros(BINS, np.int32), np.ones(BINS, np.uint32)
    _, sums, products = launch(count, INDEX, *start, programs=3, threads=111)
    assert sums.tolist() == np.bincount(INDEX).tolist()
    assert products.tolist() == [pow(3, int(each), 2**32) for each in sums]


def test_implicit_barriers_keep_the_order_of_different_operators(device):
    @lw.kernel(implicit_barriers=True)
    def apply(Out):
        s = lw.shared_memory(1, lw.Int32)
        s[0] = 0
        s[0] += 1
        s[0] ^= 1 << lw.local_id(0) % 3
        s[0] += 1
        Out[0] = s[0]

    assert launch(apply, np.zeros(1, np.int32), threads=70)[0][0] == (70 ^ 6) + 70


@pytest.mark.parametrize("math", ["fast", "strict"])
def test_the_lanes_of_a_block(device, math):
    @lw.kernel(math=math)
    def count(Index, Sums, Products, Own):
        bins = Index[lw.program_id(0) * 111 + lw.arange(111)]
        Sums[bins] += 1
        Products[bins] *= lw.arange(111) * 0 + 3
        own = lw.local_array(BINS, lw.Int32)
        own[lw.arange(BINS)] = 0
        own[bins] += 1
        Own[lw.program_id(0), lw.arange(BINS)] = own[lw.arange(BINS)]

    start = np.zeros(BINS, np.float32), np.ones(BINS, np.uint32), np.zeros((3, BINS), np.int32)
    _, sums, products, own = launch(count, INDEX, *start, programs=3)
    assert sums.tolist() == own.sum(0).tolist() == np.bincount(INDEX).tolist()
    assert products.tolist() == [pow(3, int(each), 2**32) for each in sums]


def add_one(pointer):
    pointer[0] += 1


def test_helpers_and_pointers_that_are_chosen_at_run_time(device):
    @lw.kernel
    def count(Even, Odd):
        add_one((Odd if lw.program_id(0) % 2 else Even) + 1)

    even, odd = launch(count, np.zeros(2, np.int32), np.zeros(2, np.float32), programs=65)
    assert (even.tolist(), odd.tolist()) == ([0, 33], [0, 32])


def test_neighbours_that_two_statements_share(device):
    @lw.kernel
    def spread(Out):
        Out[lw.program_id(0)] += 1
        Out[lw.program_id(0) + 1] += 2

    assert launch(spread, np.zeros(65, np.int32), programs=64)[0].tolist() == [1] + [3] * 63 + [2]


@pytest.mark.parametrize("device", ["sim", "avx2"], indirect=True)
def test_arguments_that_overlap_or_repeat_their_elements(device):
    @lw.kernel
    def bump(A, B):
        A[lw.program_id(0)] += 1
        B[lw.program_id(0)] += 2

    both = np.zeros(65, np.int32)
    bump[64](both[:-1], both[1:])
    assert both.tolist() == [1] + [3] * 63 + [2]
    one = np.zeros(1, np.int32)
    bump[64](np.lib.stride_tricks.as_strided(one, (64,), (0,)), both)
    assert one[0] == 64


def test_a_proof_for_one_launch_does_not_serve_another(device):
    @lw.kernel
    def bump(Out, n: int):
        Out[lw.program_id(0) * n + lw.local_id(0)] += 1

    for n in (32, 40, 31, 32, 0, 1, 33):
        expected = np.bincount((np.arange(9)[:, None] * n + np.arange(32)).ravel(), minlength=400)
        out = launch(bump, np.zeros(400, np.int32), n, programs=9, threads=32)[0]
        np.testing.assert_array_equal(out, expected)


def test_sim_still_reports_a_read_that_races_with_an_update(sim):
    @lw.kernel
    def peek(Out, Seen):
        Out[0] += 1
        Seen[lw.program_id(0)] = Out[0]

    with pytest.raises(lw.RaceError, match=r"applies \+= to it"):
        peek[2](lw.zeros(1), lw.zeros(2))


def random_index(choose, names, depth=3):
    if depth == 0 or choose.random() < 0.15:
        return choose.choice([*names, *names, "n", "m", "1", "2"])
    inner = random_index(choose, names, depth - 1)
    size = choose.choice(["n", "m", "2", "3", "4", "8", "(n + 1)", "G", "T"])
    name = choose.choice(names)
    return choose.choice(
        [f"({inner} * {size} + {name})"] * 6
        + [f"({inner} + {size} * {name})", f"({inner} - {name})", f"({size} - {inner})"]
        + [f"({inner} // ({size} + 1))", f"({inner} % ({size} + 1))", f"min({inner}, {size})"]
    )


def random_updates(choose):
    lines, names = ["p, t, G, T = place()"], ["p", "t"]
    indent = ""
    for level in range(choose.randint(0, 3)):
        left, right = (random_index(choose, names, choose.randint(0, 1)) for _ in range(2))
        if choose.random() < 0.5:
            lines.append(f"{indent}if {left} {choose.choice(['<', '<', '==', '>='])} {right}:")
        else:
            start, step = choose.choice([("0", "1"), ("t", "T"), ("p", "G"), (left, "m + 1")])
            lines.append(f"{indent}for k{level} in range({start}, min({right}, 9), {step}):")
            names.append(f"k{level}")
        indent += "    "
    index = random_index(choose, names)
    for other in ["0", choose.choice(["1", "n", "G * T", "t"])][: choose.randint(1, 2)]:
        lines.append(f"{indent}Out[{index} + {other} + 20000] += 1")
    return "def kernel(Out, n, m):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(4))
def test_random_indices_are_never_wrongly_proved_apart(sim, seed):
    """An update that was proved apart is a plain store, on which `sim` would report the race."""
    choose = random.Random(seed)
    for _ in range(60):
        text = random_updates(choose)
        place = "lw.program_id(0), lw.local_id(0), lw.num_groups(0), lw.group_size(0)"
        kernel, plain = lw.kernel_from_source(text.replace("place()", place)), {}
        exec(text, plain)
        threads = choose.choice([1, 2, 3, 4])
        for _ in range(6):
            programs, n, m = choose.randint(1, 4), choose.randint(0, 5), choose.randint(0, 5)
            out, expected = np.zeros((2, 40000), np.int32)
            for p, t in itertools.product(range(programs), range(threads)):
                plain["place"] = lambda at=(p, t, programs, threads): at
                plain["kernel"](expected, n, m)
            kernel[(programs,), (threads,)](out, n, m)
            assert np.array_equal(out, expected), (text, programs, threads, n, m)


def overwrite(T, at):
    T[at] = 10
    return 1


@lw.kernel
def update_and_overwrite(T, Rows, Written, LANES: lw.constexpr):
    p = lw.program_id(0)
    T[Rows[p], lw.arange(2) if LANES else 0] += overwrite(T, Written[p])


@pytest.mark.parametrize("lanes", [False, True])
def test_an_atomic_update_never_adds_to_what_its_right_side_wrote(device, lanes):
    def launch(written):
        table = lw.zeros((3, 2), lw.Int32)
        update_and_overwrite[len(written)](table, lw.tensor([1, 1]), lw.tensor(written), lanes)
        return table.to("cpu").numpy().tolist()

    assert launch([1, 4]) == [[0, 10], [2, 2 * lanes], [10, 0]]
    # With one thread it is a plain load and store, as in Python.
    assert launch([2]) == [[0, 0], [1, int(lanes)], [0, 0]]
    with pytest.raises(lw.KernelAssertionError, match="assign the right side to a variable"):
        launch([2, 4])


def test_an_update_through_a_chosen_pointer_refuses_a_right_side_that_writes_there(cpu):
    @lw.kernel
    def chosen(A, B, first: bool):
        target = A if first else B
        target[0] += overwrite(A, 0)

    with pytest.raises(lw.CompileError, match="right side of this \\+= may write what it updates"):
        chosen[1](np.zeros(1), np.zeros(1), True)


@pytest.mark.parametrize(("levels", "may_collide"), [(4, False), (70, True)])
def test_a_doubling_stride_keeps_threads_apart_only_until_it_wraps(cpu, levels, may_collide):
    @lw.kernel
    def tree(Out, levels: int):
        t = lw.local_id(0)
        a = lw.shared_memory(64, lw.Float32)
        a[t] = 1
        lw.barrier()
        stride = 1
        for _ in range(levels):
            i = 2 * stride * t
            if i + stride < 64:
                a[i] += a[i + stride]
            lw.barrier()
            stride *= 2
        Out[t] = a[t]

    compiled = tree[(1,), (64,)].compile(np.zeros(64, np.float32), levels)
    assert ("+= is atomic" in str(compiled.explain())) == may_collide


@pytest.mark.parametrize(
    ("body", "n"),
    [
        ("if i % 4 == 0: Out[i * n] += 1", 2**62),
        ("if i % 4 == 0: Out[i << n] += 1", 62),
        ("if n + i < 1: Out[0] += 1", 2**63 - 48),
        ("if n + i < n + 1: Out[0] += 1", 2**63 - 49),
        ("for j in range(n + i, n + 1, 2**30):\n        Out[0] += 1\n        break", 2**63 - 49),
    ],
)
def test_threads_that_meet_only_because_an_integer_wraps(device, body, n):
    kernel = lw.kernel_from_source(f"def k(Out, n: int):\n    i = lw.thread_id(0)\n    {body}")
    launch(kernel, np.zeros(512), 2, programs=64)
    assert launch(kernel, np.zeros(512), n, programs=64)[0][0] == 16
