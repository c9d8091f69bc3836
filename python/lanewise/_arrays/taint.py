"""Taint analysis: where the numbers that `float(x)` has taken from the tape may have gone.

A statement that reads something tainted taints what it assigns, in whatever order the statements
run. Variables and attributes are tainted by name, and containers by identity, so aliases count.
"""

from __future__ import annotations

import bisect
import collections
import contextlib
import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
)
from typing import Any, NamedTuple

from lanewise import _core
from lanewise._arrays.statements import COMPUTED, ITEM, Call, Path, Statement, statements_of

_UNKNOWN = object()
_MAX_DEPTH = 6
_MOST_FLOWS = 1024
_MOST_MEMBERS = 64
_NESTING = (list, tuple, dict)
_STORING_METHODS = "__setitem__ append appendleft extend insert add update setdefault put".split()


class _Scope(NamedTuple):
    """A function that is running, or one that a statement calls."""

    code: CodeType
    locals: Mapping[str, Any]
    globals: Mapping[str, Any]
    callers: tuple[CodeType, ...] = ()

    def find(self, path: Path) -> Any:
        """What the path names now, or the container of that if it is an item. It runs no code."""
        is_global = path[0] not in self.code.co_varnames
        found = self.locals.get(path[0], _UNKNOWN)
        if found is _UNKNOWN and is_global:
            found = self.globals.get(path[0], _UNKNOWN)
        for name in path[1:]:
            if name == ITEM or found is _UNKNOWN:
                break
            found = _attribute(found, name)
        return found


class _Property(NamedTuple):
    getter: MethodType


class _Flow(NamedTuple):
    variables: set[str]
    statements: set[Statement]

    @property
    def returns(self) -> bool:
        return any(each.returns for each in self.statements)


# By all that was tainted, a function and its arguments: its flow, and the names tainted after it.
# Each step of a training loop asks the same, so this outlives a backward pass. It holds no data.
_flows: dict[tuple[object, ...], tuple[_Flow, set[str]]] = {}


def _attribute(owner: Any, name: str) -> Any:
    kind, found = type(owner), _UNKNOWN
    if kind.__dictoffset__ and name in (own := object.__getattribute__(owner, "__dict__")):
        return own[name]
    for base in kind.__mro__:
        if (found := base.__dict__.get(name, _UNKNOWN)) is not _UNKNOWN:
            break
    if type(found) is MemberDescriptorType:
        with contextlib.suppress(AttributeError):
            return found.__get__(owner)
    if type(found) is property and type(found.fget) is FunctionType:
        return _Property(MethodType(found.fget, owner))
    return MethodType(found, owner) if type(found) is FunctionType else found


def _members(value: Any) -> list[Any]:
    """The first of those that nested containers hold, the outer ones first."""
    found = [value]
    for each in found:
        if type(each) in _NESTING:
            members = each.values() if type(each) is dict else each
            found += itertools.islice(members, _MOST_MEMBERS - len(found))
    return found


def _is_container(value: object) -> bool:
    return any(hasattr(type(value), name) for name in _STORING_METHODS)


def _is_recorded(value: Any) -> bool:
    return issubclass(type(value), _core.Tensor) and _core.is_tracked(value)


def _package_of(names: Mapping[str, Any]) -> str:
    return str(names.get("__name__")).partition(".")[0]


def _running(code: CodeType, offset: int) -> Statement:
    statements = statements_of(code)
    return statements[bisect.bisect(statements, offset, key=lambda each: each.start) - 1]


class Taint:
    """Of the numbers that have been taken since the last backward pass."""

    def __init__(self) -> None:
        # The statements that take one, each with the offset at which it first does.
        self._sources: dict[CodeType, dict[int, int]] = {}
        self._packages: set[str] = set()
        self._names: set[str] = set()
        self._containers: dict[int, object] = {}
        self._digest = 0  # Of all that is tainted.
        self._live_containers = 0

    def add_source(self, frames: Iterable[FrameType]) -> None:
        """The first frame is taking a number now, and may return it to the next."""
        if len(self._containers) > 2 * self._live_containers:
            self._drop_unused_containers()
        for frame in frames:
            code, offset = frame.f_code, frame.f_lasti
            starts = self._sources.setdefault(code, {})
            start = _running(code, offset).start
            self._note_change([] if start in starts else [(code, start)])
            starts[start] = min(offset, starts.get(start, offset))
            self._packages.add(_package_of(frame.f_globals))
            # The frame may have ended by the next operation, so what it stores is found now.
            scope = _Scope(code, frame.f_locals, frame.f_globals)
            if not self._spread(scope, set(), reads_state=False).returns:
                break

    def reaches(self, frames: Sequence[FrameType]) -> bool:
        """Whether one of the statements that are running, the innermost first, may be using one."""
        digest = None
        while digest != self._digest:
            digest = self._digest
            has_state = bool(self._names or self._containers)
            followed = [
                (frame, _Scope(frame.f_code, frame.f_locals, frame.f_globals))
                for frame in frames
                if frame.f_code in self._sources
                or (has_state and self._is_users(frame.f_code, frame.f_globals))
            ]
            flows = [self._flow_of(scope) for _, scope in followed]
        inner: set[CodeType] = set()  # A function that is running is judged by its own frame.
        for (frame, scope), flow in zip(followed, flows, strict=True):
            statement = _running(scope.code, frame.f_lasti)
            if self._sources.get(scope.code, {}).get(statement.start, sys.maxsize) < frame.f_lasti:
                return True
            for path in self._tainted_reads(statement, scope, flow.variables, reads_state=True):
                value = scope.find(path)
                callee = self._enter(value, scope)
                is_checked = callee.code in inner if callee else _is_recorded(value)
                if not is_checked:
                    return True
            inner.add(scope.code)
        return False

    def _drop_unused_containers(self) -> None:
        for key in list(self._containers):
            if sys.getrefcount(self._containers.get(key)) <= 2:
                self._containers.pop(key, None)
                self._note_change([key])
        self._live_containers = len(self._containers)

    def _is_users(self, code: CodeType, names: Mapping[str, Any]) -> bool:
        package = _package_of(names)
        if package == "lanewise" or package in sys.stdlib_module_names:
            return False
        return package in self._packages or "-packages" not in code.co_filename

    def _enter(self, callee: Any, caller: _Scope) -> _Scope | None:
        """The scope of a call, if it runs a function of the user's."""
        if type(callee) is _Property:
            callee = callee.getter
        elif issubclass(type(callee), type):
            callee = MethodType(callee.__init__, _UNKNOWN)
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
        return _Scope(code, known, function.__globals__, (*caller.callers, caller.code))

    def _bind(self, call: Call, scope: _Scope) -> tuple[_Scope, list[str]] | None:
        """The scope of a call of the user's function, and the parameter of each argument."""
        callee = self._enter(scope.find(call.callee), scope)
        if callee is None:
            return None
        code, count = callee.code, len(call.arguments) - len(call.keywords)
        free = [name for name in code.co_varnames[: code.co_argcount] if name not in callee.locals]
        names = [*(free + [""] * count)[:count], *call.keywords]
        given = dict(zip(names, map(scope.find, call.arguments), strict=False))
        return callee._replace(locals={**callee.locals, **given}), names

    def _flow_of(self, scope: _Scope) -> _Flow:
        """With no tainted argument but containers."""
        code, held = scope.code, len(self._containers)
        given = map(scope.locals.get, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        owners = (
            each for each in given if id(each) in self._containers or type(each).__dictoffset__
        )
        key = (self._digest, code, *map(id, owners))
        if (known := _flows.get(key)) is None:
            if len(_flows) >= _MOST_FLOWS:
                _flows.clear()
            known = self._spread(scope, set(), reads_state=True), set(self._names)
            if held == len(self._containers):
                _flows[key] = known
        self._taint_names(known[1])
        return known[0]

    def _is_tainted(
        self, path: Path, scope: _Scope, variables: set[str], reads_state: bool
    ) -> bool:
        if path[0] in variables:
            return True
        if len(path) == 1 and path[0] in self._names and path[0] not in scope.code.co_varnames:
            return True
        if not reads_state:
            return False
        value = scope.find(path)
        if (len(path) > 1 and f".{path[-1]}" in self._names) or id(value) in self._containers:
            return True
        if type(value) in _NESTING:
            return not self._containers.keys().isdisjoint(map(id, _members(value)))
        callee = self._enter(value, scope) if type(value) is _Property else None
        return callee is not None and self._flow_of(callee).returns

    def _tainted_reads(
        self, statement: Statement, scope: _Scope, variables: set[str], reads_state: bool
    ) -> list[Path]:
        """A container that is handed whole to the user's function counts as what that returns."""
        found = [
            each
            for each in statement.reads
            if self._is_tainted(each, scope, variables, reads_state)
        ]
        for call in statement.calls if found or reads_state else ():
            if bound := self._bind(call, scope):
                callee, names = bound
                handed = [
                    path
                    for name, path in zip(names, call.arguments, strict=False)
                    if name in callee.code.co_varnames and id(scope.find(path)) in self._containers
                ]
                for path in set(handed) & set(found):
                    found.remove(path)
                if (handed or reads_state) and self._flow_of(callee).returns:
                    found.append(call.callee)
            if reads_state and call.callee in (("getattr",), ("vars",)) and call.arguments:
                owner = scope.find(call.arguments[0])
                if any(_attribute(owner, name[1:]) is not _UNKNOWN for name in self._names):
                    found.append(call.callee)
        return found

    def _spread(self, scope: _Scope, variables: set[str], reads_state: bool) -> _Flow:
        """Unless it `reads_state`, it follows only the function's own numbers, which is quicker."""
        flow, sources = _Flow(variables, set()), self._sources.get(scope.code, {})
        while found := [
            each
            for each in statements_of(scope.code)
            if each not in flow.statements
            and (each.start in sources or self._tainted_reads(each, scope, variables, reads_state))
        ]:
            flow.statements.update(found)
            for statement in found:
                variables |= statement.variables
                self._taint_names(statement.shared)
                for path in statement.changed:
                    self._taint_container(path, scope, variables)
                for call in statement.calls:
                    self._follow_call(call, scope, variables, reads_state)
                    stores = call.callee[-1] in _STORING_METHODS or call.callee == COMPUTED
                    if call.is_discarded and stores and call.callee[:1] == COMPUTED:
                        self._taint_all_named(statement, scope)
        return flow

    def _follow_call(
        self, call: Call, scope: _Scope, variables: set[str], reads_state: bool
    ) -> None:
        """Taints what the call may store a tainted argument in."""
        is_tainted = [
            path == COMPUTED
            or (
                self._is_tainted(path, scope, variables, reads_state)
                and (ITEM in path or id(scope.find(path)) not in self._containers)
            )
            for path in call.arguments
        ]
        if not any(is_tainted):
            return
        value = scope.find(call.callee)
        if bound := self._bind(call, scope):
            callee, names = bound
            code = callee.code
            tainted = {name for name, flag in zip(names, is_tainted, strict=False) if flag}
            if not tainted <= set(code.co_varnames):  # They go to *arguments or **keywords.
                tainted.update(code.co_varnames[code.co_argcount + code.co_kwonlyargcount :][:2])
            self._spread(callee, tainted, reads_state=False)
        elif call.callee == ("setattr",):
            self._hold(scope.find(call.arguments[0]))
        elif type(value) is BuiltinMethodType and _is_container(value.__self__):
            self._hold(value.__self__)
        elif call.callee != ("print",) and (
            call.is_discarded or call.callee[-1] in _STORING_METHODS
        ):
            is_method = len(call.callee) > 1 and type(scope.find(call.callee[:-1])) is not type(sys)
            target = call.callee[:-1] if is_method else call.arguments[0]
            self._taint_container(target, scope, variables)

    def _taint_all_named(self, statement: Statement, scope: _Scope) -> None:
        """For a store whose target is computed, as in `get_log().append(number)`."""
        for value in map(scope.find, statement.reads):
            if type(value) in (*_NESTING, set, collections.deque):
                self._hold(value)
            elif callee := self._enter(value, scope):
                for each in filter(lambda each: each.returns, statements_of(callee.code)):
                    self._taint_all_named(each, callee)

    def _taint_container(self, path: Path, scope: _Scope, variables: set[str]) -> None:
        value = scope.find(path)
        if value is _UNKNOWN and path != COMPUTED:  # It has yet to be made.
            attributes = [name for name in path[1:] if name != ITEM]
            self._taint_names({f".{name}" for name in attributes[-1:]})
            variables.update(() if attributes else filter(None, path[:1]))
        elif _is_container(value) and not _is_recorded(value):
            self._hold(value)

    def _taint_names(self, names: set[str]) -> None:
        self._note_change(names - self._names)
        self._names |= names

    def _hold(self, container: object) -> None:
        if container is not _UNKNOWN and id(container) not in self._containers:
            self._containers[id(container)] = container
            self._note_change([id(container)])

    def _note_change(self, items: Iterable[object]) -> None:
        for item in items:
            self._digest ^= hash((item,))
