"""What a launch tells the reader about its arguments, and what it gets back."""

from __future__ import annotations

from typing import Literal

from lanewise import _core
from lanewise._values.dtypes import DType
from lanewise._values.missing import MISSING as MISSING
from lanewise._values.records import Record

ParameterKind = Literal["tensor", "constexpr", "int", "float", "bool", "any"]


class Parameter(Record):
    """A kernel's parameter, as its signature declares it."""

    name: str
    kind: ParameterKind
    dtype: DType | None  # What a tensor must hold.
    default: object
    keyword_only: bool
    reinterprets: bool = False  # Whether a tensor of another type is read as `dtype`.
    is_optional: bool = False  # Whether its annotation allows None. A tensor's need not.


class TensorType(Record):
    """A tensor argument."""

    dtype: DType
    rank: int  # If the kernel takes pointers, 1 for one that has an offset, and otherwise 0.


class ScalarType(Record):
    """A run-time scalar argument: `int`, `float` or `bool`."""

    type: type
    dtype: DType | None = None  # Of an int, if the kernel takes pointers.


class Constant(Record):
    """A compile-time argument."""

    value: object


Argument = TensorType | ScalarType | Constant


class Dependency(Record):
    """A binding that a translation relied on. It holds while looking it up gives the same object.

    The holder is a dict with that key (and `value` is MISSING if the key must stay absent), a
    closure cell (the key is then "cell_contents"), or any other object with that attribute.
    """

    holder: object
    key: str
    value: object


class Safeguard(Dependency):
    """A dependency that is no part of the name under which a tuning result is stored."""

    __slots__ = ()


class Translation(Record):
    """A kernel in IR. The function's parameters are the arguments that are not `Constant`."""

    function: _core.Function
    dependencies: list[Dependency]
    launches: dict[object, _core.LaunchTable]  # What it has been compiled to, under some rules.
    # If the dialect asks: the values for which the `int` parameters act as constants would.
    ints_like_constants: range = range(0)
