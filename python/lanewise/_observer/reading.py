"""What follows when native code that has no effect reads all that is in some values."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import GeneratorType
from typing import Any

from lanewise._observer import kinds, purity
from lanewise._observer.kinds import kind_of
from lanewise._observer.purity import name_of
from lanewise._observer.watch import Use, Watch


def only_hands_on(watch: Watch, method: Any) -> bool:
    """Whether it is a container's method, such as `table.get`, with no effect beyond the call."""
    if not isinstance(method, kinds.NATIVE_METHODS) or not hasattr(method, "__self__"):
        return False
    owner = method.__self__
    is_own = not watch.outlives_call(owner) and not watch.loops.is_older(owner)
    names = ("get", "__getitem__", "__contains__", *(("pop", "append") if is_own else ()))
    return kind_of(owner) is kinds.CONTAINER and name_of(method) in names


def read(watch: Watch, values: Iterable[object], is_library: bool = False) -> None:
    """Native code that has no effect may read all that is in them, and call what is callable."""
    step = watch.current.step
    may_call = step is None or step.action not in ("compare", "contains", "read")
    watch.current.use = Use.READ
    for part in watch.parts(values):
        kind = kind_of(part)
        if kind is kinds.CALLABLE:
            if kinds.is_class(part):
                watch.guards.cls(part)
            elif isinstance(part, functools.partial):
                watch.open(part.keywords)
            if only_hands_on(watch, part):
                read(watch, [part.__self__])
            elif may_call and not purity.may_be_called_unseen(part):
                watch.give_values_for_sizes()
                owner = getattr(part, "__self__", None)
                watch.expose(f"has other code call {name_of(part)}", [*values, owner], part)
        elif is_library and kind in (kinds.ARRAY, kinds.TENSOR):
            watch.guards.mark(part if kind is kinds.TENSOR else None)
            watch.read_array(part, may_write=True)
        elif kind is not kinds.CONTAINER:
            if isinstance(part, GeneratorType):  # A reader such as `map` gets its values later.
                watch.read_generators.add(part.gi_frame)
            watch.open(part)
