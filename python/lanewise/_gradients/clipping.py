"""Limits gradients in place, before an optimizer's step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lanewise import _core
from lanewise._arrays import tape
from lanewise._arrays.creation import zeros
from lanewise._arrays.elementwise import SHARED, clip, minimum
from lanewise._arrays.function import Array, Operand, built_in, elementwise
from lanewise._arrays.tensor import Tensor
from lanewise._values.dtypes import Float32, Float64


def _gradients_in(tensors: object, limit: Any, name: str, are_gradients: bool) -> list[Tensor]:
    tape.refuse_in_trace(name)
    found = tape.tensors_in(list(tensors) if isinstance(tensors, Iterator) else tensors)
    if not found or not all(map(tape.is_tensor, found)):
        tape.refuse(
            f"{name} needs at least one of Lanewise's Tensors, and no other library's array"
        )
    if not limit >= 0:
        tape.refuse(f"the limit of {name} must be at least 0, not {limit!r:.40}")
    found = list({id(each): each for each in found}.values())
    if are_gradients:
        return found
    if any(each.requires_grad and not _core.is_leaf(each) for each in found):
        tape.refuse(f"{name} got a tensor that is computed from another, and so has no .grad")
    if not any(each.requires_grad for each in found):
        mend = "For gradients as lw.grad gives them, pass are_gradients=True."
        tape.refuse(f"{name} got no parameter that requires a gradient", mend)
    return [each.grad for each in found if each.grad is not None]


@built_in
def _add_squares(total: Array, gradient: Array) -> None:
    wide = gradient.astype(total.dtype)
    total += (wide * wide).sum()


@elementwise
def _shrink(gradient: Array, norm: Array, limit: Operand) -> None:
    gradient *= minimum(limit / (norm + 1e-6), 1)


def clip_grad_norm(parameters: object, max_norm: float, *, are_gradients: bool = False) -> Tensor:
    """Scales each `.grad`, so that all together have at most that Euclidean norm.

    It gives the norm from before. With `are_gradients`, the tensors are the gradients themselves,
    as `lw.grad` gives them.
    """
    gradients = _gradients_in(parameters, max_norm, "clip_grad_norm", are_gradients)
    dtype = Float64 if any(each.dtype is Float64 for each in gradients) else Float32
    total = zeros((), dtype, gradients[0].device if gradients else None)
    with tape.recording(False):
        for gradient in gradients:
            _add_squares(total, gradient.reshape(-1))
        norm: Tensor = SHARED["sqrt"](total)
        for gradient in gradients:
            _shrink(gradient, norm, float(max_norm))
    return norm


@elementwise
def _clamp(gradient: Array, limit: Operand) -> None:
    gradient[...] = clip(gradient, -limit, limit)


def clip_grad_value(parameters: object, clip_value: float, *, are_gradients: bool = False) -> None:
    """Clips each element of each gradient to that size. It finds them as `clip_grad_norm` does."""
    with tape.recording(False):
        for gradient in _gradients_in(parameters, clip_value, "clip_grad_value", are_gradients):
            _clamp(gradient, float(clip_value))
