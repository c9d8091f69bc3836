"""Finds the objects that another thread's code names, and runs none of that code."""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import itertools
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._observer import kinds, purity
from lanewise._observer.kinds import kind_of
from lanewise._values.references import all_code, closure_of, is_installed, names_in

_MOST_SEARCHED = 10_000  # Objects, nearest first: each task that is submitted pays for the search.
# Where the standard library keeps what a thread or a task is to run.
_WORK = ("_target", "_args", "_kwargs", "function", "fn", "args", "kwargs", "task")


def is_array(value: object) -> bool:
    torchs = getattr(sys.modules.get("torch"), "Tensor", np.ndarray)
    return issubclass(type(value), (np.ndarray, memoryview, _core.Tensor, torchs))


def _globals_read(code: CodeType, scope: dict[str, Any]) -> list[Any]:
    steps = (step for each in all_code(code) for step in dis.get_instructions(each))
    return [scope.get(each.argval) for each in steps if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]


def _attributes(holder: object, names: set[str]) -> list[Any]:
    classes: Any = holder.__mro__ if kinds.is_class(holder) else type(holder).__mro__
    scopes = [kinds.own_attributes(holder) or {}, *map(vars, classes)]
    found = [scope[name] for scope in scopes for name in names if name in scope]
    for slot in [each for each in found if type(each) is MemberDescriptorType]:
        with contextlib.suppress(AttributeError, TypeError):
            found.append(slot.__get__(holder))
    return found


def _named_by(work: Any, names: set[str]) -> list[Any] | None:
    """What a callable is bound to and what its code names, or None for another object."""
    if type(work) is functools.partial:
        return [work.func, work.args, work.keywords]
    if type(work) in (property, staticmethod, classmethod):
        return [work.fget if type(work) is property else work.__func__]
    if type(work) is MethodType:
        return [work.__self__, work.__func__]
    if type(work) in kinds.NATIVE_METHODS:
        return list(filter(is_array, [getattr(work, "__self__", None)]))
    if type(work) is not FunctionType:
        return None
    named = [*closure_of(work).values(), work.__defaults__, work.__kwdefaults__]
    if purity.home_of(work) not in (
        "lanewise",
        *kinds.UNOBSERVED_PACKAGES,
        *sys.stdlib_module_names,
    ):
        names |= names_in(work.__code__)
        named += _globals_read(work.__code__, work.__globals__)
    return named


def within_reach(values: list[Any], names: Iterable[str] = ()) -> list[Any]:
    """Of an object, only the attributes that the code names: the others may serve the block."""
    names = {"run", "__call__", *names}
    found: dict[int, Any] = {}
    holders: list[Any] = []
    while values := [each for each in values if id(each) not in found]:
        level, values = values[: _MOST_SEARCHED - len(found)], []
        for each in level:
            if id(each) in found or is_array(found.setdefault(id(each), each)):
                continue
            if kind_of(each) is kinds.CONTAINER:
                values += itertools.islice(kinds.members_of(each), _MOST_SEARCHED)
            if (named := _named_by(each, names)) is not None:
                values += named
            elif gc.is_tracked(each) and type(each) not in (list, tuple, dict):
                holders.append(each)
        if level:
            values += (part for each in holders for part in _attributes(each, names))
    return [each for each in found.values() if kind_of(each) is not kinds.CONTAINER]


def reach_of_others() -> Iterator[list[Any]]:
    """For each other thread, unless it only waits for a thread or a task to end."""
    threads = {each.ident: each for each in threading.enumerate()}
    for ident, top in sys._current_frames().items():
        frames = [frame for frame, _ in traceback.walk_stack(top)]
        waits = (each.f_code.co_name for each in itertools.takewhile(is_installed, frames))
        if ident == threading.get_ident() or not {"join", "result"}.isdisjoint(waits):
            continue
        values: list[Any] = [threads.get(ident)]
        names = set(_WORK)
        for frame in frames:
            if frame.f_locals is not frame.f_globals:
                values += list(frame.f_locals.values())
            if not is_installed(frame):
                names |= names_in(frame.f_code)
                values += _globals_read(frame.f_code, frame.f_globals)
        yield within_reach(values, names)
