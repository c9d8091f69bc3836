"""The ops behind the functions of `_language`, apart from math."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from lanewise._arrays import language
from lanewise._reader import pointers
from lanewise._reader.calls import Builtin
from lanewise._reader.constants import constant_dtype, constant_int
from lanewise._reader.operators import apply
from lanewise._reader.pointers import Element, as_index, require_pointer, storable, with_buffer
from lanewise._reader.state import Reader
from lanewise._reader.subscripts import element_of
from lanewise._reader.values import Buffer, Number, Pointer, Range, describe
from lanewise._values.errors import CompileTypeError, CompileValueError


def _position(op: str, reader: Reader, axis: object) -> Number:
    number = constant_int(reader, axis, "the axis")
    if not 0 <= number <= 2:
        reader.fail(CompileValueError, f"the axis must be 0, 1 or 2, not {number}")
    return reader.build.query(op, (), [number])


def _thread_id(reader: Reader, axis: object) -> Number:
    program, size = _position("program_id", reader, axis), _position("group_size", reader, axis)
    first = apply(reader, "mul", program, size)
    return apply(reader, "add", first, _position("local_id", reader, axis))


def _lane_position(op: str, reader: Reader) -> Number:
    return reader.build.query(op, (), [])


def _barrier(op: str, reader: Reader) -> None:
    reader.effect(op)


def _hint(op: str, reader: Reader, steps: object) -> object:
    if not isinstance(steps, range | Range):
        reader.fail(CompileTypeError, f"{op}() takes a range, not {describe(steps)}")
    reader.effect(op)
    return steps


def _load(reader: Reader, pointer: object, mask: object, other: object) -> Number:
    element = Element(reader, require_pointer(reader, pointer, "what is loaded"))
    return element.load(True if mask is None else mask, 0 if other is None else other)


def _store(reader: Reader, pointer: object, value: object, mask: object) -> None:
    element = Element(reader, require_pointer(reader, pointer, "the place of a store"))
    element.store(value, True if mask is None else mask)


def _shared_load(reader: Reader, array: object, index: object) -> Number:
    return element_of(reader, require_pointer(reader, array, "the array"), index).load()


def _shared_store(reader: Reader, array: object, index: object, value: object) -> None:
    element_of(reader, require_pointer(reader, array, "the array"), index).store(value)


def cast(reader: Reader, value: object, spelling: object) -> Number:
    dtype = constant_dtype(reader, spelling)
    number = storable(reader, value, dtype, "what is cast")
    if spelling is float:
        return reader.build.to_float(number)
    return reader.build.cast(number, dtype._code)


def _bitcast(reader: Reader, value: object, spelling: object) -> Number:
    number = reader.number(value, "what is cast")
    return reader.build.bitcast(number, constant_dtype(reader, spelling)._code)


def _array(op: str, reader: Reader, size: object, spelling: object) -> Pointer:
    length = constant_int(reader, size, "an array's length")
    dtype = constant_dtype(reader, spelling)
    # A loop's body may be read several times, and must find the same array each time.
    place = (reader.frame.path, reader.node, length, dtype)
    if place not in reader.arrays:
        name = reader.variable_names.get(reader.node, op.replace("_", " "))
        value = reader.build.declare_array(op, dtype._code, length, name)
        buffer = reader.arrays[place] = Buffer(value, name, dtype, None, len(reader.buffers))
        buffer.declared_in = [loop.place for loop in reader.open_loops]
        reader.buffers.append(buffer)
    if reader.open_loops:
        reader.build.renew_array(reader.arrays[place].value)
    return pointers.pointer_to(reader.arrays[place])


def _collective(op: str, reader: Reader, value: object) -> Number:
    return reader.build.collective(op, reader.number(value, f"the value of {op}"))


def _exchange(op: str, reader: Reader, value: object, lane: object) -> Number:
    number = reader.number(value, f"the value of {op}")
    return reader.build.exchange(op, number, as_index(reader, lane, "a lane or distance"))


def _update(
    op: str, reader: Reader, place: object, values: tuple[object, ...], mask: object = None
) -> object:
    pointer = require_pointer(reader, place, f"the place of {op}")
    offset = pointers.offset_of(pointer)
    lanes = True if mask is None else reader.number(mask, "the mask")

    def update(buffer: Buffer) -> object:
        numbers = [storable(reader, each, buffer.dtype, f"the value of {op}") for each in values]
        pointers.check_one_place_each(reader, [offset], [*numbers, lanes])
        buffer.writes += 1
        return reader.build.update(op, buffer.value, offset, numbers, lanes)

    return with_buffer(reader, pointer, update)


def _atomic(op: str, reader: Reader, place: object, value: object, mask: object) -> object:
    return _update(op, reader, place, (value,), mask)


def _compare_and_swap(reader: Reader, place: object, expected: object, value: object) -> object:
    return _update("atomic_cas", reader, place, (value, expected))


def _reduce(op: str, reader: Reader, value: object, place: object) -> None:
    if isinstance(value, Pointer) and not isinstance(place, Pointer):
        cause = f"{op} takes the value first, and then the pointer"
        reader.fail(CompileTypeError, cause, f"Swap them: lw.{op}(value, Out + i).")
    _update(op, reader, place, (value,))


def _arange(reader: Reader, start: object, stop: object, step: object, *options: object) -> Number:
    if type(step) is not int or step != 1 or any(each is not None for each in options):
        cause = "in a kernel, arange() takes only a start and a stop"
        reader.fail(CompileTypeError, cause, "Scale or cast the block afterwards.")
    if stop is None:
        start, stop = 0, start
    mend = "Use constants, and add a run-time start afterwards: start + lw.arange(n)."
    first, end = (constant_int(reader, each, "a block's bound", mend) for each in (start, stop))
    length = constant_int(reader, end - first, "a block's length")
    return reader.build.reshape(reader.build.arange(first, length), [length])


def _matrix(reader: Reader, fill: object, spelling: object) -> Number:
    dtype = constant_dtype(reader, spelling)
    return reader.build.matrix_fill(storable(reader, fill, dtype, "a matrix's fill"), dtype._code)


def _matrix_access(
    reader: Reader, access: Any, place: object, offset: object, stride: object, *matrix: Number
) -> object:
    pointer = require_pointer(reader, place, "a matrix's place")
    if offset is not None:
        pointer = pointers.advance(reader, pointer, offset)
    address = pointers.offset_of(pointer), as_index(reader, stride, "a matrix's stride")
    return with_buffer(reader, pointer, lambda buffer: access(buffer.value, *address, *matrix))


def _matrix_load(reader: Reader, place: object, offset: object, stride: object) -> object:
    return _matrix_access(reader, reader.build.matrix_load, place, offset, stride)


def _matrix_store(
    reader: Reader, matrix: object, place: object, offset: object, stride: object
) -> None:
    stored = reader.number(matrix, "the matrix")
    _matrix_access(reader, reader.build.matrix_store, place, offset, stride, stored)


def _matrix_load_device(reader: Reader, place: object, stride: object) -> object:
    return _matrix_load(reader, place, None, stride)


def _matrix_store_device(reader: Reader, matrix: object, place: object, stride: object) -> None:
    _matrix_store(reader, matrix, place, None, stride)


def _matrix_mac(reader: Reader, *matrices: object) -> Number:
    return reader.build.matrix_mac([reader.number(each, "a matrix") for each in matrices])


# Each of these is named after its op.
_FAMILIES: dict[Callable[..., object], str] = {
    _position: "program_id num_groups local_id group_size",
    _lane_position: "simd_lane_id simd_group_id",
    _barrier: "barrier simd_barrier",
    _hint: "vector_loop scalar_loop",
    _collective: "simd_sum simd_max simd_min group_sum group_max group_min",
    _exchange: "simd_broadcast simd_shuffle_down simd_shuffle_xor",
    _atomic: "atomic_add atomic_max atomic_min atomic_exchange",
    _reduce: "reduce_sum reduce_max reduce_min",
}
_BUILDERS: dict[str, Callable[..., object]] = {
    **{op: partial(build, op) for build, ops in _FAMILIES.items() for op in ops.split()},
    "arange": _arange,
    "atomic_cas": _compare_and_swap,
    "bitcast": _bitcast,
    "cast": cast,
    "load": _load,
    "local_array": partial(_array, "local_array"),
    "shared_load": _shared_load,
    "shared_memory": partial(_array, "shared_array"),
    "shared_store": _shared_store,
    "simdgroup_mac": _matrix_mac,
    "simdgroup_matrix": _matrix,
    "simdgroup_matrix_load": _matrix_load,
    "simdgroup_matrix_load_device": _matrix_load_device,
    "simdgroup_matrix_store": _matrix_store,
    "simdgroup_matrix_store_device": _matrix_store_device,
    "store": _store,
    "thread_id": _thread_id,
}


def by_identity(builders: dict[str, Callable[..., object]]) -> dict[int, Builtin]:
    """A table for the functions of `_language` that have these names."""
    functions = {name: getattr(language, name) for name in builders}
    return {id(each): Builtin(name, builders[name], each) for name, each in functions.items()}


BUILTINS: dict[int, Builtin] = by_identity(_BUILDERS)
