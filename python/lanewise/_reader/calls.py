"""Calls: binding arguments, finding built-ins by value, and inlining helpers."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Sequence
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, NoReturn

from lanewise._arrays import language
from lanewise._reader import limits
from lanewise._reader.alternatives import offer
from lanewise._reader.branches import run_block
from lanewise._reader.constants import check_tuple_length
from lanewise._reader.definition import keyword_defaults, wrappers_within
from lanewise._reader.interface import MISSING, Safeguard
from lanewise._reader.names import adopt, by_last_name
from lanewise._reader.questions import ask_at_each_launch
from lanewise._reader.state import RESULT, SKIP, Reader
from lanewise._reader.syntax import syntax_of
from lanewise._reader.values import Conflict, Keywords, Method, describe
from lanewise._reader.wrappers import check_wrappers, is_host_code, python_call_method
from lanewise._values.dtypes import find_dtype
from lanewise._values.errors import CompileError, CompileRecursionError, CompileTypeError

_MAX_SHOWN_CALLS = 8


class Builtin:
    """`build` takes the reader, and then the arguments as `signature` binds them.

    Without a signature, the parameters of `build` after the first are the built-in's own.
    """

    __slots__ = ("build", "name", "signature")

    def __init__(self, name: str, build: Any, signature: Any = None) -> None:
        self.name = name
        self.build = build
        self.signature = signature

    def call(self, reader: Reader, arguments: Sequence[object], keywords: Keywords) -> object:
        for name, keyword in reader.dialect.ignored_keywords:
            if name == self.name:
                keywords.pop(keyword, None)
        if self.signature is None:
            hidden = [*getattr(self.build, "args", ()), reader]  # It may be a partial.
            function = getattr(self.build, "func", self.build)
            _bind(reader, self.name, function, [*hidden, *arguments], keywords, len(hidden))
            return self.build(reader, *arguments, **keywords)
        if keywords or len(arguments) != self.signature.__code__.co_argcount:
            arguments = list(_bind(reader, self.name, self.signature, arguments, keywords).values())
        return self.build(reader, *arguments)


def _bind(
    reader: Reader,
    name: str,
    function: FunctionType,
    arguments: Sequence[object],
    keywords: Keywords,
    hidden: int = 0,
) -> dict[str, object]:
    """Each parameter's value, in order. The first `hidden` are not the user's."""
    code = function.__code__
    count = code.co_argcount
    names = code.co_varnames[: count + code.co_kwonlyargcount]
    extra_names = iter(code.co_varnames[len(names) :])
    given = dict(zip(names[:count], arguments, strict=False))
    extras: dict[str, object] = {}
    if code.co_flags & inspect.CO_VARARGS:
        extras[next(extra_names)] = tuple(arguments[count:])
    elif len(arguments) > count:
        cause = f"{name}() takes at most {count - hidden} positional arguments"
        reader.fail(CompileTypeError, f"{cause}, but is given {len(arguments) - hidden}")
    unknown = Keywords()
    if code.co_flags & inspect.CO_VARKEYWORDS:
        extras[next(extra_names)] = unknown
    for keyword, value in keywords.items():
        if keyword not in names[max(code.co_posonlyargcount, hidden) :]:
            if not code.co_flags & inspect.CO_VARKEYWORDS:
                reader.fail(CompileTypeError, f"{name}() takes no keyword '{keyword}' in a kernel")
            unknown[keyword] = value
        elif keyword in given:
            reader.fail(CompileTypeError, f"{name}() is given '{keyword}' twice")
        else:
            given[keyword] = value

    if len(given) < len(names):
        last_first = reversed(function.__defaults__ or ())
        defaults = dict(zip(reversed(names[:count]), last_first, strict=False))
        defaults.update(function.__kwdefaults__ or {})
        for missing in (each for each in names if each not in given):
            if missing not in defaults:
                reader.fail(CompileTypeError, f"{name}() is missing the argument '{missing}'")
            given[missing] = adopt(reader, defaults[missing])
    return {each: given[each] for each in names} | extras


def inline(
    reader: Reader, function: FunctionType, arguments: Sequence[object], keywords: Keywords
) -> object:
    """Reads a helper's body in place of its call."""
    name, call, span = function.__name__, reader.node, reader.span()
    is_recursive = any(frame.function is function for frame in reader.frames)
    if is_recursive and not reader.dialect.allows_recursion:
        cause = f"'{name}' is recursive, and helpers are inlined"
        reader.fail(CompileRecursionError, cause, "Write it as a loop.")
    if len(reader.frames) > limits.MAX_HELPER_DEPTH:
        cause = f"helpers are nested more than {limits.MAX_HELPER_DEPTH} deep at '{name}'"
        reader.fail(CompileRecursionError, cause)
    reader.steps_left -= 8  # A call takes as long to read as several expressions.
    reader.check_expansion()
    bound = _bind(reader, name, function, arguments, keywords)
    # A notebook's autoreload changes a function in place.
    reader.depend(function, "__code__", function.__code__)
    if function.__defaults__:
        reader.depend(function, "__defaults__", function.__defaults__)
    if function.__kwdefaults__:
        ask_at_each_launch(reader, keyword_defaults, function)
    try:
        syntax = syntax_of(function)
        frame = reader.enter(function, syntax, (reader.frame.path, call))
        frame.variables.update(bound)
        run_block(reader, syntax.body, 0)
    except CompileError as error:
        if error._span is None:
            error._span = span
        elif len(error._calls) < _MAX_SHOWN_CALLS:
            error._calls.append(f"'{name}' is called from {span.file}:{span.line}")
        raise
    reader.leave()
    reader.at(call)

    has_returned = frame.variables[SKIP]
    result = None if has_returned is False else frame.variables[RESULT]
    if has_returned is True or result is None or isinstance(result, Conflict):
        return result
    return Conflict(f"{describe(result)} on one path and None where '{name}' ends with no `return`")


def _refuse_call(reader: Reader, callee: object) -> NoReturn:
    name = getattr(callee, "__name__", None)
    if not callable(callee) or not isinstance(name, str):
        reader.fail(CompileTypeError, f"{describe(callee)} cannot be called in a kernel")
    mend = "A kernel may call Lanewise's built-ins, `math` functions and plain Python functions."
    reader.fail(
        CompileTypeError, f"'{name}' cannot be called in a kernel", offer(reader, name) or mend
    )


def _parts_of_partial(callee: functools.partial[object]) -> tuple[Any, Any, Any]:
    return callee.func, callee.args, tuple(callee.keywords.items())


def call(reader: Reader, callee: Any, arguments: Sequence[object], keywords: Keywords) -> object:
    if type(callee) is Method:
        return callee.builtin.call(reader, [callee.block, *arguments], keywords)
    builtin = reader.builtins.get(id(callee))
    if builtin is None and isinstance(callee, FunctionType) and is_host_code(callee):
        builtin = reader.builtins.get(id(getattr(callee, "__wrapped__", None)))  # An alias's.
    if builtin is not None:
        return builtin.call(reader, arguments, keywords)
    if isinstance(callee, FunctionType):
        if is_host_code(callee):
            return _call_namesake(reader, callee, arguments, keywords)
        return inline(reader, callee, arguments, keywords)
    if isinstance(callee, MethodType):
        return call(reader, callee.__func__, [adopt(reader, callee.__self__), *arguments], keywords)
    if python_call_method(callee):
        method = ask_at_each_launch(reader, python_call_method, callee)
        return call(reader, method, [callee, *arguments], keywords)
    if isinstance(callee, functools.partial):
        function, leading, named = ask_at_each_launch(reader, _parts_of_partial, callee)
        fixed = Keywords({key: adopt(reader, value) for key, value in named})
        fixed.update(keywords)
        return call(reader, function, [*adopt(reader, leading), *arguments], fixed)
    if (dtype := find_dtype(callee)) and len(arguments) == 1:
        return call(reader, language.cast, [*arguments, dtype], keywords)
    if isinstance(callee, BuiltinMethodType) and isinstance(callee.__self__, int):
        if callee.__name__ == "bit_length" and not arguments:
            return callee()
    # A kernel, or a function under a decorator that keeps its meaning, such as a cache or a JIT.
    wrapped = getattr(callee, "__wrapped__", None)
    if isinstance(wrapped, FunctionType) and not is_host_code(wrapped):
        check_wrappers(wrappers_within(callee))
        reader.depend(callee, "__wrapped__", wrapped, Safeguard)
        return call(reader, wrapped, arguments, keywords)
    return _call_namesake(reader, callee, arguments, keywords)


def _call_namesake(
    reader: Reader, callee: object, arguments: Sequence[object], keywords: Keywords
) -> object:
    """A dialect may have a built-in of the same name as a function that a kernel cannot call."""
    namesake = reader.dialect.names.get(str(getattr(callee, "__name__", "")))
    if id(namesake) not in reader.builtins:
        _refuse_call(reader, callee)
    return reader.builtins[id(namesake)].call(reader, arguments, keywords)


def elements_of(reader: Reader, value: object, role: str) -> tuple[object, ...]:
    """The elements of a tuple, or of a range that is known at compile time."""
    if isinstance(value, range):
        check_tuple_length(reader, len(value[: limits.MAX_TUPLE_ELEMENTS + 1]))
    elif not isinstance(value, tuple):
        reader.fail_type(role, "a tuple, or a range known at compile time", value)
    return tuple(value)


def evaluate_items(reader: Reader, nodes: Sequence[ast.expr]) -> list[object]:
    """Evaluates arguments or a tuple's elements, and spreads those with a `*`."""
    items: list[object] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            value = reader.evaluate(node.value)
            reader.at(node)
            items += elements_of(reader, value, "what follows *")
            check_tuple_length(reader, len(items))
        else:
            items.append(reader.evaluate(node))
    return items


def read_call(reader: Reader, node: ast.Call) -> object:
    callee = by_last_name(reader, node.func) if reader.dialect.names else MISSING
    if callee is MISSING:
        callee = reader.evaluate(node.func)
    arguments = evaluate_items(reader, node.args)
    keywords = Keywords()
    for keyword in node.keywords:
        value = reader.evaluate(keyword.value)
        reader.at(node)
        if keyword.arg is None and not isinstance(value, Keywords):
            reader.fail_type("what follows **", "a helper's own **kwargs", value)
        added = value if keyword.arg is None else {keyword.arg: value}
        for repeated in added.keys() & keywords.keys():
            reader.fail(CompileTypeError, f"the keyword '{repeated}' is given twice")
        keywords.update(added)
    reader.at(node)
    return call(reader, callee, arguments, keywords)
