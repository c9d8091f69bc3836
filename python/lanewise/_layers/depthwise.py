"""A convolution in which each channel has one filter of its own, as a sum of shifted images.

A product would have a single row, and so nothing to repay its copies.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._layers.flat_images import Axis, pad


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _tap(weight: Array, tap: Sequence[int]) -> Array:
    return weight[:, 0, tap[0], tap[1], None, None]


def correlate(padded: Array, weight: Array, axes: Sequence[Axis]) -> Array:
    def shifted(tap: Sequence[int]) -> Array:
        image = padded
        for at, (axis, step) in enumerate(zip(axes, tap, strict=True), 2):
            image = image._strided(at, step * axis.gap, (axis.count,), (axis.stride,))
        return image

    taps = itertools.product(*(range(axis.taps) for axis in axes))
    return _total(shifted(tap) * _tap(weight, tap) for tap in taps)


def by_image(seed: Array, x: Array, weight: Array, axes: Sequence[Axis]) -> Array:
    """Each phase of the image gathers from the results that read it."""
    margins = [(axis.reach // axis.stride, axis.places - axis.count) for axis in axes]
    seeds, is_result = pad(seed, margins), pad(lw.ones((1, 1, *seed.shape[2:]), lw.Bool), margins)
    gradient: Array = lw.zeros(x.shape, seed.dtype)
    for phase in itertools.product(*(range(axis.phases) for axis in axes)):
        (row, top), (column, left) = map(Axis.first_of, axes, phase)
        target = gradient[..., row :: axes[0].stride, column :: axes[1].stride]
        terms = []
        for tap in itertools.product(*map(Axis.taps_of, axes, phase)):
            down, across = (
                first + before - step * axis.gap // axis.stride
                for axis, step, first, (before, _) in zip(
                    axes, tap, (top, left), margins, strict=True
                )
            )
            part = ..., slice(down, down + target.shape[2]), slice(across, across + target.shape[3])
            # The zeros round the seed must not meet a weight that is not finite.
            terms.append(lw.where(is_result[part], _tap(weight, tap), 0) * seeds[part])
        if terms and target.size != 0:
            target[...] = _total(terms)
    return gradient
