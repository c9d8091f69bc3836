"""`lw.random` and dropout."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
import optional
from gradient_checks import check_with_differences, leaf, normal
from lanewise._operations import random_bits

COUNT = 200_000


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((2**32 - 1,) * 2, (2**32 - 1,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_the_generator_gives_threefrys_published_answers(device, key, counter, expected):
    state = lw.tensor(np.array([key, counter], np.uint32).view(np.uint64).ravel())
    words = lw.fuse(random_bits.words_at)(state, lw.zeros(1, lw.Int64))
    assert tuple(each.item() for each in words) == expected


def draw():
    kinds = lw.random.uniform((3, 5)), lw.random.integers(4, -3, 9), lw.random.permutation(6)
    return (*kinds, lw.random.categorical(kinds[0]), lw.random.bernoulli(kinds[0]))


def test_a_seed_gives_the_same_on_each_device_fused_or_not(device, traces):
    def twice(function):
        lw.random.seed(7)
        return np.concatenate([each.numpy().ravel() for _ in range(2) for each in function()])

    with lw.device("sim"):
        expected = twice(draw)
    assert_array_equal(twice(draw), expected)
    assert_array_equal(twice(lw.fuse(draw)), expected)
    assert len(traces) == 1
    assert (expected[:15] != expected[len(expected) // 2 :][:15]).all()


def test_the_number_of_threads_changes_nothing():
    before, found = lw.get_num_threads(), []
    for threads in (1, 3):
        lw.set_num_threads(threads)
        lw.random.seed(1)
        found.append(lw.random.normal(COUNT).numpy())
    lw.set_num_threads(before)
    assert_array_equal(*found)


@pytest.mark.parametrize("dtype", [lw.Float32, lw.Float64])
def test_floats_have_their_distributions(dtype):
    lw.random.seed(0)
    uniform = lw.random.uniform(COUNT, -1, 3, dtype=dtype).numpy()
    bell = lw.random.normal(COUNT, 2, 0.5, dtype=dtype).numpy()
    assert scipy.stats.kstest(uniform, scipy.stats.uniform(-1, 4).cdf).pvalue > 0.01
    assert scipy.stats.kstest(bell, scipy.stats.norm(2, 0.5).cdf).pvalue > 0.01
    assert abs(np.corrcoef([uniform[1:], uniform[:-1], bell[1:]]) - np.eye(3)).max() < 0.01


@pytest.mark.parametrize("dtype", [lw.BFloat16, lw.Float16, lw.Float32])
def test_uniform_never_gives_its_upper_end(dtype):
    values = lw.random.uniform(COUNT, 2.0**24 / 1024, 2.0**24 / 1024 + 256, dtype=dtype)
    assert values.max().astype(lw.Float64).item() < 2.0**24 / 1024 + 256


def test_integers_and_categories_have_their_distributions():
    lw.random.seed(0)
    logits = np.array([0, -np.inf, 2, -3], "f")
    chosen = lw.random.categorical(lw.broadcast_to(lw.tensor(logits), (COUNT, 4))).numpy()
    expected = COUNT * scipy.special.softmax(logits.astype("d"))
    assert scipy.stats.chisquare(np.bincount(chosen)[[0, 2, 3]], expected[[0, 2, 3]]).pvalue > 0.01
    for step in (1, 2**40):
        values = lw.random.integers(COUNT, -2 * step, 5 * step).numpy() // step
        assert scipy.stats.chisquare(np.bincount(values + 2, minlength=7)).pvalue > 0.01
    assert_array_equal(np.sort(lw.random.permutation(500).numpy()), np.arange(500))
    assert abs(lw.random.bernoulli(0.2, COUNT).mean().item() - 0.2) < 0.005


def test_the_state_can_be_put_back():
    saved = lw.random.state().copy()
    first = lw.random.normal(5).numpy()
    lw.random.state()[...] = saved
    assert_array_equal(lw.random.normal(5).numpy(), first)


def test_a_graph_draws_anew_at_each_run(monkeypatch):
    monkeypatch.setattr(random_bits, "_states", {})  # As at a process's first draw.
    with lw.graph() as graph:
        values = lw.fuse(lambda: lw.random.uniform(8))()
    runs = []
    for _ in range(2):
        graph.run()
        runs.append(values.numpy().copy())
    assert (runs[0] != runs[1]).all()


@pytest.mark.parametrize("wrap", [lambda function: function, lw.fuse])
def test_a_backward_pass_sees_the_same_dropout(device, wrap):
    x, drop = leaf(np.ones(4000)), wrap(lambda x: lw.nn.dropout(lw.nn.dropout(x, 0.2), 0.5))
    first, second = drop(x), drop(x)
    (first + 2 * second).sum().backward()
    assert_allclose(x.grad.numpy(), (first + 2 * second).numpy())
    assert_allclose(np.unique(first.numpy()), [0, 2.5])
    assert abs(first.mean().item() - 1) < 0.1
    assert (first != second).any()


def test_dropout_at_its_ends():
    x = lw.ones(50)
    assert lw.nn.dropout(x, 0.0) is lw.nn.dropout(x, training=False) is x
    assert not lw.nn.dropout(x, 1.0).any()
    with pytest.raises(ValueError, match="from 0 to 1"):
        lw.nn.dropout(x, 1.5)


def test_dropout_joins_pytorchs_graph():
    torch = optional.require("torch")
    x = torch.ones(100, requires_grad=True)
    y = lw.nn.dropout(x)
    y.sum().backward()
    assert torch.equal(x.grad, y)


@pytest.mark.parametrize("length", [9, 530])
def test_attention_drops_its_weights(length):
    arrays = [normal(2, length, 4, seed=seed) for seed in range(3)]

    def attend(query, key, value):
        lw.random.seed(3)
        return lw.nn.attention(query, key, value, dropout_p=0.25, is_causal=True)

    lw.random.seed(3)
    kept = lw.nn.dropout(lw.ones((2, length, length), lw.Float64), 0.25).numpy()
    scores = np.where(np.tri(length), arrays[0] @ arrays[1].mT / 2, -np.inf)
    assert_allclose(
        attend(*arrays), scipy.special.softmax(scores, -1) * kept @ arrays[2], atol=1e-12
    )
    check_with_differences(attend, arrays)


def test_large_logits_keep_their_shares():
    lw.random.seed(0)
    counts = np.bincount(lw.random.categorical(lw.full((3000, 3), -1e9)).numpy(), minlength=3)
    assert counts.min() > 900


@pytest.mark.parametrize("make", [lw.random.uniform, lw.zeros, lw.arange, lw.eye, lw.tensor])
def test_a_fused_function_makes_no_array_on_another_device(make):
    fused = lw.fuse(lambda x: make(1, device="sim") + x)
    assert fused(lw.ones(1, device="sim")).device == "sim"
    with pytest.raises(lw.CompileError, match="runs on 'cpu' cannot make an array on 'sim'"):
        fused(lw.ones(1, device="cpu"))


def test_a_run_time_probability_is_checked():
    @lw.fuse
    def drop(x, p: float):
        return lw.nn.dropout(x, p)

    assert not drop(lw.ones(9), 1.0).any()
    with pytest.raises(lw.KernelAssertionError, match="from 0 to 1"):
        drop(lw.ones(9), -1.0).numpy()
