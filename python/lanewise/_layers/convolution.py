"""Convolution, as a product of the weights with windows of the input."""

from __future__ import annotations

import operator
from typing import Any

from lanewise import _core
from lanewise._arrays.function import Array
from lanewise._layers import depthwise
from lanewise._layers.flat_images import Axis, FlatImages, pad
from lanewise._layers.layer import layer, per_axis, require_arrays
from lanewise._operations.primitives import require
from lanewise._operations.rules import with_rule
from lanewise._values.dtypes import is_floating

_MOST_WASTE = 2  # Places in a flat row for each result. A large filter leaves few results.
_MOST_PHASES = 16  # Each has a product of its own in the backward pass.
# The images of a batch share one row if each has fewer results, which would not fill their vectors.
_FEW_PIXELS, _FEW_POINTS = 500, 100
_MANY_CHANNELS = 128  # Their products repay a copy of the windows.
# With more taps, or with rows that fill half a vector, a depthwise filter is quicker as a product.
_MOST_SHIFTS, _SHORT_ROW = 16, 8
_LONG_ROW = 96  # It fills vectors by itself, and saves a copy of the results.


def _margins(padding: Any, strides: list[int], reaches: list[Any]) -> list[tuple[Any, Any]]:
    """The zeros before and after each axis."""
    if not isinstance(padding, str):
        return [(each, each) for each in per_axis("conv2d", "padding", padding, 2, 0)]
    require(padding in ("same", "valid"), f"conv2d: padding is 'same' or 'valid', not {padding!r}")
    if padding == "valid":
        return [(0, 0)] * 2
    require(strides == [1, 1], "conv2d: padding='same' needs a stride of 1")
    return [(reach // 2, reach - reach // 2) for reach in reaches]


def _by_rows(padded: Array, weight: Array, axes: list[Axis], groups: Any) -> Array:
    """A product for each row of results."""
    windows = padded
    for at, axis in ((3, axes[1]), (2, axes[0])):
        windows = windows._strided(at, 0, (axis.taps, axis.count), (axis.gap, axis.stride))
    batch, _, _, height, _, width = windows.shape
    outputs, depth = weight.shape[0], weight.shape[1] * axes[0].taps * axes[1].taps
    patches = windows.permute(0, 3, 1, 2, 4, 5).reshape(batch, height, groups, depth, width)
    rows = weight.reshape(groups, outputs // groups, depth) @ patches
    return rows.reshape(batch, height, outputs, width).transpose(1, 2)


def _correlate(
    x: Array, weight: Array, axes: list[Axis], margins: list[tuple[Any, Any]], groups: Any
) -> Array:
    if not _core.current_tracer().may_choose_by(*x.shape, *weight.shape):
        return _by_rows(pad(x, margins), weight, axes, groups)
    down, across = axes = [axis._replace(taps=operator.index(axis.taps)) for axis in axes]
    batch, pixels = x.shape[0], down.count * across.count
    is_wasteful = down.pitch * across.pitch > _MOST_WASTE * pixels
    if is_wasteful or down.phases * across.phases > _MOST_PHASES:
        return _by_rows(pad(x, margins), weight, axes, groups)

    is_pointwise = all(axis.taps == axis.stride == 1 for axis in axes) and margins == [(0, 0)] * 2
    is_joined = pixels < (_FEW_POINTS if is_pointwise else _FEW_PIXELS) and batch > 1
    if is_pointwise and not is_joined:
        filters = weight.reshape(groups, weight.shape[0] // groups, weight.shape[1])
        result = filters @ x.reshape(batch, groups, weight.shape[1], pixels)
        return result.reshape(batch, weight.shape[0], down.count, across.count)

    is_compact = pixels < _FEW_POINTS and (is_pointwise or weight.shape[1] >= _MANY_CHANNELS)
    outer, inner = (1, batch) if is_joined else (batch, 1)
    flat = FlatImages(down, across, outer, inner, groups, is_compact)
    is_depthwise = weight.shape[0] == groups and weight.shape[1] == 1 and is_floating(x.dtype)
    if is_depthwise and 1 < down.taps * across.taps <= _MOST_SHIFTS and across.count > _SHORT_ROW:

        def gradients(seed: Array, x: Array, weight: Array) -> list[Array]:
            return [depthwise.by_image(seed, x, weight, axes), flat.by_weight(seed, x, weight)]

        return with_rule(depthwise.correlate(pad(x, margins), weight, axes), (x, weight), gradients)
    if across.count >= _LONG_ROW and across.stride <= 2:
        result = _by_rows(pad(x, margins), weight, axes, groups)
    else:
        result = flat.correlate(x, weight)
    return with_rule(result, (x, weight), flat.gradients) if is_floating(result.dtype) else result


@layer
def conv2d(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: object = 1,
    padding: object = 0,
    dilation: object = 1,
    groups: Any = 1,
) -> Array:
    """Correlates `[batch, channels, height, width]`, whose batch is optional, with filters.

    `weight` is `[outputs, channels // groups, rows, columns]`. The padding is zeros, which a weight
    multiplies as it does any pixel.
    """
    require_arrays("conv2d", x=x, weight=weight)
    mismatch = f"conv2d: an input of shape {x.shape} does not suit a weight of {weight.shape}"
    require(x.ndim in (3, 4) and weight.ndim == 4, mismatch)
    if x.ndim == 3:
        return conv2d(x[None], weight, bias, stride, padding, dilation, groups)[0]
    outputs, group_channels = weight.shape[:2]
    fits = groups > 0 and x.shape[1] == groups * group_channels and outputs % groups == 0
    require(fits, f"{mismatch} in {groups} groups")

    taps = weight.shape[2:]
    strides, gaps = (
        per_axis("conv2d", "stride", stride, 2),
        per_axis("conv2d", "dilation", dilation, 2),
    )
    reaches = [(count - 1) * gap for count, gap in zip(taps, gaps, strict=True)]
    margins, axes = _margins(padding, strides, reaches), []
    for at, length in enumerate(x.shape[2:]):
        room = length + sum(margins[at]) - reaches[at]
        require(room > 0 and taps[at] > 0, f"{mismatch}: a filter does not fit within the input")
        count = (room - 1) // strides[at] + 1
        axes.append(Axis(length, count, taps[at], strides[at], gaps[at], margins[at][0]))

    result = _correlate(x, weight, axes, margins, groups)
    if bias is None:
        return result
    require_arrays("conv2d", bias=bias)
    require(bias.shape == (outputs,), f"conv2d: the bias must be ({outputs},), not {bias.shape}")
    return result + bias[:, None, None]


@layer
def conv1d(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: object = 1,
    padding: object = 0,
    dilation: object = 1,
    groups: Any = 1,
) -> Array:
    """As `conv2d`, for `[batch, channels, length]` and filters of one row."""
    require_arrays("conv1d", x=x, weight=weight)
    fits = x.ndim in (2, 3) and weight.ndim == 3
    require(fits, f"conv1d: an input of shape {x.shape} does not suit a weight of {weight.shape}")
    if not isinstance(padding, str):
        padding = 0, *per_axis("conv1d", "padding", padding, 1, 0)
    strides = 1, *per_axis("conv1d", "stride", stride, 1)
    gaps = 1, *per_axis("conv1d", "dilation", dilation, 1)
    rows = conv2d(x[..., None, :], weight[..., None, :], bias, strides, padding, gaps, groups)
    return rows[..., 0, :]
