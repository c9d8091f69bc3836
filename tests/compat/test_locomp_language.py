"""How kernels under the locomp alias depart from Lanewise's own, and how they fail."""

import math
import pickle
import re

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from lanewise._reader import redefinition
from lanewise.compat import locomp
from tests import compilations

pytestmark = pytest.mark.usefixtures("any_device")


@pytest.fixture(params=["cpu", "sim"])
def any_device(request):
    with lw.device(request.param):
        yield request.param


def test_the_thread_language_has_the_same_names():
    names = "program_id load store arange barrier simd_sum atomic_cas reduce_sum simdgroup_mac erf"
    for name in [*names.split(), "cast", "sum", "max", "min"]:
        assert getattr(locomp, name).__doc__ == getattr(lw, name).__doc__
    assert locomp.Float32 is lw.Float32


def test_division_truncates_and_the_remainder_takes_the_dividends_sign():
    @locomp.kernel
    def divide(A: locomp.Int32, B: locomp.Int32, Out: locomp.Tensor, C: locomp.constexpr):
        i = locomp.program_id(0)
        a, b = A[i], B[i]
        results = (a / b, a // b, a % b, a / 4, a % 4, C / 2, C // 2, C % 2, (i - 3) / 2, i % 4)
        for row, value in enumerate((*results, a / 2.0, a * 1.0 // 2, a * 1.0 % 4)):
            Out[row, i] = value

    a, b = np.array([7, -7, 7, -7, -1, 0], np.int32), np.array([2, 2, -2, -2, 3, 5], np.int32)
    out, i = np.zeros((13, 6), np.float32), np.arange(6)
    divide[(6,)](a, b, out, C=-7)
    expected = [np.trunc(a / b), np.trunc(a / b), np.fmod(a, b), np.trunc(a / 4), np.fmod(a, 4)]
    expected += [[-3] * 6, [-3] * 6, [-1] * 6, np.trunc((i - 3) / 2), i % 4]
    np.testing.assert_array_equal(out, [*expected, a / 2, np.trunc(a / 2), np.fmod(a, 4)])


def test_a_float_may_be_an_offset_an_index_a_bound_a_lane_or_a_stride():
    @locomp.kernel
    def floats(Table: locomp.Tensor, Where: locomp.Tensor, Out: locomp.Tensor):
        lane = locomp.local_id(0)
        at = locomp.load(Where)
        tile = locomp.shared_memory(64)
        locomp.simdgroup_matrix_store(
            locomp.simdgroup_matrix_load_device(Table + at, at * 4.0), tile, 0.5, 8.0
        )
        total = 0.0
        for k in range(at, at * 2.0):
            total += k
        locomp.store(Out + lane, locomp.load(Table + at + at) + Table[at] * 100)
        Out[32 + lane] = total + locomp.shared_load(tile, at * 4.0) * 100
        Out[64 + lane] = locomp.simd_broadcast(lane, at) + (10, 20, 30)[at]

    out = np.zeros((3, 32), np.float32)
    floats[(1,), (32,)](np.arange(128, dtype=np.float32), np.array([2.75], np.float32), out)
    # The matrix starts at 2 with a stride of 11, so its element 11 is 2 + 11 + 3.
    assert out[:, 5].tolist() == [4 + 200, 2 + 3 + 4 + 1600, 2 + 30]


def test_each_term_of_a_pointer_is_truncated_on_its_own():
    @locomp.kernel
    def gather(Table: locomp.Tensor, Rows: locomp.Tensor, Out: locomp.Tensor, D: locomp.constexpr):
        i = locomp.program_id(0)
        locomp.store(Out + i, locomp.load(Table + locomp.load(Rows) * D + i))

    table = np.zeros(2**25 + 8, np.int8)
    table[2**25 :] = np.arange(8)
    out = np.zeros(8, np.int8)
    gather[(8,)](table, np.array([2**22], np.float32), out, D=8)
    assert out.tolist() == list(range(8))


def test_a_load_out_of_bounds_gives_zero_and_a_store_raises():
    @locomp.kernel
    def edges(X: locomp.Tensor, Out: locomp.Tensor, SHIFT: locomp.constexpr):
        t = locomp.local_id(0)
        tile = locomp.shared_memory(32)
        locomp.shared_store(tile, t, locomp.load(X + t + SHIFT))
        locomp.store(Out + t, locomp.shared_load(tile, t - 1) + locomp.shared_load(tile, t + 1))

    x, out = np.arange(1, 33, dtype=np.float32), np.zeros(32, np.float32)
    for shift in (0, 3, -3):
        edges[(1,), (32,)](x, out, SHIFT=shift)
        tile = np.pad(np.pad(x, 3)[3 + shift :][:32], 1)
        np.testing.assert_array_equal(out, tile[:-2] + tile[2:])
    with pytest.raises(locomp.BoundsError, match="Out"):
        edges[(1,), (32,)](x, out[:31], SHIFT=0)


@pytest.mark.parametrize("step", [1, 2, -1, 37])
def test_an_edge_that_only_the_data_reveals_gives_zero_too(step):
    @locomp.kernel
    def window(X: locomp.Tensor, Starts: locomp.Tensor, Out: locomp.Tensor):
        start = Starts[locomp.program_id(0)]
        Out[locomp.thread_id(0)] = X[start + step * locomp.local_id(0)]

    starts = [0, 1, 37, 99, 100, -1, -63, -64, 150, 2**32, -(2**32), 2**63 - 1, -(2**63)]
    out = np.ones((len(starts), 64), np.float32)
    window[(len(starts),), (64,)](np.arange(1, 101, dtype=np.float32), np.array(starts), out)
    indices = [[start + step * lane for lane in range(64)] for start in starts]
    assert out.tolist() == [[at + 1 if 0 <= at < 100 else 0 for at in row] for row in indices]


@pytest.mark.parametrize("start", [0, 20, -12])
def test_a_matrix_that_reaches_past_an_edge_is_filled_with_zeros(start):
    @locomp.kernel
    def copy(X: locomp.Tensor, Out: locomp.Tensor, start: int):
        matrix = locomp.simdgroup_matrix_load_device(X + start, 8, role="a")
        locomp.simdgroup_matrix_store_device(matrix, Out, 8)

    x, out = np.arange(1, 65, dtype=np.float32), np.ones(64, np.float32)
    copy[(1,), (32,)](x, out, start)
    np.testing.assert_array_equal(out, np.pad(x, 64)[64 + start :][:64])


def test_a_grid_may_have_an_axis_that_the_kernel_never_reads():
    @locomp.kernel
    def count(Out: locomp.Tensor):
        locomp.atomic_add(Out + locomp.program_id(0), 1.0)

    out = locomp.zeros(3)
    count[(3, 5)](out)
    assert out.numpy().tolist() == [5, 5, 5]


def test_variables_have_any_name_and_built_ins_are_found_by_their_last():
    @locomp.kernel
    def names(X: locomp.Tensor, Out: locomp.Tensor):
        half = dot = load(X + program_id(0))  # noqa: F821
        exp = exp(half)  # noqa: F821
        max = max(exp, dot)  # noqa: F823
        float = lc.math.sqrt(float(4)) + math.rsqrt(4.0) + np.tanh(half)  # noqa: F821, F823
        unknown.store(Out, locomp.cast(max + float, lc.Float32))  # noqa: F821

    out = locomp.zeros(1)
    names[1](locomp.ones(1), out)
    assert out.item() == pytest.approx(math.e + 2.5 + math.tanh(1))


def test_a_variable_that_a_thread_has_not_assigned_is_zero():
    @locomp.kernel
    def guarded(X: locomp.Tensor, Out: locomp.Tensor, BIAS: locomp.constexpr):
        t = locomp.local_id(0)
        if t < 3:
            value, same, bits, flag = X[t], 7, locomp.cast(t + 1, "uint32"), t > 0
        for i in range(t, 2):
            if i < 9:
                Out[0, t] += earlier  # noqa: F821
            earlier = i + 5  # noqa: F841
        if BIAS:
            bias = X[0]
        for _ in range(BIAS):
            last = 1
        results = (locomp.simd_sum(value), same / 2, (bits - 1) >> 31, flag, bias + last)
        for row, result in enumerate(results):
            Out[row + 1, t] = result

    out = np.zeros((6, 4), np.float32)
    guarded[(1,), (4,)](locomp.tensor([1, 2, 4, 8]), out, BIAS=0)
    expected = [[5, 0, 0, 0], [7] * 4, [3, 3, 3, 0], [0, 0, 0, 1], [0, 1, 1, 0], [0] * 4]
    assert out.tolist() == expected


def test_a_matrix_that_a_simd_group_has_not_assigned_is_zero():
    @locomp.kernel
    def guarded(X: locomp.Tensor, Out: locomp.Tensor):
        group = locomp.simd_group_id()
        if group == 0:
            matrix = locomp.simdgroup_matrix_load_device(X, 8)
        locomp.simdgroup_matrix_store_device(matrix, Out + group * 64, 8)

    out = np.full(128, 9, np.float32)
    guarded[(1,), (64,)](locomp.ones(64), out)
    assert out.tolist() == [1] * 64 + [0] * 64


def test_an_unassigned_pointer_and_a_variable_with_no_first_value_are_errors():
    @locomp.kernel
    def stray(X: locomp.Tensor):
        if locomp.program_id(0) == 0:
            pointer = X + 1
        locomp.store(pointer, 1)

    @locomp.kernel
    def unstarted(X: locomp.Tensor):
        for i in range(2):
            total += X[i]  # noqa: F821
        X[0] = total

    for kernel, error in ((stray, lw.KernelAssertionError), (unstarted, locomp.LocompKernelError)):
        with pytest.raises(error, match="read before it is assigned"):
            kernel[2](locomp.zeros(2))


def test_a_dtype_may_be_a_string():
    @locomp.kernel
    def casts(X: locomp.Tensor, Out: locomp.Tensor):
        x = X[0]
        tile = locomp.shared_memory(1, "float16")
        tile[0] = x
        Out[0], Out[1] = locomp.cast(x, "float32"), locomp.cast(x, "bfloat16")
        Out[2], Out[3] = locomp.cast(-1, "uint32"), locomp.cast(x, "int8") + tile[0]

    out = np.zeros(4)
    casts[1](np.array([1.001]), out)
    assert out.tolist() == [np.float32(1.001), 1.0, 2**32 - 1, 1 + float(np.float16(1.001))]


@pytest.mark.parametrize(
    ("annotation", "meant", "carrier"),
    [
        (locomp.BFloat16, ml_dtypes.bfloat16, np.float16),
        (locomp.BFloat16, ml_dtypes.bfloat16, np.uint16),
        (locomp.Float16, np.float16, np.float32),
        (locomp.Int8, np.int8, np.uint8),
        (locomp.UInt8, np.uint8, np.int32),
        (locomp.Int32, np.int32, np.uint8),
        (locomp.Bool, np.bool_, np.uint8),
    ],
)
def test_a_dtype_annotation_says_how_to_read_the_buffer(annotation, meant, carrier):
    @locomp.kernel
    def copy(X: annotation, Wide: locomp.Tensor, Same: annotation):
        i = locomp.program_id(0)
        Wide[i] = Same[i] = X[i]

    values = np.array([3, 0, -2, 100] * 2).astype(meant)
    given = locomp.tensor(values.view(carrier))
    wide, same = locomp.zeros(8), locomp.zeros(given.size, carrier)
    copy[8](given, wide, same)
    np.testing.assert_array_equal(wide.numpy(), values.astype(np.float32))
    assert same.numpy().tobytes() == values.tobytes()


def test_a_reinterpreted_tensor_ends_where_its_bytes_do():
    @locomp.kernel
    def fill(Out: locomp.Int32):
        Out[locomp.program_id(0)] = -1

    memory = np.zeros(16, np.uint8)
    with pytest.raises(locomp.BoundsError):
        fill[2](memory[:7])
    assert not memory[4:].any()
    for unsuitable in (memory[1:9], memory[::2]):
        with pytest.raises(locomp.LaunchError, match="parameter 'Out' needs"):
            fill[1](unsuitable)


@pytest.mark.parametrize("kind", [np.int64, np.int32, np.uint8, np.float32, np.float64])
def test_a_constexpr_may_be_a_numpy_scalar(kind):
    @locomp.kernel
    def halve(Out: locomp.Tensor, N: locomp.constexpr):
        Out[0] = N / 2

    out = locomp.zeros(1)
    halve[1](out, N=kind(7))
    assert out.item() == (3 if issubclass(kind, np.integer) else 3.5)


def scaled(x, size):
    @locomp.kernel
    def scale(X: locomp.Tensor, Out: locomp.Tensor):
        i = locomp.program_id(0)
        locomp.store(Out + i, locomp.load(X + i) * size)

    out = locomp.empty(x.size)
    scale[(x.size,)](x, out)
    return out.numpy().tolist()


def test_a_kernel_that_is_defined_on_each_call_finds_its_code(any_device, monkeypatch):
    reads, read = [], redefinition.read
    monkeypatch.setattr(redefinition, "read", lambda *each: reads.append(1) or read(*each))
    with compilations.counted() as compiled:
        for size in [3, np.int64(5)] * 10:
            assert scaled(locomp.ones(2), size) == [size, size]
    assert compiled.call_count == (2 if any_device == "cpu" else 0)
    assert len(reads) <= 4


def test_a_position_that_keeps_changing_becomes_a_run_time_scalar():
    def append(cache, position):
        @locomp.kernel
        def write(Cache: locomp.Tensor, POSITION: locomp.constexpr, D: locomp.constexpr):
            row = locomp.shared_memory(D)
            t = locomp.local_id(0)
            row[t] = POSITION / 2 + t
            Cache[POSITION * D + t] = row[t]

        write[(1,), (4,)](cache, POSITION=position, D=4)

    cache = locomp.zeros((60, 4))
    with compilations.counted() as compiled:
        for position in range(60):
            append(cache, np.int32(position) if position % 2 else position)
    assert compiled.call_count <= 5
    np.testing.assert_array_equal(cache.numpy(), np.arange(60)[:, None] // 2 + np.arange(4))


def test_a_changing_constexpr_stays_constant_where_the_kernel_needs_that(sim):
    @locomp.kernel
    def mixed(Out: locomp.Tensor, N: locomp.constexpr, MODE: locomp.constexpr):
        if MODE == "array":
            Out[0] = locomp.shared_memory(N).size
        else:
            Out[0] = N

    @locomp.kernel
    def power(Out: locomp.Tensor, N: locomp.constexpr):
        Out[0] = 2**N

    @locomp.kernel
    def typed(Out: locomp.Tensor, N: locomp.constexpr):
        Out[0] = (7 if N % 2 else 7.0) / 2 + locomp.shared_memory(4.0).size

    out = np.zeros(1)
    for n in range(55, 70):
        typed[1](out, n)
        assert out[0] == (7 if n % 2 else 7.5)
        for mode in ("number", "array")[: 1 + (n > 60)]:
            mixed[1](out, n, mode)
            assert out[0] == n
        power[1](out, n)
        assert out[0] == 2.0**n


def test_a_changing_seed_is_hashed_exactly_however_often_it_changes(sim):
    @locomp.kernel
    def draw(Out: locomp.Tensor, SEED: locomp.constexpr, MODE: locomp.constexpr):
        if MODE == "hash":
            Out[0] = SEED * 6364136223846793005 % 1000
        elif MODE == "power":
            Out[0] = 3**SEED % 1000
        else:
            Out[0] = SEED

    out = np.zeros(1)
    for seed in range(50, 70):
        expected = {"plain": seed, "hash": seed * 6364136223846793005, "power": 3**seed}
        for mode in list(expected)[: 1 if seed < 60 else 3]:
            draw[1](out, seed, mode)
            assert out[0] == expected[mode] % 1000


def test_lanewises_own_tuning_keeps_the_dialect():
    halve = locomp.kernel_from_source("def halve(Out, N: int):\n    Out[0] = N / 2")
    out = np.zeros(1)
    lw.autotune([lw.Config(N=-7)])(halve)[1](out)
    assert out[0] == -3


def test_a_compile_error_is_locomps_and_points_at_the_line():
    @locomp.kernel
    def wrong(X: locomp.Tensor):
        X[0] = X * 2

    with pytest.raises(locomp.LocompKernelError) as caught:
        wrong[1](locomp.zeros(1))
    error = caught.value
    assert isinstance(error, TypeError)
    assert type(error).__name__ == "LocompKernelError"
    assert (error.file, error.line) == (__file__, wrong.func.__code__.co_firstlineno + 2)
    assert "X[0] = X * 2" in str(error)
    assert "locomp.load" in str(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("X[0] = locomp.dot(1, 2)", "Lanewise's locomp alias does not implement 'locomp.dot'"),
        ("X[0] = nothing", "name 'nothing' is not defined"),
        ("X[0] = locomp.cast(1, 'float8')", "'float8' is no dtype"),
        ("X[0] = X[0] & 1", "locomp.bitcast"),
        ("X[0] = [1]", "list"),
    ],
)
def test_errors_use_the_aliases_names(body, message):
    kernel = locomp.kernel_from_source(f"def k(X):\n    {body}")
    with pytest.raises(locomp.LocompKernelError, match=re.escape(message)) as caught:
        kernel[1](locomp.zeros(1))
    assert caught.value.line == 2
    assert not re.search(r"\b(lw|lanewise)\.", str(caught.value))


def test_errors_outside_a_kernels_body_use_the_aliases_names():
    with pytest.raises(locomp.LocompKernelError, match=r"locomp\.program_id can be called only"):
        locomp.program_id(0)
    with pytest.raises(locomp.LocompKernelError, match=r"Use locomp\.Tensor"):
        locomp.kernel_from_source("def k(X: str): pass")
    with pytest.raises(locomp.LaunchError, match=r"A tensor is a locomp\.Tensor") as caught:
        locomp.kernel_from_source("def k(X: locomp.Tensor): pass")[1]([1.0])
    assert caught.value.file == __file__
