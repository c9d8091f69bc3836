"""Devices and their arrays."""

import typing as _typing

from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.kohakutpu._array import Array as Array
from lanewise.compat.kohakutpu._devices import Device as Device

Tensor = Array

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_missing(__name__)
