"""Whether a reshape is a view or a copy, which only a later assignment can show.

In the plain function that follows from strides. Where the trace knows those, it does the same.
Where it does not, the two arrays are rivals: once one is assigned into, the other is refused.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NoReturn

from lanewise import _core
from lanewise._values.errors import CompileError
from lanewise._values.records import Record

if TYPE_CHECKING:
    from lanewise._tracer.tracer import Tracer

_EQUAL = 0  # Of `array::Relation`.
_ONE = _core.Size(1)

_Question = tuple[_core.Size, _core.Size]


class _Rival(Record):
    storage: int
    operation: str
    bodies: tuple[object, ...]
    """Those that were open when it was made."""


class Aliases:
    """Arrays are known here by their storage, which views share."""

    def __init__(self, tracer: Tracer) -> None:
        self.written: set[int] = set()
        self.has_other_layouts = False
        """NumPy and PyTorch lay a result out as its operands are, and so not always in rows."""
        self.has_rivals = False
        self._tracer = tracer
        self._arguments: dict[int, bool] = {}
        self._questions: defaultdict[int, list[_Question]] = defaultdict(list)
        self._rivals: defaultdict[int, list[_Rival]] = defaultdict(list)
        self._in_rows: set[int] = set()
        self._copied: dict[int, int] = {}
        self._beaten: dict[int, str] = {}
        self._last_used: dict[int, tuple[object, ...]] = {}

    def add_argument(self, array: _core.ArrayValue, is_contiguous: bool) -> None:
        self._arguments[array.storage] = is_contiguous

    def is_argument(self, array: _core.ArrayValue) -> bool:
        """Or a view of one, or of a captured array."""
        return array.storage in self._arguments

    def note_permuted(self, source: _core.ArrayValue) -> None:
        """Results that follow may have other layouts, but the source keeps its own."""
        if self._is_in_rows(source):
            self._in_rows.add(source.storage)
        self.has_other_layouts = True

    def reshaped(self, source: _core.ArrayValue, view: _core.ArrayValue) -> _core.ArrayValue:
        """The view, or a copy of it."""
        builder = self._tracer.builder
        if self._tracer.is_in_built_in or (self._is_in_rows(source) and builder.is_run(source)):
            return view
        asked: list[_Question] = []
        is_view = self._allows_view(source, view.shape, asked)
        result = view if is_view else builder.copy(view)
        if is_view is None:
            self.make_rivals(source, result, "reshape")
        elif not is_view:
            self._copied[result.storage] = source.storage
        for storage in {source.storage, result.storage}:
            self._questions[storage] += asked
        return result

    def contiguous(self, source: _core.ArrayValue) -> _core.ArrayValue:
        """The source itself, or a copy of it."""
        builder = self._tracer.builder
        if self._tracer.is_in_built_in or (self._is_in_rows(source) and builder.is_run(source)):
            return source
        asked: list[_Question] = []
        result = builder.copy(source)
        is_merged = self._allows_view(source, (), asked)
        if is_merged is not False:
            self.make_rivals(source, result, "contiguous")
        pairs = zip(source.shape, builder.strides(source), strict=True)
        steps = [builder.example(stride) for size, stride in pairs if builder.example(size) != 1]
        if is_merged is False or (self._is_in_rows(source) and steps[-1:] not in ([], [1])):
            self._copied[result.storage] = source.storage
        for storage in (source.storage, result.storage):
            self._questions[storage] += asked
        return result

    def _is_in_rows(self, array: _core.ArrayValue) -> bool:
        """Whether what it is a view of is known to be contiguous."""
        is_known = not self.has_other_layouts or array.storage in self._in_rows
        return self._arguments.get(array.storage, is_known)

    def _allows_view(
        self, source: _core.ArrayValue, shape: Sequence[_core.Size], asked: list[_Question]
    ) -> bool | None:
        """Axes that the shape merges must follow one another in memory. None if that is unknown."""
        builder = self._tracer.builder

        def is_equal(left: _core.Size, right: _core.Size) -> bool:
            asked.append((left, right))
            return builder.example(left) == builder.example(right)

        pairs = zip(source.shape, builder.strides(source), strict=True)
        axes = [(size, stride) for size, stride in pairs if not is_equal(size, _ONE)]
        seams = list(itertools.accumulate(reversed(shape), _core.Size.mul))
        inner = _ONE
        for (size, stride), (_, outer_stride) in itertools.pairwise(reversed(axes)):
            inner = inner.mul(size)
            if any(is_equal(inner, seam) for seam in seams):
                continue
            if not self._is_in_rows(source):
                return None
            if not is_equal(outer_stride, stride.mul(size)):
                return False
        return True

    def make_rivals(self, source: _core.ArrayValue, copy: _core.ArrayValue, operation: str) -> None:
        """The plain function may give a view, where the trace has made a copy."""
        if self._tracer.is_in_built_in:
            return
        self.has_rivals = True
        bodies = tuple(self._tracer.bodies)
        for other in (source.storage, *(each.storage for each in self._rivals[source.storage])):
            self._rivals[other].append(_Rival(copy.storage, operation, bodies))
            self._rivals[copy.storage].append(_Rival(other, operation, bodies))

    def may_share(self, source: _core.ArrayValue, result: _core.ArrayValue) -> bool:
        """Whether the plain function may give a view, for the operation just traced."""
        is_rival = result.storage in self._rivals and result.storage not in self._copied
        return result.storage == source.storage or is_rival

    def refuse_unknown_sharing(self, source: _core.ArrayValue, operation: str) -> None:
        """For an array of the function's making that leaves it beside its reshape."""
        if operation != "detach" and not self._is_in_rows(source):
            self._tracer.fail(
                CompileError,
                f"an array and the result of its `{operation}` both outlive the call, and whether "
                "they share memory depends on how their library would have laid the array out",
                f"Take a copy() of what `{operation}` gives, or call it outside the function.",
            )

    def use(self, array: _core.ArrayValue) -> None:
        if array.storage in self._beaten:
            self._refuse(self._beaten[array.storage])
        self._last_used[array.storage] = tuple(self._tracer.bodies)

    def write(self, target: _core.ArrayValue) -> None:
        storage = target.storage
        self.written.add(storage)
        self._guard_answers(storage)
        for rival in self._rivals.get(storage, ()):
            # The next chunk would use it after this write.
            shared = set(self._last_used.get(rival.storage, ())) & set(self._tracer.bodies)
            if rival.storage in self._arguments or shared.difference(rival.bodies):
                self._refuse(rival.operation)
            self._beaten[rival.storage] = rival.operation

    def leave(self, storages: Collection[int]) -> None:
        """These outlive the call, so the caller can tell a copy of one of them from a view."""
        for storage in storages:
            source = self._copied.get(storage)
            if source in storages or source in self._arguments:
                self._guard_answers(storage)
            for rival in self._rivals.get(storage, ()):
                is_seen = rival.storage in storages or rival.storage in self._arguments
                if is_seen and rival.operation in ("subscript", "einsum"):
                    self._tracer.fail(
                        CompileError,
                        f"an array and the result of its `{rival.operation}` both outlive the "
                        "call, and may share memory",
                        f"Take a copy() of what `{rival.operation}` gives.",
                    )

    def _guard_answers(self, storage: int) -> None:
        builder = self._tracer.builder
        for left, right in self._questions.pop(storage, ()):
            if not builder.differs_by_chunk(left.sub(right)):
                builder.decide(_EQUAL, left, right)

    def _refuse(self, operation: str) -> NoReturn:
        self._tracer.fail(
            CompileError,
            f"an array and the result of its `{operation}` may share memory, and the function "
            "assigns into one and still needs the other",
            f"Take a copy() of what `{operation}` gives, or assign into the array itself.",
        )
