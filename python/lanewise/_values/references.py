"""Finds the objects that others lead to, and runs none of their code."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from lanewise import _core


@functools.cache
def is_library(package: str) -> bool:
    """Whether it is standard or installed, and not the user's own."""
    if package == "__main__":
        return False
    file = str(getattr(sys.modules.get(package), "__file__", None))
    return "-packages" in file or package == "lanewise" or package in sys.stdlib_module_names


def package_in(names: Mapping[str, Any]) -> str:
    return str(names.get("__name__")).partition(".")[0]


def is_installed(frame: FrameType) -> bool:
    """Whether the frame runs a library's code, and not the user's own."""
    is_standard = package_in(frame.f_globals) in sys.stdlib_module_names
    return is_standard or "-packages" in frame.f_code.co_filename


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
        found += () if is_library(package_in(module)) else map(module.get, names)
    return found


def parts_of(value: Any, through_code: bool) -> list[Any]:
    """What it holds itself. Code leads to its closure and the globals it names."""
    kind = type(value)
    if kind is FunctionType:
        parts = [value.__closure__, value.__defaults__, value.__kwdefaults__]
        return parts + globals_of(value.__code__, value.__globals__) if through_code else []
    if issubclass(kind, type):
        is_followed = through_code and not is_library(str(value.__module__).partition(".")[0])
        return [*vars(value).values(), *value.__bases__] if is_followed else []
    is_module = issubclass(kind, ModuleType) or (kind is dict and "__builtins__" in value)
    return [] if is_module else gc.get_referents(value)


def reachable(roots: Iterable[object], wanted: tuple[type, ...], through_code: bool) -> list[Any]:
    """The instances of `wanted` among the roots and all that they hold."""
    found: list[Any] = []

    def visit(value: object) -> list[Any]:
        if issubclass(type(value), wanted):
            found.append(value)
        return parts_of(value, through_code)

    _core.walk_references(list(roots), (FunctionType, type, *wanted), visit)
    return found
