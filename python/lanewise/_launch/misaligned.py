"""Calls whose NumPy arrays are misaligned, as are most that Dask has sent over a network."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lanewise._tracer.views import aligned_copy, original_of, originals
from lanewise._values.containers import replace_parts
from lanewise._values.errors import LaunchError, ReadOnlyError


def _numpy_arrays_in(value: object) -> list[np.ndarray]:
    found: dict[int, np.ndarray] = {}
    replace_parts(
        value,
        lambda part: isinstance(part, np.ndarray),
        lambda array: found.setdefault(id(array), array),
    )
    return list(found.values())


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

    copied: list[object] = []

    def note(container: object, copy: object) -> None:
        if copy is not None and copy is not container:
            copied.append(copy)
            originals[id(copy)] = container

    copies = {id(array): aligned_copy(array) for array in misaligned}
    positional, keywords = replace_parts(
        arguments, lambda part: id(part) in copies, lambda part: copies[id(part)], note
    )
    try:
        result = function(*positional, **keywords)
        return replace_parts(result, lambda part: id(part) in originals, original_of)
    except ReadOnlyError as error:
        mend = "A misaligned array counts as read-only. Write to a copy of it."
        raise LaunchError(error.cause, error._span, mend, error.kernel) from None
    finally:
        for copy in copied:
            del originals[id(copy)]
