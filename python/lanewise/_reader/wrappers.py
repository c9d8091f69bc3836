"""What stands around a function: a library's code, or the user's own decorator.

A launch does not run the decorators below `@lw.kernel`, so those must make no difference.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from lanewise._reader.syntax import syntax_of
from lanewise._values.errors import CompileSyntaxError
from lanewise._values.lines import definition_of
from lanewise._values.references import closure_of

_HOST_PACKAGES = ("jax", "numba", "numpy", "random", "torch")


def is_host_code(function: FunctionType) -> bool:
    """Reading such a function would only give an error far from the user's line."""
    module = str(function.__globals__.get("__name__"))  # `functools.wraps` replaces `__module__`.
    holds_helpers = module.startswith(("lanewise._reader.", "lanewise._selftest."))
    is_ours = module.startswith("lanewise.") and not holds_helpers
    return is_ours or module.partition(".")[0] in _HOST_PACKAGES


def python_call_method(callee: object) -> FunctionType | None:
    """The `__call__` that the user wrote for the object's class, if there is one."""
    method = inspect.getattr_static(type(callee), "__call__", None)
    is_users = isinstance(method, FunctionType) and not is_host_code(method)
    return method if is_users and not isinstance(callee, type) else None


def _calls_always_made(body: list[ast.stmt]) -> Iterator[ast.Call]:
    for statement in body:
        if isinstance(statement, ast.With | ast.Try):
            yield from _calls_always_made(statement.body)
        elif isinstance(statement, ast.Return | ast.Expr | ast.Assign):
            if isinstance(statement.value, ast.Call):
                yield statement.value
        if any(isinstance(each, ast.Return | ast.Raise) for each in ast.walk(statement)):
            return


def _value_of(node: ast.expr, names: dict[str, object]) -> object:
    if isinstance(node, ast.Attribute):
        return getattr(_value_of(node.value, names), node.attr, None)
    return names.get(node.id) if isinstance(node, ast.Name) else None


def _has_effect(node: ast.AST, arguments: set[str], forwarding: ast.Call) -> bool:
    """Whether it assigns to more than a local, or does more with the arguments than show them."""
    if node is forwarding:
        return False
    if isinstance(node, ast.Name):
        return node.id in arguments
    if isinstance(node, ast.Global | ast.Nonlocal):
        return True
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return True
    is_print = isinstance(node, ast.Call) and ast.unparse(node.func) == "print"
    if is_print or isinstance(node, ast.JoinedStr):
        return False
    return any(_has_effect(each, arguments, forwarding) for each in ast.iter_child_nodes(node))


def _only_forwards(wrapper: Any, function: FunctionType) -> bool:
    """Whether it always calls what it wraps, once, with just its own arguments."""
    syntax = syntax_of(function)
    parameters = syntax.node.args
    own = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
    names = function.__globals__ | closure_of(function)
    if function is not wrapper and own:
        names[own.pop(0)] = wrapper
    own += [f"*{parameters.vararg.arg}"] if parameters.vararg else []
    own += [f"**{parameters.kwarg.arg}"] if parameters.kwarg else []

    def forwards(node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and _value_of(node.func, names) is wrapper.__wrapped__

    calls = list(filter(forwards, _calls_always_made(syntax.body)))
    if len(calls) != 1 or sum(map(forwards, ast.walk(syntax.node))) != 1:
        return False
    if list(map(ast.unparse, (*calls[0].args, *calls[0].keywords))) != own:
        return False
    arguments = {name.lstrip("*") for name in own}
    return not any(_has_effect(each, arguments, calls[0]) for each in syntax.body)


def check_wrappers(wrappers: Iterable[object]) -> None:
    for wrapper in wrappers:
        function = wrapper if isinstance(wrapper, FunctionType) else python_call_method(wrapper)
        if function is not None and not _only_forwards(wrapper, function):
            raise CompileSyntaxError(
                "a decorator below @lw.kernel does more than call the kernel, but is never run",
                definition_of(function),
                "Decorate a helper that the kernel calls, or a function that launches it.",
            )
