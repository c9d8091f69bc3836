"""Which objects the expressions of a user's function may name. It runs none of the user's code."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, MethodType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lanewise import _core
from lanewise._arrays.homes import home_of, listeners_of
from lanewise._arrays.statements import (
    COMPUTED,
    FRESH,
    ITEM,
    RETURNED,
    SUPER,
    Call,
    Path,
    Value,
    assignments_of,
    is_item,
    site_of,
)
from lanewise._values.missing import MISSING
from lanewise._values.references import is_library, own_attributes, package_in, reachable

_DATA = (tuple, dict, int, float, str, type, np.ndarray, np.generic, _core.Tensor)
_LEAST_DATA = 256
_DEEPEST_DATA = 4
_data_sets: dict[int, tuple[int, frozenset[type]]] = {}
Stack: TypeAlias = Sequence[tuple[FrameType, int]]
"""Frames with their offsets, the innermost first."""
Binding: TypeAlias = "tuple[Scope, list[list[str]]]"
"""The scope of a call, and for each argument the parameters that may take it."""


class Getter(NamedTuple):
    """A property, or an item that `__getitem__` computes."""

    method: MethodType


def has_elements(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") and not issubclass(type(value), np.generic)


def is_recorded(value: Any) -> bool:
    return issubclass(type(value), _core.Tensor) and _core.is_tracked(value)


def _levels_of(holder: object) -> Iterator[list[Any]]:
    level = [holder]
    while level := gc.get_referents(*level):
        yield level
        level = [each for each in level if issubclass(type(each), (tuple, dict))]


@dataclasses.dataclass(eq=False)
class Members:
    """Stands for all that a data set holds, so that a step need not walk it."""

    holder: object
    kinds: frozenset[type]

    @functools.cached_property
    def all(self) -> list[Any]:
        levels = itertools.islice(_levels_of(self.holder), _DEEPEST_DATA)
        return list(itertools.chain.from_iterable(levels))

    def has(self, value: object) -> bool:
        """Itself, or its elements. Only a kind that is known to be there is searched for."""
        if not has_elements(value):
            return type(value) in self.kinds and id(value) in map(id, self.all)
        kinds = {each for each in self.kinds if hasattr(each, "__dlpack__")}
        arrays = (each for each in self.all if type(each) in kinds) if kinds else ()
        return any(_core.may_overlap(value, each) for each in arrays)


def members_of(holder: Any) -> list[Any]:
    """Of a data set, the first and `Members`. Its kinds are kept until its length changes."""
    kind = type(holder)
    if kind is Members:
        return []
    if kind not in (list, tuple, dict):
        if kind.__module__ == "logging" and kind.__name__.endswith("Logger"):
            return listeners_of([holder])
        own_attributes(holder)  # Python may keep them in no dict until it is asked for one.
    if kind not in (list, tuple, dict) or len(holder) < _LEAST_DATA:
        return gc.get_referents(holder)
    length, kinds = _data_sets.get(id(holder), (0, frozenset()))
    if length != len(holder):
        kinds = frozenset()
        for depth, level in enumerate(_levels_of(holder)):
            kinds = kinds.union(map(type, level))
            if depth == _DEEPEST_DATA or not all(issubclass(each, _DATA) for each in kinds):
                return gc.get_referents(holder)
        if len(_data_sets) >= _LEAST_DATA:
            _data_sets.clear()
        _data_sets[id(holder)] = len(holder), kinds
    return [next(iter(holder.values() if kind is dict else holder)), Members(holder, kinds)]


def within(roots: Iterable[object], through_code: bool = False) -> list[Any]:
    return reachable(roots, through_code, members_of)


def parameters_of(code: CodeType) -> tuple[str, ...]:
    stars = (code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars]


def attribute(owner: Any, name: str, after: type | None = None) -> Any:
    """With `after`, as `super()` finds it in a method of that class."""
    is_class = issubclass(type(owner), type)
    kind, found = owner if is_class else type(owner), MISSING
    bases = kind.__mro__
    if after in bases:
        bases = bases[bases.index(after) + 1 :]
    elif name in (own := own_attributes(owner)):
        return own[name]
    elif name == "__dict__":
        return own
    for base in bases:
        if (found := base.__dict__.get(name, MISSING)) is not MISSING:
            break
    if type(found) is staticmethod:
        return found.__func__
    if type(found) is classmethod:
        return MethodType(found.__func__, kind)
    if type(found) is MemberDescriptorType and not is_class:
        with contextlib.suppress(AttributeError):
            return found.__get__(owner)
    if type(found) is property and type(found.fget) is FunctionType:
        return Getter(MethodType(found.fget, owner))
    # A class also stands for its instances to come.
    return MethodType(found, owner) if type(found) is FunctionType else found


def methods_of(owner: Any) -> dict[str, Any]:
    """Those that the user's classes give it."""
    kind = owner if issubclass(type(owner), type) else type(owner)
    names = (name for base in kind.__mro__ if not is_library(home_of(base)) for name in vars(base))
    return {name: each for name in names if type(each := attribute(owner, name)) is MethodType}


def _step(owner: Any, step: str, after: type | None = None) -> Any:
    if not is_item(step):
        return attribute(owner, step, after)
    if issubclass(type(owner), dict):
        return MISSING if step == ITEM else dict.get(owner, step[1:], MISSING)
    method = attribute(owner, "__getitem__")
    return Getter(method) if type(method) is MethodType else MISSING


def getter_of(owner: Any, step: str) -> Getter | None:
    found = _step(owner, step)
    return found if type(found) is Getter else None


def select(objects: Iterable[Any], step: str) -> list[Any]:
    """What a step may lead to, from any of them."""
    found = []
    for owner in objects:
        value = _step(owner, step)
        if type(owner) is Members:
            found.append(owner)
        elif type(value) is Getter or (
            value is MISSING and attribute(owner, "__getattr__") is not value
        ):
            found += within([owner])
        elif value is not MISSING:
            found.append(value)
        elif step == ITEM:
            found += members_of(owner)
        elif is_item(step):
            found.append(attribute(owner, "default_factory"))
    return [each for each in found if each is not MISSING]


@dataclasses.dataclass
class Findings:
    """What all scopes of one analysis share."""

    candidates: dict[object, list[Any]] = dataclasses.field(default_factory=dict)
    constructors: dict[object, tuple[type, Scope]] = dataclasses.field(default_factory=dict)
    """The calls that make objects, for which their classes stand."""


@dataclasses.dataclass(eq=False)
class Scope:
    """A function that is running, or one that a statement calls."""

    code: CodeType
    locals: Mapping[str, Any]
    globals: Mapping[str, Any]
    known: Findings
    since: int = 0
    """What comes before this position had run when the first number was taken."""
    under_way: int | None = None
    """The position of a call that was running then, and whose own frame is followed."""
    caller: Scope | None = None
    open_arguments: dict[str, Value] = dataclasses.field(default_factory=dict)
    """The caller's expressions for the parameters that have no one value."""
    _walks: dict[Path, list[Any]] = dataclasses.field(default_factory=dict)
    _settled: dict[Path, bool] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def identity(self) -> int:
        """It is the same for calls on the same objects, whatever their numbers and arrays."""
        given = map(self.locals.get, (*parameters_of(self.code), *self.code.co_freevars))
        objects = (
            id(each) for each in given if not (type(each) in (int, float) or has_elements(each))
        )
        return hash((id(self.code), id(self.globals), self.since, self.under_way, *objects))

    @functools.cached_property
    def context(self) -> int:
        """It also tells apart what the open arguments come from."""
        caller = self.caller.context if self.caller and self.open_arguments else 0
        return hash((self.identity, caller, *self.open_arguments.items()))

    def walk(self, path: Path) -> list[Any]:
        """What each step of the path names now, as far as that is known."""
        if path in self._walks:
            return self._walks[path]
        name = self.code.co_varnames[0] if path[0] == SUPER and self.code.co_argcount else path[0]
        found = self.locals.get(name, MISSING)
        if found is MISSING and name not in self.code.co_varnames:
            builtins = self.globals.get("__builtins__", {})
            builtins = builtins if type(builtins) is dict else vars(builtins)
            found = self.globals.get(name, builtins.get(name, MISSING))
        after = self.locals.get("__class__") if path[0] == SUPER else None
        values = self._walks[path] = []
        while found is not MISSING:
            values.append(found)
            if len(values) == len(path) or type(found) is Getter:
                break
            found, after = _step(found, path[len(values)], after), None
        return values

    def find(self, path: Path) -> Any:
        values = self.walk(path)
        return values[-1] if len(values) == len(path) else MISSING

    def _assignments(self, path: Path) -> list[Value]:
        stores = assignments_of(self.code).get(path, ())
        return [each for each in stores if each.span.stop >= self.since]

    def is_settled(self, path: Path) -> bool:
        """Whether it names one object, all the time that matters."""
        if path not in self._settled:
            found = self.find(path)
            self._settled[path] = not (
                found is MISSING
                or type(found) is Getter
                or any(self._assignments(path[: end + 1]) for end in range(len(path)))
            )
        return self._settled[path]

    def candidates(self, value: Value, seen: set[object] | None = None) -> list[Any]:
        """Each object in existence that the expression may give at some time, and perhaps more."""
        path = value.path
        if self.is_settled(path):
            return [self.find(path)]
        if seen is None:
            place = (self.context, value, len(self.known.constructors))
            if place not in self.known.candidates:
                self.known.candidates[place] = self.candidates(value, set())
            return [*self.known.candidates[place], *self.walk(path)[len(path) - 1 :]]
        key = (self.identity, value if path[:1] in (COMPUTED, FRESH) else path)
        if path == FRESH or is_item(path[0]) or key in seen:
            return []
        seen.add(key)
        if len(path) > 1:
            owners = self.candidates(value._replace(path=path[:-1]), seen)
            found = select(owners, path[-1])
            for kind, constructor in list(self.known.constructors.values()):
                if any(each is kind for each in owners) and path[-1] not in methods_of(kind):
                    found += constructor._given_to(path[-1], seen)
            if path[:-1] == FRESH:
                found += self._sources_of(value.span, seen)
        elif path == COMPUTED:
            found = self._sources_of(value.span, seen)
        elif self.caller is not None and path[0] in self.open_arguments:
            found = self.caller.candidates(self.open_arguments[path[0]], seen)
        else:
            found = list(self.walk(path))
        for end in range(1, len(path) + 1):
            for stored in self._assignments(path[:end]):
                if end == len(path) or stored.path == FRESH:
                    found += self.candidates(stored._replace(path=stored.path + path[end:]), seen)
        return found

    def _given_to(self, step: str, seen: set[object]) -> list[Any]:
        """In a constructor: what the new object may hold there."""
        own, *others = parameters_of(self.code)
        stored = [each._replace(path=COMPUTED) for each in self._assignments((own, step))]
        values = stored or [Value((name,), range(0)) for name in others]
        return within(each for value in values for each in self.candidates(value, seen))

    def _sources_of(self, span: range, seen: set[object]) -> list[Any]:
        """All that a computed value may be a part of."""
        statement = site_of(self.code, span.start).statement
        left, found = set(span), []
        for call in reversed(statement.calls):
            callee = self.find(call.callee.path)
            bound = self.bind(call, callee) if call.position in left else None
            if bound or callee is float or isinstance(callee, _core.ArrayFunction):
                left -= set(range(call.callee.span.start, call.position))
            if bound and issubclass(type(callee), type):
                found.append(callee)
                self.known.constructors[self.identity, call.position] = callee, bound[0]
                left |= set(range(call.callee.span.stop, call.position))
            elif bound and call.position == span.stop - 1:
                return bound[0].candidates(Value(RETURNED, span), seen)
            elif bound:
                found += bound[0].candidates(Value(RETURNED, span), seen)
                found += bound[0].candidates(Value((*RETURNED, ITEM), span), seen)
        for read in statement.reads:
            if read.position in left:
                path = read.path[:-1] if read.is_called and len(read.path) > 1 else read.path
                found += self.candidates(Value(path, range(span.start, read.position)), seen)
        return within(found)

    def inner_codes(self, names: Collection[str]) -> list[CodeType]:
        """Of the functions with these names that it defines, or that one around it does."""
        found = [c for c in self.code.co_consts if type(c) is CodeType and c.co_name in names]
        is_inner = self.caller is not None and self.code in self.caller.code.co_consts
        return found + self.caller.inner_codes(names) if self.caller and is_inner else found

    def around(self, code: CodeType) -> Scope:
        """The scope of an inner function."""
        cells = [name for name in code.co_freevars if self.is_settled((name,))]
        inner = Scope(
            code,
            {name: self.find((name,)) for name in cells},
            self.globals,
            self.known,
            caller=self,
        )
        others = set(code.co_freevars).difference(cells)
        inner.open_arguments = {name: Value((name,), range(0)) for name in others}
        return inner

    def enter(self, callee: Any) -> Scope | None:
        """The scope of a call, if it runs a function of the user's."""
        if type(callee) is Getter:
            callee = callee.method
        elif issubclass(type(callee), type):
            callee = attribute(callee, "__init__")
        elif issubclass(type(callee), _core.ArrayFunction):
            callee = attribute(callee, "__wrapped__")
        elif callable(callee) and type(callee) not in (FunctionType, MethodType):
            callee = attribute(callee, "__call__")
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is not FunctionType or is_library(package_in(function.__globals__)):
            return None
        code, defaults = function.__code__, function.__defaults__ or ()
        known = dict(zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1], strict=False))
        known |= function.__kwdefaults__ or {}
        if function is not callee:
            known |= dict.fromkeys(code.co_varnames[:1], callee.__self__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                known[name] = cell.cell_contents
        return Scope(code, known, function.__globals__, self.known, caller=self)

    def bind(self, call: Call, callee: Any) -> Binding | None:
        """None unless it runs a function of the user's."""
        scope = self.enter(callee)
        if scope is None:
            return None
        code, path = scope.code, call.callee.path
        is_plain = type(callee) is FunctionType or isinstance(callee, _core.ArrayFunction)
        is_unbound = len(path) > 1 and issubclass(type(self.find(path[:-1])), type)
        is_unbound = (
            is_unbound and type(vars(self.find(path[:-1])).get(path[-1])) is not classmethod
        )
        first = 0 if is_plain or (is_unbound and type(callee) is MethodType) else 1
        count = code.co_argcount + code.co_kwonlyargcount
        stars = parameters_of(code)[count:]
        positions = len(call.arguments) - len(call.keywords)
        names = [*(code.co_varnames[first : code.co_argcount] + ("",) * positions)[:positions]]
        known, places = dict(scope.locals), []
        for name, value in zip([*names, *call.keywords], call.arguments, strict=True):
            if call.is_starred or name not in code.co_varnames[:count]:
                places.append([*code.co_varnames[first : count * call.is_starred], *stars])
                scope.open_arguments |= dict.fromkeys(places[-1], value._replace(path=COMPUTED))
                continue
            places.append([name])
            if self.is_settled(value.path):
                known[name] = self.find(value.path)
            else:
                scope.open_arguments[name] = value
        scope.locals = {name: known[name] for name in known if name not in scope.open_arguments}
        return scope, places
