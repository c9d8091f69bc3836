"""`Array`: a Float16 Tensor that belongs to one KohakuTPU device."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

import lanewise as lw
from lanewise._arrays.function import Operation
from lanewise._values.lines import find_user_line
from lanewise.compat._missing import describe_missing
from lanewise.compat.kohakuaccel.lang.kernel import KernelError
from lanewise.compat.kohakutpu import _formulas

if TYPE_CHECKING:
    from lanewise.compat.kohakutpu._devices import Device

_ITEM_BYTES = 2
_UPLOAD = "Put it on the device first, with dev.tensor(array)."


def refuse(name: str, cause: str, mend: str = "") -> NoReturn:
    raise KernelError(cause, find_user_line(), mend, name) from None


def _is_number(value: object) -> bool:
    return isinstance(value, float | int | numbers.Real)


def dispatch(
    formula: Operation,
    operands: tuple[Any, ...],
    *options: object,
    takes_numbers: bool = False,
    has_weights: bool = False,
) -> Array:
    """Runs a formula on Arrays of one device, and on the `options` that follow them.

    With `has_weights`, any operand but the first may be None.
    """
    device = None
    natives: list[object] = []
    for operand in operands:
        if type(operand) is Array:
            if device is not operand.dev and device is not None:
                cause = f"the operands are on different devices: {device} and {operand.dev}"
                refuse(formula.__name__, cause, "Move one with dev.tensor(x.numpy()).")
            device = operand.dev
            natives.append(operand._tensor if operand._tensor is not None else operand._contents())
        elif takes_numbers and _is_number(operand):
            natives.append(float(operand))
        elif has_weights and operand is None and natives:
            natives.append(None)
        else:
            cause = f"an operand is a host {type(operand).__name__}, not an Array on a device"
            refuse(formula.__name__, cause, _UPLOAD)
    if device is None:
        refuse(formula.__name__, "no operand is an Array on a device", _UPLOAD)
    try:
        result = formula(*natives, *options)
    except (lw.CompileError, lw.LaunchError) as error:
        refuse(formula.__name__, error.cause)
    device._dispatches += 1
    return Array(device, result)


def _operator(
    symbol: str, formula: Operation, is_reflected: bool = False
) -> Callable[[Array, object], Array]:
    takes_numbers = symbol != "@"

    def method(self: Array, other: object) -> Array:
        if type(other) is not Array and not (takes_numbers and _is_number(other)):
            raise TypeError(
                f"{symbol} cannot take an Array and a {type(other).__name__}. {_UPLOAD}"
            )
        operands = (other, self) if is_reflected else (self, other)
        return dispatch(formula, operands, takes_numbers=takes_numbers)

    return method


class Array:
    """Float16 elements on a device. `dev.tensor(array)` makes one."""

    __slots__ = ("__weakref__", "_tensor", "dev", "shape")
    __array_ufunc__ = None
    dtype = np.dtype(np.float16)

    def __init__(self, dev: Device, tensor: lw.Tensor) -> None:
        self.dev = dev
        self.shape: tuple[int, ...] = tensor.shape
        self._tensor: lw.Tensor | None = tensor
        dev._live = live = dev._live + tensor.size * _ITEM_BYTES
        if live > dev._peak:
            dev._peak = live

    def _contents(self) -> lw.Tensor:
        if self._tensor is None:
            refuse("", f"this Array of shape {self.shape} has been released")
        return self._tensor

    def numpy(self) -> np.ndarray[Any, Any]:
        """A float16 copy on the host."""
        copy = self._contents().numpy().copy()
        self.dev._fetched += copy.nbytes
        return copy

    def pin(self) -> Array:
        """Returns the Array. Nothing is ever evicted, pinned or not."""
        return self

    unpin = pin

    def release(self) -> None:
        """Frees the memory now. The Array can then no longer be used."""
        tensor = getattr(self, "_tensor", None)
        if tensor is not None:
            self._tensor = None
            self.dev._live -= tensor.size * _ITEM_BYTES

    __del__ = release

    __add__, __radd__ = _operator("+", _formulas.add), _operator("+", _formulas.add, True)
    __sub__, __rsub__ = _operator("-", _formulas.sub), _operator("-", _formulas.sub, True)
    __mul__, __rmul__ = _operator("*", _formulas.mul), _operator("*", _formulas.mul, True)
    __truediv__, __rtruediv__ = _operator("/", _formulas.div), _operator("/", _formulas.div, True)
    __matmul__ = _operator("@", _formulas.matmul)
    __rmatmul__ = _operator("@", _formulas.matmul, True)

    def __neg__(self) -> Array:
        return dispatch(_formulas.neg, (self,))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("an Array reaches the host only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __copy__(self) -> Array:
        return Array(self.dev, self._contents().copy())

    def __deepcopy__(self, memo: object) -> Array:
        return self.__copy__()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(describe_missing("kohakutpu.api.Array", name))

    def __repr__(self) -> str:
        state = "" if self._tensor is not None else ", released"
        return f"Array(shape={self.shape}, float16, on {self.dev}{state})"
