"""Infers the results of a fused function from PyTorch's fake tensors, which have no memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from lanewise import _core
from lanewise._arrays.sizes import Size
from lanewise._arrays.tracer import DYNAMIC_AXIS, STATIC_AXIS, Tracer
from lanewise._dtypes import BY_CODE
from lanewise._errors import LaunchError

_DTYPES = {getattr(torch, dtype.name.lower()): dtype for dtype in BY_CODE}


def _axis(size: Any, keeps_symbols: bool) -> tuple[int, int]:
    if keeps_symbols and isinstance(size, torch.SymInt) and size.node.hint is not None:
        return int(size.node.hint), DYNAMIC_AXIS
    return int(size), STATIC_AXIS  # This makes PyTorch guard on the size.


def _trace(
    name: str, run: Callable[[list[Any]], list[Any]], arguments: Sequence[Any], keeps_symbols: bool
) -> list[torch.Tensor] | None:
    """None if a result has a size that is no input's, and so may follow from a symbol."""
    tracer = Tracer(name, is_strict=False)
    known: list[tuple[Any, Any]] = [(1, 1)]

    def stand_in(argument: Any) -> object:
        if not isinstance(argument, torch.Tensor):
            return int(argument) if isinstance(argument, torch.SymInt) else argument
        if argument.dtype not in _DTYPES:
            tracer.fail(LaunchError, f"kernels cannot work on tensors of {argument.dtype}")
        axes = [_axis(size, keeps_symbols) for size in argument.shape]
        traced = tracer.add_array("input", _DTYPES[argument.dtype], axes, range(len(axes)), True)
        known.extend(zip(traced.shape, argument.shape, strict=True))
        return traced

    def their_size(size: Any) -> Any:
        if not keeps_symbols:
            return int(size)
        for ours, theirs in known:
            difference = size - ours
            if not isinstance(difference, Size) and difference == 0:
                return theirs
        return None

    _core.set_tracer(tracer)
    try:
        results = [tracer.array(each) for each in run(list(map(stand_in, arguments)))]
        shapes = [list(map(their_size, result.shape)) for result in results]
    finally:
        _core.set_tracer(None)
    if any(size is None for shape in shapes for size in shape):
        return None
    return [
        torch.empty(shape, dtype=getattr(torch, result.dtype.name.lower()), device="cpu")
        for shape, result in zip(shapes, results, strict=True)
    ]


def infer_results(
    name: str, run: Callable[[list[Any]], list[Any]], arguments: Sequence[Any]
) -> list[torch.Tensor]:
    """`run` calls the fused function on a list of arguments, and lists its results."""
    results = _trace(name, run, arguments, True) or _trace(name, run, arguments, False)
    assert results is not None
    return results
