"""NumPy's own functions, in a fused function, give what they give outside it."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from gradient_checks import check_with_differences, normal
from lanewise._operations import numpy_ufuncs

DTYPES = "bool uint8 int32 int64 float16 float32 float64".split()
UFUNCS = [
    *(*numpy_ufuncs._OPERATORS, *numpy_ufuncs._FALLIBLE, *numpy_ufuncs._SAFE),
    *(*numpy_ufuncs._FORMULAS, *numpy_ufuncs._ARITHMETIC),
]
CAPTURED = np.arange(4, dtype="f")
CALLS = """np.sum(x, 1); np.sum(x, dtype="f", keepdims=True); np.mean(x, axis=(0, 1));
np.var(x, 0, ddof=1); np.std(x); np.max(x, 1); np.amin(x, keepdims=True); np.argmax(x, axis=0);
np.any(x); np.all(x, 1); np.prod(x, 1); np.cumsum(x); x.cumprod(0); np.linalg.norm(x);
np.linalg.norm(x, 1, 1); np.sort(x, 0); np.argsort(x, None, kind="stable"); np.count_nonzero(x, 0);
np.searchsorted([1, 2.5], x); np.isin(x, [0, 3]); np.diff(x, prepend=0); np.diff(x, 2, 0);
np.where(x > 1, x, 0.5); np.where(x, 1, 2); np.where(x > 1, np.float64(2), x); np.clip(x, 1, 2.5);
np.clip(x, None, CAPTURED); np.round(x / np.float64(3), 1); np.dot(x, x.T); x.dot(x[0]);
np.dot(x[0], x[1]); np.dot(x, 2); np.dot(x, np.stack([x.T, x.T])); np.outer(x, x[0]);
np.tensordot(x, x); np.einsum("ij,kj->ik", x, x); np.einsum("ij->", x); np.reshape(x, (2, -1));
np.transpose(x); np.swapaxes(x, 0, 1); np.moveaxis(x[None], 0, 2); np.expand_dims(x, (0, 3));
np.squeeze(x[:1]); np.broadcast_to(x, (2, 3, 4)); x.T.ravel(); np.flip(x); np.fliplr(x);
np.flipud(x); np.split(x, 2, 1)[1]; np.concatenate([x, [CAPTURED]]); np.concatenate((x, x), None);
np.stack([x[0], CAPTURED], -1); np.hstack([x[0], 1]); np.vstack([x, x[0]]); np.tile(x, 2);
np.roll(x, 1, 1); np.repeat(x, 2, 0); np.tril(x); np.triu(x, 1); np.take(x, [1, 11]); x.take(5);
np.take_along_axis(x, np.argsort(x, stable=True), 1); np.pad(x, (1, 2)); np.pad(x, 1, "reflect");
np.zeros_like(x); np.ones_like(x, "f"); np.full_like(x, 2.5); np.copy(x); x * np.size(x, 0);
np.add.reduce(x); np.maximum.reduce(x, 1); np.add.accumulate(x, 1); np.multiply.outer(x[0], x[1]);
np.add(CAPTURED, x); np.maximum(x, 1); np.maximum(0.5, x); np.power(2, x);
np.hypot(x, np.float32(2));
np.add(x, x, out=np.zeros_like(x, float)); np.sum(x, 0, out=np.zeros_like(x.sum(0)))"""


def sample(dtype):
    return (np.array([[3, 0, 1, 2], [1, 1, 4, 2], [0, 5, 2, 1]]) * 1.25).astype(dtype)


def check(function, *arrays):
    try:
        expected = function(*arrays)
    except TypeError:
        with pytest.raises(TypeError):
            lw.fuse(function)(*arrays)
        return
    result = lw.fuse(function)(*arrays)
    assert type(result) is type(expected)
    tolerance = 8 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
    assert_allclose(result, expected, rtol=tolerance, strict=True)


@pytest.mark.parametrize("name", UFUNCS)
def test_a_ufunc_has_numpys_values_and_types(sim, name, special_values):
    ufunc = getattr(np, name)
    for dtype in DTYPES:
        x = sample(dtype)[:, :3]
        is_refused = (name, x.dtype.kind != "f") == ("reciprocal", True)
        if not is_refused and not (name == "nextafter" and x.itemsize < 4):
            check(lambda x, y: ufunc(*(x, y)[: ufunc.nin]), x, x.T.copy())


@pytest.mark.parametrize("call", [each.strip() for each in CALLS.split(";")])
def test_a_function_has_numpys_values_and_types(sim, call):
    for dtype in ("bool", "uint8", "int64", "float32"):
        check(eval(f"lambda x: {call}"), sample(dtype))


def test_numpy_code_is_traced_once_and_is_one_kernel(traces):
    @lw.fuse
    def softmax(x):
        weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
        return weights / np.sum(weights, axis=-1, keepdims=True) + np.minimum(CAPTURED, x)

    x = normal(50, 4)
    for _ in range(3):
        assert_allclose(softmax(x), softmax.__wrapped__(x))
    assert len(traces) == len(softmax.compile(x).kernels) == 1


def test_gradients_flow_through_numpys_functions(sim):
    @lw.fuse
    def function(x):
        return np.log1p(np.cumsum(np.square(np.where(x > 0, x, np.tanh(x))), axis=1))

    check_with_differences(function, [normal(3, 4)])


def test_writes_and_views_are_numpys():
    def update(x, counts, index):
        np.multiply(x, 2, out=x)
        np.flip(x, 1)[0] = np.arange(4)
        np.ravel(x)[5] = -1
        np.ravel(x.T)[0] = 99
        np.add.at(counts, index, x[0, :3])

    theirs, ours = ([normal(3, 4), np.zeros(2), np.array([1, 1, 0])] for _ in range(2))
    update(*theirs)
    lw.fuse(update)(*ours)
    for found, expected in zip(ours, theirs, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.median(x), "NumPy's median cannot work"),
        (lambda x: np.linalg.inv(x), "NumPy's inv cannot work"),
        (lambda x: np.cbrt(x), "NumPy's cbrt cannot work"),
        (lambda x: np.add.reduceat(x, [0]), "NumPy's add.reduceat cannot work"),
        (lambda x: np.exp(x, where=x > 0), "NumPy's exp cannot work .* with where="),
        (lambda x: np.max(x, initial=0), "NumPy's max takes no other arguments than a, axis"),
        (lambda x: np.sum(x, where=x > 0), "NumPy's sum cannot work .* with where="),
        (lambda x: np.sum(x, 0, out=x[0].astype("f")), "out= must be of float64"),
        (lambda x: np.where(x > 0), "depends on the data"),
    ],
)
def test_what_is_missing_is_named(function, message):
    with pytest.raises(lw.CompileError, match=message):
        lw.fuse(function)(normal(2, 2))


@pytest.mark.parametrize(
    ("ufunc", "value"), [(np.log, 0), (np.log, -1), (np.sqrt, -1), (np.exp, 999), (np.exp, -999)]
)
def test_numpy_raises_and_warns_as_it_would(ufunc, value):
    fused, x = lw.fuse(lambda x: ufunc(x)), np.array([1.0, value])
    with np.errstate(all="raise"):
        assert_allclose(fused(x[:1]), ufunc(x[:1]))
        with pytest.raises(FloatingPointError) as theirs:
            ufunc(x)
        with pytest.raises(FloatingPointError, match=str(theirs.value)):
            fused(x)
    with np.errstate(all="warn"), warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        fused(x)
    assert [str(each.message) for each in shown] == [str(theirs.value)]


def test_isin_compares_large_integers_exactly():
    check(lambda x: np.isin(x, [2**53]), np.array([2**53, 2**53 + 1], np.uint64))


@pytest.mark.parametrize("view", [lambda x: x[x[0].argmax()], lambda x: np.einsum("ii->i", x)])
def test_what_numpy_returns_as_a_view_is_not_returned_as_a_copy(view):
    with pytest.raises(lw.CompileError, match="both outlive the call"):
        lw.fuse(view)(normal(3, 3))
    check(lambda x: view(x).copy(), normal(3, 3))
    check(lambda x: view(x * 2), normal(3, 3))
    check(lambda x: np.einsum("ij->j", x), normal(3, 3))
