"""The functions that make tensors. A dtype may be ours or NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise import _core
from lanewise._device import Device, device_name
from lanewise._dtypes import DType, Float32, Float64, find_dtype
from lanewise._tensor import Shape, Tensor, as_shape, host_array

DeviceLike = str | Device | None


def _as_dtype(spelling: Any) -> DType:
    if spelling is None:
        return Float32
    found = find_dtype(spelling)
    if found is None and (isinstance(spelling, str) or spelling in (bool, int, float)):
        found = find_dtype(np.dtype(spelling))
    if found is None:
        raise TypeError(
            f"a tensor holds bools, integers or floats of 16 to 64 bits, not {spelling}"
        )
    return found


def _is_array(data: object) -> bool:
    return hasattr(data, "__dlpack__")


def _dtype_of(array: Any) -> DType:
    if isinstance(array, np.ndarray):
        return _as_dtype(array.dtype.newbyteorder("="))
    return (array if isinstance(array, Tensor) else _core.share_array(array, "cpu")).dtype


def _device_for(source: object, device: DeviceLike) -> str:
    return source._device if device is None and isinstance(source, Tensor) else device_name(device)


def tensor(data: object, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """A contiguous copy of an array, a number or nested lists.

    An array keeps its dtype, and a Tensor its device. Python's floats become Float32.
    """
    if dtype is not None:
        chosen = _as_dtype(dtype)
    elif _is_array(data):
        chosen = _dtype_of(data)
    else:
        is_typed = isinstance(data, np.generic) or hasattr(data, "__array__")
        data = np.asarray(data)
        chosen = _dtype_of(data)
        if chosen is Float64 and not is_typed:
            chosen = Float32
    return _core.copy_array(host_array(data, chosen), _device_for(data, device))


def from_dlpack(array: object, *, device: DeviceLike = None) -> Tensor:
    """A tensor that shares the memory of a NumPy array or of any object with `__dlpack__`."""
    return _core.share_array(array, _device_for(array, device))


def empty(shape: Shape, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """A tensor whose elements have not been written yet. The default dtype is Float32."""
    return _core.allocate(as_shape(shape), _as_dtype(dtype)._code, device_name(device), False)


def zeros(shape: Shape, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """A tensor of zeros. The default dtype is Float32."""
    return _core.allocate(as_shape(shape), _as_dtype(dtype)._code, device_name(device), True)


def full(shape: Shape, value: object, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """A tensor with `value` in every element. The default dtype is Float32."""
    result = empty(shape, dtype, device)
    result._assign(host_array(value, result.dtype))
    return result


def ones(shape: Shape, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """A tensor of ones. The default dtype is Float32."""
    return full(shape, 1, dtype, device)


def _like(array: Any, dtype: object, device: DeviceLike) -> tuple[Shape, object, str]:
    if not _is_array(array):
        raise TypeError(f"needs an array to take the shape of, but got a {type(array).__name__}")
    model = array if isinstance(array, np.ndarray | Tensor) else _core.share_array(array, "cpu")
    return model.shape, _dtype_of(model) if dtype is None else dtype, _device_for(array, device)


def empty_like(array: object, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """`empty`, with the shape of an array, and by default its dtype and device."""
    return empty(*_like(array, dtype, device))


def zeros_like(array: object, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """`zeros`, with the shape of an array, and by default its dtype and device."""
    return zeros(*_like(array, dtype, device))


def ones_like(array: object, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """`ones`, with the shape of an array, and by default its dtype and device."""
    return ones(*_like(array, dtype, device))


def full_like(
    array: object, value: object, dtype: object = None, device: DeviceLike = None
) -> Tensor:
    """`full`, with the shape of an array, and by default its dtype and device."""
    shape, dtype, device = _like(array, dtype, device)
    return full(shape, value, dtype, device)
