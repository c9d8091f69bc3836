"""PyTorch's spellings of an axis, and the result that they ask of `max` and `min`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lanewise._arrays.function import Array
from lanewise._values.errors import CompileTypeError, CompileValueError
from lanewise._values.lines import find_user_line


def axis_or_dim(axis: Any, dim: Any, default: int | None = None) -> Any:
    """Whichever was given. Each is None if it was not, or for `axis`, may be `default`."""
    if dim is None:
        return axis
    if axis is not None and axis != default:
        cause = "`dim` is another name for `axis`, and both are given"
        raise CompileTypeError(cause, find_user_line(), "Leave one out.")
    if isinstance(dim, tuple | list) and not dim:
        cause = "an empty `dim` means every axis to some of PyTorch's functions, and none to others"
        raise CompileValueError(cause, find_user_line(), "Write dim=None, or name the axes.")
    return dim


class ValuesAndIndices(NamedTuple):
    """What `max(dim=...)` and `min(dim=...)` give, as in PyTorch.

    To operators, array methods and NumPy, the pair stands for its values.
    """

    values: Array
    indices: Array

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.values, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)


def _on_values(apply: Callable[..., Array], *, is_reflected: bool = False) -> Callable[..., Array]:
    def method(*operands: object) -> Array:
        plain = [each.values if isinstance(each, ValuesAndIndices) else each for each in operands]
        return apply(*reversed(plain) if is_reflected else plain)

    return method


# A tuple's own `+`, `*` and comparisons would give something else without a word.
for _name in "add sub mul truediv floordiv mod pow matmul".split():
    _apply = getattr(operator, _name)
    setattr(ValuesAndIndices, f"__{_name}__", _on_values(_apply))
    setattr(ValuesAndIndices, f"__r{_name}__", _on_values(_apply, is_reflected=True))
for _name in "eq ne lt le gt ge neg abs".split():
    setattr(ValuesAndIndices, f"__{_name}__", _on_values(getattr(operator, _name)))
