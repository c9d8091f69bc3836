"""Saves the state of those native objects that can be given it back."""

from __future__ import annotations

import array
import pickle
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lanewise._observer import kinds


class Saved:
    def __init__(self, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        self._get, self._put, self._state = get, put, get()

    def restore(self) -> None:
        self._put(self._state)

    def has_changed(self) -> bool:
        return pickle.dumps(self._get()) != pickle.dumps(self._state)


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
    if str(base.__module__).startswith("numpy.random"):
        if isinstance(value, np.random.RandomState):
            return Saved(partial(value.get_state, legacy=False), value.set_state)
        bits = getattr(value, "bit_generator", value)
        if isinstance(bits, np.random.BitGenerator):
            return Saved(lambda: bits.state, partial(setattr, bits, "state"))
    # Where PyTorch is itself tracing, a state would be a tensor without elements.
    if torch and isinstance(value, torch.Generator) and not torch._C._len_torch_dispatch_stack():
        return Saved(
            lambda: value.get_state().numpy(),
            lambda state: value.set_state(torch.from_numpy(state)),
        )
    return None
