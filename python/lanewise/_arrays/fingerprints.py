"""A hash of all that the taint analysis can see: the running code, and which objects hold which.

It leaves out numbers, elements and addresses, so each step of a training loop has the same one.
"""

from __future__ import annotations

import collections
import dataclasses
import sys
from collections.abc import Iterable, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from lanewise import _core
from lanewise._arrays.homes import home_of, is_file, listeners_of, name_of
from lanewise._arrays.scopes import Members, Stack, has_elements, is_recorded, members_of
from lanewise._values.references import LEAVES, globals_of, is_library, package_in, parts_of

_UNORDERED = (list, tuple, set, frozenset, collections.deque)
_MOST_VERDICTS = 1 << 16
_MOST_CODES = 1 << 10

_verdicts: dict[int, bool] = {}
_codes: dict[int, CodeType] = {}  # They go by their identity, since their hash omits the bytecode.
_watched: set[int] = set()  # The routes to the objects that a number has been stored in.


@dataclasses.dataclass(eq=False, slots=True)
class _Node:
    """An object, where it was first found."""

    value: Any
    parent: _Node | None
    key: object
    """None for a member of a list or its like, whose place makes no difference."""
    route: int
    shape: int = 0
    named: int = 0
    _name: int | None = None

    @property
    def name(self) -> int:
        """Members are numbered as they are found again, so every batch of a list is the first."""
        if self._name is None:
            if self.parent is None:
                return self.route
            self.parent.named += 1
            self._name = hash((self.parent.name, self.key, self.parent.named, self.shape))
        return self._name


class Fingerprint:
    """Of one round. Each object is walked once, and goes by its name afterwards."""

    def __init__(self) -> None:
        if len(_verdicts) > _MOST_VERDICTS or len(_codes) > _MOST_CODES:
            for each in (_verdicts, _codes, _watched):
                each.clear()
        self.is_valid = True
        self._value = self._count = 0
        self._stack: Stack = ()
        self._entered: set[tuple[int, int]] = set()  # Functions whose globals have been walked.
        self._seen: dict[int, _Node] = {}
        self._wholes: list[_Node] = []  # Arrays and data sets, whose parts are not walked.
        self._watched: dict[int, _Node] = {}

    @property
    def verdict(self) -> bool | None:
        """That of an earlier round, at the same point."""
        return _verdicts.get(self._value) if self.is_valid else None

    def remember(self, verdict: bool, owners: Iterable[object]) -> None:
        """It serves only if it is known what overlaps these, in which numbers have been stored."""
        others = set(map(id, owners)).difference(self._watched)
        _watched.update(self._seen[each].route for each in others if each in self._seen)
        if self.is_valid and not others:
            _verdicts[self._value] = verdict

    def add(self, stack: Stack, *facts: object) -> None:
        if not self.is_valid:
            return
        # A frame has not moved if it still waits for the same call.
        same = 0
        for new, old in zip(reversed(stack), reversed(self._stack), strict=False):
            if new[0] is not old[0]:
                break
            same += 1
        parts: list[object] = [same, *facts]
        try:
            if not self._count:
                parts.append(self._of([*listeners_of(()), _own_stdout()], self._root(), 0))
            for frame, offset in stack[: len(stack) - max(same - 1, 0)]:
                self._count += 1
                parts += self._id_of(frame.f_code), offset
                if not is_library(package_in(frame.f_globals)):
                    parts.append(self._of_frame(frame))
        except RecursionError:
            self.is_valid = False
        self._stack, self._value = stack, hash((self._value, *parts))

    @staticmethod
    def _id_of(code: CodeType) -> int:
        return id(_codes.setdefault(id(code), code))

    def _root(self) -> _Node:
        return _Node(None, None, None, self._count)

    def _of_frame(self, frame: FrameType) -> int:
        variables, code = frame.f_locals, frame.f_code
        pairs: list[tuple[object, Any]] = (
            [] if variables is frame.f_globals else [*variables.items()]
        )
        if code.co_name == "<module>" or (id(code), id(frame.f_globals)) not in self._entered:
            self._entered.add((id(code), id(frame.f_globals)))
            pairs += enumerate(globals_of(code, frame.f_globals))
        return self._of_pairs(pairs, self._root())

    def _of_pairs(self, pairs: Iterable[tuple[object, Any]], parent: _Node) -> int:
        return hash(tuple([(key, self._of(each, parent, key)) for key, each in pairs]))

    def _of_members(self, members: Iterable[Any], parent: _Node) -> int:
        """A log grows, and its length makes no difference."""
        return hash(frozenset([self._of(each, parent, None) for each in members]))

    def _of(self, value: Any, parent: _Node, key: object) -> int:
        kind = type(value)
        if kind in LEAVES:
            return id(kind)
        if (node := self._seen.get(id(value))) is not None:
            return node.name
        if is_recorded(value):
            return 0
        node = self._seen[id(value)] = _Node(value, parent, key, hash((parent.route, key)))
        node.shape = hash((id(kind), self._shape_of(value, node), self._overlaps_of(node)))
        return node.shape

    def _shape_of(self, value: Any, node: _Node) -> object:
        kind = type(value)
        if kind is _core.hooks.tensor_class:
            return None
        if kind is Members:
            return value.kinds
        if issubclass(kind, ModuleType):
            is_own = not is_library(package_in(vars(value)))
            return self._of_pairs(_variables_of(vars(value)), node) if is_own else id(value)
        parts = parts_of(value, True, members_of)
        if kind in _UNORDERED:
            return self._of_members(parts, node)
        if issubclass(kind, dict) and parts and type(parts[-1]) is not Members:
            named = [pair for pair in dict.items(value) if type(pair[0]) is str]
            is_plain = kind is dict and len(named) == len(value)
            return self._of_pairs(named, node), is_plain or self._of_members(parts, node)
        label: object
        if kind is FunctionType:
            label = self._id_of(value.__code__)
        elif has_elements(value):
            label = is_file(value)
        else:
            label = id(value) if issubclass(kind, type) else name_of(value)
        return label, self._of_pairs(enumerate(parts), node)

    def _overlaps_of(self, node: _Node) -> object:
        """Between a watched object and a whole. The one that is found later has them."""
        found: list[object] = []
        is_whole = type(node.value) is Members or has_elements(node.value)
        if is_whole:
            found += (each.name for each in self._watched.values() if _has(node.value, each.value))
        if node.route in _watched:
            found += None, *(each.name for each in self._wholes if _has(each.value, node.value))
            self._watched[id(node.value)] = node
        if is_whole:
            self._wholes.append(node)
        return tuple(found)


def _has(whole: object, part: object) -> bool:
    if type(whole) is Members:
        return whole.has(part)
    return has_elements(part) and _core.may_overlap(whole, part)


def _variables_of(names: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [pair for pair in names.items() if not pair[0].startswith("__")]


def _own_stdout() -> object:
    return None if is_library(home_of(sys.stdout)) else sys.stdout
