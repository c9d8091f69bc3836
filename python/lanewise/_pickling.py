"""Pickled tensors. Pickles name this module's `restore`, so neither may move."""

from __future__ import annotations

import math
import pickle

import numpy as np

from lanewise._arrays.creation import tensor
from lanewise._arrays.tensor import Tensor
from lanewise._values.dtypes import BY_CODE

_VERSION = 2


def describe(source: Tensor) -> tuple[object, ...]:
    """Version 1 is the dtype's name, the shape, the device's name and little-endian rows.

    Version 2 adds whether the tensor requires a gradient.
    """
    bits = source._elements().view(f"=u{source.itemsize}")
    elements = bits.astype(f"<u{source.itemsize}", copy=False).tobytes()
    fields = source.dtype.name, source.shape, source.device.name, elements, source.requires_grad
    return restore, (_VERSION, *fields)


def restore(version: int, *fields: object) -> Tensor:
    if version not in (1, _VERSION):
        raise pickle.UnpicklingError(
            f"the tensor was pickled in format {version!r}, but this Lanewise reads 1 to {_VERSION}"
        )
    match (*fields, False) if version == 1 else fields:
        case str(name), tuple(shape), str(device), bytes(elements), bool(requires_grad):
            dtype = next((each for each in BY_CODE if each.name == name), None)
            if dtype is not None and len(elements) == math.prod(shape) * dtype.itemsize:
                bits = np.frombuffer(elements, f"<u{dtype.itemsize}").reshape(shape)
                native = bits.astype(f"=u{dtype.itemsize}", copy=False)
                return tensor(native.view(dtype.numpy), device=device, requires_grad=requires_grad)
    raise pickle.UnpicklingError("the pickled tensor is damaged")
