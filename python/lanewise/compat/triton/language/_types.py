"""Triton's types, and the rules that choose the type of a result."""

from __future__ import annotations

import enum
import math
from typing import Any, ClassVar, Final, Self, cast

from lanewise._values import dtypes as native
from lanewise.compat.triton.language._constexpr import unwrap

TRITON_MAX_TENSOR_NUMEL: Final = 2**20

# For each: its bits, and the dtype in which memory holds it.
_INTEGERS: Final = {
    "int1": (1, native.Bool),
    **{f"int{bits}": (bits, getattr(native, f"Int{bits}")) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (bits, getattr(native, f"UInt{bits}")) for bits in (8, 16, 32, 64)},
}
# The same, and then the bits of its fraction and the bias of its exponent.
_FLOATS: Final = {
    "fp8e4b15": (8, native.UInt8, 3, 15),
    "fp8e4nv": (8, native.Float8E4M3FN, 3, 7),
    "fp8e4b8": (8, native.UInt8, 3, 8),
    "fp8e5": (8, native.Float8E5M2, 2, 15),
    "fp8e5b16": (8, native.UInt8, 2, 16),
    "fp16": (16, native.Float16, 10, 15),
    "bf16": (16, native.BFloat16, 7, 127),
    "fp32": (32, native.Float32, 23, 127),
    "fp64": (64, native.Float64, 52, 1023),
}


class dtype:
    """The type of a scalar. There is one object for each type, so `is` compares them."""

    SINT_TYPES: ClassVar = [name for name in _INTEGERS if name[0] == "i" and name != "int1"]
    UINT_TYPES: ClassVar = [name for name in _INTEGERS if name[0] == "u" or name == "int1"]
    FP_TYPES: ClassVar = list(_FLOATS)
    STANDARD_FP_TYPES: ClassVar = [name for name in _FLOATS if "fp8" not in name]
    OTHER_TYPES: ClassVar = ["void"]
    _known: ClassVar[dict[str, Any]] = {}

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    class KIND(enum.Enum):
        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    name: str
    primitive_bitwidth: int
    itemsize: int
    int_bitwidth: int
    int_signedness: SIGNEDNESS
    fp_mantissa_width: int
    exponent_bias: int
    _stored: native.DType

    def __new__(cls, name: str) -> Self:
        if not cls.is_dtype(name := unwrap(name)):
            raise ValueError(f"{name!r} is no type of Triton's")
        return cls._intern(name, **_fields_of(name))

    @classmethod
    def _intern(cls, name: str, **fields: object) -> Self:
        made = object.__new__(cls)
        vars(made).update(fields, name=name)
        return cast(Self, cls._known.setdefault(name, made))

    def __reduce__(self) -> tuple[object, ...]:
        return dtype, (self.name,)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"triton.language.{self.codegen_name()}"

    def __getattr__(self, name: str) -> Any:
        """`is_fp16` and the like."""
        if name.startswith("is_") and self.is_dtype(name[3:]):
            return lambda: self.name == name[3:]
        raise AttributeError(f"the type {self} has no attribute '{name}'")

    def codegen_name(self) -> str:
        return self.name.replace("fp", "float").replace("bf", "bfloat")

    @property
    def scalar(self) -> dtype:
        return self

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return element_ty

    @staticmethod
    def is_dtype(name: object) -> bool:
        return name in _INTEGERS or name in _FLOATS or name == "void"

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_floating(self) -> bool:
        return self.name in _FLOATS

    def is_standard_floating(self) -> bool:
        return self.name in self.STANDARD_FP_TYPES

    def is_int(self) -> bool:
        return self.name in _INTEGERS

    def is_int_signed(self) -> bool:
        return self.name in self.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in self.UINT_TYPES

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_const(self) -> bool:
        return bool(getattr(self, "const", False))

    def kind(self) -> KIND:
        return self.KIND(2 if self.is_floating() else 0 if self.is_bool() else 1)

    def get_int_min_value(self) -> int:
        return -(1 << self.int_bitwidth - 1) if self.is_int_signed() else 0

    def get_int_max_value(self) -> int:
        return self.get_int_min_value() + (1 << self.int_bitwidth) - 1


def _fields_of(name: str) -> dict[str, object]:
    bits, stored, *others = _INTEGERS.get(name) or _FLOATS.get(name) or (0, None)
    fields = {"primitive_bitwidth": bits, "itemsize": bits // 8, "_stored": stored}
    if name in _INTEGERS:
        sign = dtype.SIGNEDNESS(name in dtype.UINT_TYPES)
        return fields | {"int_bitwidth": bits, "int_signedness": sign}
    return fields | dict(zip(("fp_mantissa_width", "exponent_bias"), others, strict=False))


class pointer_type(dtype):
    element_ty: dtype
    address_space: int
    const: bool

    def __new__(cls, element_ty: dtype, address_space: int = 1, const: bool = False) -> Self:
        if not isinstance(element := unwrap(element_ty), dtype):
            raise TypeError(f"a pointer's element_ty must be a type, not {element!r}")
        name = f"{'const_' * const}pointer<{element}>"
        return cls._intern(name, element_ty=element, address_space=1, const=const)

    def __reduce__(self) -> tuple[object, ...]:
        return pointer_type, (self.element_ty, self.address_space, self.const)

    def __repr__(self) -> str:
        return self.name


class block_type(dtype):
    element_ty: dtype
    shape: tuple[int, ...]
    numel: int

    def __new__(cls, element_ty: dtype, shape: Any) -> Self:
        extents = tuple(map(unwrap, shape))
        name = f"<{list(extents)}, {element_ty}>"
        return cls._intern(name, element_ty=element_ty, shape=extents, numel=math.prod(extents))

    def __reduce__(self) -> tuple[object, ...]:
        return block_type, (self.element_ty, self.shape)

    def __repr__(self) -> str:
        return self.name

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * self.element_ty.itemsize

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return block_type(element_ty, self.shape)


class const:
    """The annotation of a pointer through which a kernel only reads."""


class PropagateNan(enum.Enum):
    NONE = 0
    ALL = 0xFFFF


def _named(names: list[str]) -> list[dtype]:
    return [dtype(name) for name in names]


void, int1 = _named(["void", "int1"])
int8, int16, int32, int64 = _named(dtype.SINT_TYPES)
uint8, uint16, uint32, uint64 = _named(dtype.UINT_TYPES[1:])
float8e4b15, float8e4nv, float8e4b8, float8e5, float8e5b16 = _named(dtype.FP_TYPES[:5])
float16, bfloat16, float32, float64 = _named(dtype.STANDARD_FP_TYPES)
pi32_t = pointer_type(int32)

OF_NATIVE: Final = {each._stored: each for each in map(dtype, [*_FLOATS, *_INTEGERS])}


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    name = "int1" if bitwidth == 1 else f"{'' if signed else 'u'}int{unwrap(bitwidth)}"
    if name not in _INTEGERS:
        raise ValueError(f"no integer type has {bitwidth} bits")
    return dtype(name)


def holds(kind: dtype, low: int, high: int) -> bool:
    return kind.get_int_min_value() <= low and high <= kind.get_int_max_value()


def type_of_literal(value: bool | int | float) -> dtype:
    if isinstance(value, float):
        is_unfit = math.isfinite(value) and value and not 2**-126 <= abs(value) <= 2**128 - 2**104
        return float64 if is_unfit else float32
    for kind in (int1,) if isinstance(value, bool) else (int32, uint32, int64, uint64):
        if holds(kind, value, value):
            return kind
    raise ValueError(f"no integer type holds {value}")


def promote(first: dtype, second: dtype, divides: bool = False) -> dtype:
    """The type in which two run-time values meet."""
    both = {first, second}
    if float64 in both:
        return float64
    if float16 in both and float32 not in both:
        return float32 if divides else float16
    if both == {bfloat16}:
        return float32 if divides else bfloat16
    if both & {float32, bfloat16}:
        return float32
    if first.is_fp8() and second.is_fp8():
        return first if first is second else float16
    if not (first.is_int() and second.is_int()):
        raise TypeError(f"{first} and {second} have no common type")
    if divides and first.is_int_signed() != second.is_int_signed():
        raise TypeError(f"{first} and {second} differ in signedness, so /, // and % do not apply")
    return max(both, key=lambda each: (each.int_bitwidth, each.is_int_unsigned()))
