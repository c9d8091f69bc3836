"""`pypto.Tensor`: a traced array with PyPTO's methods in place of Lanewise's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar, cast

from lanewise import _core
from lanewise._tracer.sizes import Size
from lanewise._tracer.traced import Traced
from lanewise._values.containers import replace_parts
from lanewise._values.errors import CompileError
from lanewise._values.lines import find_user_line
from lanewise.compat._missing import describe_missing
from lanewise.compat.pypto._annotations import tensor_type
from lanewise.compat.pypto._dtypes import NAMES

_Function = TypeVar("_Function", bound=Callable[..., Any])

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_BINARY = (*_ARITHMETIC, "and", "or", "xor", "lshift", "rshift")
_OTHER_OPERATORS = ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "getitem")
_SHARED_ATTRIBUTES = ("dtype", "ndim")


class Shape(list[Any]):
    """A list that also joins and compares with tuples, as programs write shapes both ways."""

    def __eq__(self, other: object) -> bool:
        return list(self) == (list(other) if isinstance(other, tuple | list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Iterable[Any]) -> Shape:
        return Shape([*self, *other])

    def __radd__(self, other: Iterable[Any]) -> Shape:
        return Shape([*other, *self])

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return Shape(item) if isinstance(index, slice) else item


class Tensor(Traced):
    """A tensor within a kernel. `Tensor(shape, dtype)` annotates a kernel's parameter."""

    __slots__ = ()
    __module__ = "pypto"

    def __new__(cls, shape: object = None, dtype: object = None, name: str = "") -> Any:
        return tensor_type(shape, dtype)

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return Shape(super().shape)

    def __setitem__(self, key: object, value: object) -> None:
        target, source = as_native((self, value))
        target[_close_slices(target, key, source)] = source

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(describe_missing("pypto.Tensor", name))

    def __repr__(self) -> str:
        return f"pypto.Tensor({self.shape}, {NAMES.get(self.dtype, self.dtype)})"


def depends_on_loop(size: object) -> bool:
    """Whether it follows from a loop's index, so that Python cannot ask for its value."""
    return isinstance(size, Size) and size._tracer.builder.differs_by_chunk(size._native)


def _close_slices(target: Traced, key: Any, source: object) -> object:
    """`out[index:] = tile` writes the tile at a loop's index, as `assemble` does."""
    items = list(key) if isinstance(key, tuple) else [key]
    is_plain = all(isinstance(item, slice) for item in items)
    if not (is_plain and isinstance(source, Traced) and source.ndim == target.ndim >= len(items)):
        return key
    for axis, item in enumerate(items):
        if depends_on_loop(item.start) and item.stop is None and item.step is None:
            items[axis] = slice(item.start, item.start + source.shape[axis])
    return tuple(items)


def _recast(kind: type[Traced], value: Any) -> Any:
    def convert(array: Traced) -> Traced:
        result = object.__new__(kind)
        Traced.__init__(result, array._tracer, array._value, array._argument)
        return result

    return replace_parts(
        value, lambda part: isinstance(part, Traced) and type(part) is not kind, convert
    )


def as_native(value: Any) -> Any:
    """The value, with Lanewise's own stand-ins in place of the Tensors within it."""
    return _recast(Traced, value)


def as_pypto(value: Any) -> Any:
    """The reverse of `as_native`."""
    return _recast(Tensor, value)


def operation(function: _Function) -> _Function:
    """Makes a function on native arrays into one on Tensors."""

    @functools.wraps(function, updated=())
    def on_tensors(*arguments: object, **keywords: object) -> object:
        if _core.current_tracer() is None:
            raise CompileError(
                f"pypto.{function.__name__} works only while a kernel is traced",
                find_user_line(),
                "Call it from a function under @pypto.frontend.jit.",
            )
        return as_pypto(function(*as_native(arguments), **as_native(keywords)))

    return cast(_Function, on_tensors)


def _in_place(method: Callable[[Traced, object], object]) -> Callable[[Tensor, object], object]:
    def update(self: Tensor, other: object) -> object:
        return NotImplemented if method(*as_native((self, other))) is NotImplemented else self

    return update


class _Absent:
    """Hides an inherited attribute, so that `__getattr__` is asked."""

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError


for _name in (*_BINARY, *(f"r{each}" for each in _BINARY), *_OTHER_OPERATORS):
    setattr(Tensor, f"__{_name}__", operation(getattr(Traced, f"__{_name}__")))
for _name in _BINARY:
    setattr(Tensor, f"__i{_name}__", _in_place(getattr(Traced, f"__i{_name}__")))
for _name in dir(Traced):
    if not _name.startswith("_") and _name not in (*vars(Tensor), *_SHARED_ATTRIBUTES):
        setattr(Tensor, _name, _Absent())
