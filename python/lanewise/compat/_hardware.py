"""Which device stands where a program asks for its own tool's hardware."""

from __future__ import annotations

from lanewise._values.device import device_name


def real_device() -> str:
    """The current device, but never the simulator, unless `lanewise run --device` says so."""
    current = device_name(None)
    return device_name("cpu") if current == "sim" else current
