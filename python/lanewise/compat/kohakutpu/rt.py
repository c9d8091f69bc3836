"""Devices and their arrays."""

from lanewise.compat.kohakutpu._array import Array as Array
from lanewise.compat.kohakutpu._devices import Device as Device

Tensor = Array
