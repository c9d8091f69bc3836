"""`triton.runtime`."""

from lanewise.compat.triton.runtime import autotuner, cache, errors, interpreter, jit
from lanewise.compat.triton.runtime.autotuner import (
    Autotuner,
    Config,
    Heuristics,
    autotune,
    heuristics,
)
from lanewise.compat.triton.runtime.driver import driver
from lanewise.compat.triton.runtime.errors import InterpreterError, OutOfResources
from lanewise.compat.triton.runtime.jit import (
    JITFunction,
    KernelInterface,
    MockTensor,
    TensorWrapper,
    reinterpret,
)

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "autotune",
    "autotuner",
    "cache",
    "driver",
    "errors",
    "heuristics",
    "interpreter",
    "jit",
    "reinterpret",
]
