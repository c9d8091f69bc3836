"""The arrays that a launch must give back, and how the returned value is made of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from lanewise import _core
from lanewise._tracer.libraries import is_numpy_scalar, is_torch_tensor
from lanewise._tracer.sizes import Size, Symbolic
from lanewise._tracer.torch_size import TorchSize
from lanewise._tracer.traced import Traced
from lanewise._tracer.tracer import Tracer
from lanewise._tracer.views import find_views, view_of
from lanewise._values.containers import is_array, replace_parts, with_members

# The numbers of `Trace::Output::Kind`.
_RESULT, _INPUT, _VALUE, _SIZE = range(4)

Assemble: TypeAlias = Callable[[tuple[Any, ...]], Any]
"""Makes a value from all of a launch's outputs."""


def _as_scalar(result: Any) -> object:
    """In a graph it stays an array, which each run fills."""
    return result[()] if type(result) is np.ndarray and not _core.is_recording() else result


def _as_number(result: Any) -> object:
    return result if _core.is_recording() else result.item()


class Outputs:
    def __init__(self, tracer: Tracer, lists_all: bool = False) -> None:
        """`lists_all` is for a graph that must give every array, with no Python to help it."""
        self._lists_all = lists_all
        self.listed: list[tuple[int, int | _core.Size]] = []
        self.leaving: list[Traced] = []
        self._tracer = tracer
        self._results: dict[int, tuple[_core.ArrayValue, int]] = {}
        self._views: set[int] = set()

    def keep_views(self, leaving: Iterable[object]) -> None:
        """Given all that will be added, makes views of the arrays that share memory."""
        if not self._lists_all:
            arrays = (each for each in leaving if isinstance(each, Traced))
            self.leaving = [each for each in arrays if each._tracer is self._tracer]
            self._views = find_views(self._tracer.aliases, self.leaving)

    def add_number(self, value: Any) -> Assemble:
        """For sizes and run-time scalars, and for indices that are made of them."""
        if isinstance(value, Size):
            return self._list(_SIZE, value._native)
        if isinstance(value, Traced):
            return self.add(value)
        count = len(self.listed)
        parts = [self.add_number(each) for _, each in _core.list_members(value) or ()]
        if len(self.listed) == count:
            return lambda _: value
        if isinstance(value, slice):
            return lambda outputs: slice(*[each(outputs) for each in parts])
        return lambda outputs: tuple([each(outputs) for each in parts])

    def add(self, array: Any, add_whole: Callable[[Any], Assemble] | None = None) -> Assemble:
        """`add_whole` takes this method's place for an array that is no view."""
        tracer = self._tracer
        if id(array) in self._views:
            source, method, argument = array._origin
            make_source, make_argument = self.add(source, add_whole), self.add_number(argument)
            key = id(array._native)

            def make_view(outputs: tuple[Any, ...]) -> object:
                made = outputs[-1]
                if key not in made:
                    made[key] = view_of(make_source(outputs), method, make_argument(outputs))
                return made[key]

            return make_view
        if add_whole is not None:
            return add_whole(array)
        if isinstance(array, Traced) and array._tracer is tracer and array._argument is not None:
            return self._list(_INPUT, array._argument)
        value = tracer.value(array)
        # To the user, arithmetic on run-time scalars gives a Python number.
        is_number = value.weak and not tracer.is_in_built_in
        if id(value) not in self._results:
            builder = tracer.locate()
            stored = builder.full([], value, value.dtype) if is_number else value
            self._results[id(value)] = value, builder.add_result(stored)
        pick = self._list(_RESULT, self._results[id(value)][1])
        if isinstance(array, Traced) and is_numpy_scalar(array):
            return lambda outputs: _as_scalar(pick(outputs))
        return (lambda outputs: _as_number(pick(outputs))) if is_number else pick

    def results(self) -> dict[int, _core.ArrayValue]:
        """The new arrays, by their positions in `listed`."""
        return {self.listed.index((_RESULT, at)): value for value, at in self._results.values()}

    def finish(self, assemble: Assemble) -> Assemble:
        """Each view is made once in a call, since a reshape on the way to it may be a copy."""
        return (lambda outputs: assemble((*outputs, {}))) if self._views else assemble

    def _list(self, kind: int, position: int | _core.Size) -> Assemble:
        self.listed.append((kind, position))
        return operator.itemgetter(len(self.listed) - 1)

    def plan(
        self,
        returned: object,
        is_constant: Callable[[object], bool] = lambda _: False,
        parameters: Mapping[int, int] = {},
    ) -> Assemble | None:
        """Each call gets containers of its own. None if it returns its one output, or nothing.

        `parameters` gives the position of each container that was passed, by its id.
        """

        def plan_part(part: Any) -> Assemble:
            if id(part) in parameters:
                return self._list(_VALUE, parameters[id(part)])
            if isinstance(part, Symbolic | TorchSize):
                part = part._value()
            elif isinstance(part, Traced) or (is_array(part) and self._lists_all):
                return self.add(part)
            elif is_array(part) and not is_constant(part):
                if is_torch_tensor(part) or type(part) is np.ndarray:
                    return lambda _: part.clone() if is_torch_tensor(part) else part.copy()
                return self.add(part)
            members = None if is_constant(part) else _core.list_members(part)
            if members is None or (isinstance(part, tuple) and all(type(m) is int for m in part)):
                return lambda _: part
            parts = [plan_part(member) for _, member in members]  # noqa: F821
            if type(part) in (tuple, list):
                kind = type(part)
                is_flat = all(isinstance(each, operator.itemgetter) for each in parts)
                if part is returned and is_flat:
                    return kind
                return lambda outputs: kind([each(outputs) for each in parts])
            # The model keeps no stand-in, which would keep the whole trace.
            blanks = [(name, object()) for name, _ in members]
            model = with_members(part, members, [blank for _, blank in blanks])
            return lambda outputs: with_members(model, blanks, [each(outputs) for each in parts])

        if not self._tracer.is_in_built_in:
            leaving: list[object] = []
            replace_parts(
                returned,
                lambda part: isinstance(part, Traced) or is_constant(part),
                lambda part: leaving.append(part) or part,  # type: ignore[func-returns-value]
            )
            self.keep_views(leaving)
        assemble = plan_part(returned)
        del plan_part  # Its cycle would keep all that the call has read until a collection.
        is_simple = returned is None or isinstance(assemble, operator.itemgetter)
        return None if is_simple else self.finish(assemble)
