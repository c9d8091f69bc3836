"""Array operations and fused functions in graphs and profiles."""

import gc

import numpy as np
import pytest

import lanewise as lw
from optional import require

DATA = np.arange(12, dtype=np.float32).reshape(3, 4)


@lw.fuse
def centre(x):
    return x - x.sum()


def test_array_operations_are_recorded_with_their_temporaries(device):
    x = lw.zeros((3, 4))
    with lw.graph() as graph:
        result = centre((x + 1) * 2)
    gc.collect()
    x[...] = DATA
    with lw.profile() as profile:
        graph.run()
    doubled = (DATA + 1) * 2
    np.testing.assert_array_equal(result.numpy(), doubled - doubled.sum())
    assert len(profile.launches) == len(graph) >= 3


def test_replace_reaches_array_operations_and_the_views_that_they_use(device):
    x = lw.zeros((3, 4))
    with lw.graph() as graph:
        result = x.T[1:] * 2
    for offset in (1, 2):
        new = lw.tensor(DATA + offset)
        graph.replace(x, new)
        x = new
        graph.run()
        np.testing.assert_array_equal(result.numpy(), (DATA + offset).T[1:] * 2)


def test_an_array_operation_refuses_what_its_code_was_not_made_for():
    x = lw.tensor(DATA)
    with lw.graph() as graph:
        result = x + 1
    with pytest.raises(lw.LaunchError, match="shape, strides, dtype"):
        graph.replace(x, lw.zeros((2, 4)))
    with pytest.raises(lw.LaunchError, match="overlap"):
        graph.replace(x, result)
    with pytest.raises(lw.LaunchError, match="read-only"):
        graph.replace(result, np.frombuffer(DATA.tobytes(), np.float32).reshape(3, 4))
    with pytest.raises(lw.LaunchError, match="follows from its shapes"):
        graph[0].update(100)
    graph.run()
    np.testing.assert_array_equal(result.numpy(), DATA + 1)


@pytest.mark.parametrize("is_replacement", [False, True])
def test_an_array_operation_does_not_use_storage_that_torch_has_freed(is_replacement):
    torch = require("torch")
    x = torch.tensor(DATA)
    with lw.graph() as graph:
        centre(x)
    if is_replacement:
        old, x = x, x.clone()
        graph.replace(old, x)
        old.resize_(1 << 20)
    graph.run()
    x.resize_(1 << 20)
    with pytest.raises(lw.LaunchError, match="resized or given other storage"):
        graph.run()


def test_a_scalar_result_is_an_array_that_each_run_fills():
    total, share, x = lw.fuse(lambda x: x.sum()), lw.fuse(lambda x, s: x / s), np.ones(4)
    assert type(total(x)) is np.float64
    with lw.graph() as graph:
        whole = total(x)
        shares = share(x, whole)
    x[0] = 5
    graph.run()
    assert whole == 8
    assert shares.tolist() == [0.625, 0.125, 0.125, 0.125]
