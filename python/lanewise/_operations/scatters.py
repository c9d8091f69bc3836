"""Gathers and scatters along one axis."""

from __future__ import annotations

from lanewise import _core
from lanewise._arrays.function import Array, Operand, built_in
from lanewise._operations import basics as lw
from lanewise._operations.primitives import (
    along,
    as_array,
    axis_of,
    put_along,
    require,
    require_indices,
    resized,
    steps,
    take_along,
    widened,
)


@built_in
def take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    x = as_array(x)
    return take_along(x, as_array(indices), axis_of("take_along_axis", x, axis))


def put_in_order(target: Array, indices: Array, values: Array, axis: int, adds: bool) -> None:
    """The indices and the values have one length along the axis, and broadcast along the others."""
    for step in steps(indices.shape[axis]):
        place, value = (each[along(axis, step)].unsqueeze(axis) for each in (indices, values))
        put_along(target, place, take_along(target, place, axis) + value if adds else value, axis)


def _scatter(name: str, x: Array, dim: int, index: Array, src: Operand) -> Array:
    x, index = as_array(x), as_array(index)
    axis = axis_of(name, x, dim)
    require_indices(name, index)
    values = _core.current_tracer().array(src)
    values = lw.full(index.shape, src, x.dtype) if values.ndim == 0 else values
    fits = x.ndim == index.ndim == values.ndim and all(
        size <= values.shape[at] and (at == axis or size <= x.shape[at])
        for at, size in enumerate(index.shape)
    )
    shapes = f"an array of {x.shape} and values of {values.shape}"
    require(fits, f"{name}: indices of shape {index.shape} do not fit within {shapes}")
    require(values.dtype is x.dtype, f"{name}: the values are {values.dtype}, not {x.dtype}")
    result, used = widened(x).copy(), tuple(map(slice, index.shape))
    lines = result[resized(used, axis, slice(None))]
    put_in_order(lines, index, widened(values[used]), axis, adds=name == "scatter_add")
    return result.astype(x.dtype, copy=False)


@built_in
def scatter(x: Array, /, dim: int, index: Array, src: Operand) -> Array:
    """A copy of `x` with each of `src` stored in its line along `dim`, where `index` says.

    It undoes `take_along_axis`, as in PyTorch. Where indices collide, the last wins.
    """
    return _scatter("scatter", x, dim, index, src)


@built_in
def scatter_add(x: Array, /, dim: int, index: Array, src: Operand) -> Array:
    """As `scatter`, but it adds. Values that collide add up in order, alike on every run."""
    return _scatter("scatter_add", x, dim, index, src)


@built_in
def index_add(x: Array, /, dim: int, index: Array, source: Array) -> Array:
    """A copy of `x` with each slice of `source` added to the one along `dim` that `index` names."""
    x, index, source = map(as_array, (x, index, source))
    axis = axis_of("index_add", x, dim)
    require_indices("index_add", index)
    fits = index.ndim == 1 and source.shape == resized(x.shape, axis, index.size)
    shapes = f"{source.shape} and indices of {index.shape} do not suit {x.shape}"
    require(fits, f"index_add: a source of shape {shapes}")
    require(source.dtype is x.dtype, f"index_add: the source is {source.dtype}, not {x.dtype}")
    result = widened(x).copy()
    places = index.reshape(resized((1,) * x.ndim, axis, index.size))
    put_in_order(result, places, widened(source), axis, adds=True)
    return result.astype(x.dtype, copy=False)
