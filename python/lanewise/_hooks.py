"""What the extension and the lower packages need of higher ones, which they never import.

What `import lanewise` does not load is a property, and so loads on first use.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from lanewise import _core
from lanewise._arrays import escapes
from lanewise._arrays.tensor import Tensor
from lanewise._values import device, errors, lines, simulator, subclasses
from lanewise._values.dtypes import DType
from lanewise._values.missing import MISSING

if TYPE_CHECKING:
    from pathlib import Path

    from lanewise._launch.tracing import Outcome
    from lanewise._reports.explain import Explanation

# In the order of the extension's numbers.
_ERRORS = (
    errors.CompileError,
    errors.BoundsError,
    errors.LaunchError,
    errors.DeviceError,
    errors.KernelAssertionError,
    errors.DivergenceError,
    errors.RaceError,
    errors.UninitializedError,
    errors.CompileTypeError,
    errors.CompileValueError,
    errors.GradientError,
    errors.InternalError,
    errors.ReadOnlyError,
)


class _Hooks:
    tensor_class = Tensor
    dtype_class = DType
    unbound = MISSING
    find_caller = staticmethod(lines.find_caller)
    find_user_line = staticmethod(lines.find_user_line)
    find_hidden_meaning = staticmethod(subclasses.find_hidden_meaning)
    find_conversion = staticmethod(escapes.find_conversion)
    are_literals = staticmethod(escapes.are_literals)
    warn_of_device = staticmethod(device.warn)
    warn_of_kernel = staticmethod(simulator.warn)

    def __init__(self, package: ModuleType) -> None:
        self.package: Any = package
        """`lanewise` itself, for what looks a public name up."""

    def make_error(
        self, kind: int, cause: str, place: tuple[str, int, int, int], mend: str, kernel: str
    ) -> Exception:
        error_class = _ERRORS[kind]
        span = errors.Span(*place) if place[1] else None
        if error_class is errors.LaunchError:
            span = span or lines.find_caller()
        elif error_class is errors.GradientError:
            span = span or lines.find_user_line()
        elif error_class is errors.InternalError:
            mend = "This is a fault in Lanewise, not in the kernel. Please report it."
        return error_class(cause, span, mend, kernel)

    def watch_environment(self) -> list[tuple[object, ...]]:
        """Dependencies that hold until the choice of a device may have changed."""
        values = getattr(os.environ, "_data", None)
        if not isinstance(values, dict):
            return [({}, "", None)]
        return [
            (values, key, values.get(key, MISSING)) for key in (b"LANEWISE_DEVICE", b"LANEWISE_CPU")
        ]

    def describe_object(self, value: object) -> str:
        if value is None:
            return "None"
        name = type(value).__name__
        kind = f"{'an' if name.startswith(tuple('aeioAEIO')) else 'a'} {name}"
        is_short = isinstance(value, float) or (
            isinstance(value, int) and -(2**63) <= value < 2**63
        )
        return f"{value!s} ({kind})" if is_short else kind

    @property
    def compiled_kernel_class(self) -> Callable[[_core.BoundLaunch], Any]:
        from lanewise._compile.compiled import CompiledKernel

        return CompiledKernel

    @property
    def jit(self) -> _core._Jit:
        from lanewise._compile import jit as _jit

        return _jit

    @property
    def torch(self) -> _core._Torch:
        from lanewise._torch import tensors as _torch

        return _torch

    @property
    def torch_graph(self) -> _core._TorchGraph:
        from lanewise._torch import graph as torch_graph

        return torch_graph

    @property
    def constant_key(self) -> Callable[[object], object]:
        from lanewise._values.constants import constant_key

        return constant_key

    @property
    def call_on_copies(self) -> Callable[[Any, Any, Any], object]:
        from lanewise._launch.misaligned import call_on_copies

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
    def ask_for_capsule(self) -> Callable[[object, int | None], tuple[object, str]]:
        from lanewise._arrays.foreign import ask_for_capsule

        return ask_for_capsule

    @property
    def is_immutable(self) -> Callable[[object], bool]:
        from lanewise._arrays.foreign import is_immutable

        return is_immutable

    @property
    def has_cache(self) -> Callable[[], bool]:
        from lanewise._compile.cache import is_enabled

        return is_enabled

    @property
    def forget_kernels(self) -> Callable[[], None]:
        from lanewise._reader.redefinition import forget

        return forget

    @functools.cached_property
    def trace(self) -> Callable[..., Outcome]:
        from lanewise._launch.tracing import trace

        return trace

    @functools.cached_property
    def inline(self) -> Callable[..., object]:
        from lanewise._launch.tracing import inline

        return inline

    @functools.cached_property
    def refuse_operand(self) -> Callable[[object, str], None]:
        from lanewise._tracer.tracer import refuse_operand

        return refuse_operand

    @functools.cached_property
    def operations(self) -> ModuleType:
        from lanewise._operations import entries

        return entries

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
        from lanewise._reports.explain import explain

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
