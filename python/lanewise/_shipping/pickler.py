"""The writing half of the format. Classes, and functions without source, go to cloudpickle."""

from __future__ import annotations

import ast
import dis
import functools
import importlib
import io
import operator
import pickle
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from lanewise import _core
from lanewise._arrays.annotations import ArrayType
from lanewise._arrays.function import FLOAT, INT
from lanewise._arrays.language import constexpr
from lanewise._arrays.tensor import Tensor
from lanewise._launch.fused import FusedFunction
from lanewise._launch.kernel import Kernel
from lanewise._reader import Parameter
from lanewise._reader.matching import postpones_annotations
from lanewise._reader.syntax import syntax_of
from lanewise._reader.wrappers import check_wrappers
from lanewise._shipping import builders
from lanewise._shipping.sharing import Owners, is_array
from lanewise._tuning import TunedKernel
from lanewise._values.errors import CompileError
from lanewise._values.references import all_code, closure_of, names_in

_PROTOCOL = 5
_MANGLED = re.compile(r"_[^_].*__.*[^_]")
_KERNEL_ANNOTATIONS = {"constexpr": constexpr, "int": int, "float": float, "bool": bool}

Reduction = tuple[Any, ...]


def is_named(thing: Any) -> bool:
    """Whether its module and name lead back to it in this process."""
    found: object = sys.modules.get(getattr(thing, "__module__", None) or "")
    for part in getattr(thing, "__qualname__", "<none>").split("."):
        found = getattr(found, part, None)
    return found is thing


def is_importable(thing: Any) -> bool:
    """Whether they do in another process too, and cloudpickle was not asked to copy the module."""
    if not is_named(thing) or thing.__module__ in ("__main__", "__mp_main__"):
        return False
    copied = cloudpickle.list_registry_pickle_by_value()
    return not any(f"{thing.__module__}.".startswith(f"{name}.") for name in copied)


@functools.cache
def _public_names() -> dict[int, str]:
    package = _core.hooks.package
    names = [*package.__all__, *(f"nn.{name}" for name in package.nn.__all__)]
    return {id(builders.public_name(name)): name for name in names}


@functools.lru_cache(maxsize=512)
def _names_in(code: CodeType) -> tuple[list[str], set[str]]:
    """The globals that the code reads, and all its names, those of attributes too."""
    instructions = [each for inner in all_code(code) for each in dis.get_instructions(inner)]
    read = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    # pytest's rewriting adds names that the source does not have.
    spelled = sorted(filter(str.isidentifier, read))
    return spelled, names_in(code)


def _source_of(function: FunctionType) -> tuple[int, str]:
    """Its first line's number and its own text, in the columns where it stood."""
    syntax = syntax_of(function)
    node = syntax.node
    lines = syntax.lines[node.lineno - 1 : node.end_lineno]
    if isinstance(node, ast.Lambda):
        lines[-1] = lines[-1].encode()[: node.end_col_offset].decode() + ")"
        opening = "(".ljust(node.col_offset)
        lines[0] = opening + lines[0].encode()[node.col_offset :].decode()
    return node.lineno, "\n".join(lines)


def _submodules(values: list[object], names: set[str]) -> Iterator[str]:
    """With `import scipy.special`, the global is `scipy`, whose own import may not be enough."""
    for module in values:
        if isinstance(module, ModuleType):
            found = sorted({f"{module.__name__}.{name}" for name in names} & sys.modules.keys())
            yield from found
            yield from _submodules([sys.modules[name] for name in found], names)


def _state_of(function: FunctionType) -> dict[str, object]:
    read, names = _names_in(function.__code__)
    scope = {name: function.__globals__[name] for name in read if name in function.__globals__}
    closure = closure_of(function)
    modules = list(_submodules([*scope.values(), *closure.values()], names))
    attributes = function.__dict__
    return {"globals": scope, "closure": closure, "submodules": modules, "attributes": attributes}


def _reduce_function(function: FunctionType) -> Reduction | None:
    """None if its text alone would not give it back."""
    code = function.__code__
    if "__class__" in code.co_freevars or any(map(_MANGLED.fullmatch, _names_in(code)[1])):
        return None
    try:
        line, text = _source_of(function)
    except CompileError:
        return None
    fields = {
        "name": function.__name__,
        "qualname": function.__qualname__,
        "module": function.__module__,
        "file": code.co_filename,
        "line": line,
        "text": text,
        "is_lambda": code.co_name == "<lambda>",
        "free_names": code.co_freevars,
        "postpones": postpones_annotations(code),
        "defaults": function.__defaults__,
        "keyword_defaults": function.__kwdefaults__,
    }
    state = _state_of(function)
    return builders.make_function, (fields,), state, None, None, builders.fill_function


def _kernel_annotation(parameter: Parameter) -> object:
    if parameter.is_optional and parameter.kind in ("int", "float", "bool"):
        return f"{parameter.kind} | None"
    return _KERNEL_ANNOTATIONS.get(parameter.kind, parameter.dtype or Tensor)


def _reduce_kernel(kernel: Kernel) -> Reduction:
    definition = kernel._definition
    try:
        syntax_of(definition.function)
        check_wrappers(definition.wrappers)
    except CompileError as error:
        raise pickle.PicklingError(error.cause) from None
    annotations = {
        each.name: _kernel_annotation(each) for each in definition.parameters if each.kind != "any"
    }
    options = {
        "math": kernel._math,
        "bounds": kernel._bounds,
        "implicit_barriers": kernel._implicit_barriers,
    }
    return builders.build_kernel, (definition.function, annotations, options)


def _reduce_tuned(kernel: TunedKernel) -> Reduction:
    configs = [config._all_values() for config in kernel.configs]
    options = {
        "key": kernel._key,
        "warmup": kernel._effort.warmup,
        "repeats": kernel._effort.repeats,
    }
    return builders.build_tuned, (kernel.kernel, configs, options)


def _reduce_fused(fused: FusedFunction) -> Reduction:
    annotations = {
        each.name: {INT: int, FLOAT: float}.get(each.kind, each.array_type)
        for each in fused._parameters
    }
    options = {"math": "strict" if fused._is_strict else "fast"}
    return builders.build_fused, (fused._function, annotations, options)


_REDUCERS: dict[type, Any] = {
    Kernel: _reduce_kernel,
    TunedKernel: _reduce_tuned,
    FusedFunction: _reduce_fused,
}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, compiled: object) -> None:
        super().__init__(stream, _PROTOCOL)
        self.shared: list[object] = []
        self._owners = Owners(compiled)
        self._positions: dict[int, int] = {}

    def persistent_id(self, thing: Any) -> int | None:
        if not (is_array(thing) or thing in self._owners):
            return None
        if id(thing) not in self._positions:
            self._positions[id(thing)] = len(self.shared)
            self.shared.append(thing)
        return self._positions[id(thing)]

    def reducer_override(self, thing: Any) -> Any:
        if (name := _public_names().get(id(thing))) is not None:
            return builders.public_name, (name,)
        if isinstance(thing, ModuleType) and sys.modules.get(thing.__name__) is thing:
            if thing.__name__ not in cloudpickle.list_registry_pickle_by_value():
                return importlib.import_module, (thing.__name__,)
        elif isinstance(thing, ArrayType):
            items = (thing.dtype, *thing.axes) if thing.dtype else thing.axes
            return operator.getitem, (Tensor, items)
        elif isinstance(thing, Kernel | FusedFunction):
            if is_importable(thing):
                return NotImplemented
            if type(thing) not in _REDUCERS:
                raise pickle.PicklingError("an alias's kernel can be pickled only by name")
            return _REDUCERS[type(thing)](thing)
        elif isinstance(thing, FunctionType) and not is_importable(thing):
            return _reduce_function(thing) or super().reducer_override(thing)
        elif isinstance(thing, functools._lru_cache_wrapper) and not is_importable(thing):
            return builders.build_cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


def dump(compiled: object) -> tuple[bytes, list[object]]:
    """The payload for a kernel or a fused function, and what it names by position."""
    stream = io.BytesIO()
    pickler = _Pickler(stream, compiled)
    pickler.dump(compiled)
    return stream.getvalue(), pickler.shared
