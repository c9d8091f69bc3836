"""Normalisations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import lanewise as lw
from lanewise import _core
from lanewise._arrays.function import Array
from lanewise._layers.layer import layer, like, require_arrays, require_floats
from lanewise._operations.primitives import require
from lanewise._tracer.traced import Traced

_LONG_ROW = 256


def _check_parameters(name: str, shape: tuple[Any, ...], **parameters: Array) -> None:
    for parameter, value in parameters.items():
        if value is not None:
            require_arrays(name, **{parameter: value})
            cause = f"{name}: '{parameter}' must have the shape {shape}, not {value.shape}"
            require(value.shape == shape, cause)


def _trailing_axes(name: str, x: Array, shape: Any, weight: Array, bias: Array) -> tuple[int, ...]:
    require_floats(name, x=x)
    cause = f"{name}: the second argument is normalized_shape; pass an array as weight="
    require(not isinstance(shape, Traced), cause)
    if shape is None:
        shape = x.shape[-getattr(bias if weight is None else weight, "ndim", 1) :]
    shape = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    fits = 0 < len(shape) <= x.ndim and x.shape[-len(shape) :] == shape
    require(fits, f"{name}: the shape {x.shape} does not end in normalized_shape {shape}")
    _check_parameters(name, shape, weight=weight, bias=bias)
    return tuple(range(-len(shape), 0))


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    """Over the last axes. Each term of a long sum is widened, which costs more than adding it, so
    fours are added first."""
    width = x.shape[-1]
    if not _core.current_tracer().may_choose_by(width) or width < _LONG_ROW or width % 4 != 0:
        return x.mean(axes, keepdims=True)
    quarters = x.reshape(*x.shape[:-1], 4, width // 4)
    return quarters.sum(-2).mean(axes, keepdims=True) * 0.25


def _standardize(x: Array, axes: tuple[int, ...], eps: float) -> Array:
    centered = x - _mean(x, axes)
    return centered * lw.rsqrt(_mean(centered * centered, axes) + eps)


def _scale_and_shift(x: Array, weight: Array, bias: Array) -> Array:
    scaled = x if weight is None else x * weight
    return like(scaled if bias is None else scaled + bias, x)


@layer
def rms_norm(
    x: Array, normalized_shape: object = None, weight: Array = None, eps: float | None = None
) -> Array:
    """`x` over its root mean square along the last axes, times `weight`.

    Those axes are `normalized_shape`'s, or else the weight's, or else the last alone. The default
    `eps` is the machine epsilon of the type that the mean is computed in.
    """
    axes = _trailing_axes("rms_norm", x, normalized_shape, weight, None)
    if eps is None:
        eps = 2.0**-52 if x.dtype is lw.Float64 else 2.0**-23
    return _scale_and_shift(x * lw.rsqrt(_mean(x * x, axes) + eps), weight, None)


@layer
def layer_norm(
    x: Array,
    normalized_shape: object = None,
    weight: Array = None,
    bias: Array = None,
    eps: float = 1e-5,
) -> Array:
    """`x` with mean 0 and variance 1 along the last axes, times `weight`, plus `bias`.

    Those axes are `normalized_shape`'s, or else the weight's, or else the last alone.
    """
    axes = _trailing_axes("layer_norm", x, normalized_shape, weight, bias)
    return _scale_and_shift(_standardize(x, axes, eps), weight, bias)


@layer
def group_norm(
    x: Array, num_groups: Any, weight: Array = None, bias: Array = None, eps: float = 1e-5
) -> Array:
    """Normalises each group of channels of `[batch, channels, ...]`. Weights are per channel."""
    require_floats("group_norm", x=x)
    require(x.ndim >= 2, f"group_norm: the shape {x.shape} has no axis of channels")
    batch, channels, *rest = x.shape
    divides = num_groups > 0 and channels % num_groups == 0
    require(divides, f"group_norm: {channels} channels do not make {num_groups} equal groups")
    _check_parameters("group_norm", (channels,), weight=weight, bias=bias)
    grouped = x.reshape(batch, num_groups, channels // num_groups, math.prod(rest))
    weight, bias = (
        None if each is None else each.reshape(num_groups, channels // num_groups, 1)
        for each in (weight, bias)
    )
    return _scale_and_shift(_standardize(grouped, (2, 3), eps), weight, bias).reshape(x.shape)


@layer
def batch_norm(
    x: Array,
    running_mean: Array,
    running_var: Array,
    weight: Array = None,
    bias: Array = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalises each channel of `[batch, channels, ...]` by the running statistics.

    In training it uses the batch's own, and moves the running ones towards those, in place, unless
    they are None.
    """
    require_floats("batch_norm", x=x)
    require(x.ndim >= 2, f"batch_norm: the shape {x.shape} has no axis of channels")
    batch, channels, *rest = x.shape
    statistics = {"running_mean": running_mean, "running_var": running_var}
    _check_parameters("batch_norm", (channels,), weight=weight, bias=bias, **statistics)
    rows, count = x.reshape(batch, channels, math.prod(rest)), batch * math.prod(rest)
    if training:
        require(count > 1, "batch_norm: training needs more than one value in each channel")
        mean = rows.sum(2).sum(0) / count
        variance = lw.square(rows - mean[:, None]).sum(2).sum(0) / count
        for running, new in ((running_mean, mean), (running_var, variance * count / (count - 1))):
            if running is not None:
                running[...] = ((1 - momentum) * running + momentum * new).detach()
    else:
        require_floats("batch_norm", **statistics)
        mean, variance = running_mean.detach(), running_var.detach()
    scale = lw.rsqrt(variance + eps) if weight is None else lw.rsqrt(variance + eps) * weight
    result = (rows - mean[:, None]) * scale[:, None]
    return like(result if bias is None else result + bias[:, None], x).reshape(x.shape)
