"""The built-ins of the kernel language.

The reader recognises these functions and never runs them. They give editors the signatures, and
a clear error to whoever calls one outside a kernel. But there, math and the reductions of blocks
are operations on arrays.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from lanewise._arrays import creation, elementwise, reductions
from lanewise._values.dtypes import DType, Float32
from lanewise._values.errors import CompileError

Value: TypeAlias = Any
"""A number, or a block of numbers."""
Pointer: TypeAlias = Any
"""A tensor or an array, with or without an offset, which may be a block."""
Matrix: TypeAlias = Any
DTypeLike: TypeAlias = DType | type

if TYPE_CHECKING:
    constexpr: TypeAlias = Any
else:

    class constexpr:
        """Annotates a compile-time parameter. Each value compiles its own variant of the kernel."""


def _outside_kernel(name: str) -> NoReturn:
    raise CompileError(
        f"lw.{name} can be called only in a kernel, or in a helper that a kernel calls",
        mend="Decorate the function with @lw.kernel, and launch it as kernel[grid](arguments).",
    )


# Position.


def program_id(axis: int = 0) -> int:
    """This program's position in the grid, along axis 0, 1 or 2."""
    _outside_kernel("program_id")


def num_groups(axis: int = 0) -> int:
    """The number of programs in the grid along an axis."""
    _outside_kernel("num_groups")


def local_id(axis: int = 0) -> int:
    """This thread's position in its program along an axis."""
    _outside_kernel("local_id")


def group_size(axis: int = 0) -> int:
    """The number of threads in a program along an axis."""
    _outside_kernel("group_size")


def thread_id(axis: int = 0) -> int:
    """`program_id(axis) * group_size(axis) + local_id(axis)`."""
    _outside_kernel("thread_id")


# Memory.


def load(pointer: Pointer, mask: Value = None, other: Value = 0) -> Value:
    """The element at `pointer`, or `other` where `mask` is false and nothing is read.

    A float of 8 or 16 bits gives a Float32, and a signed or narrow integer gives an int.
    """
    _outside_kernel("load")


def store(pointer: Pointer, value: Value, mask: Value = None) -> None:
    """Rounds or wraps `value` to the element's type, and writes it where `mask` is true."""
    _outside_kernel("store")


def cast(x: Value, dtype: DTypeLike) -> Value:
    """`x` as it would be after a store to `dtype` and a load.

    Integers wrap. A float becomes an integer by truncating and saturating, and NaN gives 0.
    """
    _outside_kernel("cast")


def bitcast(x: Value, dtype: DTypeLike) -> Value:
    """The bits of a float, or the low bits of an integer, read as `dtype`."""
    _outside_kernel("bitcast")


def local_array(n: int, dtype: DTypeLike = Float32) -> Pointer:
    """`n` elements of this thread's own. `n` must be known at compile time.

    One that was never written reads as 0, and is an error on `sim`.
    """
    _outside_kernel("local_array")


def shared_memory(n: int, dtype: DTypeLike = Float32) -> Pointer:
    """`n` elements that a program's threads share. `n` must be known at compile time.

    One that was never written reads as 0, and is an error on `sim`.
    """
    _outside_kernel("shared_memory")


def shared_load(array: Pointer, index: Value) -> Value:
    """`array[index]`."""
    _outside_kernel("shared_load")


def shared_store(array: Pointer, index: Value, value: Value) -> None:
    """`array[index] = value`."""
    _outside_kernel("shared_store")


def barrier() -> None:
    """Waits for all of the program's threads that have not returned, and orders their accesses."""
    _outside_kernel("barrier")


# Hints. They change no result but the order in which a loop's floats are added.


def vector_loop(steps: range) -> range:
    """In `for k in vector_loop(range(n))`, puts a CPU's vectors along this loop, if it allows."""
    _outside_kernel("vector_loop")


def scalar_loop(steps: range) -> range:
    """In `for k in scalar_loop(range(n))`, leaves a CPU's vectors to another axis."""
    _outside_kernel("scalar_loop")


# SIMD groups: 32 consecutive threads. A collective covers the lanes that reach it.


def simd_lane_id() -> int:
    """This thread's position in its SIMD group, from 0 to 31."""
    _outside_kernel("simd_lane_id")


def simd_group_id() -> int:
    """The position of this thread's SIMD group in its program."""
    _outside_kernel("simd_group_id")


def simd_sum(value: Value) -> Value:
    """The sum of `value` over the SIMD group, given to each lane."""
    _outside_kernel("simd_sum")


def simd_max(value: Value) -> Value:
    """The greatest `value` in the SIMD group. A NaN wins."""
    _outside_kernel("simd_max")


def simd_min(value: Value) -> Value:
    """The least `value` in the SIMD group. A NaN wins."""
    _outside_kernel("simd_min")


def simd_broadcast(value: Value, lane: Value) -> Value:
    """The `value` of that lane, or this lane's own if that one is absent."""
    _outside_kernel("simd_broadcast")


def simd_shuffle_down(value: Value, delta: Value) -> Value:
    """The `value` of lane `simd_lane_id() + delta`, or this lane's own if that one is absent."""
    _outside_kernel("simd_shuffle_down")


def simd_shuffle_xor(value: Value, mask: Value) -> Value:
    """The `value` of lane `simd_lane_id() ^ mask`, or this lane's own if that one is absent."""
    _outside_kernel("simd_shuffle_xor")


def simd_barrier() -> None:
    """Orders the memory accesses of the lanes that reach it."""
    _outside_kernel("simd_barrier")


# Whole programs. Each of these is also a barrier.


def group_sum(value: Value) -> Value:
    """The sum of `value` over the program's threads, given to each."""
    _outside_kernel("group_sum")


def group_max(value: Value) -> Value:
    """The greatest `value` among the program's threads. A NaN wins."""
    _outside_kernel("group_max")


def group_min(value: Value) -> Value:
    """The least `value` among the program's threads. A NaN wins."""
    _outside_kernel("group_min")


# Atomics, on tensors and shared memory.


def atomic_add(pointer: Pointer, value: Value, mask: Value = None) -> Value:
    """Adds `value` to the element, and gives the old element, or 0 where `mask` is false."""
    _outside_kernel("atomic_add")


def atomic_max(pointer: Pointer, value: Value, mask: Value = None) -> Value:
    """Raises the element to at least `value`, and gives the old element."""
    _outside_kernel("atomic_max")


def atomic_min(pointer: Pointer, value: Value, mask: Value = None) -> Value:
    """Lowers the element to at most `value`, and gives the old element."""
    _outside_kernel("atomic_min")


def atomic_exchange(pointer: Pointer, value: Value, mask: Value = None) -> Value:
    """Stores `value`, and gives the old element."""
    _outside_kernel("atomic_exchange")


def atomic_cas(pointer: Pointer, expected: Value, value: Value) -> Value:
    """Stores `value` if the element has the bits of `expected`, and gives the old element."""
    _outside_kernel("atomic_cas")


# Whole grids. The result is complete when the launch is.


def reduce_sum(value: Value, pointer: Pointer) -> None:
    """Adds every thread's `value` to what is at `pointer` already."""
    _outside_kernel("reduce_sum")


def reduce_max(value: Value, pointer: Pointer) -> None:
    """Leaves at `pointer` the greatest of every thread's `value` and what was there."""
    _outside_kernel("reduce_max")


def reduce_min(value: Value, pointer: Pointer) -> None:
    """Leaves at `pointer` the least of every thread's `value` and what was there."""
    _outside_kernel("reduce_min")


# Blocks: vectors within one thread.


def arange(
    start: Any = 0,
    stop: Any = None,
    step: Any = 1,
    *,
    dtype: object = None,
    device: creation.DeviceLike = None,
) -> Value:
    """In a kernel, the block of ints `range(stop)` or `range(start, stop)`, of constant bounds.

    Elsewhere, a tensor of evenly spaced numbers. The default dtype is Float32.
    """
    return creation.arange(start, stop, step, dtype, device)


def sum(
    x: Value,
    axis: reductions.Axes = None,
    *,
    dtype: object = None,
    keepdims: bool = False,
    dim: reductions.Axes = None,
    keepdim: bool | None = None,
) -> Value:
    """The sum of a block's elements, or of an array's over axes."""
    return reductions.sum(x, axis, dtype=dtype, keepdims=keepdims, dim=dim, keepdim=keepdim)


def _extreme(
    name: str,
    x: Value,
    others: tuple[Value, ...],
    axis: reductions.Axes,
    keepdims: bool | None,
    dim: reductions.Axes,
    keepdim: bool | None,
) -> Value:
    names_axis = axis is not None or dim is not None
    says_what_to_keep = keepdims is not None or keepdim is not None
    if len(others) == 1 and says_what_to_keep and not names_axis:
        axis, others = others[0], ()
    if not others:
        return getattr(reductions, name)(x, axis, keepdims=bool(keepdims), dim=dim, keepdim=keepdim)
    is_ambiguous = len(others) == 1 and isinstance(others[0], int | tuple) and hasattr(x, "shape")
    if is_ambiguous or names_axis or says_what_to_keep:
        raise TypeError(
            f"lw.{name} cannot tell an axis from a value to compare with: "
            f"write lw.{name}(x, axis=...) or lw.{name}imum(x, ...)"
        )
    return functools.reduce(getattr(elementwise, f"{name}imum"), others, x)


def max(
    x: Value,
    *others: Value,
    axis: reductions.Axes = None,
    keepdims: bool | None = None,
    dim: reductions.Axes = None,
    keepdim: bool | None = None,
) -> Value:
    """The greatest element of a block or of an array's axes, or the greatest of several values.

    With `dim`, an array gives `(values, indices)`, as in PyTorch.
    """
    return _extreme("max", x, others, axis, keepdims, dim, keepdim)


def min(
    x: Value,
    *others: Value,
    axis: reductions.Axes = None,
    keepdims: bool | None = None,
    dim: reductions.Axes = None,
    keepdim: bool | None = None,
) -> Value:
    """The least element of a block or of an array's axes, or the least of several values.

    With `dim`, an array gives `(values, indices)`, as in PyTorch.
    """
    return _extreme("min", x, others, axis, keepdims, dim, keepdim)


# 8x8 matrices, one for each SIMD group.


def simdgroup_matrix(fill: Value, dtype: DTypeLike = Float32) -> Matrix:
    """A matrix whose elements are all `fill`, rounded to `dtype`."""
    _outside_kernel("simdgroup_matrix")


def simdgroup_matrix_load(array: Pointer, offset: Value, stride: Value) -> Matrix:
    """The matrix whose element (r, c) is `array[offset + r * stride + c]`."""
    _outside_kernel("simdgroup_matrix_load")


def simdgroup_matrix_store(matrix: Matrix, array: Pointer, offset: Value, stride: Value) -> None:
    """Writes element (r, c) to `array[offset + r * stride + c]`."""
    _outside_kernel("simdgroup_matrix_store")


def simdgroup_matrix_load_device(pointer: Pointer, stride: Value) -> Matrix:
    """The matrix whose element (r, c) is at `pointer + r * stride + c`."""
    _outside_kernel("simdgroup_matrix_load_device")


def simdgroup_matrix_store_device(matrix: Matrix, pointer: Pointer, stride: Value) -> None:
    """Writes element (r, c) to `pointer + r * stride + c`."""
    _outside_kernel("simdgroup_matrix_store_device")


def simdgroup_mac(acc: Matrix, a: Matrix, b: Matrix) -> Matrix:
    """`a @ b + acc`."""
    _outside_kernel("simdgroup_mac")


# Math, element by element.

_ON_ARRAYS = elementwise.SHARED


def exp(x: Value) -> Value:
    """e to the power `x`."""
    return _ON_ARRAYS["exp"](x)


def exp2(x: Value) -> Value:
    """2 to the power `x`."""
    return _ON_ARRAYS["exp2"](x)


def log(x: Value) -> Value:
    """The natural logarithm."""
    return _ON_ARRAYS["log"](x)


def log2(x: Value) -> Value:
    """The logarithm to base 2."""
    return _ON_ARRAYS["log2"](x)


def log10(x: Value) -> Value:
    """The logarithm to base 10."""
    return _ON_ARRAYS["log10"](x)


def sqrt(x: Value) -> Value:
    """The square root, correctly rounded."""
    return _ON_ARRAYS["sqrt"](x)


def rsqrt(x: Value) -> Value:
    """`1 / sqrt(x)`."""
    return _ON_ARRAYS["rsqrt"](x)


def pow(x: Value, y: Value) -> Value:
    """`x ** y`."""
    return elementwise.pow(x, y)


def sin(x: Value) -> Value:
    """The sine of an angle in radians."""
    return _ON_ARRAYS["sin"](x)


def cos(x: Value) -> Value:
    """The cosine of an angle in radians."""
    return _ON_ARRAYS["cos"](x)


def tan(x: Value) -> Value:
    """The tangent of an angle in radians."""
    return _ON_ARRAYS["tan"](x)


def asin(x: Value) -> Value:
    """The angle from -pi/2 to pi/2 whose sine is `x`."""
    return _ON_ARRAYS["asin"](x)


def acos(x: Value) -> Value:
    """The angle from 0 to pi whose cosine is `x`."""
    return _ON_ARRAYS["acos"](x)


def atan(x: Value) -> Value:
    """The angle from -pi/2 to pi/2 whose tangent is `x`."""
    return _ON_ARRAYS["atan"](x)


def atan2(y: Value, x: Value) -> Value:
    """The angle of the point (x, y), from -pi to pi."""
    return _ON_ARRAYS["atan2"](y, x)


def sinh(x: Value) -> Value:
    """The hyperbolic sine."""
    return _ON_ARRAYS["sinh"](x)


def cosh(x: Value) -> Value:
    """The hyperbolic cosine."""
    return _ON_ARRAYS["cosh"](x)


def tanh(x: Value) -> Value:
    """The hyperbolic tangent."""
    return _ON_ARRAYS["tanh"](x)


def erf(x: Value) -> Value:
    """The error function."""
    return _ON_ARRAYS["erf"](x)


def sigmoid(x: Value) -> Value:
    """`1 / (1 + exp(-x))`."""
    return _ON_ARRAYS["sigmoid"](x)


def abs(x: Value) -> Value:
    """The magnitude."""
    return _ON_ARRAYS["abs"](x)


def ceil(x: Value) -> Value:
    """The least whole number that is not below `x`. A float stays a float."""
    return _ON_ARRAYS["ceil"](x)


def floor(x: Value) -> Value:
    """The greatest whole number that is not above `x`. A float stays a float."""
    return _ON_ARRAYS["floor"](x)


def round(x: Value) -> Value:
    """The nearest whole number, with ties to even. A float stays a float."""
    return _ON_ARRAYS["round"](x)


def fma(a: Value, b: Value, c: Value) -> Value:
    """`a * b + c`, rounded once."""
    return elementwise.fma(a, b, c)


def copysign(x: Value, y: Value) -> Value:
    """The magnitude of `x` with the sign of `y`."""
    return _ON_ARRAYS["copysign"](x, y)


def fmod(x: Value, y: Value) -> Value:
    """The remainder of `x / y` with the sign of `x`, as in C."""
    return _ON_ARRAYS["fmod"](x, y)


def clamp(x: Value, lo: Value, hi: Value) -> Value:
    """`min(max(x, lo), hi)`."""
    return elementwise.clip(x, lo, hi)


def step(edge: Value, x: Value) -> Value:
    """0.0 where `x` is below `edge`, and 1.0 elsewhere."""
    return elementwise.step(edge, x)


def where(condition: Value, a: Value, b: Value) -> Value:
    """`a` where `condition` holds, and `b` elsewhere. Both are evaluated."""
    return elementwise.where(condition, a, b)
