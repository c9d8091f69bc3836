"""What `Tensor([DYNAMIC, STATIC, 4], DT_FP16)` means as an annotation."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from types import EllipsisType
from typing import Final

from lanewise._arrays.annotations import ArrayType, Axis
from lanewise._values.dtypes import DType
from lanewise.compat.pypto._dtypes import NAMES

DYNAMIC: Final = Axis.DYNAMIC
STATIC: Final = Axis.STATIC


class TensorType(ArrayType):
    __slots__ = ()

    def marks_for(self, rank: int) -> Sequence[Axis | int | None] | None:
        """The axes that `...` covers are static."""
        marks = super().marks_for(rank)
        return None if marks is None else [STATIC if mark is None else mark for mark in marks]

    def __repr__(self) -> str:
        words = {...: "...", DYNAMIC: "DYNAMIC", STATIC: "STATIC"}
        axes = ", ".join(words.get(axis, str(axis)) for axis in self.axes)
        dtype = "" if self.dtype is None else f", {NAMES.get(self.dtype, self.dtype)}"
        return f"pypto.Tensor([{axes}]{dtype})"


def _read_axis(axis: object) -> Axis | int | EllipsisType:
    if isinstance(axis, Axis | EllipsisType):
        return axis
    if isinstance(axis, numbers.Integral) and int(axis) >= -1:
        return DYNAMIC if axis == -1 else int(axis)
    raise TypeError(f"an axis of a pypto.Tensor is DYNAMIC, STATIC or a size, not {axis!r:.60}")


def tensor_type(shape: object, dtype: object) -> TensorType:
    if not isinstance(shape, list | tuple | None):
        raise TypeError(f"the shape of a pypto.Tensor is a list, not {shape!r:.60}")
    if not isinstance(dtype, DType | None):
        raise TypeError(f"the dtype of a pypto.Tensor is one such as DT_FP32, not {dtype!r:.60}")
    axes = tuple(map(_read_axis, shape or [...]))
    if axes.count(...) > 1:
        raise TypeError("the shape of a pypto.Tensor may hold only one ...")
    return TensorType(dtype, axes)
