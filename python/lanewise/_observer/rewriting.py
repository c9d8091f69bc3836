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
from lanewise._tracer.torch_size import TorchSize

_LEAVES = (kinds.VALUE, kinds.TENSOR, kinds.ARRAY)


class Rewriting:
    """One pass. It changes objects in place, and makes again those that cannot change."""

    def __init__(
        self,
        replace: Callable[[Any], object],
        is_untouched: Callable[[object], bool],
        refuse: Callable[[type], NoReturn],
        originals: Mapping[int, object] = {},
    ) -> None:
        """`refuse` is given the class of an object in which a stand-in cannot be replaced."""
        self._replace = replace
        self._is_untouched = is_untouched
        self._refuse = refuse
        self._originals = originals
        self._done: dict[int, tuple[object, object]] = {}
        self._pending: list[tuple[Any, type | None]] = []
        """Objects to change in place, each with the class of what seals it, or None."""
        self._seal: type | None = None

    def __call__(self, value: Any) -> Any:
        result = self._visit(value)
        self._finish()
        return result

    def _finish(self) -> None:
        while self._pending:
            value, self._seal = self._pending.pop()
            self._change(value)
        self._seal = None

    def _visit(self, value: Any) -> Any:
        kind = kind_of(value)
        if kind in (kinds.STAND_IN, kinds.SIZE):
            return self._replace(value) if self._seal is None else self._refuse(self._seal)
        if id(value) in self._originals:
            return self._originals[id(value)]
        if kind in _LEAVES or isinstance(value, type | ModuleType) or self._is_untouched(value):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, self._remake(value)
            self._pending.append((value, self._seal))
        return self._done[id(value)][1]

    def _remake(self, value: Any) -> object:
        if isinstance(value, MethodType):
            self._visit(value.__func__)
            owner = self._visit(value.__self__)
            return value if owner is value.__self__ else MethodType(value.__func__, owner)
        if type(value) is TorchSize:
            return TorchSize(map(self._visit, value))._value()
        if not isinstance(value, tuple | slice | frozenset):
            return value
        old = kinds.members_of(value)
        new = list(map(self._visit, old))
        if all(map(operator.is_, old, new)):
            return value
        base = kinds.native_base(type(value))
        return slice(*new) if base is slice else base.__new__(type(value), new)

    def mend(self, place: Place) -> None:
        self._mend(place)
        self._finish()

    def _mend(self, place: Place) -> None:
        """A place in a copy of an argument is carried over to the argument itself."""
        old = place.get()
        if isinstance(place.key, slice) or isinstance(place, Contents):
            new = [self._visit(member) for member in old]
            is_same = all(map(operator.is_, old, new))
        else:
            new = self._visit(old)
            is_same = new is old
        holder = self._originals.get(id(place.holder), place.holder)
        if not is_same or holder is not place.holder:
            place.set(holder, new)

    def _change(self, value: Any) -> None:
        kind = kind_of(value)
        if kind is kinds.CONTAINER and not isinstance(value, tuple | slice | frozenset):
            self._mend(Contents(value))
        elif isinstance(value, CellType):
            self._mend(Cell(value))
        elif isinstance(value, FunctionType):
            self._visit(value.__closure__)
            self._visit(value.__kwdefaults__)
            self._mend(Attribute(value, "__defaults__"))
        elif isinstance(value, functools.partial):
            parts = (
                self._visit(value.func),
                self._visit(value.args),
                self._visit(value.keywords),
                vars(value),
            )
            value.__setstate__(parts)  # type: ignore[attr-defined]
        elif isinstance(value, BaseException):
            self._mend(Attribute(value, "args"))
        elif kind in (kinds.ITERATOR, kinds.VIEW) or (self._seal and type(value) is FrameType):
            self._seal = self._seal or type(value)
            for part in gc.get_referents(value):
                self._visit(part)
        if kinds.package_of(type(value)) != "lanewise":
            self._rewrite_attributes(value)

    def _rewrite_attributes(self, value: object) -> None:
        self._visit(kinds.own_attributes(value))
        for cls in type(value).__mro__:
            if "__slots__" not in vars(cls):
                continue
            for name, member in vars(cls).items():
                if isinstance(member, MemberDescriptorType):
                    self._mend(Attribute(value, name))
