"""Both passes of a long attention, which hold one tile of scores at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._layers.dropout import ScoreDropout
from lanewise._operations.rules import summed_to
from lanewise._values.records import Record

_SIDE = 128  # Queries and keys in a tile. Neither may be fewer.


def _count_tiles(length: Any) -> Any:
    return (length + _SIDE - 1) // _SIDE


def _tiles(length: Any, reach: Any) -> Iterator[tuple[Any, slice]]:
    """The number and the place of each that begins before `reach`."""
    for number, _ in lw.chunks(0, _count_tiles(reach)):
        # The last moves back, so that all have one shape.
        start = (number * _SIDE).min(length - _SIDE)
        yield number, slice(start, start + _SIDE)


def _positions(tile: slice) -> Array:
    return lw.arange(_SIDE, dtype=lw.Int32) + tile.start


def _part_of_mask(mask: Array, rows: slice, columns: slice) -> Array:
    mask = mask[(None,) * (2 - mask.ndim)]
    mask = mask if mask.shape[-1] == 1 else mask[..., columns]
    return mask if mask.shape[-2] == 1 else mask[..., rows, :]


def finite_top(top: Array) -> Array:
    """What to subtract from a row of scores, of which all may be masked out."""
    return lw.where(top == -math.inf, 0, top)


def share_of(total: Array) -> Array:
    """A query that may see no key gives zeros."""
    return 1 / lw.where(total == 0, 1, total)


def _wide(model: Array) -> lw.DType:
    return lw.Float64 if model.dtype is lw.Float64 else lw.Float32


def _soften(
    tiles: Iterator[tuple[slice, Array, Array, Any]], value: Array, model: Array
) -> tuple[Array, Array, Array]:
    """An online softmax. It gives each query's top score, total weight and weighted values."""
    *batch, _, width = model.shape
    top = lw.full((*batch, _SIDE, 1), -math.inf, _wide(model))
    total, weighted = lw.zeros_like(top), lw.zeros((*batch, _SIDE, width), top.dtype)
    for columns, is_new, scores, drop in tiles:
        highest = lw.maximum(top, scores.max(-1, keepdims=True))
        decay, weights = (lw.exp(each - finite_top(highest)) for each in (top, scores))
        values = value[..., columns, :]
        if value.shape[-2] % _SIDE != 0:  # A repeated infinity would meet a weight of zero.
            values = lw.where(is_new[:, None], values, 0)
        total[...] = total * decay + weights.sum(-1, keepdims=True)
        weighted[...] = weighted * decay + drop(weights) @ values
        top[...] = highest
    return top, total, weighted


class FlashAttention(Record):
    is_causal: bool
    scale: Any
    dropout: ScoreDropout

    def _scores(
        self, number: Any, rows: slice, query: Array, key: Array, mask: Array, state: Array
    ) -> Iterator[tuple[slice, Array, Array, Any]]:
        """Each tile of keys that a tile of queries may see, which keys are new, the scores, and the
        function that applies their dropout."""
        keys = key.shape[-2]
        reach = (number * _SIDE + _SIDE).min(keys) if self.is_causal else keys
        for column, columns in _tiles(keys, reach):
            scores = query[..., rows, :] @ key[..., columns, :].mT * self.scale
            counts = is_new = _positions(columns) >= column * _SIDE
            if self.is_causal:
                counts = counts & (_positions(columns) <= _positions(rows)[:, None])
            if mask is not None and mask.dtype is lw.Bool:
                counts = counts & _part_of_mask(mask, rows, columns)
            elif mask is not None:
                scores = scores + _part_of_mask(mask, rows, columns)
            drop = self.dropout.of_part(state, _positions(rows), _positions(columns))
            yield columns, is_new, lw.where(counts, scores, -math.inf), drop

    def forward(
        self, model: Array, query: Array, key: Array, value: Array, mask: Array, state: Array
    ) -> Array:
        """`model` has the result's shape and dtype."""
        *batch, length, width = model.shape
        # The last tile has rows of its own here, so that cores can share the tiles.
        count = _count_tiles(length)
        tiles = lw.zeros((*batch, count, _SIDE, width), model.dtype)
        for number, rows in _tiles(length, length):
            _, total, weighted = _soften(
                self._scores(number, rows, query, key, mask, state), value, model
            )
            tiles[..., number, :, :] = weighted * share_of(total)
        joined = tiles.reshape(*batch, count * _SIDE, width)
        last, repeated = (count - 1) * _SIDE, count * _SIDE - length
        if repeated == 0:
            return joined
        return lw.concat([joined[..., :last, :], joined[..., last + repeated :, :]], -2)

    def gradients(
        self, seed: Array, query: Array, key: Array, value: Array, mask: Array, state: Array
    ) -> list[Array]:
        *batch, length, _ = seed.shape
        has_bias = mask is not None and mask.dtype is not lw.Bool
        by_query, by_key, by_value = (
            lw.zeros((*batch, *each.shape[-2:]), _wide(seed)) for each in (query, key, value)
        )
        by_mask = lw.zeros(mask.shape, _wide(seed)) if has_bias else None
        for number, rows in _tiles(length, length):
            # Over the same tiles as below, so that both round each score alike.
            top, total, weighted = _soften(
                self._scores(number, rows, query, key, mask, state), value, seed
            )
            share = share_of(total)
            is_new = _positions(rows)[:, None] >= number * _SIDE
            shared = lw.where(is_new, seed[..., rows, :] * share, 0)
            mean = (shared * weighted).sum(-1, keepdims=True) * share
            for columns, _, scores, drop in self._scores(number, rows, query, key, mask, state):
                weights = lw.exp(scores - finite_top(top))
                by_scores = weights * (drop(shared @ value[..., columns, :].mT) - mean)
                by_value[..., columns, :] += drop(weights).mT @ shared
                by_key[..., columns, :] += by_scores.mT @ query[..., rows, :] * self.scale
                by_query[..., rows, :] += by_scores @ key[..., columns, :] * self.scale
                if has_bias:
                    part = _part_of_mask(by_mask, rows, columns)
                    part += summed_to(by_scores, part)
        return [*map(summed_to, (by_query, by_key, by_value), (query, key, value)), by_mask, None]
