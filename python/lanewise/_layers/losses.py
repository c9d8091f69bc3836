"""Losses."""

from __future__ import annotations

from typing import Any

import lanewise as lw
from lanewise._arrays.function import Array
from lanewise._layers.activations import log_softmax, shift_to_zero
from lanewise._layers.layer import layer, like, require_arrays, require_floats
from lanewise._layers.linear import take_without_wrapping
from lanewise._operations.primitives import require
from lanewise._values.dtypes import is_floating


def _classes_last(x: Array) -> Array:
    return x.permute(0, *range(2, x.ndim), 1) if x.ndim > 2 else x


def _surprise_at(scores: Array, target: Array) -> Array:
    """`-log_softmax(scores)` at the target alone, whose gradient then needs no sum of its own."""
    shifted = shift_to_zero("cross_entropy", scores, -1)
    dtype = lw.Int32 if scores.shape[-1] < 2**31 else lw.Int64
    is_target = lw.arange(scores.shape[-1], dtype=dtype) == target.astype(dtype)[..., None]
    return lw.log(lw.exp(shifted).sum(-1)) - lw.where(is_target, shifted, 0).sum(-1)


@layer
def cross_entropy(
    logits: Array,
    target: Array,
    weight: Array = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: Any = 0.0,
) -> Array:
    """The loss of `[classes]` or `[batch, classes, ...]` logits against classes or probabilities.

    `reduction` is "mean", "sum" or "none". A class that is out of range is a BoundsError.
    """
    require_floats("cross_entropy", logits=logits)
    require_arrays("cross_entropy", target=target)
    cause = f"cross_entropy: reduction is 'mean', 'sum' or 'none', not {reduction!r}"
    require(reduction in ("mean", "sum", "none"), cause)
    require(0 <= label_smoothing <= 1, "cross_entropy: label_smoothing must be from 0 to 1")
    scores = _classes_last(logits)
    has_classes = not is_floating(target.dtype)
    fits = logits.ndim > 0 and target.shape == (scores.shape[:-1] if has_classes else logits.shape)
    found = f"{target.dtype} {'classes' if has_classes else 'probabilities'} of {target.shape}"
    require(fits, f"cross_entropy: a target of {found} does not suit logits of {logits.shape}")
    classes = scores.shape[-1]
    weight = lw.ones(classes, logits.dtype) if weight is None else weight
    require_floats("cross_entropy", weight=weight)
    require(weight.shape == (classes,), f"cross_entropy: the weight needs the shape ({classes},)")

    surprises = -log_softmax(scores)
    if has_classes:
        counts = target != ignore_index
        shares = lw.where(counts, take_without_wrapping(weight, lw.where(counts, target, 0)), 0)
        losses = lw.where(counts, _surprise_at(scores, target), 0) * shares
        total = shares.sum()
    else:
        losses = (surprises * weight * _classes_last(target)).sum(-1)
        counts, total = True, losses.size
    if label_smoothing:
        spread = lw.where(counts, (surprises * weight).mean(-1), 0)
        losses = (1 - label_smoothing) * losses + label_smoothing * spread
    if reduction == "none":
        return like(losses, logits)
    return like(losses.sum() if reduction == "sum" else losses.sum() / total, logits)
