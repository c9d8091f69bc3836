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
import types
from collections.abc import Iterable
from typing import Final


def _ids(*groups: Iterable[object]) -> frozenset[int]:
    return frozenset(id(function) for group in groups for function in group)


def _named(module: object, names: str) -> list[object]:
    return [getattr(module, name) for name in names.split()]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


KEEPING: Final = _ids(
    (slice, callable, super, object, globals, issubclass, property, staticmethod, classmethod),
    (functools.partial, types.SimpleNamespace, types.MethodType, itertools.repeat),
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
    isdisjoint __eq__ __ne__ __repr__ __hash__ numel"""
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

ARRAY_FUNCTIONS: Final = ARRAY_VIEWS | _words(
    """array asanyarray ascontiguousarray tensor as_tensor arange linspace logspace zeros ones full
    zeros_like ones_like full_like eye identity diag tri tril triu meshgrid indices concatenate cat
    stack hstack vstack repeat tile roll flip pad where clip clamp round outer dot matmul einsum
    sum prod mean std var max min amax amin argmax argmin cumsum cumprod all any argsort take diff
    copy clone item tolist long int bool abs exp log log2 sqrt rsqrt sin cos tanh pow masked_fill
    repeat_interleave isscalar ndim shape size result_type promote_types issubdtype can_cast dtype
    finfo iinfo device Size isclose allclose array_equal broadcast_shapes reduce accumulate
    hanning hamming is_integer"""
)
"""NumPy's and PyTorch's functions and methods, by name. Ufuncs and scalar types need no listing."""

TORCH_SETTINGS: Final = _words(
    """is_grad_enabled is_inference_mode_enabled is_autocast_enabled get_default_dtype
    _get_tracing_state _is_tracing _len_torch_dispatch_stack"""
)
"""They read a setting, which a guard can read again."""
