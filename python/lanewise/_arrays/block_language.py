"""The built-ins of the kernel language that work along a block's axes, and random numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise._arrays import elementwise, reductions
from lanewise._arrays.language import Value, _outside_kernel


def dot(a: Value, b: Value, acc: Value = None) -> Value:
    """`acc + a @ b`. Halves are multiplied and summed in Float32."""
    product = reductions.matmul(a, b)
    return product if acc is None else elementwise.add(acc, product)


def flip(x: Value, axis: int | None = None) -> Value:
    """A block, reversed along one axis or all."""
    _outside_kernel("flip")


def take_along_axis(x: Value, indices: Value, axis: int = -1) -> Value:
    """For each line of a block along `axis`, its elements at that line of `indices`."""
    _outside_kernel("take_along_axis")


def cumsum(x: Value, axis: int | None = None, reverse: bool = False) -> Value:
    """The running sums along an axis, which a block of several must be given."""
    _outside_kernel("cumsum")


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


def sort(x: Value, axis: int = -1, descending: bool = False) -> Value:
    """A block, with each line along `axis` in order. A NaN counts as the greatest."""
    _outside_kernel("sort")


def philox(seed: Value, counter: Value) -> tuple[Value, Value, Value, Value]:
    """Four UInt32s of Philox4x32-10, for a seed and a counter of 64 bits each."""
    _outside_kernel("philox")


def philox_uniform(seed: Value, counter: Value) -> Value:
    """A Float32 from 0 up to, but not including, 1."""
    _outside_kernel("philox_uniform")


def philox_normal(seed: Value, counter: Value) -> Value:
    """A Float32 of the standard normal distribution."""
    _outside_kernel("philox_normal")
