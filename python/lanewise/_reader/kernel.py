"""Reads a whole kernel, given what its arguments are."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise import _core
from lanewise._reader import (
    array_names,
    block_builtins,
    lanewise_builtins,
    limits,
    math_builtins,
    python_builtins,
)
from lanewise._reader.branches import run_block
from lanewise._reader.definition import Definition
from lanewise._reader.dialect import NATIVE, Dialect
from lanewise._reader.expressions import EXPRESSIONS
from lanewise._reader.interface import Argument, Constant, TensorType, Translation
from lanewise._reader.names import adopt
from lanewise._reader.pointers import pointer_to
from lanewise._reader.state import Reader, Unreachable
from lanewise._reader.statements import STATEMENTS
from lanewise._reader.syntax import syntax_of
from lanewise._reader.values import Buffer
from lanewise._reader.wrappers import check_wrappers
from lanewise._values.dtypes import BY_CODE, Bool, Int64
from lanewise._values.errors import CompileError, CompileRecursionError

BUILTINS = (
    lanewise_builtins.BUILTINS
    | math_builtins.BUILTINS
    | python_builtins.BUILTINS
    | array_names.BUILTINS
    | block_builtins.BUILTINS
)
_WEAK_FLOAT = len(BY_CODE)  # It follows the dtypes in `ir::Scalar`.
_SCALAR_CODES: dict[type, int] = {bool: Bool._code, int: Int64._code, float: _WEAK_FLOAT}
# In the order of `ir::MathMode` and `ir::BoundsMode`.
_MATH_MODES, _BOUNDS_MODES = ("fast", "strict"), ("check", "zero", "off")


def _parameter_value(reader: Reader, name: str, argument: Argument) -> object:
    if isinstance(argument, Constant):
        reader.constexprs.append(argument.value)
        return adopt(reader, argument.value)
    if not isinstance(argument, TensorType):
        return reader.build.add_parameter(name, _SCALAR_CODES[argument.type], False)
    value = reader.build.add_parameter(name, argument.dtype._code, True)
    reader.buffers.append(Buffer(value, name, argument.dtype, argument.rank, len(reader.buffers)))
    return pointer_to(reader.buffers[-1])


def _read(
    definition: Definition, arguments: Sequence[Argument], build: _core.Builder, dialect: Dialect
) -> Translation:
    check_wrappers(definition.wrappers)
    syntax = syntax_of(definition.function)
    handlers = {**EXPRESSIONS, **dialect.expressions}, {**STATEMENTS, **dialect.statements}
    reader = Reader(build, *handlers, BUILTINS, dialect)
    reader.steps_left += limits.EXPANSION_PER_OWN_NODE * syntax.liveness.size
    frame = reader.enter(definition.function, syntax, ())
    reader.at(syntax.node)
    if (values := dialect.bind(reader, arguments)) is None:
        pairs = zip(definition.parameters, arguments, strict=True)
        values = {each.name: _parameter_value(reader, each.name, given) for each, given in pairs}
    frame.variables.update(values)
    try:
        run_block(reader, syntax.body, 0)
    except Unreachable:
        pass
    if reader.doubts:
        raise reader.doubts[0]
    dependencies = list(reader.dependencies.values())
    ends = None
    if dialect.passes_constants_at_run_time:
        ends = build.find_range_like_constants(reader.retypings)
    ints = range(0) if ends is None else range(ends[0], ends[1] + 1)
    return Translation(build.finish(), dependencies, {}, ints)


def read(
    definition: Definition,
    arguments: Sequence[Argument],
    math: str = "fast",
    bounds: str = "check",
    dialect: Dialect = NATIVE,
) -> Translation:
    """Builds the kernel's IR. There is one argument for each parameter."""
    try:
        options = _MATH_MODES.index(math), _BOUNDS_MODES.index(bounds)
        build = _core.Builder(definition.name, *options)
        with limits.HEADROOM:
            return _read(definition, arguments, build, dialect)
    except (CompileError, RecursionError, MemoryError) as caught:
        error = caught
    if not isinstance(error, CompileError):
        # Python's parser reports that its own stack is full as a MemoryError.
        error = CompileRecursionError("the kernel is nested too deeply", definition.span)
    error._locate(error._span, definition.name)
    # The reader's own frames would only bury the user's line.
    raise error.with_traceback(None)
