"""Sorts objects by what native code may do with them."""

from __future__ import annotations

import collections
import functools
import operator
import re
import sys
import types
import weakref
from collections.abc import Callable
from inspect import CO_NESTED
from typing import Any, Final, TypeGuard, TypeVar

import numpy as np

from lanewise import _core
from lanewise._tracer.sizes import Symbolic
from lanewise._tracer.torch_size import TorchSize
from lanewise._tracer.traced import Traced
from lanewise._values.dtypes import DType
from lanewise._values.missing import MISSING as MISSING
from lanewise._values.references import package_in


class Kind:
    """Each is one of these constants."""


VALUE: Final = Kind()
"""It never changes, and holds nothing that does."""
STAND_IN: Final = Kind()
SIZE: Final = Kind()
TENSOR: Final = Kind()
ARRAY: Final = Kind()
"""Another library's."""
CONTAINER: Final = Kind()
VIEW: Final = Kind()
"""A live view of a dict."""
ITERATOR: Final = Kind()
OBJECT: Final = Kind()
"""All of its state is in its attributes."""
CALLABLE: Final = Kind()
OPAQUE: Final = Kind()
"""It may have state that no guard can see."""

UNOBSERVED_PACKAGES: Final = ("numpy", "jax", "jaxlib")
"""Their Python is judged by the function that is called, as native code is."""
CachedFunction: Final[Any] = type(functools.cache(len))
NATIVE_METHODS: Final = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.MethodWrapperType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)
_VALUES = (
    *(int, float, complex, str, bytes, range, types.NoneType, types.EllipsisType),
    *(types.NotImplementedType, types.CodeType, types.GenericAlias, types.UnionType, re.Pattern),
    *(np.number, np.bool_, np.dtype),
)
_CONTAINERS = (tuple, list, dict, set, frozenset, slice, collections.deque)
_VIEWS: tuple[type, ...] = (
    types.MappingProxyType,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)
_OBJECTS = (
    *(types.SimpleNamespace, types.ModuleType, types.CellType, BaseException, super, property),
    *(staticmethod, classmethod, types.GetSetDescriptorType, types.MemberDescriptorType),
)
_CALLABLES = (
    *(type, types.FunctionType, types.MethodType, functools.partial, _core.ArrayFunction),
    *(np.ufunc, type(np.sum), CachedFunction, *NATIVE_METHODS),
)
_VALUES_BY_NAME = (
    *("torch.dtype", "torch.device", "torch.finfo", "torch.iinfo", "ml_dtypes.bfloat16"),
    *("ml_dtypes.float8_e4m3fn", "ml_dtypes.float8_e5m2"),
    *("operator.itemgetter", "re.Match"),
)
_Fact = TypeVar("_Fact")
_ITERATOR_MODULES = ("builtins", "itertools", "collections", "_collections")


def _by_class(function: Callable[[type], _Fact]) -> Callable[[type], _Fact]:
    """A cache that goes by identity, since a metaclass may have its own idea of equality."""
    known: dict[int, tuple[_Fact, object]] = {}

    @functools.wraps(function)
    def cached(cls: type) -> _Fact:
        found = known.get(id(cls))
        if found is None:
            # A native callback, which the observer does not see run.
            forget = functools.partial(known.pop, id(cls))
            found = known[id(cls)] = function(cls), weakref.ref(cls, forget)
        return found[0]

    return cached


def package_of(thing: object) -> str:
    return str(getattr(thing, "__module__", None)).partition(".")[0]


def _is_native(cls: type) -> bool:
    """Whether C code gives it behaviour. A class statement gives only slots."""
    return package_of(cls) != "typing" and any(
        isinstance(member, NATIVE_METHODS)
        and cls in (getattr(member, "__objclass__", None), getattr(member, "__self__", None))
        for member in vars(cls).values()
    )


@_by_class
def native_base(cls: type) -> Any:
    """The most derived class of its own or its bases that is written in C."""
    return next(filter(_is_native, cls.__mro__))


@_by_class
def kind_of_class(cls: type) -> Kind:
    for known, kind in ((Traced, STAND_IN), (Symbolic, SIZE), (_core.Tensor, TENSOR)):
        if issubclass(cls, known):
            return kind
    base = native_base(cls)
    if hasattr(cls, "__dlpack__") and not issubclass(cls, np.generic | type):
        return ARRAY
    if cls is DType or f"{cls.__module__}.{cls.__name__}" in _VALUES_BY_NAME:
        return VALUE
    if issubclass(base, _VALUES):
        return VALUE if base is cls else OBJECT
    if issubclass(base, _CONTAINERS):
        return CONTAINER
    if issubclass(base, _VIEWS):
        return VIEW
    if issubclass(base, _CALLABLES):
        return CALLABLE
    if package_of(cls) in UNOBSERVED_PACKAGES and cls not in (np.finfo, np.iinfo):
        return OPAQUE
    if base is object or issubclass(base, _OBJECTS):
        return OBJECT
    return (
        ITERATOR if hasattr(base, "__next__") and package_of(base) in _ITERATOR_MODULES else OPAQUE
    )


def kind_of(value: object) -> Kind:
    return kind_of_class(type(value))


def stands_for_another(value: object) -> bool:
    """Whether the plain function would have an object of another class in its place."""
    return kind_of(value) in (STAND_IN, SIZE) or type(value) is TorchSize


def is_class(value: object) -> TypeGuard[type]:
    """`isinstance` believes `__class__`, by which Python 3.10's `list[int]` passes for a class."""
    return issubclass(type(value), type)


def class_attribute(cls: type, name: str) -> Any:
    """As the class holds it, with no descriptor run. MISSING if it has none."""
    for base in cls.__mro__:
        found = base.__dict__.get(name, MISSING)
        if found is not MISSING:
            return found
    return MISSING


def is_written_in_python(cls: type, method: str) -> bool:
    found = class_attribute(cls, method)
    return isinstance(found.__func__ if type(found) is staticmethod else found, types.FunctionType)


def is_native_hook(hook: object, name: str) -> bool:
    """Whether a class has native code under another's name, as in `__getattr__ = dict.get`."""
    is_native = isinstance(hook, (functools.partial, operator.attrgetter, operator.itemgetter))
    return is_native or (isinstance(hook, NATIVE_METHODS) and hook.__name__ != name)


def own_attributes(value: object) -> dict[str, Any] | None:
    """An instance's `__dict__`, found without running any of its Python."""
    if isinstance(value, types.MethodType | super | types.GenericAlias):
        return None  # They would give another object's.
    try:
        found = native_base(type(value)).__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return found if isinstance(found, dict) else None


def members_of(container: Any) -> list[Any]:
    """A dict's keys and values by turns. No Python of a subclass runs."""
    if isinstance(container, dict):
        return [part for item in dict.items(container) for part in item]
    if isinstance(container, slice):
        return [container.start, container.stop, container.step]
    return list(native_base(type(container)).__iter__(container))


def package_of_code(code: types.CodeType, scope: dict[str, Any]) -> str:
    """What NumPy's decorators put round a function belongs to none, so that it is observed."""
    package = package_in(scope)
    return "" if package == "numpy" and code.co_flags & CO_NESTED else package


def package_of_frame(frame: types.FrameType) -> str:
    return package_of_code(frame.f_code, frame.f_globals)


def is_standard(module: object) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names
