"""The math functions, each with a kernel and a reference that owes nothing to Lanewise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import mpmath
import numpy as np
import scipy.special

import lanewise as lw

from .errors import Expected, Floats


@cache
def _kernel(operation: Callable[..., Any], arity: int) -> Any:
    def unary(O: Any, A: Any) -> None:
        i = lw.program_id(0)
        O[i] = operation(A[i])

    def binary(O: Any, A: Any, B: Any) -> None:
        i = lw.program_id(0)
        O[i] = operation(A[i], B[i])

    def ternary(O: Any, A: Any, B: Any, C: Any) -> None:
        i = lw.program_id(0)
        O[i] = operation(A[i], B[i], C[i])

    return lw.kernel((unary, binary, ternary)[arity - 1])


def run(operation: Callable[..., Any], *arguments: Floats) -> Floats:
    """Applies a built-in or a helper to each element, in a kernel on the current device."""
    results = np.empty_like(arguments[0])
    _kernel(operation, len(arguments))[results.size](results, *arguments)
    return results


@dataclass(frozen=True)
class Function:
    name: str
    reference: Callable[..., Floats]
    symmetry: Literal["odd", "even", None] = None
    arity: int = 1
    bound: float = 4  # In ulp.

    def run(self, *arguments: Floats) -> Floats:
        return run(getattr(lw, self.name), *arguments)

    def expected(self, *arguments: Floats) -> Expected:
        dtype = arguments[0].dtype
        wider = np.float64 if dtype == np.float32 else np.longdouble
        return Expected(self.reference(*(array.astype(wider) for array in arguments)), dtype)


def _erf(x: Floats) -> Floats:
    if x.dtype == np.float64:
        results: Floats = scipy.special.erf(x)
        return results
    with mpmath.workprec(80):
        digits = [str(mpmath.erf(float(value))) for value in x]
    return np.copysign(np.array(digits, dtype=x.dtype), x)


FUNCTIONS = {
    function.name: function
    for function in (
        Function("exp", np.exp),
        Function("exp2", np.exp2),
        Function("log", np.log),
        Function("log2", np.log2),
        Function("log10", np.log10),
        Function("rsqrt", lambda x: 1 / np.sqrt(x)),
        Function("sin", np.sin, "odd"),
        Function("cos", np.cos, "even"),
        Function("tan", np.tan, "odd"),
        Function("asin", np.arcsin, "odd"),
        Function("acos", np.arccos),
        Function("atan", np.arctan, "odd"),
        Function("sinh", np.sinh, "odd"),
        Function("cosh", np.cosh, "even"),
        Function("tanh", np.tanh, "odd"),
        Function("erf", _erf, "odd"),
        Function("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        Function("pow", np.power, arity=2),
        Function("atan2", np.arctan2, arity=2),
        Function("fmod", np.fmod, arity=2, bound=0),
    )
}
