"""What stands for an array while a function is traced."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, NoReturn

from lanewise import _core
from lanewise._arrays.methods import ArrayMethods, axis_number
from lanewise._dtypes import BY_CODE, DType
from lanewise._errors import CompileTypeError, CompileValueError

if TYPE_CHECKING:
    from lanewise._arrays.tracer import Tracer

# The numbers of `array::Subscript::Kind`.
_ELEMENT, _SLICE, _NEW_AXIS, _ELLIPSIS = range(4)


class Traced(ArrayMethods):
    """It has a Tensor's shape, dtype and operations, but no elements."""

    __slots__ = ("_argument", "_native", "_tracer", "_uses")
    __array_ufunc__ = None  # So that NumPy's operators leave it to ours.
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self, tracer: Tracer, value: _core.ArrayValue, argument: int | None = None
    ) -> None:
        self._tracer = tracer
        self._native = value
        self._uses = 0
        self._argument = argument  # Its position among the graph's, if it is the whole of one.

    @property
    def _value(self) -> _core.ArrayValue:
        self._uses += 1
        return self._native

    @property
    def device(self) -> None:
        """One trace serves every device. As a `device=` argument, this means the same one."""

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(self._tracer.wrap_size, self._native.shape))

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return self._native.rank

    @property
    def dtype(self) -> DType:
        return BY_CODE[self._native.dtype]

    def contiguous(self) -> Traced:
        return self

    def detach(self) -> Traced:
        return self._tracer.wrap(self._tracer.locate().detach(self._value))

    def reshape(self, *shape: Any) -> Traced:
        sizes = self._tracer.shape(shape[0] if len(shape) == 1 else shape)
        return self._tracer.wrap(self._tracer.locate().reshape(self._value, sizes))

    def _permuted(self, order: list[int]) -> Traced:
        return self._tracer.wrap(self._tracer.locate().permute(self._value, order))

    def _broadcast_to(self, shape: Any) -> Traced:
        sizes = self._tracer.shape(shape)
        return self._tracer.wrap(self._tracer.locate().broadcast_to(self._value, sizes))

    def _squeeze(self, axis: int) -> Traced:
        if self.shape[axis] != 1:
            cause = f"cannot squeeze axis {axis} of shape {self.shape}: its extent is not 1"
            self._tracer.fail(CompileValueError, cause)
        return self[(slice(None),) * axis + (0,)]

    def _unsqueeze(self, axis: int) -> Traced:
        return self[(slice(None),) * axis + (None,)]

    def _sliding_windows(self, axis: int, taps: Any, count: Any, step: int, gap: int) -> Traced:
        taps, count = self._tracer.shape((taps, count))
        number = axis_number(axis, self.ndim)
        return self._tracer.wrap(self._value.sliding_windows(number, taps, count, step, gap))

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

    def __getitem__(self, key: object) -> Traced:
        items = [self._item(index) for index in (key if isinstance(key, tuple) else (key,))]
        return self._tracer.wrap(self._tracer.locate().subscript(self._value, items))

    def __setitem__(self, key: object, value: object) -> None:
        self._tracer.assign(self[key], value)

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

    def __array_function__(self, function: Any, *details: object) -> NoReturn:
        cause = f"NumPy's {function.__name__} cannot work on an array that is being traced"
        self._tracer.fail(CompileTypeError, cause, "Use Lanewise's function instead.")

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape} and dtype {self.dtype}>"
