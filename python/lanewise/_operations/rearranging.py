"""The operations that repeat, pad, cut or turn an array."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from lanewise import _core
from lanewise._arrays.function import Array, Operand, built_in
from lanewise._arrays.manipulation import with_methods
from lanewise._arrays.methods import axis_number
from lanewise._arrays.reductions import Axes
from lanewise._arrays.spellings import axis_or_dim
from lanewise._arrays.tape import is_recorded_by_torch
from lanewise._operations import basics as lw
from lanewise._operations.primitives import (
    along,
    as_array,
    axis_of,
    positions,
    require,
    resized,
    unfilled,
)

_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0 else [value]


def _distinct_axes(name: str, axes: Any, rank: int) -> list[int]:
    numbers = [axis_number(each, rank) for each in _listed(axes)]
    if len(set(numbers)) != len(numbers):
        raise ValueError(f"{name}: {axes} names an axis twice")
    return numbers


# Views.


def flip(x: Array, axis: Axes) -> Array:
    view = with_methods(x)
    axes = range(view.ndim) if axis is None else _distinct_axes("flip", axis, view.ndim)
    if _core.current_tracer() is None and is_recorded_by_torch(view):
        return view.flip(tuple(axes))
    return view[(*(slice(None, None, -1 if at in axes else 1) for at in range(view.ndim)), ...)]


def moveaxis(x: Array, source: int | Sequence[int], destination: int | Sequence[int], /) -> Array:
    """A view in which these axes have those positions, and the others keep their order."""
    view = with_methods(x)
    moved, places = (_distinct_axes("moveaxis", each, view.ndim) for each in (source, destination))
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: {len(moved)} axes cannot go to {len(places)} positions")
    order = [axis for axis in range(view.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return view.permute(order)


def matrix_transpose(x: Array, /) -> Array:
    """`x.mT`."""
    return with_methods(x).mT


def unstack(x: Array, /, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position along an axis, without that axis."""
    view = with_methods(x)
    number = axis_number(axis, view.ndim)
    return tuple(view[(*along(number, at), ...)] for at in range(view.shape[number]))


def split(
    x: Array, /, sections: int | Sequence[int], axis: int = 0, *, dim: int | None = None
) -> list[Array]:
    """Views of that many equal parts, or of the parts between those positions, as in NumPy.

    With `dim`, `sections` is the size of the parts, or of each, as in PyTorch.
    """
    view = with_methods(x)
    number = axis_number(axis_or_dim(axis, dim, 0), view.ndim)
    length = view.shape[number]
    given: Any = sections
    if isinstance(given, Sequence) or getattr(given, "ndim", 0) > 0:
        if dim is not None and (sum(given) != length or any(size < 0 for size in given)):
            raise ValueError(f"split: the sizes {given} do not make up an axis of {length}")
        cuts = list(given) if dim is None else list(itertools.accumulate(given))[:-1]
    elif operator.index(given) < 1 or (dim is None and length % given != 0):
        raise ValueError(f"split: an axis of {length} does not make {given} equal parts")
    elif dim is None:
        cuts = [length // given * at for at in range(1, given)]
    else:
        cuts = list(range(given, length, given))
    bounds = itertools.pairwise([None, *cuts, None])
    return [view[along(number, slice(start, stop))] for start, stop in bounds]


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    """The shape that arrays of these shapes have together."""
    common = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        longest = next((size for size in sizes if size != 1), 1)
        if any(size not in (1, longest) for size in sizes):
            raise ValueError(f"the shapes {', '.join(map(str, shapes))} do not broadcast together")
        common.append(longest)
    return tuple(reversed(common))


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """Read-only views that all have one shape."""
    views = list(map(with_methods, arrays))
    shape = broadcast_shapes(*(each.shape for each in views))
    return tuple(lw.broadcast_to(each, shape) for each in views)


def meshgrid(*arrays: Array, indexing: str = "xy") -> tuple[Array, ...]:
    """Each vector repeated along the axes of the others. Unlike "ij", "xy" swaps two."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = (
        with_methods(each).flatten()[
            tuple(slice(None) if at == axis else None for at in sorted(axes))
        ]
        for each, axis in zip(arrays, axes, strict=True)
    )
    return tuple(map(lw.positive, broadcast_arrays(*lines)))


# Copies.


@built_in
def _roll_one(x: Array, shift: Operand, axis: int | None) -> Array:
    x = as_array(x)
    line = x.flatten() if axis is None else x
    number = axis_of("roll", line, axis or 0)
    length = line.shape[number]
    if length == 0:
        return x.copy()
    tracer = _core.current_tracer()
    moved = tracer.wrap_size(tracer.size(shift)) % length
    rolled = unfilled(line.shape, x.dtype)
    rolled[along(number, slice(moved, None))] = line[along(number, slice(length - moved))]
    rolled[along(number, slice(moved))] = line[along(number, slice(length - moved, None))]
    return rolled.reshape(x.shape)


def roll(x: Array, /, shift: int | Sequence[int], axis: Axes = None) -> Array:
    """Moves elements along axes, or the flattened array. What leaves one end enters the other."""
    shifts, axes = _listed(shift), _listed(axis)
    count = max(len(shifts), len(axes))
    if {len(shifts), len(axes)} - {1, count}:
        raise ValueError(f"roll: {len(shifts)} shifts do not suit {len(axes)} axes")
    for at in range(count):
        x = _roll_one(x, shifts[at % len(shifts)], axes[at % len(axes)])
    return x


@built_in
def tile(x: Operand, repetitions: Sequence[int], /) -> Array:
    """The whole array, repeated that often along each axis."""
    x, counts = as_array(x), _listed(repetitions)
    require(all(count >= 0 for count in counts), f"tile: {repetitions} has a negative count")
    x = x[(None,) * (len(counts) - x.ndim) + (...,)]
    pairs = list(zip([1] * (x.ndim - len(counts)) + counts, x.shape, strict=True))
    spread = lw.broadcast_to(x[(None, slice(None)) * x.ndim], [*itertools.chain(*pairs)])
    return spread.copy().reshape([count * size for count, size in pairs])


@built_in
def repeat_each(x: Operand, count: int, axis: int | None) -> Array:
    x = as_array(x).flatten() if axis is None else as_array(x)
    number = axis_of("repeat", x, axis or 0)
    require(count >= 0, f"repeat: the count {count} is negative")
    length = x.shape[number]
    spread = lw.broadcast_to(x.unsqueeze(number + 1), resized(x.shape, number, length, count))
    return spread.copy().reshape(resized(x.shape, number, length * count))


def _sources(length: Any, first: Any, count: Any, mode: str) -> Array:
    """For that many places of a padded axis, the elements that they repeat."""
    places = positions(count) + first
    if mode == "edge" or length == 1:
        return lw.clip(places, 0, length - 1)
    if mode == "wrap":
        return places % length
    period = 2 * length - (2 if mode == "reflect" else 0)
    folded = places % period
    return lw.where(folded < length, folded, period - int(mode == "symmetric") - folded)


@built_in
def pad(
    x: Array, /, pad_width: object, mode: str = "constant", *, constant_values: Operand = 0
) -> Array:
    """As `numpy.pad`. `pad_width` is an int, `(before, after)`, or such a pair for each axis.

    The mode is "constant", "edge", "reflect", "symmetric" or "wrap".
    """
    x = as_array(x)
    require(mode in _PAD_MODES, f"pad: the mode is one of {', '.join(_PAD_MODES)}, not {mode!r}")
    given = _listed(pad_width)
    pairs = (
        [_listed(each) for each in given] if given and isinstance(given[0], Sequence) else [given]
    )
    fits = len(pairs) in (1, x.ndim) and all(len(pair) in (1, 2) for pair in pairs)
    fits = fits and all(hasattr(each, "__index__") and each >= 0 for pair in pairs for each in pair)
    require(fits, f"pad: {pad_width} is not a width of at least 0 for each side of {x.shape}")
    margins = [(pair[0], pair[-1]) for pair in (pairs * x.ndim)[: x.ndim]]
    sides = list(zip(margins, x.shape, strict=True))
    padded = unfilled([before + size + after for (before, after), size in sides], x.dtype)
    inner = [slice(before, before + size) for (before, _), size in sides]
    padded[tuple(inner)] = x
    for axis, ((before, after), size) in enumerate(sides):
        lines = padded[(*[slice(None)] * (axis + 1), *inner[axis + 1 :])]
        for first, count in ((-before, before), (size, after)):
            if count == 0:
                continue
            part = along(axis, slice(before + first, before + first + count))
            if mode == "constant":
                lines[part] = constant_values
                continue
            require(size > 0, f"pad: the mode {mode!r} cannot extend an empty axis")
            sources = _sources(size, first, count, mode)
            lines[part] = lw.take(lines[along(axis, inner[axis])], sources, axis=axis)
    return padded


def _below_diagonal(name: str, x: Array) -> Array:
    """How far each element of a matrix is."""
    require(x.ndim >= 2, f"{name} needs matrices, not the shape {x.shape}")
    return positions(x.shape[-2])[:, None] - positions(x.shape[-1])


@built_in
def tril(x: Array, /, k: Operand = 0) -> Array:
    """Each matrix with zeros above its diagonal, or above the `k`th diagonal over that."""
    return lw.where(_below_diagonal("tril", as_array(x)) >= -k, x, False)


@built_in
def triu(x: Array, /, k: Operand = 0) -> Array:
    """Each matrix with zeros below its diagonal, or below the `k`th diagonal over that."""
    return lw.where(_below_diagonal("triu", as_array(x)) <= -k, x, False)
