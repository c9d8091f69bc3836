"""`@pypto.frontend.jit`: a fused function with PyPTO's annotations, and a device of its own."""

from __future__ import annotations

import enum
import inspect
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, overload

from lanewise import _core
from lanewise._arrays.annotations import ArrayType
from lanewise._arrays.function import (
    OTHER_KEYWORDS,
    OTHER_POSITIONS,
    TRACEABLE_MODULES,
    Parameter,
    parameters_of,
)
from lanewise._launch.fused import FusedFunction, evaluate_annotation
from lanewise._tracer.traced import Traced
from lanewise._values.device import device_name
from lanewise._values.errors import Error
from lanewise.compat._hardware import real_device
from lanewise.compat.pypto._tensor import Tensor, as_pypto
from lanewise.compat.pypto._twins import are_still_alike, find_twin
from lanewise.compat.pypto._wording import reword

TRACEABLE_MODULES.append(__package__)

_call_natively = _core.ArrayFunction.__call__
# Comparing closures costs more than a call does, so a kernel that is kept gets its own traces.
_MAX_BORROWED_CALLS = 8


class RunMode(enum.IntEnum):
    """Where a kernel runs: on Lanewise's default real device, or on its simulator."""

    NPU = 0
    SIM = 1


class Kernel(FusedFunction):
    """A function on PyTorch's tensors. It also has a fused function's `compile`."""

    _prints_as_compiled = True
    _can_run_unfused = False
    _run_mode: RunMode | None = None
    _twin: Kernel | None = None
    _borrowed_calls = 0

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None:
            if torch.compiler.is_dynamo_compiling():
                # Dynamo must not take the tracer's own Python for the user's.
                return torch.compiler.disable(self._run)(arguments, keywords)
            if torch._C._len_torch_dispatch_stack():
                from lanewise.compat.pypto._torch_graphs import record_or_run

                return record_or_run(self, arguments, keywords)
        return self._run(arguments, keywords)

    def _run(self, arguments: tuple[object, ...], keywords: Mapping[str, object]) -> Any:
        mode = self._run_mode
        if mode is None:
            device = _core.current_device()
        else:
            device = device_name("sim") if mode else real_device()
        traced = self if self._twin is None else self._borrow(self._twin)
        outer = _core.choose_device(device)
        try:
            return _call_natively(traced, *arguments, **keywords)
        except Error as error:
            reword(error)
            raise
        finally:
            _core.choose_device(outer)

    def _borrow(self, twin: Kernel) -> Kernel:
        """The kernel whose traces this call uses."""
        self._borrowed_calls += 1
        if self._borrowed_calls <= _MAX_BORROWED_CALLS and are_still_alike(self, twin):
            return twin
        self._twin = None
        return self

    def _present(self, argument: Traced) -> Traced:
        presented: Traced = as_pypto(argument)
        return presented

    def _inline(self, arguments: tuple[object, ...], keywords: dict[str, object] | None) -> object:
        return super()._inline(as_pypto(arguments), as_pypto(keywords))

    def __repr__(self) -> str:
        return f"<pypto kernel {self.__name__}>"


def _read_run_mode(options: object) -> RunMode | None:
    if not isinstance(options, Mapping | None):
        raise TypeError(f"runtime_options is a dict, not a {type(options).__name__}")
    mode = options.get("run_mode") if options else None
    if mode is None:
        return None
    try:
        return RunMode[mode.upper()] if isinstance(mode, str) else RunMode(mode)
    except (KeyError, ValueError):
        raise ValueError(f"run_mode is RunMode.NPU or RunMode.SIM, not {mode!r:.60}") from None


def _parameters(function: Callable[..., Any], frame: FrameType) -> list[Parameter]:
    """All but the tensors are constants, even those annotated `int` or `float`."""
    declared = inspect.signature(function).parameters
    parameters = []
    for parameter in parameters_of(function):
        annotation = evaluate_annotation(declared[parameter.name].annotation, function, frame)
        if annotation is Tensor:
            annotation = ArrayType(None)
        is_single = parameter.passing not in (OTHER_POSITIONS, OTHER_KEYWORDS)
        if is_single and isinstance(annotation, ArrayType):
            parameter = parameter._replace(array_type=annotation)
        parameters.append(parameter)
    return parameters


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> Kernel: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    runtime_options: Mapping[str, object] | None = None,
    **hints: object,
) -> Any:
    """Compiles a function on tensors. Every option is a hint, but `runtime_options["run_mode"]`."""
    run_mode = _read_run_mode(runtime_options)
    frame = sys._getframe(1)

    def decorate(decorated: Callable[..., Any]) -> Kernel:
        if not callable(decorated):
            raise TypeError(f"pypto.frontend.jit takes a function, not {decorated!r:.60}")
        name = str(getattr(decorated, "__name__", type(decorated).__name__))
        kernel = Kernel(decorated, _parameters(decorated, frame), name)
        kernel._run_mode = run_mode
        kernel._twin = find_twin(kernel)
        return kernel

    return decorate if function is None else decorate(function)
