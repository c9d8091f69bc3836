"""Keys for the constexpr values that the launch path does not compare by itself."""

from __future__ import annotations

from types import MemberDescriptorType, MethodType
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
    if isinstance(value, np.number | np.bool_):
        parts += type(value), value.item()
    elif type(value) is MethodType:
        parts += MethodType, value.__func__, value.__self__  # Each look-up makes a new one.
    elif is_compound(value):
        members, others = _members(value), _other_attributes(value)
        parts += type(value), len(members), len(others)
        for member in members:
            _flatten(member, parts, depth + 1)
        for name, other in others.items():
            # The launch path would follow nested tuples to any depth.
            parts += name, value if type(other) is tuple and tuple in map(type, other) else other
    elif type(value).__hash__ is None or hasattr(value, "__dlpack__"):
        raise _NotConstant
    else:
        parts += None, value


def is_compound(value: object) -> bool:
    """Whether its key is made of its members."""
    return isinstance(value, tuple | MethodType) or _is_frozen_dataclass(value)


def _members(value: Any) -> tuple[object, ...]:
    if isinstance(value, tuple):
        return value
    import dataclasses  # Whoever has an instance has loaded it.

    return tuple(getattr(value, field.name) for field in dataclasses.fields(value))


def _other_attributes(value: Any) -> dict[str, object]:
    """Those that equality ignores, as when `__post_init__` or a subclass sets one."""
    if isinstance(value, tuple):
        return getattr(value, "__dict__", {})
    found = dict(getattr(value, "__dict__", ()))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, MemberDescriptorType):
                found[name] = getattr(value, name, None)
    return {name: each for name, each in found.items() if name not in value.__dataclass_fields__}


def _is_frozen_dataclass(value: object) -> bool:
    options = getattr(type(value), "__dataclass_params__", None)
    return options is not None and bool(options.frozen)
