"""Infers the results of a fused function from PyTorch's fake tensors, which have no memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from lanewise import _core
from lanewise._arrays.function import ArrayFunction
from lanewise._launch.tracing import ARRAY_INPUT, Input, trace_alone
from lanewise._observer.call import ObservedCall
from lanewise._tracer.libraries import TorchTraced
from lanewise._tracer.sizes import Size
from lanewise._tracer.tracer import DYNAMIC_AXIS, STATIC_AXIS, Tracer
from lanewise._values.containers import replace_parts
from lanewise._values.dtypes import BY_CODE
from lanewise._values.errors import LaunchError
from lanewise._values.lines import find_user_line

_DTYPES = {getattr(torch, dtype._spelling): dtype for dtype in BY_CODE}


_Run: TypeAlias = Callable[[list[Any]], list[Any]]


class _Fake:
    """Takes the place of a tensor that has no memory."""

    _library = TorchTraced


class Inferred(NamedTuple):
    results: list[torch.Tensor]
    written_arguments: list[int]
    writes_captured_array: bool
    captures_input_of_graph: bool
    captures_gradient: bool
    has_effect: bool


def is_input_of_graph(array: Any) -> bool:
    """Whether the graph that PyTorch is tracing has a fake tensor for this memory."""
    mode = torch._guards.detect_fake_mode()
    if mode is None or type(array) not in (torch.Tensor, torch.nn.Parameter):
        return False
    known = mode.fake_tensor_converter.meta_converter.describer.lookup_storage
    return torch._C._has_storage(array) and array.untyped_storage() in known


def _axis(size: Any, keeps_symbols: bool) -> tuple[int, int]:
    if keeps_symbols and isinstance(size, torch.SymInt) and size.node.hint is not None:
        return int(size.node.hint), DYNAMIC_AXIS
    return int(size), STATIC_AXIS  # This makes PyTorch guard on the size.


def _trace(
    function: ArrayFunction, run: _Run, arguments: Sequence[Any], keeps_symbols: bool
) -> Inferred | None:
    """None if a result has a size that is no input's, and so may follow from a symbol."""
    tracer = Tracer(function.__name__, is_strict=False)
    call = ObservedCall(tracer, function)
    known: list[tuple[Any, Any]] = [(1, 1)]

    def stand_in(argument: Any) -> object:
        if not isinstance(argument, torch.Tensor):
            return int(argument) if isinstance(argument, torch.SymInt) else argument
        if argument.dtype not in _DTYPES:
            tracer.fail(LaunchError, f"kernels cannot work on tensors of {argument.dtype}")
        axes = [_axis(size, keeps_symbols) for size in argument.shape]
        dtype = _DTYPES[argument.dtype]
        traced = tracer.add_array("input", dtype, axes, range(len(axes)), True, _Fake())
        known.extend(zip(traced.shape, argument.shape, strict=True))
        return tracer.as_its_library(traced)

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
        stand_ins = list(map(stand_in, arguments))
        with call.observing():
            returned = run(stand_ins)
        results = list(map(tracer.array, returned))
        shapes = [list(map(their_size, result.shape)) for result in results]
        graph = tracer.locate().finish()
    finally:
        call.undo()
        _core.set_tracer(None)
    if any(size is None for shape in shapes for size in shape):
        return None
    tensors = [
        torch.empty(shape, dtype=getattr(torch, result.dtype._spelling), device="cpu")
        for shape, result in zip(shapes, results, strict=True)
    ]
    positions = [at for at, each in enumerate(arguments) if isinstance(each, torch.Tensor)]
    captured = range(len(positions), len(positions) + len(tracer.captured))
    return Inferred(
        tensors,
        [position for number, position in enumerate(positions) if graph.writes(number)],
        any(map(graph.writes, captured)),
        any(map(is_input_of_graph, tracer.captured)),
        any(getattr(each, "requires_grad", False) for each in tracer.captured),
        call.watch.effect is not None,
    )


def infer_results(function: ArrayFunction, run: _Run, arguments: Sequence[Any]) -> Inferred:
    """`run` calls the fused function on a list of arguments, and lists its results."""
    results = _trace(function, run, arguments, True) or _trace(function, run, arguments, False)
    assert results is not None
    return results


def find_written(function: ArrayFunction, values: list[object]) -> tuple[list[Any], bool]:
    """The tensors that a call would write, and whether it returns any.

    `values` has one for each parameter, and no run-time scalars.
    """
    inputs: list[Input] = []
    tensors: list[Any] = []

    def describe(parameter: int, tensor: Any) -> object:
        if tensor.dtype not in _DTYPES:
            cause = f"kernels cannot work on tensors of {tensor.dtype}"
            raise LaunchError(cause, find_user_line(), kernel=function.__name__)
        sizes = [_axis(size, keeps_symbols=True)[0] for size in tensor.shape]
        code = _DTYPES[tensor.dtype]._code
        inputs.append(Input(parameter, ARRAY_INPUT, _Fake(), code, sizes, range(len(sizes))))
        tensors.append(tensor)
        return tensor

    for parameter, value in enumerate(values):
        replace_parts(value, torch.is_tensor, functools.partial(describe, parameter))
    outcome = trace_alone(function, values, inputs)
    written = [each for at, each in enumerate(tensors) if outcome.graph.writes(at)]
    return written, bool(outcome.outputs)
