"""f-strings, and the text of `print` and `assert`."""

from __future__ import annotations

import ast
import re

from lanewise._core import MAX_PRINTED_VALUES, Value
from lanewise._reader import limits
from lanewise._reader.questions import ask
from lanewise._reader.state import Reader
from lanewise._reader.values import Text, is_static
from lanewise._values.errors import CompileTypeError, CompileValueError

Parts = list[str | tuple[Value, str]]

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _parts_of(reader: Reader, value: object, source: str = "?") -> Parts:
    if isinstance(value, Text):
        return value.parts
    if is_static(value):
        return [ask(reader, str, value)]
    if isinstance(value, tuple):
        parts: Parts = ["("]
        for position, item in enumerate(value):
            parts += [", "] if position else []
            parts += [ask(reader, repr, item)] if is_static(item) else _parts_of(reader, item)
        return [*parts, ",)" if len(value) == 1 else ")"]
    if not isinstance(value, Value):
        reader.fail_type("what is printed", "a number, a tuple or text", value)
    reader.build.require_scalar(value, "what is printed")
    return [(value, source)]


def _format(reader: Reader, string: ast.JoinedStr, node: ast.FormattedValue) -> Parts:
    value = reader.evaluate(node.value)
    layout = reader.evaluate(node.format_spec) if node.format_spec else ""
    reader.at(string)
    if isinstance(value, Value) and layout:
        known = reader.build.constant_of(value)
        value = value if known is None else known
    if not is_static(value) or not isinstance(layout, str):
        if layout:
            cause = "a format such as :.3f needs a value that is known at compile time"
            reader.fail(CompileTypeError, cause, "Print the value without a format.")
        return _parts_of(reader, value, ast.unparse(node.value))
    if node.conversion in _CONVERSIONS:
        value = ask(reader, _CONVERSIONS[node.conversion], value)
    if re.search(r"\d{5}", layout):
        reader.fail(CompileValueError, f"the format {layout!r} is too wide")
    try:
        return [ask(reader, format, value, layout)]
    except (ValueError, TypeError, OverflowError) as error:
        reader.fail(CompileValueError, str(error))


def check_length(reader: Reader, length: int) -> None:
    if length > limits.MAX_TEXT_LENGTH:
        reader.fail(CompileValueError, f"a text may have {limits.MAX_TEXT_LENGTH} characters")


def read_formatted_string(reader: Reader, node: ast.JoinedStr) -> str | Text:
    parts: Parts = []
    for piece in node.values:
        if isinstance(piece, ast.FormattedValue):
            parts += _format(reader, node, piece)
        else:
            parts.append(reader.evaluate(piece))
    reader.at(node)
    check_length(reader, sum(map(len, parts)))
    texts = [part for part in parts if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(parts) else Text(parts)


def message_of(reader: Reader, node: ast.expr) -> str:
    """An assertion's message is fixed, so a run-time number shows as its source in braces."""
    value = reader.evaluate(node)
    if not is_static(value) and not isinstance(value, Text):
        return f"{{{ast.unparse(node)}}}"
    parts = _parts_of(reader, value)
    return "".join(part if isinstance(part, str) else f"{{{part[1]}}}" for part in parts)


def print_line(reader: Reader, *values: object, sep: object = " ", flush: object = False) -> None:
    if not isinstance(sep, str):
        reader.fail_type("`sep`", "a str", sep)
    parts: Parts = []
    for position, value in enumerate(values):
        parts += [sep] if position else []
        parts += _parts_of(reader, value)
    numbers = [part[0] for part in parts if not isinstance(part, str)]
    if len(numbers) > MAX_PRINTED_VALUES:
        cause = f"one print may show {MAX_PRINTED_VALUES} run-time values, not {len(numbers)}"
        reader.fail(CompileValueError, cause, "Split it.")
    layout = "".join(
        part.replace("{", "{{").replace("}", "}}") if isinstance(part, str) else "{}"
        for part in parts
    )
    reader.build.effect("print", numbers, layout)
