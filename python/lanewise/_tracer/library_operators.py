"""Gives the stand-ins for NumPy's and PyTorch's arrays the operators of those libraries."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise._tracer import sizes
from lanewise._tracer.float_errors import CheckingBuilder
from lanewise._tracer.libraries import (
    ARITHMETIC,
    Foreign,
    JaxTraced,
    NumpyTraced,
    TorchTraced,
    autocast_of,
    check_accepted,
    check_not_float8,
    check_not_weak,
    checked,
    describe_operand,
    dtype_of_result,
    is_numpy_scalar,
    library_of,
    note_weakness,
    recast,
)
from lanewise._tracer.scalars import Scalar
from lanewise._tracer.traced import Traced
from lanewise._values.containers import is_array
from lanewise._values.dtypes import (
    BY_CODE,
    BFloat16,
    Bool,
    Float16,
    Float32,
    Int64,
    as_dtype,
    find_dtype,
    is_integer,
)
from lanewise._values.errors import CompileTypeError, CompileValueError

_AUTOCAST = (Float32, Float16, BFloat16)
_COMPARISONS = "eq ne lt le gt ge".split()


def _square(base: Any, _: int) -> Any:
    """NumPy has a rule of its own for this power of booleans."""
    return base**2


def _in_common_dtype(array: Foreign, other: Any) -> tuple[Foreign, Any]:
    """PyTorch and JAX compare in the dtype of a product, and wrap an integer that does not fit."""
    common = dtype_of_result(array, operator.mul, [array, other])
    if common is None:
        return array, other
    if describe_operand(type(array), other) is int and is_integer(common) and common is not Int64:
        other = recast(array._tracer.full((), other, Int64), type(array))
    if isinstance(other, Foreign):
        other = other.astype(common, copy=False)
    return array.astype(common, copy=False), other


def _check_integers(array: Foreign, name: str, other: Any, is_reflected: bool = False) -> None:
    """NumPy raises at a negative power. PyTorch does at one by a number, and at a division by 0.

    JAX's quotient by 0 and its powers past the 63rd are artefacts, and so are refused.
    """
    is_torchs = type(array) is TorchTraced
    left, right = (other, array) if is_reflected else (array, other)
    is_jaxs = type(array) is JaxTraced
    error: Exception
    ignored_bits = 0
    if is_jaxs and name == "pow" and isinstance(right, Foreign):
        relation, error = "ne", CompileValueError("JAX takes 6 bits of an integer exponent")
        ignored_bits = 6
    elif is_jaxs and name == "floordiv":
        relation, error = "eq", CompileValueError("JAX does not define an integer divided by 0")
    elif name == "pow" and (type(array) is NumpyTraced or not isinstance(right, Foreign)):
        raised = RuntimeError if is_torchs else ValueError
        relation, error = "lt", raised("an integer cannot be raised to a negative integer power")
    elif name in ("floordiv", "mod") and is_torchs:
        relation, error = "eq", RuntimeError("ZeroDivisionError")
    else:
        return
    common, builder = dtype_of_result(array, operator.mul, [array, other]), array._tracer.locate()
    if common is None or not is_integer(common):
        return
    if isinstance(right, int | sizes.Symbolic) and not sizes.differs_by_chunk(right):
        if getattr(operator, relation)(right, 0) and 0 not in array.shape:
            raise error
    elif isinstance(builder, CheckingBuilder):
        right = right.astype(common) >> ignored_bits if ignored_bits else right
        values = array._tracer.value(left), array._tracer.value(right)
        builder.check_right_operand(*values, common, relation, error)


def _as_operand(array: Foreign, other: Any) -> Any:
    """NumPy keeps its scalars' dtypes, and makes an array of a sequence. PyTorch does neither.

    It takes NumPy's bool for a float.
    """
    if type(array) is TorchTraced:
        other = float(other) if isinstance(other, np.bool_) else other
        return other.item() if isinstance(other, np.integer | np.floating) else other
    tracer = array._tracer
    number = other._example if isinstance(other, Scalar) and other._operands else other
    if isinstance(number, np.number) and find_dtype(number.dtype):
        return recast(tracer.full((), other, as_dtype(number.dtype)), NumpyTraced)
    if isinstance(other, list | tuple | range):
        return tracer.as_its_library(tracer.stand_in(np.asarray(other)))
    return other


def _rounded_for(array: Foreign, name: str, other: Any, is_reflected: bool = False) -> Any:
    """PyTorch rounds a number to a half for a remainder, and as the dividend of a quotient."""
    dtype = BY_CODE[array._native.dtype]
    is_rounded = name == "mod" or (name == "floordiv" and is_reflected)
    if is_rounded and type(array) is TorchTraced and dtype in (Float16, BFloat16):
        if describe_operand(TorchTraced, other) in (int, float):
            return recast(array._tracer.full((), other, Float32), TorchTraced).astype(dtype)
    return other


def _check_mixture(stand_in: Foreign, name: str, left: Any, right: Any) -> None:
    """PyTorch leaves arithmetic to a NumPy array on its right, but makes bytes of the bools."""
    is_of_bools = all(as_dtype(each.dtype) is Bool for each in (left, right))
    if name in _COMPARISONS or is_of_bools or (_library(left) is NumpyTraced and name != "truediv"):
        cause = "NumPy's array and PyTorch's tensor have no dependable operator here"
        mend = "Convert one with torch.from_numpy, or use Lanewise's function, such as lw.multiply."
        stand_in._tracer.fail(CompileTypeError, cause, mend)


def _library(operand: object) -> type[Traced] | None:
    """None for a number."""
    if isinstance(operand, Traced):
        return None if is_numpy_scalar(operand) else type(operand)
    return library_of(operand) if is_array(operand) else None


def _operate(self: Foreign, name: str, other: Any, is_reflected: bool) -> Any:
    tracer = self._tracer
    left, right = (other, self) if is_reflected else (self, other)
    if {_library(left), _library(right)} == {NumpyTraced, TorchTraced}:
        _check_mixture(self, name, left, right)
        if _library(left) is NumpyTraced:  # As PyTorch divides.
            return 1 / right * left
    other = _as_operand(self, other)
    check_not_float8(self, [self, other])
    other = _rounded_for(self, name, other, is_reflected)
    if {type(self), type(other)} == {NumpyTraced, JaxTraced}:  # JAX takes NumPy's for its own.
        self, other = (
            recast(each, JaxTraced).astype(each.dtype, copy=False) for each in (self, other)
        )
    library: Any = type(self)
    if library is type(other) is JaxTraced:
        check_not_weak(self, other)
    if library is not TorchTraced and name in ("eq", "ne") and not tracer.knows(other):
        cause = f"NumPy would compare each element with a {type(other).__name__}"
        tracer.fail(CompileTypeError, cause, "To test for None, use `is`.")
    is_torchs = library is TorchTraced and describe_operand(library, other) is not None
    if is_torchs and name in ("matmul", "pow", "truediv") and (low := autocast_of(self, name)):
        self, other = (
            each.astype(low)
            if getattr(each, "ndim", 0) and as_dtype(each.dtype) in _AUTOCAST
            else each
            for each in (self, other)
        )
        if BY_CODE[self._native.dtype] is low:
            product = getattr(Traced, "__rmatmul__" if is_reflected else "__matmul__")(self, other)
            return product.astype(BY_CODE[product._native.dtype])  # A cast rounds a half.
    operands = [other, self] if is_reflected else [self, other]
    if (is_torchs or library is JaxTraced) and name in _COMPARISONS:
        self, other = _in_common_dtype(self, other)
    _check_integers(self, name, other, is_reflected)
    spelling = f"__r{name}__" if is_reflected else f"__{name}__"
    with checked(self, other, is_power=spelling == "__pow__") as forget_checks:
        result = getattr(Traced, spelling)(self, other)
        if name in ARITHMETIC and isinstance(result, library):
            check_accepted(self, getattr(operator, f"__{name}__"), operands)
            is_of_mask = spelling == "__pow__" and BY_CODE[self._native.dtype] is Bool
            is_square = is_of_mask and describe_operand(library, other) is int and other == 2
            function = _square if is_square else getattr(operator, f"__{name}__")
            wanted = dtype_of_result(self, function, operands)
            if wanted not in (None, BY_CODE[result._native.dtype]):
                forget_checks()
                self, other = (
                    each.astype(wanted) if isinstance(each, Foreign) else each
                    for each in (self, other)
                )
                result = getattr(Traced, spelling)(self, other).astype(wanted, copy=False)
            note_weakness(result, operands)
    return self._finished(result)


def _operator(name: str, is_reflected: bool = False) -> Callable[[Foreign, object], Any]:
    return lambda self, other: _operate(self, name, other, is_reflected)


def _check_one_library(array: Foreign, other: object) -> None:
    is_numpys = type(array) is NumpyTraced
    if is_numpys and _library(other) in (TorchTraced, JaxTraced):
        cause = "NumPy does not update an array in place with PyTorch's tensor, or JAX's array"
        array._tracer.fail(CompileTypeError, cause, "Convert it with np.asarray.")
    if not is_numpys and isinstance(other, NumpyTraced) and not is_numpy_scalar(other):
        cause = "PyTorch does not update a tensor in place with NumPy's array"
        array._tracer.fail(CompileTypeError, cause, "Convert it with torch.from_numpy.")


def _numpy_in_place(name: str) -> Callable[[NumpyTraced, object], Any]:
    def method(self: NumpyTraced, other: object) -> Any:
        if self._body is not None:
            return self._carry(_operate(self, name, other, is_reflected=False))
        _check_one_library(self, other)
        other = _as_operand(self, other)
        _check_integers(self, name, other)
        with checked(self, other, is_power=name == "pow"):
            result = getattr(Traced, f"__i{name}__")(self, other)
        if result is NotImplemented:  # Python would go on to an operator that writes nothing.
            cause = f"an array cannot be updated in place with a {type(other).__name__}"
            self._tracer.fail(CompileTypeError, cause, "Convert it with np.asarray.")
        if name != "matmul":  # It has its own checks, and no sample has two axes.
            check_accepted(self, getattr(operator, f"__i{name}__"), [self, other])
        return result

    return method


def _jax_in_place(name: str) -> Callable[[JaxTraced, object], Any]:
    def method(self: JaxTraced, other: object) -> Any:
        result = _operate(self, name, other, is_reflected=False)
        return self._carry(result) if len(self._tracer.bodies) > 1 else result

    return method


def _torch_in_place(name: str) -> Callable[[TorchTraced, object], Any]:
    def method(self: TorchTraced, other: object) -> Any:
        _check_one_library(self, other)
        other = _rounded_for(self, name, _as_operand(self, other))
        _check_integers(self, name, other)
        result = getattr(Traced, f"__i{name}__")(self, other)
        check_accepted(self, getattr(operator, f"__i{name}__"), [self, other])
        return result

    return method


for _name in (*ARITHMETIC, *_COMPARISONS):
    setattr(Foreign, f"__{_name}__", _operator(_name))
for _name in ARITHMETIC:
    setattr(Foreign, f"__r{_name}__", _operator(_name, is_reflected=True))
    setattr(NumpyTraced, f"__i{_name}__", _numpy_in_place(_name))
    setattr(JaxTraced, f"__i{_name}__", _jax_in_place(_name))
for _name in set(ARITHMETIC) - {"matmul"}:
    setattr(TorchTraced, f"__i{_name}__", _torch_in_place(_name))
