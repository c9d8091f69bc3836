"""Says which tuning problem a launch poses, in words that are the same in every process.

They come from the source and not from the IR, so that a winner outlives a release. Two problems
that are wrongly given the same words share a winner, which costs speed and never a right result.
"""

from __future__ import annotations

import dataclasses
import enum
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise import _core
from lanewise._compile import cache
from lanewise._reader import MISSING, Dependency, Safeguard, ScalarType, TensorType
from lanewise._reader.syntax import syntax_of
from lanewise._values import machine
from lanewise._values.constants import is_compound
from lanewise._values.device import gpu_properties
from lanewise._values.dtypes import DType

if TYPE_CHECKING:
    from lanewise._launch.kernel import Kernel
    from lanewise._tuning.trials import Request

_MAX_DEPTH = 8


def _describe(value: Any, depth: int = 0) -> str:
    if isinstance(value, np.generic):
        return f"{value.dtype.name}({value.item()!r})"
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if type(value) is int:
        return str(value) if value.bit_length() < 1000 else hex(value)
    if value is None or isinstance(value, int | float | str | range):
        return repr(value)
    if isinstance(value, DType | np.dtype):
        return str(value.name)
    if depth < _MAX_DEPTH and isinstance(value, tuple | list):
        return f"({', '.join(_describe(item, depth + 1) for item in value)})"
    if depth < _MAX_DEPTH and dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        return type(value).__name__ + _describe(fields, depth + 1)
    # A helper's text is told by the dependency on its code.
    is_named = isinstance(value, type | ModuleType | FunctionType | MethodType)
    return str(value.__name__ if is_named else getattr(value, "__name__", type(value).__name__))


def for_the_record(value: Any) -> object:
    """A key's value, or its name if keeping it could keep a model alive."""
    return _describe(value) if _may_hold_a_model(value) else value


def _may_hold_a_model(value: Any) -> bool:
    if isinstance(value, FunctionType):
        return value.__closure__ is not None
    if isinstance(value, tuple | list):
        return any(map(_may_hold_a_model, value))
    if dataclasses.is_dataclass(value) and is_compound(value):
        return any(
            _may_hold_a_model(getattr(value, each.name)) for each in dataclasses.fields(value)
        )
    plain = int | float | str | range | enum.Enum | np.generic | np.dtype | type | ModuleType
    return not (value is None or isinstance(value, plain | DType | _core.ArrayFunction))


def _source(function: FunctionType) -> str:
    """Without its decorators, and wherever it stands in whichever file."""
    syntax = syntax_of(function)
    return textwrap.dedent("\n".join(syntax.lines[syntax.node.lineno - 1 : syntax.node.end_lineno]))


def _describe_kernel(kernel: Kernel, dependencies: Iterable[Dependency]) -> str:
    parts = set()
    for holder, key, value in (each for each in dependencies if not isinstance(each, Safeguard)):
        if key == "__code__" and isinstance(holder, FunctionType):
            parts.add(_source(holder))
        elif value is not MISSING and not isinstance(value, ModuleType | type | FunctionType):
            parts.add(f"{key} = {_describe(value)}")
    whole = [_source(kernel._definition.function), kernel._math, kernel._bounds, *sorted(parts)]
    return cache.digest("\0".join(whole).encode(errors="backslashreplace")).hex()


def _describe_type(argument: object) -> str:
    if isinstance(argument, TensorType):
        return argument.dtype.name
    return argument.type.__name__ if isinstance(argument, ScalarType) else "-"


def _describe_device(name: str) -> str:
    if gpu := gpu_properties(name):
        return f"{name.partition(':')[0]}, {gpu.model}, {gpu.driver}"
    if name != "cpu":
        return name
    target = _core.cpu_target().name
    return f"cpu, {machine.processor_identity()}, {target}, {_core.thread_count()} threads"


def identify(
    kernel: Kernel,
    configs: Iterable[Mapping[str, object]],
    key: Sequence[str],
    request: Request,
    dependencies: Iterable[Dependency],
) -> dict[str, object]:
    """`dependencies` are those of the kernel's translations under all of its configs."""
    return {
        "kernel": _describe_kernel(kernel, dependencies),
        "configs": [{name: _describe(value) for name, value in each.items()} for each in configs],
        "key": {name: _describe(value) for name, value in zip(key, request.key, strict=True)},
        "types": [_describe_type(argument) for argument in request.types],
        "device": _describe_device(request.device),
    }


def identify_source(
    function: FunctionType,
    configs: Iterable[Mapping[str, object]],
    key: Sequence[object],
    device: str,
) -> dict[str, object]:
    """The same for a kernel that has not been read yet, and whose key holds its types too."""
    return {
        "kernel": cache.digest(_source(function).encode(errors="backslashreplace")).hex(),
        "configs": [{name: _describe(value) for name, value in each.items()} for each in configs],
        "key": {str(at): _describe(value) for at, value in enumerate(key)},
        "types": [],
        "device": _describe_device(device),
    }
