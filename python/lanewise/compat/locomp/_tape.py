"""What locomp's two kinds of autograd share. Both record on Lanewise's tape."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

import lanewise as lw
from lanewise import _core
from lanewise._values.errors import GradientError
from lanewise._values.lines import find_caller
from lanewise.compat.locomp._tensor import HostArray, Tensor, unwrap

Self = TypeVar("Self", bound="TapedTensor")

# The gradients that the host may be changing. On a GPU it changes a copy, which must be sent back.
_shown_gradients: weakref.WeakKeyDictionary[TapedTensor, Tensor] = weakref.WeakKeyDictionary()


def as_float32(data: object) -> lw.Tensor:
    """A copy, through which no gradient flows."""
    return lw.tensor(data._native.detach() if isinstance(data, TapedTensor) else unwrap(data), "f4")


class TapedTensor:
    """A float32 tensor whose operations may be recorded."""

    __array_ufunc__ = None  # So that `array + tensor` is recorded too.
    _own_gradient: lw.Tensor | None = None  # The tape keeps only a leaf's.

    def __init__(self, data: object, requires_grad: bool = False) -> None:
        self._storage = Tensor(self._shaped(as_float32(data)).detach())
        self._native.requires_grad = bool(requires_grad) and _core.records_gradients()

    @staticmethod
    def _shaped(native: lw.Tensor) -> lw.Tensor:
        return native

    @classmethod
    def _apply(cls: type[Self], function: Callable[..., Any], *operands: object) -> Self:
        made = cls.__new__(cls)
        result = cls._shaped(function(*map(cls._operand, operands)))
        made._storage = Tensor(made._watched(result) if result.requires_grad else result)
        return made

    def _watched(self, result: lw.Tensor) -> lw.Tensor:
        """The same elements. Their gradient is kept too, while the program holds `self`."""
        owner, shape = weakref.ref(self), result.shape

        def keep(seeds: list[Any], saved: list[lw.Tensor]) -> list[Any]:
            if (tensor := owner()) is not None:
                earlier, part = tensor._own_gradient, seeds[0].reshape(shape)
                tensor._own_gradient = lw.tensor(part) if earlier is None else earlier + part
            return seeds

        source = result.contiguous()
        watched: lw.Tensor = _core.detach(source)
        _core.attach("grad", keep, [source], [watched], [])
        return watched

    @classmethod
    def _operand(cls, value: object) -> object:
        if isinstance(value, TapedTensor):
            return value._native
        if isinstance(value, int | float | np.number):
            return float(value)
        return cls._shaped(as_float32(value))

    @property
    def _native(self) -> lw.Tensor:
        return self._storage._lanewise_tensor

    @property
    def _lanewise_tensor(self) -> lw.Tensor:
        return self._native.detach()

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return self._native.shape

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._native.size

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._native.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        """Always float32."""
        return self._storage.dtype

    @property
    def requires_grad(self) -> bool:
        """Whether the tape records what is done with it."""
        return self._native.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self._native.requires_grad = value

    @property
    def data(self) -> HostArray:
        """The elements, which may be changed in place or assigned."""
        return self._storage.data

    @data.setter
    def data(self, value: object) -> None:
        old, new = self._native, self._shaped(as_float32(value))
        with lw.no_grad():
            if new.shape == old.shape:
                self._storage.data = new
            else:
                self._storage = Tensor(lw.tensor(new, requires_grad=old.requires_grad))

    def numpy(self) -> HostArray:
        """A copy of the elements."""
        return self._storage.numpy()

    def item(self) -> float:
        """The only element."""
        return float(self._native.item())

    def zero_grad(self) -> None:
        """Sets `grad` to None."""
        self._set_gradient(None)

    def backward(self) -> None:
        """The same as `backward(self)`."""
        backward(self)

    def _show_gradient(self) -> HostArray | None:
        """Elements that may be changed in place, until the next `backward`."""
        gradient = self._gradient()
        if gradient is None:
            return None
        return _shown_gradients.setdefault(self, Tensor(gradient)).data

    def _set_gradient(self, value: object) -> None:
        _shown_gradients.pop(self, None)
        gradient = None if value is None else as_float32(value).reshape(self.shape)
        if _core.is_leaf(self._native):
            self._native.grad, self._own_gradient = gradient, None
        else:
            self._own_gradient = gradient

    def _gradient(self) -> lw.Tensor | None:
        return self._native.grad if _core.is_leaf(self._native) else self._own_gradient

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return self._storage.__array__(dtype, copy)

    def __add__(self: Self, other: object) -> Self:
        return self._apply(lw.add, self, other)

    def __sub__(self: Self, other: object) -> Self:
        return self._apply(lw.subtract, self, other)

    def __rsub__(self: Self, other: object) -> Self:
        return self._apply(lw.subtract, other, self)

    def __mul__(self: Self, other: object) -> Self:
        return self._apply(lw.multiply, self, other)

    def __truediv__(self: Self, other: object) -> Self:
        return self._apply(lw.divide, self, other)

    def __rtruediv__(self: Self, other: object) -> Self:
        return self._apply(lw.divide, other, self)

    def __pow__(self: Self, exponent: object) -> Self:
        return self._apply(lw.pow, self, exponent)

    def __neg__(self: Self) -> Self:
        return self._apply(lw.negative, self)

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, requires_grad={self.requires_grad})"


def backward(loss: TapedTensor) -> None:
    """Adds the loss's gradient to `grad` of each tensor behind it that has `requires_grad`."""
    if not isinstance(loss, TapedTensor) or loss.size != 1:
        found = f"shape {loss.shape}" if isinstance(loss, TapedTensor) else type(loss).__name__
        cause = f"backward needs a scalar loss, with one element, but got {found}"
        raise GradientError(cause, find_caller(), "Reduce it with sum or mean.")
    while _shown_gradients:
        unwrap(_shown_gradients.popitem()[1])
    if loss.requires_grad:
        loss._native.backward(retain_graph=True)


def zero_grad(*tensors: TapedTensor) -> None:
    """Sets `grad` to None in each tensor."""
    for tensor in tensors:
        tensor.zero_grad()


def operation(kind: type[Self], function: Callable[..., Any]) -> Callable[..., Self]:
    """One of Lanewise's functions, as it takes and gives tensors of this kind."""

    def apply(*operands: object) -> Self:
        return kind._apply(function, *operands)

    apply.__name__, apply.__doc__ = function.__name__, function.__doc__
    return apply
