"""Which variables may still be read at each branch and loop. Only those are joined or carried.

A set of variables is an int, with a bit for each.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Final

ALWAYS_LIVE: Final = 1
"""The bit shared by the reader's own variables, such as its flags."""


class LoopFacts:
    """The sets of variables that concern one loop."""

    __slots__ = ("after", "assigned", "at_end", "at_start", "exposed")

    def __init__(self, assigned: int, exposed: int) -> None:
        self.assigned = assigned
        self.exposed = exposed  # Read by an iteration before it assigns them.
        self.at_start = 0  # Live where the body begins, before a `for` loop's target is bound.
        self.at_end = 0  # Live where the body ends, and so at a `continue`.
        self.after = 0  # Live at a `break`.


class Liveness:
    """The analysis of one function's body. It walks each statement at most three times."""

    def __init__(self, body: Sequence[ast.stmt], variables: Sequence[str]) -> None:
        self._names = list(dict.fromkeys(variables))
        self.bits = {name: 2 << position for position, name in enumerate(self._names)}
        self.after: dict[ast.stmt, int] = {}  # For each branch and loop.
        self.loops: dict[ast.stmt, LoopFacts] = {}
        self.size = 0  # Expressions and statements.
        self._assigned = 0
        self._recording = True
        self._block(body, 0, None)

    def names(self, variables: int) -> Iterator[str]:
        """The members of a set."""
        while variables:
            lowest = variables & -variables
            yield self._names[lowest.bit_length() - 2]
            variables ^= lowest

    def _scan(self, root: ast.AST) -> tuple[int, int]:
        """The variables that a simple statement or an expression reads, and those it assigns."""
        read = assigned = 0
        pending: list[object] = [root]
        for node in pending:
            if type(node) is ast.Name:
                if type(node.ctx) is ast.Store:
                    assigned |= self.bits.get(node.id, 0)
                else:
                    read |= self.bits.get(node.id, 0)
            elif type(node) is ast.BinOp:
                pending += (node.left, node.right)
            elif type(node) is list:
                pending += node
            elif isinstance(node, ast.AST) and type(node) is not ast.Constant:
                pending += [getattr(node, field) for field in node._fields if field != "ctx"]
        if self._recording:
            self.size += len(pending)
        self._assigned |= assigned
        return read, assigned

    def _block(self, block: Sequence[ast.stmt], live: int, loop: LoopFacts | None) -> int:
        for statement in reversed(block):
            live = self._statement(statement, live, loop)
        return live

    def _statement(self, node: ast.stmt, live: int, loop: LoopFacts | None) -> int:
        if isinstance(node, ast.If):
            self.after[node] = live
            sides = self._block(node.body, live, loop) | self._block(node.orelse, live, loop)
            return sides | self._scan(node.test)[0]
        if isinstance(node, ast.For | ast.While):
            self.after[node] = live
            return self._loop(node, live, loop)
        if loop is not None and isinstance(node, ast.Break | ast.Continue):
            return loop.after if isinstance(node, ast.Break) else loop.at_end
        read, assigned = self._scan(node)
        if isinstance(node, ast.Return):
            return read
        if isinstance(node, ast.AugAssign):
            return live | read | assigned
        if isinstance(node, ast.AnnAssign) and node.value is None:
            return live
        return live & ~assigned | read

    def _iteration(self, node: ast.For | ast.While, facts: LoopFacts) -> int:
        live = self._block(node.body, facts.at_end, facts)
        read, assigned = self._scan(node.target if isinstance(node, ast.For) else node.test)
        return live & ~assigned | read

    def _summarise(self, node: ast.For | ast.While) -> LoopFacts:
        outer = self._assigned, self._recording
        self._assigned, self._recording = 0, False
        exposed = self._iteration(node, LoopFacts(0, 0))
        facts = self.loops[node] = LoopFacts(self._assigned, exposed)
        self._assigned, self._recording = outer
        return facts

    def _loop(self, node: ast.For | ast.While, after: int, outer: LoopFacts | None) -> int:
        facts = self.loops.get(node) or self._summarise(node)
        self._assigned |= facts.assigned
        when_done = self._block(node.orelse, after, outer)
        header = self._scan(node.iter)[0] if isinstance(node, ast.For) else 0
        if not self._recording:
            return facts.exposed | when_done | after | header

        test = node.test if isinstance(node, ast.While) else None
        is_endless = isinstance(test, ast.Constant) and bool(test.value)
        facts.after = after
        facts.at_end = facts.exposed | (0 if is_endless else when_done)
        # What a `break` finds unassigned in its own iteration must come from the one before.
        if after & ~facts.at_end:
            self._recording = False
            facts.at_end |= self._iteration(node, facts)
            self._recording = True
        facts.at_start = self._iteration(node, facts)
        return facts.at_end | header
