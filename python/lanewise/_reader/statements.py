"""What each kind of statement does."""

from __future__ import annotations

import ast
from typing import Final

from lanewise import _core
from lanewise._reader import assignment, loops
from lanewise._reader.branches import fork, run_block
from lanewise._reader.expressions import condition_of
from lanewise._reader.state import BREAK, RESULT, RETURN, SKIP, Handlers, Reader, Unreachable
from lanewise._reader.text import message_of
from lanewise._values.errors import CompileTypeError


def _expression(reader: Reader, node: ast.Expr) -> None:
    reader.visit(reader.expressions, node.value)


def _if(reader: Reader, node: ast.If) -> None:
    condition = condition_of(reader, node.test)
    after = reader.frame.liveness.after[node]
    reader.at(node.test)
    if type(condition) is bool:
        reader.frame.dropped.update(node.orelse if condition else node.body)
    fork(
        reader,
        condition,
        lambda: run_block(reader, node.body, after),
        lambda: run_block(reader, node.orelse, after),
        lambda: after,
    )


def _jump(reader: Reader, node: ast.Break | ast.Continue) -> None:
    frame = reader.frame
    assert frame.loop is not None
    frame.assign(SKIP, True)
    if isinstance(node, ast.Break):
        frame.assign(BREAK, True)
        frame.has_broken = True
    frame.live_after_jumps |= frame.loop.after if isinstance(node, ast.Break) else frame.loop.at_end


def _return(reader: Reader, node: ast.Return) -> None:
    value = None if node.value is None else reader.visit(reader.expressions, node.value)
    return_with(reader, node, value)


def return_with(reader: Reader, node: ast.Return, value: object) -> None:
    frame = reader.frame
    if frame is reader.frames[0]:
        reader.at(node)
        if value is not None:
            cause = "a kernel cannot return a value"
            reader.fail(CompileTypeError, cause, "Store the result in a tensor.")
        reader.exit()
    frame.assign(RESULT, value)
    for flag in (SKIP, BREAK, RETURN) if frame.loop else (SKIP,):
        frame.assign(flag, True)


def _message(reader: Reader, node: ast.expr) -> str:
    """Python evaluates the message only on failure, so its ops are left out."""
    aside = _core.Branch(reader.build, True)
    aside.enter(0)
    restore = reader.checkpoint()
    try:
        message = message_of(reader, node)
    except Unreachable:
        restore()
        message = ast.unparse(node)
    aside.abandon()
    return message


def _assert(reader: Reader, node: ast.Assert) -> None:
    if not __debug__:
        return
    condition = condition_of(reader, node.test)
    if condition is True:
        return
    message = "assertion failed"
    if node.msg is not None:
        message += f": {_message(reader, node.msg)}"
    reader.at(node)
    reader.require(condition, message)


STATEMENTS: Final[Handlers] = {
    ast.AnnAssign: assignment.read_assignment,
    ast.Assert: _assert,
    ast.Assign: assignment.read_assignment,
    ast.AugAssign: assignment.read_augmented_assignment,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.Expr: _expression,
    ast.For: loops.read_for,
    ast.If: _if,
    ast.Pass: lambda reader, node: None,
    ast.Return: _return,
    ast.While: loops.read_while,
}
