"""Finds the objects that others lead to, and runs none of their code."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from lanewise import _core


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


def reachable(roots: Iterable[object], wanted: tuple[type, ...]) -> list[Any]:
    """The instances of `wanted` among the roots and all that they hold, short of code."""
    found: list[Any] = []

    def visit(value: object) -> list[Any]:
        if issubclass(type(value), wanted):
            found.append(value)
        is_code = issubclass(type(value), (FunctionType, type, ModuleType))
        is_scope = type(value) is dict and "__builtins__" in value
        return [] if is_code or is_scope else gc.get_referents(value)

    _core.walk_references(list(roots), (FunctionType, type, *wanted), visit)
    return found
