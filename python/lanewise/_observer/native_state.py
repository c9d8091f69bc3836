"""Saves the state of those native objects that can be given it back."""

from __future__ import annotations

import array
import contextlib
import io
import operator
import pickle
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lanewise._observer import kinds, purity
from lanewise._tracer.libraries import is_torch_tensor


class Saved:
    def __init__(self, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        self._get, self._put, self._state = get, put, get()

    def restore(self) -> None:
        """It may fail, as for a file that has been closed, and `has_changed` then says so."""
        with contextlib.suppress(ValueError):
            self._put(self._state)

    def has_changed(self) -> bool:
        return pickle.dumps(self._get()) != pickle.dumps(self._state)


def holders_of(callee: object, parts: list[Any]) -> list[Any]:
    """The native objects whose state a call may change, and the arrays behind its iterators."""
    holders = [getattr(callee, "__self__", None), *parts]
    if purity.home_of(callee) == "torch" or any(map(is_torch_tensor, parts)):
        holders.append(sys.modules["torch"].default_generator)
    if str(getattr(callee, "__module__", None)).startswith("numpy.random"):
        holders.append(np.random.rand.__self__)  # type: ignore[attr-defined]
    return [
        each.base if isinstance(each, np.flatiter) else each
        for each in holders
        if kinds.kind_of(each) in (kinds.OPAQUE, kinds.ITERATOR)
    ]


def _position_in(file: Any) -> int | None:
    with contextlib.suppress(OSError, ValueError):
        return int(file.tell())
    return None


def _save_bits(bits: Any) -> Saved:
    """`spawn` counts its children, and nothing can set that count."""
    return Saved(
        lambda: (bits.state, getattr(bits.seed_seq, "n_children_spawned", 0)),
        lambda state: setattr(bits, "state", state[0]),
    )


def save(value: Any) -> Saved | None:
    """None for an object whose state is out of reach."""
    base, torch = kinds.native_base(type(value)), sys.modules.get("torch")
    if base.__module__ == "_random" and type(value).__name__ != "SystemRandom":
        return Saved(partial(base.getstate, value), partial(base.setstate, value))
    if base in (bytearray, array.array):
        return Saved(lambda: value[:], partial(base.__setitem__, value, slice(None)))
    if base is memoryview and not value.readonly and value.c_contiguous and value.nbytes > 0:
        memory = value.cast("B")
        return Saved(memory.tobytes, partial(memory.__setitem__, slice(None)))
    if base.__module__ == "builtins" and hasattr(base, "__setstate__"):
        # That of a sequence's iterator is an index, which it ignores once it has stopped.
        if type(index := base.__reduce__(value)[-1]) is int:
            return Saved(partial(operator.length_hint, value), lambda _: value.__setstate__(index))
    is_file = type(value) in (io.TextIOWrapper, io.BufferedReader, io.FileIO)
    if is_file and _position_in(value) is not None and not value.writable():
        return Saved(partial(_position_in, value), value.seek)
    if str(base.__module__).startswith("numpy.random"):
        if isinstance(value, np.random.RandomState):
            return Saved(partial(value.get_state, legacy=False), value.set_state)
        bits = getattr(value, "bit_generator", value)
        if isinstance(bits, np.random.BitGenerator):
            return _save_bits(bits)
    # Where PyTorch is itself tracing, a state would be a tensor without elements.
    if torch and isinstance(value, torch.Generator) and not torch._C._len_torch_dispatch_stack():
        return Saved(
            lambda: value.get_state().numpy(),
            lambda state: value.set_state(torch.from_numpy(state)),
        )
    return None
