"""Python's errors on numbers, the libraries' settings, and native state after a refusal."""

import array
import io
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")

SCALAR_WORK = {
    "quotient": (lambda s, n: 1 / s, 0.0),
    "of a difference": (lambda s, n: n / (1 - s), 1.0),
    "floored": (lambda s, n: 7 // -s + 1, 0.0),
    "remainder": (lambda s, n: 7.0 % abs(s - n), 3.0),
    "bias correction": (lambda s, n: 1 / (1 - s ** (n + 1)), 1.0),
    "by a formula": (lambda s, n: 1 / (s - n / 2), 1.5),
    "by a comparison": (lambda s, n: 1 / ((s > 0) * 2.0), -1.0),
    "by a count": (lambda s, n: 1 / (2 - ((s > 1) + (s > 2))), 3.0),
    "by a conjunction": (lambda s, n: 1 / ((s > 0) & (s < 5)), 0.0),
    "negative power": (lambda s, n: s**-1, 0.0),
    "overflow": (lambda s, n: 10.0**s, 400.0),
}


@pytest.mark.parametrize("name", SCALAR_WORK)
def test_arithmetic_on_a_run_time_float_raises_as_pythons_does(name, monkeypatch):
    work, bad = SCALAR_WORK[name]

    def function(x, s: float):
        x *= work(s, x.shape[0])

    fused = lw.fuse(function)
    for size, s in [(3, bad), (2, 0.5), (4, 0.25), (3, bad), (3, 0.75)]:
        x, plain = np.ones(size), np.ones(size)
        try:
            function(plain, s)
        except ArithmeticError as error:
            with pytest.raises(type(error)):
                fused(x, s)
        else:
            fused(x, s)
        assert_allclose(x, plain)
    monkeypatch.setattr(type(fused), "_trace", None)
    fused(x := np.ones(5), 0.125)
    assert_allclose(x, work(0.125, 5))


def test_numpys_scalar_keeps_its_dtype_beside_a_run_time_float():
    def function(x, s: float):
        return x * (s * np.sqrt(2.0)), x * (s * 2)

    x = np.ones(2, np.float32)
    for result, expected in zip(lw.fuse(function)(x, 3.0), function(x, 3.0), strict=True):
        assert_allclose(result, expected, strict=True)


def test_a_function_may_catch_its_own_division_by_zero():
    @lw.fuse
    def scaled(x, s: float):
        try:
            return x * (1 / s)
        except ZeroDivisionError:
            return x * 0

    assert [scaled(np.ones(1), s).item() for s in (0.0, 2.0, 0.0, 4.0)] == [0, 0.5, 0, 0.25]


def test_a_complex_root_is_refused_and_an_array_divides_by_zero():
    @lw.fuse
    def scaled(x, s: float):
        return x / s**0.5

    assert scaled(lw.ones(1), 4.0).item() == 0.5
    with pytest.raises(lw.CompileError, match="complex"):
        scaled(lw.ones(1), -4.0)
    with lw.device("cpu"):
        assert scaled(lw.ones(1), 0.0).item() == np.inf


@pytest.mark.parametrize("numbers", [(2, 3), (2**53 + 1, True), (True, 1), (0.5, 2)])
def test_an_annotation_converts_nothing(numbers):
    def function(x, s: float, n: int):
        return x * s, s, s + 1, s / 2, n

    x = np.arange(3)
    assert repr(lw.fuse(function)(x, *numbers)) == repr(function(x, *numbers))


@pytest.mark.parametrize("mode", ["r", "rb"])
def test_a_refusal_goes_back_in_a_file_that_was_read(tmp_path, mode):
    (tmp_path / "scales").write_text("1\n2\n3\n")
    with open(tmp_path / "scales", mode) as file:
        file.readline()
        with pytest.raises(lw.CompileError, match="contents of an array") as caught:
            lw.fuse(lambda x: x if x.sum() > float(file.readline()) else -x)(lw.ones(2))
        assert float(file.readline()) == 2
    assert "cannot be undone" not in str(caught.value)


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_product_follows_autocast(is_inside):
    torch = optional.require("torch")
    x, w = torch.full((2, 3), 1.001), torch.full((3, 2), 2.003)
    setting = {}

    def function(x):
        with torch.autocast("cpu", **setting):
            return x @ w - 6, x.double() @ w.double(), x + 1

    plain = function if is_inside else lambda x: (x @ w - 6, x.double() @ w.double(), x + 1)
    fused = lw.fuse(plain)
    for dtype in (None, torch.bfloat16, torch.float16, None, torch.bfloat16):
        setting.update(dtype=dtype, enabled=dtype is not None)
        with torch.autocast("cpu", dtype=dtype, enabled=setting["enabled"] and not is_inside):
            torch.testing.assert_close(fused(x), plain(x))


def _flat(state):
    state.flat[1] = 5


NATIVE = {
    "random": (lambda: random.Random(1), lambda r: r.random(), lambda r: r.random()),
    "gauss": (lambda: random.Random(1), lambda r: r.gauss(0, 1), lambda r: r.gauss(0, 1)),
    "generator": (lambda: np.random.default_rng(1), lambda r: r.normal(), lambda r: r.random()),
    "legacy": (lambda: np.random.RandomState(1), lambda r: r.randn(), lambda r: r.randn()),
    "bytearray": (lambda: bytearray(b"ab"), lambda b: b.append(3), bytes),
    "array": (lambda: array.array("f", [1]), lambda a: a.extend([2.0]), list),
    "memoryview": (lambda: memoryview(bytearray(2)), lambda m: m.__setitem__(0, 1), bytes),
    "positional out": (lambda: np.zeros(2), lambda a: np.clip(a + 5, 0, 9, a), list),
    "tensor": (lambda: lw.zeros(2), lambda t: t.numpy().fill(1), lambda t: t.numpy().tolist()),
    "seed": (
        lambda: np.random.seed(1),
        lambda _: np.random.seed(5),
        lambda _: np.random.get_state()[1][0],
    ),
    "list iterator": (lambda: iter([1, 2]), lambda it: next(it), list),
    "loop": (lambda: reversed((1, 2, 3)), lambda it: any(each == 2 for each in it), list),
    "flat": (lambda: np.zeros(3), _flat, lambda a: a.tolist()),
    "shape": (lambda: np.zeros(4), lambda a: a.resize((2, 2), refcheck=False), lambda a: a.shape),
    "unsqueeze_": (
        lambda: optional.require("torch").zeros(3),
        lambda t: t.unsqueeze_(0).add_(1),
        lambda t: t.tolist(),
    ),
    "torch generator": (
        lambda: optional.require("torch").Generator().manual_seed(1),
        lambda g: optional.require("torch").rand(2, generator=g),
        lambda g: g.get_state().tolist(),
    ),
}


@pytest.mark.parametrize("name", NATIVE)
def test_a_refusal_puts_native_state_back(name):
    make, change, read = NATIVE[name]
    state = make()

    @lw.fuse
    def refused(x):
        change(state)
        return x if x.sum() > 0 else -x

    with pytest.raises(lw.CompileError, match="contents of an array") as caught:
        refused(lw.ones(2))
    found = read(state)
    assert found == read(make())
    assert "cannot be undone" not in str(caught.value)


@pytest.mark.parametrize("library", ["random", "numpy.random", "torch"])
def test_compiling_draws_no_number_from_a_librarys_own_generator(library):
    module = {"random": random, "numpy.random": np.random}.get(library) or optional.require("torch")
    seed = getattr(module, "manual_seed", module.seed)
    draw = (lambda: module.rand(1).item()) if library == "torch" else module.random
    seed(3)
    expected = draw()
    seed(3)
    lw.fuse(lambda x: x * draw()).compile(lw.ones(2))
    assert draw() == expected


@pytest.mark.parametrize(
    ("state", "change"),
    [
        (iter([1, 2]), lambda it: list(it)),
        (iter({1: 2}), lambda it: next(it)),
        (io.StringIO(), lambda file: file.write("a")),
        (np.random.default_rng(1), lambda generator: generator.spawn(1)),
    ],
)
def test_a_refusal_names_a_line_that_it_cannot_undo(state, change):
    @lw.fuse
    def refused(x):
        change(state)
        return x if x.sum() > 0 else -x

    line = change.__code__.co_firstlineno
    with pytest.raises(lw.CompileError, match=f":{line} has already run, and cannot be undone"):
        refused(lw.ones(2))


def times(x, s: float):
    return x * s


def plus(x, n: int):
    return x + n


@pytest.mark.parametrize(
    ("function", "x", "scalar"),
    [
        (times, np.uint8([200]), np.int64(2)),
        (plus, np.uint8([200]), np.int64(100)),
        (times, np.float16([1000]), np.float64(100)),
        (times, np.float32([3]), np.float32(0.5)),
    ],
)
def test_an_annotation_leaves_a_numpy_scalar_its_dtype(function, x, scalar):
    expected, result = function(x, scalar), lw.fuse(function)(x, scalar)
    assert (result.dtype, result.tolist()) == (expected.dtype, expected.tolist())
