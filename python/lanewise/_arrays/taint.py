"""Taint analysis: where the numbers that `float(x)` has taken from the tape may have gone.

An expression that reads something tainted taints what it is stored in. Variables are tainted by
name, and attributes and items by their owner's identity, so aliases count. Where a number is not
followed, all that may have come from there is tainted.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lanewise import _core
from lanewise._arrays.homes import (
    CLOSED,
    SHOWING,
    home_of,
    is_file,
    is_open,
    is_open_method,
    listeners_of,
    name_of,
    wrappers_of,
)
from lanewise._arrays.scopes import (
    Binding,
    Findings,
    Getter,
    Members,
    Scope,
    Stack,
    attribute,
    getter_of,
    has_elements,
    is_recorded,
    methods_of,
    parameters_of,
    select,
    within,
)
from lanewise._arrays.statements import (
    COMPUTED,
    FRESH,
    ITEM,
    STORING_METHODS,
    Call,
    Path,
    Read,
    Statement,
    Value,
    is_item,
    site_at,
    site_of,
    statements_of,
)
from lanewise._values.missing import MISSING
from lanewise._values.references import is_library, own_attributes, package_in

# Among the tainted names, they stand for files and libraries' own state, and for everything.
_OUTSIDE, _ANYWHERE = "<outside>", "<anywhere>"
_REDIRECTED = "<redirected>"  # And this says that what is printed may be read back.

_SELECTED = "~"  # After a variable's name: it has one of the objects that others held already.
_SELECTING = ("enumerate", "zip", "reversed", "values", "items")
_STORING = STORING_METHODS | {"heappushpop", "heapreplace"}
# An operator may call any special method but these.
_NO_OPERATORS = "__init__ __post_init__ __call__ __setitem__ __setattr__".split()
_RESUMABLE = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR
_METADATA = frozenset({"shape", "ndim", "dtype"})

_Callees: TypeAlias = "list[tuple[Any, Binding | None]]"


class _Flow(NamedTuple):
    variables: set[str]
    """A name that ends in `ITEM` is that of a variable whose object has been stored into."""
    returns: bool
    positions: dict[int, set[int]]
    """The tainted ones, by their statement's start."""


class _Owner(NamedTuple):
    value: object
    steps: set[str]
    """Its tainted attributes and keys. `ITEM` stands for all that it holds."""


def _is_container(value: object) -> bool:
    return any(hasattr(type(value), name) for name in STORING_METHODS) and not is_recorded(value)


def _is_instance(value: Any) -> bool:
    """Of a class of the user's, so that whatever gets into it does so by a store that is seen."""
    made_by = attribute(value, "__init__")
    return type(made_by) is MethodType and not is_library(home_of(made_by))


def _meets(positions: Iterable[int], span: range) -> bool:
    return any(each in span for each in positions)


def _callees_of(call: Call, scope: Scope) -> _Callees:
    path, found = call.callee.path, {}
    for each in () if any(map(has_elements, scope.walk(path))) else scope.candidates(call.callee):
        if issubclass(type(each), type) and not scope.is_settled(path):
            method = attribute(each, "__call__")  # The class may stand for an instance to come.
            each = method if type(method) is MethodType else each
        if callable(each):
            parts = (each.__func__, each.__self__) if type(each) is MethodType else (each,)
            found[tuple(map(id, parts))] = each
    return [(each, None if path == COMPUTED else scope.bind(call, each)) for each in found.values()]


def _making_functions(statement: Statement) -> set[int]:
    """The positions that make its comprehensions and lambdas, whose own code is the judge."""
    spans = (call.callee.span for call in statement.calls if call.callee.path == FRESH)
    return set(statement.codes).union(*spans)


def _users_among(frames: Iterable[FrameType]) -> list[FrameType]:
    return [each for each in frames if not is_library(package_in(each.f_globals))]


def _open_to_taint(scope: Scope) -> set[str]:
    """Its parameters, but for recorded tensors and the objects that go by their identity."""
    values = {name: scope.locals.get(name) for name in parameters_of(scope.code)}
    return {name for name, each in values.items() if not (is_recorded(each) or _is_instance(each))}


class Taint:
    """Of the numbers that have been taken since the last backward pass."""

    def __init__(self, frames: Sequence[FrameType]) -> None:
        """The frames are those that are running as the first number is taken."""
        self._under_way = {frame: frame.f_lasti for frame in frames}
        self._calls_under_way = [
            (inner, outer)
            for inner, outer in itertools.pairwise(_users_among(frames))
            if not inner.f_code.co_flags & _RESUMABLE
        ]
        self._waiting: dict[tuple[tuple[FrameType, int], bool], Stack] = {}
        self._sources: dict[CodeType, set[int]] = {}  # The positions that take a number.
        self._names: set[str] = set()  # Globals, cells, and after a dot, attributes of any owner.
        self._owners: dict[int, _Owner] = {}
        self._version = 0  # It grows with all that is tainted.
        self._flows: dict[tuple[object, ...], _Flow] = {}
        self._entered: dict[tuple[object, ...], _Flow] = {}
        self._calls: dict[object, list[tuple[Call, _Callees]]] = {}
        self._carriers: dict[int, tuple[object, int, bool]] = {}
        self._data_sets: dict[int, tuple[Members, dict[int, bool]]] = {}
        self._findings = Findings()
        self._arrays: list[object] = []

    @property
    def owners(self) -> list[object]:
        return [each.value for each in self._owners.values()]

    def asleep_among(self, frames: Sequence[FrameType]) -> set[FrameType]:
        """Those that have not moved since the first number, and so have done nothing with it."""
        return {outer for inner, outer in self._calls_under_way if inner in frames}

    def add_sources(
        self, sources: Iterable[tuple[Stack, bool]], frames: Sequence[FrameType]
    ) -> None:
        """Where numbers were taken, and whether printing was redirected. The frames run now."""
        asleep, waiting, self._waiting = self.asleep_among(frames), self._waiting, {}
        for (_, has_number), stack in waiting.items():
            self._follow_outward(stack, has_number, asleep)
        for stack, is_redirected in sources:
            self._taint_names({_REDIRECTED} if is_redirected else set())
            self._follow_outward(stack, True, asleep)

    def _follow_outward(self, stack: Stack, has_number: bool, asleep: set[FrameType]) -> None:
        start, had_number = 0, has_number
        for at, (frame, offset) in enumerate(stack):
            if frame in asleep:
                self._waiting[stack[start], had_number] = stack[start:]
                return
            if is_library(home := package_in(frame.f_globals)):
                self._taint_names({_OUTSIDE} if has_number and home not in CLOSED else set())
                continue
            start, had_number = at, has_number
            position = site_at(frame.f_code, offset).position
            if has_number and position not in self._sources.setdefault(frame.f_code, set()):
                self._sources[frame.f_code].add(position)
                self._version += 1
            if has_number or self._names or self._owners:
                has_number = self._flow_of(self._scope_of(frame)).returns

    def add_cells(self, code: CodeType, names: Mapping[str, Any]) -> None:
        """Code that has run at the top level."""
        self._flow_of(Scope(code, names, names, self._findings))

    def suspect(self, changes: Iterable[tuple[object, str]]) -> None:
        """Unknown code has made them, and may have had any number that is kept."""
        if self._names or self._owners:
            self._taint_names({_OUTSIDE})
            for owner, step in changes:
                if owner is None:
                    self._taint_names({step})
                else:
                    self._hold(owner, step)

    def _scope_of(self, frame: FrameType) -> Scope:
        scope = Scope(frame.f_code, frame.f_locals, frame.f_globals, self._findings)
        if frame in self._under_way:
            site = site_at(scope.code, self._under_way[frame])
            scope.since = site.statement.earliest
            scope.under_way = None if site.statement.repeats else site.position
        return scope

    def reaches(self, frames: Sequence[FrameType], constants: set[int] | None) -> bool:
        """Whether an instruction that is running, the innermost first, may be using one.

        `constants` are the identities of the operation's floats, if it has no other constants.
        """
        asleep = self.asleep_among(frames)
        users = [each for each in _users_among(frames) if each not in asleep]
        followed = [(frame, self._scope_of(frame)) for frame in reversed(users)]
        version = None
        while version != (version := self._version):
            if not users or self._reaches_inward(followed, constants) or _ANYWHERE in self._names:
                return True
        return False

    def _reaches_inward(
        self, frames: list[tuple[FrameType, Scope]], constants: set[int] | None
    ) -> bool:
        parameters: set[str] = set()
        for depth, (frame, scope) in enumerate(frames, 1):
            if not (parameters or self._names or self._owners or scope.code in self._sources):
                continue
            site = site_at(scope.code, frame.f_lasti)
            reads = [each for each in site.statement.reads if each.position in site.operands]
            positions = set(
                self._flow_of(scope, parameters).positions.get(site.statement.start, ())
            )
            for read in reads:
                values = scope.walk(read.path)
                if any(map(is_recorded, values)):
                    positions.discard(read.position)
                elif self._is_held(values, read.path):
                    positions.add(read.position)
            call = next((c for c in site.statement.calls if c.position == site.position), None)
            bound = scope.bind(call, scope.find(call.callee.path)) if call else None
            parameters = set()
            if depth < len(frames):  # The inner frame is the judge.
                inner = frames[depth][1]
                if call and bound and bound[0].code is inner.code:
                    parameters = self._tainted_parameters(call, bound, positions)
                elif _meets(positions - _making_functions(site.statement), site.operands):
                    parameters = _open_to_taint(inner)
                parameters -= {
                    name for name in parameters if ITEM in self._steps_of(inner.find((name,)))
                }
            elif _meets(positions, site.operands):
                # In `loss_of(x) * scale`, what the call gave is no constant if `scale` is the one.
                clean = {id(scope.find(r.path)) for r in reads if r.position not in positions}
                if call or constants is None or not constants <= clean:
                    return True
            elif call and call.position in positions:
                return True  # A fused function, whose Python does not run.
        return False

    @staticmethod
    def _tainted_parameters(call: Call, bound: Binding, positions: set[int]) -> set[str]:
        pairs = zip(bound[1], call.arguments, strict=True)
        found = {name for names, each in pairs if _meets(positions, each.span) for name in names}
        if _meets(positions, call.callee.span):
            found |= set(parameters_of(bound[0].code)).difference(*bound[1])
        return found

    def _flow_of(self, scope: Scope, parameters: Collection[str] = ()) -> _Flow:
        call = (scope.identity, frozenset(parameters))
        if call in self._entered:  # It calls itself, and so may give back whatever it is given.
            return _Flow(set(), bool(parameters or self._entered[call].returns), {})
        key = (scope.context, len(scope.locals), *call)
        if (flow := self._flows.get((self._state, key))) is None:
            if len(self._entered) > sys.getrecursionlimit() // 16:
                self._taint_names({_ANYWHERE})
                return _Flow(set(), True, {})
            try:
                flow = self._spread(scope, set(parameters), call)
            finally:
                self._entered.pop(call, None)
            self._flows[self._state, key] = flow
        return flow

    @property
    def _state(self) -> int:
        return self._version + len(self._findings.constructors)

    def _spread(self, scope: Scope, variables: set[str], key: tuple[object, ...]) -> _Flow:
        self._taint_names({_REDIRECTED} if "redirect_stdout" in scope.code.co_names else set())
        flow, state = _Flow(variables, False, {}), None
        while state != (state := (self._state, len(variables), flow.returns)):
            self._entered[key] = flow
            self._taint_names(variables.intersection(scope.code.co_cellvars))
            for statement in statements_of(scope.code):
                if statement.end <= scope.since:
                    continue
                positions = self._follow(statement, scope, variables)
                if positions:
                    flow.positions[statement.start] = positions
                    flow = flow._replace(returns=flow.returns or statement.returns)
        return flow

    def _follow(self, statement: Statement, scope: Scope, variables: set[str]) -> set[int]:
        """Gives its tainted positions."""
        key = (scope.context, len(scope.locals), statement, len(self._findings.constructors))
        if (calls := self._calls.get(key)) is None:
            calls = self._calls[key] = [
                (call, _callees_of(call, scope)) for call in statement.calls
            ]
        handed = _making_functions(statement).union(*(self._handed(*each, scope) for each in calls))
        sources = self._sources.get(scope.code, ())
        positions = {each for each in sources if statement.start <= each < statement.end}
        for read in statement.reads:
            if self._is_tainted(read, scope, variables, read.position not in handed):
                positions.add(read.position)
        span = range(statement.start, statement.end)
        for position, code in statement.codes.items():
            around = (call for call in statement.calls if position in call.callee.span)
            given = next((each.span for call in around for each in call.arguments), span)
            if self._call_back(scope.around(code), span, _meets(positions, given)):
                positions.add(position)
        for call, callees in calls:
            self._follow_call(call, callees, statement, scope, variables, positions)
        for operand, other in statement.operands:
            if _meets(positions, other):
                self._follow_operators(operand, span, scope)
                if is_open(owner := scope.find(operand.path)):
                    self._hold(owner, ITEM)
                    self._taint_names({_OUTSIDE})
        for store in statement.stores:
            if not _meets(positions, store.span):
                continue
            *path, step = store.target.path
            if path:
                self._store_in(store.target._replace(path=tuple(path)), step, scope, variables)
                continue
            if self._only_selects(store.span, scope, variables, positions):
                step += _SELECTED
            if store.is_local:
                variables.add(step)
            else:
                self._taint_names({step})
        return positions

    def _follow_operators(self, operand: Value, span: range, scope: Scope) -> None:
        """For an operand that meets a number."""
        for owner in scope.candidates(operand):
            for name, method in methods_of(owner).items():
                if name.startswith("__") and name not in _NO_OPERATORS:
                    self._call_back(scope.enter(method), span)

    def _only_selects(
        self, span: range, scope: Scope, variables: set[str], positions: set[int]
    ) -> bool:
        """Whether it makes nothing of what is tainted, but picks among objects that hold some."""
        statement, tainted = site_of(scope.code, span.start).statement, positions.intersection(span)
        reads = [each for each in statement.reads if each.position in tainted]
        return (
            all(c.callee.path[-1] in _SELECTING for c in statement.calls if c.position in span)
            and tainted == {each.position for each in reads}
            and not any(self._is_tainted(each, scope, variables, False) for each in reads)
        )

    def _handed(self, call: Call, callees: _Callees, scope: Scope) -> set[int]:
        """The positions of the objects that the user's function gets, and so judges for itself."""
        others = [each for each, bound in callees if not bound]
        if len(others) == len(callees) or any(self._is_carrier(each, scope) for each in others):
            return set()
        return {each.span.stop - 1 for each in (call.callee, *(() if others else call.arguments))}

    def _follow_call(
        self,
        call: Call,
        callees: _Callees,
        statement: Statement,
        scope: Scope,
        variables: set[str],
        positions: set[int],
    ) -> None:
        for callee, bound in callees:
            if bound is None or call.position == scope.under_way:
                continue
            flow = self._flow_of(bound[0], self._tainted_parameters(call, bound, positions))
            if flow.returns and not issubclass(type(callee), type):
                positions.add(call.position)
            for names, value in zip(bound[1], call.arguments, strict=True):
                if any(name + ITEM in flow.variables for name in names):
                    self._taint_variable(value, scope, variables)
        if call.callee.path != FRESH and not (callees and all(bound for _, bound in callees)):
            found = [each for each, _ in callees]
            self._follow_callbacks(call, found, statement, scope, positions)
            if _meets(positions, range(call.callee.span.stop, call.position + 1)):
                self._follow_library(call, found, scope, variables, positions)
            elif _meets(positions, call.callee.span) and is_open_method(call.callee.path[-1]):
                self._taint_names({_OUTSIDE})

    # Reads.

    def _steps_of(self, value: object) -> set[str]:
        if type(value) is Members:
            return self._steps_within(value)
        if self._arrays and has_elements(value):
            return {ITEM for each in self._arrays if _core.may_overlap(value, each)}
        owner = self._owners.get(id(value))
        return owner.steps if owner else set()

    def _steps_within(self, members: Members) -> set[str]:
        members, has = self._data_sets.setdefault(id(members.holder), (members, {}))
        for key in self._owners.keys() - has.keys():
            has[key] = members.has(self._owners[key].value)
        return set().union(*(self._owners[key].steps for key in has if has[key]))

    def _has_step(self, owner: Any, step: str) -> bool:
        if type(owner) is ModuleType:
            return step in self._names
        steps = self._steps_of(owner)
        return (
            not steps.isdisjoint((step, ITEM))
            or (step == ITEM and any(map(is_item, steps)))
            or any(step in self._steps_of(base) for base in type(owner).__mro__)
            or not self._steps_of(own_attributes(owner)).isdisjoint((f"[{step}", ITEM))
        )

    def _is_held(self, values: list[Any], path: Path) -> bool:
        return _METADATA.isdisjoint(path[1:]) and any(map(self._has_step, values, path[1:]))

    def _is_tainted(self, read: Read, scope: Scope, variables: set[str], is_whole: bool) -> bool:
        """If it `is_whole`, all that the value holds may be read."""
        path, values = read.path, scope.walk(read.path)
        if not _METADATA.isdisjoint(path[1:]):
            return False
        if any(f".{step}" in self._names for step in path[1 : len(path) - read.is_called]):
            return True
        is_shared = path[0] not in scope.code.co_varnames or path[0] in scope.code.co_cellvars
        is_named, is_selected = (
            name in variables or (is_shared and name in self._names)
            for name in (path[0], path[0] + _SELECTED)
        )
        goes_by_identity = _is_instance(values[0]) if values else read.is_called and not is_whole
        if is_named or (is_selected and not goes_by_identity):
            return True
        if not (self._owners or self._names):
            return False
        if _OUTSIDE in self._names:
            last = [each for each in values if type(each) is not Getter][-1 - read.is_called :]
            modules = (each for each in values if type(each) is ModuleType)
            if any(is_open(each, path[-1]) for each in (*last, *modules)):
                return True
        objects = scope.candidates(Value(path[:1], range(0))) if is_selected else values[:1]
        for at, step in enumerate(path[1:], 2):
            if len(objects) > 1 and not is_item(step):
                objects = [
                    o for o in objects if _is_instance(o) or attribute(o, step) is not MISSING
                ]
            if any(self._has_step(each, step) for each in objects):
                return True
            if read.is_called and at == len(path) and not is_item(step):
                break  # The method may read all of its object.
            getters = [scope.enter(getter) for each in objects if (getter := getter_of(each, step))]
            if any(each and self._flow_of(each).returns for each in getters):
                return True
            if at == len(path) and all(getters):
                objects = [each for each in objects if not getter_of(each, step)]
            objects = select(objects, step)
        return is_whole and any(self._is_carrier(each, scope) for each in objects)

    def _is_carrier(self, value: object, scope: Scope) -> bool:
        """Whether a number can be got from it, by any way."""
        _, version, is_carrier = self._carriers.get(id(value), (None, None, False))
        if version == self._version or is_carrier:
            return is_carrier
        self._carriers[id(value)] = value, self._version, False
        for each in within([value], through_code=True):
            callee = scope.enter(each) if type(each) is FunctionType else None
            is_carrier = bool(
                self._steps_of(each)
                or (callee and self._flow_of(callee).returns)
                or (_OUTSIDE in self._names and is_file(each))
            )
            if is_carrier:
                self._carriers[id(value)] = value, self._version, True
                break
        return is_carrier

    # Stores.

    def _store_in(self, target: Value, step: str, scope: Scope, variables: set[str]) -> None:
        if type(now := scope.find(target.path)) in (int, float) or is_recorded(now):
            return
        reads = site_of(scope.code, target.span.start).statement.reads
        if any(each.path == ("globals",) and each.position in target.span for each in reads):
            self._taint_names({_ANYWHERE})
        if is_item(step):
            self._taint_variable(target, scope, variables)
        elif not scope.is_settled(target.path):
            self._taint_names({f".{step}"})
        owners = scope.candidates(target)
        for members in [each for each in owners if type(each) is Members]:
            owners += (each for each in members.all if isinstance(each, dict) or has_elements(each))
        for owner in owners:
            setter = attribute(owner, "__setitem__" if is_item(step) else "__setattr__")
            self._call_back(scope.enter(setter), target.span)
            for base in type(owner).__mro__:
                if type(found := vars(base).get(step)) is property and found.fset:
                    self._call_back(scope.enter(MethodType(found.fset, owner)), target.span)
                elif type(found) is not MemberDescriptorType and hasattr(type(found), "__set__"):
                    self._taint_names({_ANYWHERE})
            if is_open(owner):
                self._taint_names({_OUTSIDE})
            if type(owner) is ModuleType:
                self._taint_names({step})
            elif not is_item(step) or issubclass(type(owner), dict):
                self._hold(owner, step)
            elif _is_container(owner) or _is_instance(owner) or is_open(owner):
                self._hold(owner, ITEM)

    def _taint_variable(self, target: Value, scope: Scope, variables: set[str]) -> None:
        """A container that has yet to be made has no identity, and so goes by the way to it."""
        path, values = target.path, scope.walk(target.path)
        attributes = [name for name in path[max(len(values), 1) :] if not is_item(name)]
        if attributes:
            self._taint_names({f".{attributes[-1]}"})
        elif not values and path[:1] not in (COMPUTED, FRESH) and not is_item(path[0]):
            variables.update((path[0], path[0] + ITEM))
            self._taint_names({path[0]}.difference(scope.code.co_varnames))
        elif values and len(values) < len(path):
            self._hold(values[-1], path[len(values)])

    def _call_back(self, callee: Scope | None, span: range, is_given: bool = True) -> bool:
        """Unseen code calls it with anything that the span names. Says if it returns a number."""
        if callee is None:
            return False
        unknown = (name for name in parameters_of(callee.code) if name not in callee.locals)
        callee.open_arguments |= dict.fromkeys(unknown, Value(COMPUTED, span))
        return self._flow_of(callee, _open_to_taint(callee) if is_given else ()).returns

    def _follow_callbacks(
        self,
        call: Call,
        callees: list[Any],
        statement: Statement,
        scope: Scope,
        positions: set[int],
    ) -> None:
        """The user's functions that the call is given or wraps, and those yet to be made."""
        span = range(statement.start, call.position)
        is_given = _meets(positions, range(call.callee.span.start, call.position + 1))
        given = [scope.find(value.path) for value in call.arguments]
        given += callees if call.callee.path == COMPUTED else ()
        for each, value in zip(given, call.arguments, strict=False):
            if is_given and type(each) is MethodDescriptorType:
                self._hold(scope.find(value.path[:-1]), ITEM)
            if is_given and not _meets(positions, value.span):
                self._follow_operators(value, span, scope)
        wrapped = within(wrappers_of(callees)) if is_given else []
        for each in (*given, *wrapped) if is_given or self._names or self._owners else ():
            self._follow_callback(each, span, scope, is_given)
        for code in scope.inner_codes((call.callee.path[-1], "<lambda>")) if is_given else ():
            if not callees:
                self._call_back(scope.around(code), span)

    def _follow_callback(self, value: Any, span: range, scope: Scope, is_given: bool) -> None:
        if is_given and type(value) is BuiltinMethodType and _is_container(value.__self__):
            self._hold(value.__self__, ITEM)
        elif callable(value):
            self._call_back(scope.enter(value), span, is_given)

    def _follow_listeners(self, listeners: Iterable[Any], span: range, scope: Scope) -> None:
        """A library may store a number in each, or give it to any of its methods."""
        for each in listeners:
            methods = (method for name, method in methods_of(each).items() if name != "__init__")
            for callee in (each, attribute(each, "write"), *methods):
                self._follow_callback(callee, span, scope, True)
            if is_library(home_of(each)) and _is_container(each):
                for holder in filter(_is_container, (each, *own_attributes(each).values())):
                    self._hold(holder, ITEM)

    def _follow_library(
        self, call: Call, callees: list[Any], scope: Scope, variables: set[str], positions: set[int]
    ) -> None:
        """For a call that is given a number, and that may run other code than the user's."""
        path, name = call.callee.path, call.callee.path[-1]
        owner = call.callee._replace(path=path[:-1])
        owners = scope.candidates(owner) if len(path) > 1 else []
        homes = set(map(home_of, [*callees, *owners]))
        is_storing = any(name_of(each) in _STORING for each in callees) or name in _STORING
        may_keep = any(is_open(each, name) for each in (*callees, *owners))
        may_keep |= not (homes or is_storing or is_item(path[0]))
        is_print = any(each is print for each in callees)
        if may_keep or (is_print and ("file" in call.keywords or _REDIRECTED in self._names)):
            self._taint_names({_OUTSIDE})
        span = range(call.callee.span.start, call.position)
        if "logging" in homes:
            self._follow_listeners(listeners_of(owners), span, scope)
        if is_print:
            keywords = dict(zip(call.keywords[::-1], call.arguments[::-1], strict=False))
            files = scope.candidates(keywords["file"]) if "file" in keywords else [sys.stdout]
            self._follow_listeners([attribute(each, "write") for each in files], span, scope)
        if "tqdm" in homes:
            self._taint_names({".postfix", ".desc", ".format_dict"})
        if callees and all(each is print or home_of(each) in SHOWING for each in callees):
            return
        if path == ("setattr",) and len(call.arguments) == 3:
            key = call.arguments[1].path[0]
            self._store_in(call.arguments[0], key[1:] if is_item(key) else ITEM, scope, variables)
            return
        if any(type(each) is GeneratorType for each in owners):
            self._taint_names({_ANYWHERE})

        has_out = "out" in call.keywords or any(
            type(each) is np.ufunc and len(call.arguments) > each.nin for each in callees
        )
        holders = within(wrappers_of(callees))
        if is_storing or call.is_discarded:
            holders += (each.__self__ for each in callees if type(each) is BuiltinMethodType)
        for each in filter(_is_container, holders):
            self._hold(each, ITEM)
        if not (may_keep or has_out or is_storing or call.is_discarded):
            return
        is_method = (
            len(path) > 1 and not is_item(name) and type(scope.find(owner.path)) is not ModuleType
        )
        others = [each for each in call.arguments if not _meets(positions, each.span)]
        targets = others if may_keep or has_out or not is_method else []
        if is_method and set(map(type, callees)) != {BuiltinMethodType}:
            targets = [owner, *targets]
        for target in targets:
            if target.path != COMPUTED or target is owner:
                self._store_in(target, ITEM, scope, variables)

    def _taint_names(self, names: set[str]) -> None:
        self._version += len(names - self._names)
        self._names |= names

    def _hold(self, value: object, step: str) -> None:
        if value is MISSING or type(value) is Members:
            return
        if step in (steps := self._owners.setdefault(id(value), _Owner(value, set())).steps):
            return
        steps.add(step)
        self._arrays += [value] if has_elements(value) else []
        self._version += 1
