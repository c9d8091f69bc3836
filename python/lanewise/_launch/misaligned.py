"""Calls whose NumPy arrays are misaligned, as are most that Dask has sent over a network."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._launch.kernel import find_caller
from lanewise._tracer.views import aligned_copy, original_of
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


def _members_of(container: object) -> list[object]:
    return [member for _, member in _core.list_members(container) or ()]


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

    copied: list[tuple[Any, Any, list[object]]] = []

    def note(container: object, copy: object) -> None:
        if copy is not None and copy is not container:
            copied.append((container, copy, _members_of(copy)))

    copies = {id(array): aligned_copy(array) for array in misaligned}
    positional, keywords = replace_parts(
        arguments, lambda part: id(part) in copies, lambda part: copies[id(part)], note
    )
    try:
        result = function(*positional, **keywords)
    except LaunchError as error:
        if "read-only" not in error.cause:
            raise
        mend = "A misaligned array counts as read-only. Write to a copy of it."
        raise LaunchError(error.cause, error._span, mend, error.kernel) from None
    for _, copy, before in copied:
        if list(map(id, _members_of(copy))) != list(map(id, before)):
            cause = "a function cannot change a container in which it is given a misaligned array"
            raise LaunchError(cause, find_caller(), "Put a copy of the array there first.")
    originals = {id(copy): container for container, copy, _ in copied}
    return replace_parts(
        result,
        lambda part: id(part) in originals or isinstance(part, np.ndarray),
        lambda part: originals[id(part)] if id(part) in originals else original_of(part),
    )
