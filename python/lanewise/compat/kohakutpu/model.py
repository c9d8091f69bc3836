"""The simulated device."""

from lanewise.compat.kohakutpu._devices import SimDevice as SimDevice
