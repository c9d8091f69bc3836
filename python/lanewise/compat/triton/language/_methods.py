"""Gives `tl.tensor` its operators, and the functions of `tl` that are also its methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.compat.triton.language import (
    _arithmetic,
    _casts,
    _memory,
    _reductions,
    _shapes,
    math,
    standard,
)
from lanewise.compat.triton.language._tensor import tensor
from lanewise.compat.triton.language._types import int1

_OPERATORS = {"truediv": "div", "lshift": "shl", "rshift": "shr"} | {
    name: name for name in "add sub mul floordiv mod and or xor".split()
}
_METHODS = {
    _casts: "cast",
    _memory: "load store atomic_add atomic_and atomic_cas atomic_max atomic_min atomic_or "
    "atomic_xchg atomic_xor",
    _reductions: "argmax argmin associative_scan cumprod cumsum histogram max min reduce reduce_or "
    "sort sum xor_sum",
    _shapes: "broadcast_to expand_dims flip gather item permute ravel reshape split squeeze trans "
    "unsqueeze view",
    math: "abs ceil cos erf exp exp2 floor log log2 rsqrt sin sqrt sqrt_rn",
    standard: "cdiv sigmoid softmax",
}


def _method(function: Callable[..., Any], op: str, is_reflected: bool = False) -> Any:
    if is_reflected:
        return lambda self, other: function(op, other, self)
    return lambda self, other: function(op, self, other)


def attach() -> None:
    members: dict[str, Any] = {
        "to": _casts.cast,
        "T": property(_shapes.trans),
        "__getitem__": _shapes.subscript,
        "__iter__": None,
        "__neg__": _arithmetic.negate,
        "__pos__": lambda self: self,
        "__invert__": _arithmetic.invert,
        "__not__": lambda self: _arithmetic.invert(_casts.convert(self, int1)),
    }
    for name, op in _OPERATORS.items():
        members[f"__{name}__"] = _method(_arithmetic.binary, op)
        members[f"__r{name}__"] = _method(_arithmetic.binary, op, True)
    members |= {f"__{op}__": _method(_arithmetic.compare, op) for op in "eq ne lt le gt ge".split()}
    members |= {f"logical_{op}": _method(_arithmetic.logical, op) for op in ("and", "or")}
    for module, names in _METHODS.items():
        members |= {name: getattr(module, name) for name in names.split()}
    for name, member in members.items():
        setattr(tensor, name, member)
