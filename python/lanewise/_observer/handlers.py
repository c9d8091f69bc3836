"""Says whether a frame's `try` and `with` statements may stop an exception. In doubt, they may."""

from __future__ import annotations

import contextlib
import dis
import gc
import inspect
import itertools
from collections.abc import Sequence
from types import FrameType, FunctionType, MethodType
from typing import Any

from lanewise._observer import kinds
from lanewise._values.instructions import handlers_at

_MATCHING = ("CHECK_EXC_MATCH", "CHECK_EG_MATCH", "JUMP_IF_NOT_EXC_MATCH")
_IN_A_CLAUSE = ("LOAD_", "BUILD_", "BINARY_", "CALL", "PRECALL", "PUSH_", "DUP_TOP", "EXTENDED_ARG")


def _clauses_catch(frame: FrameType, offset: int, error: type[Exception]) -> bool:
    """Of the `except` clauses from that offset on. A `finally` or a `with` has none."""
    named: list[object] = []
    for each in dis.get_instructions(frame.f_code):
        if each.offset < offset or each.opname in ("PUSH_EXC_INFO", "DUP_TOP", "EXTENDED_ARG"):
            continue
        if each.opname == "LOAD_GLOBAL":
            named.append(frame.f_globals.get(each.argval, frame.f_builtins.get(each.argval)))
        elif each.opname == "LOAD_ATTR" and named:
            named.append(inspect.getattr_static(named.pop(), each.argval, None))
        elif each.opname in _MATCHING or each.opname.startswith("POP_JUMP"):
            if each.opname in _MATCHING and not all(_misses(cls, error) for cls in named):
                return True
            if "JUMP" in each.opname:
                offset, named = each.argval, []
        elif not each.opname.startswith(_IN_A_CLAUSE):
            return each.opname == "POP_TOP" and not named  # A bare `except`.
        elif each.opname != "BUILD_TUPLE":
            named.append(None)
    return False


def _misses(classes: Any, error: type[Exception]) -> bool:
    return (kinds.is_class(classes) or type(classes) is tuple) and not issubclass(error, classes)


def _exit_catches(method: FunctionType, manager: Any, error: type[Exception]) -> bool:
    if type(manager) is contextlib.suppress:
        return not _misses(vars(manager)["_exceptions"], error)
    if type(manager) is contextlib._GeneratorContextManager:
        generator: Any = manager.gen
        frame = generator.gi_frame
        return may_catch(frame, gc.get_referents(generator, frame), error)
    for before, each in itertools.pairwise(dis.get_instructions(method)):
        given = each if each.opname == "RETURN_CONST" else before
        if each.opname.startswith("RETURN_") and (given.argval or "CONST" not in given.opname):
            return True
    return False


def may_catch(frame: FrameType, slots: Sequence[Any], error: type[Exception]) -> bool:
    """The slots hold each open `__exit__`. From Python 3.14 on, its object is in the next."""
    for method, manager in itertools.pairwise([*slots, None]):
        if type(method) is MethodType:
            manager, method = method.__self__, method.__func__
        is_exit = kinds.class_attribute(type(manager), "__exit__") is method
        if is_exit and type(method) is FunctionType and _exit_catches(method, manager, error):
            return True
    targets = handlers_at(frame.f_code, frame.f_lasti)
    return any(_clauses_catch(frame, target, error) for target in targets)
