"""The dtypes, as type checkers see them.

A dtype is both a value (`dtype=lw.Float16`) and a kernel's annotation (`X: lw.Float16`). A class
whose metaclass is a `DType` is both too. At run time each is a plain `DType`.
"""

from typing import Any, ClassVar

from lanewise._arrays.tensor import Tensor
from lanewise._values.dtypes import DType

class _DTypeClass(DType, type): ...  # type: ignore[misc]  # It is never made.

class _TensorOfDType(Tensor, metaclass=_DTypeClass):
    # A tensor and a dtype both have these.
    itemsize: ClassVar[Any]
    numpy: ClassVar[Any]

class Bool(_TensorOfDType):
    """True or False, in one byte."""

class Int8(_TensorOfDType):
    """A signed integer of 8 bits."""

class Int16(_TensorOfDType):
    """A signed integer of 16 bits."""

class Int32(_TensorOfDType):
    """A signed integer of 32 bits."""

class Int64(_TensorOfDType):
    """A signed integer of 64 bits, as a kernel's `int` is."""

class UInt8(_TensorOfDType):
    """An unsigned integer of 8 bits."""

class UInt16(_TensorOfDType):
    """An unsigned integer of 16 bits."""

class UInt32(_TensorOfDType):
    """An unsigned integer of 32 bits. In a kernel it keeps its type, and wraps."""

class UInt64(_TensorOfDType):
    """An unsigned integer of 64 bits. In a kernel it keeps its type, and wraps."""

class Float8E4M3FN(_TensorOfDType):
    """A float of 8 bits for storage, up to 448. It has no infinity: larger values become NaN."""

class Float8E5M2(_TensorOfDType):
    """A float of 8 bits for storage: the upper half of a Float16."""

class Float16(_TensorOfDType):
    """IEEE half precision. Kernels store it, and compute in Float32."""

class BFloat16(_TensorOfDType):
    """The upper half of a Float32. Kernels store it, and compute in Float32."""

class Float32(_TensorOfDType):
    """IEEE single precision."""

class Float64(_TensorOfDType):
    """IEEE double precision."""
