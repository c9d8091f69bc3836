"""`tl.constexpr`, as host code sees it. Within a kernel, a constant is a plain Python object."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class constexpr:
    """A value that is known at compile time. As an annotation, it asks for one."""

    value: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", unwrap(self.value))

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        yield from self.value

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.value(*arguments, **keywords)


def unwrap(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


def _lift(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., constexpr]:
    def method(*operands: Any) -> constexpr:
        return constexpr(function(*map(unwrap, operands[:: -1 if is_reflected else 1])))

    return method


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():
    setattr(constexpr, f"__{_name}__", _lift(getattr(operator, f"__{_name}__")))
    setattr(constexpr, f"__r{_name}__", _lift(getattr(operator, f"__{_name}__"), True))
for _name in "eq ne lt le gt ge neg pos invert getitem".split():
    setattr(constexpr, f"__{_name}__", _lift(getattr(operator, _name)))


class ConstexprFunction:
    """A function that Python runs on constants, both in host code and while a kernel is read."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn)
        self.fn = fn

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        named = {name: unwrap(value) for name, value in keywords.items()}
        return self.fn(*map(unwrap, arguments), **named)

    def __get__(self, instance: object, owner: type | None = None) -> ConstexprFunction:
        return self if instance is None else ConstexprFunction(self.fn.__get__(instance, owner))
