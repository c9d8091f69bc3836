"""Which of the arrays that leave a fused function are computed from others that leave it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from lanewise import _core
from lanewise._values.dtypes import BY_CODE, is_floating
from lanewise._values.errors import Span

if TYPE_CHECKING:
    from lanewise._tracer.traced import Traced

_State: TypeAlias = tuple[int, int]
"""A storage, which views share, and the number of assignments into it so far."""

# All that give an array through which a gradient can reach an operand.
_OPERATIONS = """full reshape copy permute broadcast_to subscript apply astype concat take
take_along reduce mean variance matmul stored end_rule""".split()


def _holds_floats(array: _core.ArrayValue) -> bool:
    return is_floating(BY_CODE[array.dtype])


class FlowBuilder(_core.ArrayBuilder):
    """It also notes the paths that a gradient may take. Any that is in doubt counts."""

    def __init__(self, name: str, math: int, /) -> None:
        super().__init__(name, math)
        self._span = Span("", 0)
        self._open_loops = 0
        self._writes: dict[int, int] = {}
        self._floats: set[int] = set()
        self._sources: defaultdict[_State, dict[_State, Span]] = defaultdict(dict)

    def locate(self, span: Any, label: str, /) -> None:
        self._span = span
        super().locate(span, label)

    def begin_chunks(self, *arguments: Any) -> Any:
        self._open_loops += 1
        return super().begin_chunks(*arguments)

    def begin_rule(self, result: _core.ArrayValue, inputs: Any, /) -> Any:
        seed, *values = super().begin_rule(result, inputs)
        for value, source in zip(values, inputs, strict=True):
            self._connect(value, [self._state(source)])
        return [seed, *values]

    def end_chunks(self) -> None:
        self._open_loops -= 1
        super().end_chunks()

    def assign(self, target: _core.ArrayValue, value: _core.ArrayValue, /) -> None:
        super().assign(target, value)
        self._note_write(target, value)

    def scatter(
        self, target: _core.ArrayValue, axis: int, indices: Any, value: _core.ArrayValue, /
    ) -> None:
        super().scatter(target, axis, indices, value)
        self._note_write(target, value)

    def _note_write(self, target: _core.ArrayValue, value: _core.ArrayValue) -> None:
        sources = [self._state(target), self._state(value)]
        # The next chunk reads what this one writes, so a loop's states are all one.
        is_new = not self._open_loops
        self._writes[target.storage] = self._writes.get(target.storage, 0) + is_new
        self._connect(target, sources)

    def _state(self, array: _core.ArrayValue) -> _State:
        return array.storage, self._writes.get(array.storage, 0)

    def _connect(self, array: _core.ArrayValue, sources: Iterable[_State]) -> None:
        self._sources[self._state(array)].update(dict.fromkeys(sources, self._span))
        if _holds_floats(array):
            self._floats.add(array.storage)

    def _edges_behind(self, states: Iterable[_State]) -> Iterator[tuple[_State, _State, Span]]:
        """Each as its end, its source and its line."""
        pending = list(states)
        seen = set(pending)
        while pending:
            state = pending.pop()
            if state[0] not in self._floats:
                continue
            for source, span in self._sources.get(state, {}).items():
                yield state, source, span
                if source not in seen:
                    seen.add(source)
                    pending.append(source)

    def find_feeders(self, leaving: Iterable[Traced], inputs: Sequence[Traced]) -> dict[int, Span]:
        """The position of each input behind a result that feeds another, and the line that does.

        An input that the function has written counts as a result.
        """
        arrays = [each._native for each in leaving if each._argument is None]
        arrays += [each._native for each in inputs if each._native.storage in self._writes]
        results = {self._state(each) for each in arrays if _holds_floats(each)}
        if len(results) < 2:
            return {}
        feeders: dict[_State, Span] = {}
        for result in results:
            for end, source, span in self._edges_behind([result]):
                if source in results and source not in (result, end):
                    feeders.setdefault(source, span)
        positions: dict[_State, Any] = {
            (each._native.storage, 0): each._argument for each in inputs
        }
        found: dict[int, Span] = {}
        for feeder, span in feeders.items():
            behind = [feeder, *(source for _, source, _ in self._edges_behind([feeder]))]
            found |= {positions[each]: span for each in behind if each in positions}
        return found

    def find_links(
        self, results: dict[int, _core.ArrayValue], first_input: int, inputs: Sequence[Traced]
    ) -> dict[int, set[int]]:
        """By position, those that each result or written input is computed from."""
        written = {
            first_input + each._argument: each._native
            for each in inputs
            if each._argument is not None and each._native.storage in self._writes
        }
        states = {at: self._state(each) for at, each in (results | written).items()}
        links = {}
        for at, state in states.items():
            behind = {source for _, source, _ in self._edges_behind([state])} - {state}
            links[at] = {other for other in states if states[other] in behind}
        return {at: sources for at, sources in links.items() if sources}


def _listed(argument: object) -> Sequence[object]:
    return argument if isinstance(argument, list | tuple) else [argument]


def _noting(operation: Callable[..., _core.ArrayValue]) -> Callable[..., _core.ArrayValue]:
    def method(self: FlowBuilder, *arguments: Any) -> _core.ArrayValue:
        result = operation(self, *arguments)
        parts = (part for each in arguments for part in _listed(each))
        self._connect(result, [self._state(p) for p in parts if type(p) is _core.ArrayValue])
        return result

    return method


for _name in _OPERATIONS:
    setattr(FlowBuilder, _name, _noting(getattr(_core.ArrayBuilder, _name)))
