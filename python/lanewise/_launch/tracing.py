"""Runs a function on stand-ins for its arrays, and says what this call and later ones must do."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lanewise import _core
from lanewise._arrays import function as kinds
from lanewise._arrays.annotations import Axis
from lanewise._arrays.function import ArrayFunction, Parameter
from lanewise._launch.unfused import FusedLinks, Link, link_finder
from lanewise._tracer.float_errors import CheckingBuilder
from lanewise._tracer.modes import ErrorPolicy
from lanewise._tracer.outputs import Assemble, Outputs
from lanewise._tracer.scalars import find_precondition
from lanewise._tracer.sizes import Symbolic
from lanewise._tracer.traced import Traced
from lanewise._tracer.tracer import AUTOMATIC_AXIS, DYNAMIC_AXIS, STATIC_AXIS, Numbers, Tracer
from lanewise._tracer.verdict import error_watcher
from lanewise._values.containers import is_array, replace_parts
from lanewise._values.dtypes import BY_CODE, DType
from lanewise._values.errors import LaunchError
from lanewise._values.records import Record

if TYPE_CHECKING:
    from lanewise._observer.watch import Obstacle

# The numbers of `Input::Kind`.
ARRAY_INPUT, _INT, _FLOAT = range(3)

_SHORT_ROW = 17  # Rows shorter than this leave most of a vector empty.
_MANY_ELEMENTS = 1 << 17


class History(Record):
    """What has changed from trace to trace, and so is not compiled in."""

    sizes: dict[tuple[int, int], int | None]
    """The size of each axis of each input in the traces so far, or None once it has changed."""
    numbers: Numbers


class Input(Record):
    """An array or a run-time scalar. `sizes` are those of the array's axes in `order`."""

    parameter: int
    kind: int
    value: Any
    dtype: int = 0
    sizes: Sequence[int] = ()
    order: Sequence[int] = ()
    is_contiguous: bool = True


class Outcome(Record):
    """See `Trace` in the bindings."""

    graph: _core.ArrayGraph
    captured: Sequence[object]
    outputs: Sequence[tuple[int, int | _core.Size]]
    assemble: Assemble | None
    history: History
    has_chosen_by_size: bool
    precondition: Callable[[tuple[Any, ...]], bool] | None
    """Whether the trace serves a call in which `conditioned` have these values."""
    conditioned: Sequence[tuple[int, int | _core.Size]]
    dependencies: Sequence[tuple[object, ...]] = ()
    obstacle: Obstacle | None = None
    effect: Obstacle | None = None
    """The obstacle, or a later one, that is known to change Python's state."""
    undo: Callable[[], None] | None = None
    """Takes that change back, unless `assemble` has run."""
    find_link: Callable[[Sequence[object]], Link | FusedLinks | None] | None = None
    """Given a call's inputs, the edges that PyTorch's graph needs between its results."""
    suits_numpy: Callable[[bool], bool] | None = None
    watch_errors: Callable[[Sequence[Any]], Callable[[Any], None]] | None = None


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
        visit: Callable[[Any, Any], None] | None,
    ) -> None:
        self._visit = visit
        self._tracer = tracer
        self._function = function
        self._inputs: Iterator[tuple[int, Input]] = enumerate(inputs)
        self._scalars = {each.parameter for each in inputs if each.kind != ARRAY_INPUT}
        self._is_flat = is_flat
        self._sizes = history.sizes

    def convert(self, position: int, value: object) -> object:
        parameter = self._function._parameters[position]
        if position in self._scalars:
            _, scalar = next(self._inputs)
            if scalar.kind == _FLOAT:
                return self._tracer.add_float(parameter.name, scalar.value)
            return self._tracer.add_int(parameter.name, operator.index(scalar.value))
        if is_array(value):
            return self._array(parameter)
        _refuse_other_than_array(self._tracer, parameter, value)
        return replace_parts(value, is_array, lambda _: self._array(parameter), self._visit)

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
            parameter.name, dtype, axes, array.order, array.is_contiguous, array.value
        )
        if self._function._policy != kinds.GUARDED and not self._is_flat and len(shape) > 1:
            _fix_short_rows(traced.shape[array.order[-1]], traced.size)
        return self._function._present(traced)

    def _axis_kind(self, place: tuple[int, int], size: int, mark: Axis | int | None) -> int:
        if self._function._policy != kinds.GUARDED:
            return STATIC_AXIS if size == 1 and not self._is_flat else DYNAMIC_AXIS
        if mark is not None:
            return DYNAMIC_AXIS if mark is Axis.DYNAMIC else STATIC_AXIS
        if self._sizes.setdefault(place, size) == size:
            return AUTOMATIC_AXIS
        self._sizes[place] = None
        return DYNAMIC_AXIS


def _spread(function: ArrayFunction, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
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
    return arguments, keywords


def _finish(tracer: Tracer, needs_guards: bool) -> _core.ArrayGraph:
    """A graph that serves one call needs no guard on the sizes that Python has had."""
    builder = tracer.locate()
    for size in tracer.pinned if needs_guards else ():
        builder.specialize(size)
    return builder.finish()


def trace(
    function: ArrayFunction,
    values: list[object],
    inputs: Sequence[tuple[Any, ...]],
    history: History | None,
    is_flat: bool = False,
    runs_now: bool = False,
    is_general: bool = False,
    is_for_good: bool = False,
) -> Outcome:
    """`is_for_good` says that the graph will be used again whatever the obstacle."""
    tracer = Tracer(function.__name__, function._is_strict, is_general)
    history = History(*map(dict, history or ((), ())))  # type: ignore[arg-type]
    call = visit = flow = None
    if not function._is_built_in:
        from lanewise._observer.call import ObservedCall

        tracer.errors = ErrorPolicy(runs_now)
        tracer.builder = flow = CheckingBuilder(tracer.name, function._is_strict, tracer.errors)
        call = ObservedCall(tracer, function._function)
        tracer.is_for_good = is_for_good
        tracer.prints_as_compiled = function._prints_as_compiled
        visit, tracer.numbers = call.note_given, history.numbers
    described = [Input(*fields) for fields in inputs]
    arguments = _Arguments(tracer, function, described, history, is_flat, visit)
    outputs = Outputs(tracer, is_for_good)
    _core.set_tracer(tracer)
    try:
        converted = [arguments.convert(*each) for each in enumerate(values)]
        positional, named = _spread(function, converted)
        if call is None:
            assemble = outputs.plan(function._function(*positional, **named))
        else:
            assemble = call.run(positional, named, outputs, converted)
        tracer.check_devices()
        verdict = None if flow is None else flow.add_verdict()
        graph = _finish(tracer, call is None or call.watch.obstacle is None or is_for_good)
    except BaseException as error:
        if call is not None:
            call.undo(error)
        raise
    finally:
        _core.set_tracer(None)
        tracer.observer = None
    conditioned, holds = Outputs(tracer), None
    if tracer.fallible:
        operands, holds = find_precondition(tracer.fallible)
        for operand in operands:
            conditioned.add_number(operand)
    outcome = Outcome(
        graph,
        tracer.captured,
        outputs.listed,
        assemble,
        history,
        tracer.has_chosen_by_size,
        holds,
        conditioned.listed,
    )._replace(watch_errors=error_watcher(verdict, graph, len(inputs) + len(tracer.captured)))
    if call is not None and call.watch.obstacle is None and tracer.errors.decided:
        outcome = outcome._replace(suits_numpy=tracer.errors.holds)
    arrays = [each for _, each in tracer.arrays]
    if call is not None and flow and (feeders := flow.find_feeders(outputs.leaving, arrays)):
        find_lasting = None if call.watch.obstacle is None else call.find_lasting
        fused = FusedLinks(flow.find_links(outputs.results(), len(outputs.listed), arrays))
        find_link = link_finder(feeders, fused, function._can_run_unfused, find_lasting)
        outcome = outcome._replace(find_link=find_link)
    tracer.forget_arrays()
    return outcome if call is None else outcome._replace(**call.verdict())


def trace_alone(
    function: ArrayFunction,
    values: list[object],
    inputs: Sequence[tuple[Any, ...]],
    history: History | None = None,
    is_general: bool = False,
) -> Outcome:
    """For a caller that wants the graph, and makes no call: Python's state is left as it was."""
    outcome = trace(function, values, inputs, history, is_general=is_general, is_for_good=True)
    if outcome.undo is not None:
        outcome.undo()
    if outcome.obstacle is not None and outcome.obstacle.error is not None:
        raise outcome.obstacle.error
    return outcome


def _check_annotations(
    function: ArrayFunction, arguments: Sequence[object], keywords: Mapping[str, object]
) -> None:
    tracer: Tracer = _core.current_tracer()
    by_position = (each for each in function._parameters if each.passing <= kinds.EITHER)
    given = {each.name: value for each, value in zip(by_position, arguments, strict=False)}
    for parameter in function._parameters:
        value = keywords.get(parameter.name, given.get(parameter.name))
        if not isinstance(value, Traced):
            _refuse_other_than_array(tracer, parameter, value)
        elif parameter.array_type is not None:
            _check_annotation(tracer, parameter, BY_CODE[value._native.dtype], value.shape)


def inline(
    function: ArrayFunction, arguments: Sequence[object], keywords: Mapping[str, object]
) -> object:
    tracer: Tracer = _core.current_tracer()
    if function._is_built_in:

        def run(*arguments: object, **keywords: object) -> object:
            lifted, named = replace_parts((arguments, keywords), is_array, tracer.stand_in)
            _check_annotations(function, lifted, named)
            return function._function(*lifted, **named)

        return tracer.run_built_in(run, arguments, keywords)

    from lanewise._observer.observer import call_observed

    # A container is passed as it is, so that the caller sees what the function does to it.
    def lift(value: object) -> object:
        return function._present(tracer.stand_in(value)) if is_array(value) else value

    lifted, named = list(map(lift, arguments)), {key: lift(each) for key, each in keywords.items()}
    _check_annotations(function, lifted, named)
    return call_observed(function._function, lifted, named)
