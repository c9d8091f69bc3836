"""Conversions between types, those of pointers among them."""

from __future__ import annotations

from typing import Any

from lanewise._reader.values import Number, describe
from lanewise._values.dtypes import DType
from lanewise.compat.triton.language import _types as types
from lanewise.compat.triton.language._reading import build, current, reader, refuse
from lanewise.compat.triton.language._tensor import Facts, Pointer, constant, tensor, to_tensor
from lanewise.compat.triton.language._types import float32, int1, int32, int64, uint8, uint32

# A conversion to a float of 8 bits saturates.
_GREATEST = {
    types.float8e4nv: 448.0,
    types.float8e5: 57344.0,
    types.float8e4b8: 240.0,
    types.float8e5b16: 57344.0,
    types.float8e4b15: 1.75,
}


def type_from(spelling: object) -> types.dtype:
    if isinstance(spelling, DType):
        return types.OF_NATIVE[spelling]
    if not isinstance(spelling, types.dtype) or spelling is types.void:
        refuse(f"a type such as tl.float32 is needed here, not {describe(spelling)}")
    return spelling.scalar


def _is_held_as_bits(kind: types.dtype) -> bool:
    return kind.is_fp8() and kind._stored is uint8._stored


def _decode(bits: Any, kind: types.dtype) -> Any:
    width, bias, code = kind.fp_mantissa_width, kind.exponent_bias, bits.to(uint32)
    normal = (((code & 0x7F) << 23 - width) + (127 - bias << 23)).to(float32, bitcast=True)
    size = _choose((code & 0x7F) < 1 << width, (code & 0x7F) * 2.0 ** (1 - bias - width), normal)
    value = _choose(code > 0x7F, size * -1.0, size)
    if kind is not types.float8e4b15:
        value = _choose(code == 0x80, to_tensor(float("nan")), value)
    return tensor(value._raw, kind)


def _encode(x: Any, kind: types.dtype) -> Any:
    """Of a float32 that is within the type's range."""
    width, bias, bits = kind.fp_mantissa_width, kind.exponent_bias, x.to(int32, bitcast=True)
    exponent: Any = tensor(build().apply("max", ((bits >> 23 & 0xFF) - 127)._raw, 1 - bias), int32)
    scale = (127 + width - exponent << 23).to(float32, bitcast=True)
    units = convert(tensor(build().apply("round", (x.abs() * scale)._raw), float32), int32)
    code, sign = (exponent + bias - 1 << width) + units, bits >> 24 & 0x80
    if kind is types.float8e4b15:
        return (code | sign).to(uint8)
    return _choose(x != x, to_tensor(0x80), _choose(code == 0, code, code | sign)).to(uint8)


def _choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    raw = build().where(condition._raw, if_true._exact(), if_false._exact())
    return tensor(raw, if_true.dtype)


def from_memory(raw: Number, kind: types.dtype) -> Any:
    return _decode(tensor(raw, uint8), kind) if _is_held_as_bits(kind) else tensor(raw, kind)


def for_memory(x: tensor) -> Number:
    """A store wraps an integer by itself."""
    if _is_held_as_bits(x.dtype):
        x = _encode(tensor(x._raw, float32), x.dtype)
    return x._spread()._raw


def _to_float(raw: Number, kind: types.dtype) -> Any:
    own = build()
    if kind in _GREATEST:
        raw = own.cast(raw, float32._stored._code)
        raw = own.apply("min", own.apply("max", raw, -_GREATEST[kind]), _GREATEST[kind])
    if _is_held_as_bits(kind):
        return _decode(_encode(tensor(raw, float32), kind), kind)
    return tensor(own.cast(raw, kind._stored._code), kind)


def literal(value: bool | int | float, kind: types.dtype) -> Any:
    return _to_float(float(value), kind) if kind.is_fp8() else constant(value, kind)


def _to_integer(x: tensor, kind: types.dtype) -> tensor:
    is_index = x.dtype in (int32, int64)
    if kind is int32 and x.dtype.is_int() and x.dtype._stored.itemsize == 8 and is_index:
        may_truncate = not types.holds(int32, *x._facts[:2])
        first = tensor(x._raw, int32, x._facts._replace(counts=False) if may_truncate else x._facts)
        return first._along(x._ramp, x.shape) if x._ramp else first
    x = x._wrapped()
    if kind is int64 and is_index and x._ramp:
        return tensor(x._raw, int64, x._facts)._along(x._ramp, x.shape)
    x = x._spread()
    facts: Facts | None = x._facts
    if not x.dtype.is_int() or x.dtype is types.uint64 or not types.holds(kind, *x._facts[:2]):
        facts = None
    is_kept = facts is not None and kind not in (int1, uint32, types.uint64)
    return tensor(build().cast(x._raw, (int64 if is_kept else kind)._stored._code), kind, facts)


def _toward_zero(x: Any, kind: types.dtype) -> Any:
    nearest = convert(x, kind)
    bits = _reinterpret(nearest, types.get_int_dtype(kind.primitive_bitwidth, False))
    return _choose(convert(nearest, x.dtype).abs() > x.abs(), _reinterpret(bits - 1, kind), nearest)


def _item_bytes(pointer: types.dtype) -> int:
    return int(pointer.element_ty._stored.itemsize)


def _address_of(x: Pointer) -> Any:
    own, reading = build(), current()
    bases = reading.find([(reading.positions[buffer], None) for buffer in x.buffers])
    base = own.where(own.apply("lt", x.selector, 0), 0, bases[0]) if x._may_be_wild() else bases[0]
    for buffer, other in zip(x.buffers[1:], bases[1:], strict=True):
        base = own.where(own.apply("eq", x.selector, buffer.number), other, base)
    return tensor(own.apply("add", base, own.apply("mul", x._raw, _item_bytes(x.dtype))), int64)


def _in_elements(distance: Number, kind: types.dtype) -> Number:
    own, size = build(), _item_bytes(kind)
    is_aligned = own.apply("eq", own.apply("and", distance, size - 1), 0)
    message = f"this pointer is not aligned to the {size} bytes of {kind.element_ty}"
    reader().require(own.reduce_block("block_min", is_aligned), message)
    return own.apply("floor_div", distance, size)


def _pointer_from(address: Number, kind: types.dtype) -> Pointer:
    """An address in no argument's storage gets a selector that fails any access."""
    own, reading = build(), current()
    positions = sorted(set(reading.positions.values()))
    if not positions:
        refuse("a pointer that is made from an integer must lie in one of the tensor arguments")
    stored = kind.element_ty._stored
    found = reading.find([(at, each) for each in (None, stored) for at in positions])
    bases, buffers = found[: len(positions)], tuple(found[len(positions) :])
    selector: Number = -1
    distance = address
    # An address just past a storage is its own, unless another begins there.
    for comparison in ("le", "lt"):
        for base, buffer in zip(bases, buffers, strict=True):
            within = own.apply("sub", address, base)
            end = own.apply("mul", own.size(buffer.value), stored.itemsize)
            is_inside = own.apply(
                "and", own.apply("le", 0, within), own.apply(comparison, within, end)
            )
            selector = own.where(is_inside, buffer.number, selector)
            distance = own.where(is_inside, within, distance)
    return Pointer(_in_elements(distance, kind), kind, buffers, selector)


def _convert_pointer(x: Pointer, kind: types.dtype) -> Any:
    if kind.is_int() and kind.int_bitwidth in (1, 64):
        return convert(_address_of(x), kind)
    if not kind.is_ptr():
        refuse(f"a pointer can become another pointer or a 64-bit integer, but not {kind}")
    own, reading, stored = build(), current(), kind.element_ty._stored
    if stored is x.dtype.element_ty._stored:
        return Pointer(x._raw, kind, x.buffers, x.selector)
    buffers = reading.find([(reading.positions[buffer], stored) for buffer in x.buffers])
    selector: Number = -1
    for old, new in zip(x.buffers, buffers, strict=True):
        is_it = own.apply("eq", x.selector, old.number)
        selector = (
            (new.number if is_it else selector)
            if type(is_it) is bool
            else own.where(is_it, new.number, selector)
        )
    ratio, rest = divmod(_item_bytes(x.dtype), stored.itemsize)
    offset = own.apply("mul", x._raw, _item_bytes(x.dtype) if rest else ratio)
    return Pointer(_in_elements(offset, kind) if rest else offset, kind, tuple(buffers), selector)


def convert(value: Any, kind: types.dtype) -> Any:
    x = to_tensor(value)
    if x.dtype is kind:
        return x
    if isinstance(x, Pointer):
        return _convert_pointer(x, kind)
    if kind.is_ptr():
        if not x.dtype.is_int():
            refuse(f"{x._describe()} cannot become a pointer")
        return _pointer_from(convert(x, int64)._exact(), kind)
    if kind in (float32, types.float64) and x.dtype.is_floating():
        # The reader holds a narrower float as a Float32 already.
        is_held = kind is float32 and x.dtype is not types.float64
        return tensor(x._raw, kind) if is_held else _to_float(x._raw, kind)
    return _to_float(x._exact(), kind) if kind.is_floating() else _to_integer(x, kind)


def _reinterpret(x: Any, kind: types.dtype) -> Any:
    if x.dtype is kind or x.dtype.is_ptr() or kind.is_ptr():
        return convert(x, kind)
    if x.dtype.primitive_bitwidth != kind.primitive_bitwidth:
        refuse(f"{x.dtype} and {kind} differ in size, so a bitcast cannot turn one into the other")
    own = build()
    return from_memory(
        own.bitcast(own.cast(for_memory(x), x.dtype._stored._code), kind._stored._code), kind
    )


def cast(
    input: Any, dtype: Any, fp_downcast_rounding: str | None = None, bitcast: bool = False
) -> Any:
    x, kind = to_tensor(input), type_from(dtype)
    if bitcast:
        return _reinterpret(x, kind)
    if fp_downcast_rounding is None or x.dtype is kind:
        return convert(x, kind)
    if fp_downcast_rounding not in ("rtne", "rtz"):
        raise ValueError(f"the rounding must be 'rtne' or 'rtz', not {fp_downcast_rounding!r}")
    both_float = x.dtype.is_floating() and kind.is_floating()
    if not both_float or kind.primitive_bitwidth >= x.dtype.primitive_bitwidth:
        raise ValueError(f"fp_downcast_rounding is for narrowing floats, not {x.dtype} to {kind}")
    return _toward_zero(x, kind) if fp_downcast_rounding == "rtz" else convert(x, kind)
