"""Activations."""

from __future__ import annotations

import math

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._layers.layer import elementwise_layer, layer, require_floats
from lanewise._operations.primitives import require

_CUBIC_WEIGHT = 0.044715


@elementwise_layer
def relu(x: Array) -> Array:
    """`max(x, 0)`, but that its gradient at 0 is 0."""
    return lw.where(x <= 0, 0, x)


@elementwise_layer
def silu(x: Array) -> Array:
    """`x * sigmoid(x)`."""
    require_floats("silu", x=x)
    return x * lw.sigmoid(x)


@elementwise_layer
def gelu(x: Array, approximate: str = "none") -> Array:
    """`x` times the normal distribution's function, or with "tanh" the usual approximation."""
    require_floats("gelu", x=x)
    if approximate == "none":
        return 0.5 * x * (1 + lw.erf(x * math.sqrt(0.5)))
    require(approximate == "tanh", f"gelu: approximate is 'none' or 'tanh', not {approximate!r}")
    # (1 + tanh(u)) / 2 is sigmoid(2u).
    return x * lw.sigmoid(math.sqrt(8 / math.pi) * x * (1 + _CUBIC_WEIGHT * x * x))


def shift_to_zero(name: str, x: Array, dim: object) -> Array:
    """`x` less its greatest element along the axis, so that no exponential overflows."""
    require_floats(name, x=x)
    is_empty = isinstance(dim, int) and -x.ndim <= dim < x.ndim and x.shape[dim] == 0
    # The shift cancels out, so its gradient would be work for nothing.
    return x if is_empty else x - x.max(dim, keepdims=True).detach()


def _chosen_axis(x: Array, dim: object, axis: object) -> object:
    """PyTorch lets an array with no axes pass for one with a single element."""
    chosen = dim if axis is None else axis
    return None if getattr(x, "ndim", None) == 0 and chosen in (0, -1) else chosen


@layer
def softmax(x: Array, dim: object = -1, *, axis: object = None) -> Array:
    """`exp(x)`, scaled to sum to 1 along an axis. `axis` is another name for `dim`."""
    dim = _chosen_axis(x, dim, axis)
    weights = lw.exp(shift_to_zero("softmax", x, dim))
    return weights * (1 / weights.sum(dim, keepdims=True))


@layer
def log_softmax(x: Array, dim: object = -1, *, axis: object = None) -> Array:
    """The logarithm of `softmax`, without its underflow."""
    dim = _chosen_axis(x, dim, axis)
    shifted = shift_to_zero("log_softmax", x, dim)
    return shifted - lw.log(lw.exp(shifted).sum(dim, keepdims=True))
