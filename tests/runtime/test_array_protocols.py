"""Tensors beside other libraries' operators, and arrays that are more than their memory."""

import operator

import numpy as np
import pytest

import lanewise as lw
import optional
from lanewise.compat import locomp

pytestmark = pytest.mark.usefixtures("sim")


@lw.kernel
def first(X, Out):
    Out[0] = X[0]


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize(
    "stem", "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()
)
def test_an_in_place_operator_writes_the_other_librarys_array(library, stem):
    update = getattr(operator, f"i{stem}")
    dtype = np.float32 if stem == "truediv" else np.int32
    left, right = np.array([12, 7], dtype), np.array([3, 2], dtype)
    array = optional.require(library).asarray(left.copy())
    assert update(array, lw.tensor(right)) is array
    assert array.tolist() == update(left, right).tolist()


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_other_operators_give_a_tensor(library):
    array = optional.require(library).ones(2)
    for apply, expected in [(operator.sub, -2), (operator.lt, True), (operator.matmul, 6)]:
        result = apply(array, lw.full(2, 3.0))
        assert isinstance(result, lw.Tensor) and (result.numpy() == expected).all()


def test_a_numpy_scalar_takes_the_tensors_type_on_either_side():
    tenth = lw.full(1, 0.1)
    assert np.float64(0.1) == tenth and (np.float64(2) * tenth).dtype is lw.Float32


def test_an_in_place_operator_takes_an_aliass_tensor():
    array = alias = np.zeros(2, np.float32)
    alias += locomp.ones(2)
    assert array.tolist() == [1, 1]
    assert isinstance(array + locomp.ones(2), locomp.Tensor)


class Metres(np.ndarray):
    def __array_ufunc__(self, *arguments, **keywords):
        return NotImplemented


USES = [
    lambda x: first[1](x, np.zeros(1)),
    lambda x: lw.sum(x),
    lambda x: lw.ones(2) + x,
    lambda x: lw.fuse(lambda a: a + x)(lw.ones(2)),
    lw.tensor,
    lambda x: lw.tensor(x, lw.Float16),
    lambda x: lw.tensor([[x], [x]]),
    lw.from_dlpack,
    lambda x: lw.zeros(2).__setitem__(..., x),
    lambda x: lw.full(2, x),
    lambda x: setattr(locomp.zeros(2), "data", x),
]


@pytest.mark.parametrize("use", USES)
def test_an_array_that_is_more_than_its_memory_is_refused(use):
    with pytest.raises(lw.LaunchError, match="a masked array"):
        use(np.ma.array([1.0, 100.0], mask=[0, 1]))
    with pytest.raises(lw.LaunchError, match="a Metres, which has its own arithmetic"):
        use(np.ones(2).view(Metres))


def test_a_subclass_that_only_holds_memory_is_an_array(tmp_path):
    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=2)
    mapped[:] = 1, 2
    assert lw.sum(mapped) == 3


@pytest.mark.filterwarnings("ignore:.*prototype stage")
def test_pytorchs_masked_tensor_is_refused():
    torch = optional.require("torch")
    masked = torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False]))
    with pytest.raises(lw.LaunchError, match="a MaskedTensor"):
        lw.sum(masked)
