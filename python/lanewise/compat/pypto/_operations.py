"""PyPTO's operations. Each is written on native arrays, and is also a method of `Tensor`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import lanewise as lw
from lanewise import _core
from lanewise._arrays.function import Array, Operand, named
from lanewise._values.dtypes import DType, is_floating, is_integer
from lanewise._values.errors import BoundsError, CompileTypeError, CompileValueError, Error
from lanewise.compat.pypto._tensor import Tensor, depends_on_loop, operation

_Function = TypeVar("_Function", bound=Callable[..., Any])
Sizes = Sequence[Any]


def _method(function: _Function) -> _Function:
    wrapped = operation(function)
    setattr(Tensor, function.__name__, wrapped)
    return wrapped


def _fail(kind: type[Error], cause: str) -> NoReturn:
    _core.current_tracer().fail(kind, cause)
    raise AssertionError("unreachable")


def _array(value: object) -> Array:
    return _core.current_tracer().array(value)


def _checked_dtype(name: str, dtype: object) -> DType:
    if not isinstance(dtype, DType):
        _fail(CompileTypeError, f"{name} needs a dtype such as DT_FP32, not {dtype!r:.60}")
    return dtype


def _unary(name: str, native: Callable[[Any], Any]) -> Callable[[Operand], Array]:
    def function(input: Operand) -> Array:
        return native(_array(input))

    return _method(named(function, name))


def _binary(name: str, native: Callable[[Any, Any], Any]) -> Callable[[Operand, Operand], Array]:
    def function(input: Operand, other: Operand) -> Array:
        return native(input, other)

    return _method(named(function, name))


add = _binary("add", lw.add)
sub = _binary("sub", lw.subtract)
mul = _binary("mul", lw.multiply)
div = _binary("div", lw.divide)
maximum = _binary("maximum", lw.maximum)
minimum = _binary("minimum", lw.minimum)

exp = _unary("exp", lw.exp)
sqrt = _unary("sqrt", lw.sqrt)
rsqrt = _unary("rsqrt", lw.rsqrt)
log = _unary("log", lw.log)
abs = _unary("abs", lw.abs)
neg = _unary("neg", lw.negative)
sigmoid = _unary("sigmoid", lw.sigmoid)
tanh = _unary("tanh", lw.tanh)


@_method
def where(condition: Array, input: Operand, other: Operand) -> Array:
    """`input` where the condition holds, and `other` elsewhere."""
    return lw.where(condition, input, other)


@_method
def cast(input: Array, dtype: DType) -> Array:
    """A cast to a half rounds to the nearest, and one to an integer truncates."""
    return lw.astype(input, _checked_dtype("cast", dtype))


@_method
def sum(input: Array, dim: int, keepdim: bool = False) -> Array:
    """The sum along an axis. Integers keep their dtype."""
    array = _array(input)
    return array.sum(dim, dtype=array.dtype if is_integer(array.dtype) else None, keepdims=keepdim)


@_method
def amax(input: Array, dim: int, keepdim: bool = False) -> Array:
    """The greatest element along an axis."""
    return _array(input).max(dim, keepdims=keepdim)


@_method
def amin(input: Array, dim: int, keepdim: bool = False) -> Array:
    """The least element along an axis."""
    return _array(input).min(dim, keepdims=keepdim)


@_method
def matmul(
    input: Array, mat2: Array, out_dtype: DType, a_trans: bool = False, b_trans: bool = False
) -> Array:
    """The product, which is summed in 32 bits or more and only then converted to `out_dtype`."""
    _checked_dtype("matmul", out_dtype)
    factors = []
    for factor, is_transposed in ((_array(input), a_trans), (_array(mat2), b_trans)):
        if factor.ndim < 2:
            _fail(CompileValueError, f"matmul needs matrices, but got the shape {factor.shape}")
        if factor.dtype.itemsize < 4:
            factor = factor.astype(lw.Float32 if is_floating(factor.dtype) else lw.Int32)
        factors.append(factor.mT if is_transposed else factor)
    return lw.matmul(*factors).astype(out_dtype, copy=False)


@operation
def full(shape: Sizes, value: Operand, dtype: DType, valid_shape: Sizes | None = None) -> Array:
    """A tensor of one value. With a `valid_shape`, it is that part alone."""
    return lw.full(_valid_part("full", shape, valid_shape), value, _checked_dtype("full", dtype))


@_method
def reshape(input: Array, shape: Sizes, inplace: bool = False) -> Array:
    """`input` keeps its own shape. With `inplace`, writes to the result reach it."""
    array = _array(input)
    return (array if inplace else array.copy()).reshape(shape)


@_method
def expand_clone(input: Array, shape: Sizes) -> Array:
    """A copy that repeats the axes of size 1."""
    return lw.broadcast_to(input, shape).copy()


@_method
def transpose(input: Array, dim0: int, dim1: int) -> Array:
    """Swaps two axes."""
    array = _array(input)
    for axis in (dim0, dim1):
        if not -array.ndim <= axis < array.ndim:
            _fail(CompileValueError, f"transpose: the shape {array.shape} has no axis {axis}")
    return array.transpose(dim0, dim1)


@_method
def unsqueeze(input: Array, dim: int) -> Array:
    """Adds an axis of size 1."""
    return lw.expand_dims(input, dim)


@operation
def concat(tensors: Sequence[Array], dim: int = 0) -> Array:
    """Joins tensors along an axis."""
    return lw.concat(tensors, dim)


def _check_rank(name: str, rank: int, **lists: object) -> None:
    for parameter, sizes in lists.items():
        if not isinstance(sizes, list | tuple) or len(sizes) != rank:
            cause = f"{name}: '{parameter}' must list {rank} sizes, but is {sizes!r:.60}"
            _fail(CompileValueError, cause)


def _valid_part(name: str, shape: Sizes, valid_shape: Sizes | None) -> Sizes:
    if not valid_shape:
        return shape
    _check_rank(name, len(shape), valid_shape=valid_shape)
    tracer = _core.current_tracer()
    pairs = zip(tracer.shape(shape), tracer.shape(valid_shape), strict=True)
    return [tracer.wrap_size(whole.min(valid)) for whole, valid in pairs]


def _window(name: str, array: Array, shape: Sizes, offsets: Sizes) -> Array:
    """Unlike a slice, it never counts from the end, and is never cut short."""
    _check_rank(name, array.ndim, shape=shape, offsets=offsets)
    _core.current_tracer().shape([*shape, *offsets])  # Refuses what is not a size.
    # What follows from a loop's index is checked at the launch.
    if not any(not depends_on_loop(each) and each < 0 for each in (*shape, *offsets)):
        pairs = zip(offsets, shape, strict=True)
        window = array[tuple(slice(start, start + size) for start, size in pairs)]
        if window.shape == tuple(shape):
            return window
    place = f"a window of shape {list(shape)} at {list(offsets)}"
    _fail(BoundsError, f"{name}: {place} is not within the shape {list(array.shape)}")


@_method
def view(input: Array, shape: Sizes, offsets: Sizes, valid_shape: Sizes | None = None) -> Array:
    """The window of that shape at those offsets. With a `valid_shape`, it is that part alone."""
    array = _array(input)
    _check_rank("view", array.ndim, shape=shape)
    return _window("view", array, _valid_part("view", shape, valid_shape), offsets)


@_method
def assemble(input: Array, offsets: Sizes, out: Array) -> None:
    """Writes `input` into the window of `out` at those offsets."""
    source, target = _array(input), _array(out)
    if source.ndim != target.ndim:
        shapes = f"{list(source.shape)} and {list(target.shape)}"
        _fail(CompileValueError, f"assemble: the shapes {shapes} differ in rank")
    _window("assemble", target, source.shape, offsets)[...] = source
