"""Finds the objects that others lead to, and runs none of their code."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

_IGNORED = {int, float, bool, str, bytes, type(None), CodeType, FrameType, TracebackType}


OWN_PACKAGES: set[str] = {"__main__"}
"""These count as the user's wherever they lie."""


@functools.cache
def _is_installed(package: str) -> bool:
    file = str(getattr(sys.modules.get(package), "__file__", None))
    return "-packages" in file or package == "lanewise" or package in sys.stdlib_module_names


def is_library(package: str) -> bool:
    """Whether it is standard or installed, and not the user's own."""
    return package not in OWN_PACKAGES and _is_installed(package)


def package_in(names: Mapping[str, Any]) -> str:
    return str(names.get("__name__")).partition(".")[0]


def all_code(code: CodeType) -> Iterator[CodeType]:
    """It, and that of the functions and classes within it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from all_code(constant)


def names_in(code: CodeType) -> set[str]:
    return {name for inner in all_code(code) for name in inner.co_names}


def closure_of(function: FunctionType) -> dict[str, Any]:
    """The free variables that have a value."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def globals_of(code: CodeType, scope: Mapping[str, Any]) -> list[Any]:
    """Those that the user's code names, in its own module or in another of the user's."""
    if is_library(package_in(scope)):
        return []
    names = names_in(code)
    found = [scope[name] for name in names if name in scope]
    for module in [vars(each) for each in found if type(each) is ModuleType]:
        found += (module.get(name) for name in names if not is_library(package_in(module)))
    return found


def reachable(
    roots: Iterable[object],
    through_code: bool,
    members: Callable[[Any], list[Any]] = gc.get_referents,
) -> list[Any]:
    """The roots and all that they hold. Code leads to its closure and the globals it names."""
    found: dict[int, object] = {}
    pending: list[Any] = list(roots)
    while pending:
        each = pending.pop()
        kind = type(each)
        if kind in _IGNORED or id(each) in found:
            continue
        found[id(each)] = each
        if kind is FunctionType:
            if through_code:
                pending += [each.__closure__, each.__defaults__, each.__kwdefaults__]
                pending += globals_of(each.__code__, each.__globals__)
        elif issubclass(kind, type):
            if through_code and not is_library(str(each.__module__).partition(".")[0]):
                pending += [*vars(each).values(), *each.__bases__]
        elif not issubclass(kind, ModuleType) and not (kind is dict and "__builtins__" in each):
            pending += members(each)
    return list(found.values())
