"""Subclasses of NumPy's array whose meaning is more than their memory, such as masked arrays."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from lanewise._values.errors import LaunchError
from lanewise._values.lines import find_user_line

# A subclass that redefines any of these computes otherwise than a plain array of its elements.
_ARITHMETIC = ("__array_ufunc__", "__array_function__", "__add__", "__mul__", "sum")
_MAX_DEPTH = 64


@functools.lru_cache(maxsize=256)
def find_hidden_meaning(kind: type) -> str | None:
    """What an error calls an array of this class, or None if it may be read as a plain one."""
    if all(getattr(kind, name) is getattr(np.ndarray, name) for name in _ARITHMETIC):
        return None
    if hasattr(kind, "filled"):
        return "a masked array. Pass x.filled(value) or x.compressed()"
    return f"a {kind.__name__}, which has its own arithmetic. To drop that, pass np.asarray(x)"


def refuse_hidden_meaning(data: object, depth: int = 0) -> None:
    """For an array, or for nested lists that NumPy is about to read as one."""
    members = data if isinstance(data, list | tuple) else (data,)
    kinds: set[Any] = set(map(type, members))
    for kind in kinds:
        if np.ndarray in kind.__mro__ and (found := find_hidden_meaning(kind)):
            cause = f"a tensor needs an array whose memory holds its whole meaning, but got {found}"
            raise LaunchError(cause, find_user_line())
    # NumPy refuses lists that are ragged or nested too deeply, and so one that holds itself.
    if depth < _MAX_DEPTH and kinds & {list, tuple}:
        for member in members:
            if isinstance(member, list | tuple) and member is not data:
                refuse_hidden_meaning(member, depth + 1)
