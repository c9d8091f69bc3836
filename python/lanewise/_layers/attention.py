"""Attention, and the rotary encoding of positions that goes before it."""

from __future__ import annotations

import math
from typing import Any

import lanewise as lw
from lanewise import _core
from lanewise._arrays.function import Array
from lanewise._layers.dropout import ScoreDropout
from lanewise._layers.flash_attention import FlashAttention, finite_top, share_of
from lanewise._layers.layer import layer, like, require_floats
from lanewise._operations.primitives import positions, require
from lanewise._operations.rules import with_rule
from lanewise._tracer.sizes import differs_by_chunk
from lanewise._tracer.traced import Traced

_LONG_SEQUENCE = 512  # In a shorter one, tiles would save less than they cost to compile.


@layer
def rope(x: Array, cos: Array, sin: Array, *, interleaved: bool = False) -> Array:
    """Rotates pairs of elements along the last axis, by angles whose cosines and sines are given.

    Element i is paired with element i + width / 2, or with its neighbour if `interleaved`. `cos`
    and `sin` broadcast against `[..., width / 2]`.
    """
    require_floats("rope", x=x, cos=cos, sin=sin)
    fits = x.ndim > 0 and cos.ndim > 0 and x.shape[-1] == 2 * cos.shape[-1]
    require(fits, f"rope: angles of shape {cos.shape} need half the last axis of {x.shape}")
    half = cos.shape[-1]
    first, second = (x[..., ::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])
    rotated = first * cos - second * sin, second * cos + first * sin
    if not interleaved:
        return like(lw.concat(rotated, -1), x)
    return like(lw.stack(rotated, -1).reshape(*rotated[0].shape[:-1], 2 * half), x)


def _check_shapes(query: Array, key: Array, value: Array) -> None:
    fits = (
        min(query.ndim, key.ndim, value.ndim) >= 2
        and query.shape[-1] == key.shape[-1]
        and key.shape[-2] == value.shape[-2]
    )
    shapes = f"query {query.shape}, key {key.shape} and value {value.shape}"
    require(fits, f"attention: the shapes of {shapes} do not match")


def _split_heads(x: Array, groups: Any) -> Array:
    """`[..., heads, rows, columns]` as `[..., groups, heads // groups, rows, columns]`."""
    if x is None or x.ndim < 3:
        return x
    *batch, heads, rows, columns = x.shape
    if heads == 1:
        return x[..., None, :, :]
    require(heads % groups == 0, f"attention: {heads} heads do not make {groups} equal groups")
    return x.reshape(*batch, groups, heads // groups, rows, columns)


def _repeat_heads(x: Array, count: int) -> Array:
    """Each head is repeated in place, to make that many. A lone head broadcasts by itself."""
    *batch, heads, rows, columns = x.shape
    if heads in (1, count):
        return x
    repeated = lw.broadcast_to(x[..., None, :, :], (*batch, heads, count // heads, rows, columns))
    return repeated.reshape(*batch, count, rows, columns)


def _attend(
    query: Array, key: Array, value: Array, mask: Array, is_causal: bool, scale: Any, rate: Any
) -> Array:
    weights = _weigh_all(query, key, mask, is_causal, scale)
    lengths = query.shape[-2], key.shape[-2]
    dropout = ScoreDropout(rate, weights.shape)
    state = dropout.reserve()
    whole = dropout.of_part(state, *map(positions, lengths))(weights) @ value
    if lengths[1] != 0:
        whole = whole * share_of(weights.sum(-1, keepdims=True))
    if (
        any(differs_by_chunk(size) for size in (*whole.shape, *key.shape))
        or not _core.current_tracer().may_choose_by(*lengths)
        or (isinstance(scale, Traced) and not scale._native.weak)
        or any(length < _LONG_SEQUENCE for length in lengths)
    ):
        return whole
    # Nothing computes `whole` now, but it has checked the shapes.
    flash, inputs = FlashAttention(is_causal, scale, dropout), (query, key, value, mask, state)
    result = flash.forward(whole, *(each if each is None else each.detach() for each in inputs))
    return with_rule(result, inputs, flash.gradients)


def _weigh_all(query: Array, key: Array, mask: Array, is_causal: bool, scale: Any) -> Array:
    scores = query @ key.mT * scale
    if key.shape[-2] == 0:
        return scores
    if mask is not None:
        scores = lw.where(mask, scores, -math.inf) if mask.dtype is lw.Bool else scores + mask
    if is_causal:
        rows, columns = (lw.arange(size, dtype=lw.Int32) for size in scores.shape[-2:])
        scores = lw.where(columns <= rows[:, None], scores, -math.inf)
    top = scores.max(-1, keepdims=True).detach()
    return lw.exp(scores - finite_top(top))


@layer
def attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array = None,
    dropout_p: Any = 0.0,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, for a block of queries at a time.

    A mask of bools says which keys each query sees. With `is_causal`, query i sees keys 0 to i.
    With `enable_gqa`, consecutive query heads, on the third axis from the end, share a key head.
    It is PyTorch's `scaled_dot_product_attention`, and never holds the whole matrix of scores.
    """
    require_floats("attention", query=query, key=key, value=value)
    if attn_mask is not None and getattr(attn_mask, "dtype", None) is not lw.Bool:
        require_floats("attention", attn_mask=attn_mask)
    _check_shapes(query, key, value)
    factor = (query.shape[-1] or 1) ** -0.5 if scale is None else scale
    if not enable_gqa:
        return like(_attend(query, key, value, attn_mask, is_causal, factor, dropout_p), query)
    require(min(query.ndim, key.ndim) >= 3, "attention: enable_gqa needs an axis of heads")
    groups = key.shape[-3]
    if value.ndim >= 3 and value.shape[-3] not in (groups, 1, query.shape[-3]):
        groups = math.lcm(groups, value.shape[-3])
        heads = f"{key.shape[-3]} key heads and {value.shape[-3]} value heads"
        fits = groups > 0 and query.shape[-3] % groups == 0
        require(fits, f"attention: {query.shape[-3]} query heads cannot share {heads}")
        key, value = _repeat_heads(key, groups), _repeat_heads(value, groups)
    arrays = [_split_heads(each, groups) for each in (query, key, value, attn_mask)]
    result = _attend(arrays[0], arrays[1], arrays[2], arrays[3], is_causal, factor, dropout_p)
    return like(result.reshape(*result.shape[:-4], query.shape[-3], *result.shape[-2:]), query)
