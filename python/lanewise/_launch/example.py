"""A call of a fused function, remembered without its arrays so that it can be traced again."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lanewise import _core
from lanewise._arrays.function import INT, VALUE, ArrayFunction
from lanewise._values.containers import is_array, replace_parts

if TYPE_CHECKING:
    from lanewise._launch.tracing import History, Outcome


class ExampleArray:
    """An array's dtype, shape and place. It passes for an array, but has no elements."""

    __dlpack__ = None

    def __init__(self, array: object) -> None:
        from lanewise._tracer.libraries import is_numpys, library_of

        self.layout = _core.ExportExample(array)
        self._library = library_of(array)
        self._is_numpys = is_numpys(array)


class ExampleCall:
    def __init__(
        self, function: ArrayFunction, arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> None:
        bound = inspect.signature(function._function).bind(*arguments, **keywords)
        bound.apply_defaults()
        self.function = function
        self._values: list[Any] = []
        self._inputs: list[tuple[Any, ...]] = []
        self.arguments: list[_core.ExportExample | int] = []
        """For each input of the graph: an array, an integer, or zero for a float."""
        for position, parameter in enumerate(function._parameters):
            self._add(position, parameter.kind, bound.arguments[parameter.name])

    def _add(self, position: int, kind: int, value: Any) -> None:
        def add_array(array: object) -> ExampleArray:
            example = ExampleArray(array)
            layout = example.layout
            axes = range(len(layout.shape))
            self._inputs.append(
                (position, VALUE, example, layout.dtype, layout.shape, axes, layout.is_contiguous)
            )
            self.arguments.append(layout)
            return example

        if kind == VALUE or value is None:
            self._values.append(replace_parts(value, is_array, add_array))
            return
        number = operator.index(value) if kind == INT else float(value)
        # An input's kinds are numbered as a parameter's are.
        self._inputs.append((position, kind, number))
        self._values.append(number)
        self.arguments.append(number if type(number) is int else 0)

    def trace(self, history: History | None = None, is_general: bool = False) -> Outcome:
        """The arrays keep the order of their axes, whatever their strides."""
        from lanewise._launch.tracing import trace_alone

        return trace_alone(self.function, self._values, self._inputs, history, is_general)
