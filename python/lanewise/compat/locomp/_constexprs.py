"""Finds the integer constexprs that keep changing, such as a decoder's position."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from types import CodeType

import numpy as np

from lanewise._reader import Argument, Constant, ScalarType, Translation
from lanewise._values.errors import CompileError

# A counter shows itself by even steps. A model's few widths, or a sweep of sizes, stay constants.
_VALUES_IN_EVEN_STEPS = 4
_VALUES_OF_ANY_KIND = 10


def _integer_of(argument: Argument) -> int | None:
    value = argument.value if isinstance(argument, Constant) else None
    return int(value) if type(value) is int or isinstance(value, np.signedinteger) else None


def _keeps_changing(values: list[int]) -> bool:
    latest = values[-_VALUES_IN_EVEN_STEPS:]
    steps = {later - earlier for earlier, later in itertools.pairwise(latest)}
    is_counter = len(latest) == _VALUES_IN_EVEN_STEPS and len(steps) == 1
    return is_counter or len(values) >= _VALUES_OF_ANY_KIND


class History:
    """The values that one `def` has been launched with, however often it has been run."""

    def __init__(self) -> None:
        self.at_run_time: dict[int, range] = {}
        """For the position of a constexpr, the values of it that are now passed at run time."""
        self._values: dict[int, list[int]] = {}
        self._needed: set[int] = set()

    def note(
        self, arguments: list[Argument], read: Callable[[list[Argument]], Translation]
    ) -> None:
        """Adds to `at_run_time` the constexprs that keep changing, where the kernel allows."""
        for position, argument in enumerate(arguments):
            value = _integer_of(argument)
            if value is None or position in self._needed or position in self.at_run_time:
                continue
            values = self._values.setdefault(position, [])
            if value not in values:
                values.append(value)
            if not _keeps_changing(values):
                continue
            trial = [*arguments[:position], ScalarType(int), *arguments[position + 1 :]]
            try:
                allowed = read(trial).ints_like_constants
            except CompileError:
                allowed = range(0)
            if allowed:
                arguments = trial
                self.at_run_time[position] = allowed
            else:
                self._needed.add(position)

    def restrict(self, positions: list[int], allowed: range) -> None:
        """Other arguments reach other code, which may need more of the values as constants."""
        for position in positions:
            old = self.at_run_time[position]
            self.at_run_time[position] = range(
                max(old.start, allowed.start), min(old.stop, allowed.stop)
            )


_histories: weakref.WeakKeyDictionary[CodeType, History] = weakref.WeakKeyDictionary()


def history_of(code: CodeType) -> History:
    return _histories.get(code) or _histories.setdefault(code, History())
