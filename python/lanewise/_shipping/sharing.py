"""What a function shares with the rest of a pickle, rather than having a copy of its own."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType

from lanewise._launch.fused import FusedFunction
from lanewise._launch.kernel import Kernel

_CODE = (FunctionType, MethodType, ModuleType, type, functools.partial)


def is_array(thing: object) -> bool:
    return hasattr(type(thing), "__dlpack__")


def _is_instance(thing: object) -> bool:
    """Whether it is an object that keeps a program's state in its attributes."""
    is_code = isinstance(thing, (*_CODE, Kernel, FusedFunction))
    return type(thing).__dictoffset__ != 0 and not is_code and not is_array(thing)


def _members(thing: object) -> Iterable[object]:
    if isinstance(thing, dict):
        return thing.values()
    if isinstance(thing, list | tuple):
        return thing
    return vars(thing).values() if _is_instance(thing) else ()


class Owners:
    """The objects whose attributes lead to a kernel or a fused function, as a model's do."""

    def __init__(self, compiled: object) -> None:
        self._compiled = compiled
        self._strangers: dict[int, object] = {}

    def __contains__(self, thing: object) -> bool:
        if not _is_instance(thing):
            return False
        seen: dict[int, object] = {}
        pending = [thing]
        while pending:
            each = pending.pop()
            if each is self._compiled:
                return True
            if id(each) not in seen and id(each) not in self._strangers:
                seen[id(each)] = each
                pending += _members(each)
        self._strangers |= seen
        return False
