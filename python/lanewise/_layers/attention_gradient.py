"""The backward pass of a long attention, which holds one tile of scores at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._layers.rules import summed_to

_SIDE = 128  # Queries and keys in a tile. Neither may be fewer.


def _tiles(length: Any, reach: Any) -> Iterator[tuple[Any, slice]]:
    """Those that begin before `reach`, each with the first position that no earlier one holds."""
    for number, _ in lw.chunks(0, (reach + _SIDE - 1) // _SIDE):
        # The last moves back, so that all have one shape.
        start = (number * _SIDE).min(length - _SIDE)
        yield number * _SIDE, slice(start, start + _SIDE)


def _positions(tile: slice) -> Array:
    return lw.arange(_SIDE, dtype=lw.Int32) + tile.start


def _part_of_mask(mask: Array, rows: slice, columns: slice) -> Array:
    mask = mask[(None,) * (2 - mask.ndim)]
    mask = mask if mask.shape[-1] == 1 else mask[..., columns]
    return mask if mask.shape[-2] == 1 else mask[..., rows, :]


def finite_top(top: Array) -> Array:
    """What to subtract from a row of scores, of which all may be masked out."""
    return lw.where(top == -math.inf, 0, top)


def attention_gradient(
    is_causal: bool, scale: Any, seed: Array, query: Array, key: Array, value: Array, mask: Array
) -> list[Array]:
    *batch, length, width = seed.shape
    keys, dtype = key.shape[-2], seed.dtype
    has_bias = mask is not None and mask.dtype is not lw.Bool

    def scores_of(first_row: Any, rows: slice) -> Iterator[tuple[slice, Array]]:
        """Each tile of keys that those queries may see. A score counts in one tile only."""
        for first, columns in _tiles(keys, (first_row + _SIDE).min(keys) if is_causal else keys):
            scores = query[..., rows, :] @ key[..., columns, :].mT * scale
            counts = (_positions(columns) >= first) & (_positions(rows)[:, None] >= first_row)
            if is_causal:
                counts = counts & (_positions(columns) <= _positions(rows)[:, None])
            if has_bias:
                scores = scores + _part_of_mask(mask, rows, columns)
            elif mask is not None:
                counts = counts & _part_of_mask(mask, rows, columns)
            yield columns, lw.where(counts, scores, -math.inf)

    by_query, by_key, by_value = (
        lw.zeros((*batch, *each.shape[-2:]), dtype) for each in (query, key, value)
    )
    by_mask = lw.zeros(mask.shape, dtype) if has_bias else None
    for first, rows in _tiles(length, length):
        # An online softmax over the same tiles as below, so that both round each score alike.
        top, total = (
            lw.full((*batch, _SIDE, 1), -math.inf, dtype),
            lw.zeros((*batch, _SIDE, 1), dtype),
        )
        weighted = lw.zeros((*batch, _SIDE, width), dtype)
        for columns, scores in scores_of(first, rows):
            highest = lw.maximum(top, scores.max(-1, keepdims=True))
            decay, weights = (lw.exp(each - finite_top(highest)) for each in (top, scores))
            total[...] = total * decay + weights.sum(-1, keepdims=True)
            weighted[...] = weighted * decay + weights @ value[..., columns, :]
            top[...] = highest

        share = 1 / lw.where(total == 0, 1, total)
        shared = seed[..., rows, :] * share
        mean = (shared * weighted).sum(-1, keepdims=True) * share
        for columns, scores in scores_of(first, rows):
            weights = lw.exp(scores - finite_top(top))
            by_scores = weights * (shared @ value[..., columns, :].mT - mean)
            by_value[..., columns, :] += weights.mT @ shared
            by_key[..., columns, :] += by_scores.mT @ query[..., rows, :] * scale
            by_query[..., rows, :] += by_scores @ key[..., columns, :] * scale
            if has_bias:
                part = _part_of_mask(by_mask, rows, columns)
                part += summed_to(by_scores, part)
    return [*map(summed_to, (by_query, by_key, by_value), (query, key, value)), by_mask]
