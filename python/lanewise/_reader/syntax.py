"""A function's syntax tree and its analysis, found once for each code object."""

from __future__ import annotations

import ast
import inspect
import os
from types import CodeType, FunctionType

from lanewise._reader.liveness import Liveness
from lanewise._reader.matching import FunctionNode, find_function
from lanewise._reader.sources import Lines, candidate_texts
from lanewise._values.errors import CompileSourceError, CompileSyntaxError, remember_source
from lanewise._values.lines import definition_of

_MAX_CACHED = 512
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Syntax:
    """What the reader knows of a function without its arguments."""

    def __init__(self, node: FunctionNode, lines: Lines, code: CodeType) -> None:
        self.node = node
        self.lines = lines
        if isinstance(node, ast.Lambda):
            self.body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            self.body = node.body
        self.liveness = Liveness(self.body, (*code.co_varnames, *code.co_cellvars))


_cache: dict[tuple[CodeType, str], Syntax] = {}


def _refuse_missing_source(code: CodeType) -> CompileSourceError:
    if os.path.isfile(code.co_filename):
        return CompileSourceError(
            f"{code.co_filename} has changed since '{code.co_name}' was defined from it",
            mend="Reload the module or restart Python, so that the two agree.",
        )
    return CompileSourceError(
        f"Python keeps no source for '{code.co_name}', which was defined in {code.co_filename}",
        mend="Put it in a file, or pass its text to lw.kernel_from_source(text).",
    )


def _parse(function: FunctionType) -> Syntax:
    code = function.__code__
    for lines in candidate_texts(function):
        node = find_function(lines, function)
        if node is not None:
            return Syntax(node, lines, code)
    if code.co_flags & _SUSPENDS:
        cause = f"'{code.co_name}' is async or a generator, which a kernel cannot be or call"
        raise CompileSyntaxError(cause, definition_of(function))
    raise _refuse_missing_source(code)


def syntax_of(function: FunctionType) -> Syntax:
    """Raises a CompileError unless the text that Python ran can still be found."""
    code = function.__code__
    key = (code, code.co_filename)  # Equal code objects may come from different files.
    syntax = _cache.pop(key, None) or _parse(function)
    _cache[key] = syntax
    if len(_cache) > _MAX_CACHED:
        for oldest in list(_cache)[:-_MAX_CACHED]:
            _cache.pop(oldest, None)
    remember_source(code.co_filename, syntax.lines)
    return syntax
