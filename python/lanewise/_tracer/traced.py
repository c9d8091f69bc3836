"""What stands for an array while a function is traced."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from lanewise import _core
from lanewise._arrays.methods import ArrayMethods, has_array_index, is_array_index
from lanewise._tracer.sizes import Size, differs_by_chunk
from lanewise._values import alternatives
from lanewise._values.dtypes import BY_CODE, DType
from lanewise._values.errors import CompileTypeError, CompileValueError

if TYPE_CHECKING:
    from lanewise._tracer.tracer import Tracer

# The numbers of `array::Subscript::Kind`.
_ELEMENT, _SLICE, _NEW_AXIS, _ELLIPSIS = range(4)


class Traced(ArrayMethods):
    """It has a Tensor's shape, dtype and operations, but no elements."""

    __slots__ = ("_argument", "_native", "_origin", "_tracer")
    _takes_ints_first = False
    """Whether a subscript's ints are applied before its arrays are looked at."""

    def __init__(
        self, tracer: Tracer, value: _core.ArrayValue, argument: int | None = None
    ) -> None:
        self._tracer = tracer
        self._native = value
        self._argument = argument  # Its position among the graph's, if it is the whole of one.
        # Of a view: its source, and the method and argument that make it of that.
        self._origin: tuple[Traced, str, Any] | None = None

    @property
    def _value(self) -> _core.ArrayValue:
        if self._tracer.aliases.has_rivals:
            self._tracer.aliases.use(self._native)
        return self._native

    def _like(self, value: _core.ArrayValue) -> Traced:
        """A stand-in that has the methods of the same library."""
        return Traced(self._tracer, value)

    def _view(self, value: _core.ArrayValue, method: str, argument: object) -> Traced:
        view = self._like(value)
        if self._tracer.aliases.may_share(self._native, value):
            view._origin = self, method, argument
        return view

    def _snapshot(self) -> Traced:
        """Its elements as they are now."""
        return self._like(self._tracer.locate().copy(self._value))

    @property
    def device(self) -> Any:
        return self._tracer.device_of(self)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(self._tracer.wrap_size, self._native.shape))

    @property
    def size(self) -> Any:
        product = functools.reduce(_core.Size.mul, self._native.shape, _core.Size(1))
        return self._tracer.wrap_size(product)

    @property
    def ndim(self) -> int:
        return self._native.rank

    @property
    def dtype(self) -> DType:
        return BY_CODE[self._native.dtype]

    def contiguous(self) -> Traced:
        self._tracer.locate()
        result = self._tracer.aliases.contiguous(self._value)
        return self if result is self._native else self._view(result, "contiguous", None)

    def detach(self) -> Traced:
        result = self._tracer.locate().detach(self._value)
        self._tracer.aliases.make_rivals(self._native, result, "detach")
        return Traced._view(self, result, "detach", None)

    def reshape(self, *shape: Any) -> Traced:
        sizes = self._tracer.shape(shape[0] if len(shape) == 1 else shape)
        view = self._tracer.locate().reshape(self._value, sizes)
        result = self._tracer.aliases.reshaped(self._native, view)
        return self._view(result, "reshape", tuple(map(self._tracer.wrap_size, result.shape)))

    def _permuted(self, order: list[int]) -> Traced:
        return self._view(self._tracer.locate().permute(self._value, order), "permute", order)

    def _broadcast_to(self, shape: Any) -> Traced:
        sizes = self._tracer.shape(shape)
        view = self._tracer.locate().broadcast_to(self._value, sizes)
        return self._view(view, "broadcast_to", tuple(map(self._tracer.wrap_size, view.shape)))

    def _squeeze(self, axis: int) -> Traced:
        if self.shape[axis] != 1:
            cause = f"cannot squeeze axis {axis} of shape {self.shape}: its extent is not 1"
            self._tracer.fail(CompileValueError, cause)
        return self[(slice(None),) * axis + (0, ...)]

    def _unsqueeze(self, axis: int) -> Traced:
        return self[(slice(None),) * axis + (None,)]

    def _strided(self, axis: int, first: Any, shape: Any, steps: Any) -> Traced:
        """See `strided_view`."""
        tracer = self._tracer
        sizes = tracer.size(first), tracer.shape(shape), tracer.shape(steps)
        return tracer.wrap(self._value.strided_view(axis, *sizes))

    def _stored(self) -> Traced:
        return self._tracer.wrap(self._tracer.locate().stored(self._value))

    def _item(self, index: object) -> tuple[int, _core.Size | None, _core.Size | None, int]:
        if index is None or index is ...:
            return _NEW_AXIS if index is None else _ELLIPSIS, None, None, 1
        if not isinstance(index, slice):
            return _ELEMENT, self._tracer.size(index), None, 1
        start, stop = (
            None if bound is None else self._tracer.size(bound)
            for bound in (index.start, index.stop)
        )
        step = 1 if index.step is None else operator.index(index.step)
        return _SLICE, start, stop, max(-(2**62), min(step, 2**62))

    def _from_the_start(self, indices: tuple[Any, ...]) -> Iterator[object]:
        """The builder takes a run-time `int` as it is, so its sign is guarded here."""
        axis, used = 0, sum(index is not None and index is not ... for index in indices)
        for index in indices:
            is_run_time = isinstance(index, Size) and not differs_by_chunk(index)
            if is_run_time and 0 <= axis < self.ndim and index < 0:
                extent = self.shape[axis]
                if not differs_by_chunk(extent) and index >= -extent:
                    index += extent
            axis += self.ndim - used if index is ... else index is not None
            yield index

    def __getitem__(self, key: object) -> Traced:
        indices = key if isinstance(key, tuple) else (key,)
        if has_array_index(indices):
            return self._pick(indices)
        if Size in map(type, indices) and not self._tracer.is_general:
            indices = tuple(self._from_the_start(indices))
        view = self._tracer.locate().subscript(self._value, list(map(self._item, indices)))
        # With an ellipsis, even NumPy gives a view of one element.
        rest = () if any(index is ... for index in indices) else (...,)
        return self._view(view, "__getitem__", (*map(self._plain_index, indices), *rest))

    def _pick(self, indices: tuple[Any, ...]) -> Traced:
        """A subscript that has arrays."""
        tracer = self._tracer
        picked = _core.hooks.operations.read(tracer.array(self), indices, self._takes_ints_first)
        arrays = list(filter(is_array_index, indices))
        if all(getattr(each, "ndim", None) == 0 for each in arrays) and picked.ndim > 0:
            tracer.aliases.make_rivals(self._native, picked._native, "subscript")
        # NumPy lays the result out with the axes of the indices first.
        tracer.aliases.has_other_layouts |= indices[0] is not arrays[0] and type(self) is not Traced
        return self._like(picked._native)

    def _plain_index(self, index: Any) -> object:
        """Of ints and sizes, which never change."""
        if isinstance(index, slice):
            return slice(*map(self._plain_index, (index.start, index.stop, index.step)))
        is_plain = index is None or index is ... or type(index) is int
        return index if is_plain else self._tracer.wrap_size(self._tracer.size(index))

    def __setitem__(self, key: object, value: object) -> None:
        target = self._tracer.array(self)
        if has_array_index(key):
            _core.hooks.operations.write(target, key, value, self._takes_ints_first)
        else:
            self._tracer.assign(Traced.__getitem__(target, key), value)

    def __deepcopy__(self, copies: object = None) -> Traced:
        """PyTorch's copy has no history. A Tensor's has none if it is that of a leaf."""
        tracer, array = self._tracer, self._tracer.array_behind(self)
        if issubclass(tracer.class_of(self), _core.Tensor):
            is_given = isinstance(array, _core.Tensor)
            are_leaves = [_core.is_leaf(array) and not _core.is_argument(array)] if is_given else []
        else:
            sources = [each for each, _ in tracer.arrays] if array is None else [array]
            are_leaves = [each.requires_grad for each in sources if hasattr(each, "requires_grad")]
        if are_leaves and tracer.observer is not None:
            tracer.observer.watch.obstruct("copies an array that may require a gradient")
            if any(are_leaves):
                cause = "the copy module would make a new leaf for gradients, which a trace cannot"
                tracer.observer.watch.refuse(cause, "Make the copy outside the function.")
        return self._snapshot()

    __copy__ = __deepcopy__

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """An AttributeError would let `getattr` give a default that the array would not."""
            if name.startswith("_"):
                raise AttributeError(f"an array has no attribute '{name}'")
            if not hasattr(self._tracer.class_of(self), name):
                return self._tracer.own_attribute(self, name)
            cause = f"an array that is being traced has no '{name}'"
            is_numpy = issubclass(self._tracer.class_of(self), np.ndarray | np.generic)
            mend = alternatives.for_a_method(name, is_numpy)
            self._tracer.fail(CompileTypeError, cause, mend)

    def _refuse_contents(self, *arguments: object, **keywords: object) -> NoReturn:
        if self._value.weak:
            self._tracer.fail(
                CompileTypeError,
                "Python needs the value of a run-time float, which only a launch knows",
                "Use lw.where and functions such as lw.sqrt, or drop the parameter's annotation "
                "to make it a constant.",
            )
        self._tracer.fail(
            CompileTypeError,
            "Python needs the contents of an array, which are unknown while the function is traced",
            "To choose between values, use lw.where(condition, a, b).",
        )

    __bool__ = __int__ = __float__ = __array__ = item = numpy = _refuse_contents

    def __array_function__(self, function: Any, types: object, *given: Any) -> Any:
        return _core.hooks.operations.call_function(function, *given)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        return _core.hooks.operations.call_ufunc(ufunc, method, inputs, options)

    def __hash__(self) -> int:
        cls = self._tracer.class_of(self)
        if cls.__hash__ is None:
            raise TypeError(f"unhashable type: '{cls.__module__}.{cls.__name__}'")
        if issubclass(cls, np.generic | int | float):
            self._refuse_contents()
        self._tracer.fail(
            CompileTypeError,
            "an array that is being traced can be a key only if it is an argument, and the whole "
            "key, of a dict or a set from before the call",
            "Use a name or a position as the key.",
        )

    def __divmod__(self, other: object) -> Any:
        cause = "divmod cannot work on an array that is being traced"
        self._tracer.fail(CompileTypeError, cause, "Write (x // y, x % y).")

    __rdivmod__ = __divmod__

    def __round__(self, digits: int | None = None) -> Any:
        cause = "Python's round cannot work on an array that is being traced"
        self._tracer.fail(CompileTypeError, cause, "For the nearest whole numbers, use lw.round.")

    def __format__(self, specification: str) -> str:
        return self._refuse_contents() if specification else str(self)

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape} and dtype {self.dtype}>"
