"""Convolution, as a product of the weights with windows of the input that are never stored."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._layers.layer import layer, require, require_arrays


def _pair(name: str, value: Any, least: int) -> list[int]:
    pair = [operator.index(each) for each in (value if isinstance(value, Sequence) else (value,))]
    fits = len(pair) in (1, 2) and all(least <= each < 2**31 for each in pair)
    require(fits, f"conv2d: {name} is one or two ints of at least {least}, not {value!r}")
    return (pair * 2)[:2]


def _margins(padding: Any, strides: list[int], reaches: list[Any]) -> list[tuple[Any, Any]]:
    """The zeros before and after each axis."""
    if not isinstance(padding, str):
        return [(each, each) for each in _pair("padding", padding, 0)]
    require(padding in ("same", "valid"), f"conv2d: padding is 'same' or 'valid', not {padding!r}")
    if padding == "valid":
        return [(0, 0)] * 2
    require(strides == [1, 1], "conv2d: padding='same' needs a stride of 1")
    return [(reach // 2, reach - reach // 2) for reach in reaches]


def _pad(x: Array, margins: list[tuple[Any, Any]]) -> Array:
    if margins == [(0, 0)] * 2:
        return x
    (top, bottom), (left, right) = margins
    batch, channels, height, width = x.shape
    padded = lw.zeros((batch, channels, top + height + bottom, left + width + right), x.dtype)
    padded[:, :, top : top + height, left : left + width] = x
    return padded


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

    `weight` is `[outputs, channels // groups, rows, columns]`.
    """
    require_arrays("conv2d", x=x, weight=weight)
    mismatch = f"conv2d: an input of shape {x.shape} does not suit a weight of {weight.shape}"
    require(x.ndim in (3, 4) and weight.ndim == 4, mismatch)
    if x.ndim == 3:
        return conv2d(x[None], weight, bias, stride, padding, dilation, groups)[0]
    outputs, group_channels, *taps = weight.shape
    fits = groups > 0 and x.shape[1] == groups * group_channels and outputs % groups == 0
    require(fits, f"{mismatch} in {groups} groups")

    strides, gaps = _pair("stride", stride, 1), _pair("dilation", dilation, 1)
    reaches = [(count - 1) * gap for count, gap in zip(taps, gaps, strict=True)]
    windows = _pad(x, _margins(padding, strides, reaches))
    for axis in (1, 0):
        room = windows.shape[2 + axis] - reaches[axis]
        require(room > 0 and taps[axis] > 0, f"{mismatch}: a filter does not fit within the input")
        count = (room - 1) // strides[axis] + 1
        windows = windows._sliding_windows(2 + axis, taps[axis], count, strides[axis], gaps[axis])

    batch, _, _, height, _, width = windows.shape
    depth = group_channels * taps[0] * taps[1]
    patches = windows.permute(0, 3, 1, 2, 4, 5).reshape(batch, height, groups, depth, width)
    rows = weight.reshape(groups, outputs // groups, depth) @ patches
    result = rows.reshape(batch, height, outputs, width).transpose(1, 2)
    if bias is None:
        return result
    require_arrays("conv2d", bias=bias)
    require(bias.shape == (outputs,), f"conv2d: the bias must be ({outputs},), not {bias.shape}")
    return result + bias[:, None, None]
