"""Plain, annotated, augmented and tuple assignment."""

from __future__ import annotations

import ast
from typing import NoReturn

from lanewise._reader import operators
from lanewise._reader.calls import elements_of
from lanewise._reader.pointers import Element
from lanewise._reader.state import NONE_MEND, Reader
from lanewise._reader.subscripts import element_of
from lanewise._reader.values import Pointer, describe
from lanewise._values.errors import CompileSyntaxError, CompileTypeError, CompileValueError


def _refuse_target(reader: Reader, target: ast.expr) -> NoReturn:
    reader.at(target)
    reader.fail(
        CompileSyntaxError,
        "a kernel cannot assign to an attribute",
        "Assign to a variable, or to an element of a tensor.",
    )


def _element(reader: Reader, target: ast.Subscript) -> Element:
    holder, index = reader.evaluate(target.value), reader.evaluate(target.slice)
    reader.at(target)
    if not isinstance(holder, Pointer):
        reader.fail(
            CompileTypeError,
            f"the elements of {describe(holder)} cannot be assigned",
            NONE_MEND if holder is None else "Write to a tensor argument, or to a lw.local_array.",
        )
    return element_of(reader, holder, index)


def _unpack(reader: Reader, target: ast.Tuple | ast.List, value: object) -> None:
    reader.at(target)
    items = list(elements_of(reader, value, "what is unpacked"))
    targets = list(target.elts)
    for position, each in enumerate(targets):
        if isinstance(each, ast.Starred) and len(items) >= len(targets) - 1:
            end = position + len(items) - len(targets) + 1
            items[position:end] = [tuple(items[position:end])]
            targets[position] = each.value
    if len(items) != len(targets):
        cause = f"{len(items)} values cannot be unpacked into {len(targets)} targets"
        reader.fail(CompileValueError, cause)
    for each, item in zip(targets, items, strict=True):
        assign_to(reader, each, item)


def assign_to(reader: Reader, target: ast.expr, value: object) -> None:
    if isinstance(target, ast.Name):
        reader.frame.assign(target.id, value)
    elif isinstance(target, ast.Subscript):
        _element(reader, target).store(value)
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(reader, target, value)
    else:
        _refuse_target(reader, target)


def read_assignment(reader: Reader, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is None:
        return
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    if isinstance(targets[0], ast.Name):
        reader.variable_names[node.value] = targets[0].id
    value = reader.evaluate(node.value)
    for target in targets:
        assign_to(reader, target, value)


def read_augmented_assignment(reader: Reader, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Attribute):
        _refuse_target(reader, target)

    def combine(old: object, operand: object) -> object:
        reader.at(node)
        new = operators.binary(reader, type(node.op), old, operand)
        reader.at(target)
        return new

    if isinstance(target, ast.Subscript):
        symbol = operators.symbol_of(type(node.op)) + "="
        _element(reader, target).update(symbol, lambda: reader.evaluate(node.value), combine)
    else:
        assign_to(reader, target, combine(reader.evaluate(target), reader.evaluate(node.value)))
