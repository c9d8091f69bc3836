"""Variables, and the values that a kernel takes from the Python around it."""

from __future__ import annotations

import ast
from types import MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from lanewise import _core
from lanewise._reader.alternatives import offer
from lanewise._reader.branches import choose
from lanewise._reader.constants import check_tuple_length, make_tuple
from lanewise._reader.interface import MISSING, Dependency, Safeguard
from lanewise._reader.questions import IMMUTABLE_TYPES, ask_at_each_launch
from lanewise._reader.state import NONE_MEND, Reader
from lanewise._reader.values import (
    PLAIN_NUMBERS,
    RUN_TIME_TYPES,
    UNASSIGNED,
    UNUSED,
    Conflict,
    MaybeAssigned,
    Number,
    describe,
    is_number,
)
from lanewise._values.dtypes import DType, find_dtype
from lanewise._values.errors import (
    CompileAttributeError,
    CompileNameError,
    CompileUnboundError,
)

_LANGUAGE_PACKAGES = ("lanewise", "math")


class _Empty(tuple[()]):
    """Unlike `()`, each has an identity, by which `original` knows it."""


def _adopt_sequence(reader: Reader, value: tuple[object, ...] | list[object]) -> object:
    if id(value) not in reader.adopted:
        check_tuple_length(reader, len(value))
        members = ask_at_each_launch(reader, tuple, value) if isinstance(value, list) else value
        items = make_tuple(reader, [adopt(reader, item) for item in members])
        kind: Any = type(value) if hasattr(value, "_fields") else tuple
        made = tuple.__new__(kind, items) if items or kind is type(value) else _Empty()
        reader.adopted[id(value)] = reader.adopted[id(made)] = value, made
    return reader.adopted[id(value)][1]


def original(reader: Reader, value: object) -> object:
    """The user's own list or tuple, if `adopt` made this of one."""
    return reader.adopted.get(id(value), (value,))[0]


def adopt(reader: Reader, value: Any) -> Any:
    """The reader's form of a Python object."""
    value = reader.dialect.unwrap(value)
    if type(value) in PLAIN_NUMBERS or callable(value):
        return value
    if isinstance(value, float):  # NumPy's float64 is one too.
        return float(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, tuple | list):
        return _adopt_sequence(reader, value)
    if isinstance(value, np.generic) and (dtype := find_dtype(value.dtype)):
        return reader.build.cast(value.item(), dtype._code)
    return find_dtype(value) or value


def _suggestion(name: str, known: list[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, [each for each in known if each[:1].isalpha()], n=1)
    return f"Did you mean '{close[0]}'?" if close else ""


def _outer_value(reader: Reader, node: ast.Name) -> object:
    function, name = reader.frame.function, node.id
    free_variables = function.__code__.co_freevars
    if name in free_variables:
        assert function.__closure__ is not None
        cell = function.__closure__[free_variables.index(name)]
        try:
            value = cell.cell_contents
        except ValueError:
            reader.fail(CompileNameError, f"'{name}' has no value yet in the enclosing function")
        reader.depend(cell, "cell_contents", value)
        return value
    namespaces = (function.__globals__, getattr(function, "__builtins__", {}))
    for namespace in namespaces:
        value = namespace.get(name, MISSING)
        reader.depend(namespace, name, value)
        if value is not MISSING:
            return value
    if name in reader.dialect.names:
        return reader.dialect.names[name]

    mend = _suggestion(name, [*reader.frame.variables, *namespaces[0], *namespaces[1]])
    value = vars(_core.hooks.package).get(name)
    if id(value) in reader.builtins or isinstance(value, DType):
        mend = f"Did you mean lw.{name}?"
    mend = mend or offer(reader, name)
    reader.fail(CompileNameError, f"name '{name}' is not defined", mend)


def _read_unassigned(reader: Reader, name: str) -> NoReturn:
    frame = reader.frame
    error = CompileUnboundError(f"'{name}' is read before it is assigned", reader.span())
    if frame.loop is None or reader.build.is_outermost():
        raise error
    if frame.path is frame.call_path:
        # An earlier iteration may assign it, which shows only when the loop is read again.
        reader.doubts.append(error)
    else:
        # In an unrolled loop, this branch may well be taken only in later iterations.
        reader.require(False, error.cause)
    reader.exit()


def _has_dropped_assignment(reader: Reader, name: str) -> bool:
    return any(
        isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name
        for statement in reader.frame.dropped
        for node in ast.walk(statement)
    )


def _value_or_zero(reader: Reader, value: Number, is_assigned: Number) -> object:
    kind = reader.build.type_of(value)

    def zero() -> Number:
        # False takes the type of any number that it meets.
        return reader.build.matrix_fill(0.0, kind.code) if kind.is_matrix else False

    return choose(reader, is_assigned, lambda: value, zero)


def read_name(reader: Reader, node: ast.Name) -> object:
    frame, name = reader.frame, node.id
    value = frame.variables.get(name, MISSING)
    if type(value) in RUN_TIME_TYPES:
        return value
    reader.at(node)
    if value is MISSING:
        return adopt(reader, _outer_value(reader, node))
    if type(value) is Conflict:
        reader.refuse_conflict(value, f"'{name}'")
    if type(value) is MaybeAssigned:
        if reader.dialect.zeroes_unassigned and is_number(value.value):
            return _value_or_zero(reader, value.value, value.is_assigned)
        reader.require(value.is_assigned, f"'{name}' is read before it is assigned")
        return value.value
    if value is UNUSED:
        # Every thread has jumped past here, although the flags do not show it at compile time.
        reader.require(False, f"'{name}' is read on a path that no thread should take")
    if value is UNASSIGNED:
        if reader.dialect.zeroes_unassigned and _has_dropped_assignment(reader, name):
            return 0
        _read_unassigned(reader, name)
    return value


def by_last_name(reader: Reader, node: ast.expr) -> object:
    """What the dialect makes of a name that is called, or of a dotted one, or else MISSING.

    It has a say only if the first name is undefined, or is called and holds no function.
    """
    is_dotted = isinstance(node, ast.Attribute)
    meaning = reader.dialect.names.get(getattr(node, "attr" if is_dotted else "id", ""), MISSING)
    while isinstance(node, ast.Attribute):
        node = node.value
    if meaning is MISSING or not isinstance(node, ast.Name):
        return MISSING
    frame, function = reader.frame, reader.frame.function
    if node.id in frame.variables:
        return MISSING if is_dotted or callable(frame.variables[node.id]) else meaning
    if not is_dotted:
        reader.at(node)
        return MISSING if callable(_outer_value(reader, node)) else meaning
    if node.id in function.__code__.co_freevars or node.id in function.__globals__:
        return MISSING
    reader.depend(function.__globals__, node.id, MISSING)
    return meaning


def _is_method_of(holder: object, value: object) -> bool:
    owner = value.__self__ if isinstance(value, MethodType) else MISSING
    return owner is holder or owner is type(holder)


def static_attribute(reader: Reader, holder: object, name: str) -> object:
    """An attribute of a compile-time value."""
    if isinstance(holder, tuple) and name in getattr(holder, "_fields", ()):
        return getattr(holder, name)
    holder = original(reader, holder)
    try:
        value = getattr(holder, name)
    except AttributeError as error:
        if isinstance(holder, ModuleType) and name in reader.dialect.names:
            reader.depend(vars(holder), name, MISSING)
            return reader.dialect.names[name]
        cause = f"{describe(holder)} has no attribute '{name}'"
        if isinstance(holder, ModuleType) and holder.__name__.startswith("lanewise.compat."):
            cause = str(error)  # An alias says which of its tool's names it lacks.
        mend = _suggestion(name, dir(holder))
        if holder is None:
            mend = NONE_MEND
        elif isinstance(holder, ModuleType) and holder.__name__ in ("lanewise", "math"):
            mend = offer(reader, name) or mend
        reader.fail(CompileAttributeError, cause, mend)
    if isinstance(holder, ModuleType) and name in vars(holder):
        is_language = holder.__name__.partition(".")[0] in _LANGUAGE_PACKAGES
        reader.depend(vars(holder), name, value, Safeguard if is_language else Dependency)
    elif isinstance(holder, tuple) or _is_method_of(holder, value):
        # Each look-up makes a new bound method, so its identity says nothing.
        value = ask_at_each_launch(reader, getattr, holder, name)
    elif isinstance(holder, dict):
        reader.fail(CompileAttributeError, "a kernel may index a dict, but not use its methods")
    elif type(holder) not in IMMUTABLE_TYPES:
        reader.depend(holder, name, value, Safeguard if isinstance(holder, str) else Dependency)
    return adopt(reader, value)
