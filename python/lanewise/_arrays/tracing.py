"""Runs a function once on stand-ins for its arrays, and says what a later call must do."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from lanewise import _core
from lanewise._arrays import function as kinds
from lanewise._arrays.annotations import Axis
from lanewise._arrays.containers import is_array, replace_parts
from lanewise._arrays.function import ArrayFunction, Parameter
from lanewise._arrays.sizes import Symbolic
from lanewise._arrays.traced import Traced
from lanewise._arrays.tracer import AUTOMATIC_AXIS, DYNAMIC_AXIS, STATIC_AXIS, Tracer
from lanewise._dtypes import BY_CODE, DType
from lanewise._errors import CompileError, LaunchError

# The numbers of `Input::Kind` and of `Trace::Output::Kind`.
ARRAY_INPUT, _INT, _FLOAT = range(3)
_RESULT, _INPUT = range(2)

_SHORT_ROW = 17  # Rows shorter than this leave most of a vector empty.
_MANY_ELEMENTS = 1 << 17

History: TypeAlias = dict[tuple[int, int], int | None]
"""The size of each axis of each input in the traces so far, or None once it has changed."""


class Input(NamedTuple):
    """An array or a run-time scalar. `sizes` are those of the array's axes in `order`."""

    parameter: int
    kind: int
    value: Any
    dtype: int = 0
    sizes: Sequence[int] = ()
    order: Sequence[int] = ()
    is_contiguous: bool = True


class Outcome(NamedTuple):
    """See `Trace` in the bindings."""

    graph: _core.ArrayGraph
    captured: Sequence[object]
    dependencies: Sequence[tuple[object, object, object]]
    outputs: Sequence[tuple[int, int]]
    assemble: Callable[[tuple[object, ...]], object] | None
    history: History
    has_chosen_by_size: bool
    obstacle: object = None
    undo: Callable[[], None] | None = None


class _Slot:
    """Stands for an output in what the function returned."""

    __slots__ = ("position",)

    def __init__(self, position: int) -> None:
        self.position = position


def _check_annotation(
    tracer: Tracer, parameter: Parameter, dtype: DType, shape: Sequence[Any]
) -> Sequence[Axis | int | None]:
    """Gives the mark of each axis."""
    wanted = parameter.array_type
    if wanted is None:
        return [None] * len(shape)
    marks = wanted.marks_for(len(shape))
    if (
        marks is None
        or wanted.dtype not in (None, dtype)
        or any(type(mark) is int and mark != size for mark, size in zip(marks, shape, strict=True))
    ):
        found = f"an array of {dtype} and shape {tuple(shape)}"
        tracer.fail(LaunchError, f"parameter '{parameter.name}' needs {wanted}, but got {found}")
    return marks


def _refuse_other_than_array(tracer: Tracer, parameter: Parameter, value: object) -> None:
    if parameter.array_type is not None and value is not None:
        found = type(value).__name__
        tracer.fail(LaunchError, f"parameter '{parameter.name}' needs an array, but got a {found}")


def _fix_short_rows(width: Any, size: Any) -> None:
    """Many short rows get code for their width. Other sizes pass one guard, and share theirs."""
    if isinstance(width, Symbolic) and (_SHORT_ROW // (width + 1)) * (size // _MANY_ELEMENTS) > 0:
        width._value()


class _Arguments:
    """Makes the stand-ins for a call's inputs, in order."""

    def __init__(
        self,
        tracer: Tracer,
        function: ArrayFunction,
        inputs: list[Input],
        history: History,
        is_flat: bool,
    ) -> None:
        self._tracer = tracer
        self._function = function
        self._inputs: Iterator[tuple[int, Input]] = enumerate(inputs)
        self._scalars = {each.parameter for each in inputs if each.kind != ARRAY_INPUT}
        self._is_flat = is_flat
        self.history = history

    def convert(self, position: int, value: object) -> object:
        parameter = self._function._parameters[position]
        if position in self._scalars:
            _, scalar = next(self._inputs)
            if scalar.kind == _FLOAT:
                return self._tracer.add_float(parameter.name)
            return self._tracer.add_int(parameter.name, operator.index(scalar.value))
        if is_array(value):
            return self._array(parameter)
        _refuse_other_than_array(self._tracer, parameter, value)
        return replace_parts(value, is_array, lambda _: self._array(parameter))

    def _array(self, parameter: Parameter) -> Traced:
        number, array = next(self._inputs)
        dtype = BY_CODE[array.dtype]
        shape = [array.sizes[array.order.index(axis)] for axis in range(len(array.order))]
        marks = _check_annotation(self._tracer, parameter, dtype, shape)
        axes = [
            (size, self._axis_kind((number, axis), size, marks[axis]))
            for axis, size in enumerate(shape)
        ]
        traced = self._tracer.add_array(
            parameter.name, dtype, axes, array.order, array.is_contiguous
        )
        if self._function._policy != kinds.GUARDED and not self._is_flat and len(shape) > 1:
            _fix_short_rows(traced.shape[array.order[-1]], traced.size)
        return self._function._present(traced)

    def _axis_kind(self, place: tuple[int, int], size: int, mark: Axis | int | None) -> int:
        if self._function._policy != kinds.GUARDED:
            return STATIC_AXIS if size == 1 and not self._is_flat else DYNAMIC_AXIS
        if mark is not None:
            return DYNAMIC_AXIS if mark is Axis.DYNAMIC else STATIC_AXIS
        if self.history.setdefault(place, size) == size:
            return AUTOMATIC_AXIS
        self.history[place] = None
        return DYNAMIC_AXIS


def _call(function: ArrayFunction, values: Sequence[Any]) -> object:
    arguments: list[object] = []
    keywords: dict[str, object] = {}
    for parameter, value in zip(function._parameters, values, strict=True):
        if parameter.passing == kinds.OTHER_POSITIONS:
            arguments += value
        elif parameter.passing == kinds.OTHER_KEYWORDS:
            keywords.update(value)
        elif parameter.passing == kinds.KEYWORD:
            keywords[parameter.name] = value
        else:
            arguments.append(value)
    return function._function(*arguments, **keywords)


def _stand_ins_within(value: object) -> list[Traced]:
    found: list[Traced] = []

    def note(part: Traced) -> Traced:
        found.append(part)
        return part

    replace_parts(value, lambda part: isinstance(part, Traced), note)
    return found


def _call_without_lost_updates(
    tracer: Tracer, function: ArrayFunction, values: Sequence[Any]
) -> object:
    """Later calls run no Python, so nothing could bind a member of the caller's container."""
    before = list(map(_stand_ins_within, values))
    returned = _call(function, values)
    kept = set(map(id, _stand_ins_within(returned)))
    for parameter, value, members in zip(function._parameters, values, before, strict=True):
        for old, new in itertools.zip_longest(members, _stand_ins_within(value)):
            if new is not None and new is not old and id(new) not in kept:
                tracer.fail(
                    CompileError,
                    f"the function binds a member of its argument '{parameter.name}' to another "
                    "array, which the caller would never see",
                    "Update the array in place, as in `state.w += x` or `state.w[...] = x`, or "
                    "return the new one.",
                )
    return returned


def _fill(template: object, outputs: tuple[object, ...]) -> object:
    return replace_parts(template, lambda part: type(part) is _Slot, lambda s: outputs[s.position])


def _describe_outputs(
    tracer: Tracer, returned: object
) -> tuple[list[tuple[int, int]], Callable[[tuple[object, ...]], object] | None]:
    outputs: list[tuple[int, int]] = []
    results: dict[int, int] = {}

    def add(part: object) -> object:
        if isinstance(part, Symbolic):
            return part._value()
        if isinstance(part, Traced) and part._argument is not None and part._tracer is tracer:
            outputs.append((_INPUT, part._argument))
        else:
            if id(part) not in results:
                results[id(part)] = tracer.locate().add_result(tracer.value(part))
            outputs.append((_RESULT, results[id(part)]))
        return _Slot(len(outputs) - 1)

    def is_output(part: object) -> bool:
        return isinstance(part, Traced | Symbolic) or is_array(part)

    template = replace_parts(returned, is_output, add)
    if template is None or type(template) is _Slot:
        return outputs, None
    if type(template) in (tuple, list) and all(type(part) is _Slot for part in template):
        return outputs, type(template)
    return outputs, functools.partial(_fill, template)


def trace(
    function: ArrayFunction,
    values: list[object],
    inputs: list[tuple[Any, ...]],
    history: History | None,
    is_flat: bool,
    is_general: bool = False,
) -> Outcome:
    tracer = Tracer(function.__name__, function._is_strict, is_general)
    described = [Input(*fields) for fields in inputs]
    arguments = _Arguments(tracer, function, described, dict(history or {}), is_flat)
    names = None
    if not function._is_built_in:
        from lanewise._arrays.names import UsedNames

        names = UsedNames(function, values)
    _core.set_tracer(tracer)
    try:
        converted = [arguments.convert(*each) for each in enumerate(values)]
        returned = _call_without_lost_updates(tracer, function, converted)
        outputs, assemble = _describe_outputs(tracer, returned)
        graph = tracer.locate().finish()
    finally:
        _core.set_tracer(None)
    dependencies = names.unchanged() if names else []
    return Outcome(
        graph,
        tracer.captured,
        dependencies,
        outputs,
        assemble,
        arguments.history,
        tracer.has_chosen_by_size,
    )


def inline(
    function: ArrayFunction, arguments: Sequence[object], keywords: Mapping[str, object]
) -> object:
    tracer: Tracer = _core.current_tracer()
    lifted, named = replace_parts((arguments, keywords), is_array, tracer.stand_in)
    by_position = (each for each in function._parameters if each.passing <= kinds.EITHER)
    given = {each.name: value for each, value in zip(by_position, lifted, strict=False)} | named
    for parameter in function._parameters:
        value = given.get(parameter.name)
        if isinstance(value, Traced):
            if parameter.array_type is not None:
                _check_annotation(tracer, parameter, value.dtype, value.shape)
        else:
            _refuse_other_than_array(tracer, parameter, value)
    return function._function(*lifted, **named)
