"""A function that is to be a kernel: its name and its parameters."""

from __future__ import annotations

import ast
import functools
import inspect
import re
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType, NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from lanewise import _core
from lanewise._arrays.language import constexpr
from lanewise._reader import sources
from lanewise._reader.interface import MISSING, Dependency, Parameter, ParameterKind, Safeguard
from lanewise._reader.questions import is_same
from lanewise._values.dtypes import DType, find_dtype
from lanewise._values.errors import (
    PINNED_SOURCE,
    CompileSyntaxError,
    CompileTypeError,
    Span,
    remember_source,
)

_KINDS: tuple[tuple[object, ParameterKind], ...] = (
    (MISSING, "any"),
    (constexpr, "constexpr"),
    (int, "int"),
    (float, "float"),
    (bool, "bool"),
    (Any, "any"),
    (object, "any"),
)
_TENSOR_CLASS_NAMES = ("Tensor", "ndarray", "NDArray", "Array")
OPTIONAL = r"^(?:\w+\.)?Optional\[(.*)\]$|\s*\|\s*None$|^None\s*\|\s*"


@functools.lru_cache(maxsize=256)
def _compile_annotation(text: str) -> CodeType:
    return compile(text, "<annotation>", "eval")


def _defining_locals(code: CodeType) -> Mapping[str, object]:
    """The variables of the function or class that is defining `code`, if it is still running."""
    frame = sys._getframe().f_back
    while frame is not None and frame.f_code.co_name != "<module>":
        if any(constant is code for constant in frame.f_code.co_consts):
            return frame.f_locals
        frame = frame.f_back
    return {}


def _evaluate_annotation(text: str, function: FunctionType, scope: Mapping[str, object]) -> object:
    try:
        annotation = eval(_compile_annotation(text), function.__globals__, scope)
        # A quoted annotation is quoted once more by `from __future__ import annotations`.
        if isinstance(annotation, str):
            return eval(_compile_annotation(annotation), function.__globals__, scope)
        return annotation
    except (NameError, AttributeError, SyntaxError):
        # Python need not have the name at all, as when it is imported only for a type checker.
        required = re.sub(OPTIONAL, r"\1", text.strip("'\""))
        last_name = required.rpartition(".")[2]
        return getattr(
            _core.hooks.package, "Tensor" if last_name in _TENSOR_CLASS_NAMES else last_name, text
        )


def _without_none(annotation: object) -> tuple[object, bool]:
    """`T` and True for `T | None` and `Optional[T]`."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()
    if len(members) != 2 or NoneType not in members:
        return annotation, False
    return members[1 - members.index(NoneType)], True


def keyword_defaults(function: FunctionType) -> tuple[object, ...]:
    """Names and values by turns."""
    return tuple(part for item in (function.__kwdefaults__ or {}).items() for part in item)


def _signature_of(function: FunctionType) -> tuple[object, ...]:
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    annotations = tuple(map(function.__annotations__.get, names))
    return names, code.co_argcount, annotations, function.__defaults__, keyword_defaults(function)


def wrappers_within(kernel: object) -> list[object]:
    """A kernel's `__wrapped__` leads past these. Anything else has none."""
    definition = getattr(kernel, "_definition", None)
    return definition.wrappers if isinstance(definition, Definition) else []


class Definition:
    """Looks only at the signature. The body is read when a launch gives the arguments' types."""

    def __init__(self, function: object) -> None:
        self.wrappers: list[object] = []
        """What decorators put around the kernel."""

        def note_wrapper(wrapper: object) -> bool:
            self.wrappers += wrapper, *wrappers_within(wrapper)
            return False

        inner = inspect.unwrap(function, stop=note_wrapper)  # type: ignore[arg-type]
        if not isinstance(inner, FunctionType):
            raise CompileTypeError(
                f"a kernel must be a Python function, not a {type(inner).__name__}",
                mend='Options go by keyword, as in @lw.kernel(math="strict").',
            )
        self.function = inner
        self.code = inner.__code__
        self.name = inner.__name__
        self.span = Span(self.code.co_filename, self.code.co_firstlineno)
        sources.snapshot(inner)
        self.parameters = self._read_parameters()
        self._signature = _signature_of(inner)

    def own_dependencies(self) -> list[Dependency]:
        """A notebook's autoreload changes a function in place. A kernel follows only its body."""
        function = self.function
        if not is_same(_signature_of(function), self._signature):
            raise CompileTypeError(
                "the function's parameters or their defaults have changed since it became a kernel",
                self.span,
                "Apply lw.kernel to it again.",
                self.name,
            )
        found: list[Dependency] = [Safeguard(function, "__code__", function.__code__)]
        if function.__defaults__:
            found.append(Safeguard(function, "__defaults__", function.__defaults__))
        if named := function.__kwdefaults__:
            found.append(Safeguard(function, "__kwdefaults__", named))
            found += [Safeguard(named, name, value) for name, value in named.items()]
        return found

    def _read_parameters(self) -> tuple[Parameter, ...]:
        function, code = self.function, self.code
        if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            cause = "a kernel cannot take *args or **kwargs"
            raise CompileSyntaxError(cause, self.span, "Name each parameter.", self.name)
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        positional = reversed(names[: code.co_argcount])
        defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
        defaults.update(function.__kwdefaults__ or {})

        annotations = function.__annotations__
        is_postponed = any(isinstance(each, str) for each in annotations.values())
        scope = _defining_locals(code) if is_postponed else {}
        parameters = []
        for position, name in enumerate(names):
            annotation = annotations.get(name, MISSING)
            if isinstance(annotation, str):
                annotation = _evaluate_annotation(annotation, function, scope)
            annotation, is_optional = _without_none(annotation)
            kind, dtype = self._interpret(name, annotation)
            default = defaults.get(name, MISSING)
            is_named = position >= code.co_argcount
            parameters.append(Parameter(name, kind, dtype, default, is_named, False, is_optional))
        return tuple(parameters)

    def _interpret(self, name: str, annotation: object) -> tuple[ParameterKind, DType | None]:
        for known, kind in _KINDS:
            if annotation is known:
                return kind, None
        dtype = find_dtype(annotation)
        if dtype is not None or getattr(annotation, "__name__", None) in _TENSOR_CLASS_NAMES:
            return "tensor", dtype
        raise CompileTypeError(
            f"parameter '{name}' is annotated {annotation!r}, which a kernel cannot take",
            self.span,
            "Use lw.Tensor, a dtype such as lw.Float32, lw.constexpr, int, float or bool.",
            self.name,
        )


def run_source(text: str, namespace: Mapping[str, object] | None = None) -> object:
    """Runs a text as a module that has `lw`, `lanewise` and `math` imported already.

    Gives what it binds to its last `def`, or to its last one with a `kernel` decorator.
    """
    import math
    import textwrap
    import zlib

    if not isinstance(text, str):
        raise CompileTypeError(f"a kernel's source must be a str, not a {type(text).__name__}")
    text = "\n".join(sources.split_lines(text))
    if text.lstrip("\n").startswith((" ", "\t")):
        text = textwrap.dedent(text)
    lines = text.split("\n")
    # Equal texts get equal names, and so equal IR.
    file = f"<source-{zlib.crc32(text.encode(errors='replace')):08x}>"
    remember_source(file, lines)
    try:
        module = compile(text, file, "exec", dont_inherit=True)
        tree = ast.parse(text, file)
    except SyntaxError as error:
        span = Span(file, error.lineno or 0, max((error.offset or 1) - 1, 0))
        raise CompileSyntaxError(error.msg, span) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise CompileSyntaxError(f"Python cannot parse the text: {error!r}") from None

    definitions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    if not definitions:
        raise CompileSyntaxError("the text defines no function", mend="Write it with `def`.")
    scope: dict[str, object] = {
        "__name__": file,
        "lw": _core.hooks.package,
        "lanewise": _core.hooks.package,
        "math": math,
    }
    scope.update(namespace or {})
    scope[PINNED_SOURCE] = lines
    exec(module, scope)
    bound = [scope.get(node.name) for node in definitions]
    kernels = [each for each in bound if type(each).__module__.startswith("lanewise.")]
    return (kernels or bound)[-1]
