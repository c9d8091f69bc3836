"""NumPy's ufuncs on the arrays of a trace, with NumPy's result types and errors."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from lanewise import _core
from lanewise._arrays.function import Array
from lanewise._operations import indexing
from lanewise._tracer import libraries
from lanewise._tracer.float_errors import CheckingBuilder
from lanewise._tracer.libraries import NumpyTraced
from lanewise._tracer.traced import Traced
from lanewise._values import alternatives
from lanewise._values.containers import is_array
from lanewise._values.dtypes import BY_CODE, as_dtype, is_floating
from lanewise._values.errors import CompileTypeError

lw = _core.hooks.package

# The stand-ins' own operators know NumPy's rules for these.
_OPERATORS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "power": "pow",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "matmul": "matmul",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "left_shift": "lshift",
    "right_shift": "rshift",
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "negative": "neg",
    "positive": "pos",
    "absolute": "abs",
    "invert": "invert",
}
_MIRRORS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
# Those that can make a NaN or an infinity of finite numbers, and those that cannot.
_FALLIBLE = """exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh arcsin arccos arccosh
arctanh hypot logaddexp fmod""".split()
_SAFE = """tanh arctan arctan2 arcsinh ceil floor trunc sign signbit copysign isnan isinf isfinite
maximum minimum logical_and logical_or logical_xor logical_not nextafter vecdot""".split()
_FORMULAS: dict[str, Callable[..., Array]] = {
    "fabs": lambda x: lw.abs(x),
    "rint": lambda x: lw.round(x),
    "conjugate": lambda x: lw.positive(x),
    "fmax": lambda a, b: lw.where(lw.isnan(b), a, lw.where(lw.isnan(a), b, lw.maximum(a, b))),
    "fmin": lambda a, b: lw.where(lw.isnan(b), a, lw.where(lw.isnan(a), b, lw.minimum(a, b))),
    "heaviside": lambda x, at_zero: lw.where(x == 0, at_zero, lw.maximum(lw.sign(x), 0)),
}
# These run on NumPy's stand-ins, whose operators check them.
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
}
_REDUCTIONS: dict[str, Any] = {
    "add": np.sum,
    "multiply": np.prod,
    "maximum": np.max,
    "minimum": np.min,
    "logical_and": np.all,
    "logical_or": np.any,
}
_ACCUMULATIONS: dict[str, Any] = {"add": np.cumsum, "multiply": np.cumprod}


def refuse(name: str, detail: str = "") -> NoReturn:
    cause = f"NumPy's {name} cannot work on an array that is being traced{detail}"
    mend = "" if detail else alternatives.for_a_function(name, is_numpy=True)
    _core.current_tracer().fail(CompileTypeError, cause, mend)
    raise AssertionError


def as_numpy(name: str, value: Any) -> Any:
    """An array, or a sequence of numbers, as a stand-in that has NumPy's methods."""
    tracer = _core.current_tracer()
    if isinstance(value, list | tuple | range):
        value = np.asarray(value)
    elif isinstance(value, np.generic):
        return finished(tracer.full((), value, as_dtype(value.dtype)))
    if is_array(value):
        value = tracer.as_its_library(tracer.stand_in(value))
    if isinstance(value, libraries.TorchTraced | libraries.JaxTraced):
        refuse(name, ", unless that is NumPy's or a Tensor")
    return libraries.recast(value, NumpyTraced) if isinstance(value, Traced) else value


def finished(result: Array) -> Array:
    """As NumPy gives it: a scalar, if it has no axes."""
    stand_in: Any = libraries.recast(result, NumpyTraced)
    return stand_in._finished(stand_in)


def kind_of(operand: Any) -> Any:
    """For NumPy's rules: a dtype, or the class of a Python number."""
    if isinstance(operand, Traced) and not operand._native.weak:
        return BY_CODE[operand._native.dtype].numpy
    kind = libraries.describe_operand(NumpyTraced, operand)
    if kind is None:
        cause = f"NumPy's functions need arrays or numbers, not a {type(operand).__name__}"
        _core.current_tracer().fail(CompileTypeError, cause)
    return np.dtype(bool) if kind is bool else kind


def as_dtype_of_numpy(operand: Any, dtype: np.dtype[Any]) -> Array:
    if isinstance(operand, NumpyTraced):
        return operand.astype(dtype, copy=False)
    return finished(_core.current_tracer().full((), operand, as_dtype(dtype)))


@contextlib.contextmanager
def checks_for(result: Array) -> Iterator[CheckingBuilder | None]:
    """The builder, if NumPy's errors are to be looked for in such a result."""
    builder = result._tracer.builder
    with libraries.checked(result):
        is_checked = isinstance(builder, CheckingBuilder) and builder._failed is not None
        yield builder if is_checked and is_floating(BY_CODE[result._native.dtype]) else None


def _operate(name: str, inputs: Sequence[Any]) -> Array:
    if len(inputs) == 1:
        return getattr(operator, name)(inputs[0])
    left, right = inputs
    if isinstance(left, Traced):
        return getattr(left, f"__{name}__")(right)
    # To compare a NumPy scalar, NumPy first makes an array of it.
    is_scalar = name in _MIRRORS and type(left) is np.ndarray and left.ndim == 0
    return getattr(right, f"__{_MIRRORS.get(name, 'r' + name)}__")(left[()] if is_scalar else left)


def _compute(ufunc: np.ufunc, inputs: Sequence[Any]) -> Array:
    name = ufunc.__name__
    if name not in (*_OPERATORS, *_FALLIBLE, *_SAFE, *_FORMULAS, *_ARITHMETIC):
        refuse(name)
    operands = [as_numpy(name, each) for each in inputs]
    *given, wanted = ufunc.resolve_dtypes((*map(kind_of, operands), None))
    if name in _OPERATORS:
        if not any(isinstance(each, NumpyTraced) for each in operands):
            operands = list(map(as_dtype_of_numpy, operands, given))
        result = _operate(_OPERATORS[name], operands)
        return result.astype(wanted, copy=False) if name == "power" else result
    if wanted.kind == "b" and name.startswith("logical"):
        given = [np.dtype(bool)] * len(given)
    operands = list(map(as_dtype_of_numpy, operands, given))
    if name in _ARITHMETIC:
        if name == "reciprocal" and wanted.kind != "f":
            refuse(name, " and holds integers")
        return _ARITHMETIC[name](*operands)
    if wanted.kind != "f" and name in ("ceil", "floor", "trunc"):
        return finished(lw.positive(operands[0]))
    ours = _FORMULAS.get(name) or getattr(lw, name.replace("arc", "a"))
    result = finished(ours(*operands)).astype(wanted, copy=False)
    with checks_for(result) as builder:
        if builder is not None and name in _FALLIBLE:
            builder.check_function(name, result._value, [each._value for each in operands])
    return result


def store(name: str, result: Array, out: Any) -> Array:
    """For `out=`."""
    target = as_numpy(name, out)
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        cause = f"{name} gives {result.dtype}, which {target.dtype} cannot hold"
        target._tracer.fail(CompileTypeError, cause)
    target[...] = result
    return out


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Mapping[str, Any]
) -> Array:
    name, rest = ufunc.__name__, dict(options)
    if getattr(np, name, None) is not ufunc:
        _core.current_tracer().fail(CompileTypeError, f"the ufunc {name} is not one of NumPy's own")
    if method == "__call__" and name in _OPERATORS and not options and len(inputs) == 2:
        # An operator of NumPy's array comes here, whatever is on its right.
        if isinstance(inputs[0], np.ndarray | np.generic):
            return _operate(_OPERATORS[name], inputs)
    (out,) = rest.pop("out", (None,))[:1]
    if method == "reduce" and name in _REDUCTIONS and out is None:
        return _REDUCTIONS[name](inputs[0], **{"axis": 0, **rest})
    if method == "accumulate" and name in _ACCUMULATIONS and out is None:
        return _ACCUMULATIONS[name](inputs[0], **{"axis": 0, **rest})
    if method == "at" and name == "add":
        target, key, values = inputs
        target, values = as_numpy(name, target), as_numpy(name, values)
        if (
            ufunc.resolve_dtypes((target.dtype, kind_of(values), None))[-1].kind
            != target.dtype.kind
        ):
            refuse("add.at", ", with values of another kind than the array's")
        return indexing.write(target._tracer.array(target), key, values, adds=True)
    if method == "outer":
        first, second = (as_numpy(name, each) for each in inputs)
        inputs = first[(..., *[None] * np.ndim(second))], second
    elif method != "__call__":
        refuse(f"{name}.{method}")
    if rest:
        refuse(name, f", with {', '.join(rest)}=")
    result = _compute(ufunc, inputs)
    return result if out is None else store(name, result, out)
