"""Pooling, over one axis at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._layers.layer import layer, like, per_axis, require_floats
from lanewise._operations.primitives import along, positions, require, resized, widened
from lanewise._values.records import Record

_MOST_UNROLLED = 8  # A wider window is a reduction.


class _Windows(Record):
    """Those along one axis."""

    axis: int
    length: Any
    count: Any
    taps: int
    stride: int
    gap: int
    margin: int

    def of(self, x: Array, filler: float) -> Array:
        """With the taps on a new axis after this one."""
        reach = (self.count - 1) * self.stride + (self.taps - 1) * self.gap + 1
        if self.margin or reach > self.length:
            widths = resized(
                ((0, 0),) * x.ndim, self.axis, (self.margin, self.margin + self.stride)
            )
            x = lw.pad(x, widths, constant_values=filler)
        return x._strided(self.axis, 0, (self.count, self.taps), (self.stride, self.gap))

    def sizes(self, counts_margins: bool) -> Array:
        """How many elements each holds."""
        starts = positions(self.count) * self.stride - self.margin
        spare = self.margin if counts_margins else 0
        return lw.minimum(starts + self.taps, self.length + spare) - lw.maximum(starts, -spare)


def _find_windows(
    name: str, x: Array, size: Any, stride: Any, padding: Any, dilation: Any, rounds_up: bool
) -> Iterator[_Windows]:
    """From the last axis back."""
    rank = int(name[-2])
    require_floats(name, x=x)
    require(x.ndim - rank in (1, 2), f"{name}: the shape {x.shape} is not that of its input")
    options = zip(
        per_axis(name, "kernel_size", size, rank),
        per_axis(name, "stride", size if stride is None else stride, rank),
        per_axis(name, "dilation", dilation, rank),
        per_axis(name, "padding", padding, rank, 0),
        strict=True,
    )
    for axis, (taps, step, gap, margin) in reversed(list(enumerate(options, x.ndim - rank))):
        require(2 * margin <= taps, f"{name}: the padding may be half of the window at most")
        length = x.shape[axis]
        room = length + 2 * margin - (taps - 1) * gap - 1 + (step - 1 if rounds_up else 0)
        require(room >= 0 and length > 0, f"{name}: a window does not fit within {x.shape}")
        count = room // step + 1
        if rounds_up and (count - 1) * step >= length + margin:
            count -= 1
        yield _Windows(axis, length, count, taps, step, gap, margin)


def _fold(windows: Array, axis: int, combine: Callable[[Array, Array], Array]) -> Array:
    return functools.reduce(
        combine, (windows[along(axis, at)] for at in range(windows.shape[axis]))
    )


def _max_pool(name: str, x: Array, *options: Any) -> Array:
    """The first of equal elements has all of the gradient."""
    for each in list(_find_windows(name, x, *options)):
        windows = each.of(x, -math.inf)
        if each.taps > _MOST_UNROLLED:
            x = windows.max(dim=each.axis + 1).values
        else:
            x = _fold(windows, each.axis + 1, lambda a, b: lw.where((b > a) | (b != b), b, a))
    return x.copy()


def _avg_pool(name: str, x: Array, counts_margins: bool, *options: Any) -> Array:
    total = x
    for each in list(_find_windows(name, x, *options)):
        windows = each.of(widened(total), 0)
        is_wide = each.taps > _MOST_UNROLLED
        total = windows.sum(each.axis + 1) if is_wide else _fold(windows, each.axis + 1, lw.add)
        sizes = each.sizes(counts_margins).astype(total.dtype)
        total = total * (1 / sizes)[(..., *[None] * (x.ndim - 1 - each.axis))]
    return like(total, x)


@layer
def max_pool1d(
    x: Array,
    kernel_size: object,
    stride: object = None,
    padding: object = 0,
    dilation: object = 1,
    ceil_mode: bool = False,
) -> Array:
    """As `max_pool2d`, for `[batch, channels, length]`."""
    return _max_pool("max_pool1d", x, kernel_size, stride, padding, dilation, ceil_mode)


@layer
def max_pool2d(
    x: Array,
    kernel_size: object,
    stride: object = None,
    padding: object = 0,
    dilation: object = 1,
    ceil_mode: bool = False,
) -> Array:
    """The greatest element in each window of `[batch, channels, height, width]`.

    The stride is by default the window's size. With `ceil_mode`, a last window may be partial.
    """
    return _max_pool("max_pool2d", x, kernel_size, stride, padding, dilation, ceil_mode)


@layer
def avg_pool1d(
    x: Array,
    kernel_size: object,
    stride: object = None,
    padding: object = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """As `avg_pool2d`, for `[batch, channels, length]`."""
    return _avg_pool("avg_pool1d", x, count_include_pad, kernel_size, stride, padding, 1, ceil_mode)


@layer
def avg_pool2d(
    x: Array,
    kernel_size: object,
    stride: object = None,
    padding: object = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each window, with the options of `max_pool2d`. The padding is zeros."""
    return _avg_pool("avg_pool2d", x, count_include_pad, kernel_size, stride, padding, 1, ceil_mode)


@layer
def adaptive_avg_pool2d(x: Array, output_size: object) -> Array:
    """The means of windows that cover each image evenly, and give it that height and width."""
    name = "adaptive_avg_pool2d"
    require_floats(name, x=x)
    require(x.ndim in (3, 4) and 0 not in x.shape[-2:], f"{name}: {x.shape} holds no images")
    means = widened(x)
    for axis, count in reversed(list(enumerate(per_axis(name, "output_size", output_size, 2)))):
        axis += x.ndim - 2
        length = x.shape[axis]
        if length % count == 0:
            means = means.reshape(resized(means.shape, axis, count, length // count)).mean(axis + 1)
            continue
        starts = positions(count)[:, None] * length // count
        stops = ((positions(count)[:, None] + 1) * length + count - 1) // count
        places, rest = starts + positions(length // count + 2), (None,) * (x.ndim - 1 - axis)
        windows = lw.take(means, lw.minimum(places, length - 1), axis=axis)
        totals = lw.where((places < stops)[(..., *rest)], windows, 0).sum(axis + 1)
        means = totals / (stops - starts).astype(totals.dtype)[(slice(None), 0, *rest)]
    return like(means, x)
