"""NumPy's other functions on the arrays of a trace. Each definition has NumPy's signature."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._arrays.function import Array
from lanewise._operations.numpy_ufuncs import (
    as_dtype_of_numpy,
    as_numpy,
    checks_for,
    finished,
    kind_of,
    refuse,
    store,
)
from lanewise._operations.primitives import require
from lanewise._tracer.libraries import NumpyTraced, recast
from lanewise._tracer.traced import Traced
from lanewise._values.errors import CompileTypeError

lw = _core.hooks.package

_MOST_DECIMALS = 22  # Greater powers of ten are not exact.
_DEFINITIONS: dict[Any, Callable[..., Any]] = {}


def _define(names: str, definition: Callable[..., Any]) -> None:
    for name in names.split():
        if (function := _find(name)) is not None:  # Some are new in NumPy.
            _DEFINITIONS[function] = definition


def _find(name: str) -> Any:
    return getattr(np.linalg, name[7:]) if name.startswith("linalg.") else getattr(np, name, None)


def _defines(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda definition: _define(names, definition) or definition  # type: ignore[func-returns-value]


def _array(value: Any) -> Array:
    """As `np.asarray` gives it."""
    array = as_numpy("function", value)
    return (
        array
        if isinstance(array, NumpyTraced)
        else as_dtype_of_numpy(array, np.dtype(kind_of(array)))
    )


def _common(*operands: Any, are_numbers_weak: bool = False) -> list[Array]:
    """In the one dtype that NumPy gives them."""
    arrays = [as_numpy("function", each) if are_numbers_weak else _array(each) for each in operands]
    kinds = map(kind_of, arrays)
    dtype = np.result_type(*(kind(0) if isinstance(kind, type) else kind for kind in kinds))
    return [as_dtype_of_numpy(each, dtype) for each in arrays]


def _accumulated(name: str, result: Array) -> Array:
    result = finished(result)
    with checks_for(result) as builder:
        if builder is not None:
            builder.check_accumulation(name, result._value)
    return result


def _as_view(result: Array) -> Array:
    return recast(result, NumpyTraced)


# Facts and new arrays.

_define("shape", lambda a: _array(a).shape)
_define("ndim", lambda a: _array(a).ndim)
_define("size", lambda a, axis=None: _array(a).size if axis is None else _array(a).shape[axis])
_define("copy", lambda a: _array(a).copy())
_define("astype", lambda x, dtype, /, *, copy=True: _array(x).astype(dtype, copy=copy))


@_defines("full_like")
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    model = _array(a)
    result = _as_view(lw.zeros(model.shape if shape is None else shape, dtype or model.dtype))
    result[...] = fill_value
    return result


for _names, _value in (("zeros_like empty_like", 0), ("ones_like", 1)):
    _define(
        _names,
        lambda a, dtype=None, *, shape=None, _value=_value: _full_like(
            a, _value, dtype, shape=shape
        ),
    )


# Reductions, scans and sorts.


def _reduction(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    return getattr(_array(a), name)(axis, keepdims=keepdims)


def _moment(name: str, a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Array:
    if options.keys() - {"keepdims", *(("ddof", "correction") if name in ("var", "std") else ())}:
        refuse(name, f", with {', '.join(options)}=")
    if name == "sum":
        return _array(a).sum(axis, dtype=dtype, **options)
    if dtype is not None and np.dtype(dtype).kind != "f":
        refuse(name, f", with the dtype {np.dtype(dtype)}")
    return getattr(_array(a).astype(dtype or _array(a).dtype, copy=False), name)(axis, **options)


for _name in "max min argmax argmin any all".split():
    _define(f"{_name} a{_name}", functools.partial(_reduction, _name))
for _name in "sum mean var std".split():
    _define(_name, functools.partial(_moment, _name))


@_defines("prod")
def _prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    terms = _array(a).astype(dtype or _array(a).dtype, copy=False)
    return _accumulated("reduce", lw.prod(terms, axis, dtype=dtype, keepdims=keepdims))


def _scan(name: str, a: Any, axis: Any = None, dtype: Any = None) -> Array:
    terms = _array(a).astype(dtype or _array(a).dtype, copy=False)
    return _accumulated("accumulate", getattr(lw, name)(terms, axis, dtype=dtype))


for _name in ("cumsum", "cumprod"):
    _define(_name, functools.partial(_scan, _name))


@_defines("linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    array = _array(x) if _array(x).dtype.kind == "f" else _array(x).astype(float)
    is_of_vectors = array.ndim == 1 if axis is None else not isinstance(axis, tuple)
    if ord is None or (ord == 2 and is_of_vectors):
        return np.sqrt((array * array).sum(axis, keepdims=keepdims))
    if ord not in (1, math.inf) or not is_of_vectors:
        refuse("norm", f", with ord={ord!r}")
    return getattr(abs(array), "sum" if ord == 1 else "max")(axis, keepdims=keepdims)


def _sorter(name: str, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    lines = _array(a).flatten() if axis is None else _array(a)
    return finished(getattr(lw, name)(lines, -1 if axis is None else axis))


for _name in ("sort", "argsort"):
    _define(_name, functools.partial(_sorter, _name))


@_defines("searchsorted")
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Array:
    order = None if sorter is None else _array(sorter)
    return finished(lw.searchsorted(*_common(a, v), side=side, sorter=order))


@_defines("count_nonzero")
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    return finished(lw.count_nonzero(_array(a), axis, keepdims=keepdims))


@_defines("isin")
def _isin(element: Any, test_elements: Any, *, invert: bool = False) -> Array:
    arrays = [_array(element), _array(test_elements)]
    are_integers = all(each.dtype.kind in "iu" for each in arrays)  # Those compare exactly.
    return _as_view(lw.isin(*(arrays if are_integers else _common(*arrays)), invert=invert))


@_defines("diff")
def _diff(a: Any, n: int = 1, axis: int = -1, **edges: Any) -> Array:
    if n == 0:
        return a
    array, *others = _common(a, *edges.values())
    return _accumulated(
        "subtract", lw.diff(array, n, axis, **dict(zip(edges, others, strict=True)))
    )


# Element by element.


@_defines("where")
def _where(condition: Any, x: Any = None, y: Any = None, /) -> Array:
    if x is None or y is None:
        return lw.nonzero(condition)
    return _as_view(lw.where(_array(condition) != 0, *_common(x, y, are_numbers_weak=True)))


@_defines("clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    bounds = (min if a_min is None else a_min), (max if a_max is None else a_max)
    return _array(a).clip(*(as_numpy("clip", each) for each in bounds))


@_defines("round around")
def _round(a: Any, decimals: int = 0) -> Array:
    require(
        abs(decimals) <= _MOST_DECIMALS,
        f"round: a fused function cannot round to {decimals} places",
    )
    array, scale = _array(a), 10.0 ** abs(decimals)
    if array.dtype.kind in "iu" and decimals >= 0:
        return finished(array.copy())
    if array.dtype.kind != "f" or array.dtype.itemsize < 4:
        refuse("round", f" and holds {array.dtype}")
    return np.rint(array * scale) / scale if decimals >= 0 else np.rint(array / scale) * scale


# Products.


@_defines("dot")
def _dot(a: Any, b: Any) -> Array:
    first, second = _common(a, b)
    if first.ndim == 0 or second.ndim == 0:
        return first * second
    if second.ndim <= 2:
        return first @ second
    return _accumulated("dot", lw.tensordot(first, second, ([-1], [-2])))


@_defines("tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    return _as_view(_accumulated("dot", lw.tensordot(*_common(a, b), axes))[...])


@_defines("einsum")
def _einsum(subscripts: str, /, *operands: Any, optimize: Any = False) -> Array:
    arrays = _common(*operands)
    result = finished(lw.einsum(subscripts, *arrays))
    result._tracer.aliases.has_other_layouts = True
    sample = np.zeros((1,) * arrays[0].ndim)
    if len(arrays) == 1 and np.shares_memory(np.einsum(subscripts, sample), sample):
        result._tracer.aliases.make_rivals(arrays[0]._native, result._native, "einsum")
    return result


_define("outer", lambda a, b: _array(a).flatten()[:, None] * _array(b).flatten())

# Views.

_define("reshape", lambda a, /, shape: _array(a).reshape(shape))
_define("transpose permute_dims", lambda a, axes=None: _array(a).transpose(axes))
_define("matrix_transpose", lambda x, /: _array(x).mT)
_define("squeeze", lambda a, axis=None: _array(a).squeeze(axis))
_define("swapaxes", lambda a, axis1, axis2: Traced.transpose(_array(a), axis1, axis2))
_define("broadcast_to", lambda array, shape: _array(array)._broadcast_to(shape))
_define("ravel", lambda a: _array(a).contiguous().reshape(-1))
_define("flip", lambda m, axis=None: _as_view(lw.flip(_array(m), axis)))
_define("fliplr", lambda m: _array(m)[:, ::-1])
_define("flipud", lambda m: _array(m)[::-1])


@_defines("moveaxis")
def _moveaxis(a: Any, source: Any, destination: Any) -> Array:
    labels = np.moveaxis(np.empty([0, *range(1, _array(a).ndim)]), source, destination).shape
    return _array(a).permute(labels)


@_defines("expand_dims")
def _expand_dims(a: Any, axis: Any) -> Array:
    marks = np.expand_dims(np.empty((0,) * _array(a).ndim), axis).shape
    return _array(a)[(*(None if mark else slice(None) for mark in marks), ...)]


@_defines("split")
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    return list(map(_as_view, lw.split(_array(ary), indices_or_sections, axis)))


# Copies.


def _joiner(name: str, arrays: Any, /, axis: Any = 0) -> Array:
    return _as_view(getattr(lw, name)(_common(*arrays), axis))


_define("concatenate", functools.partial(_joiner, "concat"))
_define("stack", functools.partial(_joiner, "stack"))


def _at_least(rank: int, arrays: Sequence[Any]) -> list[Array]:
    return [each[(*[None] * (rank - each.ndim), ...)] for each in map(_array, arrays)]


@_defines("hstack")
def _hstack(tup: Any) -> Array:
    parts = _at_least(1, tup)
    return _joiner("concat", parts, int(parts[0].ndim > 1))


_define("vstack", lambda tup: _joiner("concat", _at_least(2, tup)))
_define("tile", lambda A, reps: _as_view(lw.tile(_array(A), reps)))
_define("roll", lambda a, shift, axis=None: _as_view(lw.roll(_array(a), shift, axis)))
_define("repeat", lambda a, repeats, axis=None: _as_view(lw.repeat(_array(a), repeats, axis)))
_define("tril", lambda m, k=0: _as_view(lw.tril(_array(m), k)))
_define("triu", lambda m, k=0: _as_view(lw.triu(_array(m), k)))
_define("take", lambda a, indices, axis=None: finished(lw.take(_array(a), _array(indices), axis)))


@_defines("take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Array:
    lines = _array(arr).flatten() if axis is None else _array(arr)
    return _as_view(lw.take_along_axis(lines, _array(indices), axis or 0))


@_defines("pad")
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    require(np.ndim(constant_values) == 0, "pad: in a fused function, one value fills all sides")
    pad_width = pad_width.tolist() if isinstance(pad_width, np.ndarray) else pad_width
    return _as_view(lw.pad(_array(array), pad_width, mode, constant_values=constant_values))


def call_function(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name, options = function.__name__, dict(keywords)
    if function not in _DEFINITIONS:
        refuse(name)
    definition, out = _DEFINITIONS[function], options.pop("out", None)
    signature = inspect.signature(definition)
    try:
        signature.bind(*arguments, **options)
    except TypeError:
        taken = ", ".join(each for each in signature.parameters if each[0] != "_")
        cause = f"in a fused function, NumPy's {name} takes no other arguments than {taken}"
        _core.current_tracer().fail(CompileTypeError, cause)
    result = definition(*arguments, **options)
    if out is not None:
        # NumPy would compute in the dtype of `out`.
        fits = out.shape == result.shape and out.dtype == result.dtype
        require(fits, f"{name}: out= must be of {result.dtype} and of the shape {result.shape}")
    return result if out is None else store(name, result, out)
