"""Attention over 512 or more queries and keys, which goes a tile at a time."""

import os
import subprocess
import sys

import numpy as np
import pytest

import lanewise as lw
import optional


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with lw.device("cpu"):
        yield


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def our_gradients(function, arrays, seed, *others):
    leaves = [lw.tensor(each, requires_grad=True) for each in arrays]
    function(*leaves, *others).backward(lw.tensor(seed))
    return [each.grad.numpy() for each in leaves]


def by_the_formula(query, key, value, bias, seed, scale):
    """The gradients of the first four, in Float64 and before any sum over broadcast axes."""
    query, key, value, seed = (each.astype(np.float64) for each in (query, key, value, seed))
    scores = query @ key.swapaxes(-1, -2) * scale + bias
    weights = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    by_weights = seed @ value.swapaxes(-1, -2)
    by_scores = weights * (by_weights - (by_weights * weights).sum(-1, keepdims=True))
    by_key = by_scores.swapaxes(-1, -2) @ query * scale
    return by_scores @ key * scale, by_key, weights.swapaxes(-1, -2) @ seed, by_scores


@pytest.mark.parametrize("is_causal", [False, True])
def test_ragged_lengths_give_the_formulas_gradients(is_causal):
    def attend(*arrays):
        return lw.nn.attention(*arrays, is_causal=is_causal)

    for queries, keys in [(512, 512), (515, 700), (769, 513)]:
        arrays = normal(2, queries, 8), normal(2, keys, 8) * 2, normal(2, keys, 5)
        seed = normal(2, queries, 5)
        bias = np.where(np.tri(queries, keys, dtype=bool) | (not is_causal), 0, -np.inf)
        expected = by_the_formula(*arrays, bias, seed, 8**-0.5)
        for found, wanted in zip(our_gradients(attend, arrays, seed), expected, strict=False):
            np.testing.assert_allclose(found, wanted, atol=2e-5)


@pytest.mark.parametrize("shape", [(530, 520), (2, 1, 520), (520,), (530, 1)])
def test_a_mask_may_hide_whole_rows_and_a_bias_gets_its_gradient(shape):
    arrays = [normal(2, count, 4, dtype=np.float64) for count in (530, 520, 520)]
    seed, bias = normal(2, 530, 4, dtype=np.float64)[::-1].copy(), normal(*shape, dtype=np.float64)
    mask = bias > 0
    mask[:1] = False
    expected = by_the_formula(*arrays, np.where(mask, 0, -np.inf), seed, 0.5)
    found = our_gradients(lw.nn.attention, arrays, seed, mask)
    for each, wanted in zip(found, expected, strict=False):
        np.testing.assert_allclose(each, wanted, atol=1e-11)

    by_scores = by_the_formula(*arrays, bias, seed, 0.5)[3]
    broadcast = tuple(at for at, size in enumerate((1, 1, *shape)[-3:]) if size == 1)
    by_bias = our_gradients(lw.nn.attention, [*arrays, bias], seed)[3]
    np.testing.assert_allclose(by_bias, by_scores.sum(broadcast).reshape(shape), atol=1e-11)


def expected_result(query, key, value, bias, scale):
    scores = query.astype(np.float64) @ key.swapaxes(-1, -2) * scale + bias
    weights = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ value


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(512, 640), (515, 700), (769, 513)])
def test_ragged_lengths_give_the_formulas_result(is_causal, queries, keys):
    arrays = normal(2, 1, queries, 8), normal(3, keys, 8) * 2, normal(keys, 5)
    mask = normal(queries, keys) > -1
    mask[7] = False
    seen = mask & (np.tri(queries, keys, dtype=bool) | (not is_causal))
    expected = expected_result(*arrays, np.where(seen, 0, -np.inf), 8**-0.5)
    found = lw.nn.attention(*arrays, mask, is_causal=is_causal)
    np.testing.assert_allclose(found, expected, atol=2e-6)


def test_halves_are_summed_in_float32():
    zeros, value = np.zeros((4096, 2), np.float16), np.full((4096, 2), 100.125, np.float16)
    assert (lw.nn.attention(zeros, zeros, value) == value).all()


def test_an_infinite_value_in_two_tiles_counts_once():
    x, value = normal(520, 4), normal(520, 2)
    value[500, 0] = np.inf
    found = lw.nn.attention(x, x, value)
    assert np.isposinf(found[:, 0]).all()
    assert np.isfinite(found[:, 1]).all()


def test_huge_scores_keep_their_greatest_weight():
    arrays, seed = (normal(512, 300) * 1e6, normal(513, 300), normal(513, 3)), normal(512, 3)
    by_value = our_gradients(lw.nn.attention, arrays, seed)[2]
    np.testing.assert_allclose(by_value.sum(0), seed.sum(0), atol=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_grouped_heads_within_a_fused_function_match_pytorch(dtype):
    torch = optional.require("torch")

    def block(attend, x, weight):
        heads = (x @ weight).reshape(520, 8, 4).permute(1, 0, 2)
        mixed = attend(heads[:4], heads[4:6], heads[6:], is_causal=True, enable_gqa=True)
        return (mixed * mixed).sum()

    ours = [
        torch.tensor(each).to(getattr(torch, dtype)).requires_grad_()
        for each in (normal(520, 16), normal(16, 32) / 4)
    ]
    theirs = [each.detach().double().requires_grad_() for each in ours]
    lw.fuse(block)(lw.nn.attention, *ours).backward()
    block(torch.nn.functional.scaled_dot_product_attention, *theirs).backward()
    for found, wanted in zip(ours, theirs, strict=True):
        share = 1e-5 if dtype == "float32" else 3e-2
        assert (found.grad - wanted.grad).abs().max() <= share * wanted.grad.abs().max()


def test_the_backward_pass_takes_memory_in_proportion_to_the_length():
    program = """
import lanewise as lw
lw.set_num_threads(2)
lw.grad(lambda x: lw.nn.attention(x, x, x).sum())(lw.ones((8192, 4)))
print(lw.device().stats()["peak"])
"""
    environment = os.environ | {"LANEWISE_DEVICE": "cpu"}
    peak = int(subprocess.check_output([sys.executable, "-c", program], env=environment))
    assert peak < 8192**2  # A quarter of one matrix of scores.


def test_a_scale_that_is_an_array_gets_its_gradient():
    x, scale = lw.tensor(normal(512, 4)), lw.tensor(0.5)
    given = lw.fuse(lambda s: lw.nn.attention(x, x, x, scale=s)[:, 0].sum())
    folded = lw.fuse(lambda s: lw.nn.attention(x * s, x, x, scale=1.0)[:, 0].sum())
    assert lw.grad(given)(scale).item() == pytest.approx(lw.grad(folded)(scale).item(), rel=1e-3)


def test_a_gradient_below_the_range_of_halves_survives_within_a_fused_function():
    def loss(x, factor):
        half = x.astype(lw.Float16)
        return lw.nn.attention(half, half, half).astype(lw.Float32).sum() * factor

    x, slope = lw.tensor(normal(512, 8)), lw.grad(lw.fuse(loss))
    np.testing.assert_allclose(slope(x, 2.0**-30).numpy() * 2**30, slope(x, 1.0).numpy(), atol=1e-2)


def test_every_device_takes_the_tiles(device):
    arrays = normal(513, 2), normal(515, 2), normal(515, 2)
    expected = expected_result(*arrays, np.where(np.tri(513, 515), 0, -np.inf), 2**-0.5)
    with lw.device(device):
        found = lw.nn.attention(*map(lw.tensor, arrays), is_causal=True)
    np.testing.assert_allclose(found.numpy(), expected, atol=2e-6)


def test_the_simulator_finds_no_bad_access_in_ragged_tiles():
    arrays, seed = (normal(513, 1), normal(515, 1), normal(515, 2)), normal(513, 2)
    expected = by_the_formula(*arrays, np.where(np.tri(513, 515), 0, -np.inf), seed, 1)
    with lw.device("sim"):
        found = our_gradients(lambda *each: lw.nn.attention(*each, is_causal=True), arrays, seed)
    for each, wanted in zip(found, expected, strict=False):
        np.testing.assert_allclose(each, wanted, atol=2e-5)


def test_the_forward_pass_computes_nothing_for_the_gradient():
    short, long = (lw.zeros((2, count, 8)) for count in (511, 512))
    counts = [len(lw.nn.attention.compile(x, x, x).kernels) for x in (short, long)]
    assert counts == [1, 1]
