"""The places outside the call that the function has written, so that each can be mended later.

If the call is refused, a place gets its old value back. If it runs, a place that holds a stand-in
gets the real array.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from types import CellType
from typing import Any

from lanewise._observer import kinds
from lanewise._observer.guards import cell_value
from lanewise._observer.kinds import MISSING


class Place:
    """A part of `holder`, whose value may be MISSING."""

    def __init__(self, holder: Any, key: Any = None) -> None:
        self.holder = holder
        self.key = key

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, holder: Any, value: Any) -> None:
        """`holder` is this place's own, or one like it."""
        raise NotImplementedError


class Entry(Place):
    def get(self) -> Any:
        return dict.get(self.holder, self.key, MISSING)

    def set(self, holder: Any, value: Any) -> None:
        base = kinds.native_base(type(holder))
        if value is MISSING:
            base.pop(holder, self.key, None)
        else:
            base.__setitem__(holder, self.key, value)


class Cell(Place):
    def get(self) -> Any:
        return cell_value(self.holder)

    def set(self, holder: CellType, value: Any) -> None:
        if value is not MISSING:
            holder.cell_contents = value
        elif cell_value(holder) is not MISSING:
            del holder.cell_contents


class Attribute(Place):
    """One that is in no dict of the holder's: a slot, or an attribute of a class."""

    def get(self) -> Any:
        if isinstance(self.holder, type):
            return self.holder.__dict__.get(self.key, MISSING)
        try:
            return object.__getattribute__(self.holder, self.key)
        except AttributeError:
            return MISSING

    def set(self, holder: Any, value: Any) -> None:
        base = kinds.native_base(type(holder))
        if value is not MISSING:
            base.__setattr__(holder, self.key, value)
        elif Attribute(holder, self.key).get() is not MISSING:
            base.__delattr__(holder, self.key)


class Run(Place):
    """The items of a list that the key, a slice, names."""

    def get(self) -> Any:
        return list.__getitem__(self.holder, self.key)

    def set(self, holder: list[Any], value: Any) -> None:
        list.__setitem__(holder, self.key, value)


class Contents(Place):
    """All of a container, as a list of its members or of a dict's pairs."""

    def get(self) -> Any:
        base = kinds.native_base(type(self.holder))
        return list((base.items if isinstance(self.holder, dict) else base.__iter__)(self.holder))

    def set(self, holder: Any, value: Any) -> None:
        base = kinds.native_base(type(holder))
        base.clear(holder)
        if isinstance(holder, dict):
            for key, member in value:
                base.__setitem__(holder, key, member)
        else:
            add = base.extend if isinstance(holder, list | collections.deque) else base.update
            add(holder, value)


class Journal:
    def __init__(self) -> None:
        self.places: list[Place] = []
        self._seen: set[object] = set()
        self._undoings: list[Callable[[], object]] = []

    def add(self, place: Place, may_undo: bool) -> None:
        """Before the write."""
        # One run to a list's end covers all that is appended later.
        key = place.key.stop if isinstance(place, Run) else place.key
        if (type(place), id(place.holder), key) in self._seen:
            return
        self._seen.add((type(place), id(place.holder), key))
        self.places.append(place)
        if may_undo:
            old = place.get()
            self.on_undo(lambda: place.set(place.holder, old))

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undoings.append(action)

    def undo(self) -> None:
        while self._undoings:
            self._undoings.pop()()

    def commit(self) -> None:
        self._undoings.clear()
