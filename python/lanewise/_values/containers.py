"""Replaces the arrays in tuples, lists, dicts and dataclasses, in the order that the core finds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lanewise import _core

_MAX_DEPTH = 32


def is_array(value: object) -> bool:
    """Whether it has memory of its own, as a traced array has not."""
    return not isinstance(value, type | dict) and hasattr(value, "__dlpack__")


def with_members(container: Any, members: Sequence[tuple[Any, object]], fresh: list[Any]) -> Any:
    """A copy of a container, whose `_core.list_members` these are, that holds `fresh` instead."""
    if isinstance(container, tuple):
        return tuple.__new__(type(container), fresh)
    if isinstance(container, slice):
        return slice(*fresh)
    import copy  # `import lanewise` does without it.

    result = copy.copy(container)
    if isinstance(container, list):
        result[:] = fresh
        return result
    for new, (name, old) in zip(fresh, members, strict=True):
        if isinstance(container, dict):
            result[name] = new
        elif new is not old:
            object.__setattr__(result, name, new)  # The dataclass may be frozen.
    return result


def replace_parts(
    value: Any,
    is_part: Callable[[Any], bool],
    replace: Callable[[Any], object],
    visit: Callable[[Any, Any], None] | None = None,
    depth: int = 0,
) -> Any:
    """A container that holds no such part is not copied.

    `visit` is given each container with what takes its place, and anything else with None.
    """
    if is_part(value):
        return replace(value)
    members = _core.list_members(value) if depth <= _MAX_DEPTH and not is_array(value) else None
    result = value
    if members:
        fresh = [replace_parts(each, is_part, replace, visit, depth + 1) for _, each in members]
        if any(new is not old for new, (_, old) in zip(fresh, members, strict=True)):
            result = with_members(value, members, fresh)
    if visit is not None:
        visit(value, None if members is None else result)
    return result
