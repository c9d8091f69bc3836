"""The layers that make an image larger: interpolation and transposed convolution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._layers.layer import layer, like, per_axis, require_arrays, require_floats
from lanewise._operations.primitives import along, positions, require, resized, widened
from lanewise._operations.rearranging import repeat_each

_LINEAR_RANKS = {"linear": 1, "bilinear": 2, "trilinear": 3}
_OPTIONS = ("stride", "padding", "output_padding", "dilation")


def _nearest(x: Array, axis: int, count: Any, step: Any) -> Array:
    places = positions(count, lw.Float32) * lw.full((), step, lw.Float32)
    return lw.take(x, lw.minimum(places.astype(lw.Int32), x.shape[axis] - 1), axis=axis)


def _linear(x: Array, axis: int, count: Any, step: Any, aligns_corners: bool) -> Array:
    last, places = x.shape[axis] - 1, positions(count, x.dtype)
    if aligns_corners:
        places = places * (last / (count - 1) if count > 1 else 0)
    else:
        places = lw.maximum((places + 0.5) * step - 0.5, 0)
    below = lw.minimum(places.astype(lw.Int32), last)
    share = lw.clip(places - below.astype(x.dtype), 0, 1)[(..., *[None] * (x.ndim - 1 - axis))]
    first, second = (lw.take(x, each, axis=axis) for each in (below, lw.minimum(below + 1, last)))
    return first * (1 - share) + second * share


@layer
def interpolate(
    x: Array,
    size: object = None,
    scale_factor: object = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Array:
    """Resizes the axes of `[batch, channels, ...]` after those two, to a size or by a factor.

    The mode is "nearest", or for 1, 2 and 3 such axes, "linear", "bilinear" and "trilinear".
    """
    require_arrays("interpolate", x=x)
    rank = x.ndim - 2
    fits = rank > 0 and (mode == "nearest" or _LINEAR_RANKS.get(mode) == rank)
    require(0 not in x.shape[2:], f"interpolate: the shape {x.shape} has an empty axis")
    require(fits, f"interpolate: there is no mode {mode!r} for the shape {x.shape}")
    require((size is None) != (scale_factor is None), "interpolate needs size or scale_factor")
    require(mode != "nearest" or align_corners is None, "interpolate: 'nearest' aligns no corners")
    given: Any = scale_factor if size is None else size
    given = list(given) if isinstance(given, Sequence) else [given] * rank
    require(len(given) == rank, f"interpolate: {given} does not suit {rank} axes")
    if mode != "nearest":
        require_floats("interpolate", x=x)
    result = x if mode == "nearest" else widened(x)
    for axis, wanted in reversed(list(enumerate(given, 2))):
        length = x.shape[axis]
        is_whole = size is None and wanted == int(wanted)
        count = (
            wanted
            if size is not None
            else length * int(wanted)
            if is_whole
            else math.floor(length * wanted)
        )
        require(count > 0, f"interpolate: an axis of {length} would have {count} elements")
        step = 1 / wanted if size is None else length / count
        if count == length:
            continue
        if mode != "nearest":
            result = _linear(result, axis, count, step, bool(align_corners))
        elif is_whole:
            result = repeat_each(result, int(wanted), axis)
        else:
            result = _nearest(result, axis, count, step)
    return result.astype(x.dtype)


def _conv_transpose(
    name: str, x: Array, weight: Array, bias: Array, groups: Any, options: Sequence[Any]
) -> Array:
    """One product gives what each pixel adds through each tap, and those are then overlaid."""
    rank = int(name[-2])
    require_floats(name, x=x, weight=weight)
    mismatch = f"{name}: an input of shape {x.shape} does not suit a weight of {weight.shape}"
    require(x.ndim - rank in (1, 2) and weight.ndim == rank + 2, mismatch)
    if x.ndim == rank + 1:
        return _conv_transpose(name, x[None], weight, bias, groups, options)[0]
    (batch, channels, *lengths), (_, group_outputs, *taps) = x.shape, weight.shape
    fits = groups > 0 and channels == weight.shape[0] and channels % groups == 0
    require(fits and 0 not in (*lengths, *taps), f"{mismatch} in {groups} groups")
    strides, margins, extras, gaps = (
        per_axis(name, option, value, rank, 0 if "padding" in option else 1)
        for option, value in zip(_OPTIONS, options, strict=True)
    )
    filters = weight.reshape(groups, channels // groups, group_outputs * math.prod(taps))
    pixels = x.reshape(batch, groups, channels // groups, math.prod(lengths))
    result = (filters.mT @ pixels).reshape(batch, groups * group_outputs, *taps, *lengths)
    for at in range(rank):  # Each turn takes away the first axis of taps.
        stride, margin, gap, length = strides[at], margins[at], gaps[at], lengths[at]
        require(extras[at] < max(stride, gap), f"{name}: output_padding must be below the stride")
        reach, axis = (length - 1) * stride + 1, result.ndim - 1 - rank + at
        whole = reach + (taps[at] - 1) * gap + extras[at]
        require(whole > 2 * margin, f"{mismatch}: the padding leaves no result")
        total = lw.zeros(resized(resized(result.shape, 2), axis, whole), widened(result).dtype)
        for tap in range(taps[at]):
            total[along(axis, slice(tap * gap, tap * gap + reach, stride))] += result[:, :, tap]
        result = total[along(axis, slice(margin, whole - margin))]
    if bias is not None:
        require_arrays(name, bias=bias)
        outputs = result.shape[1]
        require(
            bias.shape == (outputs,), f"{name}: the bias must be ({outputs},), not {bias.shape}"
        )
        result = result + bias[(..., *[None] * rank)]
    return like(result, x)


@layer
def conv_transpose1d(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: object = 1,
    padding: object = 0,
    output_padding: object = 0,
    groups: Any = 1,
    dilation: object = 1,
) -> Array:
    """As `conv_transpose2d`, for `[batch, channels, length]`."""
    options = stride, padding, output_padding, dilation
    return _conv_transpose("conv_transpose1d", x, weight, bias, groups, options)


@layer
def conv_transpose2d(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: object = 1,
    padding: object = 0,
    output_padding: object = 0,
    groups: Any = 1,
    dilation: object = 1,
) -> Array:
    """The gradient of `conv2d` by its input. `weight` is `[channels, outputs // groups, ...]`."""
    options = stride, padding, output_padding, dilation
    return _conv_transpose("conv_transpose2d", x, weight, bias, groups, options)
