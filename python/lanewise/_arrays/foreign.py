"""Makes results for the callers of an array function who gave it another library's arrays."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise._values.dtypes import BY_CODE


@functools.cache
def _numpy_dtype(code: int) -> np.dtype[Any]:
    return BY_CODE[code].numpy


@functools.cache
def _torch_maker(code: int) -> Callable[[tuple[int, ...]], object]:
    torch = sys.modules["torch"]
    dtype = getattr(torch, BY_CODE[code].name.lower())
    return functools.partial(torch.empty, dtype=dtype, device=torch.device("cpu"))


def _no_room(shape: tuple[int, ...], code: int) -> MemoryError:
    return MemoryError(f"there is no room for a {BY_CODE[code]} array of shape {shape}")


def empty_numpy(shape: tuple[int, ...], code: int) -> object:
    try:
        return np.empty(shape, _numpy_dtype(code))
    except ValueError:
        raise _no_room(shape, code) from None


def empty_torch(shape: tuple[int, ...], code: int) -> object:
    try:
        return _torch_maker(code)(shape)
    except RuntimeError:
        raise _no_room(shape, code) from None
