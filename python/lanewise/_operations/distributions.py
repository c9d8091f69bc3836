"""The definitions behind `lanewise.random`."""

from __future__ import annotations

import math
import operator
from typing import Any

from lanewise import _core
from lanewise._arrays import tape
from lanewise._arrays.creation import DeviceLike
from lanewise._arrays.function import Array, Operand, built_in
from lanewise._arrays.tensor import Shape, as_shape
from lanewise._operations import basics as lw
from lanewise._operations.primitives import as_array, axis_of, require, widened
from lanewise._operations.random_bits import (
    as_fraction,
    choose_device,
    draw_words,
    joined,
    reseed,
    state_on,
)
from lanewise._operations.sorting import argsort
from lanewise._operations.special import log1p
from lanewise._operations.type_facts import iinfo
from lanewise._values.device import device_name
from lanewise._values.dtypes import DType, as_dtype, is_floating, is_integer
from lanewise._values.errors import CompileTypeError

_MANTISSAS = {lw.BFloat16: 8, lw.Float16: 11, lw.Float32: 24}


def seed(value: int, /) -> None:
    """Starts every device's generator anew, from an int of 64 bits. At first it is random."""
    tape.refuse_in_trace("lw.random.seed", "Call it before the fused function.")
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"a seed is from 0 to 2**64 - 1, not {value}")
    reseed(operator.index(value))


def state(device: DeviceLike = None) -> lw.Tensor:
    """The Tensor that holds a device's generator. Copy it to save, and assign it to restore."""
    return state_on(device_name(device))


def _sizes(shape: Shape) -> list[Any]:
    tracer = _core.current_tracer()
    sizes = as_shape(shape) if tracer is None else list(map(tracer.wrap_size, tracer.shape(shape)))
    if any(size < 0 for size in sizes):
        raise ValueError("a shape has a negative extent")
    return sizes


def _require_floats(dtype: DType) -> None:
    if dtype is not lw.Float64 and dtype not in _MANTISSAS:
        _core.current_tracer().fail(CompileTypeError, f"random floats cannot be {dtype}")


def _wide_fraction(words: tuple[Array, Array]) -> Array:
    return (joined(words) >> 11).astype(lw.Int64).astype(lw.Float64) * 2.0**-53


@built_in
def _uniform(count: Operand, low: Operand, high: Operand, dtype: DType, device: str) -> Array:
    _require_floats(dtype)
    words = draw_words(device, count)
    share = (
        _wide_fraction(words) if dtype is lw.Float64 else as_fraction(words[0], _MANTISSAS[dtype])
    )
    half = high * 0.5 - low * 0.5  # The whole width may overflow.
    values = lw.fma(share, half, lw.fma(share, half, low)).astype(dtype)
    # Rounding may reach the open end.
    return lw.where(values == high, lw.full((), low, dtype), values)


@built_in
def _normal(count: Operand, mean: Operand, std: Operand, dtype: DType, device: str) -> Array:
    """By the method of Box and Muller."""
    _require_floats(dtype)
    words = draw_words(device, count)
    if dtype is lw.Float64:
        size, angle = 1 - _wide_fraction(words), _wide_fraction(draw_words(device, count))
    else:
        size, angle = (words[0].astype(lw.Float32) + 0.5) * 2.0**-32, as_fraction(words[1])
    values = lw.sqrt(-2 * lw.log(size)) * lw.cos((angle - 0.5) * (2 * math.pi))
    return lw.fma(values, std, mean).astype(dtype)


@built_in
def _integers(count: Operand, low: Operand, high: Operand, dtype: DType, device: str) -> Array:
    limits = iinfo(dtype) if is_integer(dtype) else None
    fits = limits and max(limits.min, -(2**62)) <= low < high <= min(limits.max + 1, 2**62)
    require(fits, f"random integers of {dtype} cannot run from {low} up to {high}")
    words, span = draw_words(device, count), lw.full((), high - low, lw.UInt64)
    if high - low <= 2**32:  # The top of a product of 96 bits, which needs no division.
        upper, lower = (word.astype(lw.UInt64) * span for word in words)
        steps = (upper + (lower >> 32)) >> 32
    else:
        steps = joined(words) % span
    return (steps.astype(lw.Int64) + low).astype(dtype)


def _draw(
    kind: Any, shape: Shape, first: Any, second: Any, dtype: DType, device: DeviceLike
) -> Array:
    if any(getattr(each, "ndim", 0) for each in (first, second)):
        raise TypeError("a distribution's parameters are numbers: scale and shift what it gives")
    sizes = _sizes(shape)
    place = choose_device(device, first, second)
    return kind(math.prod(sizes), first, second, dtype, place).reshape(sizes)


def uniform(
    shape: Shape = (),
    low: float = 0.0,
    high: float = 1.0,
    *,
    dtype: object = None,
    device: DeviceLike = None,
) -> Array:
    """Floats from `low` up to, but not including, `high`. The default dtype is Float32."""
    return _draw(_uniform, shape, low, high, as_dtype(dtype), device)


def normal(
    shape: Shape = (),
    mean: float = 0.0,
    std: float = 1.0,
    *,
    dtype: object = None,
    device: DeviceLike = None,
) -> Array:
    """Floats of a normal distribution. The default dtype is Float32."""
    if isinstance(std, int | float) and std < 0:
        raise ValueError(f"a standard deviation cannot be {std}")
    return _draw(_normal, shape, mean, std, as_dtype(dtype), device)


def integers(
    shape: Shape, low: int, high: int, *, dtype: object = lw.Int64, device: DeviceLike = None
) -> Array:
    """Integers from `low` up to, but not including, `high`. Neither may be beyond 2**62."""
    if not all(hasattr(each, "__index__") for each in (low, high)):
        raise TypeError("the bounds of random integers are ints")
    return _draw(_integers, shape, low, high, as_dtype(dtype), device)


@built_in
def _bernoulli(p: Array, device: str) -> Array:
    return as_fraction(draw_words(device, p.size)[0]).reshape(p.shape) < widened(p)


def bernoulli(p: Operand, shape: Shape | None = None, *, device: DeviceLike = None) -> Array:
    """Bools that are true with probability `p`, which is a number, or an array that broadcasts."""
    if isinstance(p, int | float) and not 0 <= p <= 1:
        raise ValueError(f"a probability is from 0 to 1, not {p}")
    if not hasattr(p, "shape"):
        return uniform(() if shape is None else shape, device=device) < p
    spread = p if shape is None else lw.broadcast_to(p, _sizes(shape))
    return _bernoulli(spread, choose_device(device, p))


@built_in
def _categorical(logits: Array, axis: int, device: str) -> Array:
    """The greatest of the logits plus Gumbel's noise."""
    logits = widened(as_array(logits))
    require(is_floating(logits.dtype), f"categorical: logits are floats, not {logits.dtype}")
    word = draw_words(device, logits.size)[0].reshape(logits.shape)
    # Small fractions are dense, so the rare large noises keep their share.
    fraction = lw.minimum((word.astype(lw.Float32) + 0.5) * 2.0**-32, 1 - 2.0**-24)
    noise = -lw.log(-log1p(-fraction))
    number = axis_of("categorical", logits, axis)
    top = logits.max(number, keepdims=True)  # Large logits would round the noise away.
    return (lw.where(logits == top, 0, logits - top) + noise).argmax(number)


def categorical(logits: Array, axis: int = -1) -> Array:
    """A position along the axis for each line, drawn with the probabilities `softmax(logits)`."""
    return _categorical(logits, axis, choose_device(None, logits))


@built_in
def _permutation(count: Operand, device: str) -> Array:
    return argsort(joined(draw_words(device, count)))


def permutation(n: int, *, device: DeviceLike = None) -> Array:
    """The integers from 0 to `n - 1`, in a random order."""
    return _permutation(*_sizes(n), choose_device(device))
