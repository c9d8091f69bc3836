"""What each kind of expression evaluates to."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any, Final

from lanewise._core import Value
from lanewise._reader import block_builtins, calls, names, operators, pointers
from lanewise._reader.alternatives import offer
from lanewise._reader.branches import choose
from lanewise._reader.constants import make_tuple
from lanewise._reader.interface import MISSING
from lanewise._reader.state import Handlers, Reader
from lanewise._reader.subscripts import subscript
from lanewise._reader.text import read_formatted_string
from lanewise._reader.values import RUN_TIME_TYPES, Number, Pointer, describe
from lanewise._values.dtypes import BY_CODE
from lanewise._values.errors import CompileAttributeError, CompileSyntaxError


def _short_circuit(
    reader: Reader, node: ast.BoolOp, evaluate: Callable[[Reader, ast.expr], object]
) -> Any:
    """`a and b and c` is `(a and b) and c`, so a long chain does not nest."""
    stops_on = isinstance(node.op, ast.Or)
    value = evaluate(reader, node.values[0])
    for operand in node.values[1:]:
        reader.at(node)
        condition = operators.truth(reader, value)
        if condition is stops_on:
            break
        if (
            isinstance(condition, Value)
            and isinstance(value, Value)
            and value.type == condition.type
        ):
            value = stops_on

        def keep(kept: object = value) -> object:
            return kept

        def go_on(following: ast.expr = operand) -> object:
            return evaluate(reader, following)

        value = choose(reader, condition, *((keep, go_on) if stops_on else (go_on, keep)))
        if operand is not node.values[-1]:
            reader.refuse_conflict(value)
    return value


def condition_of(reader: Reader, node: ast.expr) -> Number:
    """An expression's truth. The operands of `and` and `or` may then have unlike types."""
    if isinstance(node, ast.BoolOp) and ast.BoolOp not in reader.dialect.expressions:
        condition: Number = reader.visit(_CONDITIONS, node)
        return condition
    value = reader.evaluate(node)
    reader.at(node)
    return operators.truth(reader, value)


def evaluate_collection(reader: Reader, node: ast.expr) -> Any:
    """A list or set display that nothing can change, as after `in`, counts as a tuple."""
    if isinstance(node, ast.List):
        return _tuple(reader, node)
    return reader.evaluate(node)


def _constant(reader: Reader, node: ast.Constant) -> object:
    if isinstance(node.value, complex | bytes):
        reader.at(node)
        reader.fail(CompileSyntaxError, f"{describe(node.value)} is not supported in a kernel")
    return node.value


def _tuple(reader: Reader, node: ast.Tuple | ast.List | ast.Set) -> object:
    items = calls.evaluate_items(reader, node.elts)
    reader.at(node)
    return make_tuple(reader, items)


def _binary(reader: Reader, node: ast.BinOp) -> object:
    # A long sum leans to the left, so following that side in a loop keeps the recursion shallow.
    spine = [node]
    while isinstance(spine[-1].left, ast.BinOp):
        spine.append(spine[-1].left)
    value = reader.evaluate(spine[-1].left)
    reader.steps_left -= len(spine) - 1
    for step in reversed(spine):
        right = reader.evaluate(step.right)
        reader.at(step)
        value = operators.binary(reader, type(step.op), value, right)
    return value


def _unary(reader: Reader, node: ast.UnaryOp) -> object:
    is_not = isinstance(node.op, ast.Not)
    value = condition_of(reader, node.operand) if is_not else reader.evaluate(node.operand)
    reader.at(node)
    if is_not:
        return operators.negation(reader, value)
    return operators.unary(reader, type(node.op), value)


def _compare_from(
    reader: Reader, node: ast.Compare, left: object, links: Sequence[tuple[ast.cmpop, ast.expr]]
) -> object:
    kind, operand = links[0]
    if isinstance(kind, ast.In | ast.NotIn) and isinstance(operand, ast.List | ast.Set):
        right = _tuple(reader, operand)
    else:
        right = reader.evaluate(operand)
    reader.at(node)
    result = operators.compare(reader, type(kind), left, right)
    if len(links) == 1:
        return result
    holds = operators.truth(reader, result)
    reader.depth += 1
    result = choose(reader, holds, lambda: _compare_from(reader, node, right, links[1:]), bool)
    reader.depth -= 1
    return result


def _compare(reader: Reader, node: ast.Compare) -> object:
    links = list(zip(node.ops, node.comparators, strict=True))
    return _compare_from(reader, node, reader.evaluate(node.left), links)


def _conditional(reader: Reader, node: ast.IfExp) -> object:
    condition = condition_of(reader, node.test)
    reader.at(node)
    return choose(
        reader,
        condition,
        lambda: reader.visit(reader.expressions, node.body),
        lambda: reader.visit(reader.expressions, node.orelse),
    )


def _attribute(reader: Reader, node: ast.Attribute) -> object:
    if reader.dialect.names and (meaning := names.by_last_name(reader, node)) is not MISSING:
        return meaning
    holder = reader.evaluate(node.value)
    reader.at(node)
    if type(holder) not in RUN_TIME_TYPES:
        return names.static_attribute(reader, holder, node.attr)
    if isinstance(holder, Pointer):
        return pointers.attribute(reader, holder, node.attr)
    if isinstance(holder, Value) and node.attr == "dtype" and holder.type.code < len(BY_CODE):
        return BY_CODE[holder.type.code]
    if isinstance(holder, Value) and holder.shape and node.attr in block_builtins.ATTRIBUTES:
        return block_builtins.ATTRIBUTES[node.attr](reader, holder)
    reader.fail(
        CompileAttributeError,
        f"{describe(holder)} has no attribute '{node.attr}'",
        "Convert with lw.cast(x, dtype)."
        if node.attr in ("to", "astype")
        else offer(reader, node.attr),
    )


def _slice(reader: Reader, node: ast.Slice) -> slice:
    parts = (node.lower, node.upper, node.step)
    return slice(*(None if part is None else reader.evaluate(part) for part in parts))


def _subscript(reader: Reader, node: ast.Subscript) -> object:
    holder, index = reader.evaluate(node.value), reader.evaluate(node.slice)
    reader.at(node)
    return subscript(reader, holder, index)


_CONDITIONS: Final[Handlers] = {
    ast.BoolOp: lambda reader, node: _short_circuit(reader, node, condition_of)
}

EXPRESSIONS: Final[Handlers] = {
    ast.Attribute: _attribute,
    ast.BinOp: _binary,
    ast.BoolOp: lambda reader, node: _short_circuit(reader, node, Reader.evaluate),
    ast.Call: calls.read_call,
    ast.Compare: _compare,
    ast.Constant: _constant,
    ast.IfExp: _conditional,
    ast.JoinedStr: read_formatted_string,
    ast.Name: names.read_name,
    ast.Slice: _slice,
    ast.Subscript: _subscript,
    ast.Tuple: _tuple,
    ast.UnaryOp: _unary,
}
