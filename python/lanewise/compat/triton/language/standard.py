"""The functions of `tl` that are formulas in the others."""

from __future__ import annotations

from typing import Any

from lanewise.compat.triton.language._arithmetic import minimum
from lanewise.compat.triton.language._constexpr import ConstexprFunction
from lanewise.compat.triton.language._reductions import max as max, sum as sum
from lanewise.compat.triton.language._tensor import tensor, to_tensor
from lanewise.compat.triton.language.math import _unary, exp, fdiv

_sigmoid = _unary("sigmoid")


@ConstexprFunction
def _log2(i: int) -> int:
    return int(i).bit_length() - 1 if i > 0 else 0


def _sum_combine(a: Any, b: Any) -> Any:
    return a + b


def cdiv(x: Any, div: Any) -> Any:
    return (x + (div - 1)) // div


def sigmoid(x: Any) -> Any:
    return _sigmoid(x)


def softmax(x: Any, dim: Any = None, keep_dims: bool = False, ieee_rounding: bool = False) -> Any:
    """Without `keep_dims`, Triton's broadcasts the maxima along the wrong axis. This does not."""
    axis = 0 if dim is None else dim
    shares = exp(x - max(x, axis, keep_dims=True))
    return fdiv(shares, sum(shares, axis, keep_dims=True))


def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> tuple[tensor, tensor]:
    place, group_size = to_tensor(i * size_j + j), size_g * size_j
    top = place // group_size * size_g
    rows, within = minimum(size_i - top, size_g), place % group_size
    return top + within % rows, within // rows
