"""The shapes of blocks. The builder's ops take strides and sizes, which are worked out here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lanewise._core import TAKE_FAILURE, Value
from lanewise._reader.constants import constant_int
from lanewise._reader.state import Reader
from lanewise._reader.values import Number, describe, is_number, shape_of
from lanewise._values.errors import CompileIndexError, CompileTypeError, CompileValueError


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def constant_ints(reader: Reader, values: object, role: str) -> list[int]:
    members = values if isinstance(values, tuple) else (values,)
    return [constant_int(reader, each, role) for each in members]


def constant_flag(reader: Reader, value: object, role: str) -> bool:
    return value is not None and bool(constant_int(reader, value, role))


def is_bool(reader: Reader, number: Number) -> bool:
    return reader.build.type_of(number).code == reader.build.type_of(True).code


def axis_of(reader: Reader, axis: object, rank: int) -> int:
    number = constant_int(reader, axis, "an axis")
    if not -rank <= number < rank:
        axes = "one axis" if rank == 1 else f"{rank} axes"
        reader.fail(CompileValueError, f"axis {number} is out of range for a block of {axes}")
    return number % rank


def reshape(reader: Reader, block: Number, shape: Sequence[int]) -> Number:
    """One extent may be -1."""
    count, known = math.prod(shape_of(block)), math.prod(each for each in shape if each != -1)
    extents = [count // max(known, 1) if each == -1 else each for each in shape]
    if list(shape).count(-1) > 1 or min(extents, default=1) < 1 or math.prod(extents) != count:
        cause = f"a block of the shape {shape_of(block)} cannot take the shape {tuple(shape)}"
        reader.fail(CompileValueError, cause)
    return reader.build.reshape(block, extents)


def broadcast_to(reader: Reader, block: Number, shape: Sequence[int]) -> Number:
    old = shape_of(block)
    pairs = zip(reversed(old), reversed(shape), strict=False)
    if len(old) > len(shape) or any(before not in (1, after) for before, after in pairs):
        cause = f"a block of the shape {old} does not broadcast to {tuple(shape)}"
        reader.fail(CompileValueError, cause)
    return reader.build.reshape(reader.build.broadcast(block, old, shape), shape)


def view(reader: Reader, block: Number, first: int, axes: Sequence[tuple[int, int]]) -> Number:
    """Each axis has an extent and a stride."""
    shape, strides = [extent for extent, _ in axes], [stride for _, stride in axes]
    return reader.build.reshape(reader.build.rearrange(block, first, shape, strides), shape)


def permute(reader: Reader, block: Number, order: Sequence[object]) -> Number:
    shape = shape_of(block)
    axes, strides = [axis_of(reader, each, len(shape)) for each in order], strides_of(shape)
    if sorted(axes) != list(range(len(shape))):
        reader.fail(CompileValueError, f"{tuple(order)} is no order of a block's {len(shape)} axes")
    return view(reader, block, 0, [(shape[axis], strides[axis]) for axis in axes])


def sliced(reader: Reader, block: Number, axis: int, part: slice | int) -> Number:
    return subscript(reader, block, (*[slice(None)] * axis, part))


def coordinate(reader: Reader, shape: Sequence[int], axis: int) -> Number:
    """Each element's position along an axis, in a block that broadcasts to the shape."""
    counting = reader.build.arange(0, shape[axis])
    return reader.build.reshape(counting, [shape[axis]] + [1] * (len(shape) - axis - 1))


def pick(reader: Reader, block: Number, axis: int, indices: Number) -> Number:
    """`take_along_axis`, where an index that is out of range gives any element."""
    build, shape = reader.build, shape_of(block)
    lanes: Number = build.reshape(0, [1] * len(shape))
    for other, stride in enumerate(strides_of(shape)):
        position = indices if other == axis else coordinate(reader, shape, other)
        lanes = build.apply("add", lanes, build.apply("mul", position, stride))
    return build.reshape(build.take_lanes(block, lanes), shape_of(lanes))


def checked_indices(reader: Reader, indices: object, length: int) -> Number:
    """Negative ones count from the end."""
    build = reader.build
    given = reader.number(indices, "an index")
    is_within = build.apply(
        "and", build.apply("le", -length, given), build.apply("lt", given, length)
    )
    whole = build.to_index(given, "an index")
    reader.require(build.reduce_block("block_min", is_within), TAKE_FAILURE)
    return build.where(build.apply("lt", whole, 0), build.apply("add", whole, length), whole)


def take(reader: Reader, block: Number, axis: int, indices: object) -> Number:
    """The axes of the indices take the place of that one."""
    shape = shape_of(block)
    lanes = checked_indices(reader, indices, shape[axis])
    line = reshape(reader, lanes, [-1] + [1] * (len(shape) - axis - 1))
    extents = [*shape[:axis], *shape_of(lanes), *shape[axis + 1 :]]
    return reader.build.reshape(pick(reader, block, axis, line), extents)


def _spell_out(reader: Reader, items: tuple[Any, ...], rank: int) -> list[Any]:
    """With a slice for each axis that is not named."""
    named = sum(each is not None and each is not ... for each in items)
    gaps = [at for at, each in enumerate(items) if each is ...]
    if named > rank or len(gaps) > 1:
        cause = f"a block of {rank} {'axis' if rank == 1 else 'axes'} is given too many indices"
        reader.fail(CompileIndexError, cause)
    at = gaps[0] if gaps else len(items)
    return [*items[:at], *[slice(None)] * (rank - named), *items[at + 1 :]]


def _positions(reader: Reader, item: slice, extent: int) -> range:
    parts = (item.start, item.stop, item.step)
    bounds = [None if n is None else constant_int(reader, n, "a slice's bound") for n in parts]
    if bounds[2] == 0:
        reader.fail(CompileValueError, "a slice's step cannot be zero")
    if not (positions := range(extent)[slice(*bounds)]):
        reader.fail(CompileIndexError, f"this slice of an axis of {extent} has no elements")
    return positions


def subscript(reader: Reader, block: Number, index: object) -> Number:
    """As NumPy's, with at most one index that is a block or is known only at run time."""
    shape, first = shape_of(block), 0
    remaining = iter(zip(shape, strides_of(shape), strict=True))
    axes: list[tuple[int, int]] = []
    taken: list[tuple[int, Value]] = []
    items = _spell_out(reader, index if isinstance(index, tuple) else (index,), len(shape))
    for item in items:
        extent, stride = (1, 0) if item is None else next(remaining)
        if is_number(item) and is_bool(reader, item):
            reader.fail(CompileTypeError, "a mask cannot index a block", "Choose with lw.where.")
        if isinstance(item, Value):
            taken.append((len(axes), item))
        if item is None or isinstance(item, Value):
            axes.append((extent, stride))
        elif isinstance(item, slice):
            positions = _positions(reader, item, extent)
            first += positions[0] * stride
            axes.append((len(positions), positions.step * stride if positions[1:] else 0))
        elif -extent <= (position := constant_int(reader, item, "a block's index")) < extent:
            first += position % extent * stride
        else:
            reader.fail(
                CompileIndexError, f"index {position} is out of range for an axis of {extent}"
            )
    # NumPy would move a block's axes to the front, if an int stood apart from it.
    if len(taken) > 1 or any(each.shape and sum(map(is_number, items)) > 1 for _, each in taken):
        cause = "an index that is known only at run time stands beside another"
        reader.fail(CompileTypeError, cause, "Index one axis at a time, as in x[i][j].")
    result = view(reader, block, first, axes)
    return take(reader, result, *taken[0]) if taken else result


def along_axis(reader: Reader, op: str, block: Number, axis: int) -> Number:
    """A reduction keeps the axis, with one element."""
    shape = list(shape_of(block))
    result = reader.build.along_axis(op, block, shape[axis], math.prod(shape[axis + 1 :]))
    shape[axis] = shape[axis] if op == "prefix_sum" else 1
    return reader.build.reshape(result, shape)


def _factor(reader: Reader, value: object) -> Value:
    if isinstance(value, Value) and value.shape:
        return value
    is_matrix = isinstance(value, Value) and value.type.is_matrix
    mend = "Multiply 8x8 matrices with lw.simdgroup_mac." if is_matrix else ""
    reader.fail(CompileTypeError, f"a matrix product takes blocks, not {describe(value)}", mend)


def dot(reader: Reader, a: object, b: object, acc: object = None) -> Number:
    """As NumPy's `matmul`: it takes vectors, and batches that broadcast."""
    build, left, right = reader.build, _factor(reader, a), _factor(reader, b)
    if is_bool(reader, left) and is_bool(reader, right):
        is_met = build.apply("ne", dot(reader, build.apply("add", left, 0), right), 0)
        return is_met if acc is None else build.apply("add", reader.number(acc, "acc"), is_met)
    *left_batch, rows, depth = (1, *left.shape) if len(left.shape) == 1 else left.shape
    *right_batch, other, columns = (*right.shape, 1) if len(right.shape) == 1 else right.shape
    if depth != other:
        cause = f"blocks of the shapes {left.shape} and {right.shape} cannot be multiplied"
        reader.fail(CompileValueError, f"{cause}: the depths {depth} and {other} differ")
    left_matrices = build.reshape(left, [*left_batch, rows, depth])
    right_matrices = build.reshape(right, [*right_batch, depth, columns])
    batch = build.common_shape(
        [broadcast_to(reader, 0, each) for each in (left_batch, right_batch)]
    )
    shape = [*batch, *[rows] * (len(left.shape) > 1), *[columns] * (len(right.shape) > 1)]
    start = broadcast_to(reader, 0 if acc is None else reader.number(acc, "acc"), shape)
    factors = [
        broadcast_to(reader, left_matrices, [*batch, rows, depth]),
        broadcast_to(reader, right_matrices, [*batch, depth, columns]),
    ]
    if math.prod(shape) > 1:
        return build.reshape(build.dot([start, *factors], [rows, depth, columns]), shape)
    terms = build.apply("mul", *(build.reshape(each, [depth]) for each in factors))
    return build.apply("add", start, build.reduce_block("block_sum", terms))
