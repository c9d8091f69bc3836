"""KohakuTPU's devices. Each has Arrays and counters of its own, on one of Lanewise's devices."""

from __future__ import annotations

from typing import Any

import numpy as np

import lanewise as lw
from lanewise._arrays.tensor import host_array
from lanewise._values.lines import find_user_line
from lanewise.compat._hardware import real_device
from lanewise.compat._missing import describe_missing
from lanewise.compat.kohakutpu._array import Array
from lanewise.compat.kohakutpu._formulas import LARGEST


def refuse_card(card: object) -> None:
    if card is not None:
        raise lw.DeviceError(
            f"Lanewise drives no FPGA, so it cannot use the card {card!r:.60}",
            find_user_line(),
            'Ask for api.device(kind="card"), the default real device, or for kind="sim".',
        )


def as_float16(data: object) -> np.ndarray[Any, Any]:
    """Rounds once, and clamps what overflows."""
    if isinstance(data, Array):
        return data.numpy()
    is_float = isinstance(data, np.ndarray) and data.dtype in (np.float16, np.float32)
    values = np.asarray(data if is_float else host_array(data, lw.Float64))
    return np.asarray(np.clip(values, -LARGEST, LARGEST), np.float16)


class Device:
    """Lanewise's default real device, which stands where the card would."""

    kind = "card"

    def __init__(self, card: object = None) -> None:
        refuse_card(card)
        self._native = lw.Device("sim" if self.kind == "sim" else real_device())
        self._live = self._peak = self._dispatches = self._sent = self._fetched = 0

    def tensor(self, array: object) -> Array:
        """A float16 copy on this device."""
        values = as_float16(array)
        result = Array(self, lw.tensor(values, device=self._native))
        self._sent += values.nbytes
        return result

    def sync(self) -> None:
        """Waits for what has been dispatched."""
        self._native.sync()

    def empty_cache(self) -> None:
        """Gives back the memory that is kept for later Arrays."""
        self._native.empty_cache()

    def stats(self) -> dict[str, int]:
        """Counts since the device was opened: of operations, and otherwise of bytes."""
        return {
            "live": self._live,
            "used": self._live,
            "peak": self._peak,
            "dispatches": self._dispatches,
            "rounds": self._dispatches,
            "sent": self._sent,
            "fetched": self._fetched,
            "flits": 0,
            "relayouts": 0,
        }

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(describe_missing("kohakutpu.api.Device", name))

    def __repr__(self) -> str:
        return f"<kohakutpu {self.kind} at {id(self):#x}, run by Lanewise on {self._native}>"


class SimDevice(Device):
    """Lanewise's simulator."""

    kind = "sim"
