"""`implicit_barriers=True`. The simulator's race detector shows any barrier that is missing."""

import os
import random
import textwrap

import numpy as np
import pytest

import lanewise as lw

PROLOGUE = """def kernel(Out, n: int):
    t = lw.local_id(0) + lw.local_id(1) * lw.group_size(0)
    x, y, lane, group = lw.local_id(0), lw.local_id(1), lw.simd_lane_id(), lw.simd_group_id()
    s = lw.shared_memory(2048)
    for i in range(t, 2048, lw.group_size(0) * lw.group_size(1)):
        s[i] = i
    lw.barrier()
    v = t * 1.0
"""
EPILOGUE = """
    lw.barrier()
    Out[t] = v
    Out[128 + t] = s[t]
"""


def kernel_of(body):
    text = PROLOGUE + textwrap.indent(textwrap.dedent(body).strip(), "    ") + EPILOGUE
    return lw.kernel_from_source(text, implicit_barriers=True)


def run(body, threads=(128,), n=5):
    """What each thread's `v` and the first elements of `s` end as."""
    out = np.zeros((2, 128), np.float32)
    kernel_of(body)[(1,), threads](out, n)
    return out


def added(body, threads=(128,)):
    """How many barriers, and how many for a SIMD group alone, the kernel gains."""
    with lw.device("sim"):
        text = kernel_of(body)[(1,), threads].compile(np.zeros(256, np.float32), 5).source("ir")
    words = text.split()
    return words.count("barrier") - body.count("lw.barrier()") - 2, words.count("simd_barrier")


T = np.arange(128)


def test_a_load_sees_what_another_thread_stored(device):
    v, s = run("s[t] = 1000 + t\nv = s[127 - t]\ns[t] = -v")
    np.testing.assert_array_equal(v, 1127 - T)
    np.testing.assert_array_equal(s, T - 1127)


def test_a_store_in_a_branch_that_one_thread_takes_is_ordered_both_ways(device):
    v, _ = run("v = s[9]\nif t == 77:\n    s[9] = 500\nv += s[9]")
    np.testing.assert_array_equal(v, 509)


def test_a_loops_next_iteration_waits_for_this_one(device):
    v, _ = run("for i in range(n):\n    s[t] = v + 1\n    lw.barrier()\n    v = s[(t + 40) % 128]")
    np.testing.assert_array_equal(v, (T + 200) % 128 + 5)


def test_lanes_act_in_lock_step_where_one_simd_group_goes_alone(device):
    body = "if t < 32:\n    for d in (16, 8, 4, 2, 1):\n        s[t] += s[t + d]\nv = s[0]"
    np.testing.assert_array_equal(run(body)[0], sum(range(32)))
    assert added(body) == (1, 9)


def test_threads_of_several_groups_are_ordered_within_a_branch(device):
    v, _ = run("if t < 100:\n    s[t] = 2 * t\n    v = s[99 - t]\nelse:\n    v = s[t - 100]")
    np.testing.assert_array_equal(v, np.where(T < 100, 2 * (99 - T), 2 * (T - 100)))


def test_threads_that_have_returned_hold_nothing_up(device):
    v, _ = run("if t >= 90:\n    return\nif t < 80:\n    s[t] = -t\n    v = s[79 - t]")
    np.testing.assert_array_equal(v[:90], np.where(T < 80, T - 79, T)[:90])


def test_blocks_matrices_and_atomics_are_ordered_with_plain_accesses(device):
    v, _ = run("""
        s[t * 2 + lw.arange(2)] = 1.0
        m = lw.simdgroup_matrix_load(s, (3 - group) * 64, 8)
        lw.simdgroup_matrix_store(lw.simdgroup_mac(m, m, m), s, group * 64, 8)
        lw.atomic_add(s + 255 - t % 2, 1.0)
        v = lw.sum(s[254 + lw.arange(2)])
    """)
    np.testing.assert_array_equal(v, 2 * (9 + 64))


def test_a_spin_lock_still_makes_progress(device):
    v, _ = run("""
        while lw.atomic_cas(s, 0.0, 1.0) != 0.0:
            pass
        s[1] += 1
        lw.atomic_exchange(s, 0.0)
        v = s[1]
    """)
    np.testing.assert_array_equal(v, 129)


def test_without_the_option_it_is_a_race(sim):
    kernel = lw.kernel(kernel_of("s[t] = t\nv = s[127 - t]"))
    with pytest.raises(lw.RaceError):
        kernel[(1,), (128,)](np.zeros(256, np.float32), 5)
    with pytest.raises(lw.CompileError, match="implicit_barriers='yes' is not an option"):
        lw.kernel(implicit_barriers="yes")


def test_a_tuned_kernel_keeps_the_option(sim):
    tuned = lw.autotune([lw.Config(n=1)])(kernel_of("s[t] = -t\nv = s[127 - t]"))
    out = np.zeros(256, np.float32)
    tuned[(1,), (128,)](out)
    np.testing.assert_array_equal(out[:128], T - 127)


WITHOUT_CONFLICTS = {
    "own_element": "s[t] = v\ns[t] += 1\nv = s[t]",
    "own_rows": "for j in range(4):\n    s[t * 4 + j] += s[t * 4 + 3 - j]",
    "unrolled": "\n".join(f"s[t + {128 * row}] = s[t + {128 * (row + 1)}]" for row in range(12)),
    "strided_loop": "for i in range(t, n * 100, 128):\n    s[i] = s[i] * 2",
    "strided_while": "i = t\nwhile i < n * 100:\n    s[i] += 1\n    i += lw.group_size(0)",
    "loop_with_break": "for i in range(t, 999, 128):\n    if i > n:\n        break\n    s[i] += 1",
    "padded_tile": "for i in range(t, 1024, 128):\n    s[i // 32 * 33 + i % 32] = v",
    "transposed_tile": "for k in range(8):\n    i = t + k * 128\n    s[i % 32 * 32 + i // 32] = v",
    "one_thread": "if t == 0:\n    for i in range(n):\n        s[i + 1] += s[int(s[i])]",
    "first_lanes": "for i in range(n):\n    if lane == 0 and i > 1:\n        s[group] += 1",
    "two_halves": "s[t] = s[128 + t // 2] + s[300 + n % 7]",
    "tree": """
        step = 64
        while step > 0:
            if t < step:
                s[t] += s[t + step]
            lw.barrier()
            step //= 2
    """,
    "double_buffer": """
        for k in range(n):
            s[(k + 1) % 2 * 128 + t] = v
            v = s[k % 2 * 128 + 127 - t]
            lw.barrier()
    """,
    "a_groups_own_matrix": """
        lw.simdgroup_matrix_store(lw.simdgroup_matrix(1.0), s, group * 64, 8)
        v = s[group * 64 + 63 - lane]
    """,
    "matrices_side_by_side": """
        for k in range(2):
            at = group // 2 * 8 * 32 + (group % 2 * 2 + k) * 8
            lw.simdgroup_matrix_store(lw.simdgroup_matrix(1.0), s, at, 32)
    """,
    "after_a_collective": "s[t] = v\nv = lw.simd_sum(v)\nv += s[group * 32]",
    "atomics": "lw.atomic_add(s + t % 3, 1.0)\nlw.atomic_max(s + t % 5, 1.0)",
}


@pytest.mark.parametrize("name", WITHOUT_CONFLICTS)
def test_no_barrier_is_added_where_none_is_needed(sim, name):
    assert added(WITHOUT_CONFLICTS[name]) == (0, 0)
    run(WITHOUT_CONFLICTS[name])


def test_the_shape_of_the_program_decides_what_conflicts():
    body = "for k in range(n):\n    s[x * 9 + y] = s[x * 9 + y] + 1"
    assert added(body, (16, 8)) == (0, 0)
    assert added(body, (8, 16)) == (2, 0)


class RandomProgram:
    """Each statement is text, and a function that runs it for all threads in lock step."""

    # No two threads store to one element in one statement.
    STORED = ("t", "127 - t", "(t + 3) % 128", "t ^ 1", "t + i", "2 * t", "t + 128 * i", "t ^ 33")
    LOADED = (*STORED, "0", "t // 2", "group * 32", "i", "lane", "group * 32 + 31 - lane")
    TESTS = ("t < 32", "t < 70", "t == 5", "lane < 9", "group == 1", "t % 2 == 0", "i == 1")
    STOPS = ("2", "n - 2", "t % 3", "group", "lane // 16")

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = {"t": T, "lane": T % 32, "group": T // 32, "n": 5, "i": 0}
        self.shared, self.v = np.arange(2048), T.copy()
        text, execute = self.block(0)
        self.text = "i = 0\n" + text
        execute(np.ones(128, bool))

    def value(self, text):
        return np.broadcast_to(eval(text, dict(self.names)), 128)

    def block(self, depth):
        kinds = [self.load, self.store] * 2 + [self.branch, self.loop] * (depth < 2)
        parts = [self.random.choice(kinds)(depth) for _ in range(self.random.randint(2, 4))]

        def execute(active):
            for _, part in parts:
                part(active)

        return "\n".join(text for text, _ in parts), execute

    def inner_block(self, depth):
        text, execute = self.block(depth + 1)
        return textwrap.indent(text, "    "), execute

    def load(self, _):
        index = self.random.choice(self.LOADED)

        def execute(active):
            self.v[active] = ((self.v * 3 + self.shared[self.value(index)]) % 1009)[active]

        return f"v = (v * 3 + s[{index}]) % 1009", execute

    def store(self, _):
        index = self.random.choice(self.STORED)

        def execute(active):
            self.shared[self.value(index)[active]] = self.v[active]

        return f"s[{index}] = v", execute

    def branch(self, depth):
        test = self.random.choice(self.TESTS)
        (first, run_first), (second, run_second) = self.inner_block(depth), self.inner_block(depth)
        has_else = self.random.random() < 0.4

        def execute(active):
            taken = self.value(test)
            run_first(active & taken)
            if has_else:
                run_second(active & ~taken)

        return f"if {test}:\n{first}" + (f"\nelse:\n{second}" if has_else else ""), execute

    def loop(self, depth):
        stop = self.random.choice(self.STOPS)
        body, run_body = self.inner_block(depth)

        def execute(active):
            outer = self.names["i"]
            for self.names["i"] in range(3):
                run_body(active & (self.names["i"] < self.value(stop)))
            self.names["i"] = outer

        return f"kept{depth} = i\nfor i in range({stop}):\n{body}\ni = kept{depth}", execute


IS_FULL = os.environ.get("LANEWISE_TEST_FULL") == "1"


@pytest.mark.parametrize(
    ("name", "count"), [("sim", 300 if IS_FULL else 60), ("cpu", 30 if IS_FULL else 5)]
)
def test_random_programs_mean_what_they_would_in_lock_step(name, count):
    for seed in range(count):
        program = RandomProgram(seed)
        with lw.device(name):
            v, s = run(program.text)
        np.testing.assert_array_equal(v, program.v, program.text)
        np.testing.assert_array_equal(s, program.shared[:128], program.text)


@pytest.mark.parametrize(
    ("body", "n"),
    [
        ("if n > 0:\n    if n + t < 0:\n        s[t] = 7\n    v = s[127 - t]", 2**63 - 64),
        ("if n > 200:\n    s[4 * n + t] = 7\n    v = s[127 - t]", 2**62),
    ],
)
def test_a_sum_with_an_argument_may_wrap(sim, body, n):
    seen, shared = run(body, n=n)
    assert shared[-1] == 7
    assert seen.tolist() == shared[::-1].tolist()
