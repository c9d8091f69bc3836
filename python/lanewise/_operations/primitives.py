"""What the operations of this package are made of, beside the public ones. All need a trace."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lanewise import _core
from lanewise._arrays.function import Array
from lanewise._arrays.reductions import axis_argument
from lanewise._operations import basics as lw
from lanewise._values.dtypes import DType, is_floating, is_integer
from lanewise._values.errors import CompileTypeError, CompileValueError


def require(condition: object, cause: str) -> None:
    if not condition:
        _core.current_tracer().fail(CompileValueError, cause)


def require_indices(name: str, indices: Array) -> None:
    if not is_integer(indices.dtype):
        cause = f"{name} needs integer indices, not {indices.dtype}"
        _core.current_tracer().fail(CompileTypeError, cause)


def as_array(x: object) -> Array:
    """A number becomes an array of its default type."""
    array = _core.current_tracer().array(x)
    if not array._native.weak:
        return array
    return array.astype(lw.Float32 if is_floating(array.dtype) else array.dtype)


def axis_of(name: str, x: Array, axis: object) -> int:
    """Counted from the start."""
    number = axis_argument(axis)
    require(-x.ndim <= number < x.ndim, f"{name}: the shape {x.shape} has no axis {number}")
    return int(number % x.ndim)


def along(axis: int, index: object) -> tuple[object, ...]:
    """A subscript that names one axis."""
    return (*[slice(None)] * axis, index)


def resized(shape: tuple[Any, ...], axis: int, *sizes: object) -> tuple[Any, ...]:
    """With these in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def widened(x: Array) -> Array:
    """Narrow floats as Float32, in which they are computed."""
    return x.astype(lw.Float32) if is_floating(x.dtype) and x.itemsize < 4 else x


def is_at_least(size: Any, least: Any) -> bool:
    """For a choice that affects only speed. It is false where no choice may be made."""
    return bool(_core.current_tracer().may_choose_by(size, least) and size >= least)


def positions(length: Any, dtype: DType = lw.Int64) -> Array:
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().arange(tracer.size(length))).astype(dtype)


def unfilled(shape: object, dtype: DType) -> Array:
    """Each element must be assigned before it is read."""
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().unfilled(tracer.shape(shape), dtype._code))


def bitcast(x: Array, dtype: DType) -> Array:
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().bitcast(x._value, dtype._code))


def take_along(x: Array, indices: Array, axis: int) -> Array:
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().take_along(x._value, indices._value, axis))


def put_along(target: Array, indices: Array, value: object, axis: int) -> None:
    """Stores one element in each line. `indices` and `value` have length 1 along the axis."""
    _core.current_tracer().assign(target, value, (axis, indices))


def steps(count: Any) -> Iterator[Any]:
    """A loop in the kernel, from 0. Nothing checks the indices that it makes."""
    builder: Any = _core.current_tracer().builder
    builder.begin_trust()
    try:
        for step, _ in lw.chunks(0, count):
            yield step
    finally:
        tracer = _core.current_tracer()
        if tracer is not None and tracer.builder is builder:  # An error may have ended the trace.
            builder.end_trust()
