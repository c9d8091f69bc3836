"""What the extension and the lower packages need of higher ones, which they never import.

What `import lanewise` does not load is a property, and so loads on first use.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from lanewise import _core, _device, _errors, _simulator, _subclasses
from lanewise._arrays import lines
from lanewise._values.missing import MISSING
from lanewise._dtypes import BY_CODE, DType
from lanewise._gradients import escapes
from lanewise._kernel import find_caller
from lanewise._tensor import Tensor

if TYPE_CHECKING:
    from pathlib import Path

    from lanewise._arrays.tracing import Outcome
    from lanewise._explain import Explanation
    from lanewise._reader import Argument, Parameter

# Both are in the order of the extension's numbers.
_ERRORS = (
    _errors.CompileError,
    _errors.BoundsError,
    _errors.LaunchError,
    _errors.DeviceError,
    _errors.KernelAssertionError,
    _errors.DivergenceError,
    _errors.RaceError,
    _errors.UninitializedError,
    _errors.CompileTypeError,
    _errors.CompileValueError,
    _errors.GradientError,
    _errors.InternalError,
)
_PARAMETER_KINDS = ("bool", "int", "float", "tensor", "constexpr", "any")
_EITHER, _KEYWORD = 1, 3


class _Hooks:
    tensor_class = Tensor
    dtype_class = DType
    unbound = MISSING
    find_caller = staticmethod(find_caller)
    find_user_line = staticmethod(lines.find_user_line)
    find_hidden_meaning = staticmethod(_subclasses.find_hidden_meaning)
    find_constants = staticmethod(escapes.find_constants)
    warn_of_device = staticmethod(_device.warn)
    warn_of_kernel = staticmethod(_simulator.warn)

    def __init__(self, package: ModuleType) -> None:
        self.package: Any = package
        """`lanewise` itself, for what looks a public name up."""

    def make_error(
        self, kind: int, cause: str, place: tuple[str, int, int, int], mend: str, kernel: str
    ) -> Exception:
        error_class = _ERRORS[kind]
        span = _errors.Span(*place) if place[1] else None
        if error_class is _errors.LaunchError:
            span = span or find_caller()
        elif error_class is _errors.GradientError:
            span = lines.find_user_line()
        elif error_class is _errors.InternalError:
            mend = "This is a fault in Lanewise, not in the kernel. Please report it."
        return error_class(cause, span, mend, kernel)

    def describe_object(self, value: object) -> str:
        if value is None:
            return "None"
        name = type(value).__name__
        kind = f"{'an' if name.startswith(tuple('aeioAEIO')) else 'a'} {name}"
        is_short = isinstance(value, float) or (
            isinstance(value, int) and -(2**63) <= value < 2**63
        )
        return f"{value!s} ({kind})" if is_short else kind

    def describe_parameter(self, parameter: Parameter) -> tuple[object, ...]:
        default = parameter.default
        return (
            parameter.name,
            _PARAMETER_KINDS.index(parameter.kind),
            _KEYWORD if parameter.keyword_only else _EITHER,
            () if default is self.unbound else (default,),
            None if parameter.dtype is None else parameter.dtype._code,
            parameter.reinterprets,
            parameter.is_optional or default is None or parameter.kind in ("tensor", "any"),
        )

    def describe_argument(self, kind: int, dtype: int, rank: int, constant: object) -> Argument:
        from lanewise._reader import Constant, ScalarType, TensorType

        if _PARAMETER_KINDS[kind] == "tensor":
            return TensorType(BY_CODE[dtype], rank)
        if _PARAMETER_KINDS[kind] == "constexpr":
            return Constant(constant)
        return ScalarType((bool, int, float)[kind])

    @property
    def compiled_kernel_class(self) -> Callable[[_core.BoundLaunch], Any]:
        from lanewise._compiled import CompiledKernel

        return CompiledKernel

    @property
    def jit(self) -> _core._Jit:
        from lanewise import _jit

        return _jit

    @property
    def torch(self) -> _core._Torch:
        from lanewise import _torch

        return _torch

    @property
    def torch_graph(self) -> _core._TorchGraph:
        from lanewise._gradients import torch_graph

        return torch_graph

    @property
    def constant_key(self) -> Callable[[object], object]:
        from lanewise._constants import constant_key

        return constant_key

    @property
    def call_on_copies(self) -> Callable[[Any, Any, Any], object]:
        from lanewise._misaligned import call_on_copies

        return call_on_copies

    @property
    def empty_numpy(self) -> Callable[[tuple[int, ...], int], object]:
        from lanewise._arrays.foreign import empty_numpy

        return empty_numpy

    @property
    def empty_torch(self) -> Callable[[tuple[int, ...], int], object]:
        from lanewise._arrays.foreign import empty_torch

        return empty_torch

    @property
    def add_rows(self) -> Callable[[Tensor, Tensor, Tensor], None]:
        from lanewise._gradients.scatter import add_rows

        return add_rows

    @property
    def has_cache(self) -> Callable[[], bool]:
        from lanewise._cache import is_enabled

        return is_enabled

    @property
    def forget_kernels(self) -> Callable[[], None]:
        from lanewise._redefinition import forget

        return forget

    @functools.cached_property
    def trace(self) -> Callable[..., Outcome]:
        from lanewise._arrays.tracing import trace

        return trace

    @functools.cached_property
    def inline(self) -> Callable[..., object]:
        from lanewise._arrays.tracing import inline

        return inline

    @functools.cached_property
    def refuse_operand(self) -> Callable[[object, str], None]:
        from lanewise._arrays.tracer import refuse_operand

        return refuse_operand

    @functools.cached_property
    def describe_tensor(self) -> Callable[[Tensor], tuple[object, ...]]:
        from lanewise._pickling import describe

        return describe

    @functools.cached_property
    def describe_function(self) -> Callable[[Any], str | tuple[object, ...]]:
        from lanewise._shipping import describe

        return describe

    @functools.cached_property
    def explain(self) -> Callable[..., Explanation]:
        from lanewise._explain import explain

        return explain

    @functools.cached_property
    def export_kernel(self) -> Callable[..., list[Path]]:
        from lanewise._export import export_kernel

        return export_kernel

    @functools.cached_property
    def export_function(self) -> Callable[..., list[Path]]:
        from lanewise._export import export_function

        return export_function


def install(package: ModuleType) -> None:
    _core.hooks = _Hooks(package)
    _core.register(_core.hooks)
