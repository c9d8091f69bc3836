"""The operators and methods that a Tensor shares with what stands for it in a trace."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from lanewise import _core
from lanewise._arrays import elementwise, reductions
from lanewise._arrays.function import Array, Operand, Operation, Operator, built_in
from lanewise._arrays.spellings import axis_or_dim
from lanewise._values.containers import is_array
from lanewise._values.dtypes import Bool, DType, is_floating
from lanewise._values.errors import CompileTypeError

_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None


def axis_number(axis: SupportsIndex, rank: int) -> int:
    number = operator.index(axis)
    if not -rank <= number < rank:
        raise IndexError(f"there is no axis {number} among {rank}")
    return number % rank


def is_array_index(item: Any) -> bool:
    """Whether this part of a subscript picks elements, as no view can."""
    if item is None or type(item) in (int, slice):
        return False
    if not is_array(item):
        return isinstance(item, bool | np.bool_ | list | tuple | range | ArrayMethods)
    # A lone integer serves as an int, where Python can have its value.
    is_int = item.ndim == 0 and "int" in str(item.dtype).lower()
    return not is_int or _core.current_tracer() is not None or _core.is_recording()


def has_array_index(key: object) -> bool:
    return any(map(is_array_index, key)) if isinstance(key, tuple) else is_array_index(key)


def _as_operator(definition: Operation, operation: Any) -> Operation:
    return built_in(definition, operation._policy, operation.__name__, Operator)


def _forward(operation: Any) -> Operation:
    return _as_operator(operation._function, operation)


def _reflected(operation: Any) -> Operation:
    def reflected(x2: Operand, x1: Operand, /) -> Array:
        return operation._function(x1, x2)

    return _as_operator(reflected, operation)


def _kind_rank(dtype: DType) -> int:
    return 2 if is_floating(dtype) else int(dtype is not Bool)


def _in_place(operation: Any) -> Operation:
    def in_place(x1: Operand, x2: Operand, /) -> Array:
        tracer = _core.current_tracer()
        target = tracer.array(x1)
        result = operation._function(target, x2)
        if target._value.weak:
            return result  # Like Python's own numbers, a run-time scalar never changes.
        if _kind_rank(result.dtype) > _kind_rank(target.dtype):
            cause = f"{operation.__name__} gives {result.dtype}, which {target.dtype} cannot hold"
            tracer.fail(CompileTypeError, cause, "Convert the result with astype, and assign it.")
        tracer.assign(target, result)
        return x1

    return _as_operator(in_place, operation)


def _operators(operation: Any) -> tuple[Operation, ...]:
    return _forward(operation), _reflected(operation), _in_place(operation)


class ArrayMethods:
    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[Any, ...]: ...
        @property
        def ndim(self) -> int: ...
        @property
        def size(self) -> Any: ...
        @property
        def dtype(self) -> DType: ...
        def reshape(self, *shape: Any) -> Array: ...
        def __getitem__(self, key: object) -> Array: ...
        def _permuted(self, order: list[int], /) -> Array: ...
        def _squeeze(self, axis: int, /) -> Array: ...
        def _unsqueeze(self, axis: int, /) -> Array: ...

    __add__, __radd__, __iadd__ = _operators(elementwise.add)
    __sub__, __rsub__, __isub__ = _operators(elementwise.subtract)
    __mul__, __rmul__, __imul__ = _operators(elementwise.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(elementwise.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(elementwise.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(elementwise.remainder)
    __matmul__, __rmatmul__, __imatmul__ = _operators(reductions.matmul)
    __and__, __rand__, __iand__ = _operators(elementwise.bitwise_and)
    __or__, __ror__, __ior__ = _operators(elementwise.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(elementwise.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(elementwise.bitwise_left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(elementwise.bitwise_right_shift)
    __pow__ = elementwise.pow
    __rpow__, __ipow__ = _reflected(elementwise.power), _in_place(elementwise.power)

    __eq__, __ne__ = _forward(elementwise.equal), _forward(elementwise.not_equal)
    __lt__, __le__ = _forward(elementwise.less), _forward(elementwise.less_equal)
    __gt__, __ge__ = _forward(elementwise.greater), _forward(elementwise.greater_equal)

    __neg__, __pos__ = elementwise.negative, elementwise.positive
    __abs__, __invert__ = elementwise.SHARED["abs"], elementwise.bitwise_invert

    astype = elementwise.astype
    sum, mean, var, std = reductions.sum, reductions.mean, reductions.var, reductions.std
    max, min, argmax, argmin = reductions.max, reductions.min, reductions.argmax, reductions.argmin
    any, all, amax, amin = reductions.any, reductions.all, reductions.amax, reductions.amin

    @property
    def itemsize(self) -> int:
        """The bytes that one element takes."""
        return self.dtype.itemsize

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        """The module `lanewise.array_api`."""
        namespace = _core.hooks.package.array_api
        if (
            api_version is not None
            and not "2021.12" <= api_version <= namespace.__array_api_version__
        ):
            raise ValueError(f"Lanewise does not follow version {api_version} of the array API")
        return namespace

    def copy(self) -> Array:
        """A contiguous array with the same elements, which shares nothing."""
        return elementwise.positive(self)

    def double(self) -> Array:
        """As Float64. Code written for PyTorch's tensors often calls this after `detach`."""
        return elementwise.astype(self, "float64", copy=False)

    def flatten(self, start_dim: SupportsIndex = 0, end_dim: SupportsIndex = -1) -> Array:
        """A reshape that merges these axes and those between them: by default, all."""
        first, last = (axis_number(axis, max(self.ndim, 1)) for axis in (start_dim, end_dim))
        if first > last:
            raise ValueError(f"flatten: axis {start_dim} comes after axis {end_dim}")
        if last - first + 1 >= self.ndim:
            return self.reshape(self.size)
        shape = self.shape
        return self.reshape(*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])

    def permute(self, *axes: Any) -> Array:
        """A view whose axes are these axes of the array."""
        is_listed = len(axes) == 1 and (
            isinstance(axes[0], Sequence) or bool(getattr(axes[0], "shape", ()))
        )
        order = axes[0] if is_listed else axes
        return self._permuted([axis_number(axis, self.ndim) for axis in order])

    def transpose(
        self,
        *axes: SupportsIndex,
        dim0: SupportsIndex | None = None,
        dim1: SupportsIndex | None = None,
    ) -> Array:
        """A view with two axes swapped. If none is named, all are reversed."""
        axes = (*axes, *(axis for axis in (dim0, dim1) if axis is not None))
        if not axes:
            return self.T
        if len(axes) != 2:
            raise TypeError("transpose swaps two axes; permute puts them in any order")
        first, second = (axis_number(axis, self.ndim) for axis in axes)
        order = list(range(self.ndim))
        order[first], order[second] = second, first
        return self._permuted(order)

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self._permuted(list(reversed(range(self.ndim))))

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        return ArrayMethods.transpose(self, -1, -2)

    def squeeze(self, axis: _Axes = None, *, dim: _Axes = None) -> Array:
        """A view without these axes of extent 1, or without all such.

        As in PyTorch, an axis that `dim` names stays if its extent is not 1.
        """
        axis = axis_or_dim(axis, dim)
        if axis is None:
            return self.reshape([extent for extent in self.shape if extent != 1])
        named = axis if isinstance(axis, Sequence) else (axis,)
        numbers = sorted(axis_number(each, self.ndim) for each in named)
        if len(set(numbers)) != len(numbers):
            raise ValueError(f"squeeze: {axis} names an axis twice")
        view = self
        for number in reversed(numbers):
            if dim is None or self.shape[number] == 1:
                view = view._squeeze(number)
        return view

    def unsqueeze(
        self, axis: SupportsIndex | None = None, *, dim: SupportsIndex | None = None
    ) -> Array:
        """A view with a new axis of extent 1 at that position."""
        return self._unsqueeze(axis_number(axis_or_dim(axis, dim), self.ndim + 1))

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an array with no axes has no length")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))
