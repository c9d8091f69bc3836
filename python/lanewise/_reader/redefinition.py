"""Spares the reader when one `def` runs again and again, as in a function that a loop calls."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from lanewise._reader import (
    MISSING,
    Argument,
    Constant,
    Definition,
    Dependency,
    Dialect,
    Translation,
    read,
)
from lanewise._values.dtypes import DType
from lanewise._values.records import Record

_MAX_REMEMBERED = 256


class _Remembered(Record):
    """A translation, without the closure cells of the definition that it was made for."""

    owners: tuple[object, ...]  # They keep the ids in the key from being used again.
    translation: Translation


# None marks a key that has been seen only once. Most are never seen again, and to keep their
# translations would keep their globals alive.
_remembered: dict[Hashable, _Remembered | None] = {}


def read_or_reuse(
    definition: Definition, arguments: list[Argument], math: str, bounds: str, dialect: Dialect
) -> Translation:
    """The same as `read`, with the definition's own dependencies too."""
    own = definition.own_dependencies()
    translation = _read_or_reuse(definition, arguments, math, bounds, dialect)
    return translation._replace(dependencies=translation.dependencies + own)


def _read_or_reuse(
    definition: Definition, arguments: list[Argument], math: str, bounds: str, dialect: Dialect
) -> Translation:
    function = definition.function
    try:
        closure = [
            Dependency(cell, "cell_contents", cell.cell_contents)
            for cell in function.__closure__ or ()
        ]
        key = _key(function, closure, arguments), math, bounds, dialect
    except ValueError:
        return read(definition, arguments, math, bounds, dialect)

    known = _remembered.get(key)
    if known and not definition.wrappers and all(map(_holds, known.translation.dependencies)):
        return known.translation._replace(dependencies=known.translation.dependencies + closure)

    translation = read(definition, arguments, math, bounds, dialect)
    if _remembered.pop(key, MISSING) is MISSING:
        _remembered[key] = None
    else:
        _remembered[key] = _detach(translation, function)
    if len(_remembered) > _MAX_REMEMBERED:
        with contextlib.suppress(KeyError, RuntimeError):  # Another thread may be here too.
            del _remembered[next(iter(_remembered))]
    return translation


def forget() -> None:
    """Makes every kernel that has no translation of its own be read anew."""
    _remembered.clear()


def _detach(translation: Translation, function: FunctionType) -> _Remembered | None:
    cells = {id(cell) for cell in function.__closure__ or ()}
    others = [each for each in translation.dependencies if id(each.holder) not in cells]
    # A helper that shares a cell would go on using the old one.
    helpers = (each.holder for each in others if isinstance(each.holder, FunctionType))
    if any(id(cell) in cells for helper in helpers for cell in helper.__closure__ or ()):
        return None
    owners = function.__code__, function.__globals__
    return _Remembered(owners, translation._replace(dependencies=others))


def _key(function: FunctionType, closure: list[Dependency], arguments: list[Argument]) -> Hashable:
    return (
        (id(function.__code__), id(function.__globals__), function.__name__),
        tuple(spell(each.value) for each in closure),
        tuple(spell(each.value) if isinstance(each, Constant) else each for each in arguments),
    )


def spell(value: object) -> Hashable:
    """Tells 1 from 1.0 and 0.0 from -0.0. Raises ValueError for anything that could be large."""
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if isinstance(value, np.number | np.bool_):
        return value.dtype.name, repr(value.item())
    if type(value) is tuple and len(value) <= 16 and tuple not in map(type, value):
        return "tuple", *map(spell, value)
    if type(value) in (DType, ModuleType):
        return value
    raise ValueError


def _holds(dependency: Dependency) -> bool:
    holder: Any = dependency.holder
    if isinstance(holder, dict):
        return dict.get(holder, dependency.key, MISSING) is dependency.value
    try:
        return getattr(holder, dependency.key) is dependency.value
    except Exception:
        return False
