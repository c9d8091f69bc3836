"""`@lw.fuse`."""

from __future__ import annotations

import contextlib
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, overload

from lanewise import _core
from lanewise._arrays.annotations import ArrayType, array_type
from lanewise._arrays.function import (
    FLOAT,
    GUARDED,
    INT,
    OTHER_KEYWORDS,
    OTHER_POSITIONS,
    ArrayFunction,
    Parameter,
    parameters_of,
)
from lanewise._arrays.tensor import Tensor
from lanewise._launch.kernel import MathMode, check_options
from lanewise._values.dtypes import find_dtype

if TYPE_CHECKING:
    from lanewise._launch.compiled import CompiledFunction


class FusedFunction(ArrayFunction):
    """A function on arrays whose operations are compiled together, and run as kernels."""

    _can_run_unfused = True

    def compile(self, /, *arguments: object, **keywords: object) -> CompiledFunction:
        """Compiles the function for these arguments, without running it."""
        from lanewise._launch.compiled import CompiledFunction
        from lanewise._launch.example import ExampleCall

        if _core.current_tracer() is not None:
            raise RuntimeError("one fused function cannot be compiled while another is traced")
        (launches, for_gpus), obstacle, link = self._compile(arguments, keywords)
        if obstacle is not None and obstacle.error is not None:
            raise obstacle.error
        example = ExampleCall(self, arguments, keywords)
        return CompiledFunction(example, launches, for_gpus, obstacle, link and link.span)

    def __deepcopy__(self, copies: dict[int, Any]) -> FusedFunction:
        """As for the plain function: a method is bound to the copy of its object."""
        import copy

        function = copy.deepcopy(self._function, copies)
        if function is self._function:
            return self
        # The object may hold this function, and so have copied it already.
        options = self._parameters, self.__name__, self._policy, self._is_built_in, self._is_strict
        return copies.get(id(self)) or type(self)(function, *options)

    def __repr__(self) -> str:
        return f"<fused function {self.__name__}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        return _core.hooks.describe_function(self)


def evaluate_annotation(annotation: object, function: Any, frame: types.FrameType | None) -> object:
    if isinstance(annotation, str):
        scope = {} if frame is None else frame.f_locals
        try:
            annotation = eval(
                annotation, getattr(inspect.unwrap(function), "__globals__", {}), scope
            )
        except (NameError, AttributeError, SyntaxError):
            return None  # It is meant for a type checker or a reader.
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        choices = [each for each in typing.get_args(annotation) if each is not type(None)]
        return choices[0] if len(choices) == 1 else None
    if typing.get_origin(annotation) is typing.Annotated:
        # The spelling of `lw.Tensor[...]` that type checkers accept. Other notes are not for us.
        base, *notes = typing.get_args(annotation)
        with contextlib.suppress(TypeError):
            return array_type(tuple(notes)) if base is Tensor else None
    return annotation


def _annotate(parameter: Parameter, annotation: object) -> Parameter:
    if parameter.passing in (OTHER_POSITIONS, OTHER_KEYWORDS):
        return parameter
    if annotation is int or annotation is float:
        return parameter._replace(kind=INT if annotation is int else FLOAT)
    if annotation is Tensor or find_dtype(annotation):
        annotation = ArrayType(find_dtype(annotation))
    if isinstance(annotation, ArrayType):
        return parameter._replace(array_type=annotation)
    return parameter


def make_fused(
    function: Callable[..., Any],
    frame: types.FrameType | None,
    math: MathMode = "fast",
    policy: int = GUARDED,
    is_built_in: bool = False,
    annotations: Mapping[str, object] | None = None,
) -> FusedFunction:
    """`frame` has the local names that annotations written as strings may use."""
    if not callable(function):
        raise TypeError(f"@lw.fuse takes a function, not {function!r:.60}")
    if annotations is None:
        annotations = {
            name: evaluate_annotation(each.annotation, function, frame)
            for name, each in inspect.signature(function).parameters.items()
        }
    parameters = [_annotate(each, annotations.get(each.name)) for each in parameters_of(function)]
    name = str(getattr(function, "__name__", type(function).__name__))
    return FusedFunction(
        function, parameters, name, policy, is_built_in, is_strict=math == "strict"
    )


@overload
def fuse(function: Callable[..., Any], /, *, math: MathMode = ...) -> FusedFunction: ...
@overload
def fuse(*, math: MathMode = ...) -> Callable[[Callable[..., Any]], FusedFunction]: ...
def fuse(
    function: Callable[..., Any] | None = None, /, *, math: MathMode = "fast"
) -> FusedFunction | Callable[[Callable[..., Any]], FusedFunction]:
    """Compiles the array operations of a function together, when it is first called.

    A parameter annotated `int` or `float` is a run-time scalar. Any other that is not an array is
    a constant. `math="strict"` forbids fusing products with sums and regrouping sums.
    """
    check_options(math, "check", implicit_barriers=False)
    frame = sys._getframe(1)
    if function is None:
        return lambda decorated: make_fused(decorated, frame, math)
    return make_fused(function, frame, math)
