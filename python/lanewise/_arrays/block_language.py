"""The built-ins of the kernel language that work along a block's axes, and random numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise import _core
from lanewise._arrays import elementwise, reductions
from lanewise._arrays.language import Value, _outside_kernel
from lanewise._arrays.spellings import axis_or_dim


def dot(a: Value, b: Value, acc: Value = None) -> Value:
    """`acc + a @ b`. Halves are multiplied and summed in Float32."""
    product = reductions.matmul(a, b)
    return product if acc is None else elementwise.add(acc, product)


def flip(x: Value, axis: reductions.Axes = None) -> Value:
    """A block, or a view of an array, reversed along one axis or all. An array takes several."""
    return _core.hooks.operations.flip(x, axis)


def take_along_axis(x: Value, indices: Value, axis: int = -1) -> Value:
    """For each line of a block or an array along `axis`, its elements at that line of `indices`."""
    return _core.hooks.operations.take_along_axis(x, indices, axis)


def cumsum(
    x: Value,
    axis: int | None = None,
    reverse: bool = False,
    *,
    dtype: object = None,
    dim: int | None = None,
) -> Value:
    """The running sums along an axis. Without one, an array is flattened; a block must be flat."""
    return _core.hooks.operations.cumsum(x, axis_or_dim(axis, dim), reverse, dtype)


def reduce(x: Value, axis: int, combine: Callable[..., Any], keepdims: bool = False) -> Value:
    """Folds an axis of a block with `combine(earlier, later)`, which must be associative.

    It gets blocks, so it chooses with `lw.where`. If `x` is a tuple, it gets the earlier members
    and then the later ones, and gives a tuple.
    """
    _outside_kernel("reduce")


def associative_scan(
    x: Value, axis: int, combine: Callable[..., Any], reverse: bool = False
) -> Value:
    """As `reduce`, but it keeps each running result."""
    _outside_kernel("associative_scan")


def sort(
    x: Value,
    axis: int = -1,
    descending: bool = False,
    *,
    stable: bool = True,
    dim: int | None = None,
) -> Value:
    """A block or an array, with each line along `axis` in order. A NaN counts as the greatest.

    An array's sort is always stable. With `dim`, it gives `(values, indices)`, as in PyTorch.
    """
    return _core.hooks.operations.sort(x, axis_or_dim(axis, dim, -1), descending, dim is not None)


def philox(seed: Value, counter: Value) -> tuple[Value, Value, Value, Value]:
    """Four UInt32s of Philox4x32-10, for a seed and a counter of 64 bits each."""
    _outside_kernel("philox")


def philox_uniform(seed: Value, counter: Value) -> Value:
    """A Float32 from 0 up to, but not including, 1."""
    _outside_kernel("philox_uniform")


def philox_normal(seed: Value, counter: Value) -> Value:
    """A Float32 of the standard normal distribution."""
    _outside_kernel("philox_normal")
