"""Dropout, of an array and of attention's weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._layers.layer import layer, like, require_floats
from lanewise._operations.primitives import positions
from lanewise._operations.random_bits import as_fraction, choose_device, reserve, words_at
from lanewise._tracer.traced import Traced
from lanewise._values.errors import CompileValueError
from lanewise._values.lines import find_user_line
from lanewise._values.records import Record


def _check_rate(name: str, rate: Any) -> None:
    if isinstance(rate, int | float) and not 0 <= rate <= 1:
        cause = f"{name}: a probability is from 0 to 1, not {rate}"
        raise CompileValueError(cause, find_user_line())
    if isinstance(rate, Traced):
        is_valid = lw.logical_and(lw.greater_equal(rate, 0), lw.less_equal(rate, 1))
        rate._tracer.locate().require(is_valid._value, f"{name}: a probability is from 0 to 1")


def _dropper(state: Array, places: Array, rate: Any) -> Callable[[Array], Array]:
    is_kept = as_fraction(words_at(state, places)[0]) >= rate
    scale = 1 / (1 - rate + (rate == 1))
    return lambda x: x * lw.where(is_kept, scale, lw.zeros((), x.dtype))


@layer
def _dropout(x: Array, p: float, device: str) -> Array:
    require_floats("dropout", x=x)
    places = positions(x.size).reshape(x.shape)
    return like(_dropper(reserve(device, x.size), places, p)(x), x)


def dropout(x: Array, p: float = 0.5, training: bool = True) -> Array:
    """Zeroes each element with probability `p`, and divides the others by `1 - p`.

    It draws from `lw.random`. If `training` is false, it gives `x` itself.
    """
    _check_rate("dropout", p)
    if not training or (isinstance(p, int | float) and p == 0):
        return x
    return _dropout(x, p, choose_device(None, x))


class ScoreDropout(Record):
    """Each score has a counter of its own, so that any tile's dropout can be found again."""

    rate: Any
    shape: tuple[Any, ...]

    def reserve(self) -> Array:
        """None if nothing is dropped."""
        _check_rate("attention", self.rate)
        if isinstance(self.rate, int | float) and self.rate == 0:
            return None
        return reserve(choose_device(None), math.prod(self.shape))

    def of_part(self, state: Array, rows: Array, columns: Array) -> Callable[[Array], Array]:
        if state is None:
            return lambda x: x
        *batch, queries, keys = self.shape
        heads = positions(math.prod(batch)).reshape(*batch, 1, 1)
        return _dropper(state, (heads * queries + rows[:, None]) * keys + columns, self.rate)
