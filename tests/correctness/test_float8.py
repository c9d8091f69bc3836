"""The floats of 8 bits are storage, and convert as those of `ml_dtypes` do."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw
import optional

KINDS = {lw.Float8E4M3FN: ml_dtypes.float8_e4m3fn, lw.Float8E5M2: ml_dtypes.float8_e5m2}


@pytest.fixture(params=KINDS, ids=str)
def dtype(request):
    return request.param


def every_value(dtype):
    return np.arange(256, dtype=np.uint8).view(KINDS[dtype])


def widened(array):
    with np.errstate(invalid="ignore"):
        return np.asarray(array).astype(np.float32)


def assert_same(result, expected):
    result, expected = widened(result), widened(expected)
    assert_array_equal(result, expected)
    assert_array_equal(np.signbit(result[result == 0]), np.signbit(expected[expected == 0]))


def near_ties(dtype):
    """Each value and each midpoint, with its neighbours, and what lies beyond the ends."""
    values = np.unique(widened(every_value(dtype)))
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [0, 1e-40, 1e30]], dtype="f")
    around = [np.nextafter(points, np.float32(toward)) for toward in (-np.inf, np.inf)]
    sizes = np.concatenate([points, *around, [np.inf, np.nan]], dtype="f")
    return np.concatenate([sizes, -sizes])


@lw.kernel
def copy(X: lw.Tensor, Y: lw.Tensor):
    i = lw.program_id(0)
    Y[i] = X[i]


def converted(values, dtype):
    out = lw.empty(values.shape, dtype)
    copy[(values.size,)](lw.tensor(values, values.dtype), out)
    return out.numpy()


def test_a_load_gives_every_value_exactly(device, dtype):
    assert_same(converted(every_value(dtype), lw.Float32), every_value(dtype))


@pytest.mark.parametrize("source", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_store_rounds_to_nearest_even(device, dtype, source):
    with np.errstate(all="ignore"):
        values = near_ties(dtype).astype(source)
        expected = widened(values).astype(KINDS[dtype])
    assert_same(converted(values, dtype), expected)


def test_a_double_is_rounded_once(device, dtype):
    step = float(ml_dtypes.finfo(KINDS[dtype]).eps)
    values = 1 + step / 2 + np.array([-1e-12, 0, 1e-12])
    assert widened(converted(values, dtype)).tolist() == [1, 1, 1 + step]


def test_an_integer_is_rounded(device, dtype):
    values = np.array([0, -3, 17, 19, 447, 2**40], np.int64)
    with np.errstate(over="ignore"):
        assert_same(converted(values, dtype), widened(values).astype(KINDS[dtype]))


def test_a_bitcast_reads_the_stored_bits(device, dtype):
    @lw.kernel
    def flip(X: lw.Tensor):
        i = lw.program_id(0)
        X[i] = lw.bitcast(lw.bitcast(X[i], lw.UInt8) ^ 128, dtype)

    x = lw.tensor([1.5, -2], dtype)
    flip[(2,)](x)
    assert widened(x.numpy()).tolist() == [-1.5, 2]


def test_colliding_updates_all_count(device, dtype):
    @lw.kernel
    def count(Totals: lw.Tensor):
        Totals[lw.local_id(0) % 3] += 1.0
        lw.atomic_max(Totals + 3, -5.0 - lw.local_id(0))

    totals = lw.tensor([0, 0, 0, -64], dtype)
    count[(1,), (21,)](totals)
    assert widened(totals.numpy()).tolist() == [7, 7, 7, -5]


def test_a_value_beyond_the_range_may_lose_an_atomic_extremum(device, dtype):
    @lw.kernel
    def lose(X: lw.Tensor, far: float):
        lw.atomic_max(X + 0, -far)
        lw.reduce_min(far, X + 1)
        lw.atomic_min(X + 2, 10**6)

    x = lw.tensor([1, 2, 3], dtype)
    lose[(1,)](x, np.inf)
    assert widened(x.numpy()).tolist() == [1, 2, 3]


def test_a_gradient_is_never_rounded_to_them(sim, dtype):
    def loss(x):
        return (x.astype(dtype) * 100_001).sum()

    x = lw.tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(lw.CompileError, match="too narrow for a gradient"):
        loss(x).backward()
    lw.fuse(loss)(x).backward()
    assert x.grad.numpy().tolist() == [100_001] * 2


def test_a_tile_program_multiplies_them_in_float32(device, dtype):
    @lw.kernel
    def product(A: lw.Tensor, B: lw.Tensor, C: lw.Tensor):
        places = lw.arange(16)[:, None] * 16 + lw.arange(16)[None, :]
        C[places] = lw.dot(A[places], B[places])

    a, b = np.random.default_rng(0).integers(-8, 9, (2, 16, 16)).astype(np.float32) * 32
    out = lw.empty(256)
    product[(1,)](lw.tensor(a.ravel(), dtype), lw.tensor(b.ravel(), dtype), out)
    assert_array_equal(out.numpy().reshape(16, 16), a @ b)


ARITHMETIC = {
    "product": lambda x: x * x,
    "number": lambda x: x + 1000,
    "matmul": lambda x: x @ x,
    "sum": lambda x: x.sum(0),
    "mean": lambda x: x.mean(0),
    "mask": lambda x: lw.where(x > 3, x, -np.inf),
    "root": lambda x: lw.sqrt(x * x),
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_on_arrays_gives_float32(device, dtype, name):
    values = np.array([[1, 256], [-3, 384]], np.float32)
    for function in (ARITHMETIC[name], lw.fuse(ARITHMETIC[name])):
        result = function(lw.tensor(values, dtype)).numpy()
        assert_array_equal(result, ARITHMETIC[name](values), strict=True)


def test_moving_elements_keeps_the_type(device, dtype):
    x = lw.tensor([[-1, -2], [-4, -8]], dtype)
    moved = [x.T.copy(), lw.concat([x, x]), lw.where(x < -1, x, x.T), x.max(0)]
    assert {each.dtype for each in moved} == {dtype}
    assert widened(moved[-1].numpy()).tolist() == [-1, -2]


def test_a_conversion_rounds_within_a_fused_function(device, dtype):
    values = np.linspace(-400, 400, 999, dtype=np.float32)
    result = lw.fuse(lambda x: x.astype(dtype).astype(lw.Float32))(lw.tensor(values))
    assert_same(result.numpy(), values.astype(KINDS[dtype]))


def test_a_pickle_keeps_every_value(dtype):
    loaded = pickle.loads(pickle.dumps(lw.tensor(every_value(dtype), dtype)))
    assert loaded.numpy().tobytes() == every_value(dtype).tobytes()
    assert loaded.dtype is dtype


def test_pytorch_shares_them_both_ways(dtype):
    torch = optional.require("torch")
    theirs = torch.tensor([1.5, -3.0]).to(getattr(torch, np.dtype(KINDS[dtype]).name))
    ours = lw.from_dlpack(theirs)
    assert (ours.dtype, widened(ours.numpy()).tolist()) == (dtype, [1.5, -3.0])
    assert torch.from_dlpack(ours).dtype == theirs.dtype


@pytest.mark.parametrize("name", ["product", "number", "sum", "mask"])
def test_numpys_own_arithmetic_on_them_is_refused(dtype, name):
    with pytest.raises(lw.CompileError, match="only storage"):
        lw.fuse(ARITHMETIC[name])(np.ones((2, 2), KINDS[dtype]))


def test_a_store_that_pytorch_may_saturate_is_refused():
    torch = optional.require("torch")
    target, source = torch.zeros(1).to(torch.float8_e4m3fn), torch.tensor([470.0])
    with pytest.raises(lw.CompileError, match="saturates"):
        lw.fuse(lambda d, s: d.__setitem__(..., s))(target, source)
    lw.fuse(lambda d, s: d.__setitem__(..., lw.astype(s.clamp(0, 448), d.dtype)))(target, source)
    assert target.float().item() == 448
