"""The functions on Arrays. They work along the last axis, and unknown keywords are tiling hints."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Final

from lanewise._arrays.function import Operation, named
from lanewise.compat.kohakutpu import _formulas
from lanewise.compat.kohakutpu._array import Array, dispatch, refuse

LOG2E: Final = math.log2(math.e)
_EPSILON = 1e-5


def _unary(formula: Operation) -> Callable[..., Array]:
    def function(x: Array, **hints: object) -> Array:
        return dispatch(formula, (x,))

    return named(function, formula.__name__)


def _binary(formula: Operation) -> Callable[..., Array]:
    def function(a: Array | float, b: Array | float, **hints: object) -> Array:
        return dispatch(formula, (a, b), takes_numbers=True)

    return named(function, formula.__name__)


neg, abs = _unary(_formulas.neg), _unary(_formulas.abs)
exp2, log2 = _unary(_formulas.exp2), _unary(_formulas.log2)
recip, rsqrt = _unary(_formulas.recip), _unary(_formulas.rsqrt)
relu, silu, gelu = _unary(_formulas.relu), _unary(_formulas.silu), _unary(_formulas.gelu)
row_sum, row_max = _unary(_formulas.row_sum), _unary(_formulas.row_max)

add, sub = _binary(_formulas.add), _binary(_formulas.sub)
mul, div = _binary(_formulas.mul), _binary(_formulas.div)
maximum, minimum = _binary(_formulas.maximum), _binary(_formulas.minimum)


def where(c: Array, a: Array | float, b: Array | float, **hints: object) -> Array:
    """`a` where `c` is not zero, and `b` elsewhere."""
    return dispatch(_formulas.where, (c, a, b), takes_numbers=True)


def matmul(a: Array, b: Array, **hints: object) -> Array:
    """`a @ b.T`, where `b` is `[N, K]`. Leading axes are batches."""
    return dispatch(_formulas.matmul, (a, b))


bmm = matmul


def linear_silu(x: Array, w: Array, **hints: object) -> Array:
    """`silu(x @ w.T)`."""
    return dispatch(_formulas.linear_silu, (x, w))


def softmax(x: Array, keys: int | None = None, **hints: object) -> Array:
    """The softmax of each row's first `keys` columns. The other columns are 0."""
    if keys is not None and isinstance(x, Array):
        width = x.shape[-1] if x.shape else 0
        if not isinstance(keys, numbers.Integral) or not 1 <= keys <= width:
            refuse("softmax", f"keys must be an int from 1 to the width, {width}, not {keys!r:.40}")
    return dispatch(_formulas.softmax, (x,), keys)


def rmsnorm(x: Array, w: Array | None = None, eps: float = _EPSILON, **hints: object) -> Array:
    """Each row over its root mean square, times `w`."""
    return dispatch(_formulas.rmsnorm, (x, w), eps, has_weights=True)


def layernorm(
    x: Array, w: Array | None = None, b: Array | None = None, eps: float = _EPSILON, **hints: object
) -> Array:
    """Each row with mean 0 and variance 1, times `w`, plus `b`."""
    return dispatch(_formulas.layernorm, (x, w, b), eps, has_weights=True)


group_norm = layernorm


def group_norm_silu(
    x: Array, w: Array | None = None, b: Array | None = None, eps: float = _EPSILON, **hints: object
) -> Array:
    """`silu(group_norm(x, w, b))`, where a group is a row."""
    return dispatch(_formulas.group_norm_silu, (x, w, b), eps, has_weights=True)


for _method in (silu, gelu, relu, softmax, rmsnorm, layernorm):
    setattr(Array, _method.__name__, _method)
