"""Other libraries' arrays: asks them for their memory, and makes results like them."""

from __future__ import annotations

import contextlib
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
    dtype = getattr(torch, BY_CODE[code]._spelling)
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


def ask_for_capsule(array: Any, stream: int | None) -> tuple[object, str]:
    """DLPack's capsule, or else why not. `stream` is None unless it is known to be on a GPU."""
    ask, options = array.__dlpack__, {} if stream is None else {"stream": stream}
    try:
        try:
            return ask(max_version=(1, 0), **options), ""
        except TypeError:
            return ask(**options), ""
    except MemoryError:
        raise
    except Exception as error:
        return None, f"one that refused: {error}"


def is_immutable(array: Any) -> bool:
    """DLPack's unversioned form has no flag for this, so the type and its buffer must tell."""
    if type(array).__module__.startswith("jaxlib"):
        return True
    with contextlib.suppress(Exception), memoryview(array) as memory:
        return memory.readonly
    return False
