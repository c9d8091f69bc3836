"""What NumPy or PyTorch refuses in a plain function is not computed in a fused one."""

import copy
import operator
import warnings

import numpy as np
import pytest

import lanewise as lw
import optional

DTYPES = ["bool", "uint8", "int64", "float32"]
STATEMENTS = """x - x; -x; +x; abs(x); ~x; x // x; x % x; x << x; x @ x; x ** True; x.mean()
x.var(); x.std(0); x.argmax(); x @ y; x.__isub__(x); x.__iadd__(y); x.__imul__(2)
x.__imatmul__(y) if isinstance(x, np.ndarray) else x
x.__setitem__((0, 0), x[1, 1:2]); x.__setitem__((0, 0, ...), x[1, 1:2])"""


@pytest.fixture(params=["numpy", "torch"])
def convert(request):
    return np.asarray if request.param == "numpy" else optional.require("torch").from_numpy


@pytest.mark.parametrize("statement", STATEMENTS.replace("\n", "; ").split("; "))
def test_a_call_is_refused_exactly_where_its_library_refuses_it(sim, convert, statement):
    function = eval(f"lambda x, y: {statement}")
    for dtype in DTYPES:
        start = np.array([[1, 2], [3, 1]]).astype(dtype)
        x, plain, y = convert(start.copy()), convert(start.copy()), convert(np.ones((2, 2)))
        try:
            expected = function(plain, y)
        except (TypeError, ValueError, RuntimeError, DeprecationWarning):
            with pytest.raises(lw.CompileError):
                lw.fuse(function)(x, y)
        else:
            result = lw.fuse(function)(x, y)
            if expected is not None:
                assert result.dtype == expected.dtype
                np.testing.assert_allclose(np.asarray(result), np.asarray(expected), rtol=1e-6)
        assert x.tolist() == plain.tolist()


def test_numpys_array_is_not_updated_by_a_pytorch_tensor(sim):
    x, y = np.ones(2), optional.require("torch").ones(2)
    with pytest.raises(lw.CompileError, match="in place with PyTorch's tensor"):
        lw.fuse(lambda x, y: x.__iadd__(y))(x, y)
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("name", "add mul truediv floordiv pow matmul ne lt ge".split())
@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_the_two_libraries_meet_only_in_the_operators_that_they_share(sim, name, dtype):
    array = np.array([[1, 2], [4, 1]], dtype)
    tensor, function = optional.require("torch").from_numpy(array.T.copy()), getattr(operator, name)
    for operands in ((array, tensor), (tensor, array)):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                expected = function(*operands).numpy()
        except (TypeError, AttributeError):  # `!=` gives a bool.
            with pytest.raises(lw.CompileError, match="no dependable operator"):
                lw.fuse(function)(*operands)
        else:
            np.testing.assert_array_equal(lw.fuse(function)(*operands), expected, strict=True)


@pytest.mark.parametrize("function", [operator.eq, operator.and_])
def test_what_pytorch_does_oddly_with_an_array_is_refused(sim, function):
    mask = np.ones(2, bool)
    with pytest.raises(lw.CompileError, match="no dependable operator"):
        lw.fuse(function)(optional.require("torch").from_numpy(mask), mask)


def test_pytorch_takes_numpys_bool_for_a_float(sim):
    def function(x):
        return x * np.True_ * 100

    x = optional.require("torch").from_numpy(np.array([3], np.int8))
    np.testing.assert_array_equal(lw.fuse(function)(x).numpy(), function(x).numpy(), strict=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("statement", ["x % s", "s % x", "x // s", "s // x", "x.__imod__(s)"])
def test_pytorch_rounds_a_number_for_the_remainder_of_a_half(sim, dtype, statement):
    torch = optional.require("torch")
    for number in (2.3, 0.7, 2049):
        x = (torch.tensor([0.25, 0.5, 1, 2, 3]) * number).to(getattr(torch, dtype))
        function = eval(f"lambda x, s: {statement}")
        assert lw.fuse(function)(x.clone(), number).tolist() == function(x, number).tolist()


def test_one_element_takes_a_pytorch_tensor_of_one(sim):
    x, y = np.zeros(2), optional.require("torch").ones(1)
    lw.fuse(lambda x, y: x.__setitem__(0, y))(x, y)
    assert x.tolist() == [1, 0]


def test_getattr_gives_its_default_for_a_method_that_only_a_tensor_has(sim, convert):
    def probe(x):
        return x + sum(2**at for at, name in enumerate(names) if getattr(x, name, None) is None)

    names, x = ("contiguous", "astype", "reshape"), convert(np.zeros(1))
    assert lw.fuse(probe)(x).tolist() == probe(x).tolist()


@pytest.mark.parametrize(
    ("borrow", "raised"),
    [(lambda x: x.contiguous(), AttributeError), (lambda x: x.sum(dim=0), TypeError)],
)
def test_a_tensors_spelling_is_refused_only_under_a_handler_for_numpys_error(sim, borrow, raised):
    def attempt(x):
        try:
            return borrow(x)
        except raised:
            return x + 1

    x = np.ones(1)
    assert lw.fuse(borrow)(x) == 1
    with pytest.raises(lw.CompileError, match=r"NumPy lacks .* would catch"):
        lw.fuse(attempt)(x)


@pytest.mark.filterwarnings("ignore:.* divides by zero at line")
def test_a_graph_stops_at_a_division_that_pytorch_refuses(device):
    @lw.fuse
    def divide(x, y, before, after):
        before += 1
        after[...] = x // y

    x, y, before, after = (optional.require("torch").full((40,), n) for n in (7, 2, 0, 0))
    with lw.graph() as graph:
        divide(x, y, before, after)
    graph.run()
    x += 10
    y[33] = 0
    with pytest.raises(lw.KernelAssertionError, match="ZeroDivisionError") as caught:
        graph.run()
    assert "x // y" in str(caught.value)
    assert after.tolist() == [3] * 40
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divide(x, y, before, after)


def test_an_index_out_of_range_is_a_bounds_error_in_a_graph_too(device):
    x, at = lw.ones(4), lw.zeros(2, dtype=lw.Int64)
    with lw.graph() as graph:
        lw.take(x, at, axis=0)
    at[1] = 4
    with pytest.raises(lw.BoundsError):
        graph.run()


@pytest.mark.parametrize(
    ("library", "duplicate"),
    [("lanewise", copy.copy), ("lanewise", copy.deepcopy), ("torch", copy.deepcopy)],
)
def test_no_gradient_flows_through_the_copy_module(sim, library, duplicate):
    make = optional.require(library).tensor if library == "torch" else lw.tensor
    fused = lw.fuse(lambda x: (duplicate(x) * x).sum())
    assert fused(make([1.0, 2.0])).item() == 5
    with pytest.raises(lw.CompileError, match="copy module"):
        fused(make([1.0, 2.0], requires_grad=True))
