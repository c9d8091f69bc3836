"""What programs use to wait for the device. It is the current device, be that Metal or not."""

from __future__ import annotations

from typing import NoReturn

import lanewise as lw
from lanewise.compat._missing import describe_missing
from lanewise.compat.locomp._hardware import describe

__all__ = ["get_runtime"]


class _Runtime:
    @property
    def device_name(self) -> str:
        """What the current device is."""
        return describe(lw.device())

    def sync(self) -> None:
        """Waits for the launches so far."""
        lw.sync()

    def begin_batch(self) -> None:
        """Launches run in order and are cheap, so there is nothing to gather."""

    def end_batch(self) -> None:
        """Waits for the batch's launches."""
        lw.sync()

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(describe_missing("locomp.backends.metal_runtime.get_runtime()", name))


_RUNTIME = _Runtime()


def get_runtime() -> _Runtime:
    """The current device."""
    return _RUNTIME
