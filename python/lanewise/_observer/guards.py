"""The objects that were there before the call, and what a later call must find unchanged."""

from __future__ import annotations

import collections
import functools
import gc
import sys
from collections.abc import Callable, Hashable, Iterable
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from lanewise import _core
from lanewise._arrays.function import ArrayFunction
from lanewise._observer import kinds
from lanewise._observer.kinds import MISSING, kind_of

# The numbers of `Dependency::Kind`.
_NAME, _ATTRIBUTE, _ITEM, _ITERATION, _INSTANCE, _CLASS, _FUNCTION, _LAYOUT, _RESULT = range(9)

_IMMUTABLE_CLASS = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_FEW_MEMBERS = 8  # Comparing so many is quicker than asking for their number.
_OPERATOR_HOOKS = frozenset(
    f"__{prefix}{name}__"
    for name in """add sub mul truediv floordiv mod pow matmul and or xor neg abs eq lt le gt ge len
    bool iter next contains getitem setitem delitem missing float int index enter exit""".split()
    for prefix in ("", "r", "i")
)
_PLAIN_KEYS = (str, int, float, bool, type(None), bytes)


def is_plain_key(key: object) -> bool:
    """Whether hashing and comparing it runs no Python, and always comes out the same."""
    if type(key) is tuple:
        return all(map(is_plain_key, key))
    return type(key) in _PLAIN_KEYS or type(key) is getattr(sys.modules.get("torch"), "Size", None)


def cell_value(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _fixed_parts(value: Any) -> Iterable[object]:
    """What it holds for good, so that whoever has it has these too."""
    if kind_of(value) in (kinds.TENSOR, kinds.ARRAY) or type(value) is dict:
        return ()
    if isinstance(value, tuple | frozenset | slice):
        return kinds.members_of(value)
    if isinstance(value, FunctionType):
        return value.__closure__ or ()
    if isinstance(value, ArrayFunction):
        return () if value._is_built_in else (value._function,)
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, property):
        return value.fget, value.fset, value.fdel
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, (super, *kinds.NATIVE_METHODS)):
        return (getattr(value, "__self__", None),)
    if isinstance(value, kinds.CachedFunction):
        return (value.__wrapped__,)
    return gc.get_referents(value) if kind_of(value) is kinds.VIEW else ()


class Guards:
    """Each method that guards a read also marks what it finds as outer."""

    def __init__(self) -> None:
        self.outer: dict[int, object] = {}
        """By id, in the order that they were found."""
        self.with_native_hooks: set[int] = set()
        """The classes, by id, of which an operator is native code that no rule knows."""
        self._checks: dict[Hashable, tuple[object, ...]] = {}
        self._functions: dict[int, list[FunctionType]] = {}
        self._inner_code: set[int] = set()

    def dependencies(self) -> list[tuple[object, ...]]:
        return list(self._checks.values())

    def is_outer(self, value: object) -> bool:
        return id(value) in self.outer

    def mark(self, value: object) -> None:
        pending = [value]
        while pending:
            value = pending.pop()
            kind = kind_of(value)
            if kind in (kinds.VALUE, kinds.STAND_IN, kinds.SIZE) or id(value) in self.outer:
                continue
            self.outer[id(value)] = value
            if type(value) is FunctionType:
                self._functions.setdefault(id(value.__code__), []).append(value)
            pending += _fixed_parts(value)

    def _add(self, kind: int, holder: object, key: object, value: object, name: Hashable) -> bool:
        """Gives false if that read is guarded already."""
        if (kind, id(holder), name) in self._checks:
            return False
        self._checks[kind, id(holder), name] = holder, key, value, kind
        return True

    def entry(self, table: dict[Any, Any], key: Hashable) -> Any:
        value = dict.get(table, key, MISSING)
        self._add(_NAME, table, key, value, key)
        self.mark(value)
        return value

    def cell(self, cell: CellType) -> None:
        value = cell_value(cell)
        self._add(_NAME, cell, None, value, None)
        self.mark(value)

    def item(self, items: list[Any], index: int) -> None:
        value = list.__getitem__(items, index)
        self._add(_ITEM, items, index, value, index)
        self.mark(value)

    def attribute(self, holder: object, name: str) -> None:
        """For one that native code finds, as in a slot."""
        try:
            value = object.__getattribute__(holder, name)
        except AttributeError:
            value = MISSING
        self._add(_ATTRIBUTE, holder, name, value, name)
        self.mark(value)

    def contents(self, container: Any) -> None:
        if isinstance(container, tuple | frozenset | slice):
            return
        if any((kind, id(container), ...) in self._checks for kind in (_NAME, _ITERATION)):
            return
        members = kinds.members_of(container)
        iterate = kinds.native_base(type(container)).__iter__
        if isinstance(container, list | dict):
            self._add(_NAME, container, ..., tuple(members), ...)
        else:
            self._add(_ITERATION, container, iterate, tuple(members), ...)
        if isinstance(container, collections.OrderedDict) and len(members) > 2:
            self._add(_ITERATION, container, iterate, tuple(iterate(container)), None)
        for member in members:
            self.mark(member)

    def length(self, container: Any) -> None:
        measure = kinds.native_base(type(container)).__len__
        if measure(container) <= _FEW_MEMBERS:
            self.contents(container)
        else:
            self._add(_RESULT, measure, (container,), measure(container), id(container))

    def cls(self, cls: type) -> None:
        """Covers every attribute of the class, its special methods among them."""
        if cls.__flags__ & _IMMUTABLE_CLASS or kinds.package_of(cls) in ("lanewise", "numpy"):
            return
        if self._add(_CLASS, cls, None, _core.class_version(cls), None):
            for base in cls.__mro__:
                self.mark(base)
                for name, member in base.__dict__.items():
                    self.mark(member)
                    if name in _OPERATOR_HOOKS and kinds.is_native_hook(member, name):
                        self.with_native_hooks.add(id(cls))

    def instance(self, value: object) -> dict[str, Any] | None:
        """Guards its class, and gives the dict of its own attributes if it has one."""
        cls = type(value)
        self.cls(cls)
        attributes = kinds.own_attributes(value)
        if self.is_outer(value):
            self._add(_INSTANCE, value, cls, attributes, None)
            self.mark(attributes)
        return attributes

    def layout(self, array: object) -> None:
        self._add(_LAYOUT, array, None, None, None)

    def result(self, function: Callable[..., object], *arguments: Hashable) -> None:
        """For a function that has no effect."""
        self.expect(function, arguments, function(*arguments))

    def expect(
        self, function: Callable[..., object], arguments: tuple[Hashable, ...], value: object
    ) -> bool:
        """Gives false if that call is guarded already."""
        self.mark(value)
        return self._add(_RESULT, function, arguments, value, arguments)

    def knows(self, code: CodeType) -> bool:
        """Whether it is that of a function that has been found, or that the call has made."""
        return id(code) in self._functions or id(code) in self._inner_code

    def code(self, code: CodeType) -> None:
        """For code that starts to run."""
        self._inner_code.update(id(each) for each in code.co_consts if type(each) is CodeType)
        for function in self._functions.get(id(code), ()):
            defaults, by_keyword = function.__defaults__, function.__kwdefaults__
            if self._add(_FUNCTION, function, None, (code, defaults, by_keyword), None):
                self.mark(defaults)
                if by_keyword is not None:
                    self.contents(by_keyword)
