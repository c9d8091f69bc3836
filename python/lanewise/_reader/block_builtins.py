"""The functions and methods of arrays that a kernel may use on blocks."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from lanewise._arrays import (
    block_language,
    creation,
    language,
    manipulation,
    reductions,
)
from lanewise._core import Value
from lanewise._reader import blocks, calls
from lanewise._reader.blocks import axis_of, constant_flag, constant_ints
from lanewise._reader.calls import Builtin, elements_of
from lanewise._reader.lanewise_builtins import cast
from lanewise._reader.operators import apply
from lanewise._reader.state import Reader
from lanewise._reader.values import Keywords, Method, Number, is_float, is_number, shape_of
from lanewise._values.dtypes import BY_CODE, Float32, Float64
from lanewise._values.errors import CompileTypeError, CompileValueError


def _block(reader: Reader, value: object) -> Number:
    number = reader.number(value, "the operand")
    if reader.build.type_of(number).is_matrix:
        reader.fail_type("the operand", "a block", value)
    return number


def _either(reader: Reader, axis: object, dim: object) -> object:
    if axis is not None and dim is not None:
        reader.fail(CompileTypeError, "give axis= or dim=, but not both")
    return dim if axis is None else axis


# Making blocks.


def _full(reader: Reader, shape: object, value: object, dtype: object = None) -> Number:
    number = _block(reader, value)
    number = number if dtype is None else cast(reader, number, dtype)
    return blocks.broadcast_to(reader, number, constant_ints(reader, shape, "a block's shape"))


def _filled(value: int, reader: Reader, shape: object, dtype: object = None) -> Number:
    return _full(reader, shape, value, Float32 if dtype is None else dtype)


def _full_like(reader: Reader, array: object, value: object, dtype: object = None) -> Number:
    code = reader.build.type_of(_block(reader, array)).code
    if dtype is None and code >= len(BY_CODE):  # A weak block's like is weak too.
        return _full(reader, shape_of(array), apply(reader, "mul", _block(reader, value), 1.0))
    return _full(reader, shape_of(array), value, BY_CODE[code] if dtype is None else dtype)


def _filled_like(value: int, reader: Reader, array: object, dtype: object = None) -> Number:
    return _full_like(reader, array, value, dtype)


# Shapes.


def _reshape(reader: Reader, x: object, /, shape: object, *more: object) -> Number:
    extents = constant_ints(reader, (shape, *more) if more else shape, "a block's shape")
    return blocks.reshape(reader, _block(reader, x), extents)


def _broadcast_to(reader: Reader, x: object, /, shape: object) -> Number:
    return blocks.broadcast_to(reader, _block(reader, x), constant_ints(reader, shape, "a shape"))


def _permute(reader: Reader, x: object, /, axes: object, *more: object) -> Number:
    order = constant_ints(reader, (axes, *more) if more else axes, "an axis")
    return blocks.permute(reader, _block(reader, x), order)


def _transpose(reader: Reader, x: Number, /, first: object, second: object) -> Number:
    order = list(range(len(shape_of(x))))
    a, b = (axis_of(reader, each, len(order)) for each in (first, second))
    order[a], order[b] = b, a
    return blocks.permute(reader, x, order)


def _expand_dims(
    reader: Reader, x: object, /, axis: object = None, *, dim: object = None
) -> Number:
    shape = list(shape_of(x))
    shape.insert(axis_of(reader, _either(reader, axis, dim) or 0, len(shape) + 1), 1)
    return reader.build.reshape(_block(reader, x), shape)


def _axes(reader: Reader, axis: object, rank: int) -> list[int]:
    if axis is None:
        return list(range(rank))
    axes = [axis_of(reader, each, rank) for each in constant_ints(reader, axis, "an axis")]
    if len(set(axes)) < len(axes):
        reader.fail(CompileValueError, f"{axis} names an axis twice")
    return axes


def _without(reader: Reader, block: Number, axes: list[int]) -> Number:
    shape = [extent for axis, extent in enumerate(shape_of(block)) if axis not in axes]
    return blocks.reshape(reader, block, shape)


def _squeeze(reader: Reader, x: object, /, axis: object = None) -> Number:
    axes = _axes(reader, axis, len(shape_of(x)))
    ones = [each for each in axes if axis is not None or shape_of(x)[each] == 1]
    return _without(reader, _block(reader, x), ones)


def _flip(reader: Reader, x: object, axis: object = None) -> Number:
    rank = len(shape_of(x))
    axes = _axes(reader, axis, rank)
    steps = tuple(slice(None, None, -1 if each in axes else 1) for each in range(rank))
    return blocks.subscript(reader, _block(reader, x), steps)


def _concat(reader: Reader, arrays: object, /, axis: object = 0) -> Number:
    parts = [_block(reader, each) for each in elements_of(reader, arrays, "what is joined")]
    if not parts:
        reader.fail(CompileValueError, "there are no blocks to join")
    shapes = [list(shape_of(each)) for each in parts]
    number = axis_of(reader, axis, len(shapes[0]))
    if len({(len(each), *each[:number], *each[number + 1 :]) for each in shapes}) > 1:
        listed = " and ".join(str(tuple(each)) for each in shapes)
        reader.fail(CompileValueError, f"the shapes {listed} may differ only along axis {number}")
    lengths = [each[number] for each in shapes]
    shapes[0][number] = sum(lengths)
    position, result, start = blocks.coordinate(reader, shapes[0], number), None, 0
    for part, length in zip(parts, lengths, strict=True):
        if length > 1:
            part = blocks.pick(reader, part, number, apply(reader, "sub", position, start))
        is_earlier = apply(reader, "lt", position, start)
        result = part if result is None else reader.build.where(is_earlier, result, part)
        start += length
    assert result is not None
    return result


def _stack(reader: Reader, arrays: object, /, axis: object = 0) -> Number:
    parts = elements_of(reader, arrays, "what is stacked")
    if len(shapes := dict.fromkeys(map(shape_of, parts))) > 1:
        listed = " and ".join(map(str, shapes))
        reader.fail(CompileValueError, f"stacked blocks need one shape, not {listed}")
    return _concat(reader, tuple(_expand_dims(reader, each, axis) for each in parts), axis)


def _take(reader: Reader, x: object, indices: object, /, axis: object = None) -> Number:
    block = _block(reader, x) if axis is not None else _reshape(reader, x, -1)
    return blocks.take(reader, block, axis_of(reader, axis or 0, len(shape_of(block))), indices)


def _take_along_axis(reader: Reader, x: object, indices: object, axis: object = -1) -> Number:
    shape = shape_of(x)
    number = axis_of(reader, axis, len(shape))
    if len(shape_of(indices)) != len(shape):
        cause = f"the indices need the block's {len(shape)} axes, not {len(shape_of(indices))}"
        reader.fail(CompileValueError, cause)
    checked = blocks.checked_indices(reader, indices, shape[number])
    return blocks.pick(reader, _block(reader, x), number, checked)


# Reductions. Each takes a block and axes, and keeps those with one element.

_Reduce = Callable[[Reader, Number, list[int]], Number]


def _plain(op: str, reader: Reader, block: Number, axes: list[int]) -> Number:
    if len(axes) == len(shape_of(block)):
        total = reader.build.reduce_block(f"block_{op}", block)
        return reader.build.reshape(total, [1] * len(axes))
    for axis in sorted(axes, reverse=True):
        block = blocks.along_axis(reader, f"axis_{op}", block, axis)
    return block


def _truth(op: str, reader: Reader, block: Number, axes: list[int]) -> Number:
    return _plain(op, reader, apply(reader, "ne", block, 0), axes)


def _mean(reader: Reader, block: Number, axes: list[int]) -> Number:
    count = math.prod(shape_of(block)[axis] for axis in axes)
    if not is_float(block) and not blocks.is_bool(reader, block):  # Their sum could wrap.
        block = cast(reader, block, Float64)
    return apply(reader, "div", _plain("sum", reader, block, axes), count)


def _place_of(op: str, reader: Reader, block: Number, axes: list[int]) -> Number:
    """The first extreme wins, and a NaN beats any number."""
    shape = [extent if axis in axes else 1 for axis, extent in enumerate(shape_of(block))]
    places = reader.build.reshape(reader.build.arange(0, math.prod(shape)), shape)
    is_extreme = apply(reader, "eq", block, _plain(op, reader, block, axes))
    wins = apply(reader, "or", is_extreme, apply(reader, "ne", block, block))
    return _plain("min", reader, reader.build.where(wins, places, math.prod(shape)), axes)


def _reduction(
    name: str,
    reader: Reader,
    x: object,
    /,
    axis: object = None,
    *,
    keepdims: object = None,
    dim: object = None,
    keepdim: object = None,
) -> Number:
    if name in ("max", "min") and dim is not None:
        cause = "with dim=, an array gives values and indices, which a block does not"
        reader.fail(CompileValueError, cause, "Write axis=.")
    reduce, block, named = _REDUCERS[name], _block(reader, x), _either(reader, axis, dim)
    if not shape_of(block):  # A scalar counts as a block of one.
        line = reader.build.reshape(block, [1])
        return reader.build.reshape(reduce(reader, line, _axes(reader, named, 1)), [])
    axes = _axes(reader, named, len(shape_of(block)))
    result = reduce(reader, block, axes)
    keeps = constant_flag(reader, keepdims, "keepdims") or constant_flag(reader, keepdim, "keepdim")
    return result if keeps else _without(reader, result, axes)


_REDUCERS: dict[str, _Reduce] = {
    **{op: partial(_plain, op) for op in ("sum", "max", "min")},
    "argmax": partial(_place_of, "max"),
    "argmin": partial(_place_of, "min"),
    "any": partial(_truth, "max"),
    "all": partial(_truth, "min"),
    "mean": _mean,
}
_REDUCTIONS = {name: Builtin(name, partial(_reduction, name)) for name in _REDUCERS}


def _or_of_several(name: str, reader: Reader, x: object, *others: object, **options: object) -> Any:
    """`lw.max`, `lw.any` and their like also take a tuple, and the extremes take several values."""
    if (
        name in ("max", "min")
        and len(shape_of(x)) > 1
        and list(map(type, others)) == [int]
        and not options
    ):
        cause = f"lw.{name} cannot tell an axis from a value to compare with"
        reader.fail(
            CompileTypeError, cause, f"Write lw.{name}(x, axis=...) or lw.{name}imum(x, ...)."
        )
    if not is_number(x) or (name in ("max", "min") and others and not options):
        return calls.call(reader, getattr(builtins, name), [x, *others], Keywords(options))
    return _REDUCTIONS[name].call(reader, [x, *others], Keywords(options))


def _cumsum(reader: Reader, x: object, axis: object = None, reverse: object = False) -> Number:
    if axis is None and len(shape_of(x)) > 1:  # NumPy would flatten it, and Triton take the first.
        reader.fail(CompileValueError, "lw.cumsum of a block of several axes needs axis=")
    number = axis_of(reader, axis or 0, len(shape_of(x)))
    direction = slice(None, None, -1 if constant_flag(reader, reverse, "reverse") else 1)
    block = blocks.sliced(reader, _block(reader, x), number, direction)
    sums = blocks.along_axis(reader, "prefix_sum", block, number)
    return blocks.sliced(reader, sums, number, direction)


def _algorithm(name: str, reader: Reader, *arguments: object) -> object:
    from lanewise._reader import block_algorithms

    return block_algorithms.BUILDERS[name](reader, *arguments)


_FUNCTIONS: list[tuple[Any, Callable[..., object]]] = [
    (creation.full, _full),
    (creation.full_like, _full_like),
    (creation.zeros, partial(_filled, 0)),
    (creation.ones, partial(_filled, 1)),
    (creation.zeros_like, partial(_filled_like, 0)),
    (creation.ones_like, partial(_filled_like, 1)),
    (manipulation.reshape, _reshape),
    (manipulation.broadcast_to, _broadcast_to),
    (manipulation.permute_dims, _permute),
    (manipulation.expand_dims, _expand_dims),
    (manipulation.squeeze, _squeeze),
    (manipulation.concat, _concat),
    (manipulation.stack, _stack),
    (manipulation.take, _take),
    (reductions.matmul, lambda reader, x1, x2, /: blocks.dot(reader, x1, x2)),
    (block_language.dot, blocks.dot),
    (block_language.flip, _flip),
    (block_language.take_along_axis, _take_along_axis),
    (block_language.cumsum, _cumsum),
    *((getattr(language, op), partial(_or_of_several, op)) for op in ("sum", "max", "min")),
    *((getattr(reductions, op), partial(_or_of_several, op)) for op in ("any", "all")),
]


def _sort(reader: Reader, x: object, axis: object = -1, descending: object = False) -> object:
    return _algorithm("sort", reader, x, axis, descending)


_ALGORITHMS = "reduce associative_scan philox philox_uniform philox_normal".split()

BUILTINS: dict[int, Builtin] = {
    **{id(function): Builtin(function.__name__, build) for function, build in _FUNCTIONS},
    **{id(getattr(reductions, name)): _REDUCTIONS[name] for name in ("mean", "argmax", "argmin")},
    **{
        id(function): Builtin(function.__name__, partial(_algorithm, function.__name__), function)
        for function in map(vars(block_language).__getitem__, _ALGORITHMS)
    },
    id(block_language.sort): Builtin("sort", _sort),
}

_METHODS = _REDUCTIONS | {
    "reshape": Builtin("reshape", _reshape),
    "permute": Builtin("permute", _permute),
    "transpose": Builtin("transpose", _transpose),
    "squeeze": Builtin("squeeze", _squeeze),
    "flatten": Builtin("flatten", lambda reader, x, /: _reshape(reader, x, -1)),
    "astype": Builtin("astype", lambda reader, x, dtype, /: cast(reader, x, dtype)),
}

ATTRIBUTES: dict[str, Callable[[Reader, Value], object]] = {
    "shape": lambda reader, x: x.shape,
    "ndim": lambda reader, x: len(x.shape),
    "size": lambda reader, x: math.prod(x.shape),
    "T": lambda reader, x: blocks.permute(reader, x, range(len(x.shape))[::-1]),
    "mT": lambda reader, x: _transpose(reader, x, -2, -1),
    **{
        name: partial(lambda each, reader, x: Method(each, x), each)
        for name, each in _METHODS.items()
    },
}
