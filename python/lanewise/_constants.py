"""Keys for the constexpr values that the launch path does not compare by itself."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

_MAX_PARTS = 100_000
_MAX_DEPTH = 64


class _NotConstant(Exception):
    pass


def constant_key(value: object) -> tuple[object, ...] | None:
    """A flat tuple that equal values share, or None if the value may change or is too large.

    The launch path compares its ints, floats and strings by value, and all else by identity.
    """
    parts: list[object] = [constant_key]  # No tuple that a user passes starts with this.
    try:
        _flatten(value, parts, 0)
    except _NotConstant:
        return None
    return tuple(parts)


def _flatten(value: Any, parts: list[object], depth: int) -> None:
    if depth > _MAX_DEPTH or len(parts) > _MAX_PARTS:
        raise _NotConstant
    members: Any = ()
    if isinstance(value, np.number | np.bool_):
        parts += type(value), value.item()
    elif isinstance(value, tuple):
        parts += type(value), len(value)
        members = value
    elif _is_frozen_dataclass(value):
        parts.append(type(value))
        members = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif type(value).__hash__ is None or hasattr(value, "__dlpack__"):
        raise _NotConstant
    else:
        parts += None, value
    for member in members:
        _flatten(member, parts, depth + 1)


def _is_frozen_dataclass(value: object) -> bool:
    options = getattr(type(value), "__dataclass_params__", None)
    return options is not None and bool(options.frozen)
