"""Run-time choices: between two values, between two blocks, and whether to skip what follows."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from lanewise import _core
from lanewise._reader import shapes
from lanewise._reader.liveness import ALWAYS_LIVE
from lanewise._reader.state import BREAK, RESULT, RETURN, SKIP, Frame, Reader, Unreachable
from lanewise._reader.values import UNUSED, Number


def _merge(
    reader: Reader, branch: _core.Branch, condition: Number, if_true: object, if_false: object
) -> object:
    if if_true is if_false:
        return if_true
    shape = shapes.widen(reader.build, shapes.widen(reader.build, None, if_true), if_false)
    assert shape is not None
    if reader.dialect.passes_constants_at_run_time:
        for holds, value in ((True, if_true), (False, if_false)):
            if shapes.retypes(reader.build, shape, value):
                reader.retypings.append(((condition,), holds))
    leaves = branch.join(shapes.flatten(shape, if_true), shapes.flatten(shape, if_false))
    return shape.rebuild(iter(leaves))


def choose(
    reader: Reader, condition: Number, if_true: Callable[[], object], if_false: Callable[[], object]
) -> Any:
    """A conditional expression: only the side chosen has any effect. May give a Conflict."""
    if type(condition) is bool:
        return if_true() if condition else if_false()
    node = reader.node
    branch = _core.Branch(reader.build, condition)
    restore = reader.checkpoint()
    results = []
    for side, read in enumerate((if_true, if_false)):
        branch.enter(side)
        try:
            results.append(read())
        except Unreachable:
            restore()
            results.append(UNUSED)
        reader.at(node)
    branch.close(True)
    result = _merge(reader, branch, condition, *results)
    if result is UNUSED:
        reader.exit()
    return result


class _Side:
    """How one side of a branch left the variables."""

    # This is not `__init__`, which would use the C stack once for each level of an `elif` chain.
    def record(self, reader: Reader, read: Callable[[], object]) -> None:
        frame = reader.frame
        restore = reader.checkpoint()
        outer = frame.journal
        journal: dict[str, object] = {}
        frame.journal = journal
        try:
            read()
            self.is_reached = True
        except Unreachable:
            restore()
            self.is_reached = False
        self.assigned = {name: frame.variables[name] for name in journal}
        self.skips = frame.variables[SKIP]
        self.live_after_jumps = frame.live_after_jumps
        frame.variables.update(journal)
        frame.journal = outer

    def value(self, frame: Frame, name: str, live: int) -> object:
        bit = frame.liveness.bits.get(name, ALWAYS_LIVE)
        is_needed = (
            bit == ALWAYS_LIVE
            or (self.skips is not True and bit & live)
            or (self.skips is not False and bit & self.live_after_jumps)
        )
        if not (is_needed and self.is_reached):
            return UNUSED
        return self.assigned.get(name, frame.variables[name])


def fork(
    reader: Reader,
    condition: Number,
    if_true: Callable[[], object],
    if_false: Callable[[], object],
    live_after: Callable[[], int],
) -> None:
    """An `if` statement. `live_after` is asked once both sides have been read."""
    if type(condition) is bool:
        (if_true if condition else if_false)()
        return
    frame, node = reader.frame, reader.node
    branch = _core.Branch(reader.build, condition)
    first, second = _Side(), _Side()
    branch.enter(0)
    first.record(reader, if_true)
    branch.enter(1)
    second.record(reader, if_false)
    branch.close(False)
    reader.at(node)
    if not (first.is_reached or second.is_reached):
        reader.exit()
    live = live_after()
    for name in first.assigned | second.assigned:
        values = first.value(frame, name, live), second.value(frame, name, live)
        frame.assign(name, _merge(reader, branch, condition, *values))


def clear_jumps(frame: Frame) -> None:
    """Records that no thread here has jumped."""
    for name, cleared in ((SKIP, False), (BREAK, False), (RETURN, False), (RESULT, UNUSED)):
        if frame.variables[name] is not cleared:
            frame.assign(name, cleared)


def run_steps(
    reader: Reader, count: int, run: Callable[[int], object], live_after: Callable[[int], int]
) -> None:
    """Runs steps in order, each only for the threads that have not jumped.

    The steps between one possible jump and the next share an `if`, and those do not nest.
    """
    frame = reader.frame
    done = 0

    def run_to_next_jump() -> None:
        nonlocal done
        while done < count and frame.variables[SKIP] is False:
            done += 1
            run(done - 1)

    def resume() -> None:
        clear_jumps(frame)
        run_to_next_jump()

    run_to_next_jump()
    while done < count and frame.variables[SKIP] is not True:
        skips = frame.variables[SKIP]
        fork(reader, skips, lambda: frame.assign(SKIP, True), resume, lambda: live_after(done - 1))


def run_block(reader: Reader, block: Sequence[ast.stmt], live_after: int) -> None:
    """Reads statements. `live_after` holds the variables that may be read after the last."""
    frame = reader.frame
    done = 0
    while done < len(block) and frame.variables[SKIP] is False:
        reader.visit(reader.statements, block[done])
        done += 1
    if rest := block[done:]:
        run_steps(
            reader,
            len(rest),
            lambda position: reader.visit(reader.statements, rest[position]),
            # A stretch ends at a branch, a loop or a jump, or else with the block.
            lambda position: frame.liveness.after.get(rest[position], live_after),
        )
