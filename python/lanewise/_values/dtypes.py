"""The element types of tensors."""

from __future__ import annotations

import functools
from typing import Any, Final

import numpy as np


class DType:
    """An element type, such as `lw.Float32`. There is one object for each, so `is` compares them.

    As the annotation of a kernel's parameter, it asks for a tensor of that type.
    """

    __slots__ = ("_code", "_spelling", "itemsize", "name")

    def __init__(self, name: str, code: int, itemsize: int, spelling: str = "") -> None:
        self.name = name
        self._spelling = spelling or name.lower()  # In NumPy and PyTorch.
        self.itemsize = itemsize
        self._code = code  # The position in `ir::Scalar`.

    @property
    def numpy(self) -> np.dtype[Any]:
        """The same type as NumPy spells it."""
        if self in OF_ML_DTYPES:
            import ml_dtypes  # noqa: F401  (It teaches NumPy the name.)
        return np.dtype(self._spelling)

    def __eq__(self, other: object) -> bool:
        """It also equals NumPy's and PyTorch's spellings of itself."""
        return self is other or self is find_dtype(other)

    __hash__ = object.__hash__

    def __or__(self, other: None) -> DType:
        """For the annotation `lw.Float32 | None`. A tensor parameter takes None as it is."""
        return self if other is None else NotImplemented

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"lanewise.{self.name}"

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


Bool: Final = DType("Bool", 0, 1)
Int8: Final = DType("Int8", 1, 1)
Int16: Final = DType("Int16", 2, 2)
Int32: Final = DType("Int32", 3, 4)
Int64: Final = DType("Int64", 4, 8)
UInt8: Final = DType("UInt8", 5, 1)
UInt16: Final = DType("UInt16", 6, 2)
UInt32: Final = DType("UInt32", 7, 4)
UInt64: Final = DType("UInt64", 8, 8)
Float16: Final = DType("Float16", 9, 2)
BFloat16: Final = DType("BFloat16", 10, 2)
Float32: Final = DType("Float32", 11, 4)
Float64: Final = DType("Float64", 12, 8)
Float8E4M3FN: Final = DType("Float8E4M3FN", 13, 1, "float8_e4m3fn")
Float8E5M2: Final = DType("Float8E5M2", 14, 1, "float8_e5m2")

FLOAT8: Final = frozenset((Float8E4M3FN, Float8E5M2))
OF_ML_DTYPES: Final = FLOAT8 | {BFloat16}
BY_CODE: Final = (
    *(Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64),
    *(Float16, BFloat16, Float32, Float64, Float8E4M3FN, Float8E5M2),
)
_BY_NUMPY_NAME: Final = {dtype._spelling: dtype for dtype in BY_CODE}


@functools.lru_cache(maxsize=64)  # NumPy takes microseconds to give a dtype's name.
def _from_numpy(dtype: np.dtype[Any]) -> DType | None:
    return _BY_NUMPY_NAME.get(dtype.name)


def find_dtype(spelling: object) -> DType | None:
    """Our dtype for one of ours, NumPy's or PyTorch's, or a NumPy scalar class; otherwise None."""
    if isinstance(spelling, DType):
        return spelling
    if isinstance(spelling, type) and issubclass(spelling, np.generic):
        try:
            spelling = np.dtype(spelling)
        except TypeError:  # An abstract class, such as np.floating.
            return None
    if isinstance(spelling, np.dtype) and spelling.isnative:
        return _from_numpy(spelling)
    if type(spelling).__module__ == "torch":
        return _BY_NUMPY_NAME.get(str(spelling).removeprefix("torch."))
    return None


def as_dtype(spelling: Any) -> DType:
    """The dtype that a `dtype=` argument asks for. None asks for Float32."""
    if spelling is None:
        return Float32
    found = find_dtype(spelling)
    if found is None and (isinstance(spelling, str) or spelling in (bool, int, float)):
        found = find_dtype(np.dtype(spelling))
    if found is None:
        raise TypeError(
            f"a tensor holds bools, integers or floats that Lanewise has, not {spelling}"
        )
    return found


def is_floating(dtype: DType) -> bool:
    return dtype._code >= Float16._code


def is_integer(dtype: DType) -> bool:
    return dtype is not Bool and not is_floating(dtype)
