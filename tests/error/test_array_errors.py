"""Bad input to operations and fused functions: the cause, the user's line, and no lasting harm."""

import concurrent.futures
import types

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.usefixtures("sim")

MISTAKES = [
    (lambda a, b: a + b, ValueError, r"add: the shapes \(2, 3\) and \(4, 5\)"),
    (lambda a, b: a > b, ValueError, r"greater: the shapes .* do not broadcast"),
    (lambda a, b: a @ b, ValueError, r"matmul: the shapes \(2, 3\) and \(4, 5\)"),
    (lambda a, b: lw.concat([a, b]), ValueError, r"concat: the shapes \(2, 3\) and \(4, 5\)"),
    (lambda a, b: lw.stack([a, b]), ValueError, r"stack: the shapes \(2, 3\) and \(4, 5\)"),
    (lambda a, b: a.__setitem__(..., b), ValueError, r"shape \(4, 5\) .* shape \(2, 3\)"),
    (lambda a, b: a & a, TypeError, "bitwise_and is not defined on Float32 and Float32"),
    (lambda a, b: a.astype(lw.Int8) + 300, ValueError, "300 does not fit Int8"),
    (lambda a, b: a.astype(lw.Int8).__iadd__(a), TypeError, "Float32, which Int8 cannot hold"),
    (lambda a, b: a.sum(2), ValueError, r"sum: an array of shape \(2, 3\) has no axis 2"),
    (lambda a, b: a.sum(1.0), TypeError, "an axis is an int"),
    (lambda a, b: a[:0].max(), ValueError, "no elements"),
    (lambda a, b: lw.take(a, b), TypeError, "integer indices"),
    (lambda a, b: lw.take(a, (b + 6).astype(lw.Int32)), lw.BoundsError, "take"),
    (lambda a, b: lw.exp([1.0]), TypeError, "needs an array or a number, but got a list"),
    (lambda a, b: lw.nn.linear(a, b), ValueError, r"linear: .* \(2, 3\) .* \(4, 5\)"),
    (lambda a, b: lw.nn.layer_norm(a, b), ValueError, "weight="),
]


@pytest.mark.parametrize(("mistake", "kind", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
@pytest.mark.parametrize("wrap", [lambda each: each, lw.fuse], ids=["eager", "fused"])
def test_an_error_names_the_cause_and_the_users_line(wrap, mistake, kind, message):
    a, b = lw.zeros((2, 3)), lw.zeros((4, 5))
    for _ in range(2):
        with pytest.raises(kind, match=message) as raised:
            wrap(mistake)(a, b)
        assert isinstance(raised.value, lw.Error)
        assert (raised.value.file, raised.value.line) == (__file__, mistake.__code__.co_firstlineno)
    assert (a + 1).sum().item() == 6


def test_an_integer_is_checked_even_when_its_kernel_is_known():
    x = lw.zeros(2, lw.UInt8)
    x[0] = 255
    assert (x + 0).numpy().tolist() == [255, 0]
    for mistake in (lambda: x + 256, lambda: x + -1, lambda: x.__setitem__(0, 256)):
        with pytest.raises(ValueError, match="does not fit UInt8"):
            mistake()


def test_a_window_past_the_edge_is_refused_before_anything_is_written(device):
    @lw.fuse
    def copy(x, out):
        for start, rows in lw.chunks(0, x.shape[0], sizes=[4]):
            out[start : start + rows] = x[start : start + rows]

    @lw.fuse
    def mark(out, at: int):
        out[0] = 1
        out[at : at + 2] = 1

    copy(lw.ones(8), lw.zeros(8)), mark(lw.zeros(8), 6)
    out = lw.zeros(8)
    for mistake in (lambda: copy(lw.ones(9), out), lambda: mark(out, 7), lambda: mark(out, -1)):
        with pytest.raises(lw.BoundsError, match="'out'"):
            mistake()
    assert not out.numpy().any()


def test_tensors_on_different_devices_are_refused():
    here, there = lw.zeros(2), lw.zeros(2, device="cpu")
    for mistake in (lw.add, lw.fuse(lambda a, b: a + there), lambda a, b: a.__setitem__(..., b)):
        with pytest.raises(lw.LaunchError, match=r"different devices.*'sim'.*'cpu'"):
            mistake(here, there)


@pytest.mark.parametrize("convert", [lw.tensor, np.asarray])
def test_an_impossible_result_is_a_memory_error(convert):
    x = convert(np.zeros(1 << 16, np.float32))
    outer = lw.fuse(lambda x: x[:, None, None, None] + x[:, None, None] + x[:, None] + x)
    with pytest.raises(MemoryError):
        outer(x)
    with pytest.raises(MemoryError):
        lw.broadcast_to(x, (1 << 40, 1 << 16)) + 1


def test_a_read_only_array_is_not_written():
    view = lw.broadcast_to(lw.zeros(1), (3,))
    with pytest.raises(lw.LaunchError, match="read-only"):
        view += 1


def test_branching_on_contents_points_to_where():
    captured = lw.ones(1)
    for branch in (lambda x: x if x.sum() > 0 else -x, lambda x: x if captured else -x):
        with pytest.raises(TypeError, match=r"lw\.where"):
            lw.fuse(branch)(lw.ones(2))


def carry_an_array(x, out, sizes):
    total = lw.zeros(())
    for start, rows in lw.chunks(0, x.shape[0], sizes=sizes):
        total = total + x[start : start + rows].sum()
        out[start] = total


def carry_a_count(x, out, sizes):
    count = 0
    for start, rows in lw.chunks(0, x.shape[0], sizes=sizes):
        count += rows
        out[start] = count


def use_after_the_loop(x, out, sizes):
    for start, _ in lw.chunks(0, x.shape[0], sizes=sizes):
        last = x[start] * 2
    out[0] = last


@pytest.mark.parametrize("function", [carry_an_array, carry_a_count, use_after_the_loop])
@pytest.mark.parametrize("sizes", [[1], [4, 1]], ids=str)
def test_a_value_that_escapes_a_loop_shows_the_in_place_form(function, sizes):
    with pytest.raises(lw.CompileError, match=r"escapes(.|\n)*\+= x"):
        lw.fuse(function)(lw.ones(5), lw.zeros(5), sizes)


def test_a_loop_cannot_be_left_early():
    @lw.fuse
    def first(x):
        for start, _ in lw.chunks(0, x.shape[0]):
            x[start] = 0
            break

    with pytest.raises(lw.CompileError, match="break"):
        first(lw.ones(3))


def test_another_thread_cannot_use_a_stand_in():
    def use_elsewhere(x):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: x + 1).result()

    with pytest.raises(lw.CompileError, match="is another thread's"):
        lw.fuse(use_elsewhere)(lw.ones(2))


@lw.fuse
def typed(x: lw.Tensor[lw.Float16, lw.dynamic, 4], count: int = 1, rate: float = 1.0, other=None):
    return x * count * rate


def holding_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((2, 4), np.float32)}, r"'x' needs .*Float16.* Float32 and shape \(2, 4\)"),
        ({"x": np.zeros((2, 5), np.float16)}, r"'x' needs .*, 4\].* shape \(2, 5\)"),
        ({"x": np.zeros(4, np.float16)}, r"'x' needs .* shape \(4,\)"),
        ({"x": np.zeros((2, 4), np.complex64)}, "'x' needs .* complex64"),
        ({"x": 1.0}, "'x' needs an array"),
        ({"count": 1.5}, "'count' needs an int"),
        ({"count": 2**63}, "'count' needs an int from"),
        ({"rate": "fast"}, "'rate' needs a float"),
        ({"other": holding_itself()}, "'other' needs .* holds itself"),
        ({"unknown": 1}, "unexpected keyword argument 'unknown'"),
    ],
)
def test_an_unsuitable_argument_names_its_parameter(change, message):
    good = {"x": np.ones((2, 4), np.float16)}
    assert typed(**good).sum() == 8
    with pytest.raises(TypeError, match=message):
        typed(**good | change)


def test_an_exception_in_the_function_passes_through_and_ends_the_trace():
    @lw.fuse
    def picky(x):
        assert x.shape[0] == 24, f"got {x.shape[0]} rows"

    with pytest.raises(AssertionError, match="got 2 rows"):
        picky(lw.ones(2))
    assert isinstance(lw.ones(2) + 1, lw.Tensor)


def test_an_int_after_an_array_could_be_an_axis_or_a_value():
    with pytest.raises(TypeError, match=r"axis=.*lw\.maximum"):
        lw.max(lw.ones(2), 0)


def test_a_kernel_refuses_the_options_of_array_functions():
    for call in ("lw.arange(0, 4, 2)", "lw.sum(lw.arange(4), dtype=int)"):
        kernel = lw.kernel_from_source(f"def k(X):\n    X[0] = lw.sum({call})")
        with pytest.raises(lw.CompileError, match="in a kernel"):
            kernel[1](lw.zeros(1))


@pytest.mark.parametrize("wrap", [enumerate, list, lambda loop: zip(loop, range(9), strict=False)])
def test_chunks_cannot_be_counted_by_python(wrap):
    @lw.fuse
    def count(x):
        for _ in wrap(lw.chunks(0, x.shape[0], [4])):
            x += 1

    with pytest.raises(lw.CompileError, match="only a `for` statement"):
        count(lw.ones(9))


def test_a_value_cannot_escape_through_a_container_or_an_attribute():
    def by_key(x):
        state = {"total": lw.zeros(())}
        for start, _ in lw.chunks(0, x.shape[0]):
            state["total"] = state["total"] + x[start]
            x[start] = state["total"]

    def by_attribute(x):
        state = types.SimpleNamespace(total=lw.zeros(()))
        for start, _ in lw.chunks(0, x.shape[0]):
            state.total = state.total + x[start]
            x[start] = state.total

    for function in (by_key, by_attribute):
        with pytest.raises(
            lw.CompileError, match=r"(?s)state.*total.* once for each size.*in place"
        ):
            lw.fuse(function)(lw.ones(5))


def test_a_size_or_a_run_time_int_must_fit_the_array_that_it_meets():
    @lw.fuse
    def shift(x, by: int):
        return x // x.shape[0] + by

    assert shift(lw.full(2, 100, lw.Int8), 7)[0].item() == 57
    for length, by in ((2, 300), (300, 7)):
        with pytest.raises(ValueError, match="300 does not fit Int8"):
            shift(lw.full(length, 100, lw.Int8), by)


def test_a_writable_broadcast_view_is_no_target():
    memory = np.zeros(4, np.float32)
    repeated = lw.from_dlpack(np.lib.stride_tricks.as_strided(memory, (9, 4), (0, 4)))
    with pytest.raises(lw.LaunchError, match="repeats its elements"):
        repeated += 1
    assert memory.tolist() == [0, 0, 0, 0]


def test_windows_that_overlap_are_no_target():
    memory = np.zeros(5, np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(memory, 3, writeable=True)

    @lw.fuse
    def bump(x):
        x += 1

    with pytest.raises(lw.LaunchError, match="cannot assign to 'x', which repeats its elements"):
        bump(windows)
    assert memory.tolist() == [0, 0, 0, 0, 0]
    bump(windows[::-2, :2])
    assert memory.tolist() == [1, 1, 1, 1, 0]
