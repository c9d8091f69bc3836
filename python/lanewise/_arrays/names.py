"""Finds the globals, closure variables and attributes that a fused function reads.

A trace holds their values, so each call checks that they are still bound to the same objects.
"""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from lanewise import _core
from lanewise._arrays.containers import is_array
from lanewise._arrays.function import ArrayFunction

_MAX_NAMES = 4096
_MAX_MEMBERS = 1024
_MAX_DEPTH = 4
_ABSENT: Any = object()
_LIBRARIES = frozenset({"lanewise", "numpy", "torch", "jax", *sys.stdlib_module_names})


def _is_library(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


@functools.lru_cache(maxsize=256)
def _reads(code: CodeType) -> list[tuple[bool, list[str]]]:
    """Whether each name is a global, and the name with the attributes that follow it."""
    reads: list[tuple[bool, list[str]]] = []
    path: list[str] = []
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if name in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(argument)
        elif name in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in name:
            path = [argument[-1] if isinstance(argument, tuple) else argument]
            reads.append((name == "LOAD_GLOBAL", path))
        elif name != "EXTENDED_ARG":
            path = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            reads += _reads(constant)
    return reads


def _look_up(holder: Any, key: Any) -> object:
    if isinstance(holder, CellType):
        try:
            return holder.cell_contents
        except ValueError:
            return _ABSENT
    return (
        dict.get(holder, key, _ABSENT)
        if isinstance(holder, dict)
        else getattr(holder, key, _ABSENT)
    )


def _contents(container: list[object] | dict[object, object]) -> tuple[object, ...]:
    if isinstance(container, list):
        return tuple(list.__iter__(container))
    return tuple(part for item in dict.items(container) for part in item)


def _holds(holder: Any, key: object, value: Any) -> bool:
    if key is ...:
        return list(map(id, _contents(holder))) == list(map(id, value))
    return _look_up(holder, key) is value


class UsedNames:
    def __init__(self, function: ArrayFunction, values: Sequence[object]) -> None:
        self._bindings: dict[tuple[int, object], tuple[object, object, object]] = {}
        self._visited: set[tuple[int, int]] = set()
        # The signature covers the arguments that the core can look into.
        arguments = {
            parameter.name: value
            for parameter, value in zip(function._parameters, values, strict=True)
            if not is_array(value) and _core.list_members(value) is None
        }
        self._follow(function._function, 0, arguments)

    def unchanged(self) -> list[tuple[object, object, object]]:
        """What the function changed as it ran, such as a counter, is none of its inputs."""
        return [each for each in self._bindings.values() if _holds(*each)]

    def _bind(self, holder: object, key: object) -> Any:
        value = _look_up(holder, key)
        if value is _ABSENT or len(self._bindings) >= _MAX_NAMES:
            return _ABSENT
        self._bindings[id(holder), key] = holder, key, value
        return value

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, ModuleType):
            return _ABSENT if _is_library(owner.__name__) else self._bind(vars(owner), name)
        if owner is _ABSENT or is_array(owner):
            return _ABSENT
        if type(owner) is dict:
            return owner  # Its methods may read any member.
        declared = inspect.getattr_static(type(owner), name, None)
        if isinstance(declared, FunctionType | ArrayFunction) and not isinstance(owner, type):
            return MethodType(declared, owner)
        if isinstance(declared, property):
            return MethodType(declared.fget, owner) if declared.fget else _ABSENT
        if hasattr(declared, "__get__") and not inspect.ismemberdescriptor(declared):
            return _ABSENT
        return self._bind(owner, name)

    def _paths(
        self, function: FunctionType, arguments: Mapping[str, object]
    ) -> Iterator[tuple[object, list[str]]]:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for is_global, (name, *attributes) in _reads(function.__code__):
            if is_global:
                yield self._bind(function.__globals__, name), attributes
            elif name in cells:
                yield self._bind(cells[name], None), attributes
            elif name in arguments:
                yield arguments[name], attributes

    def _follow(self, value: Any, depth: int, arguments: Mapping[str, object] = {}) -> None:
        owner = value.__self__ if isinstance(value, MethodType) else None
        target = value.__func__ if isinstance(value, MethodType) else value
        if (id(target), id(owner)) in self._visited:
            return
        self._visited.add((id(target), id(owner)))
        if isinstance(target, ArrayFunction):
            target = target._function
        elif isinstance(target, functools.partial):
            target = target.func
        if not isinstance(target, FunctionType):
            self._follow_members(target, depth)
        elif not _is_library(target.__module__):
            if owner is not None and target.__code__.co_argcount > 0:
                arguments = {**arguments, target.__code__.co_varnames[0]: owner}
            self._bind(target, "__code__")  # A notebook's autoreload changes it in place.
            for root, attributes in self._paths(target, arguments):
                self._follow(functools.reduce(self._attribute, attributes, root), 0)

    def _follow_members(self, value: object, depth: int) -> None:
        members = None if is_array(value) or depth >= _MAX_DEPTH else _core.list_members(value)
        if members is None or len(members) > _MAX_MEMBERS:
            return
        if isinstance(value, list | dict):
            self._bindings[id(value), ...] = value, ..., _contents(value)
        for name, member in members:
            if not isinstance(value, tuple | list | slice | dict):
                self._bind(value, name)
            self._follow(member, depth + 1)
