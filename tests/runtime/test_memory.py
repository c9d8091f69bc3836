"""The pool, the statistics of a device, and pickled tensors."""

import copy
import gc
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw
from lanewise import _pickling
from lanewise._values.dtypes import BY_CODE

MEGABYTE = 1 << 20


def test_freed_memory_is_pooled_until_the_cache_is_emptied(either_device):
    device = lw.device()
    gc.collect()
    device.empty_cache()
    live = device.stats()["live"]
    first = lw.full(MEGABYTE, 7, lw.UInt8)
    address = first.numpy().ctypes.data
    assert device.stats()["peak"] >= device.stats()["live"] == live + MEGABYTE
    del first
    assert (device.stats()["live"], device.stats()["pooled"]) == (live, MEGABYTE)

    second = lw.zeros(MEGABYTE - 100, lw.UInt8).numpy()
    assert (second.ctypes.data, second.any(), device.stats()["pooled"]) == (address, False, 0)
    del second
    device.empty_cache()
    assert device.stats()["pooled"] == 0


@pytest.mark.parametrize(
    "nearest",
    [
        "((x[:, None] - x[None]) ** 2).sum(-1).min(1)",
        "lw.sum(lw.subtract(x[:, None], x[None]) ** 2, -1).min(dim=1).values",
    ],
)
def test_neither_checks_nor_indices_store_all_pairs(nearest):
    program = f"""import numpy as np, lanewise as lw
with lw.device("cpu"):
    assert not np.asarray(lw.fuse(lambda x: {nearest})(np.arange(8000.0).reshape(1000, 8))).any()
    print(lw.device().stats()["peak"])"""
    peak = subprocess.check_output([sys.executable, "-W", "error", "-c", program], timeout=120)
    assert int(peak) < MEGABYTE


def test_the_pool_does_not_grow_with_sizes_that_never_repeat():
    device = lw.Device("cpu")
    for step in range(400):
        lw.empty(int(70_000 * 1.02**step), lw.UInt8, device)
    assert device.stats()["pooled"] <= max(64 * MEGABYTE, 2 * device.stats()["peak"])
    device.empty_cache()


def test_launches_and_transfers_are_counted(sim):
    before = sim.stats()
    (lw.tensor(np.ones(10, np.float32)) + 1)[:3].numpy()
    change = {name: count - before[name] for name, count in sim.stats().items()}
    assert (change["sent"], change["launches"], change["fetched"]) == (40, 1, 12)


@pytest.mark.parametrize("dtype", BY_CODE, ids=str)
def test_a_pickled_tensor_keeps_its_elements_dtype_and_device(dtype):
    whole = lw.tensor(np.arange(6).reshape(2, 3), dtype, "sim")
    for source in (whole.T, whole[0, 1], whole[:0]):
        for restored in (pickle.loads(pickle.dumps(source)), copy.deepcopy(source)):
            assert restored.device == "sim"
            assert_array_equal(restored.numpy(), source.numpy(), strict=True)
            assert not np.shares_memory(restored.numpy(), whole.numpy())


def test_a_pickle_of_format_1_still_loads():
    tensor = pickle.loads((Path(__file__).parent / "fixtures/tensor_v1.pickle").read_bytes())
    assert (tensor.dtype, tensor.device, tensor.requires_grad) == (lw.BFloat16, "cpu", False)
    assert tensor.numpy().tolist() == [[1, -2, 0.5], [4, 5, 6]]


def test_a_pickle_of_format_2_still_loads():
    tensor = pickle.loads((Path(__file__).parent / "fixtures/tensor_v2.pickle").read_bytes())
    assert (tensor.dtype, tensor.device, tensor.requires_grad) == (lw.Float32, "cpu", True)
    assert tensor.numpy().tolist() == [[1, -2, 0.5], [4, 5, 6]]


def test_a_newer_or_damaged_pickle_is_refused():
    with pytest.raises(pickle.UnpicklingError, match="format 3"):
        _pickling.restore(3, "anything")
    with pytest.raises(pickle.UnpicklingError, match="damaged"):
        _pickling.restore(1, "Int32", (2,), "cpu", b"short")
