"""The arrays that a launch must give back, and how the returned value is made of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from lanewise import _core
from lanewise._arrays.containers import is_array, with_members
from lanewise._arrays.libraries import is_numpy_scalar, is_torch_tensor
from lanewise._arrays.sizes import Symbolic
from lanewise._arrays.traced import Traced
from lanewise._arrays.tracer import Tracer

# The numbers of `Trace::Output::Kind`.
_RESULT, _INPUT, _VALUE = range(3)

Assemble: TypeAlias = Callable[[tuple[Any, ...]], Any]
"""Makes a value from all of a launch's outputs."""


def _as_scalar(result: Any) -> object:
    return result[()] if type(result) is np.ndarray else result


class Outputs:
    def __init__(self, tracer: Tracer, lists_all: bool = False) -> None:
        """`lists_all` is for a graph that must give every array, with no Python to help it."""
        self._lists_all = lists_all
        self.listed: list[tuple[int, int]] = []
        self._tracer = tracer
        self._results: dict[int, tuple[object, int]] = {}

    def add(self, array: Any) -> Assemble:
        tracer = self._tracer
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
        return (lambda outputs: pick(outputs).item()) if is_number else pick

    def _list(self, kind: int, position: int) -> Assemble:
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
            if isinstance(part, Symbolic):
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
            parts = [plan_part(member) for _, member in members]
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

        assemble = plan_part(returned)
        return None if returned is None or isinstance(assemble, operator.itemgetter) else assemble
