"""`lw.grad` of `lw.grad`, `lw.vjp` and `lw.jvp`."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw
from gradient_checks import leaf, normal

INDEX = np.array([3, 19, 3, 0])


def _assigned(x):
    y = lw.sin(x)
    y[1:, ::2] = y[:-1, ::2].copy() * x[1:, 1::2]
    y *= x.copy()
    return y


def _in_chunks(x):
    total = lw.ones(4, lw.Float64)
    for start, _ in lw.chunks(0, 20):
        total[...] = lw.asinh(total.copy() * x[start] + 1)
    return total


FUNCTIONS = [
    lambda x: lw.tanh(x @ x.T),
    lambda x: x[INDEX] ** 3 * x.max(),
    lambda x: lw.cumprod(lw.sort(x, 0), 1),
    lambda x: lw.asinh(x * (abs(x) > 0.5)) * lw.log1p(x * x) + lw.hypot(x, 1),
    lambda x: lw.nn.layer_norm(lw.nn.gelu(x)) * lw.nn.softmax(x),
    lambda x: lw.nn.cross_entropy(x[:4], INDEX % 4),
    lambda x: lw.nn.attention(x, x * 2, lw.sin(x), is_causal=True),
    lambda x: lw.nn.conv2d(x.reshape(1, 2, 5, 8), x[:9].reshape(2, 2, 3, 3), padding=1),
    _assigned,
    _in_chunks,
]


def loss_of(function):
    return lambda x: lw.sin(function(x)).sum()


def slope_along(function, x, direction, step=1e-6):
    ahead, behind = (function(lw.tensor(x + move * direction)).numpy() for move in (step, -step))
    return (ahead - behind) / (2 * step)


def check_second_order(function, x):
    direction, gradient = normal(*x.shape, seed=1), lw.grad(loss_of(function))
    product = lw.grad(lambda x: (gradient(x) * direction).sum())(x)
    assert_allclose(product.numpy(), slope_along(gradient, x, direction), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda function: function, lw.fuse])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_hessians_product_and_a_jvp_match_differences(sim, function, wrap):
    x, function = normal(20, 4), wrap(function)
    check_second_order(function, x)
    direction = normal(20, 4, seed=2)
    value, slope = lw.jvp(function, (x,), (direction,))
    assert_allclose(value.numpy(), function(lw.tensor(x)).numpy())
    assert_allclose(slope.numpy(), slope_along(function, x, direction), rtol=1e-4, atol=1e-6)


def test_a_long_attention_has_a_second_derivative():
    check_second_order(lambda x: lw.nn.attention(x, lw.cos(x), x, is_causal=True), normal(520, 2))


def test_derivatives_of_any_order():
    function = lw.fuse(lambda x: lw.expm1(2 * x) + lw.sin(x))
    for order in range(1, 5):
        function = lw.grad(function)
        expected = 2**order * math.exp(1) + math.sin(0.5 + order * math.pi / 2)
        assert function(np.array(0.5)).item() == pytest.approx(expected)


def test_an_inner_derivative_keeps_its_own_variable_apart():
    def outer(x):
        return x * lw.grad(lambda y: x + y)(x) + lw.value_and_grad(lambda y: x * y * y)(x)[0]

    assert lw.grad(outer)(2.0).item() == 1 + 12
    assert lw.grad(lambda x: lw.grad(lambda y: x * x * y)(3.0))(5.0).item() == 10


def test_a_pullback_keeps_structures_and_can_be_called_again():
    a, b = normal(3), normal(3, seed=1)
    result, pullback, aux = lw.vjp(lambda p, k: ({"y": p["a"] * k}, 7), {"a": a}, b, has_aux=True)
    assert aux == 7
    assert not result["y"].requires_grad
    for scale in (1, 2):
        by_p, by_k = pullback({"y": np.full(3, float(scale))})
        assert_allclose([by_p["a"].numpy(), by_k.numpy()], [scale * b, scale * a])
    with pytest.raises(lw.GradientError, match=r"cotangent 0 must have the shape \(3,\)"):
        pullback({"y": np.ones(4)})


def test_forward_and_reverse_modes_nest():
    def cube(x):
        return x**3

    assert lw.jvp(lw.grad(cube), (2.0,), (10.0,))[1].item() == 120
    assert lw.grad(lambda x: lw.jvp(cube, (x,), (x,))[1])(2.0).item() == 36
    with lw.no_grad():
        assert lw.jvp(cube, (2.0,), (1.0,))[1].item() == 12


def test_a_custom_gradient_is_not_differentiated_again():
    square = lw.custom_gradient(lambda x: x * x, lambda gradient, _, x: 2 * x * gradient)
    with pytest.raises(lw.GradientError, match="custom gradient"):
        lw.grad(lw.grad(square))(3.0)


def test_a_gradient_outside_any_other_keeps_no_tape():
    w = leaf(2.0)
    with pytest.raises(lw.GradientError, match="only another of those"):
        lw.grad(lambda w: w**3)(w).backward()


def test_a_gradient_penalty_and_a_jvp_leave_no_tape_behind():
    def penalty(w):
        return lw.grad(lambda x: lw.sin(x * w))(1.0) ** 2

    assert not lw.grad(penalty)(2.0).requires_grad
    assert not lw.vjp(penalty, 2.0)[0].requires_grad
    assert not lw.jvp(lw.sin, (2.0,), (1.0,))[1].requires_grad
    assert lw.jvp(lw.sin, (leaf(2.0),), (1.0,))[1].requires_grad


def test_seeds_are_found_by_their_keys():
    seeds = {"b": 0.0, "a": 1.0}
    assert lw.jvp(lambda p: p["a"] * 2 + p["b"] * 100, ({"a": 1.0, "b": 1.0},), (seeds,))[1] == 2
    _, pullback = lw.vjp(lambda x: {"a": x * 2, "b": x * 100}, 1.0)
    assert pullback(seeds)[0] == 2
    with pytest.raises(lw.GradientError, match="must have the members"):
        pullback((1.0, 0.0))


def test_a_polynomial_has_its_derivatives_at_zero():
    def polynomial(x):
        return sum(c * x**k for k, c in enumerate([1.0, 2.0, 3.0]))

    assert lw.jvp(polynomial, (0.0,), (1.0,))[1] == 2
    assert lw.grad(lw.grad(polynomial))(0.0) == 6
