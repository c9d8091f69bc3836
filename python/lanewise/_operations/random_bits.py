"""The generator behind `lw.random`: Threefry-2x32 with 20 rounds, keyed by the seed.

A draw takes one counter for each element, and needs only adds, shifts and xors of 32 bits.
"""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._arrays.creation import DeviceLike, tracer_for
from lanewise._arrays.function import Array
from lanewise._operations import basics as lw
from lanewise._operations.primitives import positions
from lanewise._values.device import device_name
from lanewise._values.errors import DeviceError

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA

_seed = int.from_bytes(os.urandom(8), "little")
_states: dict[str, lw.Tensor] = {}


def state_on(device: str) -> lw.Tensor:
    """The seed, and the next counter. Traces capture it, so it is never replaced."""
    if device not in _states:
        make = functools.partial(_core.copy_array, np.array([_seed, 0], np.uint64), device)
        if not _core.is_recording():
            return _states.setdefault(device, make())
        from concurrent.futures import ThreadPoolExecutor

        # This thread's graph would take it for a tensor to fill again at each run.
        with ThreadPoolExecutor(1) as other_thread:
            _states.setdefault(device, other_thread.submit(make).result())
    return _states[device]


def reseed(seed: int) -> None:
    global _seed
    _seed = seed
    for state in list(_states.values()):
        state[...] = np.array([seed, 0], np.uint64)


def choose_device(device: DeviceLike, *beside: object) -> str:
    """That of the Tensors in the call, or of the fused function that is being traced."""
    if (tracer := tracer_for(device)) is not None:
        return str(tracer.find_device())
    tensors = (each for each in beside if isinstance(each, lw.Tensor))
    found = next((str(each._device) for each in tensors), None)
    if found is not None and device is not None and found != device_name(device):
        raise DeviceError(f"an array on '{found}' cannot be drawn from on '{device}'")
    return found or device_name(device)


def reserve(device: str, count: Any) -> Array:
    """Moves the generator on by that many counters, and gives its state from before."""
    state = _core.current_tracer().stand_in(state_on(device))
    before = state.copy()
    state[1] = before[1] + lw.full((), count, lw.UInt64)
    return before


def _halves(wide: Array) -> list[Array]:
    return [wide.astype(lw.UInt32), (wide >> 32).astype(lw.UInt32)]


def words_at(state: Array, places: Array) -> tuple[Array, Array]:
    """Two UInt32s for each of these places within a reservation."""
    keys = _halves(state[0])
    keys.append(functools.reduce(lw.bitwise_xor, keys, _PARITY))
    first, second = map(lw.add, _halves(places.astype(lw.UInt64) + state[1]), keys)
    for turn in range(1, 6):
        for rotation in _ROTATIONS[(turn - 1) % 2]:
            first = first + second
            second = ((second << rotation) | (second >> (32 - rotation))) ^ first
        first, second = first + keys[turn % 3], second + (keys[(turn + 1) % 3] + turn)
    return first, second


def draw_words(device: str, count: Any) -> tuple[Array, Array]:
    return words_at(reserve(device, count), positions(count))


def joined(words: tuple[Array, Array]) -> Array:
    return (words[0].astype(lw.UInt64) << 32) | words[1].astype(lw.UInt64)


def as_fraction(word: Array, bits: int = 24) -> Array:
    """A Float32 from 0 up to, but not including, 1."""
    return (word >> (32 - bits)).astype(lw.Int32).astype(lw.Float32) * 2.0**-bits
