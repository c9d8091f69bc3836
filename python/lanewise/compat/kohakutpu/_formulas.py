"""What each operation computes, on native arrays: in Float32, and then stored as Float16."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import lanewise as lw
from lanewise._arrays.function import DYNAMIC, ELEMENTWISE, Array, Operand, Operation, built_in
from lanewise._layers.layer import layer
from lanewise._operations.primitives import require

LARGEST = 65504.0
_GELU_SLOPE = 1.702


def _wide(x: Operand) -> Array:
    return lw.astype(x, lw.Float32)


def _narrow(x: Array) -> Array:
    """For a result that cannot overflow."""
    return x.astype(lw.Float16)


def _clamp(x: Array) -> Array:
    return _narrow(lw.minimum(lw.maximum(x, -LARGEST), LARGEST))


def _unary(name: str, formula: Callable[[Array], Array], store: Operation = _clamp) -> Operation:
    def function(x: Operand) -> Array:
        return store(formula(_wide(x)))

    return built_in(function, ELEMENTWISE, name)


def _binary(name: str, formula: Callable[[Array, Array], Array]) -> Operation:
    def function(a: Operand, b: Operand) -> Array:
        return _clamp(formula(_wide(a), _wide(b)))

    return built_in(function, ELEMENTWISE, name)


def _where(condition: Operand, a: Operand, b: Operand) -> Array:
    return _clamp(lw.where(_wide(condition) != 0, _wide(a), _wide(b)))


neg = _unary("neg", lw.negative, _narrow)
abs = _unary("abs", lw.abs, _narrow)
relu = _unary("relu", lw.nn.relu, _narrow)
silu = _unary("silu", lw.nn.silu, _narrow)
gelu = _unary("gelu", lambda x: x * lw.sigmoid(_GELU_SLOPE * x), _narrow)
exp2 = _unary("exp2", lw.exp2)
log2 = _unary("log2", lw.log2)
recip = _unary("recip", lambda x: 1 / x)
rsqrt = _unary("rsqrt", lw.rsqrt)

add = _binary("add", lw.add)
sub = _binary("sub", lw.subtract)
mul = _binary("mul", lw.multiply)
div = _binary("div", lw.divide)
maximum = _binary("maximum", lw.maximum)
minimum = _binary("minimum", lw.minimum)
where = built_in(_where, ELEMENTWISE)


def _product(a: Array, b: Array) -> Array:
    fits = a.ndim > 0 and b.ndim > 0 and a.shape[-1] == b.shape[-1]
    require(fits, f"the product is a @ b.T, so the shapes {a.shape} and {b.shape} must end alike")
    return _wide(a) @ _wide(b.mT if b.ndim > 1 else b)


def _matmul(a: Array, b: Array) -> Array:
    return _clamp(_product(a, b))


def _linear_silu(x: Array, w: Array) -> Array:
    return _clamp(lw.nn.silu(_product(x, w)))


matmul = built_in(_matmul, DYNAMIC)
linear_silu = built_in(_linear_silu, DYNAMIC)


@layer
def row_sum(x: Array) -> Array:
    return lw.broadcast_to(_clamp(_wide(x).sum(-1, keepdims=True)), x.shape)


@layer
def row_max(x: Array) -> Array:
    return lw.broadcast_to(x.max(-1, keepdims=True), x.shape)


@layer
def softmax(x: Array, keys: int | None) -> Array:
    scores = _wide(x)
    if keys is not None:
        columns = lw.arange(x.shape[-1], dtype=lw.Int32)
        scores = lw.where(columns < keys, scores, float("-inf"))
    return _narrow(lw.nn.softmax(scores, -1))


def _weigh(x: Array, w: Any, b: Any) -> Array:
    if w is not None:
        x = x * lw.broadcast_to(w, x.shape)
    return x if b is None else x + lw.broadcast_to(b, x.shape)


@layer
def rmsnorm(x: Array, w: Array, eps: float) -> Array:
    return _clamp(_weigh(lw.nn.rms_norm(_wide(x), eps=eps), w, None))


@layer
def layernorm(x: Array, w: Array, b: Array, eps: float) -> Array:
    return _clamp(_weigh(lw.nn.layer_norm(_wide(x), eps=eps), w, b))


@layer
def group_norm_silu(x: Array, w: Array, b: Array, eps: float) -> Array:
    return _clamp(lw.nn.silu(_weigh(lw.nn.layer_norm(_wide(x), eps=eps), w, b)))
