"""When a fused function is traced, what it takes and gives, and what its loops mean."""

import collections
import dataclasses
import gc
import math
import pickle
import re
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")

OFFSET = 1


def numbers(*shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


@lw.fuse
def double(x):
    return x * 2


def test_a_label_lasts_until_the_next_and_changes_no_error():
    @lw.fuse
    def stepped(x, index):
        lw.label("first")
        y = lw.sqrt(x)
        lw.label("")
        y = lw.abs(y - 2)
        lw.label("last")
        return lw.take(y, index)

    x = np.ones(4, np.float32)
    lines = stepped.compile(x, np.zeros(2, np.int64)).source("ir").splitlines()
    assert {'// "first"' in line for line in lines if "= sqrt " in line} == {True}
    assert {"//" in line for line in lines if "= abs " in line} == {False}
    with pytest.raises(lw.BoundsError) as caught:
        stepped(x, np.full(2, 9))
    assert caught.value.file == __file__


def test_an_axis_is_static_until_its_size_changes(traces):
    @lw.fuse
    def row_sums(x):
        return x.sum(-1)

    for shape in ((2, 3), (2, 3), (5, 3), (9, 3), (0, 3), (1, 3), (4, 6), (7, 8), (2, 3)):
        assert_array_equal(row_sums(numbers(*shape)), numbers(*shape).sum(-1))
    assert traces == [[(2, 3)], [(5, 3)], [(4, 6)]]


def test_annotations_mark_axes_and_fix_the_dtype(traces):
    @lw.fuse
    def mean(x: "lw.Tensor[lw.Float32, lw.dynamic, ..., lw.static]"):
        return x.sum(0) / x.shape[0]

    for shape in ((2, 3), (4, 3), (4, 5), (8, 6), (1, 3)):
        assert_allclose(mean(numbers(*shape)), numbers(*shape).mean(0))
    assert traces == [[(2, 3)], [(4, 5)], [(8, 6)]]


def test_python_gets_the_value_of_a_size_under_a_guard(traces):
    @lw.fuse
    def scale(x: lw.Tensor[lw.dynamic]):
        (size,) = x.shape
        return x * size**-0.5 if size > 3 else x * math.sqrt(size)

    for size in (4, 9, 100, 2, 3, 2, 16):
        factor = size**-0.5 if size > 3 else size**0.5
        assert_allclose(scale(numbers(size)), numbers(size) * factor, rtol=1e-6)
    assert len(traces) == 3


def test_a_dynamic_size_broadcasts_only_while_it_is_one():
    @lw.fuse
    def add(x: lw.Tensor[lw.dynamic], y: lw.Tensor[lw.dynamic]):
        return x + y

    for left, right in ((1, 1), (3, 3), (1, 4), (4, 1), (4, 4)):
        assert_array_equal(add(numbers(left), numbers(right)), numbers(left) + numbers(right))
    with pytest.raises(ValueError, match=r"\(2,\) and \(4,\)"):
        add(numbers(2), numbers(4))


def test_annotated_numbers_are_run_time_scalars(traces):
    @lw.fuse
    def update(x, at: int, rate: float = 0.5):
        rate *= 2
        x[at : at + 2] -= rate**at

    x, expected = np.zeros(8), np.zeros(8)
    for at, keywords in ((0, {}), (3, {"rate": 0.1}), (6, {"rate": 2})):
        update(x, at, **keywords)
        expected[at : at + 2] -= (2 * keywords.get("rate", 0.5)) ** at
    assert_allclose(x, expected, rtol=1e-15)
    assert len(traces) == 2  # One for floats, and one for ints.


@dataclasses.dataclass
class Settings:
    factors: list
    weight: object = None


def test_constants_are_compared_by_value(traces):
    @lw.fuse
    def scale(x, settings):
        return x * math.prod(settings.factors)

    settings = Settings([2, 3])
    assert scale(numbers(2), settings)[1] == scale(numbers(2), Settings([2, 3]))[1] == 6
    assert len(traces) == 1
    settings.factors.append(4)
    assert scale(numbers(2), settings)[1] == 24


def test_constants_that_python_calls_equal_stay_apart():
    times = lw.fuse(lambda x, factor: x * factor)
    ones = np.ones(1, np.int32)
    assert [times(ones, each).dtype for each in (1, 1.0)] == [np.int32, np.float64]
    assert [np.signbit(times(ones, each)[0]) for each in (0.0, -0.0)] == [False, True]


def test_arrays_within_containers_are_arguments(traces):
    Pair = collections.namedtuple("Pair", "first second")

    @lw.fuse
    def combine(pair, /, *others, settings, **named):
        total = pair.first + 2 * pair.second + sum(others) + settings.weight * named["last"]
        return {"total": total, "parts": [Pair(pair.first, None), total.shape[0], "text"]}

    a, b = numbers(3), numbers(3) + 10
    for first, second in ((a, a), (a, b), (b, a)):
        result = combine(Pair(first, second), a, b, settings=Settings([], second), last=first)
        assert_array_equal(result["total"], first + 2 * second + a + b + second * first)
        assert result["parts"][0].first is first
        assert result["parts"][1:] == [3, "text"]
    assert len(traces) == 1


def test_a_captured_tensor_is_a_hidden_argument():
    weight, total = lw.ones((2, 3)), lw.zeros(2)

    @lw.fuse
    def accumulate(x):
        total[...] += x @ (weight * 2).T

    accumulate(lw.ones(3))
    weight *= 10
    accumulate(lw.ones(3))
    weight = lw.zeros((2, 3))
    accumulate(lw.ones(3))
    assert total.numpy().tolist() == [66, 66]


def test_a_global_or_an_attribute_that_is_bound_again_takes_effect(monkeypatch):
    class Model:
        def shift(self, x):
            return x + OFFSET

        @lw.fuse
        def forward(self, x):
            return self.shift(x) * self.gain

    model = Model()
    model.gain = 2
    assert model.forward(numbers(1))[0] == 2
    model.gain = lw.full(1, 3)
    assert model.forward(numbers(1))[0] == 3
    monkeypatch.setitem(globals(), "OFFSET", 5)
    assert model.forward(numbers(1))[0] == 15


def test_a_change_within_a_captured_container_takes_effect():
    layers = [{0: 2.0}]
    scale = lw.fuse(lambda x: x * math.prod(sum(layer.values()) for layer in layers))
    ones = np.ones(1)
    assert [scale(ones)[0] for _ in range(40)] == [2] * 40
    layers[0][0] = 3.0
    assert scale(ones)[0] == 3
    layers.append({0: 5.0})
    assert scale(ones)[0] == 15
    layers[0][1] = 1.0
    assert scale(ones)[0] == 20


def test_code_written_for_tensors_traces_unchanged():
    def work(x, rows: slice, bias: lw.Tensor[lw.dynamic] | None = None):
        ones = lw.ones(x.shape, device=x.device) * lw.tensor(0.5)
        return (x + ones)[rows] / float(np.sqrt(x.shape[-1]))

    x = lw.tensor(numbers(3, 4))
    for rows in (slice(1, None), slice(2)):
        assert_array_equal(lw.fuse(work)(x, rows).numpy(), work(x, rows).numpy(), strict=True)


def test_the_result_is_of_the_kind_that_was_given():
    torch = optional.require("torch")
    assert type(double(numbers(2))) is np.ndarray
    assert type(double(lw.ones(2))) is lw.Tensor
    result = double(torch.nn.Parameter(torch.ones(2, dtype=torch.bfloat16)))
    assert (type(result), result.dtype, result.tolist()) == (torch.Tensor, torch.bfloat16, [2, 2])


def test_pytorch_learns_that_its_tensor_was_written():
    torch = optional.require("torch")
    source, target = torch.ones(2), torch.zeros(2)
    lw.fuse(lambda a, b: b.__setitem__(..., a))(source, target)
    assert (source._version, target._version, target.tolist()) == (0, 1, [1, 1])


def test_intermediate_halves_are_not_rounded_unless_they_are_cast():
    x = np.float16([2048])
    assert lw.fuse(lambda x: x + 1 - x)(x)[0] == 1
    assert lw.fuse(lambda x: (x + 1).astype(lw.Float16) - x)(x)[0] == 0


def test_a_nested_function_joins_its_callers_kernel(sim):
    outer = lw.fuse(lambda x: lw.nn.softmax(double(x) + lw.arange(3) * lw.tensor([1.0, 0, 1])))
    before = sim.stats()["launches"]
    weights = np.exp(numbers(2, 3) * 2 + [0, 0, 2])
    assert_allclose(outer(numbers(2, 3)), weights / weights.sum(-1, keepdims=True), rtol=1e-5)
    assert sim.stats()["launches"] - before == 1


@pytest.mark.parametrize("rows", [0, 1, 7, 23])
def test_a_loop_means_exactly_the_chunks_written(device, rows):
    def center(x, out, total):
        for start, count in lw.chunks(0, x.shape[0], sizes=[2, 8]):
            part = x[start : start + count]
            total += part.sum(0)
            out[start : start + count] = part - part.mean(0) + total + start

    x = numbers(rows, 3)
    outputs, expected = ([np.zeros_like(x), np.zeros(3, np.float32)] for _ in range(2))
    lw.fuse(center)(x, *outputs)
    center(x, *expected)
    assert_array_equal(outputs[0], expected[0])
    assert_array_equal(outputs[1], x.sum(0))


def test_chunks_take_the_largest_size_that_fits():
    assert list(lw.chunks(2, 17, sizes=[4, 8])) == [(2, 8), (10, 4), (14, 1), (15, 1), (16, 1)]


def test_an_array_made_in_the_function_carries_a_sum_through_a_loop(device):
    @lw.fuse
    def column_sums(x):
        total = lw.zeros_like(x[0])
        for start, rows in lw.chunks(0, x.shape[0], sizes=[4]):
            total += x[start : start + rows].sum(0)
        return total

    assert_array_equal(column_sums(numbers(11, 5)), numbers(11, 5).sum(0))


def test_a_repeated_call_runs_no_python():
    x, settings = lw.ones(4), Settings([2])
    scale = lw.fuse(lambda x, settings: (x * settings.factors[0], x + OFFSET))
    frames = []
    with lw.device("cpu"):
        x = x.to("cpu")
        for profiler in (None, lambda frame, event, _: event == "call" and frames.append(frame)):
            sys.setprofile(profiler)
            scale(x + x * 2.0, settings=settings)
            sys.setprofile(None)
    assert frames == []


def test_compiling_runs_nothing_and_shows_the_users_lines():
    @lw.fuse
    def fill(out):
        out[...] = lw.exp(out) + 41

    out = lw.zeros(64, device="cpu")
    compiled = fill.compile(out)
    assert not out.numpy().any()
    assert "store" in compiled.source("ir")
    assert "define" in compiled.source("llvm")
    assert "lw.exp(out) + 41" in compiled.explain()


def test_graphs_and_the_profiler_see_operations_as_launches(device):
    x = lw.ones(5)
    with lw.graph() as graph:
        x += double(x).sum()
    with lw.profile() as profile:
        graph.run()
        graph.run()
    assert x.numpy().tolist() == [121] * 5
    assert all(name in str(profile) for name in ("double", "sum", "add"))


def test_threads_trace_independently():
    inside, results = threading.Barrier(2, timeout=30), {}

    @lw.fuse
    def shift(x, amount):
        inside.wait()
        return x + amount

    def work(amount):
        results[amount] = shift(numbers(1), amount)[0]

    threads = [threading.Thread(target=work, args=(amount,)) for amount in (1, 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {1: 1, 2: 2}


def test_a_function_keeps_no_argument_alive_and_can_be_collected():
    x, captured = numbers(3), numbers(3)
    function = lw.fuse(lambda x: x + captured)
    function(x)
    argument, whole = weakref.ref(x), weakref.ref(function)
    del x
    assert argument() is None
    del function
    gc.collect()
    assert whole() is None


def test_functions_are_pickled_by_name():
    for function in (double, lw.add, lw.mean, lw.nn.gelu):
        assert pickle.loads(pickle.dumps(function)) is function


def test_the_examples_of_the_manual_run():
    manual = (Path(__file__).parents[2] / "docs/guide/arrays.md").read_text()
    names = {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, names)
    x, out, total = numbers(75, 4), np.empty((75, 4), np.float32), np.zeros((), np.float32)
    names["center"](x, out, total)
    assert_array_equal(out, x - x.mean(-1, keepdims=True))
    assert total == x.sum()
    weight, bias = numbers(4, 64), numbers(64)
    assert_array_equal(names["project"](x.astype(np.float16), weight, bias), x @ weight + bias)


@pytest.mark.parametrize("prepare", [lambda function: function, lw.fuse])
def test_a_copy_of_a_squeezed_array_shares_nothing(prepare):
    def bumped(x):
        result = lw.squeeze(x, axis=(-1, 0)).copy()
        result += 1
        return result

    x = lw.tensor(numbers(1, 3, 1, 1))
    assert_array_equal(prepare(bumped)(x), numbers(3, 1) + 1, strict=True)
    assert_array_equal(x, numbers(1, 3, 1, 1))


def test_a_product_fuses_with_a_sum_on_either_side(cpu):
    if cpu == "sse":
        pytest.skip("SSE has no fused multiply-add")
    # The square is 1 + 2^-11 + 2^-24, whose last bit a rounded product loses.
    x, y = np.full(40, -1, np.float32), np.full(40, 1 + 2**-12, np.float32)
    for function in (lambda x, y: x + y * y, lambda x, y: y * y + x):
        assert_array_equal(lw.fuse(function)(x, y), np.full(40, 2**-11 + 2**-24, np.float32))
