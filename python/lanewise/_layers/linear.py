"""Products with a matrix of weights, and look-ups in one."""

from __future__ import annotations

import operator

import lanewise as lw
from lanewise import _core
from lanewise._arrays.function import Array
from lanewise._layers.layer import layer, like, require_arrays, require_floats
from lanewise._operations.primitives import require

_INT4_MIDDLE = 8


@layer
def linear(x: Array, weight: Array, bias: Array = None) -> Array:
    """`x @ weight.T + bias`, where `weight` is `[outputs, inputs]`."""
    require_arrays("linear", x=x, weight=weight)
    fits = x.ndim >= 1 and weight.ndim in (1, 2) and x.shape[-1] == weight.shape[-1]
    require(fits, f"linear: an input of shape {x.shape} does not suit a weight of {weight.shape}")
    product = x @ weight.T
    return product if bias is None else product + bias


def _linear_quantized(
    name: str, x: Array, levels: Array, scales: Array, zeros: Array, bias: Array
) -> Array:
    """`levels` is `[outputs, inputs]`."""
    require_floats(name, scales=scales)
    outputs, inputs = levels.shape
    groups = scales.shape[1] if scales.ndim == 2 else 1
    fits = scales.ndim in (1, 2) and scales.shape[0] == outputs and groups and inputs % groups == 0
    require(fits, f"{name}: scales of shape {scales.shape} do not divide weights of {levels.shape}")
    if _core.current_tracer().may_choose_by(inputs, groups):  # Known groups fill whole vectors.
        inputs, groups = operator.index(inputs), operator.index(groups)
    grouped = levels.astype(lw.Float32).reshape(outputs, groups, inputs // groups)
    if hasattr(zeros, "shape"):
        cause = f"{name}: zeros of shape {zeros.shape} do not match scales of {scales.shape}"
        require(zeros.shape == scales.shape, cause)
        zeros = zeros.astype(lw.Float32).reshape(outputs, groups, 1)
    centered = grouped if zeros is None else grouped - zeros
    if scales.ndim == 1:  # A whole row's scale can wait for its sum.
        product = linear(x, centered.reshape(outputs, inputs)) * scales
    else:
        product = linear(x, (centered * scales[:, :, None]).reshape(outputs, inputs))
    return like(product if bias is None else product + bias, x)


def _check_quantized(name: str, x: Array, weight: Array, dtype: lw.DType) -> None:
    require_floats(name, x=x)
    require_arrays(name, weight=weight)
    found = f"{weight.dtype} of shape {weight.shape}"
    cause = f"{name}: the weight must be a matrix of {dtype}, not {found}"
    require(weight.dtype is dtype and weight.ndim == 2, cause)


@layer
def linear_int8(
    x: Array, weight: Array, scales: Array, bias: Array = None, *, zeros: Array = None
) -> Array:
    """`linear` with the weights `(weight - zeros) * scales`, which are never stored.

    `weight` is Int8 `[outputs, inputs]`. `scales` is `[outputs]`, or `[outputs, groups]` for equal
    groups of consecutive inputs. `zeros` has the shape of `scales`, or is a number.
    """
    _check_quantized("linear_int8", x, weight, lw.Int8)
    return _linear_quantized("linear_int8", x, weight, scales, zeros, bias)


@layer
def linear_int4(
    x: Array, weight: Array, scales: Array, bias: Array = None, *, zeros: Array = _INT4_MIDDLE
) -> Array:
    """`linear_int8` with two weights from 0 to 15 in each byte, the low four bits first.

    `weight` is UInt8 `[outputs, inputs // 2]`. `zeros` is 8 by default.
    """
    _check_quantized("linear_int4", x, weight, lw.UInt8)
    outputs, pairs = weight.shape
    shifts = lw.arange(0, 8, 4, dtype=lw.Int32)
    levels = ((weight[:, :, None].astype(lw.Int32) >> shifts) & 15).reshape(outputs, 2 * pairs)
    return _linear_quantized("linear_int4", x, levels, scales, zeros, bias)


def take_without_wrapping(table: Array, indices: Array) -> Array:
    """The rows of `table`. A negative index is out of range, instead of counting from the end."""
    if indices.dtype.numpy.kind == "i":
        wide = indices.astype(lw.Int64)
        indices = lw.where(wide < 0, table.shape[0], wide)
    return lw.take(table, indices, 0)


@layer
def embedding(indices: Array, weight: Array) -> Array:
    """The rows of `weight` that integer `indices` name. One outside it is a BoundsError."""
    require_arrays("embedding", indices=indices, weight=weight)
    require(weight.ndim == 2, f"embedding: the weight must be a matrix, not of {weight.shape}")
    return take_without_wrapping(weight, indices)
