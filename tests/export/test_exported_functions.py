"""Fused functions, called from their C interface."""

import ctypes
import json
import weakref

import numpy as np
import pytest

import lanewise as lw
from exported import ASSERTION_FAILED, BAD_ARGUMENT, OK, OUT_OF_BOUNDS, OUT_OF_MEMORY, Exported
from lanewise._launch.example import ExampleCall


def integers(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


@lw.fuse
def centre(x, weight, gain: float):
    columns = x.sum(0)
    return (x - columns) * weight * gain, columns.max()


@pytest.fixture(scope="module")
def exported_centre(tmp_path_factory):
    example = centre.compile(integers(8, 32), integers(32), 1.0)
    return Exported(example, tmp_path_factory.mktemp("centre"))


@pytest.mark.parametrize("shape", [(8, 32), (1, 32), (0, 5), (3, 7), (700, 1001)])
def test_sizes_stay_dynamic_without_annotations(exported_centre, shape):
    x, weight = integers(*shape), integers(shape[1])
    result, greatest = np.empty_like(x), np.empty((), np.float32)
    assert exported_centre(x, weight, 0.5, result, greatest) == OK, exported_centre.message
    assert np.array_equal(result, (x - x.sum(0)) * weight / 2)
    assert greatest == x.sum(0).max()


def test_the_header_gives_the_rules_and_a_call_names_the_one_that_it_breaks(exported_centre):
    rule = "x_size1 == weight_size"
    assert rule in exported_centre.header
    assert "result0_size0 == x_size0" in exported_centre.header
    x, greatest = integers(8, 32), np.empty((), np.float32)
    assert exported_centre(x, integers(31), 1.0, x.copy(), greatest) == BAD_ARGUMENT
    assert exported_centre.message == f"lw_centre needs {rule}"
    assert exported_centre(x, integers(32), 1.0, integers(7, 32), greatest) == BAD_ARGUMENT
    assert "axis 0 of 'result0' needs 8 elements, but has 7" in exported_centre.message
    result = x.copy()
    assert exported_centre(x, integers(32), 1.0, result, result[1, 1, ...]) == BAD_ARGUMENT
    assert "'result1' overlaps 'result0'" in exported_centre.message


def test_the_shapes_of_results_can_be_asked_for(exported_centre):
    shape = (ctypes.c_int64 * 2)()
    ask = exported_centre.library.lw_centre_shapes
    assert ask(None, *map(ctypes.c_int64, (5, 9, 9)), shape) == OK
    assert list(shape) == [5, 9]
    assert ask(None, *map(ctypes.c_int64, (5, 9, 8)), shape) == BAD_ARGUMENT
    assert ask(None, *map(ctypes.c_int64, (-5, 9, 9)), shape) == BAD_ARGUMENT


def test_a_result_may_take_the_place_of_an_input(tmp_path):
    exported = Exported(lw.fuse(lambda x: x[::-1] + 1).compile(integers(64)), tmp_path, name="flip")
    x = integers(1000)
    expected = x[::-1] + 1
    assert exported(x, x) == OK
    assert np.array_equal(x, expected)


def test_assignment_means_what_it_does_in_numpy_for_any_overlap_and_strides(tmp_path):
    @lw.fuse
    def accumulate(total, x):
        total += x

    exported = Exported(accumulate.compile(integers(9, 6).T, integers(6, 9)), tmp_path)
    for rows, columns in [(6, 9), (40, 50)]:
        memory = integers(rows + 1, columns)
        expected = memory.copy()
        expected[1:] += expected[:-1]
        assert exported(memory[1:], memory[:-1]) == OK
        assert np.array_equal(memory, expected)
    total = np.zeros((5, 3), np.float32)
    assert exported(total.T, integers(3, 5)) == OK
    assert np.array_equal(total.T, integers(3, 5))
    assert exported(np.broadcast_to(total[0], (5, 3)), integers(5, 3)) == BAD_ARGUMENT
    assert "may repeat its elements" in exported.message


def test_windows_are_checked_before_anything_is_written(tmp_path):
    @lw.fuse
    def copy_rows(out: lw.Tensor[lw.dynamic, 4], x: lw.Tensor[lw.dynamic, 4], offset: int):
        for start, rows in lw.chunks(0, x.shape[0], sizes=[4, 1]):
            out[offset + start : offset + start + rows] = x[start : start + rows]

    exported = Exported(copy_rows.compile(integers(20, 4), integers(9, 4), 2), tmp_path)
    out, x = np.zeros((30, 4), np.float32), integers(23, 4)
    for offset in (8, -1, 2**63 - 1, -(2**63)):
        assert exported(out, x, offset) == OUT_OF_BOUNDS
        assert "'out' has 30 elements, so the window" in exported.message
    assert not out.any()
    assert exported(out, x, 7) == OK
    assert np.array_equal(out[7:], x)
    assert exported(np.zeros((30, 5), np.float32), x, 0) == BAD_ARGUMENT
    assert exported.message == "lw_copy_rows needs out_size1 == 4"


def test_captured_arrays_are_exported_with_the_code(tmp_path):
    table, weight = integers(10, 6), lw.tensor(integers(5, 6)).T

    @lw.fuse
    def embed(indices: lw.Tensor[lw.dynamic]):
        return lw.take(table, indices, axis=0) @ weight

    exported = Exported(embed.compile(np.zeros(40, np.int32)), tmp_path)
    indices, result = np.array([9, 0, 3], np.int32), np.empty((3, 5), np.float32)
    assert exported(indices, result) == OK
    assert np.array_equal(result, table[indices] @ weight.numpy())
    assert exported(indices + 1, result) == OUT_OF_BOUNDS
    assert "take: an index is out of bounds" in exported.message


def test_temporaries_that_no_memory_holds_are_a_status(tmp_path):
    @lw.fuse
    def spread(x: lw.Tensor[lw.dynamic]):
        grown = lw.exp(x)
        return (grown / grown.sum()).max()

    exported = Exported(spread.compile(integers(64)[::2]), tmp_path)
    one, result = np.ones(1, np.float32), np.empty((), np.float32)
    assert exported(np.broadcast_to(one, 4), result) == OK
    assert result == 0.25
    assert exported(np.broadcast_to(one, 2**59), result) == OUT_OF_MEMORY


def test_assigning_to_a_captured_array_is_refused(tmp_path):
    state = lw.zeros(4)

    @lw.fuse
    def step(x):
        state[...] = x

    with pytest.raises(lw.CompileError, match="assigns to an array that it was not given"):
        step.compile(lw.ones(4)).export(tmp_path)


def test_a_function_that_needs_real_sizes_says_that_they_are_fixed(tmp_path, monkeypatch):
    def trace_with_real_sizes(example, history=None, is_general=False):
        if is_general:
            raise NotImplementedError("no symbols")
        return trace(example)

    trace = ExampleCall.trace
    monkeypatch.setattr(ExampleCall, "trace", trace_with_real_sizes)
    compiled = lw.fuse(lambda x: x + 1).compile(integers(4))
    with pytest.warns(UserWarning, match="only the example's sizes.*no symbols"):
        assert "x_size == 4" in compiled.export(tmp_path, name="picky")[0].read_text()


def test_a_compiled_function_does_not_keep_its_arrays_alive():
    x = integers(4)
    compiled, reference = lw.fuse(lambda pair: pair[0] + 1).compile([x]), weakref.ref(x)
    del x
    assert reference() is None
    assert compiled.kernels


def marked_norm(x: lw.Tensor[lw.dynamic, lw.dynamic]):
    return lw.nn.rms_norm(x)


@pytest.mark.parametrize("length", [8, 1024])
@pytest.mark.parametrize(
    "function", [marked_norm, lambda x: lw.nn.attention(x, x, x, is_causal=True)]
)
def test_a_layers_quicker_form_for_some_sizes_rules_out_no_others(tmp_path, function, length):
    with lw.device("sim"):
        compiled = lw.fuse(function).compile(lw.empty((length, length)))
    rules = json.loads(compiled.export(tmp_path, "opencl")[0].read_text())["rules"]
    for size in (7, 777, 2048):
        assert [rule for rule in rules if not eval(rule, {"x_size0": size, "x_size1": size})] == []


def test_an_export_fails_where_the_library_of_its_example_would_raise(tmp_path):
    @lw.fuse
    def power(x, y):
        return x**y

    x, y, result = np.arange(9), np.full(9, 2), np.empty(9, np.int64)
    exported = Exported(power.compile(x, y), tmp_path)
    assert exported(x, y, result) == OK
    assert np.array_equal(result, x * x)
    y[7] = -1
    assert exported(x, y, result) == ASSERTION_FAILED
    assert "negative integer power" in exported.message


def test_a_run_time_float_is_a_float_as_an_export_is_traced(tmp_path):
    @lw.fuse
    def scale(x, n: float):
        return x * n if isinstance(n, float) else x

    x, result = np.arange(1, 4), np.empty(3)
    assert Exported(scale.compile(x, 0.5), tmp_path)(x, 2.5, result) == OK
    assert result.tolist() == [2.5, 5, 7.5]


@pytest.mark.parametrize(
    ("compute", "bad"),
    [(lambda n: 1 / n, 0), (lambda n: 5 % n, 0), (lambda n: n**2, 1e200), (lambda n: n**-0.5, -1)],
)
def test_an_export_fails_where_pythons_own_arithmetic_would(tmp_path, compute, bad):
    @lw.fuse
    def scale(x, n: float):
        return x * compute(n)

    x, result = np.ones(3), np.empty(3)
    exported = Exported(scale.compile(x, 2.0), tmp_path)
    assert exported(x, 4.0, result) == OK
    assert result.tolist() == [compute(4.0)] * 3
    assert exported(x, bad, result) == ASSERTION_FAILED


def test_an_export_has_the_checks_that_numpy_asked_for(tmp_path):
    @lw.fuse
    def divide(x, y):
        return x / y

    x, result = np.ones(3), np.empty(3)
    with np.errstate(divide="raise"):
        exported = Exported(divide.compile(x, x.copy()), tmp_path)
    assert exported(x[:2], x[:2] * 2, result[:2]) == OK
    assert exported(x[:2], x[:2] * 0, result[:2]) == ASSERTION_FAILED
    assert "divide by zero" in exported.message


def test_an_export_wraps_a_cast_as_numpy_does(tmp_path):
    @lw.fuse
    def narrow(x):
        return x.astype(np.uint8)

    x, result = np.array([300.5, 2]), np.empty(2, np.uint8)
    assert Exported(narrow.compile(x), tmp_path)(x, result) == OK
    assert result.tolist() == [44, 2]
