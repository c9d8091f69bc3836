"""Lets a layer write its own backward pass, in array operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise import _core
from lanewise._arrays.function import Array
from lanewise._values.dtypes import is_floating


def with_rule(
    result: Array, inputs: Sequence[Array], rule: Callable[..., Sequence[Array]]
) -> Array:
    """`rule(gradient, *inputs)` gives the gradient of each input that holds floats, in its shape.

    It is traced now, and compiled only into a backward pass. It may use no other array from outside
    itself, and an input may be None.
    """
    tracer = _core.current_tracer()
    builder = tracer.locate()
    seed, *given = builder.begin_rule(
        result._value, [each._value for each in inputs if each is not None]
    )
    values = [None if each is None else tracer.wrap(given.pop(0)) for each in inputs]
    pairs = [
        (each._value, gradient._value)
        for each, gradient in zip(values, rule(tracer.wrap(seed), *values), strict=True)
        if each is not None and is_floating(each.dtype)
    ]
    return tracer.wrap(builder.end_rule(seed, *map(list, zip(*pairs, strict=True))))


def summed_to(gradient: Array, model: Array) -> Array:
    """Over the axes along which `model` was broadcast."""
    extra = gradient.ndim - model.ndim
    axes = [at for at in range(gradient.ndim) if at < extra or model.shape[at - extra] == 1]
    return (gradient.sum(tuple(axes)) if axes else gradient).reshape(model.shape)
