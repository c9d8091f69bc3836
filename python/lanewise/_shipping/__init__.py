"""Pickled kernels and fused functions. Pickles name `restore` and `builders`, so neither may move.

One that another process can import is pickled by name. Any other is pickled by value, as
`restore(version, payload, *shared)`. The payload is itself a pickle, in which functions are source
text and Lanewise's objects are public names, so it depends on neither the Python nor the processor.

Captured arrays stand outside it, and so do captured objects that hold the function. A model that is
pickled with its fused function thus still shares its weights and its attributes with that. In
format 1 all were inside.
"""

from __future__ import annotations

import collections
import hashlib
import operator
import pickle
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from lanewise._shipping.builders import load
from lanewise._shipping.pickler import dump, is_importable, is_named
from lanewise._shipping.sharing import is_array

_VERSION = 2
_MOST_REMEMBERED = 256
_LONGEST_KEPT = 1 << 20

# For a payload's digest: a way to get what it stands for, and the digest of that as it was then.
# A worker gets the same payload with each task, and should not trace it each time.
_known: collections.OrderedDict[bytes, tuple[Callable[[], Any], bytes]] = collections.OrderedDict()


def _digest(payload: bytes) -> bytes:
    return hashlib.blake2b(payload).digest()


def _remember(digest: bytes, find: Callable[[], Any], state: bytes) -> None:
    _known.pop(digest, None)
    _known[digest] = (find, state)
    if len(_known) > _MOST_REMEMBERED:
        _known.popitem(last=False)


def describe(compiled: Any) -> str | tuple[object, ...]:
    """What `__reduce__` gives for a kernel or a fused function."""
    if is_importable(compiled):
        return str(compiled.__qualname__)
    try:
        payload, shared = dump(compiled)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        # A child of `multiprocessing` runs the script's definitions again, so a name serves it.
        if is_named(compiled):
            return str(compiled.__qualname__)
        raise pickle.PicklingError(f"cannot pickle {compiled!r}: {error}") from error
    _remember(_digest(payload), weakref.ref(compiled), _digest(payload))
    return restore, (_VERSION, payload, *shared)


def _recall(digest: bytes, arrays: Sequence[object]) -> Any:
    """None unless the object is alive, has these very arrays, and is otherwise unchanged."""
    find, state = _known.get(digest, (lambda: None, b""))
    if (found := find()) is None:
        return None
    try:
        payload, its_arrays = dump(found)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    has_same_arrays = len(its_arrays) == len(arrays) and all(map(operator.is_, its_arrays, arrays))
    return found if has_same_arrays and _digest(payload) == state else None


def restore(version: int, payload: bytes, *shared: object) -> Any:
    if version not in (1, _VERSION):
        raise pickle.UnpicklingError(
            f"the kernel was pickled in format {version!r}, but this Lanewise reads 1 to {_VERSION}"
        )
    if not all(map(is_array, shared)):
        return load(payload, shared)  # An owner gets its attributes only after this.
    digest = _digest(payload)
    if (known := _recall(digest, shared)) is not None:
        return known
    restored = load(payload, shared)
    state, its_arrays = dump(restored)
    # Another thread may have loaded it meanwhile, and should not be left with traces of its own.
    if (known := _recall(digest, shared)) is not None:
        return known
    # The memory of arrays and of other large values must go when their last user does.
    is_kept = not its_arrays and len(payload) <= _LONGEST_KEPT
    _remember(digest, (lambda: restored) if is_kept else weakref.ref(restored), _digest(state))
    return restored
