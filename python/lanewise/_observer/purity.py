"""The native functions that are known to depend on their arguments alone, and to have no effect.

A function that is not listed here is an obstacle. That costs time, and is never wrong.
"""

from __future__ import annotations

import bisect
import cmath
import collections
import functools
import itertools
import math
import operator
import sys
import types
import weakref
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any, Final

import numpy as np

from lanewise._arrays.function import ArrayFunction
from lanewise._observer import kinds
from lanewise._observer.kinds import kind_of, package_of


def _ids(*groups: Iterable[object]) -> frozenset[int]:
    return frozenset(id(function) for group in groups for function in group)


def _named(module: object, names: str) -> list[object]:
    return [getattr(module, name) for name in names.split()]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


KEEPING: Final = _ids(
    (slice, callable, super, object, globals, issubclass, property, staticmethod, classmethod),
    (weakref.ref, functools.partial, types.SimpleNamespace, types.MethodType, itertools.repeat),
)
"""They keep their arguments, and do not look into them."""

OPENING: Final = _ids(
    (len, bool, iter, next, enumerate, zip, reversed, list, tuple, collections.deque),
    _named(itertools, "chain cycle islice pairwise product zip_longest tee"),
    _named(itertools, "combinations permutations"),
)
"""They go through their arguments, and only hand the members on."""

PAIRING: Final = _ids((dict, collections.OrderedDict, collections.defaultdict))
"""They also take each member apart."""

ITERATING: Final = _ids((all, any, max, min, sorted, sum, set, frozenset, map, filter))
"""They read all that is in their arguments, but only the keys of a dict."""

READING: Final = _ids(
    (abs, ascii, bin, chr, divmod, format, hash, hex, oct, ord, pow, repr, round),
    (int, float, complex, str, bytes, range, functools.reduce),
    filter(callable, (*vars(math).values(), *vars(cmath).values())),
    _named(bisect, "bisect_left bisect_right"),
    _named(itertools, "accumulate compress count dropwhile filterfalse groupby starmap takewhile"),
    _named(operator, "add sub mul matmul truediv floordiv mod pow neg pos abs invert index not_"),
    _named(operator, "and_ or_ xor lshift rshift eq ne lt le gt ge truth contains itemgetter"),
)
"""They may read all that is in their arguments."""

CONTAINER_OPENERS: Final = _words("keys values items copy __iter__ __reversed__ __len__")
CONTAINER_READERS: Final = _words(
    """count index indices union intersection difference symmetric_difference issubset issuperset
    isdisjoint __eq__ __ne__ __repr__ __hash__ __contains__ numel"""
)

ARRAY_FACTS: Final = _words(
    """shape ndim size dtype itemsize nbytes strides device dim numel nelement ndimension stride
    element_size is_contiguous is_floating_point is_cuda __len__"""
)
"""The attributes and methods of an array that follow from its layout."""

ARRAY_VIEWS: Final = _words(
    """T mT data reshape transpose swapaxes squeeze unsqueeze view permute t flatten ravel expand
    narrow select unflatten movedim moveaxis expand_dims broadcast_to detach contiguous asarray
    astype to float double half bfloat16 split chunk unbind from_numpy __getitem__"""
)
"""Those that often give a view, and so read no element. Whether one did is checked."""

ON_LAYOUTS: Final = _words("ndim shape size zeros_like ones_like full_like")
"""The functions that need no more of their first argument."""

_ON_ELEMENTS = _words(
    """array asanyarray ascontiguousarray tensor as_tensor arange linspace logspace zeros ones full
    eye identity diag tri tril triu meshgrid indices concatenate cat stack hstack vstack repeat tile
    roll flip pad where clip clamp round outer dot matmul einsum sum prod mean std var max min amax
    amin argmax argmin cumsum cumprod all any argsort take diff copy clone item tolist long int bool
    abs exp log log2 sqrt rsqrt sin cos tanh pow masked_fill repeat_interleave result_type
    promote_types issubdtype can_cast dtype finfo iinfo device Size isclose allclose array_equal
    broadcast_shapes reduce accumulate hanning hamming is_integer"""
)
ARRAY_FUNCTIONS: Final = ARRAY_VIEWS | ON_LAYOUTS | _ON_ELEMENTS
"""NumPy's and PyTorch's functions and methods, by name. Ufuncs and scalar types need no listing."""

TORCH_SETTINGS: Final = _words(
    """is_inference_mode_enabled is_autocast_enabled get_default_dtype _get_tracing_state
    _is_tracing _len_torch_dispatch_stack"""
)
"""They read a setting, which a guard can read again."""

_NOT_THE_USERS = ("lanewise", *kinds.UNOBSERVED_PACKAGES)
ALL: Final = KEEPING | OPENING | PAIRING | ITERATING | READING


def name_of(callee: object) -> str:
    return str(getattr(callee, "__name__", type(callee).__name__))


def home_of(callee: Any) -> str:
    """The package that defines it."""
    if isinstance(callee, FunctionType):
        return kinds.package_of_code(callee.__code__, callee.__globals__)
    return "numpy" if isinstance(callee, np.ufunc) else package_of(callee)


@functools.cache
def _is_pure_operator(name: str) -> bool:
    """Whether PyTorch's own table says that it draws no random number and writes only to `out`."""
    torch = sys.modules["torch"]
    # The norms update their statistics, which the table does not say.
    is_doubtful = any(word in name for word in ("empty", "batch_norm", "instance_norm"))
    if is_doubtful or name.startswith("_") or not hasattr(torch.ops.aten, name):
        return False
    packet = getattr(torch.ops.aten, name)
    overloads = [getattr(packet, each) for each in packet.overloads()]
    if not any("Tensor" in str(each._schema) for each in overloads):
        return False  # It reads a setting.
    return not any(
        torch.Tag.nondeterministic_seeded in each.tags
        or any(given.is_write and not given.is_out for given in each._schema.arguments)
        for each in overloads
    )


def is_dispatched(callee: Any) -> bool:
    """Whether it goes by way of `__array_ufunc__` or `__array_function__`."""
    return isinstance(callee, np.ufunc | type(np.sum))


def is_array_function(callee: Any) -> bool:
    """Whether it is one of NumPy's or PyTorch's pure functions."""
    if isinstance(callee, np.ufunc) or (kinds.is_class(callee) and issubclass(callee, np.generic)):
        return True
    module = str(getattr(callee, "__module__", None))
    if module in ("torch", "torch._C._nn") and isinstance(callee, types.BuiltinFunctionType):
        if _is_pure_operator(name_of(callee)):
            return True
    is_core = module in ("numpy", "torch") or module.startswith(("numpy._core", "numpy.lib"))
    return is_core and name_of(callee) in ARRAY_FUNCTIONS


def may_be_called_unseen(callee: Any) -> bool:
    """Whether native code may call it, with arguments that have been read whole."""
    if isinstance(callee, MethodType):
        return may_be_called_unseen(callee.__func__)
    if isinstance(callee, functools.partial):
        holds_values = all(kind_of(each) is kinds.VALUE for each in callee.keywords.values())
        holds_values &= all(kind_of(each) is kinds.VALUE for each in callee.args)
        return isinstance(callee.func, FunctionType) or (
            holds_values and may_be_called_unseen(callee.func)
        )
    if id(callee) in ALL or isinstance(callee, ArrayFunction) or is_array_function(callee):
        return True
    if kinds.is_class(callee):
        return kinds.native_base(callee) in (object, tuple) and home_of(callee) != "numpy"
    if isinstance(callee, FunctionType):
        return home_of(callee) not in kinds.UNOBSERVED_PACKAGES
    return _kind_of_owner(callee) is kinds.VALUE and not name_of(callee).startswith("format")


def is_observed(callee: object) -> bool:
    """Whether it is Python code that sees its arguments under the observer's eyes."""
    function = callee.__func__ if isinstance(callee, MethodType) else callee
    if isinstance(function, ArrayFunction):
        return not function._is_built_in
    return isinstance(function, FunctionType) and home_of(function) not in _NOT_THE_USERS


def _kind_of_owner(method: Any) -> kinds.Kind | None:
    if hasattr(method, "__objclass__"):
        return kinds.kind_of_class(method.__objclass__)
    owner = getattr(method, "__self__", None)
    return None if owner is None or isinstance(owner, type | ModuleType) else kind_of(owner)
