"""What the annotation of a fused function's parameter says of an array."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from types import EllipsisType
from typing import Final

from lanewise._values.dtypes import DType, find_dtype
from lanewise._values.records import Record


class Axis(enum.Enum):
    STATIC = "static"
    DYNAMIC = "dynamic"

    def __repr__(self) -> str:
        return f"lanewise.{self.value}"


static: Final = Axis.STATIC
"""Marks an axis whose size is a Python int in the function. Each size compiles its own kernel."""
dynamic: Final = Axis.DYNAMIC
"""Marks an axis for which one kernel serves every size."""


class ArrayType(Record):
    """`lw.Tensor[dtype, axis, ...]`."""

    dtype: DType | None
    axes: tuple[Axis | int | EllipsisType, ...] = (...,)

    def marks_for(self, rank: int) -> Sequence[Axis | int | None] | None:
        """One for each axis, and None for those that `...` covers. None if the rank is wrong."""
        marks = [None if axis is ... else axis for axis in self.axes]
        if None in marks:
            gap = marks.index(None)
            marks[gap : gap + 1] = [None] * (rank - len(marks) + 1)
        return marks if len(marks) == rank else None

    def __or__(self, other: None) -> ArrayType:
        """`lw.Tensor[...] | None` says no more, since any array's place may be taken by None."""
        return self if other is None else NotImplemented

    def __repr__(self) -> str:
        axes = ["..." if axis is ... else repr(axis) for axis in self.axes]
        return f"lanewise.Tensor[{', '.join(([repr(self.dtype)] if self.dtype else []) + axes)}]"


def array_type(subscript: object) -> ArrayType:
    items = subscript if isinstance(subscript, tuple) else (subscript,)
    dtype = find_dtype(items[0]) if items else None
    axes = items[1:] if dtype else items
    for axis in axes:
        if not (isinstance(axis, Axis | EllipsisType) or (type(axis) is int and axis >= 0)):
            raise TypeError(
                "lw.Tensor[...] takes a dtype and then, for each axis, lw.static, lw.dynamic or a "
                f"size, but got {axis!r:.60}"
            )
    if axes.count(...) > 1:
        raise TypeError("lw.Tensor[...] may hold only one ...")
    return ArrayType(dtype) if dtype and not axes else ArrayType(dtype, axes)
