"""Named tuples for the modules that an import or a first compilation loads.

`NamedTuple` compiles a constructor and each annotation, which takes longer than all the rest of
such a module's import.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing import NamedTuple as Record
else:

    class Record(tuple):
        """It takes its fields by position, and has `_replace`."""

        def __init_subclass__(cls) -> None:
            if Record not in cls.__bases__:
                return  # It has the fields of its base.
            cls._fields = tuple(cls.__annotations__)
            cls._defaults = tuple(vars(cls)[name] for name in cls._fields if name in vars(cls))
            for position, name in enumerate(cls._fields):
                setattr(cls, name, property(operator.itemgetter(position)))

        def __new__(cls, *values: Any) -> Record:
            missing = len(cls._fields) - len(values)
            if not 0 <= missing <= len(cls._defaults):
                raise TypeError(f"{cls.__name__} has the fields {cls._fields}")
            return tuple.__new__(cls, values + cls._defaults[-missing:] if missing else values)

        def __getnewargs__(self) -> tuple[Any, ...]:
            return tuple(self)

        def _replace(self, **changes: Any) -> Record:
            return type(self)(*map(changes.get, self._fields, self))


__all__ = ["Record"]
