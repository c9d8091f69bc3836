"""Keeps program order between the graph, which runs after the trace, and code that runs in it.

NumPy and PyTorch work on an array's elements at once. If the graph also uses that array, a write
of theirs becomes a write of the graph's, and the array gets its old elements back until the launch.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._observer.journal import Journal
from lanewise._tracer.libraries import is_torch_tensor
from lanewise._tracer.traced import Traced
from lanewise._tracer.tracer import Tracer
from lanewise._values.errors import CompileError


def _memory_of(array: Any) -> Any:
    if isinstance(array, _core.Tensor):
        return _core.detach(array)
    return _core.share_array(array.detach() if is_torch_tensor(array) else array, "cpu")


def _snapshot(array: object) -> Any:
    return _core.copy_array(_memory_of(array), "cpu")


def _restore(array: object, snapshot: object) -> None:
    _memory_of(array)._assign(snapshot)


def _differ(first: Any, second: Any) -> bool:
    return bool(first._elements().tobytes() != second._elements().tobytes())


def _restore_if_changed(array: object, snapshot: Any) -> None:
    now = _snapshot(array)
    if now.shape == snapshot.shape and now.dtype is snapshot.dtype and _differ(now, snapshot):
        _restore(array, snapshot)


def _restore_layout(array: Any, before: Any, shape: tuple[int, ...]) -> None:
    """`before` is a NumPy array's dtype, or another name for a PyTorch tensor as it was."""
    if is_torch_tensor(array):
        if not array.is_set_to(before):
            array.data = before
    elif (array.dtype, array.shape) != (before, shape):
        if array.dtype != before:
            array.dtype = before
        array.resize(shape, refcheck=False)


class HostArrays:
    def __init__(self, tracer: Tracer, journal: Journal) -> None:
        self._tracer = tracer
        self._journal = journal
        self._watched: dict[int, tuple[object, Traced, Any]] = {}
        self._kept: dict[int, object] = {}
        self._changed: list[tuple[object, object]] = []

    def read(self, array: object, may_write: bool = False) -> None:
        """Before other code gets the array. If it may write it, `settle` must follow."""
        for other, stand_in in self._tracer.arrays:
            if not _core.may_overlap(array, other):
                continue
            if stand_in._native.storage in self._tracer.aliases.written:
                self._tracer.fail(
                    CompileError,
                    "this needs the elements of an array that the function has assigned into, but "
                    "the assignment happens only when the function is launched",
                    "Use Lanewise's operations here, or move this line out of the function.",
                )
            if may_write and id(stand_in) not in self._watched:
                self._watched[id(stand_in)] = other, stand_in, _snapshot(other)

    def keep_for_undo(self, array: Any) -> None:
        """Before a write to an outer array."""
        if id(array) in self._kept or not _core.may_overlap(array, array):
            return
        self._kept[id(array)] = array
        if not _memory_of(array)._read_only:
            self._journal.on_undo(functools.partial(_restore_if_changed, array, _snapshot(array)))
        if is_torch_tensor(array) or isinstance(array, np.ndarray):
            alias = array.detach() if is_torch_tensor(array) else array.dtype, array.shape
            self._journal.on_undo(functools.partial(_restore_layout, array, *alias))

    def settle(self) -> bool:
        """Gives whether an array of the graph's has been written."""
        count = len(self._changed)
        while self._watched:
            _, (array, stand_in, before) = self._watched.popitem()
            after = _snapshot(array)
            if after.shape != before.shape or after.dtype is not before.dtype:
                cause = "this changes the shape or the dtype of an array that the function has used"
                self._tracer.fail(CompileError, cause, "Make a new array instead.")
            if _differ(after, before):
                self._changed.append((array, before))
                self._journal.on_undo(functools.partial(_restore, array, before))
                elements = self._tracer.value(after._elements())
                self._tracer.locate().assign(stand_in._native, elements)
        return len(self._changed) > count

    def rewind(self) -> None:
        """Before the launch."""
        for array, before in reversed(self._changed):
            _restore(array, before)
