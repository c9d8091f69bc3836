"""The functions that make tensors. A dtype may be ours or NumPy's."""

from __future__ import annotations

import math
import numbers
import sys
from typing import Any, cast

import numpy as np

from lanewise import _core
from lanewise._arrays import tape
from lanewise._arrays.function import Array, Operand, built_in
from lanewise._arrays.methods import ArrayMethods
from lanewise._arrays.tensor import (
    Shape,
    Tensor,
    as_shape,
    host_array,
    read_nested,
    refuse_copy_in_graph,
)
from lanewise._values.containers import is_array
from lanewise._values.device import Device, device_name
from lanewise._values.dtypes import Bool, DType, Float32, Float64, as_dtype, is_floating
from lanewise._values.errors import CompileValueError, DeviceError
from lanewise._values.lines import find_user_line

DeviceLike = str | Device | None

_SIGNIFICANT_BITS = {
    "Float8E5M2": 3,
    "Float8E4M3FN": 4,
    "BFloat16": 8,
    "Float16": 11,
    "Float32": 24,
    "Float64": 53,
}
_GREATEST = {"Float8E5M2": 57344, "Float8E4M3FN": 448, "Float16": 65504}


def _dtype_of(array: Any) -> DType:
    if isinstance(array, np.ndarray):
        return as_dtype(array.dtype.newbyteorder("="))
    return (array if isinstance(array, ArrayMethods) else _core.share_array(array, "cpu")).dtype


def _device_for(source: object, device: DeviceLike) -> str:
    return source._device if device is None and isinstance(source, Tensor) else device_name(device)


def _in_trace(array: Array) -> Tensor:
    """While a function is traced, what it creates is traced too, and lives where it runs."""
    return cast(Tensor, array)


def tracer_for(device: DeviceLike) -> Any:
    """The current one, if any, which is told of the device that is asked for."""
    tracer = _core.current_tracer()
    if tracer is not None:
        tracer.want_device(device)
    return tracer


def _allocate(shape: Shape, dtype: object, device: DeviceLike, is_zeroed: bool) -> Tensor:
    if tracer_for(device) is not None:
        return full(shape, 0, dtype)
    return _core.allocate(as_shape(shape), as_dtype(dtype)._code, device_name(device), is_zeroed)


def tensor(
    data: object, dtype: object = None, device: DeviceLike = None, *, requires_grad: bool = False
) -> Tensor:
    """A contiguous copy of an array, a number or nested lists.

    An array keeps its dtype, and a Tensor its device. Python's floats become Float32. No
    gradient flows from the copy to `data`; with `requires_grad` it is a leaf of its own.
    """
    if requires_grad:
        tape.refuse_in_trace("requires_grad", "Pass the tensor as an argument.")
        leaf = tensor(data, dtype, device)
        leaf.requires_grad = True
        return leaf
    tracer = tracer_for(device)
    if tracer is not None and (is_array(data) or hasattr(data, "_tracer")):
        source = tracer.array(data).detach()
        own = Float32 if source._value.weak and source.dtype is Float64 else source.dtype
        return _in_trace(source.astype(own if dtype is None else dtype))
    refuse_copy_in_graph(data)
    if dtype is not None:
        chosen = as_dtype(dtype)
    elif is_array(data):
        chosen = _dtype_of(data)
    else:
        is_typed = isinstance(data, np.generic) or hasattr(data, "__array__")
        data = read_nested(data)
        chosen = _dtype_of(data)
        if chosen is Float64 and not is_typed:
            chosen = Float32
    if tracer is not None:
        return _in_trace(+tracer.stand_in(host_array(data, chosen)))
    return _core.copy_array(host_array(data, chosen), _device_for(data, device))


def from_dlpack(array: object, *, device: DeviceLike = None) -> Tensor:
    """A tensor that shares the memory of a NumPy array or of any object with `__dlpack__`.

    No gradient flows back to PyTorch, so of its tensors that require one it takes only Parameters.
    """
    tracer = tracer_for(device)
    if tracer is not None:
        return _in_trace(tracer.array(tracer.stand_in(array) if is_array(array) else array))
    torch = sys.modules.get("torch")
    is_parameter = torch is not None and isinstance(array, torch.nn.Parameter)
    if tape.is_recorded_by_torch(array) and not is_parameter:
        tape.refuse(
            "no gradient can flow through from_dlpack to a PyTorch tensor that requires one",
            "Pass the tensor itself to Lanewise's operations, or share x.detach().",
        )
    name = _device_for(array, device)
    shared = _core.share_array(array, name, is_parameter)
    if device is not None and shared._device != name:
        raise DeviceError(
            f"device '{name}' cannot share the memory of device '{shared._device}'",
            mend="Copy it with lw.tensor(array, device=...).",
        )
    return shared


def empty(shape: Shape, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """A tensor whose elements have not been written yet. The default dtype is Float32."""
    return _allocate(shape, dtype, device, is_zeroed=False)


def zeros(shape: Shape, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """A tensor of zeros. The default dtype is Float32."""
    return _allocate(shape, dtype, device, is_zeroed=True)


def full(shape: Shape, value: object, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """A tensor with `value` in every element. The default dtype is Float32."""
    tracer = tracer_for(device)
    if tracer is not None:
        return _in_trace(tracer.full(shape, value, as_dtype(dtype)))
    result = empty(shape, dtype, device)
    if isinstance(value, Tensor) and value.requires_grad:
        result[...] = value.to(result.device)
    elif tape.is_recorded_by_torch(value):
        result[...] = value
    else:
        refuse_copy_in_graph(value)
        result._assign(host_array(value, result.dtype))
    return result


def ones(shape: Shape, dtype: object = None, device: DeviceLike = None) -> Tensor:
    """A tensor of ones. The default dtype is Float32."""
    return full(shape, 1, dtype, device)


@built_in
def _arange(length: Operand, start: Operand, step: Operand, dtype: DType) -> Array:
    tracer = _core.current_tracer()
    positions = tracer.wrap(tracer.locate().arange(tracer.size(length)))
    return (positions * step + start).astype(dtype)


def _check_range(start: Any, step: Any, length: Any, dtype: DType) -> None:
    """Neighbours must not round to one number, nor integers wrap. A size is guarded."""
    tracer = _core.current_tracer()
    if tracer is not None and not tracer.may_guard(start, step, length):
        return
    if is_floating(dtype):
        high = 2 ** _SIGNIFICANT_BITS[dtype.name] * abs(step)
        if isinstance(high, int | float):
            high = min(high, _GREATEST.get(dtype.name, math.inf))
        low = -high
    else:
        limits = np.iinfo(np.uint8 if dtype is Bool else dtype.numpy)
        low, high = int(limits.min), 1 if dtype is Bool else int(limits.max)
    if dtype.itemsize == 8 and not all(isinstance(each, int | float) for each in (start, length)):
        return  # No size is that large.
    last = start + (length - 1) * step
    if not (low <= start <= high and low <= last <= high) and length > int(is_floating(dtype)):
        cause = f"{dtype} cannot hold the range from {start} to {last} in steps of {step}"
        raise CompileValueError(cause, find_user_line(), "Pass a wider dtype, such as lw.Int64.")


def arange(start: Any, stop: Any, step: Any, dtype: object, device: DeviceLike) -> Tensor:
    if stop is None:
        start, stop = 0, start
    tracer = tracer_for(device)
    bounds = (start, stop, step)
    if not all(isinstance(each, numbers.Real) or hasattr(each, "_tracer") for each in bounds):
        raise TypeError("the bounds and the step of arange must be numbers")
    if step == 0:
        raise ValueError("the step of arange cannot be zero")
    if all(hasattr(each, "__index__") for each in bounds):
        length = -((start - stop) // step)
    else:
        length = math.ceil((stop - start) / step)
    _check_range(start, step, length, as_dtype(dtype))
    if tracer is not None:
        length = tracer.wrap_size(tracer.size(length).max(_core.Size(0)))
        return _in_trace(_arange(length, start, step, as_dtype(dtype)))
    with Device(device_name(device)):
        return cast(Tensor, _arange(*as_shape(max(length, 0)), start, step, as_dtype(dtype)))


def _like(array: Any, dtype: object, device: DeviceLike) -> tuple[Shape, object, str | None]:
    if not is_array(array) and not isinstance(array, ArrayMethods):
        raise TypeError(f"needs an array to take the shape of, but got a {type(array).__name__}")
    is_known = isinstance(array, np.ndarray | ArrayMethods)
    model = array if is_known else _core.share_array(array, "cpu")
    tracer = tracer_for(device)
    if tracer is not None:
        model = tracer.array(array)
        return model.shape, model.dtype if dtype is None else dtype, None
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
