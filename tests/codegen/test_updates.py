"""Augmented assignments and arrays cost nothing where the launch proves that they need nothing."""

import re
import textwrap

import numpy as np
import pytest

import lanewise as lw

ROWS, WIDTH = 6, 100


def compiled(body, grid, threads=1, n=WIDTH, out=None, **options):
    head = "def kernel(Out, X, Index, n: int):\n    p, t = lw.program_id(0), lw.local_id(0)\n"
    text = head + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    kernel = lw.kernel_from_source(text, **options)
    out = np.zeros((ROWS, WIDTH), np.float32) if out is None else out
    arguments = out, np.zeros(ROWS * WIDTH, np.float32), np.zeros(ROWS * WIDTH, np.int32), n
    grid, threads = (each if isinstance(each, tuple) else (each,) for each in (grid, threads))
    return kernel[grid, threads].compile(*arguments)


def atomic_lines(code):
    return [remark.line for remark in code.explain().remarks if remark.kind == "atomic"]


def written_out(body):
    return re.sub(r"(\w+\[[^=]*\]) ([-+*])= (.*)", r"\1 = \1 \2 (\3)", body)


SHARED = "s = lw.shared_memory(64)\ns[t] = X[t]\nlw.barrier()\n"
APART = {
    "one each": ("Out[p] += X[p]", 600),
    "one thread in all": ("for k in range(n):\n    Out[Index[k]] += X[k]", 1),
    "guarded threads": ("i = lw.thread_id(0)\nif i < n:\n    Out[i] *= X[i]", 4, 32),
    "backwards": ("Out[n - 1 - p] -= X[p]", 100),
    "row by loop": ("for col in range(n):\n    Out[p * n + col] += X[col]", ROWS),
    "column by loop": ("for row in range(6):\n    Out[row * n + p] += X[row]", WIDTH),
    "row by guard": (
        "col = lw.thread_id(0)\nif col < n:\n    Out[lw.program_id(1) * n + col] += X[col]",
        (4, ROWS),
        32,
    ),
    "row by early return": (
        "row, col = lw.thread_id(1), lw.thread_id(0)\nif row >= 6 or col >= n:\n    return\n"
        "Out[row * n + col] += X[col]",
        (7, 2),
        (16, 4),
    ),
    "row by threads": ("for col in range(t, n, 32):\n    Out[p * n + col] += X[col]", ROWS, 32),
    "row by a run-time step": (
        "for col in range(t, n, n // 3):\n    Out[p * n + col] += X[col]",
        ROWS,
        33,
    ),
    "axes": ("Out[p, t] += X[t]", ROWS, WIDTH),
    "axes by division": ("Out[p // n, p % n] += X[p]", 600),
    "rotated": ("Out[(p + 7) % n] += X[p]", WIDTH),
    "own column of a loaded row": ("for k in range(n):\n    Out[Index[k], p] += X[k]", WIDTH),
    "grid-stride for": (
        "step = lw.num_groups(0) * lw.group_size(0)\n"
        "for i in range(lw.thread_id(0), Out.size, step):\n    Out[i] += X[i]",
        3,
        64,
    ),
    "grid-stride while": (
        "i = lw.thread_id(0)\nwhile i < Out.size:\n    Out[i] += X[i]\n"
        "    i += lw.num_groups(0) * lw.group_size(0)",
        3,
        64,
    ),
    "chunks": ("for i in range(p * n, min(p * n + n, Out.size)):\n    Out[i] += X[i]", 7),
    "accumulator": ("for k in range(n):\n    Out[p] += X[p * n + k]", ROWS),
    "first thread": ("total = lw.group_sum(X[t])\nif t == 0:\n    Out[p] += total", ROWS, 64),
    "last thread of all": ("if lw.thread_id(0) == n - 1:\n    Out[0] += X[0]", 4, 32),
    "first lane": ("if lw.simd_lane_id() == 0:\n    Out[p * 4 + lw.simd_group_id()] += 1", 6, 128),
    "interleaved": ("Out[2 * p] += X[p]\nOut[2 * p + 1] -= X[p]", 300),
    "two halves": ("Out[p] += X[p]\nOut[p + n] -= X[p]", WIDTH),
    "two loops": (
        "for a in range(t, n, 32):\n    Out[p * n + a] += 1\n"
        "for b in range(t, n, 32):\n    Out[p * n + b] *= 2",
        ROWS,
        32,
    ),
    "either side of a barrier": (
        "Out[p * n + t] += 1\nlw.barrier()\nOut[p * n + 63 - t] += 2",
        ROWS,
        64,
    ),
    "narrowed index": ("Out[lw.cast(p, lw.Int32)] += X[p]", 600),
    "block": ("at = p * 16 + lw.arange(16)\nOut[at] += X[at]", 30),
    "tree": (
        SHARED + "half = 32\nwhile half > 0:\n    if t < half:\n        s[t] += s[t + half]\n"
        "    lw.barrier()\n    half //= 2\nOut[p] = s[0]",
        ROWS,
        64,
    ),
    "strided tree": (
        SHARED + "for level in range(6):\n    at = 2 * t << level\n    if at < 64:\n"
        "        s[at] += s[at + (1 << level)]\n    lw.barrier()\nOut[p] = s[0]",
        ROWS,
        64,
    ),
    "scan's sweep": (
        SHARED + "gap = 1\nwhile gap < 64:\n    at = (t + 1) * 2 * gap - 1\n    if at < 64:\n"
        "        s[at] += s[at - gap]\n    lw.barrier()\n    gap *= 2\nOut[p] = s[63]",
        ROWS,
        64,
    ),
}


@pytest.mark.parametrize("name", APART)
def test_an_update_that_cannot_collide_is_a_plain_load_and_store(name):
    body, *launch = APART[name]
    assert written_out(body) != body
    update, plain = compiled(body, *launch), compiled(written_out(body), *launch)
    assert atomic_lines(update) == []
    assert update.source("llvm") == plain.source("llvm")
    assert "lw_atomic" not in update.source("cuda")


@pytest.mark.parametrize(
    ("body", "launch"),
    [
        ("Out[0] += X[p]", [2]),
        ("Out[p] += X[t]", [2, 2]),
        ("Out[t] += X[p]", [2, 2]),
        ("Out[Index[p]] += 1", [2]),
        ("Out[p // 2] += 1", [2]),
        ("Out[p % n] += 1", [WIDTH + 1]),
        ("Out[p * n + t] += 1", [2, WIDTH + 1]),
        ("Out[p * (n - 100)] += 1", [2]),
        ("Out[lw.cast(p, lw.UInt8)] += 1", [257]),
        ("Out[lw.arange(4) // 2] += 1", [1]),
        ("Out[p] += lw.atomic_add(Out + 1, 1)", [2]),
    ],
)
def test_explain_names_an_update_that_may_collide(body, launch):
    code = compiled(body, *launch)
    assert atomic_lines(code) == [3]
    assert "+= is atomic" in code.explain()


def test_a_view_that_repeats_its_elements_collides_and_a_strided_one_does_not():
    spread = np.zeros(1200, np.float32)[::2]
    repeated = np.lib.stride_tricks.as_strided(spread, (600,), (0,))
    assert atomic_lines(compiled("Out[p] += 1", 600, out=spread)) == []
    assert atomic_lines(compiled("Out[p] += 1", 600, out=repeated)) == [3]


def test_implicit_barriers_order_the_updates_of_different_statements():
    body = SHARED + "for k in range(n):\n    s[(t + k) % 64] += 1\ns[63 - t] *= 2\nOut[t] = s[t]"
    assert atomic_lines(compiled(body, 1, 64, implicit_barriers=True)) == []
    assert atomic_lines(compiled(body, 1, 64)) != []


def is_cleared(code):
    return "is cleared first" in code.explain()


WRITTEN_FIRST = {
    "own slot": "s[t] = 1\nOut[t] = s[t]",
    "any slot of a full array": "s[t] = 1\nlw.barrier()\nOut[t] = s[Index[t]]",
    "strided loop": "for k in range(t, 256, 64):\n    w[k] = 1\nlw.barrier()\nOut[t] = w[Index[t]]",
    "run-time count": (
        "for k in range(t, n, 64):\n    w[k] = 1\nlw.barrier()\n"
        "for k in range(n):\n    Out[t] += w[k]"
    ),
    "first lanes": (
        "if lw.simd_lane_id() == 0:\n    s[lw.simd_group_id()] = 1\nlw.barrier()\n"
        "Out[t] = s[0] + s[1]"
    ),
    "first thread": "if t == 0:\n    s[0] = 1\nlw.barrier()\nOut[t] = s[0]",
    "guarded transpose": (
        "if t // 8 < n:\n    s[t] = 1\nlw.barrier()\n"
        "if t % 8 < n:\n    Out[t] = s[t % 8 * 8 + t // 8]"
    ),
    "matrices that fill a tile": (
        "m, top = lw.simdgroup_matrix(1.0), lw.simd_group_id() * 128\n"
        "lw.simdgroup_matrix_store(m, w, top, 16)\nlw.simdgroup_matrix_store(m, w, top + 8, 16)\n"
        "lw.barrier()\nOut[t] = w[Index[t]]"
    ),
    "two halves": "w[t] = 1\nw[t + 64] = 2\nlw.barrier()\nOut[t] = w[2 * t + 1]",
    "both branches": "if t < n:\n    a[0] = 1\nelse:\n    a[0] = 2\nOut[t] = a[0]",
    "local loop": "for k in range(8):\n    a[k] = k\nOut[t] = a[Index[t]]",
    "local block": "a[lw.arange(8)] = 1\nOut[t] = a[Index[t]]",
    "local one by one": "a[0], a[1], a[2] = 1, 2, 3\nfor k in range(3):\n    Out[t] += a[k]",
}
ARRAYS = "s, w, a = lw.shared_memory(64), lw.shared_memory(256), lw.local_array(8)\n"


@pytest.mark.parametrize("name", WRITTEN_FIRST)
def test_an_array_that_is_written_before_it_is_read_is_not_cleared(name):
    assert not is_cleared(compiled(ARRAYS + WRITTEN_FIRST[name], 1, 64))


def test_explain_names_the_read_for_which_an_array_is_cleared():
    code = compiled(ARRAYS + "a[0] = 1\nOut[t] = a[Index[t]]", 1, 64)
    [remark] = [each for each in code.explain().remarks if "cleared" in each.text]
    assert remark.line == 5


def test_three_fields_of_a_record_are_one_load_for_each_lane():
    body = "at = Index[p] * 3\nOut[p] = lw.exp(X[at] * X[at + 1] + X[at + 2])"
    assert "X is a record at a time" in compiled(body, 600).explain()


def test_a_flat_position_is_divided_only_where_the_next_row_is_not_the_answer():
    code = compiled("Out[Index[p // n] * n + p % n] += X[p]", 600).source("ir")
    assert re.search(r"= if .*\n *yield %\d+, i64 0\n.*\n.* = floor_div", code)
