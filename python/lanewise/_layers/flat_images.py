"""A convolution on padded images that are laid out as one long row.

Each tap of a filter then reads that row at a fixed offset, so all three products of a training step
have plain operands, however small an image is. With a stride, the image is first dealt into phases,
one for each remainder. The results between an image's rows are computed, and dropped.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._tracer.sizes import Size
from lanewise._values.records import Record


def _larger(first: Any, second: Any) -> Any:
    return first.max(second) if isinstance(first, Size) else max(first, second)


class Axis(Record):
    """The rows or the columns of a convolution."""

    length: Any
    count: Any
    """Of results."""
    taps: int
    stride: int
    gap: int
    margin: int
    """The zeros before the image."""

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.gap

    @property
    def phases(self) -> int:
        return min(self.stride, self.reach + 1)

    @property
    def places(self) -> Any:
        """Of a phase, to the image's end or the last result."""
        return _larger(self.count, (self.margin + self.length - 1) // self.stride + 1)

    @property
    def pitch(self) -> Any:
        """A phase's places for one image or row. The next one's first zeros are its last."""
        beyond = max(self.reach // self.stride - self.margin // self.stride, 0)
        return _larger(self.count + beyond, self.places)

    def taps_of(self, phase: int) -> list[int]:
        return [tap for tap in range(self.taps) if tap * self.gap % self.stride == phase]

    def first_of(self, phase: int) -> tuple[int, int]:
        """The first element of the image that lies in the phase, and its place there."""
        element = (phase - self.margin) % self.stride
        return element, (self.margin + element) // self.stride


def pad(x: Array, margins: list[tuple[Any, Any]]) -> Array:
    if margins == [(0, 0)] * 2:
        return x
    (top, bottom), (left, right) = margins
    batch, channels, height, width = x.shape
    padded = lw.zeros((batch, channels, top + height + bottom, left + width + right), x.dtype)
    padded[:, :, top : top + height, left : left + width] = x
    return padded


class FlatImages:
    """Its arrays are `[outer batch, groups, channels, row]`, and a row holds the inner batch."""

    def __init__(
        self, down: Axis, across: Axis, outer: Any, inner: Any, groups: Any, is_compact: bool
    ) -> None:
        """`is_compact` copies each product's windows without the places between the rows."""
        self._is_compact = is_compact
        self._axes, self._outer, self._inner, self._groups = (down, across), outer, inner, groups
        self._steps = (down.pitch * across.pitch, across.pitch, 1)
        self._length = inner * self._steps[0]
        self._slack = down.reach // down.stride * across.pitch + across.reach // across.stride

    def _grouped(self, images: Array) -> Array:
        channels = images.shape[1] // self._groups
        split = images.reshape(self._outer, self._inner, self._groups, channels, *images.shape[2:])
        return split.permute(0, 2, 3, 1, 4, 5)

    def _ungrouped(self, images: Array) -> Array:
        channels = self._groups * images.shape[2]
        batches = images.permute(0, 3, 1, 2, 4, 5)
        return batches.reshape(self._outer * self._inner, channels, *images.shape[4:])

    def _images_in(self, rows: Array, first: Any, sides: Sequence[Any]) -> Array:
        return rows._strided(3, first, (self._inner, *sides), self._steps)

    def _phases(self) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...], Any]]:
        """Those that a tap reads, each with its part of an image and that part's first place."""
        down, across = self._axes
        for phase in itertools.product(range(down.phases), range(across.phases)):
            if all(map(Axis.taps_of, self._axes, phase)):
                (row, top), (column, left) = map(Axis.first_of, self._axes, phase)
                part = slice(row, None, down.stride), slice(column, None, across.stride)
                yield phase, part, top * across.pitch + left

    def _windows(self, x: Array) -> Array:
        """`[outer, groups, channels * taps, row]`."""
        down, across = self._axes
        images, span = self._grouped(x), self._length + self._slack
        rows: Array = lw.zeros((*images.shape[:3], down.phases * across.phases * span), x.dtype)
        for (high, low), part, first in self._phases():
            source = images[..., part[0], part[1]]
            start = (high * across.phases + low) * span + first
            self._images_in(rows, start, source.shape[4:])[...] = source
        shape = [
            size for axis in self._axes for size in (axis.reach // axis.stride + 1, axis.phases)
        ]
        steps = (across.pitch, across.phases * span, 1, span, 1)
        every = rows._strided(3, 0, (*shape, self._length), steps).reshape(
            *images.shape[:3], shape[0] * shape[1], shape[2] * shape[3], self._length
        )
        taps = every[..., : down.reach + 1 : down.gap, : across.reach + 1 : across.gap, :]
        depth = images.shape[2] * down.taps * across.taps
        return taps.reshape(self._outer, self._groups, depth, self._length)

    def _compact(self, rows: Array, first: Any, sides: Sequence[Any]) -> Array:
        images = self._images_in(rows, first, sides)
        return images.reshape(*rows.shape[:3], self._inner * sides[0] * sides[1])._stored()

    def _multiply(self, left: Array, windows: Array, first: Any, sides: Sequence[Any]) -> Array:
        """The images of the product that begin at `first`."""
        if not self._is_compact:
            return self._images_in((left @ windows)._stored(), first, sides)
        rows = (left @ self._compact(windows, first, sides))._stored()
        return rows.reshape(*rows.shape[:3], self._inner, *sides)

    def correlate(self, x: Array, weight: Array) -> Array:
        windows = self._windows(x)
        filters = weight.reshape(self._groups, weight.shape[0] // self._groups, windows.shape[2])
        sides = [axis.count for axis in self._axes]
        return self._ungrouped(self._multiply(filters, windows, 0, sides))

    def _spread(self, images: Array) -> Array:
        """As rows that begin after the slack, with zeros in all other places."""
        rows: Array = lw.zeros((*images.shape[:3], self._slack + self._length), images.dtype)
        self._images_in(rows, self._slack, images.shape[4:])[...] = images
        return rows

    def _spread_seed(self, seed: Array) -> tuple[Array, Array]:
        """With a mask, since the zeros round it must not meet an infinity or a NaN."""
        ones = lw.ones((1, 1, 1, self._inner, *seed.shape[2:]), lw.Bool)
        return self._spread(self._grouped(seed)), self._spread(ones)

    def by_weight(self, seed: Array, x: Array, weight: Array) -> Array:
        return self._by_weight(*self._spread_seed(seed), x).reshape(weight.shape)

    def _by_weight(self, rows: Array, is_result: Array, x: Array) -> Array:
        sides = [axis.count for axis in self._axes]
        left, right = rows[..., self._slack :], self._windows(x)
        if self._is_compact:
            left, right = (self._compact(each, 0, sides) for each in (left, right))
        else:
            right = lw.where(is_result[..., self._slack :], right, 0)
        return (left @ right.mT).sum(0)

    def gradients(self, seed: Array, x: Array, weight: Array) -> list[Array]:
        rows, is_result = self._spread_seed(seed)
        by_weight = self._by_weight(rows, is_result, x)
        by_image = lw.zeros(x.shape, seed.dtype)
        filters = weight.reshape(self._groups, rows.shape[2], *weight.shape[1:]).transpose(1, 2)
        is_finite = lw.isfinite(weight).all()
        for phase, part, first in self._phases():
            target = self._grouped(by_image)[..., part[0], part[1]]
            left, windows = self._reversed(rows, filters, phase)
            sums = self._multiply(left, windows, first, target.shape[4:])
            if weight.shape[2:] != (1, 1):  # The masked sum is slow, but runs only if it is chosen.
                _, mask = self._reversed(lw.broadcast_to(is_result, rows.shape), filters, phase)
                mask, windows = (
                    self._images_in(each, first, target.shape[4:])[:, :, None]
                    for each in (mask, windows)
                )
                terms = lw.where(mask, left[..., None, None, None] * windows, 0)
                sums = lw.where(is_finite, sums, terms.sum(3))
            target[...] = sums
        return [by_image, by_weight.reshape(weight.shape)]

    def _reversed(self, rows: Array, filters: Array, phase: Sequence[int]) -> tuple[Array, Array]:
        """The filters and windows by which a phase gathers from the results that read it."""
        taps = list(map(Axis.taps_of, self._axes, phase))
        first, steps, parts = self._slack, [], []
        for axis, own, step in zip(self._axes, taps, self._steps[1:], strict=True):
            every = own[1] - own[0] if len(own) > 1 else axis.taps
            first = first - own[0] * axis.gap // axis.stride * step
            steps.append(-(every * axis.gap // axis.stride) * step)
            parts.append(slice(own[0], None, every))
        windows = rows._strided(3, first, (*map(len, taps), self._length), (*steps, 1))
        depth = rows.shape[2] * len(taps[0]) * len(taps[1])
        left = filters[..., parts[0], parts[1]].reshape(*filters.shape[:2], depth)
        left = left._stored() if filters.shape[3:] != (1, 1) else left
        return left, windows.reshape(self._outer, self._groups, depth, self._length)
