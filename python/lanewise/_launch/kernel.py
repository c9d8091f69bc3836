"""`@lw.kernel`. Launching, as `kernel[grid](...)`, is all in the native base class."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, overload

from lanewise import _core
from lanewise._arrays.function import EITHER, KEYWORD
from lanewise._values.dtypes import BY_CODE
from lanewise._values.errors import CompileValueError, LaunchError
from lanewise._values.lines import find_caller
from lanewise._values.missing import MISSING

if TYPE_CHECKING:
    from lanewise._reader import Argument, Definition, Dependency, Parameter, Translation

MathMode = Literal["fast", "strict"]
BoundsMode = Literal["check", "zero", "off"]
Described = tuple[int, int, int, object]
"""An argument's kind, dtype and rank, and its value or else its shape."""

_KINDS = ("bool", "int", "float", "tensor", "constexpr", "any")  # As the core numbers them.
_AS_METHOD = (
    "A kernel is no method, so nothing is passed for 'self'. Make it a @staticmethod, or write "
    "`self: lw.constexpr` and pass the object."
)


def _for_core(parameter: Parameter) -> tuple[object, ...]:
    name, kind, dtype, default, is_keyword, reinterprets, is_optional = parameter
    is_optional = is_optional or default is None or kind in ("tensor", "any")
    typed = name, _KINDS.index(kind), dtype and dtype._code, reinterprets, is_optional
    passing = KEYWORD if is_keyword else EITHER
    return name, typed, passing, () if default is MISSING else (default,)


def argument_of(described: Described) -> Argument:
    from lanewise._reader import Constant, ScalarType, TensorType

    kind, dtype, rank, value = described
    if _KINDS[kind] == "tensor":
        return TensorType(BY_CODE[dtype], rank)
    if _KINDS[kind] == "constexpr":
        return Constant(value)
    return ScalarType((bool, int, float)[kind], BY_CODE[dtype] if dtype else None)


class Kernel(_core.Kernel):
    """A function that runs once for each thread of a grid: `kernel[grid](arguments)`."""

    __name__: str
    __iter__ = None  # Or Python would iterate over kernel[0], kernel[1] and so on for ever.
    _allows_unread_axes = False
    _tuned: Collection[str] = ()

    def __init__(
        self,
        definition: Definition,
        math: MathMode,
        bounds: BoundsMode,
        implicit_barriers: bool = False,
    ) -> None:
        super().__init__(definition.name, list(map(_for_core, definition.parameters)))
        functools.update_wrapper(self, definition.function, updated=())
        self.__name__ = definition.name
        self._definition = definition
        self._math = math
        self._bounds = bounds
        self._implicit_barriers = implicit_barriers

    def _read_described(
        self, described: list[Described]
    ) -> tuple[_core.LaunchTable, list[Dependency]] | None:
        read = self._read(list(map(argument_of, described)))
        if read is None:
            return None
        # Kernels that are given the same IR, as when a `def` runs again, share its compiled code.
        rules = self._implicit_barriers, self._allows_unread_axes
        if rules not in read.launches:
            read.launches[rules] = _core.LaunchTable(read.function, rules)
        return read.launches[rules], read.dependencies

    def _read(self, arguments: list[Argument]) -> Translation | None:
        """None asks the launch to look at its constexprs again, after `_pass_at_run_time`."""
        return self._read_as_given(arguments)

    def _read_as_given(self, arguments: list[Argument]) -> Translation:
        from lanewise._reader import NATIVE
        from lanewise._reader.redefinition import read_or_reuse

        return read_or_reuse(self._definition, arguments, self._math, self._bounds, NATIVE)

    def _refuse_call(self, given: int, keywords: Sequence[str]) -> None:
        """For so many positional arguments and these keywords, which the core could not match."""
        parameters = self._definition.parameters
        names = [each.name for each in parameters]
        listed = f"Its parameters are: {', '.join(names)}." if names else ""

        def refuse(cause: str, mend: str = listed) -> NoReturn:
            raise LaunchError(cause, find_caller(), mend, self._definition.name)

        if given > (most := sum(not each.keyword_only for each in parameters)):
            refuse(
                f"the kernel takes {most} positional argument{'s' * (most != 1)}, but got {given}"
            )
        for name in keywords:
            if name not in names:
                refuse(f"the kernel has no parameter '{name}'")
            if name in names[:given]:
                refuse(f"parameter '{name}' got two values", "")
        for name, _, _, default, *_ in parameters[given:]:
            if default is MISSING and name not in keywords and name not in self._tuned:
                mend = _AS_METHOD if names[0] == "self" else listed
                refuse(f"parameter '{name}' got no value", mend)
        for name in filter(self._tuned.__contains__, (*names[:given], *keywords)):
            mend = f"Leave it out, or launch {self._definition.name}.kernel, which is not tuned."
            refuse(f"parameter '{name}' is tuned, so the launch cannot give it a value", mend)

    def _launch_on_copies(self, grid: object, values: Sequence[Any], names: Sequence[str]) -> bool:
        """The last values are those of the keywords. False if aligned copies would not do."""
        given = len(values) - len(names)
        keywords = dict(zip(names, values[given:], strict=True))
        return _core.hooks.call_on_copies(self[grid], values[:given], keywords) is None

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
