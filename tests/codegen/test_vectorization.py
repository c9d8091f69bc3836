"""What the vectoriser makes of common ways to write a kernel, read from the code that it emits."""

import re

import numpy as np
import pytest

import lanewise as lw
from benchmarks import kernels

REGISTER = {"avx512": "zmm", "avx2": "ymm", "sse": "xmm"}
LANES = {"avx512": 16, "avx2": 8, "sse": 4, "neon": 4}


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def innermost_loops(compiled):
    """The text of each loop of the vectorised IR that holds no other."""
    lines = compiled.source("ir").splitlines()
    for first, line in enumerate(lines):
        if re.search(r"(^ *|= )(for|while)\b", line):
            end = " " * (len(line) - len(line.lstrip())) + "}"
            body = "\n".join(lines[first + 1 : lines.index(end, first)])
            if not re.search(r"(^ *|= )(for|while)\b", body, re.MULTILINE):
                yield body


def gathers(compiled):
    """Whether an access has a vector index. Targets without the instruction emulate it."""
    text = compiled.source("ir")
    vectors = set(re.findall(r"(%\d+): i(?:32|64)x\d+", text))
    indices = re.findall(r"(?:load|store) .*?(%\d+)(?: @\S+)?$", text, re.MULTILINE)
    return not vectors.isdisjoint(indices)


def assert_contiguous_vectors(compiled):
    assert not gathers(compiled)
    assert "gather" not in compiled.source("asm")
    loops = [body for body in innermost_loops(compiled) if re.search(r"\b(load|store)\b", body)]
    assert loops
    for body in loops:
        assert re.search(r": [a-z]\d+x\d+|store \S+, [^,]+, [a-z]\d+x\d+", body), body


def compile_benchmark_kernel(name, width):
    rows = 6
    x = zeros(rows, width)
    match name:
        case "add":
            return kernels.add[x.size].compile(x, x.copy(), x.copy())
        case "gelu":
            return kernels.gelu[x.size].compile(x, x.copy())
        case "rms_norm":
            launch = kernels.rms_norm[(rows,), (kernels.THREADS,)]
            return launch.compile(x, zeros(width), x.copy(), WIDTH=width, EPS=1e-5)
        case "softmax":
            return kernels.softmax[(rows,), (32,)].compile(x, x.copy(), WIDTH=width)
        case "rope":
            angles = zeros(3, width // 2)
            return kernels.rope[2, 3].compile(x, angles, angles.copy(), TOKENS=3, DIM=width)
        case "int4_matvec":
            group = 128 if width % 128 == 0 else 34
            packed, scales = zeros(rows, width // 2, dtype=np.uint8), zeros(rows, width // group)
            launch = kernels.int4_matvec[rows]
            return launch.compile(
                packed, zeros(width), scales, zeros(rows), COLS=width, GROUP=group
            )


@pytest.mark.parametrize("width", [4096, 34 * 31])
@pytest.mark.parametrize("name", ["add", "gelu", "rms_norm", "softmax", "rope", "int4_matvec"])
def test_a_benchmark_kernel_has_no_gather_no_check_and_no_scalar_hot_loop(cpu, name, width):
    compiled = compile_benchmark_kernel(name, width)
    assert_contiguous_vectors(compiled)
    assert f"f32x{LANES[cpu]}" in compiled.source("ir")
    assert not re.search(r"\b(check_index|fail)\b", compiled.source("ir"))
    if cpu in REGISTER:
        assert re.search(rf"(add|mul|madd\d+)ps\s.*%{REGISTER[cpu]}", compiled.source("asm"))


def test_a_function_of_four_bits_is_a_table_permute(cpu):
    text = compile_benchmark_kernel("int4_matvec", 4096).source("ir")
    assert ("permute" in text) == (LANES[cpu] == 16)


def test_the_helpers_notice_a_gather_and_a_scalar_loop(cpu):
    @lw.kernel
    def take(X, Index, Out):
        i = lw.program_id(0)
        Out[i] = lw.exp(X[Index[i]])

    @lw.kernel
    def running_sum(X, n: int):
        for i in range(1, n):
            X[i] += X[i - 1]

    assert gathers(take[64].compile(zeros(64), zeros(64, dtype=np.int32), zeros(64)))
    with pytest.raises(AssertionError):
        assert_contiguous_vectors(running_sum[1].compile(zeros(64), 64))


def guarded(X, Out, n: int):
    i = lw.thread_id(0)
    if i >= n:
        return
    Out[i] = X[i] * 2


def grid_stride(X, Out, n: int):
    for i in range(lw.thread_id(0), n, lw.num_groups(0) * lw.group_size(0)):
        Out[i] = X[i] * 2


def grid_stride_by_hand(X, Out, n: int):
    i = lw.thread_id(0)
    while i < n:
        Out[i] = X[i] * 2
        i += lw.num_groups(0) * lw.group_size(0)


def reversed_order(X, Out, n: int):
    i = lw.thread_id(0)
    if i < n:
        Out[i] = X[n - 1 - i]


def flat_position(X, Out, n: int):
    i = lw.thread_id(0)
    width = X.shape[1]
    if i < n:
        Out[i] = X[i // width, i % width] + X[0, i % width] + X[i // width, 0]


def narrow_index(X, Out, n: int):
    i = lw.cast(lw.thread_id(0), lw.Int32)
    if i < n:
        Out[i] = X[i]


def moving_pointer(X, Out, n: int):
    if lw.thread_id(0) == 0:
        return
    source, target = X + lw.thread_id(0), Out + lw.thread_id(0)
    for _ in range(n // 1000):
        lw.store(target, lw.load(source))
        source += 100
        target += 100


def pairs(X, Out, n: int):
    i = lw.thread_id(0)
    if i < n // 2:
        Out[i] = X[2 * i] * X[2 * i + 1]


@pytest.mark.parametrize("threads", [1, 64])
@pytest.mark.parametrize(
    "function",
    [
        guarded,
        grid_stride,
        grid_stride_by_hand,
        reversed_order,
        flat_position,
        narrow_index,
        moving_pointer,
        pairs,
    ],
)
def test_a_common_idiom_is_contiguous(cpu, function, threads):
    x = zeros(30, 101)
    launch = lw.kernel(function)[(128 // threads,), (threads,)]
    assert_contiguous_vectors(launch.compile(x, x.copy(), x.size))


@pytest.mark.parametrize("threads", [(1, 1), (16, 16), (10, 10)])
@pytest.mark.parametrize("row_axis", [0, 1])
def test_a_matmul_is_contiguous_whichever_axis_holds_its_rows(cpu, threads, row_axis):
    @lw.kernel
    def matmul(A, B, C, ROW_AXIS: lw.constexpr):
        row, column = lw.thread_id(ROW_AXIS), lw.thread_id(1 - ROW_AXIS)
        if row < C.shape[0] and column < C.shape[1]:
            total = 0.0
            for k in range(A.shape[1]):
                total += A[row, k] * B[k, column]
            C[row, column] = total

    a = zeros(50, 50)
    assert_contiguous_vectors(matmul[(5, 5), threads].compile(a, a.copy(), a.copy(), row_axis))


def test_the_rows_of_a_sliced_view_are_contiguous(cpu):
    @lw.kernel
    def double(X, Out):
        i = lw.program_id(0)
        Out[i] = X[i] * 2

    assert_contiguous_vectors(double[700].compile(zeros(7, 130)[:, :100], zeros(700)))


def test_a_guarded_access_is_proved_at_launch(cpu):
    x = zeros(1000)
    text = lw.kernel(guarded)[(16,), (64,)].compile(x, x.copy(), x.size).source("ir")
    assert not re.search(r"\b(check_index|fail)\b", text)


def test_a_first_launch_that_proves_nothing_does_not_slow_later_ones(cpu):
    @lw.kernel
    def halve(X):
        X[lw.program_id(0)] *= 0.5

    x = zeros(1 << 20)
    assert "fail" in halve[x.size + 1].compile(x).source("ir")
    assert "fail" not in halve[x.size].compile(x).source("ir")


@pytest.mark.parametrize(("math", "regroups"), [("fast", True), ("strict", False)])
def test_only_fast_math_regroups_a_sum(cpu, math, regroups):
    @lw.kernel(math=math)
    def total(X, Out):
        running = 0.0
        for i in range(X.size):
            running += X[i]
        Out[0] = running

    assert ("f32x" in total[1].compile(zeros(1000), zeros(1)).source("ir")) == regroups


def test_a_grid_too_small_for_gathers_has_scalar_code_of_its_own(cpu):
    @lw.kernel
    def smooth(X, Out):
        row = lw.program_id(0)
        level = 0.0
        for column in range(X.shape[1]):
            level = 0.9 * level + X[row, column]
        Out[row] = level

    compiled = smooth[1].compile(zeros(1, 100), zeros(1))
    assert any(re.search(r": f32 = load", body) for body in innermost_loops(compiled))


def test_a_store_that_no_lane_takes_is_skipped(cpu):
    @lw.kernel
    def mark(X, Out):
        i = lw.program_id(0)
        if X[i] > 0:
            Out[i] = 1

    for body in innermost_loops(mark[100].compile(zeros(100), zeros(100))):
        assert re.search(r"= any .*\bif\b.*\bstore\b", body, re.DOTALL), body


@pytest.mark.parametrize(
    ("hint", "axis"), [(lw.vector_loop, "the loop is"), (lw.scalar_loop, "across programs")]
)
@pytest.mark.parametrize("across", [True, False])
def test_a_hint_overrules_the_choice_of_axis(cpu, hint, axis, across):
    @lw.kernel
    def totals(X, Out, n: int):
        i, total = lw.program_id(0), 0.0
        for k in hint(range(n)):
            total += lw.sqrt(X[k, i] if across else X[i, k])
        Out[i] = total

    x, out = np.full((70, 70), 4, np.float32), zeros(70)
    remarks = totals[70].compile(x, out, 70).explain().remarks
    [chosen] = [each.text for each in remarks if "vectorised" in each.text]
    assert axis in chosen
    assert any(each.kind == "cost" for each in remarks)
    for device in ("cpu", "sim"):
        with lw.device(device):
            totals[70](x, out, 70)
        assert (out == 140).all()
