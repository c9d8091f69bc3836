"""Functions on arrays: built-in operations and fused functions alike."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from lanewise import _core
from lanewise._values.errors import LaunchError
from lanewise._values.records import Record

if TYPE_CHECKING:
    from lanewise._arrays.annotations import ArrayType
    from lanewise._launch.tracing import History, Outcome
    from lanewise._observer.watch import Obstacle
    from lanewise._tracer.traced import Traced

Array: TypeAlias = Any
"""A Tensor, another library's array, or the stand-in for one while a function is traced."""
Operand: TypeAlias = Any
"""An array or a number. In a built-in operation, a new number compiles nothing."""
Operation: TypeAlias = Callable[..., Any]

# The numbers of `ArrayFunction::Kind`, `Parameter::Passing` and `SizePolicy`.
VALUE, INT, FLOAT, OPERAND = range(4)
POSITION, EITHER, OTHER_POSITIONS, KEYWORD, OTHER_KEYWORDS = range(5)
GUARDED, DYNAMIC, ELEMENTWISE = range(3)

TRACEABLE_MODULES = [
    f"lanewise.{name}"
    for name in """_tracer _layers _launch.fused _launch.tracing _values.containers _values.dtypes
    _values.errors _values.lines _arrays.annotations _arrays.creation _arrays.elementwise
    _arrays.function _arrays.labels _arrays.language _arrays.manipulation _arrays.methods
    _arrays.reductions _arrays.spellings _arrays.block_language _operations array_api""".split()
]
"""By prefix, those whose functions only add to a trace. A dialect lists its own too."""


class Parameter(Record):
    name: str
    kind: int
    passing: int
    default: tuple[object, ...]
    """Empty, or the default alone."""
    array_type: ArrayType | None = None


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """Each is a plain value, whatever its annotation."""
    return [
        Parameter(
            name, VALUE, int(each.kind), () if each.default is each.empty else (each.default,)
        )
        for name, each in inspect.signature(function).parameters.items()
    ]


class ArrayFunction(_core.ArrayFunction):
    """The native base class runs each call, and comes here only for what it has not seen."""

    __name__: str
    _prints_as_compiled = False
    """In a dialect, `print` may be a message of the compiler's, and no part of a call."""
    _can_run_unfused = False
    """Whether its Python means the same on real arrays, as a dialect's need not."""
    _history: History | None = None
    """That of the latest trace that could not be kept, and so cannot pass it on."""

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Sequence[Parameter],
        name: str,
        policy: int = GUARDED,
        is_built_in: bool = False,
        is_strict: bool = False,
    ) -> None:
        super().__init__(name, parameters, policy, is_built_in)
        functools.update_wrapper(self, function, updated=())
        self.__name__ = name
        self._function = function
        self._parameters = parameters
        self._policy = policy
        self._is_built_in = is_built_in
        self._is_strict = is_strict

    def _trace(
        self,
        values: list[object],
        inputs: list[tuple[Any, ...]],
        history: History | None,
        is_flat: bool,
        runs_now: bool,
    ) -> Outcome:
        history = history or self._history
        outcome = _core.hooks.trace(self, values, inputs, history, is_flat, runs_now)
        self._history = None if outcome.obstacle is None else outcome.history
        return outcome

    def _present(self, argument: Traced) -> Traced:
        """What the Python function is given for an array. A dialect has a subclass of its own."""
        return argument._tracer.as_its_library(argument)

    def _inline(self, arguments: tuple[object, ...], keywords: dict[str, object] | None) -> object:
        """A call while another function is traced, which so takes in this one's operations."""
        return _core.hooks.inline(self, arguments, keywords or {})

    def _refuse_call(
        self, arguments: tuple[object, ...], keywords: Mapping[str, object] | None
    ) -> None:
        try:
            inspect.signature(self._function).bind(*arguments, **keywords or {})
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None

    def _refuse_operand(self, value: object) -> None:
        _core.hooks.refuse_operand(value, self.__name__)

    def _refuse_recording(self, obstacle: Obstacle) -> None:
        raise obstacle.error or LaunchError(
            f"a graph runs no Python, but this function must, as this line {obstacle.reason}",
            obstacle.span,
            "Move that out of the function, or call the function outside the graph.",
            self.__name__,
        )

    def __repr__(self) -> str:
        return f"<array function {self.__name__}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        return getattr(self, "__qualname__", self.__name__)

    def __copy__(self) -> ArrayFunction:
        return self

    def __deepcopy__(self, copies: dict[int, Any]) -> ArrayFunction:
        return self


class Operator(ArrayFunction):
    """Gives NotImplemented for an operand of an unknown type, so that Python asks that type."""

    def _refuse_operand(self, value: object) -> None:
        if hasattr(value, "_tracer"):
            super()._refuse_operand(value)

    def _inline(self, arguments: tuple[object, ...], keywords: dict[str, object] | None) -> object:
        tracer = _core.current_tracer()
        if not all(map(tracer.knows, arguments)):
            return NotImplemented
        return tracer.run_built_in(self._function, arguments, {})


_parameter_lists: dict[tuple[object, ...], list[Parameter]] = {}


def _built_in_parameters(function: Callable[..., Any]) -> list[Parameter]:
    """`inspect.signature` would slow the package's import by a fifth."""
    code = function.__code__
    assert not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    names = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    return [
        Parameter(
            each,
            OPERAND if function.__annotations__.get(each) == "Operand" else VALUE,
            POSITION if at < code.co_posonlyargcount else EITHER if each in names else KEYWORD,
            (defaults[each],) if each in defaults else (),
        )
        for at, each in enumerate(code.co_varnames[: len(names) + code.co_kwonlyargcount])
    ]


def built_in(
    function: Callable[..., Any],
    policy: int = DYNAMIC,
    name: str | None = None,
    kind: type[ArrayFunction] = ArrayFunction,
) -> Operation:
    """One of Lanewise's own operations. No new size compiles it again."""
    # Operators differ only in their closures, and over a hundred are made as the package loads.
    key = function.__code__, *function.__annotations__.values()
    if function.__defaults__ or function.__kwdefaults__:
        parameters = _built_in_parameters(function)
    elif not (parameters := _parameter_lists.get(key, [])):
        parameters = _parameter_lists[key] = _built_in_parameters(function)
    return kind(function, parameters, name or function.__name__.lstrip("_"), policy, True)


def named(function: Operation, name: str, description: str | None = None) -> Operation:
    """Gives a function that a factory has made a name of its own."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = description
    return function


def elementwise(function: Callable[..., Any]) -> Operation:
    """A built-in operation whose results depend on the same element of each operand alone."""
    return built_in(function, ELEMENTWISE)
