"""Making blocks, and moving their elements about."""

from __future__ import annotations

import math
from typing import Any

from lanewise._core import TAKE_FAILURE
from lanewise._reader import blocks
from lanewise._reader.values import describe
from lanewise._values.errors import CompileValueError
from lanewise.compat.triton.language import _types as types
from lanewise.compat.triton.language._arithmetic import where
from lanewise.compat.triton.language._casts import convert, literal, type_from
from lanewise.compat.triton.language._reading import build, reader, refuse
from lanewise.compat.triton.language._tensor import Facts, Ramp, known, tensor, to_tensor
from lanewise.compat.triton.language._types import int32, int64


def constant_int(value: Any, role: str) -> int:
    number = known(value)
    if not isinstance(number, int):
        mend = "Annotate the parameters and variables behind it with tl.constexpr."
        refuse(f"{role} must be a constexpr int, not {describe(value)}", mend)
    return int(number)


def constant_ints(values: Any, role: str) -> tuple[int, ...]:
    """Of a number, a tuple, or a tuple that holds one, as `*shape` may."""
    while isinstance(values, tuple) and len(values) == 1 and isinstance(values[0], tuple):
        values = values[0]
    members = values if isinstance(values, tuple) else (values,)
    return tuple(constant_int(each, role) for each in members)


def block_shape(extents: Any) -> tuple[int, ...]:
    shape = constant_ints(extents, "a block's extent")
    if any(each < 1 or each & each - 1 for each in shape):
        refuse(
            f"a block's extents must be powers of two, not {list(shape)}", kind=CompileValueError
        )
    if math.prod(shape) > types.TRITON_MAX_TENSOR_NUMEL:
        cause = f"a block has at most {types.TRITON_MAX_TENSOR_NUMEL} elements, not {list(shape)}"
        refuse(cause, kind=CompileValueError)
    return shape


def axis_of(axis: Any, rank: int) -> int:
    return blocks.axis_of(reader(), constant_int(axis, "an axis"), rank)


def _position(op: str, axis: Any, least: int) -> Any:
    if (number := constant_int(axis, "the axis")) not in (0, 1, 2):
        raise ValueError(f"the axis must be 0, 1 or 2, not {number}")
    return tensor(build().query(op, (), [number]), int32, Facts(least, 2**31 - 2 + least))


def program_id(axis: Any) -> Any:
    return _position("program_id", axis, 0)


def num_programs(axis: Any) -> Any:
    return _position("num_groups", axis, 1)


def arange(start: Any, end: Any) -> Any:
    first, stop = (constant_int(each, "a bound of arange") for each in (start, end))
    if not types.holds(int32, first, stop - 1):
        raise ValueError(f"the range from {first} to {stop} does not fit in int32")
    return tensor(first, int32)._along(Ramp(0, 1), block_shape(stop - first))


def broadcast_to(input: Any, *shape: Any) -> Any:
    x, extents = to_tensor(input), block_shape(shape)
    if x.shape == extents:
        return x
    return x._rearranged(lambda raw: blocks.broadcast_to(reader(), raw, extents))


def broadcast(input: Any, other: Any) -> Any:
    return broadcast_all(input, other)


def broadcast_all(*values: Any) -> tuple[Any, ...]:
    members = [to_tensor(each) for each in values]
    shape = tuple(build().common_shape([each._spread()._raw for each in members]))
    return tuple(broadcast_to(each, shape) for each in members)


def full(shape: Any, value: Any, dtype: Any) -> Any:
    kind = type_from(dtype)
    is_literal = isinstance(value, bool | int | float) and not kind.is_ptr()
    return broadcast_to(literal(value, kind) if is_literal else item(convert(value, kind)), shape)


def zeros(shape: Any, dtype: Any) -> Any:
    return full(shape, 0, dtype)


def zeros_like(input: Any) -> Any:
    return zeros(to_tensor(input).shape, to_tensor(input).dtype)


def reshape(input: Any, *shape: Any, can_reorder: bool = False) -> Any:
    x, extents = to_tensor(input), block_shape(shape)
    if x._ramp and math.prod(extents) == x.numel == max(extents, default=0):
        return x._along(Ramp(extents.index(x.numel), x._ramp.step), extents)
    return x._rearranged(lambda raw: blocks.reshape(reader(), raw, extents))


def view(input: Any, *shape: Any) -> Any:
    return reshape(input, *shape)


def item(input: Any) -> Any:
    return reshape(input, ())


def ravel(x: Any, can_reorder: bool = False) -> Any:
    return reshape(x, to_tensor(x).numel)


def expand_dims(input: Any, axis: Any) -> Any:
    shape, given = list(to_tensor(input).shape), constant_ints(axis, "an axis")
    axes = {axis_of(each, len(shape) + len(given)) for each in given}
    if len(axes) < len(given):
        raise ValueError(f"{given} names an axis twice")
    for each in sorted(axes):
        shape.insert(each, 1)
    return reshape(input, tuple(shape))


def unsqueeze(x: Any, dim: Any) -> Any:
    return expand_dims(x, dim)


def squeeze(x: Any, dim: Any) -> Any:
    axis = axis_of(dim, len(x.shape))
    return reshape(x, x.shape[:axis] + x.shape[axis + 1 :])


def subscript(x: Any, index: Any) -> Any:
    items = index if isinstance(index, tuple) else (index,)
    if any(
        each is not None and not (type(each) is slice and each == slice(None)) for each in items
    ):
        refuse(
            "a block takes only : and None as indices", "Pick elements with tl.where or tl.gather."
        )
    for axis, each in enumerate(items):
        x = expand_dims(x, axis) if each is None else x
    return x


def permute(input: Any, *dims: Any) -> Any:
    order = constant_ints(dims, "an axis")
    return to_tensor(input)._rearranged(lambda raw: blocks.permute(reader(), raw, order))


def trans(input: Any, *dims: Any) -> Any:
    rank = len(to_tensor(input).shape)
    if not dims and rank < 2:
        raise ValueError(f"it needs a block of at least two axes, not {rank}")
    return permute(input, *(dims or (*range(rank - 2), rank - 1, rank - 2)))


def sliced(x: Any, axis: int, part: slice | int) -> Any:
    return x._rearranged(lambda raw: blocks.sliced(reader(), raw, axis, part))


def flip(x: Any, dim: Any = None) -> Any:
    return sliced(x, axis_of(-1 if dim is None else dim, len(x.shape)), slice(None, None, -1))


def position_along(shape: tuple[int, ...], axis: int) -> Any:
    """It broadcasts to the shape."""
    return reshape(arange(0, shape[axis]), (shape[axis], *[1] * (len(shape) - axis - 1)))


def join(a: Any, b: Any) -> Any:
    first, second = (expand_dims(each, -1) for each in broadcast_all(a, b))
    if first.dtype is not second.dtype:
        raise TypeError(f"it needs two blocks of one type, not {first.dtype} and {second.dtype}")
    return where(arange(0, 2) == 0, first, second)


def split(a: Any) -> Any:
    if to_tensor(a).shape[-1:] != (2,):
        raise ValueError(f"the last axis of {describe(a)} must have two elements")
    return tuple(sliced(a, len(a.shape) - 1, side) for side in (0, 1))


def interleave(a: Any, b: Any) -> Any:
    pairs = join(a, b)
    return reshape(pairs, (*pairs.shape[:-2], math.prod(pairs.shape[-2:])))


def cat(input: Any, other: Any, can_reorder: bool = False, dim: Any = 0) -> Any:
    if input.shape != other.shape or input.dtype is not other.dtype:
        raise ValueError(f"it needs two blocks that are alike, not {input} and {other}")
    axis, shape = axis_of(dim, len(input.shape)), list(input.shape)
    first, second = expand_dims(input, axis), expand_dims(other, axis)
    both = where(position_along((2, *shape[axis:]), 0) == 0, first, second)
    shape[axis] *= 2
    return reshape(both, tuple(shape))


def gather(src: Any, index: Any, axis: Any) -> Any:
    number = axis_of(axis, len(src.shape))
    others = [each.shape[:number] + each.shape[number + 1 :] for each in (src, index)]
    if not index.dtype.is_int() or len(index.shape) != len(src.shape) or others[0] != others[1]:
        raise ValueError(f"{index} cannot index {src} along axis {number}")
    lanes, own = convert(index, int64)._exact(), build()
    is_within = own.apply(
        "and", own.apply("le", 0, lanes), own.apply("lt", lanes, src.shape[number])
    )
    reader().require(own.reduce_block("block_min", is_within), TAKE_FAILURE)
    return src._rearranged(lambda raw: blocks.pick(reader(), raw, number, lanes))
