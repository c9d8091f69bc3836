"""Lets the kernels that a factory makes from equal values share their traces."""

from __future__ import annotations

import contextlib
import dataclasses
import dis
import enum
import functools
from collections.abc import Hashable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from lanewise._reader.redefinition import spell
from lanewise._values.references import all_code

if TYPE_CHECKING:
    from lanewise.compat.pypto._kernel import Kernel

_MAX_REMEMBERED = 64
_MAX_MEMBERS = 32
_MAX_DEPTH = 4

_kernels: dict[Hashable, Kernel] = {}


def _spell(value: Any, depth: int = 0) -> Hashable:
    """Equal for values that trace alike. Raises ValueError for a large or an opaque one."""
    if isinstance(value, enum.Enum):
        return type(value), value.name
    if isinstance(value, list | tuple) and not hasattr(value, "__dict__"):
        members: Any = value
    elif dataclasses.is_dataclass(type(value)) and hasattr(value, "__dict__"):
        members = vars(value).items()
    elif type(value) is dict:
        members = value.items()
    else:
        return spell(value)
    if len(members) > _MAX_MEMBERS or depth > _MAX_DEPTH:
        raise ValueError
    return type(value), *[_spell(member, depth + 1) for member in members]


def _closure_of(kernel: Kernel) -> Hashable:
    return tuple([_spell(cell.cell_contents) for cell in kernel._function.__closure__ or ()])


@functools.lru_cache(maxsize=256)
def _assigns_to(code: CodeType, names: tuple[str, ...]) -> bool:
    return any(
        each.opname in ("STORE_DEREF", "DELETE_DEREF") and each.argval in names
        for inner in all_code(code)
        for each in dis.get_instructions(inner)
    )


def are_still_alike(kernel: Kernel, twin: Kernel) -> bool:
    """Either closure may have changed since the kernels were made."""
    try:
        return (
            _closure_of(kernel) == _closure_of(twin)
            and kernel._function.__code__ is twin._function.__code__
        )
    except ValueError:
        return False


def find_twin(kernel: Kernel) -> Kernel | None:
    """An earlier kernel of the same `def`, parameters and closure. If none, this one is kept."""
    function = kernel._function
    if type(function) is not FunctionType:
        return None
    if _assigns_to(function.__code__, function.__code__.co_freevars):
        return None
    try:
        parameters = [(each.array_type, _spell(each.default)) for each in kernel._parameters]
        # The kernel that is kept holds both objects, so their ids are not used again.
        key = id(function.__code__), id(function.__globals__), _closure_of(kernel), *parameters
    except ValueError:
        return None
    twin = _kernels.pop(key, None)
    if twin is not None and not are_still_alike(kernel, twin):
        twin = None
    _kernels[key] = kernel if twin is None else twin
    if len(_kernels) > _MAX_REMEMBERED:
        with contextlib.suppress(KeyError, RuntimeError):  # Another thread may be here too.
            del _kernels[next(iter(_kernels))]
    return twin
