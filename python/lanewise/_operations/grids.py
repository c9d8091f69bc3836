"""Identity matrices, and evenly spaced numbers between two ends."""

from __future__ import annotations

import contextlib
from typing import Any

from lanewise._arrays.creation import DeviceLike, tracer_for
from lanewise._arrays.function import Array, Operand, built_in
from lanewise._operations import basics as lw
from lanewise._operations.primitives import positions, require
from lanewise._values.device import device_name
from lanewise._values.dtypes import DType, as_dtype, is_floating


def _on(device: DeviceLike) -> contextlib.AbstractContextManager[object]:
    """What a fused function creates lives where it runs."""
    is_traced = tracer_for(device) is not None
    return contextlib.nullcontext() if is_traced else lw.Device(device_name(device))


@built_in
def _eye(rows: Operand, columns: Operand, k: Operand, dtype: DType) -> Array:
    return (positions(rows)[:, None] + k == positions(columns)).astype(dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: object = None,
    device: DeviceLike = None,
) -> Array:
    """A matrix with ones on its diagonal, or on the `k`th over that. The default is Float32."""
    with _on(device):
        return _eye(n_rows, n_rows if n_cols is None else n_cols, k, as_dtype(dtype))


@built_in
def _linspace(start: Operand, stop: Operand, count: Operand, endpoint: bool, dtype: DType) -> Array:
    require(count >= 0, f"linspace: the number of samples cannot be {count}")
    first, last = (lw.full((), each, lw.Float64) for each in (start, stop))
    places = positions(count)
    gaps = lw.maximum(lw.full((), count - int(endpoint), lw.Float64), 1)
    values = places * ((last - first) / gaps) + first
    values = lw.where((places == count - 1) & (places > 0) & endpoint, last, values)
    return (values if is_floating(dtype) else lw.floor(values)).astype(dtype)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    *,
    dtype: object = None,
    device: DeviceLike = None,
    endpoint: bool = True,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`. The default dtype is Float32."""
    with _on(device):
        return _linspace(start, stop, num, bool(endpoint), as_dtype(dtype))
