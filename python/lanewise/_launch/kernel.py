"""`@lw.kernel`. Launching, as `kernel[grid](...)`, is all in the native base class."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, overload

from lanewise import _core
from lanewise._values.errors import CompileValueError, LaunchError, Span

if TYPE_CHECKING:
    from lanewise._reader import Argument, Definition, Translation

MathMode = Literal["fast", "strict"]
BoundsMode = Literal["check", "zero", "off"]


class Kernel(_core.Kernel):
    """A function that runs once for each thread of a grid: `kernel[grid](arguments)`."""

    __name__: str
    __iter__ = None  # Or Python would iterate over kernel[0], kernel[1] and so on for ever.

    def __init__(
        self,
        definition: Definition,
        math: MathMode,
        bounds: BoundsMode,
        implicit_barriers: bool = False,
    ) -> None:
        super().__init__(definition.name, definition.parameters)
        functools.update_wrapper(self, definition.function, updated=())
        self.__name__ = definition.name
        self._definition = definition
        self._math = math
        self._bounds = bounds
        self._implicit_barriers = implicit_barriers
        self._set_rules(implicit_barriers, False)

    def _read(self, arguments: list[Argument]) -> Translation | None:
        """None asks the launch to look at its constexprs again, after `_pass_at_run_time`."""
        return self._read_as_given(arguments)

    def _read_as_given(self, arguments: list[Argument]) -> Translation:
        from lanewise._reader import NATIVE
        from lanewise._reader.redefinition import read_or_reuse

        return read_or_reuse(self._definition, arguments, self._math, self._bounds, NATIVE)

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        mend = f"Write {self.__name__}[grid](...), where grid is the number of programs."
        raise LaunchError("the launch has no grid", find_caller(), mend, self.__name__)

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        return _core.hooks.describe_function(self)

    def __copy__(self) -> Kernel:
        return self

    def __deepcopy__(self, copies: object) -> Kernel:
        return self


def find_caller() -> Span:
    """The innermost line that is running outside Lanewise."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not str(frame.f_globals.get("__name__")).startswith("lanewise."):
            return Span(frame.f_code.co_filename, frame.f_lineno or 0)
        frame = frame.f_back
    return Span("", 0)


def check_options(math: object, bounds: object, implicit_barriers: object) -> None:
    if not isinstance(implicit_barriers, bool):
        cause = f"implicit_barriers={implicit_barriers!r} is not an option"
        raise CompileValueError(cause, find_caller(), "Choose True or False.")
    for option, value, allowed in (
        ("math", math, ("fast", "strict")),
        ("bounds", bounds, ("check", "zero", "off")),
    ):
        if not isinstance(value, str) or value not in allowed:
            mend = f"Choose one of: {', '.join(map(repr, allowed))}."
            raise CompileValueError(f"{option}={value!r} is not an option", find_caller(), mend)


@overload
def kernel(
    function: Callable[..., Any],
    /,
    *,
    math: MathMode = ...,
    bounds: BoundsMode = ...,
    implicit_barriers: bool = ...,
) -> Kernel: ...
@overload
def kernel(
    *, math: MathMode = ..., bounds: BoundsMode = ..., implicit_barriers: bool = ...
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    math: MathMode = "fast",
    bounds: BoundsMode = "check",
    implicit_barriers: bool = False,
) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Makes a function a kernel. It is compiled when it is first launched.

    `math="strict"` forbids fusing products with sums and regrouping sums. `bounds="zero"` makes a
    load outside its tensor give 0, and `bounds="off"` removes the checks. With
    `implicit_barriers`, accesses to shared memory that may conflict are ordered as if a barrier
    stood between them.
    """
    from lanewise._reader import Definition

    check_options(math, bounds, implicit_barriers)
    if function is None:
        return lambda decorated: Kernel(Definition(decorated), math, bounds, implicit_barriers)
    return Kernel(Definition(function), math, bounds, implicit_barriers)


def kernel_from_source(
    text: str,
    namespace: Mapping[str, object] | None = None,
    *,
    math: MathMode | None = None,
    bounds: BoundsMode | None = None,
    implicit_barriers: bool | None = None,
) -> Kernel:
    """Runs `text` as a module, and makes a kernel of its last `@lw.kernel` or else its last `def`.

    `lw` and `math` are imported already, and `namespace` gives other names their values. Options
    given here take the place of the decorator's.
    """
    from lanewise._reader import run_source

    made: Any = run_source(text, namespace)
    if math is None:
        math = made._math if isinstance(made, Kernel) else "fast"
    if bounds is None:
        bounds = made._bounds if isinstance(made, Kernel) else "check"
    if implicit_barriers is None:
        implicit_barriers = isinstance(made, Kernel) and made._implicit_barriers
    return kernel(made, math=math, bounds=bounds, implicit_barriers=implicit_barriers)
