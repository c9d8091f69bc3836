"""The main namespace of the Python array API standard, but for complex numbers.

`x.__array_namespace__()` gives it. Its functions are those of `lanewise`, except where the standard
has other defaults or arguments. The default dtypes are Float32 and Int64.
"""

from __future__ import annotations

import builtins
import math
import numbers
from collections.abc import Sequence
from typing import Any

import lanewise as lw
from lanewise import _core
from lanewise._arrays.creation import DeviceLike
from lanewise._arrays.function import Array
from lanewise._arrays.methods import ArrayMethods, axis_number
from lanewise._arrays.reductions import max as max, min as min
from lanewise._values.containers import is_array
from lanewise._values.device import GPU_KINDS, device_name
from lanewise._values.dtypes import BY_CODE, OF_ML_DTYPES

__array_api_version__ = "2025.12"

e, inf, nan, pi, newaxis = math.e, math.inf, math.nan, math.pi, None
bool, float32, float64 = lw.Bool, lw.Float32, lw.Float64
int8, int16, int32, int64 = lw.Int8, lw.Int16, lw.Int32, lw.Int64
uint8, uint16, uint32, uint64 = lw.UInt8, lw.UInt16, lw.UInt32, lw.UInt64

_UNCHANGED = """abs acos acosh add all any argmax argmin argsort asin asinh atan atan2 atanh
bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
broadcast_arrays broadcast_shapes broadcast_to can_cast ceil clip concat copysign cos cosh
count_nonzero cumulative_prod cumulative_sum diff divide empty empty_like equal exp expm1 eye finfo
flip floor floor_divide greater greater_equal hypot iinfo isdtype isfinite isin isinf isnan less
less_equal linspace log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor
matmul matrix_transpose maximum mean meshgrid minimum moveaxis multiply negative nextafter nonzero
not_equal ones ones_like permute_dims positive pow prod reciprocal remainder repeat result_type roll
round searchsorted sign signbit sin sinh sort sqrt square squeeze stack std subtract sum take
take_along_axis tan tanh tensordot tile tril triu trunc unique_all unique_counts unique_inverse
unique_values unstack var vecdot where zeros zeros_like""".split()
globals().update({name: getattr(lw, name) for name in _UNCHANGED})


def _default_for(*values: object) -> lw.DType:
    if builtins.all(isinstance(each, builtins.bool) for each in values):
        return bool
    return int64 if builtins.all(hasattr(each, "__index__") for each in values) else float32


def asarray(
    obj: Any,
    /,
    *,
    dtype: object = None,
    device: DeviceLike = None,
    copy: builtins.bool | None = None,
) -> Array:
    """A Tensor that shares the array's memory, where `copy`, the dtype and the device allow."""
    array = obj
    if not isinstance(obj, ArrayMethods):
        is_shared = is_array(obj) and not copy and (copy is False or device_name(device) == "cpu")
        if not is_shared and copy is False:
            raise ValueError(f"a {type(obj).__name__} cannot become a Tensor without a copy")
        if not is_shared:
            return lw.tensor(obj, dtype, device)
        array = lw.from_dlpack(obj)
    result = array if device is None or array.device == device else array.to(device)
    result = result if dtype is None else result.astype(dtype, copy=False)
    if copy is False and result is not array:
        raise ValueError("an array cannot change its dtype or its device without a copy")
    return result.copy() if copy and result is array else result


def from_dlpack(
    x: object, /, *, device: DeviceLike = None, copy: builtins.bool | None = None
) -> Array:
    """`lw.from_dlpack`, which may also copy."""
    return asarray(lw.from_dlpack(x), device=device, copy=copy)


def arange(
    start: Any,
    /,
    stop: Any = None,
    step: Any = 1,
    *,
    dtype: object = None,
    device: DeviceLike = None,
) -> Array:
    """`lw.arange`, but integers give Int64."""
    default = _default_for(0, start, step, 0 if stop is None else stop)
    return lw.arange(start, stop, step, dtype=default if dtype is None else dtype, device=device)


def full(shape: Any, fill_value: Any, *, dtype: object = None, device: DeviceLike = None) -> Array:
    """`lw.full`, whose default dtype follows the value."""
    if dtype is None:
        is_number = isinstance(fill_value, numbers.Number) or not hasattr(fill_value, "dtype")
        dtype = _default_for(fill_value) if is_number else fill_value.dtype
    return lw.full(shape, fill_value, dtype, device)


def full_like(
    x: Array, /, fill_value: Any, *, dtype: object = None, device: DeviceLike = None
) -> Array:
    """`lw.full_like`."""
    return lw.full_like(x, fill_value, dtype, device)


def astype(
    x: Array, dtype: object, /, *, copy: builtins.bool = True, device: DeviceLike = None
) -> Array:
    """`lw.astype`, which may also move the array."""
    return asarray(lw.astype(x, dtype, copy=copy), device=device)


def reshape(x: Array, /, shape: Sequence[int], *, copy: builtins.bool | None = None) -> Array:
    """`lw.reshape`, which `copy` can force to make a copy, or forbid to."""
    result = lw.reshape(lw.positive(x) if copy else x, shape)
    if copy is False and isinstance(x, lw.Tensor) and x.size and not _core.may_overlap(result, x):
        raise ValueError(f"this array cannot have the shape {shape} without a copy")
    return result


def expand_dims(x: Array, /, axis: int | tuple[int, ...] = 0) -> Array:
    """`lw.expand_dims`, for one new axis or several."""
    axes = axis if isinstance(axis, tuple) else (axis,)
    places = sorted({axis_number(each, x.ndim + len(axes)) for each in axes})
    if len(places) != len(axes):
        raise ValueError(f"expand_dims: {axis} names an axis twice")
    for place in places:
        x = lw.expand_dims(x, place)
    return x


def real(x: Array, /) -> Array:
    """A copy, since every number is real."""
    return lw.positive(x)


conj = real


class _Info:
    def capabilities(self) -> dict[str, object]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 16}

    def default_device(self) -> lw.Device:
        return lw.device()

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, lw.DType]:
        return {"real floating": float32, "integral": int64, "indexing": int64}

    def devices(self) -> tuple[lw.Device, ...]:
        gpus = (f"{kind}:{at}" for kind in GPU_KINDS for at in range(lw.device_count(kind)))
        return tuple(map(lw.Device, ("cpu", "sim", *gpus)))

    def dtypes(self, *, device: DeviceLike = None, kind: object = None) -> dict[str, lw.DType]:
        own = (each for each in BY_CODE if each not in OF_ML_DTYPES and each is not lw.Float16)
        return {each._spelling: each for each in own if kind is None or lw.isdtype(each, kind)}


def __array_namespace_info__() -> _Info:
    """The standard's inspection of devices and dtypes."""
    return _Info()
