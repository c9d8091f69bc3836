"""Which arrays that leave a fused function share memory, and so must be views after the launch."""

from __future__ import annotations

import itertools
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._tracer.aliases import Aliases
from lanewise._tracer.libraries import is_torch_tensor
from lanewise._tracer.traced import Traced

_MOST_COMPARED = 64  # Views of one array, pair by pair. More are taken to overlap.


def _ancestry(view: Traced) -> list[Traced]:
    """The array whose memory it is, and then each view on the way to this one."""
    found = [view]
    while view._origin is not None:
        source, storage = view._origin[0], view._value.storage
        # Of two arrays that may or may not be one, the other is refused once one is written.
        if storage != source._native.storage and storage in view._tracer.aliases.written:
            break
        found.append(view := source)
    return found[::-1]


def _ranges(view: Traced) -> Iterator[tuple[Any, Any]]:
    """For each axis of its source, two bounds between which it lies. None, unless it is a slice."""
    assert view._origin is not None
    source, method, key = view._origin
    if method != "__getitem__":
        return
    indices = [each for each in key if each is not None]
    at = next(position for position, each in enumerate(indices) if each is ...)
    indices[at : at + 1] = [slice(None)] * (source.ndim + 1 - len(indices))
    for index, length in zip(indices, source.shape, strict=True):
        if not isinstance(index, slice):
            place = index + length if index < 0 else index
            yield place, place + 1
        elif index.step is not None and index.step < 0:
            yield 0, length
        else:
            start, stop = (
                0 if index.start is None else index.start,
                length if index.stop is None else index.stop,
            )
            yield start + length if start < 0 else start, stop + length if stop < 0 else stop


def _are_apart(first: Sequence[Traced], second: Sequence[Traced]) -> bool:
    """Whether two ancestries part at slices that share no element."""
    for one, other in zip(first, second, strict=False):
        if one._native is not other._native:
            pairs = zip(_ranges(one), _ranges(other), strict=False)
            return any(a[1] <= b[0] or b[1] <= a[0] for a, b in pairs)
    return len(first) == len(second)  # One result serves both.


def find_views(aliases: Aliases, arrays: Iterable[Traced]) -> set[int]:
    """The ids of those, and of their sources, that are to be made again as views of a source."""
    families: defaultdict[int, list[list[Traced]]] = defaultdict(list)
    for array in arrays:
        ancestry = _ancestry(array)
        families[id(ancestry[0]._native)].append(ancestry)
    aliases.leave({family[0][0]._native.storage for family in families.values()})
    views: set[int] = set()
    for family in families.values():
        root, base = family[0][0], 0
        given = root._tracer.array_behind(root)
        if given is None:
            pairs = itertools.combinations(family, 2)
            if len(family) <= _MOST_COMPARED and all(_are_apart(*pair) for pair in pairs):
                continue
            # The launch stores the latest array from which all of them come.
            for at, level in enumerate(zip(*family, strict=False)):
                if any(each._native is not level[0]._native for each in level):
                    break
                if level[0]._native.storage != family[0][base]._native.storage:
                    base = at
            for ancestry in family:
                for source, view in itertools.pairwise(ancestry[base:]):
                    if view._origin and source._native.storage != view._native.storage:
                        aliases.refuse_unknown_sharing(source._native, view._origin[1])
        elif not (isinstance(given, _core.Tensor | np.ndarray) or is_torch_tensor(given)):
            continue  # It cannot change, as JAX's cannot, or it has no views.
        views.update(id(each) for ancestry in family for each in ancestry[base + 1 :])
    return views


originals: dict[int, object] = {}
"""By the identity of a copy: a misaligned array, or an argument that holds one."""


def aligned_copy(array: np.ndarray) -> np.ndarray:
    """A launch reads it in place of a misaligned array."""
    copy = np.array(array)
    copy.flags.writeable = False
    originals[id(copy)] = array
    weakref.finalize(copy, originals.pop, id(copy))
    return copy


def original_of(array: Any) -> Any:
    """What leaves a function is the array itself, or a view of it, and never its aligned copy."""
    return originals.get(id(array), array)


def view_of(array: Any, method: str, argument: object) -> object:
    """Makes of a real array the view that a stand-in's `_origin` describes."""
    view = _call_method(array, method, argument)
    if method in ("reshape", "contiguous") and not isinstance(array, _core.Tensor):
        if _core.is_recording() and 0 not in view.shape and not _core.may_overlap(view, array):
            _core.refuse_while_recording("a copy of an array by the host")
    return view


def _call_method(array: Any, method: str, argument: object) -> Any:
    if isinstance(array, np.ndarray):
        return _IN_NUMPY[method](original_of(array), argument)
    if method in ("detach", "contiguous"):
        return getattr(array, method)()
    is_private = method == "broadcast_to" and isinstance(array, _core.Tensor)
    return getattr(array, "_broadcast_to" if is_private else method)(argument)


_IN_NUMPY: dict[str, Any] = {
    "__getitem__": lambda array, key: array[key],
    "reshape": lambda array, shape: array.reshape(shape),
    "permute": lambda array, order: array.transpose(order),
    "broadcast_to": np.broadcast_to,
    "detach": lambda array, _: array,
    "contiguous": lambda array, _: np.ascontiguousarray(array),
}
