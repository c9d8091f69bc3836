"""Puts real values where the function has left stand-ins and sizes, in objects of any kind."""

from __future__ import annotations

import functools
import gc
import operator
from collections.abc import Callable, Mapping
from types import CellType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NoReturn

from lanewise._observer import kinds
from lanewise._observer.journal import Attribute, Cell, Contents, Place
from lanewise._observer.kinds import kind_of

_LEAVES = (kinds.VALUE, kinds.TENSOR, kinds.ARRAY)


class Rewriting:
    """One pass. It changes objects in place, and makes again those that cannot change."""

    def __init__(
        self,
        replace: Callable[[Any], object],
        is_untouched: Callable[[object], bool],
        refuse: Callable[[object], NoReturn],
        originals: Mapping[int, object] = {},
    ) -> None:
        """`refuse` is given an object that holds a stand-in where it cannot be replaced."""
        self._replace = replace
        self._is_untouched = is_untouched
        self._refuse = refuse
        self._originals = originals
        self._done: dict[int, tuple[object, object]] = {}
        self._sealed: list[object] = []

    def __call__(self, value: Any) -> Any:
        kind = kind_of(value)
        if kind is kinds.STAND_IN and self._sealed:
            self._refuse(self._sealed[0])
        if kind in (kinds.STAND_IN, kinds.SIZE):
            return self._replace(value)
        if id(value) in self._originals:
            return self._originals[id(value)]
        if kind in _LEAVES or isinstance(value, type | ModuleType) or self._is_untouched(value):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, value
            self._done[id(value)] = value, self._rewrite(value, kind)
        return self._done[id(value)][1]

    def mend(self, place: Place) -> None:
        """A place in a copy of an argument is carried over to the argument itself."""
        old = place.get()
        if isinstance(place.key, slice) or isinstance(place, Contents):
            new = [self(member) for member in old]
            is_same = all(map(operator.is_, old, new))
        else:
            new = self(old)
            is_same = new is old
        holder = self._originals.get(id(place.holder), place.holder)
        if not is_same or holder is not place.holder:
            place.set(holder, new)

    def _rewrite(self, value: Any, kind: kinds.Kind) -> object:
        if isinstance(value, tuple | slice | frozenset):
            old = kinds.members_of(value)
            new = [self(member) for member in old]
            if all(map(operator.is_, old, new)):
                return value
            base = kinds.native_base(type(value))
            return slice(*new) if base is slice else base.__new__(type(value), new)
        if kind is kinds.CONTAINER:
            self.mend(Contents(value))
        elif isinstance(value, CellType):
            self.mend(Cell(value))
        elif isinstance(value, FunctionType):
            self(value.__closure__)
            self(value.__kwdefaults__)
            self.mend(Attribute(value, "__defaults__"))
        elif isinstance(value, MethodType):
            self(value.__func__)
            owner = self(value.__self__)
            return value if owner is value.__self__ else MethodType(value.__func__, owner)
        elif isinstance(value, functools.partial):
            parts = self(value.func), self(value.args), self(value.keywords), vars(value)
            value.__setstate__(parts)  # type: ignore[attr-defined]
        elif isinstance(value, BaseException):
            self.mend(Attribute(value, "args"))
        elif kind in (kinds.ITERATOR, kinds.VIEW) or (self._sealed and type(value) is FrameType):
            self._sealed.append(value)
            for part in gc.get_referents(value):
                self(part)
            self._sealed.pop()
        if kinds.package_of(type(value)) != "lanewise":
            self._rewrite_attributes(value)
        return value

    def _rewrite_attributes(self, value: object) -> None:
        self(kinds.own_attributes(value))
        for cls in type(value).__mro__:
            if "__slots__" not in vars(cls):
                continue
            for name, member in vars(cls).items():
                if isinstance(member, MemberDescriptorType):
                    self.mend(Attribute(value, name))
