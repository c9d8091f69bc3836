"""A fused function gives what the plain one gives, or refuses before it changes anything."""

import collections
import copy
import dataclasses
import fractions
import functools
import json
import logging
import math
import numbers
import pickle
import queue
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")


@pytest.fixture(params=["numpy", "lanewise", "torch"])
def make(request):
    """Makes a Float32 array of one library, or one of another dtype."""
    convert = {"numpy": np.asarray, "lanewise": lw.tensor}.get(request.param)
    convert = convert or optional.require("torch").tensor
    return lambda values, dtype=np.float32: convert(np.array(values, dtype))


def assert_same_as_plain(function, *makers):
    """Each maker gives a new list of arguments, for one call of the same fused function."""
    fused = lw.fuse(function)
    for maker in makers:
        arguments, plain = maker(), maker()
        results = [fused(*arguments), *arguments]
        for result, expected in zip(results, [function(*plain), *plain], strict=True):
            assert_allclose(np.asarray(result), np.asarray(expected), rtol=1e-6, strict=True)


# Sizes.

ON_SIZES = {
    "type": lambda n: (type(n), n.__class__, isinstance(n, int), isinstance(n, numbers.Integral)),
    "float type": lambda n: (type(n / 2), type(n**-1), type(n**2), isinstance(n * 0.5, float)),
    "text": lambda n: (str(n), f"{n:03d}", "%d" % n, repr((n, n / 2)), "{}".format(n)),  # noqa: UP031, UP032
    "json": lambda n: json.dumps({"shape": [n, (n + 1,)]}),
    "huge": lambda n: (2**n, n**9, n * n * n * n * n, n * 2**62, (n << 70) % 7, n + 2**63),
    "methods": lambda n: (n.bit_length(), n.to_bytes(4, "big"), n.real, n.as_integer_ratio(), ~n),
    "functions": lambda n: (math.floor(n / 3), math.ceil(n / 3), pow(n, 5, 7), divmod(n, 2)),
    "copies": lambda n: (pickle.loads(pickle.dumps(n)), copy.deepcopy([n])),
    "others": lambda n: (n * fractions.Fraction(1, 3), n + 1j, n * np.float32(2), "ab" * (n % 3)),
    "root": lambda n: (3 - n) ** 0.5,
}


@pytest.mark.parametrize("name", ON_SIZES)
def test_a_size_is_an_int(name):
    fused = lw.fuse(lambda x: (x + 1, repr(ON_SIZES[name](x.shape[0]))))
    for size in (2, 3, 4, 70, 3):
        assert fused(np.ones(size))[1] == repr(ON_SIZES[name](size))


def test_arithmetic_on_sizes_and_ints_never_wraps():
    @lw.fuse
    def powers(x, step: int):
        n = x.shape[0]
        return x[:1] * (n**4 / 1) + x[:1] * (step * step * step / 1) + x[:1] / (2**n / 2**n)

    for size, step in ((2, 1), (3, 2), (100_000, 3), (4, 10**7), (5, -(10**9))):
        assert_allclose(powers(np.ones(size), step), [float(size**4 + step**3 + 1)])


def test_dividing_by_an_empty_axis_raises_as_in_python():
    fused = lw.fuse(lambda x: x.sum() * (1 / x.shape[0]))
    assert [fused(np.ones(size)) for size in (2, 4)] == [1, 1]
    with pytest.raises(ZeroDivisionError):
        fused(np.ones(0))


def test_arithmetic_on_run_time_scalars_gives_python_numbers():
    @lw.fuse
    def halve(x, rate: float):
        return x * rate, rate, rate / 3, isinstance(rate, float)

    assert halve(np.ones(1), 0.1)[1:] == (0.1, 0.1 / 3, True)


# Each library's meaning.


def overwritten(view):
    def function(x):
        y = view(x)
        y[...] = -1
        return y + 0

    return function


def source_overwritten(view):
    def function(x):
        y = view(x)
        x[...] = -1
        return y + 0

    return function


VIEWS = {
    "flatten": lambda x: x.flatten(),
    "reshape": lambda x: x.reshape(-1),
    "reshape of a transpose": lambda x: x.T.reshape(-1),
    "reshape of columns": lambda x: x[:, :2].reshape(-1),
    "reshape of every other row": lambda x: x[::2].reshape(-1),
    "split of columns": lambda x: x[:, :2].reshape(x.shape[0], 2, 1),
    "row": lambda x: x[0],
}


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("use", [overwritten, source_overwritten])
def test_a_view_is_one_exactly_where_the_library_gives_one(make, name, use):
    shapes = ((2, 3), (3, 3), (1, 3), (4, 2), (3, 4))
    makers = [lambda s=s: [make(np.arange(math.prod(s)).reshape(s))] for s in shapes]
    assert_same_as_plain(use(VIEWS[name]), *makers)


@pytest.mark.parametrize("view", [lambda x: x.reshape(-1), lambda x: x.detach()])
@pytest.mark.parametrize("use", [overwritten, source_overwritten])
def test_an_assignment_that_may_go_through_a_copy_is_refused(view, use):
    x = lw.ones((4, 4))[:, :2]
    with pytest.raises(lw.CompileError, match="may share memory"):
        lw.fuse(use(view))(x)
    assert_array_equal(x, np.ones((4, 2)))


def summed(x):
    total = first = x[0]
    for at in range(1, 3):
        total += x[at]
    return total - first


def summed_in_chunks(x):
    total = x[0] * 0
    for start, count in lw.chunks(0, x.shape[0], sizes=[2]):
        total += x[start : start + count].sum()
    return total


def swapped(x):
    x[0], x[1] = x[1], x[0]
    return x + 0


@pytest.mark.parametrize("function", [summed, summed_in_chunks, swapped])
def test_an_element_is_a_view_or_a_scalar_as_in_its_library(make, function):
    assert_same_as_plain(function, lambda: [make([1, 2, 4, 8, 16])])


def pairs(x):
    values = x.max(1)
    return values[0] * 1


METHODS = {
    "transpose": lambda x: x.transpose(0, 1) + 0,
    "var": lambda x: x.var() + x.std(0).sum(),
    "max": pairs,
    "class": lambda x: x + len(type(x).__name__) + isinstance(x * 2, np.ndarray | lw.Tensor),
    "attributes": lambda x: x + hasattr(x, "detach") + 2 * hasattr(x, "flags"),
    "dtype": lambda x: x + len(str(x.dtype)) + (x.dtype == np.float32) + (x.dtype == lw.Float32),
    "device": lambda x: x + len(str(x.device)) + (x.device == "cpu"),
}


@pytest.mark.parametrize("name", METHODS)
def test_methods_mean_what_the_librarys_do(make, name):
    assert_same_as_plain(METHODS[name], lambda: [make([[1, 5], [4, 2]])])


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a / b,
        lambda a, b: a * b + 1,
        lambda a, b: (a > 1) * 2.5,
        lambda a, b: a * np.int64(100),
        lambda a, b: a * b[0],
        lambda a, b: b.sum(),
    ],
)
@pytest.mark.parametrize("dtypes", [("int8", "int64"), ("float32", "int64"), ("int32", "uint8")])
def test_results_have_the_librarys_dtype(make, function, dtypes):
    if isinstance(make([1]), lw.Tensor) and dtypes[0] == "int8":
        dtypes = ("int16", "int64")
    assert_same_as_plain(function, lambda: [make([1, 2, 3], each) for each in dtypes])


def test_whether_two_arguments_are_one_array(make):
    fused, x = lw.fuse(lambda a, b: a + (a is b)), make([1])
    assert [float(fused(x, other)[0]) for other in (x, make([1]), x)] == [2, 1, 2]


def test_no_grad_within_the_function_stops_the_gradient():
    torch = optional.require("torch")

    @lw.fuse
    def scaled(x):
        with torch.no_grad():
            by = x * 2
        return x * by

    x = torch.ones(1, requires_grad=True)
    scaled(x).sum().backward()
    assert x.grad.item() == 2


# Arrays that other code works on in the trace.


def test_a_write_by_numpy_takes_its_place_among_the_operations():
    shared = np.ones(2, np.float32)

    @lw.fuse
    def function(x):
        before = x + shared
        np.multiply(shared, 2, out=shared)
        middle = x + 0
        shared[::-1].fill(7)
        return before, middle, x + shared

    assert_array_equal(function(shared), [[2, 2], [2, 2], [14, 14]])
    assert_array_equal(shared, [7, 7])


def test_a_captured_array_can_be_updated_in_place(make, traces):
    model = types.SimpleNamespace(total=make([0, 0]), last=make([[0, 0]]))
    total = model.total

    @lw.fuse
    def step(x):
        model.total += x
        model.last[0] = x

    for _ in range(3):
        step(make([1, 2]))
    assert model.total is total
    assert_array_equal([np.asarray(total), np.asarray(model.last[0])], [[3, 6], [1, 2]])
    assert len(traces) == 1


def test_numpy_cannot_read_what_the_launch_has_yet_to_write():
    shared, calls = np.ones(2), []

    @lw.fuse
    def function(x):
        calls.append(1)
        x += 1
        return x * shared.sum()

    with pytest.raises(lw.CompileError, match="only when the function is launched"):
        function(shared)
    assert (shared.tolist(), calls) == ([1, 1], [])


# Python's own effects.


class Box:
    def __init__(self, value):
        self.value = value


class Slotted:
    __slots__ = ("value",)


KEEPERS = {
    "a tuple in an object": (lambda y: Box((1, y)), lambda kept: kept.value[1]),
    "a closure": (lambda y: lambda: y, lambda kept: kept()),
    "a default": (lambda y: lambda z=y: z, lambda kept: kept()),
    "a partial": (lambda y: functools.partial(Box, y), lambda kept: kept().value),
    "a deque": (lambda y: collections.deque([{"y": y}]), lambda kept: kept[0]["y"]),
}


@pytest.mark.parametrize("name", KEEPERS)
def test_an_array_that_outlives_the_call_is_a_real_one(make, name):
    (keep, find), kept = KEEPERS[name], []

    @lw.fuse
    def step(x):
        kept.append(keep(x * 2))
        return keep(x + 1)

    for value in (1, 2):
        returned = find(step(make([value])))
        assert type(returned) is type(find(kept[-1])) is type(make([0]))
        assert (float(returned[0]), float(find(kept[-1])[0])) == (value + 1, 2 * value)


def test_state_of_every_kind_gets_real_arrays():
    slotted, local, waiting = Slotted(), threading.local(), queue.Queue()

    @lw.fuse
    def step(x):
        slotted.value = local.value = Box.shared = step.last = x + 1
        waiting.put(x[1:])

    x = np.ones(2)
    step(x)
    assert slotted.value is local.value is Box.shared is step.last
    assert_array_equal(slotted.value, [2, 2], strict=False)
    assert np.shares_memory(waiting.get(), x)
    del Box.shared


def test_a_gradient_flows_through_an_array_that_was_kept():
    model, w = types.SimpleNamespace(), lw.tensor([3.0], requires_grad=True)
    lw.fuse(lambda: setattr(model, "penalty", (w * w).sum()))()
    model.penalty.backward()
    assert w.grad.item() == 6


def test_a_change_to_an_argument_reaches_the_caller():
    @dataclasses.dataclass
    class State:
        arrays: dict
        step: int = 0

        def __post_init__(self):
            self.gain = 1

    @lw.fuse
    def update(state, x):
        state.step += 1
        state.arrays["w"] = state.arrays["w"] + x * state.gain
        state.arrays.pop("old", None)
        return state

    state = State({"w": np.zeros(1), "old": np.ones(1)})
    for state.gain in (1, 10, 100):
        assert update(state, np.ones(1)) is state
    assert (state.step, {key: w.tolist() for key, w in state.arrays.items()}) == (3, {"w": [111]})


def test_each_call_returns_containers_of_its_own():
    fused = lw.fuse(lambda x: (x + 1, [], {"sizes": [1]}))
    _, items, table = fused(np.ones(1))
    items.append(1)
    table["sizes"].clear()
    assert fused(np.ones(1))[1:] == ([], {"sizes": [1]})


def test_objects_that_only_claim_to_be_equal_stay_apart():
    @dataclasses.dataclass(unsafe_hash=True)
    class Named:
        name: str

    class Loose:
        __eq__, __hash__ = (lambda *_: True), (lambda _: 0)

    fused = lw.fuse(lambda x, settings: x * settings.gain)
    for kind in (Loose, lambda: Named("a")):
        objects = kind(), kind()
        objects[0].gain, objects[1].gain = 2, 3
        assert [fused(np.ones(1), each)[0] for each in objects] == [2, 3]


def test_print_shows_the_elements_at_each_call(capsys):
    def show(x):
        print("before", x.shape)
        print(x, [x.sum()], sep="; ")
        x += 1
        print("after")

    for function in (show, lw.fuse(show)):
        x = np.zeros(2)
        function(x)
        function(x)
    lines = capsys.readouterr().out.splitlines()
    assert lines[:6] == lines[6:]


def test_print_may_be_a_mock_during_the_first_trace():
    program = """if True:
        import unittest.mock, numpy, lanewise
        with unittest.mock.patch("builtins.print"):
            lanewise.fuse(lambda x: x * max(x.ndim, 2))(numpy.ones(1))
        lanewise.fuse(lambda x: print(x * 2))(numpy.ones(1))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[2.]\n"


def test_logging_happens_at_each_call(caplog):
    fused = lw.fuse(lambda x: logging.warning("%d elements", x.shape[0]) or x + 1)
    for size in (2, 3, 4):
        fused(np.ones(size))
    assert caplog.messages == ["2 elements", "3 elements", "4 elements"]


def test_what_precedes_the_functions_own_error_has_happened():
    seen = []

    @lw.fuse
    def failing(x):
        x += 1
        seen.append(x * 2)
        raise KeyError("late")

    x = np.zeros(1)
    with pytest.raises(KeyError, match="late"):
        failing(x)
    assert (x.tolist(), seen[0].tolist()) == ([1], [2])


def swallowing(x):
    try:
        return float(x.sum())
    except Exception:
        return 0


REFUSED = {
    "a branch": lambda x: 1 if x.sum() > 0 else 0,
    "a caught refusal": swallowing,
    "text": lambda x: f"{x}",
    "a missing attribute": lambda x: getattr(x, "flags", None),
    "a generator": lambda x: (x + each for each in range(2)),
    "native code": lambda x: queue.SimpleQueue().put(x),
    "a launch that fails": lambda x: lw.take(x, lw.full(1, 9, lw.Int64)),
    "a dtype by identity": lambda x: x.dtype is lw.Float64,
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_leaves_everything_as_it_was(name):
    model = types.SimpleNamespace(total=np.ones(2), calls=0, log=[0], counts=np.zeros(1))
    total = model.total

    @lw.fuse
    def step(x):
        model.total = model.total + x
        model.calls += 1
        model.log.append(x)
        model.counts[0] += 1
        model.extra = 1
        return REFUSED[name](x)

    with pytest.raises(lw.Error) as caught:
        step(np.ones(2))
    assert caught.value.file == __file__
    assert model.total is total
    assert (model.calls, model.log, model.counts[0], len(vars(model))) == (0, [0], 0, 4)


def test_a_deep_copy_uses_its_own_weights():
    class Model:
        def __init__(self):
            self.w, self.fast = lw.ones(1), lw.fuse(self.forward)

        def forward(self, x):
            return x * self.w

    model = Model()
    twin = copy.deepcopy(model)
    twin.w[...] = 5
    assert [each.fast(lw.ones(1)).item() for each in (model, twin)] == [1, 5]


# Chunks.


def tiles(x):
    yield from lw.chunks(0, x.shape[0], sizes=[2])


def appending(x):
    sizes = []
    for _, count in tiles(x):
        sizes.append(count)


def advancing(x):
    factors = iter([1, 2, 3])
    for start, count in tiles(x):
        x[start : start + count] *= next(factors)


def counting(x):
    at = 0
    for start, count in tiles(x):
        x[start : start + count] = at
        at += 1


def remembering(x):
    for _, count in tiles(x):
        last = count
    return last


def numbering(x):
    for at, (start, count) in enumerate(tiles(x)):
        x[start : start + count] = at


def drawing(x):
    for start, count in tiles(x):
        x[start : start + count] = np.random.default_rng().random()


def scaling(x):
    by = np.ones(1)
    for start, count in tiles(x):
        x[start : start + count] *= by
        by *= 2


@pytest.mark.parametrize(
    "function",
    [
        *(appending, advancing, counting, remembering, numbering, drawing, scaling),
        lambda x: [count for _, count in tiles(x)],
        lambda x: sum(count for _, count in tiles(x)),
    ],
)
def test_python_carries_nothing_from_chunk_to_chunk(function):
    x = np.ones(6)
    with pytest.raises(lw.CompileError, match="once for each size") as caught:
        lw.fuse(function)(x)
    assert caught.value.file == __file__
    assert_array_equal(x, np.ones(6))


def test_a_chunk_may_have_state_of_its_own(make):
    def function(x):
        at, out = 3, lw.zeros_like(x)
        for start, count in tiles(x):
            parts = [x[start : start + count] * at]
            parts += [parts[0] + at for at in range(2)]
            box = Box(sum(parts))
            box.value = box.value * 2
            out[start : start + count] = box.value
        return out * at

    assert_same_as_plain(function, lambda: [make(range(5))])
