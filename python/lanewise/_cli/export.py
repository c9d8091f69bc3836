"""`lanewise export`."""

from __future__ import annotations

import argparse
import ast
import os
import runpy
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import lanewise
from lanewise import _core
from lanewise._compile.compiled import CompiledKernel
from lanewise._launch.compiled import CompiledFunction
from lanewise._launch.fused import FusedFunction
from lanewise._values.dtypes import DType
from lanewise._values.errors import Error
from lanewise._values.quantities import printable

_Compiled = CompiledKernel | CompiledFunction


class _UsageError(Exception):
    """Something that the command line must say otherwise."""


def _load(source: str) -> dict[str, Any]:
    """Runs it under a name of its own, so that what only a script should do is left out."""
    if os.path.isfile(source):
        sys.path.insert(0, os.path.dirname(os.path.abspath(source)))
        return runpy.run_path(source, run_name="__export__")
    if source.endswith(".py") or not all(part.isidentifier() for part in source.split(".")):
        raise _UsageError(f"there is no file {source!r}")
    sys.path.insert(0, os.getcwd())
    try:
        __import__(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
        raise _UsageError(f"there is no file or module {source!r}") from None
    return vars(sys.modules[source])


def _value_of(node: ast.expr) -> object:
    """A literal, a dtype, or an array written as `Float32[8, 64]`."""
    named = node.value if isinstance(node, ast.Subscript) else node
    dtype = getattr(lanewise, named.id, None) if isinstance(named, ast.Name) else None
    if not isinstance(dtype, DType):
        return ast.literal_eval(node)
    if not isinstance(node, ast.Subscript):
        return dtype
    return lanewise.empty(ast.literal_eval(node.slice), dtype=dtype)


def _parse_arguments(text: str) -> tuple[list[object], dict[str, object]]:
    try:
        call = ast.parse(f"f({text})", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            keywords = {str(each.arg): _value_of(each.value) for each in call.keywords}
            return [_value_of(each) for each in call.args], keywords
    except (SyntaxError, ValueError, TypeError):
        pass
    except MemoryError as error:
        raise _UsageError(f"--arguments is too large: {error}") from None
    raise _UsageError(
        f"--arguments takes arrays, dtypes and literals, as in 'Float32[8, 64], 2.0, N=64', but "
        f"got {text!r}"
    )


def _parse_extents(option: str, text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise _UsageError(f"{option} takes numbers such as 64 or 8,8, not {text!r}") from None


def _compile(name: str, found: Any, options: argparse.Namespace) -> _Compiled:
    if isinstance(found, _Compiled):
        if options.arguments or options.grid or options.threads:
            raise _UsageError(f"{name} is compiled already, so it takes no arguments or grid")
        return found
    is_fused = isinstance(found, FusedFunction)
    if not is_fused and not isinstance(found, lanewise.Kernel):
        raise _UsageError(f"{name} is neither a kernel, a fused function, nor compiled from one")
    if options.arguments is None:
        raise _UsageError(f"{name} needs --arguments, such as 'Float32[8, 64], 2.0, N=64'")
    arguments, keywords = _parse_arguments(options.arguments)
    if is_fused and (options.grid or options.threads):
        raise _UsageError(f"{name} is a fused function, which takes no --grid or --threads")
    if not is_fused:
        if options.grid is None:
            raise _UsageError(f"{name} needs --grid, the programs of a typical launch")
        threads = _parse_extents("--threads", options.threads or "1")
        found = found[_parse_extents("--grid", options.grid), threads]
    try:
        compiled: _Compiled = found.compile(*arguments, **keywords)
    except Error:
        raise
    except TypeError as error:
        raise _UsageError(str(error)) from None
    return compiled


def _refuse_clashes(names: Iterable[str]) -> None:
    """One export would replace the other's files."""
    taken: dict[str, str] = {}
    for name in names:
        in_c = _core.c_identifier(name)
        if taken.setdefault(in_c, name) != name:
            raise _UsageError(f"{taken[in_c]} and {name} would both be lw_{in_c}. Rename one")


def _find(options: argparse.Namespace) -> Iterator[tuple[str, _Compiled]]:
    source, _, name = options.source.rpartition(":")
    if not source or not name.isidentifier() or os.path.isfile(options.source):
        source, name = options.source, ""
    names = _load(source)
    if name:
        if name not in names:
            raise _UsageError(f"{source} defines no {name}")
        yield options.name or name, _compile(name, names[name], options)
        return
    if options.name or options.arguments or options.grid or options.threads:
        raise _UsageError(f"say which function these options are for, as in {source}:NAME")
    compiled = [(name, each) for name, each in names.items() if isinstance(each, _Compiled)]
    if not compiled:
        raise _UsageError(
            f"{source} keeps no result of compile() in a global. Add one, or name a function as in "
            f"{source}:NAME and give --arguments"
        )
    _refuse_clashes(name for name, _ in compiled)
    yield from compiled


def run(options: argparse.Namespace) -> bool:
    """Prints the path of each file. An error in the user's own code keeps its traceback."""
    written: dict[Path, None] = {}
    try:
        for name, compiled in list(_find(options)):
            try:
                written |= dict.fromkeys(compiled.export(options.folder, options.target, name=name))
            except (OSError, ValueError) as error:
                raise _UsageError(str(error)) from None
    except (_UsageError, Error) as error:
        print("lanewise:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return False
    finally:
        for path in written:
            print(printable(str(path)))
    return True
