"""`for` and `while`.

What a loop carries depends on what its body assigns, so the body is read again until that settles.
Each loop remembers its shapes, so that reading an outer loop again reads an inner one only once.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from lanewise import _core
from lanewise._reader import limits, shapes
from lanewise._reader.assignment import assign_to
from lanewise._reader.branches import choose, clear_jumps, fork, run_block, run_steps
from lanewise._reader.constants import MustUnroll
from lanewise._reader.expressions import condition_of, evaluate_collection
from lanewise._reader.liveness import ALWAYS_LIVE
from lanewise._reader.state import BREAK, RESULT, RETURN, SKIP, Reader, Unreachable
from lanewise._reader.values import UNUSED, Number, Pointer, Range, describe
from lanewise._values.errors import CompileTypeError, CompileValueError

LoopNode = ast.For | ast.While


class OpenLoop:
    """A loop that stays a loop, while it is read."""

    handle: _core.Loop

    def __init__(self, reader: Reader, node: LoopNode, bounds: range | Range | None) -> None:
        self.reader = reader
        self.frame = frame = reader.frame
        self.node = node
        self.place = (frame.path, node)
        self.bounds = bounds
        self.can_unroll = isinstance(bounds, range) and _is_short(bounds)
        self.facts = facts = frame.liveness.loops[node]
        self.before = {name: frame.variables[name] for name in frame.liveness.names(facts.assigned)}
        self.is_endless = False
        self.goes_on: Number = True

        # A range known at compile time is not empty here, so its body runs.
        needed = facts.at_start if isinstance(bounds, range) else facts.at_end
        self.initial: dict[str, object] = {RESULT: UNUSED, BREAK: False, RETURN: False}
        self.shapes = reader.loop_shapes.setdefault(self.place, {RESULT: None})
        for name in frame.liveness.names(facts.assigned & (facts.at_end | facts.after)):
            value = self.before[name] if frame.liveness.bits[name] & needed else UNUSED
            self.initial[name] = value
            self.shapes[name] = shapes.widen(reader.build, self.shapes.get(name), value)

    @property
    def counts_by_itself(self) -> bool:
        """A `for` that may be left early becomes a `while` that carries its index."""
        return self.bounds is not None and BREAK in self.shapes

    def read(self) -> None:
        reader, frame = self.reader, self.frame
        doubts, retypings = len(reader.doubts), len(reader.retypings)
        while True:
            restore = reader.checkpoint()
            reader.open_loops.append(self)
            frame.loop, frame.has_broken, frame.live_after_jumps = self.facts, False, 0
            try:
                index, final = self._read_once()
            except MustUnroll as request:
                if request.loop is self:
                    restore()
                    del reader.doubts[doubts:]
                    self._abandon()
                raise
            has_broken = frame.has_broken
            restore()
            reader.at(self.node)
            if final is None:
                assert isinstance(self.node, ast.While)
                self._abandon()
                condition_of(reader, self.node.test)  # It still runs once, and may have effects.
                return
            if not self._widen(final):
                break
            self.handle.abandon()
            del reader.doubts[doubts:], reader.retypings[retypings:]
            reader.check_expansion()

        self._close(index, final)
        if self.is_endless:
            if BREAK not in self.shapes:
                reader.exit()
            frame.assign(BREAK, True)
            if not has_broken:
                frame.assign(RETURN, True)

    def _abandon(self) -> None:
        self.handle.abandon()
        for name, value in self.before.items():
            self.frame.assign(name, value)
        clear_jumps(self.frame)

    def _bind(self, leaves: Iterator[Number], live: int) -> None:
        frame = self.frame
        for name in self.before:
            frame.assign(name, UNUSED)
        for name in (SKIP, BREAK, RETURN):
            frame.assign(name, False)
        for name, shape in self.shapes.items():
            value = shape.rebuild(leaves) if shape else UNUSED
            is_live = frame.liveness.bits.get(name, ALWAYS_LIVE) & (live | ALWAYS_LIVE)
            frame.assign(name, value if is_live else UNUSED)

    def _read_once(self) -> tuple[Number, dict[str, object] | None]:
        """Gives the index, and what the body leaves to carry: None if the body can never run."""
        reader, node, bounds = self.reader, self.node, self.bounds
        types = [each for shape in self.shapes.values() if shape for each in shape.types()]
        reader.at(node)
        if bounds is not None and not self.counts_by_itself:
            self.handle = _core.Loop(reader.build, (bounds.start, bounds.stop, bounds.step), types)
        else:
            index_type = [reader.build.any_int()] if self.counts_by_itself else []
            self.handle = _core.Loop(reader.build, (), index_type + types)
            restore = reader.checkpoint()
            try:
                goes_on = self._read_test()
            except Unreachable:
                restore()
                self.handle.continue_if(False)
                return 0, {}
            if goes_on is False:
                return 0, None
            self.handle.continue_if(goes_on)
            self.goes_on = goes_on

        leaves = iter(self.handle.enter_body())
        index = next(leaves) if bounds is not None else 0
        self._bind(leaves, self.facts.at_start)
        clear_jumps(self.frame)
        try:
            if isinstance(node, ast.For):
                item = bounds.to_item(index) if isinstance(bounds, Range) else index
                assign_to(reader, node.target, item)
            run_block(reader, node.body, self.facts.at_end)
        except Unreachable:
            return index, {}
        return index, {name: self.frame.variables[name] for name in self.initial}

    def _read_test(self) -> Number:
        reader, node = self.reader, self.node
        leaves = iter(self.handle.enter_test())
        index = next(leaves) if self.bounds is not None else 0
        self._bind(leaves, self.facts.at_end)

        def test() -> Number:
            if not isinstance(node, ast.While):
                return self._is_in_range(index)
            condition = condition_of(reader, node.test)
            self.is_endless = condition is True
            return condition

        goes_on: Number = choose(reader, self.frame.variables[BREAK], lambda: False, test)
        return goes_on

    def _is_in_range(self, index: Number) -> Number:
        build, bounds = self.reader.build, self.bounds
        assert bounds is not None
        return _precedes(build, index, bounds.stop, bounds.step)

    def _widen(self, final: dict[str, object]) -> bool:
        """Whether the body must be read again."""
        build = self.reader.build
        has_changed = False
        for name, value in final.items():
            if name not in self.shapes and (value is False or value is UNUSED):
                continue  # A flag is carried only once something sets it.
            shape = shapes.widen(build, self.shapes.get(name), value)
            has_changed |= shape is not self.shapes.get(name)
            self.shapes[name] = shape
        return has_changed

    def _close(self, index: Number, final: dict[str, object]) -> None:
        bounds = self.bounds
        initial: shapes.Leaves = []
        following: shapes.Leaves = []
        if self.counts_by_itself:
            assert bounds is not None
            initial.append(bounds.start)
            following.append(self._advance(index) if final else None)
        for name, shape in self.shapes.items():
            if shape is not None:
                self._refuse_array_of_earlier_iteration(name, shape)
                self._note_retyping(shape, self.initial[name])
                initial += shapes.flatten(shape, self.initial[name])
                following += shapes.flatten(shape, final.get(name, UNUSED))
        results = self.handle.close(initial, following)
        self._bind(iter(results[self.counts_by_itself :]), -1)

    def _note_retyping(self, shape: shapes.Shape, initial: object) -> None:
        """A loop that is known to be empty is dropped, and so leaves every type as it was."""
        reader, bounds = self.reader, self.bounds
        if reader.dialect.passes_constants_at_run_time and shapes.retypes(
            reader.build, shape, initial
        ):
            control = (
                (self.goes_on,) if bounds is None else (bounds.start, bounds.stop, bounds.step)
            )
            reader.retypings.append((control, False))

    def _advance(self, index: Number) -> Number:
        """The next index. One that would wrap around stays at the range's end instead."""
        build, bounds = self.reader.build, self.bounds
        assert bounds is not None
        following = build.apply("add", index, bounds.step)
        is_unit = type(bounds.step) is int and abs(bounds.step) == 1
        is_small = all(type(n) is int and abs(n) < 2**62 for n in (bounds.stop, bounds.step))
        if is_unit or is_small:
            return following
        return build.where(_precedes(build, index, following, bounds.step), following, bounds.stop)

    def _refuse_array_of_earlier_iteration(self, name: str, shape: shapes.Shape) -> None:
        """Python would make a new array in each iteration, but here they share one."""
        if not self.frame.liveness.bits.get(name, 0) & self.facts.at_start:
            return
        for buffer in shape.buffers():
            if self.place in buffer.declared_in:
                self.reader.fail(
                    CompileTypeError,
                    f"'{name}' keeps the array '{buffer.name}' past the iteration that declares it",
                    "Declare the arrays before the loop.",
                )


def _precedes(build: _core.Builder, first: Number, second: Number, step: Number) -> Number:
    """Whether `first` comes before `second` in the direction of `step`."""
    if type(step) is int:
        return build.apply("lt", first, second) if step > 0 else build.apply("lt", second, first)
    upward, downward = build.apply("lt", first, second), build.apply("lt", second, first)
    return build.where(build.apply("lt", 0, step), upward, downward)


def _is_short(items: Sequence[object]) -> bool:
    return not items[limits.MAX_UNROLLED_ITERATIONS :]


def _unroll(reader: Reader, node: ast.For, items: Sequence[object]) -> None:
    if not _is_short(items):
        reader.fail(
            CompileValueError,
            f"a loop over a tuple is unrolled, and the limit is {limits.MAX_UNROLLED_ITERATIONS} "
            f"iterations, not {len(items)}",
            "Pass the values in a tensor.",
        )
    frame = reader.frame
    path = frame.path
    facts = frame.liveness.loops[node]
    outer = frame.loop, frame.has_broken, frame.live_after_jumps
    frame.loop, frame.live_after_jumps = facts, 0
    if not items:
        frame.dropped.add(node)

    def run_iteration(position: int) -> None:
        reader.at(node)
        reader.check_expansion()
        frame.path = (path, node, position)
        assign_to(reader, node.target, items[position])
        run_block(reader, node.body, facts.at_end)
        frame.assign(SKIP, frame.variables[BREAK])

    run_steps(reader, len(items), run_iteration, lambda _: facts.at_end)
    frame.path = path
    frame.loop, frame.has_broken, frame.live_after_jumps = outer


def _finish(reader: Reader, node: LoopNode) -> None:
    """Passes a `return` on to what is around the loop, and runs the loop's `else`."""
    if reader.doubts and not reader.open_loops:
        raise reader.doubts[0]
    frame = reader.frame
    has_left_early, has_returned = frame.variables[BREAK], frame.variables[RETURN]
    frame.assign(SKIP, has_returned)
    for flag in (BREAK, RETURN):
        frame.assign(flag, has_returned if frame.loop else False)
    if not node.orelse:
        return
    after = frame.liveness.after[node]

    def run_else() -> None:
        clear_jumps(frame)
        run_block(reader, node.orelse, after)

    reader.at(node)
    fork(reader, has_left_early, lambda: None, run_else, lambda: after)


def _read_range_loop(reader: Reader, node: ast.For, bounds: range | Range) -> None:
    if isinstance(bounds, range) and (
        not bounds or (node in reader.unrolled and _is_short(bounds))
    ):
        _unroll(reader, node, bounds)
        return
    loop = OpenLoop(reader, node, bounds)
    try:
        loop.read()
    except MustUnroll as request:
        if request.loop is not loop:
            raise
        assert isinstance(bounds, range)
        reader.unrolled.add(node)
        _unroll(reader, node, bounds)


def read_for(reader: Reader, node: ast.For) -> None:
    items = evaluate_collection(reader, node.iter)
    reader.at(node.iter)
    if isinstance(items, range | Range):
        _read_range_loop(reader, node, items)
    elif isinstance(items, tuple):
        _unroll(reader, node, items)
    else:
        mend = "Loop over range(X.size)." if isinstance(items, Pointer) else ""
        cause = f"a `for` loop needs a range or a tuple, not {describe(items)}"
        reader.fail(CompileTypeError, cause, mend)
    _finish(reader, node)


def read_while(reader: Reader, node: ast.While) -> None:
    OpenLoop(reader, node, None).read()
    _finish(reader, node)
