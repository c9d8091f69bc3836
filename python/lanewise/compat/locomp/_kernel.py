"""`@locomp.kernel` and `@locomp.jit`. A launch takes the same native path as Lanewise's own."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, cast

import lanewise as lw
from lanewise import _core
from lanewise._reader import Argument, Constant, Definition, Translation, redefinition, run_source
from lanewise._values.containers import is_array
from lanewise._values.errors import CompileError, LaunchError
from lanewise._values.lines import find_caller
from lanewise.compat._missing import describe_missing
from lanewise.compat.locomp._constexprs import history_of
from lanewise.compat.locomp._errors import rephrase
from lanewise.compat.locomp._hardware import check_backend, device_of
from lanewise.compat.locomp._language import DIALECT
from lanewise.compat.locomp._listing import Listing
from lanewise.compat.locomp._tensor import Tensor

_REINTERPRETING = (lw.Float16, lw.BFloat16, lw.Int8, lw.UInt8, lw.Int32, lw.Bool)


def _define(function: object) -> Definition:
    try:
        definition = Definition(function)
    except CompileError as error:
        raise rephrase(error) from None
    definition.parameters = tuple(
        each._replace(reinterprets=True) if each.dtype in _REINTERPRETING else each
        for each in definition.parameters
    )
    return definition


class _Variants:
    """What `kernel._specialized` gives."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def clear(self) -> None:
        """Makes the next launch read the kernel, and load or compile its code, again."""
        self._kernel._forget()
        _core.forget_compiled_code()


class Kernel(lw.Kernel):
    """A function that runs once for each thread of a grid: `kernel[grid](arguments)`."""

    _rephrase = staticmethod(rephrase)
    _allows_unread_axes = True

    def __init__(self, function: object, backend: str | None = "auto") -> None:
        check_backend(backend)
        super().__init__(_define(function), "fast", "zero", implicit_barriers=True)
        self.func = self._definition.function
        self.func_name = self.__name__
        self.backend = backend or "auto"
        self._asks_for_device = self.backend != "auto"
        self._constexpr_history = history_of(self._definition.code)
        self._at_run_time: dict[int, range] = {}
        self._follow_history()

    def _follow_history(self) -> bool:
        """Whether that changes which values this kernel passes at run time."""
        wanted = dict(self._constexpr_history.at_run_time)
        for position, values in wanted.items():
            self._pass_at_run_time(position, values.start, values.stop - 1)
        has_changed, self._at_run_time = wanted != self._at_run_time, wanted
        return has_changed

    def _open_device(self) -> str:
        return device_of(self.backend)

    def _read_as_given(self, arguments: list[Argument]) -> Translation:
        return redefinition.read_or_reuse(
            self._definition, arguments, self._math, self._bounds, DIALECT
        )

    def _read(self, arguments: list[Argument]) -> Translation | None:
        history = self._constexpr_history
        at_run_time = [
            position
            for position, parameter in enumerate(self._definition.parameters)
            if parameter.kind == "constexpr" and not isinstance(arguments[position], Constant)
        ]
        try:
            translation = self._read_as_given(arguments)
        except CompileError:
            if not at_run_time:
                raise
            history.restrict(at_run_time, range(0))
            self._follow_history()
            return None
        history.restrict(at_run_time, translation.ints_like_constants)
        history.note(arguments, self._read_as_given)
        return None if self._follow_history() else translation

    @property
    def ir(self) -> Listing:
        """The kernel with constexprs as `int` parameters. `dump()` gives its text."""
        try:
            return Listing(self._definition.parameters, self._read_as_given)
        except CompileError as error:
            raise rephrase(error) from None

    @property
    def msl(self) -> str:
        """Metal source for the same."""
        return self.ir.metal()

    @property
    def _specialized(self) -> _Variants:
        return _Variants(self)

    @_specialized.setter
    def _specialized(self, _: object) -> None:
        self._specialized.clear()

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(describe_missing("locomp.kernel(...)", name))


def kernel(function: Callable[..., Any] | None = None, *, backend: str | None = "auto") -> Any:
    """Makes a function a kernel. A back end other than "auto" is opened at the first launch."""
    check_backend(backend)
    if function is None:
        return functools.partial(Kernel, backend=backend)
    return Kernel(function, backend)


def kernel_from_source(text: str, namespace: Mapping[str, object] | None = None) -> Kernel:
    """Runs `text`, with `locomp` imported already, and makes a kernel of its last function."""
    try:
        made = run_source(text, {"locomp": sys.modules[__package__], **(namespace or {})})
    except CompileError as error:
        raise rephrase(error) from None
    return made if isinstance(made, Kernel) else Kernel(made)


class KernelWrapper:
    """Launches a kernel in its own way, and has the kernel's attributes."""

    def __init__(self, wrapped: Any) -> None:
        inner = wrapped.kernel if isinstance(wrapped, KernelWrapper) else wrapped
        self.kernel: lw.Kernel = inner if isinstance(inner, lw.Kernel) else Kernel(inner)
        functools.update_wrapper(cast(Any, self), self.kernel._definition.function, updated=())

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "kernel"), name)


class JitKernel(KernelWrapper):
    """A kernel whose grid follows from its first tensor."""

    def __init__(self, wrapped: object, grid: Callable[[Any], object] | None) -> None:
        super().__init__(wrapped)
        self._grid_of = grid

    def __getitem__(self, grid: object) -> _core.Launcher:
        return self.kernel[grid]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:
        self.kernel[self._find_grid(arguments, keywords)](*arguments, **keywords)

    def _find_grid(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> object:
        for position, parameter in enumerate(self.kernel._definition.parameters):
            value: Any = (
                arguments[position] if position < len(arguments) else keywords.get(parameter.name)
            )
            if isinstance(value, Tensor) or is_array(value):
                if self._grid_of is not None:
                    return self._grid_of(value)
                return math.prod(value.shape)
        cause = "a jit kernel takes its grid from its first tensor, but got no tensor"
        raise LaunchError(cause, find_caller(), kernel=self.kernel.__name__)


def jit(
    function: Callable[..., Any] | None = None,
    *,
    grid: Callable[[Any], object] | None = None,
    backend: str | None = "auto",
) -> Any:
    """Makes a kernel that is called without a grid.

    It runs one program for each element of its first tensor, or `grid(first_tensor)`.
    """
    if function is None:
        return functools.partial(jit, grid=grid, backend=backend)
    return JitKernel(Kernel(function, backend), grid)
