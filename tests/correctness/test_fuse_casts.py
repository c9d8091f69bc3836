"""In a fused function, a float becomes an integer as it does in the array's own library."""

import numpy as np
import pytest

import lanewise as lw
import optional

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in cast")

INTEGERS = "int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()
LARGE = [300.7, -1.5, -0.5, 60000, -60000]
HUGE = [3e9, -3e9, 1e19, -1e19, 1e30, np.nan, np.inf, -np.inf]


@pytest.fixture(params=["numpy", "torch"])
def lift(request):
    return np.asarray if request.param == "numpy" else optional.require("torch").from_numpy


def assign(out, x):
    out[...] = x


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_cast_wraps(lift, source, dtype):
    # Past its range, the libraries' own UInt32 depends on the element's position.
    x = np.array(LARGE + HUGE * (dtype != "uint32")).astype(source)
    expected, got = (lift(np.zeros(len(x), dtype)) for _ in range(2))
    assign(expected, lift(x))
    lw.fuse(assign)(got, lift(x))
    assert got.tolist() == expected.tolist()
    assert lw.fuse(lambda x: x.astype(dtype))(lift(x)).tolist() == expected.tolist()


def test_lanewises_own_cast_saturates():
    x = np.array([300.7, -1.5], np.float32)
    assert lw.fuse(lambda x: lw.astype(x, lw.UInt8))(x).tolist() == [255, 0]
    assert lw.fuse(lambda x: x.astype(lw.UInt8))(lw.tensor(x)).numpy().tolist() == [255, 0]


def put_constant(out, x, value):
    out[0] = value


def put_argument(out, x, value: float):
    out[0] = value


def put_total(out, x, value):
    out[0] = x.sum()


def outcome(function, out, *arguments):
    try:
        function(out, *arguments)
    except (OverflowError, ValueError, RuntimeError) as error:
        return type(error), out.tolist()
    return out.tolist()


@pytest.mark.parametrize("put", [put_constant, put_argument, put_total])
@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_a_number_that_is_assigned_must_fit_where_the_library_says_so(lift, put, dtype):
    fused = lw.fuse(put)
    for value in (3.5, 255.5, 300.5, -1.5, 1e12, np.nan, 7.0):
        plain, got = (
            outcome(each, lift(np.ones(2, dtype)), lift(np.array([value])), value)
            for each in (put, fused)
        )
        assert got == plain, value
