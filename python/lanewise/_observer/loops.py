"""A `chunks` body is traced once for each size, so Python may carry nothing from chunk to chunk."""

from __future__ import annotations

import gc
from collections.abc import Callable, Container, Hashable, Iterable
from types import FunctionType, GeneratorType, ModuleType
from typing import NoReturn

from lanewise._observer import kinds
from lanewise._tracer.traced import Traced
from lanewise._values.errors import CompileError, Span
from lanewise._values.lines import find_user_line
from lanewise._values.records import Record

_PASSED_OVER = (kinds.VALUE, kinds.STAND_IN, kinds.SIZE, kinds.TENSOR)


class _Body:
    def __init__(self, older: dict[int, object]) -> None:
        self.older = older
        """The frames, and the objects of the call's own, that were there before it began."""
        self.read_first: set[Hashable] = set()
        self.has_ended = False


class _Binding(Record):
    """A variable that a body has bound."""

    body: _Body
    name: str
    span: Span
    earlier: _Binding | None
    earlier_value: object


def is_same_value(old: object, new: object) -> bool:
    return old is new or (
        isinstance(old, Traced) and isinstance(new, Traced) and old._native is new._native
    )


def _reachable(roots: Iterable[object], is_outer: Callable[[object], bool]) -> dict[int, object]:
    found: dict[int, object] = {}
    pending = list(roots)
    while pending:
        value = pending.pop()
        if id(value) in found or kinds.kind_of(value) in _PASSED_OVER or is_outer(value):
            continue
        # A generator that is running may be the one that yields the chunks.
        if type(value) is GeneratorType and value.gi_running:
            continue
        found[id(value)] = value
        is_ours = kinds.package_of(type(value)) == "lanewise"
        if type(value) is FunctionType:
            pending += (value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value))
        elif not is_ours and not issubclass(type(value), type | ModuleType):
            pending += (*gc.get_referents(value), kinds.own_attributes(value))
    return found


class Loops:
    def __init__(self, name: str, *outer: Container[int]) -> None:
        """`outer` have the ids of the objects that outlive the call."""
        self.open: list[_Body] = []
        self.bindings: dict[Hashable, _Binding] = {}
        self._name = name
        self._outer = outer

    def _is_outer(self, value: object) -> bool:
        return any(id(value) in each for each in self._outer)

    def begin_body(self, frames: Iterable[object], values: Iterable[object]) -> None:
        older = _reachable(values, self._is_outer)
        self.open.append(_Body(older | {id(frame): frame for frame in frames}))

    def end_body(self) -> None:
        body = self.open.pop()
        body.has_ended = True
        for variable in body.read_first:
            binding = self.bindings.get(variable)
            if binding is not None and binding.body.has_ended:
                self._refuse_escape(binding.name, binding.span)

    def is_older(self, value: object) -> bool:
        """Whether all the chunks of an open loop share it."""
        return bool(self.open) and (self._is_outer(value) or id(value) in self.open[-1].older)

    def load(self, variable: Hashable) -> None:
        binding = self.bindings.get(variable)
        if binding is not None and binding.body.has_ended:
            self._refuse_escape(binding.name, find_user_line())
        for body in reversed(self.open):
            if binding is not None and binding.body is body:
                break
            body.read_first.add(variable)

    def store(self, variable: Hashable, name: str, old: object, new: object) -> None:
        binding = self.bindings.get(variable)
        if not self.open:
            self.bindings.pop(variable, None)
        elif binding is not None and binding.body is self.open[-1]:
            # A comprehension puts back the variable whose name it has borrowed.
            earlier = binding.earlier
            if new is binding.earlier_value and not (earlier and earlier.body.has_ended):
                del self.bindings[variable]
                self.bindings.update({variable: earlier} if earlier else {})
        elif not is_same_value(old, new) or (binding is not None and binding.body.has_ended):
            self.bindings[variable] = _Binding(self.open[-1], name, find_user_line(), binding, old)

    def _refuse_escape(self, name: str, span: Span) -> NoReturn:
        raise CompileError(
            f"'{name}' escapes from its chunk by being bound again, but the body of a chunks loop "
            "is traced only once for each size",
            span,
            f"Make it an array before the loop, and update that in place: `{name} += x` or "
            f"`{name}[...] = {name} + x`, not `{name} = {name} + x`.",
            self._name,
        )
