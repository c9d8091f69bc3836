"""The rest of the array API standard, and `einsum`, `pad`, `split` and `logsumexp`."""

import inspect
import os
import subprocess
import sys

import array_api_strict
import einops.array_api
import mpmath
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from gradient_checks import check_with_differences, normal
from lanewise import array_api as xp

LEFT_OUT = {"Device", "fft", "linalg", "complex64", "complex128", "imag", "__version__"}
STANDARD = [
    name for name in array_api_strict.__all__ if name not in LEFT_OUT and "trict" not in name
]

REARRANGEMENTS = [
    lambda xp, x: xp.flip(x),
    lambda xp, x: xp.flip(x, (0, -1)),
    lambda xp, x: xp.moveaxis(x, (0, 1), (-1, 0)),
    lambda xp, x: xp.matrix_transpose(x),
    lambda xp, x: xp.unstack(x, axis=1),
    lambda xp, x: xp.split(x, 2, -1),
    lambda xp, x: xp.split(x, [1, 9], 1),
    lambda xp, x: xp.roll(x, 7),
    lambda xp, x: xp.roll(x, (-1, 4), (0, 2)),
    lambda xp, x: xp.tile(x, (2, 1, 1, 3)),
    lambda xp, x: xp.tile(x, (0,)),
    lambda xp, x: xp.repeat(x, 2),
    lambda xp, x: xp.repeat(x, 3, axis=1),
    lambda xp, x: xp.tril(x, k=1),
    lambda xp, x: xp.triu(x, k=-1),
    lambda xp, x: xp.pad(x, 1, constant_values=2.5),
    *(
        lambda xp, x, mode=mode: xp.pad(x[:1], ((2, 0), (0, 7), (9, 1)), mode)
        for mode in ("constant", "edge", "reflect", "symmetric", "wrap")
    ),
    lambda xp, x: xp.tensordot(x, x[0], 2),
    lambda xp, x: xp.tensordot(x, x, ([2, 0], [2, 0])),
    lambda xp, x: xp.tensordot(x[0, 0], x[0], 0),
    lambda xp, x: xp.vecdot(x, x[0], axis=-2),
    lambda xp, x: xp.einsum("bij,bkj->bki", x, x),
    lambda xp, x: xp.einsum("...j,kj", x, x[0]),
    lambda xp, x: xp.einsum("aii->ia", x[..., 1:]),
    lambda xp, x: xp.einsum("ii", x[0, :, :3]),
    lambda xp, x: xp.einsum("ab,cd,bc,d->a", x[:, :, 0], x[1].T, x[0], x[0, :, 1]),
    lambda xp, x: xp.einsum("aB,aB->Ba", x[0], x[0, :1]),
]


def _listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


@pytest.mark.parametrize("function", REARRANGEMENTS)
def test_values_are_numpys_and_gradients_match_differences(sim, function):
    if not hasattr(np, "unstack") and "unstack" in function.__code__.co_names:
        pytest.skip("NumPy 2.0 has no unstack")
    x = normal(2, 3, 4)
    for form in (lambda x: function(lw, x), lw.fuse(lambda x: function(lw, x))):
        pairs = zip(_listed(form(lw.tensor(x))), _listed(function(np, x)), strict=True)
        for ours, theirs in pairs:
            assert_allclose(ours.numpy(), theirs, strict=True)
        check_with_differences(form, [x])


def test_grids_and_counts(device):
    a, b = np.arange(3.0), np.arange(2.0)
    for indexing in ("xy", "ij"):
        ours = lw.meshgrid(a, b, a, indexing=indexing)
        assert_array_equal(ours, np.meshgrid(a, b, a, indexing=indexing))
    assert_array_equal(lw.broadcast_arrays(a, b[:, None]), np.broadcast_arrays(a, b[:, None]))
    assert_array_equal(lw.eye(3, 4, k=-1), np.eye(3, 4, -1, "f"), strict=True)
    for count in (0, 1, 7):
        for endpoint in (True, False):
            expected = np.linspace(-1, 0.3, count, endpoint)
            assert_allclose(lw.linspace(-1, 0.3, count, endpoint=endpoint), expected, rtol=1e-7)
    assert_array_equal(lw.repeat(a, np.array([2, 0, 3])), np.repeat(a, [2, 0, 3]))
    assert [len(each) for each in lw.split(np.arange(7), 3, dim=0)] == [3, 3, 1]


FORMULAS = {
    "log1p": [-0.999, -1e-9, 1e-20, 0.3, 1e30],
    "expm1": [-30, -1e-9, 1e-20, 0.7, 40],
    "asinh": [-1e30, -1e-9, 0.5, 7],
    "acosh": [1.0001, 2, 1e30],
    "atanh": [-0.999, 1e-9, 0.5],
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_is_accurate(device, name, dtype, special_values):
    x = np.array(FORMULAS[name], dtype)
    exact = [float(getattr(mpmath, name)(mpmath.mpf(float(each)))) for each in x]
    assert_allclose(getattr(lw, name)(x), exact, rtol=6 * np.finfo(dtype).eps)
    edges = np.array([0.0, -0.0, 1, -1, -2, np.inf, -np.inf, np.nan], dtype)
    ours, theirs = getattr(lw, name)(edges), getattr(np, name)(edges)
    assert_allclose(ours, theirs, rtol=1e-6, strict=True)
    assert_array_equal(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]))


@pytest.mark.parametrize("name", ["hypot", "logaddexp", "nextafter"])
def test_a_function_of_two_at_the_edges(device, name, special_values):
    x = np.array([0.0, -0.0, 1, -3, 3e38, 1e-40, np.inf, -np.inf, np.nan], "f")
    tolerance = 0 if name == "nextafter" else 1e-6
    theirs = getattr(np, name)(x[:, None], x)
    assert_allclose(getattr(lw, name)(x[:, None], x), theirs, rtol=tolerance, strict=True)
    assert_array_equal(lw.signbit(x), np.signbit(x))


def test_logsumexp(device, special_values):
    x = np.array([[1000, 999], [-np.inf, -np.inf], [np.inf, 0], [-1000, -np.inf]])
    assert_allclose(lw.logsumexp(x, 1), scipy.special.logsumexp(x, 1))
    assert_array_equal(lw.logsumexp(x[:, :0], 1, keepdims=True), np.full((4, 1), -np.inf))


@pytest.mark.parametrize(
    "function",
    [
        *(lw.log1p, lw.expm1, lw.asinh, lw.atanh, lw.logsumexp),
        *(lambda x: lw.acosh(x + 2), lambda x: lw.reciprocal(x + 2)),
        *(lambda x: lw.hypot(x[:, None], x + 1), lambda x: lw.logaddexp(x[:, None], x)),
    ],
)
def test_a_formulas_gradient_holds_at_zero_too(sim, function):
    check_with_differences(function, [np.array([-0.5, 0.0, 0.25])])


@pytest.mark.parametrize("name", STANDARD)
def test_the_namespace_has_each_name_with_the_standards_keywords(name):
    ours, theirs = getattr(xp, name), getattr(array_api_strict, name)
    if inspect.isfunction(theirs):
        parameters = inspect.signature(theirs).parameters.values()
        named = {each.name: 0 for each in parameters if each.kind in (1, 3)}
        inspect.signature(ours).bind(*[0 for each in parameters if each.kind == 0], **named)


def test_the_namespace_has_the_standards_defaults():
    assert lw.ones(1).__array_namespace__() is xp
    assert [xp.arange(3).dtype, xp.arange(3.0).dtype] == [xp.int64, xp.float32]
    assert [xp.full(1, each).dtype for each in (True, 1, 1.0)] == [xp.bool, xp.int64, xp.float32]
    assert xp.result_type(xp.int8, xp.uint8, 300) is xp.int16
    assert xp.can_cast(xp.uint8, xp.int16)
    assert not xp.can_cast(xp.int8, xp.uint64)
    assert xp.finfo(lw.BFloat16).eps == 2**-7
    assert xp.iinfo(xp.ones(1, dtype=xp.int8)).min == -128
    assert list(xp.__array_namespace_info__().dtypes(kind="real floating")) == [
        "float32",
        "float64",
    ]
    assert lw.device() in xp.__array_namespace_info__().devices()
    assert xp.expand_dims(xp.ones(2), axis=(0, -1)).shape == (1, 2, 1)
    assert [5, 6][xp.asarray(1)] == 6


def test_asarray_copies_only_when_it_must():
    source = np.zeros((2, 2), "f")
    shared, copied = xp.asarray(source), xp.asarray(source, copy=True)
    source += 1
    assert (shared.sum().item(), copied.sum().item()) == (4, 0)
    with pytest.raises(ValueError, match="without a copy"):
        xp.asarray(source, dtype=xp.float64, copy=False)
    with pytest.raises(ValueError, match="without a copy"):
        xp.reshape(shared.T, (4,), copy=False)


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((0, 10**5, 20_000), lw.Float16),
        ((2**24 + 2,), None),
        ((0, 300), lw.UInt8),
        ((-1, 2), lw.UInt32),
        ((1e9, 1e9 + 4), None),
    ],
)
def test_arange_refuses_what_its_type_cannot_hold(bounds, dtype):
    for function in (lw.arange, lw.fuse(lambda *bounds, dtype: lw.arange(*bounds, dtype=dtype))):
        with pytest.raises(ValueError, match="cannot hold the range"):
            function(*bounds, dtype=dtype)


def test_a_size_that_outgrows_aranges_type_is_refused():
    count = lw.fuse(lambda x: lw.arange(x.shape[0], dtype=lw.Int8))
    assert [count(lw.ones(size)).numpy()[-1] for size in (5, 6, 128)] == [4, 5, 127]
    with pytest.raises(ValueError, match="cannot hold the range"):
        count(lw.ones(129))


def test_einops_runs_on_tensors():
    x = normal(2, 6, 4)
    for function in (
        lambda x: einops.array_api.rearrange(x, "b (h d) t -> b h (t d)", h=2),
        lambda x: einops.array_api.reduce(x, "b (h 2) t -> t h", "max"),
        lambda x: einops.array_api.repeat(x, "b h t -> b (h 3) t"),
    ):
        assert_array_equal(function(lw.tensor(x)).numpy(), function(x))


def test_scipy_runs_on_tensors():
    program = """
import numpy as np, scipy.special, scipy.stats, lanewise as lw
x = np.random.default_rng(0).standard_normal((4, 9))
for function in (scipy.special.softmax, scipy.special.log_softmax, scipy.stats.zscore):
    result = function(lw.tensor(x), axis=1)
    assert isinstance(result, lw.Tensor), function
    np.testing.assert_allclose(result.numpy(), function(x, axis=1))
"""
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
