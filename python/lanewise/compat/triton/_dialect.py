"""What Python's syntax means in a Triton kernel. Control flow and calls are the reader's own."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any, ClassVar, Final

import numpy as np

from lanewise import _core
from lanewise._reader import Dialect, assignment, calls, names, operators, subscripts
from lanewise._reader.branches import choose
from lanewise._reader.constants import make_tuple
from lanewise._reader.expressions import condition_of
from lanewise._reader.state import Handlers, Reader
from lanewise._reader.statements import STATEMENTS, return_with
from lanewise._reader.text import message_of
from lanewise._reader.values import DialectValue, Keywords, describe, is_static
from lanewise._reader.wrappers import is_host_code
from lanewise._values.errors import (
    CompileAttributeError,
    CompileError,
    CompileSyntaxError,
    CompileTypeError,
    CompileValueError,
)
from lanewise.compat._missing import describe_missing
from lanewise.compat.triton.language import core as tl
from lanewise.compat.triton.language._constexpr import ConstexprFunction, unwrap
from lanewise.compat.triton.language._reading import current, reader as current_reader
from lanewise.compat.triton.language._tensor import known, tensor, to_tensor

_BINARY: Final = {
    ast.Div: operator.truediv,
    ast.Mult: operator.mul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    **{
        getattr(ast, name): getattr(operator, name.lower())
        for name in "Add Sub FloorDiv Mod LShift RShift".split()
    },
}
_COMPARISONS: Final[dict[type, Callable[..., Any]]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_UNARY: Final[dict[type, Callable[..., Any]]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}


class Helper:
    """A function whose body a kernel reads in place of its call."""

    fn: Any


@contextlib.contextmanager
def _errors_at(reader: Reader, subject: str = "") -> Iterator[None]:
    """What Python raises on the kernel's behalf becomes an error at the kernel's line."""
    try:
        yield
    except CompileError:
        raise
    except (
        TypeError,
        ValueError,
        ArithmeticError,
        LookupError,
        AttributeError,
        AssertionError,
    ) as error:
        kind = (
            CompileTypeError if isinstance(error, TypeError | AttributeError) else CompileValueError
        )
        cause = str(error) or type(error).__name__
        reader.fail(
            kind, f"{subject}(): {cause}" if subject and subject not in cause[:40] else cause
        )


def _typed(value: Any) -> Any:
    return to_tensor(value) if type(value) is _core.Value else value


def _map_tuple(function: Callable[[Any], Any], value: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple.__new__(type(value), map(function, value))


def _at_run_time(value: Any) -> Any:
    if isinstance(value, tuple):
        return _map_tuple(_at_run_time, value)
    return to_tensor(value) if isinstance(value, bool | int | float | _core.Value) else value


def _operate(reader: Reader, kind: type, left: Any, right: Any) -> Any:
    if not isinstance(left, tensor) and not isinstance(right, tensor):
        if kind in (ast.Div, ast.FloorDiv, ast.Mod) and type(right) in (int, float) and not right:
            reader.fail(CompileValueError, "a constexpr is divided by zero")
        return _typed(operators.binary(reader, kind, left, right))
    if kind not in _BINARY:
        if is_static((left := known(left), right := known(right))):
            return _at_run_time(operators.binary(reader, kind, left, right))
        symbol = operators.symbol_of(kind)
        reader.fail(CompileTypeError, f"{symbol} does not apply to run-time values in Triton")
    with _errors_at(reader):
        return _BINARY[kind](left, right)


def _binary(reader: Reader, node: ast.BinOp) -> object:
    left, right = reader.evaluate(node.left), reader.evaluate(node.right)
    reader.at(node)
    return _operate(reader, type(node.op), left, right)


def _unary(reader: Reader, node: ast.UnaryOp) -> object:
    value = reader.evaluate(node.operand)
    reader.at(node)
    with _errors_at(reader):
        if not isinstance(node.op, ast.Not):
            return _UNARY[type(node.op)](value)
        if isinstance(value, tensor):
            return ~tl.cast(value, tl.int1)
        return not operators.truth(reader, value)


def _all_or_any(reader: Reader, is_or: bool, values: Iterator[Any], node: ast.expr) -> object:
    """Only a constexpr ends it early. Run-time values are combined element by element."""
    found, last = [], None
    for last in values:
        reader.at(node)
        if isinstance(last, tensor):
            found.append(last)
        elif operators.truth(reader, last) is is_or:
            return last
    with _errors_at(reader):
        combine = tensor.logical_or if is_or else tensor.logical_and  # type: ignore[attr-defined]
        return functools.reduce(combine, found) if found else last


def _boolean(reader: Reader, node: ast.BoolOp) -> object:
    return _all_or_any(reader, isinstance(node.op, ast.Or), map(reader.evaluate, node.values), node)


def _compare_two(reader: Reader, kind: type, left: Any, right: Any) -> object:
    if kind in (ast.Is, ast.IsNot) and not is_static((left, right)):
        return (left is right) == (kind is ast.Is)
    if kind in (ast.In, ast.NotIn) or not (isinstance(left, tensor) or isinstance(right, tensor)):
        with _errors_at(reader):
            if kind in (ast.In, ast.NotIn):
                return (left in right) == (kind is ast.In)
            return (
                _COMPARISONS[kind](left, right)
                if kind in _COMPARISONS
                else operators.compare(reader, kind, left, right)
            )
    if kind in (ast.Eq, ast.NotEq) and (left is None or right is None):
        return kind is ast.NotEq
    with _errors_at(reader):
        return _COMPARISONS[kind](left, right)


def _compare(reader: Reader, node: ast.Compare) -> object:
    def links() -> Iterator[object]:
        left = reader.evaluate(node.left)
        for kind, operand in zip(node.ops, node.comparators, strict=True):
            right = reader.evaluate(operand)
            reader.at(node)
            yield _compare_two(reader, type(kind), left, right)
            left = right

    return _all_or_any(reader, False, links(), node)


def _conditional(reader: Reader, node: ast.IfExp) -> object:
    test = reader.evaluate(node.test)
    reader.at(node)
    keep = _at_run_time if isinstance(test, tensor) else _typed
    return choose(
        reader,
        operators.truth(reader, test),
        lambda: keep(reader.evaluate(node.body)),
        lambda: keep(reader.evaluate(node.orelse)),
    )


def _attribute(reader: Reader, node: ast.Attribute) -> object:
    holder, name = reader.evaluate(node.value), node.attr
    reader.at(node)
    if name == "value" and is_static(holder) and not hasattr(holder, name):
        return holder
    if isinstance(holder, bool | int | float) and not hasattr(holder, name):
        holder = to_tensor(holder)  # An argument that is 1 has become a constexpr.
    if isinstance(holder, tuple) and name == "values":
        return holder
    if not isinstance(holder, DialectValue | tl.dtype):
        return names.static_attribute(reader, holder, name)
    if name.startswith("_") or not (hasattr(type(holder), name) or hasattr(holder, name)):
        owner = "dtype" if isinstance(holder, tl.dtype) else "tensor"
        cause = f"{describe(holder)} has no attribute '{name}'"
        reader.fail(
            CompileAttributeError, cause, describe_missing(f"triton.language.{owner}", name) + "."
        )
    with _errors_at(reader):
        return names.adopt(reader, getattr(holder, name))


def _subscript(reader: Reader, node: ast.Subscript) -> object:
    holder, index = reader.evaluate(node.value), reader.evaluate(node.slice)
    reader.at(node)
    if isinstance(holder, tensor):
        return holder[index]  # type: ignore[index]
    if isinstance(holder, bool | int | float):
        return to_tensor(holder)[index]
    if isinstance(holder, tuple | dict) and not isinstance(index, slice):
        return _typed(subscripts.subscript(reader, holder, known(index)))
    with _errors_at(reader):
        return names.adopt(reader, holder[index])


def _list(reader: Reader, node: ast.List) -> object:
    return make_tuple(reader, calls.evaluate_items(reader, node.elts))


def _comprehension(reader: Reader, node: ast.ListComp) -> object:
    first, *others = node.generators
    reader.at(node)
    if others or not isinstance(first.target, ast.Name):
        reader.fail(
            CompileSyntaxError, "a comprehension in a kernel has one `for` and one variable"
        )
    items = calls.elements_of(
        reader, reader.evaluate(first.iter), "what a comprehension goes through"
    )
    variables, name, results = reader.frame.variables, first.target.id, []
    hidden = {name: variables[name]} if name in variables else {}
    try:
        for variables[name] in items:
            if all(condition_of(reader, each) is True for each in first.ifs):
                results.append(reader.evaluate(node.elt))
    finally:
        variables.pop(name, None)
        variables.update(hidden)
    return make_tuple(reader, results)


def _extreme(function: Callable[..., Any], python: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, **options: Any) -> Any:
        if is_static(values):
            return python(*values)
        members = values[0] if len(values) == 1 else values
        return functools.reduce(functools.partial(function, **options), members)

    return extreme


def _conversion(python: Callable[..., Any], kind: Any) -> Callable[..., Any]:
    return lambda value: tl.cast(value, kind) if isinstance(value, tensor) else python(value)


def _is_instance(value: Any, classes: Any) -> bool:
    members = classes if isinstance(classes, tuple) else (classes,)
    if tl.constexpr in members and is_static(value) and not isinstance(value, tuple):
        return True
    return isinstance(value, tuple(tuple if each is list else each for each in members))


# By the identity of what they stand in for.
_STAND_INS: Final[dict[int, Callable[..., Any]]] = {
    id(builtins.abs): lambda value: tl.abs(value) if isinstance(value, tensor) else abs(value),
    id(builtins.bool): _conversion(bool, tl.int1),
    id(builtins.enumerate): lambda *arguments: tuple(enumerate(*arguments)),
    id(builtins.float): _conversion(float, tl.float32),
    id(builtins.int): _conversion(int, tl.int32),
    id(builtins.isinstance): _is_instance,
    id(builtins.list): tuple,
    id(builtins.max): _extreme(tl.maximum, max),
    id(builtins.min): _extreme(tl.minimum, min),
    id(builtins.print): tl.device_print,
    id(builtins.range): tl.range,
    id(builtins.reversed): lambda items: tuple(reversed(items)),
    id(builtins.zip): lambda *columns: tuple(zip(*columns, strict=False)),
    id(tl.constexpr): known,
}


def call(callee: Any, /, *arguments: Any, **keywords: Any) -> Any:
    reader = current_reader()
    if isinstance(callee, Helper):
        reader.depend(callee, "fn", callee.fn)
        return _typed(calls.inline(reader, callee.fn, arguments, Keywords(keywords)))
    if isinstance(callee, MethodType) and isinstance(callee.__func__, Helper):
        return call(callee.__func__, callee.__self__, *arguments, **keywords)
    name = getattr(callee, "__name__", "")
    if isinstance(callee, FunctionType) and not is_host_code(callee):
        if not is_static((*arguments, *keywords.values())):
            cause = f"'{name}' is given run-time values, but is a plain Python function"
            reader.fail(CompileTypeError, cause, "Decorate it with @triton.jit.")
        reader.depend(callee, "__code__", callee.__code__)
    if not callable(callee):
        reader.fail(CompileTypeError, f"{describe(callee)} cannot be called")
    if isinstance(callee, ConstexprFunction) or isinstance(
        getattr(callee, "__self__", 0), ModuleType
    ):
        arguments = tuple(map(known, arguments)) if id(callee) not in _STAND_INS else arguments
    with _errors_at(reader, name):
        result = _STAND_INS.get(id(callee), callee)(*arguments, **keywords)
    return (
        result
        if isinstance(result, tuple) and not is_static(result)
        else names.adopt(reader, result)
    )


def _call(reader: Reader, node: ast.Call) -> object:
    callee, arguments = reader.evaluate(node.func), calls.evaluate_items(reader, node.args)
    keywords: dict[str, Any] = {}
    for keyword in node.keywords:
        value = reader.evaluate(keyword.value)
        keywords |= value if keyword.arg is None else {keyword.arg: value}
    reader.at(node)
    return call(callee, *arguments, **keywords)


def _assignment(reader: Reader, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is None:
        return
    value = reader.evaluate(node.value)
    reader.at(node)
    if isinstance(node, ast.Assign) or "constexpr" not in ast.unparse(node.annotation):
        with _errors_at(reader):
            value = _at_run_time(value)
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        assignment.assign_to(reader, target, value)


def _augmented_assignment(reader: Reader, node: ast.AugAssign) -> None:
    old, operand = reader.evaluate(node.target), reader.evaluate(node.value)
    reader.at(node)
    with _errors_at(reader):
        value = _at_run_time(_operate(reader, type(node.op), old, operand))
    assignment.assign_to(reader, node.target, value)


def _expression(reader: Reader, node: ast.Expr) -> None:
    current().discarded = node.value
    reader.visit(reader.expressions, node.value)


def _assert(reader: Reader, node: ast.Assert) -> None:
    holds = reader.evaluate(node.test)
    message = "" if node.msg is None else message_of(reader, node.msg)
    reader.at(node)
    tl.device_assert(holds if isinstance(holds, tensor) else bool(holds), message)


def _return(reader: Reader, node: ast.Return) -> None:
    value = None if node.value is None else reader.evaluate(node.value)
    return_with(reader, node, _at_run_time(value) if reader.frame.is_in_branch() else value)


def _loop(reader: Reader, node: ast.For | ast.While) -> None:
    """An argument that is 1 is a constexpr, yet the loop may assign to it."""
    frame = reader.frame
    for name in frame.liveness.names(frame.liveness.loops[node].assigned):
        if isinstance(value := frame.variables[name], bool | int | float):
            frame.assign(name, to_tensor(value))
    STATEMENTS[type(node)](reader, node)


def _raise(reader: Reader, node: ast.Raise) -> None:
    reader.at(node)
    reader.fail(CompileValueError, f"the kernel comes to `{ast.unparse(node)}`")


class TritonDialect(Dialect):
    allows_recursion = True
    expressions: ClassVar[Handlers] = {
        ast.Attribute: _attribute,
        ast.BinOp: _binary,
        ast.BoolOp: _boolean,
        ast.Call: _call,
        ast.Compare: _compare,
        ast.IfExp: _conditional,
        ast.List: _list,
        ast.ListComp: _comprehension,
        ast.Name: lambda reader, node: _typed(names.read_name(reader, node)),
        ast.Subscript: _subscript,
        ast.UnaryOp: _unary,
    }
    statements: ClassVar[Handlers] = {
        ast.AnnAssign: _assignment,
        ast.Assert: _assert,
        ast.Assign: _assignment,
        ast.AugAssign: _augmented_assignment,
        ast.Expr: _expression,
        ast.For: _loop,
        ast.Raise: _raise,
        ast.Return: _return,
        ast.While: _loop,
    }

    def unwrap(self, value: object) -> object:
        value = unwrap(value)
        return value.item() if isinstance(value, np.generic) else value
