"""One observed run of a user's function, from its arguments to the verdict on its trace."""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from lanewise import _core
from lanewise._observer import kinds
from lanewise._observer.guards import is_plain_key
from lanewise._observer.kinds import kind_of
from lanewise._observer.observer import Observer, call_observed
from lanewise._observer.watch import Obstacle, Watch
from lanewise._tracer import libraries
from lanewise._tracer.outputs import Assemble, Outputs
from lanewise._tracer.traced import Traced
from lanewise._tracer.tracer import Tracer
from lanewise._tracer.views import original_of
from lanewise._values.errors import CompileError, Error
from lanewise._values.lines import definition_of

# They may come from what a stand-in lacks, and so need not be the plain function's.
_DOUBTFUL_ERRORS = (Error, TypeError, AttributeError, RecursionError, MemoryError)
_ARRAYS = (kinds.TENSOR, kinds.ARRAY)
_MAX_DEPTH = 32


def _is_the_functions_own(error: Exception) -> bool:
    """Whether the plain function would have raised it too."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or kinds.package_of_frame(last.tb_frame) == "lanewise":
        return False
    is_raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return not isinstance(error, Error if is_raised else _DOUBTFUL_ERRORS)


class ObservedCall:
    def __init__(self, tracer: Tracer, function: Callable[..., Any]) -> None:
        self.watch = Watch(tracer, definition_of(function))
        self._tracer = tracer
        self._function = function
        self._observer = tracer.observer = Observer(self.watch)
        self._copies: collections.Counter[int] = collections.Counter()
        self._own_arrays: list[object] = []
        tracer.is_in_built_in = False
        self.watch.guards.mark(function)

    def note_given(self, part: object, passed: object) -> None:
        """For each part of an argument. `passed` is what takes its place, if it is a container."""
        watch = self.watch
        if passed is None and type(part) is not set:
            watch.guards.mark(part)
            return
        pairs = [(original_of(part), part if passed is None else passed)]
        pairs.append((kinds.own_attributes(pairs[0][0]), kinds.own_attributes(pairs[0][1])))
        for original, copy in pairs:
            if copy is not None:
                watch.given[id(copy)] = copy
            if copy is not original:
                watch.originals[id(copy)] = original
                self._copies[id(original)] += 1
        for key in part if isinstance(part, dict | set) else ():
            watch.guards.mark(key)

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        """A refusal stands even if the function has caught it."""
        try:
            with self._observer.observing():
                yield
        except Exception:
            if self._observer.refusal is None:
                raise
        if self._observer.refusal is not None:
            raise self._observer.refusal

    def run(
        self,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        outputs: Outputs,
        values: Sequence[object],
    ) -> Assemble | None:
        """`values` are the same arguments, one for each parameter."""
        watch, returned, raised = self.watch, None, None
        try:
            with self.observing():
                returned = call_observed(self._function, arguments, keywords)
        except Exception as error:
            parts = watch.parts([error, kinds.own_attributes(error)])
            is_unfinished = any(kind_of(each) in (kinds.STAND_IN, kinds.SIZE) for each in parts)
            has_written = watch.obstacle or self._tracer.aliases.written
            if watch.loops.open or not _is_the_functions_own(error):
                raise
            if not (has_written or is_unfinished):
                raise
            raised = error

        self._check_copies()
        parameters = {id(each): at for at, each in enumerate(values) if id(each) in watch.given}
        if raised is not None:
            watch.obstacle = (watch.obstacle or Obstacle(watch.definition, "raises"))._replace(
                error=raised
            )
        self._check_torch_mode()
        if any(map(self._is_own_and_written, self._tracer.arrays)):
            watch.obstruct("is that of a function that assigns into an array of its own making")
        if watch.obstacle is None and not self._can_be_made_again(returned, parameters, set()):
            watch.obstruct("is that of a function whose result holds an object of its own")
        if watch.obstacle is None:
            return outputs.plan(returned, watch.guards.is_outer, parameters)
        return self._plan_effects(returned, raised, outputs)

    def _check_torch_mode(self) -> None:
        tracer, watch = self._tracer, self.watch
        if libraries.torch_records() != tracer.records_in_torch:
            watch.obstruct("is that of a function that leaves PyTorch in another grad mode")
        elif True in tracer.torch_modes and not tracer.records_in_torch:
            watch.obstruct("is that of a function that turns PyTorch's gradients on")
        is_recorded = (getattr(array, "requires_grad", False) for array, _ in tracer.arrays)
        if tracer.unrecorded_write and len(tracer.torch_modes) > 1 and any(is_recorded):
            cause = "a fused function cannot hide one of its writes from PyTorch's gradients"
            mend = "Make the write outside the function, or use detach()."
            raise CompileError(cause, tracer.unrecorded_write, mend, tracer.name)

    def _is_own_and_written(self, pair: tuple[object, Traced]) -> bool:
        array, stand_in = pair
        is_shared = self._tracer.is_argument(stand_in) or self.watch.outlives_call(array)
        is_written = stand_in._native.storage in self._tracer.aliases.written
        return is_written and not is_shared and kind_of(array) is kinds.ARRAY

    def _can_be_made_again(
        self, value: object, parameters: Mapping[int, int], seen: set[int], depth: int = 0
    ) -> bool:
        watch, kind = self.watch, kind_of(value)
        if kind in _ARRAYS and not watch.guards.is_outer(value):
            # Each call gets a copy of it, which would share nothing with another.
            outer = (each for each in watch.guards.outer.values() if kind_of(each) in _ARRAYS)
            others = [*self._own_arrays, *outer]
            self._own_arrays.append(value)
            return not any(_core.may_overlap(value, each) for each in others)
        if kind in (kinds.VALUE, kinds.STAND_IN, kinds.SIZE, *_ARRAYS):
            return True
        if id(value) in parameters:
            return True
        if not isinstance(value, tuple) and (id(value) in seen or id(value) in watch.given):
            return False
        if watch.guards.is_outer(value):
            return True
        seen.add(id(value))
        members = _core.list_members(value) if depth < _MAX_DEPTH else None
        has_more = kind is kinds.CONTAINER and kinds.own_attributes(value)
        if members is None or has_more:
            return False
        return all(
            (is_plain_key(name) or kind_of(name) is kinds.VALUE or watch.guards.is_outer(name))
            and self._can_be_made_again(member, parameters, seen, depth + 1)
            for name, member in members
        )

    def _check_copies(self) -> None:
        """A change to a copy reaches the original at the end, too late for another name."""
        watch = self.watch
        for place in watch.journal.places:
            original = id(watch.originals.get(id(place.holder), place.holder))
            if self._copies[original] + (original in watch.guards.outer) > 1:
                raise CompileError(
                    "the function changes a container of arrays that it knows both as an argument "
                    "and by another name",
                    (watch.effect or watch.obstacle or (None,))[0],
                    "Reach it through one parameter alone.",
                    self._tracer.name,
                )

    def _plan_effects(
        self, returned: object, raised: Exception | None, outputs: Outputs
    ) -> Assemble:
        """Stand-ins that outlive the call become results, which then take their places."""
        from lanewise._observer.rewriting import Rewriting

        watch = self.watch
        kept: dict[int, Traced] = {}
        given_back: dict[int, Traced] = {}

        def collect(found: dict[int, Traced]) -> Rewriting:
            def replace(part: Any) -> object:
                is_size = kind_of(part) is kinds.SIZE
                return part._value() if is_size else found.setdefault(id(part), part)

            return Rewriting(replace, watch.is_untouched, watch.refuse_to_keep)

        keeping = collect(kept)
        for place in watch.journal.places:
            keeping.mend(place)
        others = [watch.handed_out, raised, watch.prints]
        keeping(others)
        returned = collect(given_back)(returned)
        leaving = given_back | kept
        outputs.keep_views(leaving.values())
        keep = functools.partial(_keep, outputs)
        makers = {
            key: (part, outputs.add(part, keep if key in kept else None))
            for key, part in leaving.items()
        }
        watch.arrays.rewind()
        resume = self._launch_as_traced()

        def assemble(results: tuple[Any, ...]) -> object:
            resume()
            made = {key: original_of(make(results)) for key, (_, make) in makers.items()}
            rewrite = Rewriting(
                lambda part: made[id(part)],
                watch.is_untouched,
                watch.refuse_to_keep,
                watch.originals,
            )
            watch.journal.commit()
            for place in watch.journal.places:
                rewrite.mend(place)
            rewrite(others)
            for values, options in watch.prints:
                print(*values, **options)
            if raised is not None:
                raise raised
            return rewrite(returned)

        return outputs.finish(assemble)

    def _launch_as_traced(self) -> Callable[[], None]:
        """If all of the function ran under PyTorch's other grad mode, so does the launch."""
        modes = self._tracer.torch_modes
        if len(modes) != 1 or libraries.torch_records() in modes:
            return lambda: None
        switch, now = sys.modules["torch"]._C._set_grad_enabled, libraries.torch_records()
        self.watch.journal.on_undo(lambda: switch(now))
        switch(not now)
        return lambda: switch(now)

    def _native_change(self) -> Obstacle | None:
        return next((line for saved, line in self.watch.native_states if saved.has_changed()), None)

    def find_lasting(self) -> Obstacle | None:
        """After undoing: a line whose effect remains."""
        return self.watch.lasting or self._native_change()

    def undo(self, error: BaseException | None = None) -> None:
        self.watch.journal.undo()
        if isinstance(error, Error) and (lasting := self.find_lasting()):
            (file, line, *_), reason, _ = lasting
            error._calls.append(
                f"{file}:{line} has already run, and cannot be undone: it {reason}."
            )
            error._locate(error._span, error.kernel)

    def verdict(self) -> dict[str, Any]:
        """The fields of an `Outcome` that say whether and when the trace may be used again."""
        watch = self.watch
        if watch.obstacle is None:
            return {"dependencies": watch.guards.dependencies()}
        effect = watch.effect or self._native_change()
        return {"obstacle": watch.obstacle, "effect": effect, "undo": watch.journal.undo}


def _keep(outputs: Outputs, stand_in: Traced) -> Assemble:
    """As the plain function would have left it: of its own library."""
    make = outputs.add(stand_in)
    if stand_in._argument is not None or stand_in._native.weak:
        return make
    device = stand_in.device
    return lambda results: libraries.convert(make(results), stand_in, device)
