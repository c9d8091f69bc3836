import gc
import weakref

import numpy as np
import pytest

import lanewise as lw
import optional
from lanewise._values.dtypes import BY_CODE


@pytest.mark.parametrize("dtype", BY_CODE, ids=str)
def test_every_dtype_survives_the_trip_from_numpy_and_back(dtype):
    source = np.arange(6).reshape(2, 3).astype(dtype.numpy)
    tensor = lw.tensor(source.T)
    assert (tensor.shape, tensor.size, tensor.ndim) == ((3, 2), 6, 2)
    assert (tensor.dtype, tensor.itemsize) == (dtype, source.itemsize)
    assert tensor.is_contiguous()
    assert tensor.numpy().dtype == source.dtype
    assert tensor.numpy().tolist() == source.T.tolist()
    assert lw.ones(2, dtype).numpy().tolist() == [1, 1]
    assert lw.zeros_like(source).numpy().tolist() == [[0] * 3] * 2


def test_tensor_copies_and_from_dlpack_shares():
    source = np.zeros(3, np.float32)
    copied, shared = lw.tensor(source), lw.from_dlpack(source)
    source[0] = 7
    assert (copied[0].item(), shared[0].item()) == (0, 7)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([1.5], lw.Float32),
        ([[1, 2]], lw.Int64),
        (True, lw.Bool),
        ([], lw.Float32),
        (np.float64(1), lw.Float64),
        (np.ones(2), lw.Float64),
        (np.arange(3, dtype=">i2"), lw.Int16),
        (np.zeros(9, np.uint8)[1:].view(np.float32), lw.Float32),
    ],
)
def test_the_dtype_follows_the_data(data, dtype):
    tensor = lw.tensor(data)
    assert tensor.dtype is dtype
    assert tensor.numpy().tolist() == np.asarray(data).tolist()


def test_creation_takes_any_spelling_of_shape_and_dtype():
    assert lw.empty(3).dtype is lw.Float32
    assert lw.empty([2, np.int64(3)], np.float16).shape == (2, 3)
    assert lw.zeros((), dtype=np.dtype("int8")).item() == 0
    assert lw.full((2,), 2**63, "uint64").numpy().tolist() == [2**63] * 2
    assert lw.full_like(lw.zeros(2, lw.Int32), 5).numpy().tolist() == [5, 5]
    assert lw.ones_like(np.zeros(1), dtype=lw.UInt8).dtype is lw.UInt8
    assert lw.empty((0, 4)).numpy().shape == (0, 4)


@pytest.mark.parametrize("size", [1, 17, 1 << 21])
def test_storage_is_aligned_to_64_bytes(size):
    assert all(make(size).numpy().ctypes.data % 64 == 0 for make in (lw.empty, lw.zeros))


@pytest.mark.parametrize("shape", [2**60, (2**40, 2**40), 2**63 - 1, 2**70])
def test_an_impossible_allocation_is_a_memory_error(either_device, shape):
    with pytest.raises(MemoryError):
        lw.zeros(shape)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: lw.empty((2, -1)), ValueError, "negative"),
        (lambda: lw.empty((1,) * 17), ValueError, "at most 16 axes"),
        (lambda: lw.empty(2.0), TypeError, "a shape is"),
        (lambda: lw.empty(2, np.complex64), TypeError, "complex64"),
        (lambda: lw.tensor(["a"]), TypeError, "a tensor holds"),
        (lambda: lw.tensor(None), TypeError, "a tensor holds"),
        (lambda: lw.tensor([1, None], lw.Float32), TypeError, "cannot make"),
        (lambda: lw.full(2, "1"), TypeError, "cannot make"),
        (lambda: lw.full(2, 300, lw.UInt8), OverflowError, "300"),
        (lambda: lw.from_dlpack([1]), TypeError, "a list"),
        (lambda: lw.empty_like(3), TypeError, "needs an array"),
        (lambda: lw.Tensor([1]), TypeError, "lw.tensor"),
        (lambda: lw.zeros(2).item(), ValueError, "one element"),
        (lambda: lw.zeros(6).reshape(4, -1), ValueError, r"\(6,\) to \(4, -1\)"),
        (lambda: lw.zeros(6).reshape(-2, -3), ValueError, "cannot reshape"),
        (lambda: lw.zeros((2, 3)).permute(0, 0), ValueError, "each of its axes once"),
        (lambda: lw.zeros((2, 3)).squeeze(0), ValueError, "extent is not 1"),
        (lambda: lw.zeros((2, 3)).transpose(0, 2), IndexError, "no axis 2"),
        (lambda: lw.zeros(2)[2], IndexError, "index 2"),
        (lambda: lw.zeros(2)[0, 0], IndexError, "too many"),
        (lambda: lw.zeros(2)["0"], TypeError, "str"),
        (lambda: lw.zeros(2).__setitem__(..., [1, 2, 3]), ValueError, "cannot broadcast"),
    ],
)
def test_bad_input_is_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


def _random_index(random, extent):
    if extent and random.random() < 0.25:
        return int(random.integers(-extent, extent))
    bounds = [None, None, *range(-extent - 1, extent + 2)]
    start, stop = (bounds[random.integers(len(bounds))] for _ in range(2))
    return slice(start, stop, int(random.choice([1, 1, 2, -1, -2, 2**62])))


def test_views_and_assignment_match_numpy():
    random = np.random.default_rng(0)
    for _ in range(500):
        base = np.arange(4 * 6 * 4, dtype=np.int32).reshape(4, 6, 4)
        tensor = lw.tensor(base)
        order = random.permutation(3)
        key = [_random_index(random, base.shape[axis]) for axis in order[: random.integers(4)]]
        key.insert(random.integers(len(key) + 1), None)
        expected, view = base.transpose(order)[(*key, ...)], tensor.permute(order)[(*key, ...)]
        assert view.is_contiguous() == expected.flags.c_contiguous
        np.testing.assert_array_equal(view.contiguous(), expected, strict=True)

        first = int(random.choice([each for each in (1, 2, 3, 4) if expected.size % each == 0]))
        for shape in ((first, expected.size // first), expected.shape[::-1]):
            np.testing.assert_array_equal(view.reshape(shape), expected.reshape(shape), strict=True)
            is_view = np.shares_memory(expected.reshape(shape), base)
            assert np.shares_memory(view.reshape(shape).numpy(), tensor.numpy()) == is_view

        expected[...] = -expected[::-1]
        view[...] = -view.numpy()[::-1]
        np.testing.assert_array_equal(tensor, base)


def test_the_other_views():
    base = np.arange(6.0).reshape(1, 2, 3)
    tensor = lw.tensor(base)
    for view, expected in [
        (tensor.T, base.T),
        (tensor.transpose(0, -1), base.swapaxes(0, -1)),
        (tensor.squeeze(), base[0]),
        (tensor.unsqueeze(-1), base[..., None]),
        (tensor.T.flatten(), base.T.flatten()),
        (tensor[..., 1], base[..., 1]),
        (list(tensor[0])[1], base[0, 1]),
    ]:
        np.testing.assert_array_equal(view, expected, strict=True)


def test_assignment_reads_an_overlapping_source_first():
    tensor = lw.tensor([0, 1, 2, 3, 4])
    tensor[1:] = tensor[:-1]
    assert tensor.numpy().tolist() == [0, 0, 1, 2, 3]


def test_a_read_only_array_stays_read_only():
    tensor = lw.from_dlpack(np.broadcast_to(np.float32(1), (3,)))[1:]
    assert not tensor.numpy().flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        tensor[0] = 2
    with pytest.raises(BufferError):
        tensor.__dlpack__()


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, lambda each: each.__dlpack__()])
def test_memory_lives_exactly_as_long_as_its_last_user(export):
    source = np.arange(4.0)
    alive = weakref.ref(source)
    user = export(lw.from_dlpack(source)[::2])
    del source
    gc.collect()
    assert alive() is not None
    del user
    gc.collect()
    assert alive() is None


def test_exports_copy_only_when_asked():
    tensor = lw.zeros(3)
    assert np.shares_memory(np.from_dlpack(tensor), np.asarray(tensor))
    assert not np.shares_memory(np.from_dlpack(tensor, copy=True), np.asarray(tensor))
    assert not np.shares_memory(np.array(tensor), np.asarray(tensor))


def test_pytorch_shares_tensors_both_ways():
    torch = optional.require("torch")
    theirs = torch.nn.Parameter(torch.arange(6, dtype=torch.bfloat16).reshape(2, 3))
    ours = lw.from_dlpack(theirs).T
    assert (ours.dtype, ours.shape) == (lw.BFloat16, (3, 2))
    torch.from_dlpack(ours)[2, 0] = 9
    assert theirs[0, 2].item() == 9
    assert lw.tensor(theirs, lw.Float32).numpy().tolist() == theirs.tolist()


def test_repr_shows_elements_dtype_and_device():
    assert repr(lw.tensor([1, 2], device="sim")) == "tensor([1, 2], dtype=Int64, device='sim')"
    assert "shape=(5000,)" in repr(lw.zeros(5000))


@pytest.mark.parametrize("dtype", [lw.BFloat16, lw.Float32, lw.Float64])
def test_code_written_for_pytorch_can_read_a_tensor_as_doubles(dtype):
    values = lw.tensor([1.5, -2.0], dtype=dtype).detach().double().numpy()
    assert values.dtype == np.float64
    assert values.tolist() == [1.5, -2.0]
