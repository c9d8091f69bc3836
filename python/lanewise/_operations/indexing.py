"""Subscripts that hold arrays or masks.

Ints and slices make a view first, in which the axes that arrays index are neighbours.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise._arrays.function import Array, Operand, built_in
from lanewise._arrays.methods import is_array_index
from lanewise._arrays.tensor import host_array
from lanewise._operations import basics as lw
from lanewise._operations.primitives import resized
from lanewise._operations.rearranging import broadcast_shapes
from lanewise._operations.scatters import put_in_order
from lanewise._operations.selection import nonzero, refuse_in_trace
from lanewise._values.containers import is_array
from lanewise._values.dtypes import as_dtype, is_integer

_WHOLE = slice(None)
_as_subscript = functools.partial(built_in, name="subscript")


def _merge_axes(view: Array, indices: Sequence[Array], axis: int) -> tuple[Array, Array, Array]:
    """The view with those axes as one, the positions along that, and whether each is in range."""
    sizes = view.shape[axis : axis + len(indices)]
    try:
        broadcast_shapes(*(each.shape for each in indices))
    except ValueError as error:
        raise IndexError(f"as indices, {error}") from None
    flat, is_inside = lw.zeros((), lw.Int64), lw.ones((), lw.Bool)
    for index, size in zip(indices, sizes, strict=True):
        wide = index.astype(lw.Int64)
        flat = flat * size + lw.where(wide < 0, wide + size, wide)
        is_inside = is_inside & (index < size) & (wide >= -size)
    merged = (*view.shape[:axis], math.prod(sizes), *view.shape[axis + len(indices) :])
    return view.reshape(merged), flat, is_inside


@_as_subscript
def _gather(view: Array, indices: Sequence[Array], axis: int) -> Array:
    if len(indices) == 1:
        return lw.take(view, indices[0], axis=axis)
    lines, flat, is_inside = _merge_axes(view, indices, axis)
    return lw.take(lines, lw.where(is_inside, flat, lines.shape[axis]), axis=axis)


@_as_subscript
def _put(view: Array, indices: Sequence[Array], axis: int, value: Operand, adds: bool) -> None:
    lines, flat, is_inside = _merge_axes(view, indices, axis)
    # If one index is out of range, the first store fails, and so nothing is written.
    flat = lw.where(is_inside.all(), flat, lines.shape[axis])
    values = lw.zeros(resized(lines.shape, axis, *flat.shape), view.dtype)
    values[...] = value
    places = flat.reshape(resized((1,) * lines.ndim, axis, flat.size))
    put_in_order(lines, places, values.reshape(resized(lines.shape, axis, flat.size)), axis, adds)


@_as_subscript
def _fill(view: Array, mask: Array, axis: int, value: Operand) -> None:
    spread = mask[(..., *[None] * (view.ndim - axis - mask.ndim))]
    view[...] = lw.where(spread, lw.full((), value, view.dtype), view)


def _as_index(item: Any) -> Any:
    """A list, or a bool, becomes an array."""
    if isinstance(item, bool | np.bool_ | Sequence) and is_array_index(item):
        item = np.asarray(item) if np.size(item) else np.zeros(np.shape(item), np.int64)
        if item.dtype == bool:
            return _ConstantMask(item)
    if is_array_index(item):
        dtype = as_dtype(item.dtype) if getattr(item.dtype, "kind", "i") in "biu" else None
        if dtype is None or not (dtype is lw.Bool or is_integer(dtype)):
            raise IndexError(f"an array of indices holds integers or bools, not {item.dtype}")
    return item


class _ConstantMask:
    """One that Python knows even in a trace."""

    dtype = lw.Bool

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self.array, self.shape, self.ndim = array, array.shape, array.ndim


def _is_mask(item: Any) -> bool:
    return hasattr(item, "dtype") and as_dtype(item.dtype) is lw.Bool


def _axes_of(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


def _split(x: Array, key: object, takes_ints_first: bool) -> tuple[Array, list[Any], int]:
    """The view, the arrays of the subscript, and the first of the view's axes that they index."""
    items = [_as_index(each) for each in (key if isinstance(key, tuple) else (key,))]
    spare = x.ndim - sum(map(_axes_of, items))
    if spare < 0:
        raise IndexError(f"{x.ndim - spare} indices are too many for an array with {x.ndim} axes")
    if sum(item is ... for item in items) > 1:
        raise IndexError("a subscript can have only one ...")
    basic: list[object] = []
    arrays: list[Any] = []
    axes: list[int] = []
    turns: list[int] = []  # The positions in the subscript of all that NumPy takes for arrays.
    for turn, item in enumerate(items):
        rank = sum(each is None or isinstance(each, slice) for each in basic)
        if item is ... or item is None or isinstance(item, slice):
            basic += [_WHOLE] * spare if item is ... else [item]
        elif isinstance(item, _ConstantMask) or is_array_index(item):
            count = _axes_of(item)
            basic += [_WHOLE if count else None] * max(count, 1)
            axes += range(rank, rank + max(count, 1))
            arrays.append(item)
            turns.append(turn)
        else:
            basic.append(item)
            turns += [] if takes_ints_first else [turn]
    view = x if all(each is _WHOLE for each in basic) else x[(*basic, ...)]
    if not arrays:
        return view[None], [np.zeros((), np.int64)], 0
    span = axes if takes_ints_first else turns
    if span[-1] - span[0] == len(span) - 1:
        return view, arrays, axes[0]
    return view.permute(axes + [at for at in range(view.ndim) if at not in axes]), arrays, 0


def _check_mask(view: Array, mask: Any, axis: int) -> None:
    sizes = tuple(view.shape[axis : axis + mask.ndim])
    if tuple(mask.shape) != sizes:
        raise IndexError(f"a mask of shape {tuple(mask.shape)} does not suit axes of {sizes}")


def _as_positions(view: Array, arrays: Sequence[Any], axis: int) -> tuple[Array, ...]:
    found: list[Array] = []
    for item in arrays:
        if not _is_mask(item):
            found.append(item)
            continue
        _check_mask(view, item, axis + len(found))
        if isinstance(item, _ConstantMask):
            found += np.nonzero(np.atleast_1d(item.array))
        else:
            refuse_in_trace("indexing by a mask", "Choose with lw.where(mask, x, y)")
            found += nonzero(item[None] if item.ndim == 0 else item)
    return tuple(found)


def _is_plain(x: Array, key: object) -> bool:
    """The usual subscript needs no view, which would cost more than a small gather."""
    return isinstance(key, lw.Tensor) and is_integer(key.dtype) and x.ndim > 0


def read(x: Array, key: object, takes_ints_first: bool = False) -> Array:
    """`x[key]`. Unlike NumPy, PyTorch applies a subscript's ints before it looks at its arrays."""
    if _is_plain(x, key):
        return lw.take(x, key, 0)
    view, arrays, axis = _split(x, key, takes_ints_first)
    if len(arrays) == 1 and _is_mask(arrays[0]) and arrays[0].ndim > 1 and is_array(arrays[0]):
        _check_mask(view, arrays[0], axis)
        mask = arrays[0].reshape(-1)
        view = view.reshape(*view.shape[:axis], len(mask), *view.shape[axis + arrays[0].ndim :])
        arrays = [mask]
    return _gather(view, _as_positions(view, arrays, axis), axis)


def write(
    x: Array, key: object, value: Any, takes_ints_first: bool = False, adds: bool = False
) -> None:
    """`x[key] = value`, where the last of the indices that collide wins, or `np.add.at`."""
    view, arrays, axis = (x, [key], 0) if _is_plain(x, key) else _split(x, key, takes_ints_first)
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and is_array(x)):
        value = host_array(value, x.dtype)
    mask = arrays[0]
    is_lone_mask = len(arrays) == 1 and _is_mask(mask) and not isinstance(mask, _ConstantMask)
    if is_lone_mask and not adds and getattr(value, "ndim", 0) == 0:
        _check_mask(view, mask, axis)
        _fill(view, mask, axis, value)
    else:
        _put(view, _as_positions(view, arrays, axis), axis, value, adds)
