"""Shapes that are lowered in ways of their own: short rows, transpositions, long attention."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-99, 100, shape).astype(dtype)


@pytest.mark.parametrize("width", [3, 7, 10])
def test_many_short_rows(width):
    x, bias = integers(50_001, width), integers(width)
    assert_array_equal(lw.sum(x, 1), x.sum(1))
    assert_array_equal(lw.argmax(x, 1), x.argmax(1))
    assert_array_equal(lw.add(x, bias), x + bias)


def test_only_many_short_rows_are_compiled_for_their_width(monkeypatch):
    lw.sum(integers(5, 6), 1)
    monkeypatch.setattr("lanewise._arrays.function.ArrayFunction._trace", None)
    for shape in [(9, 3), (1000, 16), (20_000, 17), (2, 100_000)]:
        x = integers(*shape)
        assert_array_equal(lw.sum(x, 1), x.sum(1))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_transposition_covers_its_edges(cpu, dtype):
    for rows, columns in [(2, 3), (131, 262), (257, 129)]:
        x, y = integers(rows, columns, dtype=dtype), integers(columns, rows, dtype=dtype)
        assert_array_equal(lw.add(x, y.T), x + y.T)


def test_long_causal_attention_sees_exactly_the_keys_so_far():
    length = 516
    query, key, value = np.random.default_rng(0).standard_normal((3, 2, length, 4), np.float32)
    weights = np.exp(query.astype(np.float64) @ key.swapaxes(1, 2) / 2) * np.tri(length)
    expected = weights / weights.sum(-1, keepdims=True) @ value
    assert_allclose(lw.nn.attention(query, key, value, is_causal=True), expected, atol=1e-5)


def test_long_rows_are_normalised_accurately_far_from_zero():
    x = np.random.default_rng(0).standard_normal((3, 1000), np.float32) + 100
    centred = x - x.mean(-1, keepdims=True, dtype=np.float64)
    expected = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5)
    assert_allclose(lw.nn.layer_norm(x), expected, atol=2e-5)


@pytest.mark.parametrize("wrap", [lambda function: function, lw.fuse])
def test_many_arrays_of_many_lengths_are_joined(wrap):
    parts = [np.full((2 + at % 5, 2), at, np.float32) for at in range(150)]
    joined = wrap(lambda parts: lw.concat(parts))(parts)
    np.testing.assert_array_equal(joined, np.concatenate(parts), strict=True)


def test_equal_stages_compile_once(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    weights = [np.eye(19, dtype=np.float32)[::-1] * 1 for _ in range(81)]

    @lw.fuse
    def layers(x, weights):
        for weight in weights:
            x = abs(x @ weight)
        return x

    x = np.arange(95, dtype=np.float32).reshape(5, 19)
    np.testing.assert_array_equal(layers(x, weights), x[:, ::-1])
    assert len(layers.compile(x, weights).kernels) > 8
    assert len(list((tmp_path / "kernels").iterdir())) <= 4
