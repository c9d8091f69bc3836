"""What an operator must know while Dynamo, the front end of `torch.compile`, reads its caller."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from lanewise import _core
from lanewise._values.references import names_in

_LIBRARIES = frozenset({"lanewise", "numpy", "torch", *sys.stdlib_module_names})


def is_reading() -> bool:
    """Whether Dynamo is trying a call on fake tensors, and so can still break its graph there."""
    utils = sys.modules.get("torch._dynamo.utils")
    return utils is not None and utils.get_current_node() is not None


def _is_library(name: object) -> bool:
    return str(name).partition(".")[0] in _LIBRARIES


def _parts_of(value: Any, global_names: set[str]) -> Iterable[object]:
    if isinstance(value, _core.ArrayFunction | _core.Kernel):
        return (getattr(value, "__wrapped__", None),)
    if isinstance(value, FunctionType):
        parts = [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__]
        if _is_library(value.__globals__.get("__name__")):
            return parts
        names = names_in(value.__code__)
        global_names |= names
        return [*parts, *map(value.__globals__.get, names), *map(sys.modules.get, names)]
    if isinstance(value, ModuleType) and _is_library(value.__name__):
        return ()
    if isinstance(value, type) and _is_library(value.__module__):
        return ()
    return gc.get_referents(value)


def find_reachable(function: object) -> tuple[dict[int, object], set[str]]:
    """By id, at least every object that a call could read, and the names of the globals it uses."""
    reached: dict[int, object] = {}
    global_names: set[str] = set()
    pending = [function]
    while pending:
        value = pending.pop()
        if id(value) not in reached:
            reached[id(value)] = value
            pending += _parts_of(value, global_names)
    return reached, global_names


def may_read_pending_write(function: object) -> bool:
    """Dynamo makes its function's writes to Python's objects only after the graph has run.

    This says whether one that it has met so far is to anything that the function can reach.
    """
    from torch._dynamo.symbolic_convert import InstructionTranslator

    effects = InstructionTranslator.current_tx().output.side_effects
    objects: set[int] = set()
    written_globals: set[str] = set()
    for value in effects.keepalive:
        variable = effects.id_to_variable.get(id(value))
        if variable is None or not effects.is_modified(variable):
            continue
        objects.add(id(value))
        if type(value) is object:  # It stands for a module's globals.
            written_globals.update(effects.store_attr_mutations.get(variable, ()))
    if not objects:
        return False
    reached, global_names = find_reachable(function)
    return bool(objects & reached.keys() or written_globals & global_names)
