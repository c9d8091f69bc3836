"""What the layers have in common: how they are declared, and how they refuse their arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from lanewise import _core
from lanewise._arrays.function import ELEMENTWISE, Array
from lanewise._launch.fused import FusedFunction, make_fused
from lanewise._operations.primitives import require
from lanewise._tracer.traced import Traced
from lanewise._values.dtypes import is_floating
from lanewise._values.errors import CompileTypeError


def layer(function: Callable[..., Any]) -> FusedFunction:
    return make_fused(function, None, is_built_in=True)


def elementwise_layer(function: Callable[..., Any]) -> FusedFunction:
    return make_fused(function, None, policy=ELEMENTWISE, is_built_in=True)


def require_arrays(name: str, **arrays: object) -> None:
    for parameter, value in arrays.items():
        if not isinstance(value, Traced):
            cause = f"{name}: '{parameter}' must be an array, not a {type(value).__name__}"
            _core.current_tracer().fail(CompileTypeError, cause)


def require_floats(name: str, **arrays: Array) -> None:
    require_arrays(name, **arrays)
    for parameter, value in arrays.items():
        if not is_floating(value.dtype):
            cause = f"{name}: '{parameter}' must hold floats, not {value.dtype}"
            _core.current_tracer().fail(CompileTypeError, cause, "Convert it with astype.")


def per_axis(name: str, option: str, value: Any, count: int, least: int = 1) -> list[int]:
    """An option that is one int for all the axes of an image, or one for each."""
    given = [operator.index(each) for each in (value if isinstance(value, Sequence) else (value,))]
    fits = len(given) in (1, count) and all(least <= each < 2**31 for each in given)
    ints = "one int" if count == 1 else "one or two ints" if count == 2 else f"1 or {count} ints"
    require(fits, f"{name}: {option} is {ints} of at least {least}, not {value!r}")
    return (given * count)[:count]


def like(result: Array, model: Array) -> Array:
    """A layer's result has its input's dtype, whatever that of the weights."""
    return result.astype(model.dtype, copy=False)
