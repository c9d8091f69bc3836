"""Which objects the expressions of a user's function may name. It runs none of the user's code."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
from collections.abc import Collection, Iterable, Mapping
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, MethodType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lanewise import _core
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
from lanewise._values.references import is_library, package_in, reachable

_DATA = (tuple, dict, int, float, str, np.ndarray, np.generic, _core.Tensor)
_LEAST_DATA = 256
_data_sets: dict[int, int] = {}
_NO_ATTRIBUTES: Mapping[str, Any] = MappingProxyType({})
Binding: TypeAlias = "tuple[Scope, list[list[str]]]"
"""The scope of a call, and for each argument the parameters that may take it."""


class Getter(NamedTuple):
    """A property, or an item that `__getitem__` computes."""

    method: MethodType


def has_elements(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") and not issubclass(type(value), np.generic)


def members_of(holder: Any) -> list[Any]:
    """Of a data set, only the first. It is known by its length, so that no step walks it again."""
    if type(holder) not in (list, tuple, dict) or len(holder) < _LEAST_DATA:
        return gc.get_referents(holder)
    if _data_sets.get(id(holder)) != len(holder):
        level = [holder]
        for _ in range(4):
            level = gc.get_referents(*level)
            if not all(issubclass(kind, _DATA) for kind in set(map(type, level))):
                return gc.get_referents(holder)
            level = [each for each in level if type(each) in (tuple, dict)]
        if len(_data_sets) >= _LEAST_DATA:
            _data_sets.clear()
        _data_sets[id(holder)] = len(holder)
    return [next(iter(holder.values() if type(holder) is dict else holder))]


def within(roots: Iterable[object], through_code: bool = False) -> list[Any]:
    return reachable(roots, through_code, members_of)


def parameters_of(code: CodeType) -> tuple[str, ...]:
    stars = (code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars]


def own_attributes(owner: object) -> Mapping[str, Any]:
    if type(owner).__dictoffset__ and not issubclass(type(owner), type):
        with contextlib.suppress(AttributeError):
            return object.__getattribute__(owner, "__dict__")  # type: ignore[no-any-return]
    return _NO_ATTRIBUTES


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
        if type(value) is Getter or (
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


@dataclasses.dataclass(eq=False)
class Scope:
    """A function that is running, or one that a statement calls."""

    code: CodeType
    locals: Mapping[str, Any]
    globals: Mapping[str, Any]
    known: dict[object, list[Any]]
    """Candidates that have been found, in any scope."""
    since: int = 0
    """What comes before this position had run when the first number was taken."""
    under_way: int | None = None
    """The position of a call that was running then, and whose own frame is followed."""
    caller: Scope | None = None
    open_arguments: dict[str, Value] = dataclasses.field(default_factory=dict)
    """The caller's expressions for the parameters that have no one value."""

    @functools.cached_property
    def identity(self) -> int:
        """It is the same for calls on the same objects, whatever their numbers and arrays."""
        given = map(self.locals.get, (*parameters_of(self.code), *self.code.co_freevars))
        objects = (
            id(each) for each in given if not (type(each) in (int, float) or has_elements(each))
        )
        return hash((self.code, id(self.globals), self.since, self.under_way, *objects))

    @functools.cached_property
    def context(self) -> int:
        """It also tells apart what the open arguments come from."""
        caller = self.caller.context if self.caller and self.open_arguments else 0
        return hash((self.identity, caller, *self.open_arguments.items()))

    def walk(self, path: Path) -> list[Any]:
        """What each step of the path names now, as far as that is known."""
        name = self.code.co_varnames[0] if path[0] == SUPER and self.code.co_argcount else path[0]
        found = self.locals.get(name, MISSING)
        if found is MISSING and name not in self.code.co_varnames:
            builtins = self.globals.get("__builtins__", {})
            builtins = builtins if type(builtins) is dict else vars(builtins)
            found = self.globals.get(name, builtins.get(name, MISSING))
        after = self.locals.get("__class__") if path[0] == SUPER else None
        values = []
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
        found = self.find(path)
        is_assigned = any(self._assignments(path[: end + 1]) for end in range(len(path)))
        return not (found is MISSING or type(found) is Getter or is_assigned)

    def candidates(self, value: Value, seen: set[object] | None = None) -> list[Any]:
        """Each object in existence that the expression may give at some time, and perhaps more."""
        path = value.path
        if self.is_settled(path):
            return [self.find(path)]
        if seen is None:
            if (self.context, value) not in self.known:
                self.known[self.context, value] = self.candidates(value, set())
            return [*self.known[self.context, value], *self.walk(path)[len(path) - 1 :]]
        key = (self.identity, value if path[:1] in (COMPUTED, FRESH) else path)
        if path == FRESH or is_item(path[0]) or key in seen:
            return []
        seen.add(key)
        if len(path) > 1:
            found = select(self.candidates(value._replace(path=path[:-1]), seen), path[-1])
            if path[:-1] == FRESH:
                found += self._sources_of(value.span, seen)
        elif path == COMPUTED:
            found = self._sources_of(value.span, seen)
        elif self.caller is not None and path[0] in self.open_arguments:
            found = self.caller.candidates(self.open_arguments[path[0]], seen)
        else:
            found = self.walk(path)
        for end in range(1, len(path) + 1):
            for stored in self._assignments(path[:end]):
                if end == len(path) or stored.path == FRESH:
                    found += self.candidates(stored._replace(path=stored.path + path[end:]), seen)
        return found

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
