"""Triton's interface, over Lanewise. docs/guide/triton.md says what differs."""

import operator as _operator
import typing as _typing

from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.triton import (
    backends,
    compiler,
    errors,
    knobs,
    language,
    runtime,
    testing,
    tools,
)
from lanewise.compat.triton.compiler.errors import CompilationError
from lanewise.compat.triton.errors import TritonError
from lanewise.compat.triton.language._constexpr import unwrap as _unwrap
from lanewise.compat.triton.runtime.autotuner import Config, autotune, heuristics
from lanewise.compat.triton.runtime.driver import set_allocator
from lanewise.compat.triton.runtime.errors import InterpreterError, OutOfResources
from lanewise.compat.triton.runtime.jit import (
    JITFunction,
    KernelInterface,
    MockTensor,
    TensorWrapper,
    constexpr_function,
    jit,
    reinterpret,
)

__version__ = "3.7.1"

__all__ = [
    "CompilationError",
    "Config",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "__version__",
    "autotune",
    "backends",
    "cdiv",
    "compiler",
    "constexpr_function",
    "errors",
    "heuristics",
    "jit",
    "knobs",
    "language",
    "next_power_of_2",
    "reinterpret",
    "runtime",
    "set_allocator",
    "testing",
    "tools",
]


def cdiv(x: _typing.Any, y: _typing.Any) -> _typing.Any:
    return (_unwrap(x) + _unwrap(y) - 1) // _unwrap(y)


def next_power_of_2(n: _typing.Any) -> int:
    """The least power of two that is not below `n`, or 0 for 0."""
    whole = _operator.index(n)
    return 1 << (whole - 1).bit_length() if whole > 0 else 0


_refuse_missing(__name__)
