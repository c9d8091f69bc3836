"""What NumPy and PyTorch do when their functions and operators are given a Tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from lanewise import _core
from lanewise._arrays import tape
from lanewise._values.containers import replace_parts
from lanewise._values.errors import Error

# The operators of NumPy's arrays call these.
_ARITHMETIC = {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.divide: "truediv",
    np.floor_divide: "floordiv",
    np.remainder: "mod",
    np.power: "pow",
    np.matmul: "matmul",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
    np.left_shift: "lshift",
    np.right_shift: "rshift",
}
_REFLECTED: dict[Any, str] = {ufunc: f"__r{stem}__" for ufunc, stem in _ARITHMETIC.items()} | {
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}
_NUMPY_IN_PLACE: dict[Any, str] = {ufunc: f"__i{stem}__" for ufunc, stem in _ARITHMETIC.items()}
_TORCH_IN_PLACE = {
    "add_": "__iadd__",
    "sub_": "__isub__",
    "mul_": "__imul__",
    "div_": "__itruediv__",
    "floor_divide_": "__ifloordiv__",
    "remainder_": "__imod__",
    "pow_": "__ipow__",
} | {name: name for name in _NUMPY_IN_PLACE.values()}


class InPlaceError(Error, RuntimeError):
    """Stands for a TypeError, which PyTorch's operators would take for a cue to try `+` instead."""


def is_recorded(value: object) -> bool:
    return isinstance(value, _core.Tensor) and _core.is_tracked(value) and _core.records_gradients()


def _holds_floats(result: object) -> bool:
    if isinstance(result, tuple | list):
        return any(map(_holds_floats, result))
    if isinstance(result, np.ndarray | np.generic):
        return result.dtype.kind in "fcVO"
    return isinstance(result, float | complex)


def _refuse_numpy(name: str) -> NoReturn:
    """NumPy's floats would enter the loss as constants, and its gradient would be wrong."""
    mend = "Use Lanewise's function instead, or pass x.detach()."
    tape.refuse(f"no gradient can flow through NumPy's {name}", mend)


def _as_numpy(tensor: Any) -> np.ndarray[Any, Any]:
    array: np.ndarray[Any, Any] = tensor._elements(is_for_user=True)
    if not tensor._is_on_host:
        array.flags.writeable = False  # What a function wrote to the copy would be lost.
    return array


def _call_numpy(function: Callable[..., Any], arguments: object, keywords: object) -> Any:
    positional, named = replace_parts((arguments, keywords), tape.is_tensor, _as_numpy)
    return function(*positional, **named)


def _has_recorded(values: Iterable[object]) -> bool:
    return any(map(is_recorded, tape.tensors_in(values)))


def call_function(function: Any, arguments: Any, keywords: Any) -> object:
    """NumPy's functions see NumPy arrays. They would otherwise call methods such as `sum`."""
    result = _call_numpy(getattr(function, "_implementation", function), arguments, keywords)
    name = function.__name__
    if name.endswith("_like"):  # It reads no element of its model.
        arguments, keywords = arguments[1:], keywords.get("fill_value")
    if _has_recorded((arguments, keywords)):
        if _holds_floats(result):
            _refuse_numpy(name)
        if result is None and not name.startswith("save"):  # It fills an array, as `copyto` does.
            for tensor in filter(is_recorded, tape.tensors_in((arguments, keywords))):
                _core.note_escape(tensor, is_explicit=False)
    return result


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> object:
    """`array + tensor` and `array += tensor` are ours. Anything else runs in NumPy."""
    is_operator = (
        method == "__call__"
        and ufunc in _REFLECTED
        and isinstance(inputs[0], np.ndarray | np.generic)
        and tape.is_tensor(inputs[1])
    )
    if is_operator:
        array, tensor = inputs
        if not keywords:
            # To compare a NumPy scalar, NumPy first makes an array of it.
            is_scalar = ufunc not in _ARITHMETIC and type(array) is np.ndarray and array.ndim == 0
            return getattr(tensor, _REFLECTED[ufunc])(array[()] if is_scalar else array)
        # `@=` also names the axes.
        outputs = keywords.get("out", ()) if keywords.keys() <= {"out", "axes"} else ()
        if outputs and outputs[0] is array and ufunc in _NUMPY_IN_PLACE:
            return getattr(type(tensor), _NUMPY_IN_PLACE[ufunc])(array, tensor)
    has_recorded = _has_recorded(inputs)
    if has_recorded and (method == "at" or _holds_floats(keywords.get("out"))):
        _refuse_numpy("element-wise functions")
    result = _call_numpy(getattr(ufunc, method), tuple(inputs), keywords)
    if has_recorded and _holds_floats(result):
        _refuse_numpy("element-wise functions")
    return result


def call_torch(function: Any, arguments: Sequence[Any], keywords: object) -> object:
    """`torch_tensor += tensor` is ours. Python would otherwise bind the name to a new Tensor."""
    name = _TORCH_IN_PLACE.get(getattr(function, "__name__", ""))
    if name is None or keywords or len(arguments) != 2 or not tape.is_tensor(arguments[1]):
        return NotImplemented
    try:
        return getattr(type(arguments[1]), name)(*arguments)
    except Error as error:
        if not isinstance(error, TypeError):
            raise
        raise InPlaceError(error.cause, error._span, error.mend, error.kernel) from None
