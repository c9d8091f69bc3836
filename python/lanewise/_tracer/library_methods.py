"""The methods of NumPy's and PyTorch's arrays that a Tensor lacks, and that are one of our ops."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._arrays import elementwise
from lanewise._arrays.function import Operation
from lanewise._tracer import libraries
from lanewise._tracer.libraries import Foreign, NumpyTraced, TorchTraced
from lanewise._values import dtypes
from lanewise._values.containers import is_array
from lanewise._values.errors import CompileTypeError

_BINARY = ("atan2", "copysign", "fmod", "maximum", "minimum", "clamp_min", "clamp_max")
_LOGICAL = ("logical_and", "logical_or", "logical_xor")
_ELEMENTWISE: dict[str, Operation] = {
    **elementwise.SHARED,
    **{
        name: getattr(elementwise, name)
        for name in """negative trunc square isnan isinf isfinite logical_not logical_and logical_or
        logical_xor maximum minimum""".split()
    },
    "reciprocal": lambda x: elementwise.divide(1, x),
    "clamp_min": lambda x, low: elementwise.clip(x, low, None),
    "clamp_max": lambda x, high: elementwise.clip(x, None, high),
    "relu": lambda x: elementwise.where(x <= 0, 0, x),
}
_OPERATORS = {
    **{
        name: getattr(operator, name) for name in "add sub mul pow matmul eq ne lt le gt ge".split()
    },
    "div": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
}
_CASTS = {
    "float": dtypes.Float32,
    "half": dtypes.Float16,
    "bfloat16": dtypes.BFloat16,
    "int": dtypes.Int32,
    "long": dtypes.Int64,
    "bool": dtypes.Bool,
}
_NUMPY_FUNCTIONS = "argsort cumprod cumsum dot prod ravel repeat round swapaxes take".split()
_SYNONYMS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")},
    "absolute": "abs",
    "neg": "negative",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "clip": "clamp",
}


def _lift(self: Foreign, value: object) -> Any:
    tracer = self._tracer
    return tracer.as_its_library(tracer.stand_in(value)) if is_array(value) else value


def _apply(self: Foreign, theirs: Any, ours: Operation, *others: object) -> Any:
    """`theirs` is the library's own function, which says the result's dtype."""
    operands = [self, *(_lift(self, each) for each in others)]
    for other in (each for each in operands if isinstance(each, libraries.JaxTraced)):
        libraries.check_not_weak(self, other)
    wanted = libraries.dtype_of_result(self, theirs, operands)
    if wanted is None:
        given = ", ".join(str(getattr(each, "dtype", type(each).__name__)) for each in operands)
        self._tracer.fail(CompileTypeError, f"{theirs.__name__} does not take ({given})")
    given_operands = operands
    if wanted is not dtypes.Bool:
        operands = [
            each.astype(wanted, copy=False) if isinstance(each, Foreign) else each
            for each in operands
        ]
    result = ours(*operands)
    libraries.note_weakness(result, given_operands)
    return self._finished(result)


def _taking(count: int, name: str, run: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Foreign, *arguments: object, **keywords: object) -> Any:
        if keywords or len(arguments) != count:
            form = f"x.{name}({'y' * count})"
            cause = f"in a fused function, {name} takes no other arguments than in {form}"
            self._tracer.fail(CompileTypeError, cause, "Write the rest with operators.")
        libraries.autocast_of(self, name)
        return run(self, *arguments)

    return method


def _elementwise(name: str) -> Callable[..., Any]:
    def run(self: Foreign, *others: object) -> Any:
        return _apply(self, getattr(sys.modules["torch"].Tensor, name), _ELEMENTWISE[name], *others)

    return _taking(int(name in _BINARY + _LOGICAL), name, run)


def _operator(name: str) -> Callable[..., Any]:
    return _taking(1, name, lambda self, other: _OPERATORS[name](self, _lift(self, other)))


def _cast(name: str) -> Callable[..., Any]:
    return _taking(0, name, lambda self: self.astype(_CASTS[name], copy=False))


def _softmax(name: str) -> Callable[..., Any]:
    def method(self: Foreign, dim: int, dtype: object = None) -> Any:
        libraries.autocast_of(self, name)
        x = self if dtype is None else self.astype(dtype, copy=False)
        return getattr(_core.hooks.package.nn, name)(x, dim)

    return method


def _clamp(self: Any, min: object = None, max: object = None) -> Any:
    if min is None and max is None:
        self._tracer.fail(CompileTypeError, "clamp needs a min or a max")
    raised = self if min is None else self.clamp_min(min)
    return raised if max is None else raised.clamp_max(max)


def _numpy_clip(self: Foreign, min: object = None, max: object = None) -> Any:
    x = self._finished(self.copy())
    with libraries.checked(self, min, max):
        x = x if min is None else _apply(x, np.maximum, _ELEMENTWISE["clamp_min"], min)
        return x if max is None else _apply(x, np.minimum, _ELEMENTWISE["clamp_max"], max)


def _as_function(name: str) -> Callable[..., Any]:
    def method(self: Foreign, *arguments: object, **keywords: object) -> Any:
        return _core.hooks.operations.call_function(getattr(np, name), (self, *arguments), keywords)

    return method


def install() -> None:
    for name in _NUMPY_FUNCTIONS:
        setattr(NumpyTraced, name, _as_function(name))
    methods = {
        **{name: _elementwise(name) for name in _ELEMENTWISE},
        **{name: _operator(name) for name in _OPERATORS},
        **{name: _cast(name) for name in _CASTS},
        **{name: _softmax(name) for name in ("softmax", "log_softmax")},
        "clamp": _clamp,
    }
    for name, method in (methods | {new: methods[old] for new, old in _SYNONYMS.items()}).items():
        setattr(TorchTraced, name, method)
    NumpyTraced.clip = _numpy_clip  # type: ignore[attr-defined]
