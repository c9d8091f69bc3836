"""The operations that move elements, or only name them differently."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise import _core
from lanewise._arrays.function import Array, Operand, built_in
from lanewise._arrays.reductions import Axes, axis_argument
from lanewise._arrays.spellings import axis_or_dim
from lanewise._arrays.tape import is_recorded_by_torch
from lanewise._arrays.tensor import as_shape
from lanewise._values.errors import CompileTypeError, CompileValueError

_MOST_JOINED = 32  # More are joined in rounds, as the sums of their lengths would grow long.


def _members(arrays: Sequence[Array], name: str) -> list[Any]:
    tracer = _core.current_tracer()
    if not isinstance(arrays, tuple | list):
        tracer.fail(CompileTypeError, f"{name} needs a tuple or a list of arrays")
    return [tracer.array(each) for each in arrays]


@built_in
def _concat(arrays: Sequence[Array], axis: int | None) -> Array:
    tracer = _core.current_tracer()
    members = _members(arrays, "concat")
    values = [tracer.value(each.flatten() if axis is None else each) for each in members]
    return tracer.wrap(tracer.locate().concat(values, 0 if axis is None else axis_argument(axis)))


def concat(arrays: Sequence[Array], /, axis: int | None = 0, *, dim: int | None = None) -> Array:
    """The arrays, joined along an axis. With None, they are flattened first."""
    axis = axis_or_dim(axis, dim, 0)
    while isinstance(arrays, tuple | list) and len(arrays) > _MOST_JOINED:
        starts = range(0, len(arrays), _MOST_JOINED)
        arrays = [_joined_in_memory(arrays[at : at + _MOST_JOINED], axis) for at in starts]
    return _concat(arrays, axis)


def _joined_in_memory(arrays: Sequence[Array], axis: int | None) -> Array:
    joined = _concat(arrays, axis)
    return joined if _core.current_tracer() is None else joined._like(joined._stored()._native)


@built_in
def stack(arrays: Sequence[Array], /, axis: int = 0, *, dim: int | None = None) -> Array:
    """Arrays of one shape, joined along a new axis."""
    members, axis = _members(arrays, "stack"), axis_or_dim(axis, dim, 0)
    for member in members:
        if member.shape != members[0].shape:
            cause = f"stack: the shapes {members[0].shape} and {member.shape} differ"
            _core.current_tracer().fail(CompileValueError, cause)
    return concat([each.unsqueeze(axis) for each in members], axis)


@built_in
def take(
    x: Operand, indices: Operand, /, axis: int | None = None, *, dim: int | None = None
) -> Array:
    """The elements at integer positions along an axis, or of the flattened array without one.

    A negative position counts from the end. One that is out of range is a BoundsError.
    """
    tracer, axis = _core.current_tracer(), axis_or_dim(axis, dim)
    source = tracer.value(tracer.array(x).flatten() if axis is None else x)
    number = 0 if axis is None else axis_argument(axis)
    return tracer.wrap(tracer.locate().take(source, tracer.value(indices), number))


def _viewable(x: Array) -> Any:
    tracer = _core.current_tracer()
    if tracer is not None:
        return tracer.array(x)
    return x if isinstance(x, _core.Tensor) else _core.share_array(x, _core.current_device())


def _is_torchs_to_make(x: Array) -> bool:
    """A view that is to have PyTorch's gradient must be PyTorch's own."""
    return _core.current_tracer() is None and is_recorded_by_torch(x)


def with_methods(x: Array) -> Any:
    """The same memory, as an array that has a Tensor's methods for views."""
    return x if _is_torchs_to_make(x) else _viewable(x)


def _reshaped(x: Array, view: Array) -> Array:
    return x.reshape(view.shape) if _is_torchs_to_make(x) else view


def broadcast_to(x: Array, /, shape: Sequence[int]) -> Array:
    """A read-only view that repeats `x` along new axes, and along those of size 1."""
    view = _viewable(x)
    view = view._broadcast_to(as_shape(shape) if isinstance(view, _core.Tensor) else shape)
    return x.broadcast_to(view.shape) if _is_torchs_to_make(x) else view


def reshape(x: Array, /, shape: Sequence[int]) -> Array:
    """`x.reshape(shape)`."""
    return _reshaped(x, _viewable(x).reshape(shape))


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    """`x.permute(axes)`."""
    view = _viewable(x).permute(axes)
    return x.permute(tuple(axes)) if _is_torchs_to_make(x) else view


def expand_dims(x: Array, /, axis: int = 0, *, dim: int | None = None) -> Array:
    """`x.unsqueeze(axis)`."""
    return _reshaped(x, _viewable(x).unsqueeze(axis_or_dim(axis, dim, 0)))


def squeeze(x: Array, /, axis: Axes = None, *, dim: Axes = None) -> Array:
    """`x.squeeze(axis)`."""
    return _reshaped(x, _viewable(x).squeeze(axis, dim=dim))
