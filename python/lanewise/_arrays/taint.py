"""Taint analysis: where the numbers that `float(x)` has taken from the tape may have gone.

An expression that reads something tainted taints what it is stored in, in whatever order the
statements run. Variables are tainted by name, and attributes and items by their owner's identity,
so aliases count.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from lanewise import _core
from lanewise._arrays.statements import (
    COMPUTED,
    ITEM,
    STORING_METHODS,
    SUPER,
    Call,
    Path,
    Read,
    Statement,
    Store,
    is_item,
    site_at,
    statements_of,
)

_UNKNOWN = object()
_MAX_DEPTH = 6
_MOST_FLOWS = 1024
_MOST_MEMBERS = 64
_NESTING = (list, tuple, dict, collections.defaultdict, collections.OrderedDict)
# These store in their first argument.
_STORING_FUNCTIONS = frozenset("heappush heappushpop heapreplace insort copyto put setitem".split())
_METADATA = frozenset({"shape", "ndim", "dtype"})


class _Scope(NamedTuple):
    """A function that is running, or one that a statement calls."""

    code: CodeType
    locals: Mapping[str, Any]
    globals: Mapping[str, Any]
    callers: tuple[CodeType, ...] = ()
    is_probe: bool = False
    """Whether it is entered only to see what it returns. A source's own frame shows its stores."""

    def walk(self, path: Path) -> list[Any]:
        """What each step of the path names now, as far as that is known. It runs no code."""
        name = self.code.co_varnames[0] if path[0] == SUPER and self.code.co_argcount else path[0]
        found = self.locals.get(name, _UNKNOWN)
        if found is _UNKNOWN and name not in self.code.co_varnames:
            found = self.globals.get(name, _UNKNOWN)
        after = self.locals.get("__class__") if path[0] == SUPER else None
        values = []
        while found is not _UNKNOWN:
            values.append(found)
            if len(values) == len(path):
                break
            step = path[len(values)]
            found = _item(found, step) if is_item(step) else _attribute(found, step, after)
            after = None
        return values

    def find(self, path: Path) -> Any:
        values = self.walk(path)
        return values[-1] if len(values) == len(path) else _UNKNOWN


class _Getter(NamedTuple):
    """A property, or an item that `__getitem__` computes."""

    method: MethodType


class _Flow(NamedTuple):
    variables: set[str]
    returns: bool


class _Owner(NamedTuple):
    value: object
    steps: set[str]
    """Its tainted attributes and keys. `ITEM` stands for all that it holds."""


# By all that was tainted, a function and its arguments: its flow, and the names tainted after it.
# Each step of a training loop asks the same, so this outlives a backward pass. It holds no data.
_flows: dict[tuple[object, ...], tuple[_Flow, set[str]]] = {}


def _attribute(owner: Any, name: str, after: type | None = None) -> Any:
    """With `after`, as `super()` finds it in a method of that class."""
    is_class = issubclass(type(owner), type)
    kind, found = owner if is_class else type(owner), _UNKNOWN
    bases = kind.__mro__
    if after in bases:
        bases = bases[bases.index(after) + 1 :]
    elif not is_class and kind.__dictoffset__:
        with contextlib.suppress(AttributeError):
            if name in (own := object.__getattribute__(owner, "__dict__")):
                return own[name]
    for base in bases:
        if (found := base.__dict__.get(name, _UNKNOWN)) is not _UNKNOWN:
            break
    if type(found) is staticmethod:
        return found.__func__
    if type(found) is classmethod:
        return MethodType(found.__func__, kind)
    if is_class:
        return found
    if type(found) is MemberDescriptorType:
        with contextlib.suppress(AttributeError):
            return found.__get__(owner)
    if type(found) is property and type(found.fget) is FunctionType:
        return _Getter(MethodType(found.fget, owner))
    return MethodType(found, owner) if type(found) is FunctionType else found


def _item(owner: Any, step: str) -> Any:
    if issubclass(type(owner), dict):
        return _UNKNOWN if step == ITEM else dict.get(owner, step[1:], _UNKNOWN)
    method = _attribute(owner, "__getitem__")
    return _Getter(method) if type(method) is MethodType else _UNKNOWN


def _members(value: Any) -> list[Any]:
    """The first of those that nested containers hold, the outer ones first."""
    found = [value]
    for each in found:
        if type(each) in _NESTING:
            members = each.values() if isinstance(each, dict) else each
            found += itertools.islice(members, _MOST_MEMBERS - len(found))
    return found


def _is_container(value: object) -> bool:
    return any(hasattr(type(value), name) for name in STORING_METHODS)


def _is_recorded(value: Any) -> bool:
    return issubclass(type(value), _core.Tensor) and _core.is_tracked(value)


def _package_of(names: Mapping[str, Any]) -> str:
    return str(names.get("__name__")).partition(".")[0]


def _meets(positions: Iterable[int], span: range) -> bool:
    return any(each in span for each in positions)


def _tainted_parameters(
    call: Call, code: CodeType, names: list[str], positions: set[int]
) -> set[str]:
    pairs = zip(names, call.arguments, strict=True)
    tainted = {name for name, value in pairs if _meets(positions, value.span)}
    if tainted and call.is_starred:
        return set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 2]) - {"self"}
    if not tainted <= set(code.co_varnames):  # They go to *arguments or **keywords.
        tainted.update(code.co_varnames[code.co_argcount + code.co_kwonlyargcount :][:2])
    return tainted


class Taint:
    """Of the numbers that have been taken since the last backward pass."""

    def __init__(self) -> None:
        self._sources: dict[CodeType, set[int]] = {}  # The positions that take one.
        self._packages: set[str] = set()
        # Globals and cells, and after a dot the attributes whose owner is unknown.
        self._names: set[str] = set()
        self._owners: dict[int, _Owner] = {}
        self._steps: set[str] = set()  # Of the paths that have been stored to.
        self._digest = 0  # Of all that is tainted.
        self._changes = 0  # To the owners.
        self._live_owners = 0

    def add_source(self, frames: Iterable[FrameType]) -> None:
        """The first frame is taking a number now, and may return it to the next."""
        if len(self._owners) > 2 * self._live_owners:
            self._drop_unused_owners()
        for frame in frames:
            code = frame.f_code
            positions = self._sources.setdefault(code, set())
            position = site_at(code, frame.f_lasti).position
            self._note_change([] if position in positions else [(code, position)])
            positions.add(position)
            self._packages.add(_package_of(frame.f_globals))
            # The frame may have ended by the next operation, so what it stores is found now.
            scope = _Scope(code, frame.f_locals, frame.f_globals)
            if not self._spread(scope, set(), is_quick=True).returns:
                break

    def reaches(self, frames: Sequence[FrameType], constants: set[int] | None) -> bool:
        """Whether an instruction that is running, the innermost first, may be using one.

        `constants` are the identities of the operation's floats, if it has no other constants.
        """
        followed = [
            (frame, _Scope(frame.f_code, frame.f_locals, frame.f_globals))
            for frame in reversed(frames)
            if frame.f_code in self._sources or self._is_users(frame.f_code, frame.f_globals)
        ]
        digest = None
        while digest != self._digest:
            digest = self._digest
            if self._reaches_inward(followed, constants):
                return True
        return False

    def _reaches_inward(
        self, frames: list[tuple[FrameType, _Scope]], constants: set[int] | None
    ) -> bool:
        parameters: set[str] = set()
        for depth, (frame, scope) in enumerate(frames, 1):
            if not (parameters or self._names or self._owners or scope.code in self._sources):
                continue
            site = site_at(scope.code, frame.f_lasti)
            variables = self._flow_of(scope, parameters).variables
            positions = self._tainted_positions(site.statement, scope, variables) - {
                read.position
                for read in site.statement.reads
                if any(map(_is_recorded, scope.walk(read.path)))
            }
            call = next((c for c in site.statement.calls if c.position == site.position), None)
            bound = self._bind(call, scope) if call else None
            inner = frames[depth][1].code if depth < len(frames) else None
            parameters = set()
            if call and inner:  # The inner frame knows a container by its identity.
                positions -= {
                    each.span.stop - 1
                    for each in call.arguments
                    if any(map(self._holds_items, _members(scope.find(each.path))))
                }
            if call and bound and bound[0].code is inner:  # Its own frame is the judge.
                parameters = _tainted_parameters(call, inner, bound[1], positions)
                if len(call.callee.path) > 1 and call.callee.path[0] in variables:
                    parameters.update(inner.co_varnames[:1])
            elif _meets(positions, site.operands):
                # In `loss_of(x) * scale`, what the call gave is no constant if `scale` is the one.
                clean = {
                    id(scope.find(read.path))
                    for read in site.statement.reads
                    if read.position in site.operands and read.position not in positions
                }
                if inner or call or constants is None or not constants <= clean:
                    return True
            elif bound and inner is None and self._flow_of(bound[0]).returns:
                return True  # A fused function, whose Python does not run.
        return False

    def _drop_unused_owners(self) -> None:
        for key, owner in list(self._owners.items()):
            if sys.getrefcount(owner.value) <= 2:
                self._owners.pop(key, None)
                self._note_change((key, step) for step in owner.steps)
        self._live_owners = len(self._owners)

    def _is_users(self, code: CodeType, names: Mapping[str, Any]) -> bool:
        package = _package_of(names)
        if package == "lanewise" or package in sys.stdlib_module_names:
            return False
        return package in self._packages or "-packages" not in code.co_filename

    def _enter(self, callee: Any, caller: _Scope) -> _Scope | None:
        """The scope of a call, if it runs a function of the user's."""
        if type(callee) is _Getter:
            callee = callee.method
        elif issubclass(type(callee), type):  # The class stands for the instance to come.
            callee = MethodType(callee.__init__, callee)
        elif issubclass(type(callee), _core.ArrayFunction):
            callee = _attribute(callee, "__wrapped__")
        elif callable(callee) and type(callee) not in (FunctionType, MethodType):
            callee = _attribute(callee, "__call__")
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is not FunctionType or len(caller.callers) == _MAX_DEPTH:
            return None
        code = function.__code__
        if code in caller.callers or not self._is_users(code, function.__globals__):
            return None
        known = {} if function is callee else dict.fromkeys(code.co_varnames[:1], callee.__self__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                known[name] = cell.cell_contents
        callers = (*caller.callers, caller.code)
        return _Scope(code, known, function.__globals__, callers, caller.is_probe)

    def _bind(self, call: Call, scope: _Scope) -> tuple[_Scope, list[str]] | None:
        """The scope of a call of the user's function, and the parameter of each argument."""
        values = scope.walk(call.callee.path)
        callee = self._enter(values[-1], scope) if len(values) == len(call.callee.path) else None
        if callee is None:
            return None
        code, count = callee.code, len(call.arguments) - len(call.keywords)
        free = [name for name in code.co_varnames[: code.co_argcount] if name not in callee.locals]
        names = [*(([] if call.is_starred else free) + [""] * count)[:count], *call.keywords]
        given = {
            name: scope.find(value.path)
            for name, value in zip(names, call.arguments, strict=True)
            if name in code.co_varnames
        }
        return callee._replace(locals={**callee.locals, **given}), names

    def _flow_of(self, scope: _Scope, parameters: Collection[str] = ()) -> _Flow:
        if scope.callers and not parameters:
            scope = scope._replace(is_probe=True)
        code, changes = scope.code, self._changes
        given = map(scope.locals.get, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        owners = (each for each in given if id(each) in self._owners or type(each).__dictoffset__)
        known_of_scope = scope.is_probe, len(scope.locals), frozenset(parameters)
        key = (self._digest, code, known_of_scope, *map(id, owners))
        if (known := _flows.get(key)) is None:
            if len(_flows) >= _MOST_FLOWS:
                _flows.clear()
            known = self._spread(scope, set(parameters)), set(self._names)
            if changes == self._changes:
                _flows[key] = known
        self._taint_names(known[1])
        return known[0]

    def _steps_of(self, value: object) -> set[str]:
        owner = self._owners.get(id(value))
        return owner.steps if owner else set()

    def _holds_items(self, value: object) -> bool:
        return any(map(is_item, self._steps_of(value)))

    def _is_tainted(self, read: Read, scope: _Scope, variables: set[str]) -> bool:
        path = read.path
        if not _METADATA.isdisjoint(path[1:]):
            return False
        if path[0] in variables:
            return True
        if path[0] in self._names and path[0] not in scope.code.co_varnames:
            return True
        steps = path[1 : len(path) - read.is_called]
        if any(f".{step}" in self._names for step in steps):
            return True
        values = scope.walk(path)
        for value, step in zip(values, path[1:], strict=False):
            if not self._steps_of(value).isdisjoint((step, ITEM)):
                return True
            if any(step in self._steps_of(base) for base in type(value).__mro__):
                return True
            if type(value) is ModuleType and step in self._names and step in steps:
                return True
        if not values:
            return False
        last, rest = values[-1], path[len(values) :]
        if type(last) is _Getter:
            callee = self._enter(last, scope)
            return callee is not None and self._flow_of(callee).returns
        if rest and rest[0] != ITEM and is_item(rest[0]) and isinstance(last, dict):
            return False
        if len(values) > 1 and read.is_called and type(values[-2]) in _NESTING and not rest:
            last = last if is_item(path[-1]) else values[-2]
        owners = map(self._owners.__getitem__, self._owners.keys() & map(id, _members(last)))
        return any(is_item(step) or step in rest for each in owners for step in each.steps)

    def _tainted_positions(
        self, statement: Statement, scope: _Scope, variables: set[str]
    ) -> set[int]:
        """A container that is handed whole to the user's function counts as what that returns."""
        found = {
            each.position for each in statement.reads if self._is_tainted(each, scope, variables)
        }
        for call in statement.calls:
            if bound := self._bind(call, scope):
                callee, names = bound
                for name, value in zip(names, call.arguments, strict=True):
                    if name in callee.locals and self._holds_items(callee.locals[name]):
                        found.discard(value.span.stop - 1)
                if self._flow_of(callee).returns:
                    found.add(call.position)
            elif call.callee.path in (("getattr",), ("vars",)) and call.arguments:
                steps = self._steps_of(scope.find(call.arguments[0].path))
                names = [value.path[0] for value in call.arguments[1:2]]
                if names and is_item(names[0]):
                    steps = steps & {names[0][1:]}
                if steps:
                    found.add(call.position)
        sources = self._sources.get(scope.code, ())
        return found.union(each for each in sources if statement.start <= each < statement.end)

    def _spread(self, scope: _Scope, variables: set[str], is_quick: bool = False) -> _Flow:
        """If it `is_quick`, it passes over the statements that name nothing tainted."""
        sources, returns, state = self._sources.get(scope.code, ()), False, None
        followed: dict[Statement, set[int]] = {}
        while state != (state := (self._digest, len(variables))):
            for statement in statements_of(scope.code):
                if (
                    is_quick
                    and statement.names.isdisjoint(variables)
                    and statement.names.isdisjoint(self._steps)
                    and not _meets(sources, range(statement.start, statement.end))
                ):
                    continue
                positions = self._tainted_positions(statement, scope, variables)
                if not positions or followed.get(statement) == positions:
                    continue
                followed[statement] = positions
                returns |= statement.returns
                for store in statement.stores:
                    if _meets(positions, store.span):
                        self._follow_store(store, scope, variables)
                for call in statement.calls:
                    # In `log.extend(map(float, losses))`, the call itself takes the numbers.
                    takes = call.position in sources and call.callee.path[-1] == "extend"
                    if any(takes or _meets(positions, each.span) for each in call.arguments):
                        self._follow_call(call, statement, scope, variables, positions)
        return _Flow(variables, returns)

    def _follow_store(self, store: Store, scope: _Scope, variables: set[str]) -> None:
        path, step = store.target[:-1], store.target[-1]
        if store.is_local:
            variables.add(step)
        elif not path:
            self._taint_names({step})
        elif is_item(step):
            self._taint_item(path, step, scope, variables)
        elif (owner := scope.find(path)) is _UNKNOWN or type(owner) is _Getter:
            self._taint_names(set() if scope.is_probe else {f".{step}"})
        elif type(owner) is ModuleType:
            self._taint_names({step})
        else:
            self._hold(owner, step)

    def _follow_call(
        self,
        call: Call,
        statement: Statement,
        scope: _Scope,
        variables: set[str],
        positions: set[int],
    ) -> None:
        """Taints what the call may store a tainted argument in."""
        path, first = call.callee.path, call.arguments[0].path
        value, stores = scope.find(path), path[-1] in STORING_METHODS
        is_method = len(path) > 1 and type(scope.find(path[:-1])) is not ModuleType
        if bound := self._bind(call, scope):
            callee, names = bound
            self._flow_of(callee, _tainted_parameters(call, callee.code, names, positions))
        elif path == ("setattr",) and len(call.arguments) == 3:
            name = call.arguments[1].path[0]
            self._hold(scope.find(first), name[1:] if is_item(name) else ITEM)
        elif type(value) is BuiltinMethodType and _is_container(value.__self__):
            self._hold(value.__self__, ITEM)
        elif path[0] == COMPUTED[0]:
            if call.is_discarded and (stores or path == COMPUTED):
                self._taint_all_named(statement, scope, call.callee.span)
        elif is_method:
            # A library's other methods, such as those of a progress bar, only show the number.
            if stores or (call.is_discarded and value is _UNKNOWN and any(map(is_item, path))):
                self._taint_item(path[:-1], ITEM, scope, variables)
        elif path[-1] in _STORING_FUNCTIONS:
            self._taint_item(first, ITEM, scope, variables)

    def _taint_all_named(self, statement: Statement, scope: _Scope, span: range) -> None:
        """For a store whose target is computed, as in `get_log().append(number)`."""
        for read in statement.reads:
            values = scope.walk(read.path) if read.position in span else []
            for value in values[::-1][: 1 + read.is_called]:
                if type(value) in (*_NESTING, set, collections.deque):
                    self._hold(value, ITEM)
                elif callee := self._enter(value, scope):
                    for each in filter(lambda each: each.returns, statements_of(callee.code)):
                        self._taint_all_named(each, callee, range(each.start, each.end))

    def _taint_item(self, path: Path, step: str, scope: _Scope, variables: set[str]) -> None:
        """If the path cannot be followed to its end, it taints the step at which that fails."""
        values = scope.walk(path)
        if values and type(values[-1]) is _Getter:
            values.pop()
        step = (*path, step)[len(values)]
        if not values:  # It has yet to be made.
            attributes = [name for name in path[1:] if not is_item(name)]
            self._taint_names({f".{name}" for name in attributes[-1:] if not scope.is_probe})
            variables.update(() if attributes else filter(None, path[:1]))
        elif not is_item(step) or issubclass(type(values[-1]), dict):
            self._hold(values[-1], step)
        elif _is_container(values[-1]) and not _is_recorded(values[-1]):
            self._hold(values[-1], ITEM)
        else:
            return
        self._steps.update(path[:1] if len(path) == 1 else path[1:])

    def _taint_names(self, names: set[str]) -> None:
        added = names - self._names
        self._note_change(added)
        self._names |= added
        self._steps.update(name.lstrip(".") for name in added)

    def _hold(self, value: object, step: str) -> None:
        if value is _UNKNOWN or step in self._steps_of(value):
            return
        self._owners.setdefault(id(value), _Owner(value, set())).steps.add(step)
        self._steps.update({step} - {ITEM})
        self._changes += 1
        self._note_change([(id(value), step)])

    def _note_change(self, items: Iterable[object]) -> None:
        for item in items:
            self._digest ^= hash((item,))
