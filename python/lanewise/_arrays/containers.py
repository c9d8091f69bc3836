"""Replaces the arrays in tuples, lists, dicts and dataclasses, in the order that the core finds."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from lanewise import _core

_MAX_DEPTH = 32


def is_array(value: object) -> bool:
    """Whether it has memory of its own, as a traced array has not."""
    return not isinstance(value, type) and hasattr(value, "__dlpack__")


def replace_parts(
    value: Any, is_part: Callable[[Any], bool], replace: Callable[[Any], object], depth: int = 0
) -> Any:
    """A container that holds no such part is not copied."""
    if is_part(value):
        return replace(value)
    members = _core.list_members(value) if depth <= _MAX_DEPTH and not is_array(value) else None
    if not members:
        return value
    fresh = [replace_parts(member, is_part, replace, depth + 1) for _, member in members]
    if all(new is old for new, (_, old) in zip(fresh, members, strict=True)):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), fresh)
    if isinstance(value, slice):
        return slice(*fresh)
    result = copy.copy(value)
    if isinstance(value, list):
        result[:] = fresh
        return result
    for new, (name, old) in zip(fresh, members, strict=True):
        if isinstance(value, dict):
            result[name] = new
        elif new is not old:
            object.__setattr__(result, name, new)  # The dataclass may be frozen.
    return result
