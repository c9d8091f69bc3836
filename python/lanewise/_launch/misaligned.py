"""Calls whose NumPy arrays are misaligned, as are most that Dask has sent over a network."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lanewise._values.containers import replace_parts
from lanewise._values.errors import LaunchError


def _numpy_arrays_in(value: object) -> list[np.ndarray]:
    found: dict[int, np.ndarray] = {}
    replace_parts(
        value,
        lambda part: isinstance(part, np.ndarray),
        lambda array: found.setdefault(id(array), array),
    )
    return list(found.values())


def _substitute(value: Any, old: Sequence[object], new: Sequence[object]) -> Any:
    by_identity = dict(zip(map(id, old), new, strict=True))
    return replace_parts(
        value, lambda part: id(part) in by_identity, lambda part: by_identity[id(part)]
    )


def call_on_copies(
    function: Callable[..., object],
    positional: Sequence[object],
    keywords: Mapping[str, object] | None,
) -> object:
    """Gives `NotImplemented` if copies would not do, and the core then refuses the call."""
    arguments = (tuple(positional), dict(keywords or {}))
    arrays = _numpy_arrays_in(arguments)
    misaligned = [array for array in arrays if not array.flags.aligned]
    writable = [array for array in arrays if array.flags.aligned and array.flags.writeable]
    # A copy would miss what the call writes to the same memory through another argument.
    if not misaligned or any(np.may_share_memory(a, b) for a in misaligned for b in writable):
        return NotImplemented

    copies = [np.array(array) for array in misaligned]
    for copy in copies:
        copy.flags.writeable = False
    positional, keywords = _substitute(arguments, misaligned, copies)
    try:
        result = function(*positional, **keywords)
    except LaunchError as error:
        if "read-only" not in error.cause:
            raise
        mend = "A misaligned array counts as read-only. Write to a copy of it."
        raise LaunchError(error.cause, error._span, mend, error.kernel) from None
    return replace_parts(
        _substitute(result, copies, misaligned),
        lambda part: isinstance(part, np.ndarray),
        lambda array: _in_original(array, copies, misaligned),
    )


def _in_original(
    view: np.ndarray, copies: Sequence[np.ndarray], originals: Sequence[np.ndarray]
) -> np.ndarray:
    """A view of a copy becomes that view of the original, if the two are laid out alike."""
    for copy, original in zip(copies, originals, strict=True):
        if view.base is copy and copy.strides == original.strides:
            offset = view.ctypes.data - copy.ctypes.data
            return np.ndarray(view.shape, view.dtype, original.ravel("K"), offset, view.strides)
    return view
